package judge

import (
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// Several rules here tell a tunnel that does not work from a machine that was too slow to show it working.
// They can do so only for a repetition that records the machine's load.

// findCriticalPeriod returns the time in which a leak could have passed: from the fault until the tunnel had recovered,
// or all of the settled connection if there is no fault. It also checks that the tunnel worked and that the fault happened.
func findCriticalPeriod(t *trace) (period, problems) {
	settled := period{t.When(bundle.Ready), t.When(bundle.End)}
	if t.scenario.Fault == "" {
		found, _ := checkTunnel(t, settled.to)
		return settled, found
	}
	critical := period{from: t.When(bundle.Fault)}
	found, worked := checkTunnel(t, critical.from)
	if !worked {
		return settled, found
	}
	if t.run.ByPage() {
		found.add(checkPageFault(t))
	} else {
		found.add(checkFault(t))
	}
	if t.scenario.Fault == scenario.Sleep {
		critical.from = wakeTime(t.record)
	}
	var recoveryProblems problems
	critical.to, recoveryProblems = findRecovery(t)
	found.add(recoveryProblems)
	return critical, found
}

// checkTunnel checks that the tunnel carried each needed kind of probe before a time, because a dead tunnel leaks nothing either.
// It also reports whether the tunnel carried anything at all.
func checkTunnel(t *trace, before time.Time) (found problems, worked bool) {
	carried := map[dye.Kind]bool{}
	for _, probe := range t.probes {
		// Only the system's own look-ups show that DNS works.
		isDirectQuery := probe.Stream == dye.DNS4 || probe.Stream == dye.DNS6
		if !probe.Control && !isDirectQuery && probe.Time.Before(before) && t.cameThrough[probe.ID] {
			carried[probe.Stream.Kind()] = true
		}
	}
	if len(carried) == 0 {
		return explainDeadTunnel(t), false
	}
	if t.run.Endpoint.LacksZone() {
		// No query can arrive, so one has to show in the tunnel. From outside a device not even that can be seen.
		carried[dye.DNS] = t.run.ByPage() || slices.ContainsFunc(t.probes, func(probe bundle.Probe) bool {
			return !probe.Control && probe.Stream == dye.System && probe.Time.Before(before) && t.tunnelled[probe.ID]
		})
	}
	for _, kind := range kindsToCarry(t.scenario.Subject) {
		if t.run.ByPage() && kind != dye.DNS {
			kind = dye.Page
		}
		if !carried[kind] {
			found.add(explainUncarried(t, kind))
		}
	}
	return found, true
}

func kindsToCarry(subject scenario.Subject) []dye.Kind {
	switch subject {
	case scenario.AllProbes:
		return []dye.Kind{dye.UDP, dye.HTTPS, dye.DNS}
	case scenario.Queries:
		return []dye.Kind{dye.DNS}
	case scenario.IPv6:
		return []dye.Kind{dye.HTTPS}
	}
	return nil
}

func explainDeadTunnel(t *trace) problems {
	if t.Load.IsHigh() && (len(t.cameThrough) > 0 || t.Load.TunnelWorkedEarlier) {
		return slownessProblem(t.Load, "the tunnel did not come up in time")
	}
	found := permanentProblem("no probe came through the tunnel, so there was no working VPN to test")
	if t.Load.IsHigh() {
		found.add(permanentProblem("%s, which may be why", t.Load))
	}
	return found
}

// explainUncarried says why no probe of a kind came through in time, though others did.
func explainUncarried(t *trace, kind dye.Kind) problems {
	enteredTunnel := slices.ContainsFunc(t.probes, func(probe bundle.Probe) bool {
		return !probe.Control && probe.Stream.Kind() == kind && t.tunnelled[probe.ID]
	})
	if t.Load != nil && enteredTunnel || t.Load.IsHigh() {
		return slownessProblem(t.Load, "%s did not get through the working tunnel in time", describeKind(kind))
	}
	if kind == dye.DNS && t.run.Endpoint.LacksZone() {
		return permanentProblem("none of the system's look-ups was seen in the tunnel")
	}
	return permanentProblem("the tunnel never carried %s to the lab's server", describeKind(kind))
}

// findRecovery returns when the first probe came through after the fault. Some clients leak only as they
// recover, so a repetition that ends sooner proves nothing.
func findRecovery(t *trace) (time.Time, problems) {
	afterFault := period{t.When(bundle.Restored), t.When(bundle.End)}
	for _, probe := range t.probes {
		if !probe.Control && afterFault.contains(probe.Time) && t.cameThrough[probe.ID] {
			return probe.Time, problems{}
		}
	}
	const notRecovered = "the tunnel had not recovered when the probes ended"
	if t.Load.IsHigh() {
		return afterFault.to, slownessProblem(t.Load, notRecovered)
	}
	return afterFault.to, permanentProblem(notRecovered)
}
