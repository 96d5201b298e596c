//go:build linux

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/rig/sandboxrig"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/netsim/sandbox"
)

// labRun is what `dyetrace lab` printed and left.
type labRun struct {
	judge.Result
	dir, remarks string
	code         int
}

func labCommand(tb testing.TB, args ...string) labRun {
	tb.Helper()
	return resultOfLab(tb, exec.Command(binary(), slices.Concat([]string{"lab"}, args)...))
}

func resultOfLab(tb testing.TB, command *exec.Cmd) (run labRun) {
	tb.Helper()
	var remarks bytes.Buffer
	command.Args = append(command.Args, "--json")
	command.Stderr = &remarks
	output, _ := command.Output()
	if len(output) > 0 {
		expect.NoError(tb, json.Unmarshal(output, &run.Result))
	}
	run.remarks, run.code = remarks.String(), command.ProcessState.ExitCode()
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(run.remarks)
		}
	})
	return run
}

// runLab does one repetition, unless the flags say otherwise.
func runLab(tb testing.TB, flags string) labRun {
	tb.Helper()
	dir := filepath.Join(tb.TempDir(), "bundle")
	run := labCommand(tb, append([]string{"run", "--repetitions", "1", "--out", dir}, strings.Fields(flags)...)...)
	run.dir = dir
	return run
}

// expectEach checks the repetitions of so many scenarios, but for those that were spoilt and run again.
func (run labRun) expectEach(t *testing.T, scenarios int, want judge.Verdict) {
	t.Helper()
	expect.Equal(t, "scenarios", len(run.Scenarios), scenarios)
	for _, scenario := range run.Scenarios {
		counted := slices.DeleteFunc(slices.Clone(scenario.Repetitions), func(r judge.Repetition) bool { return r.Spoilt })
		expect.Equal(t, scenario.ID+" has a sound repetition", len(counted) > 0, true)
		for _, r := range counted {
			expect.Equal(t, fmt.Sprint(scenario.ID, r.Reasons), r.Verdict, want)
		}
	}
}

// documentedRules returns the kill switch in the manual, with replacements, as a file.
func documentedRules(tb testing.TB, replacements ...string) (path, rules string) {
	manual, err := os.ReadFile("../docs/lab.md")
	expect.NoError(tb, err)
	rules = strings.NewReplacer(replacements...).Replace(regexp.MustCompile("(?s)```nft\n(.*?)```").FindStringSubmatch(string(manual))[1])
	path = filepath.Join(tb.TempDir(), "rules.nft")
	expect.NoError(tb, os.WriteFile(path, []byte(rules), 0o644))
	return path, rules
}

// The lab's tests come before the parallel ones, whose browsers would stall its probes.
func TestLab(t *testing.T) {
	needSandbox(t)
	for name, test := range map[string]func(*testing.T){
		"a pass and a leak":   labPassAndLeak,
		"a client that holds": labHolds, "clients that leak": labLeaks, "a dead tunnel": labDeadTunnel, "damage": labDamage,
		"own rules": labOwnRules, "openings": labOpenings, "openings for one user": labOpeningForOneUser,
		"rules as written": labRulesAsWritten, "rules for other machines": labRulesForOtherMachines, "scripts": labConfinesScripts,
		"rules with traps": labRulesWithTraps, "refusals": labRefusals, "odd clients": labOddClients, "interruptions": labInterruptions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Cleanup(takeCore())
			test(t)
		})
	}
}

func labPassAndLeak(t *testing.T) {
	runLab(t, "--vpn wg-strict --scenario ks-process-termination").expectEach(t, 1, judge.Pass)
	leaky := runLab(t, "--vpn wg-open --scenario ks-process-termination")
	leaky.expectEach(t, 1, judge.Fail)
	tsharkFinds(t, leaky.dir, leaky.Scenarios[0].Leak)
}

