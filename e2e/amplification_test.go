//go:build linux

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/pion/stun/v3"
	"github.com/quic-go/quic-go"

	"dyetrace/internal/api"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/tracker"
)

// soakAmplification sends each kind of request from one address that never reacts, as the victim of a forged flood would
// not. It compares the bytes that come back with those that were sent, both with their IP and UDP headers.
func soakAmplification(t *testing.T, nodes int) {
	const flood = 10_000
	s := newSoak(t, nodes)
	query := func(name string, kind uint16) [][]byte {
		packet, err := new(dns.Msg).SetQuestion(name+".", kind).Pack()
		expect.NoError(t, err)
		return slices.Repeat([][]byte{packet}, flood)
	}
	const visits = 50
	var underTokens [][]byte
	visitor := s.crowd.overTCP(crowdAddress(0).V4)
	defer visitor.CloseIdleConnections()
	var plan api.Plan
	for range visits {
		expect.NoError(t, askOnce(visitor, http.MethodPost, "/api/v1/visits", &plan))
		underTokens = append(underTokens, query(plan.DNSNames[0], dns.TypeTXT)[:flood/visits]...)
	}
	expect.NoError(t, askOnce(visitor, http.MethodPost, "/api/v1/visits", &plan))
	binding := slices.Repeat([][]byte{stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw}, flood)

	for i, kind := range []struct {
		name     string
		port     uint16
		requests [][]byte
		most     float64 // the factor in a flood
	}{
		{"STUN in a visitor's name", 3478, binding, 0.6},
		{"STUN", 3478, binding, 0.05},
		{"tracker", 3478, slices.Repeat([][]byte{tracker.ConnectRequest(1)}, flood), 0.05},
		{"DNS", 53, query(simnet.Domain, dns.TypeNS), 0.2},
		{"DNS with a live token", 53, query(plan.DNSNames[0], dns.TypeTXT), 0.2},
		{"DNS with many live tokens", 53, underTokens, 1.6},
		{"DNS for the step before a token", 53, query("dns."+simnet.Domain, dns.TypeA), 1.1},
		{"QUIC", 443, firstInitials(t, flood/5), 0.3},
	} {
		single := s.crowd.reflect(t, crowdAddress(50+i).V4, kind.port, kind.requests[:1])
		factor := s.crowd.reflect(t, crowdAddress(i).V4, kind.port, kind.requests)
		t.Logf("%s: %.2f for one request, and %.3f for %d in 2 s", kind.name, single, factor, len(kind.requests))
		expect.Equal(t, fmt.Sprint(kind.name, " is answered, by under four times its size"), single > 0 && single < 4, true)
		expect.Equal(t, fmt.Sprint("a flood of ", kind.name, " stays under ", kind.most), factor < kind.most, true)
	}
}

// reflect sends the requests within two seconds, and returns the factor once no more replies come.
func (c *crowd) reflect(t *testing.T, from netip.Addr, port uint16, requests [][]byte) float64 {
	const headers, over = 28, 2 * time.Second
	quiet := time.Second
	if port == 443 {
		quiet = 5 * time.Second // QUIC repeats its answer
	}
	conn, err := c.dial("udp", from, port)
	expect.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_ = conn.(*net.UDPConn).SetReadBuffer(4 << 20)
	received := make(chan int)
	go func() {
		bytes, reply := 0, make([]byte, 2048)
		for size, err := conn.Read(reply); err == nil; size, err = conn.Read(reply) {
			bytes += headers + size
		}
		received <- bytes
	}()
	sent, began := 0, time.Now()
	for i, request := range requests {
		time.Sleep(time.Until(began.Add(over * time.Duration(i) / time.Duration(len(requests)))))
		_, err := conn.Write(request)
		expect.NoError(t, err)
		sent += headers + len(request)
	}
	_ = conn.SetReadDeadline(time.Now().Add(quiet))
	return float64(<-received) / float64(sent)
}

// recorder is a socket that hands over what is written to it, and sends nothing.
type recorder struct {
	net.PacketConn
	written chan []byte
}

func (r recorder) WriteTo(datagram []byte, _ net.Addr) (int, error) {
	select {
	case r.written <- slices.Clone(datagram):
	default:
	}
	return len(datagram), nil
}

// firstInitials returns the datagrams with which so many QUIC connections would begin.
func firstInitials(t *testing.T, count int) (initials [][]byte) {
	for range count {
		unused, err := net.ListenUDP("udp", nil)
		expect.NoError(t, err)
		socket := recorder{unused, make(chan []byte, 1)}
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = quic.Dial(ctx, socket, net.UDPAddrFromAddrPort(serverFor(crowd4.Addr(), 443)), crowdTLS("h3"), nil)
			_ = unused.Close()
		}()
		initials = append(initials, <-socket.written)
		cancel()
	}
	return initials
}
