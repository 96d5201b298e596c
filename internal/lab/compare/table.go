// Package compare tests several providers one after another, and puts their results into one table.
//
// Find turns arguments into inputs, and a Folder holds their bundles and remembers which are done. The table is made from the
// bundles and from IP data alone, so it decides nothing: every verdict in it is the judge's.
package compare

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/publish"
	"dyetrace/internal/lab/scenario"
)

// Format and Version mark a table. Fields may be added within a version.
const (
	Format  = "dyetrace-lab-comparison"
	Version = 1
)

// Table is the result of a comparison.
type Table struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Rows    []Row  `json:"rows"`
	// UsesDBIP is set if the IP data is DB-IP's, whose licence asks for a credit.
	UsesDBIP bool `json:"uses_dbip,omitempty"`
}

// NewTable keeps the rows in their order.
func NewTable(rows []Row) Table {
	return Table{Format: Format, Version: Version, Rows: rows}
}

// State says how far a provider's run got.
type State string

// The states.
const (
	Done         State = "done"
	NotConnected State = "not_connected"
	Unfinished   State = "unfinished"
	NotRun       State = "not_run"
)

// Row is one provider. What its bundle does not show is left out.
type Row struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Problem says why the state is not Done.
	Problem string `json:"problem,omitempty"`
	// Bundle is the bundle's folder, from the comparison's own, with forward slashes.
	Bundle  string        `json:"bundle,omitempty"`
	Started time.Time     `json:"started,omitzero"`
	Tested  bundle.Tested `json:"tested,omitzero"`
	Caveats []string      `json:"caveats,omitempty"`

	// These four are as in the judge's result.
	Verdict      judge.Verdict `json:"verdict"`
	Simulated    bool          `json:"simulated,omitempty"`
	PlainFile    bool          `json:"plain_file,omitempty"`
	NoKillSwitch bool          `json:"no_kill_switch,omitempty"`

	IPv6 judge.Fate `json:"ipv6,omitempty"`
	// IPv6OnlyDNS is set if all that leaked in the IPv6 scenarios was DNS queries.
	IPv6OnlyDNS bool `json:"ipv6_only_dns,omitempty"`
	// ExposedWithMicrophone is set if a browser showed the real address to a site that may use the microphone.
	ExposedWithMicrophone bool `json:"exposed_with_microphone,omitempty"`

	// Exits are where the tunnel came out, and Resolvers where its look-ups reached the server from.
	Exits     []Address `json:"exits"`
	Resolvers []Address `json:"resolvers"`
	Connect   Timing    `json:"connect,omitzero"`
	Recover   Timing    `json:"recover,omitzero"`
	Tests     []Test    `json:"tests"`

	treatAsPublic []netip.Prefix
}

// Test is a row's verdict under one protocol, as a published site would give it.
type Test struct {
	ID           string        `json:"id"`
	Title        string        `json:"title"`
	Verdict      judge.Verdict `json:"verdict"`
	NoKillSwitch bool          `json:"no_kill_switch,omitempty"`
	Scenarios    []Scenario    `json:"scenarios"`
	// NotRun has the ids of the test's other scenarios. With any, the test cannot pass.
	NotRun []string `json:"not_run,omitempty"`
}

// Scenario is the short form of the judge's.
type Scenario struct {
	ID           string        `json:"id"`
	Title        string        `json:"title"`
	Verdict      judge.Verdict `json:"verdict"`
	NoKillSwitch bool          `json:"no_kill_switch,omitempty"`
	Summary      string        `json:"summary"`
	// Simulated is set if the lab stood in for the fault, as it does for sleep.
	Simulated bool `json:"simulated,omitempty"`
}

// RowWithoutBundle is for a provider whose run has left nothing to judge.
func RowWithoutBundle(name, problem string) Row {
	return Row{
		Name:      name,
		State:     NotRun,
		Problem:   problem,
		Verdict:   judge.Inconclusive,
		Exits:     []Address{},
		Resolvers: []Address{},
		Tests:     []Test{},
	}
}

