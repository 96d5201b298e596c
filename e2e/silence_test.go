//go:build linux

package e2e

import (
	"errors"
	"net/netip"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// homeBaseline is the test network's home, as the page stores it.
var homeBaseline = `{"version":1,"saved_at":"2026-01-02T03:04:05.000Z",
"resolvers":[{"address":"198.51.100.53","version":4,"network":{"status":"known","asn":64500}}],"addresses":[
{"address":"` + home4 + `","version":4,"network":{"status":"known","asn":64500}},
{"address":"` + home6 + `","version":6,"network":{"status":"known","asn":64500}}]}`

const (
	dropAll   = "meta l4proto { tcp, udp } drop"
	rejectAll = "meta l4proto tcp reject with tcp reset; meta l4proto udp reject"
)

func serverFiltersIPv6(rules string) func(*site) error {
	return func(s *site) error {
		return s.Server.Firewall("table ip6 filter { chain in { type filter hook input priority 0; " + rules + "; }; }")
	}
}

func deviceFiltersIPv6(rules string) func(*site) error {
	return func(s *site) error {
		return s.Device.Firewall("table ip6 filter { chain out { type filter hook output priority 0; oifname lo accept; " + rules + "; }; }")
	}
}

func deviceRuns(command ...string) func(*site) error {
	return func(s *site) error { return s.Device.Run(command[0], command[1:]...) }
}

func routerRejectsServer(s *site) error {
	network := netip.PrefixFrom(simnet.ServerAddress.V6, 64).Masked().String()
	return s.Internet.Firewall("table ip6 filter { chain through { type filter hook forward priority 0; ip6 daddr " + network +
		" th dport { 443, 3478 } reject with icmpv6 admin-prohibited; }; }")
}

// swallowIPv6 routes it into the tunnel, and lets none of it out at the other end but the resolver's.
func swallowIPv6(s *site) error {
	return errors.Join(
		s.Device.Run("ip", "-6", "route", "add", "::/1", "dev", simnet.Tunnel),
		s.Internet.Firewall(
			"table ip6 filter { chain through { type filter hook forward priority 0; ip6 saddr "+vpn6+" th dport { 443, 3478 } drop; }; }"),
	)
}

var unexplained = incomplete("http.reach unknown")

// silences are the ways in which no IPv6 reaches the server, while IPv4 goes through a tunnel.
var silences = []struct {
	name          string
	silence       func(*site) error
	page, command summary
	// quick marks those that a browser is shown in every test run.
	quick bool
}{
	{"the server drops it", serverFiltersIPv6(dropAll), unexplained, leakedOnMachine, false},
	{"the server rejects it", serverFiltersIPv6(rejectAll), unexplained, leakedOnMachine, true},
	{"a router in front of the server rejects it", routerRejectsServer, unexplained, leakedOnMachine, false},
	{"the device drops it", deviceFiltersIPv6(dropAll), passed, passed, false},
	{"the device rejects it", deviceFiltersIPv6(rejectAll), passed, passed, true},
	{"the device has no route", deviceRuns("ip", "-6", "route", "delete", "default"), passed, passed, false},
	{"the device has turned it off", deviceRuns("sysctl", "net.ipv6.conf.wifi.disable_ipv6=1"), passed, passed, false},
	// A page cannot see routes, so on a server that nobody else reaches it cannot tell this from the first.
	{"the tunnel swallows it", swallowIPv6, unexplained, passed, false},
}

func TestCheckOfSilentIPv6(t *testing.T) {
	t.Parallel()
	for _, c := range silences {
		t.Run(c.name, func(t *testing.T) {
			s := publicSite(t, simnet.Options{})
			// That IPv6 worked a moment ago is no evidence that it does now.
			baseline := writeFile(t, "home.json", "")
			s.check(t, "--only", "address", "--save-baseline", baseline).expect(t, 0, home6)
			expect.NoError(t, tunnel(simnet.VPNOptions{IPv4Only: true}, c.silence)(s))
			// The DNS test is left out: a resolver that waits on the server's IPv6 would make any result incomplete.
			s.check(t, "--baseline", baseline, "--skip", "dns", "--timeout", "60").expect(t, exitCodes[c.command.tone], c.command.headline)
		})
	}
}

// A page can name an IPv4 site by NAT64's prefix, which lies outside the addresses that some tunnels route.
func TestCheckFindsNAT64BesideATunnel(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	routesGlobalIPv6 := deviceRuns("ip", "-6", "route", "add", "2000::/3", "dev", simnet.Tunnel)
	expect.NoError(t, tunnel(simnet.VPNOptions{IPv4Only: true}, routesGlobalIPv6)(s))
	s.check(t, "--skip", "dns", "--timeout", "60").expect(t, 1, "such as 64:ff9b::")
}

func TestCheckTellsABlockOfUDPFromOneOfIPv6(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, tunnel(simnet.VPNOptions{IPv4Only: true}, serverFiltersIPv6(dropAll), deviceFiltersIPv6("meta l4proto udp drop"))(s))
	s.check(t, "--only", "address", "--timeout", "60").expect(t, 3, "IPv6 leaves by wifi as "+home6)
}

func TestPageOfSilentIPv6(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		for _, c := range silences {
			t.Run(c.name, func(t *testing.T) {
				if !c.quick {
					expect.FullRun(t)
				}
				s := publicSite(t, simnet.Options{})
				expect.NoError(t, tunnel(simnet.VPNOptions{IPv4Only: true}, c.silence)(s))
				c.page.check(t, "summary", s.visit(t, launch{Browser: browser, Preload: remembering(homeBaseline)}))
			})
		}
	})
}
