package visit

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
)

func TestOnlyALiveVisitsHashAddsAnnounces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewStore(DefaultBudget)
		ticket := s.Create()
		hash, announce := InfoHash(ticket.TorrentToken), evidence.Announce{Source: netip.MustParseAddr("198.51.100.7")}
		nearly := hash
		nearly[len(nearly)-1]++
		for _, wrong := range []evidence.InfoHash{{}, nearly, InfoHash(ticket.ID), InfoHash(ticket.DNSToken), InfoHash(ticket.STUNToken)} {
			expect.Equal(t, "another hash adds", s.AddAnnounce(wrong, announce), false)
		}
		for range 2 {
			expect.Equal(t, "its own adds", s.AddAnnounce(hash, announce), true)
		}
		seen, _ := s.Get(ticket.ID)
		expect.Equal(t, "sources and announces", []int{len(seen.TorrentSources), seen.TorrentSources[0].Announces}, []int{1, 2})
		_, found := s.Get(TorrentToken(hash))
		expect.Equal(t, "the hash reads", found, false)

		time.Sleep(Lifetime)
		expect.Equal(t, "it adds afterwards", s.AddAnnounce(hash, announce), false)
	})
}

func TestAnnouncesAreBounded(t *testing.T) {
	for name, change := range map[string]func(a *evidence.Announce, i byte){
		"sources":            func(a *evidence.Announce, i byte) { a.Source = netip.AddrFrom4([4]byte{192, 0, 2, i}) },
		"ports":              func(a *evidence.Announce, i byte) { a.Port = uint16(i) },
		"declared addresses": func(a *evidence.Announce, i byte) { a.Declared = []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, i})} },
	} {
		s := NewStore(DefaultBudget)
		ticket := s.Create()
		for i := range byte(200) {
			var announce evidence.Announce
			change(&announce, i)
			s.AddAnnounce(InfoHash(ticket.TorrentToken), announce)
		}
		seen, _ := s.Get(ticket.ID)
		expect.Equal(t, name+" are cut off", len(seen.TorrentSources) <= 36 && len(seen.TorrentSources[0].Declared) <= 4, true)
		expect.Equal(t, name+" truncate the visit", seen.Truncated, true)
	}
}
