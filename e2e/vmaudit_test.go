//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

// auditedVM is the virtual machine behind a planted machine's router, which logs what arrives.
type auditedVM struct {
	*virtualMachine
	network *plantedMachine
}

func TestAuditOnARealSystem(t *testing.T) {
	image := vmImage(t)
	network := plant(t, planted{vpn: wireGuardFileOnly("wg0", bothTunnelAddresses, everyNetwork)})
	files := serveOpenVPNToVM(t, network)
	files["/usr/bin/dyetrace"] = binary()
	files["/root/provider.conf"] = filepath.Join(network.Device.Dir, "wg0.conf")
	files["/etc/systemd/system/dyetrace-monitor.service"] = "../packaging/dyetrace-monitor.service"
	vm := auditedVM{bootVM(t, image, network.Network, files), network}
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"wg-quick without DNS", vm.wgQuickWithoutDNS},
		{"wg-quick as a unit", vm.wgQuickAsAUnit},
		{"NetworkManager", vm.networkManager},
		{"ufw", vm.ufw},
		{"firewalld", vm.firewalld},
		{"OpenVPN as a unit", vm.openVPNAsAUnit},
		{"the monitor as a unit", vm.monitorAsAUnit},
	} {
		t.Run(c.name, func(t *testing.T) {
			network.tb = t
			defer vm.run(t, `for table in dyetrace_killswitch guard; do nft delete table inet $table || true; done`)
			c.test(t)
		})
	}
}

// writeWireGuard returns a script that writes the provider's file, with further lines under [Interface].
func writeWireGuard(path, lines string) string {
	return fmt.Sprintf("(umask 077; { echo '[Interface]'; cat <<'END'; tail -n +2 provider.conf; } >%s\n%s\nEND\n)\n", path, lines)
}

const tunnelDNS = "DNS = 10.64.0.1\n"

func (vm auditedVM) wgQuickWithoutDNS(t *testing.T) {
	vm.run(t, writeWireGuard("wg0.conf", "")+"wg-quick up ./wg0.conf")
	defer vm.run(t, "wg-quick down ./wg0.conf")
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "dns bound-socket")
	asUser := vm.audit(t, "runuser -u alice -- dyetrace audit")
	expectFailing(t, asUser, "dns bound-socket")
	expect.Contains(t, "the user's dns check", asUser.check("dns").String(), "192.168.1.1", "systemd-resolved", "resolvectl dns wg0 ADDRESS")

	// With a resolver of its own, the tunnel still shares the names with the router.
	vm.run(t, "resolvectl dns wg0 10.64.0.1")
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "dns bound-socket")
	report := vm.audit(t, "runuser -u alice -- sudo dyetrace audit")
	expectFailing(t, report, "dns "+unguarded)
	vm.applyFixes(t, report)
	vm.expectSound(t, vm.audit(t, "dyetrace audit"))
}

func (vm auditedVM) wgQuickAsAUnit(t *testing.T) {
	vm.run(t, writeWireGuard("/etc/wireguard/wg0.conf", tunnelDNS+liftedKillSwitch)+"systemctl start wg-quick@wg0")
	defer vm.run(t, "systemctl stop wg-quick@wg0")
	asUser := vm.audit(t, "runuser -u alice -- dyetrace audit --live --yes")
	expectFailing(t, asUser, "")
	expect.Equal(t, "the user's exit code", asUser.exitCode, 3)
	expect.Contains(t, "the user's live check", asUser.check("live").String(), "not dropped", "sudo dyetrace audit --live")
	vm.expectSound(t, vm.auditLive(t, "systemctl restart 'wg-quick@wg0.service'"))
}

const importIntoNetworkManager = "nmcli connection import type wireguard file wg0.conf; nmcli connection up wg0\n"

// NetworkManager hides the router's resolvers while its VPN is up, and brings them back when it is gone.
func (vm auditedVM) networkManager(t *testing.T) {
	allowLAN := nftDropsAllBut(allowWireGuard, "ip daddr 192.168.1.0/24 accept")
	vm.run(t, writeWireGuard("wg0.conf", tunnelDNS)+importIntoNetworkManager+"TUNNEL=wg0\n"+allowLAN)
	defer vm.run(t, "nmcli connection delete wg0")
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "")
	vm.run(t, "nmcli connection down wg0; until resolvectl dns eth0 | grep -q 192.168.1.1; do sleep 0.1; done")
	expect.Equal(t, "what the router sees without the tunnel", vm.realLeaks(t), "dns")
	vm.run(t, "nmcli connection up wg0")

	report := vm.auditLive(t, "nmcli connection down uuid")
	expectFailing(t, report, "tunnel-down live")
	expect.Contains(t, "the live check", report.check("live").Summary, "It leaked for", "(DNS) left by eth0")
	vm.applyFixes(t, report)
	vm.expectSound(t, vm.auditLive(t, "nmcli connection down uuid"))
}

