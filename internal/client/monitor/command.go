package monitor

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"dyetrace/internal/terminal"
)

const (
	// Shell runs the command.
	Shell = "/bin/sh"
	// mostWaitingRuns holds a first event from every sender that the detector tells apart.
	mostWaitingRuns = 64
	longestRun      = time.Minute
	// lastRuns is the time that the command gets for the last events, once the monitor has been told to stop.
	lastRuns = 3 * time.Second
)

// command runs the user's command for each leak, one run at a time.
type command struct {
	line    string
	output  io.Writer
	problem func(text string)
	waiting chan Event
}

func newCommand(line string, output io.Writer, problem func(string)) *command {
	return &command{line, output, problem, make(chan Event, mostWaitingRuns)}
}

func (c *command) add(event Event) {
	select {
	case c.waiting <- event:
	default:
		c.problem("The command was not run for a leak, because it is still busy with earlier ones.")
	}
}

func (c *command) run(ctx context.Context) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastRuns, stop) })
	for ctx.Err() == nil || len(c.waiting) > 0 && running.Err() == nil {
		select {
		case event := <-c.waiting:
			c.runFor(running, event)
		case <-ctx.Done():
		}
	}
}

func (c *command) runFor(ctx context.Context, event Event) {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	process := exec.CommandContext(ctx, Shell, "-c", c.line)
	process.Env = append(os.Environ(), variablesOf(event)...)
	process.Stdout, process.Stderr, process.WaitDelay = c.output, c.output, time.Second
	if err := process.Run(); err != nil {
		c.problem(fmt.Sprintf("The command failed: %v.", err))
	}
}

// variablesOf gives every variable a value, so that none is left over from the monitor's own environment.
func variablesOf(event Event) (variables []string) {
	set := func(name string, value any) {
		variables = append(variables, "DYETRACE_LEAK_"+name+"="+terminal.OneLine(fmt.Sprint(value)))
	}
	var program, pid, user any = "", "", ""
	if event.Process != nil {
		program = event.Process.Name
	}
	// A command may pass the id to kill, for which 0 would mean the whole group.
	if event.Process != nil && event.Process.PID != 0 {
		pid = event.Process.PID
	}
	if event.UID != nil {
		user = *event.UID
	}
	set("TIME", event.Time.Format(time.RFC3339))
	set("TEXT", event.Text)
	set("INTERFACE", event.Interface)
	set("DESTINATION", event.Destination)
	set("PACKETS", event.Packets)
	set("NAMES", strings.Join(event.Names, " "))
	set("PROGRAM", program)
	set("PID", pid)
	set("UID", user)
	set("CONTAINER", event.Container)
	return variables
}
