package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"dyetrace/internal/netsim/process"
)

// Host is a machine with its own interfaces, routes, firewall and resolver
// settings.
type Host struct {
	Name string
	// Dir is for the host's files, and is the home folder of its programs.
	Dir string

	holder *exec.Cmd // keeps the namespaces alive

	processes process.Group
}

// Process is a service on a host.
type Process = process.Process

// NewHost returns a host that has only loopback.
func NewHost(name string) (*Host, error) {
	if !Inside() {
		return nil, errors.New("hosts can be made only inside a sandbox")
	}
	dir, err := os.MkdirTemp("", name+"-")
	if err != nil {
		return nil, err
	}
	h := &Host{Name: name, Dir: dir, holder: exec.Command("sleep", "infinity")}
	h.holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	if err := h.holder.Start(); err != nil {
		return nil, fmt.Errorf("make host %s: %w", name, err)
	}

	script := "ip link set lo up"
	etcFiles := map[string]string{"resolv.conf": "", "hosts": "127.0.0.1 localhost\n::1 localhost\n", "nsswitch.conf": "hosts: files dns\n"}
	for file, content := range etcFiles {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
		script += fmt.Sprintf(`; if [ -e /etc/%[1]s ]; then mount --bind "$HOME/%[1]s" /etc/%[1]s; fi`, file)
	}
	// Without duplicate detection an IPv6 address works at once. A reverse-path filter,
	// which a host would take over from the machine, drops what tunnels and detours return.
	turnedOff := []string{"ipv6/conf/default/accept_dad", "ipv6/conf/all/accept_dad", "ipv4/conf/all/rp_filter", "ipv4/conf/default/rp_filter"}
	for _, setting := range turnedOff {
		err = errors.Join(err, h.Sysctl("net/"+setting, "0"))
	}
	err = errors.Join(err, h.Run("sh", "-ec", script))
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close ends the host's processes, which takes its links with it.
func (h *Host) Close() {
	h.processes.Kill()
	for _, id := range h.Residents() { // Daemons leave their starter's group.
		_ = syscall.Kill(id, syscall.SIGKILL)
	}
	_ = h.holder.Process.Kill()
	_ = h.holder.Wait()
	_ = os.RemoveAll(h.Dir)
}

// Residents returns the ids of the processes that were started on the host.
func (h *Host) Residents() []int { return process.Sharing("mnt", h.holder.Process.Pid) }

// Folder returns Dir.
func (h *Host) Folder() string { return h.Dir }

// Start runs a service until the host closes, and waits until its output contains the text ready.
func (h *Host) Start(ready, program string, args ...string) (*Process, error) {
	p, err := process.Start(h, ready, program, args...)
	if err != nil {
		err = fmt.Errorf("on %s, %w", h.Name, err)
	}
	return p, err
}

// Launch runs a program until the host closes.
func (h *Host) Launch(program string, args ...string) (*Process, error) {
	return h.processes.Launch(h, program, args...)
}

// Adopt moves an interface of the sandbox itself to the host.
func (h *Host) Adopt(link string) error {
	if output, err := exec.Command("ip", "link", "set", "dev", link, "netns", h.pid()).CombinedOutput(); err != nil {
		return fmt.Errorf("move %s to %s: %w: %s", link, h.Name, err, output)
	}
	return nil
}

func (h *Host) pid() string { return strconv.Itoa(h.holder.Process.Pid) }

// Command prepares a program to run on the host. Its environment is bare, so that
// no proxy setting or profile of the user's comes along.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "nsenter", slices.Concat([]string{"--target", h.pid(), "--net", "--mount", "--", program}, args)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.Dir, "TMPDIR=" + h.Dir, "LANG=C.UTF-8"}
	return command
}

func (h *Host) output(input, program string, args ...string) (string, error) {
	var complaint strings.Builder
	command := h.Command(context.Background(), program, args...)
	command.Stdin = strings.NewReader(input)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s on %s: %w: %s", program, h.Name, err, strings.TrimSpace(complaint.String()))
	}
	return string(output), err
}

func (h *Host) run(input, program string, args ...string) error {
	_, err := h.output(input, program, args...)
	return err
}

// Output runs a program to its end, and returns what it printed.
func (h *Host) Output(program string, args ...string) (string, error) {
	return h.output("", program, args...)
}

// WriteFile puts a file in the host's folder, and returns its path.
func (h *Host) WriteFile(name, content string) (path string, err error) {
	path = filepath.Join(h.Dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

// Run runs a program to its end.
func (h *Host) Run(program string, args ...string) error { return h.run("", program, args...) }

// IP runs commands of ip(8), each given without the leading "ip".
func (h *Host) IP(commands ...string) error {
	return h.run(strings.Join(commands, "\n"), "ip", "-batch", "-")
}

// Firewall loads nftables rules.
func (h *Host) Firewall(rules string) error { return h.run(rules+"\n", "nft", "-f", "-") }

// Sysctl sets one of the host's network settings, named by its path under /proc/sys.
func (h *Host) Sysctl(path, value string) error {
	return h.Do(func() error { return os.WriteFile("/proc/sys/"+path, []byte(value), 0) })
}

// ResolvConf returns the host's /etc/resolv.conf.
func (h *Host) ResolvConf() (string, error) {
	content, err := os.ReadFile(filepath.Join(h.Dir, "resolv.conf"))
	return strings.TrimRight(string(content), "\n") + "\n", err
}

// SetResolvConf replaces the host's /etc/resolv.conf. The file is mounted, so it is
// overwritten in place: in one padded write, so that no reader finds it empty.
func (h *Host) SetResolvConf(content string) error {
	const size = 256
	file, err := os.OpenFile(filepath.Join(h.Dir, "resolv.conf"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content + strings.Repeat("\n", max(0, size-len(content))))
	return errors.Join(err, file.Truncate(int64(max(size, len(content)))), file.Close())
}

// Do runs work in the host's network. Sockets that it opens itself stay there;
// goroutines that it starts do not run there.
func (h *Host) Do(work func() error) error {
	namespace, err := os.Open("/proc/" + h.pid() + "/ns/net")
	if err != nil {
		return err
	}
	network := &Network{namespace}
	defer network.Close()
	return network.Do(work)
}

var cables atomic.Int32

// Link joins two hosts with a cable, whose ends get the given names and are up.
func Link(a *Host, endA string, b *Host, endB string) error {
	// The kernel takes up to a second to notice a carrier if both ends have one index.
	index := 1000 + 2*cables.Add(1)
	err := a.IP(
		fmt.Sprintf("link add name %s index %d type veth peer name %s index %d netns %s", endA, index, endB, index+1, b.pid()),
		"link set dev "+endA+" up",
	)
	if err != nil {
		return err
	}
	return b.IP("link set dev " + endB + " up")
}
