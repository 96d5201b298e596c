package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/miekg/dns"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/client/dial"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/datagram"
	"dyetrace/internal/server/tracker"
)

// reply is what a service said of us. A knock speaks its protocol, so that an open port alone is no pass.
type reply struct {
	seenAs  netip.Addr
	headers []evidence.Header
	chain   []*x509.Certificate
	// foreignHello means that the server took somebody else's ClientHello for ours.
	foreignHello bool
	// direct means that the server knew of no proxy on the way.
	direct bool
}

// helloMark is a protocol that no other client offers.
const helloMark = "dyetrace-doctor"

type knock func(context.Context, netip.AddrPort) (reply, error)

// stranger is an answer that is not this site's.
type stranger string

func (s stranger) Error() string { return string(s) }

// refusal is dyetrace's own answer to a proxy that names no visitor.
type refusal string

func (r refusal) Error() string { return string(r) }

var errSilent = errors.New("no answer")

func (e *exam) knockDNS(network string) knock {
	return func(ctx context.Context, at netip.AddrPort) (r reply, err error) {
		response, err := ask(ctx, network, at, zone.WhoamiLabel+"."+e.apex(), dns.TypeTXT)
		if err != nil {
			return r, err
		}
		if response.Authoritative && len(response.Answer) > 0 {
			r.seenAs, err = ipaddr.Parse(dns.Field(response.Answer[0], 1))
			if err == nil {
				return r, nil
			}
		}
		return r, stranger(fmt.Sprintf("its answer for %s was %s", e.Domain, dns.RcodeToString[response.Rcode]))
	}
}

func knockSTUN(ctx context.Context, at netip.AddrPort) (reply, error) {
	seenAs, _, failure := publicstun.AskSTUN(ctx, dial.Route{}, at.String(), ipaddr.Version(at.Addr()))
	switch failure {
	case "":
		return reply{seenAs: seenAs}, nil
	case evidence.BadAnswer:
		return reply{}, stranger("it refused a binding request")
	}
	return reply{}, errSilent
}

// knockTracker asks for a connection id, which is all that the tracker gives out without a visit.
func knockTracker(ctx context.Context, at netip.AddrPort) (reply, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "udp", at.String())
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = socket.Close() }()
	const resendAfter = time.Second
	transaction := rand.Uint32()
	answer := make([]byte, datagram.MaxSize)
	for ctx.Err() == nil {
		_ = socket.SetDeadline(time.Now().Add(resendAfter))
		if _, err := socket.Write(tracker.ConnectRequest(transaction)); err != nil {
			return reply{}, err
		}
		n, err := socket.Read(answer)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			return reply{}, err
		case tracker.AnswersConnect(answer[:n], transaction):
			return reply{}, nil
		default:
			return reply{}, stranger("its answer was not a tracker's")
		}
	}
	return reply{}, errSilent
}

func knockWeb(origin string, header http.Header) knock {
	return func(ctx context.Context, at netip.AddrPort) (reply, error) {
		chains := make(chan []*x509.Certificate, 1)
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, at.String())
		}
		r, err := describe(ctx, origin, header, &http.Transport{
			DialContext:        dial,
			DisableKeepAlives:  true,
			DisableCompression: true,
			// Any certificate will do here, since that has a check of its own.
			TLSClientConfig: &tls.Config{
				InsecureSkipVerify: true,
				NextProtos:         []string{"http/1.1", helloMark},
				VerifyConnection: func(state tls.ConnectionState) error {
					chains <- state.PeerCertificates
					return nil
				},
			},
		})
		if len(chains) > 0 {
			r.chain = <-chains
		}
		return r, err
	}
}

// knockQUIC asks for the WebTransport host, whose certificate is there before the site's is.
func (e *exam) knockQUIC(ctx context.Context, at netip.AddrPort) (reply, error) {
	transport := &http3.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		Dial: func(ctx context.Context, _ string, config *tls.Config, options *quic.Config) (*quic.Conn, error) {
			return quic.DialAddr(ctx, at.String(), config, options)
		},
	}
	defer func() { _ = transport.Close() }()
	host := e.Domain.Host(zone.WebTransport, ipaddr.Version(at.Addr()))
	if e.layout.LacksZone() {
		host = at.String()
	}
	return describe(ctx, "https://"+host, nil, transport)
}

func describe(ctx context.Context, origin string, header http.Header, transport http.RoundTripper) (r reply, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+"/api/v1/connection", nil)
	if err != nil {
		return r, err
	}
	maps.Copy(request.Header, header)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return r, err
	}
	defer func() { _ = response.Body.Close() }()
	body := json.NewDecoder(io.LimitReader(response.Body, 1<<20))
	var seen evidence.Connection
	var refused problem.Problem
	switch {
	case response.StatusCode == http.StatusOK && body.Decode(&seen) == nil && seen.IP.Address.IsValid():
		foreign := seen.TCP.Code == evidence.BehindProxy && seen.TLS.TLS != nil && !slices.Contains(seen.TLS.ClientHello.ALPN, helloMark)
		return reply{seenAs: seen.IP.Address, headers: seen.Headers, foreignHello: foreign, direct: seen.TCP.Code != evidence.BehindProxy}, nil
	case response.StatusCode == http.StatusBadGateway && body.Decode(&refused) == nil && refused.Detail != "":
		return r, refusal(refused.Detail)
	}
	return r, stranger(fmt.Sprintf("its answer was %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
}
