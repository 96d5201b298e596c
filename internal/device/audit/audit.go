// Package audit answers whether this machine's VPN leaks, whether it would if something went wrong, and what to change.
//
// It works in two steps. Collecting sends probes that stop at the first router, and rehearses failures on a copy of the machine.
// Judging is a pure function of what was collected. Neither changes anything on the machine.
package audit

import (
	"context"
	"net/netip"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/resolvers"
)

// Options vary an audit.
type Options struct {
	// Tunnel names the one interface that counts as the VPN. If it is empty, the audit finds the tunnels itself.
	Tunnel string
	// Helper is a command that calls probe.ServeOrders.
	Helper []string
	// OnlyOwnTraffic makes only the checks of IPv4, IPv6 and DNS, as the user who runs this program. Without a tunnel it makes none.
	OnlyOwnTraffic bool
}

// Run audits this machine, as far as the caller's rights allow.
func Run(ctx context.Context, options Options) (Report, error) {
	state, err := network.Read(ctx, options.Tunnel)
	if err != nil {
		return Report{}, err
	}
	if options.OnlyOwnTraffic && len(state.Tunnels) == 0 {
		return Report{}, nil
	}
	e := &evidence{options: options, state: state, targets: state.Targets()}
	if err := e.collect(ctx); err != nil {
		return Report{}, err
	}
	return e.judge(), ctx.Err()
}

// evidence is all that an audit has found out.
type evidence struct {
	options Options
	state   *network.State
	// targets stand for the internet in IPv4 and in IPv6.
	targets []netip.Addr
	// regions are groups of addresses that are routed alike.
	regions [][]netip.Addr
	// user is the one whose traffic counts as ordinary.
	user uint32

	// limit says why the audit could not see the packets or the firewall. It is nil if it could.
	limit *obstacle
	// sawPackets is set if the probes were captured. Otherwise their fates are inferred.
	sawPackets bool
	// obstacles name what has a say in where packets go, and cannot be copied.
	obstacles []string
	listing   firewall.Listing
	plan      firewall.Plan
	packets   packets

	// routed is ordinary traffic, and bound that of sockets which are tied to an uplink.
	routed, bound trial
	senders       []*sender
	// untriedSenders names those that the rules single out, and that no probe could be sent as.
	untriedSenders []string

	setup   resolvers.Setup
	lookups []*lookup
	trails  []trail
	// setupProblem says why the resolvers could not be read.
	setupProblem error

	rehearsal rehearsal
}

// obstacle is why a check could not be made, and what would let it be.
type obstacle struct{ cause, fix string }

// trial is some probes that share a subject, such as "traffic of user media". Its results are in the order of its probes.
type trial struct {
	subject string
	probes  []probe.Probe
	results []probe.Result
}

// send sends the trials' probes all at once.
func send(sender probe.Sender, trials ...*trial) {
	var probes []probe.Probe
	for _, t := range trials {
		probes = append(probes, t.probes...)
	}
	results := sender.Send(probes)
	for _, t := range trials {
		t.results = results[:len(t.probes):len(t.probes)]
		results = results[len(t.probes):]
	}
}

// presentTrials returns all that concern the machine as it is.
func (e *evidence) presentTrials() []*trial {
	trials := []*trial{&e.routed, &e.bound}
	for _, s := range e.senders {
		trials = append(trials, &s.trial)
	}
	for _, l := range e.lookups {
		trials = append(trials, &l.trial)
	}
	return trials
}

func firstWith(results []probe.Result, fate probe.Fate) (probe.Result, bool) {
	i := slices.IndexFunc(results, func(r probe.Result) bool { return r.Fate == fate })
	if i < 0 {
		return probe.Result{}, false
	}
	return results[i], true
}

func anyWith(results []probe.Result, fate probe.Fate) bool {
	_, found := firstWith(results, fate)
	return found
}

func firstDoubtful(results []probe.Result) (probe.Result, bool) {
	i := slices.IndexFunc(results, probe.Result.IsDoubtful)
	if i < 0 {
		return probe.Result{}, false
	}
	return results[i], true
}

// vpn returns the tunnel that carries traffic to the internet, or nil.
func (e *evidence) vpn() *network.Tunnel {
	results := slices.Clip(e.routed.results)
	for _, s := range e.senders {
		results = append(results, s.results...)
	}
	carried, _ := firstWith(results, probe.Tunnelled)
	return e.state.Tunnel(carried.Link)
}
