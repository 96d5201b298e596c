package rules

import (
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/rules/catalogue"
)

const (
	chrome150  = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36"
	firefox150 = "Mozilla/5.0 (X11; Linux x86_64; rv:150.0) Gecko/20100101 Firefox/150.0"
	safari27   = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/27.0 Safari/605.1.15"
)

func connectionOf(t *testing.T, profileID, userAgent string) evidence.Connection {
	profile, found := catalogue.Find(profileID)
	expect.Equal(t, profileID+" is a profile", found, true)
	c := profile.Connection()
	c.HTTP.UserAgent = userAgent
	return c
}

func TestClaims(t *testing.T) {
	for _, c := range []struct {
		profile, agent string
		claim          Claim
		layers         string
		summary        string
	}{
		{"chrome", chrome150, ClaimConsistent, "", "Chromium (BoringSSL)"},
		{"safari-ios", safari27, ClaimConsistent, "", "Safari (Apple's TLS)"},
		{"tor-browser", firefox150, ClaimConsistent, "", "Tor Browser (NSS)"},
		{"curl", "curl/8.0.0", ClaimConsistent, "", "curl (OpenSSL)"},
		{"curl", "my-script/1", ClaimUnknown, "", "curl (OpenSSL)"},
		{"curl", chrome150 + " (compatible; Examplebot/2.1)", ClaimUnknown, "", "curl (OpenSSL)"},
		{"curl", chrome150, ClaimContradicted, "tls http2 headers", "curl (OpenSSL), claiming Chrome 150"},
		{"python-requests", safari27, ClaimContradicted, "tls headers", "Python's requests (OpenSSL), claiming Safari"},
		{"firefox", chrome150, ClaimContradicted, "tls http2", "Firefox (NSS), claiming Chrome 150"},
		{"safari", firefox150, ClaimContradicted, "tls http2", "Safari (Apple's TLS), claiming Firefox 150"},
		{"webkitgtk", chrome150, ClaimContradicted, "tls http2", "WebKitGTK (GnuTLS), claiming Chrome 150"},
	} {
		got := NameClient(connectionOf(t, c.profile, c.agent))
		expect.Equal(t, c.profile+" as "+c.agent, []any{got.Claim, strings.Join(got.Layers, " "), got.Summary},
			[]any{c.claim, c.layers, c.summary})
	}
}

func TestAScriptWithABrowsersHelloIsGivenAwayByHTTP2(t *testing.T) {
	c := connectionOf(t, "go", chrome150)
	c.TLS = connectionOf(t, "chrome", "").TLS
	got := NameClient(c)
	expect.Equal(t, got.Summary, []any{got.Claim, got.Layers}, []any{ClaimContradicted, []string{"http2", "headers"}})
}

// Every library in the catalogue stands in for a proxy, which passes the browser's headers on. Some proxies copy a browser's hello.
func TestAnHonestBrowserBehindAProxyIsNoLiar(t *testing.T) {
	for browser, agent := range map[string]string{"chrome": chrome150, "firefox": firefox150, "safari": safari27} {
		for _, proxy := range catalogue.All() {
			c := proxy.Connection()
			if proxy.Engine != "" {
				c.HTTP2 = connectionOf(t, "go", "").HTTP2
			}
			c.HTTP.UserAgent, c.Headers = agent, connectionOf(t, browser, "").Headers
			expect.Equal(t, browser+" behind "+proxy.ID+" is contradicted", NameClient(c).Claim == ClaimContradicted, false)
			_, findings := JudgeClient(c)
			for _, finding := range findings {
				expect.Equal(t, browser+" behind "+proxy.ID+": "+finding.Summary, finding.Status == Mismatch, false)
			}
		}
	}
	behindOurOwn := NameClient(evidence.Connection{HTTP: evidence.HTTP{UserAgent: chrome150}})
	expect.Equal(t, "without a hello", []any{behindOurOwn.Claim, behindOurOwn.Matches}, []any{ClaimUnknown, []ClientMatch{}})
}

func TestNextYearsChrome(t *testing.T) {
	c := connectionOf(t, "chrome", strings.Replace(chrome150, "150", "999", 1))
	hello := &c.TLS.ClientHello
	hello.Ciphers = hello.Ciphers[:len(hello.Ciphers)-2]
	hello.Extensions = append(hello.Extensions, evidence.Extension{Named: evidence.Named{ID: 4711}})
	hello.Groups = slices.Insert(hello.Groups, 1, evidence.Named{ID: 4589})
	got := NameClient(c)
	expect.Equal(t, "the answer", []any{got.Claim, got.Summary}, []any{ClaimConsistent, "Chromium (BoringSSL), newer than we know"})
}

