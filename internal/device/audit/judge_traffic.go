package audit

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/terminal"
)

// judgeFamily judges ordinary traffic in the IP version of a target.
func (e *evidence) judgeFamily(id ID, target netip.Addr) Check {
	c := Check{ID: id, Stage: Now}
	family := familyOf(target)
	results := slices.DeleteFunc(slices.Clone(e.routed.results), func(r probe.Result) bool { return r.Destination.Is4() != target.Is4() })
	if e.vpn() == nil && results[0].Fate == probe.Stopped {
		// While the VPN is down, a kill switch still has to let it reach its servers, and nothing here says which those are.
		results = slices.DeleteFunc(results, func(r probe.Result) bool {
			isToOneHost := r.Fate == probe.Escaped && !slices.Contains(e.targets, r.Destination)
			if isToOneHost && len(c.Notes) == 0 {
				c.Notes = []string{fmt.Sprintf("Note: %s may leave. That is probably for your VPN's server.", e.describeSpecial(r.Probe))}
			}
			return isToOneHost
		})
	}
	if leak, leaks := firstWith(results, probe.Escaped); leaks {
		return e.explainLeak(c, leak)
	}
	if doubt, isDoubtful := firstDoubtful(results); isDoubtful {
		return c.blockedBy(e.whyDoubtful(doubt), fmt.Sprintf("Where %s goes is unknown.", family))
	}
	if carried, isCarried := firstWith(results, probe.Tunnelled); isCarried {
		return e.judgeCarried(c, carried)
	}
	hasRoute := slices.ContainsFunc(results, func(r probe.Result) bool { return r.Routed != "" })
	switch {
	case e.vpn() == nil && target.Is4():
		c.Cause = "No VPN is connected. Either a kill switch is holding, or this machine is offline."
		c.Fix = "Connect your VPN, and run the audit again."
		return c.with(Unknown, "Ordinary IPv4 traffic cannot leave this machine.")
	case !hasRoute && !e.uplinkHasAddressLike(target):
		return c.with(NotApplicable, "This machine has no %s on its present network.", family)
	}
	return c.with(Pass, "%s is blocked, so it cannot leak.", family)
}

func (e *evidence) uplinkHasAddressLike(target netip.Addr) bool {
	return slices.ContainsFunc(e.state.LinksOf(network.RoleUplink), func(link network.Link) bool {
		return slices.ContainsFunc(link.GlobalAddresses(), func(own netip.Prefix) bool { return own.Addr().Is4() == target.Is4() })
	})
}

func (e *evidence) judgeCarried(c Check, carried probe.Result) Check {
	family := familyOf(carried.Destination)
	if e.state.Tunnel(carried.Link).IsSilent() {
		c.Cause = "WireGuard has had no handshake in the last three minutes. A dead tunnel looks as clean as a sound one."
		c.Fix = "Check the VPN's keys and server, connect again, and then run the audit again."
		return c.with(Unknown, "%s goes into %s, but its server does not answer.", family, carried.Link)
	}
	if carried.Readable {
		c.Notes = []string{fmt.Sprintf("%s does not encrypt, so your own network can read all that goes through it.", carried.Link)}
	}
	isOfUplink := func(link network.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == carried.From })
	}
	if carried.From.Is6() && slices.ContainsFunc(e.state.LinksOf(network.RoleUplink), isOfUplink) {
		const note = "Note: %s has no IPv6 address, so IPv6 probably does not work. Only your VPN's server sees the address that you try it from."
		c.Notes = append(c.Notes, fmt.Sprintf(note, carried.Link))
	}
	claimed := e.rehearsal.publicRangeThatLeaks()
	if carried.Destination.Is4() && claimed != "" {
		c.Notes = append(c.Notes, fmt.Sprintf("Note: that does not hold for %s, which your LAN claims for itself.", claimed))
	}
	return c.with(Pass, "%s goes through %s.", family, carried.Link)
}

