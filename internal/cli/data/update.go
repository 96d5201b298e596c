package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/ipdata/update"
	"dyetrace/internal/terminal"
)

type updateFlags struct {
	sharedFlags
	force bool
}

// updateDocument is what `data update --json` prints.
type updateDocument struct {
	Schema  int         `json:"schema"`
	DataDir string      `json:"data_dir"`
	Sources []updateRow `json:"sources"`
}

type updateRow struct {
	Name   string       `json:"name"`
	Result updateResult `json:"result"`
	Error  string       `json:"error,omitempty"`
}

// updateResult is what became of one source.
type updateResult string

const (
	updated updateResult = "updated"
	current updateResult = "current"
	failed  updateResult = "failed"
	off     updateResult = "off"
)

func updateCommand() *cobra.Command {
	var f updateFlags
	command := &cobra.Command{
		Use:   "update [NAME...]",
		Short: "Download every data set, or those named",
		Long: "Download every data set, or those named. A download that fails leaves the last good file.\n\n" +
			"Names: " + strings.Join(source.Names(), ", ") + ".",
		RunE: f.run,
	}
	flags := command.Flags()
	f.declare(flags)
	flags.BoolVar(&f.force, "force", false, "fetch an edition that is already here, and accept a file that has shrunk")
	f.server.Offline.AddTo(flags, "refuse to download; --offline=false overrides a variable or the file")
	return command
}

func (f *updateFlags) run(command *cobra.Command, names []string) error {
	dir, sources, err := f.load()
	if err != nil {
		return err
	}
	if err := checkNames(names); err != nil {
		return err
	}
	if f.server.Offline.On() {
		return f.server.Offline.Invalid(errors.New("nothing is downloaded while this is set"), "pass --offline=false to download this once")
	}

	updater := &update.Round{Updater: update.Updater{Dir: dir, Force: f.force}}
	document := updateDocument{Schema: schema, DataDir: string(dir), Sources: []updateRow{}}
	for _, s := range sources {
		if len(names) > 0 && !slices.Contains(names, s.Name) {
			continue
		}
		row, err := fetch(command.Context(), updater, s, command.ErrOrStderr())
		if err != nil {
			return err
		}
		document.Sources = append(document.Sources, row)
	}
	if err := updater.Unreachable(); err != nil {
		output.Warn(command.ErrOrStderr(), err.Error())
	}
	return f.summarize(command.OutOrStdout(), document)
}

func checkNames(names []string) error {
	known := source.Names()
	for _, name := range names {
		if !slices.Contains(known, name) {
			hint := settings.Suggest(name, known, "the names are "+strings.Join(known, ", "))
			return exit.Usage(fmt.Errorf("there is no source named %q", name), hint)
		}
	}
	return nil
}

// fetch updates one source. A failed download is a result, and only an interruption is an error.
func fetch(ctx context.Context, updater *update.Round, s source.Source, remarks io.Writer) (updateRow, error) {
	if s.Off() {
		return updateRow{Name: s.Name, Result: off}, nil
	}
	if !updater.HasGivenUpOn(s) {
		_, _ = fmt.Fprintf(remarks, "%s: fetching %s\n", s.Name, terminal.OneLine(source.Redact(s.URL)))
	}
	updater.Progress = showProgress(remarks, s.Name)
	changed, err := updater.Update(ctx, s)
	if ctx.Err() != nil {
		return updateRow{}, exit.CouldNot(errors.New("the update was interrupted"), "the files from before are intact; run it again")
	}

	row := updateRow{Name: s.Name, Result: current}
	detail := ""
	switch {
	case err != nil:
		row.Result = failed
		row.Error = terminal.OneLine(err.Error())
		detail = ": " + row.Error
	case changed:
		row.Result = updated
	}
	if !errors.Is(err, update.ErrUnreachable) { // Those are reported together, at the end.
		_, _ = fmt.Fprintf(remarks, "%s: %s%s\n", s.Name, row.Result, detail)
	}
	return row, nil
}

// summarize prints the results, and returns an error if a source failed.
func (f *updateFlags) summarize(out io.Writer, document updateDocument) (err error) {
	counts := map[updateResult]int{}
	for _, row := range document.Sources {
		counts[row.Result]++
	}
	if f.asJSON {
		err = output.JSON(out, document)
	} else {
		_, err = fmt.Fprintf(out, "%d updated, %d current, %d failed, %d off, in %s\n",
			counts[updated], counts[current], counts[failed], counts[off], terminal.OneLine(document.DataDir))
	}
	if counts[failed] > 0 {
		return exit.CouldNot(fmt.Errorf("%d of %d sources failed", counts[failed], len(document.Sources)-counts[off]),
			"any earlier files of theirs stay in use; try again later, or pass --source NAME=URL or NAME=off")
	}
	return err
}

// showProgress prints whole lines, which suit a log as well as a terminal.
func showProgress(out io.Writer, name string) func(received, total int64) {
	const (
		interval = 2 * time.Second
		megabyte = 1 << 20
	)
	lastPrinted := time.Now()
	return func(received, total int64) {
		if time.Since(lastPrinted) < interval {
			return
		}
		lastPrinted = time.Now()
		ofTotal := ""
		if total > 0 {
			ofTotal = fmt.Sprintf(" of %.1f", float64(total)/megabyte)
		}
		_, _ = fmt.Fprintf(out, "%s: %.1f%s MB\n", name, float64(received)/megabyte, ofTotal)
	}
}
