package run

import (
	"errors"
	"io"
	"testing"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/rigtest"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/lab/vpn/vpnconf"
)

var killInBatch = Job{Scenarios: []string{killScenario}, Batch: true}

func TestABatchStopsAtALeakAndNotBeforeAPass(t *testing.T) {
	leaky := perform(t, &rigtest.Rig{Can: sealed, Leaks: true}, killInBatch)
	expect.Equal(t, "repetitions of a leak", len(leaky.progress), 1)
	expect.Equal(t, "verdict", leaky.result.Verdict, judge.Fail)
	expect.Contains(t, "the file that shows the leak", leaky.result.Scenarios[0].Leak.File, ".pcapng.gz")
	expect.Equal(t, "complete", leaky.result.Complete, true)

	sound := perform(t, &rigtest.Rig{Can: sealed, LossyCaptures: 1}, killInBatch)
	expect.Equal(t, "repetitions of a pass, one of them spoilt", len(sound.progress), 6)
	expect.Equal(t, "verdict", sound.result.Verdict, judge.Pass)
}

func TestABatchGivesUpOnABrowserOnlyIfItIsSpoiltTwiceAlike(t *testing.T) {
	webRTC, _ := scenario.Find("webrtc-default-profile")
	kill, _ := scenario.Find(killScenario)
	active := activeRun{job: killInBatch}
	settles := func(s scenario.Scenario, reason string) bool {
		judged := judge.Repetition{Verdict: judge.Inconclusive, Spoilt: true, Findings: judge.Findings{Reasons: []string{reason}}}
		return active.isSettled(s, judged)
	}
	got := []bool{settles(kill, "a"), settles(kill, "a"), settles(webRTC, "a"), settles(webRTC, "b"), settles(webRTC, "b")}
	expect.Equal(t, "settled", got, []bool{false, false, false, false, true})
}

func TestABatchGivesUpOnATunnelThatNeverWorked(t *testing.T) {
	o := perform(t, &rigtest.Rig{Can: sealed, OnCall: failing("connect", vpn.ErrNoTunnel)}, killInBatch)
	expect.Equal(t, "it gave up", errors.Is(o.err, errNeverConnected), true)
	expect.Equal(t, "repetitions", len(o.progress), 1)
	expect.Equal(t, "verdict", o.result.Verdict, judge.Inconclusive)
}

func TestABatchWithholdsWhatADriverPrinted(t *testing.T) {
	failed := &driver.CommandError{Name: "connect", Cause: errors.New("exit status 1"), Output: "account 1234 has expired"}
	perform(t, &rigtest.Rig{Can: sealed, OnCall: failing("connect", failed)}, once(killScenario))
	expect.Contains(t, "output of a single run", failed.Output, "1234")
	perform(t, &rigtest.Rig{Can: sealed, OnCall: failing("connect", failed)}, killInBatch)
	expect.Lacks(t, "output in a batch", failed.Output, "1234")
}

func TestTheWatchIsShortOnlyWhereNothingCanActLater(t *testing.T) {
	plain := &vpnconf.WireGuard{}
	hooked := &vpnconf.WireGuard{File: vpnconf.File{Hooks: []vpnconf.Hook{{Key: vpnconf.PostUp}}}}
	kill, _ := scenario.Find(killScenario)
	for name, c := range map[string]struct {
		setup    rig.Setup
		isRepeat bool
		want     time.Duration
	}{
		"a plain file":           {rig.Setup{WireGuard: plain}, false, time.Second},
		"hooks that are skipped": {rig.Setup{WireGuard: hooked}, false, time.Second},
		"hooks, at first":        {rig.Setup{WireGuard: hooked, RunHooks: true}, false, time.Minute},
		"hooks, in a repeat":     {rig.Setup{WireGuard: hooked, RunHooks: true}, true, time.Second},
		"an app":                 {rig.Setup{Driver: &driver.Driver{}}, true, time.Minute},
	} {
		c.setup.Linger = time.Minute
		job := Job{Setup: c.setup, ShortWatch: true}
		chosen := job.paceOf(rig.Request{Scenario: kill, IsRepeat: c.isRepeat}, rig.Capabilities{RealNetwork: true})
		expect.Equal(t, name, chosen.afterRecovery, c.want)
	}
}

func TestAProbeThatLooksLikeCiphertextIsNotTrimmed(t *testing.T) {
	const wireGuardData = "\x04\x00\x00\x00"
	for payload, want := range map[string]int{
		wireGuardData + "any ciphertext":          1,
		wireGuardData + "probetoken-0100000001":   0,
		wireGuardData + "controltoken-0100000001": 0,
		"any other payload":                       0,
	} {
		recorder := repetitionRecorder{activeRun: &activeRun{job: killInBatch}}
		recorder.record.ProbeToken = "probetoken"
		recorder.record.ControlToken = "controltoken"
		writer, err := capture.NewWriter(recorder.trimCapture("wifi", discardedFile{io.Discard}), "wifi")
		expect.NoError(t, err)
		expect.NoError(t, errors.Join(writer.WriteFrame(capture.Frame{IP: capture.Marker(payload)}), writer.Close(0)))
		expect.Equal(t, payload, recorder.trimmedOn("wifi"), want)
	}
}
