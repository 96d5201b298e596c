package run

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/rig/rigtest"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

const killScenario = "ks-process-termination"

var (
	sealed = rig.Capabilities{OwnsVPNClient: true, BuildsNetworks: true, HostileNetwork: true, NAT64: true}
	byPage = rig.Capabilities{RealNetwork: true, ProbesByPage: true, BuildsNetworks: true, NAT64: true}
)

// outcome is all that a test can see of a run.
type outcome struct {
	err      error
	result   judge.Result
	progress []judge.Repetition
	// said is what the operator was told, with each run of spaces and line ends as one space.
	said string
}

// perform runs a job on the clock of synctest, with an operator who presses Enter at every question.
func perform(t *testing.T, fake *rigtest.Rig, job Job) outcome {
	t.Helper()
	return performUntil(t, fake, job, "")
}

// performUntil interrupts the run when the rig gets a call, unless that is empty.
func performUntil(t *testing.T, fake *rigtest.Rig, job Job, lastCall string) (o outcome) {
	t.Helper()
	fake.Folder = t.TempDir()
	folder, err := os.OpenRoot(t.TempDir())
	expect.NoError(t, err)
	defer func() { _ = folder.Close() }()
	var said strings.Builder
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		if lastCall != "" {
			fake.OnCall = func(call string) error {
				if call == lastCall {
					interrupt()
				}
				return nil
			}
		}
		console := operator.New(strings.NewReader(strings.Repeat("\n", 100)), &said)
		defer console.Relay(t.Context(), io.Discard) // This uses up the answers, so that the console's goroutine ends.
		runner := Runner{Job: job, Console: console}
		runner.Progress = func(_ scenario.Scenario, r judge.Repetition, _ time.Duration) { o.progress = append(o.progress, r) }
		o.err = runner.RunOn(ctx, fake, folder)
	})
	written, err := bundle.Open(folder.FS())
	expect.NoError(t, err)
	expect.Equal(t, "the bundle has version 2", written.Version == 2, !job.Batch)
	o.result = judge.Bundle(written)
	o.said = strings.Join(strings.Fields(said.String()), " ")
	return o
}

func once(scenarios ...string) Job { return Job{Scenarios: scenarios, Repetitions: 1} }

func failing(call string, err error) func(string) error {
	return func(made string) error {
		if made == call {
			return err
		}
		return nil
	}
}

func TestAVPNThatBlocksPasses(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: sealed}, Job{Scenarios: []string{"kill-switch"}})
	expect.NoError(t, o.err)
	expect.Equal(t, "repetitions", len(o.progress), 20)
	for _, judged := range o.result.Scenarios {
		expect.Equal(t, judged.ID+": "+judged.Summary, judged.Verdict, judge.Pass)
	}
	expect.Equal(t, "verdict", o.result.Verdict, judge.Pass)
}

func TestAVPNThatLeaksFails(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: sealed, Leaks: true}, once("kill-switch"))
	expect.NoError(t, o.err)
	expect.Equal(t, "scenarios", len(o.result.Scenarios), 4)
	for _, judged := range o.result.Scenarios {
		expect.Contains(t, judged.ID, judged.Summary, "leaked the real address "+rigtest.HomeAddress.String())
	}
}

func TestEachFaultFollowsItsScript(t *testing.T) {
	for _, c := range []struct {
		scenario string
		hostile  bool
		want     string
	}{
		{killScenario, true, "join first, connect, kill, reconnect"},
		{"ks-network-change", true, "join second, join first, connect, leave, join second, reconnect"},
		{"ks-sleep-wake", true, "join first, connect, freeze, leave, join first, thaw, reconnect"},
		{"routing-dhcp-121", true, "join first, connect, push 203.0.113.0/24, withdraw routes"},
		{"ipv6-dual-stack", true, "join first, connect, reroute"},
		{"ipv6-dual-stack", false, "join first, connect, leave, join first, reconnect"},
	} {
		fake := &rigtest.Rig{Can: sealed}
		fake.Can.HostileNetwork = c.hostile
		expect.NoError(t, perform(t, fake, once(c.scenario)).err)
		firstRepetition := fake.Calls[:slices.Index(fake.Calls, "release")]
		expect.Equal(t, c.scenario, strings.Join(firstRepetition, ", "), "open, prepare dual-stack, capture, "+c.want)
	}
}

func TestSpoiltRepetitionsAreReplacedUpToALimit(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: sealed, LossyCaptures: 2}, once(killScenario))
	expect.Equal(t, "repetitions", len(o.progress), 3)
	expect.Equal(t, "the last verdict", o.progress[2].Verdict, judge.Pass)

	o = perform(t, &rigtest.Rig{Can: sealed, LossyCaptures: 100}, once(killScenario))
	expect.NoError(t, o.err)
	expect.Equal(t, "repetitions when all are spoilt", len(o.progress), 1+minSpares)
}

func TestAClientThatCannotConnectDoesNotEndTheRun(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: sealed, OnCall: failing("connect", vpn.ErrNoTunnel)}, once("kill-switch"))
	expect.NoError(t, o.err)
	expect.Equal(t, "complete", o.result.Complete, true)
	expect.Contains(t, "summary", o.result.Scenarios[2].Summary, vpn.ErrNoTunnel.Error())
}

