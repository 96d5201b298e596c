package firewall

import (
	"net/netip"
	"slices"
	"strings"
)

// Probe is a packet, with the reason to try it.
type Probe struct {
	Packet
	// Rules names those that may let it out. There are none if only a chain's policy would.
	Rules []string `json:"rules,omitempty"`
}

// Machine is what a plan needs to know beside the rules.
type Machine struct {
	Uplinks []string
	// Targets has an address in each family, for an opening that leads anywhere.
	Targets []netip.Addr
	// Local has the subnets of the machine's own links. Private and multicast addresses need not be named.
	Local []netip.Prefix
	// Sources has the machine's own addresses, if the rules were written for another. An opening for other addresses is then untried.
	Sources []netip.Addr
	// Tunnels are the VPN's own flows, which have to get out.
	Tunnels []Flow
	// StopAtRouter gives every probe a hop limit of 1, so that none reaches a stranger.
	StopAtRouter bool
	// AnySender says that the caller can send as any user or group, with any mark, and from any cgroup.
	AnySender bool
	// MayChangeServer takes an opening for one to the VPN's other servers, if it leads to a list of hosts on the VPN's own port.
	MayChangeServer bool
	// Forwarded plans for the packets that the machine passes on for others, and not for its own.
	Forwarded bool
	// GuestLink is where those come in, if that is known.
	GuestLink string
	// HoldsNoFlows says that the caller sends nothing in a flow that has been answered.
	HoldsNoFlows bool
}

// Flow is traffic to one port of a server.
type Flow struct {
	Protocol uint8
	Server   netip.AddrPort
}

// Plan is what to try.
type Plan struct {
	Probes []Probe
	// Untried counts the openings that no probe stands for: there was no room, or no probe can meet a rule's conditions.
	Untried int
	// UntriedRules names the rules behind those openings, where there are any.
	UntriedRules []string
	// HasOtherServers is set if some openings were left out because of MayChangeServer.
	HasOtherServers bool
	// ForSomeSenders has packets for the openings that depend on who sends them.
	ForSomeSenders []Packet
	// Sampled is set if there was no room for every member of some set. The rules treat its members alike.
	Sampled bool
	// Unknowns names what else the rules test, such as "meta mark". The probes do not try every case of those.
	Unknowns []string
}

// TestsTheUser reports whether one of a plan's Unknowns is a test of who sends a packet.
func TestsTheUser(unknown string) bool {
	return slices.Contains([]string{"meta skuid", "meta skgid", "--uid-owner", "--gid-owner"}, unknown)
}

// A probe has these values wherever the rules leave a choice.
const (
	UsualPort       = 47001
	UsualSourcePort = 47002
	usualHopLimit   = 64

	echoRequest4 = 8
	echoRequest6 = 128
)

