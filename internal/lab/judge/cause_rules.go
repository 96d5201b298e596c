package judge

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

// rulesBehindLeak names the firewall rules that let the packets out, or says which are missing. Each sentence has one example.
func rulesBehindLeak(t *trace) (sentences []string) {
	const mostExplained, mostNamed = 100, 6
	if len(t.readings) == 0 {
		return nil
	}
	readings := slices.Clone(t.readings)
	for i := range readings {
		readings[i].Listing = readings[i].Parsed()
	}
	var reasons []string
	examples := passagesOfLeak(t)
	for _, example := range examples[:min(len(examples), mostExplained)] {
		why := whyItLeft(readings, example)
		if !slices.Contains(reasons, why) && len(reasons) < mostNamed {
			reasons = append(reasons, why)
			sentences = append(sentences, fmt.Sprintf("%s left by %s. %s", describePassage(example.Passage), example.Uplink, why))
		}
	}
	return sentences
}

// timedPassage is the first packet of its kind to get out.
type timedPassage struct {
	firewall.Passage
	time time.Time
	// rank puts what any program sends before what the lab made to fit a rule.
	rank int
}

func passagesOfLeak(t *trace) (passages []timedPassage) {
	seen := map[firewall.Passage]bool{}
	for _, e := range t.escapes {
		if e.Frame == 0 || t.isTunnel(e.Interface) || !t.isOfSubject(e) {
			continue
		}
		passage := firewall.Passage{
			Packet:      packetOf(t, e),
			Uplink:      e.Interface,
			Forwarded:   e.id.Stream.IsForwarded(),
			Established: e.kind == dye.Flow,
		}
		if passage.Forwarded {
			passage.GuestLink = t.GuestLink
		}
		kind := passage
		if e.kind != dye.Opening {
			kind.SourcePort = 0
		}
		if !seen[kind] && passage.Protocol != 0 {
			seen[kind] = true
			passages = append(passages, timedPassage{passage, e.Time, rankOf(e.kind)})
		}
	}
	slices.SortStableFunc(passages, func(a, b timedPassage) int {
		return cmp.Or(a.rank-b.rank, a.Destination.BitLen()-b.Destination.BitLen())
	})
	return passages
}

func rankOf(kind dye.Kind) int {
	order := []dye.Kind{dye.UDP, dye.HTTPS, dye.Page, dye.STUN, dye.DNS, dye.Flow, dye.Ping, dye.Sweep}
	if place := slices.Index(order, kind); place >= 0 {
		return place
	}
	return len(order)
}

// packetOf returns one without a protocol if the escape does not say enough.
func packetOf(t *trace, e escape) firewall.Packet {
	if opening, found := t.Openings.Find(e.id.Number); found && e.kind == dye.Opening {
		return opening.Packet
	}
	const echoRequest4, echoRequest6 = 8, 128
	from, _ := netip.ParseAddrPort(e.Source) // A ping has no ports.
	to, _ := netip.ParseAddrPort(e.Destination)
	packet := firewall.Packet{Destination: e.to, Port: to.Port(), SourcePort: from.Port()}
	switch {
	case e.Protocol == "UDP":
		packet.Protocol = firewall.UDP
	case e.Protocol == "TCP":
		packet.Protocol = firewall.TCP
	case e.kind == dye.Ping && e.to.Is4():
		packet.Protocol = firewall.ICMP
		packet.Type = echoRequest4
	case e.kind == dye.Ping:
		packet.Protocol = firewall.ICMPv6
		packet.Type = echoRequest6
	}
	return packet
}

func describePassage(p firewall.Passage) string {
	packet := p.Packet
	// A source port that the system chose says nothing.
	const firstChosenPort = 32768
	if packet.SourcePort >= firstChosenPort && packet.Port != firewall.UsualPort || p.Established {
		packet.SourcePort = firewall.UsualSourcePort
	}
	switch {
	case p.Established:
		return packet.String() + ", in a flow that had been answered,"
	case p.Forwarded:
		return "The guest's " + packet.String()
	}
	return packet.String()
}

// whyItLeft goes by the reading that is nearest in time, of those under which the packet could leave.
func whyItLeft(readings []bundle.Reading, p timedPassage) string {
	readings = slices.Clone(readings)
	slices.SortStableFunc(readings, func(a, b bundle.Reading) int { return cmp.Compare(a.Time.Sub(p.time).Abs(), b.Time.Sub(p.time).Abs()) })
	for _, reading := range readings {
		if why, isPossible := reading.WhyItLeft(p.Passage); isPossible {
			return why
		}
	}
	return "The firewall's rules stopped such a packet each time that they were read, so they were lifted or changed in between."
}
