//go:build linux

package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/pion/stun/v3"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/sync/errgroup"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

var crowd4, crowd6 = netip.MustParsePrefix("198.18.128.0/17"), netip.MustParsePrefix("2001:db8:c::/48")

// crowdAddress is in another /24 and /56 than the address before it.
func crowdAddress(n int) simnet.Pair {
	v4, v6 := crowd4.Addr().As4(), crowd6.Addr().As16()
	v4[2], v4[3] = 128+byte(n%128), byte(1+n/128)
	v6[6], v6[7], v6[15] = byte(n), byte(n>>8), 1
	return simnet.Pair{V4: netip.AddrFrom4(v4), V6: netip.AddrFrom16(v6)}
}

// crowd is a host in the sealed network that may use any address of crowd4 and crowd6.
type crowd struct {
	host *sandbox.Host
	// dialling bounds the threads, since each dial takes one into the host's namespace.
	dialling chan struct{}
	// toldBusy counts the requests that were answered with "busy".
	toldBusy atomic.Int64
}

func (s *site) addCrowd(t *testing.T) *crowd {
	t.Helper()
	host, err := s.AddHost("crowd")
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(
		s.Attach(host, simnet.NewPair("198.18.9.9", "2001:db8:9::9"), crowd4, crowd6),
		host.IP(fmt.Sprintf("route add local %s dev lo", crowd4), fmt.Sprintf("route add local %s dev lo", crowd6)),
		host.Sysctl("net/ipv6/ip_nonlocal_bind", "1"),
	))
	return &crowd{host: host, dialling: make(chan struct{}, 256)}
}

func serverFor(from netip.Addr, port uint16) netip.AddrPort {
	if from.Is4() {
		return netip.AddrPortFrom(simnet.ServerAddress.V4, port)
	}
	return netip.AddrPortFrom(simnet.ServerAddress.V6, port)
}

func (c *crowd) dial(network string, from netip.Addr, port uint16) (net.Conn, error) {
	return c.dialTo(network, from, serverFor(from, port))
}

func (c *crowd) dialTo(network string, from netip.Addr, to netip.AddrPort) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: 5 * time.Second, LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: from.AsSlice()}
	}
	c.dialling <- struct{}{}
	defer func() { <-c.dialling }()
	err = c.host.Do(func() (err error) {
		conn, err = dialer.Dial(network, to.String())
		return err
	})
	return conn, err
}

// overTCP returns a client that keeps one HTTP/2 connection.
func (c *crowd) overTCP(from netip.Addr) *http.Transport {
	return &http.Transport{
		TLSClientConfig:   crowdTLS("h2"),
		ForceAttemptHTTP2: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return c.dial("tcp", from, 443) },
	}
}

// quicSocket can carry any number of connections. Closing its Conn ends them all.
func (c *crowd) quicSocket(from netip.Addr) (*quic.Transport, error) {
	var socket *net.UDPConn
	c.dialling <- struct{}{}
	defer func() { <-c.dialling }()
	err := c.host.Do(func() (err error) {
		socket, err = net.ListenUDP("udp", &net.UDPAddr{IP: from.AsSlice()})
		return err
	})
	return &quic.Transport{Conn: socket}, err
}

// overQUIC returns a client that keeps one HTTP/3 connection.
func overQUIC(socket *quic.Transport, from netip.Addr, config *quic.Config) *http3.Transport {
	return &http3.Transport{Dial: func(ctx context.Context, _ string, _ *tls.Config, _ *quic.Config) (*quic.Conn, error) {
		return socket.Dial(ctx, net.UDPAddrFromAddrPort(serverFor(from, 443)), crowdTLS("h3"), config)
	}}
}

// These are the page's patience with one request, and its numbers of tries when the server is busy.
const (
	requestTimeout                 = 8 * time.Second
	triesToBegin, triesWithinVisit = 48, 3
)

