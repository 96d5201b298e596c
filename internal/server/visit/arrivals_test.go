package visit

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
)

// timetable gives each sighting as its service, its source, any subnet, and its milliseconds since start.
func timetable(visit evidence.Visit, start time.Time) (lines []string) {
	for _, sighting := range visit.Sightings {
		line := fmt.Sprint(sighting.Service, " ", sighting.Source.Address)
		if sighting.ClientSubnet != nil {
			line += " " + sighting.ClientSubnet.Prefix.String()
		}
		for _, at := range sighting.Times {
			line += fmt.Sprint(" ", at-start.UnixMilli())
		}
		lines = append(lines, line)
	}
	return lines
}

func TestSightingsAreDatedByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := NewStore(DefaultBudget), time.Now()
		ticket, _ := s.Start(address(9), false)
		s.AddQuery(ticket.DNSToken, query(1, "0"))
		s.AddSTUN(ticket.STUNToken, address(3))
		time.Sleep(15 * time.Second)
		s.AddQuery(ticket.DNSToken, query(1, "0")) // the resolver repeats itself
		s.AddQuery(ticket.DNSToken, query(2, "1"))
		s.AddSTUN(ticket.STUNToken, address(3))
		time.Sleep(10 * time.Millisecond)
		s.AddQuery(ticket.DNSToken, query(2, "2")) // in the same burst
		time.Sleep(990 * time.Millisecond)
		s.AddQuery(ticket.DNSToken, query(2, "3"))
		withSubnet := query(2, "3")
		withSubnet.ClientSubnet = netip.MustParsePrefix("203.0.113.0/24")
		s.AddQuery(ticket.DNSToken, withSubnet)

		visit, _ := s.ReadWithSightings(ticket.ID)
		expect.Equal(t, "sightings", timetable(visit, start), []string{
			"http 198.18.0.9 0", "dns 198.18.0.1 0", "stun 198.18.0.3 0 15000",
			"dns 198.18.0.2 15000 16000", "dns 198.18.0.2 203.0.113.0/24 16000",
		})
	})
}

func TestAFullVisitKeepsFirstAndLatestTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := NewStore(DefaultBudget), time.Now().UnixMilli()
		ticket := s.Create()
		for probe := range 1500 {
			s.AddQuery(ticket.DNSToken, query(1, fmt.Sprint(probe)))
			time.Sleep(300 * time.Millisecond)
		}
		s.AddQuery(ticket.DNSToken, query(2, "late"))
		visit, _ := s.ReadWithSightings(ticket.ID)
		times := visit.Sightings[0].Times
		expect.Equal(t, "how many", len(times), maxTimes)
		expect.Equal(t, "the ends", []int64{times[0] - start, times[len(times)-1] - start}, []int64{0, 449_700})
		expect.Equal(t, "a newcomer", visit.Sightings[1].Times, []int64{start + 450_000})
	})
}

func TestSightingsOfSeveralNodesAreJoinedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		pieces := map[string]string{"opening": Opening(address(9))}
		nodes := []Parts{NewParts(DefaultBudget), NewParts(DefaultBudget)}
		for probe := range 4 {
			node := nodes[probe%2]
			node.Join("key", start.Add(Lifetime))
			asked := query(1, fmt.Sprint(probe))
			asked.ClientSubnet = netip.MustParsePrefix("203.0.113.0/24")
			node.AddQuery("key", asked)
			time.Sleep(time.Second)
		}
		for i, node := range nodes {
			changes, _ := node.Unsent()
			for _, piece := range changes[0].Pieces() {
				pieces[fmt.Sprint("part", i)] = piece
			}
		}
		visit, err := Merge(Ticket{}, pieces)
		expect.NoError(t, err)
		expect.Equal(t, "sightings", timetable(visit, start), []string{"http 198.18.0.9 0", "dns 198.18.0.1 203.0.113.0/24 0 1000 2000 3000"})
	})
}
