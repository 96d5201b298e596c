package leaks

import (
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/sender"
)

const (
	// mostServers bounds the tunnels' own flows that are known at once. A mesh with more is judged by its port each time.
	mostServers = 32
	// serverMemory is how long a flow counts as the tunnel's after the tunnel last showed it. While no tunnel is up, none is forgotten.
	serverMemory = 5 * time.Minute
)

// view is what is known of the machine's network, and decides which packets are leaks.
type view struct {
	state   *network.State
	allowed Allowed
	lans    []netip.Prefix
	// links also has those that were there at the reading before, since their last packets may still be waiting.
	links map[int]network.Link
	// servers has the newest first.
	servers []server
}

// server is one flow of a tunnel's own packets. A port of 0 stands for any, where only a route shows the server.
type server struct {
	firewall.Flow
	seen time.Time
}

// update takes in a new reading of the network.
func (v *view) update(state *network.State, now time.Time) {
	links := map[int]network.Link{}
	if v.state != nil {
		for _, link := range v.state.Links {
			links[link.Index] = v.links[link.Index]
		}
	}
	for _, link := range state.Links {
		// A link that is down has no role to speak of. What it sent, it sent in the role that it had.
		if _, wasThere := links[link.Index]; link.Up || !wasThere {
			links[link.Index] = link
		}
	}
	v.state, v.links, v.lans = state, links, state.LANs()

	isStale := func(s server) bool { return s.Server.Port() == 0 || now.Sub(s.seen) > serverMemory }
	if len(state.Tunnels) > 0 {
		v.servers = slices.DeleteFunc(v.servers, isStale)
	}
	for i := range state.Tunnels {
		tunnel := &state.Tunnels[i]
		if isHidden(*tunnel) {
			state.GuessServer(tunnel)
		}
		for _, flow := range tunnel.Servers {
			// The tunnel's program may just then be looking a name up, and its resolver is no VPN server.
			if tunnel.Kind == network.WireGuard || !isDNSPort(flow.Server.Port()) {
				v.learn(flow, now)
			}
		}
	}
}

// isHidden reports whether nothing can be read of how a tunnel works, as when its program is in another container.
func isHidden(tunnel network.Tunnel) bool { return tunnel.Process == nil && tunnel.ListenPort == 0 }

func (v *view) learn(flow firewall.Flow, now time.Time) {
	others := slices.DeleteFunc(v.servers, func(s server) bool { return s.Flow == flow })
	v.servers = append([]server{{flow, now}}, others[:min(len(others), mostServers-1)]...)
}

// leadsOut reports whether a link takes packets off this machine. A port of a bridge or a bond shows the same packets again.
func leadsOut(link network.Link) bool {
	return link.Role == network.RoleUplink || probe.FateOn(link) == probe.Escaped && len(link.GlobalAddresses()) > 0
}

// isHarmless reports whether a packet on an uplink is no leak, whoever sent it.
func (v *view) isHarmless(p packet) bool {
	source, destination := p.Source.Addr(), p.Destination.Addr()
	isLocal := !firewall.IsOnInternet(destination) || holds(v.lans, destination)
	switch {
	case v.goesToServer(p), p.keepsLinkWorking(), p.isAuditProbe():
		return true
	case isLocal && p.Resets: // The system sends one when the router answers an audit's probe.
		return true
	case isLocal && p.isToDNSPort():
		// People allow their LAN by habit, and that must not hide DNS to the router.
		return v.allowed.hasResolver(destination)
	case source.Is6() && source.IsLinkLocalUnicast(): // No router passes it on.
		return true
	}
	return isLocal || v.allowed.HasAddress(destination)
}

// protocolsBesideATunnel are what a tunnel's own flow brings with it: errors about its packets, and pieces of them.
var protocolsBesideATunnel = []uint8{firewall.ICMP, firewall.ICMPv6, fragment}

func (v *view) goesToServer(p packet) bool {
	return slices.ContainsFunc(v.servers, func(s server) bool {
		if s.Server.Addr() != p.Destination.Addr() {
			return false
		}
		return s.Flow == p.flow() || s.Server.Port() == 0 && !p.isToDNSPort() || slices.Contains(protocolsBesideATunnel, p.protocol)
	})
}

// isTunnelsOwn reports whether a packet carries a tunnel to a server that is not known yet.
func (v *view) isTunnelsOwn(p packet, from sender.Sender) bool {
	// Some VPNs run on the port of DNS, but their programs' look-ups are leaks like any other's.
	isLookUp := p.isToDNSPort() && (p.protocol == firewall.TCP || questionIn(p) != "")
	if from.ForwardedFor.IsValid() || isLookUp {
		return false
	}
	// OpenVPN makes its link only once it has connected.
	if from.Program == "openvpn" {
		return true
	}
	isFrom := func(port uint16) bool { return p.protocol == firewall.UDP && p.Source.Port() == port }
	return slices.ContainsFunc(v.state.Tunnels, func(tunnel network.Tunnel) bool {
		switch {
		case tunnel.ListenPort != 0:
			return isFrom(tunnel.ListenPort)
		case tunnel.Process != nil:
			return from.PID == tunnel.Process.ID || slices.ContainsFunc(tunnel.Ports, isFrom)
		case slices.Contains([]string{"xfrm", "vti", "vti6"}, tunnel.Kind):
			return p.looksLikeIPsec()
		}
		return p.looksLikeWireGuard()
	})
}
