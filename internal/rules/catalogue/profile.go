// Package catalogue holds the profiles of known clients, and finds those that a connection resembles.
package catalogue

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"dyetrace/internal/api/evidence"
)

// GREASE stands in a profile for any of the values that a client draws by chance.
const GREASE = 0x0a0a

// Profile is how one release of a client opened a connection.
type Profile struct {
	ID string `toml:"id"`
	// Name is shared by all releases of a client. Chrome and Edge go by "Chromium", since nothing here tells them apart.
	Name string `toml:"name"`
	// Release says which one this is, for people.
	Release string `toml:"release"`
	Library string `toml:"library"`
	// Engine is set for a browser, and EngineVersion for Chromium and Firefox.
	Engine        string `toml:"engine,omitempty"`
	EngineVersion int    `toml:"engine_version,omitempty"`
	// Agent is a part of the client's own User-Agent, if its engine does not say enough.
	Agent string `toml:"agent,omitempty"`
	// Date is when the values were recorded, or were taken from Source.
	Date   string `toml:"date"`
	Source string `toml:"source"`

	TLS   Hello  `toml:"tls"`
	HTTP2 *HTTP2 `toml:"http2,omitempty"`
	// Headers are the names of a request's headers, in order. A browser's are those of a page that it loads.
	Headers []string `toml:"headers,omitempty"`
}

// Hello has a ClientHello's lists in the order sent. A list that the source does not give is left out.
type Hello struct {
	OverQUIC            bool     `toml:"over_quic,omitempty"`
	Ciphers             []uint16 `toml:"ciphers"`
	Extensions          []uint16 `toml:"extensions"`
	Groups              []uint16 `toml:"groups"`
	SignatureAlgorithms []uint16 `toml:"signature_algorithms"`
	Versions            []uint16 `toml:"versions,omitempty"`
	KeyShares           []uint16 `toml:"key_shares,omitempty"`
	PointFormats        []uint16 `toml:"point_formats,omitempty"`
	ALPN                []string `toml:"alpn,omitempty"`
	// Data has the content of some extensions in hexadecimal, by their numbers.
	Data map[string]string `toml:"data,inline,omitempty"`
}

// HTTP2 is the start of a connection.
type HTTP2 struct {
	// Settings are pairs of an id and a value.
	Settings      [][2]uint32 `toml:"settings"`
	Window        uint32      `toml:"window"`
	PseudoHeaders []string    `toml:"pseudo_headers"`
}

// File is the form of the two files of profiles.
type File struct {
	Profiles []Profile `toml:"profile"`
}

var (
	//go:embed recorded.toml
	recorded string
	//go:embed published.toml
	published string
)

// All returns every profile. The caller must not change them.
var All = sync.OnceValue(func() []Profile {
	var file File
	if err := toml.NewDecoder(strings.NewReader(recorded + "\n" + published)).DisallowUnknownFields().Decode(&file); err != nil {
		panic(fmt.Sprint("the catalogue of clients: ", err))
	}
	return file.Profiles
})

// Find returns the profile with an id.
func Find(id string) (profile Profile, found bool) {
	at := slices.IndexFunc(All(), func(p Profile) bool { return p.ID == id })
	if at < 0 {
		return Profile{}, false
	}
	return All()[at], true
}

// Describe returns what a profile keeps of a connection that has TLS.
func Describe(c evidence.Connection) Profile {
	return Profile{TLS: describeHello(c.TLS.TLS), HTTP2: describeHTTP2(c.HTTP2.HTTP2), Headers: headerNames(c)}
}

func describeHello(tls *evidence.TLS) Hello {
	sent := tls.ClientHello
	hello := Hello{
		OverQUIC:            strings.HasPrefix(tls.JA4, "q"),
		Ciphers:             numbers(sent.Ciphers),
		Groups:              numbers(sent.Groups),
		SignatureAlgorithms: numbers(sent.SignatureAlgorithms),
		Versions:            numbers(sent.SupportedVersions),
		KeyShares:           numbers(sent.KeyShares),
		PointFormats:        numbers(sent.PointFormats),
		ALPN:                sent.ALPN,
		Data:                map[string]string{},
	}
	for _, extension := range sent.Extensions {
		hello.Extensions = append(hello.Extensions, number(extension.Named))
		if extension.Data != "" {
			hello.Data[strconv.Itoa(int(extension.ID))] = extension.Data
		}
	}
	return hello
}

func describeHTTP2(sent *evidence.HTTP2) *HTTP2 {
	if sent == nil {
		return nil
	}
	opening := &HTTP2{PseudoHeaders: sent.PseudoHeaderOrder}
	for _, setting := range sent.Settings {
		opening.Settings = append(opening.Settings, [2]uint32{uint32(setting.ID), setting.Value})
	}
	update := slices.IndexFunc(sent.Frames, func(f evidence.HTTP2Frame) bool { return f.Stream == 0 && f.Increment != nil })
	if update >= 0 {
		opening.Window = *sent.Frames[update].Increment
	}
	return opening
}

func headerNames(c evidence.Connection) (names []string) {
	for _, header := range c.Headers {
		names = append(names, header.Name)
	}
	return names
}

func number(named evidence.Named) uint16 {
	if named.IsGREASE() {
		return GREASE
	}
	return named.ID
}

func numbers(list []evidence.Named) (ids []uint16) {
	for _, named := range list {
		ids = append(ids, number(named))
	}
	return ids
}

// Connection returns the profile as far as it can be put as evidence: with numbers, and without names or hashes.
func (p Profile) Connection() (c evidence.Connection) {
	const tls12 = 0x0303
	hello := evidence.ClientHello{
		LegacyVersion:       evidence.Named{ID: tls12},
		Ciphers:             unnamed(p.TLS.Ciphers),
		Groups:              unnamed(p.TLS.Groups),
		SignatureAlgorithms: unnamed(p.TLS.SignatureAlgorithms),
		SupportedVersions:   unnamed(p.TLS.Versions),
		KeyShares:           unnamed(p.TLS.KeyShares),
		PointFormats:        unnamed(p.TLS.PointFormats),
		ALPN:                p.TLS.ALPN,
	}
	for _, named := range unnamed(p.TLS.Extensions) {
		hello.Extensions = append(hello.Extensions, evidence.Extension{Named: named, Data: p.TLS.Data[strconv.Itoa(int(named.ID))]})
	}
	c.TLS.TLS = &evidence.TLS{ClientHello: hello}
	for _, name := range p.Headers {
		c.Headers = append(c.Headers, evidence.Header{Name: name})
	}
	switch {
	case p.HTTP2 != nil:
		c.HTTP.Version = "HTTP/2.0"
		c.HTTP2.HTTP2 = p.HTTP2.evidence(p.Headers)
	case p.Headers != nil:
		c.HTTP.Version = "HTTP/1.1"
		c.HTTP2.Code = evidence.NotUsed
	}
	return c
}

func (h *HTTP2) evidence(headers []string) *evidence.HTTP2 {
	opening := &evidence.HTTP2{PseudoHeaderOrder: h.PseudoHeaders, HeaderOrder: headers, FramesTruncated: true}
	for _, setting := range h.Settings {
		opening.Settings = append(opening.Settings, evidence.HTTP2Setting{Named: evidence.Named{ID: uint16(setting[0])}, Value: setting[1]})
	}
	if h.Window > 0 {
		opening.Frames = []evidence.HTTP2Frame{{Increment: new(h.Window)}}
	}
	return opening
}

func unnamed(ids []uint16) (list []evidence.Named) {
	for _, id := range ids {
		list = append(list, evidence.Named{ID: id})
	}
	return list
}
