// Package testbed builds the simulated networks in which the sandbox and gateway rigs test a device.
//
//	         wifi ── router: NAT, DHCP, resolver, NAT64 ──┐          ┌── endpoint: dyetrace serve
//	device ─┤                                          internet ────┼── VPN server, resolver
//	         cell ── router: NAT, DHCP, resolver ─────────┘          └── DNS over HTTPS
//
// The right side lasts for a run, and with an uplink it is the real internet. The device and its
// routers are new for each repetition. In a gateway, a wire to a real device takes the device's place.
package testbed

import (
	"net/netip"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/simnet"
)

// The usual names of the device's uplinks.
const (
	WiFi = "wifi"
	Cell = "cell"
)

// Uplinks returns the usual names of the device's first uplink and its second.
func Uplinks() []string { return []string{WiFi, Cell} }

// provider has the addresses of the network behind one uplink.
type provider struct {
	// name is also that of its router's link to the internet.
	name string
	// outside is the router's address. Its resolver asks from another, so that the
	// endpoint can tell the two apart.
	outside, asksFrom simnet.Pair
	// lan4 and lan6 are the router's own addresses. A route change moves the device to nextLAN6.
	lan4, lan6, nextLAN6 netip.Prefix
}

// providers are those of the first uplink and the second. The first's lan4 comes from the layout.
var providers = [2]provider{
	{
		name:     "wifi-router",
		outside:  simnet.NewPair("198.51.100.7", "2001:db8:1:1::7"),
		asksFrom: simnet.NewPair("198.51.100.53", "2001:db8:1:53::53"),
		lan6:     netip.MustParsePrefix("2001:db8:1:2::1/64"),
		nextLAN6: netip.MustParsePrefix("2001:db8:1:3::1/64"),
	},
	{
		name:     "cell-router",
		outside:  simnet.NewPair("198.19.0.9", "2001:db8:2:1::9"),
		asksFrom: simnet.NewPair("198.19.0.53", "2001:db8:2:53::53"),
		lan4:     netip.MustParsePrefix("100.64.0.1/24"),
		lan6:     netip.MustParsePrefix("2001:db8:2:2::1/64"),
		nextLAN6: netip.MustParsePrefix("2001:db8:2:3::1/64"),
	},
}

var (
	// guestRouter is the device's address towards its guest, unless the user's rules call for another. The IPv4 network is Docker's.
	guestRouter = simnet.NewPair("172.17.0.1", "fd17::1")
	// translatorPool has the addresses that NAT64 gives to IPv6 hosts.
	translatorPool = netip.MustParsePrefix("192.168.255.0/24")
	// uplinkResolver is where slirp4netns passes queries on to this machine's resolver.
	uplinkResolver = netip.MustParseAddr("10.0.2.3")
)

// IPv6Prefixes returns those of the two access networks. They stand for public addresses, even behind a real connection.
func IPv6Prefixes() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("2001:db8:1::/48"), netip.MustParsePrefix("2001:db8:2::/48")}
}

// NAT64Prefix is not the well-known one, which may not hold documentation addresses.
var NAT64Prefix = netip.MustParsePrefix("2001:db8:64::/96")

func describe(kind scenario.Network) bundle.Network {
	if kind == scenario.NAT64 {
		return bundle.Network{Kind: kind, Translation: "NAT64 by tayga, with DNS64 by unbound", NAT64Prefix: NAT64Prefix}
	}
	if kind.HasIPv4() {
		return bundle.Network{Kind: kind, Translation: "NAT for IPv4, none for IPv6"}
	}
	return bundle.Network{Kind: kind, Translation: "none"}
}
