package leaks

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"
	"golang.org/x/net/bpf"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/sender"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

var (
	start     = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	vpnServer = firewall.Flow{Protocol: firewall.UDP, Server: netip.MustParseAddrPort("198.18.7.7:51820")}
)

// sent describes a packet. A type of ICMP takes the place of its port.
type sent struct {
	protocol   uint8
	to         string
	sourcePort uint16
	hopLimit   uint8
	payload    []byte
	isFragment bool
	resets     bool
}

func (s sent) build(tb testing.TB) packet {
	to := netip.MustParseAddrPort(s.to)
	hopLimit, protocol := s.hopLimit, layers.IPProtocol(s.protocol)
	if hopLimit == 0 {
		hopLimit = 64
	}
	var ip gopacket.SerializableLayer
	if to.Addr().Is4() {
		header := &layers.IPv4{Version: 4, TTL: hopLimit, Protocol: protocol, SrcIP: net.IP{192, 168, 1, 10}, DstIP: to.Addr().AsSlice()}
		if s.isFragment {
			header.FragOffset = 100
		}
		ip = header
	} else {
		source := net.ParseIP("2001:db8:1:2::a1")
		ip = &layers.IPv6{Version: 6, HopLimit: hopLimit, NextHeader: protocol, SrcIP: source, DstIP: to.Addr().AsSlice()}
	}
	var transport gopacket.SerializableLayer = gopacket.Payload{byte(to.Port()), 0, 0, 0, 0, 0, 0, 0}
	switch s.protocol {
	case firewall.TCP:
		transport = &layers.TCP{SrcPort: layers.TCPPort(s.sourcePort), DstPort: layers.TCPPort(to.Port()), ACK: true, RST: s.resets}
	case firewall.UDP:
		transport = &layers.UDP{SrcPort: layers.UDPPort(s.sourcePort), DstPort: layers.UDPPort(to.Port())}
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true}
	expect.NoError(tb, gopacket.SerializeLayers(buffer, options, ip, transport, gopacket.Payload(s.payload)))
	p, isIP := decode(capture.Frame{IP: buffer.Bytes(), Time: start})
	expect.Equal(tb, "it is IP", isIP, true)
	return p
}

func udp(to string) sent { return sent{protocol: firewall.UDP, to: to, sourcePort: 40000} }
func tcp(to string) sent { return sent{protocol: firewall.TCP, to: to, sourcePort: 40000} }

