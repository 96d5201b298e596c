//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
)

// monitorEvent has the names that scripts rely on, written out here so that a change to them fails.
type monitorEvent struct {
	Time                                          time.Time
	Kind, Text, Interface, Destination, Container string
	Verdict                                       string
	Packets, Destinations                         int
	TotalPackets                                  int `json:"total_packets"`
	Missed                                        int `json:"missed_packets"`
	Names                                         []string
	UID                                           *int
	Process                                       struct {
		Name     string
		PID, UID int
	}
}

// monitored is a running monitor.
type monitored struct {
	*sandbox.Process
	tb   testing.TB
	host *sandbox.Host
}

func startMonitor(tb testing.TB, host *sandbox.Host, args ...string) monitored {
	tb.Helper()
	return startMonitorBy(tb, host, nil, args...)
}

// startMonitorBy runs it under another command, such as one that takes rights away.
func startMonitorBy(tb testing.TB, host *sandbox.Host, wrapper []string, args ...string) monitored {
	tb.Helper()
	command := slices.Concat(wrapper, []string{binary(), "monitor", "--json", "--offline", "--listen", "9798"}, args)
	process, err := host.Start(`"kind":"start"`, command[0], command[1:]...)
	expect.NoError(tb, err)
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Logf("the monitor said:\n%s", process.Output())
		}
	})
	return monitored{process, tb, host}
}

func (m monitored) events(kinds ...string) (events []monitorEvent) {
	for line := range strings.Lines(m.Output()) {
		var event monitorEvent
		if json.Unmarshal([]byte(line), &event) == nil && slices.Contains(kinds, event.Kind) {
			events = append(events, event)
		}
	}
	return events
}

// await returns the first event of a kind whose text has some words.
func (m monitored) await(kind, words string) (found monitorEvent) {
	m.tb.Helper()
	expect.Eventually(m.tb, fmt.Sprintf("the monitor reports %s with %q", kind, words), func() bool {
		events := m.events(kind)
		i := slices.IndexFunc(events, func(event monitorEvent) bool { return strings.Contains(event.Text, words) })
		if i >= 0 {
			found = events[i]
		}
		return i >= 0
	})
	return found
}

func (m monitored) awaitCount(kind string, count int) {
	m.tb.Helper()
	expect.Eventually(m.tb, fmt.Sprintf("the monitor has reported %s %d times", kind, count), func() bool {
		return len(m.events(kind)) >= count
	})
}

func (m monitored) awaitHealth(status, words string) {
	m.tb.Helper()
	expect.Eventually(m.tb, fmt.Sprintf("health is %s with %q", status, words), func() bool {
		answer, _ := m.host.Output("curl", "-s", "-w", "%{http_code}", "http://127.0.0.1:9798/healthz")
		return strings.HasSuffix(answer, status) && strings.Contains(answer, words)
	})
}

// stopWithoutLeak also holds that nothing was missed, since only then does silence mean anything.
func (m monitored) stopWithoutLeak() (exitCode int) {
	m.tb.Helper()
	exitCode = m.Stop()
	expect.Equal(m.tb, "leaks and unknown stretches", m.events("leak", "unknown"), nil)
	return exitCode
}

func monitoredVPNs() map[string]plantedVPN {
	return map[string]plantedVPN{"WireGuard": fullWireGuard(), "OpenVPN": openVPNOver("udp"), "OpenVPN over TCP": openVPNOver("tcp")}
}

// startTorrentClient starts a program of that name, which sends 40 packets to a peer by the uplink and then waits.
const startTorrentClient = `cp "$(command -v socat)" qbittorrent
	(head -c 400 /dev/zero; sleep 60) 2>&- | $AS ./qbittorrent -u -b 10 - UDP:203.0.113.77:6881,so-bindtodevice=wifi >/dev/null 2>&1 &
	echo $!`

