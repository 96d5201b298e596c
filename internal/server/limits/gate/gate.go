// Package gate caps the connections that are open at once, in all and from each address.
//
// At a cap, an idle connection makes way. So holding connections open shuts nobody out, and a
// crowd behind one NAT loses only what it no longer uses.
package gate

import (
	"container/list"
	"net/netip"
	"sync"
	"time"

	"dyetrace/internal/ipaddr"
)

// Caps are counts of connections.
type Caps struct {
	All  int
	Each int // for an IPv4 address or a /64; 0 for no such cap
	// Heavy caps the idle connections that have sent more than Light bytes of an unfinished request.
	Heavy int
}

// Light is several times a browser's handshake and headers.
const Light = 8 << 10

// patience is how long the page and `check` wait for an answer, with some to spare. A connection that has gone unused
// for longer is one that a browser opened ahead of need.
const patience = 10 * time.Second

// spentAfter is how long a connection that has carried one request may wait for a second before it counts as spent.
// Most of a visit's connections carry just one probe.
const spentAfter = time.Second

// Gate applies Caps. It is safe for concurrent use.
type Gate struct {
	// Lost, if set before use, hears of each connection that a cap refused or closed while its client may still have
	// been waiting for a first answer. It must not block.
	Lost func(source netip.Addr)

	caps Caps

	mu      sync.Mutex // guards the fields below and every Pass
	all     group
	sources map[netip.Prefix]*group
	heavy   list.List // of *Pass, oldest first
	shed    int64
}

type group struct {
	open int
	// These hold each idle *Pass, longest idle first. The second has only those that have carried one request.
	idle, usedOnce list.List
}

// nextToGo returns the connection that has been idle longest, or nil. But a spent one goes before any that a
// visitor may still be waiting on.
func (g *group) nextToGo() *Pass {
	if g.idle.Len() == 0 {
		return nil
	}
	oldest := g.idle.Front().Value.(*Pass)
	if g.usedOnce.Len() == 0 || time.Since(oldest.idleAt) >= patience {
		return oldest
	}
	spent := g.usedOnce.Front().Value.(*Pass)
	if time.Since(spent.idleAt) < spentAfter {
		return oldest
	}
	return spent
}

// place is where a pass stands in one of a group's lists.
type place struct {
	list    *list.List
	element *list.Element
}

// Pass is one connection's place.
type Pass struct {
	gate     *Gate
	address  netip.Addr
	source   netip.Prefix // invalid if it counts only towards the total
	evict    func()
	groups   []*group // empty once it has left
	places   []place  // while it is idle
	uses     int
	idleAt   time.Time
	requests int // since it entered
	pending  int // bytes received while idle
	heavy    *list.Element
}

// New returns a gate that nobody has entered.
func New(caps Caps) *Gate { return &Gate{caps: caps, sources: map[netip.Prefix]*group{}} }

// Enter admits a connection. It returns nil if a cap is reached and no idle connection can make way. An invalid
// source counts only towards the total. The pass counts as in use until Release is called. Whenever it is idle,
// the gate may call evict to close the connection. The function evict must not block.
func (g *Gate) Enter(source netip.Addr, evict func()) *Pass {
	p := &Pass{gate: g, address: source, evict: evict, groups: []*group{&g.all}, uses: 1}
	if source.IsValid() && g.caps.Each > 0 {
		p.source = ipaddr.Mask(source, 32, 64)
	}
	evicted, admitted := g.enter(p)
	if evicted != nil {
		evicted.evict()
	}
	if !admitted {
		g.noteLoss(p)
		return nil
	}
	return p
}

func (g *Gate) noteLoss(p *Pass) {
	if g.Lost != nil {
		g.Lost(p.address)
	}
}

func (g *Gate) enter(p *Pass) (evicted *Pass, admitted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var full *group
	if own := g.sources[p.source]; own != nil && own.open >= g.caps.Each {
		full = own
	} else if g.all.open >= g.caps.All {
		full = &g.all
	}
	if full != nil {
		g.shed++
		evicted = full.nextToGo()
		if evicted == nil {
			return nil, false
		}
		evicted.leave()
		if evicted.requests == 0 && time.Since(evicted.idleAt) < patience {
			g.noteLoss(evicted)
		}
	}
	if p.source.IsValid() {
		if g.sources[p.source] == nil {
			g.sources[p.source] = new(group)
		}
		p.groups = append(p.groups, g.sources[p.source])
	}
	for _, group := range p.groups {
		group.open++
	}
	return evicted, true
}

// Open counts the connections that hold a pass.
func (g *Gate) Open() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.all.open
}

// Full reports whether the total is reached.
func (g *Gate) Full() bool { return g.Open() >= g.caps.All }

// IsCrowded reports whether more than half of the places are held by connections that were opened or used within the
// given time. The rest can make way without harm.
func (g *Gate) IsCrowded(within time.Duration) bool {
	before := time.Now().Add(-within)
	g.mu.Lock()
	defer g.mu.Unlock()
	needed := g.all.open
	for place := g.all.idle.Front(); place != nil && needed > g.caps.All/2; place = place.Next() {
		if place.Value.(*Pass).idleAt.After(before) {
			break
		}
		needed--
	}
	return needed > g.caps.All/2
}

// Shed counts the connections that were refused or made way.
func (g *Gate) Shed() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shed
}

// EvictUnused closes the idle connections that have never been used.
func (g *Gate) EvictUnused() {
	var unused []*Pass
	g.mu.Lock()
	for place := g.all.idle.Front(); place != nil; place = place.Next() {
		if p := place.Value.(*Pass); p.requests == 0 {
			unused = append(unused, p)
		}
	}
	g.mu.Unlock()
	for _, p := range unused {
		p.evict()
	}
}

// Use keeps the connection from being evicted until a matching Release.
func (p *Pass) Use() {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.uses++
	p.requests++
	p.unlist()
}

// Release ends one use.
func (p *Pass) Release() {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.uses--
	if p.uses == 0 {
		p.idleAt = time.Now()
		for _, group := range p.groups {
			p.places = append(p.places, place{&group.idle, group.idle.PushBack(p)})
			if p.requests == 1 {
				p.places = append(p.places, place{&group.usedOnce, group.usedOnce.PushBack(p)})
			}
		}
	}
}

// Received counts bytes that the server may have to hold. If that makes too many connections heavy, the oldest is
// evicted.
func (p *Pass) Received(bytes int) {
	if evicted := p.received(bytes); evicted != nil {
		evicted.evict()
	}
}

func (p *Pass) received(bytes int) (evicted *Pass) {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(p.places) == 0 || p.heavy != nil {
		return nil
	}
	p.pending += bytes
	if p.pending <= Light {
		return nil
	}
	p.heavy = g.heavy.PushBack(p)
	if g.heavy.Len() > g.caps.Heavy {
		evicted = g.heavy.Front().Value.(*Pass)
		evicted.leave()
		g.shed++
	}
	return evicted
}

// Leave frees the place. It may be called again.
func (p *Pass) Leave() {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.leave()
}

func (p *Pass) leave() {
	p.unlist()
	for _, group := range p.groups {
		group.open--
		if group.open == 0 && group != &p.gate.all {
			delete(p.gate.sources, p.source)
		}
	}
	p.groups = nil
}

func (p *Pass) unlist() {
	for _, place := range p.places {
		place.list.Remove(place.element)
	}
	if p.heavy != nil {
		p.gate.heavy.Remove(p.heavy)
	}
	p.places, p.pending, p.heavy = p.places[:0], 0, nil
}
