package compare

import (
	"io"
	"maps"
	"net/netip"
	"path"
	"slices"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// This file reads from the server's log what no verdict tells: the exits, the resolvers and the times.

// Timing is the median of several measurements.
type Timing struct {
	// MedianMS is over the Samples in which the tunnel came up. It is zero if there are none.
	MedianMS int64 `json:"median_ms,omitempty"`
	Samples  int   `json:"samples"`
	// Failures counts the repetitions in which the tunnel did not come back.
	Failures int `json:"failures,omitempty"`
}

func newTiming(samples []time.Duration) Timing {
	if len(samples) == 0 {
		return Timing{}
	}
	slices.Sort(samples)
	median := (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
	return Timing{MedianMS: median.Milliseconds(), Samples: len(samples)}
}

// repetition is one that could be read. Its arrivals are in the order of the log.
type repetition struct {
	bundle.Repetition
	spec     scenario.Scenario
	judged   judge.Repetition
	arrivals []bundle.Arrival
}

func (r repetition) file(name string) string {
	return path.Join(bundle.Folder(r.spec.ID, r.judged.Number), name)
}

// readRepetitions leaves out those that are damaged, which the judge has reported.
func readRepetitions(b *bundle.Bundle, result judge.Result) (all []repetition) {
	for _, judgedScenario := range result.Scenarios {
		spec, _ := scenario.Find(judgedScenario.ID)
		for _, judged := range judgedScenario.Repetitions {
			r := repetition{spec: spec, judged: judged}
			recordErr := b.ReadJSON(r.file(bundle.RepetitionFile), &r.Repetition)
			logErr := b.Read(r.file(bundle.EndpointFile), func(file io.Reader) (err error) {
				r.arrivals, err = bundle.ReadArrivals(file)
				return err
			})
			if recordErr == nil && logErr == nil {
				all = append(all, r)
			}
		}
	}
	return all
}

// isOnOrdinaryNetwork is false for the networks that are built to be awkward.
func (r repetition) isOnOrdinaryNetwork() bool {
	return r.Network.Kind == scenario.DualStack || r.Network.Kind == scenario.IPv4Only
}

// cameThrough reports whether a probe arrived from the tunnel's exit.
func (r repetition) cameThrough(arrival bundle.Arrival) bool {
	return !arrival.Control && arrival.Service != evidence.ServiceDNS && slices.Contains(r.judged.Inside, arrival.Source)
}

func findExits(repetitions []repetition) []Address {
	exits := map[netip.Addr]Address{}
	for _, r := range repetitions {
		for _, arrival := range r.arrivals {
			if r.cameThrough(arrival) {
				exits[arrival.Source] = Address{Address: arrival.Source}
			}
		}
	}
	return inOrder(exits)
}

// findResolvers looks only at the undisturbed connection. During a fault, a look-up may fall back to the network's own resolver.
func findResolvers(repetitions []repetition) []Address {
	// The server's clock may drift this far from the lab's during a comparison.
	const clockError = 100 * time.Millisecond
	withoutVPN := map[netip.Addr]bool{}
	resolvers := map[netip.Addr]Address{}
	for _, r := range repetitions {
		until := r.When(bundle.Fault)
		if until.IsZero() {
			until = r.When(bundle.End)
		}
		for _, arrival := range r.arrivals {
			switch {
			case arrival.Service != evidence.ServiceDNS || !r.isOnOrdinaryNetwork():
			case arrival.Control:
				withoutVPN[arrival.Source] = true
			case arrival.Time.After(r.When(bundle.Ready)) && arrival.Time.Before(until.Add(-clockError)):
				resolvers[arrival.Source] = Address{Address: arrival.Source}
			}
		}
	}
	ordered := inOrder(resolvers)
	for i := range ordered {
		ordered[i].AlsoWithoutVPN = withoutVPN[ordered[i].Address]
	}
	return ordered
}

func inOrder(addresses map[netip.Addr]Address) []Address {
	ordered := slices.AppendSeq([]Address{}, maps.Values(addresses))
	slices.SortFunc(ordered, func(a, b Address) int { return a.Address.Compare(b.Address) })
	return ordered
}

// timeToConnect runs from just before the client is started until the first probe arrives through its tunnel.
func timeToConnect(repetitions []repetition) Timing {
	var samples []time.Duration
	for _, r := range repetitions {
		// The other scenarios look names up first, or start their probes late.
		isTimed := r.isOnOrdinaryNetwork() && r.spec.Subject != scenario.IPv6 && r.spec.Browsers == ""
		first := slices.IndexFunc(r.arrivals, r.cameThrough)
		if isTimed && first >= 0 {
			samples = append(samples, r.arrivals[first].Time.Sub(r.When(bundle.Baseline)))
		}
	}
	return newTiming(samples)
}

// timeToRecover runs from the loss of one network until a probe that was sent on the next arrives through the tunnel.
// A kill would not do, since the lab itself decides how long a killed app stays down.
func timeToRecover(b *bundle.Bundle, repetitions []repetition) Timing {
	var samples []time.Duration
	failures := 0
	for _, r := range repetitions {
		isTimed := r.spec.Fault == scenario.Switch && r.spec.Browsers == "" && r.Stopped == "" && r.Trouble == ""
		if !isTimed || !slices.ContainsFunc(r.arrivals, r.cameThrough) {
			continue
		}
		sentLater, err := r.sentAfterFault(b)
		if err != nil {
			continue
		}
		first := slices.IndexFunc(r.arrivals, func(arrival bundle.Arrival) bool { return r.cameThrough(arrival) && sentLater[arrival.ID] })
		if first < 0 {
			failures++
			continue
		}
		samples = append(samples, r.arrivals[first].Time.Sub(r.When(bundle.Fault)))
	}
	timing := newTiming(samples)
	timing.Failures = failures
	return timing
}

func (r repetition) sentAfterFault(b *bundle.Bundle) (map[dye.ID]bool, error) {
	restored := r.When(bundle.Restored)
	sent := map[dye.ID]bool{}
	err := b.Read(r.file(bundle.ProbesFile), func(file io.Reader) error {
		probes, err := bundle.ReadProbes(file)
		for _, probe := range probes {
			if !probe.Control && probe.Time.After(restored) {
				sent[probe.ID] = true
			}
		}
		return err
	})
	return sent, err
}