func TestMonitorNamesTheProgram(t *testing.T) {
	t.Parallel()
	for name, vpn := range monitoredVPNs() {
		t.Run(name, func(t *testing.T) {
			if name != "WireGuard" {
				expect.FullRun(t)
			}
			t.Parallel()
			m := plant(t, planted{vpn: vpn, setUp: "sysctl -q net.ipv4.conf.all.rp_filter=0"})
			monitor := startMonitor(t, m.Device, "--unhealthy-for", "2")
			monitor.await("audit", "")
			monitor.awaitHealth("200", "up")

			as, user := "", 0
			if isRealRoot() {
				as, user = "chmod 755 .; AS='setpriv --reuid 4242 --regid 4242 --clear-groups'\n", 4242
			}
			pid := strings.TrimSpace(m.shell(as + startTorrentClient))
			bound := monitor.await("leak", "qbittorrent")
			expect.Equal(t, "the bound socket", fmt.Sprint(bound.Process, bound.Interface, " ", bound.Destination),
				fmt.Sprintf("{qbittorrent %s %d}wifi 203.0.113.77:6881", pid, user))
			expect.Equal(t, "health as a command", strings.TrimSpace(m.shell("dyetrace monitor --health >/dev/null || echo $?")), "1")
			monitor.awaitHealth("200", "up")

			m.shell("ip -6 route add " + server6 + " via 2001:db8:1:2::1; curl -s -m 5 http://[" + server6 + "]:81 || true")
			bypass := monitor.await("leak", "["+server6+"]:81")
			monitor.await("audit", "leaks right now")

			m.shell(useRouter + "dig +tries=1 +time=1 secret.example >/dev/null || true; " + useTunnel)
			lookUp := monitor.await("leak", "192.168.1.1:53")
			expect.Equal(t, "the name in DNS", lookUp.Names, []string{"secret.example"})

			m.killTunnel()
			monitor.await("tunnel_down", "No tunnel")
			m.shell("curl -s -m 5 --resolve bank.example:80:" + server4 + " https://bank.example:80 || true")
			dropped := monitor.await("leak", server4+":80")
			expect.Equal(t, "the name in TLS", dropped.Names, []string{"bank.example"})
			monitor.awaitHealth("503", "The tunnel is down")

			if kernelNamesBriefPrograms() {
				expect.Equal(t, "the programs", []string{bypass.Process.Name, lookUp.Process.Name, dropped.Process.Name},
					[]string{"curl", "dig", "curl"})
			}
			expect.Equal(t, "the exit code", monitor.Stop(), 1)
			sent := 0
			for _, event := range monitor.events("leak") {
				if event.Process.Name == "qbittorrent" {
					sent += event.Packets
				}
			}
			expect.Equal(t, "the torrent client's packets", sent, 40)
		})
	}
}

// kernelNamesBriefPrograms reports whether a program can be named even though it has ended at once.
func kernelNamesBriefPrograms() bool {
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return isRealRoot() && major*100+minor >= 617
}

// keepBusy has a program fetch a page, look a name up and talk to the LAN, over and over.
const keepBusy = `while :; do
	curl -s -m 1 http://203.0.113.10; echo >/dev/udp/2001:db8:5::10/443; dig +tries=1 +time=1 dyetrace.test
	echo >/dev/udp/192.168.1.1/9100; echo >/dev/udp/2001:db8:1:2::1/9100; echo >/dev/udp/224.0.0.251/5353
	sleep 0.2
done >/dev/null 2>&1 </dev/null &`

// reconnect brings the tunnel back after it was killed, toward another address of the VPN's server.
func (m *plantedMachine) reconnect() {
	m.tb.Helper()
	expect.NoError(m.tb, errors.Join(
		m.Internet.IP("route replace 198.18.7.8 via 198.18.7.7 dev vpn-server onlink"),
		m.vpnServer.Firewall(`table ip alias { chain in { type nat hook prerouting priority -100; ip daddr 198.18.7.8 dnat to 198.18.7.7; }; }`),
	))
	if m.vpn.program == "openvpn" {
		m.shell("sed -i s/198.18.7.7/198.18.7.8/ openvpn.conf; openvpn --config openvpn.conf --daemon")
	} else {
		m.shell(`sed -i s/198.18.7.7/198.18.7.8/ $TUNNEL.conf; rm -f /run/wireguard/*
			for v in -4 -6; do ip $v rule delete table 51820; ip $v rule delete suppress_prefixlength 0; done
			nft delete table ip wg-quick-$TUNNEL || true; nft delete table ip6 wg-quick-$TUNNEL || true
			` + wgQuickUp)
	}
	m.awaitTunnel()
}

