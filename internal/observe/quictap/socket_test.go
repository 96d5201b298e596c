package quictap

import (
	"net/netip"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/wire/quic"
	"dyetrace/internal/wire/wiretest"
)

func TestFlightsAreKeptApartAndBounded(t *testing.T) {
	capture := wiretest.QUICCaptures(t)["firefox/quic"]
	packet, _, err := quic.ParseInitial(capture.Datagrams[0])
	expect.NoError(t, err)
	from := func(port int) netip.AddrPort { return netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port)) }
	var f flights
	hello := func(port int) []byte {
		message, _ := f.hello(flightKey{from(port), string(packet.DestinationID)})
		return message
	}

	f.add(from(1), capture.Datagrams[0])
	f.add(from(2), capture.Datagrams[1])
	expect.Equal(t, "with the second half from another source", hello(1), nil)
	for port := 3; port < generationSize+3; port++ {
		f.add(from(port), capture.Datagrams[0])
	}
	f.add(from(1), capture.Datagrams[1])
	expect.Equal(t, "across a change of generation", hello(1), capture.ClientHello)

	for port := range 4 * generationSize {
		f.add(from(10000+port), capture.Datagrams[0])
	}
	if held := len(f.current.byID) + len(f.previous.byID); held > 2*generationSize || hello(1) != nil {
		t.Errorf("%d flights are held after a flood", held)
	}
}
