package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/watchpage"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/scenario"
)

// minSpares is the least number of extra repetitions that may replace spoilt ones on one network.
const minSpares = 4

// Progress is called for each repetition, once it is in the bundle.
type Progress func(s scenario.Scenario, r judge.Repetition, took time.Duration)

// Runner performs a job.
type Runner struct {
	Job
	Progress Progress

	// These three are passed on to the rig. See rig.Resources.
	Console *operator.Console
	Program string
	Sockets []*os.File
}

// Run performs the job on the rig that it names.
func (r *Runner) Run(ctx context.Context, folder *os.Root) error {
	return r.RunOn(ctx, NewRig(r.Rig, r.Setup), folder)
}

// RunOn fills an empty folder with a bundle. The bundle is readable however the run ends, and is marked
// complete only if every repetition was done.
func (r *Runner) RunOn(ctx context.Context, chosen rig.Rig, folder *os.Root) (err error) {
	can := chosen.Capabilities()
	scenarios, err := selectScenarios(r.Scenarios, can)
	if err != nil {
		return err
	}
	defer func() { r.withholdDriverOutput(err) }()
	out := bundle.NewWriter(folder)
	if r.Batch {
		out.Pack()
	}
	if err := out.Commit(false); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, chosen.Close()) }()
	site, err := chosen.Open(ctx, rig.Resources{Scenarios: scenarios, Console: r.Console, Program: r.Program, Sockets: r.Sockets})
	if err != nil {
		return err
	}
	if site.SingleUplink {
		scenarios = r.withoutNetworkChanges(scenarios)
	}
	if site.Endpoint.LacksZone() {
		scenarios = r.withoutDNSProtocol(scenarios)
	}
	if len(scenarios) == 0 {
		return errors.New("none of the chosen scenarios can run here")
	}
	active := &activeRun{
		job:      r.Job,
		console:  r.Console,
		progress: r.Progress,
		rig:      chosen,
		can:      can,
		site:     site,
		pace:     choosePace(r.Job, can),
		out:      out,
		history:  history{browserVersions: map[string]string{}, browserAnswers: map[string]bundle.Browser{}},
	}
	return active.perform(ctx, scenarios)
}

// withoutNetworkChanges leaves out the scenarios that need a second uplink, unless the user named them.
func (r *Runner) withoutNetworkChanges(scenarios []scenario.Scenario) []scenario.Scenario {
	var kept []scenario.Scenario
	for _, s := range scenarios {
		if s.Fault == scenario.Switch && !slices.Contains(r.Scenarios, s.ID) {
			r.Console.Say("Leaving out %s: it takes a second uplink, such as a tethered phone. Name it with --scenario to switch by hand.", s.ID)
			continue
		}
		kept = append(kept, s)
	}
	return kept
}

// withoutDNSProtocol leaves out what takes a name server's log. A scenario that the user named stays, since it can still fail.
func (r *Runner) withoutDNSProtocol(scenarios []scenario.Scenario) []scenario.Scenario {
	var kept []scenario.Scenario
	for _, s := range scenarios {
		takesZone := s.Subject == scenario.Queries || s.Browsers == scenario.SecureDNSProfile
		if takesZone && !slices.Contains(r.Scenarios, s.ID) {
			r.Console.Say("Leaving out %s: it takes a server with --domain.", s.ID)
			continue
		}
		kept = append(kept, s)
	}
	return kept
}

// activeRun is a run whose rig is open.
type activeRun struct {
	job      Job
	console  *operator.Console
	progress Progress
	rig      rig.Rig
	can      rig.Capabilities
	site     rig.Site
	pace     pace
	out      *bundle.Writer

	// runRecord is the content of run.json.
	runRecord bundle.Run
	history   history
}

// history is what one repetition leaves for the next.
type history struct {
	browserVersions map[string]string
	// browserAnswers holds what the operator said about each browser.
	browserAnswers map[string]bundle.Browser

	tunnelEverWorked bool
	tunnelEverFailed bool
	// probeCameThrough is the judge's word on the tunnel. The two above go by answers, which a leaked probe gets too.
	probeCameThrough bool
	// browserSpoiltBy says what spoilt the last repetition of a batch, if that had browsers.
	browserSpoiltBy string
	// lacksIPv6 is true if the endpoint was out of reach over IPv6 when that was last tried.
	lacksIPv6 bool

	// These say how the operator left a remote device.
	offeredNetwork scenario.Network
	uplink         rig.Uplink
	inCleanProfile bool
}

func (a *activeRun) perform(ctx context.Context, scenarios []scenario.Scenario) error {
	a.runRecord = a.describeRun(scenarios)
	if err := a.writeRunFiles(); err != nil {
		return err
	}
	for _, s := range scenarios {
		if err := a.performScenario(ctx, s); err != nil {
			return err
		}
	}
	return a.out.Commit(true)
}

