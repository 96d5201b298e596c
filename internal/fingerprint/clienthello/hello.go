// Package clienthello parses a TLS ClientHello and builds JA3, JA3N and JA4.
//
// A message is at most MaxSize bytes, and everything parsed from it is bounded by
// its length. Whether the hello is acceptable is left to crypto/tls.
package clienthello

import (
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
)

// Extension types that are parsed further.
const (
	extServerName          = 0
	extSupportedGroups     = 10
	extPointFormats        = 11
	extSignatureAlgorithms = 13
	extALPN                = 16
	extSupportedVersions   = 43
	extKeyShare            = 51
	extTransportParameters = 57
	// extDraftTransportParameters is the number that QUIC used until draft 32.
	extDraftTransportParameters = 0xffa5
)

// Hello holds a ClientHello's lists in wire order, GREASE included. Where an
// extension is repeated, the first gives the parsed fields.
type Hello struct {
	Size          int // of the handshake message
	LegacyVersion uint16
	Ciphers       []uint16
	Compression   []byte
	Extensions    []Extension

	HasServerName       bool
	ServerName          string
	Groups              []uint16
	PointFormats        []byte
	SignatureAlgorithms []uint16
	ALPN                []string
	SupportedVersions   []uint16
	KeyShareGroups      []uint16

	// TransportParameters is QUIC's extension, left for the quic package.
	TransportParameters []byte

	extensionBlock []byte
}

// ExtensionData returns the content of Extensions[index].
func (h *Hello) ExtensionData(index int) []byte {
	const headerLen = 4
	start := headerLen
	for _, earlier := range h.Extensions[:index] {
		start += int(earlier.Length) + headerLen
	}
	return h.extensionBlock[start:][:h.Extensions[index].Length]
}

// Extension is one extension without its data.
type Extension struct{ Type, Length uint16 }

// IsGREASE reports whether RFC 8701 reserves the value.
func IsGREASE(value uint16) bool {
	return value>>8 == value&0xff && value&0x0f == 0x0a
}

// Parse reads one handshake message (RFC 8446, section 4.1.2). The result points
// into message.
func Parse(message []byte) (*Hello, error) { return parse(message, false) }

// ParseDTLS reads a message whose fragments have been joined under a header like that of TLS. Its body has a cookie
// (RFC 6347, section 4.2.1).
func ParseDTLS(message []byte) (*Hello, error) { return parse(message, true) }

func parse(message []byte, hasCookie bool) (*Hello, error) {
	h := &parser{Hello: Hello{Size: len(message)}}
	if err := h.parse(message, hasCookie); err != nil {
		return nil, fmt.Errorf("parse ClientHello: %w", err)
	}
	return &h.Hello, nil
}

// parser has room for the lists of a browser's hello, which then takes one allocation. Longer lists get their own.
type parser struct {
	Hello
	extensions [24]Extension
	protocols  [2]string
	keyShares  [4]uint16
	numbers    [72]uint16
	used       int // of numbers
}

func (h *parser) parse(message []byte, hasCookie bool) error {
	size, err := MessageSize(message)
	if err != nil {
		return err
	}
	if size != len(message) {
		return fmt.Errorf("header says %d bytes, message has %d", size, len(message))
	}
	const randomLen = 32
	body := cryptobyte.String(message[messageHeaderLen:])
	var sessionID, cookie, ciphers, compression, extensions cryptobyte.String
	if !body.ReadUint16(&h.LegacyVersion) || !body.Skip(randomLen) || !body.ReadUint8LengthPrefixed(&sessionID) {
		return errors.New("malformed version, random or session id")
	}
	if hasCookie && !body.ReadUint8LengthPrefixed(&cookie) {
		return errors.New("malformed cookie")
	}
	if !body.ReadUint16LengthPrefixed(&ciphers) || !h.readUint16s(ciphers, &h.Ciphers) {
		return errors.New("malformed cipher suites")
	}
	if !body.ReadUint8LengthPrefixed(&compression) {
		return errors.New("malformed compression methods")
	}
	h.Compression = compression
	if body.Empty() { // before TLS 1.3 the extensions are optional
		return nil
	}
	if !body.ReadUint16LengthPrefixed(&extensions) || !body.Empty() {
		return errors.New("malformed extension block")
	}
	return h.parseExtensions(extensions)
}

