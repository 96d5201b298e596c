package fingerprint

import (
	"errors"
	"slices"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

func TestCapturedClients(t *testing.T) {
	for name, c := range wiretest.TCPCaptures(t) {
		input := slices.Concat(c.ClientHello.Records, []byte("and more"))
		hello, err := ParseClientHello(input)
		expect.NoError(t, err)
		clear(input)
		expect.Equal(t, name, []string{hello.JA3Hash(), hello.JA4()}, []string{c.ClientHello.Tshark.JA3, c.ClientHello.Expected.JA4})

		syn, err := ParseSYN(c.SYN.Hex)
		expect.NoError(t, err)
		expect.Equal(t, name, []any{syn.Canonical(), syn.TTL, syn.MSS}, []any{c.SYN.Expected.Canonical, c.SYN.Tshark.TTL, c.SYN.Tshark.MSS})

		if c.H2 != nil {
			opening, err := ParseHTTP2(c.H2.Hex)
			expect.NoError(t, err)
			expect.Equal(t, name, opening.Akamai(), c.H2.Expected.Akamai)
			expect.Equal(t, name, slices.Concat(opening.PseudoHeaders, opening.Headers), c.H2.Tshark.HeaderNames)
		}
	}
	for name, c := range wiretest.QUICCaptures(t) {
		hello, err := ParseClientHello(c.ClientHello)
		expect.NoError(t, err)
		expect.Equal(t, name, hello.JA4(), c.Expected.JA4)
	}
}

func TestIncompleteInputIsToldFromWrongInput(t *testing.T) {
	c := wiretest.TCPCaptures(t)["curl/ipv4"]
	for _, whole := range [][]byte{c.ClientHello.Records, c.ClientHello.Records[5:]} {
		for length := range len(whole) {
			_, err := ParseClientHello(whole[:length])
			expect.Equal(t, "a part of a hello is incomplete", errors.Is(err, ErrIncomplete), true)
		}
	}
	_, err := ParseHTTP2(c.H2.Hex[:40])
	expect.Equal(t, "a part of an opening is incomplete", errors.Is(err, ErrIncomplete), true)

	wrong := []byte("GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
	_, helloErr := ParseClientHello(wrong)
	_, http2Err := ParseHTTP2(wrong)
	_, synErr := ParseSYN(wrong)
	for _, err := range []error{helloErr, http2Err, synErr} {
		expect.Equal(t, "HTTP/1 is refused", err != nil && !errors.Is(err, ErrIncomplete), true)
	}
}
