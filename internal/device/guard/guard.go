// Package guard keeps a second process ready to put the machine back. That process acts when its input ends, and so even if
// this program is ended by kill -9 or by the closing of its terminal.
package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"dyetrace/internal/netsim/process"
)

// commandTimeout is for one command, of which a client's connecting is the slowest.
const commandTimeout = 2 * time.Minute

// Command is a program to run. Only its Args are needed.
type Command struct {
	Args []string
	// Name stands for the command in errors, where its arguments may hold a secret.
	Name string `json:",omitempty"`
	Dir  string `json:",omitempty"`
	// Env replaces the guard's own environment.
	Env []string `json:",omitempty"`
	// Input is given as a file, since some programs read theirs twice.
	Input []byte `json:",omitempty"`
	// Unless is another program. If it succeeds, the command is not needed.
	Unless []string `json:",omitempty"`
}

// Plan is what a guard is to do. Both parts reach it in one message, so no change is made without the means to undo it.
type Plan struct {
	// Now is run at once.
	Now []Command
	// AtEnd is run when the input ends. It replaces that of earlier plans.
	AtEnd []Command
}

// Guard is the running process.
type Guard struct {
	command *exec.Cmd
	plans   io.WriteCloser
}

// Start runs a command line that calls Serve. Finish must be called.
func Start(commandLine ...string) (*Guard, error) {
	command := new(process.Local).Command(context.Background(), commandLine[0], commandLine[1:]...)
	command.Stderr = os.Stderr
	plans, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that restores the machine: %w", err)
	}
	return &Guard{command, plans}, nil
}

// Set hands over a plan, and does not wait for it to be acted on.
func (g *Guard) Set(plan Plan) {
	_ = json.NewEncoder(g.plans).Encode(plan) // Finish reports a guard that has gone.
}

// Finish has the machine put back, and waits for that.
func (g *Guard) Finish() error {
	if errors.Join(g.plans.Close(), g.command.Wait()) != nil {
		return errors.New("the machine may not be as it was: check its networks and its VPN")
	}
	return nil
}

// Serve is the guard's own work. A command that fails does not keep it from trying the others.
func Serve(plans io.Reader) (failed error) {
	// This process has to outlast whatever ends the other, so it catches these signals and does nothing.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var last Plan
	decoder := json.NewDecoder(plans)
	for {
		var next Plan
		if decoder.Decode(&next) != nil {
			return errors.Join(failed, runAll(last.AtEnd))
		}
		last = next
		failed = errors.Join(failed, runAll(last.Now))
	}
}

func runAll(commands []Command) (failed error) {
	for _, command := range commands {
		if err := command.run(); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", cmp.Or(command.Name, strings.Join(command.Args, " ")), err))
		}
	}
	return failed
}

func (c Command) run() error {
	if len(c.Unless) > 0 && (Command{Args: c.Unless}).run() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	command.Dir = c.Dir
	command.Env = c.Env
	if len(c.Input) > 0 {
		input, err := fileHolding(c.Input)
		if err != nil {
			return err
		}
		defer func() { _ = input.Close() }()
		command.Stdin = input
	}
	return command.Run()
}
