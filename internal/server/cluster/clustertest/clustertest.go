// Package clustertest runs a real redis-server for a test, on loopback.
package clustertest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/server/cluster"
)

// Password is every store's.
const Password = "store-secret"

// Store is a server that writes nothing to disk, unless its settings say otherwise.
type Store struct {
	Port string

	tb       testing.TB
	settings []string
	process  *exec.Cmd
}

// Start skips the test where there is no redis-server, unless E2E_REQUIRED is set. In a setting,
// PORT stands for the port.
func Start(tb testing.TB, settings ...string) *Store {
	tb.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("E2E_REQUIRED") == "" {
		tb.Skip("redis-server is not on PATH; `make setup` installs it")
	}
	s := &Store{tb: tb, Port: freePort(tb)}
	s.settings = []string{
		"--bind",
		"127.0.0.1",
		"--port",
		s.Port,
		"--dir",
		tb.TempDir(),
		"--save",
		"",
		"--requirepass",
		Password,
		"--maxmemory",
		"256mb",
	}
	for _, setting := range settings {
		s.settings = append(s.settings, strings.ReplaceAll(setting, "PORT", s.Port))
	}
	tb.Cleanup(s.Kill)
	s.Restart()
	return s
}

// freePort returns one below those that the kernel hands out, so that no other socket is given it before the server binds it.
func freePort(tb testing.TB) (port string) {
	const first, count = 20000, 12000
	expect.Eventually(tb, "a port is free", func() bool {
		port = strconv.Itoa(first + rand.N(count))
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		return err == nil && listener.Close() == nil
	})
	return port
}

// Restart starts the server again, empty.
func (s *Store) Restart() {
	s.Kill()
	s.process = exec.Command("redis-server", s.settings...)
	expect.NoError(s.tb, s.process.Start())
	expect.Eventually(s.tb, "the store listens", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+s.Port)
		return err == nil && conn.Close() == nil
	})
}

// Kill ends it without warning.
func (s *Store) Kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	s.process = nil
}

// Address has the password.
func (s *Store) Address() cluster.Address { return s.address(s.Port) }

func (s *Store) address(port string) cluster.Address {
	address, err := cluster.ParseAddress(fmt.Sprintf("valkey://:%s@127.0.0.1:%s", Password, port))
	expect.NoError(s.tb, err)
	return address
}

// Ask runs a command through redis-cli.
func (s *Store) Ask(command ...string) string {
	output, err := exec.Command("redis-cli", append([]string{"-p", s.Port, "--no-auth-warning", "-a", Password}, command...)...).Output()
	expect.NoError(s.tb, err)
	return strings.TrimSpace(string(output))
}

// Figure returns a number from INFO: what follows the prefix, such as "used_memory:".
func (s *Store) Figure(prefix string) (figure int) {
	_, rest, _ := strings.Cut(s.Ask("INFO", "everything"), "\n"+prefix)
	_, _ = fmt.Sscanf(rest, "%d", &figure) // a command that never ran has no line
	return figure
}

// Link returns another way to the store. While hold is locked it carries nothing, and closes nothing.
func (s *Store) Link() (address cluster.Address, hold *sync.RWMutex) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(s.tb, err)
	s.tb.Cleanup(func() { _ = listener.Close() })
	hold = new(sync.RWMutex)
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(held{to, hold}, from)
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", "127.0.0.1:"+s.Port); err == nil {
				go carry(far, near)
				go carry(near, far)
			}
		}
	}()
	return s.address(strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), hold
}

type held struct {
	io.Writer
	hold *sync.RWMutex
}

func (h held) Write(p []byte) (int, error) {
	h.hold.RLock()
	defer h.hold.RUnlock()
	return h.Writer.Write(p)
}
