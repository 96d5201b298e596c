package server

import (
	"net/http"
	"net/netip"
	"regexp"
	"testing"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/netsim/dnstest"
	"dyetrace/internal/server/site"
)

func withTools(t *testing.T) (*running, *dnstest.Resolver) {
	resolver := dnstest.Serve(t,
		"name.example. A 198.51.100.7\nname.example. AAAA 2001:db8::7\ntwo.example. A 198.51.100.7\ntwo.example. A 198.51.100.8",
		dnstest.Options{})
	return start(t, examplesArePublic, func(c *Config) {
		c.Resolver, c.PublicResolvers, c.Blocklists = rdns.Via(resolver.Address), []netip.AddrPort{resolver.Address}, []string{"list.example"}
		c.Contact, _ = site.ParseContact("abuse@example.com")
	}), resolver
}

func TestAnotherSiteCannotStartATool(t *testing.T) {
	r, resolver := withTools(t)
	client := r.client("HTTP/1.1")
	for path, method := range map[string]string{
		"/api/v1/blocklists/198.51.100.7": "GET",
		"/api/v1/dns?name=name.example":   "GET",
		"/api/v1/ip/name.example":         "GET",
		"/api/v1/ports":                   "POST",
		"/api/v1/proxy":                   "POST",
	} {
		for _, got := range []answer{
			r.ask(client, method, path, "Sec-Fetch-Site", "cross-site"), r.ask(client, method, path, "Sec-Fetch-Site", "same-site"),
			r.ask(client, method, path, "Origin", "https://other.example"), r.ask(client, method, path, "Origin", "null"),
			r.ask(client, method, r.Layout.PlainOrigin("rebound.example")+path, "Sec-Fetch-Site", "same-origin"),
			r.ask(client, method, r.Layout.PlainOrigin(domain)+path, "User-Agent", "Mozilla/5.0"),
		} {
			expect.Equal(t, path, got.status, http.StatusForbidden)
			expect.Contains(t, path, got.body, "Another site")
		}
	}
	expect.Equal(t, "queries", resolver.Queries.Load(), 0)
	own := r.ask(client, "GET", r.Layout.PlainOrigin(domain)+"/api/v1/ip/name.example", "User-Agent", "Mozilla/5.0", "Dyetrace-Page", "1")
	expect.Contains(t, "from our own page", own.body, `"name":"name.example","addresses":["198.51.100.7","2001:db8::7"]`)
}

func TestToolsNameWhatIsWrong(t *testing.T) {
	r, resolver := withTools(t)
	client := r.client("HTTP/2.0")
	for path, want := range map[string][2]string{
		"/api/v1/blocklists/fd00::7": {"address", "not a public"}, "/api/v1/blocklists/10.0.0.1": {"address", "private"},
		"/api/v1/ip/router.local": {"address", "no name on the public internet"}, "/api/v1/dns?name=": {"name", "No address"},
		"/api/v1/dns?name=a.example&type=AXFR": {"type", "AXFR"}, "/api/v1/dns?name=192.168.1.1": {"name", "private"},
	} {
		p := decode[problem.Problem](t, r.ask(client, "GET", path).body)
		expect.Equal(t, path, []any{p.Status, p.Field}, []any{400, want[0]})
		expect.Contains(t, path, p.Detail, want[1])
	}
	expect.Equal(t, "queries", resolver.Queries.Load(), 0)
	expect.Contains(t, "a name with two addresses", r.ask(client, "GET", "/api/v1/blocklists/two.example").body,
		"check each: 198.51.100.7 198.51.100.8")
	expect.Contains(t, "the proxy checker", r.ask(client, "POST", "/api/v1/proxy").body, "turned the proxy checker off")
}

func TestToolsAreLimited(t *testing.T) {
	r, _ := withTools(t)
	client := r.client("HTTP/2.0")
	for served := range 100 {
		if got := r.ask(client, "GET", "/api/v1/blocklists/198.51.100.7"); got.status != http.StatusOK {
			expect.Equal(t, "status, after the burst", []any{got.status, served >= 20}, []any{429, true})
			expect.Equal(t, "Retry-After", regexp.MustCompile(`^[1-6]$`).MatchString(got.header.Get("Retry-After")), true)
			return
		}
	}
	t.Error("no request was refused")
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	r, _ := withTools(t)
	client := r.client("HTTP/2.0")
	pages := map[string]string{}
	var follow func(path string)
	follow = func(path string) {
		if pages[path] != "" {
			return
		}
		got := r.ask(client, "GET", path, "Accept", "text/html", "Cookie", "a=crumbs", "Authorization", "Basic crumbs", "X-Api-Key",
			"crumbs", "X-Auth-Token", "crumbs")
		expect.Equal(t, path, got.status, http.StatusOK)
		expect.Lacks(t, path, got.body, "crumbs")
		pages[path] = got.body
		for _, link := range regexp.MustCompile(`<a href="(/[^"#]*)#?([^"]*)"`).FindAllStringSubmatch(got.body, -1) {
			follow(link[1])
			if link[2] != "" {
				expect.Contains(t, link[1], pages[link[1]], `id="`+link[2]+`"`)
			}
		}
	}
	follow("/")
	expect.Equal(t, "pages", len(pages), 23)
	expect.Contains(t, "privacy", pages["/privacy"], `href="mailto:abuse@example.com"`)
	expect.Contains(t, "sources", pages["/data-sources"], "list.example")
	expect.Equal(t, "an unknown tool", r.ask(client, "GET", "/tools/hammer").status, http.StatusNotFound)
}

func TestToolsAreFoundWithASlashAtTheEnd(t *testing.T) {
	r, _ := withTools(t)
	client := r.client("HTTP/2.0")
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for path, want := range map[string]string{"/tools/": "/tools", "/tools/subnet/": "/tools/subnet", "/tools/nothing/": ""} {
		expect.Equal(t, path, r.ask(client, "GET", path).header.Get("Location"), want)
	}
	withoutScheme := r.ask(client, "GET", "/api/v1/ip/%2F%2Fname.example%2Fx")
	expect.Contains(t, "a pasted URL without its scheme", withoutScheme.body, `"name":"name.example"`)
}
