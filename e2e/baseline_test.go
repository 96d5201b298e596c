//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"image/png"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// hasGreen looks for the ink of a pass in a passport image.
func hasGreen(t *testing.T, passport []byte) bool {
	picture, err := png.Decode(bytes.NewReader(passport))
	expect.NoError(t, err)
	green := color.NRGBA{R: 0x66, G: 0xd9, B: 0xa8, A: 0xff}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if color.NRGBAModel.Convert(picture.At(x, y)) == green {
				return true
			}
		}
	}
	return false
}

func TestGreenMeansHidden(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	l := launch{Browser: "chromium", Preload: remembering(homeBaseline), Click: []string{"#save-png"}}
	l.Tour = []stop{{Path: "/tools/dns-leak", Audit: true}, {Path: "/tools/webrtc"}, {Path: "/tools/ipv6"}, {Path: "/tools/fingerprint"}}
	bare := s.visit(t, l)
	own.check(t, "with the VPN down", bare)
	expect.Equal(t, "tones", bare.tones("ip", "webrtc", "dns", "quic"), []string{"leak", "leak", "leak", "leak"})
	expect.Contains(t, "the report", bare.Text, "Connect your VPN")
	expect.Equal(t, "green on the passport", hasGreen(t, bare.After[0].Downloads[0]), false)
	for _, single := range bare.After[1:] {
		expect.Contains(t, single.URL, single.Text, "Not protected", "Connect your VPN")
	}

	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	l.Tour = []stop{{Path: "/tools/webrtc"}}
	hidden := s.visit(t, l)
	expect.Equal(t, "green on the passport, behind the VPN", hasGreen(t, hidden.After[0].Downloads[0]), true)
	expect.Lacks(t, "a single test behind the VPN", hidden.After[1].Text, "Not protected", "What to do")
}

func TestPageIsToldOfForwardedAddresses(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	html := s.run(t, "", "curl", "-sS", "--cacert", s.authority, "-H", "Accept: text/html", "-H", "X-Forwarded-For: ::ffff:"+detour4,
		s.url+"/tools/webrtc")
	expect.Contains(t, "the page's data", html, `"forwarded":[{"address":"`+detour4+`"`)
}

// doubleClick presses whatever stands in a button's place twice, as a mouse does.
func doubleClick(selector string) string {
	return `{
		const box = document.querySelector("` + selector + `").getBoundingClientRect();
		for (const detail of [1, 2]) {
			document.elementFromPoint(box.x + 10, box.y + 10).dispatchEvent(new MouseEvent("click", { bubbles: true, detail }));
		}
	}`
}

func awaitText(t *testing.T, do func(step) page, text string) (p page) {
	t.Helper()
	expect.Eventually(t, "the page says "+text, func() bool {
		p = do(step{})
		return strings.Contains(p.Text, text)
	})
	return p
}

func TestRememberMeasuresAgain(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	do := s.converse(t, launch{Browser: "chromium", URL: s.url})

	expect.Equal(t, "the step behind a VPN", do(step{}).Step, "Turn your VPN off")
	do(step{Script: doubleClick("#remember")})
	expect.Equal(t, "stored after a double click behind a VPN", awaitText(t, do, "looks like a VPN’s, which").Stored, "")
	do(step{Audit: "doubt"})

	// The page still shows the VPN.
	expect.NoError(t, errors.Join(s.Device.IP("link del "+simnet.Tunnel), resolver(simnet.ProviderResolverAddress)(s)))
	do(step{Click: "#remember-anyway"})
	stored := awaitText(t, do, "Your own network is remembered").Stored
	expect.Contains(t, "the baseline", stored, home4, home6)
	expect.Lacks(t, "the baseline", stored, vpn4, vpn6)

	expect.Equal(t, "the step once it is remembered", do(step{Audit: "remembered"}).Step, "Turn your VPN on")

	forgotten := do(step{Script: doubleClick("#forget")})
	expect.Equal(t, "stored after a double click on Forget", forgotten.Stored, "")
	expect.Lacks(t, "the page", forgotten.Text, "Testing again")
}

func TestRememberAnyway(t *testing.T) {
	expect.FullRun(t)
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
		p := s.visit(t, launch{Browser: browser, Click: []string{"#remember", "#remember-anyway"}})
		expect.Equal(t, "stored at the first press", p.After[0].Stored, "")
		expect.Contains(t, "stored at the second", p.After[1].Stored, vpn4, vpn6)
	})
}

