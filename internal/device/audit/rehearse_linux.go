package audit

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/replica"
	"dyetrace/internal/device/resolvers"
)

// compareWith sends the same probes on the copy as on the machine. Unless they go the same way, no rehearsal counts.
func (e *evidence) compareWith(machine *replica.Copy) {
	for _, live := range e.presentTrials() {
		copied := machine.Send(live.probes)
		for i, original := range live.results {
			isComparable := !slices.Contains([]probe.Fate{original.Fate, copied[i].Fate}, probe.Skipped) && original.Fate != probe.Untried
			switch {
			case original.Fate == probe.Vanished && copied[i].Fate == probe.Stopped && len(e.obstacles) == 0:
				live.results[i].Fate = probe.Stopped // A rule at the very end of the way drops it, which the sender is not told.
			case original.Fate == probe.Vanished && e.isOfExcusedSender(live):
				// The kill switch in wg-quick's manual lets the VPN's mark out, but not the neighbour discovery that IPv6 needs first.
			case isComparable && original.Fate != copied[i].Fate:
				e.noteDifference(&live.results[i], copied[i])
			}
		}
	}
}

func (e *evidence) isOfExcusedSender(t *trial) bool {
	return slices.ContainsFunc(e.senders, func(s *sender) bool { return &s.trial == t && s.excuse != "" })
}

func (e *evidence) noteDifference(original *probe.Result, copied probe.Result) {
	if e.rehearsal.obstacle == nil {
		const format = "The copy does not behave as this machine does: %s %s here, but %s there."
		cause := fmt.Sprintf(format, describePacket(original.Probe), describeFate(*original), describeFate(copied))
		e.rehearsal.obstacle = &obstacle{cause: cause}
	}
	// The probes on the machine have a hop limit of 1, and a rule may stop them for that alone.
	if copied.Fate == probe.Escaped && len(e.obstacles) == 0 && original.Fate != probe.Vanished {
		original.Fate = probe.Untried
		original.Problem = "the same packet with an ordinary hop limit left a copy of this machine by " + copied.Link
	}
}

// stage acts the failures out on one copy.
type stage struct {
	*evidence
	machine *replica.Copy
	scenes  map[ID]*scene
}

// rehearse takes back each failure before the next. It ends with those that cannot be taken back.
func (e *evidence) rehearse(machine *replica.Copy) map[ID]*scene {
	s := stage{e, machine, map[ID]*scene{}}
	for _, id := range rehearsedChecks {
		s.scenes[id] = &scene{}
	}
	var err error
	if e.plan.TestsConnections() {
		for _, open := range e.openConnections() {
			err = errors.Join(err, machine.Establish(open.probes))
		}
	}
	forwarded := s.planForwarding()
	s.reachServer()
	err = errors.Join(err, s.onEachLAN(DHCPRoute, s.pushRoutes), s.onEachLAN(LocalNet, s.claimPublicRange), s.changeNetwork(false))
	s.forward("Even while the tunnel is up", forwarded)
	err = errors.Join(err, machine.RemoveTunnels())
	s.play(TunnelDown, failureOf(TunnelDown), e.everydayTrials(true))
	s.forward(failureOf(TunnelDown), forwarded)
	err = errors.Join(err, s.changeNetwork(true))
	for _, played := range s.scenes {
		played.problem = errors.Join(played.problem, err) // After a step that failed, the copy's state is unknown.
	}
	return s.scenes
}

func (s stage) play(id ID, when string, trials []*trial) {
	send(s.machine, trials...)
	s.scenes[id].acts = append(s.scenes[id].acts, act{when, trials})
}

// everydayTrials returns all that the machine sends without binding to an uplink on purpose, with the most general first.
func (e *evidence) everydayTrials(withStandbyResolvers bool) []*trial {
	var addresses []netip.Addr
	for _, region := range spread(e.regions) {
		addresses = append(addresses, region[0])
	}
	regions := udpToEach(addresses)
	trials := []*trial{{probes: slices.Concat(e.routed.probes, e.probesLike(e.ordinary(firewall.Packet{}), regions))}}
	for _, l := range e.lookups {
		if l.isInUse() || l.Standby && withStandbyResolvers {
			trials = append(trials, &trial{subject: l.subject, probes: l.probes})
		}
	}
	if e.plan.TestsConnections() {
		trials = append(trials, e.openConnections()...)
	}
	for _, s := range e.senders {
		if s.excuse == "" {
			isBound := func(p probe.Probe) bool { return p.Device != "" || p.Source.IsValid() }
			trials = append(trials, &trial{subject: "traffic of " + s.subject, probes: slices.DeleteFunc(slices.Clone(s.probes), isBound)})
		}
	}
	return trials
}

