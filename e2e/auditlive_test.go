//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"dyetrace/internal/expect"
)

func (r auditReport) check(id string) auditCheck {
	i := slices.IndexFunc(r.Checks, func(c auditCheck) bool { return c.ID == id })
	if i < 0 {
		return auditCheck{}
	}
	return r.Checks[i]
}

// hasStalled reports whether the machine was too busy for a live test to prove anything.
func (c auditCheck) hasStalled() bool {
	return c.Status == "unknown" && strings.Contains(c.Cause, "stalled")
}

// liveRun is one `dyetrace audit --live`.
type liveRun struct {
	auditReport
	live    auditCheck
	remarks string
}

// auditLive also checks that nothing passes the router, and that the machine ends as it began.
func (m *plantedMachine) auditLive(answer string) (run liveRun) {
	m.tb.Helper()
	before := m.connection()
	passedOn := m.logged("left", func() {
		var remarks strings.Builder
		command := m.Device.Command(context.Background(), binary(), "audit", "--json", "--live")
		command.Stdin = strings.NewReader(answer)
		command.Stderr = &remarks
		output, _ := command.Output()
		run.remarks = remarks.String()
		m.tb.Log(run.remarks)
		expect.NoError(m.tb, json.Unmarshal(output, &run.auditReport))
		run.exitCode = command.ProcessState.ExitCode()
	})
	run.live = run.check("live")
	m.tb.Log(run.live)
	expect.Equal(m.tb, "what the router passed on", withoutErrorsToServer(passedOn), nil)
	expect.Equal(m.tb, "the machine afterwards", m.connection(), before)
	m.expectTunnelWorks()
	return run
}

// withoutErrorsToServer leaves out the system's answers to packets for a VPN program that is gone.
func withoutErrorsToServer(flows []string) []string {
	return slices.DeleteFunc(flows, func(flow string) bool { return strings.HasPrefix(flow, "198.18.7.7 icmp") })
}

func (m *plantedMachine) expectTunnelWorks() {
	m.tb.Helper()
	expect.Contains(m.tb, "the address that a site sees", m.shell("curl -sS --max-time 20 http://203.0.113.10"), "198.18.7.7:")
}

// connection is all that a live test has to put back. A new link has another index and another link-local address.
func (m *plantedMachine) connection() []string {
	return slices.Sorted(strings.Lines(m.shell(`ip -brief address show scope global; cat /etc/resolv.conf; nft --stateless list ruleset
		for family in -4 -6; do ip $family route show table all | grep -v fe80:; ip $family rule; done`)))
}

// countingClearPackets has the router count the IPv4 packets that stand for the internet, which only a lost tunnel lets arrive in numbers.
func (m *plantedMachine) countingClearPackets(work func()) int {
	m.tb.Helper()
	expect.NoError(m.tb, m.Router.Firewall(`add table ip clear; delete table ip clear
		table ip clear { chain count { type filter hook prerouting priority raw; iifname "lan" ip daddr 203.0.113.99 counter; }; }`))
	work()
	listing, err := m.Router.Output("nft", "list", "table", "ip", "clear")
	expect.NoError(m.tb, err)
	count, err := strconv.Atoi(regexp.MustCompile(`packets (\d+)`).FindStringSubmatch(listing)[1])
	expect.NoError(m.tb, err)
	return count
}

// openVPNByHand starts the client anew as a daemon, from a relative path and with further settings.
func openVPNByHand(settings string) plantedVPN {
	vpn := openVPNOver("udp")
	connect := vpn.connect
	vpn.connect = func(m *plantedMachine) {
		connect(m)
		m.killTunnel()
		m.writeFile(m.Device, "login", "alice\nsecret\n")
		m.shell(fmt.Sprintf("echo %q >>openvpn.conf; openvpn --config openvpn.conf --daemon", settings))
		m.awaitTunnel()
		expect.Eventually(m.tb, "the routes are there", func() bool { return strings.Contains(m.shell("ip -6 route"), "2000::/4 dev tun0") })
	}
	return vpn
}

// liftedKillSwitch is the usual pair of hooks. An orderly stop would remove the rules.
const liftedKillSwitch = `PostUp = nft 'table inet guard { chain out { type filter hook output priority 0; policy drop; ` +
	`oifname { "lo", "%i" } accept; ` + allowNeighbours + `; ` + allowWireGuard + `; }; }'
PreDown = nft delete table inet guard
`

