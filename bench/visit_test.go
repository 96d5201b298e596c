//go:build linux

package bench

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/pion/stun/v3"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/sync/errgroup"

	"dyetrace/internal/api"
	"dyetrace/internal/expect"
)

// BenchmarkWholeVisits reports the visits that a server completes in a second of its own CPU time. Elapsed time would
// mostly measure the visitors, who share the machine. The bare server takes the same connections, requests and
// datagrams, and sends bodies of the same lengths.
func BenchmarkWholeVisits(b *testing.B) {
	b.Run("bare", wholeVisits)
	b.Run("guarded", wholeVisits)
}

func wholeVisits(b *testing.B) {
	const atOnce, visitsEach = 4, 5
	ours, bare := startBoth(b)
	model := &visitor{server: ours}
	expect.NoError(b, model.visit())
	visitsPerSecond := func(s server, model *visitor) func() float64 {
		return func() float64 {
			before := s.cpu(b)
			var crowd errgroup.Group
			crowd.SetLimit(atOnce)
			for range atOnce * visitsEach {
				crowd.Go((&visitor{server: s, model: model}).visit)
			}
			expect.NoError(b, crowd.Wait())
			return atOnce * visitsEach / (s.cpu(b) - before).Seconds()
		}
	}
	expect.Ratio(b, "visits/s", rounds, visitsPerSecond(ours, nil), visitsPerSecond(bare, model))
}

// These counts are Chromium's, from BenchmarkVisitCost in e2e.
const (
	queriesInAVisit = 100
	stunExchanges   = 3 // each a Binding and an Allocate request
	pings           = 5
)

// visitor sends what Chromium sends in one visit, without its pauses. After an error it sends no more.
type visitor struct {
	server server
	// model is set for the bare server. It is a visit to dyetrace, whose plan and lengths are used.
	model *visitor

	plan    api.Plan
	lengths []int // of each answer so far
	err     error
}

func (v *visitor) visit() error {
	v.connectInVain()
	page := v.overTCP()
	defer page.CloseIdleConnections()
	for _, path := range []string{"/", "/assets/app.css", "/assets/app.js", "/assets/icon.svg"} {
		v.ask(page, http.MethodGet, path)
	}
	v.readPlan(v.ask(page, http.MethodPost, "/api/v1/visits"))
	if v.err != nil {
		return v.err
	}
	readReport := func() { v.ask(page, http.MethodGet, "/api/v1/visits/"+v.plan.ID) }

	v.ask(page, http.MethodPost, v.plan.DualStack)
	// Loopback stands in for both IP versions.
	for range 2 {
		v.askAndClose(http.MethodPost, v.plan.Paths[0].HTTP)
	}
	readReport()
	v.testWebRTC()
	readReport()
	for range 2 {
		v.testQUIC()
	}
	readReport()
	for range pings {
		v.ask(page, http.MethodGet, "/healthz")
	}
	for range 4 {
		v.ask(page, http.MethodGet, "/api/v1/ip/198.51.100.7?reverse_dns=false")
	}
	v.testDNS(page)
	for range 3 {
		readReport()
	}
	v.checkLargePackets()
	return v.err
}

// connectInVain makes the spare connection that Chromium opens beside the page's.
func (v *visitor) connectInVain() {
	config := v.trust()
	config.NextProtos = []string{"h2"}
	connection, err := tls.Dial("tcp", v.server.https, config)
	if err == nil {
		err = connection.Close()
	}
	v.err = errors.Join(v.err, err)
}

func (v *visitor) readPlan(body []byte) {
	if v.model != nil {
		v.plan = v.model.plan
	} else if v.err == nil {
		v.err = json.Unmarshal(body, &v.plan)
	}
}

func (v *visitor) testWebRTC() {
	allocate := stun.NewType(stun.MethodAllocate, stun.ClassRequest)
	var packets [][]byte
	for range stunExchanges {
		packets = append(packets,
			stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw,
			stun.MustBuild(stun.TransactionID, allocate, stun.NewUsername(v.plan.STUNToken)).Raw)
	}
	v.exchange(v.server.stun, packets)
}

// testQUIC asks over TCP first, as a browser does while its QUIC handshake is under way.
func (v *visitor) testQUIC() {
	target := v.plan.Paths[0].HTTP3 + "?brief=true"
	v.askAndClose(http.MethodPost, target)
	connection := &http3.Transport{TLSClientConfig: v.trust()}
	v.ask(connection, http.MethodPost, target)
	v.err = errors.Join(v.err, connection.Close())
}

