// Package simnet builds a small internet inside a sandbox, from real routers, NATs
// and resolvers. Every link carries IPv4 and IPv6.
//
//	device ── router ──────────────┐        ┌── server
//	          NAT, 198.51.100.7    │        │
//	            │               internet ───┼── the provider's resolver
//	          detour ──────────────┘        │
//	          NAT, 198.19.0.9               └── a public resolver
//
// Only what Divert selects takes the detour, and ConnectVPN adds a tunnel. What runs
// on the server and on the device is left to the caller. The lab builds its own access
// networks around a Core.
package simnet

import (
	"errors"
	"fmt"
	"net/netip"

	"dyetrace/internal/netsim/sandbox"
)

// The home network's addresses.
var (
	ProviderResolverAddress = NewPair("198.51.100.53", "2001:db8:1:53::53")
	// HomeAddress is how the device appears: by its router's IPv4 address and its own IPv6.
	HomeAddress   = NewPair("198.51.100.7", "2001:db8:1:2::a1")
	DetourAddress = NewPair("198.19.0.9", "2001:db8:2::9")

	routerAddress = Pair{HomeAddress.V4, netip.MustParseAddr("2001:db8:1:1::7")}
)

const (
	lan4 = "192.168.1.0/24"
	lan6 = "2001:db8:1:2::/64"
	// detourTable routes what carries the firewall mark of the same number.
	detourTable = "2"
)

// Network is the running internet. The device starts out using the provider's resolver.
type Network struct {
	*Core
	Device, Router, Detour           *sandbox.Host
	ProviderResolver, PublicResolver *sandbox.Host
}

// Options vary the network.
type Options struct {
	// Blocked lists zones that the provider's resolver denies, as an ad blocker would.
	Blocked []string
	// ResolverSettings are further lines of unbound's settings, for the provider's resolver.
	ResolverSettings []string
}

// New builds the network and starts its resolvers. It must be called inside a sandbox.
func New(options Options) (_ *Network, err error) {
	core, err := NewCore()
	if err != nil {
		return nil, err
	}
	n := &Network{Core: core}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	for name, host := range map[string]**sandbox.Host{
		"device": &n.Device, "router": &n.Router, "detour": &n.Detour,
		"provider-dns": &n.ProviderResolver, "public-dns": &n.PublicResolver,
	} {
		*host, err = n.AddHost(name)
		if err != nil {
			return nil, err
		}
	}
	if err := errors.Join(n.attachAll(), n.buildHome(), n.buildDetour()); err != nil {
		return nil, err
	}
	err = errors.Join(
		StartResolver(n.ProviderResolver, Resolver{
			Listen: ProviderResolverAddress.All(), Blocked: options.Blocked, Settings: options.ResolverSettings,
		}),
		StartResolver(n.PublicResolver, Resolver{Listen: PublicResolverAddress.All(), ClientSubnet: true}),
		n.Device.SetResolvConf("nameserver "+ProviderResolverAddress.V4.String()+"\n"),
	)
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Network) attachAll() error {
	return errors.Join(
		Forward(n.Router), Forward(n.Detour), n.Attach(n.Router, routerAddress), n.Attach(n.Detour, DetourAddress),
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
		n.Detour.Firewall(Masquerade("wan")),
	)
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
