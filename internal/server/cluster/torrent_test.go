package cluster_test

import (
	"net/netip"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/visit"
)

func TestAnnouncesAtTwoNodesAreJoined(t *testing.T) {
	_, a, b := twoNodes(t)
	ticket := start(t, a)
	hash := visit.InfoHash(ticket.TorrentToken)
	client := evidence.Announcer{Transport: evidence.TrackerUDP, Client: "qBittorrent", Port: 6881}
	expect.Equal(t, "the first takes it", a.AddAnnounce(hash, evidence.Announce{Source: visitor, Announcer: client}), true)
	declaring := evidence.Announce{Source: visitor, Announcer: client, Declared: []netip.Addr{source(1)}}
	expect.Equal(t, "the second takes it", b.AddAnnounce(hash, declaring), true)
	expect.Equal(t, "the id serves as a hash", b.AddAnnounce(visit.InfoHash(ticket.ID), declaring), false)
	expect.NoError(t, a.Wait())
	expect.NoError(t, b.Wait())

	sources := read(t, a, ticket).TorrentSources
	expect.Equal(t, "sources", len(sources), 1)
	expect.Equal(t, "the client", sources[0].Announcer, client)
	expect.Equal(t, "announces", sources[0].Announces, 2)
	expect.Equal(t, "what it declared", sources[0].Declared[0].Address.String(), "192.0.0.1")
	_, err := b.Read(ticket.TorrentToken)
	expect.Error(t, err, "no such visit")
	expect.Equal(t, "they sign connection ids alike", a.SiteSecret() == b.SiteSecret() && a.SiteSecret() != "", true)
}