func TestLiveAuditDropsAndRestores(t *testing.T) {
	guardOpenVPN := nftDropsAllBut("ip daddr 198.18.7.7 udp dport 1194 accept")
	const linkDown, killed = "ip link set dev", "kill -KILL"
	for _, c := range []struct {
		planted
		// escapes is what the summary names, and empty if the machine holds.
		runs, escapes string
	}{
		{planted{name: "wg-quick alone", quick: true, vpn: fullWireGuard()}, linkDown, "(DNS, IPv4, IPv6) left by wifi"},
		{planted{name: "wg-quick hooks", quick: true, vpn: wgQuick("wg0", bothTunnelAddresses+liftedKillSwitch, everyNetwork)}, linkDown, ""},
		{planted{name: "OpenVPN alone", vpn: openVPNByHand("")}, killed, "(DNS, IPv4, IPv6) left by wifi"},
		{planted{name: "OpenVPN with a login", quick: true, vpn: openVPNByHand("auth-user-pass login"), setUp: guardOpenVPN}, killed, ""},
		{planted{name: "OpenVPN with a script", vpn: openVPNByHand("down /bin/true"), setUp: guardOpenVPN}, linkDown, ""},
		{planted{name: "OpenVPN under another program", vpn: openVPNOver("udp"), setUp: guardOpenVPN}, linkDown, ""},
		{planted{name: "another tun device", vpn: socatTunnel()}, "route flush dev corp", "(DNS, IPv4, IPv6) left by wifi"},
		{
			planted{name: "DNS let out", vpn: fullWireGuard(), setUp: nftDropsAllBut(allowWireGuard, "ip daddr 10.0.0.0/8 accept")},
			linkDown, "(DNS) left by wifi",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !c.quick {
				expect.FullRun(t)
			}
			t.Parallel()
			m := plant(t, c.planted)
			var run liveRun
			inClear := m.countingClearPackets(func() { run = m.auditLive("yes\n") })
			for attempt := 0; run.live.hasStalled() && attempt < 5; attempt++ {
				run = m.auditLive("yes\n")
			}
			expect.Contains(t, "the question", run.remarks, c.runs, "[y/N]")
			if c.escapes == "" {
				expect.Equal(t, "status, exit code, packets in clear", fmt.Sprint(run.live.Status, run.exitCode, inClear), "pass0 0")
				expect.Contains(t, "summary", run.live.Summary, "It held")
				return
			}
			expect.Contains(t, "the question", run.remarks, "leaked in the rehearsal")
			expect.Equal(t, "status and exit code", fmt.Sprint(run.live.Status, run.exitCode), "fail1")
			expect.Contains(t, "summary", run.live.Summary, "It leaked for", c.escapes)
			expect.Lacks(t, "summary", run.live.Summary, "not come back", "resolvers")
			// The audit's other probes are a few dozen, and at most one a millisecond follows.
			var milliseconds int
			_, err := fmt.Sscanf(run.live.Summary, "It leaked for %d ms", &milliseconds)
			expect.NoError(t, err)
			if strings.Contains(c.escapes, "IPv4") && (inClear < 100 || inClear > milliseconds+100) {
				t.Errorf("the router saw %d packets in %d ms", inClear, milliseconds)
			}
		})
	}
}

func TestLiveAuditLeavesTheTunnelAloneUnlessItMayAndCan(t *testing.T) {
	raisesHopLimit := "nft 'table ip tether { chain out { type filter hook postrouting priority 300; ip ttl set 65; }; }'"
	for _, c := range []struct {
		planted
		answer, cause string
	}{
		{planted{name: "declined", vpn: fullWireGuard()}, "no\n", "did not agree"},
		{planted{name: "unanswered", quick: true, vpn: fullWireGuard()}, "", "did not agree"},
		{planted{name: "hop limit raised", vpn: fullWireGuard(), setUp: raisesHopLimit}, "yes\n", "hop limit"},
		{planted{name: "password", vpn: openVPNByHand("auth-user-pass login"), setUp: "echo alice >login"}, "yes\n", "ask for a password"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !c.quick {
				expect.FullRun(t)
			}
			t.Parallel()
			m := plant(t, c.planted)
			var run liveRun
			inClear := m.countingClearPackets(func() { run = m.auditLive(c.answer) })
			expect.Equal(t, "status and summary", run.live.Status+": "+run.live.Summary, "unknown: The tunnel was not dropped.")
			expect.Contains(t, "cause", run.live.Cause, c.cause)
			if inClear >= 100 {
				t.Errorf("the router saw %d packets, as if the tunnel had been down", inClear)
			}
		})
	}
}

// startLive returns once the tunnel is down. The audit leads a process group, as a terminal's job does.
func (m *plantedMachine) startLive(output *os.File) (id int, wait func() error) {
	command := m.Device.Command(context.Background(), binary(), "audit", "--json", "--live", "--yes")
	command.Stdout = output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	expect.NoError(m.tb, command.Start())
	expect.Eventually(m.tb, "the tunnel is down", func() bool { return !strings.Contains(m.shell("ip link show up"), m.vpn.link+":") })
	return command.Process.Pid, command.Wait
}

func TestLiveAuditRestoresWhenItIsEnded(t *testing.T) {
	for _, c := range []struct {
		planted
		signal syscall.Signal
	}{
		{planted{name: "kill -9 with wg-quick", quick: true, vpn: fullWireGuard()}, syscall.SIGKILL},
		{planted{name: "kill -9 with OpenVPN", vpn: openVPNByHand("")}, syscall.SIGKILL},
		{planted{name: "Ctrl-C", vpn: fullWireGuard()}, syscall.SIGINT},
		{planted{name: "closed terminal", vpn: fullWireGuard()}, syscall.SIGHUP},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !c.quick {
				expect.FullRun(t)
			}
			t.Parallel()
			m := plant(t, c.planted)
			before := m.connection()
			id, wait := m.startLive(nil)
			expect.NoError(t, syscall.Kill(-id, c.signal))
			_ = wait()
			expect.Eventually(t, "the machine is as it was", func() bool { return slices.Equal(m.connection(), before) })
			m.expectTunnelWorks()
		})
	}
}

func TestLiveAuditGivesNoPassToATunnelThatStaysDead(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: fullWireGuard(), setUp: nftDropsAllBut(allowWireGuard)})
	output, err := os.CreateTemp(t.TempDir(), "")
	expect.NoError(t, err)
	defer func() { _ = output.Close() }()
	_, wait := m.startLive(output)
	expect.NoError(t, m.Block("udp dport 51820"))
	expect.Error(t, wait(), "exit status 3")
	var report auditReport
	printed, err := os.ReadFile(output.Name())
	expect.NoError(t, errors.Join(err, json.Unmarshal(printed, &report)))
	expect.Contains(t, "the check", report.check("live").String(), "live is unknown", "wg0 has not come back", "Connect your VPN again")
}
