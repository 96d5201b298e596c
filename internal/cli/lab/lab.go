// Package lab is the command `dyetrace lab` and its subcommands.
package lab

import (
	"fmt"

	"github.com/spf13/cobra"
)

// schema is the version of the JSON documents that list, doctor and verify print.
const schema = 1

const exitCodesHelp = "Exit codes: 0 every scenario passed, 1 a leak, 2 wrong usage, 3 inconclusive or could not run."

// Command returns `dyetrace lab`.
func Command() *cobra.Command {
	command := &cobra.Command{
		Use:   "lab",
		Short: "Prove with packets whether a VPN leaks",
		Long: `Prove with packets whether a VPN leaks.

A run disturbs a real tunnel while it probes and captures, and leaves a bundle of evidence
that anyone can judge again. The device is a sandbox, this machine, or any other behind it.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	subcommands := []*cobra.Command{
		runCommand(), compareCommand(), judgeCommand(), attachCommand(), importCommand(), listCommand(), driversCommand(), doctorCommand(),
		reviewCommand(), verifyCommand(), publishCommand(),
	}
	for _, subcommand := range subcommands {
		subcommand.Flags().SortFlags = false
	}
	command.AddCommand(subcommands...)
	command.AddCommand(snapshotCommand(), insideCommand(), probeCommand(), restoreCommand())
	return command
}

// oneBundle checks the arguments of a command that works on a single bundle.
func oneBundle(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the folder of one bundle, and got %d arguments", command.Name(), len(args))
	}
	return nil
}

// toolName is how bundles and reviews name the program that wrote them.
func toolName(command *cobra.Command) string {
	return "dyetrace " + command.Root().Version
}
