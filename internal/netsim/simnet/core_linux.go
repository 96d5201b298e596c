package simnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"dyetrace/internal/netsim/sandbox"
)

// Programs names what must be installed.
func Programs() []string { return append(sandbox.Programs(), "unbound") }

// Core is the router that stands for the internet, and the server on it.
type Core struct {
	Internet, Server *sandbox.Host

	hosts []*sandbox.Host
}

// NewCore must be called inside a sandbox.
func NewCore() (*Core, error) {
	c := &Core{}
	var internetErr, serverErr error
	c.Internet, internetErr = c.AddHost("internet")
	c.Server, serverErr = c.AddHost("server")
	err := errors.Join(internetErr, serverErr)
	if err == nil {
		err = errors.Join(Forward(c.Internet), c.Attach(c.Server, ServerAddress))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// AddHost makes a host that closes with the core.
func (c *Core) AddHost(name string) (*sandbox.Host, error) {
	host, err := sandbox.NewHost(name)
	if err == nil {
		c.hosts = append(c.hosts, host)
	}
	return host, err
}

// Close removes every host.
func (c *Core) Close() {
	for _, host := range slices.Backward(c.hosts) {
		host.Close()
	}
}

// Attach connects a host to the internet, through an interface named "wan". The
// internet routes its address, and any further prefixes, to it.
func (c *Core) Attach(host *sandbox.Host, address Pair, behind ...netip.Prefix) error {
	routes := []string{
		fmt.Sprintf("address add %s/32 dev %s", CoreAddress.V4, host.Name),
		fmt.Sprintf("address add %s/128 dev %s", CoreAddress.V6, host.Name),
		fmt.Sprintf("route add %s dev %s", address.V4, host.Name),
		fmt.Sprintf("route add %s dev %s", address.V6, host.Name),
	}
	for _, prefix := range behind {
		next := address.V6
		if prefix.Addr().Is4() {
			next = address.V4
		}
		routes = append(routes, fmt.Sprintf("route add %s via %s", prefix, next))
	}
	return errors.Join(
		sandbox.Link(c.Internet, host.Name, host, "wan"),
		c.Internet.IP(routes...),
		host.IP(
			fmt.Sprintf("address add %s/32 dev wan", address.V4),
			fmt.Sprintf("address add %s/128 dev wan", address.V6),
			fmt.Sprintf("route add 0.0.0.0/0 via %s dev wan onlink", CoreAddress.V4),
			fmt.Sprintf("route add ::/0 via %s dev wan onlink", CoreAddress.V6),
		),
	)
}

// Detach frees a host's addresses at once. Closing it would too, but in the kernel's own time.
func (c *Core) Detach(host *sandbox.Host) error { return c.Internet.IP("link delete " + host.Name) }

// AddVPNServer makes a host with NAT and a resolver, for a tunnel to end on.
func (c *Core) AddVPNServer(stripAAAA bool) (*sandbox.Host, error) {
	return c.AddVPNServerAt(VPNAddress, stripAAAA)
}

// AddVPNServerAt gives that host another address than VPNAddress.
func (c *Core) AddVPNServerAt(address Pair, stripAAAA bool) (*sandbox.Host, error) {
	host, err := c.AddHost("vpn-server")
	if err != nil {
		return nil, err
	}
	return host, errors.Join(
		Forward(host), c.Attach(host, address), host.Firewall(Masquerade("wan")),
		StartResolver(host, Resolver{Listen: TunnelServer.All(), StripAAAA: stripAAAA}),
	)
}

// Forward makes a host a router.
func Forward(host *sandbox.Host) error {
	return errors.Join(host.Sysctl("net/ipv4/ip_forward", "1"), host.Sysctl("net/ipv6/conf/all/forwarding", "1"))
}

// Masquerade returns rules for NAT, in both families, on a link.
func Masquerade(link string) string {
	return fmt.Sprintf(`table inet masquerading {
		chain translate { type nat hook postrouting priority srcnat; oifname %q masquerade; }
	}`, link)
}
