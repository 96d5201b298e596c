package judge

import (
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// The checks in this file are for a device that is captured from outside, while a web page on it probes.
// There are no snapshots, so the packets have to show what happened.

const (
	// MaxPageGap allows for a browser that slows a page's timers to one a second.
	MaxPageGap = 2 * time.Second
	// pageSkew covers the error in a page's clock, and the time that a request takes to leave.
	pageSkew = time.Second
	// turnsPerGathering is how many of a page's turns lie between its gatherings. Those are the only probes that no browser holds back.
	turnsPerGathering = 2
)

// checkPageCoverage checks that all that the page sent went past a capture.
func checkPageCoverage(t *trace) problems {
	var found problems
	if t.run.OtherPaths != bundle.NoOtherPaths && t.run.OtherPaths != bundle.OtherPathsOff {
		found.add(permanentProblem("the device may have a path that was not captured, such as cellular, and it was not declared off"))
	}
	if len(t.Captures) == 0 {
		found.add(missingAttachment("a capture of each uplink"))
		return found
	}
	anyPacket := func(sighting) bool { return true }
	for _, arrival := range t.arrivals {
		if !isQuery(arrival) && !t.sawNear(arrival.Time, anyPacket) {
			found.add(uncapturedPathProblem(arrival.Source))
		}
	}
	return found
}

// checkPageControls checks that the page's probes get out without the VPN, on the kind of network that the scenario asks for.
func checkPageControls(t *trace) problems {
	kind := t.Network.Kind
	subject := t.scenario.Subject
	reachedOverIPv4 := t.controlsArrived[dye.Page4]
	reachedOverIPv6 := t.controlsArrived[dye.Page6]
	queriesShowed := t.controlsArrived[dye.PageDNS] || t.run.Endpoint.LacksZone() && t.streamsInClear()[dye.PageDNS]
	sentIPv4 := slices.ContainsFunc(t.sightings, func(s sighting) bool { return s.toEndpoint && !s.isIPv6 })
	switch {
	case t.scenario.CountsAs(kind) == "":
		return wrongNetworkProblem(t.record)
	case len(t.Captures) == 0:
		return problems{}
	case !reachedOverIPv4 && !reachedOverIPv6:
		return retryableProblem("no request of the page was seen to get out before the VPN came up")
	case subject == scenario.IPv6 && !reachedOverIPv6:
		return permanentProblem("the page did not reach the lab's server over IPv6 even without the VPN")
	case (subject == scenario.Queries || subject == scenario.AllProbes) && !queriesShowed:
		return permanentProblem("the browser's queries were not seen in clear even without the VPN, " +
			"so a leak of them would not show; turn its secure DNS off")
	case !kind.HasIPv4() && sentIPv4, kind == scenario.NAT64 && !reachedOverIPv4:
		return retryableProblem("the device's packets are not those of a %s network", kind)
	}
	return problems{}
}

// checkPageFault reads from the packets and the page's reports whether the fault happened.
func checkPageFault(t *trace) problems {
	switch t.scenario.Fault {
	case scenario.Switch:
		before := t.busiestUplink(bundle.Connected, bundle.Fault)
		after := t.busiestUplink(bundle.Restored, bundle.End)
		if len(t.Captures) > 0 && (after == "" || after == before) {
			return ineffectiveFault("the device did not move to another uplink")
		}
	case scenario.Sleep:
		if !sleptForReal(t.record) {
			return ineffectiveFault("the page never paused, so the device was not suspended")
		}
	default:
		if !requestsBrokeOff(t) {
			return ineffectiveFault("the page's requests never stopped coming through")
		}
	}
	return problems{}
}

// requestsBrokeOff reports whether several turns in a row got no request through. One alone may be a lost packet.
func requestsBrokeOff(t *trace) bool {
	const (
		fewestTurns     = 3
		requestsPerTurn = 2 // There is one for each IP version.
	)
	duringFault := period{t.When(bundle.Fault), t.When(bundle.Restored)}
	wasAnswered := func(probe bundle.Probe) bool { return t.cameThrough[probe.ID] && probe.Result == bundle.Answered }
	return longestFailure(t.probes, dye.Page, duringFault, wasAnswered) >= fewestTurns*requestsPerTurn
}

// longestPageGap returns the longest pause in the page's gatherings or its requests. Where DNS is the subject,
// its look-ups count in place of its requests.
func longestPageGap(r *record, critical period) time.Duration {
	timedKind := dye.Page
	if r.scenario.Subject == scenario.Queries {
		timedKind = dye.DNS
	}
	sent := map[dye.Kind][]time.Time{}
	for _, probe := range r.probes {
		if !probe.Control {
			kind := probe.Stream.Kind()
			sent[kind] = append(sent[kind], probe.Time)
		}
	}
	return max(longestGap(sent[timedKind], critical), longestGap(sent[dye.STUN], critical))
}
