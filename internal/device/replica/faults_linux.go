package replica

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/network"
)

// Undo takes a fault back.
type Undo func() error

// RemoveTunnels deletes the tunnels' links with their addresses and routes, as happens when a VPN's program dies.
func (c *Copy) RemoveTunnels() (err error) {
	for _, link := range c.State.LinksOf(network.RoleTunnel) {
		err = errors.Join(err, c.links.LinkDel(linkAt(link.Index)))
	}
	return err
}

// PushRoutes adds a route to each address by way of an uplink, as a DHCP server can with option 121, or an IPv6 router
// with an advertisement.
func (c *Copy) PushRoutes(uplink string, destinations []netip.Addr) (Undo, error) {
	var pushed []*netlink.Route
	undo := func() (err error) {
		for _, route := range pushed {
			err = errors.Join(err, c.links.RouteDel(route))
		}
		return err
	}
	gateway := c.State.Gateway(uplink, netip.IPv4Unspecified())
	for _, destination := range destinations {
		route := &netlink.Route{Dst: netipx.AddrIPNet(destination), LinkIndex: c.State.Link(uplink).Index, Protocol: unix.RTPROT_DHCP}
		if gateway.IsValid() && destination.Is4() {
			route.Gw = gateway.AsSlice()
			route.Flags = unix.RTNH_F_ONLINK
		}
		err := c.links.RouteAdd(route)
		if err == nil {
			pushed = append(pushed, route)
		}
		if unlessExists(err) != nil {
			return undo, err
		}
	}
	return undo, nil
}

// GiveAddress gives an uplink one more address, with a route to that address's network.
func (c *Copy) GiveAddress(uplink string, address netip.Prefix) (Undo, error) {
	link := linkAt(c.State.Link(uplink).Index)
	added := &netlink.Addr{IPNet: netipx.PrefixIPNet(address), Flags: unix.IFA_F_NODAD}
	added.IP = address.Addr().AsSlice()
	return func() error { return c.links.AddrDel(link, added) }, c.links.AddrAdd(link, added)
}

// The new network has both IP versions. Its router is its resolver too.
var (
	NewRouter4   = netip.MustParseAddr("192.168.201.1")
	newRouter6   = netip.MustParseAddr("2001:db8:cafe:201::1")
	newAddresses = []netip.Prefix{netip.MustParsePrefix("192.168.201.20/24"), netip.MustParsePrefix("2001:db8:cafe:201::20/64")}
)

// wiredMetric is what NetworkManager gives the default route of a cable or a tethered phone.
const wiredMetric = 100

// JoinNetwork adds an uplink, with addresses and default routes.
func (c *Copy) JoinNetwork(name string) (Undo, error) {
	link := network.Link{Name: name, Role: network.RoleUplink, Up: true, Carrier: true, Ethernet: true, Addresses: newAddresses}
	// The kernel would hand out the index of a removed tunnel again, and the new link's packets would pass for the tunnel's.
	for _, other := range c.State.Links {
		link.Index = max(link.Index, other.Index+1)
	}
	var err error
	link.Index, err = c.addLink(link, 0, false)
	if err != nil {
		return nil, err
	}
	c.State.Links = append(c.State.Links, link)
	undo := func() error {
		c.State.Links = slices.DeleteFunc(c.State.Links, func(l network.Link) bool { return l.Name == name })
		return c.links.LinkDel(linkAt(link.Index))
	}
	for i, router := range []netip.Addr{NewRouter4, newRouter6} {
		_, err := c.GiveAddress(name, newAddresses[i])
		if router.Is6() && (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EOPNOTSUPP)) {
			continue // The machine turns IPv6 off on every new link.
		}
		everywhere := netipx.PrefixIPNet(netip.PrefixFrom(router, 0).Masked())
		if err == nil {
			err = c.links.RouteAppend(&netlink.Route{Dst: everywhere, Gw: router.AsSlice(), LinkIndex: link.Index, Priority: wiredMetric})
		}
		if err != nil {
			return undo, err
		}
	}
	return undo, nil
}

// LeaveNetwork takes an uplink down, and its routes with it.
func (c *Copy) LeaveNetwork(uplink string) error {
	return c.links.LinkSetDown(linkAt(c.State.Link(uplink).Index))
}