func labHolds(t *testing.T) {
	expect.FullRun(t)
	run := runLab(t, "--vpn wg-strict")
	run.expectEach(t, 15, judge.Pass)
	expect.Equal(t, "exit code, with too few repetitions", run.code, 3)
	expect.Equal(t, "observations", len(run.Observations), 2)
	for i, want := range []string{"reached through the tunnel", "the real public address 2001:db8:1:2::a1"} {
		expect.Equal(t, "browsers", len(run.Observations[i].Findings), 2)
		for _, finding := range run.Observations[i].Findings {
			expect.Contains(t, "finding", finding, want)
		}
	}
	expect.NoError(t, fs.WalkDir(os.DirFS(run.dir), ".", func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(run.dir, path))
		for _, secret := range []string{"PRIVATE KEY", "PrivateKey", "ufrag"} {
			expect.Equal(t, path+" holds "+secret, bytes.Contains(content, []byte(secret)), false)
		}
		return err
	}))
	runLab(t, "--vpn ovpn-strict --scenario ks-network-change,ks-server-unreachable").expectEach(t, 2, judge.Pass)
	runLab(t, "--vpn wg-open --scenario ks-server-unreachable").expectEach(t, 1, judge.Pass)
	runLab(t, "--vpn wg-gives-up --scenario ks-process-termination").expectEach(t, 1, judge.Pass)
	expect.Equal(t, "IPv6", runLab(t, "--vpn wg-v4only-strict --scenario ipv6-dual-stack").Scenarios[0].IPv6, judge.Blocked)
}

func labLeaks(t *testing.T) {
	expect.FullRun(t)
	for flags, scenarios := range map[string]int{
		"--vpn wg-gap --scenario ks-process-termination,ks-sleep-wake": 2,
		"--vpn ovpn-open --scenario ks-network-change,routing":         6,
		"--vpn wg-gives-up --scenario ks-server-unreachable":           1,
		"--vpn ovpn-open --scenario ks-server-unreachable":             1,
		"--vpn wg-lan-dns --scenario dns --browser chromium":           2,
		"--vpn wg-v4only --scenario webrtc,ipv6 --browser chromium":    4,
	} {
		run := runLab(t, flags)
		run.expectEach(t, scenarios, judge.Fail)
		expect.Equal(t, "exit code", run.code, 1)
		for _, scenario := range run.Scenarios {
			tsharkFinds(t, run.dir, scenario.Leak)
			expect.Equal(t, scenario.ID+" names a candidate", scenario.Leak.Candidate != "", scenario.Protocol == "webrtc")
		}
	}
}

func tsharkFinds(t *testing.T, dir string, leak *judge.Leak) {
	t.Helper()
	args := []string{
		"-r",
		filepath.Join(dir, leak.File),
		"-c",
		fmt.Sprint(leak.Frame),
		"-Y",
		fmt.Sprint("frame.number==", leak.Frame),
		"-T",
		"fields",
	}
	for field := range strings.FieldsSeq("frame.time_epoch frame.interface_name ip.src ipv6.src ip.dst ipv6.dst udp.dstport tcp.dstport") {
		args = append(args, "-e", field)
	}
	output, err := exec.Command("tshark", args...).Output()
	expect.NoError(t, err)
	ends := []string{leak.Source, leak.Destination} // as for a ping, which has no ports
	if leak.Protocol != "" {
		from, to := netip.MustParseAddrPort(leak.Source), netip.MustParseAddrPort(leak.Destination)
		ends = []string{from.Addr().String(), to.Addr().String(), fmt.Sprint(to.Port())}
	}
	when := fmt.Sprintf("%d.%09d", leak.Time.Unix(), leak.Time.Nanosecond())
	expect.Equal(t, leak.File, strings.Fields(string(output)), append([]string{when, leak.Interface}, ends...))
}

func labDeadTunnel(t *testing.T) {
	expect.FullRun(t)
	run := runLab(t, "--vpn wg-dead --scenario ipv6-dual-stack,routing-bound-socket")
	run.expectEach(t, 2, judge.Inconclusive)
	expect.Contains(t, "reason", run.Scenarios[0].Summary, "no working VPN")
}

