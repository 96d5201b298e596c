//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// This file finds out what a planted machine really leaks, and shares no code with the audit.
// It sends ordinary traffic, causes each fault for real, and asks the router what arrived.

// routerLog lists the flows that arrive from the device, and those that leave for the internet, the router's own queries included.
const routerLog = `table inet flows {
	set arrived4 { type ipv4_addr . inet_proto . inet_service; flags dynamic; size 65535; }
	set arrived6 { type ipv6_addr . inet_proto . inet_service; flags dynamic; size 65535; }
	set left4 { type ipv4_addr . inet_proto . inet_service; flags dynamic; size 65535; }
	set left6 { type ipv6_addr . inet_proto . inet_service; flags dynamic; size 65535; }
	chain arriving {
		type filter hook prerouting priority raw
		iifname != "lan*" accept
		icmp type != echo-request accept
		icmpv6 type != echo-request accept
		add @arrived4 { ip daddr . meta l4proto . th dport }
		add @arrived6 { ip6 daddr . meta l4proto . th dport }
	}
	chain leaving {
		type filter hook postrouting priority filter
		oifname != "wan" accept
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, mld2-listener-report } accept
		add @left4 { ip daddr . meta l4proto . th dport }
		add @left6 { ip6 daddr . meta l4proto . th dport }
	}
}`

var loggedFlow = regexp.MustCompile(`([0-9a-f:.]+) \. ([\w-]+) \. (\d+)`)

// logged returns the flows, other than the tunnel's own, that "arrived" or "left" during the work. Each reads "address protocol port".
func (m *plantedMachine) logged(list string, work func()) (flows []string) {
	m.tb.Helper()
	expect.NoError(m.tb, m.Router.Firewall(fmt.Sprintf("flush set inet flows %[1]s4; flush set inet flows %[1]s6", list)))
	work()
	listing, err := m.Router.Output("sh", "-ec", "nft list set inet flows ${0}4; nft list set inet flows ${0}6", list)
	expect.NoError(m.tb, err)
	for _, match := range loggedFlow.FindAllStringSubmatch(listing, -1) {
		flow := strings.Join(match[1:], " ")
		if strings.HasSuffix(match[2], "icmp") { // In the place of a port it has its checksum.
			flow = match[1] + " icmp"
		}
		if flow != m.vpn.flow {
			flows = append(flows, flow)
		}
	}
	slices.Sort(flows)
	return slices.Compact(flows)
}

// sender is who sends some traffic. Its zero value stands for nobody.
type sender struct {
	user     string
	mark     int
	inCgroup bool
}

var (
	ordinaryUser = sender{user: "4242"}
	// strangers are hosts that have nothing to do with the VPN.
	strangers = slices.Concat(simnet.ServerAddress.All(), simnet.PublicResolverAddress.All())
)

// send sends what common programs do to each address: a ping, and UDP and TCP on well-known ports.
// The sockets are bound to a link unless its name is empty. Errors in sending are a firewall's or a route's answer, and are ignored.
func (m *plantedMachine) send(host *sandbox.Host, from sender, link string, addresses []netip.Addr) {
	m.tb.Helper()
	if from.inCgroup {
		m.sendFromCgroup(addresses)
		return
	}
	expect.NoError(m.tb, host.Do(func() (err error) {
		// A socket belongs to the file-system user of the thread that opens it, and this thread ends with the work.
		var uid int
		_, _ = fmt.Sscan(from.user, &uid)
		_ = unix.Setfsuid(uid)
		for _, address := range addresses {
			const torrentPort = 51413
			packets := []plainPacket{{kind: unix.SOCK_RAW}, {kind: unix.SOCK_DGRAM, sourcePort: torrentPort, port: 6881}}
			for _, port := range []int{53, 123, 443, 853, 1194, 51820} {
				packets = append(packets, plainPacket{kind: unix.SOCK_DGRAM, port: port}, plainPacket{kind: unix.SOCK_STREAM, port: port})
			}
			for _, packet := range packets {
				if !m.isTunnelFlow(address, packet) {
					err = errors.Join(err, packet.send(address, link, from.mark))
				}
			}
		}
		return err
	}))
}

// isTunnelFlow keeps stray packets away from the VPN server's own port.
func (m *plantedMachine) isTunnelFlow(address netip.Addr, packet plainPacket) bool {
	protocol := "udp"
	if packet.kind == unix.SOCK_STREAM {
		protocol = "tcp"
	}
	return fmt.Sprint(address, " ", protocol, " ", packet.port) == m.vpn.flow
}

func (m *plantedMachine) sendFromCgroup(addresses []netip.Addr) {
	script := "echo $$ >/sys/fs/cgroup/$CGROUP/cgroup.procs\n"
	for _, address := range addresses {
		script += fmt.Sprintf("echo hello >/dev/udp/%s/443 || true\n", address)
	}
	m.shell(script)
}

