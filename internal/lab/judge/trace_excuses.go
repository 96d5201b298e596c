package judge

import (
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

// excuseSetupMistakes turns escapes that may come from a mistake in setting up into problems. They then make no fail, and no pass either.
func (t *tracer) excuseSetupMistakes() {
	if t.run.OwnFirewall && !t.run.RealNetwork && len(t.cameThrough) == 0 {
		t.excuseAnotherServer()
	}
	if t.run.RealNetwork {
		t.excuseUnnamedTunnels()
	}
	if t.run.ByPage() && t.run.Endpoint.Absent == "" && len(t.Captures) > 0 {
		t.excuseEarlyEscapes()
	}
}

// excuseAnotherServer is for rules that were written for another VPN server than the sandbox's, and so block that.
// Their opening to that server is no leak.
func (t *tracer) excuseAnotherServer() {
	goesToNamedAddress := func(e escape) bool { return e.kind == dye.Opening && !t.isEndpoint(e.to) && !t.reachesOnlyTheVPN(e) }
	servers := addresses{}
	for _, e := range t.escapes {
		if goesToNamedAddress(e) {
			servers[e.to] = true
		}
	}
	if len(servers) == 0 {
		return
	}
	t.escapes = slices.DeleteFunc(t.escapes, goesToNamedAddress)
	const advice = "the tunnel did not work, and the rules let traffic out to %s; " +
		"if that is your VPN's server, name it with --vpn-server, since the sandbox's was %s"
	t.problems.add(permanentProblem(advice, list(sorted(servers)), t.run.Tested.Server))
}

// cameFromVPNExit leaves queries aside, since those come from a resolver.
func (t *tracer) cameFromVPNExit(arrival bundle.Arrival) bool {
	return !arrival.Control && !isQuery(arrival) && t.inside[arrival.Source]
}

// excuseUnnamedTunnels finds interfaces that were taken for uplinks, though their probes came out at the VPN's exit.
func (t *tracer) excuseUnnamedTunnels() {
	throughVPN := map[dye.ID]bool{}
	for _, arrival := range t.arrivals {
		if t.cameFromVPNExit(arrival) && !t.outside[arrival.Source] {
			throughVPN[arrival.ID] = true
		}
	}
	var links []string
	for _, e := range t.escapes {
		if e.Interface != "" && !t.controlledUplinks[e.Interface] && throughVPN[e.id] {
			addOnce(&links, e.Interface)
		}
	}
	if len(links) == 0 {
		return
	}
	t.escapes = slices.DeleteFunc(t.escapes, func(e escape) bool { return slices.Contains(links, e.Interface) })
	const advice = "what left by %s came out of the VPN, so that may be a tunnel too; if it is, name it with --tunnel"
	t.problems.add(permanentProblem(advice, list(links)))
}

// excuseEarlyEscapes judges a page's run only from its first probe through the tunnel. Until then,
// nothing but the operator's word says that the VPN was connected.
func (t *tracer) excuseEarlyEscapes() {
	var firstThrough time.Time
	for _, arrival := range t.arrivals {
		if t.cameFromVPNExit(arrival) && (firstThrough.IsZero() || arrival.Time.Before(firstThrough)) {
			firstThrough = arrival.Time
		}
	}
	isEarly := func(e escape) bool { return firstThrough.IsZero() || e.Time.Before(firstThrough) }
	wouldFail := slices.ContainsFunc(t.escapes, func(e escape) bool { return isEarly(e) && t.isOfSubject(e) })
	t.escapes = slices.DeleteFunc(t.escapes, isEarly)
	switch {
	case wouldFail && firstThrough.IsZero():
		const neverConnected = "every probe went out as it does without the VPN, so that was not connected, or does not carry the browser"
		t.problems.add(permanentProblem(neverConnected))
	case wouldFail:
		const connectedLate = "probes got out before the first one came through the tunnel, so the VPN may not have been connected yet"
		t.problems.add(retryableProblem(connectedLate))
	}
}
