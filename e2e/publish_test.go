//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/publish"
)

func printed(t *testing.T, program string, args ...string) string {
	t.Helper()
	var remarks strings.Builder
	command := exec.Command(program, args...)
	command.Stderr = &remarks
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v: %s", program, args, err, remarks.String())
	}
	return string(output)
}

// folderContent returns every file of a folder, and one capture that joins all of its captures.
func folderContent(t *testing.T, dir string) (content []byte, joined string) {
	joined = filepath.Join(t.TempDir(), "joined.pcapng")
	merge := []string{"-w", joined}
	expect.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if filepath.Ext(path) == ".pcapng" {
			merge = append(merge, path)
		}
		file, err := os.ReadFile(path)
		content = slices.Concat(content, []byte(path), file)
		return err
	}))
	printed(t, "mergecap", merge...)
	return content, joined
}

// sightings names the forms in which secrets occur in a folder: as text, as bytes, as
// STUN hides them, and in the fields that Wireshark decodes.
func sightings(t *testing.T, dir string, secrets []string) (found []string) {
	content, joined := folderContent(t, dir)
	lower := bytes.ToLower(content)
	fields := strings.Fields(
		"sll.src.eth ip.addr ipv6.addr stun.att.ipv4 stun.att.ipv6 dns.a dns.aaaa dns.opt.client.addr4 dns.opt.client.addr6 dns.qry.name")
	decoded := strings.Fields(
		printed(t, "tshark", strings.Fields("-n -T fields -E aggregator=/s -r "+joined+" -e "+strings.Join(fields, " -e "))...))
	for _, secret := range secrets {
		forms := map[string]bool{"text": bytes.Contains(lower, []byte(secret)), "decoded": slices.Contains(decoded, secret)}
		if addr, err := netip.ParseAddr(secret); err == nil {
			raw := addr.AsSlice()
			forms["text"] = forms["text"] || bytes.Contains(lower, []byte(addr.StringExpanded()))
			forms["bytes"] = bytes.Contains(content, raw)
			if addr.Is4() {
				forms["xor"] = bytes.Contains(content, []byte{raw[0] ^ 0x21, raw[1] ^ 0x12, raw[2] ^ 0xa4, raw[3] ^ 0x42})
			}
		} else if mac, err := net.ParseMAC(secret); err == nil {
			forms["bytes"] = bytes.Contains(content, mac)
		}
		for form, occurs := range forms {
			if occurs {
				found = append(found, secret+" as "+form)
			}
		}
	}
	return found
}

