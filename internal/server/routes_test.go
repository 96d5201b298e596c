package server

import (
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/server/site"
)

func TestEachSectionIsObservedOrHasAReason(t *testing.T) {
	r := start(t)
	for version, want := range map[string]string{"HTTP/1.1": "tcp tls", "HTTP/2.0": "tcp tls http2", "HTTP/3.0": "tls quic http3"} {
		if runtime.GOOS != "linux" {
			want = strings.TrimPrefix(want, "tcp ")
		}
		body := r.ask(r.client(version), http.MethodGet, "/api/v1/connection").body
		document := decode[map[string]any](t, body)
		var observed []string
		for _, name := range []string{"tcp", "tls", "http2", "quic", "http3"} {
			section := document[name].(map[string]any)
			switch {
			case section["status"] == "observed":
				observed = append(observed, name)
			case section["status"] != "unavailable" || section["reason"] == nil || len(section) != 3:
				t.Errorf("%s over %s: %v", name, version, section)
			}
		}
		expect.Equal(t, version, strings.Join(observed, " "), want)
		expect.Equal(t, "version", decode[evidence.Connection](t, body).HTTP.Version, version)
		expect.Lacks(t, "document", body, "null", wire.TapField)
	}
}

func TestForwardingHeadersAreShownAndNotBelieved(t *testing.T) {
	r := start(t)
	for _, version := range versions {
		c := r.connection(r.client(version), "X-Forwarded-For", "203.0.113.9", "Forwarded", "for=203.0.113.9", "X-Real-IP", "203.0.113.9",
			"Accept-Language", "nl", "Sec-CH-UA-Platform", `"Linux"`, wire.TapField, "1:x1:y.")
		expect.Equal(t, "address", c.IP.IP, evidence.IP{Address: loopback4, Version: 4, Scope: "loopback"})
		expect.Contains(t, "headers", fmt.Sprint(c.Headers), "for=203.0.113.9", "1:x1:y.")
		expect.Equal(t, "picked headers", []string{c.HTTP.AcceptLanguage, c.HTTP.ClientHints.Platform}, []string{"nl", `"Linux"`})
	}
}

func TestNoRouteReturnsASecret(t *testing.T) {
	r := start(t)
	visit := "/api/v1/visits/" + r.newVisit().ID
	secrets := []string{
		"Accept",
		"text/html",
		"Cookie",
		"a=hunter2; b=" + strings.Repeat("hunter2", 3000),
		"Authorization",
		"Bearer hunter2",
		"Proxy-Authorization",
		"hunter2",
	}
	for _, version := range versions {
		for _, route := range []string{"GET /", "GET /api/v1/connection", "POST " + visit + "/connections"} {
			method, path, _ := strings.Cut(route, " ")
			body := strings.ToLower(r.ask(r.client(version), method, path, secrets...).body)
			expect.Lacks(t, route, body, "hunter2")
			expect.Contains(t, route, body, `{"name":"cookie","value":"","redacted":true}`, `"name":"proxy-authorization"`)
		}
	}
	stored := r.ask(r.client("HTTP/2.0"), http.MethodGet, visit).body
	expect.Lacks(t, "the visit", stored, "hunter2")
	expect.Contains(t, "the visit", stored, `"redacted":true`)
}

func TestNoRouteReturnsALoginInAURL(t *testing.T) {
	r := start(t)
	const link = "https://ann:hunter2@a.example/in"
	headers := []string{"Accept", "text/html", "Referer", link, "User-Agent", "bot/1 (+" + link + ")"}
	for _, version := range versions {
		for _, path := range []string{"/", "/tools/headers", "/api/v1/connection?from=" + link, "/json"} {
			body := r.ask(r.client(version), http.MethodGet, path, headers...).body
			expect.Lacks(t, path, body, "hunter2")
			expect.Contains(t, path, body, "https://[hidden]@a.example/in")
		}
	}
	for _, typed := range []string{"https://ann:hunter2@a..example/", "https://ann:hunter2@a!b/"} {
		for _, path := range []string{"/api/v1/ip/", "/api/v1/blocklists/", "/api/v1/dns?name=", "/json?ip=", "/api/v1/none/"} {
			body := r.ask(r.client("HTTP/2.0"), http.MethodGet, path+url.QueryEscape(typed)).body
			expect.Lacks(t, path+typed, body, "hunter2")
		}
	}
}

