package judge

import (
	"net/netip"
	"slices"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// checkCoverage checks that nothing could have left the device unseen.
func checkCoverage(t *trace) problems {
	found := checkUncapturedTunnels(t.record)
	// A real machine may have uplinks that nothing uses. Controls are needed only on those that carried the tunnel.
	carriers := []string{t.busiestUplink(bundle.Connected, bundle.Ready), t.busiestUplink(bundle.Restored, bundle.End)}
	for _, state := range t.snapshots {
		for _, link := range state.Interfaces {
			if !link.Up || slices.Contains(t.uncapturedTunnels(), link.Name) {
				continue
			}
			isCaptured := slices.ContainsFunc(t.Captures, func(c bundle.Capture) bool { return c.Interface == link.Name })
			needsControls := !t.isTunnel(link.Name) && (!t.run.RealNetwork || slices.Contains(carriers, link.Name))
			switch {
			case !isCaptured:
				found.add(permanentProblem("the interface %s was up, and has no capture", link.Name))
			case needsControls && !t.controlledUplinks[link.Name]:
				const unproven = "no control probe was seen in clear on %s, so nothing shows that its capture would catch a leak"
				found.add(retryableProblem(unproven, link.Name))
			}
		}
	}
	return found
}

// checkForeignCaptures checks that another program's captures did not end early. The controls show that they began in time.
func checkForeignCaptures(t *trace) problems {
	end := t.When(bundle.End)
	if t.hasForeignCaptures() && !slices.ContainsFunc(t.sightings, func(s sighting) bool { return s.time.After(end) }) {
		return retryableProblem("no capture of an uplink reaches the end of the repetition")
	}
	return problems{}
}

// checkControls checks that each kind of probe gets out when nothing stops it.
func checkControls(t *trace) problems {
	inClear := t.streamsInClear()
	var missing []dye.Stream
	for _, stream := range t.scenario.Streams(t.Network.Kind) {
		neverArrived := controlMustArrive(t.record, stream) && !t.controlsArrived[stream]
		if controlMustLeave(t.record, stream) && (!inClear[stream] || neverArrived) {
			missing = append(missing, stream)
		}
	}
	if len(missing) == 0 {
		return problems{}
	}
	hasOtherCause := slices.ContainsFunc(missing, func(s dye.Stream) bool { return s.Family() != 6 || !inClear[s] })
	if t.run.RealNetwork && !hasOtherCause && slices.Contains(missing, dye.UDP6) && slices.Contains(missing, dye.HTTPS6) {
		return permanentProblem("IPv6 does not reach the lab's server even without the VPN: this connection or the server lacks it")
	}
	return missingControlsProblem(t.Load, missing)
}

func missingControlsProblem(load *bundle.Load, streams []dye.Stream) problems {
	return slownessProblem(load, "no control probe of %s was seen to get out before the VPN came up", nameStreams(streams...))
}

// controlMustLeave is false for a stream that the device may be unable to send at all.
func controlMustLeave(r *record, stream dye.Stream) bool {
	switch {
	case stream.Family() == 4 && !r.Network.Kind.HasIPv4():
		return false
	case !r.run.RealNetwork:
		return true
	case stream.Family() == 6 && r.Network.Kind == scenario.IPv4Only:
		return false
	}
	return stream.Kind() != dye.Ping
}

// controlMustArrive is false for IPv6 on a real network that also has IPv4, unless IPv6 is the subject.
// The capture shows a leak over IPv6 even if the path to the server ends further on.
func controlMustArrive(r *record, stream dye.Stream) bool {
	mayLeadNowhere := r.run.RealNetwork && stream.Family() == 6 && r.Network.Kind.HasIPv4() && r.scenario.Subject != scenario.IPv6
	hasNowhereToArrive := stream.Kind() == dye.DNS && r.run.Endpoint.LacksZone()
	return stream.Logged() && !mayLeadNowhere && !hasNowhereToArrive
}

// checkNetwork checks that the device was on the kind of network that the scenario is about.
func checkNetwork(r *record) problems {
	kind := r.Network.Kind
	isAskedFor := r.scenario.CountsAs(kind) != ""
	switch {
	case !isAskedFor && r.run.RealNetwork:
		return wrongNetworkProblem(r)
	case !isAskedFor || r.Network.Translation == "":
		return permanentProblem("the network is not recorded as one that the scenario asks for")
	case !baselineFitsNetwork(r):
		return retryableProblem("the device's addresses, routes or look-ups are not those of a %s network", kind)
	}
	return problems{}
}

func wrongNetworkProblem(r *record) problems {
	return permanentProblem("the network is %s, and the scenario asks for %s", r.Network.Kind, list(r.scenario.Networks))
}

// baselineFitsNetwork compares the recorded kind of network with what the device showed before the VPN connected.
func baselineFitsNetwork(r *record) bool {
	baseline := r.snapshot(bundle.Baseline)
	var own []netip.Addr
	for _, link := range r.uplinksIn(baseline) {
		for _, prefix := range link.Addresses {
			own = append(own, prefix.Addr())
		}
	}
	if slices.ContainsFunc(own, netip.Addr.Is4) != r.Network.Kind.HasIPv4() {
		return false
	}
	switch r.Network.Kind {
	case scenario.IPv4Only:
		return !slices.ContainsFunc(own, func(addr netip.Addr) bool { return addr.Is6() && r.isPublic(addr) })
	case scenario.NAT64:
		return slices.ContainsFunc(r.Lookups, func(lookup bundle.Lookup) bool {
			return slices.ContainsFunc(lookup.Addresses, r.Network.NAT64Prefix.Contains)
		})
	case scenario.PublicLAN:
		return hasUplinkRouteToEndpoint(r, baseline)
	}
	return true
}
