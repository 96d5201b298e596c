//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

const notBack = "Not tested yet: your connection has not come back"

const withoutWebRTC = `delete window.RTCPeerConnection`

// readPageEvery paces a test that waits for the page to show something. Reading it without a pause would slow its probes.
const readPageEvery = 200 * time.Millisecond

// countProbes gives the page a function probesEnded, which waits until no request or gathering is under way.
const countProbes = `{
	let underWay = 0;
	const realFetch = fetch;
	window.fetch = (...args) => {
		underWay++;
		return realFetch(...args).finally(() => underWay--);
	};
	window.RTCPeerConnection = class extends RTCPeerConnection {
		constructor(...args) {
			super(...args);
			underWay++;
		}
		close() {
			if (this.signalingState !== "closed") underWay--;
			super.close();
		}
	};
	window.probesEnded = async () => {
		do await new Promise((drawn) => requestAnimationFrame(drawn));
		while (underWay > 0);
	};
}`

// watchVisitor has remembered the home network, and has the watch page open.
type watchVisitor struct {
	*site
	t       *testing.T
	do      func(step) page
	started time.Time
}

// startWatch presses Start, and waits until every kind of request has been answered.
func (s *site) startWatch(t *testing.T, l launch) watchVisitor {
	t.Helper()
	l.URL = s.url + "/tools"
	v := watchVisitor{site: s, t: t, do: s.converse(t, l)}
	v.do(step{Script: `localStorage.setItem("dyetrace.baseline", JSON.stringify({version: 1, saved_at: new Date(), resolvers: [],
		addresses: [{address: "` + home4 + `", version: 4, network: {status: "known", asn: 64500}}]}))`})
	v.do(step{Open: s.url + "/watch"})
	v.do(step{Click: "#toggle"})
	v.await("timeline", "Timeline")
	v.started = time.Now()
	v.await("timeline", "HTTPS from 198.", "HTTPS from 2001:", "DNS from ")
	return v
}

func startWatchBehindVPN(t *testing.T, l launch) watchVisitor {
	t.Helper()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	return s.startWatch(t, l)
}

// await waits until a section holds all the parts.
func (v watchVisitor) await(id string, parts ...string) {
	v.t.Helper()
	var shown section
	defer func() { expect.Contains(v.t, id, shown.Text, parts...) }()
	expect.Eventually(v.t, fmt.Sprint("the ", id, " shows ", parts), func() bool {
		time.Sleep(readPageEvery)
		shown = v.do(step{}).Sections[id]
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(shown.Text, part) })
	})
}

func (v watchVisitor) stop() page {
	v.t.Helper()
	v.do(step{Click: "#toggle"})
	expect.Eventually(v.t, "it has stopped", func() bool { return strings.Contains(v.do(step{}).Text, "Start again") })
	return v.do(step{})
}

func (v watchVisitor) unblock() {
	v.t.Helper()
	expect.NoError(v.t, v.Router.Firewall("flush chain inet home block"))
}

// cutOffFor drops all packets, and returns when the outage has lasted so long. The caller ends it.
func (s *site) cutOffFor(t *testing.T, length time.Duration) {
	t.Helper()
	expect.NoError(t, s.Block(""))
	time.Sleep(length)
}

// leakFor sends what fits an nftables match around the tunnel for a time.
func (v watchVisitor) leakFor(length time.Duration, match string, meanwhile func()) {
	v.t.Helper()
	expect.NoError(v.t, v.SplitTunnel(match))
	meanwhile()
	time.Sleep(length)
	expect.NoError(v.t, v.Device.Firewall("delete table inet split"))
}

// savedSpans returns when the saved record saw any of the addresses. It must have seen one.
func (v watchVisitor) savedSpans(lane string, addresses ...string) (spans [][2]int64) {
	v.t.Helper()
	var saved struct {
		Tracks []struct {
			Lane    string
			Sources []struct{ Address string }
			Spans   [][2]int64
		}
	}
	expect.NoError(v.t, json.Unmarshal(v.do(step{Click: "#save-record"}).Downloads[0], &saved))
	for _, track := range saved.Tracks {
		if track.Lane == lane && slices.Contains(addresses, track.Sources[0].Address) {
			spans = append(spans, track.Spans...)
		}
	}
	if len(spans) == 0 {
		v.t.Fatalf("the saved record has no %s track of %v: %v", lane, addresses, saved.Tracks)
	}
	return spans
}

func TestWatchSaysNotProtectedWithoutAVPN(t *testing.T) {
	t.Parallel()
	v := publicSite(t, simnet.Options{}).startWatch(t, launch{Browser: "chromium"})
	v.await("summary", "Exposed: sites see your own address", "Connect your VPN")
	shown := v.do(step{Audit: "unprotected"})
	expect.Lacks(t, "the findings", fmt.Sprint(shown.Sections["summary"].Findings), "consistent", "compatible")
}

func TestWatchWarnsOfAProvidersResolverWithoutABaseline(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	expect.NoError(t, s.Device.SetResolvConf("nameserver "+simnet.ProviderResolverAddress.V4.String()+"\n"))
	expect.NoError(t, s.SplitTunnel("udp dport 53"))
	v := watchVisitor{site: s, t: t, do: s.converse(t, launch{Browser: "chromium", URL: s.url + "/watch"})}
	v.do(step{Click: "#toggle"})
	v.await("summary", "Possibly exposed: your site look-ups", "Example Broadband could see which sites you look up",
		"(Example Broadband, AS64500), a home or mobile provider")
	v.do(step{Audit: "possibly"})
}

