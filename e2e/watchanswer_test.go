//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

var leakLine = regexp.MustCompile(`From \d\d:\d\d:\d\d to \d\d:\d\d:\d\d \(\d+ s\), sites could see your own address`)

// save presses a button that saves a file, and returns the file. It is kept beside the screenshots, if those are wanted.
func (v watchVisitor) save(button, name string) []byte {
	v.t.Helper()
	files := v.do(step{Click: button}).Downloads
	file := files[len(files)-1]
	dir := os.Getenv("E2E_SCREENSHOTS")
	if dir != "" {
		expect.NoError(v.t, os.WriteFile(filepath.Join(dir, strings.ReplaceAll(v.t.Name(), "/", "-")+"-"+name), file, 0o644))
	}
	return file
}

// A newcomer does everything on the watch page: remembers their network, sees a kill switch hold, and then sees two leaks.
func TestWatchGuidesANewcomer(t *testing.T) {
	expect.FullRun(t)
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		v := watchVisitor{site: s, t: t, do: s.converse(t, launch{Browser: browser, URL: s.url + "/watch"})}
		audit := func(name string) page { return v.do(step{Audit: byBrowser(browser, name, "")}) }
		expect.Equal(t, "the first step", audit("first").Step, "Turn your VPN off")
		v.do(step{Click: "#remember"})
		remembered := awaitText(t, v.do, isRemembered)
		expect.Contains(t, "the baseline", remembered.Stored, home4, home6)
		expect.Equal(t, "the next step", audit("remembered").Step, "Turn your VPN on")

		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
		// A running browser does not notice that the mounted resolv.conf has changed, so DNS is redirected, as many VPN apps do it.
		expect.NoError(t, s.Device.Firewall(`table ip dns { chain redirect_dns { type nat hook output priority -100;
			udp dport 53 dnat to `+simnet.TunnelServer.V4.String()+`; }; }`))
		v.do(step{Click: "#toggle"})
		v.await("timeline", "HTTPS from "+vpn4, "HTTPS from "+vpn6, "WebRTC from "+vpn4, "DNS from ")
		v.await("summary", "Not tested yet: no drop of your VPN was seen", "which looks like a VPN")
		expect.Lacks(t, "behind the VPN", audit("steady").Sections["timeline"].Text, home4, home6)
		expect.NoError(t, s.Block(""))
		v.await("summary", notBack)
		audit("cut")
		v.unblock()
		v.await("summary", "Hidden: ", "and your address did not show. That is what a working kill switch looks like.")
		expect.Equal(t, "green on the picture", hasGreen(t, v.save("#save-picture", "hidden.png")), true)
		audit("hidden")

		v.do(step{NewTab: true, Open: s.url + "/privacy"})
		hidden := watchVisitor{site: s, t: t, do: inEarlierTab(v.do)}
		for range 2 {
			expect.NoError(t, s.SplitTunnel("tcp dport 443"))
			hidden.await("summary", "Exposed: ", "It is still going on.")
			expect.Contains(t, "the title in the background", hidden.do(step{}).Title, "⚠ Exposed: your own address showed")
			expect.NoError(t, s.Device.Firewall("delete table inet split"))
			expect.Eventually(t, "the leak has ended", func() bool {
				return !strings.Contains(hidden.do(step{}).Sections["summary"].Text, "still going on")
			})
		}
		shown := hidden.stop()
		expect.Equal(t, "lines about leaks", len(leakLine.FindAllString(shown.Text, -1)), 2)
		expect.Lacks(t, "the page after a leak", shown.Text, "working kill switch")

		picture := hidden.save("#save-picture", "exposed.png")
		_, err := png.Decode(bytes.NewReader(picture))
		expect.NoError(t, err)
		expect.Equal(t, "green on the picture of a leak", hasGreen(t, picture), false)
		masked := string(hidden.save("#save-text", "masked.txt"))
		expect.Equal(t, "leaks in the text", len(leakLine.FindAllString(masked, -1)), 2)
		expect.Contains(t, "the masked text", masked, "Exposed: your own address showed", "198.x.x.x", "Example Broadband")
		expect.Lacks(t, "the masked text", masked, home4, home6, vpn4, vpn6)
		hidden.do(step{Click: "#masked"})
		expect.Contains(t, "the whole text", string(hidden.save("#save-text", "whole.txt")), home4, vpn4)
	})
}

func TestWatchDoubtsAVPNsAddressAndFollowsOtherTabs(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	do := s.converse(t, launch{Browser: "chromium", URL: s.url + "/watch"})
	do(step{Click: "#remember"})
	expect.Equal(t, "stored behind a VPN", awaitText(t, do, "looks like a VPN’s, which").Stored, "")
	do(step{Audit: "doubt"})

	// The page still shows the VPN.
	expect.NoError(t, errors.Join(s.Device.IP("link del "+simnet.Tunnel), resolver(simnet.ProviderResolverAddress)(s)))
	do(step{Click: "#remember-anyway"})
	stored := awaitText(t, do, isRemembered).Stored
	expect.Contains(t, "the baseline", stored, home4, home6)
	expect.Lacks(t, "the baseline", stored, vpn4, vpn6)

	do(step{Click: "#toggle"})
	awaitText(t, do, "Exposed: sites see your own address")
	do(step{NewTab: true, Open: s.url, Click: "#forget"})
	watch := inEarlierTab(do)
	awaitText(t, watch, "Possibly exposed: no VPN seems to hide you")
	rememberWhenReady(t, do)
	awaitText(t, watch, "Exposed: sites see your own address")
}

func TestRememberingAsksBeforeItDiscardsALeak(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	v := watchVisitor{site: s, t: t, do: s.converse(t, launch{Browser: "chromium", URL: s.url + "/watch"})}
	v.do(step{Click: "#toggle"})
	v.await("timeline", "HTTPS from "+vpn4, "HTTPS from "+vpn6)
	expect.NoError(t, s.Device.IP("link delete "+simnet.Tunnel))
	v.await("summary", "Possibly exposed: a second address showed", home4)
	v.do(step{Audit: "second"})
	expect.Contains(t, "the page after Remember during a watch", v.do(step{Click: "#remember"}).Text, "Press Stop first", "Possibly exposed")
	v.stop()

	declined := v.do(step{Click: "#remember"})
	expect.Equal(t, "questions", declined.Dialogs, []string{"confirm"})
	expect.Contains(t, "the page after declining", declined.Text, "Possibly exposed")
	expect.NoError(t, resolver(simnet.ProviderResolverAddress)(s))
	expect.Equal(t, "questions on agreeing", v.do(step{Click: "#remember", Agree: true}).Dialogs, []string{"confirm"})
	expect.Contains(t, "the baseline", awaitText(t, v.do, isRemembered).Stored, home4)
}
