//go:build linux

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/sync/errgroup"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// ownResolver has each visitor ask the server from their own address.
var ownResolver netip.Addr

func soakOneExit(t *testing.T, nodes int) {
	s := newSoak(t, nodes)
	exit := func(int) simnet.Pair { return crowdAddress(0) }
	s.besideBrowser(t, func() { s.crowd.arrive(t, 200, 10*time.Second, ownResolver, exit) })
	s.expectUnreached(t, "visits", "dns", "reverse_dns", "repeated_reverse_dns")
}

// The crowd uses the same unbound as the browser.
func soakOneResolver(t *testing.T, nodes int) {
	s := newSoak(t, nodes)
	s.besideBrowser(t, func() { s.crowd.arrive(t, 200, 10*time.Second, simnet.ProviderResolverAddress.V4, crowdAddress) })
	s.expectUnreached(t, "dns")
}

func soakOneNetwork(t *testing.T, nodes int) {
	s := newSoak(t, nodes)
	neighbour := func(n int) simnet.Pair {
		return simnet.NewPair(fmt.Sprintf("198.18.128.%d", n+1), fmt.Sprintf("2001:db8:c:%x::1", n))
	}
	s.besideBrowser(t, func() { s.crowd.arrive(t, 200, 10*time.Second, ownResolver, neighbour) })
	t.Logf("%d STUN requests had to be sent again", s.total(t, `dyetrace_limited_total\{limit="stun"\}`))
}

func soakRush(t *testing.T, nodes int) {
	s := newSoak(t, nodes)
	s.besideBrowser(t, func() { s.crowd.arrive(t, 600, 2*time.Second, ownResolver, crowdAddress) })
}

// The same rush needs five times the connections that a small machine holds.
func soakPastCapacity(t *testing.T, nodes int) {
	s := newSoak(t, nodes, "--memory", "512MB")
	s.besideBrowser(t, func() { s.crowd.arrive(t, 600, 2*time.Second, ownResolver, crowdAddress) })
	t.Logf("%.0f MB resident", s.megabytes(t))
	expect.Equal(t, "within the cap on memory", s.megabytes(t) < floodMemory, true)
}

// soakWaiting keeps a tiny server busy until the page and `check` have both said that they are waiting.
func soakWaiting(t *testing.T, nodes int) {
	const tellsOfWaiting = `new MutationObserver((_, observer) => {
		if (!document.querySelector("#summary")?.textContent.includes("The server is busy")) return;
		observer.disconnect();
		fetch("/glossary");
	}).observe(document, { subtree: true, childList: true, characterData: true });`
	s := newSoak(t, nodes, "--memory", "128MB")
	enough := make(chan struct{})
	var loading sync.WaitGroup
	defer loading.Wait()
	// These are more than half of the connections that each node holds, and they take each turn as it comes free.
	clients := make([]*http.Transport, 250*nodes)
	for n := range clients {
		clients[n] = s.crowd.overTCP(crowdAddress(n).All()[n%nodes])
		defer clients[n].CloseIdleConnections()
	}
	var next atomic.Int32
	loading.Go(func() {
		repeat(enough, 4, 60_000, 4*time.Millisecond, func() bool {
			return askOnce(clients[int(next.Add(1))%len(clients)], http.MethodPost, "/api/v1/visits", nil) == nil
		})
	})
	expect.Eventually(t, "it is busy", func() bool {
		return slices.Min(s.figures(t, `dyetrace_limited_total\{limit="new_visits"\}`)) > 500
	})
	command, err := s.Device.Launch(binary(), s.checkArgs("--timeout", "2m")...)
	expect.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	pageHasTold := func() bool { return s.total(t, `dyetrace_requests_total\S+route="/glossary"\S+`) > 0 }
	loading.Go(func() {
		defer close(enough)
		for !pageHasTold() && ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	})
	checkReport(t, "chromium", s.visit(t, launch{Browser: "chromium", Preload: tellsOfWaiting}))
	expect.Equal(t, "the page said that it waits", pageHasTold(), true)
	command.Await(ctx, "No VPN seems to hide you")
	expect.Contains(t, "what check said", command.Output(), "The server is busy", "No VPN seems to hide you")
}

