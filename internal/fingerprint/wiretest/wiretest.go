// Package wiretest gives tests the project's captures of real clients.
//
// In each capture the hex fields are what reached the server, Tshark is tshark's
// decoding of a separate capture, and Expected comes from an independent
// implementation of the fingerprint formats.
package wiretest

import (
	"embed"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed testdata/*.json
var captures embed.FS

// Hex is bytes that JSON spells in hexadecimal.
type Hex []byte

// UnmarshalText decodes the hexadecimal.
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.DecodeString(string(text))
	return err
}

// Expected holds the fingerprints that apply to one message.
type Expected struct {
	Canonical, Hash, Akamai, JA3, JA4 string

	JA3Hash  string `json:"ja3_hash"`
	JA3NHash string `json:"ja3n_hash"`
	JA4Raw   string `json:"ja4_r"`
}

// Hello is tshark's decoding of a ClientHello.
type Hello struct {
	JA3                         string
	Ciphers, Extensions, Groups []uint16
	ALPN, SNI                   []string

	LegacyVersion       uint16   `json:"legacy_version"`
	SupportedVersions   []uint16 `json:"supported_versions"`
	PointFormats        []uint16 `json:"point_formats"`
	KeyShareGroups      []uint16 `json:"key_share_groups"`
	SignatureAlgorithms []uint16 `json:"signature_algorithms"`
}

// Frame is tshark's decoding of an HTTP/2 frame.
type Frame struct {
	Type, Flags               uint8
	Stream, Length, Increment uint32
	Settings                  [][2]uint32
	Priority                  *struct {
		DependsOn uint32 `json:"depends_on"`
		Weight    uint8  `json:"weight_wire"`
		Exclusive bool
	}
}

// HTTP is the plaintext start of an HTTP/1.1 or HTTP/2 connection.
type HTTP struct {
	Hex    Hex
	Tshark struct {
		Frames      []Frame
		HeaderNames []string `json:"header_names"`
	}
	Expected Expected
}

// TCP is one client's connection over one address family.
type TCP struct {
	SYN struct {
		Hex    Hex
		Tshark struct {
			Window, MSS, TTL int
			WindowScale      int   `json:"window_scale"`
			OptionKinds      []int `json:"option_kinds"`
			DF               bool
		}
		Expected Expected
	}
	ClientHello struct {
		Records  Hex `json:"records_hex"`
		Tshark   Hello
		Expected Expected
	} `json:"client_hello"`
	H2, HTTP1 *HTTP
}

// QUIC is one client's HTTP/3 or WebTransport connection.
type QUIC struct {
	Datagrams   []Hex `json:"initial_datagrams_hex"`
	ClientHello Hex   `json:"client_hello_hex"`
	Tshark      struct {
		Hello
		Version    uint32
		DCIDLen    int `json:"dcid_len"`
		SCIDLen    int `json:"scid_len"`
		Parameters []struct {
			ID  uint64
			Hex Hex
		} `json:"transport_parameters"`
	}
	Settings struct {
		Payload  Hex `json:"payload_hex"`
		Tshark   [][2]uint64
		Expected Expected
	} `json:"h3_settings"`
	Headers struct {
		QPACK Hex `json:"qpack_hex"`
		Names []string
	} `json:"h3_headers"`
	Expected Expected
}

// TCPCaptures returns every TCP capture, under names such as "curl/ipv6".
func TCPCaptures(tb testing.TB) map[string]TCP { return load[TCP](tb, "ipv4", "ipv6") }

// QUICCaptures returns every QUIC capture, under names such as "firefox/quic".
func QUICCaptures(tb testing.TB) map[string]QUIC { return load[QUIC](tb, "quic", "quic_webtransport") }

func load[T any](tb testing.TB, keys ...string) map[string]T {
	tb.Helper()
	files, err := captures.ReadDir("testdata")
	check(tb, err)
	all := map[string]T{}
	for _, file := range files {
		data, err := captures.ReadFile("testdata/" + file.Name())
		check(tb, err)
		var parts map[string]json.RawMessage
		check(tb, json.Unmarshal(data, &parts))
		for _, key := range keys {
			if part, ok := parts[key]; ok {
				var capture T
				check(tb, json.Unmarshal(part, &capture))
				all[strings.TrimSuffix(file.Name(), ".json")+"/"+key] = capture
			}
		}
	}
	if len(all) == 0 {
		tb.Fatalf("no capture has any of %v", keys)
	}
	return all
}

// Published reads one of the vectors that FoxIO publishes with JA4. They are not
// ours to ship, so the test is skipped unless they lie beside the checkout, in
// shared/vectors/published.
func Published(tb testing.TB, name string) []byte {
	tb.Helper()
	module, err := exec.Command("go", "env", "GOMOD").Output()
	check(tb, err)
	checkout := filepath.Dir(strings.TrimSpace(string(module)))
	data, err := os.ReadFile(filepath.Join(checkout, "..", "shared", "vectors", "published", name))
	if os.IsNotExist(err) {
		tb.Skipf("the published vector %s is absent", name)
	}
	check(tb, err)
	return data
}

// Bytes decodes hexadecimal, in which spaces are allowed.
func Bytes(tb testing.TB, text string) []byte {
	tb.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	check(tb, err)
	return data
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Pieces cuts data at random places, into parts of at most longest bytes.
func Pieces(random *rand.Rand, data []byte, longest int) (pieces [][]byte) {
	for len(data) > 0 {
		n := min(len(data), 1+random.IntN(longest))
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return pieces
}
