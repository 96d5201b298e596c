package serve_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/quicvarint"

	"dyetrace/internal/server/limits/capacity"
	"dyetrace/internal/server/limits/gate"
)

// largeHeaders is the size in bytes of headers that make a connection count as heavy.
const largeHeaders = 60 << 10

// siege keeps the caps of a server on loopback filled, until ctx ends.
type siege struct {
	ctx     context.Context
	address string
	caps    capacity.Caps
	workers sync.WaitGroup
}

func trustAnyCertificate() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, ServerName: "localhost"}
}

// fillVisits returns when the store of visits is full, and the mapped IP data is in memory.
func (s *siege) fillVisits() {
	const clients = 16
	// Each visit takes at least a kilobyte of the budget.
	visits := s.caps.VisitBytes >> 10
	var filling sync.WaitGroup
	for range clients {
		filling.Go(func() {
			client := newClient(0)
			for i := range visits / clients {
				_ = s.request(client, http.MethodPost, "/api/v1/visits").Close()
				if i%8 == 0 {
					s.lookUp(client, fmt.Sprintf("%d.%d.0.1", rand.N(224), rand.N(256)))
					s.lookUp(client, fmt.Sprintf("2%x0%x:%x::1", rand.N(7)*2, rand.N(16), rand.N(1<<16)))
				}
			}
		})
	}
	filling.Wait()
}

func (s *siege) lookUp(client *http.Client, address string) {
	_ = s.request(client, http.MethodGet, "/api/v1/ip/"+address+"?reverse_dns=false").Close()
}

// fillConnections starts workers that take every connection and every request that the caps allow.
func (s *siege) fillConnections() {
	caps := s.caps
	// Together with its handshake, such a connection is just short of heavy.
	stallLightly := func() { s.stallOverTCP(gate.Light / 2) }
	stallHeavily := func() { s.stallOverTCP(largeHeaders) }
	s.workers.Go(func() { s.repeat(caps.TCP.All, stallLightly) })
	s.workers.Go(func() { s.repeat(caps.TCP.Heavy+4, stallHeavily) })
	s.workers.Go(func() { s.repeat(caps.QUIC.All+caps.Handshakes/2, s.stallOverQUIC) })
	s.repeat(16, s.leaveAnswersUnread)
}

// repeat starts workers that each do the work again and again. The pauses keep them from taking all the processors.
func (s *siege) repeat(workers int, work func()) {
	for range workers {
		s.workers.Go(func() {
			for s.ctx.Err() == nil {
				work()
				s.pause(time.Second)
			}
		})
		s.pause(2 * time.Millisecond)
	}
}

func (s *siege) pause(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-s.ctx.Done():
	}
}

// newClient returns an HTTP/2 client with a receive window of so many bytes a stream, or the default one for 0.
func newClient(window int) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:   trustAnyCertificate(),
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{MaxReceiveBufferPerStream: window},
	}}
}

// request returns the answer's body, which is empty if the request failed.
func (s *siege) request(client *http.Client, method, path string) io.ReadCloser {
	request, _ := http.NewRequestWithContext(s.ctx, method, "https://"+s.address+path, nil)
	response, err := client.Do(request)
	if err != nil {
		return http.NoBody
	}
	return response.Body
}

func (s *siege) leaveAnswersUnread() {
	client := newClient(1 << 10)
	var bodies []io.Closer
	for range 99 {
		bodies = append(bodies, s.request(client, http.MethodGet, "/assets/app.js"))
	}
	s.pause(10 * time.Second)
	for _, body := range bodies {
		_ = body.Close()
	}
}

// stallOverTCP sends so many bytes of headers and never ends them. It returns when the server hangs up.
func (s *siege) stallOverTCP(headerBytes int) {
	conn, err := tls.Dial("tcp", s.address, trustAnyCertificate())
	if err != nil {
		return
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	stop := context.AfterFunc(s.ctx, hangUp)
	defer stop()
	_, _ = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: localhost\r\nX-Large: %0*d", headerBytes, 0)
	_, _ = io.Copy(io.Discard, conn)
}

// stallOverQUIC announces large headers on every stream that it may open, and sends enough of them to fill the window.
func (s *siege) stallOverQUIC() {
	config := trustAnyCertificate()
	config.NextProtos = []string{"h3"}
	conn, err := quic.DialAddr(s.ctx, s.address, config, &quic.Config{KeepAlivePeriod: 2 * time.Second})
	if err != nil {
		return
	}
	hangUp := func() { _ = conn.CloseWithError(0, "") }
	defer hangUp()
	stop := context.AfterFunc(s.ctx, hangUp)
	defer stop()

	const (
		headersFrame   = 1
		bytesPerStream = 11 << 10
	)
	unfinishedFrame := append(quicvarint.Append([]byte{headersFrame}, largeHeaders), make([]byte, bytesPerStream)...)
	var lastStream io.Reader = http.NoBody
	for {
		stream, err := conn.OpenStream()
		if err != nil {
			break
		}
		_, _ = stream.Write(unfinishedFrame)
		lastStream = stream
	}
	_, _ = io.Copy(io.Discard, lastStream)
}
