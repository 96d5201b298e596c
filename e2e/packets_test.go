//go:build linux

package e2e

import (
	"errors"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// narrowReceiving and narrowSending limit IPv6 to packets of 1,300 bytes between the VPN server and the site. The
// tunnel still offers 1,420. IPv4 stays as it is, so that the page can load.
func narrowReceiving(s *site) error {
	return s.Internet.IP("route replace " + vpn6 + " dev vpn-server mtu lock 1300")
}

func narrowSending(s *site) error {
	return s.Internet.IP("route replace " + simnet.ServerAddress.V6.String() + " dev server mtu lock 1300")
}

func narrowIPv6(s *site) error { return errors.Join(narrowReceiving(s), narrowSending(s)) }

func dropPacketTooBig(s *site) error {
	return s.Internet.Firewall(`table ip6 silent { chain out { type filter hook output priority 0; icmpv6 type packet-too-big drop; }; }`)
}

// preferIPv4 leaves the site's own name without its IPv6 address. No page could load through the black hole.
func preferIPv4(l launch) launch {
	l.Args = append(l.Args, "--host-resolver-rules=MAP "+simnet.Domain+" "+simnet.ServerAddress.V4.String())
	return l
}

func lowerTunnelMTU(s *site) error { return s.Device.IP("link set dev " + simnet.Tunnel + " mtu 1280") }

func TestLargePackets(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	const through, advice = "They get through in both directions", "MTU = 1280"
	sound := simnet.VPNOptions{}
	cases := []struct {
		name    string
		build   func(*site) error
		want    string
		advised bool
	}{
		{"a sound tunnel", tunnel(sound), through, false},
		{"a narrow path that says so", tunnel(sound, narrowIPv6), through, false},
		{"a black hole", tunnel(sound, narrowIPv6, dropPacketTooBig), "They are probably lost", true},
		{"a black hole after the remedy", tunnel(sound, narrowIPv6, dropPacketTooBig, lowerTunnelMTU), through, false},
		{"no IPv6", func(s *site) error {
			return errors.Join(s.ConnectVPN(simnet.VPNOptions{IPv4Only: true}), s.Block("meta nfproto ipv6"))
		}, "Not tested", false},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := publicSite(t, simnet.Options{})
			expect.NoError(t, c.build(s))
			p := s.visit(t, preferIPv4(launch{Browser: "chromium", WaitFor: "[data-large-packets]"}))
			card := p.Sections["ipv6"].Text
			expect.Contains(t, "the IPv6 card", card, c.want)
			if c.advised {
				expect.Contains(t, "the IPv6 card", card, advice, "some sites will hang")
			} else {
				expect.Lacks(t, "the IPv6 card", card, advice)
			}
			expect.Lacks(t, "the summary", p.Sections["summary"].Text, "xposed")
			expect.Equal(t, "the summary advises on the MTU", strings.Contains(p.Sections["summary"].Text, "MTU"), c.advised)
			if c.want == through {
				expect.Equal(t, "alarms", alarms(p), nil)
			}
		})
	}
}

// Without its post-quantum key, Firefox's handshake fits into small packets, so each direction can be tried alone.
func TestDirectionOfABlackHole(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	for want, narrow := range map[string]func(*site) error{
		"Those that you send are lost": narrowSending,
		"Those sent to you are lost":   narrowReceiving,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := publicSite(t, simnet.Options{})
			expect.NoError(t, tunnel(simnet.VPNOptions{}, narrow, dropPacketTooBig)(s))
			p := s.visit(t, launch{
				Browser: "firefox", WaitFor: "[data-large-packets]", Prefs: map[string]any{"security.tls.enable_kyber": false},
			})
			expect.Contains(t, "the IPv6 card", p.Sections["ipv6"].Text, want, "MTU = 1280")
		})
	}
}
