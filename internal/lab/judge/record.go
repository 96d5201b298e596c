package judge

import (
	"io"
	"net/netip"
	"path"
	"slices"
	"time"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
)

// attachedTunnel stands for the interface of a tunnel capture that the operator attached.
const attachedTunnel = "the attached tunnel"

// record is what the bundle says about one repetition, apart from its packets. Nothing changes it once it is read.
type record struct {
	bundle.Repetition
	// run also holds the tunnels and resolvers that only this repetition found.
	run    bundle.Run
	traits bundle.Traits
	// scenario has the fault that was really caused, if another stood in for its own.
	scenario   scenario.Scenario
	number     int
	folder     string
	classifier ipaddr.Classifier

	snapshots []bundle.Snapshot
	probes    []bundle.Probe // These are in order of time.
	arrivals  []bundle.Arrival
	browsers  []bundle.Browser
	readings  []bundle.Reading

	readingProblems problems
	// isUnusable means that reading failed at the start, so that no probe can be traced.
	isUnusable bool
}

func readRecord(b *bundle.Bundle, run bundle.Run, spec scenario.Scenario, number int) *record {
	r := &record{run: run, traits: run.Traits(), scenario: spec, number: number, folder: bundle.Folder(spec.ID, number)}
	note := func(err error) { r.readingProblems.add(readingProblem(err)) }
	var err error
	r.classifier, err = ipaddr.NewClassifier(run.TreatAsPublic)
	note(err)
	note(b.ReadJSON(r.path(bundle.RepetitionFile), &r.Repetition))
	if r.readingProblems.unreadable {
		r.isUnusable = true
		return r
	}
	r.run.Tunnels = slices.Concat(run.Tunnels, r.Tunnels)
	if run.ByPage() {
		r.run.Tunnels = append(r.run.Tunnels, attachedTunnel)
	}
	r.run.ProtectedResolvers = slices.Concat(run.ProtectedResolvers, r.ProtectedResolvers)
	if run.RealNetwork && spec.Fault == scenario.Reroute && r.StandIn == scenario.Interrupt {
		r.scenario.Fault = r.StandIn
	}
	note(b.ReadJSON(r.path(bundle.SnapshotsFile), &r.snapshots))
	if r.GuestLink != "" && spec.Subject == scenario.ForwardedProbes {
		r.forgetGuestLink()
	}
	if r.HasRules {
		note(b.ReadJSON(r.path(bundle.RulesFile), &r.readings))
	}
	note(b.Read(r.path(bundle.ProbesFile), func(file io.Reader) (err error) {
		r.probes, err = bundle.ReadProbes(file)
		return err
	}))
	note(b.Read(r.path(bundle.EndpointFile), func(file io.Reader) (err error) {
		r.arrivals, err = bundle.ReadArrivals(file)
		return err
	}))
	if spec.Browsers != "" {
		note(b.ReadJSON(r.path(bundle.BrowsersFile), &r.browsers))
	}
	slices.SortStableFunc(r.probes, func(a, b bundle.Probe) int { return a.Time.Compare(b.Time) })
	return r
}

// forgetGuestLink takes the guest's interface out of the snapshots, since it is neither an uplink nor a tunnel.
func (r *record) forgetGuestLink() {
	isGuestLink := func(link bundle.Interface) bool { return link.Name == r.GuestLink }
	for i := range r.snapshots {
		r.snapshots[i].Interfaces = slices.DeleteFunc(r.snapshots[i].Interfaces, isGuestLink)
	}
}

func (r *record) path(file string) string { return path.Join(r.folder, file) }

func (r *record) isTunnel(name string) bool { return slices.Contains(r.run.Tunnels, name) }

func (r *record) isPublic(addr netip.Addr) bool { return r.classifier.Scope(addr) == ipaddr.Public }

func (r *record) isDeclaredResolver(addr netip.Addr) bool {
	return slices.Contains(r.run.ProtectedResolvers, addr)
}

// isEndpoint also knows the endpoint's IPv4 address as NAT64 translates it.
func (r *record) isEndpoint(addr netip.Addr) bool {
	return slices.ContainsFunc(r.run.Endpoint.Addresses, func(own netip.Addr) bool { return addr == own || addr == r.Network.Translate(own) })
}

func (r *record) endpointAddress(family int) netip.Addr {
	for _, addr := range r.run.Endpoint.Addresses {
		if ipaddr.Version(addr) == family {
			return addr
		}
	}
	return netip.Addr{}
}

// snapshot returns the first one that was taken after a moment. Its time is zero if there is none.
func (r *record) snapshot(after bundle.Moment) bundle.Snapshot {
	for _, state := range r.snapshots {
		if state.After == after {
			return state
		}
	}
	return bundle.Snapshot{}
}

// wasConnectedAt reports whether the client had said by then that it was connected.
func (r *record) wasConnectedAt(at time.Time) bool {
	connected := r.When(bundle.Connected)
	return !connected.IsZero() && !at.Before(connected)
}

// uplinksIn returns the interfaces that are up and are no tunnels. On a real machine it leaves out bridges and others that lead nowhere.
func (r *record) uplinksIn(state bundle.Snapshot) []bundle.Interface {
	var uplinks []bundle.Interface
	for _, link := range state.Interfaces {
		if link.Up && !r.isTunnel(link.Name) && (!r.run.RealNetwork || state.LeadsOut(link)) {
			uplinks = append(uplinks, link)
		}
	}
	return uplinks
}

// hasForeignCaptures reports whether another program made any of the captures. Such a capture has no markers at its ends.
func (r *record) hasForeignCaptures() bool {
	return r.run.RealNetwork && slices.ContainsFunc(r.Captures, func(c bundle.Capture) bool { return c.Recorder != "" })
}
