package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
)

// UnknownLinkError is a name that no link has.
type UnknownLinkError struct {
	Name  string
	Known []string
}

func (e *UnknownLinkError) Error() string {
	return fmt.Sprintf("there is no interface %q among %s", e.Name, strings.Join(e.Known, ", "))
}

// findTunnels gives each link that has no role yet one, and lists the tunnels. If chosen is not empty, it names the only tunnel.
func (s *State) findTunnels(chosen string) error {
	var known []string
	for i, link := range s.Links {
		if link.Role == RoleLoopback {
			continue
		}
		known = append(known, link.Name)
		switch {
		case link.Name == chosen, chosen == "" && s.looksLikeTunnel(link):
			s.Links[i].Role = RoleTunnel
			s.Tunnels = append(s.Tunnels, Tunnel{Link: link.Name, Kind: link.Kind})
		case link.Kind == "dummy":
			s.Links[i].Role = RoleSink
		case link.Role == "":
			s.Links[i].Role = RoleInner
		}
	}
	if chosen != "" && !slices.Contains(known, chosen) {
		return &UnknownLinkError{Name: chosen, Known: known}
	}
	return nil
}

// looksLikeTunnel leaves out PPP and plain IP tunnels, which internet providers use for the connection itself.
func (s *State) looksLikeTunnel(link Link) bool {
	if !link.Up {
		return false
	}
	if link.Kind == "tap" {
		// A tap device may also be a container's only way out, or a virtual machine's port.
		leadsOut := func(route Route) bool { return route.Link == link.Name && route.Gateway.IsValid() }
		hasAnotherWay := func(route Route) bool { return route.Link != link.Name && route.Gateway.IsValid() }
		return slices.ContainsFunc(s.Routes, leadsOut) && slices.ContainsFunc(s.Routes, hasAnotherWay)
	}
	return slices.Contains([]string{"wireguard", "amneziawg", "tun", "ovpn", "ovpn-dco", "xfrm", "vti", "vti6"}, link.Kind)
}

// FindUplinks picks the uplinks from among the inner links. It may be called again once more is known of the tunnels' servers.
func (s *State) FindUplinks() {
	servers := s.Servers()
	leadsOut := map[string]bool{}
	hasRouter := map[string]bool{}
	for _, route := range s.Routes {
		holdsServer := func(flow firewall.Flow) bool { return route.Destination.Contains(flow.Server.Addr()) }
		isBeyondRouter := route.Gateway.IsValid() && firewall.IsOnInternet(route.Destination.Addr())
		if route.Destination.Bits() <= 1 || isBeyondRouter || slices.ContainsFunc(servers, holdsServer) {
			leadsOut[route.Link] = true
		}
		if route.Gateway.IsValid() {
			hasRouter[route.Link] = true
		}
	}
	s.promoteToUplinks(leadsOut)
	if len(s.LinksOf(RoleUplink)) == 0 {
		s.promoteToUplinks(hasRouter)
	}
}

func (s *State) promoteToUplinks(names map[string]bool) {
	for i, link := range s.Links {
		if link.Role == RoleInner && names[link.Name] {
			s.Links[i].Role = RoleUplink
		}
	}
}

// IsOffline reports whether the machine has no uplink only because a network card is not connected. A namespace that holds
// nothing but its tunnel has no uplink either, and is online.
func (s *State) IsOffline() bool {
	isIdleCard := func(link Link) bool {
		isCard := slices.Contains([]string{"device", "veth", "vlan", "bond", "macvlan"}, link.Kind)
		return isCard && (!link.Up || !link.Carrier || len(link.GlobalAddresses()) == 0)
	}
	isConnected := func(link Link) bool { return link.Up && link.Carrier }
	cards := slices.Concat(s.LinksOf(RoleInner), s.LinksOf(RoleUplink))
	return !slices.ContainsFunc(s.LinksOf(RoleUplink), isConnected) && slices.ContainsFunc(cards, isIdleCard)
}

// These are the largest networks of public addresses that still pass for a LAN. A home gets up to a /48 of IPv6.
const (
	largestLAN4 = 20
	largestLAN6 = 48
)

// LANs returns the networks next to this machine. Traffic to them is no leak, even if their addresses are public.
func (s *State) LANs() (networks []netip.Prefix) {
	isSmall := func(network netip.Prefix) bool {
		return network.Bits() >= largestLAN6 || network.Addr().Is4() && network.Bits() >= largestLAN4
	}
	addresses := map[string][]netip.Prefix{}
	for _, link := range s.Links {
		if link.Role == RoleTunnel {
			continue
		}
		addresses[link.Name] = link.GlobalAddresses()
		for _, address := range link.GlobalAddresses() {
			if isSmall(address) {
				networks = append(networks, address.Masked())
			}
		}
	}
	for _, route := range s.Routes {
		holdsOwn := func(own netip.Prefix) bool { return route.Destination.Contains(own.Addr()) }
		if isSmall(route.Destination) && slices.ContainsFunc(addresses[route.Link], holdsOwn) && !slices.Contains(networks, route.Destination) {
			networks = append(networks, route.Destination)
		}
	}
	return networks
}
