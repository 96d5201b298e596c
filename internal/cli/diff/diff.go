// Package diff is the command `dyetrace diff`.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/diff"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/rules/catalogue"
	"dyetrace/internal/terminal"
)

type diffFlags struct {
	ignore settings.Values[string]
	strict bool
	list   bool
	asJSON bool
}

// document is what `diff --json` prints.
type document struct {
	Schema int `json:"schema"`
	diff.Result
}

var fieldType = settings.Type[string]{Parse: parseField}

func parseField(name string) (string, error) {
	known := diff.Names()
	if !slices.Contains(known, name) {
		hint := settings.Suggest(name, known, "they are "+strings.Join(known, ", "))
		return "", exit.Usage(fmt.Errorf("there is no section or field %q", name), hint)
	}
	return name, nil
}

// Command returns `dyetrace diff`.
func Command() *cobra.Command {
	var f diffFlags
	command := &cobra.Command{
		Use:   "diff A B",
		Short: "Name the fields that differ between two saved fingerprints",
		Long: `Name the fields that differ between two saved fingerprints. Each is what
/api/v1/connection or tls.peet.ws's /api/all answered, or what 'inspect --json'
printed; - is standard input. Either may also be a known client, such as chrome.
Without --strict, GREASE and the order of TLS extensions and QUIC parameters
are ignored.

Exit codes: 0 the same, 1 they differ, 2 unreadable input, 3 TLS could not be compared.`,
		Example: `  curl -sk https://localhost:8443/api/v1/connection > now.json
  dyetrace diff expected.json now.json --ignore tcp
  dyetrace diff chrome now.json`,
		Args: func(_ *cobra.Command, args []string) error {
			if f.list && len(args) > 0 {
				return errors.New("diff --list takes no file")
			}
			if !f.list && len(args) != 2 {
				return fmt.Errorf("diff takes two files, and got %d", len(args))
			}
			return nil
		},
		RunE: f.run,
	}
	f.ignore = fieldType.ListFlag(command.Flags(), "ignore", "`SECTION` such as tcp, or a field such as http2.header_order; repeatable")
	f.ignore.CompleteWith(command, diff.Names())
	command.Flags().BoolVar(&f.strict, "strict", false, "also compare where GREASE stands, and the order of extensions")
	command.Flags().BoolVar(&f.list, "list", false, "list the known clients that can be compared with")
	output.JSONFlag(command.Flags(), &f.asJSON)
	return command
}

func (f *diffFlags) run(command *cobra.Command, args []string) error {
	if f.list {
		return listProfiles(command.OutOrStdout(), f.asJSON)
	}
	ignore, err := f.ignore.Get()
	if err != nil {
		return err
	}
	a, errA := readConnection(args[0], command.ErrOrStderr())
	b, errB := readConnection(args[1], command.ErrOrStderr())
	if err := cmp.Or(errA, errB); err != nil {
		return exit.Usage(err, "save what /api/v1/connection answers or 'dyetrace inspect --json' prints, or see 'dyetrace diff --list'")
	}
	result := diff.Fingerprints(a, b, diff.Options{Ignore: ignore, Strict: f.strict})
	if len(result.Compared) == 0 {
		return exit.CouldNot(errors.New("the two have no fingerprint in common to compare"), "save both over HTTPS")
	}

	if f.asJSON {
		err = output.JSON(command.OutOrStdout(), document{Schema: evidence.Schema, Result: result})
	} else {
		_, err = io.WriteString(command.OutOrStdout(), describe(result))
	}
	switch {
	case err != nil:
		return err
	case len(result.Differences) > 0:
		return exit.Found
	case slices.Contains(result.NotCompared, "tls"):
		return exit.Unknown
	}
	return nil
}

// readConnection reads a file, standard input for "-", or else a known client's profile.
// If there are several flows, it says which one it took.
func readConnection(path string, remarks io.Writer) (evidence.Connection, error) {
	profile, isKnown := catalogue.Find(path)
	if info, err := os.Stat(path); isKnown && (err != nil || info.IsDir()) {
		return profile.Connection(), nil
	}
	name := "standard input"
	file := os.Stdin
	if path != "-" {
		opened, err := textfile.Open(path)
		if err != nil {
			return evidence.Connection{}, err
		}
		defer func() { _ = opened.Close() }()
		name = path
		file = opened
	}
	saved, err := diff.ReadSaved(file, name)
	if saved.Flows > 1 {
		_, _ = fmt.Fprintf(remarks, "%s has %d flows, and number %d is compared\n", terminal.OneLine(name), saved.Flows, saved.Chosen+1)
	}
	return saved.Connection, err
}

func describe(result diff.Result) string {
	var out strings.Builder
	side := func(sign string, items ...string) {
		if len(items) > 0 {
			fmt.Fprintf(&out, "  %s %s\n", sign, terminal.OneLine(strings.Join(items, ", ")))
		}
	}
	for _, difference := range result.Differences {
		out.WriteString(difference.Field + "\n")
		if len(difference.Removed)+len(difference.Added) > 0 {
			side("-", difference.Removed...)
			side("+", difference.Added...)
		} else {
			// The field is a single value, or has the same items in another order.
			side("-", difference.A)
			side("+", difference.B)
		}
	}
	if len(result.Differences) == 0 {
		fmt.Fprintf(&out, "No difference in %s.\n", strings.Join(result.Compared, ", "))
	}
	if len(result.NotCompared) > 0 {
		fmt.Fprintf(&out, "These were not compared, because a file does not have them: %s.\n", strings.Join(result.NotCompared, ", "))
	}
	return out.String()
}
