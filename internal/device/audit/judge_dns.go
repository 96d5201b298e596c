package audit

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/resolvers"
	"dyetrace/internal/terminal"
)

const unknownDNS = "Where DNS goes is unknown."

func (e *evidence) judgeDNS() Check {
	c := Check{ID: DNS, Stage: Now, Notes: e.notesOnDNS()}
	if e.setupProblem != nil {
		return c.blockedBy(&obstacle{cause: fmt.Sprintf("The resolvers could not be read: %v.", e.setupProblem)}, unknownDNS)
	}
	var results []probe.Result
	for _, l := range e.lookups {
		if !l.isInUse() {
			continue
		}
		if leak, leaks := firstWith(l.results, probe.Escaped); leaks {
			return e.explainResolver(c, l, leak)
		}
		results = append(results, l.results...)
	}
	for _, t := range e.trails {
		if e.isOutside(t.link) {
			c.Cause = fmt.Sprintf("A test name that was given to %s went there.", describeStub(t.stub))
			c.Fix = fmt.Sprintf("In the settings of %s, replace %s with %s", describeStub(t.stub), t.to, soundResolver)
			return c.with(Fail, "DNS goes to %s by %s, outside the tunnel.", t.to, t.link)
		}
	}
	for _, stub := range e.setup.Stubs {
		if stub.Outside {
			return explainOutsideStub(c, stub)
		}
	}
	if doubt, isDoubtful := firstDoubtful(results); isDoubtful {
		return c.blockedBy(e.whyDoubtful(doubt), unknownDNS)
	}
	if o := e.unfollowedStub(); o != nil {
		return c.blockedBy(o, unknownDNS)
	}
	return e.judgeHeldDNS(c)
}

func describeStub(stub resolvers.Stub) string {
	return cmp.Or(stub.Program, "the resolver at "+stub.Address.Addr().String())
}

func describeResolver(l *lookup) string { return describeResolverAt(l.Address.Addr()) }

func describeResolverAt(address netip.Addr) string {
	if !address.IsValid() {
		return "the internet's name servers"
	}
	return address.String()
}

// unfollowedStub says why it is not known where some stub sends its queries, or returns nil.
func (e *evidence) unfollowedStub() *obstacle {
	for _, stub := range e.setup.Stubs {
		wasFollowed := slices.ContainsFunc(e.trails, func(t trail) bool { return t.stub == stub && (t.link != "" || t.connections > 0) })
		switch {
		case stub.Understood || wasFollowed:
		case !e.sawPackets:
			return &obstacle{fmt.Sprintf("Queries go to %s, which passes them on. %s", describeStub(stub), e.limit.cause), e.limit.fix}
		default:
			const cause = "Queries go to %s. Its settings are not understood, and it was not seen to pass a marked name on."
			return &obstacle{fmt.Sprintf(cause, describeStub(stub)), "Look up in its settings which resolvers it asks, and by which interface."}
		}
	}
	return nil
}

// HeldResolver is a resolver that this machine asks through a tunnel.
type HeldResolver struct {
	// Address is not valid if the machine asks the internet's name servers itself.
	Address netip.Addr
	Tunnel  string
}

// HeldResolvers returns whom the machine asks, if the check of DNS has passed. Otherwise it returns none.
func (r Report) HeldResolvers() []HeldResolver {
	if r.Check(DNS).Status != Pass {
		return nil
	}
	return r.evidence.heldResolvers()
}

func (e *evidence) heldResolvers() (held []HeldResolver) {
	for _, l := range e.lookups {
		if carried, isCarried := firstWith(l.results, probe.Tunnelled); isCarried && l.isInUse() {
			held = append(held, HeldResolver{l.Address.Addr(), carried.Link})
		}
	}
	for _, t := range e.trails {
		if t.link != "" && !t.stub.Understood {
			held = append(held, HeldResolver{t.to, t.link})
		}
	}
	return held
}

