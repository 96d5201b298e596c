package quic

import (
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"

	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/wire"
)

// MaxHello bounds a ClientHello over QUIC. quic-go refuses anything larger too.
const MaxHello = 16 << 10

// Handshake gathers one connection's ClientHello from Initial packets that may
// arrive in any order, more than once, with their CRYPTO frames shuffled.
type Handshake struct {
	Version uint32
	// The lengths of the ids that the client chose for its first packet.
	DestinationIDLen, SourceIDLen int

	keys       *keys
	nextNumber uint64
	stream     []byte
	filled     []bool // which bytes of stream have arrived
	contiguous int    // how many from the start
}

// NewHandshake starts from any packet of a client's first flight, whose
// destination id gives the keys for all the others.
func NewHandshake(first Initial) (h *Handshake, err error) {
	suite, known := suiteOf(first.Version)
	if !known {
		return nil, errNotInitial
	}
	for _, salt := range suite.salts {
		h = &Handshake{Version: first.Version, DestinationIDLen: len(first.DestinationID), SourceIDLen: len(first.SourceID)}
		h.keys, err = newKeys(salt, suite.labelPrefix, first.DestinationID)
		if err != nil {
			return nil, fmt.Errorf("derive Initial keys: %w", err)
		}
		err = h.Add(first)
		if err == nil {
			return h, nil
		}
	}
	return nil, err
}

// Add takes another packet. One that belongs to another connection fails to
// decrypt and changes nothing.
func (h *Handshake) Add(packet Initial) error {
	frames, number, err := h.keys.open(packet, h.nextNumber)
	if err == nil {
		h.nextNumber = max(h.nextNumber, number+1)
		err = h.addFrames(frames)
	}
	if err != nil {
		return fmt.Errorf("read Initial: %w", err)
	}
	return nil
}

// Hello returns the ClientHello message, or wire.ErrIncomplete. Later packets
// never alter the result.
func (h *Handshake) Hello() ([]byte, error) {
	size, err := clienthello.MessageSize(h.stream[:h.contiguous])
	if err != nil {
		return nil, err
	}
	if h.contiguous < size {
		return nil, wire.ErrIncomplete
	}
	return h.stream[:size], nil
}

// Repeats reports whether h has every byte that arrived of an earlier flight, as it will after a
// Retry (RFC 9000, section 17.2.5.3). A client's hellos for two connections differ in their keys.
func (h *Handshake) Repeats(earlier *Handshake) bool {
	if len(earlier.stream) == 0 || len(earlier.stream) > h.contiguous {
		return false
	}
	for i, arrived := range earlier.filled {
		if arrived && earlier.stream[i] != h.stream[i] {
			return false
		}
	}
	return true
}

// addFrames reads the frames that RFC 9000, section 12.4, allows in an Initial.
func (h *Handshake) addFrames(frames cryptobyte.String) error {
	const padding, ping, ack, ackECN, crypto, connectionClose = 0x00, 0x01, 0x02, 0x03, 0x06, 0x1c
	for !frames.Empty() {
		var kind, offset uint64
		var data []byte
		if !readVarint(&frames, &kind) {
			return errors.New("malformed frame type")
		}
		switch kind {
		case padding, ping:
		case ack, ackECN:
			if !skipAck(&frames, kind == ackECN) {
				return errors.New("malformed ACK frame")
			}
		case crypto:
			if !readVarint(&frames, &offset) || !readPrefixed(&frames, &data) {
				return errors.New("malformed CRYPTO frame")
			}
			if offset+uint64(len(data)) > MaxHello {
				return fmt.Errorf("CRYPTO data beyond %d bytes", MaxHello)
			}
			h.addData(int(offset), data)
		case connectionClose:
			return nil
		default:
			return fmt.Errorf("frame type %#x is not allowed", kind)
		}
	}
	return nil
}

// RFC 9000, section 19.3.
func skipAck(frames *cryptobyte.String, ecn bool) bool {
	var largest, delay, ranges, value uint64
	if !readVarint(frames, &largest) || !readVarint(frames, &delay) || !readVarint(frames, &ranges) {
		return false
	}
	fields := 1 + 2*ranges
	if ecn {
		fields += 3
	}
	for range fields {
		if !readVarint(frames, &value) {
			return false
		}
	}
	return true
}

func (h *Handshake) addData(offset int, data []byte) {
	if growth := offset + len(data) - len(h.stream); growth > 0 {
		h.stream = append(h.stream, make([]byte, growth)...)
		h.filled = append(h.filled, make([]bool, growth)...)
	}
	for i, b := range data {
		if !h.filled[offset+i] {
			h.stream[offset+i], h.filled[offset+i] = b, true
		}
	}
	for h.contiguous < len(h.filled) && h.filled[h.contiguous] {
		h.contiguous++
	}
}
