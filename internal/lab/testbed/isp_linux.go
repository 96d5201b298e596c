package testbed

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// isp is the network behind one uplink, all on one router.
type isp struct {
	provider

	router *sandbox.Host
	dhcp   *sandbox.Process
	built  bool
	// advertises is set where the device is a real one, which takes its IPv6 addresses from the router.
	advertises bool
}

func newISPs(layout Layout, kind scenario.Network, endpoint netip.Addr) map[string]*isp {
	first := &isp{provider: providers[0]}
	first.lan4 = netip.PrefixFrom(inSubnet(layout.LAN, 1), 24)
	if kind == scenario.PublicLAN {
		own := inSubnet(netip.PrefixFrom(endpoint, 24), 1)
		if own == endpoint {
			own = own.Next()
		}
		first.lan4 = netip.PrefixFrom(own, 24)
	}
	return map[string]*isp{layout.Uplinks[0]: first, layout.Uplinks[1]: {provider: providers[1]}}
}

// inSubnet returns the address in a subnet that ends in the given byte.
func inSubnet(subnet netip.Prefix, last byte) netip.Addr {
	bytes := subnet.Masked().Addr().AsSlice()
	bytes[len(bytes)-1] = last
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

func (n *isp) build(core *Testbed, kind scenario.Network) error {
	n.built = true
	resolver := simnet.Resolver{Listen: []netip.Addr{n.lan4.Addr(), n.lan6.Addr()}, AsksFrom: n.asksFrom.All()}
	err := errors.Join(
		simnet.Forward(n.router),
		core.Attach(n.router, n.outside, netip.PrefixFrom(n.asksFrom.V4, 32), netip.PrefixFrom(n.outside.V6, 48).Masked()),
		n.router.IP(
			fmt.Sprintf("address add %s dev lan", n.lan4),
			fmt.Sprintf("address add %s dev lan nodad", n.lan6),
			fmt.Sprintf("address add %s dev lan nodad", n.nextLAN6),
			fmt.Sprintf("address add %s dev lo", n.asksFrom.V4),
			fmt.Sprintf("address add %s dev lo", n.asksFrom.V6),
		),
		n.router.Firewall(fmt.Sprintf(`table ip isp {
			chain translate { type nat hook postrouting priority srcnat; oifname "wan" ip saddr { %s, %s } masquerade; }
		}`, n.lan4.Masked(), translatorPool)),
	)
	switch {
	case err != nil:
	case kind == scenario.NAT64:
		resolver.DNS64 = NAT64Prefix
		err = n.startNAT64()
	case kind == scenario.PublicLAN:
		err = errors.Join(n.serveDHCP(), n.answerFor(core.Endpoint.Address(4)))
	case kind.HasIPv4():
		err = n.serveDHCP()
	}
	if err == nil && n.advertises {
		err = n.advertise()
	}
	switch {
	case err != nil:
		return err
	case core.Uplinked:
		return startForwarder(n.router, resolver)
	}
	return simnet.StartResolver(n.router, resolver)
}

var dnsmasqBase = []string{
	"--no-daemon",
	"--conf-file=/dev/null",
	"--port=0",
	"--no-ping",
	"--leasefile-ro",
	"--dhcp-authoritative",
	"--interface=lan",
}

// advertise offers the IPv6 prefix and the resolver, by router advertisements and stateless DHCPv6.
func (n *isp) advertise() error {
	_, err := n.router.Start("router advertisement on", "dnsmasq", slices.Concat(dnsmasqBase, []string{
		fmt.Sprintf("--dhcp-range=%s,ra-stateless,64", n.lan6.Masked().Addr()),
		fmt.Sprintf("--dhcp-option=option6:dns-server,[%s]", n.lan6.Addr()),
	})...)
	return err
}

// serveDHCP starts the server, or starts it again with other options.
func (n *isp) serveDHCP(options ...string) (err error) {
	if n.dhcp != nil {
		n.dhcp.Kill()
	}
	n.dhcp, err = n.router.Start("DHCP, IP range", "dnsmasq", slices.Concat(dnsmasqBase, []string{
		fmt.Sprintf("--dhcp-range=%s,%s,255.255.255.0", inSubnet(n.lan4, 100), inSubnet(n.lan4, 250)),
		"--dhcp-option=option:dns-server," + n.lan4.Addr().String(),
		"--dhcp-sequential-ip", // With this, a new hardware address always gets a new lease.
	}, options)...)
	return err
}

// answerFor makes the router stand in for an address that it claims is on its LAN.
func (n *isp) answerFor(endpoint netip.Addr) error {
	return errors.Join(
		n.router.IP(fmt.Sprintf("route add %s via %s dev wan onlink", endpoint, simnet.CoreAddress.V4)),
		n.router.Sysctl("net/ipv4/conf/lan/proxy_arp", "1"), n.router.Sysctl("net/ipv4/neigh/lan/proxy_delay", "0"),
	)
}

func (n *isp) startNAT64() error {
	config, err := n.router.WriteFile("tayga.conf", fmt.Sprintf("tun-device nat64\nipv4-addr %s\nprefix %s\ndynamic-pool %s\n",
		inSubnet(translatorPool, 1), NAT64Prefix, translatorPool))
	err = errors.Join(err,
		n.router.Run("tayga", "--config", config, "--mktun"),
		n.router.IP("link set dev nat64 up", "route add "+translatorPool.String()+" dev nat64", "route add "+NAT64Prefix.String()+" dev nat64"),
	)
	if err == nil { // The translator prints nothing when it is ready. The control probes wait for it.
		_, err = n.router.Launch("tayga", "--config", config, "--nodetach")
	}
	return err
}