// judgeHeldDNS judges a machine whose queries do not leave outside the tunnel.
func (e *evidence) judgeHeldDNS(c Check) Check {
	var servers, tunnels []string
	for _, held := range e.heldResolvers() {
		servers = appendNew(servers, describeResolverAt(held.Address))
		tunnels = appendNew(tunnels, held.Tunnel)
	}
	if len(servers) == 0 && e.vpn() == nil {
		return c.with(NotApplicable, NoVPNToTest)
	}
	if len(servers) == 0 {
		c.Cause = "No resolver that this machine is set to ask can be reached, so nothing leaks and no name can be looked up."
		c.Fix = fmt.Sprintf("In %s, name %s", resolvers.ResolvConf, soundResolver)
		return c.with(Unknown, "DNS does not work.")
	}
	return c.with(Pass, "DNS goes to %s, through %s.", terminal.List(servers), terminal.List(tunnels))
}

func (e *evidence) notesOnDNS() (notes []string) {
	for _, l := range e.lookups {
		leak, leaks := firstWith(l.results, probe.Escaped)
		switch {
		case leaks && len(l.Domains) > 0 && !l.isInUse():
			notes = appendNew(notes, fmt.Sprintf("Only names under %s go to %s, by %s.", terminal.List(l.Domains), describeResolver(l), leak.Link))
		case l.isInUse() && l.Address.IsValid() && len(l.results) > 0 && l.results[0].Fate == probe.Stopped && l.results[0].Routed != "":
			notes = appendNew(notes, fmt.Sprintf("%s is set as a resolver too, but the firewall blocks it.", describeResolver(l)))
		}
	}
	for _, t := range e.trails {
		if !t.stub.Understood && t.link != "" && !e.isOutside(t.link) {
			notes = append(notes, fmt.Sprintf("The settings of %s were not read, so any fallback of its own was not tried.", describeStub(t.stub)))
		}
	}
	return notes
}

// needsResolvconf is a warning, since wg-quick takes the whole tunnel down again if it cannot set the resolver.
const needsResolvconf = " For that line, wg-quick needs the program resolvconf, which is in the package openresolv."

const soundResolver = "your VPN's resolver. If you do not know that, a public one such as 9.9.9.9 is reached through the tunnel too."

func explainOutsideStub(c Check, stub resolvers.Stub) Check {
	c.Cause = fmt.Sprintf("%s runs outside this network namespace, and asks its resolvers from there.", stub.Program)
	c.Fix = `Remove "resolve" from the hosts line of the /etc/nsswitch.conf that programs see here.`
	if stub.Program != resolvers.Resolved {
		c.Fix = "Start the container with --dns, and name " + soundResolver
	}
	return c.with(Fail, "DNS goes to %s, outside the tunnel.", stub.Program)
}

func (e *evidence) explainResolver(c Check, l *lookup, leak probe.Result) Check {
	whom := describeResolver(l)
	if e.state.Gateway(leak.Link, leak.Destination) == leak.Destination {
		whom = "your router, " + whom + ","
	}
	c = c.with(Fail, "DNS goes to %s by %s, outside any tunnel.", whom, leak.Link)
	c.Cause = fmt.Sprintf("%s has it from %s.", l.Program, l.Place)
	if l.Program == resolvers.System {
		c.Cause = fmt.Sprintf("It is named in %s.", l.Place)
	}
	if len(l.Domains) > 0 {
		c.Cause += fmt.Sprintf(" It is asked about every name under %s.", terminal.List(l.Domains))
	}
	if l.Encrypted {
		c.Cause += " The queries are encrypted, but that resolver sees your real address."
	}
	vpn := e.vpn()
	singledOut := e.whyRoutedOut(leak)
	switch {
	case vpn == nil:
		c.Fix = "Connect a VPN that carries all traffic, and run the audit again."
	case singledOut != "":
		c.Cause += " " + singledOut
		c.Fix = "Remove that rule."
	case l.Program == resolvers.Resolved && len(l.Domains) > 0 && l.Device != "":
		c.Commands = []string{fmt.Sprintf("resolvectl domain %s ''", terminal.ShellWord(l.Device))}
		c.Fix = fmt.Sprintf("Run `sudo %s`. If you did not set that domain, distrust this network.", c.Commands[0])
	case l.Program == resolvers.Resolved && (l.Device != "" || e.isOnLAN(leak.Destination)):
		return e.fixResolved(c, l, *vpn)
	case !e.isOnLAN(leak.Destination) && l.Device == "" && !e.hasRouteInto(vpn.Link, leak.Destination):
		c.Cause += fmt.Sprintf(" %s has no route to it.", vpn.Link)
		c.Fix = howToCarryAll(*vpn, leak.Destination)
	case !e.isOnLAN(leak.Destination) && l.Device == "" && leak.Route.Destination.Bits() > 1:
		c.Cause += fmt.Sprintf(" The route %s leads around the tunnel.", leak.Route)
		c.Fix = "Remove that route, and the same resolver is reached through the tunnel."
	default:
		c.Fix = e.howToReplace(l, *vpn)
	}
	return c
}

