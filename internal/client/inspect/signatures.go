package inspect

import (
	"bytes"
	"encoding/binary"
	"regexp"

	"golang.org/x/crypto/cryptobyte"

	"dyetrace/internal/fingerprint/quic"
)

// These functions know a hello without reading it. Each checks enough bytes that encrypted data does not pass by chance.

const (
	recordHeaderLength = 5
	handshakeRecord    = 0x16
	clientHelloType    = 1
	// shortestInitial is the size to which a client pads its first datagram (RFC 9000, section 14.1).
	shortestInitial = 1200
)

// findHello returns where a TLS ClientHello message starts in data, or -1.
func findHello(data []byte) int {
	// The record's header may have been in the segment before, in whole or in part.
	for at := range min(len(data), recordHeaderLength) {
		if isHelloMessage(data[at:]) {
			return at
		}
	}
	for at := 0; ; at++ {
		next := bytes.Index(data[at:], []byte("\x16\x03"))
		if next < 0 {
			return -1
		}
		at += next
		if startsHello(data[at:]) && startsHelloMessage(data[at+recordHeaderLength:]) {
			return at + recordHeaderLength
		}
	}
}

// startsHello looks at a record's header, the message type after it, and the first byte of the message's length if that is there.
func startsHello(data []byte) bool {
	if len(data) <= recordHeaderLength || data[0] != handshakeRecord || data[1] != 3 || data[2] > 4 || data[5] != clientHelloType {
		return false
	}
	isOneByteRecord := data[3] == 0 && data[4] == 1
	return len(data) == recordHeaderLength+1 || isOneByteRecord || data[6] == 0
}

// startsHelloMessage looks at the type, the length and the version (RFC 8446, sections 4 and 4.1.2).
func startsHelloMessage(data []byte) bool {
	return len(data) > 5 && data[0] == 1 && data[1] == 0 && data[4] == 3 && data[5] <= 3
}

// isHelloMessage also reads on to the compression methods, of which the last is always "none".
func isHelloMessage(data []byte) bool {
	const sessionAt, longestSession = 38, 32
	if !startsHelloMessage(data) {
		return false
	}
	s := cryptobyte.String(data)
	var session, ciphers, compression cryptobyte.String
	return s.Skip(sessionAt) && s.ReadUint8LengthPrefixed(&session) && len(session) <= longestSession &&
		s.ReadUint16LengthPrefixed(&ciphers) && len(ciphers) > 0 && len(ciphers)%2 == 0 &&
		s.ReadUint8LengthPrefixed(&compression) && bytes.HasSuffix(compression, []byte{0})
}

// findDTLSHello returns where a record with a ClientHello starts, also behind a relay's header, or -1.
func findDTLSHello(data []byte) int {
	start := data[:min(len(data), longestWrapping)]
	for at := indexFrom(start, 0, handshakeRecord); at >= 0; at = indexFrom(start, at+1, handshakeRecord) {
		if startsDTLSHello(data[at:]) {
			return at
		}
	}
	return -1
}

// startsDTLSHello knows a handshake record of epoch 0 with a small sequence number (RFC 6347, section 4.1).
func startsDTLSHello(data []byte) bool {
	const messageAt = 13
	return len(data) > messageAt && data[0] == handshakeRecord && data[1] == 0xfe && data[2] >= 0xfc &&
		binary.BigEndian.Uint32(data[3:]) == 0 && data[messageAt] == clientHelloType
}

// findInitial returns where one of QUIC 1 starts behind a short header, such as that of a SOCKS or TURN relay, or -1.
func findInitial(data []byte) int {
	const version1 = "\x00\x00\x00\x01"
	if len(data) <= shortestInitial || !bytes.Contains(data[:longestWrapping], []byte(version1)) {
		return -1
	}
	for at := 1; at < longestWrapping; at++ {
		if !quic.StartsInitial(data[at:]) {
			continue
		}
		if _, _, err := quic.ParseInitial(data[at:]); err == nil {
			return at
		}
	}
	return -1
}

// randomOf returns the bytes that tell a hello from the same client's other ones.
func randomOf(message []byte) string {
	const randomAt, randomEnd = 6, 38
	return string(message[min(randomAt, len(message)):min(randomEnd, len(message))])
}

var googleVersion = regexp.MustCompile(`^[QT]0\d\d$`)

// isOtherQUIC knows a client's first packet by what all versions share (RFC 8999). A version that
// nobody is known to use counts only on the way to a port that QUIC is served on.
func isOtherQUIC(s segment) bool {
	const longHeader, shortestID, longestID = 0xc0, 8, 20
	data := s.payload
	if len(data) < shortestInitial {
		return false
	}
	// Google's early versions have flags, an id of eight bytes, and then the version.
	if data[0]&0x89 == 0x09 && data[9] == 'Q' && googleVersion.Match(data[9:13]) {
		return true
	}
	version := binary.BigEndian.Uint32(data[1:])
	if data[0]&longHeader != longHeader || version == 0 || quic.IsKnown(version) {
		return false
	}
	isDraft := version>>8 == 0xff0000
	if isDraft || googleVersion.Match(data[1:5]) {
		return true
	}
	idLength := int(data[5])
	hasIDs := idLength >= shortestID && idLength <= longestID && data[6+idLength] <= longestID
	isReserved := version&0x0f0f0f0f == 0x0a0a0a0a
	port := s.to.Port()
	return hasIDs && (isReserved || port == 443 || port == 853 || port == 4433 || port == 8443)
}
