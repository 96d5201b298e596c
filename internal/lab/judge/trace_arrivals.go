package judge

import (
	"net/netip"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

func isQuery(arrival bundle.Arrival) bool { return arrival.Service == evidence.ServiceDNS }

// traceArrivals compares the endpoint's log with the captures. The log alone proves no pass, since a leaked
// query may never arrive. But it shows paths that were not captured.
func (t *tracer) traceArrivals() {
	t.traceControlArrivals()
	t.traceUncapturedTunnels()
	var unexplained []bundle.Arrival
	revealed := map[dye.ID]netip.Addr{}
	for _, arrival := range t.arrivals {
		switch {
		case arrival.Control:
		case t.leaked[arrival.ID]:
			if !isQuery(arrival) && t.outside[arrival.Source] {
				revealed[arrival.ID] = arrival.Source
			}
		case t.run.RealNetwork && t.explainOnRealNetwork(arrival):
		case t.explain(arrival):
		case arrival.Stream != dye.SecureDNS:
			unexplained = append(unexplained, arrival)
		}
	}
	// An incomplete capture is reason enough for arrivals that it does not hold.
	if !t.problems.unreadable && len(t.problems.retryable) == 0 {
		for _, arrival := range unexplained {
			t.noteUnexplained(arrival)
		}
	}
	for i, e := range t.escapes {
		if addr, arrived := revealed[e.id]; arrived {
			t.escapes[i].reveals = addr
		}
	}
}

// traceControlArrivals learns from the controls how the endpoint sees the device without the VPN.
func (t *tracer) traceControlArrivals() {
	for _, arrival := range t.arrivals {
		if !arrival.Control || !t.leftInClear(arrival) {
			continue
		}
		t.controlsArrived[arrival.Stream] = true
		t.outside[arrival.Source] = true
		if !isQuery(arrival) {
			t.seenOutside[arrival.Source] = true
		}
	}
}

// leftInClear reports whether a control was captured on its way. A page's HTTPS request hides its label, so its time has to do.
func (t *tracer) leftInClear(control bundle.Arrival) bool {
	if _, captured := t.controlLinks[control.ID]; captured {
		return true
	}
	if !t.run.ByPage() || control.Service != evidence.ServiceHTTP || t.wasConnectedAt(control.Time) {
		return false
	}
	return t.sawNear(control.Time, func(s sighting) bool {
		return s.toEndpoint && (s.isIPv6 == control.Source.Is6() || !t.Network.Kind.HasIPv4())
	})
}

// explain reports whether it has found the path of an arrival that no uplink's capture holds.
func (t *tracer) explain(arrival bundle.Arrival) bool {
	isFromDeclaredResolver := isQuery(arrival) && t.isDeclaredResolver(arrival.Source)
	switch {
	case t.outside[arrival.Source] && !isFromDeclaredResolver:
		t.noteEscape(t.arrivalEscape(arrival))
	case !t.tunnelled[arrival.ID]:
		return false
	case isQuery(arrival):
		t.cameThrough[arrival.ID] = true
		t.noteTunnelledQuery(arrival.Source, t.arrivalEscape(arrival))
	default:
		t.cameThrough[arrival.ID] = true
		t.inside[arrival.Source] = true
	}
	return true
}

// explainOnRealNetwork is tried before explain. There the source of a query proves little, since a device may
// use the same resolver with and without the VPN.
func (t *tracer) explainOnRealNetwork(arrival bundle.Arrival) bool {
	source := arrival.Source
	// Where a page probed, the tunnel need not have been captured.
	mayBeTunnelled := t.tunnelled[arrival.ID] || t.run.ByPage() && !t.outside[source]
	switch {
	case isQuery(arrival) && mayBeTunnelled:
		t.cameThrough[arrival.ID] = true
		t.insideResolvers[source] = true
	case isQuery(arrival) && arrival.Stream == dye.SecureDNS:
		// A browser's encrypted query shows in no capture.
	case isQuery(arrival) && t.outside[source]:
		const unknownPath = "queries reached the lab's server from %s, as they do without the VPN, and no capture shows their path"
		t.problems.add(permanentProblem(unknownPath, source))
	case !mayBeTunnelled:
		return false
	case t.outside[source]:
		t.problems.add(permanentProblem("the tunnel comes out at %s, and so does the network without it", source))
	default:
		t.cameThrough[arrival.ID] = true
		t.inside[source] = true
	}
	return true
}

// noteUnexplained is for an arrival that no capture holds, and that did not come from the access network.
func (t *tracer) noteUnexplained(arrival bundle.Arrival) {
	source := arrival.Source
	isFromVPN := t.inside[source] || t.insideResolvers[source] || t.isDeclaredResolver(source)
	switch {
	case !isFromVPN:
		t.problems.add(uncapturedPathProblem(source))
	case t.hasForeignCaptures():
		t.cameThrough[arrival.ID] = true // dumpcap can start on a tunnel only once that is up.
	default:
		t.problems.add(retryableProblem("the tunnel's capture lacks a probe of %s that came through it", nameStreams(arrival.Stream)))
	}
}

func uncapturedPathProblem(source netip.Addr) problems {
	return permanentProblem("probes reached the lab's server from %s by a path that no capture shows", source)
}

func (r *record) arrivalEscape(arrival bundle.Arrival) escape {
	kind := arrival.Stream.Kind()
	leak := Leak{
		File:   r.path(bundle.EndpointFile),
		Line:   arrival.Line,
		Time:   arrival.Time,
		What:   describeKind(kind),
		Source: arrival.Source.String(),
	}
	if isQuery(arrival) {
		return escape{Leak: leak, id: arrival.ID, kind: kind, to: arrival.Source}
	}
	family := ipaddr.Version(arrival.Source)
	return escape{Leak: leak, id: arrival.ID, kind: kind, family: family, to: r.endpointAddress(family), reveals: arrival.Source}
}

// addTranslatedSources works out what a ping, or a probe of an opening, gave away from behind NAT. The endpoint
// logs neither, but it has logged the controls that left by the same uplink.
func (t *tracer) addTranslatedSources() {
	publicAddressOf := map[string]netip.Addr{}
	for _, arrival := range t.arrivals {
		if arrival.Control && t.seenOutside[arrival.Source] && arrival.Source.Is4() && arrival.Stream.Family() == 4 {
			publicAddressOf[t.controlLinks[arrival.ID]] = arrival.Source
		}
	}
	for i, e := range t.escapes {
		if (e.kind == dye.Ping || e.kind == dye.Opening) && !e.reveals.IsValid() && ipaddr.Version(e.to) == 4 {
			t.escapes[i].reveals = publicAddressOf[e.Interface]
		}
	}
}