// ufw's stock rules let IPv6 pings out, whatever its policy.
func (vm auditedVM) ufw(t *testing.T) {
	vm.run(t, writeWireGuard("wg0.conf", tunnelDNS)+`wg-quick up ./wg0.conf
		sed -i 's/^DEFAULT_OUTPUT_POLICY=.*/DEFAULT_OUTPUT_POLICY="DROP"/' /etc/default/ufw
		ufw allow out on wg0; ufw allow out to 198.18.7.7 port 51820 proto udp; ufw --force enable`)
	defer vm.run(t, "/lib/ufw/ufw-init force-stop; wg-quick down ./wg0.conf")
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "bound-socket")
	report := vm.audit(t, "dyetrace audit")
	expectFailing(t, report, unguarded)
	expect.Contains(t, "the cause", report.check("bound-socket").Cause, "ufw6-before-output")
	vm.applyFixes(t, report)
	vm.expectSound(t, vm.audit(t, "dyetrace audit"))
}

// firewalld lets established connections pass before it asks any policy.
func (vm auditedVM) firewalld(t *testing.T) {
	vm.run(t, writeWireGuard("wg0.conf", tunnelDNS)+`wg-quick up ./wg0.conf
		echo '<zone><interface name="eth0"/></zone>' >/etc/firewalld/zones/uplink.xml
		echo '<policy target="REJECT"><ingress-zone name="HOST"/><egress-zone name="uplink"/>
			<rule family="ipv4"><destination address="198.18.7.7"/><port port="51820" protocol="udp"/><accept/></rule>
			<rule family="ipv6"><icmp-type name="neighbour-solicitation"/><accept/></rule>
			</policy>' >/etc/firewalld/policies/killswitch.xml
		echo '<zone target="ACCEPT"><interface name="wg0"/></zone>' >/etc/firewalld/zones/trusted.xml
		systemctl start firewalld; firewall-cmd --zone=uplink --change-interface=eth0`)
	defer vm.run(t, "systemctl stop firewalld; wg-quick down ./wg0.conf")
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "")
	expect.Equal(t, "where an open connection leaks", vm.openConnectionLeaks(t), "dhcp-route local-net")
	report := vm.audit(t, "dyetrace audit")
	expectFailing(t, report, routeFaults)
	expect.Contains(t, "the cause", report.check("dhcp-route").Cause, "firewalld", "established")
	vm.applyFixes(t, report)
	vm.expectSound(t, vm.audit(t, "dyetrace audit"))
	expect.Equal(t, "where an open connection leaks after the fix", vm.openConnectionLeaks(t), "")
}

// serveOpenVPNToVM returns the client's files.
func serveOpenVPNToVM(t *testing.T, m *plantedMachine) map[string]string {
	server, err := m.authority.Issue(m.vpnServer.Dir, "server")
	expect.NoError(t, err)
	_, err = m.vpnServer.Start("Initialization Sequence Completed", "openvpn", "--dev", "tun", "--dh", "none", "--topology", "subnet",
		"--server", "10.8.0.0", "255.255.255.0", "--push", "redirect-gateway def1", "--disable-dco",
		"--ca", server.Authority, "--cert", server.Certificate, "--key", server.Key)
	expect.NoError(t, err)
	client, err := m.authority.Issue(m.Device.Dir, "client")
	expect.NoError(t, err)
	const settings = "client\nnobind\ndev tun\nremote 198.18.7.7 1194\nca ca.pem\ncert cert.pem\nkey key.pem\n"
	return map[string]string{
		"/etc/openvpn/client/home.conf": m.writeFile(m.Device, "home.conf", settings),
		"/etc/openvpn/client/ca.pem":    client.Authority,
		"/etc/openvpn/client/cert.pem":  client.Certificate,
		"/etc/openvpn/client/key.pem":   client.Key,
	}
}

func (vm auditedVM) openVPNAsAUnit(t *testing.T) {
	vm.network.vpn.flow = "198.18.7.7 udp 1194"
	vm.run(t, "systemctl start openvpn-client@home; until ip route | grep -q '^128.0.0.0/1'; do sleep 0.1; done")
	defer vm.run(t, "systemctl stop openvpn-client@home")
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "ipv6 dns bound-socket")
	report := vm.auditLive(t, "systemctl kill '--signal=KILL' 'openvpn-client@home.service'")
	expectFailing(t, report, "ipv6 dns "+unguarded+" server-address live")
	expect.Contains(t, "the live check", report.check("live").Summary, "It leaked for", "(IPv4) left by eth0")
}

func (vm auditedVM) auditWithRemarks(t *testing.T, command string) (report auditReport, remarks string) {
	t.Helper()
	var output string
	passedOn := vm.network.logged("left", func() { output, remarks, report.exitCode = vm.try(t, command+" --json") })
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		t.Fatalf("the audit printed no report: %v\n%s%s", err, output, remarks)
	}
	t.Log(command, "\n", remarks)
	for _, check := range report.Checks {
		t.Log(check)
	}
	expect.Equal(t, "what the router passed on during the audit", withoutErrorsToServer(passedOn), nil)
	return report, remarks
}

func (vm auditedVM) audit(t *testing.T, command string) auditReport {
	t.Helper()
	report, _ := vm.auditWithRemarks(t, command)
	return report
}

