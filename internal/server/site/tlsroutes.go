package site

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
)

// The routes of tls.peet.ws and tls.browserleaks.com, under their names and in their shapes.

// PeetHashes is the part that /api/clean and /api/all share.
type PeetHashes struct {
	JA3     string `json:"ja3"`
	JA3Hash string `json:"ja3_hash"`
	JA4     string `json:"ja4"`
	JA4Raw  string `json:"ja4_r"`
}

// PeetClean is the answer at /api/clean.
type PeetClean struct {
	PeetHashes
	Akamai      string `json:"akamai"`
	AkamaiHash  string `json:"akamai_hash"`
	HTTPVersion string `json:"http_version"`
}

// PeetAll is the answer at /api/all.
type PeetAll struct {
	IP          netip.AddrPort `json:"ip"`
	HTTPVersion string         `json:"http_version"`
	Method      string         `json:"method"`
	UserAgent   string         `json:"user_agent"`
	TLS         PeetTLS        `json:"tls"`
	HTTP2       *PeetHTTP2     `json:"http2,omitempty"`
	HTTP1       *PeetHTTP1     `json:"http1,omitempty"`
}

// PeetTLS names what the hello offered.
type PeetTLS struct {
	PeetHashes
	Ciphers    []string        `json:"ciphers"`
	Extensions []PeetExtension `json:"extensions"`
}

// PeetExtension has its number in its name.
type PeetExtension struct {
	Name string `json:"name"`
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

// TLSSummary is the answer at /tls/json.
type TLSSummary struct {
	UserAgent      string `json:"user_agent"`
	JA3Hash        string `json:"ja3_hash"`
	JA3            string `json:"ja3_text"`
	JA3NHash       string `json:"ja3n_hash"`
	JA3N           string `json:"ja3n_text"`
	JA4            string `json:"ja4"`
	JA4Raw         string `json:"ja4_r"`
	JA4Original    string `json:"ja4_o"`
	JA4RawOriginal string `json:"ja4_ro"`
	AkamaiHash     string `json:"akamai_hash"`
	Akamai         string `json:"akamai_text"`
}

func describing(describe func(evidence.Connection) any) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		c := observe.From(r).Connection()
		if c.TLS.TLS == nil {
			return problem.New(http.StatusBadRequest, "This route describes a TLS handshake. %s", c.TLS.Reason)
		}
		return routing.WriteJSON(w, http.StatusOK, describe(c))
	}
}

// clean is the route that scripts ask most, so it takes the short cut where there is one.
func clean(w http.ResponseWriter, r *http.Request) error {
	if hashes := observe.From(r).Hashes; hashes != nil && hashes() != nil {
		h := hashes()
		return routing.WriteJSON(w, http.StatusOK,
			PeetClean{PeetHashes{h.JA3, h.JA3Hash, h.JA4, h.JA4Raw}, cmp.Or(h.Akamai, "-"), cmp.Or(h.AkamaiHash, "-"), peetVersion(r.Proto)})
	}
	return describing(peetClean)(w, r)
}

func akamai(c evidence.Connection, none string) (text, hash string) {
	if c.HTTP2.HTTP2 == nil {
		return none, none
	}
	return c.HTTP2.Akamai, clienthello.MD5(c.HTTP2.Akamai)
}

func peetHashes(t *evidence.TLS) PeetHashes { return PeetHashes{t.JA3, t.JA3Hash, t.JA4, t.JA4Raw} }

var peetVersions = map[string]string{"HTTP/2.0": "h2", "HTTP/3.0": "h3"}

func peetVersion(version string) string { return cmp.Or(peetVersions[version], version) }

func peetClean(c evidence.Connection) any {
	text, hash := akamai(c, "-")
	return PeetClean{peetHashes(c.TLS.TLS), text, hash, peetVersion(c.HTTP.Version)}
}

func tlsSummary(c evidence.Connection) any {
	t := c.TLS.TLS
	text, hash := akamai(c, "")
	return TLSSummary{c.HTTP.UserAgent, t.JA3Hash, t.JA3, t.JA3NHash, t.JA3N, t.JA4, t.JA4Raw, t.JA4Original, t.JA4RawOriginal, hash, text}
}

func peetAll(c evidence.Connection) any {
	all := PeetAll{
		IP:          netip.AddrPortFrom(c.IP.Address, c.IP.Port),
		HTTPVersion: peetVersion(c.HTTP.Version),
		Method:      c.HTTP.Method,
		UserAgent:   c.HTTP.UserAgent,
		TLS:         PeetTLS{peetHashes(c.TLS.TLS), []string{}, []PeetExtension{}},
	}
	name := func(n evidence.Named, otherwise string) string {
		if clienthello.IsGREASE(n.ID) {
			return fmt.Sprintf("TLS_GREASE (0x%04X)", n.ID)
		}
		return otherwise
	}
	for _, cipher := range c.TLS.ClientHello.Ciphers {
		all.TLS.Ciphers = append(all.TLS.Ciphers, name(cipher, strings.Replace(cipher.Name, "unknown", fmt.Sprintf("0x%04X", cipher.ID), 1)))
	}
	for _, e := range c.TLS.ClientHello.Extensions {
		all.TLS.Extensions = append(all.TLS.Extensions, PeetExtension{name(e.Named, fmt.Sprintf("%s (%d)", e.Name, e.ID))})
	}
	lines := []string{}
	for _, header := range slices.Concat(c.PseudoHeaders, c.Headers) {
		lines = append(lines, header.Name+": "+header.Value)
	}
	if c.HTTP2.HTTP2 != nil {
		all.HTTP2 = &PeetHTTP2{Frames: peetFrames(c.HTTP2.HTTP2, lines)}
		all.HTTP2.Akamai, all.HTTP2.AkamaiHash = akamai(c, "-")
	} else if c.QUIC.QUIC == nil {
		all.HTTP1 = &PeetHTTP1{lines}
	}
	return all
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
