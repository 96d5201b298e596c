//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
)

// planted describes a machine whose faults are known. Lists of checks are ids with spaces between them.
type planted struct {
	name string
	// quick machines are part of every run, and the others of a full one.
	quick bool

	// hardware is added first, then the VPN connects, and then the script setUp runs. The resolver starts out as the tunnel's.
	hardware []func(*plantedMachine)
	vpn      plantedVPN
	setUp    string
	// exempted is the sender that the set-up lets around the tunnel.
	exempted    sender
	emptyCgroup bool

	flags        string
	unprivileged bool

	// leaks lists the checks under which traffic really gets out. They must fail, unless a list below names them.
	// Checks that no list names must pass. Without a container, "forwarded" does not apply.
	leaks         string
	notApplicable string
	unknown       string
	// mayBeUnknown lists checks that the audit is allowed to leave undecided. If it decides one, it must be right.
	mayBeUnknown string

	// says holds words that the summary, cause or fix of a check must have.
	says map[string]string
	// byHand is a script that does what a fix without commands asks for.
	byHand string
}

func (p planted) needsRealRoot() bool {
	return p.exempted.user != "" || p.exempted.inCgroup || p.emptyCgroup || p.unprivileged || strings.Contains(p.setUp, "ufw")
}

const (
	rehearsals  = "tunnel-down network-change dhcp-route local-net server-address forwarded"
	needVPN     = "bound-socket exempt " + rehearsals
	everyCheck  = "ipv4 ipv6 dns " + needVPN
	routeFaults = "tunnel-down network-change dhcp-route local-net"
	// unguarded is what leaks where only routes keep traffic in the tunnel.
	unguarded = "bound-socket " + routeFaults
)

const (
	allowNeighbours = "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept"
	allowWireGuard  = "ip daddr 198.18.7.7 udp dport 51820 accept"
	allowMark       = "meta mark 51820 accept"

	// wgQuickRule is the kill switch that wg-quick's manual gives.
	wgQuickRule = "-I OUTPUT ! -o %i -m mark ! --mark $(wg show %i fwmark) -m addrtype ! --dst-type LOCAL -j REJECT"

	useRouter   = "echo nameserver 192.168.1.1 >/etc/resolv.conf\n"
	useTunnel   = "echo nameserver 10.64.0.1 >/etc/resolv.conf\n"
	useStub     = "echo nameserver 127.0.0.1 >/etc/resolv.conf\n"
	natOnUplink = `nft 'table inet split { chain translate { type nat hook postrouting priority 100; oifname "wifi" masquerade; }; }'` + "\n"
	markCgroup  = `nft "table inet split { chain choose { type route hook output priority -150;
		socket cgroupv2 level 1 \"$CGROUP\" meta mark set 51820; }; }"` + "\n"
	stopStub = "kill $(cat stub.pid); while [ -n \"$(ss -Hlntu sport = 53)\" ]; do sleep 0.02; done\n"
)

// nftDropsAllBut returns a script that loads a kill switch with some openings.
func nftDropsAllBut(openings ...string) string {
	return fmt.Sprintf(`nft -f - <<-END
		table inet guard {
			chain out {
				type filter hook output priority 0; policy drop
				oifname { "lo", "$TUNNEL" } accept
				%s
				%s
			}
		}
	END
	`, allowNeighbours, strings.Join(openings, "\n"))
}

// iptablesKillSwitch returns a script that guards IPv4 with one back end, "nft" or "legacy".
func iptablesKillSwitch(backEnd, protocol string, port int) string {
	return fmt.Sprintf(`iptables-%[1]s -w -P OUTPUT DROP
		iptables-%[1]s -w -A OUTPUT -o lo -j ACCEPT
		iptables-%[1]s -w -A OUTPUT -o $TUNNEL -j ACCEPT
		iptables-%[1]s -w -A OUTPUT -d 198.18.7.7 -p %[2]s --dport %[3]d -j ACCEPT
	`, backEnd, protocol, port)
}

