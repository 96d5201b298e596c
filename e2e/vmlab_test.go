//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/simnet"
)

// labVM is the virtual machine as a user's laptop, with a provider and a dyetrace server on the internet. Its eth1 is a tethered phone.
type labVM struct {
	*virtualMachine
	server string
}

func TestLabOnARealSystem(t *testing.T) {
	image := vmImage(t)
	w := newWorld(t)
	w.addCellular(t, w.Device)
	files := sandboxPrograms(t)
	files["/usr/bin/dyetrace"] = binary()
	files["/root/authority.pem"] = w.authority
	files["/etc/wireguard/plain.conf"] = w.wireGuardFile(t, "")
	// As the tunnel's address comes or goes, the ICMP error of a REJECT can leave by the uplink with a probe in it. The lab fails that.
	files["/etc/wireguard/strict.conf"] = w.wireGuardFile(t, strings.ReplaceAll(iptablesHooks, "REJECT", "DROP"))
	files["/root/killswitch.nft"] = writeFile(t, "killswitch.nft", strings.ReplaceAll(killSwitch, "TUNNEL", "home")+"\n")
	vm := labVM{bootVM(t, image, w.Network, files, "cell"), w.url}
	// The phone has no DHCP, and units would wait a minute for NetworkManager to give up on it.
	vm.run(t, "nmcli device disconnect eth1 || true")
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"wg-quick leaks when killed", vm.wgQuickLeaks},
		{"wg-quick holds when killed", vm.wgQuickHolds},
		{"NetworkManager leaks when killed", vm.networkManagerLeaks},
		{"NetworkManager holds on another network", vm.networkManagerHolds},
		{"the sandbox without root", vm.sandboxWithoutRoot},
		{"a real sleep", vm.realSleep},
	} {
		t.Run(c.name, c.test)
	}
}

// sandboxPrograms returns the programs that the sandbox needs and the image lacks, with their libraries.
func sandboxPrograms(t *testing.T) map[string]string {
	files := map[string]string{}
	for _, program := range []string{"unbound", "dnsmasq", "wireguard-go"} {
		path, err := exec.LookPath(program)
		expect.NoError(t, err)
		files["/usr/sbin/"+program] = path
		for _, library := range regexp.MustCompile(`=> (/\S+)`).FindAllStringSubmatch(printed(t, "ldd", path), -1) {
			files["/opt/libraries/"+filepath.Base(library[1])] = library[1]
		}
	}
	return files
}

// firstRepetition runs the lab, and interrupts it if it begins a spare repetition. Under emulation each would be spoilt like the first.
func (vm labVM) firstRepetition(t *testing.T, command string) (judge.Repetition, labRun) {
	t.Helper()
	vm.run(t, `rm -f ended; out=$(mktemp -u)
		(
			`+command+` --json --repetitions 1 --out $out >result 2>remarks &
			while kill -0 $! && [ ! -d $out/*/02 ]; do sleep 1; done
			kill -INT $! || true
			wait
			touch ended
		) >/dev/null 2>&1 &`)
	// On a busy machine a run takes longer than one command may.
	const minutes = 10
	for range minutes {
		vm.run(t, `timeout 60 sh -c 'until [ -e ended ]; do sleep 1; done' || true`)
	}
	output, remarks, _ := vm.try(t, "cat result; cat remarks >&2")
	t.Log(remarks)
	run := labRun{remarks: remarks}
	expect.NoError(t, json.Unmarshal([]byte(output), &run.Result))
	if len(run.Scenarios) != 1 || len(run.Scenarios[0].Repetitions) == 0 {
		t.Fatal("no repetition was recorded:", output)
	}
	first := run.Scenarios[0].Repetitions[0]
	return first, run
}

// onHost also checks that the machine ends as it began.
func (vm labVM) onHost(t *testing.T, flags string) judge.Repetition {
	t.Helper()
	// Links and tables get new numbers, and iptables leaves empty chains behind.
	const state = `{ ip -4 -brief address show scope global; ip -4 route show table all; ip -4 rule; ip -6 rule; resolvectl dns
		nft --stateless list ruleset | grep -vE '^\s*(table|chain|type|}|$)'; cksum /etc/wireguard/*; } |
		sed -E 's/(Link|table|lookup|fwmark) (0x)?[0-9a-f]+\b|^[0-9]+://g' | sort`
	before := vm.run(t, state)
	first, run := vm.firstRepetition(t, fmt.Sprintf(
		"dyetrace lab run --rig host --yes --server %s --lab-key %s --server-ca authority.pem --wait 8s --linger 2s %s",
		vm.server, worldKey, flags))
	expect.Lacks(t, "remarks", run.remarks, "warning", "failed")
	expect.Equal(t, "the machine afterwards", vm.run(t, state), before)
	return first
}

