package server

import (
	"net/http"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/server/certs"
)

const allowOrigin = "Access-Control-Allow-Origin"

func TestOtherSitesMayReadOnlyWhatEchoesTheCaller(t *testing.T) {
	r := start(t)
	client := r.client("HTTP/2.0")
	for _, path := range strings.Fields("/ip /json /country /api/v1/connection /api/v1/exit /api/all /api/clean /api/tls /api/raw /tls/json") {
		got := r.ask(client, "GET", path, "Origin", "https://other.example")
		expect.Equal(t, path, []any{got.status, got.header.Get(allowOrigin)}, []any{200, "*"})
		preflight := r.ask(client, "OPTIONS", path, "Origin", "https://other.example", "Access-Control-Request-Headers", "content-type")
		expect.Equal(t, "the preflight of "+path,
			[]any{preflight.status, preflight.header.Get(allowOrigin), preflight.header.Get("Access-Control-Allow-Headers")}, []any{204, "*", "*"})
	}
	home := r.ask(client, "GET", "/", "Origin", "https://other.example", "Accept", "application/json")
	expect.Equal(t, "the address at /", home.header.Get(allowOrigin), "*")

	for _, request := range []string{
		"GET /", "GET /json?ip=127.0.0.2", "GET /api/v1/ip/127.0.0.2", "GET /port/22", "GET /api/v1/dns?name=name.example",
		"GET /api/v1/blocklists/127.0.0.2", "GET /api/v1/audit", "POST /api/v1/visits", "POST /api/v1/ports", "OPTIONS /api/v1/ports",
		"POST /api/v1/proxy", "POST /api/v1/real-connection",
	} {
		method, path, _ := strings.Cut(request, " ")
		got := r.ask(client, method, path, "Origin", "https://other.example", "Accept", "text/html")
		expect.Equal(t, request, got.header.Get(allowOrigin), "")
	}
}

func TestLocalModeKeepsAHomeNetworksAddressFromOtherSites(t *testing.T) {
	r := start(t, localMode, behind("127.0.0.1/32"))
	for visitor, want := range map[string]string{"127.0.0.9": "*", "192.168.1.20": ""} {
		got := r.after("PROXY TCP4 "+visitor+" 127.0.0.1 40000 80\r\n", "/ip", "Origin: https://other.example")
		expect.Equal(t, visitor, []string{got.body, got.header.Get(allowOrigin)}, []string{visitor + "\n", want})
	}
}

func TestHTTPSIsDemandedOnlyWhereThatIsSafe(t *testing.T) {
	usualPorts := func(c *Config) { c.PublicHTTPSPort, c.PublicHTTPPort = 443, 80 }
	ownCertificate := func(c *Config) {
		var err error
		c.Certificate, _, err = certs.SelfSigned(c.DataDir, append(c.Domain.CertificateNames(), "localhost"))
		expect.NoError(t, err)
	}
	for name, c := range map[string]struct {
		changes      []func(*Config)
		host, scheme string
		want         string
	}{
		"the domain":        {[]func(*Config){usualPorts, ownCertificate}, domain, "https", "max-age=31536000"},
		"a name under it":   {[]func(*Config){usualPorts, ownCertificate}, "ipv4." + domain, "https", ""},
		"a stranger's name": {[]func(*Config){usualPorts, ownCertificate}, "other.example", "https", ""},
		"plain HTTP":        {[]func(*Config){usualPorts, ownCertificate}, domain, "http", ""},
		"other ports":       {[]func(*Config){ownCertificate}, domain, "https", ""},
		"self-signed":       {[]func(*Config){usualPorts}, domain, "https", ""},
		"local mode":        {[]func(*Config){usualPorts, ownCertificate, localMode}, "localhost", "https", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, append(c.changes, behind("127.0.0.1/32"))...)
			request, err := http.NewRequestWithContext(t.Context(), "GET", "http://"+r.address("http")+"/ip", nil)
			expect.NoError(t, err)
			request.Host = c.host
			request.Header = http.Header{"X-Forwarded-For": {"198.51.100.7"}, "X-Forwarded-Proto": {c.scheme}}
			response, err := r.client("HTTP/1.1").Do(request)
			expect.NoError(t, err)
			defer func() { _ = response.Body.Close() }()
			expect.Equal(t, "the answer", []any{response.StatusCode, response.Header.Get("Strict-Transport-Security")}, []any{200, c.want})
		})
	}
}
