// Package visit keeps what was seen of each visit: in memory, for ten minutes, and
// within a fixed size.
//
// A visit's id is the secret that reads it. Its tokens travel in clear through DNS
// and STUN and to trackers, are independent of the id, and can only add to it.
package visit

import (
	"container/list"
	"crypto/rand"
	"encoding/base32"
	"errors"
	"net/netip"
	"sync"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

// Lifetime is how long a visit is kept, counted from its start.
const Lifetime = 10 * time.Minute

// DefaultBudget is the memory for visits on a small machine, in bytes.
const DefaultBudget = 64 << 20

// These are the reasons why a visit cannot be read. Only a shared store returns the last two.
var (
	ErrNoVisit     = errors.New("no such visit")
	ErrUnavailable = errors.New("the server's store of visits does not answer")
	ErrLost        = errors.New("the server's store has lost this visit")
)

// ErrFull means that a visit cannot begin now, because visits that are in use fill the memory or its address's share.
var ErrFull = errors.New("there is no room for another visit")

// Ticket is what a new visit's owner is told.
type Ticket struct {
	ID, DNSToken, STUNToken, TorrentToken string
	ExpiresAt                             time.Time
}

// Store holds the visits. It is safe for concurrent use.
type Store struct {
	// SharedFairly, if set before use, keeps one address from taking the memory that others need.
	SharedFairly bool

	secret string

	mu                             sync.Mutex // guards the fields below and every record
	order                          list.List  // of *record, oldest first
	byID, byDNS, bySTUN, byTorrent map[string]*record
	room                           room
	sweeper                        *time.Timer // pending while there are visits, so that an idle server forgets too

	// For a store of Parts.
	unsent  map[*record]bool
	dropped int // the records that went early while unsent
}

// NewStore returns an empty store of about budget bytes.
func NewStore(budget int) *Store {
	return &Store{
		room:      room{budget: budget, holders: map[netip.Prefix]*holder{}},
		secret:    NewToken(),
		byID:      map[string]*record{},
		byDNS:     map[string]*record{},
		bySTUN:    map[string]*record{},
		byTorrent: map[string]*record{},
	}
}

// TokenEncoding is in lower case because DNS does not keep case.
var TokenEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// NewToken returns 128 random bits, spelt so that they fit into a DNS label.
func NewToken() string {
	var secret [tokenBytes]byte
	rand.Read(secret[:])
	return TokenEncoding.EncodeToString(secret[:])
}

// Create starts a visit that counts against no address, whether or not there is room.
func (s *Store) Create() Ticket {
	r := newRecord()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.insert(r, netip.Prefix{}, time.Now())
	return r.Ticket
}

// Start begins a visit for a request, or returns ErrFull. Only the source of a request over TCP counts as a web address.
func (s *Store) Start(source netip.Addr, overQUIC bool) (Ticket, error) {
	var owner netip.Prefix
	if s.SharedFairly {
		owner = ipaddr.Mask(source, 32, 64)
	}
	r := newRecord()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !s.room.hasPlaceFor(owner, now) {
		return Ticket{}, ErrFull
	}
	if !overQUIC {
		r.addHTTP(source, now)
	}
	s.insert(r, owner, now)
	return r.Ticket, nil
}

func newRecord() *record {
	return &record{Ticket: Ticket{ID: NewToken(), DNSToken: NewToken(), STUNToken: NewToken(), TorrentToken: NewToken()}, size: visitCost}
}

// insert begins a record's life. The caller holds mu.
func (s *Store) insert(r *record, owner netip.Prefix, now time.Time) {
	r.ExpiresAt = now.Add(Lifetime)
	r.inOrder = s.order.PushBack(r)
	s.byID[r.ID], s.byDNS[r.DNSToken], s.bySTUN[r.STUNToken], s.byTorrent[r.TorrentToken] = r, r, r, r
	s.room.add(r, owner, now)
	s.sweep(now)
}

// Note adds a request's connection to a visit.
func (s *Store) Note(id string, connection evidence.Connection, overQUIC bool) error {
	if overQUIC && !s.AddQUIC(id, connection) || !overQUIC && !s.AddHTTP(id, connection.IP.Address) {
		return ErrNoVisit
	}
	return nil
}

// Read is Get, for callers that also take a shared store.
func (s *Store) Read(id string) (evidence.Visit, error) {
	visit, found := s.Get(id)
	if !found {
		return visit, ErrNoVisit
	}
	return visit, nil
}

// Size returns the visits held, and the bytes that they are charged.
func (s *Store) Size() (visits, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.order.Len(), s.room.size
}

// with runs use on a live visit, and reports whether there was one. It reads the clock once, and passes the time on.
func (s *Store) with(index map[string]*record, key string, use func(r *record, now time.Time)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := index[key]
	now := time.Now()
	if r == nil || !now.Before(r.ExpiresAt) {
		return false
	}
	before := r.size
	use(r, now)
	if s.unsent != nil {
		s.unsent[r] = true
		r.changes++
	}
	s.room.use(r, r.size-before, now)
	if r.size == before {
		return true
	}
	s.room.noteEnded(now)
	if s.room.isHoarding(r) {
		s.drop(r, now)
	}
	s.sweep(now)
	return true
}

// sweep drops what has expired or does not fit. The caller holds mu.
func (s *Store) sweep(now time.Time) {
	for s.order.Len() > 0 {
		oldest := s.order.Front().Value.(*record)
		left := oldest.ExpiresAt.Sub(now)
		if left > 0 {
			if s.sweeper == nil {
				s.sweeper = time.AfterFunc(left, s.sweepOnTime)
			}
			break
		}
		s.drop(oldest, now)
	}
	for r := s.room.nextToGo(now); r != nil; r = s.room.nextToGo(now) {
		s.drop(r, now)
	}
}

func (s *Store) drop(r *record, now time.Time) {
	s.order.Remove(r.inOrder)
	s.room.remove(r)
	delete(s.byID, r.ID)
	delete(s.byDNS, r.DNSToken)
	delete(s.bySTUN, r.STUNToken)
	delete(s.byTorrent, r.TorrentToken)
	if s.unsent[r] && now.Before(r.ExpiresAt) {
		s.dropped++
	}
	delete(s.unsent, r)
}

func (s *Store) sweepOnTime() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeper = nil
	s.sweep(time.Now())
}
