//go:build !linux

package network

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// Bind makes a dialer send by one link. It takes an address of the interface, by which macOS and Windows choose the route.
func Bind(dialer *net.Dialer, name, network string) error {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return err
	}
	addresses, err := link.Addrs()
	if err != nil {
		return err
	}
	for _, assigned := range addresses {
		prefix, _ := netip.ParsePrefix(assigned.String())
		addr := prefix.Addr()
		if !addr.IsValid() || addr.IsLinkLocalUnicast() || addr.Is6() != strings.HasSuffix(network, "6") {
			continue
		}
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, 0))
		if strings.HasPrefix(network, "udp") {
			dialer.LocalAddr = net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 0))
		}
		return nil
	}
	return fmt.Errorf("%s has no address for %s", name, network)
}
