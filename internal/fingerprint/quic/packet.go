// Package quic recovers a client's ClientHello from its Initial packets, and
// builds myleaks-quic-v1 from the transport parameters in it.
//
// Initial packets are encrypted with keys that anyone on the path can derive. A
// hello is at most MaxHello bytes, with at most MaxParameters parameters.
package quic

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/quic-go/quic-go/quicvarint"
	"golang.org/x/crypto/cryptobyte"
)

const maxConnectionID = 20

var errNotInitial = errors.New("not an Initial packet of a known version")

// Initial is an Initial packet that is still protected. It points into its datagram.
type Initial struct {
	Version                 uint32
	DestinationID, SourceID []byte

	packet       []byte
	numberOffset int
}

// ParseInitial reads a datagram's first Initial packet (RFC 9000, section 17.2.2), and returns
// the packets coalesced after it as rest. Others may come before it (section 12.2).
func ParseInitial(datagram []byte) (packet Initial, rest []byte, err error) {
	for isInitial := false; !isInitial && err == nil; datagram = rest {
		packet, isInitial, rest, err = parseLong(datagram)
	}
	return packet, rest, err
}

// parseLong reads a packet that states its length: an Initial, 0-RTT or Handshake packet.
func parseLong(datagram []byte) (packet Initial, isInitial bool, rest []byte, err error) {
	const longHeader = 0x80
	if len(datagram) < 5 || datagram[0]&longHeader == 0 {
		return Initial{}, false, nil, errNotInitial
	}
	packet.Version = binary.BigEndian.Uint32(datagram[1:])
	suite, known := suiteOf(packet.Version)
	kind := datagram[0] >> 4 & 3
	isInitial = kind == suite.initialType
	if !known || kind == suite.retryType {
		return Initial{}, false, nil, errNotInitial
	}

	s := cryptobyte.String(datagram[5:])
	var token, protected []byte
	if !s.ReadUint8LengthPrefixed((*cryptobyte.String)(&packet.DestinationID)) ||
		!s.ReadUint8LengthPrefixed((*cryptobyte.String)(&packet.SourceID)) ||
		isInitial && !readPrefixed(&s, &token) || !readPrefixed(&s, &protected) {
		return Initial{}, false, nil, errors.New("parse Initial: cut short")
	}
	if longest := max(len(packet.DestinationID), len(packet.SourceID)); longest > maxConnectionID {
		return Initial{}, false, nil, fmt.Errorf("parse Initial: connection id of %d bytes", longest)
	}
	packet.packet = datagram[:len(datagram)-len(s)]
	packet.numberOffset = len(packet.packet) - len(protected)
	return packet, isInitial, s, nil
}

// readVarint reads a variable-length integer (RFC 9000, section 16).
func readVarint(s *cryptobyte.String, out *uint64) bool {
	value, n, err := quicvarint.Parse(*s)
	*out = value
	return err == nil && s.Skip(n)
}

// readPrefixed reads bytes that follow their length as a variable-length integer.
func readPrefixed(s *cryptobyte.String, out *[]byte) bool {
	var length uint64
	return readVarint(s, &length) && length <= uint64(len(*s)) && s.ReadBytes(out, int(length))
}
