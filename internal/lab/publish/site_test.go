package publish

import (
	"archive/zip"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/publish/review"
)

// releasedSite writes the three pages of the released bundle, after a change to its result. It returns them by their paths.
func releasedSite(t *testing.T, change func(*judge.Result)) map[string]string {
	archive, err := zip.OpenReader("../judge/testdata/bundle-v1.zip")
	expect.NoError(t, err)
	defer func() { _ = archive.Close() }()
	dir := t.TempDir()
	expect.NoError(t, os.CopyFS(dir, archive))
	folder, err := review.Open(dir, nil)
	expect.NoError(t, err)
	defer folder.Close()
	change(&folder.Result)

	own := newTesterAddresses()
	s, err := load(folder, own)
	expect.NoError(t, err)
	d := &draft{dir: t.TempDir()}
	run, err := writeRun(d, s, newMask(s, own, nil))
	expect.NoError(t, err)
	site := Site{Runs: []Run{run}, Protocols: columns([]Run{run})}
	expect.NoError(t, d.create(indexFile, func(w io.Writer) error { return pages.ExecuteTemplate(w, "site", site) }))
	expect.NoError(t, d.create(resultsFile, content(nil)))

	written := map[string]string{}
	for _, name := range []string{indexFile, run.Folder + "/" + indexFile, run.Folder + "/report.html"} {
		path := filepath.Join(d.dir, name)
		page, err := os.ReadFile(path)
		expect.NoError(t, err)
		written[path] = string(page)
	}
	return written
}

func TestEveryPageLinksBackAndToItsCaptures(t *testing.T) {
	site := releasedSite(t, func(*judge.Result) {})
	for path, page := range site {
		for _, link := range regexp.MustCompile(`href="([^"#]*)#?([^"]*)"`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			expect.NoError(t, err)
			if link[2] != "" {
				expect.Contains(t, target, site[target], `id="`+link[2]+`"`)
			}
		}
		if strings.Contains(page, "<h1>VPN leak results") {
			expect.Contains(t, "the index", page, `index.html#captures"`, `report.html"`)
		} else {
			expect.Contains(t, path, page, `href="../../index.html"`, `href="ipv6-nat64/01/wifi.pcapng"`, "are control probes")
		}
	}
}

func TestPagesUseAReadersWords(t *testing.T) {
	markup := regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>|\S+\.(pcapng|json)`)
	for path, page := range releasedSite(t, func(*judge.Result) {}) {
		text := html.UnescapeString(markup.ReplaceAllString(page, ""))
		expect.Contains(t, path, text, "51 ms after the device left its network, the real address showed", "WebRTC across a network change")
		expect.Contains(t, path, page, `<span class="verdict simulated">`)
		expect.Lacks(t, path, text, "webrtc-network-change", "ipv6-dual-stack", "rotocol")
	}
}

func TestAFileWithoutAKillSwitchIsNeitherAPassNorAFail(t *testing.T) {
	site := releasedSite(t, func(result *judge.Result) {
		result.Simulated = false
		result.NoKillSwitch = true
		result.Scenarios = result.Scenarios[:1]
		result.Scenarios[0].NoKillSwitch = true
		result.Scenarios[0].Cause = []string{"A rule let 198.51.100.7 out."}
		result.Scenarios[0].Repetitions = nil
	})
	for path, page := range site {
		verdicts, _, _ := strings.Cut(page, "How to read it")
		expect.Contains(t, path, verdicts, "The file has no kill switch.", `"verdict no-kill-switch"`)
		expect.Lacks(t, path, verdicts, "verdict fail", "verdict pass", "verdict simulated", "198.51.100.7")
		if !strings.Contains(page, "<h1>VPN leak results") {
			expect.Contains(t, path, page, "A rule let 240.0.0.")
		}
	}
}