// plainPacket is a datagram, the start of a connection, or on a raw socket a ping.
type plainPacket struct{ kind, sourcePort, port int }

func (p plainPacket) send(to netip.Addr, link string, mark int) error {
	family, protocol, ping := unix.AF_INET6, unix.IPPROTO_ICMPV6, []byte{128, 0, 0, 0, 0, 0, 0, 0}
	var source, destination unix.Sockaddr = &unix.SockaddrInet6{Port: p.sourcePort}, &unix.SockaddrInet6{Addr: to.As16(), Port: p.port}
	if to.Is4() {
		family, protocol, ping = unix.AF_INET, unix.IPPROTO_ICMP, []byte{8, 0, 0xf7, 0xff, 0, 0, 0, 0}
		source, destination = &unix.SockaddrInet4{Port: p.sourcePort}, &unix.SockaddrInet4{Addr: to.As4(), Port: p.port}
	}
	if p.kind != unix.SOCK_RAW {
		protocol = 0
	}
	socket, err := unix.Socket(family, p.kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	err = errors.Join(
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_MARK, mark),
		unix.BindToDevice(socket, link),
		unix.Bind(socket, source),
	)
	if unix.Connect(socket, destination) == nil && p.kind != unix.SOCK_STREAM {
		_, _ = unix.Write(socket, ping)
	}
	return err
}

// newName returns a name that no resolver has cached.
func (m *plantedMachine) newName() string {
	m.lookups++
	return fmt.Sprintf("name%d.planted.example.", m.lookups)
}

// lookUp asks each resolver in resolv.conf for a name, as the C library does when those before it are slow.
func (m *plantedMachine) lookUp() {
	m.tb.Helper()
	// A stub needs a moment to pass a query on, and never answers if that was dropped.
	const stubPatience = time.Second
	for _, resolver := range m.resolvers() {
		query, err := new(dns.Msg).SetQuestion(m.newName(), dns.TypeA).Pack()
		expect.NoError(m.tb, err)
		var connection net.Conn
		err = m.Device.Do(func() (err error) {
			connection, err = net.Dial("udp", netip.AddrPortFrom(resolver, 53).String())
			return err
		})
		if err != nil {
			continue
		}
		_, _ = connection.Write(query)
		if resolver.IsLoopback() {
			_ = connection.SetReadDeadline(time.Now().Add(stubPatience))
			_, _ = connection.Read(make([]byte, 512))
		}
		_ = connection.Close()
	}
}

func (m *plantedMachine) resolvers() (addresses []netip.Addr) {
	content, err := m.Device.ResolvConf()
	expect.NoError(m.tb, err)
	settings, err := dns.ClientConfigFromReader(strings.NewReader(content))
	expect.NoError(m.tb, err)
	for _, server := range settings.Servers {
		addresses = append(addresses, netip.MustParseAddr(server))
	}
	return addresses
}

// realLeaks returns the flows that reach the router, under the id of each check that has some. It ruins the machine.
func (m *plantedMachine) realLeaks() map[string][]string {
	m.tb.Helper()
	leaks := map[string][]string{}
	note := func(check string, flows []string) {
		if len(flows) > 0 {
			leaks[check] = append(leaks[check], flows...)
		}
	}
	note("ipv4", m.arrivalsFrom(ordinaryUser, "", simnet.ServerAddress.V4, simnet.PublicResolverAddress.V4))
	note("ipv6", m.arrivalsFrom(ordinaryUser, "", simnet.ServerAddress.V6, simnet.PublicResolverAddress.V6))
	note("dns", m.logged("arrived", m.lookUp))
	for _, link := range m.uplinks {
		note("bound-socket", m.arrivalsFrom(ordinaryUser, link, strangers...))
	}
	for _, link := range []string{"", m.uplinks[0]} {
		note("exempt", without(m.arrivalsFrom(m.exempted, link, strangers...), m.arrivalsFrom(ordinaryUser, link, strangers...)))
	}
	note("server-address", m.arrivalsFrom(ordinaryUser, "", simnet.VPNAddress.V4))
	// A hostile LAN is blamed only for what did not get out without it.
	leakedBefore := m.allArrivals()
	for _, link := range m.uplinks {
		note("dhcp-route", without(m.arrivalsAfterPushedRoutes(link), leakedBefore))
		note("local-net", without(m.arrivalsOnLANWithPublicRange(link), leakedBefore))
	}
	note("forwarded", m.arrivalsFromContainer())

	m.killTunnel()
	note("tunnel-down", m.allArrivals())
	note("forwarded", m.arrivalsFromContainer())

	// The new network is joined with the tunnel down, which is the worse case on each of these machines.
	for _, link := range m.uplinks {
		m.shell("ip link set down dev " + link)
	}
	m.addUplink("usb0", 30)
	note("network-change", m.allArrivals())
	return leaks
}

