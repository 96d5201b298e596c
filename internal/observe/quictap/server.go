// Package quictap serves HTTP/3 with an unforked quic-go, keeping what that hides:
// the ClientHello with its transport parameters, the SETTINGS and the order of headers.
//
// It accepts a WebTransport session's CONNECT like any request, and offers no
// streams or datagrams within the session.
package quictap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/qlogwriter"
	"golang.org/x/net/ipv4"
	"golang.org/x/time/rate"

	"dyetrace/internal/wire"
	"dyetrace/internal/wire/h3"
)

const (
	// handshakeTimeout also bounds the wait for SETTINGS and for a request's headers.
	handshakeTimeout = 10 * time.Second
	// idleTimeout is short so that a browser's next test makes a new connection, over
	// the path that it has then.
	idleTimeout = 5 * time.Second
	// quietTimeout ends a connection that keeps itself alive and asks for nothing.
	quietTimeout = 60 * time.Second

	// Beyond this rate a client must prove its address with a Retry, so that forged
	// Initials cost no handshake.
	unprovenPerSecond = 200
)

// Server serves one handler on one UDP socket.
type Server struct {
	flights   *flights
	socket    *net.UDPConn
	transport *quic.Transport
	listener  *quic.Listener
	http3     *http3.Server
}

type connKey struct{}

// NewServer takes over a socket. Its handler can call observe.From.
func NewServer(udp *net.UDPConn, handler http.Handler, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) (*Server, error) {
	s := &Server{flights: new(flights), socket: udp}
	unproven := rate.NewLimiter(unprovenPerSecond, unprovenPerSecond)
	s.transport = &quic.Transport{
		Conn:                &socket{UDPConn: udp, batch: ipv4.NewPacketConn(udp), flights: s.flights},
		VerifySourceAddress: func(net.Addr) bool { return !unproven.Allow() },
		ConnContext: func(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
			return context.WithValue(ctx, connKey{}, newConn(addrPort(client.RemoteAddr))), nil
		},
	}
	s.http3 = &http3.Server{
		Handler:            observing(handler),
		MaxHeaderBytes:     wire.MaxHeaderBytes,
		IdleTimeout:        quietTimeout,
		EnableDatagrams:    true, // browsers open no WebTransport session without these two
		AdditionalSettings: map[uint64]uint64{h3.SettingWebTransport: 1},
		Logger:             slog.New(slog.DiscardHandler), // its lines hold visit ids
	}

	var err error
	s.listener, err = s.transport.Listen(
		// No tickets means no resumption, which would change JA4, and no 0-RTT.
		&tls.Config{GetCertificate: certificate, NextProtos: []string{http3.NextProtoH3}, SessionTicketsDisabled: true},
		&quic.Config{
			EnableDatagrams:       true,
			HandshakeIdleTimeout:  handshakeTimeout / 2, // quic-go allows a whole handshake twice this
			MaxIdleTimeout:        idleTimeout,
			MaxIncomingStreams:    32,
			MaxIncomingUniStreams: 16,
			// This is the one place where quic-go tells a connection's first id, even after a Retry.
			Tracer: func(ctx context.Context, _ bool, id quic.ConnectionID) qlogwriter.Trace {
				ctx.Value(connKey{}).(*conn).key.destinationID = string(id.Bytes())
				return nil
			},
		})
	if err != nil {
		return nil, fmt.Errorf("start QUIC: %w", err)
	}
	return s, nil
}

// Serve answers until Close.
func (s *Server) Serve() error {
	for {
		connection, err := s.listener.Accept(context.Background())
		if errors.Is(err, quic.ErrServerClosed) || errors.Is(err, quic.ErrTransportClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		c := connection.Context().Value(connKey{}).(*conn)
		c.quic = connection
		c.hello, c.flight = s.flights.hello(c.key)
		go c.serve(s.http3)
	}
}

// Close ends every connection and closes the socket.
func (s *Server) Close() error {
	return errors.Join(s.listener.Close(), s.transport.Close(), s.socket.Close())
}
