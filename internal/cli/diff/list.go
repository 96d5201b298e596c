package diff

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/rules/catalogue"
)

// listedProfile is one element of what `diff --list --json` prints.
type listedProfile struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Release string `json:"release"`
	Library string `json:"library"`
	Date    string `json:"date"`
	Source  string `json:"source"`
}

func listProfiles(out io.Writer, asJSON bool) error {
	var profiles []listedProfile
	for _, p := range catalogue.All() {
		profiles = append(profiles, listedProfile{p.ID, p.Name, p.Release, p.Library, p.Date, p.Source})
	}
	slices.SortFunc(profiles, func(a, b listedProfile) int { return cmp.Compare(a.ID, b.ID) })
	if asJSON {
		return output.JSON(out, struct {
			Schema   int             `json:"schema"`
			Profiles []listedProfile `json:"profiles"`
		}{evidence.Schema, profiles})
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tCLIENT\tTLS LIBRARY\tDATE")
	for _, p := range profiles {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.ID, p.Release, p.Library, p.Date)
	}
	return table.Flush()
}
