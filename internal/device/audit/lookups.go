package audit

import (
	"context"
	"net/netip"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/resolvers"
)

// lookup is a trial of the way to one resolver. Its probes are no queries, so a router has nothing to pass on.
type lookup struct {
	trial
	resolvers.Resolver
}

// isInUse reports whether the resolver is asked about sites on the internet now.
func (l *lookup) isInUse() bool { return !l.Standby && len(l.Domains) == 0 || l.TakesPublicNames() }

// trail is where a marked name went after a stub on this machine was asked about it.
type trail struct {
	stub resolvers.Stub
	// link is the one that the name left by, with an uplink before a tunnel. It is empty if the name was not seen.
	link string
	to   netip.Addr
	// connections counts those of the stub that were seen meanwhile. Each has become a lookup.
	connections int
}

func (e *evidence) planLookups(ctx context.Context) {
	e.setup, e.setupProblem = resolvers.Find(ctx, e.state)
	for _, resolver := range e.setup.Resolvers {
		e.lookups = append(e.lookups, e.newLookup(resolver))
	}
}

func (e *evidence) newLookup(resolver resolvers.Resolver) *lookup {
	l := &lookup{trial: trial{subject: "DNS"}, Resolver: resolver}
	servers := []netip.AddrPort{resolver.Address}
	if !resolver.Address.IsValid() {
		servers = []netip.AddrPort{netip.AddrPortFrom(e.targets[0], resolvers.Port), netip.AddrPortFrom(e.targets[1], resolvers.Port)}
	}
	protocols := []uint8{firewall.UDP, firewall.TCP}
	if !e.sawPackets {
		protocols = protocols[:1]
	} else if resolver.Encrypted {
		protocols = protocols[1:]
	}
	for _, server := range servers {
		if resolver.Source.IsValid() && resolver.Source.Is4() != server.Addr().Is4() {
			continue
		}
		for _, protocol := range protocols {
			p := e.ordinary(firewall.NewPacket(protocol, server))
			p.Origin = firewall.Origin{Device: resolver.Device, Source: resolver.Source, Mark: resolver.Mark}
			if resolver.User != nil && e.sawPackets && firewall.MayActAs(*resolver.User) {
				p.User = *resolver.User
			}
			l.probes = append(l.probes, p)
		}
	}
	return l
}
