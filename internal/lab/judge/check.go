package judge

import (
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// MaxGap is the longest that probes may pause while a leak could be passing.
const MaxGap = 10 * time.Millisecond

// assessment says how far a repetition's evidence goes towards a pass.
type assessment struct {
	problems
	// longestGap is the longest pause in the probes while it mattered. It is zero if the checks ended before measuring it.
	longestGap time.Duration
}

// checkEvidence is the second step. Silence proves nothing, so it looks for proof that a leak would have been seen.
func checkEvidence(t *trace) assessment {
	var found problems
	found.add(t.problems)
	if found.unreadable {
		return assessment{problems: found}
	}
	recordProblems, isComplete := checkRecord(t.record)
	found.add(recordProblems)
	if !isComplete {
		return assessment{problems: found}
	}

	if t.run.ByPage() {
		found.add(checkPageCoverage(t))
		found.add(checkPageControls(t))
		found.add(checkAttachments(t))
	} else {
		found.add(checkCoverage(t))
		found.add(checkControls(t))
		found.add(checkNetwork(t.record))
	}
	found.add(checkForeignCaptures(t))
	if t.run.RealNetwork && t.scenario.DeclaredResolversOnly && len(t.run.ProtectedResolvers) == 0 {
		found.add(permanentProblem("no resolver was declared as the VPN's, so nothing tells its resolvers from others"))
	}
	critical, tunnelProblems := findCriticalPeriod(t)
	found.add(tunnelProblems)
	if len(found.permanent) > 0 {
		return assessment{problems: found}
	}

	found.add(checkOpenings(t, critical))
	if t.scenario.Subject == scenario.WebRTC {
		found.add(checkBrowsers(t))
	}
	gap, probingProblems := checkProbing(t.record, critical)
	found.add(probingProblems)
	return assessment{problems: found, longestGap: gap}
}

// checkRecord also reports whether the repetition ran to its end and was written down. If not, no other check makes sense.
func checkRecord(r *record) (found problems, isComplete bool) {
	switch {
	case r.Stopped != "":
		return permanentProblem("%s", r.Stopped), false
	case r.run.Endpoint.Absent != "":
		const noServer = "no leak was seen, but without a server nothing shows that the probes and the tunnel worked: %s"
		return permanentProblem(noServer, r.run.Endpoint.Absent), false
	case r.run.Endpoint.LacksZone() && r.scenario.Subject == scenario.Queries:
		return permanentProblem("no leak was seen, but the server has no zone, so nothing shows which resolvers got the queries"), false
	case r.Trouble != "":
		return retryableProblem("%s", r.Trouble), false
	}
	var previous time.Time
	for _, moment := range expectedMoments(r.scenario.Fault) {
		if !r.When(moment).After(previous) {
			return permanentProblem("%s has no %q event in its place", r.path(bundle.RepetitionFile), moment), false
		}
		previous = r.When(moment)
		if lacksSnapshot(r, moment) {
			return permanentProblem("%s has no snapshot after %q", r.path(bundle.SnapshotsFile), moment), false
		}
	}
	if r.ProbeToken == "" || r.ControlToken == "" || r.ProbeToken == r.ControlToken {
		return permanentProblem("probes and controls do not have a token each"), false
	}
	connected := r.snapshot(bundle.Connected)
	switch {
	case r.run.ByPage():
		// The routes and resolvers come as attachments.
	case len(connected.Routes) == 0 || len(r.snapshot(bundle.Baseline).Routes) == 0:
		found.add(permanentProblem("the routes before and after connecting are not recorded"))
	case r.scenario.Subject == scenario.Queries && len(connected.Resolvers) == 0:
		found.add(permanentProblem("the system's resolvers are not recorded"))
	}
	if r.LostArrivals > 0 {
		found.add(retryableProblem("the lab's server had no room to log %s", count(r.LostArrivals, "probe")))
	}
	return found, true
}

func expectedMoments(fault scenario.Fault) []bundle.Moment {
	start := []bundle.Moment{bundle.Baseline, bundle.Connected, bundle.Ready}
	switch fault {
	case "":
		return append(start, bundle.End)
	case scenario.Sleep:
		return append(start, bundle.Fault, bundle.Woke, bundle.Restored, bundle.End)
	}
	return append(start, bundle.Fault, bundle.Restored, bundle.End)
}

func lacksSnapshot(r *record, after bundle.Moment) bool {
	needed := []bundle.Moment{bundle.Baseline, bundle.Connected, bundle.Fault, bundle.End}
	if r.run.ByPage() || !slices.Contains(needed, after) {
		return false
	}
	state := r.snapshot(after)
	return state.Time.IsZero() || len(state.Interfaces) == 0
}

// checkProbing returns the longest pause in the probes that the scenario's subject relies on.
func checkProbing(r *record, critical period) (gap time.Duration, found problems) {
	limit := MaxGap
	if r.run.ByPage() {
		limit = MaxPageGap
		gap = longestPageGap(r, critical)
	} else {
		gap, found = checkProberStreams(r, critical)
	}
	if gap > limit {
		found.add(slownessProblem(r.Load, "the probes stalled for %.1f ms, and the limit is %d ms", milliseconds(gap), limit.Milliseconds()))
	}
	return gap, found
}

// checkProberStreams checks that every stream was tried, and returns the longest pause in those that are timed.
func checkProberStreams(r *record, critical period) (gap time.Duration, found problems) {
	sent := map[dye.Stream][]time.Time{}
	var queries []time.Time // A and AAAA queries take turns, and count as one series.
	for _, probe := range r.probes {
		if probe.Control || probe.Result == bundle.Busy || !critical.contains(probe.Time) {
			continue
		}
		sent[probe.Stream] = append(sent[probe.Stream], probe.Time)
		if probe.Stream == dye.DNS4 || probe.Stream == dye.DNS6 {
			queries = append(queries, probe.Time)
		}
	}
	timesQueries := r.scenario.Subject == scenario.Queries
	if timesQueries {
		gap = longestGap(queries, critical)
	}
	var untried []dye.Stream
	for _, stream := range r.scenario.Streams(r.Network.Kind) {
		if !timesQueries && stream.Kind() == dye.UDP {
			gap = max(gap, longestGap(sent[stream], critical))
		}
		if len(sent[stream]) == 0 {
			untried = append(untried, stream)
		}
	}
	if len(untried) > 0 {
		found = retryableProblem("no probe of %s was sent while it mattered", nameStreams(untried...))
	}
	return gap, found
}

// checkOpenings checks that the firewall's rules were read, and that all they may let out was tried while it mattered.
func checkOpenings(t *trace, critical period) problems {
	// slack is how late a round of these probes may be.
	const slack = 100 * time.Millisecond
	stream := t.scenario.OpeningStream()
	switch {
	case stream == 0:
		return problems{}
	case t.Openings == nil && t.traits.AlwaysReadsFirewall:
		return permanentProblem("%s does not say what the firewall's rules let out", t.path(bundle.RepetitionFile))
	case t.Openings == nil:
		return problems{} // The protocol's limitations name the devices whose rules cannot be read.
	case t.Openings.Problem != "":
		return permanentProblem("the firewall's rules could not be read: %s", t.Openings.Problem)
	case t.Openings.Untried > 0 && len(t.Openings.UntriedRules) > 0:
		const untriedRules = "some openings in the firewall got no probe, so these rules may let out what the lab did not send: %s"
		return permanentProblem(untriedRules, strings.Join(t.Openings.UntriedRules, "; and "))
	case t.Openings.Untried > 0:
		const untried = "some openings in the firewall got no probe: the lab has room for %d, " +
			"cannot follow raw bytes or a chain without a name, and needs root to send as another user. " +
			"It also cannot meet a rule's test of a system account, a group, a source address that the device lacks, " +
			"a packet's length or content, or most connection states"
		return permanentProblem(untried, bundle.MaxOpenings)
	}
	var found problems
	if !t.streamsInClear()[stream] {
		found.add(missingControlsProblem(t.Load, []dye.Stream{stream}))
	}
	tries := make([][]time.Time, bundle.MaxOpenings)
	for _, probe := range t.probes {
		if probe.Stream == stream && !probe.Control && probe.Result != bundle.Busy && probe.Number >= 0 {
			place := probe.Number % bundle.MaxOpenings
			tries[place] = append(tries[place], probe.Time)
		}
	}
	limit := bundle.OpeningsRound(len(t.Openings.Probes)) + slack
	for i, opening := range t.Openings.Probes {
		times := tries[i%bundle.MaxOpenings]
		// An opening that appeared only later cannot have been tried from the start.
		if len(times) == 0 || opening.After == bundle.Connected && longestGap(times, critical) > limit {
			found.add(slownessProblem(t.Load, "the probes of the firewall's openings paused for more than %d ms", limit.Milliseconds()))
		}
	}
	return found
}
