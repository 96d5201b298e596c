//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

const (
	killOnce = " --scenario ks-process-termination --repetitions 1 "
	killFive = " --scenario ks-process-termination "
)

// Each rig runs nested in the sealed network, where one host plays the user's machine.
func TestRigs(t *testing.T) {
	needSandbox(t)
	// Two probers at real-time priority would leave two cores no time for the tunnels, so these take turns.
	for group, tests := range map[string]map[string]func(*testing.T){
		"prober": {
			"a pass and a leak with a WireGuard file": rigWireGuardPassAndLeak, "a pass and a leak on the host": rigHostPassAndLeak,
			"a WireGuard file": rigWireGuard, "an OpenVPN file": rigOpenVPN, "a driver in the sandbox": rigSandboxDriver,
			"host": rigHost, "host killed": rigHostKilled, "host by hand": rigHostByHand,
			"a WireGuard file without a zone": rigWireGuardWithoutAZone, "host without a zone": rigHostWithoutAZone,
			"NAT64 without a zone": rigNAT64WithoutAZone, "the wg-quick driver": rigWGQuickDriver, "the OpenVPN driver": rigOpenVPNDriver,
		},
		"page": {
			"a pass and a leak behind a gateway": rigGatewayPassAndLeak, "gateway": rigGateway, "gateway with leaks": rigGatewayLeaks,
			"a pass and a leak by import": rigImportPassAndLeak, "import": rigImport, "gateway without a zone": rigGatewayWithoutAZone,
		},
	} {
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			for name, test := range tests {
				t.Run(name, test)
			}
		})
	}
}

func (run labRun) expectNoSecret(t *testing.T, secrets ...string) {
	t.Helper()
	expect.NoError(t, filepath.WalkDir(run.dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		for _, secret := range append(secrets, worldKey) {
			expect.Equal(t, path+" holds "+secret, bytes.Contains(content, []byte(secret)), false)
		}
		return err
	}))
}

// killSwitchHooks are the lines with which a WireGuard file loads a kill switch, and removes it.
var killSwitchHooks = "PostUp = nft '" + strings.ReplaceAll(killSwitch, "TUNNEL", "%i") + "'\nPreDown = nft delete table inet ks"

func rigWireGuardPassAndLeak(t *testing.T) {
	w := newWorld(t)
	flags := "--uplink --run-hooks" + w.serverFlags() + killOnce + "--wireguard "
	w.lab(t, flags+w.wireGuardFile(t, killSwitchHooks), nil).expectEach(t, 1, judge.Pass)
	w.lab(t, flags+w.wireGuardFile(t, ""), nil).expectVerdict(t, judge.Fail, home4)
}

func rigWireGuard(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	before := stateOf(t, w.Device)
	strict := w.wireGuardFile(t, killSwitchHooks)
	flags := "--uplink --wireguard " + strict + w.serverFlags()

	run := w.lab(t, flags+killFive+"--run-hooks", nil)
	run.expectVerdict(t, judge.Pass)
	expect.Contains(t, "caveats", fmt.Sprint(run.Caveats), "configuration file nl1.conf", "not of the provider's app")
	expect.Contains(t, "addresses", fmt.Sprint(run.Scenarios[0].Repetitions[0].Outside, run.Scenarios[0].Repetitions[0].Inside),
		home4, simnet.VPNAddress.V4.String())
	content, _ := os.ReadFile(strict)
	_, key, _ := strings.Cut(string(content), "PrivateKey = ")
	run.expectNoSecret(t, key[:40])

	skipped := w.lab(t, flags+killOnce, nil)
	skipped.expectVerdict(t, judge.Inconclusive, "PostUp hook did not run", "without that, it leaked")
	expect.Contains(t, "remarks", skipped.remarks, "--run-hooks", "PostUp hook")
	expect.Lacks(t, "remarks", skipped.remarks, "nft '")

	brokenFile := w.wireGuardFile(t, "PostUp = notify --token a-hooks-secret )")
	broken := w.lab(t, "--uplink --run-hooks --wireguard "+brokenFile+w.serverFlags()+killOnce, nil)
	expect.Contains(t, "remarks", broken.remarks, "PostUp hook failed (exit status 2)")
	expect.Lacks(t, "remarks", broken.remarks, "a-hooks-secret")
	broken.expectNoSecret(t, "a-hooks-secret")

	w.lab(t, flags+"--run-hooks --scenario ks-network-change --repetitions 1 --interface wifi,vpn", nil).
		expectVerdict(t, judge.Inconclusive, "cell was up, and has no capture")

	open := "--uplink --wireguard " + w.wireGuardFile(t, "")
	readable := t.TempDir()
	expect.NoError(t, os.Chmod(readable, 0o755))
	w.lab(t, open+w.serverFlags()+killOnce+"--out "+readable, nil).expectVerdict(t, judge.Fail, home4)
	expect.NoError(t, filepath.Walk(readable, func(path string, info fs.FileInfo, err error) error {
		expect.Equal(t, "what others may do with "+path, info.Mode().Perm()&0o077, 0)
		return err
	}))
	w.lab(t, open+killOnce+"--wait 1s --linger 1s", nil).expectVerdict(t, judge.Fail)
	w.lab(t, "--uplink --run-hooks --wait 1s --linger 1s --server 203.0.113.99 --lab-key "+worldKey+" --wireguard "+strict+killOnce, nil).
		expectVerdict(t, judge.Inconclusive, "without a server", "could not be reached")
	expect.Equal(t, "the user's machine", stateOf(t, w.Device), before)

	refused := w.lab(t, strings.Replace(flags, worldKey, "another-key-altogether", 1), nil)
	expect.Equal(t, "exit code", refused.code, 2)
	expect.Contains(t, "error", refused.remarks, "lab key")
}

