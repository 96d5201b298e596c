package site

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/clienthello"
)

// PeetAll is the answer at tls.peet.ws's /api/all.
type PeetAll struct {
	IP          netip.AddrPort `json:"ip"`
	HTTPVersion string         `json:"http_version"`
	Method      string         `json:"method"`
	UserAgent   string         `json:"user_agent"`
	TLS         PeetTLS        `json:"tls"`
	HTTP1       *PeetHTTP1     `json:"http1,omitempty"`
	HTTP2       *PeetHTTP2     `json:"http2,omitempty"`
	HTTP3       *PeetHTTP3     `json:"http3,omitempty"`
	Packet      *PeetPacket    `json:"tcpip,omitempty"`
}

// PeetTLS names what the hello offered. The versions are numbers in decimal, such as "771" for TLS 1.2.
type PeetTLS struct {
	PeetHashes
	Ciphers           []string        `json:"ciphers"`
	Extensions        []PeetExtension `json:"extensions"`
	HelloVersion      string          `json:"tls_version_record"`
	NegotiatedVersion string          `json:"tls_version_negotiated"`
}

// PeetExtension has its number in its name, and those of the other fields that go with its kind.
type PeetExtension struct {
	Name       string   `json:"name"`
	Versions   []string `json:"versions,omitempty"`
	Groups     []string `json:"supported_groups,omitempty"`
	Signatures []string `json:"signature_algorithms,omitempty"`
	Protocols  []string `json:"protocols,omitempty"`
	// KeyShares has a group's name for each key. The keys themselves are not kept, and are empty.
	KeyShares []map[string]string `json:"shared_keys,omitempty"`
	Data      string              `json:"data,omitempty"`
}

// PeetHTTP1 has each header as one line.
type PeetHTTP1 struct {
	Headers []string `json:"headers"`
}

// PeetHTTP2 is the start of the connection.
type PeetHTTP2 struct {
	Akamai     string      `json:"akamai_fingerprint"`
	AkamaiHash string      `json:"akamai_fingerprint_hash"`
	Frames     []PeetFrame `json:"sent_frames"`
}

// PeetFrame is one frame.
type PeetFrame struct {
	Type      string        `json:"frame_type"`
	Stream    uint32        `json:"stream_id,omitempty"`
	Length    uint32        `json:"length"`
	Headers   []string      `json:"headers,omitempty"`
	Settings  []string      `json:"settings,omitempty"`
	Increment *uint32       `json:"increment,omitempty"`
	Flags     []string      `json:"flags,omitempty"`
	Priority  *PeetPriority `json:"priority,omitempty"`
}

// PeetPriority has 0 or 1 for exclusive.
type PeetPriority struct {
	Weight    int    `json:"weight"`
	DependsOn uint32 `json:"depends_on"`
	Exclusive int    `json:"exclusive"`
}

// PeetHTTP3 is the QUIC connection, its settings, and the current request's headers.
type PeetHTTP3 struct {
	UsedZeroRTT       bool               `json:"used_0rtt"`
	SupportsDatagrams bool               `json:"supports_datagrams"`
	Version           uint32             `json:"version"`
	Settings          []PeetHTTP3Setting `json:"settings"`
	Akamai            string             `json:"akamai_fingerprint"`
	AkamaiHash        string             `json:"akamai_fingerprint_hash"`
	Headers           []string           `json:"headers"`
}

// PeetHTTP3Setting is one entry of the SETTINGS frame.
type PeetHTTP3Setting struct {
	ID    uint64 `json:"id"`
	Name  string `json:"name"`
	Value uint64 `json:"value"`
}

func peetAll(c handshake) any {
	all := PeetAll{
		IP:          netip.AddrPortFrom(c.IP.Address, c.IP.Port),
		HTTPVersion: peetVersion(c.HTTP.Version),
		Method:      c.HTTP.Method,
		UserAgent:   c.HTTP.UserAgent,
		TLS:         peetTLS(c),
		Packet:      peetPacket(c),
	}
	lines := []string{}
	for _, header := range slices.Concat(c.PseudoHeaders, c.Headers) {
		lines = append(lines, header.Name+": "+header.Value)
	}
	switch {
	case c.HTTP2.HTTP2 != nil:
		all.HTTP2 = &PeetHTTP2{Frames: peetFrames(c.HTTP2.HTTP2, lines)}
		all.HTTP2.Akamai, all.HTTP2.AkamaiHash = akamai(c, "-")
	case c.QUIC.QUIC == nil:
		all.HTTP1 = &PeetHTTP1{lines}
	case c.HTTP3.HTTP3 != nil:
		all.HTTP3 = peetHTTP3(c, lines)
	}
	return all
}

