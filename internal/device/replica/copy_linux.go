package replica

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	rawnetlink "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/network"
)

// copyNetwork copies all but the firewall.
func (c *Copy) copyNetwork() error {
	if err := c.copySettings("all", "default"); err != nil {
		return fmt.Errorf("copy the network's settings: %w", err)
	}
	indexes, err := c.copyLinks()
	if err != nil {
		return err
	}
	if err := c.copyAddresses(indexes); err != nil {
		return err
	}
	if err := c.copyRoutes(indexes); err != nil {
		return err
	}
	if err := c.copyRules(); err != nil {
		return fmt.Errorf("copy the routing rules: %w", err)
	}
	return nil
}

// linkSettings are those that have a say in where a packet goes.
var linkSettings = []string{
	"ipv4/conf/%s/forwarding", "ipv4/conf/%s/rp_filter", "ipv4/conf/%s/src_valid_mark", "ipv4/conf/%s/route_localnet",
	"ipv4/conf/%s/ignore_routes_with_linkdown", "ipv6/conf/%s/ignore_routes_with_linkdown",
	"ipv6/conf/%s/disable_ipv6", "ipv6/conf/%s/forwarding",
}

// copySettings writes only those that differ, since a container's settings are often read-only.
func (c *Copy) copySettings(links ...string) error {
	var paths []string
	values := map[string][]byte{}
	for _, link := range links {
		for _, setting := range linkSettings {
			path := "/proc/sys/net/" + fmt.Sprintf(setting, link)
			paths = append(paths, path)
			values[path], _ = os.ReadFile(path) // A kernel without IPv6 lacks some.
		}
	}
	return c.inside.Do(func() (err error) {
		for _, path := range paths {
			present, _ := os.ReadFile(path)
			if len(values[path]) > 0 && !bytes.Equal(present, values[path]) {
				err = errors.Join(err, os.WriteFile(path, values[path], 0))
			}
		}
		return err
	})
}

// copyLinks returns the index that each of the machine's links has in the copy. That is the same one wherever it is free.
func (c *Copy) copyLinks() (indexes map[int]int, err error) {
	indexes = map[int]int{}
	for i, link := range c.State.Links {
		original, err := netlink.LinkByIndex(link.Index)
		if err == nil {
			c.State.Links[i].Index, err = c.addLink(link, original.Attrs().Group, true)
		}
		if err != nil {
			return nil, fmt.Errorf("copy the interface %s: %w", link.Name, err)
		}
		indexes[link.Index] = c.State.Links[i].Index
	}
	return indexes, nil
}

// addLink makes a cable to the outside. It leaves out neighbour discovery, since no neighbour would answer.
func (c *Copy) addLink(link network.Link, group uint32, isOnMachine bool) (index int, err error) {
	made, err := c.links.LinkByName(link.Name) // A new namespace has loopback, and perhaps some placeholders such as sit0.
	if err != nil {
		made, err = c.addCable(link, group)
	}
	if err == nil && isOnMachine {
		err = c.copySettings(link.Name)
	}
	if err == nil && link.Up {
		err = c.links.LinkSetUp(made)
	}
	if err != nil {
		return 0, err
	}
	return made.Attrs().Index, nil
}

func farEndOf(index int) string { return fmt.Sprint("far", index) }

func (c *Copy) addCable(link network.Link, group uint32) (netlink.Link, error) {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = link.Name
	attributes.Group = group
	if _, err := c.links.LinkByIndex(link.Index); err != nil {
		attributes.Index = link.Index
	}
	cable := netlink.NewVeth(attributes)
	cable.PeerName = farEndOf(c.cables)
	cable.PeerNamespace = netlink.NsFd(c.outside.Descriptor())
	if err := c.links.LinkAdd(cable); err != nil {
		return nil, err
	}
	c.cables++
	made, err := c.links.LinkByName(link.Name)
	if err != nil {
		return nil, err
	}
	if link.Carrier || link.Role == network.RoleInner { // A bridge for containers has no carrier until the first one starts.
		farEnd := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Index: made.Attrs().ParentIndex}}
		err = errors.Join(c.farEnds.LinkSetARPOff(farEnd), c.farEnds.LinkSetUp(farEnd))
	}
	return made, errors.Join(err, c.links.LinkSetARPOff(made))
}

func linkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func (c *Copy) copyAddresses(indexes map[int]int) error {
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		// The routes are all copied as they are, so an address brings none of its own.
		same := netlink.Addr{IPNet: address.IPNet, Peer: address.Peer, Scope: address.Scope, Flags: unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE}
		if err := unlessExists(c.links.AddrAdd(linkAt(indexes[address.LinkIndex]), &same)); err != nil {
			return fmt.Errorf("copy the address %s: %w", address.IPNet, err)
		}
	}
	return nil
}

// copyRoutes adds those with a gateway last, because the gateway has to be reachable first.
func (c *Copy) copyRoutes(indexes map[int]int) (failed error) {
	for _, withGateway := range []bool{false, true} {
		for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
			err := netlink.RouteListFilteredIter(family, &netlink.Route{}, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
				hasGateway := route.Gw != nil || route.Via != nil || len(route.MultiPath) > 0
				isFromAddress := route.Table == unix.RT_TABLE_LOCAL && route.Protocol == unix.RTPROT_KERNEL
				if hasGateway == withGateway && route.Family == family && !isFromAddress {
					failed = c.copyRoute(route, indexes)
				}
				return failed == nil
			})
			if err != nil || failed != nil {
				return errors.Join(err, failed)
			}
		}
	}
	return nil
}

func (c *Copy) copyRoute(route netlink.Route, indexes map[int]int) error {
	route.LinkIndex = indexes[route.LinkIndex]
	route.Flags &= unix.RTNH_F_ONLINK // The kernel sets the others by itself.
	for _, hop := range route.MultiPath {
		hop.LinkIndex = indexes[hop.LinkIndex]
		hop.Flags &= unix.RTNH_F_ONLINK
	}
	err := unlessExists(c.links.RouteAppend(&route))
	if err != nil && route.Gw != nil { // The route to its gateway may have been removed since.
		route.Flags = unix.RTNH_F_ONLINK
		err = unlessExists(c.links.RouteAppend(&route))
	}
	if err != nil {
		return fmt.Errorf("copy the route to %s: %w", route.Dst, err)
	}
	return nil
}

// copyRules passes on the kernel's own messages, so that a kind of rule that this program does not know is copied too.
func (c *Copy) copyRules() error {
	wanted, err := onRules(func(*rawnetlink.Conn, []rawnetlink.Message) error { return nil })
	if err != nil {
		return err
	}
	return c.inside.Do(func() error {
		_, err := onRules(func(conn *rawnetlink.Conn, present []rawnetlink.Message) error {
			return errors.Join(repeat(conn, present, unix.RTM_DELRULE), repeat(conn, wanted, unix.RTM_NEWRULE))
		})
		return err
	})
}

// onRules lists the calling thread's rules for IPv4 and IPv6, and lets some work use them.
func onRules(work func(*rawnetlink.Conn, []rawnetlink.Message) error) ([]rawnetlink.Message, error) {
	conn, err := rawnetlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	rules, err := conn.Execute(rawnetlink.Message{
		Header: rawnetlink.Header{Type: unix.RTM_GETRULE, Flags: rawnetlink.Request | rawnetlink.Dump},
		Data:   make([]byte, unix.SizeofRtMsg),
	})
	if err != nil {
		return nil, err
	}
	rules = slices.DeleteFunc(rules, func(m rawnetlink.Message) bool { return m.Data[0] != unix.AF_INET && m.Data[0] != unix.AF_INET6 })
	return rules, work(conn, rules)
}

func repeat(conn *rawnetlink.Conn, messages []rawnetlink.Message, as rawnetlink.HeaderType) error {
	for _, message := range messages {
		message.Header = rawnetlink.Header{Type: as, Flags: rawnetlink.Request | rawnetlink.Acknowledge}
		if as == unix.RTM_NEWRULE {
			message.Header.Flags |= rawnetlink.Create
		}
		if _, err := conn.Execute(message); err != nil {
			return err
		}
	}
	return nil
}
