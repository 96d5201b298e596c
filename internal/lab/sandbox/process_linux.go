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
	pollInterval = 10 * time.Millisecond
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
	log, err := os.CreateTemp(h.Dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	ctx, stop := context.WithCancel(context.Background())
	p := &Process{command: h.Command(ctx, program, args...), stop: stop, log: log.Name(), ended: make(chan struct{})}
	p.command.Stdout, p.command.Stderr, p.command.WaitDelay = log, log, stopTimeout
	p.command.Cancel = func() error { return p.command.Process.Signal(syscall.SIGTERM) }
	if err := p.command.Start(); err != nil {
		stop()
		return nil, err
	}
	go func() {
		_ = p.command.Wait()
		close(p.ended)
	}()
	h.processes = append(h.processes, p)

	for deadline := time.Now().Add(startTimeout); !strings.Contains(p.Output(), ready); time.Sleep(pollInterval) {
		if !p.Running() || time.Now().After(deadline) {
			return nil, fmt.Errorf("%s did not start on %s: %s", program, h.Name, p.Output())
		}
	}
	return p, nil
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
