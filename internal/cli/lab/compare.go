package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/files/ownership"
	"dyetrace/internal/lab/compare"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/launch"
	"dyetrace/internal/lab/launch/preflight"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/report/reportfile"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/terminal"
)

func compareCommand() *cobra.Command {
	var f compareFlags
	command := &cobra.Command{
		Use:   "compare [PROVIDER=]FILE-OR-FOLDER...",
		Short: "Test several providers' files, and compare them in one table",
		Long: `Test several providers' files, and compare them in one table.

Each WireGuard file (.conf), OpenVPN file (.ovpn or .conf) and driver (.toml) is run as by 'dyetrace lab run --uplink',
and leaves a bundle. The login for NAME.ovpn goes in NAME.login beside it. Give the same command again to go on after
an interruption: it runs only the files that are unfinished or have changed.

` + exitCodesHelp,
		Example: `  sudo dyetrace lab compare providers/ --server leak.example.com --lab-key KEY
  sudo dyetrace lab compare Alpha=nl1.conf Beta=de2.ovpn --server leak.example.com --lab-key KEY --out spring`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exit.Usage(errors.New("there is nothing to compare"), inputsHint)
			}
			return nil
		},
		RunE: f.compare,
	}
	f.declare(command)
	return command
}

func (f *compareFlags) compare(command *cobra.Command, args []string) error {
	entries, err := f.readEntries(args, toolName(command), command.ErrOrStderr())
	if err != nil {
		return err
	}
	dataDir, err := f.readDataDir()
	if err != nil {
		return err
	}
	folder, err := compare.OpenFolder(f.dir())
	if err != nil {
		return f.out.Invalid(err, "name a new folder, or that of a comparison to go on with")
	}
	defer folder.Close()
	defer ownership.GiveFolderToSudoUser(f.dir())

	remarks := command.ErrOrStderr()
	if _, err := os.Stat(dataDir); err != nil {
		output.Warn(remarks, "there is no IP data in "+dataDir+", so operators and places will be unknown; see 'dyetrace data update'")
	}
	runner := compare.Runner{
		Folder:  folder,
		Remarks: remarks,
		Judge: func(dir string) (judge.Result, error) {
			return judgeAndSave(command, dir, reportfile.KindsInComparison(compare.PageFromBundle))
		},
		Record: func(ctx context.Context, job run.Job, dir string) error {
			// The sandbox prints why a run did not finish, and its bundle says so too.
			_, err := launch.Run(ctx, job, showProgress(remarks), nil, dir)
			return err
		},
	}
	if err := f.runPending(command, &runner, entries); err != nil {
		return err
	}

	command.PrintErrln("\nJudging the bundles.")
	table := runner.Table(entries)
	for _, problem := range table.LookUpOwners(dataDir) {
		output.Warn(remarks, problem.Error())
	}
	if err := folder.Save(table); err != nil {
		return exit.CouldNot(err, resumeHint)
	}
	command.PrintErrf("The table is in %s, and the evidence in %s.\n",
		terminal.OneLine(filepath.Join(f.dir(), compare.PageFile)), terminal.OneLine(filepath.Join(f.dir(), compare.BundlesFolder)))
	unfinished := len(folder.Pending(entries))
	if unfinished > 0 {
		command.PrintErrf("%d of %d did not finish. Give the same command again to run only those.\n", unfinished, len(entries))
	}
	command.PrintErrln()
	return f.show(command, table)
}

const resumeHint = "what is done is kept; see 'dyetrace lab doctor --uplink', and give the same command again"

// runPending needs neither root nor the server if every entry is done.
func (f *compareFlags) runPending(command *cobra.Command, runner *compare.Runner, entries []compare.Entry) error {
	pending := runner.Folder.Pending(entries)
	if len(pending) < len(entries) {
		command.PrintErrf("%d of %d are done already in %s.\n", len(entries)-len(pending), len(entries), terminal.OneLine(f.dir()))
	}
	if len(pending) == 0 {
		return nil
	}
	for _, entry := range pending {
		if err := explainChecks(preflight.CheckMachine(entry.Job)); err != nil {
			return err
		}
		warnOfSkippedHooks(entry.Job, runner.Remarks)
	}
	server, err := f.findServer(command, pending[0].Job)
	if err != nil {
		return err
	}
	var names []string
	for i := range pending {
		pending[i].Job.Server = server
		names = append(names, pending[i].Name)
	}
	command.PrintErrf("Testing %s %s. Ctrl-C stops, and the same command goes on from there.\n",
		terminal.OneLine(terminal.List(names)), describePlace(pending[0].Job))

	ctx, stop := untilHangup(command.Context())
	defer stop()
	if err := runner.Run(ctx, pending); err != nil {
		return exit.CouldNot(err, resumeHint)
	}
	return nil
}

// findServer refuses a named server that is out of reach. Runs without it could not pass, and would later count as done.
func (f *compareFlags) findServer(command *cobra.Command, job run.Job) (*endpoint.Server, error) {
	if job.Server.Origin == "" {
		err := f.shared.findServer(command.Context(), &job, command.ErrOrStderr())
		return job.Server, err
	}
	server, err := preflight.FindServer(command.Context(), *job.Server)
	if absent, isAbsent := errors.AsType[*preflight.AbsentServer](err); isAbsent {
		return nil, exit.CouldNot(fmt.Errorf("%w: %w", absent, absent.Cause), preflight.ServerHint)
	}
	if err != nil {
		return nil, f.shared.rig.server.Invalid(err, preflight.ServerHint)
	}
	return &server, nil
}

// show prints the table, and returns the exit code of its worst verdict.
func (f *compareFlags) show(command *cobra.Command, table compare.Table) (err error) {
	out := command.OutOrStdout()
	if f.asJSON {
		err = output.JSON(out, table)
	} else {
		err = table.WriteText(out, terminal.StyleOf(out))
	}
	switch {
	case err != nil:
		return exit.CouldNot(err, "the table is also in "+f.dir())
	case table.Verdict() == judge.Fail:
		return exit.Found
	case table.Verdict() == judge.Inconclusive:
		return exit.Unknown
	}
	return nil
}
