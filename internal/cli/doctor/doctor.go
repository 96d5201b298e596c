// Package doctor is the command `dyetrace doctor`.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/serveconfig"
	"dyetrace/internal/server/doctor"
	"dyetrace/internal/terminal"
)

type doctorFlags struct {
	asJSON bool
	server *serveconfig.Flags
}

// Command returns `dyetrace doctor`.
func Command() *cobra.Command {
	var f doctorFlags
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check a public site's delegation, ports, certificate, data and clock",
		Long: `Check a public site's delegation, ports, certificate, data, clock and store,
and say how to mend what is wrong. Give it the settings that serve has. It also
reads DYETRACE_* variables from a file named "environment" beside the --config
file, as the packaged service does.

On the server it cannot see a firewall further out. To test that, run it on
another network too, with --public-ip.

It exits with 0 if it finds nothing wrong, 1 for a fault, and 3 for a warning.`,
		Example: `  dyetrace doctor --host 203.0.113.10
  dyetrace doctor --domain leak.example.com
  sudo dyetrace doctor --config /etc/dyetrace/dyetrace.toml --json`,
		RunE: f.run,
	}
	command.Flags().SortFlags = false
	output.JSONFlag(command.Flags(), &f.asJSON)
	f.server = serveconfig.Declare(command.Flags())
	command.Args = f.server.NoArguments
	return command
}

func (f *doctorFlags) run(command *cobra.Command, _ []string) error {
	if err := adoptServiceEnvironment(f.server.ConfigFile, command.ErrOrStderr()); err != nil {
		return err
	}
	config, err := f.server.Config(command.ErrOrStderr())
	if err != nil {
		return err
	}
	output.SilenceQUIC()
	examined := doctor.Examine(command.Context(), config)
	if command.Context().Err() != nil {
		return exit.CouldNot(errors.New("interrupted"), "the checks take a few seconds")
	}

	if f.asJSON {
		err = output.JSON(command.OutOrStdout(), examined)
	} else {
		err = printReport(command.OutOrStdout(), examined)
	}
	switch {
	case err != nil:
		return err
	case examined.Status == doctor.Fail:
		return exit.Found
	case examined.Status == doctor.Warning:
		return exit.Unknown
	}
	return nil
}

// summaryColumn is where a finding's text begins, after its status and the name of its check.
const summaryColumn = 21

func printReport(out io.Writer, examined doctor.Report) error {
	style := terminal.StyleOf(out)
	findings := examined.Findings
	counts := map[doctor.Status]int{}
	var text strings.Builder
	for i, finding := range findings {
		counts[finding.Status]++
		fmt.Fprintf(&text, "%s  %-11s %s\n", paintStatus(style, finding.Status), finding.Check, style.Wrap(summaryColumn, finding.Summary))
		// A fix that several findings in a row share is printed after the last of them.
		nextHasSameFix := i+1 < len(findings) && findings[i+1].Fix == finding.Fix
		if finding.Fix == "" || nextHasSameFix {
			continue
		}
		fmt.Fprintf(&text, "%*s%s\n", summaryColumn, "fix: ", style.Wrap(summaryColumn, finding.Fix))
		for _, record := range finding.Records {
			fmt.Fprintf(&text, "%*s  %s\n", summaryColumn, "", record)
		}
	}
	if examined.Status == doctor.OK {
		text.WriteString("\nNothing wrong was found.\n")
	} else {
		fmt.Fprintf(&text, "\nFaults: %d. Warnings: %d.\n", counts[doctor.Fail], counts[doctor.Warning])
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func paintStatus(style terminal.Style, status doctor.Status) string {
	padded := fmt.Sprintf("%-7s", status)
	switch status {
	case doctor.OK:
		return style.Paint(terminal.Green, padded)
	case doctor.Warning:
		return style.Paint(terminal.Yellow, padded)
	case doctor.Fail:
		return style.Paint(terminal.Red, padded)
	}
	return padded
}