func TestMonitorStaysSilent(t *testing.T) {
	t.Parallel()
	began := time.Now()
	var monitors []monitored
	for name, vpn := range monitoredVPNs() {
		if name != "WireGuard" && !expect.IsFullRun() {
			continue
		}
		killSwitch := nftDropsAllBut("ip daddr { 198.18.7.7, 198.18.7.8 } th dport { 1194, 51820 } accept",
			"ip daddr { 192.168.0.0/16, 224.0.0.0/4 } th dport != 53 accept", "ip6 daddr 2001:db8:1::/48 th dport != 53 accept")
		m := plant(t, planted{vpn: vpn, setUp: killSwitch})
		monitor := startMonitor(t, m.Device)
		monitors = append(monitors, monitor)
		m.shell(keepBusy)
		m.shell("dyetrace audit >/dev/null || true")

		m.killTunnel()
		monitor.awaitHealth("503", "The tunnel is down")
		monitor.await("tunnel_down", "")
		m.reconnect()
		monitor.await("tunnel_up", "")
		monitor.awaitHealth("200", "up")

		m.addUplink("eth0", 20)
		m.shell("ip link set wifi down; ip route replace 198.18.7.8 via 192.168.20.1")
		monitor.await("change", "Uplink eth0")
		if name != "OpenVPN over TCP" && name != "OpenVPN" { // OpenVPN needs a minute's silence to move to a new address.
			m.awaitTunnel()
		}
	}
	if expect.IsFullRun() {
		time.Sleep(10*time.Minute - time.Since(began)) // The length of the silence is what is tested.
	}
	for _, monitor := range monitors {
		expect.Equal(t, "the exit code, after an outage", monitor.stopWithoutLeak(), 3)
	}
}

func TestMonitorOfAProgramThatItHasNeverHeardOf(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: socatTunnel()})
	monitor := startMonitor(t, m.Device)
	m.awaitTunnel()
	expect.Equal(t, "the exit code", monitor.stopWithoutLeak(), 0)

	// Another process of the same program is not the tunnel, and neither is another port of the VPN's server.
	monitor = startMonitor(t, m.Device)
	m.shell("(echo; sleep 5) 2>&- | socat -u - UDP:198.18.7.7:443 >/dev/null 2>&1 &")
	expect.Equal(t, "the program", monitor.await("leak", "198.18.7.7:443").Process.Name, "socat")
}

func TestMonitorNamesTheContainer(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{hardware: []func(*plantedMachine){containerNetwork}, vpn: fullWireGuard()})
	m.shell(fmt.Sprintf("mkdir -p /run/netns; mount -t tmpfs tmpfs /run/netns; ip netns attach torrents %d", m.container.Residents()[0]))
	monitor := startMonitor(t, m.Device)
	fetched, err := m.container.Output("curl", "-s", "http://"+server4)
	expect.NoError(t, err)
	expect.Contains(t, "the container's address on the internet", fetched, vpn4)

	m.shell("ip rule add from 172.17.0.0/16 lookup main priority 10")
	client, err := m.container.Launch("socat", "-u", "EXEC:yes", "UDP:203.0.113.77:6881")
	expect.NoError(t, err)
	leak := monitor.await("leak", "203.0.113.77:6881")
	client.Kill()
	expect.Equal(t, "the sender", fmt.Sprint(leak.Container, " ", leak.Process.Name, " ", leak.Process.PID),
		fmt.Sprint("torrents socat ", client.ID()))
	expect.Equal(t, "the first leak", monitor.events("leak")[0].Destination, leak.Destination)
}

