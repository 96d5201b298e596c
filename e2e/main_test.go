//go:build linux

// Package e2e runs the dyetrace binary against real browsers, resolvers and
// command-line clients, in a sealed network.
//
// The tests are skipped where a program or the right to make namespaces is missing,
// unless E2E_REQUIRED is set. With E2E_SCREENSHOTS naming a folder, each browser
// saves what it showed there.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

const binaryVariable = "E2E_BINARY"

func binary() string { return os.Getenv(binaryVariable) }

// unable is why the tests cannot run here, or nil.
var unable error

func TestMain(m *testing.M) {
	flag.Parse()
	if !sandbox.Entering() {
		unable = prerequisites()
	}
	if unable != nil && os.Getenv("E2E_REQUIRED") != "" {
		fmt.Fprintln(os.Stderr, "the end-to-end tests cannot run:", unable)
		os.Exit(1)
	}
	if unable != nil || sandbox.Inside() {
		os.Exit(m.Run())
	}
	code, err := buildAndEnter()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func prerequisites() (err error) {
	if testing.Short() {
		return errors.New("-short was given")
	}
	if err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin"); err != nil {
		return err
	}
	for _, program := range slices.Concat(simnet.Programs(), simnet.VPNPrograms(), strings.Fields("node certutil curl jq nghttp "+
		"openssl dig tshark setpriv openvpn tayga dnsmasq tinyproxy microsocks pebble nginx haproxy caddy redis-server redis-cli "+
		"ssh-keygen mergecap slirp4netns dumpcap pkill socat ufw wg-quick iptables-legacy")) {
		_, missing := exec.LookPath(program)
		err = errors.Join(err, missing)
	}
	for _, browser := range browsers {
		_, missing := executable(browser)
		err = errors.Join(err, missing)
	}
	if _, missing := os.Stat("../node_modules/puppeteer-core"); missing != nil {
		err = errors.Join(err, errors.New("the npm packages are not installed"))
	}
	if err != nil {
		return fmt.Errorf("`make setup` installs what they need: %w", err)
	}
	return sandbox.Available()
}

// buildAndEnter builds outside the sandbox, where modules can still be fetched.
func buildAndEnter() (exitCode int, err error) {
	if !sandbox.Entering() {
		dir, err := os.MkdirTemp("", "dyetrace-e2e-")
		if err != nil {
			return 0, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		binary := filepath.Join(dir, "dyetrace")
		if output, err := exec.Command("go", "build", "-o", binary, "../cmd/dyetrace").CombinedOutput(); err != nil {
			return 0, fmt.Errorf("build: %w\n%s", err, output)
		}
		if err := os.Setenv(binaryVariable, binary); err != nil {
			return 0, err
		}
	}
	return sandbox.Enter()
}

// cores has a place for each processor core. More tests than that run at once, because most spend their time waiting.
var cores = make(chan struct{}, runtime.GOMAXPROCS(0))

// takeCore waits for a turn at work that keeps a core busy, such as a browser or a lab run. A test takes one at a time.
func takeCore() (release func()) {
	cores <- struct{}{}
	return func() { <-cores }
}

func needSandbox(t testing.TB) {
	t.Helper()
	if unable != nil {
		t.Skip(unable)
	}
}