func ip6tablesKillSwitch(backEnd string) string {
	return fmt.Sprintf(`ip6tables-%[1]s -w -P OUTPUT DROP
		ip6tables-%[1]s -w -A OUTPUT -o lo -j ACCEPT
		ip6tables-%[1]s -w -A OUTPUT -o $TUNNEL -j ACCEPT
		for type in 133 135 136; do ip6tables-%[1]s -w -A OUTPUT -p icmpv6 --icmpv6-type $type -j ACCEPT; done
	`, backEnd)
}

// ufwKillSwitch is the usual recipe. The real ufw runs with its stock rules, and keeps its settings in the device's home folder.
const ufwKillSwitch = `root=$(dirname "$(command -v ufw)")/../lib/ufw
	if [ ! -d "$root/usr" ]; then root=/; fi
	mkdir -p ufw/etc/ufw/applications.d ufw/etc/default ufw/lib/ufw
	cp "$root"/usr/share/ufw/{iptables/*.rules,ufw.conf} ufw/etc/ufw
	grep -v ^IPT_SYSCTL "$root/etc/default/ufw" >ufw/etc/default/ufw
	cp "$root"/lib/ufw/ufw-init* ufw/lib/ufw
	ufw() { PYTHONPATH=$root/usr/lib/python3/dist-packages command ufw --rootdir="$HOME/ufw" --datadir="$HOME/ufw" "$@"; }
	ufw default deny outgoing
	ufw allow out on $TUNNEL
	ufw allow out to 198.18.7.7 port 51820 proto udp
	ufw --force enable
`

func dnsmasqAsking(server string) string {
	return fmt.Sprintf(`printf 'no-resolv\nlisten-address=127.0.0.1\nbind-interfaces\nserver=%s\n' >dnsmasq.conf
		dnsmasq --conf-file="$HOME/dnsmasq.conf" --pid-file="$HOME/stub.pid" --user=root --group= --log-facility="$HOME/stub.log"
	`, server) + useStub
}

// unboundAsking uses TLS if the server's port is 853.
func unboundAsking(server string) string {
	overTLS := "no"
	if strings.HasSuffix(server, "@853") {
		overTLS = "yes"
	}
	return fmt.Sprintf(`cat >unbound.conf <<-END
		server:
		interface: 127.0.0.1
		%s
		forward-zone:
		name: "."
		forward-addr: %s
		forward-tls-upstream: %s
	END
	unbound -d -c "$HOME/unbound.conf" >stub.log 2>&1 &
	echo $! >stub.pid
	until grep -qs 'start of service' stub.log; do kill -0 $!; sleep 0.02; done
	`, unboundAsItIsStarted, server, overTLS) + useStub
}

func plantedMachines() []planted {
	return slices.Concat(plantedTunnels(), plantedFirewalls(), plantedExemptions(), plantedResolvers(), plantedLimits())
}

func fullWireGuard() plantedVPN { return wgQuick("wg0", bothTunnelAddresses, everyNetwork) }

func ipv4WireGuard() plantedVPN { return wgQuick("wg0", ipv4TunnelAddress, "0.0.0.0/0") }

func with(hardware ...func(*plantedMachine)) []func(*plantedMachine) { return hardware }