func TestMonitorAllows(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: fullWireGuard(), exempted: sender{user: "4242"}})
	monitor := startMonitor(t, m.Device, "--allow", "198.18.53.0/24,192.168.1.0/24", "--allow", "user:4242", "--allow", "program:backup")
	const send = "(echo; sleep 5) 2>&- | %s -u - UDP:%s,so-bindtodevice=wifi >/dev/null 2>&1 &\n"
	m.logged("arrived", func() {
		m.shell(`cp "$(command -v socat)" backup` + "\n" + fmt.Sprintf(send, "socat", "198.18.53.53:53") +
			fmt.Sprintf(send, "setpriv --reuid 4242 socat", server4+":1") + fmt.Sprintf(send, "./backup", server4+":2"))
		expect.Eventually(t, "all three have arrived", func() bool {
			listing, _ := m.Router.Output("nft", "list", "set", "inet", "flows", "arrived4")
			return strings.Count(listing, server4) == 2 && strings.Contains(listing, "198.18.53.53")
		})
	})

	m.shell(fmt.Sprintf(send, "socat", "192.168.1.1:53") + fmt.Sprintf(send, "socat", server4+":3"))
	monitor.awaitCount("leak", 2)
	monitor.Stop()
	var leaked []string
	for _, event := range monitor.events("leak") {
		leaked = append(leaked, event.Destination)
	}
	slices.Sort(leaked)
	expect.Equal(t, "the leaks", leaked, []string{"192.168.1.1:53", server4 + ":3"})
}

// flood sends one packet to each of many places, by the uplink. The router discards them. pause is called after each thousand.
func (m *plantedMachine) flood(flows int, pause func()) {
	m.tb.Helper()
	const discard = `table ip flood { chain in { type filter hook prerouting priority -400; ip daddr 11.0.0.0/8 drop; }; }`
	expect.NoError(m.tb, m.Router.Firewall(discard))
	expect.NoError(m.tb, m.Device.Do(func() error {
		for first := 0; first < flows; first += 1000 {
			conn, err := net.ListenUDP("udp4", nil)
			if err != nil {
				return err
			}
			raw, _ := conn.SyscallConn()
			_ = raw.Control(func(socket uintptr) { err = syscall.BindToDevice(int(socket), "wifi") })
			for i := first; i < min(flows, first+1000) && err == nil; i++ {
				peer := netip.AddrFrom4([4]byte{11, byte(i >> 16), byte(i >> 8), byte(i)})
				_, err = conn.WriteToUDPAddrPort([]byte("piece"), netip.AddrPortFrom(peer, 6881))
			}
			pause()
			if err := errors.Join(err, conn.Close()); err != nil {
				return err
			}
		}
		return nil
	}))
}

func TestMonitorCallsWhatItMissedUnknown(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	const flows = 200_000
	m := plant(t, planted{vpn: fullWireGuard()})
	// The flood itself is allowed, so only the loss can spoil the result.
	monitor := startMonitor(t, m.Device, "--allow", "user:0")
	expect.NoError(t, syscall.Kill(monitor.ID(), syscall.SIGSTOP))
	m.flood(flows, func() {})
	expect.NoError(t, syscall.Kill(monitor.ID(), syscall.SIGCONT))
	gap := monitor.await("unknown", "could not be examined")
	monitor.awaitHealth("503", "")
	monitor.Stop()
	if gap.Missed == 0 || gap.Missed >= flows {
		t.Errorf("%d of %d packets were missed", gap.Missed, flows)
	}
}

func TestAFloodIsOneEvent(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: fullWireGuard()})
	monitor := startMonitor(t, m.Device)
	expect.NoError(t, syscall.Kill(monitor.ID(), syscall.SIGSTOP))
	m.flood(1000, func() {
		expect.NoError(t, syscall.Kill(monitor.ID(), syscall.SIGCONT))
		monitor.await("leak", "")
	})
	monitor.Stop()
	leaks := monitor.events("leak")
	expect.Equal(t, "the events", len(leaks), 1)
	expect.Contains(t, "the event", leaks[0].Text, "sent 1000 packets to 11.0.0.0:6881 and at least 999 other places by wifi")
}

