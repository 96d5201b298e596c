//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/probe/watchpage"
	"dyetrace/internal/netsim/simnet"
)

const watchKey = "a-key-for-the-watch-page"

// step is what a browser does next, in the order of these fields.
type step struct {
	NewTab            bool   `json:"newTab"`
	Follow            string `json:"follow"`            // is clicked, and opens a new tab
	AcceptCertificate bool   `json:"acceptCertificate"` // in that tab
	EarlierTab        bool   `json:"earlierTab"`
	Open              string `json:"open"`
	Reload            bool   `json:"reload"`
	Click             string `json:"click"`
	Script            string `json:"script"`
	Audit             string `json:"audit"`   // names its screenshots
	OnPhone           string `json:"onPhone"` // reads the first screen, and names its screenshots; the launch must be a phone's
	Agree             bool   `json:"agree"`   // is the answer to whatever the page asks meanwhile
}

// converse opens a browser that stays open, and returns the way to direct and read it.
func (s *site) converse(t *testing.T, l launch) func(step) page {
	t.Helper()
	t.Cleanup(takeCore())
	var err error
	l.Executable, err = executable(l.Browser)
	expect.NoError(t, err)
	if dir := os.Getenv("E2E_SCREENSHOTS"); dir != "" {
		l.Screenshots = filepath.Join(dir, strings.ReplaceAll(t.Name(), "/", "-"))
	}
	l.TimeZone = "Europe/Amsterdam"
	s.adaptToTestNetwork(&l)
	script, pathErr := filepath.Abs("browser.js")
	argument, err := json.Marshal(struct {
		launch
		Converse bool `json:"converse"`
	}{l, true})
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	command := s.Device.Command(ctx, "node", script, string(argument))
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	command.Stderr, command.WaitDelay = os.Stderr, time.Second
	expect.NoError(t, errors.Join(pathErr, err, inputErr, outputErr, command.Start()))
	t.Cleanup(func() {
		defer cancel()
		_ = input.Close()
		_, _ = io.Copy(io.Discard, output)
		expect.NoError(t, command.Wait())
	})
	answers := json.NewDecoder(bufio.NewReader(output))
	return func(next step) (p page) {
		t.Helper()
		expect.NoError(t, json.NewEncoder(input).Encode(next))
		expect.NoError(t, answers.Decode(&p))
		expect.Equal(t, "problems on the page", p.Problems, nil)
		return p
	}
}

// labCaller calls with the lab key, from another machine than the device.
func (s *site) labCaller(t *testing.T) watchpage.Caller {
	authority, err := os.ReadFile(s.authority)
	expect.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
			err = s.Detour.Do(func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, network, simnet.ServerAddress.V4.String()+":443")
				return err
			})
			return conn, err
		},
	}}
	t.Cleanup(client.CloseIdleConnections)
	return func(ctx context.Context, method, path string, body, answer any) error {
		encoded, _ := json.Marshal(body)
		request, _ := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(encoded))
		request.Header.Set(evidence.LabKeyHeader, watchKey)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode >= http.StatusBadRequest {
			return errors.New(response.Status)
		} else if answer == nil {
			return nil
		}
		return json.NewDecoder(response.Body).Decode(answer)
	}
}

func ofStream(probes []bundle.Probe, stream dye.Stream) []bundle.Probe {
	return slices.DeleteFunc(slices.Clone(probes), func(p bundle.Probe) bool { return p.Stream != stream })
}

// lateClock sets the page's date seven minutes back.
const lateClock = `{ const now = Date.now; Date.now = () => now() - 420_000; }`

