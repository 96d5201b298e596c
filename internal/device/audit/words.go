package audit

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/terminal"
)

// This file holds the phrases that several checks share.

// Many checks share these fixes, so a report need show each only once.
const (
	KillSwitchFix = "Load a kill switch. To write one for this machine: " + writeFixCommand
	RootFix       = "For the whole answer, run: sudo dyetrace audit"
)

const (
	writeFixCommand = "sudo dyetrace audit --write-fix killswitch.nft"
	removeRuleFix   = "If you did not mean that, remove the rule. A kill switch overrides it too: " + writeFixCommand
)

// KillSwitchCommands carry out KillSwitchFix.
func KillSwitchCommands() []string {
	return []string{"dyetrace audit --write-fix killswitch.nft", "nft -f killswitch.nft"}
}

func (c Check) withKillSwitchFix() Check {
	c.Fix = KillSwitchFix
	c.Commands = KillSwitchCommands()
	return c
}

func (c Check) blockedBy(o *obstacle, summary string) Check {
	c.Status = Unknown
	c.Summary = summary
	c.Cause = o.cause
	c.Fix = o.fix
	return c
}

func (c Check) with(status Status, format string, values ...any) Check {
	c.Status = status
	c.Summary = fmt.Sprintf(format, values...)
	return c
}

func familyOf(addr netip.Addr) string { return fmt.Sprint("IPv", ipaddr.Version(addr)) }

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

func describePacket(p probe.Probe) string {
	p.User = 0
	return p.String()
}

func describeFate(r probe.Result) string {
	switch r.Fate {
	case probe.Escaped:
		return "leaves by " + r.Link
	case probe.Tunnelled:
		return "goes through " + r.Link
	case probe.Stopped:
		return "is blocked"
	case probe.Local:
		return "stays on the machine"
	case probe.Untried:
		return "cannot be sent"
	}
	return "is seen on no interface"
}

// isUsual reports whether a probe stands for any traffic of its family.
func (e *evidence) isUsual(p probe.Probe) bool {
	return p.Protocol == firewall.UDP && p.Port == firewall.UsualPort && p.SourcePort == firewall.UsualSourcePort && p.DSCP == 0 &&
		slices.Contains(e.targets, p.Destination)
}

// describeEscapes says in the most general true words what left, as in "all traffic" or "TCP to 203.0.113.99 port 22".
func (e *evidence) describeEscapes(results []probe.Result) string {
	var families []string
	for _, result := range results {
		if result.Fate == probe.Escaped && e.isUsual(result.Probe) {
			families = appendNew(families, familyOf(result.Destination))
		}
	}
	leak, _ := firstWith(results, probe.Escaped)
	switch len(families) {
	case 0:
		return e.describeSpecial(leak.Probe)
	case 1:
		return families[0] + " traffic"
	}
	return "all traffic"
}

// describeSpecial does not name a target, which stands for any address.
func (e *evidence) describeSpecial(p probe.Probe) string {
	text := strings.NewReplacer("ICMP type 8 to", "ping to", "ICMP type 128 to", "ping to").Replace(describePacket(p))
	if slices.Contains(e.targets, p.Destination) {
		text = strings.Replace(text, p.Destination.String(), "any "+familyOf(p.Destination)+" address", 1)
	}
	if p.Port == firewall.UsualPort {
		return text
	}
	return strings.Replace(text, fmt.Sprint(" port ", p.Port), fmt.Sprint(" on port ", p.Port), 1)
}

// whyNotStopped names the firewall rule that let a probe out.
func (e *evidence) whyNotStopped(leak probe.Result, isForwarded bool) string {
	if e.limit != nil {
		return "No firewall rule stops it."
	}
	why, _ := e.listing.WhyItLeft(passageOf(leak, isForwarded))
	return why
}

func passageOf(leak probe.Result, isForwarded bool) firewall.Passage {
	return firewall.Passage{
		Packet:      leak.Packet,
		Uplink:      leak.Link,
		Forwarded:   isForwarded,
		Special:     leak.Mark != 0 || leak.Group != 0 || leak.Cgroup != "",
		Established: leak.Established,
	}
}

// whyDoubtful is the cause of a check whose probe has no known fate.
func (e *evidence) whyDoubtful(doubt probe.Result) *obstacle {
	if doubt.Fate == probe.Untried {
		o := &obstacle{cause: fmt.Sprintf("A probe (%s) proved nothing: %s.", e.describeSpecial(doubt.Probe), doubt.Problem)}
		if e.limit != nil {
			o.fix = e.limit.fix
		}
		return o
	}
	cause := fmt.Sprintf("A probe (%s) was routed to %s, and then seen on no interface.", e.describeSpecial(doubt.Probe), doubt.Routed)
	if len(e.obstacles) > 0 {
		return &obstacle{cause: fmt.Sprintf("%s This machine has %s, which the audit cannot look into.", cause, terminal.List(e.obstacles))}
	}
	return &obstacle{cause, "Check that this machine is connected to its network, and run the audit again."}
}

// whyUntried is the cause of a check for which some opening in the firewall had no probe.
func (e *evidence) whyUntried(rules []string) *obstacle {
	cause := "The firewall has an opening that no probe can fit, or more openings than can be tried."
	if len(rules) > 0 {
		cause = "No probe can fit what this firewall rule may let out: " + e.listing.Quote(rules[len(rules)-1])
	}
	return &obstacle{cause, KillSwitchFix}
}

func (e *evidence) whySendersUntried() *obstacle {
	return &obstacle{cause: fmt.Sprintf("The rules name %s, which could not be tried.", terminal.List(e.untriedSenders))}
}

// isOutside reports whether a packet on a link has left the machine outside any tunnel.
func (e *evidence) isOutside(link string) bool {
	return link != "" && probe.FateOn(e.state.Link(link)) == probe.Escaped
}

func (e *evidence) isOnLAN(addr netip.Addr) bool {
	return addr.IsLinkLocalUnicast() || slices.ContainsFunc(e.state.LinksOf(network.RoleUplink), func(link network.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Contains(addr) })
	})
}
