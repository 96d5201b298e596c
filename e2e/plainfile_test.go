//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
)

// The files differ in one line each, so it is known whose fault each leak is.
func TestAPlainFileIsBlamedOnlyForItsOwnLeaks(t *testing.T) {
	needSandbox(t)
	expect.FullRun(t)
	const (
		noKillSwitch = "no kill switch"
		fail         = string(judge.Fail)
	)
	w := newWorld(t)
	sound, err := os.ReadFile(w.wireGuardFile(t, ""))
	expect.NoError(t, err)
	for name, c := range map[string]struct {
		without string
		labels  map[string]string
	}{
		"a sound file": {labels: map[string]string{
			"ks-process-termination": noKillSwitch,
			"ks-network-change":      noKillSwitch,
			"ks-sleep-wake":          noKillSwitch,
			"dns-reconnect":          noKillSwitch,
			"webrtc-network-change":  noKillSwitch,
			"routing-bound-socket":   noKillSwitch,
			"routing-local-net":      noKillSwitch,
			"routing-forwarded":      noKillSwitch,
		}},
		"no IPv6 route": {",::0/0", map[string]string{"ks-process-termination": fail, "ipv6-dual-stack": fail, "dns-reconnect": noKillSwitch}},
		"no DNS line":   {"DNS = 10.64.0.1", map[string]string{"dns-connected": fail, "dns-reconnect": fail}},
	} {
		t.Run(name, func(t *testing.T) {
			file := writeFile(t, "nl1.conf", strings.Replace(string(sound), c.without, "", 1))
			flags := "--uplink --repetitions 1 --browser chromium --wireguard " + file + w.serverFlags()
			for id := range c.labels {
				flags += " --scenario " + id
			}
			run := w.lab(t, flags, nil)
			labels := map[string]string{}
			for _, scenario := range run.Scenarios {
				labels[scenario.ID] = scenario.Label()
			}
			expect.Equal(t, "labels", labels, c.labels)
			expect.Equal(t, "plain, simulated, and only without a kill switch",
				[]bool{run.PlainFile, run.Simulated, run.NoKillSwitch}, []bool{true, false, c.without == ""})
			expect.Equal(t, "exit code", run.code, 1)
		})
	}
}
