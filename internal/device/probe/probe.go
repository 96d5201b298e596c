// Package probe sends marked packets from this machine, and reports which link each one left by.
//
// It sends what it is given. On a real network the caller gives each probe a hop limit of 1, so that the first router discards it.
package probe

import (
	"bytes"
	"net/netip"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
)

// Probe is a packet, and who sends it how.
type Probe struct {
	firewall.Packet
	firewall.Origin
	// Cgroup is the folder of the cgroup to send from, or empty.
	Cgroup string
	// Established is set if the packet belongs to a flow that has been answered.
	Established bool
	// Optional lets a sender skip it once several others of its kind have left by an uplink. More would prove nothing new.
	Optional bool
}

// Question is what to ask the routes about the probe.
func (p Probe) Question() network.Question {
	return network.Question{
		Destination: p.Destination,
		Source:      p.Source,
		Device:      p.Device,
		User:        p.User,
		Mark:        p.Mark,
		Protocol:    p.Protocol,
		TOS:         p.DSCP << 2,
		Port:        p.Port,
		SourcePort:  p.SourcePort,
	}
}

// Fate is what became of a probe. Of two sightings of one probe, the later fate in this list counts.
type Fate int

const (
	// Untried is a probe that could not be sent, for a reason that has nothing to do with routes or rules.
	Untried Fate = iota
	// Skipped is an optional probe that was not needed.
	Skipped
	// Vanished is a probe that the system took without complaint, and that was seen on no link.
	Vanished
	// Stopped is a probe that had no route, or that the firewall refused.
	Stopped
	// Local is a probe that went to this machine itself, or to one of its containers.
	Local
	// Tunnelled is a probe that went into a tunnel.
	Tunnelled
	// Escaped is a probe that left the machine outside any tunnel.
	Escaped
)

// Result is a probe with its fate.
type Result struct {
	Probe
	Fate Fate
	// Link is the one that it left by, and From the source address that it had there.
	Link string
	From netip.Addr
	// Routed is the link that the routes chose before the firewall had its say. It is empty if there was no route.
	Routed string
	// Route is filled in for a probe that escaped.
	Route network.Route
	// Readable is set if a tunnel carried it out without encrypting it.
	Readable bool
	// Problem says why a probe was untried.
	Problem string
}

// IsDoubtful reports whether nothing is known of where the probe would have gone.
func (r Result) IsDoubtful() bool { return r.Fate == Untried || r.Fate == Vanished }

// AllUntried returns the results of probes that were not sent.
func AllUntried(probes []Probe, problem string) (results []Result) {
	for _, p := range probes {
		results = append(results, Result{Probe: p, Problem: problem})
	}
	return results
}

// Sender returns one result for each probe, in their order.
type Sender interface {
	Send(probes []Probe) []Result
}

// FateOn says what it means that a probe left by a link.
func FateOn(link network.Link) Fate {
	switch {
	case link.Role == network.RoleTunnel:
		return Tunnelled
	case link.Role == network.RoleSink:
		return Stopped
	case link.Role == network.RoleLoopback, link.Role == network.RoleInner && link.IsVirtual():
		return Local
	}
	return Escaped
}

// goesNoFurther reports whether a probe for the internet has an IPv6 source that no router passes on.
func goesNoFurther(source, destination netip.Addr) bool {
	return source.Is6() && source.IsLinkLocalUnicast() && firewall.IsOnInternet(destination)
}

// mostEscapes is how many optional probes of one kind may leave by an uplink.
const mostEscapes = 12

// allowance counts the probes of each kind that were sent toward an uplink.
type allowance map[Probe]int

func kindOf(p Probe) Probe {
	family := netip.IPv6Unspecified()
	if p.Destination.Is4() {
		family = netip.IPv4Unspecified()
	}
	return Probe{Packet: firewall.Packet{Destination: family, User: p.User}, Origin: p.Origin, Cgroup: p.Cgroup}
}

func (a allowance) isSpent(p Probe) bool { return p.Optional && a[kindOf(p)] >= mostEscapes }

func (a allowance) spend(p Probe) { a[kindOf(p)]++ }

// IsProbe reports whether an IP packet holds the beginning of a probe.
func IsProbe(packet []byte) bool {
	return bytes.Contains(packet, slices.Concat(dnsAnswerHeader, []byte("dyetrace")))
}

// dnsAnswerHeader begins every probe. A name server ignores a packet that calls itself an answer, so a router has nothing to pass on.
var dnsAnswerHeader = []byte{0, 0, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0}
