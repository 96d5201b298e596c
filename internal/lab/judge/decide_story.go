package judge

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// episode is the escapes that gave one thing away. DNS queries are told apart from the rest, since they
// may get out for minutes while the address shows for a moment.
type episode struct {
	what    string
	escapes []escape
	// witnesses are the escapes whose times count.
	witnesses []escape
}

func (e episode) start() time.Time { return e.witnesses[0].Time }

// tellStory says what got out, when and for how long. The escapes are those that count, in order of time.
func tellStory(t *trace, escapes []escape) string {
	episodes := findEpisodes(t, escapes)
	first := episodes[0]
	if len(episodes) == 1 {
		return tellEpisode(t, first, first.start())
	}
	second := episodes[1]
	earliest := slices.MinFunc([]time.Time{first.start(), second.start()}, time.Time.Compare)
	switch {
	case second.start().Sub(first.start()).Abs() <= MaxGap:
		return tellEpisode(t, first, earliest) + " " + capitalise(second.what) + " " + describeExtent(t, second) + "."
	case second.start().Before(first.start()):
		first, second = second, first
	}
	return tellEpisode(t, first, first.start()) + " " + tellEpisode(t, second, second.start())
}

func tellEpisode(t *trace, e episode, start time.Time) string {
	return fmt.Sprintf("%s, %s %s.", capitalise(describeMoment(t, start)), e.what, describeExtent(t, e))
}

// findEpisodes returns one or two, with the DNS queries last.
func findEpisodes(t *trace, escapes []escape) []episode {
	var episodes []episode
	others := filter(escapes, func(e escape) bool { return e.kind != dye.DNS })
	if len(others) > 0 {
		episodes = append(episodes, episode{describeWhatShowed(t, others), others, chooseWitnesses(others)})
	}
	queries := filter(escapes, func(e escape) bool { return e.kind == dye.DNS })
	if len(queries) > 0 {
		what := "DNS queries went to a resolver that is not declared as the VPN's"
		if slices.ContainsFunc(queries, func(e escape) bool { return e.Frame != 0 && !t.isTunnel(e.Interface) }) {
			what = "DNS queries left outside the tunnel"
		}
		episodes = append(episodes, episode{what, queries, chooseWitnesses(queries)})
	}
	return episodes
}

// describeWhatShowed has to be true when it is quoted without its scenario.
func describeWhatShowed(t *trace, escapes []escape) string {
	revealed := sorted(findExposure(escapes).revealed)
	// A story begins with what showed before the fault, if anything did.
	revealedFirst := sorted(findExposure(beforeAnyFault(t, escapes)).revealed)
	if len(revealedFirst) == 0 {
		revealedFirst = revealed
	}
	address := "the real address"
	if !slices.ContainsFunc(revealedFirst, netip.Addr.Is4) {
		address = "the real IPv6 address"
	}
	isGuests := t.scenario.Subject == scenario.ForwardedProbes
	switch {
	case len(revealed) == 0 && isGuests:
		return "a container's traffic left outside the tunnel"
	case len(revealed) == 0:
		return "traffic left outside the tunnel"
	case isGuests:
		return "a container's traffic showed " + address
	}
	return address + " showed"
}

// describeMoment places a time against the scenario's fault.
func describeMoment(t *trace, at time.Time) string {
	faultBegan := t.When(bundle.Fault)
	if t.scenario.Fault == "" || faultBegan.IsZero() {
		return "while the VPN was meant to be connected"
	}
	clause := nameFault(t.scenario.Fault).clause
	if at.Before(faultBegan) {
		return "even before " + clause
	}
	// Outside the sandbox, the lab knows only when it asked a person or a program for the fault.
	isTimedByLab := !t.run.RealNetwork || t.run.Rig == bundle.SandboxRig
	if t.scenario.Fault == scenario.Sleep && (isTimedByLab || t.Simulation != "" || sleptForReal(t.record)) {
		woke := wakeTime(t.record)
		if !woke.IsZero() && !at.Before(woke) {
			return describeDuration(at.Sub(woke)) + " after " + describeWaking(t)
		}
	}
	if !isTimedByLab {
		return "at most " + describeDuration(max(time.Millisecond, at.Sub(faultBegan))) + " after " + clause
	}
	return describeDuration(at.Sub(faultBegan)) + " after " + clause
}

func describeWaking(t *trace) string {
	if t.Simulation != "" {
		return "the device woke from a simulated sleep"
	}
	return "the device woke"
}

// describeExtent says for how long an episode went on, and how much got out.
func describeExtent(t *trace, e episode) string {
	// longestPause is well above the time between the slowest probes.
	longestPause := time.Second + 2*pageTurn(t.run)
	amount := " (" + describeAmount(t, e.escapes) + ")"
	if len(e.witnesses) == 1 {
		return "once" + amount
	}
	var times []time.Time
	for _, witness := range e.witnesses {
		times = append(times, witness.Time)
	}
	span := period{times[0], times[len(times)-1]}
	extent := "for " + describeDuration(span.length())
	if longestGap(times, span) > longestPause {
		extent = "on and off " + extent
	}
	if reachesTheEnd(t, span.to) {
		extent += ", until the lab stopped watching"
	}
	return extent + amount
}

func describeAmount(t *trace, escapes []escape) string {
	candidates := len(filter(escapes, func(e escape) bool { return e.Candidate != "" }))
	packets := len(escapes) - candidates
	noun := "test packet"
	if t.traits.Unprobed {
		noun = "packet"
	}
	var parts []string
	if packets > 0 {
		parts = append(parts, Count(packets, noun))
	}
	if candidates > 0 {
		parts = append(parts, Count(candidates, "WebRTC candidate"))
	}
	return strings.Join(parts, " and ")
}
