package capture

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
)

// sealed runs the test again in a network of its own, and reports whether this is that run.
func sealed(t *testing.T) bool {
	const variable = "CAPTURE_TEST_SEALED"
	if os.Getenv(variable) != "" {
		shell(
			t,
			`ip link add name wifi type veth peer name far && ip address add 192.0.2.7/24 dev wifi && ip link set wifi up && ip link set far up &&
			ip neighbour add 192.0.2.1 dev wifi lladdr $(ip -br link show far | grep -o '..:..:..:..:..:..')`,
		)
		return true
	}
	t.Parallel()
	_, notFound := exec.LookPath("dumpcap")
	if (notFound != nil || sandbox.Available() != nil) && os.Getenv("E2E_REQUIRED") == "" {
		t.Skip("needs dumpcap and namespaces")
	}
	self, err := os.Executable()
	expect.NoError(t, err)
	if output, err := sandbox.Try(fmt.Sprintf("%s=1 '%s' -test.run '^%s$'", variable, self, t.Name()), ""); err != nil {
		t.Error(output)
	}
	return false
}

func shell(t *testing.T, script string) {
	if output, err := exec.Command("sh", "-c", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %s", script, output)
	}
}

func send(t *testing.T, to, text string, times int) {
	socket, err := net.ListenPacket("udp4", ":0")
	expect.NoError(t, err)
	for range times {
		_, err = socket.WriteTo([]byte(text), &net.UDPAddr{IP: net.ParseIP(to), Port: 9})
		expect.NoError(t, err)
	}
	expect.NoError(t, socket.Close())
}

type folder string

func (f folder) create(name string) (io.WriteCloser, error) {
	return os.OpenFile(filepath.Join(string(f), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// count returns how many packets with a text went out and came in.
func (f folder) count(t *testing.T, recording Recording, text string) (counts [2]int) {
	content, err := os.ReadFile(filepath.Join(string(f), recording.Interface))
	expect.NoError(t, err)
	summary, err := Read(bytes.NewReader(content), func(p Packet) {
		if bytes.Contains(p.Data, []byte(text)) && p.Inbound {
			counts[1]++
		} else if bytes.Contains(p.Data, []byte(text)) {
			counts[0]++
		}
	})
	expect.NoError(t, err)
	expect.Equal(t, "frames", summary.Frames, recording.Frames)
	return counts
}

// tunnel lasts until it is closed, as that of a VPN's process does.
func tunnel(t *testing.T) io.Closer {
	device, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	expect.NoError(t, err)
	request, _ := unix.NewIfreq("tun0")
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	expect.NoError(t, unix.IoctlIfreq(int(device.Fd()), unix.TUNSETIFF, request))
	shell(t, "ip address add 10.8.0.2/24 dev tun0 && ip link set tun0 up")
	return device
}

func TestDumpcapFollowsATunnelAndKeepsTheTail(t *testing.T) {
	if !sealed(t) {
		return
	}
	files := folder(t.TempDir())
	d, err := StartDumpcap("dumpcap", nil, files.create)
	expect.NoError(t, err)
	send(t, "192.0.2.1", "first", 1)
	for round := range 2 {
		device := tunnel(t)
		expect.Eventually(t, "the tunnel is captured", func() bool { return len(d.Gaps()) > round })
		send(t, "10.8.0.1", "inside", 5)
		expect.Eventually(t, "its packets are written", func() bool {
			d.mu.Lock()
			defer d.mu.Unlock()
			return d.taps["tun0"].writer.Frames >= 5*(round+1)
		})
		expect.NoError(t, device.Close())
	}
	send(t, "192.0.2.1", "last", 3000)
	recordings, err := d.Stop()
	expect.NoError(t, err)
	expect.Equal(t, "holes", d.Holes(), nil)
	expect.Equal(t, "never captured", d.Missed(), nil)
	if len(recordings) != 3 {
		t.Fatal(recordings)
	}
	far := recordings[0]
	tun := recordings[1]
	wifi := recordings[2]
	expect.Equal(t, "out and in", [][2]int{
		files.count(t, wifi, "first"),
		files.count(t, wifi, "last"),
		files.count(t, far, "last"),
		files.count(t, tun, "inside"),
	},
		[][2]int{{1, 0}, {3000, 0}, {0, 3000}, {10, 0}})
}

// wrapped returns a dumpcap that first runs a line of shell.
func wrapped(t *testing.T, line string) string {
	path := filepath.Join(t.TempDir(), "dumpcap")
	expect.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+line+"\nexec dumpcap \"$@\"\n"), 0o700))
	return path
}

func TestDumpcapOwnsUpToLosses(t *testing.T) {
	if !sealed(t) {
		return
	}
	files := folder(t.TempDir())
	_, err := StartDumpcap(wrapped(t, "echo no permission >&2; exit 1"), nil, files.create)
	expect.Error(t, err, "capture on far: dumpcap ended, saying: no permission")

	program := wrapped(t, `case "$*" in *far*) exit 1;; esac; echo $$ >"$0.pid"`)
	signal := func(signal syscall.Signal) {
		text, _ := os.ReadFile(program + ".pid")
		id, err := strconv.Atoi(strings.TrimSpace(string(text)))
		expect.NoError(t, err)
		expect.NoError(t, syscall.Kill(id, signal))
	}
	d, err := StartDumpcap(program, nil, files.create)
	expect.NoError(t, err)
	expect.Equal(t, "holes", d.Holes(), []string{"far"})
	signal(syscall.SIGKILL)
	expect.Eventually(t, "it is captured again", func() bool { return len(d.Gaps()) > 0 })

	const sent = 30_000 // This is more than the buffer holds.
	signal(syscall.SIGSTOP)
	send(t, "192.0.2.1", strings.Repeat("flood", 280), sent)
	signal(syscall.SIGCONT)
	recordings, err := d.Stop()
	expect.NoError(t, err)
	expect.Equal(t, "holes", d.Holes(), []string{"far", "wifi"})
	expect.Equal(t, "never captured", d.Missed(), []string{"far"})
	kept := files.count(t, recordings[0], "flood")[0]
	dropped := recordings[0].Dropped
	if dropped == 0 || kept+dropped < sent {
		t.Errorf("of %d packets, %d were kept and %d counted as dropped", sent, kept, dropped)
	}
}