func TestWatchServesALab(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSiteAt(t, "https://"+simnet.Domain, simnet.Options{}, "--lab-key", watchKey)
		call := s.labCaller(t)
		var ticket evidence.LabTicket
		expect.NoError(t, call(t.Context(), http.MethodPost, evidence.LabLogsPath, nil, &ticket))
		lab, err := watchpage.Open(t.Context(), call)
		expect.NoError(t, err)
		defer lab.Close()
		lab.Say("Force-quit the <b>VPN</b> app now.")
		do := s.converse(t, launch{Browser: browser, URL: lab.URL(), Preload: lateClock})
		awaitProbes := func(n int, result string) {
			t.Helper()
			since := time.Now()
			expect.Eventually(t, fmt.Sprint(n, " more probes end as: ", result), func() bool {
				probes, _ := lab.Record(ticket.Token)
				return len(
					slices.DeleteFunc(ofStream(probes, dye.Page4), func(p bundle.Probe) bool { return p.Result != result || p.Time.Before(since) })) >= n
			})
		}
		do(step{})
		expect.Eventually(t, "the page is there", lab.Settled)
		first := lab.Visitor()
		printed := s.run(t, "", byBrowser(browser, "chromium", "firefox-esr"), "--version")
		expect.Equal(t, "the visitor", fmt.Sprint(first.Name, " ", first.Present), browser+" true")
		expect.Contains(t, "the browser's own version", printed,
			" "+byBrowser(browser, first.Version+" ", strings.TrimSuffix(first.Version, "0")))
		expect.Contains(t, "the page", do(step{Audit: byBrowser(browser, "lab", "")}).Text, "Force-quit the <b>VPN</b> app now.",
			"every WebRTC candidate")

		began := time.Now()
		lab.Probe(ticket.Token, 500)
		awaitProbes(10, bundle.Answered)
		expect.NoError(t, s.Block(""))
		expect.Eventually(t, "the page is missed", func() bool { return !lab.Visitor().Present })
		expect.NoError(t, s.Router.Firewall("flush chain inet home block"))
		awaitProbes(5, bundle.Answered)
		do(step{Script: `for (const end = performance.now() + 1500; performance.now() < end; );`})
		awaitProbes(5, bundle.Answered)
		do(step{Reload: true})
		awaitProbes(5, bundle.Answered)
		second := lab.Visitor()
		do(step{NewTab: true, Open: lab.URL()})
		expect.Eventually(t, "the older tab says that it has stopped",
			func() bool { return strings.Contains(do(step{EarlierTab: true}).Text, "this page has stopped") })
		awaitProbes(5, bundle.Answered)
		expect.Equal(t, "instances", len(slices.Compact([]string{first.Instance, second.Instance, lab.Visitor().Instance})), 3)
		lab.Probe("", 0)
		expect.Eventually(t, "the last report is in", lab.Settled)

		probes, gatherings := lab.Record(ticket.Token)
		var log evidence.LabLog
		expect.NoError(t, call(t.Context(), http.MethodDelete, evidence.LabLogsPath+"/"+ticket.ID, nil, &log))
		checkAgainstLog(t, probes, log)
		requests, pause, jumps := ofStream(probes, dye.Page4), time.Duration(0), 0
		for i, probe := range requests[1:] {
			if probe.Number == requests[i].Number+1 {
				pause = max(pause, probe.Time.Sub(requests[i].Time))
			}
		}
		slices.SortFunc(requests, func(a, b bundle.Probe) int { return a.Number - b.Number })
		for i, probe := range requests[1:] {
			if probe.Number != requests[i].Number+1 {
				jumps++
			}
		}
		expect.Equal(t, "the first number", requests[0].Number, 500)
		expect.Equal(t, "jumps in the numbers, one for each takeover", jumps, 2)
		expect.Equal(t, "the frozen page shows as a pause", pause >= 1400*time.Millisecond, true)
		expect.Equal(t, "times are by the lab's clock",
			requests[0].Time.After(began.Add(-time.Second)) && requests[len(requests)-1].Time.Before(time.Now()), true)
		expect.Equal(t, "the outage shows", slices.ContainsFunc(requests, func(p bundle.Probe) bool { return p.Result == "no answer" }), true)
		expect.Equal(t, "the first gathering is complete", gatherings[0].Complete, true)
		expect.Contains(t, "its candidates", fmt.Sprint(gatherings[0].Candidates), " "+home4+" ")
		expect.Lacks(t, "all candidates", fmt.Sprint(gatherings), "ufrag")

		lab.Close()
		expect.Eventually(t, "the page says that it is over", func() bool { return strings.Contains(do(step{}).Text, "This lab run is over") })
	})
}

// Chromium's usual hosts stay silent long after an outage, and the spare ones must take over.
func TestWatchServesALabAfterALongOutage(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSiteAt(t, "https://"+simnet.Domain, simnet.Options{}, "--lab-key", watchKey)
	call := s.labCaller(t)
	var ticket evidence.LabTicket
	expect.NoError(t, call(t.Context(), http.MethodPost, evidence.LabLogsPath, nil, &ticket))
	lab, err := watchpage.Open(t.Context(), call)
	expect.NoError(t, err)
	defer lab.Close()
	s.converse(t, launch{Browser: "chromium", URL: lab.URL()})(step{})
	firstAnswer := func(stream dye.Stream, since time.Time) (delay time.Duration) {
		expect.Eventually(t, fmt.Sprint(stream, " is answered"), func() bool {
			probes, _ := lab.Record(ticket.Token)
			for _, probe := range ofStream(probes, stream) {
				if probe.Result == bundle.Answered && probe.Time.After(since) {
					delay = probe.Time.Sub(since)
					return true
				}
			}
			return false
		})
		return delay
	}
	lab.Probe(ticket.Token, 0)
	firstAnswer(dye.Page4, time.Now().Add(time.Second))

	s.cutOffFor(t, 50*time.Second)
	expect.NoError(t, s.Router.Firewall("flush chain inet home block"))
	ended := time.Now()
	for _, stream := range []dye.Stream{dye.Page4, dye.Page6} {
		delay := firstAnswer(stream, ended)
		t.Log(stream, "was answered again after", delay)
		expect.Equal(t, fmt.Sprint(stream, " is back before TCP retries"), delay < 8*time.Second, true)
	}
}

