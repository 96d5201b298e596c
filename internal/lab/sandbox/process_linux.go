package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// startTimeout is for a loaded machine; services start in milliseconds.
	startTimeout = 30 * time.Second
	stopTimeout  = 5 * time.Second
	pollInterval = 3 * time.Millisecond
)

// Process is a service on a host.
type Process struct {
	command *exec.Cmd
	stop    context.CancelFunc
	log     string
	ended   chan struct{}
}

// Start runs a service until the host closes, and waits for its output to hold ready.
func (h *Host) Start(ready, program string, args ...string) (*Process, error) {
	p, err := h.Launch(program, args...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if !p.Await(ctx, ready) {
		return nil, fmt.Errorf("%s did not start on %s: %s", program, h.Name, p.Output())
	}
	return p, nil
}

// Launch runs a program until the host closes.
func (h *Host) Launch(program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(h.Dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	ctx, stop := context.WithCancel(context.Background())
	p := &Process{command: h.Command(ctx, program, args...), stop: stop, log: log.Name(), ended: make(chan struct{})}
	p.command.Stdout, p.command.Stderr, p.command.WaitDelay = log, log, stopTimeout
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.command.Cancel = func() error { return p.command.Process.Signal(syscall.SIGTERM) }
	if err := p.command.Start(); err != nil {
		stop()
		return nil, err
	}
	go func() {
		_ = p.command.Wait()
		close(p.ended)
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.processes = append(h.processes, p)
	return p, nil
}

// Await reports whether the output came to hold text, before the process or ctx ended.
func (p *Process) Await(ctx context.Context, text string) bool {
	for ; !strings.Contains(p.Output(), text); time.Sleep(pollInterval) {
		if !p.Running() || ctx.Err() != nil {
			return strings.Contains(p.Output(), text)
		}
	}
	return true
}

// ID is the process's, inside the sandbox.
func (p *Process) ID() int { return p.command.Process.Pid }

// Signal reaches the process and all that it has started.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.ID(), signal) // it fails only if they have just ended
	}
}

// Suspended reports whether a signal has stopped the process.
func (p *Process) Suspended() bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.ID()))
	return strings.Contains(string(status), "\nState:\tT")
}

// Kill gives the process no chance to tidy up, and returns when it has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Stop()
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.log)
	return string(output)
}

// Running reports whether the process is still there.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Stop asks the process to end, kills it if it does not, and returns its exit code.
func (p *Process) Stop() int {
	p.stop()
	<-p.ended
	return p.command.ProcessState.ExitCode()
}
