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
)

// Lifetime is how long a visit is kept, counted from its start.
const Lifetime = 10 * time.Minute

// DefaultBudget is the memory for visits, in bytes. Beyond it, the oldest visits are dropped before they expire.
const DefaultBudget = 64 << 20

// These are the reasons why a visit cannot be read. Only a shared store returns the last two.
var (
	ErrNoVisit     = errors.New("no such visit")
	ErrUnavailable = errors.New("the server's store of visits does not answer")
	ErrLost        = errors.New("the server's store has lost this visit")
)

// Ticket is what a new visit's owner is told.
type Ticket struct {
	ID, DNSToken, STUNToken, TorrentToken string
	ExpiresAt                             time.Time
}

// Store holds the visits. It is safe for concurrent use.
type Store struct {
	budget        int
	trackerSecret string

	mu                             sync.Mutex // guards the fields below and every record
	order                          list.List  // of *record, oldest first
	byID, byDNS, bySTUN, byTorrent map[string]*record
	size                           int
	sweeper                        *time.Timer // pending while there are visits, so that an idle server forgets too

	// For a store of Parts.
	unsent  map[*record]bool
	dropped int // the records that went early while unsent
}

// NewStore returns an empty store of about budget bytes.
func NewStore(budget int) *Store {
	return &Store{
		budget:        budget,
		trackerSecret: NewToken(),
		byID:          map[string]*record{},
		byDNS:         map[string]*record{},
		bySTUN:        map[string]*record{},
		byTorrent:     map[string]*record{},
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

// Create starts a visit.
func (s *Store) Create() Ticket {
	r := &record{Ticket: Ticket{ID: NewToken(), DNSToken: NewToken(), STUNToken: NewToken(), TorrentToken: NewToken()}, size: visitCost}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	r.ExpiresAt = now.Add(Lifetime)
	s.order.PushBack(r)
	s.byID[r.ID], s.byDNS[r.DNSToken], s.bySTUN[r.STUNToken], s.byTorrent[r.TorrentToken] = r, r, r, r
	s.size += r.size
	s.sweep(now)
	return r.Ticket
}

// Start is Create, for a request from source if that is valid.
func (s *Store) Start(source netip.Addr) (Ticket, error) {
	ticket := s.Create()
	if source.IsValid() {
		s.AddHTTP(ticket.ID, source)
	}
	return ticket, nil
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
	return s.order.Len(), s.size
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
	if r.size != before {
		s.size += r.size - before
		s.sweep(now)
	}
	return true
}

// sweep drops what has expired or does not fit. The caller holds mu.
func (s *Store) sweep(now time.Time) {
	for s.order.Len() > 0 {
		oldest := s.order.Front().Value.(*record)
		left := oldest.ExpiresAt.Sub(now)
		if left > 0 && s.size <= s.budget {
			if s.sweeper == nil {
				s.sweeper = time.AfterFunc(left, s.sweepOnTime)
			}
			return
		}
		s.order.Remove(s.order.Front())
		delete(s.byID, oldest.ID)
		delete(s.byDNS, oldest.DNSToken)
		delete(s.bySTUN, oldest.STUNToken)
		delete(s.byTorrent, oldest.TorrentToken)
		s.size -= oldest.size
		if s.unsent[oldest] && left > 0 {
			s.dropped++
		}
		delete(s.unsent, oldest)
	}
}

func (s *Store) sweepOnTime() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeper = nil
	s.sweep(time.Now())
}
