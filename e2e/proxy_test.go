//go:build linux

package e2e

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// distant delays each write, as a long way to the browser would.
type distant struct{ io.Writer }

func (d distant) Write(p []byte) (int, error) {
	time.Sleep(80 * time.Millisecond)
	return d.Writer.Write(p)
}

// startProxy runs an HTTP proxy on the detour that tunnels to our server only, over IPv4.
func (s *site) startProxy(t *testing.T) (address string) {
	var listener net.Listener
	expect.NoError(t, s.Detour.Do(func() (err error) {
		listener, err = net.Listen("tcp", detour4+":3128")
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var upstream net.Conn
			if !strings.HasSuffix(r.Host, simnet.Domain+":443") || strings.Contains(r.Host, "6."+simnet.Domain) || s.Detour.Do(func() (err error) {
				upstream, err = net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(simnet.ServerAddress.V4, 443)))
				return err
			}) != nil {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			defer func() { _ = upstream.Close() }()
			client, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return
			}
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() {
				_, _ = io.Copy(distant{client}, upstream)
				_ = client.Close()
			}()
			_, _ = io.Copy(upstream, client)
		}))
	}()
	return listener.Addr().String()
}

func TestBrowserProxy(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	p := s.visit(t, launch{Browser: "chromium", Args: []string{"--proxy-server=" + s.startProxy(t)}})
	expect.Equal(t, "addresses", p.Addresses, []string{detour4})
	expect.Equal(t, "clues", p.Sections["vpn"].Findings, []string{"clue.round_trip informational"})
	expect.Equal(t, "tones", p.tones("summary", "webrtc", "quic"), []string{"warning", "warning", "consistent"})
	expect.Equal(t, "QUIC beside a proxy", p.Sections["quic"].Findings, []string{"quic.restricted consistent"})
	expect.Contains(t, "summary", p.Sections["summary"].Text, home4, home6)
}
