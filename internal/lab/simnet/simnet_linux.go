// Package simnet builds a small internet inside a sandbox, from real routers, NATs
// and resolvers. Every link carries IPv4 and IPv6.
//
//	device ── router ──────────────┐        ┌── server
//	          NAT, 198.51.100.7    │        │
//	            │               internet ───┼── the provider's resolver
//	          detour ──────────────┘        │
//	          NAT, 198.19.0.9               └── a public resolver
//
// Only what Divert selects takes the detour, and ConnectVPN adds a tunnel. What runs on the server and on the
// device is left to the caller.
package simnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"dyetrace/internal/lab/sandbox"
)

// Domain is delegated to the server by the network's root zone.
const Domain = "dyetrace.test"

// Pair is a host's address in each family.
type Pair struct{ V4, V6 netip.Addr }

func pair(v4, v6 string) Pair { return Pair{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

// The address plan, from ranges that the real internet does not route.
var (
	ServerAddress           = pair("203.0.113.10", "2001:db8:5::10")
	ProviderResolverAddress = pair("198.51.100.53", "2001:db8:1:53::53")
	PublicResolverAddress   = pair("198.18.53.53", "2001:db8:3::53")
	// HomeAddress is how the device appears: by its router's IPv4 address and its own IPv6.
	HomeAddress   = pair("198.51.100.7", "2001:db8:1:2::a1")
	DetourAddress = pair("198.19.0.9", "2001:db8:2::9")

	routerAddress = Pair{HomeAddress.V4, netip.MustParseAddr("2001:db8:1:1::7")}
	coreAddress   = pair("198.18.0.1", "2001:db8:ffff::1")
)

const (
	lan4, lan6 = "192.168.1.0/24", "2001:db8:1:2::/64"
	// detourTable routes what carries the firewall mark of the same number.
	detourTable = "2"
)

// PublicRanges returns the prefixes that stand for public ones here.
func PublicRanges() []string {
	return []string{"198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15", "2001:db8::/32"}
}

// Programs names what must be installed.
func Programs() []string { return append(sandbox.Programs(), "unbound") }

// Network is the running internet. The device starts out using the provider's resolver.
type Network struct {
	Device, Router, Detour, Internet, Server *sandbox.Host
	ProviderResolver, PublicResolver         *sandbox.Host

	hosts []*sandbox.Host
}

// Options vary the network.
type Options struct {
	// Blocked lists zones that the provider's resolver denies, as an ad blocker would.
	Blocked []string
}

// New builds the network and starts its resolvers. It must be called inside a sandbox.
func New(options Options) (_ *Network, err error) {
	n := &Network{}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	for name, host := range map[string]**sandbox.Host{
		"device": &n.Device, "router": &n.Router, "detour": &n.Detour, "internet": &n.Internet,
		"server": &n.Server, "provider-dns": &n.ProviderResolver, "public-dns": &n.PublicResolver,
	} {
		if *host, err = sandbox.NewHost(name); err != nil {
			return nil, err
		}
		n.hosts = append(n.hosts, *host)
	}
	if err := errors.Join(n.buildCore(), n.buildHome(), n.buildDetour()); err != nil {
		return nil, err
	}
	err = errors.Join(
		startResolver(n.ProviderResolver, ProviderResolverAddress, resolverOptions{blocked: options.Blocked}),
		startResolver(n.PublicResolver, PublicResolverAddress, resolverOptions{clientSubnet: true}),
		n.Device.SetResolvConf("nameserver "+ProviderResolverAddress.V4.String()+"\n"),
	)
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Close removes every host.
func (n *Network) Close() {
	for _, host := range slices.Backward(n.hosts) {
		host.Close()
	}
}

// Attach connects a host to the internet, through an interface named "wan".
func (n *Network) Attach(host *sandbox.Host, address Pair) error {
	return errors.Join(
		sandbox.Link(n.Internet, host.Name, host, "wan"),
		n.Internet.IP(
			fmt.Sprintf("address add %s/32 dev %s", coreAddress.V4, host.Name),
			fmt.Sprintf("address add %s/128 dev %s", coreAddress.V6, host.Name),
			fmt.Sprintf("route add %s dev %s", address.V4, host.Name),
			fmt.Sprintf("route add %s dev %s", address.V6, host.Name),
		),
		host.IP(
			fmt.Sprintf("address add %s/32 dev wan", address.V4),
			fmt.Sprintf("address add %s/128 dev wan", address.V6),
			fmt.Sprintf("route add 0.0.0.0/0 via %s dev wan onlink", coreAddress.V4),
			fmt.Sprintf("route add ::/0 via %s dev wan onlink", coreAddress.V6),
		),
	)
}

func forward(host *sandbox.Host) error {
	return errors.Join(
		host.Sysctl("net/ipv4/ip_forward", "1"), host.Sysctl("net/ipv6/conf/all/forwarding", "1"),
		// Replies come back over the detour, which a reverse-path filter would drop.
		host.Sysctl("net/ipv4/conf/all/rp_filter", "0"), host.Sysctl("net/ipv4/conf/default/rp_filter", "0"),
	)
}

func (n *Network) buildCore() error {
	return errors.Join(
		forward(n.Internet), forward(n.Router), forward(n.Detour),
		n.Attach(n.Server, ServerAddress), n.Attach(n.Router, routerAddress), n.Attach(n.Detour, DetourAddress),
		n.Attach(n.ProviderResolver, ProviderResolverAddress), n.Attach(n.PublicResolver, PublicResolverAddress),
	)
}

func (n *Network) buildHome() error {
	return errors.Join(
		sandbox.Link(n.Router, "lan", n.Device, "wifi"),
		n.Router.IP("address add 192.168.1.1/24 dev lan", "address add 2001:db8:1:2::1/64 dev lan"),
		n.Device.IP(
			"address add 192.168.1.10/24 dev wifi", fmt.Sprintf("address add %s/64 dev wifi", HomeAddress.V6),
			"route add 0.0.0.0/0 via 192.168.1.1", "route add ::/0 via 2001:db8:1:2::1",
		),
		n.Internet.IP(fmt.Sprintf("route add %s via %s", lan6, routerAddress.V6)),
		n.Router.Firewall(`table inet home {
			chain divert { type filter hook prerouting priority mangle; }
			chain block { type filter hook forward priority filter; }
			chain translate { type nat hook postrouting priority srcnat; oifname "wan" meta nfproto ipv4 masquerade; }
		}`),
	)
}

func (n *Network) buildDetour() error {
	return errors.Join(
		sandbox.Link(n.Router, "detour", n.Detour, "lan"),
		n.Detour.IP("address add 10.9.0.1/30 dev lan", "address add fd00:9::1/64 dev lan"),
		n.Router.IP(
			"address add 10.9.0.2/30 dev detour", "address add fd00:9::2/64 dev detour",
			"route add 0.0.0.0/0 via 10.9.0.1 table "+detourTable,
			"route add ::/0 via fd00:9::1 table "+detourTable,
		),
		n.Router.Run("ip", "-4", "rule", "add", "fwmark", detourTable, "table", detourTable),
		n.Router.Run("ip", "-6", "rule", "add", "fwmark", detourTable, "table", detourTable),
		n.Detour.IP("route add "+lan4+" via 10.9.0.2", "route add "+lan6+" via fd00:9::2"),
		n.Detour.Firewall(masquerade("wan")),
	)
}

func masquerade(link string) string {
	return fmt.Sprintf(`table inet masquerading {
		chain translate { type nat hook postrouting priority srcnat; oifname %q masquerade; }
	}`, link)
}

// Divert sends the device's packets that fit an nftables match, such as "udp dport
// 3478", through the detour.
func (n *Network) Divert(match string) error {
	return n.Router.Firewall(fmt.Sprintf(`add rule inet home divert iifname "lan" %s meta mark set %s`, match, detourTable))
}

// Block silently drops the device's packets that fit an nftables match.
func (n *Network) Block(match string) error {
	return n.Router.Firewall(`add rule inet home block iifname "lan" ` + match + " drop")
}
