package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// Slirp turns the sandbox's packets into ordinary sockets of this machine, so that
// no route, rule or setting here has to change.
const Slirp = "slirp4netns"

// uplinkName is the link that Slirp makes.
const uplinkName = "uplink"

// StartUplink runs outside, and gives the sandbox of a process its way out until stop is
// called or this program ends. The machine's loopback stays out of reach.
func StartUplink(pid int) (stop func(), err error) {
	ready, readyEnd, readyErr := os.Pipe()
	exitEnd, exit, exitErr := os.Pipe()
	if err := errors.Join(readyErr, exitErr); err != nil {
		return nil, err
	}
	var complaint strings.Builder
	command := exec.Command(Slirp, "--enable-ipv6", "--disable-host-loopback", "--ready-fd=3", "--exit-fd=4", strconv.Itoa(pid), uplinkName)
	command.ExtraFiles = []*os.File{readyEnd, exitEnd}
	command.Stderr = &complaint
	command.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	err = command.Start()
	_ = readyEnd.Close()
	_ = exitEnd.Close()
	stop = func() {
		_ = ready.Close()
		_ = exit.Close()
		_ = command.Wait()
	}
	if err == nil {
		_, err = ready.Read(make([]byte, 1))
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("start %s: %w: %s", Slirp, err, complaint.String())
	}
	var files unix.Rlimit // Slirp takes a socket for each flow, and a leak makes hundreds a second.
	if unix.Prlimit(command.Process.Pid, unix.RLIMIT_NOFILE, nil, &files) == nil {
		_ = unix.Prlimit(command.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files.Max, Max: files.Max}, nil)
	}
	return stop, nil
}

func buildUplinked(program string, server endpoint.Server) (_ *Testbed, err error) {
	t := &Testbed{Core: &simnet.Core{}, Program: program, Uplinked: true}
	t.Internet, err = t.AddHost("internet")
	if err != nil {
		return nil, err
	}
	t.Endpoint = reach(t.Internet, server)
	// What leaks to the endpoint's closed ports has been captured by now, and need not trouble the real network.
	services := fmt.Sprintf("th dport { 53, %d, %d, %d }", server.HTTPPort, server.HTTPSPort, server.STUNPort)
	if server.Absent != "" {
		services = "th dport 0"
	}
	if err := errors.Join(
		t.Internet.Adopt(uplinkName), simnet.Forward(t.Internet),
		t.Internet.IP(
			"link set dev "+uplinkName+" up",
			"address add 10.0.2.100/24 dev "+uplinkName,
			"address add fd00::100/64 dev "+uplinkName+" nodad",
			"route add 0.0.0.0/0 via 10.0.2.2",
			"route add ::/0 via fd00::2",
		),
		t.Internet.Firewall(simnet.Masquerade(uplinkName)+fmt.Sprintf(`
		table inet sparing {
			chain spare { type filter hook forward priority filter; meta l4proto { tcp, udp } %s accept; ip daddr %s drop; ip6 daddr %s drop; }
		}`, services, server.Address(4), server.Address(6))),
	); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// startForwarder runs a resolver that passes every query on to this machine's own. It asks from a few ports only. Slirp keeps
// a socket for each port, and a DNS leak of some seconds would otherwise leave it with so many that it carries nothing.
func startForwarder(host *sandbox.Host, options simnet.Resolver) error {
	config := fmt.Sprintf(`forward-zone:
	name: "."
	forward-addr: %s
server:
	directory: %q
	access-control: 0.0.0.0/0 allow
	access-control: ::/0 allow
	username: ""
	chroot: ""
	pidfile: ""
	use-syslog: no
	local-zone: "test." nodefault
	udp-connect: no
	outgoing-port-avoid: 0-65535
	outgoing-port-permit: 20000-20063
`, uplinkResolver, host.Dir)
	for _, addr := range options.Listen {
		config += fmt.Sprintf("\tinterface: %s\n", addr)
	}
	if options.DNS64.IsValid() {
		config += fmt.Sprintf("\tmodule-config: \"dns64 iterator\"\n\tdns64-prefix: %s\n", options.DNS64)
	} else {
		config += "\tmodule-config: \"iterator\"\n"
	}
	path, err := host.WriteFile("unbound.conf", config)
	if err == nil {
		_, err = host.Start("start of service", "unbound", "-d", "-c", path)
	}
	return err
}
