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
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/qlogwriter"
	"golang.org/x/net/ipv4"
	"golang.org/x/time/rate"

	"dyetrace/internal/fingerprint/h3"
	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/server/limits/gate"
)

// smallestPacket is the size that every QUIC path carries (RFC 9000, section 14). quic-go would start with 1,280
// bytes, which with their headers do not fit through a tunnel whose MTU is 1280.
const smallestPacket = 1200

const (
	// handshakeTimeout also bounds the wait for SETTINGS and for a request's headers.
	handshakeTimeout = 10 * time.Second
	// idleTimeout is short, so that a browser's next test opens a new connection and shows the path as it is then.
	idleTimeout = 5 * time.Second
	// quietTimeout ends a connection that keeps itself alive and asks for nothing.
	quietTimeout = 60 * time.Second

	// Beyond this rate a client must prove its address with a Retry, so that forged
	// Initials cost no handshake.
	unprovenPerSecond = 200

	// unread bounds what a connection can make the server hold. Headers are peeked at whole, so
	// it must exceed wire.MaxHeaderBytes.
	unread = 96 << 10
)

// Gates cap connections. A client's address counts only once it is proven, so that forged
// packets cannot use up a victim's share. While Unproven is full, clients get a Retry.
type Gates struct{ Proven, Unproven *gate.Gate }

var errFull = errors.New("too many connections")

// Server serves one handler on one UDP socket.
type Server struct {
	flights   *flights
	socket    *net.UDPConn
	transport *quic.Transport
	listener  *quic.Listener
	http3     *http3.Server
	gates     Gates

	draining  context.Context
	drain     context.CancelFunc
	accepting chan struct{}  // closed once Serve has returned
	serving   sync.WaitGroup // the connections
}

type connKey struct{}

// NewServer takes over a socket. Its handler can call observe.From.
func NewServer(
	udp *net.UDPConn,
	handler http.Handler,
	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error),
	gates Gates,
) (*Server, error) {
	s := &Server{flights: new(flights), socket: udp, gates: gates, accepting: make(chan struct{})}
	s.draining, s.drain = context.WithCancel(context.Background())
	unproven := rate.NewLimiter(unprovenPerSecond, unprovenPerSecond)
	s.transport = &quic.Transport{
		Conn:                &socket{UDPConn: udp, batch: ipv4.NewPacketConn(udp), flights: s.flights},
		VerifySourceAddress: func(net.Addr) bool { return gates.Unproven.Full() || !unproven.Allow() },
		ConnContext: func(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
			c := newConn(addrPort(client.RemoteAddr))
			c.proven = client.AddrVerified
			if c.proven {
				c.pass = gates.Proven.Enter(c.key.source.Addr(), c.close)
			} else {
				c.pass = gates.Unproven.Enter(netip.Addr{}, nil)
			}
			if c.pass == nil {
				return nil, errFull
			}
			context.AfterFunc(ctx, c.pass.Leave)
			return context.WithValue(ctx, connKey{}, c), nil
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
			InitialPacketSize:          smallestPacket,
			EnableDatagrams:            true,
			HandshakeIdleTimeout:       handshakeTimeout / 2, // quic-go allows a whole handshake twice this
			MaxIdleTimeout:             idleTimeout,
			InitialStreamReceiveWindow: unread, MaxStreamReceiveWindow: unread,
			InitialConnectionReceiveWindow: unread, MaxConnectionReceiveWindow: unread,
			MaxIncomingStreams:    8,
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

// Serve answers until Drain or Close.
func (s *Server) Serve() error {
	defer close(s.accepting)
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
		s.serving.Go(func() {
			if s.admit(c) {
				c.serve(s.draining, s.http3)
			}
		})
	}
}

// admit counts a connection under its address, which the handshake has now proven.
func (s *Server) admit(c *conn) bool {
	if !c.proven {
		c.pass.Leave()
		c.pass = s.gates.Proven.Enter(c.key.source.Addr(), c.close)
		if c.pass == nil {
			_ = c.quic.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeExcessiveLoad), "")
			return false
		}
		context.AfterFunc(c.quic.Context(), c.pass.Leave)
	}
	c.pass.Release()
	return true
}

// Drain takes no more connections, sends GOAWAY on those that are open, and lets their
// requests finish until ctx ends. Serve must have been called.
func (s *Server) Drain(ctx context.Context) {
	_ = s.listener.Close()
	s.drain()
	drained := make(chan struct{})
	go func() {
		<-s.accepting
		s.serving.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
}

// Close ends every connection and closes the socket.
func (s *Server) Close() error {
	return errors.Join(s.listener.Close(), s.transport.Close(), s.socket.Close())
}
