//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

var vpn4, vpn6 = simnet.VPNAddress.V4.String(), simnet.VPNAddress.V6.String()

// alarms returns the summary's findings that speak of a leak, sorted and once each.
// That the browser is automated and headless is true of every test, and left out.
func alarms(p page) []string {
	found := slices.DeleteFunc(slices.Clone(p.Sections["summary"].Findings), func(finding string) bool {
		return strings.HasSuffix(finding, " informational") || finding == "device.webdriver warning" || finding == "device.headless warning"
	})
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

func tunnel(options simnet.VPNOptions, then ...func(*site) error) func(*site) error {
	return func(s *site) error {
		err := s.ConnectVPN(options)
		for _, step := range then {
			err = errors.Join(err, step(s))
		}
		return err
	}
}

func split(match string) func(*site) error {
	return func(s *site) error { return s.SplitTunnel(match) }
}

func resolver(address simnet.Pair) func(*site) error {
	return func(s *site) error { return s.Device.SetResolvConf(fmt.Sprintf("nameserver %s\n", address.V4)) }
}

// A summary is its tone, its headline, and the findings that raise an alarm or a doubt.
type summary struct {
	tone, headline string
	alarms         []string
}

type setUp struct {
	name          string
	build         func(*site) error
	addresses     []string
	with, without summary // a baseline
}

var (
	passed   = summary{tone: "consistent", headline: "No leak found"}
	agreed   = summary{tone: "consistent", headline: "Every test saw the same network"}
	checkDNS = summary{tone: "informational", headline: "check who answers your DNS"}
	plain    = summary{tone: "informational", headline: "No VPN seems to hide you"}
	own      = summary{"leak", "Not protected. This is your own connection", []string{"http.baseline leak"}}
)

func leaked(alarms ...string) summary {
	return summary{"leak", "Leak: your own connection shows", alarms}
}
func incomplete(alarms ...string) summary { return summary{"unknown", "Incomplete", alarms} }
func warned(alarms ...string) summary     { return summary{"warning", "Possible leak", alarms} }

var setUps = []setUp{
	{"a sound dual-stack tunnel", tunnel(simnet.VPNOptions{}), []string{vpn4, vpn6}, passed, agreed},
	{
		"a public resolver inside the tunnel",
		tunnel(simnet.VPNOptions{}, resolver(simnet.PublicResolverAddress)),
		[]string{vpn4, vpn6},
		checkDNS,
		checkDNS,
	},
	{"a privacy address", func(s *site) error {
		return errors.Join(
			s.Device.IP("address add 2001:db8:1:2:9c1f:44d0:7a3e:b215/64 dev wifi preferred_lft 0"),
			s.Device.Firewall(
				`table ip6 privacy { chain out { type nat hook postrouting priority srcnat
				udp dport { 443, 3478 } snat to 2001:db8:1:2:9c1f:44d0:7a3e:b215; }; }`),
		)
	}, []string{home4, home6}, own, plain},
	{"carrier-grade NAT", func(s *site) error { // shared addresses inside, and a pool outside
		return errors.Join(
			s.Router.IP("address add 100.64.0.1/10 dev lan"),
			s.Device.IP("address add 100.64.0.10/10 dev wifi", "route replace 0.0.0.0/0 via 100.64.0.1"),
			s.Internet.IP("route add 198.51.100.8 via "+home4+" dev router onlink"),
			s.Router.Firewall(`insert rule inet home translate oifname "wan" udp dport { 443, 3478 } snat ip to 198.51.100.8`))
	}, []string{home4, home6}, own, plain},
	{
		"IPv6 outside the tunnel", tunnel(simnet.VPNOptions{IPv4Only: true}), []string{vpn4, home6},
		leaked("http.baseline leak", "quic.baseline leak", "webrtc.baseline leak"),
		warned("http.families warning", "quic.address warning", "webrtc.address warning"),
	},
	{
		"IPv6 and DNS outside the tunnel",
		tunnel(simnet.VPNOptions{IPv4Only: true}, resolver(simnet.ProviderResolverAddress), split("udp dport 53")),
		[]string{vpn4, home6},
		leaked("dns.baseline leak", "http.baseline leak", "quic.baseline leak", "webrtc.baseline leak"),
		warned("dns.resolver warning", "http.families warning", "quic.address warning", "webrtc.address warning"),
	},
	{
		"IPv6 outside a tunnel whose resolver hides it",
		tunnel(simnet.VPNOptions{IPv4Only: true, StripAAAA: true}),
		[]string{vpn4},
		leaked("http.reach unknown", "quic.baseline leak", "webrtc.baseline leak"),
		warned("http.reach unknown", "quic.address warning", "webrtc.address warning"),
	},
	{
		"STUN outside the tunnel", tunnel(simnet.VPNOptions{}, split("udp dport 3478")), []string{vpn4, vpn6},
		leaked("webrtc.baseline leak"), warned("webrtc.address warning"),
	},
	{
		"QUIC outside the tunnel", tunnel(simnet.VPNOptions{}, split("udp dport 443")), []string{vpn4, vpn6},
		leaked("quic.baseline leak"), warned("quic.address warning"),
	},
	{
		"the provider's resolver",
		tunnel(simnet.VPNOptions{}, resolver(simnet.ProviderResolverAddress), split("udp dport 53")),
		[]string{vpn4, vpn6},
		leaked("dns.baseline leak"),
		warned("dns.resolver warning"),
	},
}

// inFirefox holds where it differs. It gathers candidates only on the interface that
// reached the page.
var inFirefox = map[string][2]summary{
	"IPv6 outside the tunnel": {
		leaked("http.baseline leak", "quic.baseline leak", "webrtc.address unknown", "webrtc.baseline leak"),
		warned("http.families warning", "quic.address warning", "webrtc.address unknown", "webrtc.address warning"),
	},
	"IPv6 and DNS outside the tunnel": {
		leaked("dns.baseline leak", "http.baseline leak", "quic.baseline leak", "webrtc.address unknown", "webrtc.baseline leak"),
		warned("dns.resolver warning", "http.families warning", "quic.address warning", "webrtc.address unknown", "webrtc.address warning"),
	},
	"IPv6 outside a tunnel whose resolver hides it": {
		leaked("http.reach unknown", "quic.baseline leak"),
		warned("http.reach unknown", "quic.address warning"),
	},
}

func (want summary) check(t *testing.T, what string, p page) {
	t.Helper()
	expect.Equal(t, what, p.Sections["summary"].Tone, want.tone)
	expect.Contains(t, what, p.Sections["summary"].Text, want.headline)
	expect.Equal(t, what, alarms(p), want.alarms)
}

// remembering returns a script that gives a clean profile the baseline of an earlier one.
func remembering(stored string) string {
	return fmt.Sprintf(`localStorage.setItem("dyetrace.baseline", %q)`, stored)
}

func TestRememberAndForget(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		clicks := []string{"#remember", "#forget"}
		if expect.IsFullRun() {
			clicks = []string{"#remember", "#test-again", "#forget"}
		}
		s := publicSite(t, simnet.Options{})
		first := s.visit(t, launch{Browser: browser, Click: clicks})
		plain.check(t, "dual stack without a VPN", first)
		expect.Contains(t, "IPv6 score", first.Sections["ipv6"].Text, "10 out of 10")
		expect.Equal(t, "clues without a tunnel", first.Sections["vpn"].Findings, nil)
		remembered, forgotten := first.After[len(clicks)-2], first.After[len(clicks)-1]
		own.check(t, "the same, remembered", remembered)
		s.agreesWith(t, remembered.Stored, own, plain)
		expect.Equal(t, "stored before the request, and after forgetting", first.Stored+forgotten.Stored, "")
	})
}

