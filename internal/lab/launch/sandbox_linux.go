package launch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/netsim/sandbox"
)

// The process in the sandbox is this program, started as `dyetrace lab inside`. It reads its order as JSON from its
// standard input, and stops when that input ends. It also inherits the bundle's folder, and after that these files.
const (
	answersFile   = 0 // This pipe carries the operator's answers.
	firstPortFile = 1 // From here on there is one socket for each port of a gateway.
)

// order is what the process in the sandbox has to do.
type order struct {
	run.Job
	// OnlyFit asks for the answer of FitToRules in place of a run.
	OnlyFit bool
}

// runInSandbox is the end of the pipes that stays outside.
func runInSandbox(ctx context.Context, job run.Job, console *operator.Console, dir string) (Outcome, error) {
	folder, folderErr := os.Open(dir)
	jobReader, jobWriter, jobErr := os.Pipe()
	answerReader, answerWriter, answerErr := os.Pipe()
	ports, portsErr := openPorts(job.Ports)
	inherited := append([]*os.File{folder, answerReader}, ports...)
	defer closeAll(inherited...)
	defer closeAll(jobReader, jobWriter, answerWriter)
	if err := errors.Join(portsErr, folderErr, jobErr, answerErr); err != nil {
		return Outcome{}, err
	}
	if console != nil {
		go relayAnswers(ctx, console, answerWriter)
	}

	stopUplink := func() {}
	defer func() { stopUplink() }()
	code, err := sandbox.RunWith([]string{"lab", "inside"}, jobReader, inherited, func(pid int) error {
		if job.Server != nil {
			stop, err := testbed.StartUplink(pid)
			if err != nil {
				return err
			}
			stopUplink = stop
		}
		go sendOrder(ctx, order{Job: job}, jobWriter)
		return nil
	})
	return Outcome{Finished: code == 0}, err
}

func openPorts(names []string) ([]*os.File, error) {
	var ports []*os.File
	var problems []error
	for _, name := range names {
		port, err := testbed.OpenPort(name)
		ports = append(ports, port)
		problems = append(problems, err)
	}
	return ports, errors.Join(problems...)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// relayAnswers closes the pipe when the operator's input ends. After Ctrl-C it leaves the pipe open, so that the
// sandbox does not mistake the interruption for a lost terminal.
func relayAnswers(ctx context.Context, console *operator.Console, pipe io.WriteCloser) {
	console.Relay(ctx, pipe)
	if ctx.Err() == nil {
		_ = pipe.Close()
	}
}

// sendOrder closes the pipe when ctx ends, which stops the job.
func sendOrder(ctx context.Context, given order, pipe io.WriteCloser) {
	// If the write fails, the reader fails too and reports it.
	_ = json.NewEncoder(pipe).Encode(given)
	context.AfterFunc(ctx, func() { _ = pipe.Close() })
}

// Inside is the end of the pipes that is in the sandbox, and the work of `dyetrace lab inside`.
//
// That command runs twice. The first process only sets the sandbox up and starts the second, whose exit code it
// returns as an ExitError. The second records the job, and asks its questions on remarks.
func Inside(ctx context.Context, progress run.Progress, remarks io.Writer) (Outcome, error) {
	if !sandbox.Entering() {
		return Outcome{}, errors.New("this is a step of 'dyetrace lab run'")
	}
	if !sandbox.Inside() {
		code, err := sandbox.Enter()
		if err != nil {
			return Outcome{}, err
		}
		return Outcome{}, ExitError(code)
	}

	var given order
	if err := json.NewDecoder(os.Stdin).Decode(&given); err != nil {
		return Outcome{}, err
	}
	ctx = untilInputEnds(ctx, os.Stdin)
	if given.OnlyFit {
		return Outcome{}, answerWithFitting(ctx, given.Setup)
	}

	runner := run.Runner{
		Job:      given.Job,
		Program:  sandbox.Self(),
		Progress: progress,
		Console:  operator.New(sandbox.Handed(answersFile), remarks),
	}
	folder, err := sandbox.OpenShared()
	if err != nil {
		return Outcome{}, err
	}
	for i := range runner.Ports {
		runner.Sockets = append(runner.Sockets, sandbox.Handed(firstPortFile+i))
	}
	return outcomeOf(ctx, runner.Run(ctx, folder)), nil
}
