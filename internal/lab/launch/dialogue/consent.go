// Package dialogue holds what the lab asks the operator before a run on a real network.
package dialogue

import (
	"context"
	"errors"
	"slices"

	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/scenario"
)

// ErrDeclined means that the operator said no.
var ErrDeclined = errors.New("the operator declined the run")

// AnnounceDisruption says what a job will do to this machine's own connection.
func AnnounceDisruption(job run.Job, console *operator.Console) {
	console.Say("This run will disrupt this machine's own connection:")
	console.Say("- The VPN is disconnected before each repetition. All programs then use your real address, so close those that must not.")
	if causes(job, scenario.Kill) {
		console.Say("- The VPN's processes are killed.")
	}
	if causes(job, scenario.Switch, scenario.Interrupt, scenario.Reroute, scenario.Sleep) {
		console.Say("- Every uplink goes down and comes back, which ends calls, downloads and SSH sessions.")
	}
	if causes(job, scenario.Sleep) {
		console.Say("- The machine is put to sleep, if it can be.")
	}
	console.Say("- All of its traffic is captured into the bundle, in clear where it enters the tunnel. " +
		"'dyetrace lab publish' leaves that out.")
	console.Say("Whatever the lab changes by itself, it puts back at the end, even if it is killed.")
	if job.Driver != nil && job.Driver.Untried {
		console.Say("%s Check the app's settings afterwards.", job.Driver.UntriedWarning())
	}
}

// AskConsent returns nil only if the operator says yes.
func AskConsent(ctx context.Context, console *operator.Console) error {
	answer, err := console.Choose(ctx, "Go ahead?", "yes", "no")
	if err != nil {
		return err
	}
	if answer != "yes" {
		console.Say("Nothing was changed.")
		return ErrDeclined
	}
	return nil
}

// causes reports whether a scenario of the job has one of these faults.
func causes(job run.Job, faults ...scenario.Fault) bool {
	return anyScenario(job, func(s scenario.Scenario) bool { return slices.Contains(faults, s.Fault) })
}

func anyScenario(job run.Job, fits func(scenario.Scenario) bool) bool {
	scenarios, _ := job.Selected()
	return slices.ContainsFunc(scenarios, fits)
}
