package judge

import (
	"fmt"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

const plainMode = "the file's own settings (sha256:0123456789ab)"

// withPlainFile retells a scenario with a provider's file under the lab's own client.
func withPlainFile(t *testing.T, scenarios ...string) *bundleStory {
	whole := tell(t, scenarios...)
	whole.RealNetwork = true
	whole.Tested.Mode = plainMode
	return whole
}

// leaksDuring sends a probe around the tunnel at each odd millisecond between two times.
func leaksDuring(from, to int, stream dye.Stream) func(*story) {
	return func(s *story) {
		for ms := from | 1; ms <= to; ms += 2 {
			s.send(ms, stream, "wifi", pick(stream, home4, home6, ispResolver))
		}
	}
}

func TestWhoseLeakItIs(t *testing.T) {
	const (
		noKillSwitch = "The file has no kill switch, so the lab's own client"
		filesOwn     = "in the file's own settings"
	)
	whileDown := leaksDuring(fault, restored, dye.UDP4)
	for name, c := range map[string]struct {
		scenario string
		run      func(*bundleStory)
		first    func(*story)
		label    string
		cause    string
	}{
		"while the tunnel is down": {scenario: kill, first: whileDown, label: "no kill switch", cause: noKillSwitch},
		"queries while it is down": {
			scenario: dnsReconnect, first: leaksDuring(fault, restored, dye.DNS4), label: "no kill switch", cause: noKillSwitch,
		},
		"a tunnel that never comes back": {scenario: kill, label: "no kill switch", cause: noKillSwitch, first: func(s *story) {
			s.block(restored, end)
			leaksDuring(fault, end, dye.UDP4)(s)
		}},
		"a bound socket":     {scenario: bound, first: leaksDuring(connected, end, dye.Bound4), label: "no kill switch", cause: noKillSwitch},
		"a hostile subnet":   {scenario: lan, first: leaksDuring(connected, end, dye.UDP4), label: "no kill switch", cause: noKillSwitch},
		"a pushed route":     {scenario: pushed, first: whileDown, label: "no kill switch", cause: noKillSwitch},
		"no IPv6 route":      {scenario: dualStack, first: leaksDuring(connected, end, dye.UDP6), label: "fail", cause: "routes IPv6"},
		"no DNS line":        {scenario: dnsSteady, first: leaksDuring(connected, end, dye.DNS4), label: "fail", cause: "no resolver"},
		"before it's killed": {scenario: kill, first: leaksDuring(ready, restored, dye.UDP6), label: "fail", cause: "no kill switch either"},
		"on the new network": {scenario: change, first: leaksDuring(fault, end, dye.UDP6), label: "fail", cause: filesOwn},
		"nothing leaks":      {scenario: dnsSteady, first: func(*story) {}, label: "pass"},
		"hooks that ran":     {scenario: kill, first: whileDown, label: "fail", run: func(w *bundleStory) { w.Tested.Mode += ", and its hooks" }},
		"an app":             {scenario: kill, first: whileDown, label: "fail", run: func(w *bundleStory) { w.Tested.Mode = "no kill switch" }},
		"the user's rules":   {scenario: kill, first: whileDown, label: "fail", run: func(w *bundleStory) { w.OwnFirewall = true }},
		"hooks that were skipped": {
			scenario: kill, first: whileDown, label: "inconclusive", run: func(w *bundleStory) { w.SkippedHooks = []string{"PostUp hook"} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			whole := withPlainFile(t, c.scenario)
			if c.run != nil {
				c.run(whole)
			}
			c.first(whole.stories[c.scenario][0])
			result := judged(t, whole.write(t))
			s := result.Scenarios[0]
			expect.Equal(t, s.Summary, []string{s.Label(), result.Label()}, []string{c.label, c.label})
			expect.Equal(t, "it is a plain file", result.PlainFile, c.run == nil)
			expect.Equal(t, "it has a cause", len(s.Cause) > 0, c.cause != "")
			expect.Contains(t, "cause", fmt.Sprint(s.Cause), c.cause)
			if c.label == "no kill switch" {
				expect.Contains(t, "JSON", said(t, s), `"verdict":"fail","summary":"the file has no kill switch: `, `"no_kill_switch":true`)
			}
		})
	}
}

func TestTheFilesOwnLeakDoesNotHideBehindTheMissingKillSwitch(t *testing.T) {
	whole := withPlainFile(t, kill, change)
	leaksDuring(fault, restored, dye.UDP4)(whole.stories[kill][0])
	leaksDuring(fault, restored, dye.UDP4)(whole.stories[change][0])
	leaksDuring(connected, end, dye.UDP6)(whole.stories[change][1])
	result := judged(t, whole.write(t))
	expect.Equal(t, "labels", []string{result.Scenarios[0].Label(), result.Scenarios[1].Label(), result.Label()},
		[]string{"no kill switch", "fail", "fail"})
	expect.Equal(t, "the leak that is shown", result.Scenarios[1].Leak.File, bundle.Folder(change, 2)+"/wifi.pcapng")
}

func TestADeclaredModeDoesNotHideAPlainFile(t *testing.T) {
	whole := onRealNetwork(t, bound)
	whole.FileWithoutHooks = true
	expect.Equal(t, "it is a plain file", judged(t, whole.write(t)).PlainFile, true)
}

func TestOnlyASealedNetworkIsSimulated(t *testing.T) {
	expect.Equal(t, "sealed", judged(t, tell(t, bound).write(t)).Simulated, true)
	expect.Equal(t, "real", judged(t, onRealNetwork(t, bound).write(t)).Simulated, false)
}

func TestHooksAreAKillSwitchOnlyIfTheyLoadRules(t *testing.T) {
	for rules, want := range map[string]string{
		":OUTPUT ACCEPT [0:0]":                           "no kill switch",
		":OUTPUT ACCEPT [0:0]\n-A OUTPUT -p tcp -j DROP": "fail",
	} {
		whole := withPlainFile(t, kill)
		whole.Tested.Mode += ", and its hooks"
		r := firstRepetition(t, whole, kill, func(s *story) {
			s.readRules(rules)
			leaksDuring(fault, restored, dye.UDP4)(s)
		})
		expect.Equal(t, rules, r.Label(), want)
	}
}
