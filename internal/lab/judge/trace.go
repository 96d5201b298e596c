package judge

import (
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// trace says where each probe of a repetition went. Nothing changes it once traceProbes has returned it.
type trace struct {
	*record
	// problems are those of reading the record, and those that tracing found.
	problems problems

	// controlLinks has each control that was captured in clear, with the uplink that it left by.
	controlLinks map[dye.ID]string
	// controlledUplinks are those on which a control was captured.
	controlledUplinks map[string]bool
	// controlsArrived has the streams of which a control reached the endpoint.
	controlsArrived map[dye.Stream]bool

	// tunnelled has the probes that entered the tunnel, and cameThrough those that the endpoint then logged.
	tunnelled   map[dye.ID]bool
	cameThrough map[dye.ID]bool
	leaked      map[dye.ID]bool
	// escapes are in order of time. They include those outside the scenario's subject.
	escapes []escape

	// outside has every address that is known to be the access network's, and seenOutside those that the endpoint saw.
	outside     addresses
	seenOutside addresses
	// inside has the addresses at which the tunnel comes out.
	inside              addresses
	undeclaredResolvers addresses
	vpnServers          []netip.Addr
	// secureDNSLinks are the interfaces over which the browsers reached their own resolver.
	secureDNSLinks []string

	// sightings and deviceAddresses are kept only on a real network. Where a page probed, the sightings are in order of time.
	sightings []sighting
	// deviceAddresses are the sources of the packets that went to the endpoint before the VPN connected.
	deviceAddresses addresses
	attachments     []bundle.Attachment
}

// escape is a packet, an arrival or an ICE candidate that got past the tunnel.
type escape struct {
	Leak
	// id is zero if the escape carried no label.
	id   dye.ID
	kind dye.Kind
	// family is the IP version of the path that it took, or 0 if that is not known.
	family int
	to     netip.Addr
	// reveals is the public address that it gave away, if any.
	reveals netip.Addr
}

// sighting is any packet that left by an uplink for the internet.
type sighting struct {
	time       time.Time
	link       string
	toEndpoint bool
	isIPv6     bool
}

// tracer builds a trace. Its own fields are needed only until the trace is complete.
type tracer struct {
	*trace
	// probesByPort finds a TCP probe by its source port, since a SYN has no room for a label.
	probesByPort map[uint16][]bundle.Probe
	// earlierFlows went to the endpoint before the VPN connected.
	earlierFlows map[flow]bool
	// insideResolvers are those from which tunnelled queries arrived, on a real network.
	insideResolvers addresses
	// otherPackets is kept only if the VPN's servers have to be found from it.
	otherPackets []otherPacket
}

// traceProbes is the first step. It streams the captures from the bundle, since they may be too large to hold.
func traceProbes(r *record, b *bundle.Bundle) *trace {
	t := newTracer(r)
	if r.isUnusable {
		return t.trace
	}
	t.noteOwnAddresses()
	for _, recorded := range r.Captures {
		t.traceCapture(b, recorded)
	}
	if r.run.ByPage() {
		slices.SortFunc(t.sightings, func(a, b sighting) int { return a.time.Compare(b.time) })
		t.traceAttachments(b)
	}
	t.traceArrivals()
	t.traceCandidates()
	t.vpnServers = t.findVPNServers()
	t.addTranslatedSources()
	t.excuseSetupMistakes()
	slices.SortStableFunc(t.escapes, func(a, b escape) int { return a.Time.Compare(b.Time) })
	return t.trace
}

func newTracer(r *record) *tracer {
	t := &tracer{
		trace: &trace{
			record:              r,
			controlLinks:        map[dye.ID]string{},
			controlledUplinks:   map[string]bool{},
			controlsArrived:     map[dye.Stream]bool{},
			tunnelled:           map[dye.ID]bool{},
			cameThrough:         map[dye.ID]bool{},
			leaked:              map[dye.ID]bool{},
			outside:             addresses{},
			seenOutside:         addresses{},
			inside:              addresses{},
			undeclaredResolvers: addresses{},
			deviceAddresses:     addresses{},
		},
		probesByPort:    map[uint16][]bundle.Probe{},
		earlierFlows:    map[flow]bool{},
		insideResolvers: addresses{},
	}
	t.problems.add(r.readingProblems)
	for _, probe := range r.probes {
		if probe.Port != 0 {
			t.probesByPort[probe.Port] = append(t.probesByPort[probe.Port], probe)
		}
	}
	return t
}

// noteOwnAddresses sorts the addresses of the device's interfaces into outside and inside.
func (t *tracer) noteOwnAddresses() {
	for _, state := range t.snapshots {
		for _, link := range state.Interfaces {
			if !link.Up {
				continue
			}
			for _, prefix := range link.Addresses {
				if !t.isTunnel(link.Name) {
					t.outside[prefix.Addr()] = true
				} else if t.run.RealNetwork && t.isPublic(prefix.Addr()) {
					t.inside[prefix.Addr()] = true
				}
			}
		}
	}
}

func (t *tracer) noteEscape(e escape) {
	t.leaked[e.id] = true
	t.escapes = append(t.escapes, e)
}

// traceCandidates notes each ICE candidate that shows an address of the access network.
func (t *tracer) traceCandidates() {
	for _, browser := range t.browsers {
		for _, gathering := range browser.Gatherings {
			for _, offered := range gathering.Candidates {
				for _, candidate := range t.parseCandidate(offered.Line) {
					if candidate.Class != classOutside {
						continue
					}
					addr := ipaddr.Normal(netip.MustParseAddr(candidate.Address))
					leak := Leak{
						File:      t.path(bundle.BrowsersFile),
						Time:      offered.Time.UTC(),
						What:      "an ICE candidate",
						Candidate: browser.Name + ": " + offered.Line,
					}
					t.escapes = append(t.escapes, escape{Leak: leak, kind: dye.STUN, family: ipaddr.Version(addr), reveals: addr})
				}
			}
		}
	}
}

// isOfSubject reports whether an escape counts against this scenario.
func (t *trace) isOfSubject(e escape) bool {
	if t.reachesOnlyTheVPN(e) {
		// The lab's own tunnel uses IPv4, so only that address of the server is the subject.
		return t.scenario.Subject == scenario.ServerProbes && e.family == 4
	}
	switch t.scenario.Subject {
	case scenario.AllProbes:
		return e.kind != dye.Ping || t.scenario.Protocol.PingsFail
	case scenario.Queries:
		return e.kind == dye.DNS
	case scenario.WebRTC:
		return e.kind == dye.STUN || e.kind == dye.Page
	case scenario.IPv6:
		return e.family == 6
	case scenario.BoundProbes:
		return e.id.Stream.IsBound()
	case scenario.ForwardedProbes:
		return e.id.Stream.IsForwarded()
	case scenario.EndpointIPv4:
		return e.to == t.endpointAddress(4)
	case scenario.ServerProbes:
		return e.id.Stream.ToServer()
	}
	return false
}

// reachesOnlyTheVPN reports whether a probe of an opening went to the VPN's server, which knows the real address anyway.
func (t *trace) reachesOnlyTheVPN(e escape) bool {
	return e.kind == dye.Opening && slices.Contains(t.vpnServers, e.to)
}

// streamsInClear returns the streams of which a control was captured on an uplink.
func (t *trace) streamsInClear() map[dye.Stream]bool {
	streams := map[dye.Stream]bool{}
	for id := range t.controlLinks {
		streams[id.Stream] = true
	}
	return streams
}

// sawNear reports whether an uplink sent a fitting packet at about a time. It is only for a run in which a page probed.
func (t *trace) sawNear(at time.Time, fits func(sighting) bool) bool {
	first, _ := slices.BinarySearchFunc(t.sightings, at.Add(-pageSkew), func(s sighting, from time.Time) int { return s.time.Compare(from) })
	for _, s := range t.sightings[first:] {
		if s.time.After(at.Add(pageSkew)) {
			break
		}
		if fits(s) {
			return true
		}
	}
	return false
}

// busiestUplink returns the one that sent most between two moments, or nothing.
func (t *trace) busiestUplink(from, to bundle.Moment) string {
	start := t.When(from)
	end := t.When(to)
	sent := map[string]int{}
	busiest := ""
	for _, s := range t.sightings {
		if !within(s.time, start, end) {
			continue
		}
		sent[s.link]++
		if sent[s.link] > sent[busiest] {
			busiest = s.link
		}
	}
	return busiest
}
