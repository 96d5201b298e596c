// Package dial opens a client's connections by a chosen route, and tells how this machine would send them.
package dial

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"dyetrace/internal/device/network"
)

var nameServer = regexp.MustCompile(`(?m)^nameserver\s+(\S+)`)

// SystemResolver follows a change of /etc/resolv.conf at once. Go's own may ask the old
// name server for some seconds, which right after a VPN connects would look like a leak.
func SystemResolver() *net.Resolver {
	if runtime.GOOS != "linux" { // elsewhere Go asks the system itself
		return net.DefaultResolver
	}
	return &net.Resolver{Dial: func(ctx context.Context, network, server string) (net.Conn, error) {
		settings, _ := os.ReadFile("/etc/resolv.conf")
		var current []string
		for _, line := range nameServer.FindAllStringSubmatch(string(settings), -1) {
			if _, err := netip.ParseAddr(line[1]); err == nil {
				current = append(current, net.JoinHostPort(line[1], "53"))
			}
		}
		if len(current) > 0 && !slices.Contains(current, server) {
			server = current[0]
		}
		return new(net.Dialer).DialContext(ctx, network, server)
	}}
}

// Route is how a probe leaves. The zero value is as the system sees fit.
type Route struct {
	// Interface binds every socket but the resolver's.
	Interface string
	// Resolver is nil for the system's.
	Resolver *net.Resolver
	// Book, if set, answers for names that no longer resolve.
	Book *AddressBook
}

// Lookups returns the resolver to use.
func (r Route) Lookups() *net.Resolver {
	if r.Resolver == nil {
		return SystemResolver()
	}
	return r.Resolver
}

// Dial connects over a network such as "tcp", "tcp6" or "udp4".
func (r Route) Dial(ctx context.Context, kind, address string) (net.Conn, error) {
	dialer := &net.Dialer{Resolver: r.Lookups()}
	if r.Interface != "" {
		if err := network.Bind(dialer, r.Interface, kind); err != nil {
			return nil, err
		}
	}
	if r.Book != nil {
		return r.Book.dial(ctx, dialer, kind, address)
	}
	return dialer.DialContext(ctx, kind, address)
}

// CheckInterface names the interfaces that there are, if this is not one.
func CheckInterface(name string) error {
	links, err := net.Interfaces()
	var names []string
	for _, link := range links {
		names = append(names, link.Name)
	}
	if err != nil || slices.Contains(names, name) {
		return err
	}
	return fmt.Errorf("there is no interface %q among %s", name, strings.Join(names, ", "))
}
