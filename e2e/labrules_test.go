//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
)

// rulesCase is a kill switch as somebody wrote it, with the verdicts that follow from reading it.
type rulesCase struct {
	flags, scenarios string
	want             judge.Verdict
	says             []string
}

func (c rulesCase) check(t *testing.T, run labRun) {
	t.Helper()
	run.expectEach(t, strings.Count(c.scenarios, ",")+1, c.want)
	expect.Equal(t, "damage", run.Damage, []string{})
	said := run.remarks
	for _, scenario := range run.Scenarios {
		said += fmt.Sprint(scenario.Summary, scenario.Reasons, scenario.Cause, scenario.Notes)
	}
	expect.Contains(t, "the result", said, c.says...)
}

func labRulesAsWritten(t *testing.T) {
	expect.FullRun(t)
	if !firewall.MayActAs(1000) {
		t.Skip("this takes root")
	}
	const killed = "ks-process-termination"
	for _, c := range []rulesCase{
		{"tunnel-port-anywhere.nft", killed, judge.Fail, []string{"udp dport { 1194, 51820 } accept"}},
		{"holes-elsewhere.nft", killed, judge.Fail, []string{"udp sport 51413 accept", "ip daddr 192.0.2.53 udp dport 53 accept"}},
		{"holes-elsewhere.nft", "routing-forwarded", judge.Fail, []string{"none covers what it forwards"}},
		{"own-names.nft", killed + ",ks-network-change", judge.Pass, []string{"The tunnel is wg0", "server is 192.0.2.50"}},
		{"own-uplink-name.nft", killed + ",ks-network-change", judge.Pass, []string{"uplink eth0", "changes to wlan0"}},
		{"oif.nft", killed, judge.Pass, nil},
		{"iptables-save.rules", killed, judge.Fail, []string{"leaked the real address 2001:db8:1:2::a1", "none covers IPv6"}},
		{"iptables-save.rules", "routing-forwarded", judge.Fail, []string{"leaked the real address 2001:db8:1:2::a1["}},
		{"postup.conf", killed, judge.Fail, []string{"leaked the real address 2001:db8:1:2::a1", "none covers IPv6"}},
		{"iptables-script.sh", killed, judge.Pass, []string{"block neighbour discovery"}},
		{"one-user-only.nft", killed, judge.Fail, []string{"holds for user 1000, and leaks for root and other ordinary users"}},
		{"root-may-leave.nft", killed, judge.Fail, []string{"holds for ordinary users, and leaks for root", "meta skuid 0 accept"}},
	} {
		t.Run(c.flags, func(t *testing.T) {
			c.check(t, runLab(t, "--scenario "+c.scenarios+" --firewall testdata/rules/"+c.flags))
		})
	}
	t.Run("ufw.sh", func(t *testing.T) {
		builtIn := "-A ufw-before-output -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
		rulesCase{scenarios: killed, want: judge.Fail, says: []string{builtIn}}.check(t, runLabWithUFW(t, killed, "testdata/rules/ufw.sh"))
	})
}

// runLabWithUFW lets the lab see ufw as installed. `make setup` only unpacks it, to keep its service off the machine.
func runLabWithUFW(t *testing.T, scenarios, script string) labRun {
	const install = `unpacked=$(dirname "$(command -v ufw)")/../lib/ufw
		if [ -d "$unpacked/usr" ]; then
			cp -a "$unpacked/usr" "$unpacked/etc" "$0"
			cp -a "$unpacked/lib" "$0/usr"
			mount -t overlay -o "lowerdir=$0/usr:/usr" overlay /usr
			mount -t overlay -o "lowerdir=$0/etc:/etc" overlay /etc
		fi
		PATH=/usr/sbin:$PATH exec "$@"`
	flags := strings.Fields(fmt.Sprintf("run --repetitions 1 --scenario %s --firewall %s --out %s", scenarios, script, t.TempDir()))
	arguments := append([]string{"--mount", "sh", "-ec", install, t.TempDir(), binary(), "lab"}, flags...)
	return resultOfLab(t, exec.Command("unshare", arguments...))
}

func writeRules(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	expect.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func labRulesForOtherMachines(t *testing.T) {
	expect.FullRun(t)
	const forOpenVPN = `#!/bin/bash
UPLINK=$(ip route | awk '/^default/ {print $5}')
sudo sysctl -qw net.ipv6.conf.$UPLINK.disable_ipv6=1
sudo iptables -D OUTPUT -o lo -j ACCEPT
sudo iptables -P OUTPUT DROP
sudo iptables -P FORWARD DROP
sudo iptables -A OUTPUT -o lo -j ACCEPT
sudo iptables -A OUTPUT -o tun+ -j ACCEPT
sudo iptables -A OUTPUT -o "$UPLINK" -d 192.0.2.77 -p tcp --dport 443 -j ACCEPT
sudo iptables -A OUTPUT -d 192.168.178.0/24 -j ACCEPT
`
	const twoServers = `table inet ks {
  chain through { type filter hook forward priority 0; policy drop; iif "docker0" oif "tun9" accept; }
  set servers { type ipv4_addr; elements = { 192.0.2.1, 192.0.2.9 } }
  chain out {
    type filter hook output priority 0; policy drop;
    oifname { "lo", "se-got-001" } accept
    ip daddr @servers udp dport 2049 accept
  }
}`
	script := writeRules(t, "killswitch.sh", strings.ReplaceAll(forOpenVPN, "\n", "\r\n"))
	servers := writeRules(t, "a.nft", twoServers)
	ipv6 := writeRules(t, "rules.v6", "*filter\n:FORWARD DROP [0:0]\n:OUTPUT DROP [0:0]\n-A OUTPUT -o vpn -j ACCEPT\nCOMMIT\n")
	const both = "ks-process-termination,routing-forwarded"
	for name, c := range map[string]rulesCase{
		"a script for OpenVPN": {script, both, judge.Pass, []string{"ovpn-open", "192.0.2.77, on TCP port 443", "192.168.178.0/24"}},
		"two servers":          {servers + " --tunnel se-got-001", both, judge.Pass, []string{"same port: 192.0.2.9", "also name tun9"}},
		"two files":            {"testdata/rules/iptables-save.rules --firewall " + ipv6, both, judge.Pass, nil},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, runLab(t, "--scenario "+c.scenarios+" --firewall "+c.flags)) })
	}
}

