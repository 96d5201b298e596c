// Package judge gives a bundle its verdicts. It reads nothing else, and no rule looks at what the client is called.
//
// One packet makes a fail. A pass needs every item of evidence, and proof that a leak would have been seen.
// All else is inconclusive.
//
// A repetition is read into a record, and then judged in three steps. No step changes what an earlier one returned.
//
//	traceProbes    (trace*.go)   follows each probe through the captures and the endpoint's log
//	checkEvidence  (check*.go)   lists all that keeps the repetition from passing
//	decide         (decide*.go)  gives the verdict, with its reasons and notes
package judge

import (
	"fmt"
	"io"
	"slices"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
)

// OneRepetition judges a repetition by itself, as a runner must to know whether it needs another.
func OneRepetition(b *bundle.Bundle, run bundle.Run, spec scenario.Scenario, number int) Repetition {
	traced := traceProbes(readRecord(b, run, spec, number), b)
	checked := checkEvidence(traced)
	return decide(traced, checked)
}

// Bundle judges everything that was planned or recorded.
func Bundle(b *bundle.Bundle) Result {
	run, runErr := readRun(b)
	result := Result{
		Format:       Format,
		Version:      Version,
		Started:      run.Started,
		Rig:          run.Rig,
		Tested:       run.Tested,
		Complete:     b.Complete,
		Simulated:    run.Rig != "" && !run.RealNetwork,
		PlainFile:    isPlainFile(run),
		Caveats:      caveats(run),
		Damage:       []string{},
		Scenarios:    []Scenario{},
		Observations: []Observation{},
		RealNetwork:  run.RealNetwork,
	}
	for _, err := range b.Damage() {
		result.Damage = append(result.Damage, err.Error())
	}
	if runErr != nil {
		addOnce(&result.Damage, runErr.Error())
	}

	// Observations come first, because a protocol may need one as evidence.
	var toJudge []bundle.Planned
	for _, planned := range plannedOrRecorded(b, run) {
		spec, known := scenario.Find(planned.Scenario)
		if known && spec.Protocol == nil {
			result.Observations = append(result.Observations, observe(b, run, spec))
		} else {
			toJudge = append(toJudge, planned)
		}
	}
	for _, planned := range toJudge {
		result.Scenarios = append(result.Scenarios, judgeScenario(b, run, planned, result))
	}
	result.Verdict = overallVerdict(result)
	result.NoKillSwitch = OnlyLacksKillSwitch(result.Scenarios)
	return result
}

// readRun also checks that the user's firewall rules are intact, if they are part of the evidence.
func readRun(b *bundle.Bundle) (bundle.Run, error) {
	var run bundle.Run
	err := b.ReadJSON(bundle.RunFile, &run)
	for _, name := range run.OwnFirewallFiles() {
		if err == nil {
			err = b.Read(name, func(io.Reader) error { return nil })
		}
	}
	return run, err
}

// plannedOrRecorded returns the plan, and after it any scenario that has a folder and was not planned.
func plannedOrRecorded(b *bundle.Bundle, run bundle.Run) []bundle.Planned {
	plan := slices.Clone(run.Plan)
	for _, id := range b.Scenarios() {
		if !slices.ContainsFunc(run.Plan, func(p bundle.Planned) bool { return p.Scenario == id }) {
			plan = append(plan, bundle.Planned{Scenario: id})
		}
	}
	return plan
}

// overallVerdict is empty for a sound run of observations alone.
func overallVerdict(result Result) Verdict {
	anyIs := func(verdict Verdict) bool {
		return slices.ContainsFunc(result.Scenarios, func(s Scenario) bool { return s.Verdict == verdict })
	}
	isEmpty := len(result.Scenarios) == 0 && len(result.Observations) == 0
	switch {
	case anyIs(Fail):
		return Fail
	case anyIs(Inconclusive) || !result.Complete || len(result.Damage) > 0 || isEmpty:
		return Inconclusive
	case anyIs(Pass):
		return Pass
	}
	return ""
}

// caveats adds to those that the run recorded the ones that follow from how it was made.
func caveats(run bundle.Run) []string {
	all := slices.Clone(run.Caveats)
	if run.ByPage() {
		const probedByPage = "A web page did the probing: STUN every %d ms, and HTTPS and DNS every %d ms, " +
			"which a browser holds back while earlier ones hang. A shorter leak, or one of other traffic, may go unseen."
		all = append(all, fmt.Sprintf(probedByPage, turnsPerGathering*run.PageEveryMS, run.PageEveryMS))
	}
	if run.RealNetwork && run.Endpoint.Absent != "" && !hadProber(run) {
		all = append(all, "With no server to show the tunnel at work, it rests on the operator's word that the VPN was connected.")
	}
	if run.Endpoint.LacksZone() {
		all = append(all, "The server has no zone, so DNS queries were judged by the captures alone. "+
			"One that left encrypted, or a resolver beyond the tunnel that is not the VPN's, would not show.")
	}
	switch run.OtherPaths {
	case bundle.NoOtherPaths:
		all = append(all, "The operator declared that the device has no other way out, such as cellular.")
	case bundle.OtherPathsOff:
		all = append(all, "The operator declared the device's other ways out, such as cellular, to be off.")
	}
	return all
}

// hadProber reports whether the lab's own prober ran on the device.
func hadProber(run bundle.Run) bool { return !run.ByPage() && !run.Traits().Unprobed }