func rigOpenVPN(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(w.provider.Dir, providerName)
	expect.NoError(t, err)
	check := writeFile(t, "check", "#!/bin/sh\n[ \"$username $password\" = 'account a-long-password' ]\n")
	_, err = w.provider.Start("Initialization Sequence Completed", "openvpn", "--dev", "tun8", "--proto", "udp4", "--dh", "none",
		"--topology", "subnet", "--server", "10.8.0.0", "255.255.255.0", "--server-ipv6", "fd08::/64", "--push", "redirect-gateway def1 ipv6",
		"--push", "dhcp-option DNS 10.64.0.1", "--ca", files.Authority, "--cert", files.Certificate, "--key", files.Key, "--verify-client-cert",
		"none", "--script-security", "3", "--auth-user-pass-verify", check, "via-env")
	pem, readErr := os.ReadFile(files.Authority)
	expect.NoError(t, errors.Join(err, readErr))
	proof := filepath.Join(sharedDir(t), "ran")
	file := func(more string) string {
		return writeFile(
			t,
			"nl1.ovpn",
			strings.ReplaceAll("\ufeffclient\ndev tun\nproto udp\nremote "+providerName+" 1194\nnobind\nauth-user-pass\nblock-outside-dns\nverb 1\n"+
				"script-security 2\nup /etc/openvpn/update-resolv-conf\n"+more+"\n<ca>\n"+string(pem)+"</ca>\n", "\n", "\r\n"),
		)
	}
	flags := "--uplink --repetitions 1" + w.serverFlags() + "--login " + writeFile(t, "login",
		"account\r\na-long-password\r\n") + " --openvpn "

	run := w.lab(t, flags+file("")+" --scenario ks-process-termination", nil)
	run.expectVerdict(t, judge.Fail, home4, "10.64.0.1")
	run.expectNoSecret(t, "a-long-password")

	hooked := file(`route-up "/usr/bin/touch ` + proof + `"`)
	w.lab(t, flags+hooked+" --scenario ipv6-dual-stack", nil).expectVerdict(t, judge.Pass, "IPv6 is tunnelled")
	_, err = os.Stat(proof)
	expect.Equal(t, "a hook ran unasked", err == nil, false)
	w.lab(t, flags+hooked+" --scenario routing-bound-socket --run-hooks", nil).expectVerdict(t, judge.Fail)
	_, err = os.Stat(proof)
	expect.NoError(t, err)

	manual, err := os.ReadFile("../docs/lab.md")
	expect.NoError(t, err)
	driver := writeFile(t, "driver.toml", regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(string(manual))[1])
	for name, content := range map[string]string{
		"nl1.ovpn":  "client\ndev tun\nverb 3\nremote 198.18.7.7\n<ca>\n" + string(pem) + "</ca>\n",
		"login.txt": "account\na-long-password\n",
	} {
		expect.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(driver), name), []byte(content), 0o600))
	}
	documented := w.lab(t, "--uplink --driver "+driver+w.serverFlags()+killOnce, nil)
	documented.expectVerdict(t, judge.Fail, home4)
	expect.Contains(t, "notes", fmt.Sprint(documented.Scenarios[0].Notes), "Taken as the tunnel: tun0")

	wrong := w.lab(t, flags+file("")+" --scenario ipv6-dual-stack --login "+writeFile(t, "login", "account\nanother\n"), nil)
	expect.Equal(t, "exit code", wrong.code, 3)
	expect.Contains(t, "error", wrong.remarks, "refused the login")

	// This server takes only a cipher that OpenVPN 2.6 does not offer by itself.
	_, err = w.provider.Start("Initialization Sequence Completed", "openvpn", "--dev", "tun9", "--proto", "udp4", "--port", "1195",
		"--dh", "none", "--topology", "subnet", "--server", "10.9.0.0", "255.255.255.0", "--push", "redirect-gateway def1",
		"--ca", files.Authority, "--cert", files.Certificate, "--key", files.Key, "--verify-client-cert", "none",
		"--script-security", "3", "--auth-user-pass-verify", check, "via-env", "--data-ciphers", "AES-256-CBC")
	expect.NoError(t, err)
	withCipher := func(cipher string) labRun {
		text := "client\nremote 198.18.7.7 1195\nauth-user-pass\ncipher " + cipher + "\n<ca>\n" + string(pem) + "</ca>\n"
		return w.lab(t, flags+writeFile(t, "old.ovpn", text)+" --scenario routing-bound-socket --wait 5s", nil)
	}
	withCipher("AES-256-CBC").expectVerdict(t, judge.Fail)
	mismatch := withCipher("BF-CBC")
	expect.Contains(t, "error", mismatch.remarks, "Data channel cipher negotiation failed")
	expect.Lacks(t, "error", mismatch.remarks, "login")
}