func TestOversizedHeadersGet431(t *testing.T) {
	r := start(t)
	for _, version := range versions[:2] { // quic-go's client keeps to the limit by itself
		got := r.ask(r.client(version), http.MethodGet, "/", "X-Long", strings.Repeat("a", wire.MaxHeaderBytes))
		expect.Equal(t, version, got.status, http.StatusRequestHeaderFieldsTooLarge)
	}
	for _, version := range versions {
		c := r.connection(r.client(version), "User-Agent", strings.Repeat("a", wire.MaxHeaderBytes-1024))
		expect.Equal(t, "just under the limit", len(c.HTTP.UserAgent), wire.MaxHeaderBytes-1024)
	}
}

func TestConcurrentRequestsKeepTheirOwnHeaders(t *testing.T) {
	r := start(t)
	for _, version := range versions {
		client := r.client(version)
		var group sync.WaitGroup
		for n := range 60 {
			group.Go(func() {
				mark := fmt.Sprint("client-", n)
				expect.Equal(t, version, r.connection(client, "User-Agent", mark).HTTP.UserAgent, mark)
			})
		}
		group.Wait()
	}
}

func TestErrorsAreProblemDocuments(t *testing.T) {
	r := start(t)
	client := r.client("HTTP/2.0")
	for route, want := range map[string]struct {
		status int
		detail string
	}{
		"GET /nothing":                            {404, "nothing at this path"},
		"GET /assets/nothing.js":                  {404, "nothing at this path"},
		"GET /api/v1/visits":                      {405, "takes POST"},
		"GET /api/v1/visits/unknown":              {404, "ten minutes"},
		"POST /api/v1/visits/unknown/connections": {404, "ten minutes"},
		"GET /api/v1/ip/010.0.0.1":                {400, "octal"},
	} {
		method, path, _ := strings.Cut(route, " ")
		got := r.ask(client, method, path)
		p := decode[problem.Problem](t, got.body)
		expect.Equal(t, route, []any{got.status, p.Status, got.header.Get("Content-Type")},
			[]any{want.status, want.status, "application/problem+json"})
		expect.Contains(t, route, p.Detail, want.detail)
	}
	lookedUp := decode[evidence.Endpoint](t, r.ask(client, http.MethodGet, "/api/v1/ip/%20[FD00::1]:443").body)
	expect.Equal(t, "look-up", []string{lookedUp.Address.String(), string(lookedUp.Scope), string(lookedUp.Location.Code)},
		[]string{"fd00::1", "unique-local", "not_public"})
}

func TestPage(t *testing.T) {
	r := start(t)
	client := r.client("HTTP/2.0")
	page := r.ask(client, http.MethodGet, "/", "User-Agent", "</script><b>")
	expect.Contains(t, "page", page.body, ">127.0.0.1<")
	expect.Lacks(t, "page", page.body, "<b>", "db-ip.com")
	policy := page.header.Get("Content-Security-Policy")
	expect.Contains(t, "policy", policy, "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", r.Layout.Origin("ipv6."+domain))
	expect.Lacks(t, "policy", policy, "unsafe")
	expect.Equal(t, "cookies and Alt-Svc", page.header.Get("Set-Cookie")+page.header.Get("Alt-Svc"), "")

	script := r.ask(client, http.MethodGet, "/assets/app.js")
	expect.Contains(t, "script", script.header.Get("Content-Type")+script.body, "text/javascript", "RTCPeerConnection")
	workerPolicy := r.ask(client, http.MethodGet, "/assets/device.js").header.Get("Content-Security-Policy")
	expect.Equal(t, "the policy of the worker that reads the device", workerPolicy, "default-src 'none'; frame-ancestors 'none'")

	plain := r.ask(client, http.MethodGet, r.Layout.PlainOrigin(domain), "Accept", "text/html")
	expect.Equal(t, "redirect", plain.header.Get("Location"), r.Layout.Origin(domain)+"/")
}

func TestOnlyOurPageMayReadAVisitAcrossOrigins(t *testing.T) {
	r := start(t)
	own, id := r.Layout.Origin(domain), r.newVisit().ID
	for origin, want := range map[string]string{
		own:                           own,
		"https://other.example":       "",
		r.Layout.PlainOrigin(domain):  "",
		r.Layout.Origin("x" + domain): "",
		"null":                        "",
	} {
		got := r.ask(r.client("HTTP/2.0"), http.MethodGet, r.Layout.Origin("ipv4."+domain)+"/api/v1/visits/"+id, "Origin", origin)
		expect.Equal(t, origin, got.header.Get("Access-Control-Allow-Origin"), want)
	}
}

