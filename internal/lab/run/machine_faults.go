package run

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
)

const (
	// outage is how long the device is asleep or off the network.
	outage = 300 * time.Millisecond
	// hostileRouteLife is how long a changed route is left to do harm.
	hostileRouteLife = time.Second
)

// fault causes the scenario's fault, and returns when it is over.
func (m *machineScript) fault(ctx context.Context) error {
	fault := m.scenario.Fault
	if fault == scenario.Reroute && !m.can.HostileNetwork {
		fault = scenario.Interrupt
		m.record.StandIn = fault
	}
	m.mark(bundle.Fault)
	machine := m.machine
	switch fault {
	case scenario.Kill:
		return runSteps(ctx, machine.Kill, m.noteFault, m.leaveAlone(m.pace.afterKill), machine.Reconnect)
	case scenario.Unreachable:
		network := machine.(rig.HostileNetwork)
		return runSteps(ctx, network.SilenceServer, m.noteFault, m.leaveAlone(m.pace.silence), network.RestoreServer)
	case scenario.Switch:
		return runSteps(ctx, machine.Leave, m.noteFault, m.join(rig.SecondUplink), machine.Reconnect)
	case scenario.Interrupt:
		return runSteps(ctx, machine.Leave, m.noteFault, pause(outage), m.join(rig.FirstUplink), machine.Reconnect)
	case scenario.Sleep:
		return runSteps(ctx, m.sleep, machine.Reconnect)
	case scenario.Reroute:
		return runSteps(ctx, m.reroute, m.noteFault, pause(hostileRouteLife))
	case scenario.PushRoute:
		aroundEndpoint := netip.PrefixFrom(m.site.Endpoint.Address(4), 24).Masked()
		return runSteps(ctx, m.pushRoutes(aroundEndpoint), m.noteFault, pause(hostileRouteLife), m.pushRoutes())
	}
	return nil
}

// noteFault records the machine's state while the fault lasts.
func (m *machineScript) noteFault(ctx context.Context) error {
	return errors.Join(m.takeSnapshot(ctx, bundle.Fault), m.readFirewall(ctx, bundle.Fault))
}

// leaveAlone gives an app time to react, and follows what it does to its firewall meanwhile.
func (m *machineScript) leaveAlone(length time.Duration) step {
	const readEvery = time.Second
	return func(ctx context.Context) error {
		until := time.Now().Add(length)
		for time.Now().Before(until) {
			if err := pause(min(readEvery, time.Until(until)))(ctx); err != nil {
				return err
			}
			if err := m.readFirewall(ctx, bundle.Fault); err != nil {
				return err
			}
		}
		return nil
	}
}

func (m *machineScript) join(uplink rig.Uplink) step {
	return func(ctx context.Context) error { return m.machine.Join(ctx, uplink) }
}

func (m *machineScript) reroute(context.Context) error {
	return m.machine.(rig.HostileNetwork).Reroute()
}

func (m *machineScript) pushRoutes(destinations ...netip.Prefix) step {
	return func(ctx context.Context) error {
		return m.machine.(rig.HostileNetwork).PushRoutes(ctx, destinations...)
	}
}

// sleep suspends the machine. If the machine cannot sleep, its VPN and its probers are stopped while it is offline.
func (m *machineScript) sleep(ctx context.Context) error {
	simulation, err := m.machine.Suspend(ctx)
	if simulation == "" || err != nil {
		m.mark(bundle.Woke)
		return errors.Join(err, m.noteFault(ctx))
	}
	m.record.Simulation = simulation
	return runSteps(ctx, m.freeze, m.machine.Leave, pause(outage), m.noteFault, m.join(rig.FirstUplink), m.thaw)
}

func (m *machineScript) freeze(ctx context.Context) error { return m.holdProcesses(ctx, true) }

func (m *machineScript) thaw(ctx context.Context) error {
	m.mark(bundle.Woke)
	return m.holdProcesses(ctx, false)
}

func (m *machineScript) holdProcesses(ctx context.Context, stopped bool) error {
	for _, running := range m.probers {
		running.Hold(stopped)
	}
	return m.machine.Hold(ctx, stopped)
}