// NewRow sums up a bundle and the judge's result for it. Its addresses have no owners until the table is given IP data.
func NewRow(name string, b *bundle.Bundle, result judge.Result) Row {
	var run bundle.Run
	if err := b.ReadJSON(bundle.RunFile, &run); err != nil {
		return RowWithoutBundle(name, "the run ended before its first scenario")
	}
	repetitions := readRepetitions(b, result)
	row := Row{
		Name:          name,
		Started:       result.Started,
		Tested:        result.Tested,
		Caveats:       result.Caveats,
		Verdict:       cmp.Or(result.Verdict, judge.Inconclusive),
		Simulated:     result.Simulated,
		PlainFile:     result.PlainFile,
		NoKillSwitch:  result.NoKillSwitch,
		IPv6:          fateOfIPv6(result),
		Exits:         findExits(repetitions),
		Resolvers:     findResolvers(repetitions),
		Connect:       timeToConnect(repetitions),
		Recover:       timeToRecover(b, repetitions),
		Tests:         summariseTests(result, repetitions),
		treatAsPublic: run.TreatAsPublic,
	}
	row.IPv6OnlyDNS = leaksOnlyDNSOverIPv6(result)
	row.ExposedWithMicrophone = result.ExposedWithMicrophone()
	row.State, row.Problem = findState(run, result, repetitions)
	if row.State == NotConnected {
		// Whatever got out, there was no VPN whose failure it could be.
		row.Verdict = judge.Inconclusive
		row.NoKillSwitch = false
		row.IPv6 = ""
		row.IPv6OnlyDNS = false
		row.Tests = []Test{}
		row.Resolvers = []Address{}
	}
	return row
}

func findState(run bundle.Run, result judge.Result, repetitions []repetition) (state State, problem string) {
	if len(result.Damage) > 0 {
		return Unfinished, "the bundle is damaged: " + result.Damage[0]
	}
	stopped := ""
	if len(repetitions) > 0 {
		stopped = repetitions[len(repetitions)-1].Stopped
	}
	tunnelWorked := slices.ContainsFunc(repetitions, func(r repetition) bool { return len(r.judged.Timeline.TunnelUp) > 0 })
	// Without a server, not even a sound tunnel can be seen to work.
	couldBeSeen := len(repetitions) > 0 && run.Endpoint.Absent == "" && stopped != bundle.Interrupted
	switch {
	case result.Complete:
		return Done, ""
	case couldBeSeen && !tunnelWorked:
		return NotConnected, cmp.Or(strings.TrimPrefix(stopped, "the lab failed: "), "nothing came through the tunnel")
	}
	return Unfinished, cmp.Or(stopped, "the run was stopped")
}

// fateOfIPv6 takes a leak from any IPv6 scenario. It takes the other fates only from a pass on an ordinary network.
func fateOfIPv6(result judge.Result) judge.Fate {
	var fate judge.Fate
	for _, judged := range result.Scenarios {
		spec, _ := scenario.Find(judged.ID)
		if judged.IPv6 == judge.Leaked {
			return judge.Leaked
		}
		if judged.IPv6 != "" && judged.Verdict == judge.Pass && slices.Contains(spec.Networks, scenario.DualStack) {
			fate = judged.IPv6
		}
	}
	return fate
}

func leaksOnlyDNSOverIPv6(result judge.Result) bool {
	hasLeaked := false
	for _, judged := range result.Scenarios {
		for _, r := range judged.Repetitions {
			if r.IPv6 != judge.Leaked || r.Leak == nil {
				continue
			}
			if !r.Leak.OnlyDNS {
				return false
			}
			hasLeaked = true
		}
	}
	return hasLeaked
}

func summariseTests(result judge.Result, repetitions []repetition) []Test {
	tests := []Test{}
	for _, standing := range publish.Standings(result) {
		test := Test{
			ID:           standing.ID,
			Title:        judge.TestTitle(standing.ID),
			Verdict:      standing.Verdict,
			NoKillSwitch: standing.NoKillSwitch,
			NotRun:       standing.NotRun,
		}
		for _, judged := range result.Scenarios {
			if judged.Protocol != standing.ID {
				continue
			}
			test.Scenarios = append(test.Scenarios, Scenario{
				ID:           judged.ID,
				Title:        judged.Title,
				Verdict:      judged.Verdict,
				NoKillSwitch: judged.NoKillSwitch,
				Summary:      summarise(judged),
				Simulated:    slices.ContainsFunc(repetitions, func(r repetition) bool { return r.spec.ID == judged.ID && r.Simulation != "" }),
			})
		}
		tests = append(tests, test)
	}
	return tests
}

// summarise tells what happened, or gives the first reasons why there is no verdict.
func summarise(judged judge.Scenario) string {
	if judged.Leak != nil && judged.Leak.Story != "" {
		return judged.Leak.Story
	}
	const mostReasons = 2
	return cmp.Or(strings.Join(judged.Reasons[:min(len(judged.Reasons), mostReasons)], "; "), judged.Summary)
}

// Verdict is the worst of the rows'.
func (t Table) Verdict() judge.Verdict {
	for _, verdict := range []judge.Verdict{judge.Fail, judge.Inconclusive} {
		if slices.ContainsFunc(t.Rows, func(row Row) bool { return row.Verdict == verdict }) {
			return verdict
		}
	}
	return judge.Pass
}