func (v *visitor) testDNS(page http.RoundTripper) {
	names, kinds := v.plan.DNSNames, []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS}
	var packets [][]byte
	for i := range queriesInAVisit {
		packet, err := new(dns.Msg).SetQuestion(names[i%len(names)]+".", kinds[i%len(kinds)]).SetEdns0(1232, true).Pack()
		v.err = errors.Join(v.err, err)
		packets = append(packets, packet)
	}
	v.exchange(v.server.dns, packets)
	for _, name := range append(names, v.plan.DNSFailoverNames[0]) {
		v.ask(page, http.MethodGet, "https://"+name+"/assets/icon.svg")
	}
}

func (v *visitor) checkLargePackets() {
	connection := v.overTCP()
	defer connection.CloseIdleConnections()
	for _, path := range []string{"/healthz", "/healthz?" + strings.Repeat("X", 3000), "/api/v1/padding"} {
		v.ask(connection, http.MethodGet, path)
	}
}

// trust offers the key exchange that browsers do.
func (v *visitor) trust() *tls.Config {
	config := v.server.trust.Clone()
	config.CurvePreferences = []tls.CurveID{tls.X25519MLKEM768, tls.X25519}
	return config
}

func (v *visitor) overTCP() *http.Transport {
	return &http.Transport{TLSClientConfig: v.trust(), ForceAttemptHTTP2: true}
}

func (v *visitor) askAndClose(method, target string) {
	connection := v.overTCP()
	defer connection.CloseIdleConnections()
	v.ask(connection, method, target)
}

// ask takes a path or a URL. It returns the body as it was sent, compressed or not.
func (v *visitor) ask(connection http.RoundTripper, method, target string) (body []byte) {
	if v.err == nil {
		body, v.err = fetch(connection, v.request(method, target))
		v.lengths = append(v.lengths, len(body))
	}
	return body
}

func (v *visitor) request(method, target string) *http.Request {
	wanted, _ := url.Parse(target) // It is a constant, or from our own server.
	request := &http.Request{
		Method: method,
		Host:   domain,
		URL:    &url.URL{Scheme: "https", Host: v.server.https, Path: wanted.Path, RawQuery: wanted.RawQuery},
		Header: chromiumHeaders,
	}
	if wanted.Host != "" {
		request.Host = wanted.Host
	}
	if v.model != nil {
		request.URL.Path = fmt.Sprint("/", v.model.lengths[len(v.lengths)])
	}
	return request
}

var chromiumHeaders = http.Header{
	"Accept":             {"*/*"},
	"Accept-Encoding":    {"gzip, deflate, br, zstd"},
	"Accept-Language":    {"en-US,en;q=0.9"},
	"Dyetrace-Page":      {"1"},
	"Priority":           {"u=1, i"},
	"Sec-Ch-Ua":          {`"Chromium";v="156", "Not_A Brand";v="24"`},
	"Sec-Ch-Ua-Mobile":   {"?0"},
	"Sec-Ch-Ua-Platform": {`"Linux"`},
	"Sec-Fetch-Dest":     {"empty"},
	"Sec-Fetch-Mode":     {"cors"},
	"Sec-Fetch-Site":     {"same-origin"},
	"User-Agent":         {"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36"},
}

func fetch(connection http.RoundTripper, request *http.Request) ([]byte, error) {
	response, err := connection.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s answered %s: %s", request.URL.Path, response.Status, body)
	}
	return body, errors.Join(err, response.Body.Close())
}

// exchange sends each datagram, and waits for its answer.
func (v *visitor) exchange(address string, packets [][]byte) {
	socket, err := net.Dial("udp", address)
	if err != nil {
		v.err = errors.Join(v.err, err)
		return
	}
	v.err = errors.Join(v.err, socket.SetDeadline(time.Now().Add(time.Minute)))
	answer := make([]byte, 1500)
	for i := 0; i < len(packets) && v.err == nil; i++ {
		_, writeErr := socket.Write(packets[i])
		_, readErr := socket.Read(answer)
		v.err = errors.Join(writeErr, readErr)
	}
	v.err = errors.Join(v.err, socket.Close())
}
