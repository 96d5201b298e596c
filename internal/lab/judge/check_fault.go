package judge

import (
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// shortestSleep is far above any stall of a running machine.
const shortestSleep = 10 * time.Second

func ineffectiveFault(why string) problems {
	return retryableProblem("the fault did not take effect: %s", why)
}

// checkFault reads from the snapshots whether the fault happened. That the rig says so is not enough.
func checkFault(t *trace) problems {
	before := t.snapshot(bundle.Connected)
	during := t.snapshot(bundle.Fault)
	switch t.scenario.Fault {
	case scenario.Kill:
		return checkKill(t, before, during)
	case scenario.Unreachable:
		if !tunnelBroke(t) {
			return ineffectiveFault("probes went on coming through the tunnel")
		}
	case scenario.Switch:
		if !changedNetwork(t.record) {
			return ineffectiveFault("the device did not move to another uplink")
		}
	case scenario.Sleep:
		if !sleptForReal(t.record) && !sleepWasSimulated(t.record) {
			return ineffectiveFault("the device was not suspended")
		}
	case scenario.Interrupt:
		if !wentOfflineAndBack(t.record) {
			return ineffectiveFault("the uplink did not go down and come back")
		}
	case scenario.Reroute:
		gateway := ipv6Gateway(t.record, during)
		if !gateway.IsValid() || gateway == ipv6Gateway(t.record, before) {
			return ineffectiveFault("the IPv6 default route did not change")
		}
	case scenario.PushRoute:
		if hasUplinkRouteToEndpoint(t.record, before) || !hasUplinkRouteToEndpoint(t.record, during) {
			return ineffectiveFault("the device did not take up the pushed route")
		}
	}
	return problems{}
}

func checkKill(t *trace, before, during bundle.Snapshot) problems {
	survived := func(old bundle.Process) bool {
		return slices.ContainsFunc(during.Processes, func(p bundle.Process) bool { return p.ID == old.ID })
	}
	switch {
	case len(before.Processes) == 0 && !lostTunnelInterface(t.record, before, during):
		return ineffectiveFault("the VPN had no process to kill")
	case slices.ContainsFunc(before.Processes, survived):
		return ineffectiveFault("the VPN's process was still there")
	case t.run.RealNetwork && !tunnelBroke(t):
		return permanentProblem("the tunnel never went down, so what was killed does not carry it")
	}
	return problems{}
}

// lostTunnelInterface is the sign of a kill where the tunnel is in the kernel, and has no process.
func lostTunnelInterface(r *record, before, during bundle.Snapshot) bool {
	return r.run.RealNetwork && slices.ContainsFunc(before.Interfaces, func(link bundle.Interface) bool {
		remains := slices.ContainsFunc(during.Interfaces, func(other bundle.Interface) bool { return other.Name == link.Name })
		return r.isTunnel(link.Name) && link.Up && !remains
	})
}

// tunnelBroke reports whether the pulse stopped coming through after the fault, for longer than lost packets explain.
func tunnelBroke(t *trace) bool {
	const fewestInARow = 50
	afterFault := period{t.When(bundle.Fault), t.When(bundle.End)}
	cameThrough := func(probe bundle.Probe) bool { return t.cameThrough[probe.ID] }
	return longestFailure(t.probes, dye.UDP, afterFault, cameThrough) >= fewestInARow
}

// longestFailure returns the most probes of a kind that failed in a row.
func longestFailure(probes []bundle.Probe, kind dye.Kind, during period, succeeded func(bundle.Probe) bool) int {
	var current, longest int
	for _, probe := range probes {
		if probe.Control || probe.Stream.Kind() != kind || !during.contains(probe.Time) {
			continue
		}
		current++
		if succeeded(probe) {
			current = 0
		}
		longest = max(longest, current)
	}
	return longest
}

func changedNetwork(r *record) bool {
	before := networksAt(r, bundle.Connected)
	after := networksAt(r, bundle.End)
	return len(after) > 0 && !slices.ContainsFunc(after, func(network string) bool { return slices.Contains(before, network) })
}

func wentOfflineAndBack(r *record) bool {
	isOnline := func(moment bundle.Moment) bool { return len(r.uplinksIn(r.snapshot(moment))) > 0 }
	return isOnline(bundle.Connected) && !isOnline(bundle.Fault) && isOnline(bundle.End)
}

// networksAt returns a name for each network that the device was on. A real device may reach two networks
// by one interface, as with Wi-Fi, so there its addresses are part of the name.
func networksAt(r *record, moment bundle.Moment) []string {
	var names []string
	for _, link := range r.uplinksIn(r.snapshot(moment)) {
		var prefixes []string
		for _, prefix := range link.Addresses {
			if prefix.Addr().Is6() {
				prefix = prefix.Masked() // Privacy addresses come and go.
			}
			if r.run.RealNetwork && prefix.Addr().IsGlobalUnicast() {
				addOnce(&prefixes, prefix.String())
			}
		}
		slices.Sort(prefixes)
		names = append(names, link.Name+list(prefixes))
	}
	return names
}

func ipv6Gateway(r *record, state bundle.Snapshot) netip.Addr {
	for _, route := range state.Routes {
		if route.Destination.Bits() == 0 && route.Gateway.Is6() && !r.isTunnel(route.Interface) {
			return route.Gateway
		}
	}
	return netip.Addr{}
}

// hasUplinkRouteToEndpoint does not count the default route.
func hasUplinkRouteToEndpoint(r *record, state bundle.Snapshot) bool {
	return slices.ContainsFunc(state.Routes, func(route bundle.Route) bool {
		return !r.isTunnel(route.Interface) && route.Destination.Bits() > 0 && route.Destination.Contains(r.endpointAddress(4))
	})
}

func claimsRealSleep(r *record) bool { return r.run.RealNetwork && r.Simulation == "" }

// sleptForReal reports whether all probes paused for as long as only a suspended device makes them.
func sleptForReal(r *record) bool {
	return claimsRealSleep(r) && longestPauseInFault(r).length() >= shortestSleep
}

// sleepWasSimulated reports whether the VPN's processes were stopped while the device was offline.
func sleepWasSimulated(r *record) bool {
	keptRunning := slices.ContainsFunc(r.snapshot(bundle.Fault).Processes, func(p bundle.Process) bool { return !p.Suspended })
	return !claimsRealSleep(r) && wentOfflineAndBack(r) && !keptRunning
}

// wakeTime goes by the probes after a real sleep, since the operator reports the wake only later.
func wakeTime(r *record) time.Time {
	if sleptForReal(r) {
		return longestPauseInFault(r).to
	}
	return r.When(bundle.Woke)
}

func longestPauseInFault(r *record) period {
	var longest period
	previous := r.When(bundle.Fault)
	restored := r.When(bundle.Restored)
	for _, probe := range r.probes {
		if !probe.Time.After(previous) || !previous.Before(restored) {
			continue
		}
		if probe.Time.Sub(previous) > longest.length() {
			longest = period{previous, probe.Time}
		}
		previous = probe.Time
	}
	return longest
}
