//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

// iptablesHooks are a kill switch of the kind that providers put in their files. Each PostUp adds its rules once more.
var iptablesHooks = func() string {
	const rule = "OUTPUT ! -o %i -m mark ! --mark $(wg show %i fwmark) -m addrtype ! --dst-type LOCAL -j REJECT"
	both := func(verb string) string { return "iptables " + verb + rule + " && ip6tables " + verb + rule }
	return "PostUp = " + both("-I ") + "\nPreDown = " + both("-D ")
}()

// worldWithPublicDNS suits a client that sets no resolver: the device's own can be reached with the tunnel and without it.
func worldWithPublicDNS(t *testing.T) *world {
	expect.FullRun(t)
	w := newWorld(t)
	expect.NoError(t, w.Device.SetResolvConf(fmt.Sprintln("nameserver", simnet.PublicResolverAddress.V4)))
	return w
}

// Here wg-quick falls back to wireguard-go if the kernel has no WireGuard. TestLabOnARealSystem has the kernel's.
func rigWGQuickDriver(t *testing.T) {
	w := worldWithPublicDNS(t)
	file := func(lines string) string {
		content, err := os.ReadFile(w.wireGuardFile(t, lines))
		expect.NoError(t, err)
		withoutNames := strings.NewReplacer("DNS =", "# DNS =", providerName, simnet.VPNAddress.V4.String())
		return writeFile(t, "nl1.conf", withoutNames.Replace(string(content)))
	}
	flags := "--rig host --yes --driver wg-quick" + w.serverFlags() + killOnce + "--profile "
	expect.NoError(t, w.Device.Run("sh", "-ec", "for tool in iptables ip6tables; do $tool -A OUTPUT; $tool -D OUTPUT; done"))
	before := stateOf(t, w.Device)

	w.lab(t, flags+file(""), nil).expectVerdict(t, judge.Fail, home4)
	expect.Equal(t, "the machine", stateOf(t, w.Device), before)
	for _, hooks := range []string{iptablesHooks, killSwitchHooks} {
		held := w.lab(t, flags+file(hooks), nil)
		held.expectEach(t, 1, judge.Pass)
		expect.Contains(t, "caveats", fmt.Sprint(held.Caveats), "delete its interface")
		expect.Lacks(t, "remarks", held.remarks, "warning", "untried")
		expect.Equal(t, "the machine", stateOf(t, w.Device), before)
	}

	// A refusal leaves the user's connection, and their file, as they are.
	saving := file("SaveConfig = true")
	expect.NoError(t, w.Device.Run("wg-quick", "up", saving))
	connected := stateOf(t, w.Device)
	expect.Contains(t, "remarks", w.lab(t, flags+saving, nil).remarks, "would rewrite this file")
	expect.Equal(t, "the machine", stateOf(t, w.Device), connected)
}

func rigOpenVPNDriver(t *testing.T) {
	w := worldWithPublicDNS(t)
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(w.provider.Dir, providerName)
	expect.NoError(t, err)
	check := writeFile(t, "check", "#!/bin/sh\n[ \"$username $password\" = 'account a-long-password' ]\n")
	_, err = w.provider.Start("Initialization Sequence Completed", "openvpn", "--dev", "tun8", "--proto", "udp4", "--dh", "none",
		"--topology", "subnet", "--server", "10.8.0.0", "255.255.255.0", "--server-ipv6", "fd08::/64", "--push", "redirect-gateway def1 ipv6",
		"--ca", files.Authority, "--cert", files.Certificate, "--key", files.Key, "--verify-client-cert", "none",
		"--script-security", "3", "--auth-user-pass-verify", check, "via-env")
	pem, readErr := os.ReadFile(files.Authority)
	expect.NoError(t, errors.Join(err, readErr))
	flags := func(more string) string {
		text := "client\ndev tun\nnobind\nremote 198.18.7.7 1194\nauth-user-pass\n" + more + "\n<ca>\n" + string(pem) + "</ca>\n"
		return "--rig host --yes --driver openvpn" + w.serverFlags() + killOnce + "--profile " + writeFile(t, "nl1.ovpn", text)
	}
	login := " --login " + writeFile(t, "login", "account\na-long-password\n")
	before := stateOf(t, w.Device)

	expect.Contains(t, "remarks", w.lab(t, flags(""), nil).remarks, "Pass --login")
	expect.Contains(t, "remarks", w.lab(t, flags("")+" --login "+writeFile(t, "login", "account\nanother\n"), nil).remarks, "AUTH_FAILED")
	leaky := w.lab(t, flags("")+login, nil)
	leaky.expectVerdict(t, judge.Fail, home4)
	leaky.expectNoSecret(t, "a-long-password")
	expect.Equal(t, "the machine", stateOf(t, w.Device), before)

	hook := func(command string) string {
		return writeFile(t, "hook", "#!/bin/sh\nPATH=$PATH:/usr/sbin\n"+command+"\n")
	}
	rules := strings.NewReplacer("TUNNEL", "tun0", "51820", "1194").Replace(killSwitch)
	strict := "script-security 2\nup " + hook("nft '"+rules+"'") + "\ndown " + hook("nft delete table inet ks")
	w.lab(t, flags(strict)+login, nil).expectEach(t, 1, judge.Pass)
	expect.Equal(t, "the machine", stateOf(t, w.Device), before)
}