func TestClientsThatShareAHelloAreListed(t *testing.T) {
	c := evidence.Connection{Fingerprints: evidence.Fingerprints{TLS: connectionOf(t, "node-fetch", "").TLS}}
	expect.Equal(t, "the summary", NameClient(c).Summary, "OpenSSL, as in Node's https or Node's fetch")
}

func TestASimilarHelloAloneNamesOnlyTheLibrary(t *testing.T) {
	c := evidence.Connection{Fingerprints: evidence.Fingerprints{TLS: connectionOf(t, "webkitgtk", "").TLS}}
	c.TLS.ClientHello.Extensions = append(c.TLS.ClientHello.Extensions, evidence.Extension{Named: evidence.Named{ID: 4711}})
	expect.Contains(t, "the summary", NameClient(c).Summary, "GnuTLS, as in WebKitGTK", "that we do not know")
}

func TestALibrarysDefaultHelloNamesNoOneClient(t *testing.T) {
	c := connectionOf(t, "python-aiohttp-debian", "")
	c.Headers = []evidence.Header{{Name: "Host"}, {Name: "X-Other"}}
	expect.Equal(t, "with unfamiliar headers", NameClient(c).Summary, "OpenSSL, as in Python's aiohttp")
	c.Headers = connectionOf(t, "python-urllib", "").Headers
	expect.Contains(t, "with another client's", NameClient(c).Summary, "OpenSSL, as in Python's urllib or Python's aiohttp")
	c = connectionOf(t, "python-aiohttp", "")
	c.HTTP2 = connectionOf(t, "go", "").HTTP2
	expect.Contains(t, "over HTTP/2, which it lacks", NameClient(c).Summary, "OpenSSL, as in ", "Python's httpx")
}

// Android's own library is BoringSSL without GREASE. Windows' is in no profile.
func TestAnUnknownClientIsUnknown(t *testing.T) {
	for name, hello := range map[string]catalogue.Hello{
		"Android": {
			Ciphers:    []uint16{4865, 4866, 4867, 49195, 49196, 52393, 49199, 49200, 52392, 49171, 49172, 156, 157, 47, 53},
			Extensions: []uint16{0, 23, 65281, 10, 11, 35, 16, 5, 13, 51, 45, 43, 21},
			Groups:     []uint16{29, 23, 24}, SignatureAlgorithms: []uint16{1027, 2052, 1025, 1283, 2053, 1281, 2054, 1537, 513},
		},
		"Windows": {
			Ciphers: []uint16{
				4866, 4865, 49196, 49195, 49200, 49199, 49188, 49187, 49192, 49191, 49162, 49161, 49172, 49171, 157, 156, 61, 60, 53, 47,
			},
			Extensions: []uint16{0, 5, 43, 13, 35, 10, 11, 16, 51, 49, 23, 65281, 45},
			Groups:     []uint16{29, 23, 24}, SignatureAlgorithms: []uint16{2052, 2053, 2054, 1025, 1281, 513, 1027, 1283, 515, 514, 1537, 1539},
		},
		"empty": {},
	} {
		c := catalogue.Profile{TLS: hello}.Connection()
		c.HTTP.UserAgent = chrome150
		expect.Equal(t, name+" without a browser's headers", NameClient(c).Summary, "An unknown client, claiming Chrome 150")
		c.HTTP.AcceptLanguage = "en"
		expect.Equal(t, name, NameClient(c), Client{Matches: []ClientMatch{}, Claim: ClaimUnknown, Summary: "An unknown client"})
	}
}

// These captures were made apart from the catalogue, and with other releases.
func TestCapturedClientsAreInTheRightFamily(t *testing.T) {
	libraries := map[string]string{"chromium": "BoringSSL", "firefox": "NSS", "go": "Go's crypto/tls"}
	for name, shape := range capturedShapes(t) {
		client, _, _ := strings.Cut(name, "/")
		got := NameClient(evidence.Connection{Fingerprints: shape})
		t.Log(name, ": ", got.Summary)
		want, isOwn := libraries[client]
		if !isOwn {
			want = "OpenSSL"
		}
		expect.Equal(t, name+": "+got.Summary, len(got.Matches) > 0 && got.Matches[0].Library == want, true)
	}
}