func (h *parser) parseExtensions(block cryptobyte.String) error {
	h.Extensions = h.extensions[:0]
	h.extensionBlock = block
	var seen uint64 // a bit for each type below 64
	for !block.Empty() {
		var kind uint16
		var data cryptobyte.String
		if !block.ReadUint16(&kind) || !block.ReadUint16LengthPrefixed(&data) {
			return errors.New("malformed extension header")
		}
		h.Extensions = append(h.Extensions, Extension{Type: kind, Length: uint16(len(data))})
		if seen&(1<<kind) == 0 && !h.parseExtension(kind, data) {
			return fmt.Errorf("malformed extension %d (%s)", kind, ExtensionName(kind))
		}
		seen |= 1 << kind
	}
	return nil
}

func (h *parser) parseExtension(kind uint16, data cryptobyte.String) bool {
	var list cryptobyte.String
	switch kind {
	case extServerName:
		h.HasServerName = true
		return data.ReadUint16LengthPrefixed(&list) && h.parseServerNames(list)
	case extSupportedGroups: // RFC 8446, section 4.2.7
		return data.ReadUint16LengthPrefixed(&list) && h.readUint16s(list, &h.Groups)
	case extPointFormats: // RFC 8422, section 5.1.2
		return data.ReadUint8LengthPrefixed((*cryptobyte.String)(&h.PointFormats))
	case extSignatureAlgorithms: // RFC 8446, section 4.2.3
		return data.ReadUint16LengthPrefixed(&list) && h.readUint16s(list, &h.SignatureAlgorithms)
	case extALPN:
		return data.ReadUint16LengthPrefixed(&list) && h.parseProtocols(list)
	case extSupportedVersions: // RFC 8446, section 4.2.1
		return data.ReadUint8LengthPrefixed(&list) && h.readUint16s(list, &h.SupportedVersions)
	case extKeyShare:
		return data.ReadUint16LengthPrefixed(&list) && h.parseKeyShares(list)
	case extTransportParameters: // RFC 9001, section 8.2
		h.TransportParameters = data
	case extDraftTransportParameters:
		if h.TransportParameters == nil {
			h.TransportParameters = data
		}
	}
	return true
}

// RFC 6066, section 3.
func (h *parser) parseServerNames(list cryptobyte.String) bool {
	const hostName = 0
	for !list.Empty() {
		var kind uint8
		var name cryptobyte.String
		if !list.ReadUint8(&kind) || !list.ReadUint16LengthPrefixed(&name) {
			return false
		}
		if kind == hostName && h.ServerName == "" {
			h.ServerName = string(name)
		}
	}
	return true
}

// RFC 7301, section 3.1.
func (h *parser) parseProtocols(list cryptobyte.String) bool {
	for !list.Empty() {
		var protocol cryptobyte.String
		if !list.ReadUint8LengthPrefixed(&protocol) {
			return false
		}
		if h.ALPN == nil {
			h.ALPN = h.protocols[:0]
		}
		h.ALPN = append(h.ALPN, string(protocol))
	}
	return true
}

// RFC 8446, section 4.2.8.
func (h *parser) parseKeyShares(list cryptobyte.String) bool {
	for !list.Empty() {
		var group uint16
		var key cryptobyte.String
		if !list.ReadUint16(&group) || !list.ReadUint16LengthPrefixed(&key) {
			return false
		}
		if h.KeyShareGroups == nil {
			h.KeyShareGroups = h.keyShares[:0]
		}
		h.KeyShareGroups = append(h.KeyShareGroups, group)
	}
	return true
}

func (h *parser) readUint16s(list cryptobyte.String, out *[]uint16) bool {
	if end := h.used + len(list)/2; end <= len(h.numbers) {
		*out, h.used = h.numbers[h.used:end:end], end
	} else {
		*out = make([]uint16, len(list)/2)
	}
	for i := range *out {
		list.ReadUint16(&(*out)[i])
	}
	return list.Empty()
}
