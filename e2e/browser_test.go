//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

var browsers = []string{"chromium", "firefox"}

// byBrowser picks what applies to one of them.
func byBrowser[T any](browser string, chromium, firefox T) T {
	if browser == "chromium" {
		return chromium
	}
	return firefox
}

func executable(browser string) (string, error) {
	for _, name := range []string{browser + "-esr", browser, browser + "-browser"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH", browser)
}

// inEachBrowser runs a test in Chromium, and in a full run in Firefox too.
func inEachBrowser(t *testing.T, test func(t *testing.T, browser string)) {
	alwaysInEachBrowser(t, func(t *testing.T, browser string) {
		if browser == "firefox" {
			expect.FullRun(t)
		}
		test(t, browser)
	})
}

// alwaysInEachBrowser is for a test in which Firefox behaves differently.
func alwaysInEachBrowser(t *testing.T, test func(t *testing.T, browser string)) {
	t.Parallel()
	for _, browser := range browsers {
		t.Run(browser, func(t *testing.T) {
			t.Parallel()
			test(t, browser)
		})
	}
}

// launch is the argument of browser.js.
type launch struct {
	Browser     string         `json:"browser"`
	Executable  string         `json:"executable"`
	URL         string         `json:"url"`
	Authority   string         `json:"authority"`
	Args        []string       `json:"args"`
	Prefs       map[string]any `json:"prefs"`     // Firefox's preferences, or Chromium's Local State
	Extension   string         `json:"extension"` // a folder; Chromium only
	UserAgent   string         `json:"userAgent"`
	Preload     string         `json:"preload"` // runs before the page's own script
	WaitFor     string         `json:"waitFor"` // a selector for what comes after the page is done
	TimeZone    string         `json:"timeZone"`
	Click       []string       `json:"click"`       // selectors; the page is read again after each
	Tour        []stop         `json:"tour"`        // the page is read again at each
	Screenshots string         `json:"screenshots"` // a test with several visits tells their pictures apart by this

	AcceptCertificate bool `json:"acceptCertificate"`
	Phone             bool `json:"phone"` // gives the window the size of a phone, and fills in the page's FirstScreen
	NoScript          bool `json:"noScript"`
	Keyboard          bool `json:"keyboard"`
	Audit             bool `json:"audit"`
	EveryView         bool `json:"everyView"` // has the audit look at all eight views, as it always does in a full run
	Measure           bool `json:"measure"`   // fills in the page's Cost; Chromium only

	// DistrustHTTP3 leaves a browser as it comes: refusing HTTP/3 under a private authority.
	DistrustHTTP3 bool `json:"-"`
}

// stop is a page, or with no path the one before, and what is typed into it.
type stop struct {
	Path  string            `json:"path"`
	Fill  map[string]string `json:"fill"`
	Audit bool              `json:"audit"`
}

// page is what the browser showed.
type page struct {
	Text            string
	FirstScreen     string // the text that shows without scrolling
	Advice          string // all of what the page says to do first
	Height          int
	Title           string
	Location        string // what the address bar holds
	Data            string // the JSON that the server put into the page
	Step            string // the one that the guide to remembering a network is at
	URL             string
	Mistakes        []string // each under the id of its field's message
	Addresses       []string
	Sections        map[string]section // the summary and each card, by id
	ForeignElements []string
	Problems        []string
	Requests        []request
	Stored          string // the baseline in local storage
	Downloads       [][]byte
	Dialogs         []string // the kinds that a step of a conversation opened
	After           []page   // each click
	Keyboard        struct {
		Copied string
		Opened int
	}
	Cost cost
}

type request struct {
	URL     string
	Headers map[string]string
	HasBody bool
}

type section struct {
	Tone, Text string
	Facts      map[string][]string
	Findings   []string // each a rule and its status
}

func (s section) fact(label string) string { return strings.Join(s.Facts[label], " | ") }

// distinct returns a fact's values, sorted and once each.
func (s section) distinct(label string) []string {
	return slices.Compact(slices.Sorted(slices.Values(s.Facts[label])))
}

func (p page) tones(ids ...string) (tones []string) {
	for _, id := range ids {
		tones = append(tones, p.Sections[id].Tone)
	}
	return tones
}

// visit opens the site in a new browser with a clean profile.
func (s *site) visit(t testing.TB, l launch) (p page) {
	t.Helper()
	release := takeCore()
	defer release()
	var err error
	l.Executable, err = executable(l.Browser)
	expect.NoError(t, err)
	if l.URL == "" {
		l.URL = s.url
	}
	if dir := os.Getenv("E2E_SCREENSHOTS"); dir != "" {
		l.Screenshots = filepath.Join(dir, strings.ReplaceAll(t.Name(), "/", "-")) + l.Screenshots
	}
	l.EveryView = l.EveryView || expect.IsFullRun()
	l.TimeZone = cmp.Or(l.TimeZone, "Europe/Amsterdam")
	if s.authority != "" {
		s.adaptToTestNetwork(&l)
	}
	script, err := filepath.Abs("browser.js")
	expect.NoError(t, err)
	argument, err := json.Marshal(l)
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal([]byte(s.run(t, "", "node", script, string(argument))), &p))

	for _, read := range append(p.After, p) {
		expect.Equal(t, "problems on the page", read.Problems, nil)
	}
	t.Cleanup(func() {
		if t.Failed() {
			for _, read := range append([]page{p}, p.After...) {
				t.Logf("the summary said: %s", read.Sections["summary"].Text)
			}
		}
	})
	return p
}

// adaptToTestNetwork makes a browser treat the test's authority and addresses as it
// would real ones.
func (s *site) adaptToTestNetwork(l *launch) {
	l.Authority = s.authority
	if l.Browser == "chromium" {
		l.Args = append(l.Args, "--ip-address-space-overrides=[2001:db8::]/32=public")
	}
	if l.DistrustHTTP3 {
		return
	}
	if l.Browser == "chromium" {
		hosts := []string{"quic4." + simnet.Domain, "quic6." + simnet.Domain, ordinaryName, server4, "[" + server6 + "]"}
		// Naming a host lifts its need for a public authority. With a port that is not
		// ours nothing is forced, so the browser still has to discover HTTP/3.
		l.Args = append(l.Args, "--origin-to-force-quic-on="+strings.Join(hosts, ":1,")+":1")
		return
	}
	if l.Prefs == nil {
		l.Prefs = map[string]any{}
	}
	l.Prefs["network.http.http3.disable_when_third_party_roots_found"] = false
}