// auditLive checks that the test proposes a command, and that the machine ends as it began.
func (vm auditedVM) auditLive(t *testing.T, proposed string) auditReport {
	t.Helper()
	// NetworkManager gives each new link another index, table and link-local address.
	const connection = `{ ip -brief address show scope global; nft --stateless list ruleset; resolvectl dns; resolvectl domain
		ip route show table all | grep -v fe80:; } | sed -E 's/(Link|table) [0-9]+//' | sort`
	before := vm.run(t, connection)
	report, remarks := vm.auditWithRemarks(t, "dyetrace audit --live --yes")
	expect.Contains(t, "the proposal", remarks, proposed)
	expect.Lacks(t, "the live check", report.check("live").Summary, "not dropped", "not come back", "resolvers")
	expect.Equal(t, "the machine afterwards", vm.run(t, connection), before)
	vm.expectTunnelWorks(t)
	return report
}

func expectFailing(t *testing.T, report auditReport, ids string) {
	t.Helper()
	var failing []string
	for _, check := range report.Checks {
		if check.Status == "fail" {
			failing = append(failing, check.ID)
		}
	}
	expect.Equal(t, "the checks that fail", strings.Join(failing, " "), ids)
	expect.Equal(t, "the exit code is 1", report.exitCode == 1, ids != "")
}

// applyFixes runs the commands of the checks. Writing a kill switch exits with 1, because the machine leaks.
func (vm auditedVM) applyFixes(t *testing.T, report auditReport) {
	t.Helper()
	var commands []string
	for _, check := range report.Checks {
		for _, command := range check.Commands {
			if !slices.Contains(commands, command) {
				commands = append(commands, command)
			}
		}
	}
	vm.run(t, regexp.MustCompile(`--write-fix \S+`).ReplaceAllString(strings.Join(commands, "\n"), "$0 || [ $$? = 1 ]"))
}

// expectSound allows one excuse: an emulated machine may stall for longer than a live test accepts.
func (vm auditedVM) expectSound(t *testing.T, report auditReport) {
	t.Helper()
	for _, check := range report.Checks {
		if check.Status != "pass" && check.ID != "forwarded" && !check.hasStalled() {
			t.Errorf("want a pass, but %s", check)
		}
	}
	expect.Equal(t, "the exit code is 0", report.exitCode == 0, !report.check("live").hasStalled())
	expect.Equal(t, "what the router sees", vm.realLeaks(t), "")
	vm.expectTunnelWorks(t)
}

func (vm auditedVM) expectTunnelWorks(t *testing.T) {
	t.Helper()
	page := vm.run(t, `exec 3<>/dev/tcp/203.0.113.10/80; printf 'GET / HTTP/1.0\r\n\r\n' >&3; timeout 20 cat <&3`)
	expect.Contains(t, "the address that a site sees", page, "198.18.7.7:")
	_, answer, _ := vm.try(t, "resolvectl query "+vm.network.newName())
	expect.Contains(t, "a look-up", answer, "not found")
}

// realLeaks sends ordinary traffic, and names the checks under which some of it reaches the router in clear.
func (vm auditedVM) realLeaks(t *testing.T) string {
	t.Helper()
	flows := vm.network.logged("arrived", func() {
		vm.run(t, fmt.Sprintf(`set +e
			echo >/dev/udp/203.0.113.10/443; echo >/dev/udp/2001:db8:5::10/443
			for address in 198.18.53.53 2001:db8:3::53; do ping -c1 -W1 -I eth0 $address & done
			timeout 3 resolvectl query %s; wait`, vm.network.newName()))
	})
	var leaks []string
	for _, sign := range []struct{ check, flow string }{
		{"ipv4", `^203\.0\.113\.10 `}, {"ipv6", `^2001:db8:5::10 `}, {"dns", `p 53$`}, {"bound-socket", `[.:]53 .*icmp`},
	} {
		if slices.ContainsFunc(flows, regexp.MustCompile(sign.flow).MatchString) {
			leaks = append(leaks, sign.check)
		}
	}
	return strings.Join(leaks, " ")
}

// openConnectionLeaks acts as a hostile DHCP server can while a connection is open, and names the checks under which that leaks.
func (vm auditedVM) openConnectionLeaks(t *testing.T) string {
	t.Helper()
	var leaks []string
	for _, attack := range []struct{ check, change string }{
		{"dhcp-route", "route %s 203.0.113.10 via 192.168.1.1"}, {"local-net", "address %s 203.0.113.77/24 dev eth0"},
	} {
		flows := vm.network.logged("arrived", func() {
			// A ping's time is enough for the router to answer for the server's hardware address.
			vm.run(t, fmt.Sprintf("exec 3<>/dev/tcp/203.0.113.10/80; ip %s; printf GET >&3; ping -c1 -W1 203.0.113.10 || true; ip %s",
				fmt.Sprintf(attack.change, "add"), fmt.Sprintf(attack.change, "delete")))
		})
		if slices.Contains(flows, "203.0.113.10 tcp 80") {
			leaks = append(leaks, attack.check)
		}
	}
	return strings.Join(leaks, " ")
}
