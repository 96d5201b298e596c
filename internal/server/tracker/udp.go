package tracker

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"time"

	"dyetrace/internal/api/evidence"
)

// These are BEP 15's numbers.
const (
	protocolID = 0x41727101980

	actionConnect  = 0
	actionAnnounce = 1
	actionError    = 3
)

// idPeriod is how often connection ids change. The ids of the two periods before still hold, so each is good for at
// least the two minutes that BEP 15 asks for.
const idPeriod = time.Minute

// header begins every request.
type header struct {
	ConnectionID uint64
	Action       uint32
	Transaction  uint32
}

// udpAnnounce is the layout of an announce in both IP versions. Extensions may follow it.
type udpAnnounce struct {
	Header                     header
	Hash                       evidence.InfoHash
	PeerID                     [20]byte
	Downloaded, Left, Uploaded uint64
	Event                      uint32
	Address                    [4]byte
	Key, PeersWanted           uint32
	Port                       uint16
}

// ConnectRequest returns the packet with which a client begins.
func ConnectRequest(transaction uint32) []byte {
	packet, _ := binary.Append(nil, binary.BigEndian, header{protocolID, actionConnect, transaction}) // its size is fixed
	return packet
}

// AnswersConnect reports whether a packet is a tracker's answer to ConnectRequest.
func AnswersConnect(packet []byte, transaction uint32) bool {
	const idSize = 8
	id, matches := bytes.CutPrefix(packet, header{Transaction: transaction}.answer(actionConnect))
	return matches && len(id) >= idSize
}

// HandleUDP is a datagram.Handler. No reply is larger than its request. Until a source has sent back a connection id,
// and so proved its address, it gets nothing but such an id.
func (s *Server) HandleUDP(packet []byte, from netip.AddrPort, reply func([]byte)) {
	var h header
	source, secret := from.Addr(), s.Visits.SiteSecret()
	if _, err := binary.Decode(packet, binary.BigEndian, &h); err != nil || secret == "" {
		return
	}
	if h.Action == actionConnect {
		if h.ConnectionID == protocolID && s.Limiter.Allow(source) {
			reply(binary.BigEndian.AppendUint64(h.answer(actionConnect), connectionID(secret, source, time.Now())))
		}
		return
	}
	if !isProven(h.ConnectionID, secret, source) {
		return
	}
	r, isAnnounce := parseUDP(packet)
	live := isAnnounce && s.record(r, source)
	if !live && !s.Limiter.Allow(source) {
		return
	}
	if !isAnnounce {
		// This is a scrape, or an announce that was cut short. Silence would make the client ask again.
		const reason = "no data" // as long as the shortest request allows
		reply(append(h.answer(actionError), reason...))
		return
	}
	answer := func(storeErr error) { reply(h.answerAnnounce(s.refusal(r, live, storeErr))) }
	if live && s.Shared != nil {
		s.Shared.Settle(answer)
	} else {
		answer(nil)
	}
}

func parseUDP(packet []byte) (r request, isAnnounce bool) {
	var announce udpAnnounce
	if _, err := binary.Decode(packet, binary.BigEndian, &announce); err != nil || announce.Header.Action != actionAnnounce {
		return r, false
	}
	program := clientOf(string(announce.PeerID[:]))
	r.hash = announce.Hash
	r.stopsAtFirst = program.stopsAtFirst
	r.Announcer = evidence.Announcer{Transport: evidence.TrackerUDP, Client: program.name, Port: announce.Port}
	r.declare(netip.AddrFrom4(announce.Address))
	return r, true
}

// answer begins the reply to a request.
func (h header) answer(action uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, action), h.Transaction)
}

func (h header) answerAnnounce(refusal string) []byte {
	if refusal != "" {
		return append(h.answer(actionError), refusal...)
	}
	var noLeechersOrSeeders [8]byte
	return append(binary.BigEndian.AppendUint32(h.answer(actionAnnounce), intervalSeconds), noLeechersOrSeeders[:]...)
}

// connectionID signs an address, so that the server need remember nothing. It leaves out the port, because a client may
// use one id from several sockets.
func connectionID(secret string, source netip.Addr, at time.Time) uint64 {
	signature := hmac.New(sha256.New, []byte(secret))
	_, _ = fmt.Fprint(signature, "connection id ", source, " ", at.Truncate(idPeriod).Unix())
	// This bit is clear in STUN's magic cookie, which has the same place in a packet. So the two can share a port.
	const unlikeSTUN = 1 << 31
	return binary.BigEndian.Uint64(signature.Sum(nil)) | unlikeSTUN
}

func isProven(id uint64, secret string, source netip.Addr) bool {
	now := time.Now()
	for _, age := range []time.Duration{0, idPeriod, 2 * idPeriod} {
		if id == connectionID(secret, source, now.Add(-age)) {
			return true
		}
	}
	return false
}
