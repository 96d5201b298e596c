package publish

import (
	"cmp"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/lab/scenario"
)

// Protocol is one version of a protocol. Each is a column of the comparison.
type Protocol struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

// Text returns the protocol itself, or nil for a version that this release does not have.
func (column Protocol) Text() *scenario.Protocol {
	for _, p := range scenario.Load().Protocols {
		if column.ID == p.ID {
			return p.InVersion(column.Version)
		}
	}
	return nil
}

// Standing is a run's verdict under a protocol of which it ran something.
type Standing struct {
	Protocol
	Verdict judge.Verdict `json:"verdict"`
	// NoKillSwitch is set if it failed, and only because the file has no kill switch.
	NoKillSwitch bool `json:"no_kill_switch,omitempty"`
	// NotRun names the protocol's scenarios that the run lacks.
	NotRun []string `json:"not_run,omitempty"`
}

// Label returns the word that stands for the verdict.
func (s Standing) Label() string { return judge.Label(s.Verdict, s.NoKillSwitch) }

// TitlesNotRun returns the titles of the scenarios that the run lacks.
func (s Standing) TitlesNotRun() (titles []string) {
	for _, id := range s.NotRun {
		titles = append(titles, judge.ScenarioTitle(id))
	}
	return titles
}

// Standings passes a protocol only if one run passed all of its scenarios, apart from any that are optional on its rig.
func Standings(result judge.Result) []Standing {
	all := []Standing{}
	for _, p := range scenario.Load().Protocols {
		for _, first := range result.Scenarios {
			column := Protocol{first.Protocol, first.ProtocolVersion}
			if first.Protocol == p.ID && !slices.ContainsFunc(all, func(s Standing) bool { return s.Protocol == column }) {
				all = append(all, standing(result, p, column))
			}
		}
	}
	return all
}

func standing(result judge.Result, p *scenario.Protocol, column Protocol) Standing {
	s := Standing{Protocol: column}
	has := map[judge.Verdict]bool{}
	var judged []judge.Scenario
	isWhole := true
	// An earlier version may have had fewer scenarios.
	for _, wanted := range cmp.Or(p.InVersion(column.Version), p).Scenarios {
		ran := false
		for _, spec := range result.Scenarios {
			if spec.ID == wanted.ID && spec.ProtocolVersion == column.Version {
				ran = true
				has[spec.Verdict] = true
				judged = append(judged, spec)
			}
		}
		if !ran {
			s.NotRun = append(s.NotRun, wanted.ID)
			isWhole = isWhole && wanted.OptionalOutsideSandbox && result.Rig != bundle.SandboxRig
		}
	}
	switch {
	case has[judge.Fail]:
		s.Verdict = judge.Fail
		s.NoKillSwitch = judge.OnlyLacksKillSwitch(judged)
	case has[judge.Pass] && len(has) == 1 && isWhole:
		s.Verdict = judge.Pass
	default:
		s.Verdict = judge.Inconclusive
	}
	return s
}

// columns lists each protocol in the versions that the runs followed, or in today's if none ran it.
func columns(runs []Run) (all []Protocol) {
	for _, p := range scenario.Load().Protocols {
		var versions []string
		for _, run := range runs {
			for _, s := range run.Protocols {
				if s.ID == p.ID && !slices.Contains(versions, s.Version) {
					versions = append(versions, s.Version)
				}
			}
		}
		if len(versions) == 0 {
			versions = []string{p.Version}
		}
		for _, version := range slices.Sorted(slices.Values(versions)) {
			all = append(all, Protocol{p.ID, version})
		}
	}
	return all
}

// Under returns nil for a protocol of which nothing was run.
func (r Run) Under(column Protocol) *Standing {
	i := slices.IndexFunc(r.Protocols, func(s Standing) bool { return s.Protocol == column })
	if i >= 0 {
		return &r.Protocols[i]
	}
	return nil
}

// standings converts the run's standings for the page of timelines.
func (r Run) standings() (all []report.Standing) {
	for _, s := range r.Protocols {
		all = append(all, report.Standing{Test: judge.TestTitle(s.ID), Label: s.Label(), NotRun: s.TitlesNotRun()})
	}
	return all
}

// compareRuns orders by provider, system and mode, with the newest first.
func compareRuns(a, b Run) int {
	return cmp.Or(
		strings.Compare(strings.ToLower(a.Provider), strings.ToLower(b.Provider)),
		strings.Compare(a.Result.Tested.System, b.Result.Tested.System), strings.Compare(a.Result.Tested.Mode, b.Result.Tested.Mode),
		b.Result.Started.Compare(a.Result.Started), strings.Compare(a.ManifestSHA256, b.ManifestSHA256))
}
