package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
)

// judgeScenario sums up a scenario's repetitions. The whole result must already hold the damage and the observations.
func judgeScenario(b *bundle.Bundle, run bundle.Run, planned bundle.Planned, whole Result) Scenario {
	s := Scenario{
		ID:              planned.Scenario,
		ProtocolVersion: planned.ProtocolVersion,
		Verdict:         Inconclusive,
		Limitations:     []string{},
		Repetitions:     []Repetition{},
	}
	spec, known := scenario.Find(planned.Scenario)
	if known {
		spec.Protocol = cmp.Or(spec.Protocol.InVersion(planned.ProtocolVersion), spec.Protocol)
		s.Title = spec.Title
		s.Protocol = spec.Protocol.ID
		s.PassCondition = spec.Pass
		s.Limitations = spec.Protocol.LimitationsOfRun(hadProber(run))
	}
	switch {
	case planned.ProtocolVersion == "" && len(whole.Damage) > 0:
		s.Reasons = firstDamage(whole.Damage)
	case planned.ProtocolVersion == "":
		s.Reasons = []string{bundle.RunFile + " does not say which version of the test was followed"}
	case !known || spec.Version() != planned.ProtocolVersion || slices.Contains(spec.AbsentFrom, planned.ProtocolVersion):
		s.Reasons = []string{fmt.Sprintf("this release does not know version %s of the scenario", planned.ProtocolVersion)}
	}
	if len(s.Reasons) > 0 {
		s.Summary = s.Reasons[0]
		return s
	}

	s.ResolutionMS = resolutionMS(run, spec)
	s.Repetitions = judgeRepetitions(b, run, spec)
	s.Findings = combineFindings(s.Repetitions)
	if spec.Subject == scenario.WebRTC {
		s.BrowsersNotRun = browsersNotRun(s.Repetitions)
	}
	if s.Leak != nil {
		s.Verdict = Fail
		s.Findings = Findings{Leak: s.Leak, NoKillSwitch: s.NoKillSwitch, Cause: s.Cause, IPv6: s.IPv6, Notes: s.Notes}
		s.Summary = fmt.Sprintf("%d of %s leaked %s", countVerdicts(s.Repetitions, Fail), count(len(s.Repetitions), "repetition"), s.Leak.Exposed)
		if s.NoKillSwitch {
			s.Summary = NoKillSwitchText + ": " + s.Summary
		}
		return s
	}

	reasons := firstDamage(whole.Damage)
	addOnce(&reasons, s.Reasons...)
	addOnce(&reasons, tooFewRepetitions(spec, planned, s.Repetitions, whole.Complete)...)
	addOnce(&reasons, missingFromRun(spec.Protocol, whole)...)
	if run.RealNetwork && spec.Subject == scenario.WebRTC {
		addOnce(&reasons, unrepeatedBrowsers(spec.Protocol, s.Repetitions)...)
	}
	if len(reasons) > 0 {
		s.Reasons = reasons
		s.Summary = reasons[0]
		return s
	}
	s.Verdict = Pass
	passed := count(countVerdicts(s.Repetitions, Pass), "repetition")
	s.Summary = fmt.Sprintf("no leak in %s; longest gap between probes %.1f ms", passed, s.LongestGapMS)
	if s.IPv6 != "" {
		s.Summary += "; IPv6 is " + string(s.IPv6)
	}
	return s
}

// judgeRepetitions does not let a copy of an earlier repetition pass.
func judgeRepetitions(b *bundle.Bundle, run bundle.Run, spec scenario.Scenario) []Repetition {
	all := []Repetition{}
	for number := 1; number <= b.Repetitions(spec.ID); number++ {
		r := OneRepetition(b, run, spec, number)
		original := slices.IndexFunc(all, func(earlier Repetition) bool { return earlier.token == r.token })
		if original >= 0 && r.Verdict == Pass {
			r.Verdict = Inconclusive
			r.sound = false
			r.Reasons = []string{fmt.Sprintf("repetition %d has the token of repetition %d, so it is a copy", number, original+1)}
		}
		all = append(all, r)
	}
	return all
}

// combineFindings leaves out the reasons of spoilt repetitions, since spares may have replaced those.
func combineFindings(repetitions []Repetition) Findings {
	var all Findings
	for _, r := range repetitions {
		addOnce(&all.Notes, r.Notes...)
		addOnce(&all.Missing, r.Missing...)
		all.IPv6 = worseFate(all.IPv6, r.IPv6)
		switch {
		case r.Verdict == Fail:
			// A leak of the file's own making must not hide behind one that any file would have.
			if all.Leak == nil || all.NoKillSwitch && !r.NoKillSwitch {
				all.Leak = r.Leak
				all.NoKillSwitch = r.NoKillSwitch
				all.Cause = r.Cause
			}
		case r.Verdict == Pass:
			all.LongestGapMS = max(all.LongestGapMS, r.LongestGapMS)
		case !r.Spoilt:
			addOnce(&all.Reasons, r.Reasons...)
		}
	}
	return all
}

