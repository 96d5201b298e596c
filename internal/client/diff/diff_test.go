package diff

import (
	"slices"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/wiretest"
)

func captured(t *testing.T, name string) evidence.Connection {
	c := wiretest.TCPCaptures(t)[name]
	var hello clienthello.Assembler
	hello.Feed(c.ClientHello.Records)
	message, err := hello.Message()
	expect.NoError(t, err)
	return evidence.Connection{
		Fingerprints: evidence.Fingerprints{TCP: evidence.FromSYN(c.SYN.Hex), TLS: evidence.FromClientHello(message, evidence.Negotiated{})},
	}
}

func fieldsOf(result Result) (names []string) {
	for _, d := range result.Differences {
		names = append(names, d.Field)
	}
	return names
}

func TestOneClientDiffersOnlyByItsNetwork(t *testing.T) {
	a, b := captured(t, "chromium/ipv4"), captured(t, "chromium/ipv6")
	// The second went to an address, and so has no server name.
	b.TLS.ClientHello.Extensions = append(b.TLS.ClientHello.Extensions, evidence.Extension{Named: evidence.Named{Name: "server_name"}})
	expect.Equal(t, "it shuffles", a.TLS.JA3 != b.TLS.JA3, true)
	expect.Equal(t, "fields", fieldsOf(Fingerprints(a, b, Options{})), []string{"tcp.window", "tcp.mss", "tcp.dont_fragment"})
	expect.Equal(t, "with those ignored", fieldsOf(Fingerprints(a, b, Options{Ignore: []string{"tcp"}})), nil)
}

func TestEachChangeIsNamed(t *testing.T) {
	a, b := captured(t, "chromium/ipv4"), captured(t, "chromium/ipv4")
	hello := &b.TLS.ClientHello
	slices.Reverse(hello.Ciphers)
	hello.Groups, hello.ALPN = append(hello.Groups, evidence.Named{ID: 30, Name: "x448"}), append(hello.ALPN, "0xfafa")
	a.HTTP2.Availability, b.HTTP2.HTTP2, b.TCP = evidence.ProtocolNotUsed("HTTP/2"), &evidence.HTTP2{}, evidence.TCPSection{}
	a.HTTP.Version, a.Headers, b.HTTP.Version, b.Headers = "HTTP/1.1", []evidence.Header{
		{Name: "Host"},
	}, "HTTP/1.1", []evidence.Header{
		{Name: "host"},
	}
	result := Fingerprints(a, b, Options{})
	expect.Equal(t, "fields", fieldsOf(result), []string{"tls.ciphers", "tls.groups", "http2", "http1.header_order"})
	expect.Equal(t, "added", result.Differences[1].Added, []string{"x448 (30)"})
	expect.Equal(t, "not compared", result.NotCompared, []string{"tcp"})
}

func TestOnlyNumbersAreCompared(t *testing.T) {
	a, b := captured(t, "firefox/ipv4"), captured(t, "firefox/ipv4")
	b.TLS.ClientHello.Ciphers[0].Name = "unknown"
	b.TLS.ClientHello.Groups[0].Name = "as an older release called it"
	expect.Equal(t, "fields", fieldsOf(Fingerprints(a, b, Options{Strict: true})), nil)
}

func TestAFileWithoutTheExtensionsContentIsNoDifference(t *testing.T) {
	a, older := captured(t, "chromium/ipv4"), captured(t, "chromium/ipv4")
	for i := range older.TLS.ClientHello.Extensions {
		older.TLS.ClientHello.Extensions[i].Data = ""
	}
	result := Fingerprints(a, older, Options{})
	expect.Equal(t, "fields", fieldsOf(result), nil)
	expect.Equal(t, "not compared", result.NotCompared, []string{"tls.cert_compression", "tls.alps", "tls.psk_modes", "tls.status_request"})
}

func TestStrictSeesTheOrderOfQUICParameters(t *testing.T) {
	var a, b evidence.Connection
	hello := wiretest.QUICCaptures(t)["chromium/quic"].ClientHello
	a.TLS, a.QUIC = evidence.FromQUICHello(hello, evidence.QUICFlight{}, evidence.Negotiated{})
	b.TLS, b.QUIC = evidence.FromQUICHello(hello, evidence.QUICFlight{}, evidence.Negotiated{})
	expect.Equal(t, "the same", fieldsOf(Fingerprints(a, b, Options{Strict: true})), nil)
	slices.Reverse(b.QUIC.Parameters)
	expect.Equal(t, "not strict", fieldsOf(Fingerprints(a, b, Options{})), nil)
	expect.Equal(t, "strict", fieldsOf(Fingerprints(a, b, Options{Strict: true})), []string{"quic.parameter_order"})
}

func FuzzPeet(f *testing.F) {
	f.Add([]byte(`{"tls": {"ja3": "771,4865,27-34-43-17613,29,0", "ciphers": ["TLS_GREASE (0x1a1a)", "a"], "extensions": [
		{"name": "a (27)", "algorithms": ["zstd (3)"]}, {"name": "b (34)", "data": "00020403"}, {"name": "c (45)", "data": "0101"},
		{"name": "d (51)", "shared_keys": [{"X25519 (29)": ""}]}, {"name": "e (17613)", "protocols": ["h2"]}]},
		"http2": {"akamai_fingerprint": "1:2;3:4|5", "sent_frames": [{"headers": [":path: /", "a: b"], "priority": {"weight": 1}}]}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		if c, err := readPeet(content); err == nil {
			expect.Equal(t, "its differences from itself", fieldsOf(Fingerprints(c, c, Options{Strict: true})), nil)
		}
	})
}