func peetTLS(c handshake) PeetTLS {
	hello := c.TLS.ClientHello
	described := PeetTLS{
		PeetHashes:   peetHashes(c.TLS.TLS),
		Ciphers:      []string{},
		Extensions:   []PeetExtension{},
		HelloVersion: strconv.Itoa(int(hello.LegacyVersion.ID)),
	}
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		if clienthello.VersionName(version) == c.TLS.Version {
			described.NegotiatedVersion = strconv.Itoa(int(version))
		}
	}
	for _, cipher := range hello.Ciphers {
		described.Ciphers = append(described.Ciphers, nameOrNumber(cipher))
	}
	for _, extension := range hello.Extensions {
		described.Extensions = append(described.Extensions, peetExtension(hello, extension))
	}
	return described
}

func peetExtension(hello evidence.ClientHello, extension evidence.Extension) PeetExtension {
	described := PeetExtension{Name: nameAndNumber(extension.Named), Data: extension.Data}
	switch extension.ID {
	case evidence.SupportedVersions:
		described.Versions = peetNames(hello.SupportedVersions, nameOrNumber)
	case evidence.SupportedGroups:
		described.Groups = peetNames(hello.Groups, nameAndNumber)
	case evidence.SignatureAlgorithms:
		described.Signatures = peetNames(hello.SignatureAlgorithms, nameOrNumber)
	case evidence.ALPN:
		described.Protocols = hello.ALPN
	case evidence.KeyShare:
		for _, group := range hello.KeyShares {
			described.KeyShares = append(described.KeyShares, map[string]string{nameAndNumber(group): ""})
		}
	}
	return described
}

func peetNames(list []evidence.Named, name func(evidence.Named) string) (names []string) {
	for _, named := range list {
		names = append(names, name(named))
	}
	return names
}

func nameAndNumber(named evidence.Named) string {
	return unlessGREASE(named.ID, fmt.Sprintf("%s (%d)", named.Name, named.ID))
}

func nameOrNumber(named evidence.Named) string {
	return unlessGREASE(named.ID, strings.Replace(named.Name, "unknown", fmt.Sprintf("0x%04X", named.ID), 1))
}

func unlessGREASE(id uint16, name string) string {
	if clienthello.IsGREASE(id) {
		return fmt.Sprintf("TLS_GREASE (0x%04X)", id)
	}
	return name
}

var peetFlags = map[string]string{
	"END_STREAM":  "EndStream (0x1)",
	"END_HEADERS": "EndHeaders (0x4)",
	"PADDED":      "Padded (0x8)",
	"PRIORITY":    "Priority (0x20)",
}

// peetFrames gives the HEADERS frame the current request's lines, since the first one's values are not kept.
func peetFrames(h *evidence.HTTP2, lines []string) (frames []PeetFrame) {
	for i, f := range h.Frames {
		frame := PeetFrame{Type: f.Type, Stream: f.Stream, Length: f.Length, Increment: f.Increment}
		for _, flag := range f.Flags {
			frame.Flags = append(frame.Flags, cmp.Or(peetFlags[flag], flag))
		}
		if p := f.Priority; p != nil {
			exclusive := 0
			if p.Exclusive {
				exclusive = 1
			}
			frame.Priority = &PeetPriority{p.Weight, p.DependsOn, exclusive}
		}
		if f.Type == "HEADERS" {
			frame.Headers = lines
		}
		for _, setting := range h.Settings {
			if name := strings.Replace(setting.Name, "unknown", fmt.Sprint("UNKNOWN_SETTING_", setting.ID), 1); i == 0 {
				frame.Settings = append(frame.Settings, fmt.Sprintf("%s = %d", strings.TrimPrefix(name, "SETTINGS_"), setting.Value))
			}
		}
		frames = append(frames, frame)
	}
	return frames
}

func peetHTTP3(c handshake, lines []string) *PeetHTTP3 {
	const maxDatagramFrameSize = 0x20 // RFC 9221, section 3
	described := &PeetHTTP3{
		UsedZeroRTT: c.QUIC.ZeroRTTAccepted,
		SupportsDatagrams: slices.ContainsFunc(c.QUIC.Parameters, func(parameter evidence.QUICParameter) bool {
			return parameter.ID == maxDatagramFrameSize && parameter.Value != nil && *parameter.Value > 0
		}),
		Version:  c.QUIC.VersionNumber,
		Settings: []PeetHTTP3Setting{},
		Headers:  lines,
	}
	var pairs, initials []string
	for _, setting := range c.HTTP3.Settings {
		described.Settings = append(described.Settings, PeetHTTP3Setting{setting.ID, peetSettingName(setting), setting.Value})
		pairs = append(pairs, fmt.Sprintf("%d:%d", setting.ID, setting.Value))
	}
	for _, header := range c.PseudoHeaders {
		initials = append(initials, fmt.Sprintf("%.1s", strings.TrimPrefix(header.Name, ":")))
	}
	described.Akamai = strings.Join(pairs, ";") + "|" + strings.Join(initials, ",")
	described.AkamaiHash = clienthello.MD5(described.Akamai)
	return described
}

func peetSettingName(setting evidence.HTTP3Setting) string {
	switch setting.Name {
	case "GREASE":
		return setting.Name
	case "unknown":
		return fmt.Sprint("UNKNOWN_", setting.ID)
	default:
		return "SETTINGS_" + setting.Name
	}
}
