package prober

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/evidence"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/dye"
)

const (
	exchangeEvery = 50 * time.Millisecond
	// exchangeTimeout ends a probe before TCP would send its SYN again.
	exchangeTimeout = 900 * time.Millisecond

	// A SYN has no room for a label, so its source port stands for one. These lie
	// below the ports that the system hands out.
	firstControlPort, firstProbePort, portCount = 10000, 20000, 9000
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
	e := exchanges{job, x509.NewCertPool()}
	e.roots.AppendCertsFromPEM(authority)

	var logging sync.Mutex
	var running sync.WaitGroup
	defer running.Wait()
	begin()
	for number, tick := job.First, time.Tick(exchangeEvery); ctx.Err() == nil; number++ {
		for stream := range job.Targets {
			if stream != dye.System && stream.Kind() != dye.HTTPS {
				continue
			}
			running.Go(func() {
				probe := e.try(ctx, dye.ID{Stream: stream, Number: number})
				logging.Lock()
				defer logging.Unlock()
				_ = log.Write(probe.Fields())
				log.Flush() // the runner watches for answers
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
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	probe := bundle.Probe{Time: time.Now(), Control: e.Control, ID: id, Result: bundle.Answered}
	var err error
	if id.Stream == dye.System {
		lookUp := exec.CommandContext(ctx, "getent", "ahosts", e.name(id)+".")
		lookUp.Env = []string{ResolverOptions}
		err = lookUp.Run()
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

func (e exchanges) fetch(ctx context.Context, id dye.ID, port uint16) error {
	dialer := tls.Dialer{
		// The classic key share keeps the hello, and the label in it, to one packet.
		Config: &tls.Config{ServerName: e.name(id), RootCAs: e.roots, CurvePreferences: []tls.CurveID{tls.X25519}},
		NetDialer: &net.Dialer{LocalAddr: &net.TCPAddr{Port: int(port)}, Control: func(_, _ string, raw syscall.RawConn) error {
			// Closing then leaves nothing that the kernel would go on sending.
			return raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			})
		}},
	}
	conn, err := dialer.DialContext(ctx, "tcp", e.Targets[id.Stream].String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, err = fmt.Fprintf(conn, "GET %s/%s HTTP/1.1\r\nHost: %s\r\n\r\n", evidence.LabDyePath, id.Label(e.Token), e.name(id))
	answer, readErr := io.ReadAll(conn)
	if strings.HasPrefix(string(answer), "HTTP/1.1 204") {
		return nil
	}
	return errors.Join(err, readErr, errors.New("the endpoint did not log it"))
}