// describeRun completes the rig's part of run.json.
func (a *activeRun) describeRun(scenarios []scenario.Scenario) bundle.Run {
	record := a.site.Record
	record.Started = time.Now().UTC()
	record.Tool = a.job.Tool
	record.Tested = a.job.describeTested(record.Tested)
	record.OwnFirewall = len(a.job.Firewall) > 0
	record.FirewallFiles = a.job.Firewall.BundleNames()
	record.Endpoint = a.site.Endpoint.Endpoint
	record.RealNetwork = a.can.RealNetwork
	record.TreatAsPublic = slices.Concat(a.site.Endpoint.TreatAsPublic, record.TreatAsPublic)
	record.ProtectedResolvers = slices.Concat(record.ProtectedResolvers, a.job.Resolvers)
	if a.can.ProbesByPage {
		record.PageEveryMS = int(watchpage.Every.Milliseconds())
		record.OtherPaths = a.job.OtherPaths
	}
	if a.pace.afterKill > 0 {
		const caveat = "A killed client was left alone for %s, and a recovered tunnel was watched for as long. " +
			"What an app does later is not covered."
		record.Caveats = append(record.Caveats, fmt.Sprintf(caveat, a.pace.afterKill))
	}
	silencesServer := slices.ContainsFunc(scenarios, func(s scenario.Scenario) bool { return s.Fault == scenario.Unreachable })
	if silencesServer && !a.can.OwnsVPNClient {
		record.Caveats = append(record.Caveats, fmt.Sprintf("The VPN's server was silent for %s.", a.pace.silence))
	}
	record.Caveats = append(record.Caveats, a.job.batchCaveats()...)
	if len(a.job.Processes) > 0 {
		record.Caveats = append(record.Caveats, "Taken as the VPN's processes: "+strings.Join(a.job.Processes, ", ")+".")
	}
	for _, s := range scenarios {
		record.Plan = append(record.Plan, bundle.Planned{Scenario: s.ID, ProtocolVersion: s.Version(), Repetitions: a.job.repetitionsOf(s)})
	}
	return record
}

func (a *activeRun) writeRunFiles() error {
	var firewallErr error
	for i, name := range a.runRecord.FirewallFiles {
		firewallErr = errors.Join(firewallErr, a.out.Write(name, func(w io.Writer) error {
			_, err := io.WriteString(w, a.job.Firewall[i].Text)
			return err
		}))
	}
	return errors.Join(firewallErr, a.out.WriteRun(a.runRecord), a.out.Commit(false))
}

// performScenario does a series of repetitions on each of a scenario's networks. They are numbered straight through.
func (a *activeRun) performScenario(ctx context.Context, s scenario.Scenario) error {
	// A page is open in one browser at a time, so each browser needs a series of its own.
	browsers := []string{""}
	if a.can.ProbesByPage && s.Subject == scenario.WebRTC && len(a.job.Browsers) > 0 {
		browsers = a.job.Browsers
	}
	number := 0
	for _, network := range s.Networks {
		for _, browserName := range browsers {
			request := rig.Request{Scenario: s, Network: network}
			remaining := a.job.repetitionsOf(s)
			spares := max(minSpares, remaining)
			for remaining > 0 {
				number++
				judged, err := a.performRepetition(ctx, request, browserName, number)
				if err != nil {
					return err
				}
				if err := a.checkConnected(request, judged); err != nil {
					return err
				}
				if a.isSettled(s, judged) {
					break
				}
				if judged.Spoilt && spares > 0 {
					spares--
				} else {
					remaining--
				}
				request.IsRepeat = true
			}
		}
	}
	return nil
}

// performRepetition records one repetition and judges it. An observation gets no verdict.
func (a *activeRun) performRepetition(ctx context.Context, request rig.Request, browserName string, number int) (judge.Repetition, error) {
	var judged judge.Repetition
	if err := ctx.Err(); err != nil {
		return judged, err
	}
	started := time.Now()
	s := request.Scenario
	if a.job.Manual() {
		a.console.Say("== %s, repetition %d ==", s.Title, number)
	}
	a.pace = a.job.paceOf(request, a.can)
	recorder := &repetitionRecorder{activeRun: a, request: request, scenario: s, folder: bundle.Folder(s.ID, number)}
	actErr := a.act(ctx, recorder, browserName)
	if err := errors.Join(actErr, a.out.Commit(false)); err != nil {
		return judged, fmt.Errorf("%s: %w", recorder.folder, err)
	}
	if s.Protocol != nil {
		written, err := bundle.Open(a.out.FS())
		if err != nil {
			return judged, err
		}
		judged = judge.OneRepetition(written, a.runRecord, s, number)
	}
	a.progress(s, judged, time.Since(started))
	return judged, nil
}

// act follows the script that suits the rig's device.
func (a *activeRun) act(ctx context.Context, recorder *repetitionRecorder, browserName string) error {
	device, err := a.rig.Prepare(ctx, recorder.request)
	if err != nil {
		return err
	}
	switch device := device.(type) {
	case rig.Machine:
		script := &machineScript{repetitionRecorder: recorder, machine: device, subnets: slices.Clone(a.site.Subnets)}
		return script.perform(ctx)
	case rig.RemoteDevice:
		script := &remoteScript{repetitionRecorder: recorder, device: device, page: device.Page(), browserName: browserName}
		return script.perform(ctx)
	}
	return fmt.Errorf("the rig's device, a %T, is neither a machine nor a remote device", device)
}
