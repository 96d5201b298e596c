package report

import (
	"encoding/xml"
	"io"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/terminal"
)

const hostile = "<script>x</script>\"\x1b[2J]]>"

func result() judge.Result {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	findings := judge.Findings{
		Notes: []string{hostile},
		Leak:  &judge.Leak{File: "a/01/wifi.pcapng", Frame: 12, Time: start, Interface: "wifi", Story: hostile, Candidate: hostile},
		Cause: []string{hostile},
	}
	line := judge.Timeline{
		Start: start, End: start.Add(4 * time.Second), Events: []bundle.Event{{Time: start.Add(time.Second), Moment: bundle.Fault}},
		Lanes: []judge.Lane{
			{
				Traffic: judge.Traffic{Name: hostile, Meaning: hostile},
				Spans:   []judge.Span{{From: start.Add(time.Second), To: start.Add(3 * time.Second), Fate: judge.Leaked, Count: 3}},
			},
		},
	}
	return judge.Result{Verdict: judge.Fail, Tested: bundle.Tested{Client: hostile, App: hostile}, Scenarios: []judge.Scenario{
		{
			ID:          hostile,
			Verdict:     judge.Fail,
			Summary:     hostile,
			Findings:    findings,
			Repetitions: []judge.Repetition{{Number: 1, Verdict: judge.Fail, Findings: findings, Timeline: line}},
		},
		{ID: "b", Verdict: judge.Pass, Limitations: []string{"It has limits."}},
		{ID: "c", Verdict: judge.Inconclusive, Summary: "too few", Findings: judge.Findings{Reasons: []string{"too few", "no control"}}},
	}}
}

func TestText(t *testing.T) {
	var out strings.Builder
	expect.NoError(t, Text(&out, terminal.Style{}, result()))
	expect.Contains(
		t,
		"text",
		out.String(),
		"a/01/wifi.pcapng, frame 12, at 2026-01-01 00:00:00.000000 UTC",
		"It has limits.",
		"no control",
		"1 passed, 1 failed, 1 inconclusive. The bundle is incomplete",
	)
	expect.Lacks(t, "text", out.String(), "\x1b")

	out.Reset()
	expect.NoError(t, Text(&out, terminal.Style{Width: 80}, result()))
	for line := range strings.Lines(out.String()) {
		expect.Equal(t, "fits: "+line, len(line) <= 81, true)
	}
}

func TestHTML(t *testing.T) {
	var out strings.Builder
	expect.NoError(t, HTML(&out, result()))
	expect.Contains(
		t,
		"page",
		out.String(),
		`class="leaked" style="left:25.000%;width:50.000%"`,
		`class="fault" style="left:25.000%;width:75.000%"`,
		"&lt;script&gt;",
	)
	expect.Lacks(t, "page", out.String(), "<script", "src=", "url(", "ZgotmplZ")
}

func TestJUnit(t *testing.T) {
	var out strings.Builder
	expect.NoError(t, JUnit(&out, result()))
	var document struct {
		Suite junitSuite `xml:"testsuite"`
	}
	expect.NoError(t, xml.Unmarshal([]byte(out.String()), &document))
	suite := document.Suite
	expect.Equal(t, "tests, failures, errors", []int{suite.Tests, suite.Failures, suite.Errors}, []int{4, 1, 2})
	expect.Contains(t, "failure", suite.Cases[0].Failure.Text, "frame 12")
	expect.Equal(t, "error", suite.Cases[2].Error.Message, "c. Too few.")
}

// withoutKillSwitch is a simulated run of a plain file.
func withoutKillSwitch() judge.Result {
	findings := judge.Findings{
		NoKillSwitch: true,
		Cause:        []string{"The file has no kill switch, and this is the cause."},
		Leak: &judge.Leak{File: "ks/01/Wi-Fi+%282%29.pcapng", Frame: 12, Story: "This is the story.", Addresses: []judge.Address{
			{Address: netip.MustParseAddr("198.51.100.7"), Public: true, Role: "the device's real address"},
			{Address: netip.MustParseAddr("192.168.1.100"), Role: "the device"},
		}},
	}
	return judge.Result{Verdict: judge.Fail, NoKillSwitch: true, Simulated: true, Complete: true, Scenarios: []judge.Scenario{{
		ID:       "ks",
		Title:    "This is the title",
		Verdict:  judge.Fail,
		Summary:  judge.NoKillSwitchText + ": 1 of 1 repetition leaked",
		Findings: findings,
		Repetitions: []judge.Repetition{
			{Number: 1, Verdict: judge.Fail, Findings: findings, Captures: []judge.Capture{{File: findings.Leak.File}}},
		},
	}}}
}

func TestEveryReportTellsTheSameAccount(t *testing.T) {
	text := func(w io.Writer, result judge.Result) error { return Text(w, terminal.Style{}, result) }
	inOrder := regexp.MustCompile(`(?s)This is the title.*This is the story.*this is the cause.*1 of 1 repetition leaked.*` +
		`Public.*198\.51\.100\.7.*Local.*192\.168\.1\.100`)
	for name, write := range map[string]func(io.Writer, judge.Result) error{"text": text, "HTML": HTML, "JUnit": JUnit} {
		var out strings.Builder
		expect.NoError(t, write(&out, withoutKillSwitch()))
		expect.Equal(t, name+" is in order: "+out.String(), inOrder.MatchString(out.String()), true)
		expect.Contains(t, name, out.String(), judge.NoKillSwitchText, "simulated")
		expect.Lacks(t, name, out.String(), "verdict fail", "verdict pass", "\nfail", "0 failed", "protocol")

		out.Reset()
		expect.NoError(t, write(&out, result()))
		expect.Lacks(t, name+" of an app on a real network", out.String(), "no kill switch", "is simulated", "simulated run", ">simulated")
	}
}

func TestAFileWithoutAKillSwitchStillFailsInCI(t *testing.T) {
	var out strings.Builder
	expect.NoError(t, JUnit(&out, withoutKillSwitch()))
	expect.Contains(t, "JUnit", out.String(), `failures="1"`, `name="ks"`, `<failure type="fail"`)
}

func TestLinksLeadToTheCaptures(t *testing.T) {
	for pathToBundle, want := range map[string]string{
		".":           `<a href="ks/01/Wi-Fi&#43;%25282%2529.pcapng">`,
		"../my run#1": `<a href="../my%20run%231/ks/01/Wi-Fi&#43;%25282%2529.pcapng">`,
		"javascript:": `<a href="./javascript:/ks/01/`,
		"":            `<p>ks/01/Wi-Fi`,
	} {
		var out strings.Builder
		expect.NoError(t, HTMLElsewhere(&out, withoutKillSwitch(), pathToBundle))
		expect.Contains(t, "page", out.String(), want, "the first leak is frame&nbsp;12", "control probes")
	}
}

func TestProgressNamesTheScenario(t *testing.T) {
	line := Progress(terminal.Style{}, "ks-process-termination", withoutKillSwitch().Scenarios[0].Repetitions[0], 3*time.Second)
	expect.Equal(t, "line", line, "no kill switch  The VPN process is killed, #1 (3.0 s). This is the story.\n")
}
