//go:build linux

package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/quic-go/quic-go"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

const soakConnections, soakVisits = 10_000, 1_000_000

// flood is a misbehaving load from 65,536 networks. Each of its methods is bounded in count and in time, and returns how
// much it did.
type flood struct {
	t     *testing.T
	crowd *crowd
	next  atomic.Int32
}

// dial comes from another /64 each time, and from another /56 than the time before.
func (f *flood) dial(network string, port uint16) (net.Conn, error) {
	return f.crowd.dial(network, crowdAddress(int(f.next.Add(1))).V6, port)
}

// The crowd spends no time on certificates or on post-quantum keys.
func crowdTLS(protocol string) *tls.Config {
	return &tls.Config{
		ServerName:         simnet.Domain,
		InsecureSkipVerify: true,
		NextProtos:         []string{protocol},
		CurvePreferences:   []tls.CurveID{tls.X25519},
	}
}

// repeat acts up to most times, every so often on each of some workers, until enough is closed.
func repeat(enough <-chan struct{}, workers, most int, every time.Duration, act func() bool) int {
	var begun, done atomic.Int64
	var group sync.WaitGroup
	deadline := time.Now().Add(15 * time.Minute)
	for range workers {
		group.Go(func() {
			for begun.Add(1) <= int64(most) && time.Now().Before(deadline) {
				next := time.After(every)
				if act() {
					done.Add(1)
				}
				select {
				case <-enough:
					return
				case <-next:
				}
			}
		})
	}
	group.Wait()
	return int(done.Load())
}

// keep holds connections until the test ends.
func (f *flood) keep(conn io.Closer) { f.t.Cleanup(func() { _ = conn.Close() }) }

// holdOpen never closes one. The server does, for those that are over its cap.
func (f *flood) holdOpen(<-chan struct{}) int {
	opened := repeat(nil, 4, soakConnections, 10*time.Millisecond, func() bool {
		conn, err := f.dial("tcp", 443)
		if err != nil {
			return false
		}
		f.keep(conn)
		client := tls.Client(conn, crowdTLS("http/1.1"))
		_, err = io.WriteString(client, "GET /healthz HTTP/1.1\r\nHost: "+simnet.Domain+"\r\n\r\n")
		_, readErr := client.Read(make([]byte, 512))
		return errors.Join(err, readErr) == nil
	})
	expect.Equal(f.t, "connections that were served", opened, soakConnections)
	return opened
}

// dawdle stops before the hello, inside it, inside the headers, or inside a body.
func (f *flood) dawdle(enough <-chan struct{}) int {
	var turn atomic.Int64
	return repeat(enough, 4, 8000, 20*time.Millisecond, func() bool {
		conn, err := f.dial("tcp", 443)
		if err != nil {
			return false
		}
		f.keep(conn)
		switch turn.Add(1) % 4 {
		case 1:
			_, err = conn.Write([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xff, 0})
		case 2:
			_, err = io.WriteString(tls.Client(conn, crowdTLS("http/1.1")),
				"GET / HTTP/1.1\r\nHost: "+simnet.Domain+"\r\nX-Slow: "+strings.Repeat("a", 30_000))
		case 3:
			_, err = io.WriteString(tls.Client(conn, crowdTLS("http/1.1")),
				"POST /api/v1/ports HTTP/1.1\r\nHost: "+simnet.Domain+"\r\nContent-Type: application/json\r\nContent-Length: 500\r\n\r\n{")
		}
		return err == nil
	})
}

// deaf sends and hears nothing, as a client with a forged address does.
type deaf struct {
	net.PacketConn
	sent chan struct{}
}

func (d deaf) WriteTo(datagram []byte, _ net.Addr) (int, error) {
	defer func() {
		select {
		case d.sent <- struct{}{}:
		default:
		}
	}()
	return d.PacketConn.(net.Conn).Write(datagram)
}

func (d deaf) ReadFrom(buffer []byte) (int, net.Addr, error) {
	for {
		if _, _, err := d.PacketConn.ReadFrom(buffer); err != nil {
			return 0, nil, err
		}
	}
}

func (f *flood) abandonHandshakes(enough <-chan struct{}) int {
	return repeat(enough, 4, 50_000, 8*time.Millisecond, func() bool {
		conn, err := f.dial("udp", 443)
		if err != nil {
			return false
		}
		socket := deaf{conn.(net.PacketConn), make(chan struct{}, 1)}
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		go func() { _, _ = quic.Dial(ctx, socket, conn.RemoteAddr(), crowdTLS("h3"), nil) }()
		select {
		case <-socket.sent:
		case <-ctx.Done():
		}
		return errors.Join(conn.Close(), ctx.Err()) == nil // before it can say goodbye
	})
}

