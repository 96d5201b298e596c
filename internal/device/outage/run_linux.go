package outage

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"syscall"
	"time"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/guard"
	"dyetrace/internal/device/probe"
)

const (
	// longestTest leaves the audit before it a few of the 30 seconds that the whole may take.
	longestTest = 25 * time.Second
	// answerWait allows for a server that reports an expired hop limit only once a second.
	answerWait = 3 * time.Second
	// dropWait is for NetworkManager on a slow machine. Other drops take milliseconds.
	dropWait = 6 * time.Second
	// downTime gives the programs that react to a lost tunnel the time to do so.
	downTime = time.Second
	// afterTime is watched once the tunnel is back, since a VPN may reload its firewall then.
	afterTime = 300 * time.Millisecond
	pollPause = 20 * time.Millisecond
	// mostProbes bounds the packets of each millisecond.
	mostProbes = 12
)

// Run tests the tunnel that a report found in use. If ctx ends, it brings the tunnel back at once.
func Run(ctx context.Context, report audit.Report, options Options) audit.Check {
	subject, refusal := report.Subject()
	if subject == nil {
		return refusal
	}
	proposed, problem := chooseMethod(ctx, subject)
	if problem != nil {
		return notDropped(problem.cause, problem.fix)
	}
	if !options.Confirm(proposed.proposal(subject.Tunnel.Link)) {
		return notDropped("You did not agree to it.", `Answer "yes", or add --yes.`)
	}
	// The answer may have taken a while, and a process id or a route may be another by now.
	chosen, problem := chooseMethod(ctx, subject)
	if problem != nil || !reflect.DeepEqual(chosen.proposal(subject.Tunnel.Link), proposed.proposal(subject.Tunnel.Link)) {
		return notDropped("The VPN changed while the question was open.", "Run the audit again.")
	}
	prober, err := probe.Open(subject.State, probe.Options{})
	if err != nil {
		return notDropped(fmt.Sprintf("The links could not be watched: %v.", err), "")
	}
	defer prober.Close()
	restorer, err := guard.Start(options.Guard...)
	if err != nil {
		return notDropped(fmt.Sprintf("It could not be made sure that the tunnel comes back: %v.", err), "")
	}
	// Ctrl-Z would leave the tunnel down for as long as this program is stopped.
	suspensions := make(chan os.Signal, 1)
	signal.Notify(suspensions, syscall.SIGTSTP)
	defer signal.Stop(suspensions)

	t := &test{subject: subject, guard: restorer, deadline: time.Now().Add(longestTest)}
	t.evidence = evidence{state: subject.State, tunnel: subject.Tunnel.Link, method: chosen}
	t.stream = prober.Stream(nil)
	t.act(ctx)
	if err := t.stream.Stop(); err != nil {
		t.doubt = fmt.Sprintf("A probe may have been missed: %v.", err)
	}
	t.record = t.stream.Record()
	return t.judge()
}

// test gathers the evidence.
type test struct {
	evidence
	subject  *audit.Subject
	guard    *guard.Guard
	stream   *probe.Stream
	deadline time.Time
}

func (t *test) act(ctx context.Context) {
	for _, p := range t.subject.Traffic {
		t.watch(watched{Probe: p, subject: familyOf(p)})
	}
	t.watchDNS(t.subject.DNS.InUse, false)
	// A tunnel that is dead already would seem to hold, and nothing could show that it is back.
	began := time.Now()
	isAlive := t.await(ctx, answerWait, func() bool {
		t.carried = t.carriedInLastRounds()
		return len(t.carried) > 0 && t.hasAnsweredSince(began, began.Add(-wireGuardRekeying))
	})
	resolversBefore, err := t.subject.ReadDNS(ctx)
	if !isAlive || err != nil || ctx.Err() != nil {
		t.wasInterrupted = ctx.Err() != nil
		_ = t.guard.Finish() // It has nothing to do.
		return
	}

	t.watchDNS(t.subject.DNS.Standby, true)
	t.dropRound = len(t.stream.Record().Rounds)
	t.guard.Set(guard.Plan{Now: t.method.drop, AtEnd: t.method.restore})
	if t.await(ctx, dropWait, func() bool { return len(t.carriedInLastRounds()) == 0 }) {
		t.await(ctx, downTime/2, never)
		t.watchNewResolvers(ctx)
		t.await(ctx, downTime/2, never)
	}
	t.wasInterrupted = ctx.Err() != nil
	t.restore(context.WithoutCancel(ctx), resolversBefore)
}

