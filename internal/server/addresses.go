package server

import (
	"net"
	"net/netip"
	"slices"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/listen"
)

// OwnAddresses returns those of this machine's addresses to which the domain can resolve. It is for an operator
// who has named none. The list has at most one address for each host that the site listens on, and may be empty.
func (c Config) OwnAddresses() []netip.Addr {
	web := c.HTTPS
	if web.Off() {
		web = c.HTTP
	}
	if len(c.Proxies.From) > 0 {
		// Visitors come to the proxy, wherever the server itself listens.
		web = listen.Everywhere(0)
	}
	var own []netip.Addr
	for _, host := range web.Hosts {
		if host.IsLoopback() {
			own = append(own, host)
		} else if address, ok := firstPublicAddress(host, c.Classifier); ok {
			own = append(own, address)
		}
	}
	return own
}

// firstPublicAddress returns the first public address of this machine at which a listener on host can be reached.
func firstPublicAddress(host netip.Addr, classifier ipaddr.Classifier) (netip.Addr, bool) {
	// If the addresses cannot be listed, none is found.
	assigned, _ := net.InterfaceAddrs()
	for _, candidate := range assigned {
		prefix, _ := netip.ParsePrefix(candidate.String())
		address := prefix.Addr()
		isListenedOn := address == host || host.IsUnspecified() && address.Is4() == host.Is4()
		if isListenedOn && classifier.Scope(address) == ipaddr.Public {
			return address, true
		}
	}
	return netip.Addr{}, false
}

// dnsBesideResolver narrows the name server's address to those of the site. That leaves the port on loopback to a
// resolver such as systemd-resolved. An address that names its hosts stays as it is.
func (c Config) dnsBesideResolver() listen.Address {
	var public []netip.Addr
	for _, address := range c.PublicIPs {
		coversAddress := func(host netip.Addr) bool { return host.IsUnspecified() && host.Is4() == address.Is4() }
		if slices.ContainsFunc(c.DNS.Hosts, coversAddress) {
			public = append(public, address)
		}
	}
	narrowed := listen.Toward(public, c.DNS.Port)
	if narrowed.Off() {
		return c.DNS
	}
	return narrowed
}

// IsPublic reports whether the server is a public site, with a zone or without.
func (c Config) IsPublic() bool { return c.Layout().IsPublic() }

// HostName returns what to call a listener in a URL.
func (c Config) HostName(listener listen.Address) string {
	if c.IsPublic() {
		return c.Layout().MainHost()
	}
	if listener.Off() {
		return "localhost"
	}
	first := listener.Hosts[0]
	isOnBothLoopbacks := first.IsLoopback() && len(listener.Hosts) > 1
	if first.IsUnspecified() || isOnBothLoopbacks {
		return "localhost"
	}
	return first.WithZone("").String()
}
