package network

import (
	"net"
	"slices"

	"dyetrace/internal/device/system"
)

// FromSnapshot describes a machine that runs macOS or Windows. A tunnel there is a link without a hardware address, and one that
// carries nothing is left out, as macOS keeps several for itself. If tunnel is not empty, it names the one link that counts as the VPN.
func FromSnapshot(snapshot system.Snapshot, interfaces []net.Interface, tunnel string) (*State, error) {
	s := &State{}
	for _, route := range snapshot.Routes {
		table := MainTable
		if route.Table != "main" {
			table = 0 // It is for sockets that are bound to the link.
		}
		s.Routes = append(s.Routes, Route{Destination: route.Destination, Gateway: route.Gateway, Link: route.Interface, Table: table})
	}
	for _, described := range snapshot.Interfaces {
		link := Link{Name: described.Name, Up: described.InUse(), Carrier: described.InUse(), Addresses: described.Addresses}
		i := slices.IndexFunc(interfaces, func(known net.Interface) bool { return known.Name == described.Name })
		if i >= 0 {
			link.Index = interfaces[i].Index
			link.Ethernet = len(interfaces[i].HardwareAddr) > 0
		}
		if i >= 0 && !link.Ethernet {
			link.Kind = "tun"
		}
		s.Links = append(s.Links, link)
	}
	if err := s.findTunnels(tunnel); err != nil {
		return nil, err
	}
	s.FindUplinks()
	return s, nil
}

// LongestMatch returns the most specific route of the main table that leads to an address by a link.
func (s *State) LongestMatch(link string, q Question) (best Route) {
	for _, route := range s.Routes {
		isCandidate := route.Link == link && route.Table == MainTable && route.Destination.Contains(q.Destination)
		if isCandidate && route.Destination.Bits() > best.Destination.Bits() {
			best = route
		}
	}
	return best
}
