package data

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/output"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/terminal"
)

type statusFlags struct {
	sharedFlags
}

// statusDocument is what `data status --json` prints.
type statusDocument struct {
	Schema   int         `json:"schema"`
	DataDir  string      `json:"data_dir"`
	Sources  []statusRow `json:"sources"`
	OwnFiles []statusRow `json:"own_files"`
}

type statusRow struct {
	Name string `json:"name"`
	// State is ok, stale, partial, empty, unusable, missing or off.
	State   string `json:"state"`
	Title   string `json:"title,omitempty"`
	Date    string `json:"date,omitempty"`
	Entries int    `json:"entries,omitempty"`
	URL     string `json:"url,omitempty"`
	Path    string `json:"path,omitempty"`
	Problem string `json:"problem,omitempty"`
	// DateIsOfDownload is set if the publisher gave no date.
	DateIsOfDownload bool `json:"date_is_of_download,omitempty"`
}

func statusCommand() *cobra.Command {
	var f statusFlags
	command := &cobra.Command{
		Use:   "status",
		Short: "Show which data is here, and how old it is",
		Args:  cobra.NoArgs,
		RunE:  f.run,
	}
	f.declare(command.Flags())
	return command
}

func (f *statusFlags) run(command *cobra.Command, _ []string) error {
	dir, sources, err := f.load()
	if err != nil {
		return err
	}
	// The error is left aside, because each file's status tells its own problem.
	data, _ := ipdata.Open(string(dir), ipaddr.Classifier{}, sources...)
	files := data.Status()
	if err := data.Close(); err != nil {
		return err
	}

	status := statusDocument{Schema: schema, DataDir: string(dir), OwnFiles: []statusRow{}}
	for _, s := range sources {
		status.Sources = append(status.Sources, describeSource(s, files))
	}
	for _, file := range files {
		if file.Own {
			status.OwnFiles = append(status.OwnFiles, describeFile(file))
		}
	}
	if f.asJSON {
		return output.JSON(command.OutOrStdout(), status)
	}
	err = status.print(command.OutOrStdout())
	if slices.ContainsFunc(status.Sources, func(row statusRow) bool { return row.State != "ok" && row.State != "off" }) {
		command.PrintErrln("hint: 'dyetrace data update' fetches what is missing, stale or unusable")
	}
	return err
}

func describeSource(s source.Source, files []ipdata.FileStatus) statusRow {
	downloaded := slices.IndexFunc(files, func(file ipdata.FileStatus) bool { return !file.Own && file.Name == s.Name })
	var row statusRow
	switch {
	case s.Off():
		row = statusRow{Name: s.Name, State: "off", Title: s.Title}
	case downloaded < 0:
		row = statusRow{Name: s.Name, State: "missing", Title: s.Title}
	default:
		row = describeFile(files[downloaded])
	}
	row.URL = source.Redact(s.URL)
	return row
}

func describeFile(file ipdata.FileStatus) statusRow {
	row := statusRow{Name: file.Name, State: "ok", Title: file.Source.Name, Date: file.Source.Date, Entries: file.Entries, Path: file.Path}
	row.DateIsOfDownload = file.Source.DateIsOfDownload
	switch {
	case !file.Usable:
		row.State = "unusable"
		row.Date = ""
	case file.Problem != nil:
		row.State = "partial"
	case file.Empty:
		row.State = "empty"
	case file.Stale:
		row.State = "stale"
	}
	if file.Problem != nil {
		row.Problem = file.Problem.Error()
	}
	return row
}

func (s statusDocument) print(out io.Writer) error {
	var text, problems strings.Builder
	fmt.Fprintf(&text, "Data folder: %s\n\nNAME\tSTATE\tDATE\tENTRIES\tTITLE\n", terminal.OneLine(s.DataDir))
	for _, row := range slices.Concat(s.Sources, s.OwnFiles) {
		name := terminal.OneLine(row.Name)
		entries := "-"
		if row.Entries > 0 {
			entries = strconv.Itoa(row.Entries)
		}
		if row.DateIsOfDownload && row.Date != "" {
			row.Title += " (dated by its download)"
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\n", name, row.State, cmp.Or(row.Date, "-"), entries, terminal.OneLine(row.Title))
		if row.Problem != "" {
			fmt.Fprintf(&problems, "\n%s: %s\n", name, terminal.OneLine(row.Problem))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()+problems.String()); err != nil {
		return err
	}
	return table.Flush()
}
