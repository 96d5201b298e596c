package firewall

import (
	"net/netip"
	"slices"
	"strings"
)

// This file says what rules give away about the machine that they were written for.

// Interfaces returns the names that the rules test, each once. A pattern ends in "*".
func (l Listing) Interfaces() (names []string, err error) {
	ruleset, err := l.ruleset()
	if err != nil {
		return nil, err
	}
	add := func(value any) {
		name, isName := value.(string)
		if isName && name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, listed := range ruleset.chains {
		for _, device := range asList(listed.Dev) {
			add(device)
		}
	}
	for _, listed := range ruleset.rules {
		if ruleset.fromIptables[listed.table()] {
			continue
		}
		reader := nftReader{ruleset: ruleset, table: listed.table()}
		for _, statement := range listed.statements() {
			for _, value := range reader.interfacesIn(statement) {
				add(value)
			}
		}
	}
	for _, saved := range l.Iptables {
		words := savedWord.FindAllString(saved.Text, -1)
		for i := 1; i < len(words); i++ {
			if words[i-1] == "-o" || words[i-1] == "-i" {
				add(strings.Replace(words[i], "+", "*", 1))
			}
		}
	}
	return names, nil
}

func (n nftReader) interfacesIn(statement any) (names []any) {
	kind, body := onlyEntry(statement)
	left := member(body, "left")
	right := member(body, "right")
	if kind == "vmap" {
		left = member(body, "key")
		right = member(body, "data")
	}
	for i, part := range operands(left) {
		if !slices.Contains([]string{"meta oifname", "meta oif", "meta iifname", "meta iif"}, readOperand(part).name) {
			continue
		}
		for _, element := range n.elements(right) {
			values := operands(keyOf(element))
			if i < len(values) {
				names = append(names, values[i])
			}
		}
	}
	return names
}

// Openness is higher for a link on which the rules stop less of ordinary traffic. Only its order among links has a meaning.
func (l Listing) Openness(link string, to netip.Addr) (score int) {
	const perUser = 1000
	hooked, _ := l.hookedChains(wayOut{uplink: link}) // Rules that cannot be read are as open on every link.
	for _, sender := range append(l.OrdinaryUsers(), 0) {
		packet := NewPacket(UDP, netip.AddrPortFrom(to, UsualPort)).traffic()
		packet[user] = oneOf(uint64(sender))
		var w walker
		openings, _ := w.findAccepted(hooked, []traffic{packet})
		isCertain := func(o opening) bool {
			return !slices.ContainsFunc(o.unknowns, func(test string) bool { return !TestsTheUser(test) })
		}
		if slices.ContainsFunc(openings, isCertain) {
			score += perUser - len(w.doubtfulDrops)
		}
	}
	return score
}

// LetsOutMore reports whether the machine may send something to the internet by a link that it may send by none of some others.
func (l Listing) LetsOutMore(link string, others []string) bool {
	var m Machine
	var elsewhere []opening
	for _, other := range others {
		openings, _ := l.accepted(other, m.candidates()) // A plan reports rules that cannot be followed.
		elsewhere = append(elsewhere, openings...)
	}
	openings, _ := l.accepted(link, m.candidates())
	return slices.ContainsFunc(openings, func(o opening) bool {
		rest := without([]traffic{o.traffic}, m.harmless())
		for _, other := range elsewhere {
			hasMoreTests := slices.ContainsFunc(other.unknowns, func(test string) bool { return !slices.Contains(o.unknowns, test) })
			if !hasMoreTests {
				rest = without(rest, []traffic{other.traffic})
			}
		}
		return len(rest) > 0
	})
}

// ForwardedOpenings counts the ways in which what comes in by one link may be passed on to the internet by an uplink.
func (l Listing) ForwardedOpenings(from, uplink string) int {
	var m Machine
	hooked, _ := l.hookedChains(wayOut{uplink, true, from}) // A plan reports rules that cannot be followed.
	openings, _ := new(walker).findAccepted(hooked, m.candidates())
	return len(slices.DeleteFunc(openings, func(o opening) bool { return len(without([]traffic{o.traffic}, m.harmless())) == 0 }))
}

// Service is UDP or TCP that the rules let out to the internet from any port.
type Service struct {
	// Host is zero if any will do, and so is Port.
	Host     netip.Addr
	Protocol uint8
	Port     uint16
}

// Services returns what a VPN client could connect to by a link. A range of hosts or ports is given by its ends.
// Of what may go anywhere it leaves out IPv6, which many rules forget, and what must have been answered first.
func (l Listing) Services(link string) (services []Service, err error) {
	const most = 2000
	var m Machine
	openings, err := l.accepted(link, m.candidates())
	for _, o := range openings {
		version := int(o.traffic[family][0].first.low)
		whole := m.sendable(version)
		isAny := func(f field) bool { return len(whole[f].intersect(o.traffic[f].complement())) == 0 }
		hosts := []netip.Addr{{}}
		if !slices.ContainsFunc(o.traffic[destination], span.isNetwork) {
			hosts = nil
			for _, end := range representatives(o.traffic[destination], whole[destination], nil, most) {
				hosts = append(hosts, end.address(version))
			}
		} else if version == 6 || slices.ContainsFunc(o.unknowns, testsConnectionState) && isAny(destinationPort) {
			continue
		}
		ports := []number{small(0)}
		if !isAny(destinationPort) {
			ports = representatives(o.traffic[destinationPort], whole[destinationPort], nil, most)
		}
		for _, carrier := range []uint8{UDP, TCP} {
			if !isAny(sourcePort) || !o.traffic[protocol].has(small(uint64(carrier))) {
				continue
			}
			for _, host := range hosts {
				for _, port := range ports[:min(len(ports), max(0, most-len(services)))] {
					services = append(services, Service{host, carrier, uint16(port.low)})
				}
			}
		}
	}
	return services, err
}

// isNetwork is true of more addresses than a list of servers would have in a row.
func (s span) isNetwork() bool {
	const largestList = 256
	return s.first.high != s.last.high || s.last.low-s.first.low >= largestList
}

// accepted returns the part of some traffic that the machine may send by a link, without any rule rewriting it.
func (l Listing) accepted(link string, candidates []traffic) ([]opening, error) {
	hooked, err := l.hookedChains(wayOut{uplink: link})
	if err != nil {
		return nil, err
	}
	return new(walker).findAccepted(hooked, candidates)
}

// HomeNetworks returns the private /24 networks that a rule lets the machine reach by a link, and then those that rules test
// as a source. A wider range is given by its first.
func (l Listing) HomeNetworks(link string) (networks []netip.Prefix) {
	const hostsInOne = 256
	for _, private := range parsePrefixes("192.168.0.0/16 172.16.0.0/12 10.0.0.0/8") {
		openings, _ := l.accepted(link, towards(private)) // Rules that cannot be read name no network.
		for _, o := range openings {
			for _, s := range o.traffic[destination] {
				isWholeRange := s == prefixSpan(private)
				if len(o.rules) > 0 && !isWholeRange && s.first.low%hostsInOne == 0 && s.last.low-s.first.low >= hostsInOne-1 {
					networks = append(networks, netip.PrefixFrom(s.first.address(4), 24))
				}
			}
		}
	}
	return append(networks, l.sourceNetworks()...)
}

// BlocksNeighbourDiscovery reports whether the machine cannot ask for its IPv6 router by a link, and so has no IPv6 there.
func (l Listing) BlocksNeighbourDiscovery(link string) bool {
	const solicitation = 135
	question := Packet{Protocol: ICMPv6, Destination: netip.MustParseAddr("ff02::1:ff00:1"), Type: solicitation}
	openings, err := l.accepted(link, []traffic{question.traffic()})
	return err == nil && len(openings) == 0
}

// Tables returns those of nftables, each as in "inet filter".
func (l Listing) Tables() (names []string) {
	for _, block := range nftTableBlock.FindAllStringSubmatch(l.NftText, -1) {
		names = append(names, block[1]+" "+block[2])
	}
	return names
}
