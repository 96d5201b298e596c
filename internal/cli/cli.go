// Package cli is the command line. Each command has a package of its own below this one, which parses, calls and prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/audit"
	"dyetrace/internal/cli/check"
	"dyetrace/internal/cli/data"
	"dyetrace/internal/cli/diff"
	"dyetrace/internal/cli/doctor"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/inspect"
	"dyetrace/internal/cli/lab"
	"dyetrace/internal/cli/monitor"
	"dyetrace/internal/cli/serve"
	"dyetrace/internal/cli/settings"
)

// Main runs the command that the program's arguments name. If that fails, it prints why and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to stop. A second one then ends the process at once.
	context.AfterFunc(ctx, stop)

	command, err := rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if code, ok := errors.AsType[exit.Code](err); ok {
		os.Exit(int(code))
	}
	failure := asFailure(command, err)
	failure.Print(os.Stderr)
	os.Exit(int(failure.Code))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "dyetrace",
		Short:         "dyetrace shows what a connection reveals",
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra's suggestions take several lines, and an error has only one hint.
		DisableSuggestions: true,
		Version:            version(),
		Example: `  sudo dyetrace audit                         # does my VPN leak?
  sudo dyetrace monitor                       # tell me when it does, and which program
  dyetrace serve                              # the test page, on this machine
  dyetrace check leak.example.com             # the same tests, in the terminal
  dyetrace inspect traffic.pcapng             # fingerprints from a capture
  sudo dyetrace lab run --vpn wg-open         # prove a leak with packets`,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		audit.Command(), monitor.Command(), serve.Command(), doctor.Command(), check.Command(),
		inspect.Command(), diff.Command(), data.Command(), lab.Command(),
	)
	return root
}

// version returns the module's version, which Go takes from the nearest tag and the commit.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// asFailure treats an error that has no hint of its own as wrong usage.
func asFailure(command *cobra.Command, err error) *exit.Failure {
	if failure, ok := errors.AsType[*exit.Failure](err); ok {
		return failure
	}
	hint := helpHint(command)
	if strings.HasPrefix(err.Error(), "unknown command") && !command.HasParent() {
		var names []string
		for _, known := range command.Commands() {
			names = append(names, known.Name())
		}
		hint = settings.Suggest(os.Args[1], names, hint)
	}
	return &exit.Failure{Cause: err, Hint: hint, Code: exit.WrongUsage}
}

func explainFlagError(command *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if !isUnknown {
		return err
	}
	name := unknown.GetSpecifiedName()
	letters := unknown.GetSpecifiedShortnames()
	if letters != "" {
		// The user wrote one hyphen where two belong. The error leaves out the flag's value, which may hold a key.
		name, _, _ = strings.Cut(letters, "=")
		err = fmt.Errorf("unknown flag: -%s", name)
	}
	if meant, ok := settings.Nearest(name, settings.Names(command.Flags())); ok {
		return exit.Usage(err, "did you mean --"+meant+"?")
	}
	return exit.Usage(err, helpHint(command))
}

func helpHint(command *cobra.Command) string {
	return fmt.Sprintf("see '%s --help'", command.CommandPath())
}
