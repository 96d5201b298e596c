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
	// sourcePort narrows the flow to one connection, unless it is 0.
	sourcePort uint16
	seen       time.Time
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
			// The tunnel's program may just then be looking a name up, or fetching a page. Neither leads to a VPN server.
			mayBePage := flow.Protocol == firewall.TCP && tunnel.Kind != network.OpenVPN
			if tunnel.Kind == network.WireGuard || !isDNSPort(flow.Server.Port()) && !mayBePage {
				v.learn(server{Flow: flow, seen: now})
			}
		}
	}
}

// isHidden reports whether nothing can be read of how a tunnel works, as when its program is in another container.
func isHidden(tunnel network.Tunnel) bool { return tunnel.Process == nil && tunnel.ListenPort == 0 }

func (v *view) learn(learnt server) {
	others := slices.DeleteFunc(v.servers, func(s server) bool { return s.Flow == learnt.Flow && s.sourcePort == learnt.sourcePort })
	v.servers = append([]server{learnt}, others[:min(len(others), mostServers-1)]...)
}

// learnFrom notes the flow of one of a tunnel's own packets. Over TCP its server may well have a web site on the same port.
func (v *view) learnFrom(p packet, now time.Time) {
	learnt := server{Flow: p.flow(), seen: now}
	if p.protocol == firewall.TCP {
		learnt.sourcePort = p.Source.Port()
	}
	v.learn(learnt)
}

// leadsOut reports whether a link takes a packet beyond this machine's sight. A port of a bridge or a bond, which has no address,
// only shows the same packets again.
func (v *view) leadsOut(link network.Link, p packet) bool {
	if link.Role != network.RoleInner || len(link.GlobalAddresses()) == 0 {
		return link.Role == network.RoleUplink
	}
	// A resolver in one of this machine's own containers has to pass its queries on through this machine. Any other has its own way.
	hasOwnContainers := link.Kind == "bridge" && (v.state.Forwards4 || v.state.Forwards6)
	return probe.FateOn(link) == probe.Escaped || p.isToDNSPort() && !hasOwnContainers
}

// isHarmless reports whether a packet on an uplink is no leak, whoever sent it.
func (v *view) isHarmless(p packet) bool {
	source, destination := p.Source.Addr(), p.Destination.Addr()
	isLocal := !firewall.IsOnInternet(destination) || holds(v.lans, destination)
	switch {
	case v.goesToServer(p), p.keepsLinkWorking(), p.isAuditProbe(), v.onlyRefuses(p):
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

// onlyRefuses reports whether a packet is the system's error about one that came for an uplink's address. Its sender, such as the
// VPN's server after a session has ended, knows that address already.
func (v *view) onlyRefuses(p packet) bool {
	source := p.Source.Addr()
	hasSource := func(link network.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == source })
	}
	return p.refusedDestination() == source && slices.ContainsFunc(v.state.LinksOf(network.RoleUplink), hasSource)
}

// protocolsBesideATunnel are what a tunnel's own flow brings with it: errors about its packets, and pieces of them.
var protocolsBesideATunnel = []uint8{firewall.ICMP, firewall.ICMPv6, fragment}

func (v *view) goesToServer(p packet) bool {
	return slices.ContainsFunc(v.servers, func(s server) bool {
		if s.Server.Addr() != p.Destination.Addr() {
			return false
		}
		isItsFlow := s.Flow == p.flow() && (s.sourcePort == 0 || s.sourcePort == p.Source.Port())
		return isItsFlow || s.Server.Port() == 0 && !p.isToDNSPort() || slices.Contains(protocolsBesideATunnel, p.protocol)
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
			return from.PID == tunnel.Process.ID && v.mayCarryTunnel(p, from) || slices.ContainsFunc(tunnel.Ports, isFrom)
		case slices.Contains([]string{"xfrm", "vti", "vti6"}, tunnel.Kind):
			return p.looksLikeIPsec()
		}
		return p.looksLikeWireGuard()
	})
}

// mayCarryTunnel tells a tunnel's own connections from others of its program, which may also be a proxy. A tunnel that runs over UDP
// needs TCP only to its own server, or on a socket that it has marked to go around itself.
func (v *view) mayCarryTunnel(p packet, from sender.Sender) bool {
	isOverUDP := func(s server) bool { return s.Protocol == firewall.UDP }
	isDestination := func(s server) bool { return s.Server.Addr() == p.Destination.Addr() }
	return p.protocol != firewall.TCP || from.IsMarked ||
		!slices.ContainsFunc(v.servers, isOverUDP) || slices.ContainsFunc(v.servers, isDestination)
}
