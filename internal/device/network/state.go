// Package network reads this machine's links, routes and tunnels, and says what each link is for. It goes by what the system
// knows of a link, and never by its name. Reading changes nothing and sends nothing.
package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/terminal"
)

// State is a machine's network at one moment.
type State struct {
	Links   []Link
	Routes  []Route
	Rules   []Rule
	Tunnels []Tunnel
	// Forwards4 and Forwards6 say whether the machine passes on other machines' packets, as it does for containers.
	Forwards4, Forwards6 bool
}

// Role is what a link is for.
type Role string

// A link has one of these roles.
const (
	RoleLoopback Role = "loopback"
	RoleTunnel   Role = "tunnel"
	// RoleUplink leads to the internet outside any tunnel.
	RoleUplink Role = "uplink"
	// RoleInner leads to a network with no way on, such as that of the machine's containers.
	RoleInner Role = "inner"
	// RoleSink discards what it is given. Some VPN apps block traffic by routing it into such a link.
	RoleSink Role = "sink"
)

// Link is a network interface.
type Link struct {
	Name  string
	Index int
	// Kind is the system's word for the driver, such as "wireguard", "tun", "tap" or "bridge".
	Kind string
	Role Role
	// Up is set if the link is switched on, and Carrier if it is connected too.
	Up, Carrier bool
	// Ethernet is set if the link has to learn a neighbour's address before it can send to it.
	Ethernet  bool
	Addresses []netip.Prefix
}

// IsVirtual reports whether the link's other end is usually on this machine.
func (l Link) IsVirtual() bool {
	return slices.Contains([]string{"bridge", "veth", "tap", "netkit"}, l.Kind)
}

// GlobalAddresses leaves out the addresses that are good only on the link itself.
func (l Link) GlobalAddresses() (addresses []netip.Prefix) {
	for _, address := range l.Addresses {
		if address.Addr().IsGlobalUnicast() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// MainTable is the routing table that DHCP writes to, and that every system has.
const MainTable = 254

// Route is one way to a destination. One with several next hops is listed once for each.
type Route struct {
	Destination netip.Prefix
	Gateway     netip.Addr
	// Link is empty for a route that leads nowhere, such as a black hole.
	Link  string
	Table int
	// IsOneOfSeveral is set if the route has other next hops too, among which each flow is dealt.
	IsOneOfSeveral bool
	// FromDHCP is set if a DHCP client says that it added the route.
	FromDHCP bool
}

// String writes the route as `ip route` takes it.
func (r Route) String() string {
	text := r.Destination.String()
	if r.Gateway.IsValid() {
		text += " via " + r.Gateway.String()
	}
	if r.Link != "" {
		text += " dev " + r.Link
	}
	if r.Table != MainTable {
		text += fmt.Sprint(" table ", r.Table)
	}
	return text
}

// Range includes both of its ends.
type Range struct{ First, Last uint32 }

// Has reports whether there is a range, and it holds a value.
func (r *Range) Has(value uint32) bool { return r != nil && r.First <= value && value <= r.Last }

func (r Range) String() string {
	if r.First == r.Last {
		return fmt.Sprint(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Rule picks a routing table for some packets. A test that it does not make is zero or nil.
type Rule struct {
	IPv6            bool
	Priority, Table int
	// Inverted is set if the rule is for the packets that fail its tests.
	Inverted           bool
	From, To           netip.Prefix
	Mark               uint32
	Protocol, TOS      uint8
	Users              *Range
	Ports, SourcePorts *Range
	// HasMore is set if it tests or does something else too, such as the incoming link.
	HasMore bool
}

// String writes the rule much as `ip rule` does.
func (r Rule) String() string {
	words := []string{fmt.Sprint("ip rule ", r.Priority, ":")}
	add := func(isTested bool, format string, value ...any) {
		if isTested {
			words = append(words, fmt.Sprintf(format, value...))
		}
	}
	add(r.Inverted, "not")
	add(r.From.IsValid(), "from %s", r.From)
	add(r.To.IsValid(), "to %s", r.To)
	add(r.Mark != 0, "fwmark %#x", r.Mark)
	add(r.TOS != 0, "tos %#x", r.TOS)
	add(r.Users != nil, "uidrange %s", r.Users)
	add(r.Protocol != 0, "ipproto %d", r.Protocol)
	add(r.SourcePorts != nil, "sport %s", r.SourcePorts)
	add(r.Ports != nil, "dport %s", r.Ports)
	add(r.Table == MainTable, "lookup main")
	add(r.Table != MainTable, "lookup %d", r.Table)
	return strings.Join(words, " ")
}

// Link returns the link of a name, or the zero value.
func (s *State) Link(name string) Link {
	i := slices.IndexFunc(s.Links, func(link Link) bool { return link.Name == name })
	if i < 0 {
		return Link{}
	}
	return s.Links[i]
}

// NameOf returns the name of the link with an index, or nothing.
func (s *State) NameOf(index int) string {
	for _, link := range s.Links {
		if link.Index == index && index != 0 {
			return link.Name
		}
	}
	return ""
}

// LinksOf returns the links that have a role.
func (s *State) LinksOf(role Role) (links []Link) {
	for _, link := range s.Links {
		if link.Role == role {
			links = append(links, link)
		}
	}
	return links
}

// NamesOf returns the names of the links that have a role.
func (s *State) NamesOf(role Role) (names []string) {
	for _, link := range s.LinksOf(role) {
		names = append(names, link.Name)
	}
	return names
}

// String says in two sentences which tunnels and uplinks there are.
func (s *State) String() string {
	var tunnels []string
	for _, tunnel := range s.Tunnels {
		tunnels = append(tunnels, tunnel.String())
	}
	return countedList("Tunnel", tunnels) + " " + countedList("Uplink", s.NamesOf(RoleUplink))
}

func countedList(noun string, names []string) string {
	switch len(names) {
	case 0:
		return fmt.Sprintf("No %s.", strings.ToLower(noun))
	case 1:
		return fmt.Sprintf("%s %s.", noun, names[0])
	}
	return fmt.Sprintf("%ss %s.", noun, terminal.List(names))
}

// IsOwn reports whether an address is one of this machine's.
func (s *State) IsOwn(addr netip.Addr) bool {
	addr = addr.WithZone("")
	return addr.IsLoopback() || addr.IsUnspecified() || slices.ContainsFunc(s.Links, func(link Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == addr })
	})
}

// Gateway returns the router behind a link, in the family of another address. It is the zero address if no route names one.
func (s *State) Gateway(link string, like netip.Addr) netip.Addr {
	for _, route := range s.Routes {
		if route.Link == link && route.Gateway.BitLen() == like.BitLen() {
			return route.Gateway
		}
	}
	return netip.Addr{}
}

// Question asks which way a packet would go.
type Question struct {
	Destination, Source netip.Addr
	// Device is the link that the socket is bound to, or empty.
	Device           string
	User, Mark       uint32
	Protocol, TOS    uint8
	Port, SourcePort uint16
}

// Way is the routes' answer to a Question. The firewall may still stop or turn the packet.
type Way struct {
	// Link is empty if the packet has nowhere to go.
	Link   string
	Source netip.Addr
}
