package tracker

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
)

const liveHash = "aaaaaaaaaaaaaaaaaaaa"

var (
	visitor  = netip.MustParseAddrPort("198.51.100.7:6881")
	stranger = netip.MustParseAddrPort("203.0.113.9:6881")
)

// oneVisit knows only liveHash.
type oneVisit struct{ announces []evidence.Announce }

func (v *oneVisit) SiteSecret() string { return "a secret" }

func (v *oneVisit) AddAnnounce(hash evidence.InfoHash, announce evidence.Announce) bool {
	if string(hash[:]) != liveHash {
		return false
	}
	v.announces = append(v.announces, announce)
	return true
}

func newTracker() (*Server, *oneVisit) {
	visit := &oneVisit{}
	return &Server{Visits: visit}, visit
}

func fromHex(text string) []byte {
	packet, _ := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	return packet
}

// These packets are written out from the tables of BEP 15. Their transaction id is 01020304.
var connect = fromHex("0000041727101980 00000000 01020304")

func announceOf(id []byte, hash string) []byte {
	counters := make([]byte, 3*8)
	const eventAddressKeyWantedPort = "00000002 c0000201 0a0b0c0d ffffffff 1ae1"
	return slices.Concat(id, fromHex("00000001 01020304"), []byte(hash), []byte(qBittorrentID), counters, fromHex(eventAddressKeyWantedPort))
}

const qBittorrentID = "-qB4520-abcdefghijkl"

func (s *Server) send(packet []byte, from netip.AddrPort) (reply []byte) {
	s.HandleUDP(packet, from, func(sent []byte) { reply = sent })
	return reply
}

func (s *Server) idFor(from netip.AddrPort) []byte { return s.send(connect, from)[8:] }

func TestUDPAnnounce(t *testing.T) {
	s, visit := newTracker()
	connected := s.send(connect, visitor)
	expect.Equal(t, "the start of the answer", connected[:8], fromHex("00000000 01020304"))
	expect.Equal(t, "its size", len(connected), 16)

	// BEP 41 appends options, such as the URL's path.
	packet := append(announceOf(connected[8:], liveHash), "\x02\x09/announce"...)
	expect.Equal(t, "the answer", s.send(packet, visitor), fromHex("00000001 01020304 0000003c 00000000 00000000"))
	expect.Equal(t, "what is kept", fmt.Sprint(visit.announces), "[{198.51.100.7 {udp qBittorrent 6881 } [192.0.2.1]}]")

	refused := s.send(announceOf(connected[8:], "bbbbbbbbbbbbbbbbbbbb"), visitor)
	expect.Equal(t, "the answer about another torrent", string(refused), "\x00\x00\x00\x03\x01\x02\x03\x04"+noSuchTest)
	expect.Equal(t, "announces", len(visit.announces), 1)
}

func TestUDPAnnounceNeedsItsSourcesOwnID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, visit := newTracker()
		time.Sleep(59 * time.Second) // to the end of a period, where an id has the shortest life
		packet := announceOf(s.idFor(visitor), liveHash)
		expect.Equal(t, "the answer to another address", s.send(packet, stranger), nil)
		expect.Equal(t, "the answer without an id", s.send(announceOf(connect[:8], liveHash), visitor), nil)
		expect.Equal(t, "announces", len(visit.announces), 0)

		time.Sleep(2 * time.Minute)
		s.send(packet, netip.AddrPortFrom(visitor.Addr(), 7000))
		expect.Equal(t, "announces from another port after two minutes", len(visit.announces), 1)
		time.Sleep(time.Minute)
		expect.Equal(t, "the answer after three", s.send(packet, visitor), nil)
	})
}

func TestNoUDPReplyIsLargerThanItsRequest(t *testing.T) {
	s, visit := newTracker()
	whole := announceOf(s.idFor(visitor), liveHash)
	for size := range len(whole) {
		expect.Equal(t, fmt.Sprint("a reply to ", size, " bytes fits"), len(s.send(whole[:size], visitor)) <= size, true)
	}
	expect.Equal(t, "announces that were cut short", len(visit.announces), 0)
	for _, refusal := range []string{noSuchTest, notStored, goOn} {
		expect.Equal(t, refusal, len(header{}.answerAnnounce(refusal)) <= len(whole), true)
	}
}

func TestOnlyALiveAnnounceIsAnsweredPastTheLimit(t *testing.T) {
	s, visit := newTracker()
	s.Limiter = proof.NewLimiter(nil, ratelimit.Policy{Every: time.Hour, Burst: 1, Bits4: 24, Bits6: 56})
	id := s.idFor(visitor)
	expect.Equal(t, "the answer to a second connect", s.send(connect, visitor), nil)
	for hash, isLive := range map[string]bool{liveHash: true, "bbbbbbbbbbbbbbbbbbbb": false} {
		expect.Equal(t, "answered over UDP", s.send(announceOf(id, hash), visitor) != nil, isLive)
		_, err := s.AnswerHTTP(HTTPRequest{Source: visitor.Addr(), Query: "info_hash=" + hash})
		expect.Equal(t, "limited over HTTP", errors.Is(err, ErrLimited), !isLive)
	}
	expect.Equal(t, "announces", len(visit.announces), 2)
}