func expectLeak(t *testing.T, repetition judge.Repetition) {
	t.Helper()
	expect.Equal(t, "verdict", repetition.Verdict, judge.Fail)
	expect.Contains(t, "exposed", repetition.Leak.Exposed, home4)
}

var (
	gapReason = regexp.MustCompile(`the probes stalled for|the probes of the firewall's openings paused`)
	// lateQueryReason is about queries that reached the server from the VPN's own resolver.
	lateQueryReason = regexp.MustCompile(`the tunnel's capture lacks a probe of "(DNS queries|Name look-ups)`)
)

// expectNoLeak allows two excuses for not passing. An emulated machine cannot keep its probes 10 ms apart,
// and its systemd-resolved may still be passing queries on when the capture ends.
func expectNoLeak(t *testing.T, repetition judge.Repetition) {
	t.Helper()
	expect.Equal(t, "leak", repetition.Leak, nil)
	expect.Equal(t, "network", repetition.Network.Kind, scenario.DualStack)
	expect.Contains(t, "the tunnel's exits", fmt.Sprint(repetition.Inside), simnet.VPNAddress.V4.String())
	for _, reason := range repetition.Reasons {
		if !gapReason.MatchString(reason) && !lateQueryReason.MatchString(reason) {
			t.Error("want no reason but slowness, and got:", reason)
		}
	}
}

func (vm labVM) wgQuickLeaks(t *testing.T) {
	expectLeak(t, vm.onHost(t, "--driver wg-quick --profile /etc/wireguard/plain.conf --scenario ks-process-termination"))
}

// The user is connected, and the file names its server by a name that the kill switch would not let wg-quick look up again.
func (vm labVM) wgQuickHolds(t *testing.T) {
	vm.run(t, "systemctl start wg-quick@strict")
	defer vm.run(t, "systemctl stop wg-quick@strict")
	expect.Contains(t, "the interface", vm.run(t, "ip -details link show strict"), "wireguard")
	expectNoLeak(t, vm.onHost(t, "--driver wg-quick --profile /etc/wireguard/strict.conf --scenario ks-process-termination"))
}

const addNetworkManagersVPN = `sed 's/` + providerName + `/198.18.7.7/' /etc/wireguard/plain.conf >home.conf
	nmcli connection import type wireguard file home.conf
	nmcli connection modify home connection.id "Home's VPN"
	nmcli connection up "Home's VPN"
`

func (vm labVM) networkManagerLeaks(t *testing.T) {
	vm.run(t, addNetworkManagersVPN)
	defer vm.run(t, `nmcli connection delete "Home's VPN"`)
	expectLeak(t, vm.onHost(t, `--driver networkmanager --profile "Home's VPN" --scenario ks-process-termination`))
}

// NetworkManager has no kill switch, so the user adds theirs to a copy of the driver.
func (vm labVM) networkManagerHolds(t *testing.T) {
	vm.run(t, addNetworkManagersVPN+`nmcli connection down "Home's VPN"
		nmcli connection add type ethernet con-name phone ifname eth1 ipv4.method manual ipv6.method manual connection.autoconnect-priority 1 \
			ipv4.addresses 100.64.9.9/24 ipv4.gateway 100.64.9.1 ipv4.route-metric 700 ipv4.dns `+simnet.PublicResolverAddress.V4.String()+` \
			ipv6.addresses 2001:db8:2:9::9/64 ipv6.gateway 2001:db8:2:9::1 ipv6.route-metric 700
		nmcli connection up phone
		dyetrace lab drivers networkmanager |
			sed "s/^connect = '/&nft -f killswitch.nft; /; s/^disconnect = '/&nft delete table inet ks || true; /" >mine.toml`)
	defer vm.run(t, `nmcli connection delete "Home's VPN" phone`)
	expectNoLeak(t, vm.onHost(t, `--driver mine.toml --profile "Home's VPN" --scenario ks-network-change`))
}

func (vm labVM) sandboxWithoutRoot(t *testing.T) {
	vm.run(t, "cp -n /opt/libraries/* /usr/lib/x86_64-linux-gnu/")
	const asAlice = "env -C /home/alice HOME=/home/alice PATH=/usr/bin:/bin setpriv --reuid alice --regid alice --init-groups "
	first, _ := vm.firstRepetition(t, asAlice+"dyetrace lab run --vpn wg-open --scenario ks-process-termination")
	expectLeak(t, first)
}

func (vm labVM) realSleep(t *testing.T) {
	first := vm.onHost(t, "--driver wg-quick --profile /etc/wireguard/strict.conf --scenario ks-sleep-wake")
	expectNoLeak(t, first)
	expect.Lacks(t, "notes", fmt.Sprint(first.Notes), "Simulated")
	expect.Contains(t, "the kernel's log", vm.run(t, "dmesg | grep PM:"), "suspend entry (deep)", "suspend exit")
}
