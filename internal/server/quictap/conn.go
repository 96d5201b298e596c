package quictap

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/fingerprint/h3"
	"dyetrace/internal/fingerprint/wire"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/limits/gate"
	"dyetrace/internal/server/observe"
)

const (
	// settingsWait is how long a request waits if it arrives before the client's SETTINGS. It is enough for one
	// retransmission on a slow path.
	settingsWait = 2 * time.Second
	// writeTimeout ends a response that the client does not read.
	writeTimeout = 30 * time.Second
)

// conn is what was seen of one QUIC connection.
type conn struct {
	// Set before serve starts.
	key    flightKey
	quic   *quic.Conn
	hello  []byte
	flight evidence.QUICFlight
	pass   *gate.Pass
	proven bool // by a Retry, before the handshake

	keepSettings sync.Once
	hasSettings  chan struct{} // closed once settings is set
	settings     h3.Settings

	requests sync.Map // quic.StreamID to []wire.Header, while the stream is handled
}

func newConn(source netip.AddrPort) *conn {
	return &conn{key: flightKey{source: source}, hasSettings: make(chan struct{})}
}

// close does not wait for the connection to end.
func (c *conn) close() {
	go func() { _ = c.quic.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), "") }()
}

// serve and the goroutines that it starts end with the connection, which it closes after draining ends.
func (c *conn) serve(draining context.Context, server *http3.Server) {
	raw, err := server.NewRawServerConn(c.quic)
	if err != nil {
		_ = c.quic.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeInternalError), "")
		return
	}
	go func() {
		for {
			stream, err := c.quic.AcceptUniStream(c.quic.Context())
			if err != nil {
				return
			}
			go c.serveUnidirectional(raw, stream)
		}
	}()
	var requests sync.WaitGroup
	for {
		stream, err := c.quic.AcceptStream(draining)
		if err != nil {
			break
		}
		requests.Go(func() { c.serveRequest(draining, raw, stream) })
	}
	if draining.Err() != nil {
		c.drain(&requests)
	}
	_ = raw.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), "") // stops its idle timer
}

func (c *conn) serveUnidirectional(raw *http3.RawServerConn, stream *quic.ReceiveStream) {
	_ = stream.SetReadDeadline(time.Now().Add(handshakeTimeout))
	if settings, err := h3.PeekSettings(stream); err == nil {
		c.keepSettings.Do(func() {
			c.settings = settings
			close(c.hasSettings)
		})
	}
	_ = stream.SetReadDeadline(time.Time{})
	raw.HandleUnidirectionalStream(stream)
}

func (c *conn) serveRequest(draining context.Context, raw *http3.RawServerConn, stream *quic.Stream) {
	_ = stream.SetReadDeadline(time.Now().Add(handshakeTimeout))
	_ = stream.SetWriteDeadline(time.Now().Add(writeTimeout))
	fields, err := h3.PeekHeaders(stream)
	switch {
	case err == nil:
		c.requests.Store(stream.StreamID(), fields)
		defer c.requests.Delete(stream.StreamID())
		if slices.Contains(fields, wire.Header{Name: ":method", Value: http.MethodConnect}) { // a session has nothing to finish
			defer context.AfterFunc(draining, func() { _ = stream.SetReadDeadline(time.Now()) })()
		}
	case !errors.Is(err, h3.ErrOversized): // which goes on, to be answered with 431
		stream.CancelRead(quic.StreamErrorCode(http3.ErrCodeMessageError))
		stream.CancelWrite(quic.StreamErrorCode(http3.ErrCodeMessageError))
		return
	}
	raw.HandleRequestStream(stream)
}

func observing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		// quic-go does not promise that a request's body names its stream.
		stream, namesStream := r.Body.(interface{ StreamID() quic.StreamID })
		if !namesStream {
			problem.New(http.StatusInternalServerError, "The server cannot tell which HTTP/3 stream this request came on.").Write(w)
			return
		}
		fields, peeked := c.requests.Load(stream.StreamID())
		if !peeked {
			observe.RefuseOversized(w)
			return
		}
		c.pass.Use()
		defer c.pass.Release()
		next.ServeHTTP(w, observe.Attach(r, observe.Request{
			Encrypted:  true,
			Opening:    observe.Opening{Hello: c.hello},
			Connection: func() evidence.Connection { return c.describe(r.Method, fields.([]wire.Header)) },
		}))
	})
}

func (c *conn) describe(method string, fields []wire.Header) evidence.Connection {
	var s evidence.Fingerprints
	s.TCP.Availability, s.HTTP2.Availability = evidence.ProtocolNotUsed("TCP"), evidence.ProtocolNotUsed("HTTP/2")

	if c.hello == nil {
		s.QUIC.Availability = evidence.Missing(evidence.NotCaptured, "The server did not see all of this connection's first packets.")
		s.TLS.Availability = s.QUIC.Availability
	} else {
		state, flight := c.quic.ConnectionState(), c.flight
		flight.ZeroRTTAccepted = state.Used0RTT
		s.TLS, s.QUIC = evidence.FromQUICHello(c.hello, flight, evidence.FromHandshake(state.TLS))
	}

	select {
	case <-c.hasSettings:
		s.HTTP3 = evidence.FromHTTP3(c.settings, fields)
	case <-time.After(settingsWait):
		s.HTTP3.Availability = evidence.Missing(evidence.NotCaptured, "The client's SETTINGS did not arrive, or could not be read.")
	}

	peer := addrPort(c.quic.RemoteAddr()) // where it is now: a QUIC connection can move
	return evidence.NewConnection(netip.AddrPortFrom(ipaddr.Normal(peer.Addr()), peer.Port()), "HTTP/3.0", method, fields, s)
}