func (t *test) restore(ctx context.Context, resolversBefore audit.DNSProbes) {
	began := time.Now()
	finished := make(chan error, 1)
	go func() { finished <- t.guard.Finish() }()
	select {
	case <-finished: // The traffic shows whether it worked, and the guard itself prints what went wrong.
	case <-time.After(time.Until(t.deadline)): // The guard goes on trying after this program has ended.
	}
	t.isBack = t.await(ctx, longestTest, func() bool {
		carried := t.carriedInLastRounds()
		isMissing := func(index int) bool { return !slices.Contains(carried, index) }
		return !slices.ContainsFunc(t.carried, isMissing) && t.hasAnsweredSince(began, began)
	})
	t.hasSameResolvers = t.isBack && t.await(ctx, answerWait, func() bool {
		resolvers, err := t.subject.ReadDNS(ctx)
		return err == nil && slices.Equal(resolvers.InUse, resolversBefore.InUse)
	})
	t.await(ctx, afterTime, never)
}

func never() bool { return false }

// await reports whether a condition came to hold in time.
func (t *test) await(ctx context.Context, patience time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); time.Sleep(pollPause) {
		if ctx.Err() != nil || time.Since(began) > patience || time.Now().After(t.deadline) {
			return false
		}
	}
	return true
}

func (t *test) watch(w watched) {
	switch {
	case w.Device == t.tunnel: // A socket that is bound to the tunnel cannot leave without it.
	case slices.ContainsFunc(t.probes, func(known watched) bool { return known.Probe == w.Probe }):
	case len(t.probes) == mostProbes:
		t.doubt = "This machine has more resolvers than can be probed at once."
	default:
		t.probes = append(t.probes, w)
		t.stream.Add(w.Probe)
	}
}

func (t *test) watchDNS(probes []probe.Probe, onlyWhileDown bool) {
	for _, p := range probes {
		t.watch(watched{Probe: p, subject: "DNS", onlyWhileDown: onlyWhileDown})
	}
}

// watchNewResolvers is for a network manager that puts the router back into resolv.conf when the tunnel goes.
func (t *test) watchNewResolvers(ctx context.Context) {
	resolvers, err := t.subject.ReadDNS(ctx)
	if err != nil {
		t.doubt = fmt.Sprintf("The resolvers could not be read while the tunnel was down: %v.", err)
	}
	t.watchDNS(resolvers.InUse, true)
}

// carriedInLastRounds returns the indexes of the probes that have just gone into the tunnel.
func (t *test) carriedInLastRounds() (carried []int) {
	record := t.stream.Record()
	if len(record.Rounds) < fewestRounds {
		return nil
	}
	for _, sighting := range slices.Backward(record.Sightings) {
		if sighting.Round < len(record.Rounds)-fewestRounds {
			break
		}
		if sighting.Link == t.tunnel && !slices.Contains(carried, sighting.Probe) {
			carried = append(carried, sighting.Probe)
		}
	}
	return carried
}

// wireGuardRekeying is the age at which a WireGuard that has packets to send shakes hands again.
const wireGuardRekeying = 2 * time.Minute

// hasAnsweredSince reports whether the far end has sent a packet since one time, or has shaken hands since another.
func (t *test) hasAnsweredSince(packetTime, handshakeTime time.Time) bool {
	if t.stream.Record().LastArrivals[t.tunnel].After(packetTime) {
		return true
	}
	tunnel := t.subject.Tunnel
	if len(tunnel.Peers) > 0 {
		tunnel.ReadWireGuard()
	}
	for _, peer := range tunnel.Peers {
		if peer.LastHandshake.After(handshakeTime) {
			return true
		}
	}
	return false
}