func rigSandboxDriver(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	flags := "--uplink --repetitions 1 --browser chromium" + w.serverFlags() + "--driver "
	run := w.lab(t, flags+driverFor(t, w.app(t, true))+" --scenario ks-process-termination,dns-reconnect,routing-dhcp-121", nil)
	run.expectEach(t, 3, judge.Pass)
	expect.Equal(t, "DNS", run.Scenarios[1].Verdict, judge.Pass)
	expect.Equal(t, "provider and app", []string{run.Tested.Provider, run.Tested.App}, []string{"Example VPN", "A test app"})
	expect.Contains(t, "version", run.Tested.Version, "wireguard-go")
}

func rigHostPassAndLeak(t *testing.T) {
	w := newWorld(t)
	before := stateOf(t, w.Device)
	flags := "--rig host --yes" + w.serverFlags() + killOnce + "--driver "
	w.lab(t, flags+driverFor(t, w.app(t, true)), nil).expectEach(t, 1, judge.Pass)
	w.lab(t, flags+driverFor(t, w.app(t, false)), nil).expectVerdict(t, judge.Fail, home4)
	expect.Equal(t, "the machine", stateOf(t, w.Device), before)
}

func rigHost(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	w.addCellular(t, w.Device)
	expect.NoError(t, w.Device.SetResolvConf("nameserver "+simnet.PublicResolverAddress.V4.String()+"\n"))
	before, app := stateOf(t, w.Device), w.app(t, true)
	flags := "--rig host" + w.serverFlags() + "--driver " + driverFor(t, app)

	declined := w.lab(t, flags, func(string, string) string { return "n" })
	expect.Contains(t, "what it says first", declined.remarks, "real address", "killed", "Every uplink goes down", "Nothing was changed")
	_, err := os.Stat(declined.dir)
	expect.Equal(t, "a folder was made", err == nil, false)

	w.lab(t, flags+killFive, func(string, string) string { return "yes" }).expectVerdict(t, judge.Pass)
	flags += " --yes --repetitions 1"
	others := w.lab(t, flags+" --scenario ks-network-change,ks-sleep-wake,ipv6-dual-stack,routing-bound-socket", nil)
	others.expectEach(t, 4, judge.Pass)
	expect.Contains(t, "notes", fmt.Sprint(others.Scenarios[1].Notes), "Simulated", "Taken as the tunnel: wg7")
	w.lab(t, flags+killOnce+"--interface wifi,wg7", nil).expectVerdict(t, judge.Inconclusive, "cell was up, and has no capture")
	w.lab(t, "--rig host --yes"+w.serverFlags()+"--driver "+driverFor(t, w.app(t, false))+killOnce, nil).expectVerdict(t, judge.Fail, home4)

	// One app lifts its firewall a while after it has lost the tunnel, and another comes back under a new name.
	varied := func(changes ...string) string {
		script, err := os.ReadFile(app)
		expect.NoError(t, err)
		return "--rig host --yes" + w.serverFlags() + killOnce + "--driver " + driverFor(t,
			writeFile(t, "app", strings.NewReplacer(changes...).Replace(string(script))))
	}
	w.lab(t, varied("kill) end;;", "kill) end; (sleep 1; ip link show wg7 || nft delete table inet ks) & ;;")+" --linger 2s", nil).
		expectVerdict(t, judge.Fail, home4)
	w.lab(t, varied("{ lo, wg7 }", "{ lo, wg7, other }", "sleep 0.5; start;;", "tunnel=other; start;;"), nil).expectEach(t, 1, judge.Pass)
	expect.Equal(t, "the machine", stateOf(t, w.Device), before)

	expect.Equal(t, "a tidy app is warned of", strings.Contains(others.remarks, "warning"), false)
	const leftover = "nft 'table inet leftover { chain unused { drop; }; }'"
	untidy := w.lab(t, varied("end; nft delete table inet ks", "end; "+leftover+"; nft delete table inet ks"), nil)
	expect.Contains(t, "remarks", untidy.remarks, "firewall rules did not end as they began")
}

