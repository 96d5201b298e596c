package judge

import (
	"cmp"
	"net/netip"
	"slices"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// checkAttachments names what the protocol needs from inside the device, and compares what is attached with the captures.
func checkAttachments(t *trace) problems {
	var before, connected *bundle.Snapshot
	for _, attachment := range t.attachments {
		// A later attachment corrects an earlier one.
		before = cmp.Or(attachment.Before, before)
		connected = cmp.Or(attachment.Connected, connected)
	}
	var found problems
	if !showsRoutes(before) {
		found.add(missingAttachment("the device's routes without the VPN"))
	}
	if !showsRoutes(connected) {
		found.add(missingAttachment("the device's routes with the VPN"))
	}
	if showsRoutes(before) && showsRoutes(connected) {
		found.add(checkAttachedSnapshots(t, *before, *connected))
	}
	subject := t.scenario.Subject
	if subject == scenario.Queries && (connected == nil || len(connected.Resolvers) == 0) {
		found.add(missingAttachment("its resolver settings"))
	}
	if subject == scenario.Queries || subject == scenario.IPv6 {
		found.add(checkAttachedTunnel(t))
	}
	return found
}

func showsRoutes(state *bundle.Snapshot) bool {
	return state != nil && len(state.Routes) > 0 && len(state.Interfaces) > 0
}

// checkAttachedTunnel relies on queries carrying their label in clear. Each one that came through has to show in the tunnel's capture.
func checkAttachedTunnel(t *trace) problems {
	var captured, uncaptured int
	for _, probe := range t.probes {
		mayHaveComeThrough := t.cameThrough[probe.ID] || t.run.Endpoint.LacksZone()
		if probe.Control || !mayHaveComeThrough || probe.Stream.Kind() != dye.DNS {
			continue
		}
		if t.tunnelled[probe.ID] {
			captured++
		} else {
			uncaptured++
		}
	}
	switch {
	case captured == 0:
		return missingAttachment("a capture of its tunnel interface")
	case uncaptured > 0 && t.scenario.Subject == scenario.Queries:
		return missingAttachment("a capture of its tunnel interface that holds all queries of " + t.folder)
	}
	return problems{}
}

// checkAttachedSnapshots checks that they are of the captured device, show a tunnel coming up, and have no other way out.
func checkAttachedSnapshots(t *trace, before, connected bundle.Snapshot) problems {
	sources := sorted(t.deviceAddresses)
	isCaptured := func(link bundle.Interface) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return slices.ContainsFunc(sources, own.Contains) })
	}
	// Many homes use the same IPv4 subnet as the gateway, so in IPv4 the address itself must match. An IPv6 address changes by the hour.
	usedIPv4 := slices.ContainsFunc(sources, netip.Addr.Is4)
	isDevices := func(link bundle.Interface) bool {
		hasSameAddress := slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return t.deviceAddresses[own.Addr()] })
		return isCaptured(link) && (!usedIPv4 || hasSameAddress)
	}
	isSameDevice := slices.ContainsFunc(before.Interfaces, isDevices) && slices.ContainsFunc(connected.Interfaces, isDevices)
	tunnels := newLinksToEndpoint(t.record, before, connected)

	var found problems
	switch {
	case len(sources) > 0 && !isSameDevice:
		found = permanentProblem("the attached interfaces lack the address that the captures show, so they are not this device's")
	case len(tunnels) == 0 && len(before.NewSince(connected)) > 0:
		found = permanentProblem("the attached routes show an interface that went away with the VPN, and none that came; " +
			"the two files may be swapped")
	case len(tunnels) == 0:
		found = permanentProblem("the attached routes show no tunnel that came up with the VPN and leads to the lab's server")
	}
	for _, state := range []bundle.Snapshot{before, connected} {
		for _, link := range state.Interfaces {
			if len(sources) > 0 && state.LeadsOut(link) && !isCaptured(link) && !slices.Contains(tunnels, link.Name) {
				found.add(permanentProblem("the attached routes show a way out by %s, which was not captured", link.Name))
			}
		}
	}
	return found
}

// newLinksToEndpoint names the interfaces that came up with the VPN and have a route to the endpoint.
func newLinksToEndpoint(r *record, before, connected bundle.Snapshot) []string {
	var names []string
	for _, name := range connected.NewSince(before) {
		leadsToEndpoint := func(route bundle.Route) bool {
			return route.Interface == name && slices.ContainsFunc(r.run.Endpoint.Addresses, route.Destination.Contains)
		}
		if slices.ContainsFunc(connected.Routes, leadsToEndpoint) {
			names = append(names, name)
		}
	}
	return names
}
