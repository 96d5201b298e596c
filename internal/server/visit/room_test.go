package visit

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
)

const smallBudget = 1 << 20

func fairStore() *Store {
	s := NewStore(smallBudget)
	s.SharedFairly = true
	return s
}

func begin(t *testing.T, s *Store, source int) Ticket {
	t.Helper()
	ticket, err := s.Start(address(source), false)
	expect.NoError(t, err)
	return ticket
}

// startAll starts visits until one is refused, and returns how many began.
func startAll(t *testing.T, s *Store, source func(n int) netip.Addr) int {
	for n := range 10_000 {
		if _, err := s.Start(source(n), false); err != nil {
			expect.Error(t, err, ErrFull.Error())
			return n
		}
	}
	t.Fatal("no visit was refused")
	return 0
}

func isKept(s *Store, ticket Ticket) bool {
	_, found := s.Get(ticket.ID)
	return found
}

func TestAVisitInUseOutlastsAFloodOfNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := fairStore()
		inUse, ended := begin(t, s, 0), begin(t, s, 1)
		for round := range 10 {
			expect.Equal(t, "the visit in use is kept", isKept(s, inUse), true)
			began := startAll(t, s, func(n int) netip.Addr { return address(1000*round + n) })
			expect.Equal(t, "newcomers take the place of unused visits", began > 500, true)
			time.Sleep(unusedAfter + time.Second)
		}
		expect.Equal(t, "the visit that had ended is kept", isKept(s, ended), false)
		_, bytes := s.Size()
		expect.Equal(t, "within the budget", bytes <= smallBudget, true)

		time.Sleep(Lifetime)
		s.mu.Lock()
		defer s.mu.Unlock()
		expect.Equal(t, "left in the end", []int{s.room.size, s.room.inUse, len(s.room.holders)}, []int{0, 0, 0})
	})
}

func TestOneAddressPushesOutOnlyItsOwnVisits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := fairStore()
		bystander := begin(t, s, 1)
		for range 10 {
			startAll(t, s, func(int) netip.Addr { return address(0) })
			begin(t, s, 2)
			time.Sleep(endedAfter + time.Second)
		}
		expect.Equal(t, "a bystander's old visit is kept", isKept(s, bystander), true)
	})
}

func TestOneAddressCannotGrowItsVisitsToFillTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := fairStore()
		grow := func(ticket Ticket) {
			for n := range maxResolvers {
				s.AddQuery(ticket.DNSToken, query(n, fmt.Sprint(n)))
			}
		}
		large := begin(t, s, 1)
		grow(large)
		var hoard []Ticket
		for range 50 {
			hoard = append(hoard, begin(t, s, 0))
		}
		for _, ticket := range hoard {
			grow(ticket)
		}
		expect.Equal(t, "a bystander's large visit is kept", isKept(s, large), true)
		begin(t, s, 2)
	})
}