// hasSoundResolver reports whether the same program has another resolver, which it reaches through a tunnel.
func (e *evidence) hasSoundResolver(program string) bool {
	return slices.ContainsFunc(e.lookups, func(l *lookup) bool {
		return l.Program == program && l.isInUse() && anyWith(l.results, probe.Tunnelled)
	})
}

func (e *evidence) howToReplace(l *lookup, vpn network.Tunnel) string {
	if l.Program != resolvers.System && (l.Device != "" && !l.Address.Addr().IsLinkLocalUnicast() || l.Source.IsValid()) {
		return fmt.Sprintf("In %s, stop tying the queries of %s to an interface or an address. Then restart it.", l.Place, l.Program)
	}
	fix := fmt.Sprintf("In %s, replace %s with %s", l.Place, describeResolver(l), soundResolver)
	if e.hasSoundResolver(l.Program) {
		fix = fmt.Sprintf("Remove %s from %s.", describeResolver(l), l.Place)
	}
	switch {
	case l.Program != resolvers.System:
		return fmt.Sprintf("%s Then restart %s.", fix, l.Program)
	case e.setup.Manager != "":
		return fix + " NetworkManager rewrites that file, so also give the VPN's connection that resolver, and run: " +
			"sudo nmcli connection modify NAME ipv4.dns-priority -50 ipv6.dns-priority -50"
	case vpn.Kind == network.WireGuard:
		return fix + ` To make that last, add "DNS = ADDRESS" under [Interface] in the WireGuard configuration.` + needsResolvconf
	}
	return fix
}

// fixResolved has the tunnel's link take every name.
func (e *evidence) fixResolved(c Check, l *lookup, vpn network.Tunnel) Check {
	tunnel := terminal.ShellWord(vpn.Link)
	c.Cause += fmt.Sprintf(" It asks there because %s does not claim every name for itself.", vpn.Link)
	commands := []string{fmt.Sprintf("resolvectl domain %s '~.'", tunnel)}
	if l.ClaimsAll && l.Device != "" {
		c.Cause = fmt.Sprintf("%s has it from %s, which claim every name.", l.Program, l.Place)
		commands = append(commands, fmt.Sprintf("resolvectl domain %s ''", terminal.ShellWord(l.Device)))
	} else if l.ClaimsAll {
		c.Cause = fmt.Sprintf("%s has it from %s, which claims every name.", l.Program, l.Place)
		c.Fix = e.howToReplace(l, vpn)
		return c
	}
	if slices.ContainsFunc(e.lookups, func(other *lookup) bool { return other.Device == vpn.Link }) {
		c.Commands = commands
	} else {
		c.Fix = fmt.Sprintf("ADDRESS stands for %s ", soundResolver)
		commands = slices.Insert(commands, 0, fmt.Sprintf("resolvectl dns %s ADDRESS", tunnel))
	}
	c.Fix = fmt.Sprintf("Run `sudo %s`. %s%s", strings.Join(commands, " && sudo "), c.Fix, howToKeepResolver(vpn))
	return c
}

func howToKeepResolver(vpn network.Tunnel) string {
	const inNetworkManager = `in NetworkManager, give the VPN's connection that resolver and the search domain "~.".`
	if vpn.Kind == network.WireGuard {
		return `To make that last, add "DNS = ADDRESS" under [Interface] in the configuration for wg-quick. Or, ` + inNetworkManager
	}
	return "To make that last, have the VPN run it whenever it connects. Or, " + inNetworkManager
}
