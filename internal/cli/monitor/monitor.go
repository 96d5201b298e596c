// Package monitor is the command `dyetrace monitor`.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/monitor"
	"dyetrace/internal/device/leaks"
	"dyetrace/internal/terminal"
)

// Command returns `dyetrace monitor`.
func Command() *cobra.Command {
	var f monitorFlags
	command := &cobra.Command{
		Use:   "monitor [URL]",
		Short: "Report whatever leaves outside the VPN, and name the program",
		Long: `Report each packet that leaves this machine outside its VPN, and name the program
that sent it. It stops nothing, keeps no payload, and writes no file. It runs until
you stop it, and audits the machine again after each change to its network.

With the URL of a dyetrace server, or with --public, it also checks now and then
where the VPN comes out. It needs Linux and root.

Exit codes: 0 nothing leaked, 1 a leak or an unmet expectation, 2 wrong usage,
3 the tunnel was down, or something could not be examined.`,
		Example: `  sudo dyetrace monitor
  sudo dyetrace monitor --webhook https://ntfy.example.com/my-vpn --listen 9798
  sudo dyetrace monitor --allow user:backup --on-leak 'systemctl stop qbittorrent'
  sudo dyetrace monitor leak.example.com --expect-country NL --expect-port 6881
  dyetrace monitor --health`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.declare(command.Flags())
	return command
}

func (f *monitorFlags) run(command *cobra.Command, args []string) error {
	if err := settings.LoadVariables(command.Flags()); err != nil {
		return err
	}
	if f.health {
		return f.askForHealth(command)
	}
	for _, warning := range settings.MistypedVariables(command.Flags()) {
		output.Warn(command.ErrOrStderr(), warning)
	}
	p, err := f.readPlan(command, args)
	if err != nil {
		return err
	}
	if p.Check != nil && p.Check.Data != nil {
		defer func() { _ = p.Check.Data.Close() }()
	}
	ctx, stop := context.WithCancel(command.Context())
	if p.duration > 0 {
		stop()
		ctx, stop = context.WithTimeout(command.Context(), p.duration)
	}
	defer stop()
	p.Report = f.printer(command.OutOrStdout())

	listeners, err := f.openListeners(p.listen)
	if err != nil {
		return err
	}
	// A flood makes much garbage, and little that stays. On one core the garbage cannot pile up faster than it is collected.
	debug.SetGCPercent(30)
	runtime.GOMAXPROCS(1)
	releaseUnusedCode()
	running, err := monitor.Open(ctx, p.Options)
	if err != nil {
		return explainFailureToStart(err)
	}
	defer serve(listeners, running.Handler())()
	outcome, err := running.Run(ctx, p.remark(listeners))
	switch {
	case err != nil:
		return exit.CouldNot(err, "nothing is being monitored now, so start it again")
	case outcome == monitor.Found:
		return exit.Found
	case outcome == monitor.Doubted:
		return exit.Unknown
	}
	return nil
}

func explainFailureToStart(err error) error {
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return exit.CouldNot(errors.New("the monitor works only on Linux"), "use 'dyetrace check URL --watch', which probes every two seconds")
	case errors.Is(err, os.ErrPermission):
		return exit.CouldNot(errors.New("the monitor may not see this machine's packets"),
			"run 'sudo dyetrace monitor'; in a container, run it as root with the capabilities NET_RAW and NET_ADMIN")
	}
	return exit.CouldNot(err, "nothing was changed, so it is safe to try again")
}

func (f *monitorFlags) printer(w io.Writer) func(monitor.Event) {
	if f.asJSON.On() {
		return func(event monitor.Event) { _ = output.JSONLine(w, event) }
	}
	style := terminal.StyleOf(w)
	return func(event monitor.Event) {
		label, colour := labelOf(event)
		_, _ = io.WriteString(w, output.EventLine(style, event.Time, fmt.Sprintf("%-7s", label), colour, event.Text))
	}
}

func labelOf(event monitor.Event) (label string, colour terminal.Colour) {
	switch event.Kind {
	case leaks.KindLeak:
		return "LEAK", terminal.Red
	case leaks.KindTunnelDown:
		return "down", terminal.Yellow
	case leaks.KindTunnelUp:
		return "up", ""
	case leaks.KindUnknown, monitor.KindAlert:
		return string(event.Kind), terminal.Yellow
	}
	if event.Verdict == "fail" || event.Verdict == "leak" {
		return string(event.Kind), terminal.Red
	}
	return string(event.Kind), ""
}