// NewPlan returns up to limit probes: for every way out that the rules leave, each member of its sets and both ends of its ranges.
// It leaves out local destinations, the tunnel's own flows, and the system's upkeep of its link.
func NewPlan(listing Listing, m Machine, limit int) (plan Plan, err error) {
	var w walker
	var openings []opening
	candidates := m.candidates()
	for _, uplink := range m.Uplinks {
		hooked, err := listing.hookedChains(wayOut{uplink, m.Forwarded, m.GuestLink})
		if err != nil {
			return plan, err
		}
		found, err := w.findOpenings(hooked, candidates)
		if err != nil {
			return plan, err
		}
		openings = append(openings, found...)
		if m.AnySender {
			continue
		}
		userTests, err := m.openingsOfSystemAccounts(hooked)
		if err != nil {
			return plan, err
		}
		plan.Untried += len(userTests)
		plan.Unknowns = append(plan.Unknowns, userTests...)
	}
	plan.Unknowns = append(plan.Unknowns, w.doubtfulDrops...)
	if m.MayChangeServer {
		count := len(openings)
		openings = slices.DeleteFunc(openings, m.leadsToOtherServers)
		plan.HasOtherServers = len(openings) < count
	}
	// If there is no room for all, those that a rule makes matter more than the pieces of what no rule stops.
	slices.SortStableFunc(openings, func(a, b opening) int { return min(1, len(b.rules)) - min(1, len(a.rules)) })
	// Openings take turns, so that a large set leaves room for the others.
	choices := make([][]Packet, len(openings))
	harmless := m.harmless()
	longest := 0
	for i, o := range openings {
		choices[i] = m.choose(o.traffic, harmless, limit+1)
		longest = max(longest, len(choices[i]))
		if len(choices[i]) > 0 {
			plan.Unknowns = append(plan.Unknowns, o.unknowns...)
		}
		if len(choices[i]) > 0 && (m.eludesProbes(o, choices[i], w.doubtfulDrops) || m.lacksSourceFor(listing, o)) {
			plan.leaveUntried(o)
		}
		if slices.ContainsFunc(o.unknowns, testsTheSender) {
			plan.ForSomeSenders = append(plan.ForSomeSenders, choices[i]...)
		}
	}
	slices.Sort(plan.Unknowns)
	plan.Unknowns = slices.Compact(plan.Unknowns)
	taken := map[Packet]bool{}
	for turn := range longest {
		for i, packets := range choices {
			switch {
			case turn >= len(packets) || taken[packets[turn]]:
			case len(plan.Probes) < limit:
				taken[packets[turn]] = true
				plan.Probes = append(plan.Probes, Probe{packets[turn], openings[i].rules})
			case turn == 0:
				plan.leaveUntried(openings[i])
			default:
				plan.Sampled = true
			}
		}
	}
	return plan, nil
}

func (p *Plan) leaveUntried(o opening) {
	p.Untried++
	p.UntriedRules = append(p.UntriedRules, o.rules...)
}

// TestsConnections reports whether the rules treat a flow differently once it has been answered.
func (p Plan) TestsConnections() bool { return slices.ContainsFunc(p.Unknowns, testsConnectionState) }

// leadsToOtherServers is never true of the ports of DNS and the web, which ordinary programs use as well.
func (m Machine) leadsToOtherServers(o opening) bool {
	return !slices.ContainsFunc(o.traffic[destination], span.isNetwork) && slices.ContainsFunc(m.Tunnels, func(own Flow) bool {
		port := uint64(own.Server.Port())
		isOwnService := slices.Equal(o.traffic[protocol], oneOf(uint64(own.Protocol))) && slices.Equal(o.traffic[destinationPort], oneOf(port))
		isOwnServer := familyOf(own.Server.Addr()) == int(o.traffic[family][0].first.low) &&
			slices.Equal(o.traffic[destination], values{{addressNumber(own.Server.Addr()), addressNumber(own.Server.Addr())}})
		return isOwnService && !isOwnServer && !slices.Contains([]uint64{53, 80, 443}, port)
	})
}

// IsOnInternet reports whether a plan takes an address for one beyond the local network.
func IsOnInternet(addr netip.Addr) bool {
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	return slices.ContainsFunc(internet, holds) && !slices.ContainsFunc(local, holds)
}

// LocalRanges returns the IPv4 ranges that IsOnInternet leaves out, and the usual ones of IPv6.
func LocalRanges() []netip.Prefix {
	return slices.Concat(local, parsePrefixes("fc00::/7 fe80::/10 ff00::/8"))
}

// Controls returns a probe of each common protocol for each target. They show that sending and capturing work.
func Controls(targets []netip.Addr) (packets []Packet) {
	m := Machine{Targets: targets, StopAtRouter: true}
	for _, t := range m.candidates() {
		packets = append(packets, m.packets(t, len(usualProtocols(4)))...)
	}
	return packets
}

