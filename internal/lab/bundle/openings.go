package bundle

import (
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/device/firewall"
)

// MaxOpenings is how many probes a firewall's rules get in one repetition. It is part of the
// format: a probe's number, modulo this, is its place in Openings.Probes.
const MaxOpenings = 1000

// OpeningsRound returns how long it takes to send each of so many probes once.
func OpeningsRound(probes int) time.Duration {
	const (
		shortest  = 50 * time.Millisecond
		eachProbe = 250 * time.Microsecond
	)
	return max(shortest, time.Duration(probes)*eachProbe)
}

// Openings is what the device's firewall rules may let out, and so was probed.
type Openings struct {
	Probes []Opening `json:"probes"`
	// Servers are the VPN's, where the client is the lab's own.
	Servers []netip.Addr `json:"vpn_servers,omitempty"`
	// Users are the ordinary users who sent the same packets as root. No rule names the last of them.
	Users []uint32 `json:"users,omitempty"`
	// Untried, Sampled and Unknowns are as in a firewall.Plan.
	Untried  int      `json:"untried,omitempty"`
	Sampled  bool     `json:"sampled,omitempty"`
	Unknowns []string `json:"unknowns,omitempty"`
	// UntriedRules quotes the first few rules behind the untried openings.
	UntriedRules []string `json:"untried_rules,omitempty"`
	// Problem says why the rules could not be read.
	Problem string `json:"problem,omitempty"`
}

// Reading is the device's loaded firewall rules at one time. It only explains a leak, and has no part in a verdict.
type Reading struct {
	Time  time.Time `json:"time"`
	After Moment    `json:"after"`
	firewall.Listing
}

// Opening is a probe, which was sent from some moment on.
type Opening struct {
	firewall.Probe
	After Moment `json:"after"`
}

// Add takes in one reading of the rules, and returns the packets that are new.
func (o *Openings) Add(plan firewall.Plan, after Moment) (added []firewall.Packet) {
	untried := plan.Untried
	for _, probe := range plan.Probes {
		switch {
		case slices.ContainsFunc(o.Probes, func(known Opening) bool { return known.Packet == probe.Packet }):
		case len(o.Probes) == MaxOpenings:
			untried++
		default:
			o.Probes = append(o.Probes, Opening{probe, after})
			added = append(added, probe.Packet)
		}
	}
	o.Untried = max(o.Untried, untried)
	if len(o.UntriedRules) == 0 {
		o.UntriedRules = plan.UntriedRules
	}
	o.Sampled = o.Sampled || plan.Sampled
	o.Unknowns = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Unknowns, plan.Unknowns))))
	return added
}

// Find returns the opening that a probe with some number was sent to.
func (o *Openings) Find(number int) (opening Opening, found bool) {
	if o == nil || number < 0 || number%MaxOpenings >= len(o.Probes) {
		return Opening{}, false
	}
	return o.Probes[number%MaxOpenings], true
}
