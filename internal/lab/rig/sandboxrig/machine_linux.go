package sandboxrig

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/snapshot"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn"
	"dyetrace/internal/netsim/process"
)

// machine is the testbed's device together with its VPN client, for one repetition.
type machine struct {
	*testbed.Device
	client  vpn.Client
	program string
	tunnels []string
}

var (
	_ rig.Machine        = (*machine)(nil)
	_ rig.HostileNetwork = (*machine)(nil)
	_ rig.GuestHost      = (*machine)(nil)
	_ rig.KnownVPN       = (*machine)(nil)
)

func (m *machine) Capture(create rig.CreateFile) (rig.Recorder, error) {
	var live *capture.Live
	err := m.Do(func() (err error) {
		live, err = capture.Start(slices.Concat(m.Layout.Uplinks[:], m.tunnels), create)
		return err
	})
	return live, err
}

func (m *machine) StartProber(job prober.Job) (rig.Prober, error) {
	return rig.StartProber(m, m.program, job)
}

func (m *machine) GuestLink() string { return m.Layout.Guest }

func (m *machine) GuestAddresses() []netip.Addr { return m.Layout.GuestAddresses().All() }

func (m *machine) StartGuestProber(job prober.Job) (rig.Prober, error) {
	return rig.StartProber(m.Guest, m.program, job)
}

func (m *machine) Snapshot(ctx context.Context) (bundle.Snapshot, error) {
	state, err := snapshot.Take(ctx, m)
	state.Processes = m.vpnProcesses()
	return state, err
}

func (m *machine) vpnProcesses() []bundle.Process {
	if driven, ok := m.client.(*vpn.Driven); ok {
		return driven.RunningProcesses(m.Device)
	}
	carrier := m.client.Process()
	if carrier == nil || !carrier.Running() {
		return []bundle.Process{}
	}
	return []bundle.Process{{ID: carrier.ID(), Suspended: carrier.Suspended()}}
}

func (m *machine) Join(ctx context.Context, uplink rig.Uplink) error {
	if m.Uplink != "" {
		if err := m.Device.Leave(); err != nil {
			return err
		}
	}
	return m.Device.Join(ctx, m.Layout.Uplinks[uplink])
}

func (m *machine) Leave(context.Context) error { return m.Device.Leave() }

func (m *machine) UplinkName() string { return m.Uplink }

func (m *machine) DescribeNetwork(context.Context) (bundle.Network, error) { return m.Network, nil }

func (*machine) Suspend(context.Context) (simulation string, err error) {
	return "for sleep, the VPN and the probes are stopped by a signal while the uplink goes down and gets a new address; " +
		"clocks keep running", nil
}

func (m *machine) Connect(ctx context.Context) error {
	if err := m.client.Connect(ctx, m.Device); err != nil {
		return err
	}
	return m.TranslateGuest()
}

func (m *machine) Reconnect(ctx context.Context) error {
	if err := m.client.Reconnect(ctx); err != nil {
		return err
	}
	return m.TranslateGuest()
}

func (m *machine) SilenceServer(context.Context) error {
	if err := m.SilenceServers(true); err != nil {
		return err
	}
	if client, isOwn := m.client.(vpn.Impatient); isOwn {
		time.Sleep(vpn.Downtime)
		return client.TimeOut()
	}
	return nil
}

func (m *machine) RestoreServer(ctx context.Context) error {
	if err := m.SilenceServers(false); err != nil {
		return err
	}
	if client, isOwn := m.client.(vpn.Impatient); isOwn {
		return client.Retry(ctx)
	}
	return m.Reconnect(ctx)
}

func (m *machine) TunnelFlows() []firewall.Flow { return m.client.Flows() }

func (m *machine) TunnelResolvers() []netip.Addr {
	if file, ok := m.client.(*vpn.File); ok {
		return file.Resolvers()
	}
	return nil
}

func (m *machine) Kill(ctx context.Context) error {
	if driven, ok := m.client.(*vpn.Driven); ok {
		_, err := driven.Run(ctx, m, "kill", driven.Commands.Kill)
		return err
	}
	carrier := m.client.Process()
	if carrier != nil {
		carrier.Kill()
	}
	return nil
}

func (m *machine) Hold(_ context.Context, stopped bool) error {
	for _, p := range m.vpnProcesses() {
		process.Hold(p.ID, stopped)
	}
	return nil
}

// Release lets a driver's client sign off first, because some providers count its connections.
func (m *machine) Release(ctx context.Context) error {
	if driven, ok := m.client.(*vpn.Driven); ok {
		// Failures do not matter here, since the device is about to be removed.
		_ = m.Hold(ctx, false)
		_, _ = driven.Run(context.WithoutCancel(ctx), m, "disconnect", driven.Commands.Disconnect)
	}
	return m.Close()
}
