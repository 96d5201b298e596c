package compare

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/rigtest"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

// session is one use of a comparison's folder. Its fake VPNs behave as their names say: "sound", "leaky" or "dead".
type session struct {
	// interruptIn names the VPN during whose first fault the user presses Ctrl-C.
	interruptIn string

	ran     []string
	remarks strings.Builder
	table   Table
}

func fakeEntries(t *testing.T, scenarioID string, names ...string) (entries []Entry) {
	for _, name := range names {
		entry, err := NewEntry(name, run.Job{Setup: rig.Setup{Client: name}, Scenarios: []string{scenarioID}, Batch: true})
		expect.NoError(t, err)
		entries = append(entries, entry)
	}
	return entries
}

func judgeDir(dir string) (judge.Result, error) {
	b, err := bundle.Open(os.DirFS(dir))
	if err != nil {
		return judge.Result{}, err
	}
	return judge.Bundle(b), nil
}

func (s *session) compare(t *testing.T, dir string, entries []Entry) *session {
	t.Helper()
	folder, err := OpenFolder(dir)
	expect.NoError(t, err)
	defer folder.Close()
	scratch := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		runner := Runner{Folder: folder, Judge: judgeDir, Remarks: &s.remarks}
		runner.Record = func(ctx context.Context, job run.Job, dir string) error {
			s.ran = append(s.ran, job.Client)
			fake := &rigtest.Rig{Can: rig.Capabilities{OwnsVPNClient: true}, Folder: scratch, Leaks: job.Client != "sound"}
			fake.OnCall = func(call string) error {
				if call == "connect" && job.Client == "dead" {
					return vpn.ErrNoTunnel
				}
				if call == "reconnect" && job.Client == s.interruptIn {
					interrupt()
				}
				return nil
			}
			root, err := os.OpenRoot(dir)
			expect.NoError(t, err)
			single := run.Runner{Job: job, Progress: func(scenario.Scenario, judge.Repetition, time.Duration) {}}
			_ = single.RunOn(ctx, fake, root) // The bundle says how it ended.
			return root.Close()
		}
		expect.NoError(t, runner.Run(ctx, folder.Pending(entries)))
		s.table = runner.Table(entries)
	})
	expect.NoError(t, folder.Save(s.table))
	return s
}

func (s *session) states() (states []State) {
	for _, row := range s.table.Rows {
		states = append(states, row.State)
	}
	return states
}

const networkChange = "ks-network-change"

func TestAProviderThatCannotConnectEndsOnlyItsOwnRun(t *testing.T) {
	dir := t.TempDir()
	entries := fakeEntries(t, networkChange, "dead", "leaky")
	first := new(session).compare(t, dir, entries)
	expect.Equal(t, "states", first.states(), []State{NotConnected, Done})
	expect.Contains(t, "problem", first.table.Rows[0].Problem, vpn.ErrNoTunnel.Error())
	expect.Contains(t, "progress", first.remarks.String(), "1 of 2: dead, less than a minute left", "2 of 2: leaky")
	expect.Equal(t, "what is tried again", new(session).compare(t, dir, entries).ran, []string{"dead"})
}

func TestAnInterruptedComparisonGoesOnAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	entries := fakeEntries(t, networkChange, "first", "second", "third")
	stopped := (&session{interruptIn: "second"}).compare(t, dir, entries)
	expect.Equal(t, "states", stopped.states(), []State{Done, Unfinished, NotRun})

	resumed := new(session).compare(t, dir, entries)
	expect.Equal(t, "what ran", resumed.ran, []string{"second", "third"})
	expect.Equal(t, "states", resumed.states(), []State{Done, Done, Done})
	kept, err := judgeDir(filepath.Join(dir, EarlierFolder, "second-1"))
	expect.NoError(t, err)
	expect.Equal(t, "the interrupted run's verdict", kept.Verdict, judge.Fail)
	expect.Equal(t, "what runs a third time", new(session).compare(t, dir, entries).ran, nil)
}

func TestABundleOfOtherSettingsIsNeitherDoneNorShown(t *testing.T) {
	dir := t.TempDir()
	new(session).compare(t, dir, fakeEntries(t, networkChange, "first", "second"))
	changed := (&session{interruptIn: "first"}).compare(t, dir, fakeEntries(t, "ks-sleep-wake", "first", "second"))
	expect.Equal(t, "states", changed.states(), []State{Unfinished, NotRun})
}

func TestADamagedBundleIsNotDone(t *testing.T) {
	dir := t.TempDir()
	entries := fakeEntries(t, networkChange, "first", "second")
	new(session).compare(t, dir, entries)
	expect.NoError(t, os.Remove(filepath.Join(dir, BundlesFolder, "second", networkChange, "01", bundle.SnapshotsFile)))
	expect.Equal(t, "what ran", new(session).compare(t, dir, entries).ran, []string{"second"})
}

func TestAMachineThatCannotStartARunEndsTheComparison(t *testing.T) {
	folder, err := OpenFolder(t.TempDir())
	expect.NoError(t, err)
	defer folder.Close()
	tries := 0
	runner := Runner{Folder: folder, Remarks: io.Discard, Record: func(context.Context, run.Job, string) error {
		tries++
		return errors.New("no namespaces")
	}}
	expect.Error(t, runner.Run(t.Context(), fakeEntries(t, networkChange, "first", "second")), "no namespaces")
	expect.Equal(t, "tries", tries, 1)
}

func TestOnlyAComparisonsFolderIsTaken(t *testing.T) {
	const start = `{"format": "dyetrace-lab-comparison-state", "version": `
	for _, c := range []struct{ file, content, want string }{
		{"notes.txt", "mine", "holds no comparison"},
		{stateFile, `{"name": "another program's"}`, "is not a comparison's"},
		{stateFile, start + `1, "finger`, "is damaged"},
		{stateFile, start + `2, "fingerprints": []}`, "has version 2, and this release reads up to version 1"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, c.file)
		expect.NoError(t, os.WriteFile(path, []byte(c.content), 0o600))
		_, err := OpenFolder(dir)
		expect.Error(t, err, c.want)
		after, err := os.ReadFile(path)
		expect.NoError(t, err)
		expect.Equal(t, "the file", string(after), c.content)
	}
}

func TestTwoComparisonsCannotShareAFolder(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux runs comparisons")
	}
	dir := t.TempDir()
	first, err := OpenFolder(dir)
	expect.NoError(t, err)
	defer first.Close()
	_, err = OpenFolder(dir)
	expect.Error(t, err, "another comparison is running")
}

func TestTheTimeLeftFollowsThePaceSoFar(t *testing.T) {
	expect.Equal(t, "at the start", describeTimeLeft(estimate{}.correct(10*time.Minute)), "about 10 minutes left")
	halfAsFast := estimate{}.plus(30*time.Minute, time.Hour)
	expect.Equal(t, "at half the pace", describeTimeLeft(halfAsFast.correct(10*time.Minute)), "about 20 minutes left")

	job := run.Job{Scenarios: []string{"kill-switch"}}
	_, whole := expectedSplit(job, 0)
	done, left := expectedSplit(job, 2)
	expect.Equal(t, "the parts add up", done+left, whole)
	expect.Equal(t, "both parts count", done > 0 && left > 0, true)
}
