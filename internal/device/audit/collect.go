package audit

import (
	"context"
	"os"
	"slices"

	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/resolvers"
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
	e.doubtRoutesToPossibleServers()
	for _, l := range e.lookups {
		// A container, or the program of a second tunnel, may pass the queries on by any way.
		carried, isCarried := firstWith(l.results, probe.Tunnelled)
		isInOtherTunnel := isCarried && e.vpn() != nil && carried.Link != e.vpn().Link
		if l.isInUse() && (isInOtherTunnel || anyWith(l.results, probe.Local)) {
			e.setup.Stubs = append(e.setup.Stubs, resolvers.Stub{Address: l.Address})
		}
	}
	return nil
}

// doubtRoutesToPossibleServers is for a VPN whose server is unknown. A route around it to a single host may be its own.
func (e *evidence) doubtRoutesToPossibleServers() {
	vpn := e.vpn()
	if vpn == nil || len(vpn.Servers) > 0 {
		return
	}
	for i, result := range e.routed.results {
		if result.Route.Destination.IsSingleIP() {
			doubtEscapes(e.routed.results[i:i+1], "it leaves outside the tunnel, but that address may be the VPN's own server")
		}
	}
}

func (e *evidence) guessServers() {
	for i, tunnel := range e.state.Tunnels {
		carriesAll := func(route network.Route) bool { return route.Link == tunnel.Link && route.Destination.Bits() <= 1 }
		if slices.ContainsFunc(e.state.Routes, carriesAll) {
			e.state.GuessServer(&e.state.Tunnels[i])
		}
	}
}

func doubtEscapes(results []probe.Result, problem string) {
	for i, result := range results {
		if result.Fate == probe.Escaped {
			results[i].Fate = probe.Untried
			results[i].Problem = problem
		}
	}
}
