package report

import (
	_ "embed"
	"html/template"
	"io"
	"net/url"
	"path"
	"strings"

	"dyetrace/internal/lab/judge"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string

	page = template.Must(template.New("report").Funcs(Phrases()).Funcs(template.FuncMap{
		"style":   Style,
		"chart":   newChart,
		"key":     chartKey,
		"outcome": outcome,
		"tally":   tally,
		"opened":  opened,
	}).Parse(pageSource))
)

// Style returns the report's style sheet, for pages that should look like it.
func Style() template.CSS { return template.CSS(pageStyle) }

// Phrases returns the functions with which any page words a result, so that all pages say the same.
func Phrases() template.FuncMap {
	return template.FuncMap{
		"title":          Title,
		"testTitle":      judge.TestTitle,
		"scenarioTitle":  judge.ScenarioTitle,
		"headline":       Headline,
		"account":        Account,
		"details":        Details,
		"place":          Place,
		"count":          judge.Count,
		"join":           strings.Join,
		"class":          func(label string) string { return strings.ReplaceAll(label, " ", "-") },
		"simulatedText":  func() string { return judge.SimulatedText },
		"microphoneText": func() string { return judge.MicrophoneText },
		"controlsText":   func() string { return ControlProbesText },
	}
}

// HTML writes a page that has no script, and needs no other file to be read. Its links to the captures work in the bundle's folder.
func HTML(w io.Writer, result judge.Result) error { return HTMLElsewhere(w, result, ".") }

// HTMLElsewhere writes the same page for another folder. The path leads from there to the bundle, and has slashes.
// If it is empty, the captures are named without links.
func HTMLElsewhere(w io.Writer, result judge.Result, pathToBundle string) error {
	return page.Execute(w, pageData{Result: result, pathToBundle: pathToBundle})
}

// ComparedHTML writes the same page for a bundle of a comparison, with a link to the comparison's table.
func ComparedHTML(w io.Writer, result judge.Result, pathToTable string) error {
	return page.Execute(w, pageData{Result: result, PathToTable: pathToTable, pathToBundle: "."})
}

// Standing is what a site says of a run under one test.
type Standing struct {
	Test  string
	Label string
	// NotRun has the titles of the test's scenarios that the run lacks.
	NotRun []string
}

// PublishedHTML writes the same page for a site, from a masked result. A site passes only
// whole tests, so its standings take the place of the run's own verdict.
func PublishedHTML(w io.Writer, result judge.Result, standings []Standing) error {
	return page.Execute(w, pageData{Result: result, Published: true, Standings: standings, pathToBundle: "."})
}

type pageData struct {
	judge.Result
	Published    bool
	Standings    []Standing
	PathToTable  string
	pathToBundle string
}

type captureLink struct {
	judge.Capture
	// URL is empty if the page cannot lead to the file.
	URL string
	// LeakFrame is zero unless the repetition's first leak is in this capture.
	LeakFrame int
}

// Captures returns the links to a repetition's captures.
func (p pageData) Captures(r judge.Repetition) []captureLink {
	var links []captureLink
	for _, capture := range r.Captures {
		link := captureLink{Capture: capture}
		if p.pathToBundle != "" {
			link.URL = (&url.URL{Path: path.Join(p.pathToBundle, capture.File)}).String()
		}
		if r.Leak != nil && r.Leak.File == capture.File {
			link.LeakFrame = r.Leak.Frame
		}
		links = append(links, link)
	}
	return links
}

// opened returns the number of the repetition that best shows a scenario's verdict.
func opened(scenario judge.Scenario) int {
	for _, r := range scenario.Repetitions {
		if r.Label() == scenario.Label() {
			return r.Number
		}
	}
	return 1
}
