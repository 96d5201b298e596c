// Package httptap serves HTTP/1.1 and HTTP/2 over TCP, keeping what net/http throws
// away: the SYN, the ClientHello, the opening frames and the order of headers.
//
//	socket ─ SYN ─ PROXY header ─ hello recorder ─ crypto/tls ─ h1 or h2 tap ─ net/http
//
// The handshake is done here, so net/http sees plaintext and needs no fork.
package httptap

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/h2"
	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/server/limits/gate"
	"dyetrace/internal/server/observe"
)

// Timeouts end connections that stall.
type Timeouts struct {
	Handshake time.Duration // for TLS, and again for a request's headers
	Exchange  time.Duration // to read one request, and to write its answer
	Idle      time.Duration // between requests
}

// DefaultTimeouts leave room for Tor and satellite links.
var DefaultTimeouts = Timeouts{Handshake: 10 * time.Second, Exchange: 30 * time.Second, Idle: 60 * time.Second}

// unreadBody bounds what a connection can make the server hold of bodies that no handler has read.
const unreadBody = 64 << 10

// Server serves one handler on any number of listeners.
type Server struct {
	http     *http.Server
	timeouts Timeouts
	proxies  Proxies
	gate     *gate.Gate
}

type connKey struct{}

// NewServer returns a server whose handler can call observe.From.
func NewServer(handler http.Handler, timeouts Timeouts, proxies Proxies, connections *gate.Gate) *Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &Server{timeouts: timeouts, proxies: proxies, gate: connections, http: &http.Server{
		Handler:   observing(handler, proxies),
		Protocols: &protocols,
		HTTP2: &http.HTTP2Config{
			MaxReadFrameSize: h2.MaxFrameSize, MaxConcurrentStreams: 100, WriteByteTimeout: timeouts.Exchange,
			MaxReceiveBufferPerConnection: unreadBody, MaxReceiveBufferPerStream: unreadBody,
		},
		MaxHeaderBytes:    3 * wire.MaxHeaderBytes, // the taps enforce the real bound, and add a copy of the list
		ReadHeaderTimeout: timeouts.Handshake,
		ReadTimeout:       timeouts.Exchange,
		WriteTimeout:      timeouts.Exchange,
		IdleTimeout:       timeouts.Idle,
		ErrorLog:          log.New(io.Discard, "", 0), // its lines hold visitors' addresses
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
	}}
}

func observing(next http.Handler, proxies Proxies) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		values := r.Header[observe.TapHeader]
		if len(values) == 0 || values[len(values)-1] == wire.OversizedTapValue {
			observe.RefuseOversized(w)
			return
		}
		c, encoded := r.Context().Value(connKey{}).(*conn), values[len(values)-1]
		c.pass.Use()
		defer c.pass.Release()
		if proxies.remade(c, r) {
			fields, _ := wire.ParseTapValue(encoded)
			proxies.serveForwarded(w, r, c, fields, next)
			return
		}
		hello, _ := c.hello.Message() // Without TLS there is none.
		next.ServeHTTP(w, observe.Attach(r, observe.Request{
			Encrypted: c.tls != nil,
			Opening:   observe.Opening{SYN: c.syn, Hello: hello},
			Hashes:    c.hashes,
			Connection: func() evidence.Connection {
				fields, _ := wire.ParseTapValue(encoded)
				return evidence.NewConnection(c.peer, r.Proto, r.Method, fields, c.fingerprints())
			},
		}))
	})
}

// Serve answers on a listener until Shutdown, over TLS unless certificate is nil.
// The listener should have been opened with ListenConfig.
func (s *Server) Serve(listener net.Listener, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) error {
	tapped := &tapListener{
		Listener: listener,
		proxies:  s.proxies,
		gate:     s.gate,
		timeout:  s.timeouts.Handshake,
		ready:    make(chan net.Conn),
		failed:   make(chan error),
	}
	tapped.open, tapped.cancel = context.WithCancel(context.Background())
	if certificate != nil {
		tapped.config = tlsConfig(certificate)
	}
	if err := s.http.Serve(tapped); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown lets requests finish until ctx ends, and then closes what is left.
func (s *Server) Shutdown(ctx context.Context) {
	// Browsers open connections ahead of need, and net/http would wait five seconds for each.
	defer time.AfterFunc(time.Second, s.gate.EvictUnused).Stop()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

func tlsConfig(certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *tls.Config {
	withoutALPN := &tls.Config{
		GetCertificate: certificate,
		MinVersion:     tls.VersionTLS12,
		// Resumption adds an extension to the hello, which would change JA4.
		SessionTicketsDisabled: true,
		// Small records let a client use the start of an answer early, but the page needs each of its answers whole.
		// Every record is a system call.
		DynamicRecordSizingDisabled: true,
	}
	config := withoutALPN.Clone()
	config.NextProtos = []string{"h2", "http/1.1"}
	// crypto/tls refuses a client that offers only protocols that we lack. Such a client should still get its
	// fingerprint.
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.ContainsFunc(hello.SupportedProtos, func(p string) bool { return slices.Contains(config.NextProtos, p) }) {
			return nil, nil
		}
		return withoutALPN, nil
	}
	return config
}

// tapListener yields connections that are past any PROXY header and TLS handshake.
// Each has its own goroutine, so a silent client delays nobody; Close ends them all.
type tapListener struct {
	net.Listener
	config  *tls.Config // nil for plain HTTP
	proxies Proxies
	gate    *gate.Gate
	timeout time.Duration

	ready  chan net.Conn
	failed chan error
	open   context.Context
	cancel context.CancelFunc
	start  sync.Once
}

func (l *tapListener) Accept() (net.Conn, error) {
	l.start.Do(func() { go l.acceptSockets() })
	select {
	case c := <-l.ready:
		return c, nil
	case err := <-l.failed: // net/http decides whether to back off or stop
		return nil, err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *tapListener) Close() error {
	l.cancel()
	return l.Listener.Close()
}

func (l *tapListener) acceptSockets() {
	for {
		socket, err := l.Listener.Accept()
		if err == nil {
			l.admit(socket)
			continue
		}
		select {
		case l.failed <- err:
		case <-l.open.Done():
			return
		}
	}
}

// admit counts the operator's own proxies towards the total alone, as they carry many visitors.
func (l *tapListener) admit(socket net.Conn) {
	c := newConn(socket)
	source := c.peer.Addr()
	if l.proxies.hold(source) {
		source = netip.Addr{}
	}
	c.pass = l.gate.Enter(source, func() { _ = socket.Close() })
	if c.pass == nil {
		_ = socket.Close()
		return
	}
	c.pass.Release() // only a request is a use, so a client that stalls makes way too
	go l.handshake(c)
}

func (l *tapListener) handshake(c *conn) {
	if l.prepare(c) == nil {
		select {
		case l.ready <- c:
			return
		case <-l.open.Done():
		}
	}
	_ = c.Close()
}

func (l *tapListener) prepare(c *conn) error {
	ctx, cancel := context.WithTimeout(l.open, l.timeout)
	defer cancel()
	if socket := c.socket; l.proxies.hold(c.peer.Addr()) {
		spare := context.AfterFunc(ctx, func() { _ = socket.Close() })
		err := c.readProxyHeaders(l.proxies)
		spare()
		if err != nil {
			return err
		}
	}
	if l.config == nil {
		return nil
	}
	return c.handshake(ctx, l.config)
}
