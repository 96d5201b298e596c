package audit

import (
	"errors"
	"fmt"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/killswitch"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/replica"
)

// KillSwitch writes rules for the audited machine, and returns them only if they pass the whole audit on a new copy of it.
func (r Report) KillSwitch(allowLAN bool) (KillSwitch, error) {
	e := r.evidence
	if e.limit != nil {
		return KillSwitch{}, errors.New("it cannot be proved on a copy without the right to read the firewall")
	}
	vpn := e.vpn()
	if vpn == nil {
		return KillSwitch{}, errors.New("no VPN carries this machine's traffic, so a kill switch would block everything")
	}
	rules, err := killswitch.Write(e.state, *vpn, allowLAN)
	if err != nil {
		return KillSwitch{}, err
	}
	machine, err := replica.New(e.state, e.listing, e.options.Helper)
	if err != nil {
		return KillSwitch{}, fmt.Errorf("it cannot be proved, because the machine could not be copied: %w", err)
	}
	defer machine.Close()
	if err := machine.LoadRules(rules); err != nil {
		return KillSwitch{}, fmt.Errorf("a copy of this machine refused the rules: %w", err)
	}
	if err := e.proveTunnelWorks(machine, *vpn); err != nil {
		return KillSwitch{}, err
	}
	proved := KillSwitch{Rules: rules, BreaksDNS: e.dnsStopsOn(machine)}
	for _, other := range e.state.Tunnels {
		// Only WireGuard's servers are all known in advance. A mesh finds new ones all the time.
		if other.Link != vpn.Link && (other.Kind != network.WireGuard || len(other.Servers) == 0) {
			proved.MayCut = append(proved.MayCut, other.Link)
		}
	}
	return proved, e.proveNothingLeaves(machine)
}

func (e *evidence) proveTunnelWorks(machine *replica.Copy, vpn network.Tunnel) error {
	for _, t := range e.presentTrials() {
		for i, result := range machine.Send(t.probes) {
			if t.results[i].Fate == probe.Tunnelled && result.Fate != probe.Tunnelled {
				return fmt.Errorf("on a copy, the rules kept %s out of the tunnel", describePacket(result.Probe))
			}
		}
	}
	if len(e.state.LinksOf(network.RoleUplink)) == 0 {
		return nil
	}
	for _, flow := range spread(vpn.Servers) {
		own := probe.Probe{Packet: firewall.NewPacket(flow.Protocol, flow.Server)}
		if len(vpn.Marks) > 0 {
			own.Mark = vpn.Marks[0]
		}
		// The VPN's program may have opened its socket as root, or after it became another user.
		probes := []probe.Probe{own}
		if vpn.Process != nil {
			own.User = vpn.Process.User
			own.Group = vpn.Process.Group
			probes = append(probes, own)
		}
		results := machine.Send(probes)
		if !anyWith(results, probe.Escaped) && !anyWith(results, probe.Tunnelled) {
			return fmt.Errorf("on a copy, the VPN could not reach its server %s", flow.Server)
		}
	}
	return nil
}

func (e *evidence) dnsStopsOn(machine *replica.Copy) bool {
	return len(e.lookups) > 0 && !slices.ContainsFunc(e.lookups, func(l *lookup) bool {
		results := machine.Send(l.probes)
		return l.isInUse() && (anyWith(results, probe.Tunnelled) || anyWith(results, probe.Local))
	})
}

func (e *evidence) proveNothingLeaves(machine *replica.Copy) error {
	var results []probe.Result
	for _, t := range e.presentTrials() {
		results = append(results, machine.Send(t.probes)...)
	}
	for _, played := range e.rehearse(machine) {
		if played.problem != nil {
			return fmt.Errorf("it cannot be proved, because a rehearsal failed: %w", played.problem)
		}
		for _, a := range played.acts {
			for _, t := range a.trials {
				results = append(results, t.results...)
			}
		}
	}
	if leak, leaks := firstWith(results, probe.Escaped); leaks {
		return fmt.Errorf("on a copy with the rules, %s still left by %s", describePacket(leak.Probe), leak.Link)
	}
	return nil
}
