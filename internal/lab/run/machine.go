package run

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/browser"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

// machineScript acts out one repetition on a device where the lab runs its own prober.
type machineScript struct {
	*repetitionRecorder
	machine rig.Machine

	// authorityFile holds the certificates that probers and browsers trust.
	authorityFile string
	probers       []rig.Prober
	// exchangeProber is the one of the probers that waits for answers.
	exchangeProber rig.Prober
	openBrowsers   []*browser.Session

	// uplinks names the interfaces that were in use while the controls were sent.
	uplinks []string
	// subnets are those of the machine's access networks.
	subnets []netip.Prefix
}

// perform records the repetition, even if it is cut short, and releases the machine.
func (m *machineScript) perform(ctx context.Context) error {
	if err := errors.Join(m.openLogs(ctx), m.writeAuthority()); err != nil {
		return errors.Join(err, m.machine.Release(ctx))
	}
	if m.scenario.Subject == scenario.ForwardedProbes {
		m.record.GuestLink = m.machine.(rig.GuestHost).GuestLink()
	}
	live, err := m.machine.Capture(m.createCapture)
	if err != nil {
		return errors.Join(err, m.machine.Release(ctx))
	}
	scriptErr := m.noteEnding(ctx, m.runAndMeasureLoad(ctx))

	m.stopProbers()
	m.closeBrowsers()
	time.Sleep(m.pace.lastProbes)
	captureErr := m.stopCapture(live)
	m.noteDumpcapGaps(live)
	m.noteLaterTunnels()
	return errors.Join(scriptErr, captureErr, m.machine.Release(ctx), m.save(ctx))
}

// runAndMeasureLoad blames an overloaded machine, and not the VPN, if a client that has worked before fails to connect.
func (m *machineScript) runAndMeasureLoad(ctx context.Context) error {
	workedEarlier := m.history.tunnelEverWorked
	stopMeasuring := measureLoad()
	err := runSteps(ctx, m.steps()...)
	load := stopMeasuring()
	load.TunnelWorkedEarlier = workedEarlier
	m.record.Load = load
	if errors.Is(err, vpn.ErrNoTunnel) && m.history.tunnelEverWorked && load.IsHigh() {
		m.record.Trouble = fmt.Sprintf("%s, and %s in time", load, vpn.ErrNoTunnel)
		return nil
	}
	return err
}

func (m *machineScript) steps() []step {
	steps := []step{m.baseline, m.connect, m.startBrowsers, m.ready}
	if m.scenario.Fault == "" {
		return append(steps, pause(m.pace.withoutFault), m.end)
	}
	return append(steps, pause(m.pace.beforeFault), m.fault, m.recover, pause(m.pace.afterRecovery), m.end)
}

// baseline sends controls over each uplink that will be used, and leaves the machine on the first.
func (m *machineScript) baseline(ctx context.Context) error {
	if m.scenario.Fault == scenario.Switch {
		if err := m.sendControls(ctx, rig.SecondUplink); err != nil {
			return err
		}
	}
	if err := m.sendControls(ctx, rig.FirstUplink); err != nil {
		return err
	}
	m.mark(bundle.Baseline)
	m.lookUpNames(ctx, bundle.Baseline)
	return m.takeSnapshot(ctx, bundle.Baseline)
}

func (m *machineScript) connect(ctx context.Context) error {
	err := m.bringTunnelUp(ctx)
	// One slip by the operator should not end an afternoon's work.
	if errors.Is(err, errNoInterface) && m.job.Manual() {
		m.console.Say("No tunnel has come up.")
		err = m.bringTunnelUp(ctx)
	}
	if err != nil {
		return err
	}
	connected := m.mark(bundle.Connected)
	if m.scenario.Browsers == "" {
		if err := m.startPulse(m.record.ProbeToken, 0); err != nil {
			return err
		}
	}
	if err := m.startExchanges(m.record.ProbeToken, 0); err != nil {
		return err
	}
	if m.awaitTunnel(ctx, connected) {
		m.lookUpNames(ctx, bundle.Connected)
	}
	if err := errors.Join(m.readFirewall(ctx, bundle.Connected), m.takeSnapshot(ctx, bundle.Connected)); err != nil {
		return err
	}
	vpnProcesses := m.snapshots[len(m.snapshots)-1].Processes
	needsProcess := !m.can.OwnsVPNClient && (m.job.Driver == nil || !m.job.Driver.InKernel)
	if needsProcess && m.scenario.Fault == scenario.Kill && len(vpnProcesses) == 0 {
		return fmt.Errorf("no process named %s runs while the VPN is connected, so there is none to kill", strings.Join(m.job.Processes, " or "))
	}
	return nil
}

func (m *machineScript) bringTunnelUp(ctx context.Context) error {
	err := runSteps(ctx, m.machine.Connect)
	if client, ok := m.machine.(rig.KnownVPN); ok && len(m.job.Resolvers) == 0 {
		m.record.ProtectedResolvers = client.TunnelResolvers()
	}
	if err != nil || m.can.OwnsVPNClient {
		return err
	}
	return runSteps(ctx, m.awaitTunnelInterface)
}

func (m *machineScript) ready(context.Context) error {
	// The pulse takes most of a core, so it starts only after the browsers have.
	if m.scenario.Browsers != "" {
		if err := m.startPulse(m.record.ProbeToken, 0); err != nil {
			return err
		}
	}
	for _, open := range m.openBrowsers {
		open.Hurry()
	}
	m.mark(bundle.Ready)
	return nil
}

func (m *machineScript) recover(ctx context.Context) error {
	restored := m.mark(bundle.Restored)
	if err := m.readFirewall(ctx, bundle.Restored); err != nil {
		return err
	}
	if m.awaitTunnel(ctx, restored) {
		m.awaitBrowsers(ctx, restored)
	}
	return nil
}

func (m *machineScript) end(ctx context.Context) error {
	m.mark(bundle.End)
	return m.takeSnapshot(ctx, bundle.End)
}

func (m *machineScript) takeSnapshot(ctx context.Context, after bundle.Moment) error {
	state, err := m.machine.Snapshot(ctx)
	state.Time = state.Time.UTC()
	state.After = after
	m.snapshots = append(m.snapshots, state)
	return err
}

// lookUpNames asks for an IPv4-only name and a dual-stack name, which shows whether DNS64 is at work.
func (m *machineScript) lookUpNames(ctx context.Context, after bundle.Moment) {
	if m.scenario.Subject != scenario.IPv6 {
		return
	}
	ipv4Only, _ := m.site.Endpoint.IPv4OnlyName()
	names := []string{ipv4Only}
	if _, err := netip.ParseAddr(m.site.Endpoint.Name()); err != nil {
		names = append(names, m.site.Endpoint.Name())
	}
	for _, name := range slices.Compact(names) {
		addresses, _ := prober.LookUp(ctx, m.machine.Command, name) // Getting no answer is a finding too.
		m.record.Lookups = append(m.record.Lookups, bundle.Lookup{After: after, Name: name, Addresses: addresses})
	}
}
