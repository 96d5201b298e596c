package server

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

func TestPagesAndTheirRequestsAreCompressed(t *testing.T) {
	r := start(t)
	client, visit := r.client("HTTP/2.0"), "/api/v1/visits/"+r.newVisit().ID
	for _, c := range []struct {
		route, accepted string
		header          []string
		compressed      bool
	}{
		{"GET /", "gzip, br", []string{"Accept", "text/html"}, true},
		{"GET /privacy", "br, GZIP ; q=0.5", nil, true},
		{"GET /privacy", "gzip;q=0", nil, false},
		{"GET /assets/app.js", "gzip;q=1.0", nil, true},
		{"GET /assets/app.js", "identity", nil, false},
		{"GET " + visit, "gzip", []string{"Dyetrace-Page", "1"}, true},
		{"POST " + visit + "/connections", "gzip", []string{"Origin", r.Layout.Origin(domain)}, true},
		// A script may copy a browser's headers and be unable to decode.
		{"GET " + visit, "gzip", nil, false},
		{"POST " + visit + "/connections", "gzip", nil, false},
		{"GET /api/v1/connection", "gzip", nil, false},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		got, name := r.ask(client, method, path, append(c.header, "Accept-Encoding", c.accepted)...), c.route+" with "+c.accepted
		reader, err := gzip.NewReader(strings.NewReader(got.body))
		if err == nil {
			_, err = io.Copy(io.Discard, reader)
		}
		expect.Equal(t, name, []any{got.status, got.header.Get("Content-Encoding") == "gzip", err == nil},
			[]any{http.StatusOK, c.compressed, c.compressed})
	}
}

func TestAnUnchangedVisitIsNotSentAgain(t *testing.T) {
	r := start(t)
	plan := r.newVisit()
	read := func(id, tag string) answer {
		return r.ask(r.client("HTTP/2.0"), http.MethodGet, "/api/v1/visits/"+id, "If-None-Match", tag)
	}
	tag := read(plan.ID, "").header.Get("ETag")
	again := read(plan.ID, tag)
	expect.Equal(t, "unchanged", []any{again.status, again.body}, []any{http.StatusNotModified, ""})
	expect.Equal(t, "no visit", read("unknown", tag).status, http.StatusNotFound)

	brief := r.ask(r.client("HTTP/3.0"), http.MethodPost, plan.Paths[0].HTTP3+"?brief=true").body
	expect.Contains(t, "the brief answer", brief, `"http_version":"HTTP/3.0"`)
	expect.Lacks(t, "the brief answer", brief, "ja4")
	expect.Contains(t, "once QUIC has arrived", read(plan.ID, tag).body, "quic4."+domain)
}

func TestAWrongLinkGetsAPage(t *testing.T) {
	r := start(t)
	for path, want := range map[string]string{
		"/nothing":        "text/html",
		"/tools/hammer":   "text/html",
		"/api/v1/nothing": "application/problem+json",
	} {
		got := r.ask(r.client("HTTP/2.0"), http.MethodGet, path, "Accept", "text/html,*/*;q=0.8")
		expect.Equal(t, path, got.status, http.StatusNotFound)
		expect.Contains(t, path, got.header.Get("Content-Type")+got.body, want, "nothing at this path")
	}
}

func TestTheScriptIsSmallerWithBrotli(t *testing.T) {
	r := start(t)
	client := r.client("HTTP/2.0")
	withGzip := r.ask(client, "GET", "/assets/app.js", "Accept-Encoding", "gzip")
	withBrotli := r.ask(client, "GET", "/assets/app.js", "Accept-Encoding", "gzip, deflate, br")
	expect.Equal(t, "the coding", withBrotli.header.Get("Content-Encoding"), "br")
	expect.Equal(t, "it is smaller", len(withBrotli.body) < len(withGzip.body), true)
}
