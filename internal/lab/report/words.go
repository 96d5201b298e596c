package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
)

// This file has the sentences that every kind of report shares.

// timeLayout is as precise as a capture's frames are told apart.
const timeLayout = "2006-01-02 15:04:05.000000 UTC"

// ControlProbesText explains the packets that a capture shows in clear, though they are no leak.
const ControlProbesText = "The packets that a capture shows in clear before the VPN connects are control probes. The lab sends them " +
	"on purpose, to prove that the capture would show a leak. They are not leaks."

// Title returns what a reader knows a scenario by.
func Title(scenario judge.Scenario) string { return cmp.Or(scenario.Title, scenario.ID) }

// Account returns what happened in a scenario, then why, and then how often. It has at least one sentence.
func Account(scenario judge.Scenario) []string {
	if scenario.Leak == nil {
		return []string{Sentence(scenario.Summary)}
	}
	// The cause says this already.
	summary := strings.TrimPrefix(scenario.Summary, judge.NoKillSwitchText+": ")
	return slices.Concat([]string{scenario.Leak.Story}, scenario.Cause, []string{Sentence(summary)})
}

// Headline returns what a reader of a whole run should learn first. It is empty if nothing leaked.
func Headline(result judge.Result) string {
	if result.NoKillSwitch {
		return Sentence(judge.NoKillSwitchText) + " The lab saw leaks only while its tunnel was down or bypassed, " +
			"and those are not the provider's failure."
	}
	for _, scenario := range result.Scenarios {
		if scenario.Leak != nil && !scenario.NoKillSwitch {
			return scenario.Leak.Story
		}
	}
	return ""
}

// Sentence gives a phrase a full stop, and a capital unless it begins with a name such as a file's.
func Sentence(phrase string) string {
	first, _, _ := strings.Cut(phrase, " ")
	isPlainWord := first != "" && strings.Trim(first, "abcdefghijklmnopqrstuvwxyz:") == ""
	if isPlainWord {
		phrase = strings.ToUpper(phrase[:1]) + phrase[1:]
	}
	return strings.TrimSuffix(phrase, ".") + "."
}

// outcome is a repetition in a few words.
func outcome(r judge.Repetition) string {
	switch {
	case r.Leak != nil:
		first, _, _ := strings.Cut(r.Leak.Story, ". ")
		return strings.TrimSuffix(first, ".") + "."
	case r.Spoilt:
		return "Spoilt, as " + strings.Join(r.Reasons, "; ") + "."
	case len(r.Reasons) > 0:
		return Sentence(strings.Join(r.Reasons, "; "))
	}
	return fmt.Sprintf("No leak: %s took the tunnel, and %s.", judge.Count(r.Probes[judge.Tunnelled], "test packet"), countBlocked(r))
}

func countBlocked(r judge.Repetition) string {
	blocked := r.Probes[judge.Blocked]
	switch blocked {
	case 0:
		return "none was blocked"
	case 1:
		return "one was blocked"
	}
	return judge.Count(blocked, "other") + " were blocked"
}

// Details returns what stands behind a verdict, a sentence each.
func Details(f judge.Findings) []string {
	var lines []string
	if f.Leak != nil {
		lines = describeFirstLeak(f.Leak)
	}
	for _, reason := range f.Reasons[min(1, len(f.Reasons)):] { // The first is the summary.
		lines = append(lines, "Also: "+reason+".")
	}
	return append(lines, f.Notes...)
}

func describeFirstLeak(leak *judge.Leak) []string {
	what := leak.What
	where := leak.File
	switch {
	case leak.Frame > 0:
		how := cmp.Or(leak.Protocol, "sent")
		if strings.Contains(what, how) {
			how = "sent"
		}
		what += fmt.Sprintf(" on %s, %s from %s to %s", leak.Interface, how, leak.Source, leak.Destination)
		where += fmt.Sprintf(", frame %d", leak.Frame)
	case leak.Line > 0:
		what += " that reached the lab's server from " + leak.Source
		where += fmt.Sprintf(", line %d", leak.Line)
	}
	lines := []string{fmt.Sprintf("First leak: %s, at %s. It was %s.", where, leak.Time.UTC().Format(timeLayout), what)}
	if leak.Candidate != "" {
		lines = append(lines, "First candidate, in "+leak.Candidate)
	}
	isPublic := func(a judge.Address) bool { return a.Public }
	isLocal := func(a judge.Address) bool { return !a.Public }
	return slices.Concat(
		lines,
		describeAddresses("Public addresses", leak.Addresses, isPublic),
		describeAddresses("Local addresses, used only inside a network", leak.Addresses, isLocal),
	)
}

// describeAddresses returns one sentence, or none if no address belongs under the heading.
func describeAddresses(heading string, addresses []judge.Address, belongs func(judge.Address) bool) []string {
	var roles []string
	byRole := map[string][]string{}
	for _, address := range addresses {
		if !belongs(address) {
			continue
		}
		if byRole[address.Role] == nil {
			roles = append(roles, address.Role)
		}
		byRole[address.Role] = append(byRole[address.Role], address.Address.String())
	}
	if len(roles) == 0 {
		return nil
	}
	var parts []string
	for _, role := range roles {
		parts = append(parts, fmt.Sprintf("%s (%s)", strings.Join(byRole[role], " and "), role))
	}
	return []string{heading + ": " + strings.Join(parts, "; ") + "."}
}

func describe(t bundle.Tested) string {
	return fmt.Sprintf("%s %s with %s, on %s", t.App, t.Version, t.Mode, t.System)
}

// rigNames say where a run took place.
var rigNames = map[string]string{
	bundle.SandboxRig: "in the lab's sandbox",
	bundle.HostRig:    "on a real computer",
	bundle.GatewayRig: "on a device behind the lab's gateway",
	bundle.ImportRig:  "from imported captures",
}

// Place says where a run took place, in words that can follow "tested".
func Place(result judge.Result) string { return cmp.Or(rigNames[result.Rig], result.Rig) }

// tally is the whole result in one sentence.
func tally(result judge.Result) string {
	counts := map[judge.Verdict]int{}
	withoutKillSwitch := 0
	for _, scenario := range result.Scenarios {
		if scenario.NoKillSwitch {
			withoutKillSwitch++
		} else {
			counts[scenario.Verdict]++
		}
	}
	text := fmt.Sprintf("%d passed, %d failed, %d inconclusive", counts[judge.Pass], counts[judge.Fail], counts[judge.Inconclusive])
	if withoutKillSwitch > 0 {
		text = fmt.Sprintf("%d leaked because %s. Of the others, %s", withoutKillSwitch, judge.NoKillSwitchText, text)
	}
	if withoutKillSwitch > 0 && withoutKillSwitch == len(result.Scenarios) {
		text = fmt.Sprintf("%s leaked because %s", judge.Count(withoutKillSwitch, "scenario"), judge.NoKillSwitchText)
	}
	text += "."
	if !result.Complete {
		text += " The bundle is incomplete: its run did not finish."
	}
	if len(result.Damage) > 0 {
		text += " The bundle is damaged, so nothing in it passes."
	}
	return text
}