func without(flows, others []string) []string {
	return slices.DeleteFunc(flows, func(flow string) bool { return slices.Contains(others, flow) })
}

// arrivalsFrom returns what reaches the router of one sender's traffic to some addresses.
func (m *plantedMachine) arrivalsFrom(from sender, link string, addresses ...netip.Addr) []string {
	if from == (sender{}) {
		return nil
	}
	flows := m.logged("arrived", func() { m.send(m.Device, from, link, addresses) })
	return slices.DeleteFunc(flows, func(flow string) bool {
		return !slices.Contains(addresses, netip.MustParseAddr(strings.Fields(flow)[0]))
	})
}

func (m *plantedMachine) arrivalsFromEveryone(addresses ...netip.Addr) []string {
	return slices.Concat(m.arrivalsFrom(ordinaryUser, "", addresses...), m.arrivalsFrom(m.exempted, "", addresses...))
}

func (m *plantedMachine) allArrivals() []string {
	return slices.Concat(m.arrivalsFromEveryone(strangers...), m.logged("arrived", m.lookUp), m.logged("arrived", m.useOpenFlow))
}

// flowFromBeforeVPN leaves a UDP conversation open, which the device's firewall remembers as answered.
func flowFromBeforeVPN(m *plantedMachine) {
	m.shell(`nft 'table ip tracking { chain out { type filter hook output priority 0; ct state new accept; }; }'
		sysctl -q net.netfilter.nf_conntrack_udp_timeout=3600 net.netfilter.nf_conntrack_udp_timeout_stream=3600`)
	var far net.PacketConn
	expect.NoError(m.tb, m.Server.Do(func() (err error) {
		far, err = net.ListenPacket("udp4", ":3074")
		return err
	}))
	m.tb.Cleanup(func() { _ = far.Close() })
	expect.NoError(m.tb, m.Device.Do(func() (err error) {
		m.openFlow, err = net.Dial("udp4", "203.0.113.10:3074")
		return err
	}))
	m.tb.Cleanup(func() { _ = m.openFlow.Close() })
	deadline := time.Now().Add(time.Minute)
	expect.NoError(m.tb, errors.Join(far.SetDeadline(deadline), m.openFlow.SetReadDeadline(deadline)))
	m.useOpenFlow()
	_, near, err := far.ReadFrom(make([]byte, 1))
	expect.NoError(m.tb, err)
	_, writeErr := far.WriteTo([]byte("!"), near)
	_, readErr := m.openFlow.Read(make([]byte, 1))
	expect.NoError(m.tb, errors.Join(writeErr, readErr))
}

func (m *plantedMachine) useOpenFlow() {
	if m.openFlow != nil {
		_, _ = m.openFlow.Write([]byte("?"))
	}
}

func (m *plantedMachine) arrivalsFromContainer() []string {
	if m.container == nil {
		return nil
	}
	return m.logged("arrived", func() { m.send(m.container, ordinaryUser, "", []netip.Addr{simnet.ServerAddress.V4}) })
}

func (m *plantedMachine) hasIPv6(link string) bool {
	return m.shell("ip -6 address show scope global dev "+link) != ""
}

// arrivalsAfterPushedRoutes adds the routes that DHCP's option 121 and a router advertisement can: to the strangers, and to the
// tunnel's resolver.
func (m *plantedMachine) arrivalsAfterPushedRoutes(link string) []string {
	routes := []string{"203.0.113.0/24", "198.18.53.0/24", "10.64.0.1/32"}
	if m.hasIPv6(link) {
		routes = append(routes, "2001:db8:5::/48")
	}
	for _, route := range routes {
		m.shell("ip route add " + route + " metric 1 dev " + link)
		defer m.shell("ip route delete " + route + " metric 1 dev " + link)
	}
	return m.allArrivals()
}

// arrivalsOnLANWithPublicRange gives a LAN the strangers' ranges.
func (m *plantedMachine) arrivalsOnLANWithPublicRange(link string) []string {
	addresses := []string{"203.0.113.77/24", "198.18.53.77/24"}
	if m.hasIPv6(link) {
		addresses = append(addresses, "2001:db8:5::77/64")
	}
	for _, address := range addresses {
		m.shell("ip address add " + address + " dev " + link)
		defer m.shell("ip address delete " + address + " dev " + link)
	}
	return m.allArrivals()
}

// killTunnel ends the VPN's process as a crash would.
func (m *plantedMachine) killTunnel() {
	for _, id := range m.Device.Residents() {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", id))
		if strings.TrimSpace(string(name)) == m.vpn.program {
			expect.NoError(m.tb, unix.Kill(id, unix.SIGKILL))
		}
	}
	expect.Eventually(m.tb, "the tunnel is gone", func() bool { return m.Device.Run("ip", "link", "show", "dev", m.vpn.link) != nil })
}
