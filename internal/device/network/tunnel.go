package network

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/device/firewall"
)

// The kinds of VPN that get advice of their own.
const (
	WireGuard = "WireGuard"
	OpenVPN   = "OpenVPN"
)

// Tunnel is a VPN's link, with what is known of the VPN. Without root that is little.
type Tunnel struct {
	Link string
	// Kind is WireGuard, OpenVPN, the name of the program that runs the tunnel, or else the link's own kind.
	Kind string
	// Servers are where its own packets go. The protocol and the port are zero where only a route shows the server.
	Servers []firewall.Flow
	// Ports are those of its UDP sockets that have no fixed peer. Only their packets show the server.
	Ports []uint16
	// Marks are on its own packets, so that routes and rules can let them out.
	Marks []uint32
	// Process runs it. It is nil for a tunnel that the kernel runs.
	Process *Process
	// QuickConfig is the file that wg-quick has for a tunnel of this name, or empty.
	QuickConfig string
	// Peers and ListenPort are WireGuard's.
	Peers      []Peer
	ListenPort uint16
}

// Peer is the other end of a WireGuard tunnel.
type Peer struct {
	PublicKey     string
	AllowedIPs    []netip.Prefix
	LastHandshake time.Time
	// Sent and Received count bytes.
	Sent, Received int64
}

// Process is a running program.
type Process struct {
	ID          int
	Name        string
	User, Group uint32
}

// sessionLife is how long WireGuard uses a handshake. With traffic to send, it makes a new one well before that.
const sessionLife = 3 * time.Minute

// IsSilent reports whether the tunnel is known to have no working session. Only WireGuard tells.
func (t Tunnel) IsSilent() bool {
	isFresh := func(peer Peer) bool { return time.Since(peer.LastHandshake) < sessionLife }
	return len(t.Peers) > 0 && !slices.ContainsFunc(t.Peers, isFresh)
}

// String is as in "wg0 (WireGuard, to 198.51.100.9)".
func (t Tunnel) String() string {
	switch len(t.Servers) {
	case 0:
		return fmt.Sprintf("%s (%s)", t.Link, t.Kind)
	case 1:
		return fmt.Sprintf("%s (%s, to %s)", t.Link, t.Kind, t.Servers[0].Server.Addr())
	}
	return fmt.Sprintf("%s (%s, to %s and %d more)", t.Link, t.Kind, t.Servers[0].Server.Addr(), len(t.Servers)-1)
}

// Tunnel returns the tunnel on a link, or nil.
func (s *State) Tunnel(link string) *Tunnel {
	i := slices.IndexFunc(s.Tunnels, func(t Tunnel) bool { return t.Link == link })
	if i < 0 {
		return nil
	}
	return &s.Tunnels[i]
}

// Servers returns those of all tunnels.
func (s *State) Servers() (flows []firewall.Flow) {
	for _, tunnel := range s.Tunnels {
		flows = append(flows, tunnel.Servers...)
	}
	return flows
}

// IsServer reports whether some tunnel leads to an address.
func (s *State) IsServer(addr netip.Addr) bool {
	for _, tunnel := range s.Tunnels {
		if slices.ContainsFunc(tunnel.Servers, func(flow firewall.Flow) bool { return flow.Server.Addr() == addr }) {
			return true
		}
	}
	return false
}

// GuessServer gives a tunnel without a known server the one that the routes suggest. A VPN that takes over the default route
// adds a route to its server alone. If there are several such routes, it guesses nothing.
func (s *State) GuessServer(tunnel *Tunnel) {
	var hosts []netip.Addr
	for _, route := range s.Routes {
		isAroundTunnel := route.Destination.IsSingleIP() && route.Gateway.IsValid() && s.Link(route.Link).Role == RoleUplink
		if isAroundTunnel && firewall.IsOnInternet(route.Destination.Addr()) && !s.IsServer(route.Destination.Addr()) {
			hosts = append(hosts, route.Destination.Addr())
		}
	}
	if len(tunnel.Servers) == 0 && len(slices.Compact(hosts)) == 1 {
		tunnel.Servers = []firewall.Flow{{Server: netip.AddrPortFrom(hosts[0], 0)}}
	}
}

// AddServer notes one of the tunnel's own flows, unless it is known.
func (t *Tunnel) AddServer(protocol uint8, server netip.AddrPort) {
	flow := firewall.Flow{Protocol: protocol, Server: server}
	if !slices.Contains(t.Servers, flow) {
		t.Servers = append(t.Servers, flow)
	}
}