// ask makes a request as the page does, and decodes the answer unless that is nil.
func (c *crowd) ask(client http.RoundTripper, tries int, method, path string, answer any) error {
	for tried := 1; ; tried++ {
		err := askOnce(client, method, path, answer)
		if metAClosingConnection(err) { // A browser tries once more then.
			err = askOnce(client, method, path, answer)
		}
		refusal, refused := errors.AsType[*problem.Problem](err)
		if !refused || refusal.Type != problem.TypeBusy || tried == tries {
			return err
		}
		c.toldBusy.Add(1)
		time.Sleep(2*time.Second + rand.N(time.Second))
	}
}

func metAClosingConnection(err error) bool {
	_, refused := errors.AsType[*problem.Problem](err)
	return err != nil && !refused && !errors.Is(err, context.DeadlineExceeded)
}

func askOnce(client http.RoundTripper, method, path string, answer any) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, method, siteURL+path, nil)
	request.Header.Set("Accept-Encoding", "br")
	response, err := client.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		refusal := &problem.Problem{Detail: response.Status}
		_ = json.Unmarshal(body, refusal)
		return refusal
	case answer != nil:
		return json.Unmarshal(body, answer)
	}
	return nil
}

// exchange sends a datagram, and sends it again after each of the waits until a reply comes.
func (c *crowd) exchange(from netip.Addr, to netip.AddrPort, request []byte, waits ...time.Duration) ([]byte, error) {
	conn, err := c.dialTo("udp", from, to)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	reply := make([]byte, 1500)
	for _, wait := range waits {
		_, _ = conn.Write(request)
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		size, err := conn.Read(reply)
		if err == nil {
			return reply[:size], nil
		}
	}
	return nil, fmt.Errorf("no reply from port %d", to.Port())
}

// crowdVisitor does to the server what a browser does in one visit: 15 TCP connections, 2 over QUIC, 12 STUN requests, and
// the look-ups of its plan.
type crowdVisitor struct {
	*crowd
	from simnet.Pair
	// resolver is the zero value for a visitor who asks the server from their own address, as a VPN's resolver does.
	resolver netip.Addr

	plan api.Plan
	mu   sync.Mutex // guards open
	open []*http.Transport
}

// connect returns a client whose connection stays open until the visit ends.
func (v *crowdVisitor) connect(from netip.Addr) *http.Transport {
	client := v.overTCP(from)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.open = append(v.open, client)
	return client
}

// visit fails unless every probe is answered, and the report shows all of them and nothing else.
func (v *crowdVisitor) visit() error {
	defer func() {
		for _, client := range v.open {
			client.CloseIdleConnections()
		}
	}()
	page := v.connect(v.from.V4)
	for _, path := range []string{"/privacy", "/assets/app.js"} {
		if err := v.ask(page, triesToBegin, http.MethodGet, path, nil); err != nil {
			return fmt.Errorf("load the page: %w", err)
		}
	}
	if err := v.ask(page, triesToBegin, http.MethodPost, "/api/v1/visits", &v.plan); err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	var tests errgroup.Group
	tests.Go(func() error { return v.lookUp(simnet.Domain) })
	for _, name := range v.plan.DNSNames {
		tests.Go(func() error { return v.fetchProbe(name) })
	}
	for _, from := range v.from.All() {
		tests.Go(func() error { return v.testWeb(page, from) })
		tests.Go(func() error { return v.testSTUN(from) })
	}
	if err := tests.Wait(); err != nil {
		return err
	}
	return v.checkReport(page)
}

// lookUp takes an answer that points to TCP for a failure, so that no limit can hide behind a retry.
func (v *crowdVisitor) lookUp(name string) error {
	server := serverFor(v.from.V4, 53)
	if v.resolver.IsValid() {
		server = netip.AddrPortFrom(v.resolver, 53)
	}
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		query, _ := new(dns.Msg).SetQuestion(name+".", kind).Pack()
		reply, err := v.exchange(v.from.V4, server, query, time.Second, 2*time.Second, 5*time.Second)
		if err != nil {
			return err
		}
		var response dns.Msg
		if response.Unpack(reply) != nil || len(response.Answer) == 0 {
			return fmt.Errorf("a look-up gave %s, truncated %t", dns.RcodeToString[response.Rcode], response.Truncated)
		}
	}
	return nil
}

