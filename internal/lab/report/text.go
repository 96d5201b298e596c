// Package report shows a lab result: in a terminal, as JUnit XML, and as one HTML file.
// What comes from a bundle stays text in each.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/judge"
	"dyetrace/internal/terminal"
)

// labelWidth fits the longest word for a verdict.
const labelWidth = len("no kill switch")

var colours = map[string]terminal.Colour{
	string(judge.Pass):            terminal.Green,
	string(judge.Fail):            terminal.Red,
	string(judge.Inconclusive):    terminal.Yellow,
	judge.Label(judge.Fail, true): terminal.Yellow,
}

func row(style terminal.Style, label, text string) string {
	word := fmt.Sprintf("%-*s", labelWidth, label)
	if colour, has := colours[label]; has {
		word = style.Paint(colour, word)
	}
	return fmt.Sprintf("%s  %s\n", word, style.Wrap(labelWidth+2, text))
}

// Progress returns a line for a repetition that has just ended. One of an observation has no verdict.
func Progress(style terminal.Style, scenarioID string, r judge.Repetition, took time.Duration) string {
	title := judge.ScenarioTitle(scenarioID)
	if r.Verdict == "" {
		return row(style, "recorded", fmt.Sprintf("%s (%.1f s)", title, took.Seconds()))
	}
	return row(style, r.Label(), fmt.Sprintf("%s, #%d (%.1f s). %s", title, r.Number, took.Seconds(), outcome(r)))
}

// browsersOf names the browsers that a scenario ran in.
func browsersOf(scenario judge.Scenario) (names []string) {
	for _, r := range scenario.Repetitions {
		for _, browser := range r.Browsers {
			name := browser.Name + " " + browser.Version
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// coverage names the browsers that a scenario ran in, and those that it says nothing about.
func coverage(scenario judge.Scenario) (lines []string) {
	names := browsersOf(scenario)
	if len(names) > 0 {
		lines = append(lines, "Browsers: "+strings.Join(names, ", ")+".")
	}
	if len(scenario.BrowsersNotRun) > 0 {
		lines = append(lines, "Not run: "+strings.Join(scenario.BrowsersNotRun, ", ")+".")
	}
	return lines
}

// writeEntry writes a heading beside its label, and the lines below it.
func writeEntry(out *strings.Builder, style terminal.Style, label, heading string, lines []string) {
	out.WriteString("\n" + row(style, label, heading))
	for _, line := range lines {
		out.WriteString(row(style, "", line))
	}
}

// writeSection writes nothing if there are no lines.
func writeSection(out *strings.Builder, style terminal.Style, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(out, "  - %s\n", style.Wrap(4, line))
	}
}

// limitsOfPasses returns the limitations of each test of which a scenario passed.
func limitsOfPasses(result judge.Result) (lines []string) {
	for _, scenario := range result.Scenarios {
		for _, limitation := range scenario.Limitations {
			line := judge.TestTitle(scenario.Protocol) + ": " + limitation
			if scenario.Verdict == judge.Pass && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// Text writes the result for a terminal.
func Text(w io.Writer, style terminal.Style, result judge.Result) error {
	var out strings.Builder
	if result.Tested.App != "" {
		fmt.Fprintln(&out, style.Wrap(0, result.Tested.Client+": "+describe(result.Tested)))
	}
	if result.Simulated {
		fmt.Fprintln(&out, style.Wrap(0, judge.SimulatedText))
	}
	for _, scenario := range result.Scenarios {
		lines := slices.Concat(Account(scenario), Details(scenario.Findings), coverage(scenario))
		writeEntry(&out, style, scenario.Label(), Title(scenario), lines)
	}
	if len(result.Observations) > 0 {
		out.WriteString("\nApart from the verdicts:\n")
	}
	for _, observation := range result.Observations {
		label := "not observed"
		if observation.Observed {
			label = "observed"
		}
		writeEntry(&out, style, label, observation.Title, observation.Findings)
	}
	writeSection(&out, style, "About this run", result.Caveats)
	writeSection(&out, style, "What a pass does not show", limitsOfPasses(result))
	writeSection(&out, style, "Damage", result.Damage)
	closing := tally(result)
	if result.Simulated {
		closing = "Simulated run: " + closing
	}
	fmt.Fprintf(&out, "\n%s\n", style.Wrap(0, closing))
	_, err := io.WriteString(w, out.String())
	return err
}
