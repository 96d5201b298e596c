package check

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"dyetrace/internal/api/problem"
)

// carrier says how one request travels. Each request opens a connection of its own.
type carrier struct {
	network string // "tcp" or "udp", perhaps with a family
	// address is dialled if the name does not resolve. Some VPNs strip AAAA records. That would hide
	// an IPv6 leak from a test by name, while any site could still find it by using an address.
	address netip.Addr
	// pinned holds the SHA-256 hashes of the certificates to accept, in place of those that an authority vouches for.
	pinned []string
}

func (c carrier) tlsConfig(roots *x509.CertPool) *tls.Config {
	if len(c.pinned) == 0 {
		return &tls.Config{RootCAs: roots}
	}
	verify := func(state tls.ConnectionState) error {
		hash := sha256.Sum256(state.PeerCertificates[0].Raw)
		if !slices.Contains(c.pinned, hex.EncodeToString(hash[:])) {
			return errors.New("the certificate is none of those that the server's plan names")
		}
		return nil
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify}
}

var overTCP = carrier{network: "tcp"}

func (r *run) dial(ctx context.Context, via carrier, target string) (net.Conn, error) {
	conn, err := r.Route.Dial(ctx, via.network, target)
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved && via.address.IsValid() {
		_, port, _ := net.SplitHostPort(target)
		return r.Route.Dial(ctx, via.network, net.JoinHostPort(via.address.String(), port))
	}
	return conn, err
}

// dialledSocket lets QUIC use a socket that the route has already dialled.
type dialledSocket struct{ net.Conn }

func (c dialledSocket) ReadFrom(p []byte) (int, net.Addr, error) {
	n, err := c.Read(p)
	return n, c.RemoteAddr(), err
}

func (c dialledSocket) WriteTo(p []byte, _ net.Addr) (int, error) { return c.Write(p) }

// transport returns the means to send one request. It ignores proxy variables in the environment, so that a check
// uses only the proxy that the user named.
func (r *run) transport(ctx context.Context, via carrier) http.RoundTripper {
	config := via.tlsConfig(r.Roots)
	if strings.HasPrefix(via.network, "udp") {
		return &http3.Transport{
			TLSClientConfig: config,
			Dial: func(_ context.Context, target string, config *tls.Config, options *quic.Config) (*quic.Conn, error) {
				socket, err := r.dial(ctx, via, target)
				if err != nil {
					return nil, err
				}
				context.AfterFunc(ctx, func() { _ = socket.Close() })
				return quic.Dial(ctx, dialledSocket{socket}, socket.RemoteAddr(), config, options)
			},
		}
	}
	if r.Proxy != nil {
		via = overTCP // the proxy chooses the IP version, from the name
	}
	return &http.Transport{
		TLSClientConfig: config, DisableKeepAlives: true, Proxy: http.ProxyURL(r.Proxy),
		DialContext: func(_ context.Context, _, target string) (net.Conn, error) { return r.dial(ctx, via, target) },
	}
}

// ask makes one request, and decodes its JSON into answer unless that is nil. If the server refuses, the error is
// a *problem.Problem.
func (r *run) ask(ctx context.Context, via carrier, method, target string, answer any) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return errors.New("the server's plan holds something that is no URL")
	}
	request.Header.Set("User-Agent", "dyetrace")
	transport := r.transport(ctx, via)
	if closer, ok := transport.(io.Closer); ok {
		defer func() { _ = closer.Close() }()
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := readAnswer(response.Body)
	if err != nil {
		return err
	}
	var refusal problem.Problem
	switch {
	case response.StatusCode < http.StatusMultipleChoices && (answer == nil || json.Unmarshal(body, answer) == nil):
		return nil
	case response.Header.Get("Content-Type") == "application/problem+json" && json.Unmarshal(body, &refusal) == nil:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		refusal.RetryAfter = time.Duration(seconds) * time.Second
		return &refusal
	case ctx.Err() != nil: // The answer was cut short.
		return ctx.Err()
	}
	return fmt.Errorf("it answered with status %d, and not as a dyetrace server does", response.StatusCode)
}

func (r *run) url(path ...string) string { return r.Options.Server.JoinPath(path...).String() }

// hostOf returns the host of a URL from the plan.
func hostOf(text string) string {
	if parsed, err := url.Parse(text); err == nil {
		return parsed.Hostname()
	}
	return ""
}

// explain says in a sentence why a request got no answer.
func explain(err error) string {
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return "The server refused: " + refusal.Detail
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("The server's certificate is not trusted (%v). For one of your own, pass --ca FILE.", untrusted.Err)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && (failed.Op == "proxyconnect" || strings.HasPrefix(failed.Op, "socks")) {
		return fmt.Sprintf("The proxy did not carry the request: %v.", failed.Err)
	}
	plain, ok := errors.AsType[tls.RecordHeaderError](err)
	if errors.Is(err, http.ErrSchemeMismatch) || ok && string(plain.RecordHeader[:]) == "HTTP/" {
		return "That port speaks plain HTTP. Begin the address with http://, or give the HTTPS port."
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "The server did not answer in time."
	}
	return fmt.Sprintf("The server could not be reached: %v.", err)
}