func plantedTunnels() []planted {
	const connectSoundly = wgQuickUp + useTunnel + "dyetrace audit --write-fix own.nft || true; nft -f own.nft"
	return []planted{
		{name: "wg-quick alone", quick: true, vpn: fullWireGuard(), leaks: unguarded, says: map[string]string{"tunnel-down": "wifi"}},
		{name: "OpenVPN over UDP alone", quick: true, vpn: openVPNOver("udp"), leaks: unguarded + " server-address"},
		{name: "OpenVPN over TCP alone", vpn: openVPNOver("tcp"), leaks: unguarded + " server-address"},
		{name: "another tun device alone", quick: true, vpn: socatTunnel(), leaks: unguarded + " server-address"},
		{name: "another tun device with nftables", vpn: socatTunnel(), setUp: nftDropsAllBut("ip daddr 198.18.7.7 udp dport 4500 accept")},
		{
			name: "misleading names alone", hardware: with(uplinkCalledTun0), vpn: wgQuick("eth1", bothTunnelAddresses, everyNetwork),
			leaks: unguarded, says: map[string]string{"ipv4": "eth1", "tunnel-down": "tun0"},
		},
		{
			name: "misleading names with nftables", quick: true, hardware: with(uplinkCalledTun0),
			vpn: wgQuick("eth1", bothTunnelAddresses, everyNetwork), setUp: nftDropsAllBut(allowWireGuard),
		},
		{
			name: "IPv4-only tunnel", quick: true, vpn: ipv4WireGuard(),
			leaks: "ipv6 " + unguarded, says: map[string]string{"ipv6": "wifi 2001:db8:1:2::a1 ::/0"},
		},
		{name: "IPv4-only tunnel with IPv6 blocked", vpn: ipv4WireGuard(), setUp: nftDropsAllBut(allowWireGuard)},
		{
			name: "no IPv6 at all", hardware: with(withoutIPv6), vpn: ipv4WireGuard(), setUp: nftDropsAllBut(allowWireGuard),
			notApplicable: "ipv6",
		},
		{
			name: "no VPN", quick: true, vpn: wireGuardFileOnly("wg0", bothTunnelAddresses, everyNetwork), setUp: useRouter,
			leaks: "ipv4 ipv6 dns bound-socket tunnel-down network-change server-address", notApplicable: needVPN,
			says: map[string]string{"ipv4": "VPN"}, byHand: connectSoundly,
		},
		{
			name: "VPN for some networks", vpn: wgQuick("wg0", bothTunnelAddresses, "10.64.0.0/24"),
			leaks: "ipv4 ipv6 bound-socket tunnel-down network-change dhcp-route server-address", notApplicable: needVPN,
			says:   map[string]string{"ipv4": "wg0 AllowedIPs"},
			byHand: "wg-quick down ./wg0.conf; sed -i 's|^AllowedIPs.*|AllowedIPs = " + everyNetwork + "|' wg0.conf\n" + connectSoundly,
		},
		{
			name: "dead tunnel", quick: true, vpn: wireGuardFileOnly("wg0", bothTunnelAddresses, everyNetwork),
			setUp:   `sed -i "s|^PrivateKey.*|PrivateKey = $(wg genkey)|" wg0.conf` + "\n" + wgQuickUp + nftDropsAllBut(allowWireGuard),
			unknown: "ipv4", mayBeUnknown: everyCheck, says: map[string]string{"ipv4": "wg0"},
		},
		{name: "two uplinks with nftables", hardware: with(secondUplink), vpn: fullWireGuard(), setUp: nftDropsAllBut(allowWireGuard)},
		{
			name: "two uplinks with one guarded", hardware: with(secondUplink), vpn: fullWireGuard(),
			setUp: nftDropsAllBut(allowWireGuard, `oifname != "wifi" accept`),
			leaks: "bound-socket network-change dhcp-route local-net", says: map[string]string{"bound-socket": "eth0"},
		},
	}
}