// abuseHTTP2 opens streams and resets them at once, or sends a header block that never ends.
func (f *flood) abuseHTTP2(enough <-chan struct{}) (frames int) {
	const each = 1000
	var turn, sent atomic.Int64
	var block bytes.Buffer
	for _, field := range [][2]string{
		{":method", "GET"},
		{":scheme", "https"},
		{":authority", simnet.Domain},
		{":path", "/api/v1/connection"},
	} {
		_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	repeat(enough, 4, 5000, 100*time.Millisecond, func() bool {
		conn, err := f.dial("tcp", 443)
		if err != nil {
			return false
		}
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		client := tls.Client(conn, crowdTLS("h2"))
		_, err = io.WriteString(client, http2.ClientPreface)
		go func() { _, _ = io.Copy(io.Discard, client) }()
		framer, endless := http2.NewFramer(client, nil), turn.Add(1)%2 == 0
		err = errors.Join(err, framer.WriteSettings())
		for i := uint32(0); i < each && err == nil; i++ {
			sent.Add(1)
			if endless && i > 0 {
				err = framer.WriteContinuation(1, false, block.Bytes())
				continue
			}
			err = framer.WriteHeaders(
				http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndHeaders: !endless, EndStream: true})
			if !endless {
				err = errors.Join(err, framer.WriteRSTStream(2*i+1, http2.ErrCodeCancel))
			}
		}
		return true
	})
	return int(sent.Load())
}

func (f *flood) askRandomNames(enough <-chan struct{}) int {
	const each = 50
	return each * repeat(enough, 2, 20_000, 10*time.Millisecond, func() bool {
		conn, err := f.dial("udp", 53)
		for i := 0; i < each && err == nil; i++ {
			err = (&dns.Conn{Conn: conn}).WriteMsg(new(dns.Msg).SetQuestion(fmt.Sprintf("%s-%d.dns.%s.", rand.Text(), i, simnet.Domain), dns.TypeA))
		}
		return conn != nil && errors.Join(err, conn.Close()) == nil
	})
}

// visit has each network start 50 visits. In its first it asks for a name, and must then see its own query and no other.
func (f *flood) visit(<-chan struct{}) int {
	const each = 50
	var made, mistakes atomic.Int64
	enough := make(chan struct{})
	repeat(enough, 4, 2*soakVisits/each, 0, func() bool {
		client := &http.Transport{
			TLSClientConfig:   crowdTLS("h2"),
			ForceAttemptHTTP2: true,
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return f.dial("tcp", 443) },
		}
		defer client.CloseIdleConnections()
		var visit struct {
			ID        string
			Names     []string `json:"dns_names"`
			Resolvers []struct{ Address netip.Addr }
		}
		call := func(method, path string, answer any) error {
			request, _ := http.NewRequest(method, "https://"+simnet.Domain+"/api/v1/visits"+path, nil)
			response, err := client.RoundTrip(request)
			if err != nil {
				return err
			}
			body, err := io.ReadAll(response.Body)
			switch {
			case response.StatusCode >= http.StatusMultipleChoices:
				err = errors.New(response.Status)
			case answer != nil:
				err = json.Unmarshal(body, answer)
			}
			if err == nil && method == http.MethodPost && made.Add(1) == soakVisits {
				close(enough)
			}
			return errors.Join(err, response.Body.Close())
		}
		conn, err := f.dial("udp", 53)
		if err == nil {
			defer func() { _ = conn.Close() }()
			err = call(http.MethodPost, "", &visit)
		}
		if err == nil {
			_, _, err = new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(visit.Names[0]+".", dns.TypeA), &dns.Conn{Conn: conn})
			err = errors.Join(err, call(http.MethodGet, "/"+visit.ID, &visit))
		}
		if err == nil && (len(visit.Resolvers) != 1 || visit.Resolvers[0].Address != conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr()) {
			err = fmt.Errorf("%s was shown the resolvers %v", conn.LocalAddr(), visit.Resolvers)
		}
		for i := 1; i < each && err == nil; i++ {
			err = call(http.MethodPost, "", nil)
		}
		if err != nil && mistakes.Add(1) <= 5 {
			f.t.Error(err)
		}
		return err == nil
	})
	expect.Equal(f.t, "all visits were made", made.Load() >= soakVisits, true)
	return int(made.Load())
}
