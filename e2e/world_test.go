//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

const (
	worldKey     = "a-lab-key-for-the-tests"
	providerName = "nl1.vpn.example"
)

// world stands for the real internet: the user's server, a VPN provider, and the user's machine as its Device.
type world struct {
	*site
	provider *sandbox.Host
	keys     simnet.WireGuardKeys
}

func newWorld(t *testing.T) *world {
	t.Helper()
	return worldAround(t, publicSiteAt(t, "https://"+simnet.Domain, simnet.Options{}, "--lab-key", worldKey, "--quic", "off"))
}

func worldAround(t *testing.T, s *site) *world {
	t.Helper()
	w := &world{site: s}
	var err, keysErr error
	w.provider, err = w.AddVPNServer(false)
	w.keys, keysErr = simnet.NewWireGuardKeys()
	expect.NoError(t, errors.Join(err, keysErr))
	expect.NoError(t, simnet.UsualWireGuard.Serve(w.provider, w.keys))
	// The home router answers as most do, and knows the provider's name.
	_, err = w.Router.Start("started", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--dns-forward-max=2000",
		"--interface=lan", "--server="+simnet.ProviderResolverAddress.V4.String(), "--local=/vpn.example/",
		"--host-record="+providerName+","+simnet.VPNAddress.V4.String())
	expect.NoError(t, errors.Join(err, w.Device.SetResolvConf("nameserver 192.168.1.1\n")))
	return w
}

// addCellular gives a host a second way out, which it uses only if it must.
func (w *world) addCellular(t *testing.T, host *sandbox.Host) {
	t.Helper()
	expect.NoError(t, errors.Join(
		sandbox.Link(w.Detour, "mast", host, "cell"),
		w.Detour.IP("address add 100.64.9.1/24 dev mast", "address add 2001:db8:2:9::1/64 dev mast"),
		host.IP("address add 100.64.9.9/24 dev cell", "address add 2001:db8:2:9::9/64 dev cell",
			"route add 0.0.0.0/0 via 100.64.9.1 metric 2000", "route add ::/0 via 2001:db8:2:9::1 metric 2000"),
	))
}

func (w *world) serverFlags() string {
	return fmt.Sprintf(" --server %s --lab-key %s --server-ca %s --wait 20s --linger 1s ", w.url, worldKey, w.authority)
}

const killSwitch = `add table inet ks; delete table inet ks; ` +
	`table inet ks { chain output { type filter hook output priority 0; policy drop; oifname { lo, TUNNEL } accept; ` +
	`ip daddr 198.18.7.7 udp dport 51820 accept; icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept; }; }`

// wireGuardFile is as a provider's site hands it out.
func (w *world) wireGuardFile(t *testing.T, hook string) string {
	encode := base64.StdEncoding.EncodeToString
	return writeFile(t, "nl1.conf", strings.ReplaceAll(fmt.Sprintf(`[Interface]
# Device: a test
PrivateKey = %s
Address = 10.64.0.2/32,fd64::2/128
DNS = 10.64.0.1
%s

[Peer]
PublicKey = %s
AllowedIPs = 0.0.0.0/0,::0/0
Endpoint = %s:51820
`, encode(w.keys.Device.Bytes()), hook, encode(w.keys.Server.PublicKey().Bytes()), providerName), "\n", "\r\n"))
}

