//go:build unix

package reportfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
)

func TestAReportWithRealAddressesIsPrivate(t *testing.T) {
	for _, kind := range Kinds() {
		earlier := filepath.Join(t.TempDir(), "earlier")
		fresh := filepath.Join(t.TempDir(), "fresh")
		expect.NoError(t, kind.Save(earlier, ".", judge.Result{Format: judge.Format}))
		expect.NoError(t, os.Chmod(earlier, 0o644))
		for _, path := range []string{earlier, fresh} {
			expect.NoError(t, kind.Save(path, ".", judge.Result{Format: judge.Format, RealNetwork: true}))
			info, err := os.Stat(path)
			expect.NoError(t, err)
			expect.Equal(t, kind.FileName, info.Mode(), fs.FileMode(0o600))
		}
	}
}

func TestNoLinkInABundleLeadsAReportAway(t *testing.T) {
	dir := t.TempDir()
	elsewhere := filepath.Join(t.TempDir(), "authorized_keys")
	expect.NoError(t, os.Symlink(elsewhere, filepath.Join(dir, HTML.FileName)))
	expect.Error(t, HTML.SaveInBundle(dir, judge.Result{}), "not a regular file")
	_, err := os.Stat(elsewhere)
	expect.Error(t, err, "no such file")
}

func TestAReportElsewhereLinksIntoItsBundle(t *testing.T) {
	dir := t.TempDir()
	run := filepath.Join(dir, "run")
	expect.NoError(t, os.Mkdir(run, 0o755))
	repetition := judge.Repetition{Captures: []judge.Capture{{File: "ks/01/wifi.pcapng"}}}
	result := judge.Result{Scenarios: []judge.Scenario{{Repetitions: []judge.Repetition{repetition}}}}
	for path, link := range map[string]string{
		filepath.Join(dir, "page.html"):   `href="run/ks/01/wifi.pcapng"`,
		filepath.Join(run, "report.html"): `href="ks/01/wifi.pcapng"`,
	} {
		expect.NoError(t, HTML.Save(path, run, result))
		page, err := os.ReadFile(path)
		expect.NoError(t, err)
		expect.Contains(t, path, string(page), link)
	}
}