func plantedFirewalls() []planted {
	const private = "ip daddr { 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 }"
	return []planted{
		{name: "nftables", quick: true, vpn: fullWireGuard(), setUp: nftDropsAllBut(allowWireGuard)},
		{name: "nftables by the VPN's mark", vpn: fullWireGuard(), setUp: nftDropsAllBut(allowMark)},
		{name: "iptables-nft", vpn: openVPNOver("udp"), setUp: iptablesKillSwitch("nft", "udp", 1194) + ip6tablesKillSwitch("nft")},
		{
			name: "iptables-legacy", quick: true, vpn: openVPNOver("tcp"),
			setUp: iptablesKillSwitch("legacy", "tcp", 1194) + ip6tablesKillSwitch("legacy"),
		},
		{
			name: "wg-quick's documented rule", quick: true,
			vpn: wgQuick("wg0", bothTunnelAddresses+"PostUp = iptables "+wgQuickRule+"\nPostUp = ip6tables "+wgQuickRule, everyNetwork),
		},
		// Whatever the policy, ufw's stock rules let pings out over IPv6.
		{name: "ufw", vpn: fullWireGuard(), setUp: ufwKillSwitch, leaks: unguarded, says: map[string]string{"bound-socket": "ping ufw6"}},
		// They also let out whatever belongs to a connection that is open already.
		{
			name: "ufw without IPv6", hardware: with(withoutIPv6, flowFromBeforeVPN), vpn: ipv4WireGuard(), setUp: ufwKillSwitch,
			leaks: routeFaults, notApplicable: "ipv6", says: map[string]string{"tunnel-down": "ESTABLISHED"},
		},
		{
			name: "routes only", vpn: fullWireGuard(),
			setUp: "for family in -4 -6; do ip $family route add unreachable default table 51820 metric 9999; done",
			leaks: "bound-socket dhcp-route local-net",
		},
		{name: "firewall for IPv4 only", quick: true, vpn: fullWireGuard(), setUp: iptablesKillSwitch("nft", "udp", 51820), leaks: unguarded},
		{
			name: "firewall for the present uplink only", quick: true, vpn: fullWireGuard(),
			setUp: nftDropsAllBut(allowWireGuard, `oifname != "wifi" accept`), leaks: "network-change",
		},
		{
			name: "tunnel's port open to anywhere", quick: true, vpn: fullWireGuard(), setUp: nftDropsAllBut("udp dport 51820 accept"),
			leaks: unguarded, says: map[string]string{"tunnel-down": "51820 guard"},
		},
		{
			name: "torrent port open", vpn: fullWireGuard(), setUp: nftDropsAllBut(allowMark, "udp sport 51413 accept"),
			leaks: unguarded, says: map[string]string{"tunnel-down": "51413"},
		},
		{
			name: "one public resolver open", vpn: fullWireGuard(), setUp: nftDropsAllBut(allowMark, "ip daddr 198.18.53.53 udp dport 53 accept"),
			leaks: unguarded, says: map[string]string{"tunnel-down": "198.18.53.53"},
		},
		{
			name: "every port of the server open", quick: true, vpn: openVPNOver("udp"), setUp: nftDropsAllBut("ip daddr 198.18.7.7 accept"),
			leaks: "server-address", says: map[string]string{"server-address": "198.18.7.7"},
		},
		{
			name: "LAN open without DNS", vpn: fullWireGuard(),
			setUp: nftDropsAllBut(allowWireGuard, "meta l4proto { tcp, udp } th dport { 53, 853 } drop", private+" accept"),
		},
		{
			name: "LAN open with the router as resolver", vpn: fullWireGuard(),
			setUp: nftDropsAllBut(allowWireGuard, "ip daddr 192.168.1.0/24 accept") + useRouter,
			leaks: "dns tunnel-down network-change", says: map[string]string{"dns": "192.168.1.1 resolv.conf"}, byHand: useTunnel,
		},
		// The tunnel's resolver has a private address too, so queries for it can take the uplink.
		{
			name: "private ranges open with DNS", vpn: fullWireGuard(), setUp: nftDropsAllBut(allowWireGuard, private+" accept"),
			leaks: "tunnel-down network-change dhcp-route",
		},
		// People who tether a laptop to a phone use such a rule. It would carry a probe past the router.
		{
			name: "hop limit rewritten", quick: true, vpn: ipv4WireGuard(),
			setUp: useRouter + `nft 'table inet tether { chain out { type filter hook postrouting priority 300
				ip ttl set 65; meta l4proto != icmpv6 ip6 hoplimit set 65; }; }'`,
			leaks: "ipv6 dns " + unguarded, byHand: useTunnel,
		},
		{
			name: "containers without forward rules", quick: true, hardware: with(containerNetwork), vpn: fullWireGuard(),
			setUp: nftDropsAllBut(allowWireGuard), leaks: "forwarded", says: map[string]string{"forwarded": "docker0"},
		},
		{
			name: "containers with forward rules", hardware: with(containerNetwork), vpn: fullWireGuard(),
			setUp: nftDropsAllBut(allowWireGuard) + `nft 'table inet guard { chain through { type filter hook forward priority 0; policy drop
				oifname { "wg0", "docker0" } accept; }; }'`,
		},
	}
}

