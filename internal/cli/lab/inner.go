package lab

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/device/guard"
	"dyetrace/internal/lab/launch"
)

// A run starts this program again through the hidden commands in this file. They are not meant for users or scripts.

func insideCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "inside",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			remarks := command.ErrOrStderr()
			outcome, err := launch.Inside(command.Context(), showProgress(remarks), remarks)
			if code, ok := errors.AsType[launch.ExitError](err); ok {
				return exit.Code(code)
			}
			if err != nil {
				return err
			}
			return explainOutcome(outcome)
		},
	}
}

func probeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "probe",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return launch.Probe(command.Context(), args[0], os.Stdin, command.OutOrStdout())
		},
	}
}

func restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "restore",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := guard.Serve(os.Stdin); err != nil {
				return exit.CouldNot(err, "this was to put the machine back as it was; do it by hand")
			}
			return nil
		},
	}
}