func (s sent) with(payload []byte) sent {
	s.payload = payload
	return s
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func laptop(tunnels ...network.Tunnel) *view {
	v := &view{allowed: Allowed{Prefixes: prefixes("198.51.100.0/25", "192.168.0.0/16", "192.168.1.53/32")}}
	v.update(&network.State{Tunnels: tunnels, Links: []network.Link{
		{Name: "wifi", Index: 2, Role: network.RoleUplink, Up: true, Addresses: prefixes("192.168.1.10/24", "2001:db8:1:2::a1/64")},
	}}, start)
	return v
}

var wireGuard = network.Tunnel{Link: "wg0", Kind: network.WireGuard, ListenPort: 4000, Servers: []firewall.Flow{vpnServer}}

func kernelKeeps(tb testing.TB, v *view, p packet) bool {
	machine, err := bpf.NewVM(v.filterByHeaders())
	expect.NoError(tb, err)
	kept, err := machine.Run(p.Data)
	expect.NoError(tb, err)
	return kept > 0
}

func TestWhatIsALeak(t *testing.T) {
	shortLived := sent{protocol: firewall.UDP, to: "192.168.1.1:53", hopLimit: 1}
	refusal := func(quotedDestination ...byte) sent {
		return sent{protocol: firewall.ICMP, to: "203.0.113.7:3", payload: append(make([]byte, 16), quotedDestination...)}
	}
	auditProbe := append([]byte{0, 0, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0}, "dyetrace-"...)
	for name, c := range map[string]struct {
		sent
		isLeak, reachesUs bool
	}{
		"the tunnel":                          {udp("198.18.7.7:51820"), false, false},
		"a piece of the tunnel's packet":      {sent{protocol: firewall.UDP, to: "198.18.7.7:1", isFragment: true}, false, false},
		"an error for the VPN's server":       {sent{protocol: firewall.ICMP, to: "198.18.7.7:3"}, false, true},
		"the server's other port":             {udp("198.18.7.7:443"), true, true},
		"the server's port over TCP":          {tcp("198.18.7.7:51820"), true, true},
		"the tunnel's port elsewhere":         {udp("203.0.113.7:51820"), true, true},
		"a site":                              {tcp("203.0.113.7:443"), true, true},
		"a site over IPv6":                    {tcp("[2001:db8:5::10]:443"), true, true},
		"a site through NAT64":                {tcp("[64:ff9b::203.0.113.7]:443"), true, true},
		"a ping":                              {sent{protocol: firewall.ICMP, to: "203.0.113.7:8"}, true, true},
		"an error about the uplink's address": {refusal(192, 168, 1, 10), false, true},
		"an error about the tunnel's address": {refusal(10, 64, 0, 2), true, true},
		"GRE":                                 {sent{protocol: 47, to: "203.0.113.7:0"}, true, true},
		"a printer":                           {tcp("192.168.1.20:9100"), false, false},
		"a printer with IPv6":                 {tcp("[2001:db8:1:2::20]:9100"), false, false},
		"the next home's IPv6":                {tcp("[2001:db8:1:3::20]:9100"), true, true},
		"multicast DNS":                       {udp("224.0.0.251:5353"), false, false},
		"DHCP with a public server":           {sent{protocol: firewall.UDP, to: "203.0.113.1:67", sourcePort: 68}, false, true},
		"only DHCP's port":                    {udp("203.0.113.1:67"), true, true},
		"neighbour discovery":                 {sent{protocol: firewall.ICMPv6, to: "[2001:db8:9::1]:135"}, false, true},
		"DNS to the router":                   {udp("192.168.1.1:53"), true, true},
		"DNS to the router over TCP":          {tcp("[fe80::1]:53"), true, true},
		"DNS over TLS to the router":          {tcp("[2001:db8:1:2::1]:853"), true, true},
		"a reset for the router":              {sent{protocol: firewall.TCP, to: "192.168.1.1:53", resets: true}, false, true},
		"a reset for a site":                  {sent{protocol: firewall.TCP, to: "203.0.113.7:443", resets: true}, true, true},
		"an allowed resolver in the LAN":      {udp("192.168.1.53:53"), false, true},
		"an allowed prefix":                   {tcp("198.51.100.7:443"), false, false},
		"beside an allowed prefix":            {tcp("198.51.100.128:443"), true, true},
		"an audit's probe":                    {shortLived.with(auditProbe), false, true},
		"its bytes, going further":            {udp("203.0.113.7:443").with(auditProbe), true, true},
		"a query with a hop limit of 1":       {shortLived, true, true},
	} {
		v, p := laptop(wireGuard), c.build(t)
		expect.Equal(t, name+" is a leak", !v.isHarmless(p), c.isLeak)
		expect.Equal(t, name+" passes the filter", kernelKeeps(t, v, p), c.reachesUs)
	}
}

func TestTheFilterDropsNoLeak(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	place := func() string {
		host := pick("198.18.7.7", "198.18.7.8", "10.0.0.1", "11.0.0.1", "192.168.1.1", "198.51.100.127", "198.51.100.128", "223.255.255.255",
			"[2001:db8:7::7]", "[2001:db8:7::8]", "[2001:db8:1:2::1]", "[2001:db8:1:3::1]", "[fd00::1]", "[c612:707::]", "[a00:1::]")
		return host + ":" + pick("0", "53", "443", "853", "51820")
	}
	protocols := []uint8{firewall.TCP, firewall.UDP, firewall.ICMP, 47}
	leaks := 0
	for range 300 {
		v := laptop()
		for range random.IntN(2 * mostServers) {
			flow := firewall.Flow{Protocol: protocols[random.IntN(2)], Server: netip.MustParseAddrPort(place())}
			v.learn(server{Flow: flow, sourcePort: []uint16{0, 40000, 40001}[random.IntN(3)]})
		}
		for range 30 {
			s := sent{protocol: protocols[random.IntN(len(protocols))], to: place(), sourcePort: 40000, isFragment: random.IntN(8) == 0}
			p := s.build(t)
			if !v.isHarmless(p) {
				leaks++
				expect.Equal(t, fmt.Sprintf("%+v passes the filter of %v", s, v.servers), kernelKeeps(t, v, p), true)
			}
		}
	}
	expect.Equal(t, "enough of the packets were leaks", leaks > 1000, true)
}

func query(name string) []byte {
	packed, _ := new(dns.Msg).SetQuestion(name, dns.TypeA).Pack()
	return packed
}

func TestWhatIsTheTunnelsOwn(t *testing.T) {
	handshake := append([]byte{1, 0, 0, 0}, make([]byte, 144)...)
	program := network.Tunnel{Link: "tun0", Kind: "corp", Process: &network.Process{ID: 7}}
	withProxy := network.Tunnel{Link: "tun0", Kind: "gluetun", Process: program.Process, Servers: []firewall.Flow{vpnServer, {
		Protocol: firewall.TCP, Server: netip.MustParseAddrPort("203.0.113.7:443"),
	}}}
	expect.Equal(t, "a site that the program is connected to", laptop(withProxy).isHarmless(tcp("203.0.113.7:443").build(t)), false)
	hidden := network.Tunnel{Link: "tun0", Kind: "tun"}
	fromPort := sent{protocol: firewall.UDP, to: "203.0.113.7:1", sourcePort: 4000}
	for name, c := range map[string]struct {
		tunnel network.Tunnel
		sent
		from  sender.Sender
		isOwn bool
	}{
		"from WireGuard's port":              {wireGuard, fromPort, sender.Sender{}, true},
		"from that port in a container":      {wireGuard, fromPort, sender.Sender{ForwardedFor: netip.MustParseAddr("172.17.0.2")}, false},
		"another WireGuard":                  {wireGuard, udp("203.0.113.7:51820").with(handshake), sender.Sender{}, false},
		"from the tunnel's program":          {program, tcp("203.0.113.7:443"), sender.Sender{PID: 7}, true},
		"the program's proxy":                {withProxy, tcp("203.0.113.7:443"), sender.Sender{PID: 7}, false},
		"the program's marked socket":        {withProxy, tcp("203.0.113.7:443"), sender.Sender{PID: 7, IsMarked: true}, true},
		"the program's TCP to its server":    {withProxy, tcp("198.18.7.7:443"), sender.Sender{PID: 7}, true},
		"from another process":               {program, tcp("203.0.113.7:443"), sender.Sender{PID: 8, Program: "corp"}, false},
		"the program's look-up":              {program, udp("192.168.1.1:53").with(query("vpn.example.")), sender.Sender{PID: 7}, false},
		"the program's tunnel on DNS's port": {program, udp("203.0.113.7:53").with(handshake), sender.Sender{PID: 7}, true},
		"OpenVPN before it has a link":       {network.Tunnel{}, udp("203.0.113.7:1194"), sender.Sender{Program: "openvpn"}, true},
		"a hidden tunnel's handshake":        {hidden, udp("203.0.113.7:51820").with(handshake), sender.Sender{}, true},
		"other traffic beside it":            {hidden, udp("203.0.113.7:51820").with(make([]byte, 148)), sender.Sender{}, false},
	} {
		expect.Equal(t, name, laptop(c.tunnel).isTunnelsOwn(c.build(t), c.from), c.isOwn)
	}
}

func TestWhichServersAreRemembered(t *testing.T) {
	toServer, toRouter := udp("198.18.7.7:51820").build(t), udp("192.168.1.1:53").build(t)
	v := laptop(wireGuard)
	v.update(&network.State{}, start.Add(time.Hour))
	expect.Equal(t, "the old server, while no tunnel is up", v.isHarmless(toServer), true)
	lookingUp := network.Tunnel{Kind: network.OpenVPN, Process: &network.Process{ID: 7}, Servers: []firewall.Flow{toRouter.flow()}}
	v.update(&network.State{Tunnels: []network.Tunnel{lookingUp}}, start.Add(time.Hour))
	expect.Equal(t, "the old server, beside a new tunnel", v.isHarmless(toServer), false)
	expect.Equal(t, "the resolver that the tunnel's program was asking", v.isHarmless(toRouter), false)
}

func TestWhichLinksLeadOut(t *testing.T) {
	toResolver := udp("172.18.0.2:53").build(t)
	for _, c := range []struct {
		kind, address      string
		forwards, leadsOut bool
	}{
		{"device", "172.18.0.1/16", true, true},
		{"veth", "172.18.0.1/16", true, true},
		{"bridge", "172.18.0.1/16", false, true},
		{"bridge", "172.18.0.1/16", true, false},
		{"device", "fe80::1/64", false, false},
	} {
		v := &view{state: &network.State{Forwards4: c.forwards}}
		link := network.Link{Kind: c.kind, Role: network.RoleInner, Addresses: prefixes(c.address)}
		expect.Equal(t, fmt.Sprintf("DNS on %+v", c), v.leadsOut(link, toResolver), c.leadsOut)
	}
}

func TestNames(t *testing.T) {
	// This is the hello of Go's own TLS.
	client, listener := net.Pipe()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: "bank.example"}).Handshake() }()
	hello := make([]byte, keptBytes)
	length, err := listener.Read(hello)
	expect.NoError(t, errors.Join(err, listener.Close()))

	var overQUIC []sent
	recorded := wiretest.QUICCaptures(t)["chromium/quic"]
	for _, datagram := range recorded.Datagrams {
		overQUIC = append(overQUIC, udp("203.0.113.7:443").with(datagram))
	}
	web := tcp("203.0.113.7:443")
	for name, c := range map[string]struct {
		packets []sent
		want    string
	}{
		"DNS":              {[]sent{udp("192.168.1.1:53").with(query("Secret.Example."))}, "secret.example"},
		"DNS over TCP":     {[]sent{tcp("192.168.1.1:53").with(append([]byte{0, 32}, query("secret.example.")...))}, "secret.example"},
		"an escape in DNS": {[]sent{udp("192.168.1.1:53").with(query("\x1b[2J.example."))}, `\027[2j.example`},
		"TLS":              {[]sent{web.with(hello[:length])}, "bank.example"},
		"TLS in two parts": {[]sent{web.with(hello[:700]), web.with(hello[700:length])}, "bank.example"},
		"half a hello":     {[]sent{web.with(hello[:700])}, ""},
		"QUIC":             {overQUIC, recorded.Tshark.SNI[0]},
		"plain HTTP":       {[]sent{web.with([]byte("GET / HTTP/1.1\r\nHost: a.example\r\n\r\n"))}, ""},
	} {
		var reader nameReader
		var got string
		for _, each := range c.packets {
			got = cmp.Or(got, reader.read(each.build(t), start))
		}
		expect.Equal(t, name, got, c.want)
	}
}

