package site

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/visit"
)

// webPortMemory is how long one web request counts as a sign that the web port is open over its IP version. It is
// short, because a firewall that closes only that port goes unnoticed for this long.
const webPortMemory = 10 * time.Minute

// arrivals remembers when a web request last came from the internet over each IP version. It keeps nothing about
// who sent it. When nothing arrives from a visitor over IPv6, either their VPN blocks it or this server's own
// firewall drops it. Arrivals from other visitors tell the two apart.
type arrivals struct {
	// Unix times in seconds, and zero until the first arrival.
	lastIPv4, lastIPv6 atomic.Int64
	losses             *losses.Log
}

// provesReach reports whether a request shows that visitors' probes of its IP version can get through. Without a zone,
// only one to the probes' own host does: that may be an address which is out of date, or which has no certificate.
func (l Layout) provesReach(r *http.Request, source evidence.IP) bool {
	if overQUIC(r) || slices.Contains(l.OfferedAddresses(), source.Address) {
		return false
	}
	return !l.LacksZone() || observe.From(r).Encrypted && hostOf(r) == l.family(source.Version).Web
}

func (a *arrivals) last(version int) *atomic.Int64 {
	if version == 4 {
		return &a.lastIPv4
	}
	return &a.lastIPv6
}

func (a *arrivals) note(source evidence.IP, now time.Time) {
	if source.Scope == ipaddr.Public {
		a.last(source.Version).Store(now.Unix())
	}
}

// reachable returns the IP versions by which something arrived during the visit. An earlier
// arrival alone proves nothing, since the firewall may have changed since. A resolver's query
// counts only if the web port has been seen open too, since a firewall may let only DNS in.
// A version over which a limit has dropped something is left out, since that may have been this visitor's probe.
func (a *arrivals) reachable(seen evidence.Visit, now time.Time) []int {
	began := seen.ExpiresAt.Add(-visit.Lifetime)
	versions := []int{}
	for _, version := range []int{4, 6} {
		if a.losses.Since(version, began) {
			continue
		}
		lastRequest := time.Unix(a.last(version).Load(), 0)
		resolverCame := slices.ContainsFunc(seen.Resolvers, func(r evidence.Resolver) bool {
			return r.Version == version && r.Scope == ipaddr.Public
		})
		if lastRequest.After(began) || resolverCame && now.Sub(lastRequest) < webPortMemory {
			versions = append(versions, version)
		}
	}
	return versions
}
