package testbed

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"syscall"

	"dyetrace/internal/netsim/simnet"
)

// OpenVPNPort is the usual one.
const OpenVPNPort = 1194

// Layout has the names and addresses that a kill switch may depend on. A zero field stands for the usual value.
type Layout struct {
	// These name the device's interfaces. Guest leads to a container behind it.
	Tunnel  string
	Uplinks [2]string
	Guest   string
	// OtherTunnels are what the user says that the rules' other VPNs are called. The device does not use them.
	OtherTunnels []string
	// IdleLinks stay down. They are there because nftables refuses a missing interface after "oif".
	IdleLinks []string
	// LAN is the /24 network behind the first uplink, and GuestLAN that of the guest.
	LAN, GuestLAN netip.Prefix

	// The rest is only for the lab's own VPN server. Port stays zero for the usual one of the client.
	VPNServer simnet.Pair
	Port      uint16
	OverTCP   bool
	OverIPv6  bool
	// OtherServers belong to the same VPN. Nothing answers there.
	OtherServers []netip.Addr
	// Mark is on WireGuard's own packets.
	Mark uint32
}

// UsualLayout is that of a run without rules of the user's.
func UsualLayout() Layout { return Layout{}.OrUsual() }

// OrUsual fills in the zero fields.
func (l Layout) OrUsual() Layout {
	l.Tunnel = cmp.Or(l.Tunnel, simnet.Tunnel)
	l.Uplinks = [2]string{cmp.Or(l.Uplinks[0], WiFi), cmp.Or(l.Uplinks[1], Cell)}
	l.Guest = cmp.Or(l.Guest, "guest")
	l.LAN = cmp.Or(l.LAN, netip.MustParsePrefix("192.168.1.0/24"))
	l.GuestLAN = cmp.Or(l.GuestLAN, netip.PrefixFrom(guestRouter.V4, 24).Masked())
	l.VPNServer.V4 = cmp.Or(l.VPNServer.V4, simnet.VPNAddress.V4)
	l.VPNServer.V6 = cmp.Or(l.VPNServer.V6, simnet.VPNAddress.V6)
	l.Mark = cmp.Or(l.Mark, simnet.WireGuardPort)
	return l
}

// GuestAddresses returns the guest's own. Those of the device on that link come just before them.
func (l Layout) GuestAddresses() simnet.Pair {
	return simnet.Pair{V4: l.GuestLAN.Addr().Next().Next(), V6: guestRouter.V6.Next()}
}

// Transport returns the number of the IP protocol that carries the tunnel.
func (l Layout) Transport() uint8 {
	if l.OverTCP {
		return syscall.IPPROTO_TCP
	}
	return syscall.IPPROTO_UDP
}

// HasLink reports whether the device has an interface of that name.
func (l Layout) HasLink(name string) bool {
	return name == l.Tunnel || name == l.Guest || slices.Contains(l.Uplinks[:], name)
}

var linkName = regexp.MustCompile(`^\w[\w.-]{0,14}$`)

// IsLinkName reports whether the device can have an interface of that name. The kernel keeps three names for itself.
func IsLinkName(name string) bool {
	return linkName.MatchString(name) && !slices.Contains([]string{"lo", "all", "default"}, name)
}

// CanBeLAN reports whether a network is a private /24 that the testbed does not need for something else.
func CanBeLAN(network netip.Prefix) bool {
	taken := []netip.Addr{simnet.TunnelServer.V4, guestRouter.V4, translatorPool.Addr(), uplinkResolver}
	return network.Bits() == 24 && network.Addr().Is4() && network.Addr().IsPrivate() && !slices.ContainsFunc(taken, network.Contains)
}

// Check refuses a VPN server at an address that another host of the sealed network has, or that the device cannot reach by its router.
func (l Layout) Check() error {
	taken := slices.Concat(simnet.ServerAddress.All(), simnet.CoreAddress.All(), simnet.PublicResolverAddress.All())
	for _, network := range providers {
		taken = slices.Concat(taken, network.outside.All(), network.asksFrom.All())
	}
	for _, address := range l.VPNServer.All() {
		isAtHome := slices.ContainsFunc(IPv6Prefixes(), func(prefix netip.Prefix) bool { return prefix.Contains(address) })
		if slices.Contains(taken, address) || isAtHome {
			return fmt.Errorf("the VPN's server cannot be %s, which the sandbox needs for another host", address)
		}
		if !address.IsGlobalUnicast() || address.IsPrivate() || address.Is4In6() || providers[1].lan4.Contains(address) {
			return fmt.Errorf("the VPN's server cannot be %s, which is not an address on the internet", address)
		}
	}
	return nil
}