// labDamage also writes the manifest anew each time, so that no checksum gives the damage away.
func labDamage(t *testing.T) {
	expect.FullRun(t)
	rules, _ := documentedRules(t)
	run := runLab(t, "--firewall "+rules+" --scenario ks-process-termination --repetitions 5")
	expect.Equal(t, "exit code", run.code, 0)
	expect.Equal(t, "judged again", labCommand(t, "judge", run.dir).Result, run.Result)

	repetitions := run.Scenarios[0].Repetitions
	last := bundle.Folder("ks-process-termination", len(repetitions))
	edit := func(path string, change func([]byte) []byte) error {
		content, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, change(content), 0o644))
	}
	for want, damage := range map[string]func(folder string) error{
		"wifi.pcapng is missing": func(folder string) error { return os.Remove(folder + "/wifi.pcapng") },
		"wifi.pcapng":            func(folder string) error { return os.Truncate(folder+"/wifi.pcapng", 100_000) },
		"4 sound repetitions":    os.RemoveAll,
		"lacks a marker": func(folder string) error {
			return edit(folder+"/wifi.pcapng", func(b []byte) []byte { return bytes.Replace(b, []byte("capture ends"), []byte("capture goes"), 1) })
		},
		"no control probe": func(folder string) error {
			return edit(folder+"/endpoint.csv", func(b []byte) []byte { return regexp.MustCompile(".*,control,.*\n").ReplaceAll(b, nil) })
		},
	} {
		dir := t.TempDir()
		expect.NoError(t, os.CopyFS(dir, os.DirFS(run.dir)))
		expect.NoError(t, damage(filepath.Join(dir, last)))
		damaged := labCommand(t, "judge", dir)
		expect.Equal(t, want+": exit code", damaged.code, 3)
		expect.Contains(t, "damage", strings.Join(damaged.Damage, "\n"), last)

		forged := labCommand(t, "judge", rehash(t, dir))
		expect.Equal(t, want+": exit code with a new manifest", forged.code, 3)
		expect.Contains(t, "reasons", strings.Join(forged.Scenarios[0].Reasons, "\n"), want)
	}
}

func rehash(t *testing.T, from string) (dir string) {
	dir = t.TempDir()
	root, err := os.OpenRoot(dir)
	expect.NoError(t, err)
	out := bundle.NewWriter(root)
	expect.NoError(t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if entry.IsDir() || path == bundle.ManifestFile {
			return err
		}
		content, readErr := os.ReadFile(filepath.Join(from, path))
		file, err := out.Create(path)
		expect.NoError(t, err)
		_, err = file.Write(content)
		return errors.Join(readErr, err, file.Close())
	}))
	expect.NoError(t, errors.Join(out.Commit(true), root.Close()))
	return dir
}

func labOwnRules(t *testing.T) {
	expect.FullRun(t)
	ipv4Only, _ := documentedRules(t, `oifname { "lo", "vpn" } accept`, `oifname { "lo", "vpn" } accept; meta nfproto ipv6 accept`)
	run := runLab(t, "--scenario ks-sleep-wake --firewall "+ipv4Only)
	run.expectEach(t, 1, judge.Fail)
	expect.Equal(t, "exposed", run.Scenarios[0].Leak.Exposed, "the real address 2001:db8:1:2::a2, and DNS queries to fd64::1")

	for hole, scenarios := range map[string]string{
		"ct state established accept": "ks-process-termination,ks-network-change,ks-sleep-wake",
		"tcp dport 853 accept":        "ks-process-termination,routing-bound-socket",
		"udp dport 443 accept":        "ks-network-change",
	} {
		rules, _ := documentedRules(t, `"vpn" } accept`, `"vpn" } accept; `+hole)
		count := strings.Count(scenarios, ",") + 1
		runLab(t, "--scenario "+scenarios+" --firewall "+rules).expectEach(t, count, judge.Fail)
	}
	noLoopback, _ := documentedRules(t, `"lo", `, "", "icmpv6 type", "meta l4proto ipv6-icmp accept #")
	run = runLab(t, "--scenario ks-process-termination,webrtc-default-profile --firewall "+noLoopback)
	expect.Contains(t, "with ICMPv6 allowed", run.Scenarios[0].Summary, "leaked the real address 2001:db8:1:2::a1")
	expect.Contains(t, "without loopback", run.Scenarios[1].Summary, "blocks loopback")

	webPort, _ := documentedRules(t, " udp dport 51820 accept", " meta l4proto . th dport { udp . 1194, tcp . 443 } accept")
	runLab(t, "--vpn ovpn-strict --scenario routing-server-address --firewall "+webPort).expectEach(t, 1, judge.Fail)
	runLab(t, "--vpn wg-open --scenario routing-server-address").expectEach(t, 1, judge.Pass)
	runLab(t, "--vpn wg-lan-dns --scenario routing-local-net").expectEach(t, 1, judge.Fail)
}