func TestStopFreezesAWatch(t *testing.T) {
	t.Parallel()
	v := startWatchBehindVPN(t, launch{Browser: "chromium", Preload: countProbes})
	expect.NoError(t, v.Block(""))
	v.await("summary", notBack)
	v.do(step{Click: "#toggle"})
	expect.Eventually(t, "the page has taken the click", func() bool {
		text := v.do(step{}).Text
		return strings.Contains(text, "Stopping…") || strings.Contains(text, "Start again")
	})
	expect.NoError(t, v.Device.IP("link delete "+simnet.Tunnel))
	v.unblock()
	awaitText(t, v.do, "Start again")
	shown := v.do(step{Script: "probesEnded()"})
	expect.Contains(t, "the page", shown.Text, "Start again", notBack)
	expect.Lacks(t, "the page", shown.Text, home4, home6)
}

func TestWatchAsksBeforeItDiscardsALeak(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		v := startWatchBehindVPN(t, launch{Browser: browser})
		v.stop()
		expect.Equal(t, "questions about a record without a leak", len(v.do(step{Click: "#toggle"}).Dialogs), 0)
		expect.Eventually(t, "it watches again", func() bool { return strings.Contains(v.do(step{}).Sections["summary"].Text, "Exit now") })
		v.await("timeline", "HTTPS from "+simnet.VPNAddress.V4.String())
		expect.NoError(t, v.SplitTunnel("meta nfproto ipv4 tcp dport 443"))
		v.await("summary", "Exposed: ")
		v.stop()

		for name, next := range map[string]step{
			"Start again": {Click: "#toggle"},
			"a link":      {Click: `a[href="/tools"]`},
			"a reload":    {Script: `location.reload(); new Promise((done) => setTimeout(done, 1000))`},
		} {
			if name == "a reload" && browser == "firefox" {
				continue // its driver answers this question by itself
			}
			shown := v.do(next)
			expect.Equal(t, "questions after "+name, len(shown.Dialogs), 1)
			expect.Contains(t, "the page after declining "+name, shown.Text, "Exposed: ", "Start again")
		}
		v.do(step{Click: "#save-record"})
		expect.Equal(t, "questions about a saved record", len(v.do(step{Click: "#toggle"}).Dialogs), 0)
		v.await("summary", "Exposed: ", "Exit now")
		left := v.do(step{Click: `a[href="/tools"]`, Agree: true})
		expect.Equal(t, "questions before leaving a running watch", left.Dialogs, []string{"confirm"})
		expect.Eventually(t, "the link is followed", func() bool { return strings.Contains(v.do(step{}).Text, "Subnet calculator") })
	})
}

// awaitSpareLookUps returns when the page has prepared for an outage, by looking up its first 20 spare IPv4 hosts. It ends the capture.
func awaitSpareLookUps(t *testing.T, queries *capture) {
	t.Helper()
	spare := regexp.MustCompile(`ipv4-\d+\.`)
	expect.Eventually(t, "the spare hosts are looked up", func() bool {
		names := spare.FindAllString(strings.ToLower(queries.process.Output()), -1)
		slices.Sort(names)
		return len(slices.Compact(names)) >= 20
	})
	queries.process.Stop()
}

// Chromium keeps its first six attempts at a host through an outage, and makes no more until TCP retries one.
func TestWatchSeesAShortLeakAfterALongOutage(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	for name, stillBlocked := range map[string]string{"DNS works": "", "DNS is dead": "udp dport 51820"} {
		t.Run(name, func(t *testing.T) {
			s := publicSite(t, simnet.Options{})
			expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
			queries := s.capture(t)
			v := s.startWatch(t, launch{Browser: "chromium", Preload: withoutWebRTC})
			awaitSpareLookUps(t, queries)
			v.cutOffFor(t, 22*time.Second)
			v.leakFor(6*time.Second, "meta nfproto ipv4 tcp dport 443", func() {
				rules := "flush chain inet home block\n"
				if stillBlocked != "" {
					rules += "add rule inet home block " + stillBlocked + " drop\n"
				}
				expect.NoError(t, v.Router.Firewall(rules))
			})
			expect.Contains(t, "the summary", v.stop().Sections["summary"].Text, "HTTPS shows your own address: "+home4)
			var seen int64
			for _, span := range v.savedSpans("https", home4) {
				seen += span[1] - span[0]
			}
			t.Logf("the leak of 6000 ms was seen for %d ms", seen)
			expect.Equal(t, "most of the leak was seen", seen >= 3000, true)
			v.do(step{Audit: "leak"})
		})
	}
}

func TestWatchDatesADNSLeakByItsArrival(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	// The VPN's own resolver is on the tunnel's link, so no query for it can go around.
	expect.NoError(t, s.Device.SetResolvConf("nameserver "+simnet.PublicResolverAddress.V4.String()+"\n"))
	v := s.startWatch(t, launch{Browser: "chromium"})
	provider := simnet.ProviderResolverAddress.V4.String()
	expect.NoError(t, v.Router.Firewall(`table ip dns { chain answer { type nat hook prerouting priority dstnat;
		iifname "lan" udp dport 53 dnat to `+provider+`; }; }`))
	v.cutOffFor(t, 15*time.Second)
	began := time.Since(v.started).Milliseconds()
	v.leakFor(3*time.Second, "udp dport 53", v.unblock)
	v.await("summary", "Your own provider answers your DNS")
	v.stop()
	spans := v.savedSpans("dns", provider, simnet.ProviderResolverAddress.V6.String())
	const leeway = 2000 // the test learns of the page's start a little late
	t.Logf("the leak began at %d ms and is drawn at %v", began, spans)
	expect.Equal(t, "it is drawn no earlier", spans[0][0] > began-leeway, true)
	expect.Equal(t, "it is drawn no later", spans[len(spans)-1][1] < began+3000+leeway, true)
	v.do(step{Audit: "leak"})
}
