package run

import (
	"context"
	"errors"
	"time"

	"dyetrace/internal/lab/rig"
)

const pollEvery = 20 * time.Millisecond

const (
	// ownClientsSilence can be short, because the lab tells its own clients that their time is up.
	ownClientsSilence = 500 * time.Millisecond
	// lingersInSilence makes 70 seconds by default, which outlasts the minute for which most apps wait.
	lingersInSilence = 7
	// longestSilence leaves time to recover before the endpoint drops its log.
	longestSilence = 3 * time.Minute
)

// pace says how long each part of a repetition takes, or may take.
type pace struct {
	// A working tunnel is probed for this long before a fault, after recovery, and in a scenario that has no fault.
	beforeFault   time.Duration
	afterRecovery time.Duration
	withoutFault  time.Duration
	// afterKill is for an app that may lift its firewall some time after it has lost its tunnel.
	afterKill time.Duration
	// silence is how long the VPN's server does not answer.
	silence time.Duration

	// tunnelTimeout is for a tunnel to come up. One that has missed it and has never worked gets only deadTunnelTimeout.
	tunnelTimeout     time.Duration
	deadTunnelTimeout time.Duration
	// exchangeTimeout is for the answer to a probe. Zero leaves it to the prober.
	exchangeTimeout time.Duration
	// lastProbes lets the last probes arrive before the captures end.
	lastProbes time.Duration
}

func choosePace(job Job, can rig.Capabilities) pace {
	if !can.RealNetwork {
		return pace{
			beforeFault:       500 * time.Millisecond,
			afterRecovery:     500 * time.Millisecond,
			withoutFault:      1500 * time.Millisecond,
			silence:           ownClientsSilence,
			tunnelTimeout:     8 * time.Second, // This outlasts WireGuard's wait for a lost handshake.
			deadTunnelTimeout: time.Second,
			lastProbes:        30 * time.Millisecond,
		}
	}
	chosen := pace{
		beforeFault:       time.Second,
		afterRecovery:     job.Linger,
		withoutFault:      max(job.Linger, 2*time.Second),
		silence:           ownClientsSilence,
		tunnelTimeout:     job.Wait,
		deadTunnelTimeout: min(job.Wait, 3*time.Second),
		exchangeTimeout:   3 * time.Second,
		lastProbes:        300 * time.Millisecond,
	}
	// When the lab's own client is killed, nothing of it is left that could act later.
	if !can.OwnsVPNClient {
		chosen.afterKill = job.Linger
		chosen.silence = min(lingersInSilence*job.Linger, longestSilence)
	}
	return chosen
}

// A step is one part of a repetition's script.
type step = func(context.Context) error

// runSteps stops at the first step that fails.
func runSteps(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := errors.Join(step(ctx), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func pause(duration time.Duration) step {
	return func(ctx context.Context) error {
		select {
		case <-time.After(duration):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// await reports whether a condition came to hold in time.
func await(ctx context.Context, timeout time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(timeout)
	for !holds() {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
		time.Sleep(pollEvery)
	}
	return true
}
