// Package audit is the command `dyetrace audit`.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/terminal"
)

type auditFlags struct {
	asJSON, allowLAN bool
	addresses        addressFlags
	tunnel           settings.Text
	writeFix         settings.Path
	live             liveFlags
}

// Command returns `dyetrace audit`.
func Command() *cobra.Command {
	var f auditFlags
	command := &cobra.Command{
		Use:   "audit",
		Short: "Say whether this machine's VPN leaks, and how to fix it",
		Long: `Say whether this machine's VPN leaks now, whether it would if something went
wrong, and how to fix it. It needs no server and no download. Its probes stop at
your router, failures are rehearsed on a copy, and nothing here is changed.
Only --live really drops the tunnel, for a few seconds, and it asks first.

Without root, and on macOS and Windows, it makes only some of its checks.

Exit codes: 0 no leak, 1 a leak now or in a rehearsal, 2 wrong usage,
3 something could not be checked.`,
		Example: `  sudo dyetrace audit
  sudo dyetrace audit --write-fix killswitch.nft
  sudo dyetrace audit --live
  sudo dyetrace audit --tunnel ppp0 --json`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	output.JSONFlag(flags, &f.asJSON)
	f.tunnel = settings.TextFlag(flags, "tunnel", "count this `interface`, and no other, as the VPN")
	f.writeFix = settings.PathFlag(flags, "write-fix", "write a kill switch for this machine to this `file`, without loading it")
	flags.BoolVar(&f.allowLAN, "allow-lan", false, "with --write-fix, keep printers and other devices on the LAN reachable")
	f.live.declare(flags)
	f.addresses.declare(flags)
	command.AddCommand(sendCommand(), restoreCommand())
	return command
}

// sendCommand is how an audit sends from another cgroup. It is not meant for users or scripts.
func sendCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "send",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return probe.ServeOrders(os.Stdin, command.OutOrStdout())
		},
	}
}

// Helper is the command line that starts sendCommand.
func Helper() []string { return []string{fmt.Sprintf("/proc/%d/exe", os.Getpid()), "audit", "send"} }

// Machine audits this machine as the command does without any flag.
func Machine(ctx context.Context) (audit.Report, error) {
	return audit.Run(ctx, audit.Options{Helper: Helper()})
}

func (f *auditFlags) run(command *cobra.Command, _ []string) error {
	// An unset variable in a script gives an empty flag, which must not silently audit something else.
	if f.tunnel.Given() && f.tunnel.IsEmpty() {
		return f.tunnel.Invalid(errors.New("it is empty"), "name an interface, or leave it out")
	}
	if err := f.live.check(); err != nil {
		return err
	}
	if err := f.checkFixFile(); err != nil {
		return err
	}
	askForAddresses, err := f.addresses.read()
	if err != nil {
		return err
	}
	// Following thousands of rules makes much garbage. Collecting it sooner keeps the audit under 100 MB.
	debug.SetGCPercent(50)
	report, err := audit.Run(command.Context(), audit.Options{Tunnel: f.tunnel.String(), Helper: Helper()})
	if _, isUnknown := errors.AsType[*network.UnknownLinkError](err); isUnknown {
		return f.tunnel.Invalid(err, "connect the VPN first, or leave out --tunnel")
	}
	if err != nil {
		return exit.CouldNot(err, "nothing was changed, so it is safe to try again")
	}
	if f.live.isWanted {
		report.Add(f.live.run(command, report))
	}
	result := document{Report: report}
	if askForAddresses != nil {
		result.Addresses = askForAddresses(command.Context(), command.ErrOrStderr())
	}
	// With --json, standard output holds the document alone.
	remarks := command.OutOrStdout()
	if f.asJSON {
		remarks = command.ErrOrStderr()
		err = output.JSON(command.OutOrStdout(), result)
	} else {
		_, err = io.WriteString(remarks, describeReport(terminal.StyleOf(remarks), result, !f.writeFix.Given()))
	}
	if err != nil {
		return err
	}
	if f.writeFix.Given() {
		if err := f.writeKillSwitch(report, remarks); err != nil {
			return err
		}
	}
	return exitCodeOf(report.Verdict)
}

func exitCodeOf(verdict audit.Status) error {
	switch verdict {
	case audit.Pass:
		return nil
	case audit.Fail:
		return exit.Found
	}
	return exit.Unknown
}
