package fphttp

import (
	"crypto/tls"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"

	"dyetrace/fingerprint"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/h2"
	"dyetrace/internal/savedsyn"
)

type recordingListener struct{ net.Listener }

func (l recordingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &recordingConn{Conn: socket}, nil
}

// recordingConn lies beneath TLS, and keeps the client's hello.
type recordingConn struct {
	net.Conn
	// These are written only during the handshake.
	hello      clienthello.Assembler
	syn        []byte
	hasStarted bool

	http2 atomic.Pointer[fingerprint.HTTP2]

	parse  sync.Once
	parsed fingerprint.Connection
}

// recordingOf returns nil for a connection from another listener of the server.
func recordingOf(conn net.Conn) *recordingConn {
	encrypted, isTLS := conn.(*tls.Conn)
	if !isTLS {
		return nil
	}
	recorded, _ := encrypted.NetConn().(*recordingConn)
	return recorded
}

// NetConn returns the connection that the listener accepted, as the method of [tls.Conn] does.
func (c *recordingConn) NetConn() net.Conn { return c.Conn }

func (c *recordingConn) Read(p []byte) (int, error) {
	if !c.hasStarted {
		c.hasStarted = true
		c.syn, _ = savedsyn.Read(c.Conn) // Without it, the connection has no SYN.
	}
	n, err := c.Conn.Read(p)
	c.hello.Feed(p[:n])
	return n, err
}

func (c *recordingConn) connection() fingerprint.Connection {
	c.parse.Do(func() {
		// What cannot be parsed stays nil.
		message, _ := c.hello.Message()
		c.parsed.ClientHello, _ = fingerprint.ParseClientHello(message)
		if c.syn != nil {
			c.parsed.SYN, _ = fingerprint.ParseSYN(c.syn)
		}
	})
	connection := c.parsed
	connection.HTTP2 = c.http2.Load()
	return connection
}

// longestOpening bounds what is kept while the first request's headers arrive.
const longestOpening = 256 << 10

// http2Conn lies above TLS, and looks at the bytes up to the end of the first request's headers.
type http2Conn struct {
	*tls.Conn
	// recorded is nil once there is nothing more to look for.
	recorded *recordingConn
	opening  []byte
	// framesLength counts the bytes of the whole frames in opening.
	framesLength int
}

func (c *http2Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.recorded != nil {
		c.record(p[:n])
	}
	return n, err
}

func (c *http2Conn) record(data []byte) {
	c.opening = append(c.opening, data...)
	if !c.hasWholeHeaders() && len(c.opening) < longestOpening {
		return
	}
	if opening, err := fingerprint.ParseHTTP2(c.opening); err == nil {
		c.recorded.http2.Store(opening)
	}
	c.recorded, c.opening = nil, nil
}

// hasWholeHeaders passes each frame once, so that the opening is parsed only when it is complete (RFC 9113, section 4.1).
func (c *http2Conn) hasWholeHeaders() bool {
	const headerLength, headers, continuation, endHeaders = 9, 1, 9, 4
	for {
		frame := c.opening[min(len(c.opening), len(h2.Preface)+c.framesLength):]
		if len(frame) < headerLength {
			return false
		}
		length := headerLength + int(binary.BigEndian.Uint32(frame)>>8)
		if len(frame) < length {
			return false
		}
		c.framesLength += length
		if (frame[3] == headers || frame[3] == continuation) && frame[4]&endHeaders != 0 {
			return true
		}
	}
}
