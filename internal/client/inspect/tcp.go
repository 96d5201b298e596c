package inspect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/wire"
)

const (
	// maxPreamble is room for a proxy's handshake before the hello, with a Kerberos ticket in it.
	maxPreamble = 64 << 10
	// changeCipherSpec may come before a second hello (RFC 8446, appendix D.4).
	changeCipherSpec = "\x14\x03\x03\x00\x01\x01"
)

func (in *inspector) addSegment(seen sighting, s segment) {
	k := key{from: s.from, to: s.to}
	w := in.waiting[k]
	hello := piece{s.sequence, s.payload}
	switch {
	case s.flags&(flagSYN|flagACK) == flagSYN:
		w = in.startAtSYN(seen, s, w)
		hello.sequence++
	case w == nil:
		var hasHello bool
		hello, hasHello = openingHello(s)
		if hasHello {
			w = in.startAtHello(seen, s, hello)
		}
	}
	if w == nil {
		return
	}

	heldBefore := w.heldBytes
	if !w.isOpenVPN && w.preambleLength == 0 {
		w.isOpenVPN, _ = startsOpenVPN(openVPNMessage(s))
		if w.isOpenVPN {
			w.Within = append(slices.Clip(w.Within), openVPNName)
		}
	}
	w.add(hello)
	if !w.hasHello && !w.isOpenVPN {
		w.lookOutOfOrder(seen, s)
	}
	in.charge(w, w.heldBytes-heldBefore)

	hasEnded := s.flags&flagRST != 0 || s.flags&flagFIN != 0 && s.sequence+uint32(len(s.payload)) == w.next
	isHopeless := w.preambleLength >= maxPreamble && (!w.hasHello || w.isOpenVPN)
	if !errors.Is(w.describeHello(), wire.ErrIncomplete) || hasEnded || isHopeless {
		in.finish(w)
	}
}

// startAtSYN returns nil for a SYN that is sent again, or that the capture has only after its hello.
func (in *inspector) startAtSYN(seen sighting, s segment, earlier *waiting) *waiting {
	k := key{from: s.from, to: s.to}
	if earlier != nil {
		if earlier.hasSYN && earlier.initial == s.sequence {
			return nil
		}
		if earlier.follows(s.sequence) {
			earlier.TCP, earlier.hasSYN, earlier.initial = evidence.FromSYN(seen.ip), true, s.sequence
			return nil
		}
		in.finish(earlier) // Its port is in use again.
	}
	before, _ := in.recall(k)
	if before.hasSYN && before.initial == s.sequence || before.follows(s.sequence) {
		return nil
	}
	w := in.start(k, seen, "tcp")
	w.TCP = evidence.FromSYN(seen.ip)
	w.hasSYN, w.initial, w.next = true, s.sequence, s.sequence+1
	return w
}

// startAtHello takes a hello that belongs to no waiting flow. It returns nil if that has been read before, or cannot be read.
func (in *inspector) startAtHello(seen sighting, s segment, hello piece) *waiting {
	k := key{from: s.from, to: s.to}
	before, _ := in.recall(k)
	since := int32(hello.sequence - before.helloAt)
	if before.hasHello && since <= 0 && since > -clienthello.MaxSize {
		return nil // It is sent again, perhaps after a second hello.
	}
	if hello.data == nil {
		in.count(embeddedHellos, seen.frame)
		return nil
	}
	w := in.start(k, seen, "tcp")
	w.TCP.Availability = evidence.Missing(evidence.NotCaptured, "The capture does not hold the SYN before this hello.")
	w.hasSYN, w.initial, w.next = before.hasSYN, before.initial, hello.sequence
	w.Retry = before.hasHello && since > 0 && since < clienthello.MaxSize
	return w
}

// lookOutOfOrder takes a segment that gave the stream no hello. It may hold one all the same: after a gap in the capture, or in the
// place of a short frame's padding that its IP header counted as data.
func (w *waiting) lookOutOfOrder(seen sighting, s segment) {
	hello, hasHello := openingHello(s)
	if hello.data != nil {
		w.skipTo(hello)
	} else if hasHello && w.missedAt == 0 {
		w.missedAt = seen.frame
	}
}

// describeHello fills in the flow's TLS section, unless it returns wire.ErrIncomplete.
func (w *waiting) describeHello() error {
	if w.sslv2 != nil {
		hello, err := clienthello.ParseSSLv2(w.sslv2)
		if err == nil {
			w.TLS = evidence.FromHello(hello, clienthello.OverTCP, evidence.Negotiated{})
		}
		return err
	}
	message, err := w.hello.Message()
	if err == nil {
		w.TLS = evidence.FromClientHello(message, evidence.Negotiated{})
	} else if !errors.Is(err, wire.ErrIncomplete) {
		w.TLS.Availability = malformed
	}
	return err
}

// openingHello returns a segment from where a hello's record starts in it. Nothing else is known of the stream. The piece has
// no data if the hello is merely quoted.
func openingHello(s segment) (hello piece, found bool) {
	from := func(at int) piece { return piece{s.sequence + uint32(at), s.payload[at:]} }
	data := bytes.TrimPrefix(s.payload, []byte(changeCipherSpec))
	if startsHello(data) && goesOnAsHello(data) || clienthello.StartsSSLv2(data) {
		return from(len(s.payload) - len(data)), true
	}
	const frameLength = 2 // which comes before each of WebRTC's datagrams over TCP (RFC 4571)
	if len(data) > frameLength && startsDTLSHello(data[frameLength:]) {
		return piece{sequence: s.sequence}, true
	}
	at := findHello(s.payload)
	switch {
	case at < 0:
		return piece{}, false
	case at < recordHeaderLength:
		return withRecordHeader(s, at), true
	}
	hello = from(at - recordHeaderLength)
	if !endsSegment(hello.data) {
		hello.data = nil
	}
	return hello, true
}

// goesOnAsHello looks at the version, or at the next record if the first is too short to hold that. Encrypted data starts like a hello
// now and then.
func goesOnAsHello(record []byte) bool {
	const versionAt = 9
	end := recordHeaderLength + int(binary.BigEndian.Uint16(record[3:]))
	if end <= versionAt {
		return len(record) <= end || record[end] == handshakeRecord
	}
	return len(record) <= versionAt || record[versionAt] == 3
}

// withRecordHeader restores the start of a record's header, which was in the segment before. Some clients split it off to get past filters.
func withRecordHeader(s segment, messageAt int) piece {
	const messageHeaderLength = 4
	size := messageHeaderLength + binary.BigEndian.Uint16(s.payload[messageAt+2:])
	header := binary.BigEndian.AppendUint16([]byte{handshakeRecord, 3, 1}, size)
	missing := recordHeaderLength - messageAt
	return piece{s.sequence - uint32(missing), append(header[:missing], s.payload...)}
}

// endsSegment reports whether only TLS follows a record. A client waits after its hello, so one that other data follows is merely
// quoted, as in a capture file that is being downloaded.
func endsSegment(record []byte) bool {
	const firstType, lastType = 0x14, 0x17
	end := recordHeaderLength + int(binary.BigEndian.Uint16(record[3:]))
	return len(record) <= end+1 || record[end] >= firstType && record[end] <= lastType && record[end+1] == 3
}
