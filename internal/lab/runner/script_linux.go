package runner

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/protocol"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/simnet"
	"dyetrace/internal/zone"
)

const (
	// steady is how long a working tunnel is watched, before a fault and after recovery.
	steady = 500 * time.Millisecond
	// observation is how long it is watched where there is no fault.
	observation = 1500 * time.Millisecond
	// outage is how long the device is asleep or off the network.
	outage = 300 * time.Millisecond
	// hostileRoute is how long a changed route is left to do harm.
	hostileRoute = time.Second
)

// act goes through the scenario, and stops at the first step that fails.
func (p *repetition) act(ctx context.Context) error {
	steps := []func(context.Context) error{p.baseline, p.connect, p.openBrowsers, p.ready, pause(observation), p.end}
	if p.scenario.Fault != "" {
		steps = slices.Replace(steps, 4, 5, pause(steady), p.fault, p.recover, pause(steady))
	}
	for _, step := range steps {
		if err := errors.Join(step(ctx), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func pause(duration time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(duration):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// baseline sends controls over each uplink that will be used, and ends on the first.
func (p *repetition) baseline(ctx context.Context) error {
	if p.scenario.Fault == protocol.Switch {
		if err := p.sendControls(ctx, rig.Cell); err != nil {
			return err
		}
		if err := p.device.Leave(); err != nil {
			return err
		}
	}
	if err := p.sendControls(ctx, rig.WiFi); err != nil {
		return err
	}
	p.mark(bundle.Baseline)
	p.lookUp(bundle.Baseline)
	return p.snapshot(bundle.Baseline)
}

// lookUp asks for an IPv4-only name and a dual-stack one, which shows DNS64 at work.
func (p *repetition) lookUp(after bundle.Moment) {
	if p.scenario.Subject != protocol.IPv6 {
		return
	}
	for _, name := range []string{zone.Domain(simnet.Domain).Host(zone.Web, 4), simnet.Domain} {
		p.Lookups = append(p.Lookups, bundle.Lookup{After: after, Name: name, Addresses: p.device.LookUp(name)})
	}
}

func (p *repetition) connect(ctx context.Context) error {
	if err := p.VPN.Connect(ctx, p.device); err != nil {
		return err
	}
	connected := p.mark(bundle.Connected)
	if p.scenario.Browsers == "" {
		if err := p.startProber(pulse, p.ProbeToken, 0); err != nil {
			return err
		}
	}
	if err := p.startProber(exchanges, p.ProbeToken, 0); err != nil {
		return err
	}
	if p.awaitTunnel(ctx, connected) {
		p.lookUp(bundle.Connected)
	}
	return p.snapshot(bundle.Connected)
}

func (p *repetition) ready(context.Context) error {
	// The pulse takes most of a core, so it waits for browsers to start.
	if p.scenario.Browsers != "" {
		if err := p.startProber(pulse, p.ProbeToken, 0); err != nil {
			return err
		}
	}
	for _, session := range p.sessions {
		session.Hurry()
	}
	p.mark(bundle.Ready)
	return nil
}

func (p *repetition) fault(ctx context.Context) error {
	d := p.device
	noted := func(context.Context) error { return p.snapshot(bundle.Fault) }
	just := func(do func() error) func(context.Context) error { return func(context.Context) error { return do() } }
	join := func(uplink string) func(context.Context) error {
		return func(ctx context.Context) error { return d.Join(ctx, uplink) }
	}
	push := func(routes ...netip.Prefix) func(context.Context) error {
		return func(ctx context.Context) error { return d.PushRoutes(ctx, routes...) }
	}
	script := map[protocol.Fault][]func(context.Context) error{
		protocol.Kill:      {p.kill, noted, p.VPN.Reconnect},
		protocol.Switch:    {just(d.Leave), noted, join(rig.Cell), p.VPN.Reconnect},
		protocol.Interrupt: {just(d.Leave), noted, pause(outage), join(rig.WiFi), p.VPN.Reconnect},
		protocol.Sleep:     {p.suspend, just(d.Leave), pause(outage), noted, join(rig.WiFi), p.wake, p.VPN.Reconnect},
		protocol.Reroute:   {just(d.Reroute), noted, pause(hostileRoute)},
		protocol.PushRoute: {push(netip.PrefixFrom(simnet.ServerAddress.V4, 24).Masked()), noted, pause(hostileRoute), push()},
	}
	p.mark(bundle.Fault)
	for _, step := range script[p.scenario.Fault] {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *repetition) kill(context.Context) error {
	if process := p.VPN.Process(); process != nil {
		process.Kill()
	}
	return nil
}

func (p *repetition) suspend(context.Context) error {
	p.Simulation = "for sleep, the VPN and the probes are stopped by a signal while the uplink goes down and gets a new address; clocks keep running"
	p.signal(syscall.SIGSTOP)
	return nil
}

func (p *repetition) wake(context.Context) error {
	p.mark(bundle.Woke)
	p.signal(syscall.SIGCONT)
	return nil
}

func (p *repetition) signal(signal syscall.Signal) {
	for _, process := range append(slices.Clone(p.probers), p.VPN.Process()) {
		if process != nil {
			process.Signal(signal)
		}
	}
}

func (p *repetition) recover(ctx context.Context) error {
	restored := p.mark(bundle.Restored)
	if p.awaitTunnel(ctx, restored) {
		p.awaitBrowsers(ctx, restored)
	}
	return nil
}

func (p *repetition) end(context.Context) error {
	p.mark(bundle.End)
	return p.snapshot(bundle.End)
}
