package server

import (
	"bufio"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/httptap"
)

func behind(prefix string, headers ...string) func(*Config) {
	return func(c *Config) {
		c.Proxies = httptap.Proxies{From: []netip.Prefix{netip.MustParsePrefix(prefix)}, Headers: headers}
	}
}

// after sends bytes and then a request to the plain port. The status is 0 if the server hangs up.
func (r *running) after(opening, path string, headers ...string) answer {
	socket := r.dial("tcp", "http")
	_, err := io.WriteString(socket,
		opening+strings.Join(append([]string{"GET " + path + " HTTP/1.1", "Host: " + domain}, headers...), "\r\n")+"\r\n\r\n")
	expect.NoError(r.t, err)
	response, err := http.ReadResponse(bufio.NewReader(socket), nil)
	if err != nil {
		return answer{}
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body)}
}

// seen gives the visitor's address, then the headers after Host.
func seen(t *testing.T, a answer) string {
	c := decode[evidence.Connection](t, a.body)
	text := c.IP.Address.String()
	for _, header := range c.Headers[1:] {
		text += " | " + header.Name + ": " + header.Value
	}
	return text
}

// As in HAProxy's description of the protocol.
const (
	version1  = "PROXY TCP4 198.51.100.7 203.0.113.10 40000 80\r\n"
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	addresses = "\xc6\x33\x64\x07\xcb\x00\x71\x0a\x9c\x40\x00\x50"
	version2  = signature + "\x21\x11\x00\x0c" + addresses
)

func TestPROXYProtocol(t *testing.T) {
	r := start(t, behind("127.0.0.1/32"))
	const claim = "X-Forwarded-For: 198.51.100.99"
	for opening, want := range map[string]string{
		version1: "198.51.100.7",
		version2: "198.51.100.7",
		signature + "\x21\x11\x02\x0f" + addresses + "\x04\x02\x00" + strings.Repeat("\x00", 512): "198.51.100.7",
		"PROXY TCP6 2001:db8::7 2001:db8::10 40000 80\r\n":                                        "2001:db8::7",
		"PROXY TCP6 ::ffff:198.51.100.7 ::ffff:203.0.113.10 40000 80\r\n":                         "198.51.100.7",
	} {
		got := r.after(opening, "/api/v1/connection", claim)
		expect.Equal(t, "what was seen", seen(t, got), want+" | "+claim)
		expect.Contains(t, "the answer", got.body, `"port":40000`, `"tcp":{"status":"unavailable","reason_code":"behind_proxy"`)
		expect.Equal(t, "/ip", r.after(opening, "/ip").body, want+"\n")
	}
	for _, nobody := range []string{"PROXY UNKNOWN\r\n", signature + "\x20\x00\x00\x00"} {
		expect.Equal(t, "a visitor's headers after a header without an address",
			r.after(nobody, "/ip", claim, "X-Forwarded-Proto: http").status, 502)
		expect.Equal(t, "a health check", r.after(nobody, "/healthz").status, 200)
	}
	expect.Equal(t, "a broken header", r.after("PROXY TCP4 nonsense\r\n", "/ip").status, 0)
}

func TestForwardingHeaders(t *testing.T) {
	r := start(t, behind("127.0.0.1/32", "via", "x-trace"))
	for sent, want := range map[string]string{
		"X-Forwarded-For: 198.51.100.7 | Connection: close | X-Real-IP: 198.51.100.7": "198.51.100.7",
		"x-forwarded-for: ::ffff:198.51.100.7 | Via: 1.1 ours | X-Trace: a, b":        "198.51.100.7",
		"X-Forwarded-For: 10.0.0.1, 127.0.0.1,2001:db8::7":                            "2001:db8::7 | X-Forwarded-For: 10.0.0.1, 127.0.0.1",
		"X-Forwarded-For: 10.0.0.1 | X-Forwarded-For: 198.51.100.7:4000":              "198.51.100.7 | X-Forwarded-For: 10.0.0.1",
		"X-Forwarded-For: 198.51.100.7 | Via: 1.1 theirs, 1.1 ours":                   "198.51.100.7 | Via: 1.1 theirs",
		"X-Forwarded-For: 198.51.100.7 | X-Real-IP: 10.0.0.1 | Forwarded: for=_x":     "198.51.100.7 | X-Real-IP: 10.0.0.1 | Forwarded: for=_x",
	} {
		got := r.after("", "/api/v1/connection", append(strings.Split(sent, " | "), "X-Forwarded-Proto: https")...)
		expect.Equal(t, sent, seen(t, got), want)
		expect.Equal(t, "sections behind the proxy", strings.Count(got.body, `"behind_proxy"`), 3)
	}
	const visitor = "X-Forwarded-For: 198.51.100.7"
	expect.Equal(t, "the page in clear", r.after("", "/", "Accept: text/html", visitor, "X-Forwarded-Proto: https, http").status,
		http.StatusFound)
	expect.Equal(t, "a visit in clear", r.after("", "/api/v1/visits/x", visitor, "X-Forwarded-Proto: http").status, http.StatusForbidden)
	expect.Contains(t, "no scheme", r.after("", "/ip", visitor).body, "502", "X-Forwarded-Proto")
	expect.Contains(t, "no visitor", r.after("", "/ip", visitor+", unknown", "X-Forwarded-Proto: http").body, "502", "X-Forwarded-For")
	expect.Equal(t, "a health check", r.after("", "/healthz").status, 200)

	again := r.connection(r.client("HTTP/2.0"), "X-Forwarded-For", "198.51.100.7", "X-Forwarded-Proto", "https")
	expect.Equal(t, "a proxy that encrypts again", []evidence.Code{again.TLS.Code, again.HTTP2.Code},
		[]evidence.Code{evidence.BehindProxy, evidence.BehindProxy})
	expect.Equal(t, "its pseudo-headers", again.PseudoHeaders, nil)
}