func (v *crowdVisitor) fetchProbe(name string) error {
	if err := v.lookUp(name); err != nil {
		return err
	}
	// Only the look-up matters to the page.
	_ = askOnce(v.connect(v.from.V4), http.MethodGet, "/assets/icon.svg", nil)
	return nil
}

func (v *crowdVisitor) testWeb(page http.RoundTripper, from netip.Addr) error {
	route := "/api/v1/visits/" + v.plan.ID + "/connections"
	if err := v.ask(v.connect(from), triesWithinVisit, http.MethodPost, route, nil); err != nil {
		return fmt.Errorf("web: %w", err)
	}
	if err := v.ask(page, triesWithinVisit, http.MethodGet, "/api/v1/ip/"+from.String(), nil); err != nil {
		return fmt.Errorf("classify: %w", err)
	}
	socket, err := v.quicSocket(from)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Conn.Close() }()
	client := overQUIC(socket, from, nil)
	defer func() { _ = client.Close() }()
	if err := v.ask(client, triesWithinVisit, http.MethodPost, route+"?brief=true", nil); err != nil {
		return fmt.Errorf("QUIC: %w", err)
	}
	return nil
}

func (v *crowdVisitor) testSTUN(from netip.Addr) error {
	allocate := stun.NewType(stun.MethodAllocate, stun.ClassRequest)
	requests := [][]stun.Setter{{stun.BindingRequest}, {allocate}, {allocate, stun.NewUsername(v.plan.STUNToken)}}
	for _, fields := range slices.Repeat(requests, 2) {
		request := stun.MustBuild(append([]stun.Setter{stun.TransactionID}, fields...)...)
		_, err := v.exchange(from, serverFor(from, 3478), request.Raw, 500*time.Millisecond, time.Second, 2*time.Second, 2*time.Second)
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *crowdVisitor) checkReport(page http.RoundTripper) error {
	var report api.Report
	if err := v.ask(page, triesWithinVisit, http.MethodGet, "/api/v1/visits/"+v.plan.ID, &report); err != nil {
		return fmt.Errorf("read the report: %w", err)
	}
	var overQUIC []evidence.Endpoint
	for _, connection := range report.QUIC {
		overQUIC = append(overQUIC, connection.Endpoint())
	}
	for test, seen := range map[string][]evidence.Endpoint{"web": report.HTTP, "STUN": report.STUN, "QUIC": overQUIC} {
		var addresses []netip.Addr
		for _, endpoint := range seen {
			addresses = append(addresses, endpoint.Address)
		}
		slices.SortFunc(addresses, netip.Addr.Compare)
		if !slices.Equal(addresses, v.from.All()) {
			return fmt.Errorf("the report has %d addresses for %s, and not the visitor's two", len(addresses), test)
		}
	}
	if report.DNSProbesSeen != len(v.plan.DNSNames) || report.Truncated {
		return fmt.Errorf("the report has %d DNS names, truncated %t", report.DNSProbesSeen, report.Truncated)
	}
	return nil
}

// arrive has visitors arrive evenly over some time, and fails the test unless all of them finish.
func (c *crowd) arrive(t *testing.T, count int, over time.Duration, resolver netip.Addr, address func(n int) simnet.Pair) {
	var mu sync.Mutex
	var group sync.WaitGroup
	var took []time.Duration
	failures := map[string]int{}
	for n := range count {
		group.Go(func() {
			time.Sleep(over * time.Duration(n) / time.Duration(count))
			began := time.Now()
			err := (&crowdVisitor{crowd: c, from: address(n), resolver: resolver}).visit()
			mu.Lock()
			defer mu.Unlock()
			took = append(took, time.Since(began))
			if err != nil {
				failures[strings.TrimSpace(err.Error())]++
			}
		})
	}
	group.Wait()
	slices.Sort(took)
	t.Logf("%d visitors took %.2f s in the median and %.2f s at most, and were told %d times that the server is busy",
		count, took[count/2].Seconds(), took[count-1].Seconds(), c.toldBusy.Load())
	expect.Equal(t, "visits that failed", failures, map[string]int{})
}
