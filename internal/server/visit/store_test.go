package visit

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
)

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}) }

func query(source int, probe string) evidence.Query {
	return evidence.Query{Source: address(source), Probe: probe, Type: "A", Transport: "udp"}
}

func TestDyeIsNotAKey(t *testing.T) {
	s := NewStore(DefaultBudget)
	mine, theirs := s.Create(), s.Create()
	for _, token := range []string{mine.DNSToken, mine.STUNToken, ""} {
		if _, found := s.Get(token); found || s.AddHTTP(token, address(1)) {
			t.Errorf("%q works as an id", token)
		}
	}
	if s.AddQuery(mine.ID, query(1, "1")) || s.AddQuery(mine.STUNToken, query(1, "1")) || s.AddSTUN(mine.DNSToken, address(1)) {
		t.Error("a token works outside its own protocol")
	}
	expect.Equal(t, "recorded", s.AddQuery(mine.DNSToken, query(1, "1")) && s.AddSTUN(mine.STUNToken, address(2)), true)
	other, _ := s.Get(theirs.ID)
	expect.Equal(t, "another visit's observations", len(other.Resolvers)+len(other.STUN), 0)
}

func TestALateResolverIsShownAndAnExpiredVisitIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewStore(DefaultBudget)
		ticket := s.Create()
		for probe := 1; probe <= 9; probe++ {
			s.AddQuery(ticket.DNSToken, query(1, fmt.Sprint(probe)))
			s.AddQuery(ticket.DNSToken, query(1, fmt.Sprint(probe)))
		}
		time.Sleep(Lifetime - time.Second)
		s.AddQuery(ticket.DNSToken, query(2, "10"))
		later := s.Create()

		visit, _ := s.Get(ticket.ID)
		expect.Equal(t, "probes", []int{visit.DNSProbesSeen, visit.Resolvers[0].ProbesSeen, visit.Resolvers[1].ProbesSeen}, []int{10, 9, 1})
		expect.Equal(t, "types", visit.Resolvers[0].QueryTypes, map[string]int{"A": 18})

		time.Sleep(time.Second)
		if _, found := s.Get(ticket.ID); found || s.AddQuery(ticket.DNSToken, query(1, "1")) {
			t.Error("the visit outlived ten minutes")
		}
		_, found := s.Get(later.ID)
		expect.Equal(t, "the later visit is kept", found, true)

		time.Sleep(Lifetime)
		s.mu.Lock()
		defer s.mu.Unlock()
		expect.Equal(t, "left in an idle store", []int{s.room.size, s.order.Len(), len(s.byID), len(s.byDNS), len(s.bySTUN)}, make([]int, 5))
	})
}

func TestOneVisitIsBoundedAndSaysSo(t *testing.T) {
	s := NewStore(DefaultBudget)
	ticket := s.Create()
	for n := range 1000 {
		q := query(0, fmt.Sprint(n))
		q.Type = fmt.Sprint("TYPE", n)
		s.AddQuery(ticket.DNSToken, q)
	}
	visit, _ := s.Get(ticket.ID)
	first := visit.Resolvers[0]
	expect.Equal(t, "queries, probes, types", []int{first.Queries, first.ProbesSeen, len(first.QueryTypes)},
		[]int{1000, maxProbes, maxQueryTypes + 1})
	expect.Equal(t, "truncated with every source listed", visit.Truncated, false)

	for n := range 1000 {
		s.AddQuery(ticket.DNSToken, query(n, "1"))
		s.AddSTUN(ticket.STUNToken, address(n))
	}
	visit, _ = s.Get(ticket.ID)
	expect.Equal(t, "sources", []int{len(visit.Resolvers), len(visit.STUN)}, []int{maxResolvers, maxAddresses})
	expect.Equal(t, "truncated", visit.Truncated, true)
}

func TestTheBudgetHoldsAndTheOldestGoFirst(t *testing.T) {
	const budget = 8 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, s := heap(), NewStore(budget)
	first, last := s.Create(), Ticket{}
	for range 10000 {
		last = s.Create()
		for n := range 6 {
			s.AddQuery(last.DNSToken, query(n%2, fmt.Sprint(n)))
		}
	}
	if used := heap() - before; used > budget {
		t.Errorf("the store holds %d bytes, over its budget of %d", used, budget)
	}
	_, firstKept := s.Get(first.ID)
	_, lastKept := s.Get(last.ID)
	expect.Equal(t, "first and last kept", []bool{firstKept, lastKept}, []bool{false, true})
}
