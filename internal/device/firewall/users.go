package firewall

import (
	"net/netip"
	"slices"
)

// The accounts of people, and not of the system, have numbers in this range.
const (
	firstOrdinaryUser = 1000
	lastOrdinaryUser  = 60000
)

// OrdinaryUsers returns the first few that the rules name, and last of all one that they do not name.
func (l Listing) OrdinaryUsers() (users []uint32) {
	const mostNamed = 3
	senders, _ := l.Senders() // Rules that cannot be read name nobody.
	for _, named := range senders.Users {
		if named >= firstOrdinaryUser && named <= lastOrdinaryUser && !slices.Contains(users, named) && len(users) < mostNamed {
			users = append(users, named)
		}
	}
	stranger := uint32(firstOrdinaryUser)
	for slices.Contains(senders.Users, stranger) {
		stranger++
	}
	return append(users, stranger)
}

// PlainPacket returns UDP to a target that no rule is likely to single out.
func (m Machine) PlainPacket(target netip.Addr) Packet {
	packet := NewPacket(UDP, netip.AddrPortFrom(target, UsualPort))
	if !m.StopAtRouter {
		packet.HopLimit = usualHopLimit
	}
	return packet
}

// IsPlain reports whether a packet is like those of PlainPacket.
func (p Packet) IsPlain() bool {
	return p.Protocol == UDP && p.Port == UsualPort && p.SourcePort == UsualSourcePort && p.DSCP == 0
}

// Twins returns a plain packet to each target, and the first of some probes, from root and from each of the users.
// Packets that differ only in their sender show whom the rules and the routes let out.
func (m Machine) Twins(probes []Probe, users []uint32) (twins []Probe) {
	const mostCopied = 40
	var packets []Packet
	for _, target := range m.Targets {
		packets = append(packets, m.PlainPacket(target))
	}
	for _, probe := range probes[:min(len(probes), mostCopied)] {
		packets = append(packets, probe.Packet)
	}
	for _, packet := range packets {
		for _, sender := range slices.Concat([]uint32{0}, users) {
			packet.User = sender
			twins = append(twins, Probe{Packet: packet})
		}
	}
	return twins
}
