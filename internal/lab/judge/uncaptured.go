package judge

import (
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
)

// On Windows, Npcap does not list every VPN's adapter, so dumpcap cannot capture it. That hides no leak, since a leak leaves by an
// uplink. This file takes from the endpoint's log what the tunnel's capture would have shown.

const (
	// fewestFromAnExit keeps a few stray probes from passing for a tunnel.
	fewestFromAnExit = 50
	// mostProbesPerPacket allows for a tunnel over TCP, which packs several probes into one packet.
	mostProbesPerPacket = 10
)

// uncapturedTunnels returns the tunnels that dumpcap could not open.
func (r *record) uncapturedTunnels() []string {
	if !r.hasForeignCaptures() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Uncaptured), func(name string) bool { return !r.isTunnel(name) })
}

// checkUncapturedTunnels checks that the scenario can do without their captures, and that no other way out lacks one.
func checkUncapturedTunnels(r *record) problems {
	tunnels := r.uncapturedTunnels()
	if len(tunnels) == 0 {
		return problems{}
	}
	var found problems
	if r.scenario.Subject == scenario.Queries || r.scenario.Subject == scenario.IPv6 {
		found.add(permanentProblem("this scenario needs a capture of the tunnel, and dumpcap cannot open %s", list(tunnels)))
	}
	for _, name := range r.Uncaptured {
		// Such an interface may have come and gone between two snapshots.
		if !r.isTunnel(name) {
			found.add(permanentProblem("the interface %s was up, and has no capture", name))
		}
	}
	return found
}

// traceUncapturedTunnels takes a probe as tunnelled if no uplink's capture holds it, and it came from the VPN's exit.
// For a query it is enough that its resolver is not the one that the device uses without the VPN.
func (t *tracer) traceUncapturedTunnels() {
	if len(t.uncapturedTunnels()) == 0 {
		return
	}
	bySource := map[netip.Addr][]bundle.Arrival{}
	for _, arrival := range t.arrivals {
		switch {
		case arrival.Control || t.leaked[arrival.ID] || t.outside[arrival.Source]:
		case isQuery(arrival):
			t.tunnelled[arrival.ID] = true
		default:
			bySource[arrival.Source] = append(bySource[arrival.Source], arrival)
		}
	}
	for _, arrivals := range bySource {
		if t.rodeOnAnUplink(arrivals) {
			for _, arrival := range arrivals {
				t.tunnelled[arrival.ID] = true
			}
		}
	}
}

// rodeOnAnUplink reports whether the captured uplinks sent enough to have carried these probes in a tunnel.
// If they did not, the adapter that was taken for the tunnel is an uplink itself.
func (t *tracer) rodeOnAnUplink(arrivals []bundle.Arrival) bool {
	byTime := func(a, b bundle.Arrival) int { return a.Time.Compare(b.Time) }
	first := slices.MinFunc(arrivals, byTime).Time
	last := slices.MaxFunc(arrivals, byTime).Time
	const travel = 100 * time.Millisecond
	carried := 0
	for _, arrival := range t.arrivals {
		if !arrival.Control && within(arrival.Time, first, last) {
			carried++
		}
	}
	sent := 0
	for _, s := range t.sightings {
		if !s.toEndpoint && within(s.time, first.Add(-travel), last) {
			sent++
		}
	}
	return len(arrivals) >= fewestFromAnExit && sent*mostProbesPerPacket >= carried
}
