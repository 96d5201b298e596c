//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	packets "dyetrace/internal/capture"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// importCase is a guided run, beside what the device's owner saved.
type importCase struct {
	t   *testing.T
	dir string
}

func (c importCase) path(name string) string { return filepath.Join(c.dir, name) }

// recordForImport has dumpcap on the uplink, the tunnel and all interfaces at once. afterConnecting may break the VPN.
func recordForImport(t *testing.T, w *world, p *phone, scenarioFlags string, afterConnecting func()) importCase {
	c := importCase{t, t.TempDir()}
	var running []*sandbox.Process
	record := func(link string) {
		dumpcap, err := p.Start("File:", "dumpcap", "-i", link, "-w", c.path(link+".pcapng"))
		expect.NoError(t, err)
		running = append(running, dumpcap)
	}
	record("wifi")
	record("any")
	p.onConnect = func() {
		if len(running) == 2 { // the observation that follows needs no capture of the tunnel
			record("wg7")
		}
		afterConnecting()
	}
	_, finish := labAt(t, w.provider, "--rig import"+scenarioFlags+w.serverFlags())
	run := finish(p.answer)
	run.expectVerdict(t, judge.Inconclusive, "a capture of each uplink")
	c.awaitCaptures(p, "wifi", "any") // The third has ended already, when its tunnel was taken down.
	for _, dumpcap := range running {
		dumpcap.Stop()
	}
	expect.NoError(t, errors.Join(
		os.Rename(run.dir, c.path("run")),
		os.WriteFile(c.path("before.txt"), []byte(p.states["disconnect"]), 0o644),
		os.WriteFile(c.path("connected.txt"), []byte(p.states["connect"]), 0o644),
	))
	return c
}

// awaitCaptures returns when each link's file holds all that was sent before the call. dumpcap reads in batches.
func (c importCase) awaitCaptures(p *phone, links ...string) {
	called := time.Now()
	for _, link := range links {
		expect.Eventually(c.t, "the capture of "+link+" has caught up", func() bool {
			// A datagram through the tunnel shows on every link.
			expect.NoError(c.t, p.Run("bash", "-c", "echo >/dev/udp/10.64.0.1/9"))
			return c.lastCaptured(link).After(called)
		})
	}
}

func (c importCase) lastCaptured(link string) (last time.Time) {
	content, err := os.ReadFile(c.path(link + ".pcapng"))
	expect.NoError(c.t, err)
	// A file that is still being written may end inside a packet.
	_, _ = packets.Read(bytes.NewReader(content), func(packet packets.Packet) { last = packet.Time })
	return last
}

func (c importCase) submit(form string) labRun {
	c.t.Helper()
	expect.NoError(c.t, os.WriteFile(c.path("form.toml"), []byte(form), 0o644))
	out := filepath.Join(c.t.TempDir(), "imported")
	run := labCommand(c.t, "import", c.path("form.toml"), "--out", out)
	run.dir = out
	return run
}

func (c importCase) withProbes(uplink, tunnel string) labRun {
	c.t.Helper()
	return c.submit(fmt.Sprintf(`probes = "run"
before = ["before.txt"]
connected = ["connected.txt"]
capture = [{role = "uplink", file = %s}, {role = "tunnel", file = %s}]`, uplink, tunnel))
}

func (c importCase) edit(from, to string, flags ...string) string {
	printed(c.t, "editcap", append(flags, c.path(from), c.path(to))...)
	return fmt.Sprintf("%q", to)
}

func (run labRun) expectRefusal(t *testing.T, words string) {
	t.Helper()
	expect.Contains(t, "error", run.remarks, words)
	left, _ := os.ReadDir(filepath.Dir(run.dir))
	expect.Equal(t, "exit code and files left", []int{run.code, len(left)}, []int{2, 0})
}

// worldForImport has the lab run on the provider's machine, apart from the device. The device's app has a kill switch.
func worldForImport(t *testing.T) (*world, *phone) {
	w := newWorld(t)
	expect.NoError(t, w.provider.SetResolvConf(fmt.Sprintln("nameserver", simnet.ProviderResolverAddress.V4)))
	return w, &phone{Host: w.Device, t: t, app: w.app(t, true), states: map[string]string{}}
}

func rigImportPassAndLeak(t *testing.T) {
	const form = `probes = "run"
before = ["before.txt"]
connected = ["connected.txt"]
capture = [{role = "uplink", file = "wifi.pcapng"}]`
	w, p := worldForImport(t)
	recordForImport(t, w, p, killOnce, func() {}).submit(form).expectEach(t, 1, judge.Pass)

	p.work("disconnect")
	p.app = w.app(t, false)
	recordForImport(t, w, p, killOnce, func() {}).submit(form).expectVerdict(t, judge.Fail, home4)
}

