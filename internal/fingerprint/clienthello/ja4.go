package clienthello

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// Transport is the first letter of a JA4.
type Transport byte

// The transports that carry a ClientHello here.
const (
	OverTCP  Transport = 't'
	OverQUIC Transport = 'q'
	OverDTLS Transport = 'd'
)

var ja4Versions = map[uint16]string{
	0x0304: "13", 0x0303: "12", 0x0302: "11", 0x0301: "10", 0x0300: "s3", 0x0002: "s2",
	0xfefc: "d3", 0xfefd: "d2", 0xfeff: "d1",
}

// JA4 returns FoxIO's TLS client fingerprint, and its raw form (ja4_r), which has
// the lists in place of their hashes.
func (h *Hello) JA4(transport Transport) (ja4, raw string) { return h.ja4(transport, true) }

// JA4Original returns ja4_o and ja4_ro, whose lists are whole and in wire order.
func (h *Hello) JA4Original(transport Transport) (ja4, raw string) { return h.ja4(transport, false) }

func (h *Hello) ja4(transport Transport, sorted bool) (ja4, raw string) {
	ciphers, extensions := withoutGREASE(make([]uint16, 0, usualCount), h.Ciphers), h.extensionTypes(make([]uint16, 0, usualCount))
	destination := byte('i')
	if h.HasServerName {
		destination = 'd'
	}
	out := append(append(append(make([]byte, 0, usualText), byte(transport)), h.ja4Version(transport)...), destination)
	out = append(h.appendProtocol(appendCount(appendCount(out, len(ciphers)), len(extensions))), '_')
	prefixEnd := len(out)

	if sorted {
		// These two extensions depend on the destination, and JA4's prefix already covers them.
		extensions = slices.DeleteFunc(extensions, func(kind uint16) bool { return kind == extServerName || kind == extALPN })
		slices.Sort(ciphers)
		slices.Sort(extensions)
	}
	out = appendHexList(out, ciphers)
	ciphersEnd := len(out)
	out = appendHexList(append(out, '_'), extensions)
	if algorithms := withoutGREASE(ciphers[:0], h.SignatureAlgorithms); len(algorithms) > 0 {
		out = appendHexList(append(out, '_'), algorithms)
	}

	// The hashed form follows the raw one, so that one string holds both.
	rawEnd := len(out)
	out = appendShortHash(append(out, out[:prefixEnd]...), out[prefixEnd:ciphersEnd])
	both := string(appendShortHash(append(out, '_'), out[ciphersEnd+1:rawEnd]))
	return both[rawEnd:], both[:rawEnd]
}

func (h *Hello) ja4Version(transport Transport) string {
	offered := withoutGREASE(make([]uint16, 0, usualCount), h.SupportedVersions)
	var newest uint16
	switch {
	case len(offered) == 0:
		newest = h.LegacyVersion
	case transport == OverDTLS && slices.Max(offered)>>8 == 0xfe: // The numbers of DTLS count down.
		newest = slices.Min(slices.DeleteFunc(offered, func(version uint16) bool { return version>>8 != 0xfe }))
	default:
		newest = slices.Max(offered)
	}
	return cmp.Or(ja4Versions[newest], "00")
}

func (h *Hello) appendProtocol(out []byte) []byte {
	const digits = "0123456789abcdef"
	for _, protocol := range h.ALPN {
		if protocol == "" {
			break
		}
		first, last := protocol[0], protocol[len(protocol)-1]
		switch {
		case len(protocol) == 2 && IsGREASE(uint16(first)<<8|uint16(last)):
			continue
		case isAlphanumeric(first) && isAlphanumeric(last):
			return append(out, first, last)
		}
		return append(out, digits[first>>4], digits[last&0x0f])
	}
	return append(out, "00"...)
}

func isAlphanumeric(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

func withoutGREASE(room, values []uint16) []uint16 {
	return slices.DeleteFunc(append(room, values...), IsGREASE)
}

func appendCount(out []byte, count int) []byte {
	count = min(count, 99)
	return append(out, '0'+byte(count/10), '0'+byte(count%10))
}

func appendHexList(out []byte, values []uint16) []byte {
	for i, value := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = hex.AppendEncode(out, []byte{byte(value >> 8), byte(value)})
	}
	return out
}

func appendShortHash(out, text []byte) []byte {
	const none = "000000000000"
	if len(text) == 0 {
		return append(out, none...)
	}
	sum := sha256.Sum256(text)
	return hex.AppendEncode(out, sum[:len(none)/2])
}
