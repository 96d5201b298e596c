package visit

import (
	"container/list"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/evidence"
)

// These are the limits on one visit. If reaching one could hide a source, the visit is marked as truncated.
const (
	maxAddresses  = 16  // for each of HTTP, QUIC and STUN
	maxResolvers  = 128 // large resolvers ask from a new address for almost every query
	maxProbes     = 64
	maxQueryTypes = 16
	maxSubnets    = 4
	maxTransports = 2
)

// usualProbes is how many names a resolver has room for at first. A visit has twelve, often shared between two addresses.
const usualProbes = 8

// Bytes charged to the budget: generous estimates, indexes included.
const (
	visitCost    = 1024
	resolverCost = 768
	itemCost     = 96
	probeCost    = 48 // and the length of its name
)

type record struct {
	Ticket
	place
	size    int
	inOrder *list.Element // in the order of expiry

	http, stun []netip.Addr
	quic       []evidence.Connection
	resolvers  []*evidence.Resolver
	announces  []announces
	truncated  bool
	slowProbe  time.Time // when it was first asked for

	arrivals     []*arrivals
	arrivalTimes int // in all of them

	// For a store of Parts.
	part              string
	changes, quicSent int
}

// add appends an item that is not yet listed. It reports false if there is no room.
func add[T comparable](r *record, list *[]T, item T, limit int) bool {
	if slices.Contains(*list, item) {
		return true
	}
	if len(*list) == limit {
		return false
	}
	*list = append(*list, item)
	r.size += itemCost
	return true
}

func (r *record) addAddress(list *[]netip.Addr, source netip.Addr) (listed bool) {
	listed = add(r, list, source, maxAddresses)
	if !listed {
		r.truncated = true
	}
	return listed
}

// AddHTTP notes the source of a request over TCP. Like every method that takes an
// id or a token, it reports whether that belongs to a live visit.
func (s *Store) AddHTTP(id string, source netip.Addr) bool {
	return s.with(s.byID, id, func(r *record, now time.Time) { r.addHTTP(source, now) })
}

func (r *record) addHTTP(source netip.Addr, now time.Time) {
	if r.addAddress(&r.http, source) {
		r.noteArrival(origin{Service: evidence.ServiceHTTP, Source: source}, now.UnixMilli())
	}
}

// AddSTUN notes the source of a STUN request.
func (s *Store) AddSTUN(token string, source netip.Addr) bool {
	return s.with(s.bySTUN, token, func(r *record, now time.Time) {
		if r.addAddress(&r.stun, source) {
			r.noteArrival(origin{Service: evidence.ServiceSTUN, Source: source}, now.UnixMilli())
		}
	})
}

// AddQUIC keeps the first request from each source over QUIC. The caller must not
// change the connection afterwards.
func (s *Store) AddQUIC(id string, connection evidence.Connection) bool {
	encoded, _ := json.Marshal(connection) // only for its size
	return s.with(s.byID, id, func(r *record, _ time.Time) {
		if r.addQUIC(connection) {
			r.size += 2 * len(encoded)
		}
	})
}

func (r *record) addQUIC(connection evidence.Connection) (added bool) {
	switch {
	case slices.ContainsFunc(r.quic, func(c evidence.Connection) bool { return c.IP.Address == connection.IP.Address }):
	case len(r.quic) == maxAddresses:
		r.truncated = true
	default:
		r.quic, added = append(r.quic, connection), true
	}
	return added
}

// AddQuery counts a DNS query.
func (s *Store) AddQuery(token string, query evidence.Query) bool {
	return s.with(s.byDNS, token, func(r *record, now time.Time) {
		resolver := r.resolver(query.Source)
		if resolver == nil {
			r.truncated = true
			return
		}
		r.noteQuery(resolver, query, now)
		resolver.EDNS = resolver.EDNS || query.EDNS
		resolver.Add(query.Habits)
		r.count(resolver, query.Type, 1)
		add(r, &resolver.Transports, query.Transport, maxTransports)
		r.addProbe(resolver, query.Probe)
		r.addSubnet(resolver, query.ClientSubnet)
	})
}

