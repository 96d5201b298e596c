package audit

import (
	"context"
	"os"
	"slices"

	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
)

// collectPlainly does what any program may: it asks the routes, and sees what the system refuses to send.
func (e *evidence) collectPlainly(ctx context.Context, router *network.Router) error {
	e.user = uint32(max(0, os.Geteuid()))
	e.guessServers()
	e.packets = e.plainPackets()
	if err := e.planTraffic(router); err != nil {
		return err
	}
	e.planLookups(ctx)
	send(probe.Plain{State: e.state, Router: router}, e.presentTrials()...)
	if e.firewallMayPickTunnel() {
		for _, t := range e.presentTrials() {
			doubtEscapes(t.results, "a firewall rule may mark it for the tunnel, which only root can see")
		}
	}
	return nil
}

func (e *evidence) guessServers() {
	for i, tunnel := range e.state.Tunnels {
		carriesAll := func(route network.Route) bool { return route.Link == tunnel.Link && route.Destination.Bits() <= 1 }
		if slices.ContainsFunc(e.state.Routes, carriesAll) {
			e.state.GuessServer(&e.state.Tunnels[i])
		}
	}
}

// firewallMayPickTunnel reports whether some mark leads into a tunnel. The routes alone then do not say where a packet goes.
func (e *evidence) firewallMayPickTunnel() bool {
	tunnelTables := map[int]bool{}
	for _, route := range e.state.Routes {
		if route.Destination.Bits() <= 1 && e.state.Link(route.Link).Role == network.RoleTunnel {
			tunnelTables[route.Table] = true
		}
	}
	return slices.ContainsFunc(e.state.Rules, func(rule network.Rule) bool {
		return rule.Mark != 0 && !rule.Inverted && rule.Table != network.MainTable && tunnelTables[rule.Table]
	})
}

func doubtEscapes(results []probe.Result, problem string) {
	for i, result := range results {
		if result.Fate == probe.Escaped {
			results[i].Fate = probe.Untried
			results[i].Problem = problem
		}
	}
}