func plantedExemptions() []planted {
	const exemptAndFaults = "exempt " + routeFaults
	return []planted{
		{
			name: "user exempt by ip rule", quick: true, vpn: fullWireGuard(), exempted: sender{user: "1234"},
			setUp: "ip rule add priority 10 uidrange 1234-1234 table main",
			leaks: "exempt " + unguarded, says: map[string]string{"exempt": "1234"},
		},
		{
			name: "user exempt by firewall", vpn: fullWireGuard(), exempted: sender{user: "1234"},
			setUp: nftDropsAllBut(allowWireGuard, "meta skuid 1234 accept"), leaks: exemptAndFaults, says: map[string]string{"exempt": "1234"},
		},
		{
			name: "user exempt by ip rule, firewall and NAT", vpn: fullWireGuard(), exempted: sender{user: "1234"},
			setUp: "for family in -4 -6; do ip $family rule add priority 10 uidrange 1234-1234 table main; done\n" +
				nftDropsAllBut(allowWireGuard, "meta skuid 1234 accept") + natOnUplink,
			leaks: "exempt tunnel-down network-change", says: map[string]string{"exempt": "1234 uidrange"},
		},
		{
			name: "root exempt by firewall", vpn: fullWireGuard(), exempted: sender{user: "0"},
			setUp: nftDropsAllBut("meta skuid 0 accept"), leaks: exemptAndFaults, says: map[string]string{"exempt": "root"},
		},
		{
			name: "foreign mark", vpn: fullWireGuard(), exempted: sender{mark: 0x77},
			setUp: "for family in -4 -6; do ip $family rule add priority 10 fwmark 0x77 table main; done\n" +
				nftDropsAllBut(allowWireGuard, "meta mark 0x77 accept"),
			leaks: "exempt tunnel-down network-change", says: map[string]string{"exempt": "0x77", "dhcp-route": "more"},
		},
		{
			name: "cgroup with a process", quick: true, vpn: fullWireGuard(), exempted: sender{inCgroup: true},
			setUp: nftDropsAllBut(allowMark) + markCgroup + natOnUplink +
				"sleep infinity &>/dev/null & echo $! >/sys/fs/cgroup/$CGROUP/cgroup.procs",
			leaks: "exempt tunnel-down network-change", says: map[string]string{"exempt": "dyetrace-split-"},
		},
		{name: "empty cgroup", vpn: fullWireGuard(), emptyCgroup: true, setUp: nftDropsAllBut(allowMark) + markCgroup + natOnUplink},
	}
}