func TestVerdicts(t *testing.T) {
	alwaysInEachBrowser(t, func(t *testing.T, browser string) {
		for _, setUp := range setUps {
			want, differs := inFirefox[setUp.name]
			if differs && browser == "firefox" {
				setUp.with, setUp.without = want[0], want[1]
			}
			t.Run(setUp.name, func(t *testing.T) {
				if browser == "firefox" && !differs {
					expect.FullRun(t)
				}
				t.Parallel()
				s := publicSite(t, simnet.Options{})
				expect.NoError(t, setUp.build(s))
				l := launch{Browser: browser, Preload: remembering(homeBaseline), Click: []string{"#forget"}}
				if setUp.name == "QUIC outside the tunnel" {
					l.Prefs = map[string]any{"network.http.http3.max_gso_segments": 1} // see TestUnansweredQUICSplitIsUnknown
				}
				p := s.visit(t, l)
				expect.Equal(t, "addresses", p.Addresses, setUp.addresses)
				setUp.with.check(t, "with a baseline", p)
				setUp.without.check(t, "without", p.After[0])
				if browser == "chromium" {
					s.agreesWith(t, homeBaseline, setUp.with, setUp.without)
				}

				tunnelled := setUp.addresses[0] == vpn4
				expect.Equal(t, "detected as a VPN", strings.Contains(p.Sections["vpn"].Text, "Likely a VPN"), tunnelled)
				if setUp.with.tone == "leak" {
					expect.Contains(t, "summary", p.Sections["summary"].Text, "What to do")
				}
				if setUp.with.tone == passed.tone {
					expect.Equal(t, "clues", p.Sections["vpn"].Findings, []string{"clue.mss informational"})
				}
			})
		}
	})
}

// Firefox hands QUIC datagrams to Linux in batches, which get no reply once a firewall mark has rerouted them.
func TestUnansweredQUICSplitIsUnknown(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, tunnel(simnet.VPNOptions{}, split("udp dport 443"))(s))
	incomplete("quic.address unknown").check(t, "summary", s.visit(t, launch{Browser: "firefox"}))
}

// A routing rule, unlike a firewall mark, leaves Firefox's STUN requests without a
// reply. Whatever each browser makes of that, it must not be a pass.
func TestSTUNSplitByRoute(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
		expect.NoError(t, s.Device.Run("ip", "-4", "rule", "add", "ipproto", "udp", "dport", "3478", "table", "main"))
		p := s.visit(t, launch{Browser: browser})
		if tones := p.tones("summary", "webrtc"); tones[0] != tones[1] || tones[0] != "warning" && tones[0] != "unknown" {
			t.Errorf("tones: %v", tones)
		}
	})
}
