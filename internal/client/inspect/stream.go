package inspect

import (
	"bytes"
	"slices"

	"dyetrace/internal/fingerprint/clienthello"
)

// maxAhead bounds the segments that wait for an earlier one.
const maxAhead = 64

// finished is what is kept of a TCP flow, to know its retransmissions by.
type finished struct {
	hasSYN, hasHello bool
	initial, helloAt uint32 // sequence numbers
}

// follows reports whether a hello that was found without its SYN comes right after a SYN with this sequence number.
func (f finished) follows(syn uint32) bool {
	return !f.hasSYN && f.hasHello && f.helloAt-(syn+1) < maxPreamble
}

type piece struct {
	sequence uint32
	data     []byte
}

// stream puts a client's bytes in order, and looks for a hello in them.
type stream struct {
	finished
	next  uint32
	ahead []piece
	// preambleLength counts the bytes before the hello. tail holds the last few, in which a hello may have begun.
	preambleLength int
	tail           []byte
	// heldBytes is a bound on the memory that it has taken.
	heldBytes int

	hello clienthello.Assembler
	// sslv2 holds a hello in that format, in place of hello.
	sslv2     []byte
	isOpenVPN bool
	control   controlChannel
	// missedAt is a frame with a hello that could not be placed in the stream. It counts if the stream never yields one.
	missedAt int
}

// add takes a segment's data, which may repeat what has come or be ahead of it.
func (s *stream) add(p piece) {
	for {
		behind := int(int32(s.next - p.sequence))
		if behind < 0 {
			if len(p.data) > 0 && len(s.ahead) < maxAhead {
				s.ahead = append(s.ahead, piece{p.sequence, bytes.Clone(p.data)})
				s.heldBytes += len(p.data)
			}
			return
		}
		s.addNext(p.data[min(behind, len(p.data)):])
		i := slices.IndexFunc(s.ahead, func(p piece) bool { return int32(s.next-p.sequence) >= 0 })
		if i < 0 {
			return
		}
		p = s.ahead[i]
		s.ahead = slices.Delete(s.ahead, i, i+1)
	}
}

// skipTo gives up on what came before a hello, because a part of that is missing or was not really sent.
func (s *stream) skipTo(hello piece) {
	s.next, s.tail = hello.sequence, nil
	s.add(hello)
}

// addNext takes the bytes that follow those so far.
func (s *stream) addNext(data []byte) {
	start := s.next
	s.next += uint32(len(data))
	switch {
	case s.isOpenVPN:
		s.heldBytes += len(data)
		s.preambleLength += len(data)
		s.hello.Feed(s.control.readFramed(data))
		if s.control.hasStarted && !s.hasHello {
			s.hasHello, s.helloAt = true, start+uint32(max(0, findHello(data)-recordHeaderLength))
		}
	case s.sslv2 != nil:
		s.heldBytes += len(data)
		s.sslv2 = append(s.sslv2, data...)
	case s.hasHello:
		s.heldBytes += len(data)
		s.hello.Feed(data)
	case clienthello.StartsSSLv2(data):
		s.heldBytes += len(data)
		s.hasHello, s.helloAt, s.sslv2 = true, start, bytes.Clone(data)
	default:
		s.searchPreamble(data)
	}
}

func (s *stream) searchPreamble(data []byte) {
	s.preambleLength += len(data)
	if len(s.tail) > 0 {
		data = append(s.tail, data...)
	}
	for at := indexFrom(data, 0, handshakeRecord); at >= 0; at = indexFrom(data, at+1, handshakeRecord) {
		rest := data[at:]
		if len(rest) <= recordHeaderLength {
			s.tail = bytes.Clone(rest)
			return
		}
		if startsHello(rest) {
			s.heldBytes += len(rest)
			s.hello.Feed(rest)
			s.hasHello, s.helloAt = true, s.next-uint32(len(rest))
			break
		}
	}
	s.tail = nil
}
