package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/server/httptap"
	"dyetrace/internal/server/listen"
)

const domain = "leak.example"

// running is a whole server on loopback, in public mode unless changed.
type running struct {
	*Server
	t     *testing.T
	roots *x509.CertPool
	stop  func()
	slow  int // requests begun by slowRequest
}

// failOnLog fails the test on any log line: bad input is no server error.
type failOnLog struct{ t *testing.T }

func (f failOnLog) Write(line []byte) (int, error) {
	f.t.Errorf("the server logged: %s", line)
	return len(line), nil
}

func start(t *testing.T, changes ...func(*Config)) *running {
	t.Helper()
	t.Parallel()
	return startNow(t, changes...)
}

// startNow is start for a test that must not run beside others.
func startNow(t *testing.T, changes ...func(*Config)) *running {
	t.Helper()
	free := listen.Loopback(0)
	config := Config{
		Domain: domain, PublicIPs: free.Hosts, HTTP: free, HTTPS: free, DNS: free, STUN: free,
		DataDir: datadir.Dir(t.TempDir()), RateLimits: true, Tracker: true, Timeouts: httptap.DefaultTimeouts,
		Log: slog.New(slog.NewTextHandler(failOnLog{t}, nil)),
	}
	for _, change := range changes {
		change(&config)
	}
	s, err := Open(config)
	expect.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		expect.NoError(t, <-stopped)
	})

	r := &running{Server: s, t: t, roots: x509.NewCertPool(), stop: stop}
	if config.Certificate != nil {
		r.roots.AddCert(config.Certificate.Leaf)
		return r
	}
	pem, err := os.ReadFile(s.SelfSignedPath)
	expect.NoError(t, err)
	r.roots.AppendCertsFromPEM(pem)
	return r
}

func localMode(c *Config) { c.Domain, c.PublicIPs, c.DNS = "", nil, listen.Address{} }

func (r *running) address(service string) string {
	return fmt.Sprintf("127.0.0.1:%d", r.Sockets[service].Port)
}

func (r *running) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{RootCAs: r.roots, ServerName: domain, NextProtos: protocols}
}

func (r *running) dial(network, service string) net.Conn {
	c, err := net.Dial(network, r.address(service))
	expect.NoError(r.t, err)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

var versions = []string{"HTTP/1.1", "HTTP/2.0", "HTTP/3.0"}

// client speaks one HTTP version, and finds every host name on 127.0.0.1.
func (r *running) client(version string) *http.Client {
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if version == "HTTP/3.0" {
		transport := &http3.Transport{
			TLSClientConfig: &tls.Config{RootCAs: r.roots},
			Dial: func(ctx context.Context, _ string, tls *tls.Config, config *quic.Config) (*quic.Conn, error) {
				return quic.DialAddr(ctx, r.address("quic"), tls, config)
			},
		}
		r.t.Cleanup(func() { _ = transport.Close() })
		client.Transport = transport
		return client
	}
	client.Transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: r.roots}, ForceAttemptHTTP2: version == "HTTP/2.0",
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}
	r.t.Cleanup(client.CloseIdleConnections)
	return client
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask sends a request to a URL, or to a path on the domain, with pairs of header names and values.
func (r *running) ask(client *http.Client, method, target string, header ...string) answer {
	r.t.Helper()
	if strings.HasPrefix(target, "/") {
		target = r.Layout.Origin(domain) + target
	}
	request, err := http.NewRequestWithContext(r.t.Context(), method, target, nil)
	expect.NoError(r.t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	response, err := client.Do(request)
	expect.NoError(r.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	expect.NoError(r.t, err)
	return answer{response.StatusCode, response.Header, string(body)}
}

func decode[T any](t *testing.T, body string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		t.Fatalf("%v: %s", err, body)
	}
	return value
}

func (r *running) connection(client *http.Client, header ...string) evidence.Connection {
	r.t.Helper()
	return decode[evidence.Connection](r.t, r.ask(client, http.MethodGet, "/api/v1/connection", header...).body)
}

func (r *running) newVisit() api.Plan {
	return decode[api.Plan](r.t, r.ask(r.client("HTTP/2.0"), http.MethodPost, "/api/v1/visits").body)
}

func (r *running) report(id string) api.Report {
	return decode[api.Report](r.t, r.ask(r.client("HTTP/2.0"), http.MethodGet, "/api/v1/visits/"+id).body)
}

// stillServes checks that each protocol answers a new client.
func (r *running) stillServes() {
	r.t.Helper()
	for _, version := range versions {
		expect.Equal(r.t, version, r.ask(r.client(version), http.MethodGet, "/healthz").body, "ok\n")
	}
}

func hostOf(t *testing.T, rawURL string) string {
	parsed, err := url.Parse(rawURL)
	expect.NoError(t, err)
	return parsed.Hostname()
}

var loopback4 = netip.MustParseAddr("127.0.0.1")