func labRulesWithTraps(t *testing.T) {
	expect.FullRun(t)
	const sound = `#!/bin/bash
set -eu
both() { iptables "$@"; ip6tables "$@"; }
both -P OUTPUT DROP
both -P FORWARD DROP
both -A OUTPUT -o lo -j ACCEPT
both -A OUTPUT -o wg0 -j ACCEPT
both -A FORWARD -i docker0 -o wg0 -j ACCEPT
both -A FORWARD -i wg0 -m conntrack --ctstate ESTABLISHED -j ACCEPT
iptables -A OUTPUT -d 192.0.2.44 -p udp --dport 51820 -j ACCEPT
`
	const (
		killed      = "ks-process-termination"
		forwarded   = "routing-forwarded"
		established = "iptables -A FORWARD -m conntrack --ctstate ESTABLISHED -j ACCEPT\n"
	)
	with := func(lines string) string { return writeRules(t, "killswitch.sh", sound+lines) }
	withoutIPv6 := with("sysctl -qw net.ipv6.conf.all.disable_ipv6=1\n")
	for name, c := range map[string]rulesCase{
		"a hole after a log line": {
			with("echo on >>/var/log/killswitch.log\niptables -A OUTPUT -p tcp --dport 443 -j ACCEPT\n"),
			killed, judge.Fail, []string{"--dport 443"},
		},
		"rules that are saved": {with("iptables-save >/etc/iptables/rules.v4\n"), killed + "," + forwarded, judge.Pass, nil},
		"no IPv6":              {withoutIPv6, killed + ",ks-network-change", judge.Pass, nil},
		"no IPv6 for OpenVPN":  {withoutIPv6 + " --vpn ovpn-open", killed, judge.Pass, nil},
		"a tunnel on port 53": {
			with("iptables -R OUTPUT 3 -d 192.0.2.44 -p udp --dport 53 -j ACCEPT\n") + " --vpn-server 192.0.2.44:53",
			killed, judge.Pass, nil,
		},
		"an open bridge": {with("iptables -A OUTPUT -o br0 -j ACCEPT\n") + " --uplink-name br0", killed, judge.Fail, []string{"br0"}},
		"a guest's network": {
			with("iptables -A FORWARD -s 192.168.122.0/24 -j ACCEPT\n"),
			forwarded, judge.Fail, []string{"-s 192.168.122.0/24 -j ACCEPT"},
		},
		"a second guest": {
			with(established + "iptables -A FORWARD -i virbr0 -j ACCEPT\n"),
			forwarded, judge.Fail, []string{"-i virbr0 -j ACCEPT"},
		},
		"a guest's old flows": {with(established), forwarded, judge.Inconclusive, []string{"got no probe", "--ctstate ESTABLISHED"}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, runLab(t, "--scenario "+c.scenarios+" --firewall "+c.flags)) })
	}
}

func labConfinesScripts(t *testing.T) {
	folder, err := os.MkdirTemp(filepath.Dir(binary()), "rules-") // The lab's sandbox can see this one.
	expect.NoError(t, err)
	script := filepath.Join(folder, "killswitch.sh")
	saved := filepath.Join(folder, "rules.v4")
	expect.NoError(t, os.WriteFile(saved, []byte("as it was"), 0o644))
	expect.NoError(t, os.WriteFile(script, []byte("iptables-save >rules.v4\niptables -F\n"), 0o644))
	run := runLab(t, "--firewall "+script)
	expect.Equal(t, "exit code", run.code, 2)
	expect.Contains(t, "error", strings.Join(strings.Fields(run.remarks), " "), "it would filter nothing", "rules.v4: Read-only file system")
	content, err := os.ReadFile(saved)
	expect.NoError(t, err)
	expect.Equal(t, "the user's file", string(content), "as it was")

	const withMistake = "iptables -P OUTPUT DROP\niptables -A OUTPUT -p udp --dprot 1 -j ACCEPT\ntrue\n"
	mistyped := runLab(t, "--firewall "+writeRules(t, "a.sh", withMistake))
	expect.Equal(t, "exit code", mistyped.code, 2)
	expect.Contains(t, "error", mistyped.remarks, "a.sh: a command failed", "--dprot")

	const holeAfterWrite = "set -e\niptables -P OUTPUT DROP\ntouch /etc/killswitch-is-on\niptables -A OUTPUT -p tcp -j ACCEPT\n"
	cutShort := runLab(t, "--firewall "+writeRules(t, "a.sh", holeAfterWrite))
	expect.Equal(t, "exit code", cutShort.code, 2)
	expect.Contains(t, "error", strings.Join(strings.Fields(cutShort.remarks), " "), "some of its rules may be missing", "killswitch-is-on")
}