func TestHTTPAnswers(t *testing.T) {
	for query, want := range map[string]string{
		"info_hash=" + liveHash + "&compact=0":            "d8:completei0e10:incompletei0e8:intervali60e5:peers0:e",
		"info_hash=" + liveHash + "&peer_id=A2-1-36-0-xx": "d14:failure reason54:" + goOn + "e",
		"info_hash=bbbbbbbbbbbbbbbbbbbb":                  "d14:failure reason66:" + noSuchTest + "e",
		"info_hash=" + liveHash + "a":                     "d14:failure reason28:info_hash must have 20 bytese",
		"":                                                "d14:failure reason28:info_hash must have 20 bytese",
	} {
		s, _ := newTracker()
		answer, err := s.AnswerHTTP(HTTPRequest{Source: visitor.Addr(), Query: query})
		expect.NoError(t, err)
		expect.Equal(t, query, string(answer), want)
	}
}

func TestWhatAClientDeclares(t *testing.T) {
	for query, want := range map[string]string{
		"port=6881":                             "[] ",
		"ip=&ipv4=0.0.0.0&ipv6=::":              "[] ",
		"ip=192.0.2.1&ipv4=192.0.2.1":           "[192.0.2.1] ",
		"ipv4=192.0.2.1:6882&ipv4=192.0.2.2":    "[192.0.2.1 192.0.2.2] ",
		"ip=192.0.2.1,::ffff:192.0.2.2":         "[192.0.2.1 192.0.2.2] ",
		"ipv6=%5B2001%3Adb8%3A%3AA1%5D%3A6882":  "[2001:db8::a1] ",
		"key=%zz;&ip=192.0.2.1":                 "[192.0.2.1] ",
		"ip=home.example":                       "[] home.example",
		"ipv6=2002:c000:204::1":                 "[2002:c000:204::1 192.0.2.4] ",
		"ipv6=2001:0:4136:e378::63bf:3fff:fdd2": "[2001:0:4136:e378:0:63bf:3fff:fdd2 192.0.2.45] ",
	} {
		r, err := parseHTTP(HTTPRequest{Query: "info_hash=" + liveHash + "&" + query})
		expect.NoError(t, err)
		expect.Equal(t, query, fmt.Sprint(r.Declared, " ", r.DeclaredName), want)
	}
}

func TestAClientsName(t *testing.T) {
	for _, c := range []struct{ userAgent, peerID, want string }{
		{"Transmission/3.00", "-TR3000-abcdefghijkl", "Transmission/3.00"},
		{"", "-TR3000-abcdefghijkl", "Transmission"},
		{"", "-XY1234-abcdefghijkl", "XY1234"},
		{"", "abcdefghijklmnopqrst", ""},
		{"a\x1b[2J\u202eb\xff", "", "a\ufffd[2J\ufffdb\ufffd"},
		{strings.Repeat("x", 1000), "", strings.Repeat("x", 64)},
	} {
		r, err := parseHTTP(HTTPRequest{UserAgent: c.userAgent, Query: "info_hash=" + liveHash + "&peer_id=" + url.QueryEscape(c.peerID)})
		expect.NoError(t, err)
		expect.Equal(t, "name", r.Client, c.want)
	}
}

func expectBounded(t *testing.T, announces []evidence.Announce) {
	for _, announce := range announces {
		for _, text := range []string{announce.Client, announce.DeclaredName} {
			if !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxTextLength || strings.ContainsFunc(text, unicode.IsControl) {
				t.Errorf("it kept the text %q", text)
			}
		}
		expect.Equal(t, "the declared addresses are bounded", len(announce.Declared) <= maxDeclared, true)
	}
}

func FuzzUDP(f *testing.F) {
	f.Add(connect, false)
	f.Add(announceOf(connect[:8], liveHash), true)
	f.Fuzz(func(t *testing.T, packet []byte, proven bool) {
		s, visit := newTracker()
		packet = slices.Clone(packet)
		if proven {
			copy(packet, s.idFor(visitor))
		}
		expect.Equal(t, "the reply fits", len(s.send(packet, visitor)) <= len(packet), true)
		expect.Equal(t, "an unproven source is recorded", !proven && len(visit.announces) > 0, false)
		expectBounded(t, visit.announces)
	})
}

func FuzzHTTP(f *testing.F) {
	f.Add("info_hash="+liveHash+"&peer_id="+qBittorrentID+"&port=6881&ip=home.example&ipv6=%5B2002::1%5D:1", "qBittorrent/4.5.2")
	f.Fuzz(func(t *testing.T, query, userAgent string) {
		s, visit := newTracker()
		answer, err := s.AnswerHTTP(HTTPRequest{Source: visitor.Addr(), Query: query, UserAgent: userAgent})
		expect.NoError(t, err)
		isRefusal := strings.HasPrefix(string(answer), "d14:failure reason")
		expect.Equal(t, "it refuses, or has no peer", isRefusal || strings.HasSuffix(string(answer), "5:peers0:e"), true)
		expectBounded(t, visit.announces)
	})
}
