//go:build !linux

package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"syscall"

	"dyetrace/internal/device/system"
)

// Read describes this machine's network. If tunnel is not empty, it names the one link that counts as the VPN.
func Read(ctx context.Context, tunnel string) (*State, error) {
	snapshot, err := system.Take(ctx, runtime.GOOS, system.Exec)
	interfaces, listErr := net.Interfaces()
	if err := errors.Join(err, listErr); err != nil {
		return nil, fmt.Errorf("read this machine's network: %w", err)
	}
	return FromSnapshot(snapshot, interfaces, tunnel)
}

// Router tells which way packets would go. These systems take a packet's source address from the link that it leaves by.
type Router struct{ state *State }

// NewRouter never fails on these systems.
func NewRouter(state *State) (*Router, error) { return &Router{state}, nil }

// Close has nothing to free.
func (*Router) Close() {}

// Find connects a UDP socket, which sends nothing.
func (r *Router) Find(q Question) (Way, error) {
	if q.Device != "" {
		hasFamily := func(own netip.Prefix) bool { return own.Addr().Is4() == q.Destination.Is4() }
		if !slices.ContainsFunc(r.state.Link(q.Device).GlobalAddresses(), hasFamily) {
			return Way{}, nil
		}
		return Way{Link: q.Device}, nil
	}
	var local *net.UDPAddr
	if q.Source.IsValid() {
		local = net.UDPAddrFromAddrPort(netip.AddrPortFrom(q.Source, 0))
	}
	socket, err := net.DialUDP("udp", local, net.UDPAddrFromAddrPort(netip.AddrPortFrom(q.Destination, q.Port)))
	if IsRefusal(err) {
		return Way{}, nil
	}
	if err != nil {
		return Way{}, err
	}
	defer func() { _ = socket.Close() }()
	own, _ := netip.ParseAddrPort(socket.LocalAddr().String())
	source := own.Addr().WithZone("")
	for _, link := range r.state.Links {
		if slices.ContainsFunc(link.Addresses, func(address netip.Prefix) bool { return address.Addr() == source }) {
			return Way{link.Name, source}, nil
		}
	}
	return Way{}, nil // The route leads to loopback, which is how some VPN apps block traffic.
}

// Match returns the route itself.
func (r *Router) Match(q Question) Route {
	way, _ := r.Find(q)
	return r.state.LongestMatch(way.Link, q)
}

// IsRefusal reports whether an error is the system's way to say that a route or a rule stops a packet.
func IsRefusal(err error) bool {
	refusals := []error{
		os.ErrPermission, syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.ENETDOWN, syscall.EADDRNOTAVAIL,
		// These are the same five in Windows Sockets.
		syscall.Errno(10013), syscall.Errno(10051), syscall.Errno(10065), syscall.Errno(10050), syscall.Errno(10049),
	}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