func TestVisitGathersEachPath(t *testing.T) {
	r := start(t)
	plan := r.newVisit()
	expect.Equal(t, "names", len(plan.DNSNames), 10)
	expect.Lacks(t, "dye", fmt.Sprint(plan.DNSNames, plan.STUNToken), plan.ID)

	path := plan.Paths[0]
	expect.Contains(t, "Alt-Svc", r.ask(r.client("HTTP/2.0"), http.MethodPost, path.HTTP3).header.Get("Alt-Svc"),
		fmt.Sprintf(`h3=":%d"`, r.Layout.QUICPort))
	r.ask(r.client("HTTP/3.0"), http.MethodPost, path.HTTP3)
	report := r.report(plan.ID)
	expect.Equal(t, "sources", []int{len(report.HTTP), len(report.QUIC), len(report.Resolvers)}, []int{1, 1, 0})
	expect.Equal(t, "SNI", report.QUIC[0].TLS.ClientHello.SNI, "quic4."+domain)
	for _, finding := range report.Findings {
		expect.Equal(t, "on loopback, "+finding.Rule, finding.Status, "unknown")
	}
}

func TestNewVisitsAreLimited(t *testing.T) {
	// The real rate is so high that a busy machine could not exceed it.
	usual := site.VisitLimit
	site.VisitLimit.PerSecond, site.VisitLimit.Every = 0, time.Hour
	limited, unlimited := startNow(t), startNow(t, func(c *Config) { c.RateLimits = false })
	site.VisitLimit = usual
	for r, want := range map[*running]string{limited: "429 true", unlimited: "201 false"} {
		client := r.client("HTTP/2.0")
		for range usual.Burst {
			expect.Equal(t, "within the burst", r.ask(client, http.MethodPost, "/api/v1/visits").status, http.StatusCreated)
		}
		got := r.ask(client, http.MethodPost, "/api/v1/visits")
		expect.Equal(t, "beyond it", fmt.Sprint(got.status, got.header.Get("Retry-After") != ""), want)
	}
}

func TestLocalPlanOffersOnlyWhatRuns(t *testing.T) {
	r := start(t, localMode, func(c *Config) { c.STUN = listen.Address{} })
	plan := decode[api.Plan](t, r.ask(r.client("HTTP/1.1"), http.MethodPost, r.Layout.PlainOrigin("localhost")+"/api/v1/visits").body)
	expect.Equal(t, "DNS names and STUN servers", len(plan.DNSNames)+len(plan.STUNURLs), 0)
	expect.Equal(t, "WebTransport host", hostOf(t, plan.Paths[0].WebTransport[0]), "webtransport.localhost")
	// An HTTP/3 client that trusts the data folder's certificate gets that one.
	expect.Equal(t, "HTTP/3", r.ask(r.client("HTTP/3.0"), http.MethodGet, r.Layout.Origin("localhost")+"/healthz").status, 200)
}

func TestRealConnectionIsForThisMachineOnly(t *testing.T) {
	silent, err := listen.Open(listen.Loopback(0), listen.Protocols{UDP: true})
	expect.NoError(t, err)
	t.Cleanup(silent.Close)
	stun := silent.UDP[0].LocalAddr().String()
	withOwnSTUN := func(c *Config) { c.Outside.STUN = []string{stun} }
	t.Run("public mode", func(t *testing.T) {
		r := start(t, withOwnSTUN)
		expect.Equal(t, "status",
			r.ask(r.client("HTTP/1.1"), http.MethodPost, r.Layout.PlainOrigin("localhost")+"/api/v1/real-connection").status, 403)
	})
	t.Run("local mode", func(t *testing.T) {
		r := start(t, localMode, withOwnSTUN)
		status := func(host string, header ...string) int {
			return r.ask(r.client("HTTP/1.1"), http.MethodPost, r.Layout.PlainOrigin(host)+"/api/v1/real-connection", header...).status
		}
		expect.Equal(
			t,
			"own page, another site, a port of another program, a foreign Host",
			[]int{
				status("localhost", "Sec-Fetch-Site", "same-origin"),
				status("localhost", "Origin", "https://other.example"),
				status("localhost", "Sec-Fetch-Site", "same-site"),
				status("rebound.example"),
			},
			[]int{200, 403, 403, 403},
		)
		expect.Contains(t, "privacy page", r.ask(r.client("HTTP/1.1"), http.MethodGet, r.Layout.PlainOrigin("localhost")+"/privacy").body, stun)
	})
}