const (
	isRemembered  = "Your own network is remembered"
	notRemembered = "For a certain answer, remember your network"
	httpsPage     = "https://localhost:8443/"
	httpsLink     = `a[href="` + httpsPage + `"]`
)

// inEarlierTab directs the tab before the last.
func inEarlierTab(do func(step) page) func(step) page {
	return func(next step) page {
		next.EarlierTab = true
		return do(next)
	}
}

// rememberWhenReady presses Remember once the page's tests have ended.
func rememberWhenReady(t *testing.T, do func(step) page) page {
	t.Helper()
	expect.Eventually(t, "the guide is at its second step", func() bool { return strings.HasPrefix(do(step{}).Step, "Remember") })
	do(step{Script: `(async () => {
		while (!document.querySelector('[data-state="done"]')) await new Promise((next) => setTimeout(next, 50));
	})()`})
	do(step{Click: "#remember"})
	return awaitText(t, do, isRemembered)
}

func TestRememberAndForgetReachOtherTabs(t *testing.T) {
	expect.FullRun(t)
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		do := s.converse(t, launch{Browser: browser, URL: s.url})
		earlier := inEarlierTab(do)
		do(step{NewTab: true, Open: s.url})
		rememberWhenReady(t, do)
		expect.Equal(t, "the other report", awaitText(t, earlier, isRemembered).Sections["summary"].Tone, "leak")

		earlier(step{Open: s.url + "/tools/webrtc"})
		expect.Equal(t, "a single test", earlier(step{}).Sections["webrtc"].Tone, "leak")
		do(step{Click: "#forget"})
		expect.Eventually(t, "the single test has forgotten", func() bool { return earlier(step{}).Sections["webrtc"].Tone != "leak" })
	})
}

func TestLocalModeLendsTheBaselineToTheHTTPSPage(t *testing.T) {
	expect.FullRun(t)
	inEachBrowser(t, func(t *testing.T, browser string) {
		s, _ := laptop(t)
		do := s.converse(t, launch{Browser: browser, URL: s.url})
		plain := inEarlierTab(do)
		do(step{Click: "#test-outside"})
		rememberWhenReady(t, do)

		do(step{Follow: httpsLink, AcceptCertificate: true})
		borrowed := awaitText(t, do, isRemembered)
		expect.Equal(t, "the address bar", borrowed.Location, httpsPage)
		expect.Equal(t, "the copy that the HTTPS page stores", borrowed.Stored, "")
		do(step{Reload: true})
		awaitText(t, do, "leave that tab open")
		do(step{Click: "#test-outside"})
		expect.Eventually(t, "it is judged by the baseline", func() bool { return do(step{}).Sections["summary"].Tone == "leak" })

		do(step{Click: "#forget"})
		expect.Equal(t, "stored on the plain page after Forget on the other", awaitText(t, plain, notRemembered).Stored, "")
		expect.Equal(t, "stored on the HTTPS page after Remember", rememberWhenReady(t, do).Stored, "")
		expect.Contains(t, "stored on the plain page then", awaitText(t, plain, isRemembered).Stored, home4)

		plain(step{Open: s.url + "/privacy"})
		awaitText(t, do, notRemembered)
		plain(step{Open: s.url})
		awaitText(t, do, isRemembered)
		plain(step{Click: "#forget"})
		awaitText(t, do, notRemembered)
		expect.Lacks(t, "the HTTPS page in a tab of its own", do(step{NewTab: true, Open: httpsPage}).Text, isRemembered)
	})
}

// offerBaseline gives a page a button that opens another, and keeps sending it a baseline as a lender and as a borrower would.
func offerBaseline(url string) string {
	return fmt.Sprintf(`{
		const button = Object.assign(document.createElement("button"), { id: "offer", textContent: "Open" });
		button.onclick = () => {
			const opened = open(%q);
			setInterval(() => opened.postMessage({ store: %[2]q, kept: %[2]q }, "*"), 50);
		};
		document.body.prepend(button);
	}`, url, homeBaseline)
}

func TestAnotherOriginCannotPlantABaseline(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := localSite(t)
	do := s.converse(t, launch{Browser: "chromium", URL: s.url})
	for _, target := range []string{s.url, httpsPage} {
		do(step{NewTab: true, Open: "http://127.0.0.1:8080/privacy", Script: offerBaseline(target)})
		do(step{Follow: "#offer", AcceptCertificate: target == httpsPage})
		offered := do(step{Script: `new Promise((heard) => addEventListener("message", heard))`})
		expect.Equal(t, "stored at "+target, offered.Stored, "")
		expect.Lacks(t, target, offered.Text, isRemembered)
	}
}
