package server

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/pion/stun/v3"

	"dyetrace/internal/expect"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/tracker"
)

func TestTheTrackerOnEveryTransport(t *testing.T) {
	r := start(t)
	plan := r.newVisit()
	before := r.report(plan.ID)
	expect.Equal(t, "before any announce", before.TorrentFindings[0].Status, rules.Unknown)
	expect.Lacks(t, "the ordinary findings", fmt.Sprint(before.Findings), "torrent")

	link, err := url.Parse(plan.Torrent.Magnet)
	expect.NoError(t, err)
	expect.Equal(t, "the link's hash", link.Query().Get("xt"), "urn:btih:"+plan.Torrent.InfoHash)
	httpPort, httpsPort, udpPort := r.Layout.HTTPPort, r.Layout.HTTPSPort, r.Layout.STUNPort
	trackers := link.Query()["tr"]
	expect.Equal(t, "its trackers", trackers, []string{
		fmt.Sprintf("http://ipv4.leak.example:%d/announce", httpPort),
		fmt.Sprintf("https://ipv4.leak.example:%d/announce", httpsPort),
		fmt.Sprintf("http://[::1]:%d/announce", httpPort),
		fmt.Sprintf("http://ipv6.leak.example:%d/announce", httpPort),
		fmt.Sprintf("https://ipv6.leak.example:%d/announce", httpsPort),
		fmt.Sprintf("udp://ipv4.leak.example:%d/announce", udpPort),
		fmt.Sprintf("udp://[::1]:%d/announce", udpPort),
		fmt.Sprintf("udp://ipv6.leak.example:%d/announce", udpPort),
	})

	hash, err := hex.DecodeString(plan.Torrent.InfoHash)
	expect.NoError(t, err)
	for _, address := range trackers[:2] {
		query := "?port=6881&ip=192.0.2.1&info_hash=" + url.QueryEscape(string(hash))
		expect.Contains(t, address, r.ask(r.client("HTTP/1.1"), http.MethodGet, address+query, "User-Agent", "Test/1").body, "5:peers0:")
	}

	socket := r.dial("udp", "stun")
	exchange := func(request []byte) []byte {
		expect.NoError(t, socket.SetDeadline(time.Now().Add(shutdownGrace)))
		_, err := socket.Write(request)
		expect.NoError(t, err)
		answer := make([]byte, 1500)
		n, err := socket.Read(answer)
		expect.NoError(t, err)
		return answer[:n]
	}
	id := exchange(tracker.ConnectRequest(1))[8:]
	announce := slices.Concat(id, []byte{0, 0, 0, 1, 0, 0, 0, 2}, hash, []byte("-TR3000-abcdefghijkl"), make([]byte, 40), []byte{0x1a, 0xe1})
	expect.Equal(t, "the size of an answer without peers", len(exchange(announce)), 20)
	expect.Equal(t, "STUN still answers there", stun.IsMessage(exchange(stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw)), true)

	var seen []string
	for _, source := range r.report(plan.ID).TorrentSources {
		seen = append(seen, fmt.Sprintln(source.Address, source.Transport, source.Client, source.Port, len(source.Declared)))
	}
	expect.Equal(t, "sources", seen, []string{
		"127.0.0.1 http Test/1 6881 1\n", "127.0.0.1 https Test/1 6881 1\n", "127.0.0.1 udp Transmission 6881 0\n",
	})
}

func TestTheTrackerCanBeOff(t *testing.T) {
	r := start(t, func(c *Config) { c.Tracker = false })
	client := r.client("HTTP/2.0")
	expect.Equal(t, "a link is offered", r.newVisit().Torrent != nil, false)
	expect.Equal(t, "an announce", r.ask(client, http.MethodGet, "/announce").status, http.StatusNotFound)
	expect.Contains(t, "the page", r.ask(client, http.MethodGet, "/tools/torrent").body, "has turned this tool off")
}