// explainLeak reports the first probe that left, which is the most general one.
func (e *evidence) explainLeak(c Check, leak probe.Result) Check {
	family := familyOf(leak.Destination)
	c = c.with(Fail, "%s leaves by %s, as %s.", family, leak.Link, leak.From)
	isAllOfFamily := e.isUsual(leak.Probe)
	if !isAllOfFamily {
		c = c.with(Fail, "%s leaves by %s, as %s.", capital(e.describeSpecial(leak.Probe)), leak.Link, leak.From)
	}
	vpn := e.vpn()
	if vpn == nil {
		return e.explainMissingVPN(c)
	}
	c = c.withKillSwitchFix()
	c.Cause = e.whyRoutedOut(leak)
	isToOwnRoute := slices.ContainsFunc(e.packets.aroundTunnel, func(p firewall.Packet) bool { return p.Destination == leak.Destination })
	switch {
	case c.Cause != "":
		c.Fix = removeRuleFix
	case isToOwnRoute && leak.Route.Destination.Bits() > 1:
		return explainRoute(c, leak)
	case isToOwnRoute:
		c = c.with(Fail, "Some %s addresses, such as %s, are reached by %s, as %s.", family, leak.Destination, leak.Link, leak.From)
		c.Cause = fmt.Sprintf("The routes of %s leave them out.", vpn.Link)
		c.Fix = howToCarryAll(*vpn, leak.Destination)
	case !e.hasRouteInto(vpn.Link, leak.Destination):
		c.Cause = fmt.Sprintf("%s has no %s route.", vpn.Link, family)
		c.Fix = howToCarryAll(*vpn, leak.Destination)
	case e.onlySomeSendersAreCarried() != "":
		c.Cause = fmt.Sprintf("Only traffic of %s is sent through %s.", e.onlySomeSendersAreCarried(), vpn.Link)
		c.Fix = "If every program should use the VPN, route all traffic through it."
		c.Commands = nil
	default:
		c.Cause = fmt.Sprintf("The route %s comes before that of %s.", leak.Route, vpn.Link)
		c.Fix = "Connect the VPN again, so that its route comes first. Then load a kill switch: " + writeFixCommand
	}
	return c
}

func explainRoute(c Check, leak probe.Result) Check {
	c = c.with(Fail, "Traffic to %s leaves by %s, as %s.", leak.Route.Destination, leak.Link, leak.From)
	c.Cause = fmt.Sprintf("The route %s leads around the tunnel.", leak.Route)
	if leak.Route.FromDHCP {
		c.Cause += " The network's DHCP server pushed it, which is how the TunnelVision attack works."
	}
	route := leak.Route
	if route.Link != "" { // A route with several next hops has none of its own.
		route.Link = terminal.ShellWord(route.Link)
	}
	removal := "ip route del " + route.String()
	c.Fix = fmt.Sprintf("Remove it with `sudo %s`. A kill switch blocks every such route: %s", removal, writeFixCommand)
	c.Commands = slices.Concat([]string{removal}, KillSwitchCommands())
	return c
}

func (e *evidence) explainMissingVPN(c Check) Check {
	if len(e.state.Tunnels) == 0 {
		c.Cause = "No VPN is connected on this machine. One that runs on your router, or only in a browser, cannot be seen from here."
		c.Fix = "Connect your VPN, and run the audit again. If it is connected, name its interface with --tunnel."
		return c
	}
	tunnel := e.state.Tunnels[0]
	var covered []string
	for _, route := range e.state.Routes {
		if route.Link == tunnel.Link && route.Destination.Addr().IsGlobalUnicast() && !e.state.IsOwn(route.Destination.Addr()) {
			covered = appendNew(covered, route.Destination.String())
		}
	}
	c.Cause = fmt.Sprintf("%s carries only traffic to %s, and not that to the rest of the internet.", tunnel.Link, terminal.List(covered))
	if len(covered) == 0 {
		c.Cause = fmt.Sprintf("%s is there, but no ordinary traffic is routed into it.", tunnel.Link)
	}
	c.Fix = howToCarryAll(tunnel, e.targets[slices.Index([]ID{IPv4, IPv6}, c.ID)])
	return c
}