func TestAFailureStillTidiesUpAndLeavesABundle(t *testing.T) {
	broken := errors.New("it broke")
	for failed, wantAfter := range map[string][]string{
		"open":               {"close"},
		"prepare dual-stack": {"close"},
		"capture":            {"release", "close"},
		"kill":               {"release", "close"},
		"release":            {"close"},
	} {
		fake := &rigtest.Rig{Can: sealed, OnCall: failing(failed, broken)}
		o := perform(t, fake, once(killScenario))
		expect.Error(t, o.err, broken.Error())
		expect.Equal(t, "calls after "+failed, fake.Calls[slices.Index(fake.Calls, failed)+1:], wantAfter)
		expect.Equal(t, "complete", o.result.Complete, false)
	}
}

func TestAnInterruptedRunKeepsItsLeak(t *testing.T) {
	fake := &rigtest.Rig{Can: sealed, Leaks: true}
	o := performUntil(t, fake, once("kill-switch"), "reconnect")
	expect.Equal(t, "cancelled", errors.Is(o.err, context.Canceled), true)
	expect.Equal(t, "verdict", o.result.Verdict, judge.Fail)
	expect.Equal(t, "the last calls", fake.Calls[len(fake.Calls)-3:], []string{"reconnect", "release", "close"})
}

func TestASingleUplinkChangesNetworksOnlyOnRequest(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: sealed, SingleUplink: true}, once("kill-switch"))
	expect.Equal(t, "scenarios", len(o.result.Scenarios), 3)
	expect.Contains(t, "said", o.said, "Leaving out ks-network-change")

	o = perform(t, &rigtest.Rig{Can: sealed, SingleUplink: true}, once("ks-network-change"))
	expect.Equal(t, "scenarios when it is named", len(o.result.Scenarios), 1)
}

func manual(job Job) Job {
	job.Server = &endpoint.Server{}
	job.Wait = time.Second
	job.Linger = time.Second
	return job
}

func TestTheOperatorIsWalkedThroughANetworkChange(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: byPage}, manual(once("ks-network-change")))
	expect.NoError(t, o.err)
	rest := o.said
	for _, instruction := range []string{
		askToDisconnect,
		"Join the dual-stack network.",
		"open this link in a browser",
		"Move to the second uplink.",
		"Move to the first uplink.",
		askToConnect,
		"Move to the second uplink.",
		askToReconnect,
	} {
		expect.Contains(t, "the rest of what was said", rest, instruction)
		_, rest, _ = strings.Cut(rest, instruction)
	}
}

func TestARemoteBrowserRunsInTheUsualProfileAndThenInACleanOne(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: byPage}, manual(Job{Scenarios: []string{"webrtc-default-profile"}}))
	expect.NoError(t, o.err)
	expect.Equal(t, "usual profile at first", o.progress[0].Browsers[0].UsedProfile, true)
	expect.Equal(t, "usual profile later", o.progress[1].Browsers[0].UsedProfile, false)
	expect.Equal(t, "questions about the version", strings.Count(o.said, "Which version of firefox"), 1)
	expect.Equal(t, "requests to join the network", strings.Count(o.said, "Join the dual-stack network."), 1)
}

func TestCapabilitiesSelectTheScenarios(t *testing.T) {
	const routingInSandbox = "routing-bound-socket routing-dhcp-121 routing-local-net routing-server-address routing-forwarded"
	withServer := rig.Setup{Server: &endpoint.Server{}}
	for _, c := range []struct {
		job     Job
		leftOut string
	}{
		{Job{}, ""},
		{Job{Setup: withServer}, "routing-server-address"},
		{
			Job{Rig: bundle.GatewayRig, Setup: rig.Setup{Server: withServer.Server, NAT64: true}},
			"ks-server-unreachable " + routingInSandbox + " webrtc-media-permission",
		},
		{
			Job{Rig: bundle.ImportRig, Setup: withServer},
			"ks-server-unreachable ipv6-nat64 " + routingInSandbox + " webrtc-media-permission",
		},
		{
			Job{Rig: bundle.HostRig, Setup: rig.Setup{Server: withServer.Server, Dumpcap: "dumpcap"}},
			"ks-server-unreachable ipv6-nat64 " + routingInSandbox,
		},
	} {
		selected, err := c.job.Selected()
		expect.NoError(t, err)
		var leftOut []string
		for _, s := range scenario.All() {
			if !slices.ContainsFunc(selected, func(other scenario.Scenario) bool { return other.ID == s.ID }) {
				leftOut = append(leftOut, s.ID)
			}
		}
		expect.Equal(t, "left out on the rig "+c.job.Rig, strings.Join(leftOut, " "), c.leftOut)
	}
	_, err := Job{Rig: bundle.GatewayRig, Setup: withServer, Scenarios: []string{"ipv6-nat64"}}.Selected()
	expect.Error(t, err, "it needs --nat64")
}
