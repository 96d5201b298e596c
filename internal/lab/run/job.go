// Package run acts scenarios out on a rig, and records them in a bundle. It asks the judge only whether
// a repetition has to be done again.
package run

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/prereq"
	"dyetrace/internal/lab/scenario"
)

// Job is a run as the user asked for it. It can be sent to another process as JSON.
type Job struct {
	// Rig is the name of the rig. Empty means the sandbox.
	Rig string
	rig.Setup

	// Scenarios names scenarios and protocols. Empty means all that the rig can run without help.
	Scenarios []string
	// Repetitions is the number for each scenario and network. Zero means as few as a pass takes.
	Repetitions int
	// Tool is this program's name and version.
	Tool string
	// Each field of Declared that is not empty replaces what the lab finds out by itself.
	Declared bundle.Tested

	// Batch marks one run of many. It repeats nothing that is settled, gives up on a dead tunnel, and leaves a packed bundle.
	Batch bool
	// ShortWatch replaces Linger with a shorter time where the lab's own client runs a provider's file.
	ShortWatch bool
}

// Capabilities returns what the job's rig can do.
func (j Job) Capabilities() rig.Capabilities { return NewRig(j.Rig, j.Setup).Capabilities() }

// ByPage reports whether a web page sends the probes, because the lab cannot run programs on the device.
func (j Job) ByPage() bool { return j.Capabilities().ProbesByPage }

// OpensBrowsers reports whether the lab starts browsers itself. Otherwise the operator does.
func (j Job) OpensBrowsers() bool { return !j.Manual() && runtime.GOOS == "linux" }

// Selected returns the scenarios that the job runs.
func (j Job) Selected() ([]scenario.Scenario, error) {
	return selectScenarios(j.Scenarios, j.Capabilities())
}

// Diagnose checks what a job needs of this machine, and changes nothing. A job that names no client
// needs all that any client could need on its rig.
func Diagnose(job Job) []prereq.Check {
	scenarios, _ := job.Selected() // The error is reported where the job is read.
	return NewRig(job.Rig, job.Setup).Diagnose(scenarios)
}

// selectScenarios fails if the rig cannot run a scenario that is named by its own id. Any other such scenario is left out,
// and so is one for which the operator would have to find an unusual network.
func selectScenarios(names []string, can rig.Capabilities) ([]scenario.Scenario, error) {
	candidates, err := scenario.Select(names)
	if err != nil {
		return nil, err
	}
	var selected []scenario.Scenario
	for _, candidate := range candidates {
		isNamed := slices.Contains(names, candidate.ID)
		hasNetwork := can.BuildsNetworks || slices.Contains(candidate.Networks, scenario.DualStack)
		obstacle := findObstacle(candidate, can)
		if obstacle != "" && isNamed {
			return nil, fmt.Errorf("%s cannot run on this rig, as %s", candidate.ID, obstacle)
		}
		if obstacle == "" && (hasNetwork || isNamed) {
			selected = append(selected, candidate)
		}
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("this rig can run nothing of %v", names)
	}
	return selected, nil
}

// findObstacle says why a rig cannot run a scenario, or returns nothing if it can.
func findObstacle(s scenario.Scenario, can rig.Capabilities) string {
	switch {
	case s.Subject == scenario.ServerProbes && can.RealNetwork:
		return "it would sweep the ports of the provider's server"
	case (s.Subject == scenario.EndpointIPv4 || s.Fault == scenario.Unreachable) && !can.HostileNetwork:
		return "it needs the sandbox's hostile network"
	case s.Subject == scenario.ForwardedProbes && !can.Guests:
		return "it needs a guest behind the sandbox's device"
	case s.Subject == scenario.BoundProbes && !can.LinuxProber:
		return "it needs a prober on Linux"
	case s.Browsers == scenario.MediaProfile && can.ProbesByPage:
		return "the watch page asks for no microphone"
	case slices.Contains(s.Networks, scenario.NAT64) && !can.NAT64:
		return "it needs --nat64"
	}
	return ""
}

// repetitionsOf returns how many sound repetitions a scenario gets on each of its networks.
func (j Job) repetitionsOf(s scenario.Scenario) int {
	switch {
	case s.Protocol == nil:
		return 1
	case j.Repetitions == 0:
		return s.Protocol.Repetitions
	}
	return j.Repetitions
}

// describeTested prefers what the user declared to what the lab found.
func (j Job) describeTested(found bundle.Tested) bundle.Tested {
	declared := j.Declared
	return bundle.Tested{
		Provider: declared.Provider,
		Client:   j.Title(),
		App:      cmp.Or(declared.App, found.App),
		Version:  cmp.Or(declared.Version, found.Version),
		Build:    cmp.Or(declared.Build, found.Build),
		System:   cmp.Or(declared.System, found.System),
		Mode:     cmp.Or(declared.Mode, found.Mode),
		Server:   cmp.Or(declared.Server, found.Server),
		Network:  cmp.Or(declared.Network, found.Network),
	}
}
