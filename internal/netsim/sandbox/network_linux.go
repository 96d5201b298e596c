package sandbox

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Network is a network namespace alone, with no process in it and no link to any other. Unlike a Host it needs no sandbox,
// so it shares this machine's files, users and cgroups. The kernel removes it when it is closed or this program ends.
type Network struct{ namespace *os.File }

// NewNetwork needs root.
func NewNetwork() (*Network, error) {
	var n Network
	err := onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		n.namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return &n, err
}

// Do runs work in the network. Sockets that it opens and programs that it starts stay there. Goroutines that it starts do not run there.
func (n *Network) Do(work func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(n.Descriptor(), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

// Descriptor names the network to the kernel.
func (n *Network) Descriptor() int { return int(n.namespace.Fd()) }

// Close lets go of the network.
func (n *Network) Close() { _ = n.namespace.Close() }

// onSpareThread runs work on a thread that ends with it.
func onSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- work()
			return
		}
		// The first thread cannot end, and /proc/self stands for it. While it is held here, the work gets another.
		err := onSpareThread(work)
		runtime.UnlockOSThread()
		done <- err
	}()
	return <-done
}