func FuzzPacket(f *testing.F) {
	f.Add(udp("192.168.1.1:53").with(query("a.example.")).build(f).Data)
	f.Add(tcp("[2001:db8:5::10]:443").with([]byte{22, 3, 1, 0, 4, 1, 0, 0, 0}).build(f).Data)
	f.Fuzz(func(t *testing.T, ip []byte) {
		p, isIP := decode(capture.Frame{IP: ip})
		if !isIP || laptop(wireGuard).isHarmless(p) {
			return
		}
		var leaked groups
		leaked.add(p, "wifi", sender.Sender{}, start)
		expect.Equal(t, "the events", len(leaked.takeAll(start)), 1)
	})
}

func TestALongLeakIsToldLessAndLessOften(t *testing.T) {
	var leaked groups
	var told []string
	client := sender.Sender{Program: "qbittorrent", User: 4242, HasUser: true}
	for tenth := range 1500 {
		now := start.Add(time.Duration(tenth) * 100 * time.Millisecond)
		if tenth < 700 || tenth == 1400 {
			client.PID = 812 + tenth/10 // It is started again each second.
			leaked.add(udp(fmt.Sprintf("203.0.113.%d:6881", tenth%3)).build(t), "wifi", client, now)
		}
		for _, event := range leaked.takeDue(now) {
			told = append(told, fmt.Sprint(now.Sub(start), " ", event.TotalPackets, " ", event.Text))
		}
	}
	expect.Equal(t, "the events", told, []string{
		"400ms 5 qbittorrent (pid 812, user 4242) sent 5 packets to 203.0.113.0:6881 and 2 other places by wifi.",
		"5.4s 55 qbittorrent (pid 812, user 4242) sent 50 more packets to 203.0.113.2:6881 and 2 other places by wifi.",
		"1m5.4s 655 qbittorrent (pid 817, user 4242) sent 600 more packets to 203.0.113.1:6881 and 2 other places by wifi.",
		"2m5.4s 700 qbittorrent (pid 877, user 4242) sent 45 more packets to 203.0.113.1:6881 and 2 other places by wifi.",
		"2m20.4s 1 qbittorrent (pid 952, user 4242) sent 1 packet to 203.0.113.2:6881 by wifi.",
	})
}

