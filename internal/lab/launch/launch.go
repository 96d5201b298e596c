// Package launch starts a job in the process where it has to run: in this one, or in a copy of this program inside a
// sandbox. It holds both ends of the pipes between those processes.
package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/run"
)

// Outcome says how a job that was started came to its end.
type Outcome struct {
	Finished bool
	// Interrupted is true if the user stopped the job.
	Interrupted bool
	// Cause is why the job did not finish. It is nil for a job in a sandbox, whose process prints the cause itself.
	Cause error
}

func outcomeOf(ctx context.Context, err error) Outcome {
	return Outcome{
		Finished:    err == nil,
		Interrupted: errors.Is(err, context.Canceled) && ctx.Err() != nil,
		Cause:       err,
	}
}

// ExitError is the exit code of a further process that did the work and has printed its own errors. It may be 0.
type ExitError int

func (e ExitError) Error() string {
	return fmt.Sprint("the sandbox ended with code ", int(e))
}

// RulesError says why the user's firewall rules cannot be tested.
type RulesError string

func (e RulesError) Error() string { return string(e) }

// Run records a job in the folder dir. It returns an error only if the job could not be started.
// The console is nil if the job asks no questions.
func Run(ctx context.Context, job run.Job, progress run.Progress, console *operator.Console, dir string) (Outcome, error) {
	if job.Capabilities().NeedsSandbox {
		return runInSandbox(ctx, job, console, dir)
	}
	return runHere(ctx, job, progress, console, dir)
}

func runHere(ctx context.Context, job run.Job, progress run.Progress, console *operator.Console, dir string) (Outcome, error) {
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return Outcome{}, err
	}
	defer func() { _ = folder.Close() }()
	runner := run.Runner{Job: job, Progress: progress, Console: console}
	return outcomeOf(ctx, runner.Run(ctx, folder)), nil
}

// Probe is the work of the process that sends probes. It reads its job from JSON, and sends until its input ends.
func Probe(ctx context.Context, encodedJob string, input io.Reader, output io.Writer) error {
	var job prober.Job
	if err := json.Unmarshal([]byte(encodedJob), &job); err != nil {
		return err
	}
	return prober.Run(untilInputEnds(ctx, input), job, output)
}

// untilInputEnds returns a context that ends when the process at the other end of input closes it, or dies.
func untilInputEnds(ctx context.Context, input io.Reader) context.Context {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, input)
		stop()
	}()
	return ctx
}