func TestMonitorNoticesAServerThatStopsAnswering(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: fullWireGuard()})
	monitor := startMonitor(t, m.Device)
	m.shell(keepBusy)
	expect.NoError(t, m.Block("udp dport 51820"))
	// A server that is gone sends nothing either. This one would go on repeating its last packets.
	expect.NoError(t, m.Router.Firewall("add rule inet home block udp sport 51820 drop"))
	time.Sleep(20 * time.Second) // It takes half a minute by design, and the wait below has only that long.
	monitor.await("tunnel_down", "wg0 does not answer")
	expect.NoError(t, m.Router.Firewall("flush chain inet home block"))
	monitor.await("tunnel_up", "")
	monitor.stopWithoutLeak()
}

func TestAMachineWithoutANetworkIsNeitherHealthyNorSound(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: fullWireGuard()})
	monitor := startMonitor(t, m.Device)
	monitor.awaitHealth("200", "up")
	m.shell("ip link set wifi down")
	monitor.await("tunnel_down", "not connected to a network")
	monitor.awaitHealth("503", "down")
	expect.Equal(t, "the audit's verdict", m.shell("dyetrace audit --json | jq -r .verdict"), "unknown\n")
}

func TestATunnelThatNeverConnectsIsDown(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: wireGuardFileOnly("wg0", bothTunnelAddresses, everyNetwork)})
	expect.NoError(t, m.Block("udp dport 51820"))
	m.shell(wgQuickUp)
	monitor := startMonitor(t, m.Device)
	monitor.await("tunnel_down", "wg0 does not answer")
	monitor.stopWithoutLeak()
}

// Without a view of other processes, and with one capability, it still tells the tunnel from a leak and knows the user.
func TestMonitorWithTheLeastRights(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	for name, vpn := range monitoredVPNs() {
		t.Run(name, func(t *testing.T) {
			m := plant(t, planted{vpn: vpn})
			monitor := startMonitorBy(t, m.Device, []string{
				"unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c",
				`mount -t tmpfs tmpfs /run/wireguard; exec setpriv --bounding-set=-all,+net_raw "$@"`, "-",
			})
			m.awaitTunnel()
			monitor.awaitHealth("200", "up")
			m.shell(startTorrentClient)
			leak := monitor.await("leak", "")
			expect.Equal(t, "the first leak", leak.Destination, "203.0.113.77:6881")
			expect.Contains(t, "its text", leak.Text, "An unknown program (user root)")
		})
	}
}

func (vm auditedVM) monitorAsAUnit(t *testing.T) {
	awaitLine := func(pattern string) {
		t.Helper()
		vm.run(t, fmt.Sprintf(`for try in $(seq 100); do journalctl -u dyetrace-monitor -o cat | grep -E %q && exit; sleep 0.3; done
			journalctl -u dyetrace-monitor -o cat >&2; exit 1`, pattern))
	}
	vm.run(t, writeWireGuard("wg0.conf", tunnelDNS)+"wg-quick up ./wg0.conf; systemctl start dyetrace-monitor")
	defer vm.run(t, "systemctl stop dyetrace-monitor; wg-quick down ./wg0.conf || true")
	awaitLine(`start +Tunnel wg0 \(WireGuard, to 198.18.7.7\)`)
	awaitLine(`audit +Ordinary traffic goes through your VPN`)
	vm.run(t, "ping -c3 -i0.2 "+server4+"; dyetrace monitor --health || { journalctl -u dyetrace-monitor -o cat; false; }")

	vm.run(t, `wg-quick down ./wg0.conf; runuser -u alice -- bash -c 'exec 3>/dev/udp/203.0.113.77/6881; echo >&3; read -t 3 <&3; true'`)
	awaitLine(`LEAK +bash \(pid [0-9]+, user alice\) sent 1 packet to 203.0.113.77:6881 by eth0`)
	vm.run(t, "! dyetrace monitor --health")
	expect.Lacks(t, "the journal", vm.run(t, "journalctl -u dyetrace-monitor -o cat | grep LEAK"), "198.18.7.7")
}
