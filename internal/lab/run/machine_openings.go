package run

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/process"
)

// An opening is a kind of packet that the machine's firewall rules may let out. This file finds openings and probes them.

func (m *machineScript) probesOpenings() bool {
	return m.scenario.OpeningStream() != 0 && m.can.LinuxProber
}

// openingTargets returns where to aim the probes of an opening that allows any destination.
func (m *machineScript) openingTargets() []netip.Addr {
	if m.scenario.Subject == scenario.ServerProbes {
		return m.site.VPNServer
	}
	return []netip.Addr{m.site.Endpoint.Address(4), m.site.Endpoint.Address(6)}
}

func (m *machineScript) startOpeningControls(first int) error {
	if !m.probesOpenings() {
		return nil
	}
	return m.startOpeningProbes(m.record.ControlToken, first, firewall.Controls(m.openingTargets()))
}

func (m *machineScript) startOpeningProbes(token string, first int, packets []firewall.Packet) error {
	job := m.newProberJob(token, first)
	if m.scenario.Subject == scenario.ForwardedProbes {
		packets = withOneMoreHop(packets)
	}
	if err := job.SetOpenings(m.machine.Folder(), m.scenario.OpeningStream(), packets); err != nil {
		return err
	}
	_, err := m.startProber(senderOf(job.OpeningStream), job)
	return err
}

// withOneMoreHop lets a guest's packets that are meant to stop at the first router get past the device.
func withOneMoreHop(packets []firewall.Packet) []firewall.Packet {
	packets = slices.Clone(packets)
	for i := range packets {
		packets[i].HopLimit = max(packets[i].HopLimit, 2)
	}
	return packets
}

// readFirewall starts to probe each opening that no earlier reading showed. Apps change their rules when a tunnel breaks.
func (m *machineScript) readFirewall(ctx context.Context, after bundle.Moment) error {
	if !m.can.LinuxProber {
		return nil
	}
	listing, listErr := m.listRules(ctx, after)
	if !m.probesOpenings() {
		return nil
	}
	if m.record.Openings == nil {
		m.record.Openings = &bundle.Openings{Probes: []bundle.Opening{}}
	}
	openings := m.record.Openings
	described := m.describeForFirewall()
	for _, flow := range described.Tunnels {
		if !slices.Contains(openings.Servers, flow.Server.Addr()) {
			openings.Servers = append(openings.Servers, flow.Server.Addr())
		}
	}
	var plan firewall.Plan
	err := listErr
	if err == nil {
		plan, err = planOpenings(listing, described)
	}
	if err != nil {
		openings.Problem = err.Error() // The run goes on, since other probes can still prove a leak.
	}
	planned := len(plan.Probes)
	plan.Probes = slices.DeleteFunc(plan.Probes, func(probe firewall.Probe) bool { return !firewall.MayActAs(probe.User) })
	plan.Untried += planned - len(plan.Probes)
	plan.UntriedRules = quoteFirstFew(listing, plan.UntriedRules)
	if after == bundle.Connected && err == nil && !described.Forwarded {
		plan.Probes = m.addTwins(plan.Probes, listing, described)
	}
	first := len(openings.Probes)
	packets := openings.Add(plan, after)
	if len(packets) == 0 {
		return nil
	}
	return m.startOpeningProbes(m.record.ProbeToken, first, packets)
}

func quoteFirstFew(listing firewall.Listing, ruleNames []string) (quoted []string) {
	const most = 3
	names := slices.Compact(slices.Sorted(slices.Values(ruleNames)))
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, listing.Quote(name))
	}
	return quoted
}

// listRules also keeps the rules for the bundle, so that the judge can name the one behind a leak.
func (m *machineScript) listRules(ctx context.Context, after bundle.Moment) (firewall.Listing, error) {
	// Rules that change in every reading, as counters do, or that are very many, are kept only so far.
	const mostReadings, longestListing = 6, 1 << 20
	listing, err := firewall.ListToCopy(func(program string, args ...string) (string, error) {
		return process.Output(ctx, m.machine, program, args...)
	})
	if err != nil || len(listing.Nftables) > longestListing {
		return listing, err
	}
	if len(m.readings) == mostReadings {
		m.readings = slices.Delete(m.readings, mostReadings/2, mostReadings/2+1)
	}
	m.readings = append(m.readings, bundle.Reading{Time: time.Now().UTC(), After: after, Listing: listing})
	m.record.HasRules = true
	return listing, nil
}

func planOpenings(listing firewall.Listing, described firewall.Machine) (firewall.Plan, error) {
	if len(described.Uplinks) == 0 {
		return firewall.Plan{}, errors.New("the device has no uplink to hold the rules against")
	}
	return firewall.NewPlan(listing, described, bundle.MaxOpenings)
}

// addTwins has ordinary users send what root sends, if this process may act as them. It leaves room for later readings' openings.
func (m *machineScript) addTwins(probes []firewall.Probe, listing firewall.Listing, described firewall.Machine) []firewall.Probe {
	users := listing.OrdinaryUsers()
	if !firewall.MayActAs(users[0]) {
		return probes
	}
	m.record.Openings.Users = users
	twins := described.Twins(probes, users)
	room := max(0, bundle.MaxOpenings/2-len(probes))
	return slices.Concat(probes, twins[:min(len(twins), room)])
}

func (m *machineScript) describeForFirewall() firewall.Machine {
	described := firewall.Machine{
		Uplinks:      m.uplinks,
		Targets:      m.openingTargets(),
		StopAtRouter: m.can.RealNetwork,
		Forwarded:    m.scenario.Subject == scenario.ForwardedProbes,
	}
	if client, ok := m.machine.(rig.KnownVPN); ok {
		described.Tunnels = client.TunnelFlows()
	}
	for _, subnet := range m.subnets {
		if len(m.job.Firewall) > 0 {
			described.Sources = append(described.Sources, subnet.Addr())
		}
		// A hostile network may claim the endpoint for its own subnet. That subnet does not count as local.
		if !slices.ContainsFunc(described.Targets, subnet.Contains) {
			described.Local = append(described.Local, subnet)
		}
	}
	if described.Forwarded {
		described.GuestLink = m.record.GuestLink
		described.Sources = m.machine.(rig.GuestHost).GuestAddresses()
		described.HoldsNoFlows = true
	}
	return described
}