func TestManyProgramsAreStillAllCounted(t *testing.T) {
	var leaked groups
	p := udp("203.0.113.7:6881").build(t)
	for i := range 1000 {
		leaked.add(p, "wifi", sender.Sender{Program: fmt.Sprint("program", i)}, start)
	}
	events := leaked.takeAll(start)
	expect.Equal(t, "the events", len(events), mostGroups+1)
	rest := events[slices.IndexFunc(events, func(event Event) bool { return event.Process == nil })]
	expect.Equal(t, "the packets of the rest", rest.Packets, 1000-mostGroups)
}

func TestPulse(t *testing.T) {
	for name, c := range map[string]struct {
		// each gives the bytes that are sent and received in one second.
		each    func(second int) (sent, received int64)
		isAlive bool
	}{
		"idle":                       {func(int) (int64, int64) { return 0, 0 }, true},
		"only keep-alive messages":   {func(int) (int64, int64) { return 32, 0 }, true},
		"answered every ten seconds": {func(second int) (int64, int64) { return 1000, int64(32 * (second % 10 / 9)) }, true},
		"one packet, unanswered":     {func(second int) (int64, int64) { return int64(100 * (1 - min(second, 1))), 0 }, true},
		"unanswered":                 {func(int) (int64, int64) { return 148, 0 }, false},
		"the server does not hear":   {func(int) (int64, int64) { return 92, 148 }, false},
	} {
		var p pulse
		var sent, received int64
		isAlive := true
		for second := range 120 {
			out, in := c.each(second)
			sent, received = sent+out, received+in
			isAlive = p.isAlive(sent, received, start.Add(time.Duration(second)*time.Second)) && isAlive
		}
		expect.Equal(t, name, isAlive, c.isAlive)
	}
}

func TestAllowedSenders(t *testing.T) {
	allowed := Allowed{Users: []uint32{0}, Programs: []string{"transmission-daemon", "ssh"}}
	for from, want := range map[sender.Sender]bool{
		{HasUser: true}:              true,
		{}:                           false,
		{Program: "transmission-da"}: true,
		{Program: "transmission"}:    false,
		{Program: "sshd"}:            false,
		// A container's root is not the user that was meant.
		{HasUser: true, ForwardedFor: netip.MustParseAddr("172.17.0.2")}: false,
	} {
		expect.Equal(t, fmt.Sprintf("%#v", from), allowed.hasSender(from), want)
	}
}
