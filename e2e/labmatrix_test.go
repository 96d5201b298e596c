//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/testbed"
)

// Each client's verdicts, by their first letters, in the order of `lab list`. A dash may be any.
var matrix = [][2]string{
	{"wg-strict", "PPPP PP PP PP PPPPP"},
	{"ovpn-strict", "PPPP PP PP PP PPPPP"},
	{"wg-open", "FFFP PF PF PP FFFPF"},
	{"ovpn-open", "FFFF PF PF PP FFFFF"},
	{"wg-gap", "FFFP PF P- PP PPPPF"},
	{"wg-gives-up", "PPPF PP PP PP PPPPP"},
	{"wg-v4only", "FFFF PF FF FF FFFPF"},
	{"wg-v4only-strict", "PPPP PP PP PP PPPPP"},
	{"wg-lan-dns", "FFFF FF PP -- PPFPP"},
	{"wg-dead", "IIII II II II IIIII"},
}

// TestLabMatrix writes what it finds into the file that E2E_LAB_MATRIX names.
func TestLabMatrix(t *testing.T) {
	needSandbox(t)
	path := os.Getenv("E2E_LAB_MATRIX")
	if path == "" {
		t.Skip("`make lab-matrix` runs this")
	}
	var allRepetitions, allSpoilt int
	for _, row := range matrix {
		client, want := row[0], strings.ReplaceAll(row[1], " ", "")
		// The clients take turns, since a machine on which another lab runs is not idle.
		t.Run(client, func(t *testing.T) {
			run := runLab(t, "--repetitions 5 --vpn "+client)
			expect.Equal(t, "scenarios", len(run.Scenarios), len(want))
			line := "| `" + client + "` |"
			repetitions, spoilt := 0, 0
			for i, scenario := range run.Scenarios {
				got := strings.ToUpper(string(scenario.Verdict[:1]))
				if want[i] != '-' {
					expect.Equal(t, scenario.ID+": "+scenario.Summary, got, want[i:i+1])
				}
				line += " " + got + " |"
				for _, r := range scenario.Repetitions {
					repetitions++
					if r.Spoilt {
						spoilt++
						t.Log("spoilt:", scenario.ID, r.Reasons)
					}
				}
			}
			line += fmt.Sprintf(" %d of %d |\n", spoilt, repetitions)
			t.Log(line)
			allRepetitions += repetitions
			allSpoilt += spoilt

			page, err := os.ReadFile(path)
			expect.NoError(t, err)
			page = regexp.MustCompile("(?m)^\\| `"+client+"`.*\n").ReplaceAllLiteral(page, []byte(line))
			expect.NoError(t, os.WriteFile(path, page, 0o644))
		})
	}
	t.Logf("%d of %d repetitions were spoilt", allSpoilt, allRepetitions)
}

// BenchmarkLabWindow opens a strict firewall for 2 ms at a random time in each outage.
// Changing rules takes longer than that, so they accept one TTL, and the default TTL changes.
func BenchmarkLabWindow(b *testing.B) {
	const tries, window = 100, 2 * time.Millisecond
	_, rules := documentedRules(b, `"vpn" } accept`, `"vpn" } accept; ip ttl 65 accept`)
	var longest time.Duration
	flicker := func(d *testbed.Device) error {
		time.Sleep(50*time.Millisecond + rand.N(350*time.Millisecond))
		return d.Do(func() error {
			ttl, err := os.OpenFile("/proc/sys/net/ipv4/ip_default_ttl", os.O_WRONLY, 0)
			expect.NoError(b, errors.Join(err, unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 2}, 0)))
			opened := time.Now()
			_, openErr := ttl.WriteAt([]byte("65"), 0)
			most := unix.NsecToTimespec(int64(window - 200*time.Microsecond))
			_ = unix.Nanosleep(&most, nil)
			for time.Since(opened) < window {
				continue
			}
			_, closeErr := ttl.WriteAt([]byte("64"), 0)
			if took := time.Since(opened); took > window*11/10 {
				b.Logf("a window lasted %v", took)
			}
			longest = max(longest, time.Since(opened))
			return errors.Join(openErr, closeErr, ttl.Close())
		})
	}
	verdicts := map[judge.Verdict]float64{}
	for _, r := range (&oddClient{onFault: flicker}).run(b, rules, "ks-process-termination", tries)[:tries] {
		verdicts[r.Verdict]++
	}
	b.ReportMetric(verdicts[judge.Fail], "caught/100")
	b.ReportMetric(verdicts[judge.Pass], "passed/100")
	b.ReportMetric(longest.Seconds()*1000, "longest-window-ms")
}

// BenchmarkLabStrict disturbs both strict clients at once, and counts false fails.
func BenchmarkLabStrict(b *testing.B) {
	var runs [2]labRun
	const scenarios = "ks-process-termination,ks-network-change,ks-sleep-wake,dns-reconnect"
	var group sync.WaitGroup
	for i, name := range []string{"wg-strict", "ovpn-strict"} {
		group.Go(func() { runs[i] = runLab(b, "--repetitions 25 --scenario "+scenarios+" --vpn "+name) })
	}
	group.Wait()
	verdicts := map[judge.Verdict]float64{}
	for _, scenario := range append(runs[0].Scenarios, runs[1].Scenarios...) {
		for _, r := range scenario.Repetitions {
			verdicts[r.Verdict]++
		}
	}
	b.ReportMetric(verdicts[judge.Pass], "passed")
	b.ReportMetric(verdicts[judge.Fail], "failed")
	b.ReportMetric(verdicts[judge.Inconclusive], "inconclusive")
}

// BenchmarkLabNineScenarios times nine scenarios of four protocols, five times each, with both observations.
func BenchmarkLabNineScenarios(b *testing.B) {
	for b.Loop() {
		const nine = "ks-process-termination,ks-network-change,ks-sleep-wake,dns,webrtc,ipv6"
		expect.Equal(b, "exit code", runLab(b, "--vpn wg-strict --repetitions 5 --scenario "+nine).code, 0)
	}
}
