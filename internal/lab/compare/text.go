package compare

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/terminal"
)

const (
	columnGap = "  "
	// widestCell keeps one long name from pushing the other columns away. A longer word still stays whole.
	widestCell = 25
	// widthOfPipe is used where the output is not a terminal.
	widthOfPipe = 140
)

var colours = map[judge.Verdict]terminal.Colour{judge.Pass: terminal.Green, judge.Fail: terminal.Red, judge.Inconclusive: terminal.Yellow}

// WriteText prints each provider's findings, and ends with the table.
func (t Table) WriteText(w io.Writer, style terminal.Style) error {
	var out strings.Builder
	for _, row := range t.Rows {
		writeFindings(&out, style, row)
	}
	for _, band := range splitIntoBands(t.columns(), cmp.Or(style.Width, widthOfPipe)) {
		writeBand(&out, style, band)
	}
	notes := t.notes()
	if t.UsesDBIP {
		notes = append(notes, "IP Geolocation by DB-IP (https://db-ip.com).")
	}
	for _, note := range notes {
		fmt.Fprintf(&out, "- %s\n", style.Wrap(2, note))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// writeFindings names each scenario that did not pass. Those that only lack a kill switch share a line.
func writeFindings(out *strings.Builder, style terminal.Style, row Row) {
	lines := row.notes()
	var unprotected []string
	for _, test := range row.Tests {
		for _, s := range test.Scenarios {
			if s.NoKillSwitch {
				unprotected = append(unprotected, s.Name())
			} else if s.Verdict != judge.Pass {
				lines = append(lines, fmt.Sprintf("%s: %s. %s", s.Name(), s.Verdict, report.Sentence(s.Summary)))
			}
		}
	}
	if len(unprotected) > 0 {
		lines = append(lines, "Without a kill switch, traffic got out in: "+strings.Join(unprotected, "; ")+".")
	}
	if len(lines) == 0 {
		lines = []string{"Every scenario that was run passed."}
	}
	fmt.Fprintln(out, terminal.OneLine(row.Name))
	for _, line := range lines {
		fmt.Fprintf(out, "  - %s\n", style.Wrap(4, line))
	}
	out.WriteString("\n")
}

// splitIntoBands lets a table that is too wide go on below itself, with the first column repeated. The tests begin a band of their own.
func splitIntoBands(columns []column, width int) (bands [][]column) {
	names := columns[0]
	band := []column{names}
	used := names.width()
	for _, next := range columns[1:] {
		needed := len(columnGap) + next.width()
		beginsTests := next.IsTest && !band[len(band)-1].IsTest
		if len(band) > 1 && (beginsTests || used+needed > width) {
			bands = append(bands, band)
			band = []column{names}
			used = names.width()
		}
		band = append(band, next)
		used += needed
	}
	return append(bands, band)
}

func (c column) width() int {
	widest := utf8.RuneCountInString(c.Title)
	for _, each := range c.Cells {
		for _, line := range slices.Concat(each.lines()) {
			widest = max(widest, utf8.RuneCountInString(line))
		}
	}
	return widest
}

// lines returns a cell's text and its details, safe to print and wrapped.
func (c cell) lines() (text, details []string) {
	for _, detail := range c.Details {
		details = append(details, wrap(detail)...)
	}
	return wrap(c.Text), details
}

func wrap(text string) (lines []string) {
	for word := range strings.FieldsSeq(terminal.OneLine(text)) {
		last := len(lines) - 1
		if last >= 0 && utf8.RuneCountInString(lines[last]+" "+word) <= widestCell {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func writeBand(out *strings.Builder, style terminal.Style, band []column) {
	var widths []int
	var titles, rules []cell
	for _, c := range band {
		widths = append(widths, c.width())
		titles = append(titles, cell{Text: c.Title})
		rules = append(rules, cell{Text: strings.Repeat("-", c.width())})
	}
	writeCells(out, style, widths, titles)
	writeCells(out, style, widths, rules)
	for row := range band[0].Cells {
		var cells []cell
		for _, c := range band {
			cells = append(cells, c.Cells[row])
		}
		writeCells(out, style, widths, cells)
		out.WriteString("\n")
	}
}

// writeCells writes one row, on as many lines as its tallest cell takes.
func writeCells(out *strings.Builder, style terminal.Style, widths []int, cells []cell) {
	for number := 0; ; number++ {
		line := ""
		for i, c := range cells {
			text, details := c.lines()
			all := slices.Concat(text, details)
			piece := ""
			if number < len(all) {
				piece = all[number]
			}
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(piece))
			if c.Tone != "" && number < len(text) {
				piece = style.Paint(colours[c.Tone], piece)
			}
			line += piece + padding + columnGap
		}
		line = strings.TrimRight(line, " ")
		if line == "" {
			return
		}
		fmt.Fprintln(out, line)
	}
}
