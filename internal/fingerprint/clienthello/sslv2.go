package clienthello

import (
	"encoding/binary"
	"slices"

	"dyetrace/internal/fingerprint/wire"
)

// sslv2HeaderLen covers the record's length, the message's type, the version, and the lengths of its three lists.
const sslv2HeaderLen = 11

// StartsSSLv2 knows a hello in the format of SSL 2, whose three lengths add up to its record's (RFC 5246, appendix E.2).
func StartsSSLv2(data []byte) bool {
	const shortHeader, longestSession, longestChallenge = 0x8000, 16, 32
	if len(data) < sslv2HeaderLen || data[2] != messageClientHello {
		return false
	}
	field := func(at int) int { return int(binary.BigEndian.Uint16(data[at:])) }
	version, ciphers, session, challenge := field(3), field(5), field(7), field(9)
	return (version == 2 || version>>8 == 3) && ciphers%3 == 0 && session <= longestSession && challenge <= longestChallenge &&
		field(0) == shortHeader+sslv2HeaderLen-2+ciphers+session+challenge
}

// ParseSSLv2 reads a hello from the start of a stream, or returns wire.ErrIncomplete. It leaves out the ciphers that only
// SSL 2 has, as a TLS server would, since their numbers do not fit a fingerprint's two bytes.
func ParseSSLv2(data []byte) (*Hello, error) {
	if !StartsSSLv2(data) {
		return nil, wire.ErrIncomplete
	}
	size := int(binary.BigEndian.Uint16(data) & 0x7fff)
	if len(data) < 2+size {
		return nil, wire.ErrIncomplete
	}
	hello := &Hello{Size: size, LegacyVersion: binary.BigEndian.Uint16(data[3:])}
	ciphers := data[sslv2HeaderLen:][:binary.BigEndian.Uint16(data[5:])]
	for cipher := range slices.Chunk(ciphers, 3) {
		if cipher[0] == 0 {
			hello.Ciphers = append(hello.Ciphers, binary.BigEndian.Uint16(cipher[1:]))
		}
	}
	return hello, nil
}
