package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/lab/report/reportfile"
	"dyetrace/internal/terminal"
)

// resultFlags say how a command that ends with a verdict shows it.
type resultFlags struct {
	asJSON  bool
	reports []*reportFlag
	// bundleDir is where the reports' links lead.
	bundleDir string
}

// reportFlag asks for a report in a file of the user's choice.
type reportFlag struct {
	name string
	kind reportfile.Kind
	path string
}

// declare adds --html, --junit and --json.
func (f *resultFlags) declare(flags *pflag.FlagSet) {
	f.declareReport(flags, "html", reportfile.HTML, "also write the report with timelines to `FILE`")
	f.declareReport(flags, "junit", reportfile.JUnit, "also write JUnit XML to `FILE`")
	output.JSONFlag(flags, &f.asJSON)
}

func (f *resultFlags) declareReport(flags *pflag.FlagSet, name string, kind reportfile.Kind, usage string) {
	flag := &reportFlag{name: name, kind: kind}
	flags.StringVar(&flag.path, name, "", usage)
	f.reports = append(f.reports, flag)
}

// checkPaths finds a mistyped path before a run, and not minutes into it. It also notes which bundle the reports are of.
func (f *resultFlags) checkPaths(bundleDir string) error {
	f.bundleDir = bundleDir
	for _, flag := range f.reports {
		if err := flag.checkPath(bundleDir); err != nil {
			return err
		}
	}
	return nil
}

func (f *reportFlag) checkPath(bundleDir string) error {
	if f.path == "" {
		return nil
	}
	folder := filepath.Dir(f.path)
	_, err := os.Stat(folder)
	// The bundle's own folder may not have been made yet.
	if errors.Is(err, fs.ErrNotExist) && folder != filepath.Clean(bundleDir) {
		return exit.Usage(fmt.Errorf("--%s: the folder %s does not exist", f.name, folder), "make it first, or choose another")
	}
	if reportfile.CouldOverwriteEvidence(f.path, bundleDir) {
		return exit.Usage(fmt.Errorf("--%s: %s could overwrite evidence in the bundle", f.name, f.path),
			"name a file that ends in .html or .xml")
	}
	if err := f.kind.MayReplace(f.path); err != nil {
		return exit.Usage(fmt.Errorf("--%s: %w", f.name, err), "name a new file, or remove that one first")
	}
	return nil
}

// show prints a result, writes the reports that were asked for, and returns the exit code of the verdict.
func (f *resultFlags) show(command *cobra.Command, result judge.Result) error {
	out := command.OutOrStdout()
	var err error
	if f.asJSON {
		err = output.JSON(out, result)
	} else {
		err = report.Text(out, terminal.StyleOf(out), result)
	}
	for _, flag := range f.reports {
		if flag.path != "" {
			err = errors.Join(err, flag.kind.Save(flag.path, f.bundleDir, result))
		}
	}
	switch {
	case err != nil:
		return exit.Usage(err, "choose a file that you may write")
	case result.Verdict == judge.Fail:
		return exit.Found
	case result.Verdict == judge.Inconclusive:
		return exit.Unknown
	}
	return nil
}

// judgeAndSave judges a bundle that the command has just written, and saves every kind of report in its folder.
// It also says how to add evidence that is missing.
func judgeAndSave(command *cobra.Command, dir string, kinds []reportfile.Kind) (judge.Result, error) {
	result, err := judgeFolder(dir)
	if err != nil {
		return result, exit.CouldNot(err, "check that the disk has room")
	}
	for _, kind := range kinds {
		if err := kind.SaveInBundle(dir, result); err != nil {
			output.Warn(command.ErrOrStderr(), err.Error())
		}
	}
	if slices.ContainsFunc(result.Scenarios, func(s judge.Scenario) bool { return len(s.Missing) > 0 }) {
		nextCommand := "attach"
		if (bundle.Run{Rig: result.Rig}).Traits().ImportsCaptures {
			nextCommand = "import"
		}
		command.PrintErrf("\nSome evidence has to come from the device: see 'dyetrace lab %s --help'.\n", nextCommand)
	}
	return result, nil
}
