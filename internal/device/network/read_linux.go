package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// MaxRoutes is far above what a VPN with long lists of exceptions adds, and below a router's full table.
const MaxRoutes = 200_000

// Read describes the calling thread's network. If tunnel is not empty, it names the one link that counts as the VPN.
// If there is no such link, it returns an UnknownLinkError together with a state that has no tunnel.
func Read(_ context.Context, tunnel string) (*State, error) {
	s := &State{Forwards4: isOn("ipv4/ip_forward"), Forwards6: isOn("ipv6/conf/all/forwarding")}
	for _, read := range []func() error{s.readLinks, s.readRoutes, s.readRules} {
		if err := read(); err != nil {
			return nil, fmt.Errorf("read this machine's network: %w", err)
		}
	}
	err := s.findTunnels(tunnel)
	s.describeTunnels()
	s.FindUplinks()
	return s, err
}

// Traffic returns how many bytes a link has sent and received, or zeros if it has gone.
func Traffic(name string) (sent, received int64) {
	link, err := netlink.LinkByName(name)
	if err != nil || link.Attrs().Statistics == nil {
		return 0, 0
	}
	return int64(link.Attrs().Statistics.TxBytes), int64(link.Attrs().Statistics.RxBytes)
}

func isOn(setting string) bool {
	value, _ := os.ReadFile("/proc/sys/net/" + setting)
	return strings.TrimSpace(string(value)) == "1"
}

func (s *State) readLinks() error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	addressesOf := map[int][]netip.Prefix{}
	for _, address := range addresses {
		if address.Flags&unix.IFA_F_DADFAILED == 0 {
			addressesOf[address.LinkIndex] = append(addressesOf[address.LinkIndex], prefixOf(address.IPNet))
		}
	}
	for _, listed := range links {
		attributes := listed.Attrs()
		link := Link{
			Name:      attributes.Name,
			Index:     attributes.Index,
			Kind:      kindOf(listed),
			Up:        attributes.RawFlags&unix.IFF_UP != 0,
			Carrier:   attributes.RawFlags&unix.IFF_LOWER_UP != 0,
			Ethernet:  attributes.EncapType == "ether" && attributes.RawFlags&unix.IFF_NOARP == 0,
			Addresses: addressesOf[attributes.Index],
		}
		if attributes.RawFlags&unix.IFF_LOOPBACK != 0 {
			link.Role = RoleLoopback
		}
		s.Links = append(s.Links, link)
	}
	return nil
}

func kindOf(link netlink.Link) string {
	switch {
	case link.Type() != "tuntap":
		return link.Type()
	case link.Attrs().EncapType == "ether":
		return "tap"
	}
	return "tun"
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	prefix, _ := netipx.FromStdIPNet(network)
	return prefix
}

func (s *State) readRoutes() error {
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		anyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
		err := netlink.RouteListFilteredIter(family, anyTable, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
			if route.Family == family && route.Table != unix.RT_TABLE_LOCAL {
				s.Routes = append(s.Routes, s.hopsOf(route)...)
			}
			return len(s.Routes) <= MaxRoutes
		})
		if len(s.Routes) > MaxRoutes {
			return errors.New("it has more than 200,000 routes")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *State) hopsOf(listed netlink.Route) (routes []Route) {
	route := Route{Destination: prefixOf(listed.Dst), Table: listed.Table, FromDHCP: listed.Protocol == unix.RTPROT_DHCP}
	if listed.Type != unix.RTN_UNICAST {
		return []Route{route}
	}
	hops := listed.MultiPath
	route.IsOneOfSeveral = len(hops) > 1
	if len(hops) == 0 {
		hops = []*netlink.NexthopInfo{{LinkIndex: listed.LinkIndex, Gw: listed.Gw}}
	}
	for _, hop := range hops {
		route.Link = s.NameOf(hop.LinkIndex)
		route.Gateway, _ = netipx.FromStdIP(hop.Gw)
		routes = append(routes, route)
	}
	return routes
}

func (s *State) readRules() error {
	rules, err := netlink.RuleList(netlink.FAMILY_ALL)
	if errors.Is(err, unix.EOPNOTSUPP) { // The kernel has no policy routing.
		return nil
	}
	for _, listed := range rules {
		if listed.Family != netlink.FAMILY_V4 && listed.Family != netlink.FAMILY_V6 {
			continue
		}
		rule := Rule{
			IPv6:        listed.Family == netlink.FAMILY_V6,
			Priority:    listed.Priority,
			Table:       listed.Table,
			Inverted:    listed.Invert,
			From:        prefixOf(listed.Src),
			To:          prefixOf(listed.Dst),
			Mark:        listed.Mark,
			Protocol:    uint8(listed.IPProto),
			TOS:         uint8(listed.Tos),
			Ports:       portRange(listed.Dport),
			SourcePorts: portRange(listed.Sport),
			HasMore:     listed.IifName != "" || listed.OifName != "" || listed.Mask != nil || listed.SuppressPrefixlen >= 0 || listed.Table == 0,
		}
		if listed.UIDRange != nil {
			rule.Users = &Range{listed.UIDRange.Start, listed.UIDRange.End}
		}
		s.Rules = append(s.Rules, rule)
	}
	return err
}

func portRange(ports *netlink.RulePortRange) *Range {
	if ports == nil {
		return nil
	}
	return &Range{uint32(ports.Start), uint32(ports.End)}
}
