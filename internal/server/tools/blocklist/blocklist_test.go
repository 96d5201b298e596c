package blocklist

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/netsim/dnstest"
)

var asked = netip.MustParseAddr("198.51.100.7")

// healthy has the test entry, and these answers for the address that is asked about.
func healthy(answers ...string) string {
	zone := "2.0.0.127.ZONE. A 127.0.0.2\n"
	for _, answer := range answers {
		zone += "7.100.51.198.ZONE. A " + answer + "\n"
	}
	return zone
}

func TestWhatAListSays(t *testing.T) {
	cases := []struct{ zone, records, status, says string }{
		{"clean.example", healthy(), Clean, ""},
		{"listed.example", healthy("127.0.0.4") + `7.100.51.198.ZONE. TXT "See why"`, Listed, "See why"},
		{"a.example", healthy("127.255.255.252"), Unchecked, "refused"},
		{"b.example", healthy("127.255.255.254"), Unchecked, "refused"},
		{"c.example", healthy("127.255.255.255"), Unchecked, "refused"},
		{"servfail.example", healthy(), Unchecked, "failed"},
		{"refused.example", healthy(), Unchecked, "failed"},
		{"silent.example", healthy(), Unchecked, "three seconds"},
		{"d.example", healthy("127.0.0.1"), Unchecked, "[127.0.0.1]"},
		{"e.example", healthy("0.0.0.0"), Unchecked, "[0.0.0.0]"},
		{"f.example", healthy("198.51.100.1"), Unchecked, "[198.51.100.1]"},
		{"lapsed.example", "*.ZONE. A 127.0.0.2", Unchecked, "no list may hold"},
		{"emptied.example", "", Unchecked, "lacks its own test entry"},
		{"limited.example", "2.0.0.127.ZONE. A 127.255.255.254", Unchecked, "refused"},
		{"zen.spamhaus.org", healthy("127.0.0.10"), Policy, "no report of abuse"},
		{"pbl.spamhaus.org", healthy("127.0.0.11"), Policy, "end users"},
		{"xbl.spamhaus.org", healthy("127.0.0.11", "127.0.0.4"), Listed, "infected"},
		{"own-code.example", healthy("127.0.0.10"), Listed, ""},
		{"bl.spamcop.net", healthy("127.0.0.99"), Unchecked, "not known"},
		{"dnsbl.dronebl.org", "2.0.0.127.ZONE. A 127.0.0.1", Clean, ""},
	}
	var zones []string
	records := ""
	for _, c := range cases {
		zones, records = append(zones, c.zone), records+strings.ReplaceAll(c.records, "ZONE", c.zone)+"\n"
	}
	report := New(zones, rdns.Via(dnstest.Serve(t, records, dnstest.Options{}).Address)).Check(t.Context(), asked)
	for i, c := range cases {
		l := report.Lists[i]
		expect.Equal(t, c.zone, l.Status, c.status)
		expect.Contains(t, c.zone, fmt.Sprint(l.Reason, l.Answers, l.Note), c.says)
	}
}

func TestAnswersAreKeptAndFailuresAreNot(t *testing.T) {
	resolver := dnstest.Serve(t, strings.ReplaceAll(healthy(), "ZONE", "clean.example"), dnstest.Options{})
	for zone, asksAgain := range map[string]bool{"clean.example": false, "emptied.example": true} {
		checker := New([]string{zone}, rdns.Via(resolver.Address))
		checker.Check(t.Context(), asked)
		before := resolver.Queries.Load()
		checker.Check(t.Context(), asked)
		expect.Equal(t, zone, resolver.Queries.Load() > before, asksAgain)
	}
}

func TestIPv6IsCheckedWhereAListHoldsIt(t *testing.T) {
	asked6 := "7." + strings.Repeat("0.", 23) + "8.b.d.0.1.0.0.2.ZONE. A 127.0.0.2\n"
	testEntry6 := "2.0.0.0.0.0.f.7.f.f.f.f." + strings.Repeat("0.", 20) + "ZONE. A 127.0.0.2\n"
	cases := []struct{ zone, records, status string }{
		{"listed.example", healthy() + testEntry6 + asked6, Listed},
		{"clean.example", healthy() + testEntry6, Clean},
		{"only-ipv4.example", healthy(), Unchecked},
		{"bl.spamcop.net", healthy() + testEntry6, Unchecked},
		{"all.s5h.net", healthy(), Clean},
	}
	var zones []string
	records := ""
	for _, c := range cases {
		zones = append(zones, c.zone)
		records += strings.ReplaceAll(c.records, "ZONE", c.zone)
	}
	resolver := rdns.Via(dnstest.Serve(t, records, dnstest.Options{}).Address)
	for i, listing := range New(zones, resolver).Check(t.Context(), netip.MustParseAddr("2001:db8::7")).Lists {
		expect.Equal(t, listing.Zone, listing.Status, cases[i].status)
	}
}
