package compare

import (
	_ "embed"
	"html/template"
	"io"
	"math"

	"dyetrace/internal/lab/report"
	"dyetrace/internal/lab/report/reportfile"
)

//go:embed comparison.html
var pageSource string

var page = template.Must(template.New("comparison").Funcs(template.FuncMap{
	"style":       report.Style,
	"bands":       func(t Table) [][]column { return splitIntoBands(t.columns(), math.MaxInt) },
	"tableNotes":  Table.notes,
	"rowNotes":    Row.notes,
	"verdictCell": verdictCell,
	"sentence":    report.Sentence,
	"reportName":  func() string { return reportfile.HTML.FileName },
}).Parse(pageSource))

// WriteHTML writes a page without scripts, which links to each bundle's own report.
func (t Table) WriteHTML(w io.Writer) error {
	return page.Execute(w, t)
}