// checkAgainstLog holds the page's account to the server's.
func checkAgainstLog(t *testing.T, probes []bundle.Probe, log evidence.LabLog) {
	t.Helper()
	reported, arrived, ways := map[dye.ID]bool{}, map[dye.ID]bool{}, map[string]bool{}
	for _, probe := range probes {
		expect.Equal(t, fmt.Sprint(probe.ID, " was reported before"), reported[probe.ID], false)
		reported[probe.ID] = true
	}
	for _, arrival := range log.Arrivals {
		id, _ := dye.ParseCounter(arrival.Probe)
		expect.Equal(t, fmt.Sprint(id, " arrived and was reported"), reported[id], true)
		arrived[id], ways[fmt.Sprint(id.Stream, " ", arrival.Service, " ", arrival.Source)] = true, true
	}
	for _, probe := range probes {
		expect.Equal(t, fmt.Sprint(probe.ID, " was answered and never arrived"), probe.Result == bundle.Answered && !arrived[probe.ID], false)
	}
	expect.Contains(t, "the ways in", fmt.Sprint(ways), "page4 http "+home4, "page6 http "+home6, "page-dns dns ", "page-turn stun "+home4)
	expect.Lacks(t, "the ways in", fmt.Sprint(ways), "page4 http "+home6, "page6 http "+home4)
}

// A tunnel with no kill switch is cut, and then it dies. The home router has the provider answer all DNS.
func TestWatchShowsAVisitorTheOutageAndTheLeak(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
		do := s.converse(t, launch{Browser: browser, URL: s.url + "/tools"})
		await := func(id string, parts ...string) (p page) {
			t.Helper()
			defer func() { expect.Contains(t, id, p.Sections[id].Text, parts...) }()
			expect.Eventually(t, fmt.Sprint("the ", id, " shows ", parts), func() bool {
				p = do(step{})
				return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(p.Sections[id].Text, part) })
			})
			return p
		}
		audit := func(name string) step { return step{Audit: byBrowser(browser, name, "")} }
		do(step{Script: `localStorage.setItem("dyetrace.baseline", JSON.stringify({version: 1, saved_at: new Date(), resolvers: [],
			addresses: [{address: "` + home4 + `", version: 4, network: {status: "known", asn: 64500}}]}))`})
		vpn4, vpn6 := simnet.VPNAddress.V4.String(), simnet.VPNAddress.V6.String()
		do(step{NewTab: true, Open: s.url + "/watch"})
		do(step{Click: "#toggle"})
		await("timeline", "HTTPS from "+vpn4, "HTTPS from "+vpn6, "WebRTC from "+vpn4, "DNS from ")
		steady := await("summary", "Not tested yet: no drop of your VPN was seen")
		expect.Lacks(t, "through a steady tunnel", steady.Text, home4, home6, "Example Broadband")

		expect.NoError(t, s.Block(""))
		expect.Equal(t, "the exit while the tunnel is cut",
			await("summary", notBack).Sections["summary"].fact("Exit now"), "No answer")
		expect.NoError(t, s.Router.Firewall("flush chain inet home block"))
		await("timeline", "Outage of ", "HTTPS again from "+vpn4)
		expect.Equal(t, "after the outage", do(audit("outage")).Sections["summary"].Tone, "informational")

		expect.NoError(t, s.Router.Firewall(`table ip dns { chain answer { type nat hook prerouting priority dstnat;
			iifname "lan" udp dport 53 dnat to `+simnet.ProviderResolverAddress.V4.String()+`; }; }`))
		expect.NoError(t, s.Device.IP("link delete "+simnet.Tunnel))
		await("summary", "Exposed: your own address showed", "HTTPS shows your own address: "+home4,
			"WebRTC shows your own address: "+home4, "Your own provider answers your DNS")
		do(step{Click: "#toggle"})
		expect.Eventually(t, "it has stopped", func() bool { return strings.Contains(do(step{}).Text, "Start again") })
		do(audit("leak"))
		var saved struct {
			Status  string
			Outages [][2]int
			Tracks  []struct{ Sources []struct{ Address string } }
		}
		expect.NoError(t, json.Unmarshal(do(step{Click: "#save-record"}).Downloads[0], &saved))
		expect.Equal(t, "the saved record", saved.Status == "leak" && len(saved.Outages) > 0, true)
		expect.Contains(t, "its tracks", fmt.Sprint(saved.Tracks), vpn4, home4)

		// The same record, with no baseline to hold it against.
		do(step{EarlierTab: true, Script: "localStorage.clear()"})
		unknown := await("summary", "Possibly exposed", "(Example Broadband, AS64500), on a different network") // in whichever family came first
		expect.Equal(t, "without a baseline", unknown.Sections["summary"].Tone, "warning")
		expect.Lacks(t, "the page", strings.ToLower(steady.Text+unknown.Text), "pass")
	})
}