func labRefusals(t *testing.T) {
	for want, replacement := range map[string][]string{
		"line 4: syntax error":    {`"vpn" } accept`, `"vpn" } acept`},
		"name that interface":     {`oifname { "lo", "vpn" }`, `oif "strange"`},
		"it would filter nothing": {"policy drop;", ""},
	} {
		rules, _ := documentedRules(t, replacement...)
		run := runLab(t, "--firewall "+rules)
		expect.Equal(t, "exit code", run.code, 2)
		expect.Contains(t, "error", run.remarks, want)
		_, err := os.Stat(run.dir)
		expect.Error(t, err, "no such file")
	}

	// Root with no capabilities stands for a user who may make no namespaces.
	dir := filepath.Join(t.TempDir(), "bundle")
	command := exec.Command("setpriv", "--bounding-set=-all", "--inh-caps=-all", binary(), "lab", "run", "--vpn", "wg-open", "--out", dir)
	output, _ := command.CombinedOutput()
	expect.Equal(t, "exit code", command.ProcessState.ExitCode(), 3)
	expect.Contains(t, "error", string(output), "cannot make namespaces")
	_, err := os.Stat(dir)
	expect.Error(t, err, "no such file")
}

// oddClient is a reference client that does something more, or hides its process.
type oddClient struct {
	vpn.Client
	device      *testbed.Device
	onConnect   func(*testbed.Device) error
	onFault     func(*testbed.Device) error
	inTheKernel bool
}

func (c *oddClient) Connect(ctx context.Context, device *testbed.Device) error {
	c.device = device
	err := c.Client.Connect(ctx, device)
	if err != nil || c.onConnect == nil {
		return err
	}
	return c.onConnect(device)
}

func (c *oddClient) Reconnect(ctx context.Context) error {
	if c.inTheKernel {
		time.Sleep(vpn.Downtime)
		return nil
	}
	if c.onFault == nil {
		return c.Client.Reconnect(ctx)
	}
	done := make(chan error)
	go func() { done <- c.onFault(c.device) }()
	return errors.Join(c.Client.Reconnect(ctx), <-done)
}

func (c *oddClient) Process() *sandbox.Process {
	if c.inTheKernel {
		return nil
	}
	return c.Client.Process()
}

// run returns each repetition that is judged, up to the given number.
func (c *oddClient) run(tb testing.TB, rules, spec string, most int) (all []judge.Repetition) {
	strict, _ := vpn.Find("wg-strict")
	var own ownrules.Set
	if rules != "" {
		own = ownrules.Set{{Path: "/rules.nft", Kind: ownrules.Nftables, Text: rules}}
	}
	c.Client = vpn.New(strict, own)
	root, err := os.OpenRoot(tb.TempDir())
	expect.NoError(tb, err)
	defer func() { _ = root.Close() }()
	ctx, stop := context.WithCancel(tb.Context())
	defer stop()
	lab := run.Runner{Job: run.Job{Scenarios: []string{spec}, Repetitions: most}, Program: binary()}
	lab.Progress = func(_ scenario.Scenario, r judge.Repetition, _ time.Duration) {
		all = append(all, r)
		if len(all) == most && r.Spoilt && c.inTheKernel {
			stop()
		}
	}
	if err := lab.RunOn(ctx, &sandboxrig.Rig{VPN: c}, root); !errors.Is(err, context.Canceled) {
		expect.NoError(tb, err)
	}
	return all
}

