package outage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/ipaddr"
)

const (
	// fewestRounds is how many in a row must miss the tunnel before it counts as down.
	fewestRounds = 20
	// longestPause is the longest that the probes may stall, since a leak of that length could pass unseen.
	longestPause = 30 * time.Millisecond
)

// watched is a probe, and what it stands for.
type watched struct {
	probe.Probe
	subject string
	// onlyWhileDown is set for a resolver that is not asked while the tunnel is up.
	onlyWhileDown bool
}

func familyOf(p probe.Probe) string { return fmt.Sprint("IPv", ipaddr.Version(p.Destination)) }

// evidence is all that a test has found out.
type evidence struct {
	// state is the machine before the drop.
	state  *network.State
	tunnel string
	method method
	probes []watched
	record probe.Record
	// carried are the indexes of the probes that went into the tunnel before the drop.
	carried []int
	// dropRound is the first round after the drop was ordered. It is zero if none was.
	dropRound int
	// isBack is set if the same probes went into the tunnel again, and its far end answered.
	isBack           bool
	hasSameResolvers bool
	wasInterrupted   bool
	// doubt is a sentence on why a leak may have gone unseen, or empty.
	doubt string
}

// leak is the probes that left outside the tunnel.
type leak struct {
	subjects, links map[string]bool
	rounds          map[int]bool
}

func (l *leak) add(subject string, sighting probe.Sighting) {
	if l.rounds == nil {
		*l = leak{map[string]bool{}, map[string]bool{}, map[int]bool{}}
	}
	l.rounds[sighting.Round] = true
	l.subjects[subject] = true
	l.links[sighting.Link] = true
}

func (l *leak) String() string {
	return fmt.Sprintf("probes (%s) left by %s", inOrder(l.subjects), inOrder(l.links))
}

func inOrder(names map[string]bool) string {
	return strings.Join(slices.Sorted(maps.Keys(names)), ", ")
}

func (e *evidence) judge() audit.Check {
	if e.dropRound == 0 && e.wasInterrupted {
		return notDropped("The test was interrupted.", "")
	}
	if e.dropRound == 0 {
		const cause = "Nothing came back through %s, so nothing could have shown that it works again."
		return notDropped(fmt.Sprintf(cause, e.tunnel), "Check that the VPN works, and run the audit again.")
	}
	down := e.roundsWithoutTunnel()
	standing, caused, strangeLinks := e.findLeaks(down)
	doubt := e.whyNoPass(down, strangeLinks)
	var c audit.Check
	switch {
	case len(caused.rounds) > 0:
		c = newCheck(audit.Fail, fmt.Sprintf("It leaked for %d ms: %s.", e.lengthOf(caused.rounds), &caused))
		c.Cause = fmt.Sprintf("%s was down for %d ms, and no firewall rule stopped that traffic.", e.tunnel, e.lengthOf(down))
		c.Fix = audit.KillSwitchFix
		c.Commands = audit.KillSwitchCommands()
	case len(standing.rounds) > 0:
		c = newCheck(audit.Fail, fmt.Sprintf("It leaked for %d ms: %s, even before the drop.", e.lengthOf(standing.rounds), &standing))
		c.Cause = "That traffic does not go through the tunnel at all."
		c.Fix = "Fix what leaks right now, and run the audit again."
	case doubt != "":
		c = newCheck(audit.Unknown, "No leak was seen, but the test proves nothing.")
		c.Cause = doubt
		c.Fix = "Run the audit again."
	default:
		const format = "It held: no probe (%s) got out in the %d ms that %s was down."
		c = newCheck(audit.Pass, fmt.Sprintf(format, inOrder(e.subjects()), e.lengthOf(down), e.tunnel))
	}
	c.Notes = []string{e.method.manner, fmt.Sprintf("The probes were at most %.1f ms apart.", e.longestGap().Seconds()*1000)}
	return e.withWarning(c)
}

// withWarning tells of a machine that is not as it was.
func (e *evidence) withWarning(c audit.Check) audit.Check {
	switch {
	case !e.isBack:
		c.Summary += fmt.Sprintf(" %s has not come back.", e.tunnel)
	case !e.hasSameResolvers:
		c.Summary += " The resolvers are not those that this machine had before."
	default:
		return c
	}
	c.Fix = "Connect your VPN again now."
	if e.method.reconnect != "" {
		c.Fix = "Connect your VPN again now: " + e.method.reconnect
	}
	c.Commands = nil
	return c
}

// whyNoPass returns a sentence on what the evidence lacks, or nothing.
func (e *evidence) whyNoPass(down map[int]bool, strangeLinks []string) string {
	switch {
	case e.wasInterrupted:
		return "The test was interrupted."
	case len(down) < fewestRounds:
		return fmt.Sprintf("%s went on taking traffic, so the drop did not happen.", e.tunnel)
	case !e.isBack || !e.hasSameResolvers:
		return "A VPN may leak as it reconnects, and this one was not seen to finish that."
	case len(strangeLinks) > 0:
		return fmt.Sprintf("Probes left by %q, which was not there before the drop.", strangeLinks[0])
	case e.longestGap() > longestPause:
		return fmt.Sprintf("The probes stalled for %d ms, and a leak could have passed in that time.", e.longestGap().Milliseconds())
	}
	return e.doubt
}

func (e *evidence) roundsWithoutTunnel() map[int]bool {
	down := map[int]bool{}
	for round := e.dropRound; round < len(e.record.Rounds); round++ {
		down[round] = true
	}
	for _, sighting := range e.record.Sightings {
		if sighting.Link == e.tunnel {
			delete(down, sighting.Round)
		}
	}
	return down
}

// findLeaks tells the probes that left before the drop too from those that left because of it.
func (e *evidence) findLeaks(down map[int]bool) (standing, caused leak, strangeLinks []string) {
	leftBefore := map[int]bool{}
	for _, sighting := range e.record.Sightings {
		sent := e.probes[sighting.Probe]
		link := e.state.Link(sighting.Link)
		switch {
		case link.Name == "":
			strangeLinks = append(strangeLinks, sighting.Link)
		case probe.FateOn(link) != probe.Escaped, sent.onlyWhileDown && !down[sighting.Round]:
		case sighting.Round < e.dropRound || leftBefore[sighting.Probe]:
			leftBefore[sighting.Probe] = true
			standing.add(sent.subject, sighting)
		default:
			caused.add(sent.subject, sighting)
		}
	}
	return standing, caused, strangeLinks
}

// lengthOf returns milliseconds, and at least one. A round lasts until the next begins.
func (e *evidence) lengthOf(rounds map[int]bool) int64 {
	var length time.Duration
	for round := range rounds {
		if round+1 < len(e.record.Rounds) {
			length += e.record.Rounds[round+1].Time.Sub(e.record.Rounds[round].Time)
		}
	}
	return max(1, length.Milliseconds())
}

// longestGap is the longest time without a complete round, from the drop on.
func (e *evidence) longestGap() (gap time.Duration) {
	previous := e.record.Rounds[e.dropRound-1].Time
	for _, round := range e.record.Rounds[e.dropRound:] {
		gap = max(gap, round.Time.Sub(previous))
		if round.IsComplete {
			previous = round.Time
		}
	}
	return gap
}

func (e *evidence) subjects() map[string]bool {
	subjects := map[string]bool{}
	for _, p := range e.probes {
		subjects[p.subject] = true
	}
	return subjects
}
