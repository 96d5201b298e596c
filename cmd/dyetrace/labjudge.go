package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/terminal"
)

// labReports are the forms of a result: their flag, and their name in a new bundle's folder.
var labReports = []struct {
	flag, file, what string
	write            func(io.Writer, judge.Result) error
}{
	{"html", "report.html", "the report with timelines", report.HTML},
	{"junit", "junit.xml", "JUnit XML", report.JUnit},
	{"", "result.json", "", func(w io.Writer, result judge.Result) error { return printJSON(w, result) }},
}

func addReportFlags(command *cobra.Command) {
	for _, form := range labReports {
		if form.flag != "" {
			command.Flags().String(form.flag, "", "also write "+form.what+" to `FILE`")
		}
	}
}

func labJudgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "judge DIR",
		Short: "Judge a bundle again, on any system and without root",
		Long:  "Judge a bundle again, on any system and without root. The bundle is only read.\n\n" + labExitCodes,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("judge takes the folder of one bundle, and got %d arguments", len(args))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			dir := args[0]
			if filepath.Base(dir) == bundle.ManifestFile {
				dir = filepath.Dir(dir)
			}
			if err := checkReportPaths(command, dir); err != nil {
				return err
			}
			result, err := judgeFolder(dir)
			if err != nil {
				return usageError(err, "give the folder that 'dyetrace lab run' left, which has a "+bundle.ManifestFile)
			}
			return showResult(command, result)
		},
	}
	addReportFlags(command)
	return command
}

func judgeFolder(dir string) (judge.Result, error) {
	root, err := os.OpenRoot(dir) // no link in a stranger's bundle leads out of it
	if err != nil {
		return judge.Result{}, err
	}
	defer func() { _ = root.Close() }()
	b, err := bundle.Open(root.FS())
	if err != nil {
		return judge.Result{}, fmt.Errorf("%s: %w", dir, err)
	}
	return judge.Bundle(b), nil
}

func writeReport(path string, write func(io.Writer, judge.Result) error, result judge.Result) error {
	var content bytes.Buffer
	if err := write(&content, result); err != nil {
		return err
	}
	err := os.WriteFile(path, content.Bytes(), 0o644)
	if errors.Is(err, syscall.ENOSPC) {
		_ = os.Truncate(path, 0) // half a report could be taken for a whole one
	}
	return err
}

var evidenceEndings = []string{".json", ".csv", ".pcapng", ".nft"}

// resolved follows links, if the file is there yet.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	absolute, _ := filepath.Abs(path)
	return absolute
}

// checkReportPaths finds a mistyped path before a run, and not minutes into it.
func checkReportPaths(command *cobra.Command, out string) error {
	for _, form := range labReports {
		path, _ := command.Flags().GetString(form.flag)
		if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != filepath.Clean(out) {
			return usageError(fmt.Errorf("--%s: the folder %s does not exist", form.flag, filepath.Dir(path)), "make it first, or choose another")
		}
		if below, err := filepath.Rel(resolved(out), resolved(path)); err == nil && filepath.IsLocal(below) && slices.Contains(evidenceEndings, filepath.Ext(below)) {
			return usageError(fmt.Errorf("--%s: %s could overwrite evidence in the bundle", form.flag, path), "name a file that ends in .html or .xml")
		}
	}
	return nil
}

// showResult prints a result, writes the files that were asked for, and sets the exit code.
func showResult(command *cobra.Command, result judge.Result) (err error) {
	if out := command.OutOrStdout(); wantsJSON(command) {
		err = printJSON(out, result)
	} else {
		err = report.Text(out, terminal.StyleOf(out), result)
	}
	for _, form := range labReports {
		if path, _ := command.Flags().GetString(form.flag); path != "" {
			err = errors.Join(err, writeReport(path, form.write, result))
		}
	}
	switch {
	case err != nil:
		return usageError(err, "choose a file that you may write")
	case result.Verdict == judge.Fail:
		return exitCode(exitLeak)
	case result.Verdict == judge.Inconclusive:
		return exitCode(exitCouldNot)
	}
	return nil
}
