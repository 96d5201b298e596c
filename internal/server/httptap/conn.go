package httptap

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/h1"
	"dyetrace/internal/fingerprint/h2"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/limits/gate"
)

// keptBuffer is the most that a connection holds on to between requests.
const keptBuffer = 4 << 10

// conn is the plaintext of one client's connection, as net/http should read it.
// It must not have a ConnectionState method, or net/http takes it for TLS and
// reads the HTTP/2 preface as HTTP/1.
type conn struct {
	net.Conn
	socket net.Conn // beneath any TLS

	// Set before net/http sees the connection.
	pass       *gate.Pass
	peer       netip.AddrPort
	route      route
	syn        []byte
	synMissing evidence.Availability
	tls        *tls.Conn
	hello      clienthello.Assembler

	// Used by Read, which net/http never calls twice at once.
	sniffed []byte // until the protocol is known
	feed    func(out, in []byte) ([]byte, error)
	h2      *h2.Tap
	output  []byte
	unread  []byte // the tail of output
	failure error  // the tap's, which is final

	summary  atomic.Pointer[h2.Summary]
	describe sync.Once
	sections *evidence.Fingerprints
	hash     sync.Once
	hashed   *evidence.Hashes
}

func newConn(socket net.Conn) *conn {
	c := &conn{Conn: socket, socket: socket}
	if addr, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.peer = addrPort(addr)
	}
	c.syn, c.synMissing = savedSYN(socket)
	return c
}

func addrPort(addr *net.TCPAddr) netip.AddrPort {
	return netip.AddrPortFrom(ipaddr.Normal(addr.AddrPort().Addr()), addr.AddrPort().Port())
}

// RemoteAddr is the visitor's, where a PROXY header has named one.
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer) }

// recorder shows the assembler what crypto/tls reads.
type recorder struct {
	net.Conn
	hello *clienthello.Assembler
	pass  *gate.Pass
}

func (r recorder) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	r.hello.Feed(p[:n])
	r.pass.Received(n)
	return n, err
}

func (c *conn) handshake(ctx context.Context, config *tls.Config) error {
	c.tls = tls.Server(recorder{c.socket, &c.hello, c.pass}, config)
	c.Conn = c.tls
	err := c.tls.HandshakeContext(ctx)
	notTLS, ok := errors.AsType[tls.RecordHeaderError](err)
	if ok && notTLS.Conn != nil && notTLS.RecordHeader[0] >= 'A' && notTLS.RecordHeader[0] <= 'Z' {
		_, _ = io.WriteString(c.socket,
			"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port speaks HTTPS: begin the address with https://\n")
	}
	return err
}

func (c *conn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 && len(p) > 0 {
		if c.failure != nil {
			return 0, c.failure
		}
		if cap(c.output) > keptBuffer {
			c.output = nil
		}
		c.unread = nil
		n, err := c.Conn.Read(p)
		if c.tls == nil { // else the recorder has counted them
			c.pass.Received(n)
		}
		c.tap(p[:n])
		if err != nil && len(c.unread) == 0 { // otherwise the next read meets it again
			return 0, err
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *conn) tap(in []byte) {
	if c.feed == nil {
		c.sniffed = append(c.sniffed, in...)
		start := string(c.sniffed[:min(len(c.sniffed), len(h2.Preface))])
		switch {
		case start == h2.Preface:
			c.h2 = new(h2.Tap)
			c.feed = c.h2.Feed
		case start == h2.Preface[:len(start)]:
			return
		default:
			c.feed = new(h1.Tap).Feed
		}
		in, c.sniffed = c.sniffed, nil
	}
	c.output, c.failure = c.feed(c.output[:0], in)
	c.unread = c.output
	if c.h2 != nil {
		c.summary.Store(c.h2.Summary())
	}
}

func (c *conn) Close() error {
	defer c.pass.Leave()
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver an error page before it closes on unread input.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// fingerprints parses the connection's opening when it is first called. By then a request has been read, so the
// HTTP/2 summary is final.
func (c *conn) fingerprints() evidence.Fingerprints {
	c.describe.Do(func() {
		s := new(evidence.Fingerprints)
		c.sections = s
		s.TCP.Availability = c.synMissing
		s.TLS.Availability, s.HTTP2.Availability = evidence.ProtocolNotUsed("TLS"), evidence.ProtocolNotUsed("HTTP/2")
		s.QUIC.Availability, s.HTTP3.Availability = evidence.ProtocolNotUsed("QUIC"), evidence.ProtocolNotUsed("HTTP/3")
		if c.syn != nil {
			s.TCP = evidence.FromSYN(c.syn)
		}
		if s.TCP.TCP != nil {
			s.TCP.RoundTripMs = float64(leastRoundTrip(c.socket).Microseconds()) / 1000
		}
		if c.tls != nil {
			message, _ := c.hello.Message() // a missing message is reported as malformed
			s.TLS = evidence.FromClientHello(message, evidence.FromHandshake(c.tls.ConnectionState()))
		}
		if summary := c.summary.Load(); summary != nil {
			s.HTTP2 = evidence.FromHTTP2(summary)
		}
	})
	return *c.sections
}

func (c *conn) hashes() *evidence.Hashes {
	c.hash.Do(func() {
		message, _ := c.hello.Message() // Without TLS there is no message, and so there are no hashes.
		c.hashed = evidence.HashesOf(message, c.summary.Load())
	})
	return c.hashed
}
