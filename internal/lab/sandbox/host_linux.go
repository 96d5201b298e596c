package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Host is a machine with its own interfaces, routes, firewall and resolver
// settings. Its methods that start processes are for one goroutine at a time.
type Host struct {
	Name string
	// Dir is for the host's files, and is the home folder of its programs.
	Dir string

	holder    *exec.Cmd // keeps the namespaces alive
	processes []*Process
}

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
	for file, content := range map[string]string{"resolv.conf": "", "hosts": "127.0.0.1 localhost\n::1 localhost\n", "nsswitch.conf": "hosts: files dns\n"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
		script += fmt.Sprintf(`; if [ -e /etc/%[1]s ]; then mount --bind "$HOME/%[1]s" /etc/%[1]s; fi`, file)
	}
	// Without duplicate detection an IPv6 address works at once.
	if err = errors.Join(err, h.Run("sh", "-ec", script), h.Sysctl("net/ipv6/conf/default/accept_dad", "0")); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close ends the host's processes, which takes its links with it.
func (h *Host) Close() {
	for _, process := range h.processes {
		process.Stop()
	}
	_ = h.holder.Process.Kill()
	_ = h.holder.Wait()
	_ = os.RemoveAll(h.Dir)
}

func (h *Host) pid() string { return strconv.Itoa(h.holder.Process.Pid) }

// Command prepares a program to run on the host. Its environment is bare, so that
// no proxy setting or profile of the user's comes along.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "nsenter", slices.Concat([]string{"--target", h.pid(), "--net", "--mount", "--", program}, args)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.Dir, "TMPDIR=" + h.Dir, "LANG=C.UTF-8"}
	return command
}

func (h *Host) run(input, program string, args ...string) error {
	command := h.Command(context.Background(), program, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s on %s: %w: %s", program, h.Name, err, strings.TrimSpace(string(output)))
	}
	return nil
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

// SetResolvConf replaces the host's /etc/resolv.conf.
func (h *Host) SetResolvConf(content string) error {
	return os.WriteFile(filepath.Join(h.Dir, "resolv.conf"), []byte(content), 0o644)
}

// Do runs work in the host's network. Sockets that it opens itself stay there;
// goroutines that it starts do not run there.
func (h *Host) Do(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread ends with the goroutine
		namespace, err := os.Open("/proc/" + h.pid() + "/ns/net")
		if err == nil {
			err = errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close())
		}
		if err == nil {
			err = work()
		}
		done <- err
	}()
	return <-done
}

// Link joins two hosts with a cable, whose ends get the given names and are up.
func Link(a *Host, endA string, b *Host, endB string) error {
	err := a.IP(fmt.Sprintf("link add name %s type veth peer name %s netns %s", endA, endB, b.pid()), "link set dev "+endA+" up")
	if err != nil {
		return err
	}
	return b.IP("link set dev " + endB + " up")
}