// sharedDir shows in a nested sandbox too, which hides the tests' own temporary folder.
func sharedDir(t *testing.T) string {
	dir, err := os.MkdirTemp(filepath.Dir(binary()), "")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(sharedDir(t), name)
	expect.NoError(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

// app returns a VPN app made of wireguard-go: a script that takes connect, disconnect, kill and reconnect.
func (w *world) app(t *testing.T, strict bool) string {
	encode := base64.StdEncoding.EncodeToString
	settings := writeFile(
		t,
		"wg7.conf",
		fmt.Sprintf("[Interface]\nPrivateKey=%s\nFwMark=7\n[Peer]\nPublicKey=%s\nAllowedIPs=0.0.0.0/0,::/0\nEndpoint=%s:51820\n",
			encode(w.keys.Device.Bytes()), encode(w.keys.Server.PublicKey().Bytes()), simnet.VPNAddress.V4),
	)
	firewall := "true"
	if strict {
		firewall = "nft '" + strings.ReplaceAll(killSwitch, "TUNNEL", "wg7") + "'"
	}
	return writeFile(t, "app", fmt.Sprintf(`#!/bin/sh -e
tunnel=wg7
end() { pkill -9 --ns $$ --nslist net -x wireguard-go || true; while [ -n "$(ip link show type tun)" ]; do sleep 0.02; done; }
start() {
	mkdir -p /run/wireguard; mount -t tmpfs tmpfs /run/wireguard
	wireguard-go $tunnel >/dev/null 2>&1; wg setconf $tunnel %s
	ip address add 10.64.0.2/32 dev $tunnel; ip address add fd64::2/128 dev $tunnel; ip link set $tunnel up
	for v in -4 -6; do ip $v route replace default dev $tunnel table 7; done
}
case $1 in
connect)
	%s; start
	for v in -4 -6; do ip $v rule add priority 100 table main suppress_prefixlength 0; ip $v rule add priority 101 not fwmark 7 table 7; done
	cat /etc/resolv.conf >"$0.resolv"; echo nameserver 10.64.0.1 >/etc/resolv.conf;;
disconnect)
	end; nft delete table inet ks 2>/dev/null || true
	if [ -e "$0.resolv" ]; then
		for v in -4 -6; do ip $v rule delete priority 100; ip $v rule delete priority 101; done
		cat "$0.resolv" >/etc/resolv.conf; rm "$0.resolv"
	fi;;
kill) end;;
reconnect) end; sleep 0.5; start;;
esac
`, settings, firewall))
}

func driverFor(t *testing.T, app string) string {
	path := filepath.Join(filepath.Dir(app), "driver.toml")
	expect.NoError(t, os.WriteFile(path, []byte(`version = 1
app = "A test app"
provider = "Example VPN"
mode = "as the test says"
vpn_server = "nl1"
processes = ["wireguard-go"]
protected_resolvers = ["10.64.0.1"]
[commands]
version = "wireguard-go --version"
connect = "./app connect"
disconnect = "./app disconnect"
kill = "./app kill"
reconnect = "./app reconnect"
`), 0o644))
	return path
}

// answerer plays the operator. It gets each question, with all that was printed until then.
type answerer func(question, printed string) string

// labAt starts `dyetrace lab run` on a host. finish answers its questions until it ends.
func labAt(t *testing.T, host *sandbox.Host, flags string) (command *exec.Cmd, finish func(answerer) labRun) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 6*time.Minute)
	t.Cleanup(cancel)
	dir := filepath.Join(t.TempDir(), "bundle")
	command = host.Command(ctx, binary(), append([]string{"lab", "run", "--json", "--out", dir}, strings.Fields(flags)...)...)
	var output bytes.Buffer
	command.Stdout = &output
	answers, inputErr := command.StdinPipe()
	remarks, remarksErr := command.StderrPipe()
	expect.NoError(t, errors.Join(inputErr, remarksErr, command.Start()))
	return command, func(answer answerer) labRun {
		t.Helper()
		run := labRun{dir: dir}
		t.Cleanup(func() {
			if t.Failed() || testing.Verbose() {
				t.Log(flags, "\n", run.remarks)
			}
		})
		for lines := bufio.NewScanner(remarks); lines.Scan(); {
			run.remarks += lines.Text() + "\n"
			if question, is := strings.CutPrefix(lines.Text(), "? "); is && answer != nil {
				_, _ = fmt.Fprintln(answers, answer(question, run.remarks))
			} else if is {
				_ = answers.Close()
			}
		}
		_ = command.Wait()
		run.code = command.ProcessState.ExitCode()
		if output.Len() > 0 {
			expect.NoError(t, json.Unmarshal(output.Bytes(), &run.Result))
		}
		return run
	}
}

// lab runs on the user's machine.
func (w *world) lab(t *testing.T, flags string, answer answerer) labRun {
	t.Helper()
	_, finish := labAt(t, w.Device, flags)
	return finish(answer)
}

var labExitCodes = map[judge.Verdict]int{judge.Pass: 0, judge.Fail: 1, judge.Inconclusive: 3}

// expectVerdict checks the one scenario of a run, the exit code, and words in its summary or reasons.
func (run labRun) expectVerdict(t *testing.T, want judge.Verdict, words ...string) {
	t.Helper()
	expect.Equal(t, "scenarios", len(run.Scenarios), 1)
	said := fmt.Sprint(run.Scenarios[0].Summary, run.Scenarios[0].Reasons)
	expect.Equal(t, said, run.Scenarios[0].Verdict, want)
	expect.Equal(t, "exit code", run.code, labExitCodes[want])
	expect.Contains(t, "summary and reasons", said, words...)
}

// stateOf is all that a rig might change on a machine and has to put back.
func stateOf(t *testing.T, host *sandbox.Host) []string {
	t.Helper()
	output, err := host.Output(
		"sh",
		"-ec",
		`ip -brief link; ip -brief address show scope global; ip -4 route show table all; ip -6 route show table all | grep -v fe80:
		ip -4 rule; ip -6 rule
		nft list ruleset; cat /etc/resolv.conf; grep . /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding`,
	)
	expect.NoError(t, err)
	return slices.Compact(slices.Sorted(strings.Lines(output)))
}
