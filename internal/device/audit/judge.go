package audit

import (
	"net/netip"

	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/terminal"
)

func (e *evidence) judge() Report {
	r := Report{Schema: Schema, Machine: e.state.String(), Tunnels: []Tunnel{}, Uplinks: []string{}, evidence: e}
	r.Uplinks = append(r.Uplinks, e.state.NamesOf(network.RoleUplink)...)
	vpn := e.vpn()
	for _, tunnel := range e.state.Tunnels {
		described := Tunnel{Interface: tunnel.Link, Kind: tunnel.Kind, Servers: []string{}, InUse: vpn != nil && vpn.Link == tunnel.Link}
		for _, flow := range tunnel.Servers {
			described.Servers = append(described.Servers, describeServer(flow.Server))
		}
		r.Tunnels = append(r.Tunnels, described)
	}
	checks := []Check{e.judgeFamily(IPv4, e.targets[0]), e.judgeFamily(IPv6, e.targets[1]), e.judgeDNS()}
	if !e.options.OnlyOwnTraffic {
		checks = append(checks, e.judgeBoundSockets(), e.judgeExemptions())
		for _, id := range rehearsedChecks {
			checks = append(checks, e.judgeScene(id))
		}
	}
	r.Add(checks...)
	return r
}

func describeServer(server netip.AddrPort) string {
	if server.Port() == 0 {
		return server.Addr().String()
	}
	return server.String()
}

// NoVPNToTest is the summary of each check that needs a VPN, where there is none.
const NoVPNToTest = "There is no VPN to test."

var offline = &obstacle{"This machine is not connected to a network.", "Connect it, and run the audit again."}

func (e *evidence) judgeBoundSockets() Check {
	c := Check{ID: BoundSocket, Stage: Now}
	const unknown = "Whether a program can leave by binding to an uplink is unknown."
	if e.vpn() == nil {
		return c.with(NotApplicable, NoVPNToTest)
	}
	if e.state.IsOffline() {
		return c.blockedBy(offline, unknown)
	}
	if len(e.bound.probes) == 0 {
		return c.with(Pass, "There is no uplink here that a program could bind to.")
	}
	if e.plan.HasOtherServers {
		c.Notes = []string{"The firewall also lets the VPN's port out to a list of other hosts. They are taken for the VPN's other servers."}
	}
	if leak, leaks := firstWith(e.bound.results, probe.Escaped); leaks {
		c.Cause = "Torrent clients and WebRTC can do that without any special rights. " + e.whyNotStopped(leak, false)
		const format = "A program that asks for %s by name gets around the tunnel, with %s."
		return c.with(Fail, format, leak.Link, e.describeEscapes(e.bound.results)).withKillSwitchFix()
	}
	if doubt, isDoubtful := firstDoubtful(e.bound.results); isDoubtful {
		return c.blockedBy(e.whyDoubtful(doubt), unknown)
	}
	if e.plan.Untried > 0 {
		return c.blockedBy(e.whyUntried(e.plan.UntriedRules), unknown)
	}
	uplinks := terminal.List(e.state.NamesOf(network.RoleUplink))
	if e.limit != nil {
		return c.with(Pass, "A program that asks for %s by name is blocked, as far as UDP to the common ports shows.", uplinks)
	}
	return c.with(Pass, "A program that asks for %s by name cannot get around the tunnel.", uplinks)
}

func (e *evidence) judgeExemptions() Check {
	c := Check{ID: Exempt, Stage: Now}
	const unknown = "Whether some user or program is let around the tunnel is unknown."
	if e.vpn() == nil {
		return c.with(NotApplicable, NoVPNToTest)
	}
	if e.limit != nil {
		return c.blockedBy(e.limit, unknown)
	}
	var exempt []string
	var firstLeak probe.Result
	var results []probe.Result
	for _, s := range e.senders {
		leak, isExempt := e.exemption(s)
		switch {
		case isExempt && s.excuse != "":
			c.Notes = append(c.Notes, s.note())
		case isExempt && len(exempt) == 0:
			firstLeak = leak
			exempt = []string{s.subject}
		case isExempt:
			exempt = append(exempt, s.subject)
		case s.excuse == "":
			results = append(results, s.results...)
		}
	}
	if len(exempt) > 0 {
		return e.explainExemption(c, terminal.List(exempt), firstLeak)
	}
	if doubt, isDoubtful := firstDoubtful(results); isDoubtful {
		return c.blockedBy(e.whyDoubtful(doubt), unknown)
	}
	if len(e.untriedSenders) > 0 {
		return c.blockedBy(e.whySendersUntried(), unknown)
	}
	return c.with(Pass, "No user or program is let around the tunnel.")
}

func (e *evidence) explainExemption(c Check, whom string, leak probe.Result) Check {
	c.Fix = removeRuleFix
	c.Commands = KillSwitchCommands()
	isBound := leak.Device != "" || leak.Source.IsValid()
	c.Cause = e.whyRoutedOut(leak)
	if isBound || c.Cause == "" {
		c.Cause = e.whyNotStopped(leak, false)
	}
	if isBound {
		return c.with(Fail, "Traffic of %s can leave by %s, if a program binds to it or the tunnel is down.", whom, leak.Link)
	}
	return c.with(Fail, "Traffic of %s leaves by %s.", whom, leak.Link)
}