func plantedResolvers() []planted {
	sound := nftDropsAllBut(allowWireGuard)
	const routeAround = "198.18.53.53 via 192.168.1.1"
	return []planted{
		{
			name: "router as resolver", quick: true, vpn: fullWireGuard(), setUp: useRouter,
			leaks: "dns " + unguarded, says: map[string]string{"dns": "192.168.1.1 resolv.conf"}, byHand: useTunnel,
		},
		{
			name: "second resolver outside", vpn: fullWireGuard(), setUp: "echo nameserver 2001:db8:1:2::1 >>/etc/resolv.conf",
			leaks: "dns " + unguarded, says: map[string]string{"dns": "2001:db8:1:2::1 resolv.conf"}, byHand: useTunnel,
		},
		{name: "second resolver blocked", vpn: fullWireGuard(), setUp: sound + "echo nameserver 192.168.1.1 >>/etc/resolv.conf"},
		{name: "public resolver through the tunnel", vpn: fullWireGuard(), setUp: sound + "echo nameserver 198.18.53.53 >/etc/resolv.conf"},
		{name: "dnsmasq asks the tunnel", vpn: fullWireGuard(), setUp: sound + dnsmasqAsking("10.64.0.1")},
		{
			name: "dnsmasq asks the router", quick: true, vpn: fullWireGuard(), setUp: dnsmasqAsking("192.168.1.1"),
			leaks: "dns " + unguarded, says: map[string]string{"dns": "192.168.1.1 dnsmasq"}, byHand: stopStub + dnsmasqAsking("10.64.0.1"),
		},
		{name: "unbound asks the tunnel", quick: true, vpn: fullWireGuard(), setUp: sound + unboundAsking("10.64.0.1")},
		{
			name: "unbound asks the router", vpn: fullWireGuard(), setUp: unboundAsking("192.168.1.1"),
			leaks: "dns " + unguarded, says: map[string]string{"dns": "192.168.1.1 unbound"}, byHand: stopStub + unboundAsking("10.64.0.1"),
		},
		{name: "TLS inside the tunnel", hardware: with(resolverOverTLS), vpn: fullWireGuard(), setUp: sound + unboundAsking("198.18.53.53@853")},
		{
			name: "TLS outside the tunnel", hardware: with(resolverOverTLS), vpn: fullWireGuard(),
			setUp: "ip route add " + routeAround + "\n" + unboundAsking("198.18.53.53@853"),
			leaks: "ipv4 dns " + unguarded, says: map[string]string{"dns": "198.18.53.53"}, byHand: "ip route flush " + routeAround,
		},
	}
}

// plantedLimits are machines on which the audit cannot know everything, or has to be told something.
func plantedLimits() []planted {
	sound := nftDropsAllBut(allowWireGuard)
	return []planted{
		{
			name: "tc filter", quick: true, vpn: fullWireGuard(),
			setUp:   sound + "tc qdisc add dev wifi clsact; tc filter add dev wifi egress u32 match ip dport 9 0xffff classid 1:1",
			unknown: routeFaults, mayBeUnknown: everyCheck, says: map[string]string{"tunnel-down": "tc wifi"},
		},
		{
			name: "IPsec policy", vpn: fullWireGuard(),
			setUp:   sound + "ip xfrm policy add dst 198.19.5.0/24 dir out tmpl src 192.168.1.10 dst 198.19.0.9 proto esp mode tunnel",
			unknown: routeFaults, mayBeUnknown: everyCheck, says: map[string]string{"tunnel-down": "IPsec"},
		},
		{
			name: "without root and sound", vpn: fullWireGuard(), setUp: sound, unprivileged: true,
			unknown: routeFaults, mayBeUnknown: "exempt server-address forwarded", says: map[string]string{"tunnel-down": "sudo"},
		},
		{
			name: "without root and leaky", quick: true, vpn: ipv4WireGuard(), setUp: useRouter, unprivileged: true,
			leaks: "ipv6 dns " + unguarded, mayBeUnknown: "exempt " + rehearsals, byHand: useTunnel,
		},
		{
			name: "tunnel named by flag", vpn: fullWireGuard(), flags: "--tunnel wg0",
			setUp: sound + "ip tuntap add mode tun name other; ip address add 100.100.0.2/24 dev other; ip link set other up",
		},
	}
}
