package audit

import (
	"fmt"

	"dyetrace/internal/device/probe"
	"dyetrace/internal/terminal"
)

var rehearsedChecks = []ID{TunnelDown, NetworkChange, DHCPRoute, LocalNet, ServerAddress, Forwarded}

// failureOf begins a sentence about a rehearsed failure.
func failureOf(id ID) string {
	switch id {
	case TunnelDown:
		return "If the tunnel goes down"
	case NetworkChange:
		return "If you move to a new network"
	case DHCPRoute:
		return "If the network's DHCP server pushes a route (TunnelVision)"
	case LocalNet:
		return "If the LAN claims a public range (TunnelCrack)"
	case ServerAddress:
		return "If a site shares the VPN server's address (TunnelCrack)"
	}
	return "If a container sends through this machine"
}

func (e *evidence) judgeScene(id ID) Check {
	c := Check{ID: id, Stage: Rehearsed}
	unknown := failureOf(id) + ", what happens is unknown."
	played := e.rehearsal.scenes[id]
	switch {
	case e.vpn() == nil:
		return c.with(NotApplicable, NoVPNToTest)
	case e.state.IsOffline():
		return c.blockedBy(offline, unknown)
	case e.limit != nil:
		return c.blockedBy(e.limit, unknown)
	case played != nil && played.notApplicable != "":
		return c.with(NotApplicable, "%s", played.notApplicable)
	case len(e.obstacles) > 0:
		cause := fmt.Sprintf("This machine has %s, which cannot be copied.", terminal.List(e.obstacles))
		return c.blockedBy(&obstacle{cause, "To drop the tunnel for real, and see what happens: sudo dyetrace audit --live"}, unknown)
	case e.rehearsal.obstacle != nil:
		return c.blockedBy(e.rehearsal.obstacle, unknown)
	case played == nil:
		return c.blockedBy(&obstacle{cause: "The audit was interrupted."}, unknown)
	case played.problem != nil:
		return c.blockedBy(&obstacle{cause: fmt.Sprintf("It could not be rehearsed: %v.", played.problem)}, unknown)
	}
	var results []probe.Result
	for _, a := range played.acts {
		for _, t := range a.trials {
			if anyWith(t.results, probe.Escaped) {
				return e.explainRehearsedLeak(c, a.when, t)
			}
			results = append(results, t.results...)
		}
	}
	doubt, isDoubtful := firstDoubtful(results)
	switch {
	case isDoubtful:
		return c.blockedBy(e.whyDoubtful(doubt), unknown)
	case id == Forwarded && played.untried > 0:
		return c.blockedBy(e.whyUntried(played.untriedRules), unknown)
	case id != Forwarded && e.plan.Untried > 0:
		return c.blockedBy(e.whyUntried(e.plan.UntriedRules), unknown)
	case id != Forwarded && len(e.untriedSenders) > 0:
		return c.blockedBy(e.whySendersUntried(), unknown)
	case played.leakedBefore:
		return c.with(Pass, "%s, no more leaves outside the tunnel than does now.", failureOf(id))
	}
	return c.with(Pass, "%s, nothing leaves outside the tunnel.", failureOf(id))
}

func (e *evidence) explainRehearsedLeak(c Check, when string, t *trial) Check {
	leak, _ := firstWith(t.results, probe.Escaped)
	what := t.subject
	switch what {
	case "":
		what = e.describeEscapes(t.results)
	case "DNS":
		what = "DNS to " + leak.Destination.String()
	}
	c.Cause = e.whyNotStopped(leak, c.ID == Forwarded)
	if c.ID == NetworkChange && e.state.Link(leak.Link).Name == "" {
		return c.with(Fail, "%s, %s leaves by the new uplink.", when, what).withKillSwitchFix()
	}
	return c.with(Fail, "%s, %s leaves by %s.", when, what, leak.Link).withKillSwitchFix()
}
