//go:build linux

package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"

	"github.com/miekg/dns"
	"github.com/quic-go/quic-go/http3"

	"dyetrace/fingerprint/fphttp"
	"dyetrace/internal/server/httptap"
)

type bareKind string

const (
	plain bareKind = "plain"
	// guarded also has time limits and security headers like dyetrace's, which shows what those cost.
	guarded bareKind = "guarded"
	// withLibrary is served by fphttp, and its handler asks for every fingerprint.
	withLibrary bareKind = "library"
)

// serveBare answers /N with N bytes over TCP and QUIC, every query with one address, and a STUN request with itself.
func serveBare(at server, certificate, key string, kind bareKind) error {
	pair, pairErr := tls.LoadX509KeyPair(certificate, key)
	var overTCP net.ListenConfig
	overTCP.SetMultipathTCP(false) // as dyetrace's is
	listener, listenErr := overTCP.Listen(context.Background(), "tcp", at.https)
	quicSocket, quicErr := net.ListenPacket("udp", at.https)
	dnsSocket, dnsErr := net.ListenPacket("udp", at.dns)
	stunSocket, stunErr := net.ListenPacket("udp", at.stun)
	if err := errors.Join(pairErr, listenErr, quicErr, dnsErr, stunErr); err != nil {
		return err
	}
	body, headers := make([]byte, 1<<16), http.Header{"Content-Type": {"application/json"}}
	server := http.Server{
		// Neither side issues tickets, which would cost the bare one for nothing.
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			connection, found := fphttp.FromRequest(r)
			if found && (connection.ClientHello.JA3Hash() == "" || connection.ClientHello.JA4() == "" || connection.HTTP2.Akamai() == "") {
				panic("no fingerprints")
			}
			size, _ := strconv.Atoi(r.URL.Path[1:])
			maps.Copy(w.Header(), headers)
			_, _ = w.Write(body[:size])
		}),
	}
	if kind == guarded {
		limits := httptap.DefaultTimeouts
		server.ReadHeaderTimeout = limits.Handshake
		server.ReadTimeout = limits.Exchange
		server.WriteTimeout = limits.Exchange
		server.IdleTimeout = limits.Idle
		server.HTTP2 = &http.HTTP2Config{WriteByteTimeout: limits.Exchange}
		maps.Copy(headers, http.Header{
			"Cache-Control": {"no-store"}, "Content-Security-Policy": {"default-src 'none'; frame-ancestors 'none'"},
			"Referrer-Policy": {"no-referrer"}, "X-Content-Type-Options": {"nosniff"}, "X-Frame-Options": {"DENY"},
		})
	}
	overQUIC := http3.Server{TLSConfig: server.TLSConfig.Clone(), Handler: server.Handler}

	failed := make(chan error)
	if kind == withLibrary {
		go func() { failed <- fphttp.Serve(&server, listener, nil) }()
	} else {
		go func() { failed <- server.ServeTLS(listener, "", "") }()
	}
	go func() { failed <- overQUIC.Serve(quicSocket) }()
	go func() { failed <- dns.ActivateAndServe(nil, dnsSocket, dns.HandlerFunc(answerWithAnAddress)) }()
	go func() { failed <- echo(stunSocket) }()
	fmt.Println("https://")
	return <-failed
}

func answerWithAnAddress(w dns.ResponseWriter, request *dns.Msg) {
	reply := new(dns.Msg).SetReply(request)
	header := dns.RR_Header{Name: request.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
	reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(203, 0, 113, 10)}}
	_ = w.WriteMsg(reply)
}

func echo(socket net.PacketConn) error {
	packet := make([]byte, 1500)
	for {
		n, source, err := socket.ReadFrom(packet)
		if err != nil {
			return err
		}
		_, _ = socket.WriteTo(packet[:n], source)
	}
}
