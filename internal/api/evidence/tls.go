package evidence

import (
	"crypto/tls"
	"encoding/hex"
	"strings"

	"dyetrace/internal/fingerprint/clienthello"
)

// TLSSection is a TLS, or the reason for having none.
type TLSSection struct {
	Availability
	*TLS
}

// TLS describes a ClientHello and what was agreed in answer to it.
type TLS struct {
	Negotiated

	JA3            string `json:"ja3"`
	JA3Hash        string `json:"ja3_hash"`
	JA3N           string `json:"ja3n"`
	JA3NHash       string `json:"ja3n_hash"`
	JA4            string `json:"ja4"`
	JA4Raw         string `json:"ja4_r"`
	JA4Original    string `json:"ja4_o"`
	JA4RawOriginal string `json:"ja4_ro"`

	ClientHello ClientHello `json:"client_hello"`
}

// Negotiated is the outcome of a handshake.
type Negotiated struct {
	Version     string `json:"version"`
	Cipher      string `json:"cipher"`
	KeyExchange string `json:"key_exchange,omitempty"`
	ALPN        string `json:"alpn,omitempty"`
}

// ClientHello lists what the client offered, in wire order and with GREASE.
type ClientHello struct {
	Size                int         `json:"size"`
	LegacyVersion       Named       `json:"legacy_version"`
	SupportedVersions   []Named     `json:"supported_versions"`
	Ciphers             []Named     `json:"ciphers"`
	Extensions          []Extension `json:"extensions"`
	Groups              []Named     `json:"groups"`
	KeyShares           []Named     `json:"key_shares"`
	PointFormats        []Named     `json:"point_formats"`
	SignatureAlgorithms []Named     `json:"signature_algorithms"`
	ALPN                []string    `json:"alpn"` // an entry that is not printable ASCII is 0x and hexadecimal
	SNIPresent          bool        `json:"sni_present"`
	SNI                 string      `json:"sni,omitempty"`
}

// Extension is one extension of a hello.
type Extension struct {
	Named
	Length uint16 `json:"length"`
}

// FromHandshake names what crypto/tls agreed on.
func FromHandshake(state tls.ConnectionState) Negotiated {
	negotiated := Negotiated{
		Version: clienthello.VersionName(state.Version),
		Cipher:  clienthello.CipherName(state.CipherSuite),
		ALPN:    state.NegotiatedProtocol,
	}
	if state.CurveID != 0 {
		negotiated.KeyExchange = clienthello.GroupName(uint16(state.CurveID))
	}
	return negotiated
}

// FromClientHello describes a handshake message that came over TCP.
func FromClientHello(message []byte, negotiated Negotiated) TLSSection {
	hello, err := clienthello.Parse(message)
	if err != nil {
		return TLSSection{Availability: malformed(err)}
	}
	return FromHello(hello, clienthello.OverTCP, negotiated)
}

// FromHello describes a hello that has been parsed.
func FromHello(hello *clienthello.Hello, transport clienthello.Transport, negotiated Negotiated) TLSSection {
	t := &TLS{Negotiated: negotiated, JA3: hello.JA3(), JA3N: hello.JA3N()}
	t.JA3Hash, t.JA3NHash = clienthello.MD5(t.JA3), clienthello.MD5(t.JA3N)
	t.JA4, t.JA4Raw = hello.JA4(transport)
	t.JA4Original, t.JA4RawOriginal = hello.JA4Original(transport)
	t.ClientHello = ClientHello{
		Size:              hello.Size,
		LegacyVersion:     Named{hello.LegacyVersion, clienthello.VersionName(hello.LegacyVersion)},
		SupportedVersions: named(hello.SupportedVersions, clienthello.VersionName),
		Ciphers:           named(hello.Ciphers, clienthello.CipherName),
		Extensions: each(hello.Extensions, func(e clienthello.Extension) Extension {
			return Extension{Named{e.Type, clienthello.ExtensionName(e.Type)}, e.Length}
		}),
		Groups:              named(hello.Groups, clienthello.GroupName),
		KeyShares:           named(hello.KeyShareGroups, clienthello.GroupName),
		PointFormats:        named(hello.PointFormats, clienthello.PointFormatName),
		SignatureAlgorithms: named(hello.SignatureAlgorithms, clienthello.SignatureName),
		ALPN:                each(hello.ALPN, printable),
		SNIPresent:          hello.HasServerName,
		SNI:                 printable(hello.ServerName),
	}
	return TLSSection{observed, t}
}

func named[T uint8 | uint16](ids []T, name func(uint16) string) []Named {
	return each(ids, func(id T) Named { return Named{uint16(id), name(uint16(id))} })
}

// printable keeps bytes that JSON would replace.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "0x" + hex.EncodeToString([]byte(text))
	}
	return text
}
