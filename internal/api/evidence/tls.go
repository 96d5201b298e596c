package evidence

import (
	"crypto/tls"
	"encoding/hex"
	"slices"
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
	// Data is given for an extension that a client sends alike on every connection, and that has no list in ClientHello.
	Data string `json:"data_hex,omitempty"`
}

// Extensions that have a list of their own in ClientHello.
const (
	SupportedGroups     = 10
	PointFormats        = 11
	SignatureAlgorithms = 13
	ALPN                = 16
	SupportedVersions   = 43
	KeyShare            = 51
)

// Extensions whose content says something of the client, and nothing of the connection.
const (
	MaxFragmentLength       = 1
	StatusRequest           = 5
	UseSRTP                 = 14
	CompressCertificate     = 27
	RecordSizeLimit         = 28
	DelegatedCredentials    = 34
	PSKModes                = 45
	SignatureAlgorithmsCert = 50
	OldApplicationSettings  = 17513
	ApplicationSettings     = 17613
)

var lastingExtensions = []uint16{
	MaxFragmentLength, StatusRequest, UseSRTP, CompressCertificate, RecordSizeLimit, DelegatedCredentials, PSKModes,
	SignatureAlgorithmsCert, OldApplicationSettings, ApplicationSettings,
}

// longestData is far above what any client sends in those extensions.
const longestData = 256

func describeExtensions(hello *clienthello.Hello) []Extension {
	described := each(hello.Extensions, func(e clienthello.Extension) Extension {
		return Extension{Named: Named{e.Type, clienthello.ExtensionName(e.Type)}, Length: e.Length}
	})
	for _, kind := range lastingExtensions {
		first := slices.IndexFunc(hello.Extensions, func(e clienthello.Extension) bool { return e.Type == kind })
		if first >= 0 && described[first].Length <= longestData {
			described[first].Data = hex.EncodeToString(hello.ExtensionData(first))
		}
	}
	return described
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
		Size:                hello.Size,
		LegacyVersion:       Named{hello.LegacyVersion, clienthello.VersionName(hello.LegacyVersion)},
		SupportedVersions:   named(hello.SupportedVersions, clienthello.VersionName),
		Ciphers:             named(hello.Ciphers, clienthello.CipherName),
		Extensions:          describeExtensions(hello),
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
