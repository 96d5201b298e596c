package rig

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"dyetrace/internal/certs"
	"dyetrace/internal/evidence"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/sandbox"
	"dyetrace/internal/lab/simnet"
	"dyetrace/internal/zone"
)

// requestTimeout is for a log of a minute's probes on a loaded machine.
const requestTimeout = 30 * time.Second

// Endpoint is a real `dyetrace serve`, with its limits on, that is asked from its own host.
type Endpoint struct {
	bundle.Endpoint
	// AuthorityFile is the certificate that its clients must trust.
	AuthorityFile string

	key    string
	client http.Client
}

func startEndpoint(host *sandbox.Host, program string, authority *certs.Authority) (*Endpoint, error) {
	files, err := authority.Issue(host.Dir, zone.Domain(simnet.Domain).CertificateNames()...)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{
		Endpoint:      bundle.Endpoint{Domain: simnet.Domain, Addresses: simnet.ServerAddress.All(), HTTPPort: 80, HTTPSPort: 443, STUNPort: 3478},
		AuthorityFile: files.Authority, key: rand.Text(),
	}
	e.client = http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}, DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (conn net.Conn, err error) {
			err = host.Do(func() (err error) {
				conn, err = net.Dial("tcp", netip.AddrPortFrom(simnet.ServerAddress.V4, e.HTTPSPort).String())
				return err
			})
			return conn, err
		},
	}}
	_, err = host.Start("\nhttps://"+simnet.Domain+"\n", program, "serve", "--offline", "--data-dir", host.Dir, "--quic", "off",
		"--domain", simnet.Domain, "--tls-cert", files.Certificate, "--tls-key", files.Key, "--lab-key", e.key,
		"--treat-as-public", strings.Join(simnet.PublicRanges(), ","))
	return e, err
}

// OpenLog returns a new token, and the id of its log.
func (e *Endpoint) OpenLog() (ticket evidence.LabTicket, err error) {
	err = e.call(http.MethodPost, evidence.LabLogsPath, &ticket)
	return ticket, err
}

// TakeLog closes a log and returns it.
func (e *Endpoint) TakeLog(id string) (log evidence.LabLog, err error) {
	err = e.call(http.MethodDelete, evidence.LabLogsPath+"/"+id, &log)
	return log, err
}

func (e *Endpoint) call(method, path string, answer any) error {
	request, err := http.NewRequest(method, "https://"+e.Domain+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set(evidence.LabKeyHeader, e.key)
	response, err := e.client.Do(request)
	if err != nil {
		return fmt.Errorf("ask the endpoint: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the endpoint answered %s", response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
