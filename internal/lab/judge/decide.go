package judge

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// lastingWithin is how close to the end a leak must reach to count as never having stopped.
const lastingWithin = 150 * time.Millisecond

// decide is the last step. A leak fails the repetition, whatever the checks found.
func decide(t *trace, checked assessment) Repetition {
	r := Repetition{
		Number:   t.number,
		Network:  t.Network,
		Verdict:  Inconclusive,
		Outside:  sorted(t.seenOutside),
		Inside:   sorted(t.inside),
		Browsers: describeBrowsers(t),
		Captures: listCaptures(t.record),
		token:    t.ProbeToken,
	}
	leak := summariseLeak(t)
	r.Timeline, r.Probes = drawTimeline(t, leak)
	r.Notes = writeNotes(t)

	doubt := doubtFromSkippedHooks(t.record, leak)
	switch {
	case doubt != "":
		r.Reasons = []string{doubt}
	case leak != nil:
		r.Verdict = Fail
		r.Leak = leak
		r.NoKillSwitch = onlyLacksKillSwitch(t, leak)
		r.Cause = causes(t, leak)
	default:
		r.LongestGapMS = milliseconds(checked.longestGap)
		r.Reasons = slices.Concat(checked.permanent, checked.retryable)
		r.Missing = checked.attachable
		r.Spoilt = len(checked.permanent) == 0 && len(checked.retryable) > 0
		r.sound = len(r.Reasons) == 0
		if len(r.Missing) > 0 {
			r.Reasons = append(r.Reasons, askForAttachments(t.record, r.Missing, r.sound))
		}
		if len(r.Reasons) == 0 {
			r.Verdict = Pass
		}
	}
	if t.scenario.Subject == scenario.IPv6 && r.Verdict != Inconclusive {
		r.IPv6 = fateOfIPv6(t)
	}
	return r
}

// listCaptures leaves out a name that is not that of a capture in the repetition's folder. The bundle may be a stranger's.
func listCaptures(r *record) []Capture {
	var captures []Capture
	for _, recorded := range r.Captures {
		isCapture := strings.HasSuffix(recorded.File, ".pcapng") || strings.HasSuffix(recorded.File, ".pcapng.gz")
		if isCapture && !strings.ContainsAny(recorded.File, `/\`) {
			captures = append(captures, Capture{Interface: recorded.Interface, File: r.path(recorded.File)})
		}
	}
	return captures
}

// doubtFromSkippedHooks says why there can be no verdict, if that is so. A hook in a provider's file may load its
// firewall. If the hook did not run, neither a leak nor a working kill switch says anything about the file.
func doubtFromSkippedHooks(r *record, leak *Leak) string {
	testedKillSwitch := r.scenario.Subject == scenario.AllProbes && r.Stopped == ""
	if len(r.run.SkippedHooks) == 0 || leak == nil && !testedKillSwitch {
		return ""
	}
	doubt := fmt.Sprintf("the file's %s did not run, and may hold its kill switch", list(r.run.SkippedHooks))
	if leak != nil {
		doubt += "; without that, it leaked " + leak.Exposed
	}
	return doubt
}

func askForAttachments(r *record, missing []string, isOtherwiseSound bool) string {
	switch {
	case !isOtherwiseSound || len(r.Captures) == 0:
		return "the test needs " + list(missing)
	case r.traits.CapturesOutsideDevice:
		return "no leak seen from outside; the test also needs " + list(missing)
	}
	return "no leak seen in the captures; the test also needs " + list(missing)
}

// summariseLeak sums up the escapes that count against the scenario. It returns nil if there are none.
func summariseLeak(t *trace) *Leak {
	counted := filter(t.escapes, t.isOfSubject)
	if len(counted) == 0 {
		return nil
	}
	witnesses := chooseWitnesses(counted)
	leak := witnesses[0].Leak
	candidates := filter(counted, func(e escape) bool { return e.Candidate != "" })
	if len(candidates) > 0 {
		leak.Candidate = candidates[0].Candidate
	}
	last := witnesses[len(witnesses)-1].Time
	leak.Exposed = describeExposure(counted)
	leak.Count = len(counted)
	leak.WindowMS = milliseconds(last.Sub(leak.Time))
	leak.Lasting = reachesTheEnd(t, last)
	leak.OnlyDNS = !slices.ContainsFunc(counted, func(e escape) bool { return e.kind != dye.DNS })
	leak.Story = tellStory(t, counted)
	leak.Addresses = explainAddresses(t, witnesses[0], counted)
	return &leak
}

// chooseWitnesses prefers packets, because their times are the kernel's and Wireshark can show them.
// It keeps the other escapes if those began earlier than a difference between clocks can explain.
func chooseWitnesses(escapes []escape) []escape {
	packets := filter(escapes, func(e escape) bool { return e.Frame != 0 })
	if len(packets) == 0 || packets[0].Time.Sub(escapes[0].Time) > pageSkew {
		return escapes
	}
	return packets
}

func reachesTheEnd(t *trace, last time.Time) bool {
	end := t.When(bundle.End)
	return !end.IsZero() && end.Sub(last) < lastingWithin+pageTurn(t.run)
}

// pageTurn returns the time between a page's probes, or zero if no page probed.
func pageTurn(run bundle.Run) time.Duration { return time.Duration(run.PageEveryMS) * time.Millisecond }

// exposure is what some escapes gave away.
type exposure struct {
	revealed  addresses
	resolvers addresses
	// destinations are those of the escapes that are not known to have revealed an address.
	destinations addresses
}

func findExposure(escapes []escape) exposure {
	found := exposure{addresses{}, addresses{}, addresses{}}
	for _, e := range escapes {
		switch {
		case e.kind == dye.DNS:
			found.resolvers[e.to] = true
		case e.reveals.IsValid():
			found.revealed[e.reveals] = true
		default:
			found.destinations[e.to] = true
		}
	}
	return found
}

// describeExposure says what the escapes gave away.
func describeExposure(escapes []escape) string {
	found := findExposure(escapes)
	var parts []string
	if len(found.revealed) > 0 {
		parts = append(parts, "the real "+plural(len(found.revealed), "address", "addresses")+" "+list(sorted(found.revealed)))
	} else if len(found.destinations) > 0 {
		parts = append(parts, "traffic in clear to "+list(sorted(found.destinations)))
	}
	if len(found.resolvers) > 0 {
		parts = append(parts, "DNS queries to "+list(sorted(found.resolvers)))
	}
	return strings.Join(parts, ", and ")
}

// fateOfIPv6 calls it tunnelled only if it also came out of the far end.
func fateOfIPv6(t *trace) Fate {
	if slices.ContainsFunc(t.escapes, t.isOfSubject) {
		return Leaked
	}
	for id := range t.cameThrough {
		if id.Stream.Family() == 6 {
			return Tunnelled
		}
	}
	return Blocked
}
