// Package publish turns reviewed bundles into a static site. No file of a bundle is
// copied: the pages come from a masked result, and the captures are built anew.
//
//	index.html, results.json     the comparison; Site
//	runs/ID/
//	  index.html, report.html    verdicts and reviews; timelines
//	  review-N.json, .json.sig   as they were signed
//	  SCENARIO/NN/LINK.pcapng
package publish

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/publish/review"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/terminal"
)

// Format and Version mark a site's results.json. Fields may be added within a version.
const (
	Format  = "dyetrace-lab-site"
	Version = 1
)

// Site is all that was published.
type Site struct {
	Format    string     `json:"format"`
	Version   int        `json:"version"`
	Protocols []Protocol `json:"protocols"`
	Runs      []Run      `json:"runs"`
	// Files lists the site's other files, which are all that publishing again may replace.
	Files []string `json:"files"`
}

// Run is one bundle.
type Run struct {
	Provider       string       `json:"provider"`
	Folder         string       `json:"folder"`
	ManifestSHA256 string       `json:"manifest_sha256"`
	Protocols      []Standing   `json:"protocols"`
	Reviews        []Review     `json:"reviews"`
	Captures       []Capture    `json:"captures"`
	Result         judge.Result `json:"result"`
}

// Review is a review that counts, or that its author has since replaced.
type Review struct {
	Reviewer    string          `json:"reviewer"`
	Time        time.Time       `json:"time"`
	Decision    review.Decision `json:"decision"`
	Comment     string          `json:"comment,omitempty"`
	Superseded  bool            `json:"superseded,omitempty"`
	Fingerprint string          `json:"key_fingerprint"`
	Vouched     bool            `json:"vouched"`
	// File is the signed record, below the run's folder. One that the mask would change is withheld.
	File string `json:"file,omitempty"`
}

var (
	//go:embed pages.html
	pagesSource string
	//go:embed site.css
	siteStyle string

	pages = template.Must(template.New("pages").Funcs(report.Phrases()).Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(siteStyle) },
	}).Parse(pagesSource))
)

// Write publishes bundles to a folder that is new, empty or an earlier site. The texts
// to hide are replaced as well. If a bundle is refused or anything fails, nothing is written.
func Write(out string, folders []*review.Folder, hide []string) (Site, error) {
	own := newTesterAddresses()
	var sources []*source
	for _, folder := range folders {
		err := folder.Publishable()
		if err == nil && !slices.ContainsFunc(sources, func(s *source) bool { return s.ManifestSHA256 == folder.ManifestSHA256 }) {
			var s *source
			s, err = load(folder, own)
			sources = append(sources, s)
		}
		if err != nil {
			return Site{}, fmt.Errorf("%s cannot be published: %w", folder.Dir, err)
		}
	}
	d, err := newDraft(out)
	if err != nil {
		return Site{}, err
	}
	defer d.discard()

	site := Site{Format: Format, Version: Version}
	for _, s := range sources {
		run, err := writeRun(d, s, newMask(s, own, hide))
		if err != nil {
			return Site{}, fmt.Errorf("%s: %w", s.Dir, err)
		}
		site.Runs = append(site.Runs, run)
	}
	slices.SortFunc(site.Runs, compareRuns)
	site.Protocols = columns(site.Runs)
	if err := d.create(indexFile, func(w io.Writer) error { return pages.ExecuteTemplate(w, "site", site) }); err != nil {
		return Site{}, err
	}
	site.Files = slices.Sorted(slices.Values(d.files))
	encoded, err := terminal.JSON(site, "  ")
	if err == nil {
		err = d.create(resultsFile, content(append(encoded, '\n')))
	}
	if err != nil {
		return Site{}, err
	}
	if err := d.commit(); err != nil {
		return Site{}, err
	}
	return site, d.removeAbandoned()
}

func content(bytes []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(bytes)
		return err
	}
}

// UnnamedFile begins the name of a run that is known only by a file's name, which a site hides.
const UnnamedFile = "Unnamed file "

func nameRow(s *source, shown bundle.Tested) string {
	if shown.Provider == "" && shown.Client != s.Result.Tested.Client {
		return UnnamedFile + s.ManifestSHA256[:6]
	}
	return cmp.Or(shown.Provider, shown.Client, shown.App, "Unnamed")
}

func writeRun(d *draft, s *source, m *mask) (run Run, err error) {
	run = Run{Folder: runsFolder + "/" + s.ManifestSHA256[:16], ManifestSHA256: s.ManifestSHA256, Protocols: masked(m, Standings(s.Result))}
	create := func(name string, write func(io.Writer) error) error { return d.create(run.Folder+"/"+name, write) }
	run.Captures, err = writeCaptures(s, m, create)
	if err != nil {
		return run, err
	}
	run.Result = masked(m, s.Result)
	run.linkCaptures()
	run.Provider = nameRow(s, run.Result.Tested)

	for _, r := range s.Reviews {
		if r.Status != review.Valid && r.Status != review.Superseded {
			continue
		}
		record := r.Record
		shown := Review{
			Reviewer: m.textBesidesHosts(record.Reviewer), Time: record.Time.UTC(), Decision: record.Decision, Comment: m.text(record.Comment),
			Superseded: r.Status == review.Superseded, Fingerprint: r.Fingerprint, Vouched: r.Vouched,
		}
		rest := strings.Replace(string(r.Content), record.Reviewer, "", 1)
		if shown.Reviewer == record.Reviewer && shown.Comment == record.Comment && m.text(rest) == rest {
			shown.File = fmt.Sprintf("review-%d.json", len(run.Reviews)+1)
			if err := cmp.Or(create(shown.File, content(r.Content)), create(shown.File+".sig", content(r.Signature))); err != nil {
				return run, err
			}
		}
		run.Reviews = append(run.Reviews, shown)
	}
	return run, cmp.Or(
		create(indexFile, func(w io.Writer) error { return pages.ExecuteTemplate(w, "run", run) }),
		create("report.html", func(w io.Writer) error { return report.PublishedHTML(w, run.Result, run.standings()) }))
}
