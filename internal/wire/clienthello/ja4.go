package clienthello

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"

	"dyetrace/internal/wire"
)

// Transport is the first letter of a JA4.
type Transport byte

// The transports that carry a ClientHello here.
const (
	OverTCP  Transport = 't'
	OverQUIC Transport = 'q'
)

var ja4Versions = map[uint16]string{
	0x0304: "13", 0x0303: "12", 0x0302: "11", 0x0301: "10", 0x0300: "s3", 0x0002: "s2",
}

// JA4 returns FoxIO's TLS client fingerprint, and its raw form (ja4_r), which has
// the lists in place of their hashes.
func (h *Hello) JA4(transport Transport) (ja4, raw string) { return h.ja4(transport, true) }

// JA4Original returns ja4_o and ja4_ro, whose lists are whole and in wire order.
func (h *Hello) JA4Original(transport Transport) (ja4, raw string) { return h.ja4(transport, false) }

func (h *Hello) ja4(transport Transport, sorted bool) (ja4, raw string) {
	const maxCount = 99
	ciphers, extensions := withoutGREASE(h.Ciphers), h.extensionTypes()
	destination := 'i'
	if h.HasServerName {
		destination = 'd'
	}
	prefix := fmt.Sprintf("%c%s%c%02d%02d%s", transport, h.ja4Version(), destination,
		min(len(ciphers), maxCount), min(len(extensions), maxCount), h.ja4Protocol())

	if sorted {
		// The prefix already speaks for these two, which depend on the destination.
		extensions = slices.DeleteFunc(extensions, func(kind uint16) bool { return kind == extServerName || kind == extALPN })
		slices.Sort(ciphers)
		slices.Sort(extensions)
	}
	cipherText, extensionText := hexList(ciphers), hexList(extensions)
	if algorithms := withoutGREASE(h.SignatureAlgorithms); len(algorithms) > 0 {
		extensionText += "_" + hexList(algorithms)
	}
	return prefix + "_" + shortHash(cipherText) + "_" + shortHash(extensionText),
		prefix + "_" + cipherText + "_" + extensionText
}

func (h *Hello) ja4Version() string {
	version := h.LegacyVersion
	if offered := withoutGREASE(h.SupportedVersions); len(offered) > 0 {
		version = slices.Max(offered)
	}
	return cmp.Or(ja4Versions[version], "00")
}

func (h *Hello) ja4Protocol() string {
	for _, protocol := range h.ALPN {
		if protocol == "" {
			break
		}
		first, last := protocol[0], protocol[len(protocol)-1]
		switch {
		case len(protocol) == 2 && IsGREASE(uint16(first)<<8|uint16(last)):
			continue
		case isAlphanumeric(first) && isAlphanumeric(last):
			return string([]byte{first, last})
		}
		return fmt.Sprintf("%x%x", first>>4, last&0x0f)
	}
	return "00"
}

func isAlphanumeric(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

func withoutGREASE(values []uint16) []uint16 {
	return slices.DeleteFunc(slices.Clone(values), IsGREASE)
}

func hexList(values []uint16) string {
	out := make([]byte, 0, 5*len(values))
	for i, value := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = hex.AppendEncode(out, []byte{byte(value >> 8), byte(value)})
	}
	return string(out)
}

func shortHash(text string) string {
	const none = "000000000000"
	if text == "" {
		return none
	}
	return wire.Hash(text)[:len(none)]
}
