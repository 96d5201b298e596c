package site

import (
	"net/netip"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/visit"
)

func TestADroppedProbeDoesNotPassForABlockedPath(t *testing.T) {
	began := time.Now().Add(-time.Minute)
	seen := evidence.Visit{ExpiresAt: began.Add(visit.Lifetime)}
	a := arrivals{losses: new(losses.Log)}
	a.note(evidence.IP{Version: 4, Scope: ipaddr.Public}, time.Now())
	a.note(evidence.IP{Version: 6, Scope: ipaddr.Public}, time.Now())
	expect.Equal(t, "before a loss", a.reachable(seen, time.Now()), []int{4, 6})
	a.losses.Note(netip.MustParseAddr("2001:db8::1"))
	expect.Equal(t, "after it", a.reachable(seen, time.Now()), []int{4})
}

func TestReachable(t *testing.T) {
	began := time.Unix(1_800_000_000, 0)
	stranger := evidence.IP{Version: 6, Scope: ipaddr.Public}
	for name, c := range map[string]struct {
		source       evidence.IP
		at           time.Duration // of the last web request, from the start of the visit
		resolverCame bool
		want         []int
	}{
		"a request during the visit":             {stranger, 2 * time.Second, false, []int{6}},
		"a request just before it":               {stranger, -time.Second, false, []int{}},
		"a request from the server's own LAN":    {evidence.IP{Version: 6, Scope: "private"}, 2 * time.Second, false, []int{}},
		"a resolver, and a request a minute ago": {stranger, -time.Minute, true, []int{6}},
		"a resolver, and a request an hour ago":  {stranger, -time.Hour, true, []int{}},
	} {
		seen := evidence.Visit{ExpiresAt: began.Add(visit.Lifetime)}
		if c.resolverCame {
			seen.Resolvers = []evidence.Resolver{{Endpoint: evidence.Endpoint{IP: stranger}}}
		}
		var a arrivals
		a.note(c.source, began.Add(c.at))
		expect.Equal(t, name, a.reachable(seen, began.Add(5*time.Second)), c.want)
	}
}
