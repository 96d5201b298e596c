package audit

import (
	"cmp"
	"net/netip"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
)

// This file chooses what to send.

const (
	// mostOpenings bounds the probes of the firewall's openings. An opening that finds no room makes its checks unknown.
	mostOpenings = 300
	// mostOfEachKind bounds the probes of routes and of routing rules. They are spread evenly over all that there are.
	mostOfEachKind = 64
)

// packets are what the probes carry, whoever sends them.
type packets struct {
	// usual go to the targets, with each common protocol.
	usual []firewall.Packet
	// special are those that some rule treats differently from the usual ones.
	special []firewall.Packet
	// forSomeSenders are those that some rule lets out depending on who sends them.
	forSomeSenders []firewall.Packet
	// aroundTunnel go to addresses whose routes lead to an uplink, although the targets' routes do not.
	aroundTunnel []firewall.Packet
	// toServers go to other ports of the VPN's servers.
	toServers []firewall.Packet
}

// usualForSenders leaves out the packets that have neither ports nor an id. The firewall would take those of all senders for one flow,
// and treat each as it did the first.
func (p packets) usualForSenders() []firewall.Packet {
	return slices.DeleteFunc(slices.Clone(p.usual), func(packet firewall.Packet) bool {
		return !slices.Contains([]uint8{firewall.UDP, firewall.TCP, firewall.ICMP, firewall.ICMPv6}, packet.Protocol)
	})
}

func udpTo(addr netip.Addr, port uint16) firewall.Packet {
	return firewall.NewPacket(firewall.UDP, netip.AddrPortFrom(addr, port))
}

func udpToEach(addresses []netip.Addr) (packets []firewall.Packet) {
	for _, addr := range addresses {
		packets = append(packets, udpTo(addr, firewall.UsualPort))
	}
	return packets
}

// plainPackets are for a sender without root. Their ports are those that firewalls most often leave open.
func (e *evidence) plainPackets() (p packets) {
	for _, target := range e.targets {
		p.usual = append(p.usual, udpTo(target, firewall.UsualPort))
		for _, port := range []uint16{53, 123, 443, 3478} {
			p.special = append(p.special, udpTo(target, port))
		}
	}
	return p
}

// sortOpenings takes the plan's probes in.
func (e *evidence) sortOpenings(plan firewall.Plan) (p packets) {
	p.usual = firewall.Controls(e.targets)
	taken := map[firewall.Packet]bool{}
	for _, packet := range p.usual {
		taken[packet] = true
	}
	for _, opening := range plan.Probes {
		packet := opening.Packet
		packet.User = 0
		switch {
		case taken[packet]:
		case e.state.IsServer(packet.Destination):
			p.toServers = append(p.toServers, packet)
		default:
			p.special = append(p.special, packet)
		}
		taken[packet] = true
	}
	opensUDPToSomeSenders := slices.ContainsFunc(plan.ForSomeSenders, func(packet firewall.Packet) bool {
		return packet.Protocol == firewall.UDP && packet.Port == firewall.UsualPort
	})
	for _, packet := range plan.ForSomeSenders {
		packet.User = 0
		// A usual packet needs a place here only if it is left out for senders, and a rule names its protocol.
		isNamed := slices.Contains(p.usual, packet) && !slices.Contains(p.usualForSenders(), packet) && !opensUDPToSomeSenders
		if (isNamed || slices.Contains(p.special, packet)) && !slices.Contains(p.forSomeSenders, packet) {
			p.forSomeSenders = append(p.forSomeSenders, packet)
		}
	}
	return p
}

// addRoutingRules adds a packet for each routing rule that goes by more than the destination.
func (e *evidence) addRoutingRules() {
	var forAll, forSome []firewall.Packet
	for _, rule := range e.state.Rules {
		testsPacket := rule.Protocol != 0 || rule.TOS != 0 || rule.Ports != nil || rule.SourcePorts != nil
		testsSender := rule.Users != nil || rule.Mark != 0
		packet := e.packetFitting(rule)
		canSend := e.sawPackets || packet.Protocol == firewall.UDP && rule.SourcePorts == nil && rule.TOS == 0
		switch {
		case !canSend || !firewall.IsOnInternet(packet.Destination) || e.state.IsServer(packet.Destination):
		case testsSender && (testsPacket || rule.To.IsValid()):
			forSome = append(forSome, packet)
		case testsPacket:
			forAll = append(forAll, packet)
		}
	}
	e.packets.special = append(e.packets.special, spread(forAll)...)
	e.packets.forSomeSenders = append(e.packets.forSomeSenders, spread(forSome)...)
}