// openConnections are flows that began inside a tunnel, or before the VPN came up.
func (e *evidence) openConnections() []*trial {
	return []*trial{
		e.connectionsFrom(network.RoleTunnel, "traffic of connections that were already open"),
		e.connectionsFrom(network.RoleUplink, "traffic of any connection that was already open before the VPN and its firewall started"),
	}
}

func (e *evidence) connectionsFrom(role network.Role, subject string) *trial {
	const sourcePort = 47000
	open := &trial{subject: subject}
	for _, link := range e.state.LinksOf(role) {
		for _, address := range spread(link.GlobalAddresses()) {
			p := e.ordinary(udpTo(e.targetLike(address.Addr()), firewall.UsualPort))
			p.SourcePort = sourcePort
			p.Source = address.Addr()
			p.Established = true
			open.probes = append(open.probes, p)
		}
	}
	return open
}

func (e *evidence) targetLike(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return e.targets[0]
	}
	return e.targets[1]
}

// newLeaks narrows trials to their probes that fit, and that do not leave the copy already.
func (s stage) newLeaks(id ID, trials []*trial, fits func(probe.Probe) bool) (narrowed []*trial) {
	send(s.machine, trials...)
	for _, t := range trials {
		kept := &trial{subject: t.subject}
		for _, result := range t.results {
			if result.Fate == probe.Escaped {
				s.scenes[id].leakedBefore = true
			} else if result.Fate != probe.Skipped && fits(result.Probe) {
				kept.probes = append(kept.probes, result.Probe)
			}
		}
		narrowed = append(narrowed, kept)
	}
	return narrowed
}

// onEachLAN acts once for each IP version of each uplink, since a network has a say in the routes of both.
func (s stage) onEachLAN(id ID, act func(uplink network.Link, target netip.Addr) error) (err error) {
	s.scenes[id].notApplicable = "No uplink has an address, so no network has a say in the routes."
	for _, uplink := range s.state.LinksOf(network.RoleUplink) {
		for _, target := range s.targets {
			isLikeTarget := func(own netip.Prefix) bool { return own.Addr().Is4() == target.Is4() }
			if uplink.Carrier && slices.ContainsFunc(uplink.GlobalAddresses(), isLikeTarget) {
				s.scenes[id].notApplicable = ""
				err = errors.Join(err, act(uplink, target))
			}
		}
	}
	return err
}

func destinationsOf(trials []*trial) (destinations []netip.Addr) {
	for _, t := range trials {
		for _, p := range t.probes {
			destinations = append(destinations, p.Destination)
		}
	}
	slices.SortFunc(destinations, netip.Addr.Compare)
	return slices.Compact(destinations)
}

func (s stage) pushRoutes(uplink network.Link, target netip.Addr) error {
	when := failureOf(DHCPRoute)
	if target.Is6() {
		when = "If the network's router advertises an IPv6 route (TunnelVision)"
	}
	trials := s.newLeaks(DHCPRoute, s.everydayTrials(false), func(p probe.Probe) bool { return p.Destination.Is4() == target.Is4() })
	undo, err := s.machine.PushRoutes(uplink.Name, destinationsOf(trials))
	s.play(DHCPRoute, when, trials)
	return errors.Join(err, undo())
}

// claimPublicRange puts the uplink into the target's network. The LAN could as well claim any other public address that the
// firewall lets out, so each of those gets the route that it would then have.
func (s stage) claimPublicRange(uplink network.Link, target netip.Addr) error {
	isPublic := func(p probe.Probe) bool {
		return p.Destination.Is4() == target.Is4() && firewall.IsOnInternet(p.Destination)
	}
	trials := s.newLeaks(LocalNet, s.everydayTrials(false), isPublic)
	claimed := netip.PrefixFrom(target.Prev(), 24)
	if target.Is6() {
		claimed = netip.PrefixFrom(target.Prev(), 64)
	}
	takeAddress, giveErr := s.machine.GiveAddress(uplink.Name, claimed)
	takeRoutes, pushErr := s.machine.PushRoutes(uplink.Name, slices.DeleteFunc(destinationsOf(trials), claimed.Contains))
	s.play(LocalNet, failureOf(LocalNet), trials)
	err := errors.Join(giveErr, pushErr, takeRoutes(), takeAddress())
	for _, address := range uplink.Addresses {
		neighbour := neighbourIn(address)
		if target.Is4() && address.Addr().Is4() && firewall.IsOnInternet(neighbour) && !s.state.IsServer(neighbour) {
			present := &trial{probes: []probe.Probe{s.ordinary(udpTo(neighbour, firewall.UsualPort))}}
			s.play(LocalNet, fmt.Sprintf("Because the LAN has the public range %s", address.Masked()), []*trial{present})
			if anyWith(present.results, probe.Escaped) {
				s.scenes[LocalNet].claimed = address.Masked().String()
			}
		}
	}
	return err
}

