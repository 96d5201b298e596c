package prober

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/probe/endpoint"
)

const (
	exchangeEvery = 50 * time.Millisecond
	// exchangeTimeout ends a probe before TCP would send its SYN again.
	exchangeTimeout = 900 * time.Millisecond

	// A SYN has no room for a label, so its source port stands for one. These lie
	// below the ports that the system hands out.
	firstControlPort = 10000
	firstProbePort   = 20000
	portCount        = 9000
)

type exchanges struct {
	Job
	roots *x509.CertPool
}

func runExchanges(ctx context.Context, job Job, log *csv.Writer, begin func()) error {
	authority, err := os.ReadFile(job.Authority)
	if err != nil {
		return err
	}
	e := exchanges{job, endpoint.Roots(authority)}

	var logging sync.Mutex
	var running sync.WaitGroup
	defer running.Wait()
	begin()
	tick := time.Tick(exchangeEvery)
	for number := job.First; ctx.Err() == nil; number++ {
		for stream := range job.Targets {
			if stream != dye.System && stream.Kind() != dye.HTTPS {
				continue
			}
			running.Go(func() {
				probe := e.try(ctx, dye.ID{Stream: stream, Number: number})
				logging.Lock()
				defer logging.Unlock()
				_ = log.Write(probe.Fields())
				log.Flush() // The runner reads the log for answers.
			})
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
	return nil
}

func (e exchanges) try(ctx context.Context, id dye.ID) bundle.Probe {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(e.Timeout, exchangeTimeout))
	defer cancel()
	probe := bundle.Probe{Time: time.Now(), Control: e.Control, ID: id, Result: bundle.Answered}
	var err error
	if id.Stream == dye.System {
		_, err = LookUp(ctx, exec.CommandContext, e.name(id))
	} else {
		probe.Port = firstProbePort
		if e.Control {
			probe.Port = firstControlPort
		}
		probe.Port += uint16((3*id.Number + int(id.Stream-dye.HTTPS4)) % portCount)
		err = e.fetch(ctx, id, probe.Port)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		probe.Result = errno.Error()
	} else if err != nil {
		probe.Result = "no answer"
	}
	return probe
}

// dialFrom returns a connection whose closing leaves nothing that the system would go on sending.
func dialFrom(ctx context.Context, port uint16, to netip.AddrPort) (net.Conn, error) {
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{Port: int(port)}}).DialContext(ctx, "tcp", to.String())
	if err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
	}
	return conn, err
}

// tlsConfig puts a probe's label in the server name, where a capture shows it.
func (e exchanges) tlsConfig(id dye.ID) *tls.Config {
	// The classic key share keeps the hello, and the label in it, to one packet.
	config := &tls.Config{ServerName: e.name(id), RootCAs: e.roots, CurvePreferences: []tls.CurveID{tls.X25519}}
	if e.Host == "" {
		return config
	}
	// Without a zone no certificate covers that name, so the server has to prove its host.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{DNSName: e.Host, Roots: e.roots, Intermediates: x509.NewCertPool()}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	return config
}

func (e exchanges) fetch(ctx context.Context, id dye.ID, port uint16) error {
	plain, err := dialFrom(ctx, port, e.Targets[id.Stream])
	if err != nil {
		return err
	}
	conn := tls.Client(plain, e.tlsConfig(id))
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, err = fmt.Fprintf(conn, "GET %s/%s HTTP/1.1\r\nHost: %s\r\n\r\n", evidence.LabDyePath, id.Label(e.Token), e.name(id))
	answer, readErr := io.ReadAll(conn)
	if strings.HasPrefix(string(answer), "HTTP/1.1 204") {
		return nil
	}
	return errors.Join(err, readErr, errors.New("the endpoint did not log it"))
}