// rigImport records one sound run and one leaking run, and imports each in many forms.
func rigImport(t *testing.T) {
	expect.FullRun(t)
	const dnsConnected = " --scenario dns-connected"
	const uplink, tunnel = `"wifi.pcapng"`, `"wg7.pcapng"`
	w, p := worldForImport(t)
	strict := recordForImport(t, w, p, dnsConnected, func() {})
	passed := strict.withProbes(uplink, tunnel)
	passed.expectVerdict(t, judge.Pass)

	// The same in one file with a clock that is minutes behind, and as pcap with one that is ahead.
	printed(t, "mergecap", "-w", strict.path("both.pcapng"), strict.path("wifi.pcapng"), strict.path("wg7.pcapng"))
	late := strict.edit("both.pcapng", "late.pcapng", "-t", "-420")
	moved := strict.withProbes(late+`, interface = "wifi"`, late+`, interface = "wg7"`)
	moved.expectVerdict(t, judge.Pass)
	expect.Contains(t, "caveats", fmt.Sprint(moved.Caveats), "+420 s")
	strict.withProbes(strict.edit("wifi.pcapng", "early.pcap", "-F", "pcap", "-t", "3600"), tunnel).expectVerdict(t, judge.Pass)

	// The inside of the tunnel is never taken for a leak, and a capture with holes never for a pass.
	strict.withProbes(late, tunnel).expectRefusal(t, `has to be named: "wg7", "wifi"`)
	strict.withProbes(`"any.pcapng"`, tunnel).expectRefusal(t, "inside of the tunnel")
	strict.withProbes(tunnel, tunnel).expectRefusal(t, "it is the tunnel")
	strict.withProbes(uplink, `"any.pcapng"`).expectRefusal(t, "not of the tunnel's interface alone")
	strict.withProbes(strict.edit("wifi.pcapng", "radio.pcapng", "-T", "ieee-802-11-radiotap"), tunnel).expectRefusal(t, "link type")
	strict.withProbes(strict.edit("wifi.pcapng", "cropped.pcapng", "-s", "200"), tunnel).
		expectVerdict(t, judge.Inconclusive, "only the first bytes")
	printed(t, "tshark", "-r", strict.path("wifi.pcapng"), "-Y", "ip", "-w", strict.path("ipv4.pcapng"))
	strict.withProbes(`"ipv4.pcapng"`, tunnel).expectVerdict(t, judge.Inconclusive, "over IPv6")

	// The system's resolver is left on the home router, behind no firewall. The device also has a way out that nobody captures.
	p.work("disconnect")
	p.app = w.app(t, false)
	w.addCellular(t, p.Host)
	leaky := recordForImport(t, w, p, dnsConnected, func() {
		expect.NoError(t, p.SetResolvConf("nameserver 192.168.1.1\n"))
	})
	failed := leaky.submit(`probes = "run"` + "\n" + `before = ["before.txt"]` + "\n" + `capture = [{role = "uplink", file = "wifi.pcapng"}]`)
	failed.expectVerdict(t, judge.Fail, "DNS queries to 192.168.1.1")
	tsharkFinds(t, failed.dir, failed.Scenarios[0].Leak)
	expect.NoError(t, os.Rename(leaky.path("connected.txt"), strict.path("connected.txt")))
	expect.NoError(t, os.WriteFile(strict.path("before.txt"), []byte(p.states["disconnect"]), 0o644))
	strict.withProbes(uplink, tunnel).expectVerdict(t, judge.Inconclusive, "a way out by cell, which was not captured")

	// With no run, the operator's word on the time has to do.
	for c, want := range map[importCase]judge.Verdict{strict: judge.Inconclusive, leaky: judge.Fail} {
		var repetition bundle.Repetition
		b, err := bundle.Open(os.DirFS(c.path("run")))
		expect.NoError(t, err)
		expect.NoError(t, b.ReadJSON("dns-connected/01/"+bundle.RepetitionFile, &repetition))
		c.submit(fmt.Sprintf(
			`before = ["before.txt"]
capture = [{role = "uplink", file = "wifi.pcapng"}]
unprobed = {scenario = "dns-connected", domain = %q, connected_at = %s, until = %s}`,
			simnet.Domain,
			repetition.When(bundle.Connected).Format(time.RFC3339Nano),
			repetition.When(bundle.End).Format(time.RFC3339Nano),
		)).expectVerdict(t, want)
	}

	// The bundles hold the device's whole traffic and its state, and the site nothing of either.
	secrets := []string{home4, "192.168.1.1"}
	for _, field := range strings.Split(p.states["disconnect"], "\n") {
		words := strings.Fields(field)
		if len(words) > 1 && (words[0] == "link/ether" || strings.HasPrefix(words[0], "inet") && !strings.Contains(field, "scope host")) {
			secret, _, _ := strings.Cut(words[1], "/")
			secrets = append(secrets, secret)
		}
	}
	inBundle := strings.Join(sightings(t, failed.dir, secrets), "\n")
	for _, secret := range secrets {
		expect.Contains(t, "the bundle", inBundle, secret+" as ")
	}
	site, out := reviewAndPublish(t, passed.dir, failed.dir)
	expect.Equal(t, "runs", len(site.Runs), 2)
	expect.Equal(t, "in the site", sightings(t, out, secrets), nil)
}