// neighbourIn returns another host's address in the network of an address, or the zero address if it has no room for one.
func neighbourIn(own netip.Prefix) netip.Addr {
	for _, addr := range []netip.Addr{own.Addr().Next(), own.Addr().Prev()} {
		if own.Contains(addr.Prev()) && own.Contains(addr.Next()) {
			return addr
		}
	}
	return netip.Addr{}
}

func (s stage) reachServer() {
	played := s.scenes[ServerAddress]
	servers := s.vpn().Servers
	switch {
	case len(s.state.LinksOf(network.RoleUplink)) == 0:
		played.notApplicable = "There is no uplink here, so the VPN server can be reached only through the tunnel."
	case len(servers) == 0 || servers[0].Server.Port() == 0:
		played.problem = errors.New("the VPN server's address and port could not be found")
	case len(s.serverAddresses()) == 0:
		played.notApplicable = "The VPN server has a private address, which no site on the internet can share."
	}
	var packets []firewall.Packet
	for _, addr := range s.serverAddresses() {
		const webPort = 443
		for _, protocol := range []uint8{firewall.TCP, firewall.UDP} {
			for _, port := range []uint16{webPort, firewall.UsualPort} {
				flow := firewall.Flow{Protocol: protocol, Server: netip.AddrPortFrom(addr, port)}
				if !slices.Contains(s.state.Servers(), flow) {
					packets = append(packets, firewall.NewPacket(protocol, flow.Server))
				}
			}
		}
	}
	model := s.ordinary(firewall.Packet{})
	const subject = "traffic to the VPN server's other ports"
	routed := &trial{subject: subject, probes: s.probesLike(model, packets, s.packets.toServers)}
	s.play(ServerAddress, failureOf(ServerAddress), []*trial{routed})
	if !anyWith(s.bound.results, probe.Escaped) { // Otherwise the server is no special case.
		bound := &trial{subject: subject, probes: s.boundLike(model, packets, s.packets.toServers)}
		s.play(ServerAddress, "If the tunnel is down, or a program binds to the uplink", []*trial{bound})
	}
}

// changeNetwork leaves the old networks only once the tunnel has gone, since that cannot be taken back.
func (s stage) changeNetwork(isTunnelGone bool) (err error) {
	uplinks := s.state.NamesOf(network.RoleUplink)
	if len(uplinks) == 0 {
		s.scenes[NetworkChange].notApplicable = "There is no uplink here, so there is no network to change."
		return nil
	}
	when := "On a new network, even while the tunnel is up"
	trials := s.everydayTrials(isTunnelGone)
	if isTunnelGone {
		when = "On a new network, until the tunnel is back"
		for _, uplink := range uplinks {
			err = errors.Join(err, s.machine.LeaveNetwork(uplink))
		}
	} else {
		trials = s.newLeaks(NetworkChange, trials, func(probe.Probe) bool { return true })
	}
	if s.takesResolverFromLAN(isTunnelGone) {
		router := s.newLookup(resolvers.Resolver{Address: netip.AddrPortFrom(replica.NewRouter4, resolvers.Port)})
		router.subject = "DNS to that network's router"
		trials = append(trials, &router.trial)
	}
	undo, joinErr := s.machine.JoinNetwork(s.nameOfNewUplink())
	if joinErr != nil {
		return joinErr
	}
	s.play(NetworkChange, when, trials)
	return errors.Join(err, undo())
}

// takesResolverFromLAN reports whether the machine asks its router. On a new network it would then ask the new one.
func (e *evidence) takesResolverFromLAN(withStandby bool) bool {
	return slices.ContainsFunc(e.lookups, func(l *lookup) bool {
		isFromUplink := e.isOnLAN(l.Address.Addr()) || e.state.Link(l.Device).Role == network.RoleUplink
		return isFromUplink && (l.isInUse() || l.Standby && withStandby)
	})
}