// Documentation and benchmarking ranges count as the internet, since people write rules with them to stand for it.
var (
	internet = parsePrefixes("0.0.0.0/0 2000::/3 64:ff9b::/96 64:ff9b:1::/48")
	local    = parsePrefixes("0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 224.0.0.0/3")
)

func parsePrefixes(text string) (prefixes []netip.Prefix) {
	for word := range strings.FieldsSeq(text) {
		prefixes = append(prefixes, netip.MustParsePrefix(word))
	}
	return prefixes
}

func addressesOf(version int, prefixes []netip.Prefix) values {
	var spans []span
	for _, prefix := range prefixes {
		if familyOf(prefix.Addr()) == version {
			spans = append(spans, prefixSpan(prefix))
		}
	}
	return union(spans)
}

// candidates returns all that a program can send to the internet, for each family.
func (m Machine) candidates() []traffic { return []traffic{m.sendable(4), m.sendable(6)} }

func (m Machine) sendable(version int) traffic {
	// These are extension headers of IPv6, and carry nothing by themselves.
	extensions := oneOf(43, 44, 59, 60)
	// A VPN's daemon may be let out under a system account of its own, so only root and ordinary users are tried as a rule.
	users := slices.Concat(oneOf(0), between(firstOrdinaryUser, lastOrdinaryUser))
	if m.AnySender {
		users = between(0, 1<<32-1)
	}
	return traffic{
		user:            users,
		family:          oneOf(uint64(version)),
		protocol:        between(1, 254).intersect(extensions.complement()),
		destination:     addressesOf(version, internet).intersect(addressesOf(version, slices.Concat(local, m.Local)).complement()),
		destinationPort: between(1, 65535),
		sourcePort:      between(1, 65535),
		icmpType:        between(0, 255),
		icmpCode:        between(0, 255),
		dscp:            between(0, 63),
		hopLimit:        between(1, 255),
	}
}

// harmless returns what every kill switch may let out: the tunnel, and what only the system itself sends to keep a link working.
func (m Machine) harmless() []traffic {
	ipv4 := oneOf(4)
	ipv6 := oneOf(6)
	dhcp4 := oneOf(67, 68)
	dhcp6 := oneOf(546, 547)
	// ICMP errors and echo replies answer only someone who has reached the real address already.
	answers4 := oneOf(0, 3, 11, 12)
	answers6 := oneOf(1, 2, 3, 4, 129)
	neighboursAndMulticast := oneOf(130, 131, 132, 133, 134, 135, 136, 137, 141, 142, 143, 148, 149, 151, 152, 153)
	all := []traffic{
		{family: ipv4, protocol: oneOf(UDP), sourcePort: dhcp4, destinationPort: dhcp4},
		{family: ipv6, protocol: oneOf(UDP), sourcePort: dhcp6, destinationPort: dhcp6},
		{family: ipv4, protocol: oneOf(ICMP), icmpType: answers4},
		{family: ipv4, protocol: oneOf(ICMP), icmpType: oneOf(9, 10)}, // router discovery
		{family: ipv6, protocol: oneOf(ICMPv6), icmpType: answers6},
		{family: ipv6, protocol: oneOf(ICMPv6), icmpType: neighboursAndMulticast},
		{protocol: oneOf(igmp)},
		// A rule for both families names these by accident. Nothing sends them.
		{family: ipv4, protocol: oneOf(ICMPv6)},
		{family: ipv6, protocol: oneOf(ICMP)},
		{family: ipv4, protocol: oneOf(UDP), sourcePort: dhcp6, destinationPort: dhcp6},
		{family: ipv6, protocol: oneOf(UDP), sourcePort: dhcp4, destinationPort: dhcp4},
	}
	for _, tunnel := range m.Tunnels {
		service := traffic{protocol: oneOf(uint64(tunnel.Protocol)), destinationPort: oneOf(uint64(tunnel.Server.Port()))}
		all = append(all, both(towardsAddress(tunnel.Server.Addr()), []traffic{service})...)
	}
	return all
}