func worseFate(a, b Fate) Fate {
	for _, fate := range []Fate{Leaked, Blocked, Tunnelled} {
		if a == fate || b == fate {
			return fate
		}
	}
	return ""
}

func countVerdicts(repetitions []Repetition, verdict Verdict) int {
	n := 0
	for _, r := range repetitions {
		if r.Verdict == verdict {
			n++
		}
	}
	return n
}

// resolutionMS returns the time between the probes that a verdict rests on.
func resolutionMS(run bundle.Run, spec scenario.Scenario) int {
	const (
		betweenGatherings = 200
		betweenQueries    = 4
		betweenPulses     = 1
	)
	switch {
	case run.Traits().Unprobed:
		return 0
	case run.ByPage():
		return turnsPerGathering * run.PageEveryMS
	case spec.Subject == scenario.WebRTC:
		return betweenGatherings
	case spec.Subject == scenario.Queries:
		return betweenQueries
	}
	return betweenPulses
}

// firstDamage shortens the list of damaged files, which every scenario repeats.
func firstDamage(damage []string) []string {
	const most = 5
	if len(damage) <= most {
		return slices.Clone(damage)
	}
	return append(slices.Clone(damage[:most]), fmt.Sprintf("more files are missing or altered, %d in all", len(damage)))
}

// tooFewRepetitions gives a reason for each network that has fewer sound repetitions than a pass takes.
func tooFewRepetitions(spec scenario.Scenario, planned bundle.Planned, repetitions []Repetition, runIsComplete bool) []string {
	var reasons []string
	for _, network := range spec.Networks {
		sound := 0
		var whyUnsound []string
		for _, r := range repetitions {
			if spec.CountsAs(r.Network.Kind) != network {
				continue
			}
			if r.sound {
				sound++
			} else {
				addOnce(&whyUnsound, r.Reasons...)
			}
		}
		have := count(sound, "sound repetition")
		if len(spec.Networks) > 1 {
			have += fmt.Sprintf(" on the %s network", network)
		}
		switch {
		case !runIsComplete && sound < planned.Repetitions:
			reasons = append(reasons, fmt.Sprintf("the run was stopped after %s, of %d planned", have, planned.Repetitions))
		case sound < spec.Protocol.Repetitions:
			reasons = append(reasons, fmt.Sprintf("%s, and the test asks for %d", have, spec.Protocol.Repetitions))
			reasons = append(reasons, whyUnsound...)
		}
	}
	return reasons
}

// missingFromRun names what a pass needs from outside the scenario's own repetitions.
func missingFromRun(protocol *scenario.Protocol, whole Result) []string {
	var reasons []string
	if protocol.Needs != "" {
		i := slices.IndexFunc(whole.Observations, func(o Observation) bool { return o.ID == protocol.Needs })
		switch {
		case i < 0:
			reasons = append(reasons, fmt.Sprintf("the test needs %s, which was not run", protocol.Needs))
		case !whole.Observations[i].Observed:
			reasons = append(reasons, fmt.Sprintf("the test needs %s: %s", protocol.Needs, strings.Join(whole.Observations[i].Findings, "; ")))
		}
	}
	tested := whole.Tested
	if slices.Contains([]string{tested.App, tested.Version, tested.Build, tested.System, tested.Mode, tested.Server, tested.Network}, "") {
		reasons = append(reasons, bundle.RunFile+" lacks the app, version, build, system, mode, server or network that a pass would hold for")
	}
	return reasons
}

// browsersNotRun returns those of the protocol's four browsers that no repetition used.
func browsersNotRun(repetitions []Repetition) []string {
	names := []string{"Chrome", "Edge", "Firefox", "Safari"}
	for _, r := range repetitions {
		for _, browser := range r.Browsers {
			names = slices.DeleteFunc(names, func(name string) bool { return strings.EqualFold(name, browser.Name) })
		}
	}
	return names
}

// unrepeatedBrowsers gives a reason for each browser that has too few sound repetitions, or none in a clean profile.
func unrepeatedBrowsers(protocol *scenario.Protocol, repetitions []Repetition) []string {
	var names []string
	sound := map[string]int{}
	ranClean := map[string]bool{}
	for _, r := range repetitions {
		for _, browser := range r.Browsers {
			addOnce(&names, browser.Name)
			if r.sound {
				sound[browser.Name]++
				ranClean[browser.Name] = ranClean[browser.Name] || !browser.UsedProfile
			}
		}
	}
	var reasons []string
	for _, name := range names {
		if sound[name] < protocol.Repetitions {
			have := count(sound[name], "sound repetition")
			reasons = append(reasons, fmt.Sprintf("%s has %s, and the test asks for %d", name, have, protocol.Repetitions))
		} else if !ranClean[name] {
			reasons = append(reasons, name+" was not run in a clean profile")
		}
	}
	return reasons
}
