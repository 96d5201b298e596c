//go:build linux

// Package bench compares dyetrace with a bare server of the standard library, and with tshark.
// Each benchmark alternates between the two, and reports the ratio of their costs with its 95% interval.
package bench

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/certs"
)

const (
	domain = "dyetrace.test"
	// bareVariable makes this program the bare server.
	bareVariable = "BENCH_BARE_SERVER"
)

var scratch string

func TestMain(m *testing.M) {
	if args := strings.Fields(os.Getenv(bareVariable)); len(args) > 0 {
		fmt.Fprintln(os.Stderr, serveBare(server{https: args[0], dns: args[1], stun: args[2]}, args[3], args[4], bareKind(args[5])))
		os.Exit(1)
	}
	scratch, _ = os.MkdirTemp("", "dyetrace-bench-")
	code := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "dyetrace")
	if output, err := exec.Command("go", "build", "-o", path, "../cmd/dyetrace").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build: %w\n%s", err, output)
	}
	return path, nil
})

// server is a process on loopback.
type server struct {
	pid              int
	https, dns, stun string // QUIC has the same port as HTTPS
	trust            *tls.Config
}

// freeAddresses returns different ones, each free for both TCP and UDP.
func freeAddresses(b *testing.B, count int) (addresses []string) {
	for len(addresses) < count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		expect.NoError(b, err)
		defer func() { _ = listener.Close() }()
		socket, err := net.ListenPacket("udp", listener.Addr().String())
		if err == nil {
			expect.NoError(b, socket.Close())
			addresses = append(addresses, listener.Addr().String())
		}
	}
	return addresses
}

// startBoth gives them one certificate. The client offers X25519 alone: a dearer exchange would flatter dyetrace.
// The bare server is guarded for a benchmark whose name ends so. For the library's benchmark, ours is a bare one with the library.
func startBoth(b *testing.B) (ours, bare server) {
	authority, err := certs.NewAuthority()
	expect.NoError(b, err)
	files, issueErr := authority.Issue(b.TempDir(), zone.Domain(domain).CertificateNames()...)
	program, err := binary()
	expect.NoError(b, errors.Join(err, issueErr))
	start := func(prepare func(server) *exec.Cmd) server {
		free := freeAddresses(b, 3)
		s := server{https: free[0], dns: free[1], stun: free[2], trust: &tls.Config{
			RootCAs: authority.Pool(), ServerName: domain, CurvePreferences: []tls.CurveID{tls.X25519},
		}}
		command := prepare(s)
		command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		var complaint strings.Builder
		command.Stderr = &complaint
		output, err := command.StdoutPipe()
		expect.NoError(b, errors.Join(err, command.Start()))
		b.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
		if !bufio.NewScanner(output).Scan() {
			b.Fatal(command.Wait(), complaint.String())
		}
		s.pid = command.Process.Pid
		return s
	}
	startBare := func(kind bareKind) server {
		return start(func(s server) *exec.Cmd {
			command := exec.Command(os.Args[0])
			args := []string{s.https, s.dns, s.stun, files.Certificate, files.Key, string(kind)}
			command.Env = append(os.Environ(), bareVariable+"="+strings.Join(args, " "))
			return command
		})
	}
	if strings.HasPrefix(b.Name(), "BenchmarkLibrary") {
		return startBare(withLibrary), startBare(plain)
	}
	ours = start(func(s server) *exec.Cmd {
		return exec.Command(program, "serve", "--offline", "--data-dir", b.TempDir(), "--domain", domain, "--public-ip", "203.0.113.10",
			"--rate-limits", "off", "--tls-cert", files.Certificate, "--tls-key", files.Key, "--https", s.https, "--dns", s.dns, "--http", "off",
			"--stun", s.stun)
	})
	if strings.HasSuffix(b.Name(), "guarded") {
		return ours, startBare(guarded)
	}
	return ours, startBare(plain)
}

// cpu is the time that all of the server's threads have run, in the kernel too.
func (s server) cpu(b *testing.B) time.Duration {
	const wholeProcess = 2 // CPUCLOCK_SCHED
	var used unix.Timespec
	expect.NoError(b, unix.ClockGettime(int32(^s.pid<<3|wholeProcess), &used))
	return time.Duration(used.Nano())
}

// perOperation returns a round of work, whose result is the server's microseconds for each operation.
func (s server) perOperation(b *testing.B, operations int, operate func()) func() float64 {
	return func() float64 {
		before := s.cpu(b)
		for range operations {
			operate()
		}
		return float64((s.cpu(b) - before).Nanoseconds()) / 1000 / float64(operations)
	}
}