func TestEveryTrustedHopIsFollowed(t *testing.T) {
	r := start(t, behind("127.0.0.1/32", "cf-connecting-ip"), func(c *Config) {
		c.Proxies.From = append(c.Proxies.From, netip.MustParsePrefix("203.0.113.0/24"))
	})
	const fromCDN = "PROXY TCP4 203.0.113.5 127.0.0.1 40000 80\r\n"
	for _, c := range []struct{ opening, sent, want string }{
		{"", "X-Forwarded-For: 198.51.100.7, 203.0.113.5 | X-Real-IP: 203.0.113.5 | CF-Connecting-IP: 198.51.100.7", "198.51.100.7"},
		{"", "X-Forwarded-For: 198.51.100.7 | X-Forwarded-For: 203.0.113.5, 203.0.113.6 | X-Forwarded-Proto: https", "198.51.100.7"},
		{"", "X-Forwarded-For: 10.0.0.1, 198.51.100.7, 203.0.113.5", "198.51.100.7 | X-Forwarded-For: 10.0.0.1"},
		{"", "X-Forwarded-For: 10.0.0.1, 203.0.113.9, 198.51.100.7, 203.0.113.5", "198.51.100.7 | X-Forwarded-For: 10.0.0.1, 203.0.113.9"},
		{"", "X-Forwarded-For: 203.0.113.5", "203.0.113.5"},
		{fromCDN, "X-Forwarded-For: 10.0.0.1, 198.51.100.7", "198.51.100.7 | X-Forwarded-For: 10.0.0.1"},
	} {
		got := r.after(c.opening, "/api/v1/connection", append(strings.Split(c.sent, " | "), "X-Forwarded-Proto: https")...)
		expect.Equal(t, c.sent, seen(t, got), c.want)
	}
	expect.Equal(t, "two PROXY headers", r.after(fromCDN+version2, "/ip").body, "198.51.100.7\n")
	expect.Equal(t, "a visitor's own PROXY header", r.after(version1+fromCDN, "/ip").status, http.StatusBadRequest)
	expect.Equal(t, "a person on a proxy's machine", r.after(fromCDN, "/ip").body, "203.0.113.5\n")
	for _, nameless := range []string{"unknown, 203.0.113.5", "198.51.100.7,,203.0.113.5"} {
		expect.Equal(t, nameless, r.after("", "/ip", "X-Forwarded-For: "+nameless, "X-Forwarded-Proto: http").status, 502)
	}

	const throughTwo = "X-Forwarded-For: 198.51.100.7, 203.0.113.5"
	expect.Equal(t, "HTTPS as far as the CDN", r.after("", "/api/v1/visits/x", throughTwo, "X-Forwarded-Proto: https, http").status, 404)
	expect.Equal(t, "HTTPS only behind the CDN", r.after("", "/api/v1/visits/x", throughTwo, "X-Forwarded-Proto: http, https").status, 403)
}

// lines collects a log.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestUnreachableAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1":    "--trusted-proxy",
		"192.168.1.5":  "--public-ip",
		"203.0.113.10": "--public-ip",
		"1.2.3.4":      "",
	} {
		s := &Server{config: Config{PublicIPs: []netip.Addr{netip.MustParseAddr(address)}}}
		s.warnOfUnreachable()
		expect.Equal(t, address, len(s.Warnings) > 0, want != "")
		if want != "" {
			expect.Error(t, s.Warnings[0], want)
		}
	}
}

func TestOnlyConfiguredProxiesAreBelieved(t *testing.T) {
	log := make(lines, 8)
	r := start(t, behind("198.51.100.1/32"), func(c *Config) { c.Log = slog.New(slog.NewTextHandler(log, nil)) })
	const claims = "X-Forwarded-For: 198.51.100.7 | X-Forwarded-Proto: https"
	for range 2 {
		expect.Equal(t, "headers", seen(t, r.after("", "/api/v1/connection", strings.Split(claims, " | ")...)), "127.0.0.1 | "+claims)
	}
	expect.Equal(t, "warnings", len(log), 1)
	warning := <-log
	expect.Contains(t, "the warning", warning, "--trusted-proxy")
	expect.Lacks(t, "the warning", warning, "127.0.0.1", "198.51.100.7")
	for _, opening := range []string{version1, version2} {
		if got := r.after(opening, "/ip"); got.status == http.StatusOK {
			t.Errorf("%q from a stranger was answered with %q", opening, got.body)
		}
	}
}

func TestSilentProxyConnectionIsClosed(t *testing.T) {
	r := start(t, behind("127.0.0.1/32"), func(c *Config) { c.Timeouts.Handshake = time.Second })
	silent := r.dial("tcp", "https")
	expect.NoError(t, silent.SetDeadline(time.Now().Add(time.Minute)))
	_, err := silent.Read(make([]byte, 1))
	expect.Equal(t, "the end", err, io.EOF)
}