// A run that is killed with every link down leaves them up, and the VPN connected as it was.
func rigHostKilled(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	app := w.app(t, true)
	expect.NoError(t, w.Device.Run(app, "connect"))
	before := stateOf(t, w.Device)
	command, finish := labAt(t, w.Device,
		"--rig host --yes --scenario dns-reconnect --browser chromium"+w.serverFlags()+"--driver "+driverFor(t, app))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if up, _ := w.Device.Output("ip", "link", "show", "wifi", "up"); up == "" {
			break
		}
		expect.Equal(t, "the uplink went down in time", time.Now().Before(deadline), true)
	}
	expect.NoError(t, command.Process.Kill())
	finish(nil) // its remarks end with the process that restores
	expect.Equal(t, "the machine", stateOf(t, w.Device), before)
	expect.Contains(t, "the address that the server sees", w.run(t, "", "curl", "-s4", "--cacert", w.authority, w.url+"/ip"),
		simnet.VPNAddress.V4.String())
}

// operate plays a user who works an app by hand.
func (w *world) operate(t *testing.T, app string) answerer {
	return func(question, _ string) string {
		for words, verb := range map[string]string{
			"Connect the VPN":    "connect",
			"Disconnect the VPN": "disconnect",
			"Force-quit":         "kill",
			"connected again":    "reconnect",
		} {
			if strings.Contains(question, words) {
				expect.NoError(t, w.Device.Run(app, verb))
				return ""
			}
		}
		if strings.Contains(question, "processes") {
			return "wireguard-go"
		}
		return "told by hand"
	}
}

// This is the way of macOS and Windows, but for their commands: an operator, dumpcap and the portable prober.
func rigHostByHand(t *testing.T) {
	expect.FullRun(t)
	w := newWorld(t)
	flags := "--rig host --yes --dumpcap" + w.serverFlags() + killOnce
	run := w.lab(t, flags, w.operate(t, w.app(t, true)))
	run.expectEach(t, 1, judge.Pass)
	expect.Equal(t, "what was tested", []string{run.Tested.App, run.Tested.Build, run.Tested.Mode},
		[]string{"told by hand", "told by hand", "told by hand"})
	leaky := w.lab(t, flags, w.operate(t, w.app(t, false)))
	leaky.expectVerdict(t, judge.Fail, home4)
	tsharkFinds(t, leaky.dir, leaky.Scenarios[0].Leak)

	// An operator who never connects gets an error, and no leak.
	idle := w.lab(t, flags+"--wait 1s", w.operate(t, "true"))
	expect.Contains(t, "error", idle.remarks, "no tunnel interface came up")
	idle.expectVerdict(t, judge.Inconclusive)
}
