package monitor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"dyetrace/internal/client/dial"
	"dyetrace/internal/device/firewall"
)

// heldBack says why an alert may not be sent now.
type heldBack string

func (h heldBack) Error() string { return string(h) }

const (
	errNoTunnel   heldBack = "it would have to leave outside the tunnel"
	errNoResolver heldBack = "the webhook's name could not be looked up through the tunnel"
)

// longestLookUp leaves time to go on with the addresses from before.
const longestLookUp = 4 * time.Second

// alertDialer connects to the webhook without letting a packet, or its name, out beside the tunnel.
type alertDialer struct {
	monitor *Monitor

	mu sync.Mutex // guards addresses
	// addresses are kept, because the alert that matters most may come when DNS has just left the tunnel.
	addresses []netip.Addr
}

func (d *alertDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if d.monitor.options.AlertOutsideTunnel {
		return dial.Route{}.Dial(ctx, network, address)
	}
	_, port, _ := net.SplitHostPort(address)
	addresses := d.lookUp(ctx)
	var err error = errNoResolver
	if d.monitor.detector.Status().Tunnel == "" {
		err = errNoTunnel
	}
	for _, addr := range addresses {
		// One address that swallows packets must not use up the time of the others.
		attempt, cancel := context.WithTimeout(ctx, longestPost/3)
		var conn net.Conn
		conn, err = d.dialSafely(attempt, network, net.JoinHostPort(addr.Unmap().String(), port), d.mayGoDirectly(addr.Unmap()))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func (d *alertDialer) mayGoDirectly(addr netip.Addr) bool {
	isInLAN := slices.ContainsFunc(d.monitor.detector.Status().LANs, func(lan netip.Prefix) bool { return lan.Contains(addr) })
	return !firewall.IsOnInternet(addr) || isInLAN || d.monitor.options.Allowed.HasAddress(addr)
}

// dialSafely ties the socket to the tunnel, so that it stays there whatever happens to the routes.
func (d *alertDialer) dialSafely(ctx context.Context, network, address string, directly bool) (net.Conn, error) {
	if directly {
		return dial.Route{}.Dial(ctx, network, address)
	}
	tunnel := d.monitor.detector.Status().Tunnel
	if tunnel == "" {
		return nil, errNoTunnel
	}
	return dial.Route{Interface: tunnel}.Dial(ctx, network, address)
}

// lookUp returns the webhook's addresses. If it cannot learn them now, it returns those that it learnt last.
func (d *alertDialer) lookUp(ctx context.Context) []netip.Addr {
	host := d.monitor.options.Webhook.Hostname()
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, server string) (net.Conn, error) {
		address, err := netip.ParseAddrPort(server)
		isOnThisMachine := err == nil && address.Addr().IsLoopback()
		// A resolver on this machine passes the name on by its own way. A name without a dot is that of another container.
		if isOnThisMachine && strings.Contains(host, ".") && !d.monitor.readFindings().dnsStaysInTunnel {
			return nil, errors.New("it is not known to ask through the tunnel")
		}
		return d.dialSafely(ctx, network, server, isOnThisMachine)
	}}
	ctx, cancel := context.WithTimeout(ctx, longestLookUp)
	defer cancel()
	addresses, err := resolver.LookupNetIP(ctx, "ip", host)

	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.addresses = addresses
	}
	return d.addresses
}
