package simnet

import "net/netip"

// Domain is delegated to the server by the network's root zone.
const Domain = "dyetrace.test"

const (
	// Tunnel is the usual name of a tunnel's interface.
	Tunnel = "vpn"
	// WireGuardPort is the usual port, and as with wg-quick also the usual mark on packets that stay out of the tunnel.
	WireGuardPort = 51820
)

// Pair is a host's address in each family.
type Pair struct{ V4, V6 netip.Addr }

// NewPair parses two addresses, and panics if either is malformed.
func NewPair(v4, v6 string) Pair { return Pair{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

// All returns the IPv4 address and then the IPv6 address.
func (p Pair) All() []netip.Addr { return []netip.Addr{p.V4, p.V6} }

// The address plan, from ranges that the real internet does not route.
var (
	ServerAddress         = NewPair("203.0.113.10", "2001:db8:5::10")
	PublicResolverAddress = NewPair("198.18.53.53", "2001:db8:3::53")
	// VPNAddress is the VPN server's, and how its clients and its resolver appear.
	VPNAddress = NewPair("198.18.7.7", "2001:db8:7::7")
	// TunnelServer and TunnelDevice are the ends of a tunnel. The first is also a resolver.
	TunnelServer = NewPair("10.64.0.1", "fd64::1")
	TunnelDevice = NewPair("10.64.0.2", "fd64::2")

	// CoreAddress is every attached host's gateway.
	CoreAddress = NewPair("198.18.0.1", "2001:db8:ffff::1")
)

// PublicRanges returns the prefixes that stand for public ones here.
func PublicRanges() []string {
	return []string{"198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15", "2001:db8::/32"}
}