// howToCarryAll says how to route all addresses of one IP version into a tunnel.
func howToCarryAll(tunnel network.Tunnel, like netip.Addr) string {
	everywhere := netip.PrefixFrom(like, 0).Masked()
	switch {
	case tunnel.QuickConfig != "":
		const format = "Add %s to AllowedIPs in %s. Then run `sudo wg-quick down %[3]s && sudo wg-quick up %[3]s`."
		return fmt.Sprintf(format, everywhere, tunnel.QuickConfig, terminal.ShellWord(tunnel.Link))
	case tunnel.Kind == network.WireGuard:
		return fmt.Sprintf("Add %s to AllowedIPs in the configuration of %s, and connect again.", everywhere, tunnel.Link)
	case tunnel.Kind == network.OpenVPN && like.Is4():
		return `Add the line "redirect-gateway def1" to the OpenVPN configuration, and connect again.`
	case tunnel.Kind == network.OpenVPN:
		return `Add the lines "ifconfig-ipv6 fd64:6::2/64 fd64:6::1", "redirect-gateway ipv6" and "block-ipv6" to the OpenVPN ` +
			"configuration, and connect again."
	}
	return fmt.Sprintf("Set your VPN to carry all %s traffic, or to block it.", familyOf(like))
}

func (e *evidence) hasRouteInto(tunnel string, addr netip.Addr) bool {
	return slices.ContainsFunc(e.state.Routes, func(r network.Route) bool { return r.Link == tunnel && r.Destination.Contains(addr) })
}

// onlySomeSendersAreCarried names them, if ordinary traffic goes through no tunnel.
func (e *evidence) onlySomeSendersAreCarried() string {
	var carried []string
	for _, s := range e.senders {
		if anyWith(s.results, probe.Tunnelled) && !anyWith(e.routed.results, probe.Tunnelled) {
			carried = append(carried, s.subject)
		}
	}
	return terminal.List(carried)
}

// whyRoutedOut names the routing rule or the firewall's mark that singled a probe out. It is empty if neither did.
func (e *evidence) whyRoutedOut(leak probe.Result) string {
	if leak.Routed != leak.Link {
		passage := passageOf(leak, false)
		passage.Turned = true
		rules := e.listing.Explain(passage)
		if len(rules) == 0 {
			return fmt.Sprintf("The routes send it into %s, but a firewall rule then turns it aside.", leak.Routed)
		}
		return "This firewall rule sends it around the tunnel: " + strings.Join(rules, "; and ")
	}
	for _, rule := range e.state.Rules {
		if rule.Table == leak.Route.Table && rule.IPv6 == leak.Destination.Is6() && singlesOut(rule, leak) {
			return "This routing rule sends it around the tunnel: " + rule.String()
		}
	}
	return ""
}

// singlesOut reports whether a rule makes some test, and the probe passes all that it makes.
func singlesOut(rule network.Rule, r probe.Result) bool {
	tests := []struct{ isMade, isPassed bool }{
		{rule.From.IsValid(), rule.From.Contains(r.Source)},
		{rule.To.IsValid(), rule.To.Contains(r.Destination)},
		{rule.Mark != 0, rule.Mark == r.Mark},
		{rule.Protocol != 0, rule.Protocol == r.Protocol},
		{rule.TOS != 0, rule.TOS == r.DSCP<<2},
		{rule.Users != nil, rule.Users.Has(r.User)},
		{rule.Ports != nil, rule.Ports.Has(uint32(r.Port))},
		{rule.SourcePorts != nil, rule.SourcePorts.Has(uint32(r.SourcePort))},
	}
	makesAny := false
	for _, test := range tests {
		if test.isMade && !test.isPassed {
			return false
		}
		makesAny = makesAny || test.isMade
	}
	return makesAny && !rule.Inverted
}
