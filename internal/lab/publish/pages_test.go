package publish

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/publish/review"
)

// The released bundle fails one WebRTC scenario, and passes one of the two IPv6 scenarios.
func TestTheTimelinesSayWhatTheSiteSays(t *testing.T) {
	archive, err := zip.OpenReader("../judge/testdata/bundle-v1.zip")
	expect.NoError(t, err)
	defer func() { _ = archive.Close() }()
	dir := t.TempDir()
	expect.NoError(t, os.CopyFS(dir, archive))
	folder, err := review.Open(dir, nil)
	expect.NoError(t, err)
	defer folder.Close()

	pagesOf := func() (runPage, timelines string) {
		own := newTesterAddresses()
		s, err := load(folder, own)
		expect.NoError(t, err)
		d := &draft{dir: t.TempDir()}
		run, err := writeRun(d, s, newMask(s, own, nil))
		expect.NoError(t, err)
		read := func(name string) string {
			content, err := os.ReadFile(filepath.Join(d.dir, run.Folder, name))
			expect.NoError(t, err)
			return string(content)
		}
		return read(indexFile), read("report.html")
	}
	runPage, timelines := pagesOf()
	for _, page := range []string{runPage, timelines} {
		expect.Contains(t, "page", page, "address, masked here as 240.0.0.")
		expect.Lacks(t, "page", page, "the real address 2", "(the device&#39;s real address)")
	}

	folder.Result.Verdict = judge.Pass
	folder.Result.Scenarios = folder.Result.Scenarios[1:]
	_, timelines = pagesOf()
	header, _, _ := strings.Cut(timelines, "</header>")
	expect.Contains(t, "header", header, `class="verdict inconclusive"`, "Not run: IPv6 on a dual-stack network", "are stand-ins")
	expect.Lacks(t, "header", header, `class="verdict pass"`)
}