// addProbe lists a name that a resolver asked for. It keeps a copy, so that the query's memory can be freed.
func (r *record) addProbe(resolver *evidence.Resolver, probe string) {
	if len(resolver.Probes) == maxProbes || slices.Contains(resolver.Probes, probe) {
		return
	}
	if resolver.Probes == nil {
		resolver.Probes = make([]string, 0, usualProbes)
	}
	resolver.Probes = append(resolver.Probes, strings.Clone(probe))
	r.size += probeCost + len(probe)
}

func (r *record) count(resolver *evidence.Resolver, queryType string, queries int) {
	if resolver.QueryTypes[queryType] == 0 {
		if len(resolver.QueryTypes) >= maxQueryTypes {
			queryType = "other"
		} else {
			r.size += itemCost
		}
	}
	resolver.Queries += queries
	resolver.QueryTypes[queryType] += queries
}

func (r *record) addSubnet(resolver *evidence.Resolver, prefix netip.Prefix) {
	if prefix.IsValid() && !add(r, &resolver.ClientSubnets, evidence.ClientSubnet{Prefix: prefix}, maxSubnets) {
		r.truncated = true
	}
}

// SinceSlowProbe returns the time since it was first called for a DNS token.
func (s *Store) SinceSlowProbe(token string) (since time.Duration) {
	s.with(s.byDNS, token, func(r *record, now time.Time) {
		if r.slowProbe.IsZero() {
			r.slowProbe = now
		}
		since = now.Sub(r.slowProbe)
	})
	return since
}

// resolver finds or adds a source, or returns nil if there is no room.
func (r *record) resolver(source netip.Addr) *evidence.Resolver {
	for _, resolver := range r.resolvers {
		if resolver.Address == source {
			return resolver
		}
	}
	if len(r.resolvers) == maxResolvers {
		return nil
	}
	resolver := &evidence.Resolver{QueryTypes: map[string]int{}}
	resolver.Address = source
	r.resolvers = append(r.resolvers, resolver)
	r.size += resolverCost
	return resolver
}

// Get returns a copy of a visit, with its addresses not yet described.
func (s *Store) Get(id string) (visit evidence.Visit, found bool) {
	found = s.with(s.byID, id, func(r *record, _ time.Time) { visit = r.visit() })
	return visit, found
}

// ReadWithSightings is Read with the times of arrival, which a report does not need.
func (s *Store) ReadWithSightings(id string) (visit evidence.Visit, err error) {
	if !s.with(s.byID, id, func(r *record, _ time.Time) { visit = r.visitWithSightings() }) {
		return visit, ErrNoVisit
	}
	return visit, nil
}

func (r *record) visitWithSightings() evidence.Visit {
	visit := r.visit()
	visit.Sightings = r.sightings()
	return visit
}

func (r *record) visit() evidence.Visit {
	visit := evidence.Visit{
		Schema: evidence.Schema, ID: r.ID, ExpiresAt: r.ExpiresAt.UTC().Truncate(time.Second), Truncated: r.truncated,
		HTTP: endpoints(r.http), STUN: endpoints(r.stun), QUIC: append([]evidence.Connection{}, r.quic...),
		Resolvers: make([]evidence.Resolver, len(r.resolvers)), TorrentSources: r.torrentSources(),
	}
	for i, kept := range r.resolvers {
		resolver := *kept
		resolver.QueryTypes, resolver.Transports = maps.Clone(kept.QueryTypes), slices.Clone(kept.Transports)
		resolver.Probes, resolver.ProbesSeen = slices.Clone(kept.Probes), len(kept.Probes)
		resolver.ClientSubnets = append([]evidence.ClientSubnet{}, kept.ClientSubnets...)
		visit.Resolvers[i] = resolver
	}
	visit.DNSProbesSeen = r.distinctProbes()
	return visit
}

func (r *record) distinctProbes() int {
	if len(r.resolvers) == 1 {
		return len(r.resolvers[0].Probes)
	}
	probes := map[string]bool{}
	for _, resolver := range r.resolvers {
		for _, probe := range resolver.Probes {
			probes[probe] = true
		}
	}
	return len(probes)
}

func endpoints(addresses []netip.Addr) []evidence.Endpoint {
	out := make([]evidence.Endpoint, len(addresses))
	for i, address := range addresses {
		out[i].Address = address
	}
	return out
}
