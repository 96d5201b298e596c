//go:build linux

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/clienthello"
	"dyetrace/internal/fingerprint/wiretest"
)

const rounds = 30

// client has a connection of its own, over HTTP/2.
func (s server) client() *http.Transport {
	return &http.Transport{TLSClientConfig: s.trust.Clone(), ForceAttemptHTTP2: true}
}

func (s server) ask(b *testing.B, client *http.Transport, method, path string) []byte {
	request, err := http.NewRequest(method, "https://"+s.https+path, nil)
	expect.NoError(b, err)
	request.Host = domain
	response, err := client.RoundTrip(request)
	if err != nil {
		b.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil || response.StatusCode >= http.StatusMultipleChoices ||
		response.ProtoMajor != 2 {
		b.Fatal(err, response.Status, response.Proto, string(body))
	}
	return body
}

// twin returns the bare server's path for a body as long as ours.
func (s server) twin(b *testing.B, path string) string {
	client := s.client()
	defer client.CloseIdleConnections()
	return fmt.Sprint("/", len(s.ask(b, client, http.MethodGet, path)))
}

func (s server) connections(b *testing.B, path string) func() float64 {
	return s.perOperation(b, 150, func() {
		client := s.client()
		s.ask(b, client, http.MethodGet, path)
		client.CloseIdleConnections()
	})
}

// /api/clean has the TLS and HTTP/2 fingerprints. The other route adds TCP's, and names every parsed field.
func BenchmarkNewConnection(b *testing.B) {
	for name, path := range map[string]string{"clean": "/api/clean", "clean-guarded": "/api/clean", "whole": "/api/v1/connection"} {
		b.Run(name, func(b *testing.B) {
			ours, bare := startBoth(b)
			expect.Ratio(b, "µs", rounds, ours.connections(b, path), bare.connections(b, ours.twin(b, path)))
		})
	}
}

func BenchmarkKeepAlive(b *testing.B) {
	b.Run("bare", keepAlive)
	b.Run("guarded", keepAlive)
}

func keepAlive(b *testing.B) {
	ours, bare := startBoth(b)
	expect.Ratio(b, "µs", rounds, ours.requests(b, "/api/clean"), bare.requests(b, ours.twin(b, "/api/clean")))
}

// requests are all on one connection.
func (s server) requests(b *testing.B, path string) func() float64 {
	client := s.client()
	b.Cleanup(client.CloseIdleConnections)
	return s.perOperation(b, 2000, func() { s.ask(b, client, http.MethodGet, path) })
}

func BenchmarkLibrary(b *testing.B) {
	const path = "/200"
	b.Run("connection", func(b *testing.B) {
		ours, bare := startBoth(b)
		expect.Ratio(b, "µs", rounds, ours.connections(b, path), bare.connections(b, path))
	})
	b.Run("request", func(b *testing.B) {
		ours, bare := startBoth(b)
		expect.Ratio(b, "µs", rounds, ours.requests(b, path), bare.requests(b, path))
	})
}

func (s server) residentKiB(b *testing.B) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	expect.NoError(b, err)
	size, err := strconv.ParseFloat(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	expect.NoError(b, err)
	return size
}

// Each round has new servers. It counts what 1,500 more connections add to 500, garbage included.
func BenchmarkIdleMemory(b *testing.B) {
	const warming, counted = 500, 1500
	round := func(useBare bool) func() float64 {
		return func() float64 {
			s, bare := startBoth(b)
			path := "/api/clean"
			if useBare {
				s, path = bare, s.twin(b, path)
			}
			var before float64
			for i := range warming + counted {
				if i == warming {
					before = s.residentKiB(b)
				}
				client := s.client()
				defer client.CloseIdleConnections()
				s.ask(b, client, http.MethodGet, path)
			}
			return (s.residentKiB(b) - before) / counted
		}
	}
	expect.Ratio(b, "KiB", 6, round(false), round(true))
}

// The ratio is to the bare server's CPU for a new connection, most of which is the handshake.
func BenchmarkHelloToFingerprints(b *testing.B) {
	const recordHeaderLen, times = 5, 20_000
	message := wiretest.TCPCaptures(b)["chromium/ipv4"].ClientHello.Records[recordHeaderLen:]
	fingerprint := func() {
		hello, err := clienthello.Parse(message)
		expect.NoError(b, err)
		clienthello.MD5(hello.JA3())
		hello.JA4(clienthello.OverTCP)
	}
	_, bare := startBoth(b)
	expect.Ratio(b, "µs", rounds, server{pid: os.Getpid()}.perOperation(b, times, fingerprint), bare.connections(b, "/0"))
	b.ReportMetric(testing.AllocsPerRun(100, fingerprint), "allocations")
}

// Each round asks for a new visit's names, as many times as a real one's resolvers do.
func BenchmarkDNSProbe(b *testing.B) {
	const visits, queriesEach = 20, 100
	ours, bare := startBoth(b)
	client := ours.client()
	defer client.CloseIdleConnections()
	queries := func(s server) func() float64 {
		conn, err := dns.Dial("udp", s.dns)
		expect.NoError(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		return func() float64 {
			var names []string
			for range visits {
				var plan struct {
					Names []string `json:"dns_names"`
				}
				expect.NoError(b, json.Unmarshal(ours.ask(b, client, http.MethodPost, "/api/v1/visits"), &plan))
				for i := range queriesEach {
					names = append(names, plan.Names[i%len(plan.Names)]+".")
				}
			}
			expect.NoError(b, conn.SetDeadline(time.Now().Add(time.Minute)))
			return s.perOperation(b, len(names), func() {
				expect.NoError(b, conn.WriteMsg(new(dns.Msg).SetQuestion(names[0], dns.TypeA).SetEdns0(1232, false)))
				if reply, err := conn.ReadMsg(); err != nil || len(reply.Answer) != 1 {
					b.Fatal(err, reply)
				}
				names = names[1:]
			})()
		}
	}
	expect.Ratio(b, "µs", rounds, queries(ours), queries(bare))
}
