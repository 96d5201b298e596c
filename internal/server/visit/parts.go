package visit

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/api/evidence"
)

// Parts holds what one of several nodes has seen of each visit. A node only ever replaces its
// own part, so writers do not conflict and a write may be repeated. Merge joins them on reading.
type Parts struct{ *Store }

// NewParts returns an empty store of about budget bytes.
func NewParts(budget int) Parts {
	s := NewStore(budget)
	s.unsent = map[*record]bool{}
	return Parts{s}
}

// Join begins this node's part of a visit, unless it has one. The key serves as its id and tokens.
func (p Parts) Join(key string, expiresAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID[key] != nil {
		return
	}
	// The part gets a new name each time. If an earlier part of this visit was dropped from memory, its copy in the
	// shared store must not be overwritten.
	r := &record{Ticket: Ticket{key, key, key, key, expiresAt}, size: visitCost, part: NewToken()[:12]}
	before := p.order.Back()
	for before != nil && before.Value.(*record).ExpiresAt.After(expiresAt) {
		before = before.Prev()
	}
	if before != nil {
		r.inOrder = p.order.InsertAfter(r, before)
	} else {
		r.inOrder = p.order.PushFront(r)
		if p.sweeper != nil {
			p.sweeper.Reset(time.Until(expiresAt))
		}
	}
	p.byID[key], p.byDNS[key], p.bySTUN[key], p.byTorrent[key] = r, r, r, r
	now := time.Now()
	p.room.add(r, netip.Prefix{}, now)
	p.sweep(now)
}

// piece is the stored form of a part, or of one of its QUIC connections. A connection is a piece of its own
// because it is large and never changes, so it need be sent only once.
type piece struct {
	HTTP      []netip.Addr          `json:"http,omitempty"`
	STUN      []netip.Addr          `json:"stun,omitempty"`
	Resolvers []storedResolver      `json:"resolvers,omitempty"`
	QUIC      []evidence.Connection `json:"quic,omitempty"`
	Arrivals  []arrivals            `json:"arrivals,omitempty"`
	Announces []announces           `json:"announces,omitempty"`
	Truncated bool                  `json:"truncated,omitempty"`
}

type storedResolver struct {
	Address    netip.Addr     `json:"address"`
	Types      map[string]int `json:"types"`
	Transports []string       `json:"transports"`
	Probes     []string       `json:"probes"`
	EDNS       bool           `json:"edns,omitempty"`
	Subnets    []netip.Prefix `json:"subnets,omitempty"`
	evidence.Habits
}

// Change is the state of one part at one moment.
type Change struct {
	Key string

	record            *record
	seen              evidence.Visit
	changes, quicSent int
}

// Unsent returns the parts that have changed since they were last passed to Sent. It also returns how many parts
// have ever been dropped unsent because memory was full.
func (p Parts) Unsent() (changes []Change, dropped int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range p.unsent {
		changes = append(changes, Change{r.ID, r, r.visitWithSightings(), r.changes, r.quicSent})
	}
	return changes, p.dropped
}

// Sent notes that changes are in the shared store.
func (p Parts) Sent(changes []Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, change := range changes {
		change.record.quicSent = len(change.seen.QUIC)
		if change.record.changes == change.changes {
			delete(p.unsent, change.record)
		}
	}
}

// Pieces returns what to store, by name.
func (c Change) Pieces() map[string]string {
	own := piece{Truncated: c.seen.Truncated}
	for _, e := range c.seen.HTTP {
		own.HTTP = append(own.HTTP, e.Address)
	}
	for _, e := range c.seen.STUN {
		own.STUN = append(own.STUN, e.Address)
	}
	for _, r := range c.seen.Resolvers {
		a := storedResolver{r.Address, r.QueryTypes, r.Transports, r.Probes, r.EDNS, nil, r.Habits}
		for _, subnet := range r.ClientSubnets {
			a.Subnets = append(a.Subnets, subnet.Prefix)
		}
		own.Resolvers = append(own.Resolvers, a)
	}
	for _, sighting := range c.seen.Sightings {
		own.Arrivals = append(own.Arrivals, arrivalsOf(sighting))
	}
	for _, source := range c.seen.TorrentSources {
		own.Announces = append(own.Announces, announcesOf(source))
	}
	pieces := map[string]string{c.record.part: own.encode()}
	for i := c.quicSent; i < len(c.seen.QUIC); i++ {
		pieces[fmt.Sprintf("%s.%02d", c.record.part, i)] = piece{QUIC: c.seen.QUIC[i : i+1]}.encode()
	}
	return pieces
}

func (p piece) encode() string {
	encoded, _ := json.Marshal(p) // plain data
	return string(encoded)
}

// Opening returns the piece that a visit begins with. The source is the zero value if the visit has no web address
// yet.
func Opening(source netip.Addr) string {
	if !source.IsValid() {
		return piece{}.encode()
	}
	request := arrivals{origin{Service: evidence.ServiceHTTP, Source: source}, []int64{time.Now().UnixMilli()}}
	return piece{HTTP: []netip.Addr{source}, Arrivals: []arrivals{request}}.encode()
}

// Overflow returns the piece that the shared store keeps in place of those for which it has no room.
func Overflow() string { return piece{Truncated: true}.encode() }

// Merge joins a visit's pieces in the order of their names, within the bounds on one visit.
func Merge(ticket Ticket, pieces map[string]string) (evidence.Visit, error) {
	r := &record{Ticket: ticket}
	for _, name := range slices.Sorted(maps.Keys(pieces)) {
		var p piece
		if json.Unmarshal([]byte(pieces[name]), &p) != nil { // its error may quote an address
			return evidence.Visit{}, ErrLost
		}
		r.merge(p)
	}
	return r.visitWithSightings(), nil
}

func (r *record) merge(p piece) {
	r.truncated = r.truncated || p.Truncated
	for _, source := range p.HTTP {
		r.addAddress(&r.http, source)
	}
	for _, source := range p.STUN {
		r.addAddress(&r.stun, source)
	}
	for _, arrived := range p.Arrivals {
		for _, at := range arrived.Times {
			r.noteArrival(arrived.origin, at)
		}
	}
	for _, announced := range p.Announces {
		r.addAnnounces(announced)
	}
	for _, connection := range p.QUIC {
		r.addQUIC(connection)
	}
	for _, a := range p.Resolvers {
		resolver := r.resolver(a.Address)
		if resolver == nil {
			r.truncated = true
			continue
		}
		resolver.EDNS = resolver.EDNS || a.EDNS
		resolver.Add(a.Habits)
		for _, queryType := range slices.Sorted(maps.Keys(a.Types)) {
			r.count(resolver, queryType, a.Types[queryType])
		}
		for _, transport := range a.Transports {
			add(r, &resolver.Transports, transport, maxTransports)
		}
		for _, probe := range a.Probes {
			r.addProbe(resolver, probe)
		}
		for _, prefix := range a.Subnets {
			r.addSubnet(resolver, prefix)
		}
	}
}
