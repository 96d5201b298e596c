package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/files/ownership"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/launch"
	"dyetrace/internal/lab/launch/preflight"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/lab/report/reportfile"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/terminal"
)

func runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run",
		Short: "Run scenarios against a VPN",
		Long: `Run scenarios against a VPN. 'dyetrace lab list' names the scenarios and the reference clients.

Only --rig host touches this machine's own connection, and it asks first.

` + exitCodesHelp,
		Example: `  sudo dyetrace lab run --vpn wg-open
  sudo dyetrace lab run --firewall killswitch.nft --scenario kill-switch
  sudo dyetrace lab run --uplink --wireguard provider.conf --server leak.example.com --lab-key KEY
  sudo dyetrace lab run --rig host --driver app.toml --server leak.example.com --lab-key KEY
  sudo dyetrace lab run --rig gateway --lan eth1 --server leak.example.com --lab-key KEY`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return exit.Usage(fmt.Errorf("run takes flags only, and got %q", args[0]), "name a client with --vpn, and a scenario with --scenario")
			}
			return nil
		},
		RunE: f.run,
	}
	f.declare(command)
	return command
}

func (f *runFlags) run(command *cobra.Command, _ []string) error {
	remarks := command.ErrOrStderr()
	job, err := f.readJob(toolName(command))
	if err != nil {
		return err
	}
	dir, err := f.chooseFolder(job)
	if err != nil {
		return err
	}
	if err := f.result.checkPaths(dir); err != nil {
		return err
	}
	if err := explainChecks(preflight.CheckMachine(job)); err != nil {
		return err
	}
	job, err = f.fitToRules(command.Context(), job, remarks)
	if err != nil {
		return err
	}

	// A console reads standard input, so a run that asks nothing has none. That input may belong to a script.
	var console *operator.Console
	if job.Manual() || job.Capabilities().TestsThisMachine {
		console = operator.New(command.InOrStdin(), remarks)
	}
	if job.Server != nil {
		if err := f.prepareRealRun(command.Context(), &job, console, remarks); err != nil {
			return err
		}
	}
	if err := f.makeFolder(dir, job); err != nil {
		return err
	}
	return f.recordAndJudge(command, job, console, dir)
}

// untilHangup makes the loss of the terminal stop a run as Ctrl-C does, except under nohup.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func (f *runFlags) recordAndJudge(command *cobra.Command, job run.Job, console *operator.Console, dir string) error {
	remarks := command.ErrOrStderr()
	announce(remarks, job)
	started := time.Now()
	ctx, stop := untilHangup(command.Context())
	defer stop()

	defer ownership.GiveFolderToSudoUser(dir)
	outcome, err := launch.Run(ctx, job, showProgress(remarks), console, dir)
	if err != nil {
		return exit.CouldNot(err, "see 'dyetrace lab doctor'")
	}
	// What an unfinished run has recorded is still judged, and that verdict gives the exit code.
	if failure, ok := errors.AsType[*exit.Failure](explainOutcome(outcome)); ok {
		failure.Print(remarks)
	}
	result, err := judgeAndSave(command, dir, reportfile.Kinds())
	if err != nil {
		return err
	}

	ending := "Stopped"
	if outcome.Finished {
		ending = "Done"
	}
	command.PrintErrf("\n%s after %s. The evidence is in %s; open %s there.\n\n",
		ending, time.Since(started).Round(time.Second), terminal.OneLine(dir), reportfile.HTML.FileName)
	return f.result.show(command, result)
}

// announce says what is tested, and which protocols have too few repetitions to pass.
func announce(remarks io.Writer, job run.Job) {
	text := fmt.Sprintf("Testing %s %s. Ctrl-C stops, and keeps what was recorded.\n", terminal.OneLine(job.Title()), describePlace(job))
	selected, _ := job.Selected()
	for _, protocol := range scenario.Load().Protocols {
		isSelected := slices.ContainsFunc(selected, func(s scenario.Scenario) bool { return s.Protocol == protocol })
		if isSelected && job.Repetitions > 0 && job.Repetitions < protocol.Repetitions {
			text += fmt.Sprintf("A %s scenario takes %d repetitions to pass, so here it can only fail or be inconclusive.\n",
				protocol.ID, protocol.Repetitions)
		}
	}
	_, _ = fmt.Fprintln(remarks, text)
}

func describePlace(job run.Job) string {
	switch {
	case job.Server == nil:
		return "in a sealed network"
	case job.ByPage():
		return "on another device"
	case job.Capabilities().TestsThisMachine:
		return "on this machine"
	}
	return "in a sandbox, through this machine's connection"
}

func showProgress(remarks io.Writer) run.Progress {
	return func(played scenario.Scenario, repetition judge.Repetition, took time.Duration) {
		_, _ = io.WriteString(remarks, report.Progress(terminal.StyleOf(remarks), played.ID, repetition, took))
	}
}

// explainOutcome says why a run did not finish, and what to try. It returns nil if there is no cause to tell.
func explainOutcome(outcome launch.Outcome) error {
	const (
		kept          = "what was recorded until then is kept"
		longestOutput = 500
	)
	cause := outcome.Cause
	driverError, isFromDriver := errors.AsType[*driver.CommandError](cause)
	switch {
	case cause == nil:
		return nil
	case outcome.Interrupted:
		return exit.Unknown
	case errors.Is(cause, syscall.ENOSPC):
		return exit.CouldNot(errors.New("the disk that holds the bundle is full"), kept+"; a whole run takes about 400 MB")
	case isFromDriver:
		lastOutput := driverError.Output[max(0, len(driverError.Output)-longestOutput):]
		return exit.CouldNot(cause, "it printed: "+cmp.Or(lastOutput, "nothing"))
	case errors.Is(cause, operator.ErrGone):
		return exit.CouldNot(cause, kept+"; this rig needs a terminal, or a script that answers")
	}
	return exit.CouldNot(cause, kept+"; see 'dyetrace lab doctor'")
}
