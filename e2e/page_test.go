//go:build linux

package e2e

import (
	"slices"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

func TestLocalModeOverHTTPS(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		p := localSite(t).visit(t, launch{Browser: browser, URL: "https://localhost:8443/", AcceptCertificate: true})
		expect.Equal(t, "tones", p.tones("tls", "http2", "quic", "tcp"), slices.Repeat([]string{"measured"}, 4))
		checkFingerprints(t, browser, p)
		expect.Contains(t, "carrier", p.Sections["quic"].fact("Measured by"), "WebTransport")
		expect.Equal(t, "tones", p.tones("summary", "webrtc", "dns"), []string{"unknown", "unknown", "unavailable"})
		expect.Contains(t, "summary", p.Sections["summary"].Text, "cannot show your public address")
	})
}

func TestLocalModeAtThePrintedURL(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		p := localSite(t).visit(t, launch{Browser: browser, Audit: browser == "chromium"})
		expect.Equal(t, "tones", p.tones("tls", "http2", "quic", "tcp"), []string{"unavailable", "unavailable", "measured", "measured"})
		expect.Contains(t, "TLS card", p.Sections["tls"].Text, "Open the HTTPS page", "certificate")
		expect.Contains(t, "headers", p.Sections["headers"].Text, "HTTP/1.1", "User-Agent")
	})
}

func TestPageIsAccessible(t *testing.T) {
	t.Parallel()
	p := publicSite(t, simnet.Options{}).visit(t, launch{Browser: "chromium", Keyboard: true, Audit: true, EveryView: true})
	expect.Equal(t, "copied by keyboard", p.Keyboard.Copied, home4)
	expect.Equal(t, "details opened by keyboard", p.Keyboard.Opened, 1)
}

func TestAddressWithoutJavaScript(t *testing.T) {
	t.Parallel()
	p := publicSite(t, simnet.Options{}).visit(t, launch{Browser: "chromium", URL: "https://ipv4." + simnet.Domain, NoScript: true})
	expect.Equal(t, "addresses", p.Addresses, []string{home4})
	expect.Contains(t, "page", p.Text, "Amsterdam, Netherlands", "AS64500", "t13d", "cannot say whether anything leaks")
}

func TestObservedTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `</script><img src=x onerror=alert(1)><marquee>"'&amp;`
	p := localSite(t).visit(t, launch{Browser: "chromium", UserAgent: markup})
	expect.Equal(t, "User-Agent", p.Sections["headers"].fact("User-Agent"), markup)
	expect.Equal(t, "elements made of it", p.ForeignElements, nil)
}

func TestLosingTheServerIsNoPass(t *testing.T) {
	t.Parallel()
	// The early reads of the report succeed, and show nothing wrong.
	const outage = `{
		const real = fetch;
		let slow = false;
		window.fetch = (url, init) => {
			slow ||= url.includes("-slow.");
			return slow && init.method === "GET" ? Promise.reject(new TypeError("down")) : real(url, init);
		};
	}`
	p := publicSite(t, simnet.Options{}).visit(t, launch{Browser: "chromium", Preload: outage})
	expect.Equal(t, "tones", p.tones("summary", "dns"), []string{"unknown", "unknown"})
	expect.Contains(t, "summary", p.Sections["summary"].Text, "could not finish")
}

func TestArticles(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	for path, words := range map[string]string{"/methodology": "never counted as a pass", "/privacy": "stun.l.google.com:19302"} {
		expect.Contains(t, path, s.visit(t, launch{Browser: "chromium", URL: s.url + path, Audit: true}).Text, words)
	}
}