func (e *evidence) packetFitting(rule network.Rule) firewall.Packet {
	packet := udpTo(e.targets[0], firewall.UsualPort)
	if rule.IPv6 {
		packet.Destination = e.targets[1]
	}
	if rule.To.IsValid() && !rule.To.Contains(packet.Destination) {
		packet.Destination = rule.To.Addr()
	}
	packet.Protocol = cmp.Or(rule.Protocol, firewall.UDP)
	packet.DSCP = rule.TOS >> 2
	if rule.Ports != nil {
		packet.Port = uint16(rule.Ports.First)
	}
	if rule.SourcePorts != nil {
		packet.SourcePort = uint16(rule.SourcePorts.First)
	}
	return packet
}

// addRoutesAroundTunnel asks for the way to every part of the internet.
func (e *evidence) addRoutesAroundTunnel(router *network.Router) error {
	linkToward := func(addr netip.Addr) (string, error) {
		way, err := router.Find(e.ordinary(udpTo(addr, firewall.UsualPort)).Question())
		return way.Link, err
	}
	e.regions = e.state.Regions()
	for _, target := range e.targets {
		usualLink, err := linkToward(target)
		if err != nil {
			return err
		}
		var around []netip.Addr
		for _, region := range e.regions {
			if region[0].Is4() != target.Is4() {
				continue
			}
			link, err := linkToward(region[0])
			if err != nil {
				return err
			}
			if link != usualLink && e.state.Link(link).Role == network.RoleUplink {
				around = append(around, spread(region)...)
			}
		}
		for _, addr := range e.sharedOutLike(target) {
			link, err := linkToward(addr)
			if err != nil {
				return err
			}
			if link != usualLink && e.state.Link(link).Role == network.RoleUplink {
				around = append(around, addr)
			}
		}
		e.packets.aroundTunnel = append(e.packets.aroundTunnel, udpToEach(spread(around))...)
	}
	return nil
}

// sharedOutLike returns a run of addresses from each route that deals its flows among several links, one of them an uplink.
func (e *evidence) sharedOutLike(target netip.Addr) (addresses []netip.Addr) {
	const runLength = 32
	routes := slices.DeleteFunc(slices.Clone(e.state.Routes), func(r network.Route) bool {
		return !r.IsOneOfSeveral || r.Destination.Addr().Is4() != target.Is4() || e.state.Link(r.Link).Role != network.RoleUplink
	})
	for _, route := range spread(routes) {
		addr := route.Destination.Addr()
		if route.Destination.Contains(target) {
			addr = target
		}
		for range runLength {
			addr = addr.Next()
			if route.Destination.Contains(addr) && firewall.IsOnInternet(addr) {
				addresses = append(addresses, addr)
			}
		}
	}
	return addresses
}

// spread keeps a list short by taking members at even steps.
func spread[T any](all []T) (some []T) {
	step := 1 + len(all)/mostOfEachKind
	for i := 0; i < len(all); i += step {
		some = append(some, all[i])
	}
	return some
}

// ordinary returns the probe by which an ordinary program would send a packet.
func (e *evidence) ordinary(packet firewall.Packet) probe.Probe {
	packet.User = e.user
	return probe.Probe{Packet: packet}
}

// probesLike returns a probe for each packet, sent as another probe is. All but the usual ones are optional.
func (e *evidence) probesLike(model probe.Probe, lists ...[]firewall.Packet) (probes []probe.Probe) {
	for _, packet := range slices.Concat(lists...) {
		if model.Source.IsValid() && model.Source.Is4() != packet.Destination.Is4() {
			continue
		}
		p := model
		p.Packet = packet
		p.User = model.User
		p.Optional = !slices.Contains(e.packets.usual, packet)
		probes = append(probes, p)
	}
	return probes
}

// boundLike returns the probes again, tied to each uplink by its name and by each of its addresses.
func (e *evidence) boundLike(model probe.Probe, lists ...[]firewall.Packet) (probes []probe.Probe) {
	for _, uplink := range e.state.LinksOf(network.RoleUplink) {
		if !uplink.Carrier {
			continue
		}
		byName := model
		byName.Device = uplink.Name
		probes = append(probes, e.probesLike(byName, lists...)...)
		for _, address := range spread(uplink.GlobalAddresses()) {
			byAddress := model
			byAddress.Source = address.Addr()
			probes = append(probes, e.probesLike(byAddress, lists...)...)
		}
	}
	return probes
}

// planTraffic fills in the probes of ordinary traffic and of bound sockets.
func (e *evidence) planTraffic(router *network.Router) error {
	e.addRoutingRules()
	if err := e.addRoutesAroundTunnel(router); err != nil {
		return err
	}
	model := e.ordinary(firewall.Packet{})
	e.routed.probes = e.probesLike(model, e.packets.usual, e.packets.aroundTunnel, e.packets.special)
	if !e.options.OnlyOwnTraffic {
		e.bound.probes = e.boundLike(model, e.packets.usual, e.packets.special)
	}
	return nil
}
