// Package check is the command `dyetrace check`.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/cli/data"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/check"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/terminal"
)

// Command returns `dyetrace check`.
func Command() *cobra.Command {
	var f checkFlags
	command := &cobra.Command{
		Use:   "check [URL]",
		Short: "Test this machine's connection for leaks, without a browser",
		Long: `Test this machine's connection for leaks, against the dyetrace server at URL.
Without a URL it asks public STUN servers and whoami names, and local IP data.
It also asks the whoami names if the server has no DNS test.

It says "leak" only against a baseline that you saved with the VPN off.

Exit codes: 0 nothing wrong found, 1 a leak or an unmet expectation, 2 wrong usage,
3 a warning, or something could not be tested.`,
		Example: `  dyetrace check leak.example.com --save-baseline home.json    # with the VPN off
  dyetrace check leak.example.com --baseline home.json         # with it on
  dyetrace check leak.example.com --expect-asn AS64500 --expect-resolver AS64500 --json
  dyetrace check leak.example.com --watch
  dyetrace check leak.example.com --torrent --baseline home.json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("check takes one URL, and got %d", len(args))
			}
			return nil
		},
		RunE: f.run,
	}
	f.declare(command)
	return command
}

func (f *checkFlags) run(command *cobra.Command, args []string) error {
	if err := settings.LoadVariables(command.Flags()); err != nil {
		return err
	}
	if f.torrent {
		return f.runTorrent(command, args)
	}
	p, err := f.readPlan(command.Flags(), args)
	if err != nil {
		return err
	}
	if p.Data != nil {
		defer func() { _ = p.Data.Close() }()
	}
	if err := f.prepare(command, &p.Options); err != nil {
		return err
	}
	// With --json, standard output holds the document alone.
	progress := command.OutOrStdout()
	if f.asJSON {
		progress = command.ErrOrStderr()
	}
	if f.watch {
		return f.runWatch(command, p, progress)
	}
	return f.runOnce(command, p.Options, progress)
}

// prepare does what has to come before the first check.
func (f *checkFlags) prepare(command *cobra.Command, options *check.Options) error {
	output.SilenceQUIC()
	if options.Server != nil {
		whoami := options.Services.Whoami
		options.AskingWhoami = sync.OnceFunc(func() { announceWhoami(command.ErrOrStderr(), whoami) })
		return nil
	}
	if err := f.fetchMissingData(command, options.Data); err != nil {
		return err
	}
	announceServices(command.ErrOrStderr(), *options)
	return nil
}

// fetchMissingData is for the first run. Without data on networks, almost every check would be incomplete.
func (f *checkFlags) fetchMissingData(command *cobra.Command, ipData *ipdata.Data) error {
	if ipData.KnowsNetworks() || f.server.Offline.On() {
		return nil
	}
	dir, dirErr := f.server.ReadDataDir()
	sources, sourcesErr := f.server.ReadSources()
	if err := cmp.Or(dirErr, sourcesErr); err != nil {
		return err
	}
	data.FetchSmallSources(command.Context(), dir, sources, command.ErrOrStderr())
	ipData.Reload()
	return nil
}

func (f *checkFlags) runOnce(command *cobra.Command, options check.Options, progress io.Writer) (err error) {
	style := terminal.StyleOf(progress)
	options.Progress = func(test check.Test) {
		_, _ = io.WriteString(progress, describeTest(style, test))
	}
	options.Waiting = func() {
		_, _ = io.WriteString(command.ErrOrStderr(), "The server is busy. Waiting for a turn, as long as --timeout allows.\n")
	}
	result := check.Run(command.Context(), options)
	if f.asJSON {
		err = output.JSON(command.OutOrStdout(), result)
	} else {
		_, err = io.WriteString(command.OutOrStdout(), describeResult(style, result))
	}
	if err != nil {
		return err
	}
	if f.saveBaseline.Given() {
		return f.save(result, command.ErrOrStderr())
	}
	return exitCodeOf(result.Verdict)
}

func (f *checkFlags) runWatch(command *cobra.Command, p plan, progress io.Writer) error {
	ctx := command.Context()
	if p.duration > 0 {
		var stop func()
		ctx, stop = context.WithTimeout(ctx, p.duration)
		defer stop()
	}
	style := terminal.StyleOf(progress)
	events := []check.Event{}
	var watcher check.Watcher
	watcher.Watch(ctx, p.Options, p.interval, func(event check.Event) {
		if f.asLines {
			_ = output.JSONLine(command.OutOrStdout(), event)
			return
		}
		events = append(events, event)
		_, _ = io.WriteString(progress, describeEvent(style, event))
	})
	if f.asJSON {
		document := map[string]any{"schema": evidence.Schema, "verdict": cmp.Or(watcher.Worst, check.Inconclusive), "events": events}
		if err := output.JSON(command.OutOrStdout(), document); err != nil {
			return err
		}
	}
	return exitCodeOf(watcher.Worst)
}

func exitCodeOf(verdict string) error {
	switch verdict {
	case check.OK:
		return nil
	case check.Leak, check.Fail:
		return exit.Found
	}
	return exit.Unknown
}

// save writes the result as a baseline, unless it may not show the user's own connection.
func (f *checkFlags) save(result check.Result, remarks io.Writer) error {
	isPublic := func(address evidence.Endpoint) bool { return address.Scope == "public" }
	if !slices.ContainsFunc(result.Addresses, isPublic) {
		return exit.CouldNot(errors.New("no public address was seen, so no baseline was saved"), "try again when the test works")
	}
	if result.Verdict == check.Fail {
		return exit.With(exit.Found, errors.New("an expectation was not met, so no baseline was saved"), "check that this is your own connection")
	}
	path := f.saveBaseline.String()
	doubt := check.DoubtAboutSaving(path, result)
	if doubt != nil && !f.force {
		return exit.CouldNot(fmt.Errorf("%s, so no baseline was saved", doubt.Reason), doubt.Hint)
	}
	if err := check.SaveBaseline(path, result, time.Now()); err != nil {
		return exit.Usage(err, "name a file that you may write")
	}
	_, _ = fmt.Fprintf(remarks, "Saved as your own connection in %s.\n", terminal.OneLine(path))
	return nil
}
