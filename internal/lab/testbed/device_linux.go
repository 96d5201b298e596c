package testbed

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/sandbox"
)

// A request that finds the link not yet ready is soon repeated. Each wait is twice the last.
const (
	dhcpTimeout = 100 * time.Millisecond
	dhcpTries   = 6
)

// Device is the machine under test, with the networks that it can join. It acts as a
// network manager would: IPv4 comes by DHCP, over a raw socket that no firewall sees.
type Device struct {
	*sandbox.Host
	Layout  Layout
	Network bundle.Network
	// Guest is nil unless AddGuest has been called.
	Guest *sandbox.Host
	// Uplink is the one that it has joined, or empty.
	Uplink string
	// Subnets and LANResolvers are what that network offers.
	Subnets      []netip.Prefix
	LANResolvers []netip.Addr

	testbed   *Testbed
	isps      map[string]*isp
	joins     byte
	lease     *nclient4.Lease
	pushed    []string // the routes of the lease's option 121
	resolvers func(lan []netip.Addr) []netip.Addr
}

// NewDevice returns a device that is on no network yet.
func (t *Testbed) NewDevice(kind scenario.Network) (_ *Device, err error) {
	d := &Device{
		Layout:    t.Layout,
		Network:   describe(kind),
		testbed:   t,
		isps:      newISPs(t.Layout, kind, t.Endpoint.Address(4)),
		resolvers: slices.Clone[[]netip.Addr],
	}
	d.Host, err = sandbox.NewHost("device")
	if err != nil {
		return nil, err
	}
	// Most machines track connections before a VPN starts, and a kill switch may trust what they have seen.
	const trackConnections = "table inet tracking { chain output { type filter hook output priority filter; ct state new counter; }; }"
	if err := d.Firewall(trackConnections); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	for _, name := range t.Layout.IdleLinks {
		if err := d.IP("tuntap add mode tun name " + name); err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	for uplink, network := range d.isps {
		network.router, err = sandbox.NewHost(network.name)
		if err == nil {
			err = errors.Join(sandbox.Link(network.router, "lan", d.Host, uplink), d.IP("link set dev "+uplink+" down"))
		}
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	return d, nil
}

// Close removes the device and its networks.
func (d *Device) Close() (err error) {
	d.Host.Close()
	if d.Guest != nil {
		d.Guest.Close()
	}
	for _, network := range d.isps {
		if network.built {
			err = errors.Join(err, d.testbed.Detach(network.router))
		}
		if network.router != nil {
			network.router.Close()
		}
	}
	return err
}

// Join brings an uplink up. The device has a new hardware address each time, and so
// new IP addresses.
func (d *Device) Join(ctx context.Context, uplink string) error {
	network := d.isps[uplink]
	if !network.built {
		if err := network.build(d.testbed, d.Network.Kind); err != nil {
			return err
		}
	}
	d.joins++
	d.Uplink = uplink
	d.Subnets = nil
	d.LANResolvers = nil
	if err := d.IP(fmt.Sprintf("link set dev %s address 02:00:00:00:00:%02x up", uplink, d.joins)); err != nil {
		return err
	}
	var commands []string
	if d.Network.Kind.HasIPv4() {
		err := d.askDHCP(func(client *nclient4.Client) (*nclient4.Lease, error) { return client.Request(ctx, askForRoutes) })
		if err != nil {
			return err
		}
		ack := d.lease.ACK
		bits, _ := ack.SubnetMask().Size()
		own := netip.PrefixFrom(toAddr(ack.YourIPAddr), bits)
		commands = append(commands, fmt.Sprintf("address add %s dev %s", own, uplink))
		for _, router := range ack.Router() {
			commands = append(commands, fmt.Sprintf("route add 0.0.0.0/0 via %s dev %s", router, uplink))
		}
		for _, resolver := range ack.DNS() {
			d.LANResolvers = append(d.LANResolvers, toAddr(resolver))
		}
		d.Subnets = append(d.Subnets, own.Masked())
	}
	d.LANResolvers = append(d.LANResolvers, network.lan6.Addr())
	return errors.Join(d.IP(append(commands, d.useIPv6(network.lan6)...)...), d.writeResolvers())
}

// NewLinks stands for the interfaces that do not exist yet.
const NewLinks = "default"

// HasIPv6 reports whether an interface may have IPv6 addresses. A user's script may have switched that off.
func (d *Device) HasIPv6(link string) bool {
	var isDisabled []byte
	_ = d.Do(func() (err error) { // If this fails, so does the command that adds an address.
		isDisabled, err = os.ReadFile("/proc/sys/net/ipv6/conf/" + link + "/disable_ipv6")
		return err
	})
	return string(isDisabled) != "1\n"
}

func (d *Device) useIPv6(router netip.Prefix) (commands []string) {
	if !d.HasIPv6(d.Uplink) {
		return nil
	}
	d.Subnets = append(d.Subnets, router.Masked())
	return []string{
		fmt.Sprintf("address add %s/%d dev %s nodad", inSubnet(router, 0xa0+d.joins), router.Bits(), d.Uplink),
		fmt.Sprintf("route replace ::/0 via %s dev %s", router.Addr(), d.Uplink),
	}
}

// Leave takes the uplink down, and its addresses and routes with it.
func (d *Device) Leave() error {
	uplink := d.Uplink
	d.Uplink = ""
	d.pushed = nil
	return d.IP("link set dev "+uplink+" down", "address flush dev "+uplink)
}

// Reroute gives the device a second IPv6 prefix, and a new default route through it.
func (d *Device) Reroute() error { return d.IP(d.useIPv6(d.isps[d.Uplink].nextLAN6)...) }

// SilenceServers has the router drop all that it would pass on, apart from the endpoint's traffic, or end that.
// So the VPN's server stops answering wherever it is, and a leak still arrives.
func (d *Device) SilenceServers(isSilent bool) error {
	router := d.isps[d.Uplink].router
	if !isSilent {
		return router.Firewall("delete table inet silence")
	}
	return router.Firewall(fmt.Sprintf(`table inet silence {
		chain forward {
			type filter hook forward priority filter; policy drop;
			ip daddr %[1]s accept
			ip saddr %[1]s accept
			ip6 daddr %[2]s accept
			ip6 saddr %[2]s accept
		}
	}`, d.testbed.Endpoint.Address(4), d.testbed.Endpoint.Address(6)))
}

// PushRoutes has the network offer routes in DHCP option 121, and renews the lease.
// They replace those of the last call.
func (d *Device) PushRoutes(ctx context.Context, destinations ...netip.Prefix) error {
	network := d.isps[d.Uplink]
	var options []string
	if len(destinations) > 0 {
		options = []string{"--dhcp-option=option:classless-static-route"}
	}
	for _, destination := range destinations {
		options[0] += fmt.Sprintf(",%s,%s", destination, network.lan4.Addr())
	}
	if err := network.serveDHCP(options...); err != nil {
		return err
	}
	err := d.askDHCP(func(client *nclient4.Client) (*nclient4.Lease, error) {
		return client.Renew(ctx, d.lease, askForRoutes)
	})
	if err != nil {
		return err
	}
	var commands []string
	for _, route := range d.pushed {
		commands = append(commands, "route delete "+route)
	}
	d.pushed = nil
	for _, route := range d.lease.ACK.ClasslessStaticRoute() {
		d.pushed = append(d.pushed, fmt.Sprintf("%s via %s dev %s", route.Dest, route.Router, d.Uplink))
		commands = append(commands, "route add "+d.pushed[len(d.pushed)-1])
	}
	return d.IP(commands...)
}

var askForRoutes = dhcpv4.WithRequestedOptions(dhcpv4.OptionClasslessStaticRoute)

func (d *Device) askDHCP(ask func(*nclient4.Client) (*nclient4.Lease, error)) error {
	var client *nclient4.Client
	err := d.Do(func() (err error) {
		client, err = nclient4.New(d.Uplink, nclient4.WithTimeout(dhcpTimeout), nclient4.WithRetry(dhcpTries))
		return err
	})
	if err == nil {
		d.lease, err = ask(client)
		err = errors.Join(err, client.Close())
	}
	if err != nil {
		return fmt.Errorf("DHCP on %s: %w", d.Uplink, err)
	}
	return nil
}

func toAddr(ip []byte) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// ChooseResolvers sets the system's resolvers, now and on each network that follows.
func (d *Device) ChooseResolvers(choose func(lan []netip.Addr) []netip.Addr) error {
	d.resolvers = choose
	return d.writeResolvers()
}

func (d *Device) writeResolvers() error {
	var content strings.Builder
	for _, addr := range d.resolvers(d.LANResolvers) {
		fmt.Fprintf(&content, "nameserver %s\n", addr)
	}
	return d.SetResolvConf(content.String())
}