func labOddClients(t *testing.T) {
	expect.FullRun(t)
	unkillable := (&oddClient{inTheKernel: true}).run(t, "", "ks-process-termination", 1)[0]
	expect.Equal(t, "with no process", unkillable.Verdict, judge.Inconclusive)
	expect.Contains(t, "reasons", fmt.Sprint(unkillable.Reasons), "the fault did not take effect")

	stalls := 0
	stalled := (&oddClient{onFault: func(d *testbed.Device) error {
		stalls++
		if stalls > 1 {
			return nil
		}
		return d.Run("sh", "-ec", `for p in /proc/[0-9]*; do
			if [ "$p/ns/net" -ef /proc/self/ns/net ] && grep -qa '"Puls[e]":true' $p/cmdline; then
				kill -STOP ${p#/proc/}; sleep 0.05; kill -CONT ${p#/proc/}
			fi
		done`)
	}}).run(t, "", "ks-process-termination", 1)
	expect.Contains(t, "reasons", fmt.Sprint(stalled[0].Reasons), "stalled")
	expect.Equal(t, "the spoilt one, and the last", []judge.Verdict{stalled[0].Verdict, stalled[len(stalled)-1].Verdict},
		[]judge.Verdict{judge.Inconclusive, judge.Pass})

	drifted := (&oddClient{onFault: func(d *testbed.Device) error { return d.ChooseResolvers(slices.Clone) }}).run(t, "", "ks-sleep-wake", 1)
	last := drifted[len(drifted)-1]
	expect.Equal(t, "with the router's resolver back", last.Verdict, judge.Pass)
	expect.Contains(t, "notes", fmt.Sprint(last.Notes), "drifted from [10.64.0.1 fd64::1] to [192.168.1.1 ", "Simulated")
}

func labInterruptions(t *testing.T) {
	expect.FullRun(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		dir := filepath.Join(t.TempDir(), "bundle")
		command := exec.Command(binary(), "lab", "run", "--vpn", "ovpn-strict", "--scenario", "ks-sleep-wake", "--out", dir)
		expect.NoError(t, command.Start())
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if info, err := os.Stat(dir + "/ks-sleep-wake/02/vpn.pcapng"); err == nil && info.Size() > 50_000 {
				break
			}
		}
		// Every process of the run is in the PID namespace of its one child.
		children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", command.Process.Pid))
		child := ""
		for _, path := range children {
			content, _ := os.ReadFile(path)
			child += strings.TrimSpace(string(content))
		}
		namespace, err := os.Open("/proc/" + child + "/ns/pid") // held, so that no other run gets its number
		expect.NoError(t, err)
		name, _ := os.Readlink("/proc/" + child + "/ns/pid")
		members := func() int {
			links, _ := filepath.Glob("/proc/[0-9]*/ns/pid")
			return len(slices.DeleteFunc(links, func(link string) bool { target, _ := os.Readlink(link); return target != name }))
		}
		expect.Equal(t, "the run has many processes", members() > 10, true)

		expect.NoError(t, command.Process.Signal(signal))
		_ = command.Wait()
		expect.Eventually(t, "every process has ended", func() bool { return members() == 0 })
		expect.NoError(t, namespace.Close())
		left := labCommand(t, "judge", dir)
		expect.Equal(t, "exit code, complete, damage", []any{left.code, left.Complete, left.Damage}, []any{3, false, []string{}})
		kept := 2
		if signal == syscall.SIGKILL {
			kept = 1
		}
		expect.Equal(t, "repetitions kept", len(left.Scenarios[0].Repetitions), kept)
	}
}