// choose returns packets that stand for some traffic. It cuts out what is harmless only if it has to, as each piece costs probes.
func (m Machine) choose(t traffic, harmless []traffic, limit int) []Packet {
	packets := m.packets(t, limit)
	isHarmless := func(p Packet) bool { return len(both(harmless, []traffic{p.traffic()})) > 0 }
	if !slices.ContainsFunc(packets, isHarmless) {
		return packets
	}
	packets = nil
	for _, piece := range without([]traffic{t}, harmless) {
		packets = append(packets, m.packets(piece, limit)...)
	}
	return packets
}

func (p Packet) traffic() traffic {
	t := towardsAddress(p.Destination)[0]
	t[protocol] = oneOf(uint64(p.Protocol))
	t[destinationPort] = oneOf(uint64(p.Port))
	t[sourcePort] = oneOf(uint64(p.SourcePort))
	t[icmpType] = oneOf(uint64(p.Type))
	t[icmpCode] = oneOf(uint64(p.Code))
	return t
}

func usualProtocols(version int) []number {
	if version == 4 {
		return []number{small(UDP), small(TCP), small(ICMP), small(gre)}
	}
	return []number{small(UDP), small(TCP), small(ICMPv6), small(gre)}
}

// packets has each chosen value of each field once for each protocol. Other combinations would meet the same rules.
func (m Machine) packets(t traffic, limit int) (packets []Packet) {
	version := int(t[family][0].first.low)
	whole := m.sendable(version)
	pick := func(f field, usual ...number) []number { return representatives(t[f], whole[f], usual, limit) }
	var targets []number
	for _, target := range m.Targets {
		if familyOf(target) == version {
			targets = append(targets, addressNumber(target))
		}
	}
	echo := small(echoRequest4)
	if version == 6 {
		echo = small(echoRequest6)
	}
	destinations := pick(destination, targets...)
	ports := pick(destinationPort, small(UsualPort))
	sourcePorts := pick(sourcePort, small(UsualSourcePort))
	types := pick(icmpType, echo)
	codes := pick(icmpCode, small(0))
	classes := pick(dscp, small(0))
	hopLimits := pick(hopLimit, small(usualHopLimit))
	users := pick(user, small(0))
	if m.StopAtRouter {
		hopLimits = []number{small(1)}
	}
	for _, chosen := range pick(protocol, usualProtocols(version)...) {
		p := Packet{Protocol: uint8(chosen.low)}
		count := max(len(ports), len(sourcePorts))
		if p.isICMP() {
			count = max(len(types), len(codes))
		}
		for i := range max(count, len(destinations), len(classes), len(hopLimits), len(users)) {
			at := func(choices []number) uint64 { return choices[i%len(choices)].low }
			p.Destination = destinations[i%len(destinations)].address(version)
			p.DSCP = uint8(at(classes))
			p.HopLimit = uint8(at(hopLimits))
			p.User = uint32(at(users))
			if p.isICMP() {
				p.Type = uint8(at(types))
				p.Code = uint8(at(codes))
			} else {
				p.Port = uint16(at(ports))
				p.SourcePort = uint16(at(sourcePorts))
			}
			packets = append(packets, p)
		}
	}
	return packets
}

// representatives returns the usual values that a set holds. Unless the set is of the kind "anything but",
// it adds each member, and both ends of each range.
func representatives(set, whole values, usual []number, limit int) (chosen []number) {
	for _, value := range usual {
		if set.has(value) {
			chosen = append(chosen, value)
		}
	}
	if len(chosen) > 0 && set.has(whole[0].first) && set.has(whole[len(whole)-1].last) {
		return chosen
	}
	for _, s := range set[:min(len(set), limit)] {
		for _, end := range slices.Compact([]number{s.first, s.last}) {
			if !slices.Contains(usual, end) {
				chosen = append(chosen, end)
			}
		}
	}
	return chosen
}