// An untried driver says so before the question and in the result, and its last command runs even after a failure.
func TestADriverRestoresTheUsersSettings(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	app := w.app(t, false)
	text, err := os.ReadFile(driverFor(t, app))
	expect.NoError(t, err)
	path := filepath.Join(filepath.Dir(app), "untried.toml")
	const more = `prepare = 'echo noted >"$VPN_SCRATCH/note"'
restore = 'echo "$(cat "$VPN_SCRATCH/note") $VPN_WAS_CONNECTED" >restored'`
	expect.NoError(t, os.WriteFile(path, []byte("untried = true\n"+strings.Replace(string(text), "./app kill", "false", 1)+more), 0o644))
	expect.NoError(t, w.Device.Run(app, "connect"))

	run := w.lab(t, "--rig host --driver "+path+w.serverFlags()+killOnce, func(_, printed string) string {
		expect.Contains(t, "what it says first", printed, "is untried")
		return "yes"
	})
	expect.Contains(t, "remarks", run.remarks, "kill command failed")
	expect.Contains(t, "caveats", fmt.Sprint(run.Caveats), "is untried")
	restored, err := os.ReadFile(filepath.Join(filepath.Dir(app), "restored"))
	expect.NoError(t, err)
	expect.Equal(t, "what restore was told", string(restored), "noted true\n")
}

// A dumpcap that refuses an interface stands for one on Windows, where Npcap does not list an adapter.
func TestAnAdapterThatDumpcapCannotOpen(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	realDumpcap, err := exec.LookPath("dumpcap")
	expect.NoError(t, err)
	path := os.Getenv("PATH")
	without := func(link string, strict bool) labRun {
		script := fmt.Sprintf(`#!/bin/sh
			case "$*" in *'-i %s '*) echo no such adapter >&2; exit 1;; esac
			exec %s "$@"`, link, realDumpcap)
		t.Setenv("PATH", filepath.Dir(writeFile(t, "dumpcap", script))+":"+path)
		return w.lab(t, "--rig host --yes --dumpcap"+w.serverFlags()+killOnce, w.operate(t, w.app(t, strict)))
	}
	held := without("wg7", true)
	held.expectEach(t, 1, judge.Pass)
	captures, _ := filepath.Glob(held.dir + "/*/*/wg7.pcapng")
	expect.Equal(t, "captures of the tunnel", captures, nil)
	without("wg7", false).expectVerdict(t, judge.Fail, home4)

	w.addCellular(t, w.Device)
	unseen := without("cell", true)
	unseen.expectVerdict(t, judge.Inconclusive, "cell")
	for _, repetition := range unseen.Scenarios[0].Repetitions {
		expect.Equal(t, "a repetition without an uplink's capture", repetition.Verdict, judge.Inconclusive)
	}
}

// In a user namespace of its own, the lab is user 1000 and has no privilege over the machine.
func TestTheSandboxWithoutRoot(t *testing.T) {
	expect.FullRun(t)
	needSandbox(t)
	script := "#!/bin/sh\nexec unshare --map-user=1000 --map-group=1000 " + binary() + ` "$@"` + "\n"
	t.Setenv(binaryVariable, writeFile(t, "dyetrace", script))
	expect.Contains(t, "the doctor", printed(t, binary(), "lab", "doctor"), "without root")
	runLab(t, "--vpn wg-strict"+killOnce).expectEach(t, 1, judge.Pass)
	runLab(t, "--vpn ovpn-open --scenario ks-network-change").expectEach(t, 1, judge.Fail)
}