func reviewAndPublish(t *testing.T, dirs ...string) (site publish.Site, out string) {
	work := t.TempDir()
	key, out := filepath.Join(work, "key"), filepath.Join(work, "site")
	printed(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	for _, dir := range dirs {
		printed(t, binary(), "lab", "review", dir, "--key", key, "--reviewer", "reviewer@example.org", "--decision", "approve")
	}
	expect.NoError(t,
		json.Unmarshal([]byte(printed(t, binary(), append([]string{"lab", "publish", "--out", out, "--json"}, dirs...)...)), &site))
	return site, out
}

func TestPublishedSiteHoldsNothingOfTheTester(t *testing.T) {
	needSandbox(t)
	t.Run("recorded", func(t *testing.T) {
		run := recordedRun(t, "leak", "--vpn wg-open --scenario ks-process-termination")
		run.expectEach(t, 1, judge.Fail)
		checkPublishedSite(t, run)
	})
	t.Run("live, with a browser", func(t *testing.T) {
		expect.FullRun(t)
		run := runLab(t, "--vpn wg-open --scenario ks-process-termination,webrtc-network-change --browser chromium")
		run.expectEach(t, 2, judge.Fail)
		checkPublishedSite(t, run)
	})
}

func checkPublishedSite(t *testing.T, run labRun) {
	site, out := reviewAndPublish(t, run.dir)

	secrets := testersSecrets(t, run)
	inBundle := sightings(t, run.dir, secrets)
	for _, secret := range secrets {
		expect.Contains(t, "the bundle", strings.Join(inBundle, "\n"), secret+" as ")
	}
	expect.Contains(t, "the bundle", strings.Join(inBundle, "\n"), "198.51.100.7 as text", "198.51.100.7 as xor",
		"198.51.100.7 as decoded", "2001:db8:1:2::a1 as bytes")
	expect.Equal(t, "in the site", sightings(t, out, secrets), nil)

	// Wireshark finds nothing but probes, reads those of DNS as queries, and has the leak where the site says it is.
	published := site.Runs[0]
	folder := filepath.Join(out, published.Folder)
	_, joined := folderContent(t, out)
	others := printed(t, "tshark", "-n", "-r", joined, "-Y",
		`!(frame matches "(probe|control)-[0-9]{10}") || (udp && frame matches "-1[345][0-9]{8}" && !dns.qry.name)`)
	if strings.Count(others, "\n") > len(run.Scenarios) {
		t.Errorf("more than the first leaks are not probes:\n%s", others)
	}
	for i, scenario := range published.Result.Scenarios {
		frame := func(dir string, leak *judge.Leak) string {
			return printed(
				t,
				"tshark",
				strings.Fields(
					fmt.Sprintf("-n -r %s -Y frame.number==%d -T fields -e frame.time_epoch -e udp.port -e tcp.port",
						filepath.Join(dir, leak.File), leak.Frame),
				)...)
		}
		want := frame(run.dir, run.Scenarios[i].Leak)
		expect.Equal(t, scenario.ID, []any{frame(folder, scenario.Leak), want != ""}, []any{want, true})
	}
	expect.Equal(t, "kill switch", published.Protocols[0].Verdict, judge.Fail)
	anchor := "kill-switch-" + run.Scenarios[0].ProtocolVersion
	expect.Contains(t, "the index", printed(t, "cat", filepath.Join(out, "index.html")), `href="#`+anchor+`"`, `id="`+anchor+`"`,
		"Five or more repetitions", run.Scenarios[0].Leak.Story, `<span class="verdict simulated">`)
	for _, capture := range published.Captures {
		controls := printed(t, "tshark", "-n", "-r", filepath.Join(folder, capture.File), "-Y", `frame matches "control-[0-9]{10}"`)
		expect.Equal(t, "control probes in "+capture.File, capture.Controls, strings.Count(controls, "\n"))
	}
	signature := filepath.Join(folder, published.Reviews[0].File)
	printed(t, "sh", "-c", `ssh-keygen -Y check-novalidate -n dyetrace-lab-review -s "$0.sig" <"$0"`, signature)
}

// testersSecrets gathers the device's and its routers' addresses, its MACs and its tokens.
func testersSecrets(t *testing.T, run labRun) (secrets []string) {
	read := func(folder, name string, value any) {
		content, err := os.ReadFile(filepath.Join(run.dir, folder, name))
		expect.NoError(t, err)
		expect.NoError(t, json.Unmarshal(content, value))
	}
	for _, scenario := range run.Scenarios {
		var snapshots []bundle.Snapshot
		var repetition bundle.Repetition
		read(bundle.Folder(scenario.ID, 1), bundle.SnapshotsFile, &snapshots)
		read(bundle.Folder(scenario.ID, 1), bundle.RepetitionFile, &repetition)
		secrets = append(secrets, repetition.ProbeToken, repetition.ControlToken)
		for _, addr := range scenario.Repetitions[0].Outside {
			secrets = append(secrets, addr.String())
		}
		for _, snapshot := range snapshots {
			for _, link := range snapshot.Interfaces {
				for _, prefix := range link.Addresses {
					secrets = append(secrets, prefix.Addr().String())
				}
			}
		}
		for _, resolver := range snapshots[0].Resolvers {
			secrets = append(secrets, resolver.String())
		}
	}
	_, joined := folderContent(t, run.dir)
	macs := strings.Fields(printed(t, "tshark", "-n", "-r", joined, "-Y", "sll.hatype==1", "-T", "fields", "-e", "sll.src.eth"))
	expect.Equal(t, "there are MACs", len(macs) > 0, true)
	return slices.Compact(slices.Sorted(slices.Values(append(secrets, macs...))))
}
