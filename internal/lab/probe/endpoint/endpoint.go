// Package endpoint is the lab's side of the server that its probes aim at.
package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/lab/bundle"
)

const (
	// requestTimeout is for a log of a minute's probes on a loaded machine.
	requestTimeout = 30 * time.Second
	dialTimeout    = 5 * time.Second
	// longestAnswer is above a log with all the arrivals that a server has room for.
	longestAnswer = 256 << 20
)

// Where there is no server in a family, probes aim at these, which the internet does not route.
var (
	standIn4 = netip.MustParseAddr("203.0.113.254")
	standIn6 = netip.MustParseAddr("2001:db8:ffff::fe")
)

// Server is all that a run knows about the endpoint. It can be sent to another process.
type Server struct {
	bundle.Endpoint
	TreatAsPublic []netip.Prefix
	Origin, Key   string
	// Authority holds certificates to trust beside the system's.
	Authority []byte
	// Ahead is how far its clock is ahead of this machine's.
	Ahead time.Duration
}

// Absent returns an aim for probes where there is no server.
func Absent(why string) Server {
	return Server{
		Endpoint: bundle.Endpoint{
			Domain:    string(zone.StandIn),
			Addresses: []netip.Addr{standIn4, standIn6},
			HTTPPort:  80,
			HTTPSPort: 443,
			STUNPort:  3478,
			Absent:    why,
		},
		TreatAsPublic: []netip.Prefix{netip.PrefixFrom(standIn4, 32), netip.PrefixFrom(standIn6, 128)},
	}
}

// Address returns where probes of one IP version go.
func (s Server) Address(version int) netip.Addr {
	return s.Addresses[slices.IndexFunc(s.Addresses, func(addr netip.Addr) bool { return addr.Is4() == (version == 4) })]
}

// Name returns what to call the server: its domain, or without one its host.
func (s Server) Name() string { return cmp.Or(s.Host, s.Domain) }

// wellKnownIPv4Name exists so that a device can find NAT64 by it (RFC 7050).
const wellKnownIPv4Name = "ipv4only.arpa"

// IPv4OnlyName returns a name that has no IPv6 address, and one of its IPv4 addresses. DNS64 shows in the answer to it.
func (s Server) IPv4OnlyName() (name string, address netip.Addr) {
	switch {
	case !s.LacksZone():
		return zone.Domain(s.Domain).Host(zone.Web, 4), s.Address(4)
	case s.IPv4Name != "":
		return s.IPv4Name, s.Address(4)
	}
	return wellKnownIPv4Name, netip.AddrFrom4([4]byte{192, 0, 0, 170})
}

// Roots returns what vouches for the server.
func Roots(authority []byte) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(authority)
	return roots
}

// Client asks a server with its lab key.
type Client struct {
	Server
	http http.Client
}

// Dial opens a connection to HOST:PORT.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// New returns a client that leaves no connection open, since one could be taken for a leak.
func New(server Server, dial Dial) *Client {
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	return &Client{Server: server, http: http.Client{
		Timeout: requestTimeout,
		Transport: &http.Transport{
			TLSClientConfig:   &tls.Config{RootCAs: Roots(server.Authority)},
			DisableKeepAlives: true,
			DialContext:       dial,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // The key must go nowhere else.
	}}
}

// Refusal is the error for a server that was reached, and cannot be used.
type Refusal struct{ Why string }

func (r *Refusal) Error() string { return r.Why }

// Learn asks the server at an origin what it is.
func Learn(ctx context.Context, origin, key string, authority []byte) (Server, error) {
	c := New(Server{Origin: origin, Key: key, Authority: authority}, nil)
	var told evidence.LabEndpoint
	if err := c.Call(ctx, http.MethodGet, evidence.LabEndpointPath, nil, &told); err != nil {
		return c.Server, err
	}
	// The answer was half a round trip under way, so this errs towards a cut-off that is early.
	c.Ahead = time.Until(told.Time)
	c.TreatAsPublic = told.TreatAsPublic
	c.Endpoint = bundle.Endpoint{
		Domain:    cmp.Or(told.Domain, string(zone.StandIn)),
		Host:      told.Host,
		IPv4Name:  told.IPv4Name,
		Addresses: told.Addresses,
		HTTPPort:  told.HTTPPort,
		HTTPSPort: told.HTTPSPort,
		STUNPort:  told.STUNPort,
	}
	switch {
	case told.Domain == "" && told.Host == "":
		return c.Server, &Refusal{"it runs in local mode, and a lab needs one with --host or --domain"}
	case len(told.Addresses) == 0:
		return c.Server, &Refusal{"it knows no public address of its own"}
	case told.DNSPort == 0 && !c.LacksZone() || told.STUNPort == 0 || told.HTTPSPort == 0 || told.HTTPPort == 0:
		return c.Server, &Refusal{"a lab needs its DNS, STUN, HTTP and HTTPS services, and one of them is off"}
	}
	for _, standIn := range []netip.Addr{standIn4, standIn6} {
		if !slices.ContainsFunc(c.Addresses, func(addr netip.Addr) bool { return addr.Is4() == standIn.Is4() }) {
			c.Addresses = append(c.Addresses, standIn)
			c.TreatAsPublic = append(c.TreatAsPublic, netip.PrefixFrom(standIn, standIn.BitLen()))
		}
	}
	return c.Server, nil
}

// OpenLog returns a new token, and the id of its log.
func (c *Client) OpenLog(ctx context.Context) (ticket evidence.LabTicket, err error) {
	if c.Absent != "" {
		return evidence.LabTicket{Token: strings.ToLower(rand.Text())}, nil
	}
	err = c.Call(ctx, http.MethodPost, evidence.LabLogsPath, nil, &ticket)
	return ticket, err
}

// TakeLog closes a log and returns it, with its times by this machine's clock.
func (c *Client) TakeLog(ctx context.Context, id string) (log evidence.LabLog, err error) {
	if c.Absent == "" {
		err = c.Call(ctx, http.MethodDelete, evidence.LabLogsPath+"/"+id, nil, &log)
	}
	for i := range log.Arrivals {
		log.Arrivals[i].Time = log.Arrivals[i].Time.Add(-c.Ahead)
	}
	return log, err
}

// Call sends a body and decodes the answer. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, body, answer any) error {
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Origin+path, &sent)
	if err != nil {
		return err
	}
	request.Header.Set(evidence.LabKeyHeader, c.Key)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if distrust, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Refusal{"its certificate is not trusted: " + distrust.Err.Error()}
	}
	if err != nil {
		return fmt.Errorf("ask the endpoint: %w", errors.Unwrap(err)) // The URL is left out, because it holds a log's id.
	}
	defer func() { _ = response.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(response.Body, longestAnswer))
	if response.StatusCode >= http.StatusMultipleChoices {
		var problem struct{ Detail string }
		_ = decoder.Decode(&problem) // Without a detail, the status is reported.
		return &Refusal{"the endpoint answered: " + cmp.Or(problem.Detail, response.Status)}
	}
	if answer != nil && decoder.Decode(answer) != nil {
		return &Refusal{"its answer is not that of a dyetrace server"}
	}
	return nil
}
