// Package sandbox makes hosts out of Linux namespaces, sealed off from the machine.
//
// The program moves into new PID, network and mount namespaces, and a user
// namespace too unless it is root. Every host and process lives under those and has
// no name outside them, so the kernel removes it all when the program ends, even by
// kill -9. No route, firewall rule or resolver of the machine is touched.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Namespaces belong to threads, so a Go program can only enter them by running
// itself again. It does so twice, and this variable says which run it is:
//
//	outside ── init (PID 1: mounts, then reaps) ── inside
const stageVariable = "DYETRACE_SANDBOX_STAGE"

// scratch is the sandbox's temporary folder, which is in memory and goes with it.
const scratch = "/run/sandbox"

// Programs names what the package runs.
func Programs() []string { return []string{"ip", "nft", "nsenter", "mount", "sleep", "sh"} }

// Inside reports whether this process runs in a sandbox.
func Inside() bool { return os.Getenv(stageVariable) == "inside" }

// Entering reports whether Enter has been called by this process or one above it.
// Work that must be done outside, and only once, goes under its negation.
func Entering() bool { return os.Getenv(stageVariable) != "" }

// Available reports why this user cannot make a sandbox here, or nil.
func Available() error {
	probe := exec.Command("sh", "-c", "mount -t proc proc /proc && ip link add name one type veth peer name two")
	probe.SysProcAttr = sealed()
	if output, err := probe.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot make namespaces, which takes root or unprivileged user namespaces: %w %s", err, output)
	}
	return nil
}

func sealed() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS, // with which Go also makes every mount private
		Pdeathsig:    syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

// Enter runs this program again, with the same arguments, in a new sandbox, and
// returns its exit code. A program calls it for as long as Inside is false.
func Enter() (exitCode int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	next := exec.Command(self, os.Args[1:]...)
	next.Stdin, next.Stdout, next.Stderr = os.Stdin, os.Stdout, os.Stderr
	if Entering() {
		return runInit(next)
	}

	runtime.LockOSThread() // Pdeathsig fires when the starting thread ends
	defer runtime.UnlockOSThread()
	next.Env, next.SysProcAttr = append(os.Environ(), stageVariable+"=init"), sealed()
	err = next.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func runInit(next *exec.Cmd) (exitCode int, err error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is set outside a sandbox", stageVariable)
	}
	if err := mountPrivately(); err != nil {
		return 0, fmt.Errorf("prepare the sandbox: %w", err)
	}
	next.Env = append(os.Environ(), stageVariable+"=inside", "TMPDIR="+scratch)
	if err := next.Start(); err != nil {
		return 0, err
	}
	for { // orphans, of which browsers leave many, become children of PID 1
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case pid == next.Process.Pid && status.Signaled():
			return 128 + int(status.Signal()), nil
		case pid == next.Process.Pid:
			return status.ExitStatus(), nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
}

// mountPrivately also hides /run, since the sockets there (systemd-resolved, nscd,
// D-Bus) would carry look-ups out of the sandbox.
func mountPrivately() error {
	resolvConf, _ := filepath.EvalSymlinks("/etc/resolv.conf")
	err := errors.Join(
		unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		unix.Mount("tmpfs", "/run", "tmpfs", 0, ""),
		os.Mkdir(scratch, 0o755),
	)
	// Where resolv.conf is a link into /run, hosts still need a file there to mount over.
	if below, _ := filepath.Rel("/run", resolvConf); err == nil && filepath.IsLocal(below) {
		err = errors.Join(os.MkdirAll(filepath.Dir(resolvConf), 0o755), os.WriteFile(resolvConf, nil, 0o644))
	}
	return err
}