// soakOpenConnections holds HTTP/2 connections. Where this machine allows a process too few descriptors, it makes up the
// number with HTTP/3.
func soakOpenConnections(t *testing.T, nodes int) {
	const wanted, keptForTheTest, keptForTheBrowser = 20_000, 500, 50
	s := newSoak(t, nodes, "--memory", "2GB")
	var descriptors syscall.Rlimit
	expect.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors))
	overTCP := min(wanted, int(descriptors.Cur)-keptForTheTest, s.total(t, `dyetrace_connections_cap\{kind="tcp"\}`)-keptForTheBrowser)

	clients := make([]http.RoundTripper, 0, wanted)
	for n := range overTCP {
		client := s.crowd.overTCP(crowdAddress(n).All()[n%2])
		defer client.CloseIdleConnections()
		clients = append(clients, client)
	}
	const quicPerAddress = 100
	for n := 0; len(clients) < wanted; n++ {
		from := crowdAddress(n).V4
		socket, err := s.crowd.quicSocket(from)
		expect.NoError(t, err)
		defer func() { _ = socket.Conn.Close() }()
		for range min(quicPerAddress, wanted-len(clients)) {
			clients = append(clients, overQUIC(socket, from, &quic.Config{KeepAlivePeriod: 2 * time.Second}))
		}
	}
	// The second round shows that each connection still works, and keeps it from going idle for too long.
	for range 2 {
		var asking errgroup.Group
		asking.SetLimit(16)
		for _, client := range clients {
			asking.Go(func() error { return askOnce(client, http.MethodGet, "/healthz", nil) })
		}
		expect.NoError(t, asking.Wait())
	}
	open := s.total(t, `dyetrace_connections\{kind="(?:tcp|quic)"\}`)
	s.checkBrowser(t)

	megabytes := s.megabytes(t)
	t.Logf("%d connections are open, %d of them the crowd's over TCP, in %.0f MB", open, overTCP, megabytes)
	expect.Equal(t, "all are open at once", open >= wanted, true)
	expect.Equal(t, "there is room for IP data and the system", megabytes < 1600, true)
}

func soakStalledTools(t *testing.T, nodes int) {
	const stalled, admitted = 70, 32
	s := newSoak(t, nodes)
	for range stalled {
		conn, err := s.crowd.dial("tcp", crowdAddress(0).V4, 443)
		expect.NoError(t, err)
		defer func() { _ = conn.Close() }()
		_, err = io.WriteString(tls.Client(conn, crowdTLS("http/1.1")),
			"POST /api/v1/ports HTTP/1.1\r\nHost: "+simnet.Domain+"\r\nContent-Type: application/json\r\nContent-Length: 500\r\n\r\n{")
		expect.NoError(t, err)
	}
	expect.Eventually(t, "they have stalled", func() bool { return s.total(t, "dyetrace_requests_in_flight") == admitted })
	expect.Contains(t, "a bystander's check", s.curl(t, "-4", "-d", `{"ports": [22]}`, s.url+"/api/v1/ports"), `"port":22`)
	expect.Equal(t, "still stalled meanwhile", s.total(t, "dyetrace_requests_in_flight"), admitted)
	s.checkBrowser(t)
}

// soakWatches runs the real command without privileges, behind the same router as the browser. The clients' own handshakes
// take more processor time than the server's, so only ten for each processor run every test. The rest start as many visits.
func soakWatches(t *testing.T, nodes int) {
	const watches, interval, duration = 100, 2 * time.Second, 20 * time.Second
	s := newSoak(t, nodes)
	var incomplete atomic.Int32
	s.besideBrowser(t, func() {
		var watching sync.WaitGroup
		for n := range watches {
			args := s.checkArgs("--watch", "--duration", duration.String())
			if n >= 10*runtime.NumCPU() {
				args = append(args, "--only", "address")
			}
			time.Sleep(interval / watches)
			watching.Go(func() {
				events, err := s.Device.Output("setpriv", append([]string{"--bounding-set=-all", "--inh-caps=-all", binary()}, args...)...)
				switch {
				case strings.Contains(events, "outage"), strings.Contains(events, "refused"), !strings.Contains(events, "verdict"):
					t.Errorf("a watch ended with %v:\n%s", err, events)
				case err != nil:
					incomplete.Add(1)
				}
			})
		}
		watching.Wait()
	})
	rounds := s.total(t, `dyetrace_requests_total\{\S*route="/api/v1/visits",status="201"\}`)
	t.Logf("%d rounds of the %d that were due, in %.0f MB and %d s of processor time", rounds, watches*duration/interval,
		s.megabytes(t), s.total(t, "process_cpu_seconds_total"))
	s.expectUnreached(t, "visits", "new_visits", "requests", "tcp", "quic", "quic_handshakes", "dns")
	// A probe gets two seconds, and so many clients on one machine now and then keep one waiting for longer.
	t.Logf("%d watches had an incomplete round", incomplete.Load())
	expect.Equal(t, "few watches had an incomplete round", incomplete.Load() <= watches/10, true)
}
