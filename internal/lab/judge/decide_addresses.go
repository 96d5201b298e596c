package judge

import (
	"net/netip"
	"slices"

	"dyetrace/internal/lab/probe/dye"
)

// explainAddresses says of each address in a leak's description whose it is. A leaked packet often has a local source,
// which the router then replaces with the public one.
func explainAddresses(t *trace, first escape, escapes []escape) []Address {
	var all []Address
	add := func(addr netip.Addr, role string) {
		if addr.IsValid() && !slices.ContainsFunc(all, func(known Address) bool { return known.Address == addr }) {
			all = append(all, Address{Address: addr, Public: t.isPublic(addr), Role: role})
		}
	}
	exposed := findExposure(escapes)
	for _, addr := range sorted(exposed.revealed) {
		add(addr, "the device's real address")
	}
	if first.Frame != 0 {
		add(addressIn(first.Source), "the device")
	}
	for _, addr := range sorted(exposed.resolvers) {
		if t.isDeclaredResolver(addr) {
			add(addr, "the VPN's DNS resolver")
		} else {
			add(addr, "a DNS resolver")
		}
	}
	var destinations []netip.Addr
	if first.Frame != 0 && first.kind != dye.DNS {
		destinations = append(destinations, first.to)
	}
	if len(exposed.revealed) == 0 {
		destinations = append(destinations, sorted(exposed.destinations)...)
	}
	for _, addr := range destinations {
		switch {
		case t.isEndpoint(addr):
			add(addr, "the lab's server")
		case slices.Contains(t.vpnServers, addr):
			add(addr, "the VPN's server")
		default:
			add(addr, "another host")
		}
	}
	return all
}

// addressIn reads an address that may have a port.
func addressIn(text string) netip.Addr {
	if socket, err := netip.ParseAddrPort(text); err == nil {
		return socket.Addr()
	}
	addr, _ := netip.ParseAddr(text)
	return addr
}
