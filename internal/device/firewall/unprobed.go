package firewall

import (
	"slices"
	"strings"
)

// This file finds the openings that no probe can stand for. If their probes stay in, that proves nothing.

// contentTests begin the names of unknowns that a probe cannot be made to fit: the rest of a header, the size, the time, and the group.
var contentTests = []string{
	"ip ", "ip6 ", "udp ", "tcp ", "sctp ", "icmp ", "icmpv6 ", "meta length", "meta time", "meta day", "meta hour", "meta skgid",
	"--length", "--tcp-", "--string", "--hex-string", "--time", "--date", "--weekdays", "--gid-owner",
}

func testsContent(unknown string) bool {
	if strings.HasSuffix(unknown, " saddr") {
		return false // A probe has the machine's real source address.
	}
	return slices.ContainsFunc(contentTests, func(start string) bool { return strings.HasPrefix(unknown, start) })
}

func testsConnectionState(unknown string) bool {
	return slices.Contains([]string{"ct state", "--ctstate", "--state"}, unknown)
}

// eludesProbes reports whether real traffic may get through an opening that its probes do not get through.
func (m Machine) eludesProbes(o opening, probes []Packet, doubtfulDrops []string) bool {
	if m.AnySender {
		o.unknowns = slices.DeleteFunc(slices.Clone(o.unknowns), testsTheSender)
	}
	if slices.ContainsFunc(o.unknowns, isOpaque) || slices.ContainsFunc(o.unknowns, testsContent) {
		return true
	}
	// A probe opens no connection. The only established flows that a caller is expected to hold are UDP ones to any port.
	isAnyUDP := func(p Packet) bool {
		return !m.HoldsNoFlows && p.Protocol == UDP && p.Port == UsualPort && p.SourcePort == UsualSourcePort
	}
	// Rules often name the state beside the VPN's server, whose address is not always known in advance.
	hosts := o.traffic[destination]
	leadsToOneHost := len(hosts) == 1 && hosts[0].first == hosts[0].last
	if slices.ContainsFunc(o.unknowns, testsConnectionState) && !leadsToOneHost && !slices.ContainsFunc(probes, isAnyUDP) {
		return true
	}
	// Connection tracking takes the probes of these protocols for invalid, since they hold only the ports.
	isSketch := func(p Packet) bool { return slices.Contains([]uint8{SCTP, DCCP, UDPLite}, p.Protocol) }
	testsState := slices.ContainsFunc(slices.Concat(o.unknowns, doubtfulDrops), testsConnectionState)
	return testsState && slices.ContainsFunc(probes, isSketch)
}

// openingsOfSystemAccounts returns the tests of the user in each opening that is made for such an account. None is probed, since the
// account may be that of the VPN's own daemon. It may as well be that of the system's resolver.
func (m Machine) openingsOfSystemAccounts(hooked []*chain) (tests []string, err error) {
	candidates := m.candidates()
	for i := range candidates {
		candidates[i][user] = between(0, 1<<32-1).intersect(candidates[i][user].complement())
	}
	openings, err := new(walker).findOpenings(hooked, candidates)
	for _, o := range openings {
		test := slices.IndexFunc(o.unknowns, TestsTheUser)
		if test >= 0 && len(m.choose(o.traffic, m.harmless(), 1)) > 0 {
			tests = append(tests, o.unknowns[test])
		}
	}
	return tests, err
}
