package visit

import (
	"cmp"
	"container/list"
	"net/netip"
	"time"
)

// When memory is short, a visit that is in use keeps its place, and the ones that have ended make way. A visit says
// nothing when it ends, so these times stand in for that.
const (
	// unusedAfter is how long a new visit may go without a first probe or read.
	unusedAfter = 5 * time.Second
	// endedAfter is longer than any pause between the requests of the page or of `check`.
	endedAfter = 15 * time.Second
)

// outsized is several times the bytes of a usual visit.
const outsized = 64 << 10

// holder is the IPv4 address or /64 that started some visits, and the bytes that they take.
type holder struct {
	prefix     netip.Prefix
	all, inUse int
}

// room decides which visits make way. The store's lock guards it.
type room struct {
	budget      int
	size, inUse int
	holders     map[netip.Prefix]*holder

	// Each record is in one of these queues, which are in the order of last use. The first two hold the visits in use.
	// Visits that have ended go to surplus if their holder has more than its share, and otherwise to ended.
	fresh, active, surplus, ended list.List
}

// place is a record's part of the room.
type place struct {
	holder   *holder // nil for a visit that counts against no address
	queue    *list.List
	inQueue  *list.Element
	lastUsed time.Time
}

// hasPlaceFor reports whether a new visit may begin. An address may use half of what the others leave.
func (m *room) hasPlaceFor(owner netip.Prefix, now time.Time) bool {
	m.noteEnded(now)
	return m.free() > 0 && !m.isGreedy(m.holders[owner])
}

// free keeps an eighth of the budget back, for the visits in use to grow into.
func (m *room) free() int { return m.budget - m.budget/8 - m.inUse }

func (m *room) isGreedy(h *holder) bool { return h != nil && h.inUse > max(m.free(), 0) }

// add takes in a new record. An invalid owner counts against no address.
func (m *room) add(r *record, owner netip.Prefix, now time.Time) {
	if owner.IsValid() {
		if m.holders[owner] == nil {
			m.holders[owner] = &holder{prefix: owner}
		}
		r.holder = m.holders[owner]
	}
	r.lastUsed = now
	m.enqueue(r, &m.fresh)
}

// use notes that a record was used, and has grown by so many bytes.
func (m *room) use(r *record, grownBy int, now time.Time) {
	m.count(r, grownBy)
	r.lastUsed = now
	if r.queue == &m.active {
		m.active.MoveToBack(r.inQueue)
	} else {
		m.move(r, &m.active)
	}
}

func (m *room) remove(r *record) {
	m.dequeue(r)
	if r.holder != nil && r.holder.all == 0 {
		delete(m.holders, r.holder.prefix)
	}
}

// isHoarding reports whether a record is far larger than usual, and its holder has more than its share in use.
func (m *room) isHoarding(r *record) bool { return r.size > outsized && m.isGreedy(r.holder) }

// nextToGo returns the record that has to make way, or nil if all fit. If none has ended, it is the one that
// was used longest ago.
func (m *room) nextToGo(now time.Time) *record {
	if m.size <= m.budget {
		return nil
	}
	m.noteEnded(now)
	fresh, active := firstOf(&m.fresh), firstOf(&m.active)
	if fresh != nil && active != nil && active.lastUsed.Before(fresh.lastUsed) {
		fresh = nil
	}
	return cmp.Or(firstOf(&m.surplus), firstOf(&m.ended), fresh, active)
}

func firstOf(queue *list.List) *record {
	if queue.Len() == 0 {
		return nil
	}
	return queue.Front().Value.(*record)
}

func (m *room) noteEnded(now time.Time) {
	m.retire(&m.fresh, now.Add(-unusedAfter))
	m.retire(&m.active, now.Add(-endedAfter))
}

// retire moves on the records of a queue that were last used before the given time.
func (m *room) retire(queue *list.List, before time.Time) {
	for queue.Len() > 0 {
		r := firstOf(queue)
		switch {
		case !r.lastUsed.Before(before):
			return
		case r.holder != nil && r.holder.all > m.budget/16:
			m.move(r, &m.surplus)
		default:
			m.move(r, &m.ended)
		}
	}
}

func (m *room) move(r *record, to *list.List) {
	m.dequeue(r)
	m.enqueue(r, to)
}

func (m *room) enqueue(r *record, queue *list.List) {
	r.queue = queue
	r.inQueue = queue.PushBack(r)
	m.count(r, r.size)
}

func (m *room) dequeue(r *record) {
	m.count(r, -r.size)
	r.queue.Remove(r.inQueue)
}

// count adds bytes to every sum that a record is part of.
func (m *room) count(r *record, bytes int) {
	inUse := 0
	if r.queue == &m.fresh || r.queue == &m.active {
		inUse = bytes
	}
	m.size += bytes
	m.inUse += inUse
	if r.holder != nil {
		r.holder.all += bytes
		r.holder.inUse += inUse
	}
}
