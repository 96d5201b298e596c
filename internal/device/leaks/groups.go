package leaks

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/device/sender"
	"dyetrace/internal/terminal"
)

const (
	mostGroups       = 64
	mostDestinations = 1000
	mostNames        = 5
	// groupLife is how long a sender must be quiet before its next packet is a new leak.
	groupLife = time.Minute
)

// reportPauses are the waits before each event of one leak. The first lets a burst, and the name in it, arrive. The last one repeats.
var reportPauses = []time.Duration{400 * time.Millisecond, 5 * time.Second, time.Minute}

// groups gathers leaked packets into events. The zero value is ready.
type groups struct {
	byKey map[groupKey]*group
	names nameReader
}

// groupKey leaves out the process's id, so that a program which is started again and again is one leak.
type groupKey struct {
	from          sender.Sender
	link          string
	isIPv6, isDNS bool
}

type group struct {
	lastPacket time.Time
	reports    int
	total      int64

	// These describe the packets that have not been reported yet. The leak is nil if there are none.
	leak         *Leak
	from         sender.Sender
	began, due   time.Time
	destinations map[netip.AddrPort]bool
}

func (g *groups) add(p packet, link string, from sender.Sender, now time.Time) {
	key := groupKey{from, link, p.Destination.Addr().Is6(), p.isToDNSPort()}
	key.from.PID, key.from.IsMarked = 0, false
	if g.byKey[key] == nil && len(g.byKey) >= mostGroups {
		from = sender.Sender{}
		key = groupKey{link: link}
	}
	if g.byKey == nil {
		g.byKey = map[groupKey]*group{}
	}
	if g.byKey[key] == nil {
		g.byKey[key] = &group{}
	}
	current := g.byKey[key]
	if current.leak == nil {
		current.begin(p, link, from, now)
	}
	current.lastPacket = now
	leak := current.leak
	leak.Packets++
	if len(current.destinations) < mostDestinations {
		current.destinations[p.Destination] = true
	}
	if len(leak.Names) < mostNames {
		name := g.names.read(p, now)
		if name != "" && !slices.Contains(leak.Names, name) {
			leak.Names = append(leak.Names, name)
		}
	}
}

func (g *group) begin(p packet, link string, from sender.Sender, now time.Time) {
	g.leak = &Leak{
		Interface: link, Protocol: p.protocolName(), Destination: p.Destination, Continued: g.reports > 0,
		ForwardedFor: from.ForwardedFor, Container: from.Container,
	}
	if from.HasUser {
		g.leak.UID = &from.User
	}
	if from.Program != "" {
		g.leak.Process = &Process{Name: from.Program, PID: from.PID, UID: from.User}
	}
	g.from, g.began, g.destinations = from, p.Time, map[netip.AddrPort]bool{}
	earliest := now.Add(reportPauses[0])
	if g.due.Before(earliest) {
		g.due = earliest
	}
}

// nextDue returns when the next event is due, or the limit if none is due before that.
func (g *groups) nextDue(limit time.Time) time.Time {
	for _, each := range g.byKey {
		if each.leak != nil && each.due.Before(limit) {
			limit = each.due
		}
	}
	return limit
}

// takeDue returns the events whose time has come, oldest first.
func (g *groups) takeDue(now time.Time) (events []Event) {
	for _, each := range g.byKey {
		if each.leak != nil && !each.due.After(now) {
			events = append(events, each.takeEvent(now))
		}
	}
	maps.DeleteFunc(g.byKey, func(_ groupKey, each *group) bool { return each.leak == nil && now.Sub(each.lastPacket) > groupLife })
	g.names.forgetIfIdle(now)
	slices.SortFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events
}

// takeAll returns every event that is still waiting.
func (g *groups) takeAll(now time.Time) []Event { return g.takeDue(now.Add(slices.Max(reportPauses))) }

func (g *group) takeEvent(now time.Time) Event {
	leak := g.leak
	g.total += leak.Packets
	leak.TotalPackets, leak.Destinations = g.total, len(g.destinations)
	g.reports++
	g.due = now.Add(reportPauses[min(g.reports, len(reportPauses)-1)])
	g.leak, g.destinations = nil, nil
	return Event{Time: g.began, Kind: KindLeak, Text: describeLeak(leak, g.from), Leak: leak}
}

func describeLeak(leak *Leak, from sender.Sender) string {
	amount := fmt.Sprint(leak.Packets, " ")
	if leak.Continued {
		amount += "more "
	}
	if leak.Protocol == "icmp" {
		amount += "ICMP "
	}
	amount += "packet"
	if leak.Packets > 1 {
		amount += "s"
	}
	where := leak.Destination.String()
	if leak.Destination.Port() == 0 {
		where = leak.Destination.Addr().String()
	}
	others := leak.Destinations - 1
	switch {
	case leak.Destinations >= mostDestinations:
		where += fmt.Sprintf(" and at least %d other places", others)
	case others > 1:
		where += fmt.Sprintf(" and %d other places", others)
	case others == 1:
		where += " and one other place"
	}
	text := fmt.Sprintf("%s sent %s to %s by %s", from, amount, where, leak.Interface)
	if len(leak.Names) > 0 {
		text += ", asking for " + terminal.List(leak.Names)
	}
	return text + "."
}
