package inspect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

// ja3ByTshark returns a line for each hello that tshark finds, with the frame's number before it.
func ja3ByTshark(t *testing.T, file []byte) []string {
	t.Helper()
	if _, err := exec.LookPath("tshark"); err != nil && os.Getenv("E2E_REQUIRED") == "" {
		t.Skip(err)
	}
	command := exec.CommandContext(t.Context(), "tshark", "-n", "-r", "-", "-Y", "tls.handshake.ja3", "-T", "fields",
		"-E", "separator=:", "-e", "frame.number", "-e", "tls.handshake.ja3")
	command.Stdin = bytes.NewReader(file)
	output, err := command.Output()
	expect.NoError(t, err)
	return strings.Fields(string(output))
}

func ja3ByUs(t *testing.T, file []byte) (found []string) {
	t.Helper()
	for _, flow := range flowsOf(t, file) {
		found = append(found, fmt.Sprint(flow.Frame, ":", flow.TLS.JA3Hash))
	}
	return found
}

func ipv6(t testing.TB, protocol layers.IPProtocol, body ...[]byte) []byte {
	content := slices.Concat(body...)
	addresses := "20010db8000000000000000000000001 20010db8000000000000000000000002"
	return append(wiretest.Bytes(t, fmt.Sprintf("60000000 %04x %02x 40 %s", len(content), uint8(protocol), addresses)), content...)
}

func udpTo(t testing.TB, port uint16, payload ...[]byte) []byte {
	content := slices.Concat(payload...)
	header := udpHeader(50000, port)
	binary.BigEndian.PutUint16(header[4:], uint16(len(header)+len(content)))
	return ipv4(t, layers.IPProtocolUDP, 0, header, content)
}

// fromPort gives a TCP packet another source port, so that it is of another connection.
func fromPort(packet []byte, port int) []byte {
	portAt := 20
	if packet[0]>>4 == 6 {
		portAt = 40
	}
	packet = slices.Clone(packet)
	binary.BigEndian.PutUint16(packet[portAt:], uint16(port))
	return packet
}

type wrapper struct {
	name string
	wrap func(packet []byte) []byte
}

func wrappers(t testing.TB) []wrapper {
	hex := func(text string, values ...any) []byte { return wiretest.Bytes(t, fmt.Sprintf(text, values...)) }
	typeOf := func(packet []byte) string {
		if packet[0]>>4 == 6 {
			return "86dd"
		}
		return "0800"
	}
	protocolOf := func(packet []byte) layers.IPProtocol {
		if packet[0]>>4 == 6 {
			return layers.IPProtocolIPv6
		}
		return layers.IPProtocolIPv4
	}
	const macs = "020000000001 020000000002"
	frame := func(p []byte) []byte { return append(hex(macs+"%s", typeOf(p)), p...) }
	gre := func(parts ...[]byte) []byte { return ipv4(t, layers.IPProtocolGRE, 0, parts...) }
	return []wrapper{
		{"VXLAN", func(p []byte) []byte { return udpTo(t, 4789, hex("08000000 00002a00"), frame(p)) }},
		{"VXLAN", func(p []byte) []byte {
			return udpTo(t, 4789, hex("08000000 00002a00"+macs+"8100 0007 %s", typeOf(p)), p)
		}},
		{"Geneve", func(p []byte) []byte { // Its options are longer than findPacket would look.
			return udpTo(t, 6081, hex("2000 6558 00002a00 ffff 01 1f"), make([]byte, 124), frame(p))
		}},
		{"GRE", func(p []byte) []byte { return gre(hex("2000 %s 0000002a", typeOf(p)), p) }},
		{"GRE", func(p []byte) []byte { return ipv6(t, layers.IPProtocolGRE, hex("0000 6558"), frame(p)) }},
		{"GRE", func(p []byte) []byte { return gre(hex("0000 88be"), frame(p)) }},                                     // ERSPAN I
		{"GRE", func(p []byte) []byte { return gre(hex("1000 88be 00000001 10000001 00000000"), frame(p)) }},          // II
		{"GRE", func(p []byte) []byte { return gre(hex("1000 22eb 00000001 20000001 00000000 00000000"), frame(p)) }}, // III
		{"GRE", func(p []byte) []byte { return gre(hex("0000 8847 00064040 00065140"), p) }},                          // MPLS
		{"IP in IP", func(p []byte) []byte { return ipv4(t, protocolOf(p), 0, p) }},
		{"IP in IP", func(p []byte) []byte { return ipv6(t, protocolOf(p), p) }},
		{"MPLS", func(p []byte) []byte { return udpTo(t, 6635, hex("00065140"), p) }},
		{"GTP-U", func(p []byte) []byte { return udpTo(t, 2152, hex("30ff %04x 0000002a", len(p)), p) }},
		{"GTP-U", func(p []byte) []byte {
			return udpTo(t, 2152, hex("34ff %04x 0000002a 0000 00 85 01100900", len(p)+8), p)
		}},
		{"CAPWAP", func(p []byte) []byte { return udpTo(t, 5247, hex("00100200 00000000"), frame(p)) }},
		{"TZSP", func(p []byte) []byte { return udpTo(t, 37008, hex("01 00 0001 0a01c4 01"), frame(p)) }},
	}
}

func TestTunnelsOpenAsInTshark(t *testing.T) {
	var packets [][]byte
	var within []string
	for _, family := range []string{"curl/ipv4", "curl/ipv6"} {
		c := wiretest.TCPCaptures(t)[family]
		add := func(wrap func([]byte) []byte, names ...string) {
			packets = append(packets, wrap(fromPort(following(c.SYN.Hex, 0, c.ClientHello.Records), 12_000+len(packets))))
			within = append(within, strings.Join(names, ", "))
		}
		for _, outer := range wrappers(t) {
			add(outer.wrap, outer.name)
			for _, inner := range wrappers(t) {
				add(func(p []byte) []byte { return outer.wrap(inner.wrap(p)) }, outer.name, inner.name)
			}
		}
	}
	file := pcap(t, layers.LinkTypeRaw, "", packets...)
	var got []string
	for _, flow := range flowsOf(t, file) {
		got = append(got, strings.Join(flow.Within, ", "))
	}
	expect.Equal(t, "the tunnels", got, within)
	expect.Equal(t, "the hellos", ja3ByUs(t, file), ja3ByTshark(t, file))
}

func TestWhatTsharkNeedsToBeToldOf(t *testing.T) {
	hex := func(text string) []byte { return wiretest.Bytes(t, text) }
	c := wiretest.TCPCaptures(t)["curl/ipv6"]
	hello := following(c.SYN.Hex, 0, c.ClientHello.Records)
	flow := onlyHello(t, pcap(t, layers.LinkTypeRaw, "", udpTo(t, 9999, make([]byte, 8+14), hello)))
	expect.Equal(t, "VXLAN on another port", []any{flow.TLS.JA4, flow.Within}, []any{c.ClientHello.Expected.JA4, []string{"unknown tunnel"}})

	signed := ipv6(t, layers.IPProtocolAH, hex("06 04 0000 00000100 00000001"), make([]byte, 12), hello[40:])
	expect.Equal(t, "signed by IPsec", onlyHello(t, pcap(t, layers.LinkTypeRaw, "", signed)).TLS.JA4, c.ClientHello.Expected.JA4)

	for name, q := range wiretest.QUICCaptures(t) {
		var relayed [][]byte
		for _, datagram := range q.Datagrams {
			relayed = append(relayed, udpTo(t, 1080, hex("0000 00 01 c0000203 01bb"), datagram))
		}
		expect.Equal(t, name+" through SOCKS", onlyHello(t, pcap(t, layers.LinkTypeRaw, "", relayed...)).TLS.JA4, q.Expected.JA4)
	}
}

func TestAWiFiFrameWithTwoPackets(t *testing.T) {
	c := wiretest.TCPCaptures(t)["curl/ipv4"]
	var frame []byte
	for _, packet := range [][]byte{c.SYN.Hex, following(c.SYN.Hex, 0, c.ClientHello.Records)} {
		header := wiretest.Bytes(t, fmt.Sprintf("020000000001 020000000002 %04x aaaa03 000000 0800", 8+len(packet)))
		frame = slices.Concat(frame, make([]byte, -len(frame)&3), header, packet)
	}
	flow := onlyHello(t, pcap(t, layers.LinkTypeIEEE802_11, "8801 0000 020202020202 020202020202 020202020202 0000 8000", frame))
	expect.Equal(t, "the flow", []string{flow.TCP.Canonical, flow.TLS.JA4}, []string{c.SYN.Expected.Canonical, c.ClientHello.Expected.JA4})
}

// fragment splits a packet that has no options or extensions.
func fragment(t testing.TB, packet []byte, size int) (fragments [][]byte) {
	headerLength, protocol := 20, packet[9]
	if packet[0]>>4 == 6 {
		headerLength, protocol = 40, packet[6]
	}
	body := packet[headerLength:]
	for at := 0; at < len(body); at += size {
		part, more := body[at:min(len(body), at+size)], 0
		if at+size < len(body) {
			more = 1
		}
		if headerLength == 20 {
			fragments = append(fragments, ipv4(t, layers.IPProtocol(protocol), uint16(more*moreFragments|at/8), part))
			continue
		}
		header := wiretest.Bytes(t, fmt.Sprintf("%02x 00 %04x 0000002a", protocol, at|more))
		fragments = append(fragments, ipv6(t, layers.IPProtocolIPv6Fragment, header, part))
	}
	return fragments
}

func TestFragmentsInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range wiretest.TCPCaptures(t) {
		hello := following(c.SYN.Hex, 0, c.ClientHello.Records)
		for _, packet := range [][]byte{hello, wrappers(t)[0].wrap(hello)} {
			fragments := fragment(t, packet, 96)
			twice := slices.Concat(fragments, fragments)
			random.Shuffle(len(twice), func(i, j int) { twice[i], twice[j] = twice[j], twice[i] })
			expect.Equal(t, name, onlyHello(t, pcap(t, layers.LinkTypeRaw, "", twice...)).TLS.JA3Hash, c.ClientHello.Tshark.JA3)

			unopened, hellos := unopenedIn(t, pcap(t, layers.LinkTypeRaw, "", slices.Delete(fragments, 1, 2)...))
			expect.Equal(t, name+" without one", []any{unopened, hellos}, []any{"fragment 1", 0})
		}
	}
}

func TestFragmentsThatNeverEndAreGivenUp(t *testing.T) {
	lost := 0
	table := newFragmentTable(func(int) { lost++ })
	const count = 3 * maxSplitPackets
	for id := range uint32(count) {
		table.add(sighting{}, packet{protocol: protocolTCP, fragmentID: id, hasMoreFragments: true, body: make([]byte, 9000)})
	}
	expect.Equal(t, "it is within its limit", table.bytes <= maxFragmentBytes+9000, true)
	table.giveUpAll()
	expect.Equal(t, "what is left, and what was counted", []int{table.bytes, len(table.packets), lost}, []int{0, 0, count})
}

// FuzzPackets gives the decoders packets directly, since a changed length in a file only ends the file.
func FuzzPackets(f *testing.F) {
	c := wiretest.TCPCaptures(f)["curl/ipv4"]
	hello := following(c.SYN.Hex, 0, c.ClientHello.Records)
	raw := uint8(layers.LinkTypeRaw)
	for _, w := range wrappers(f) {
		f.Add(raw, w.wrap(c.SYN.Hex), w.wrap(hello))
	}
	for _, packet := range [][]byte{hello, ipv6(f, layers.IPProtocolTCP, hello[20:])} {
		halves := fragment(f, packet, 400)
		f.Add(raw, halves[0], halves[1])
	}
	dtls := dtlsDatagrams(f, 0, 100)
	f.Add(raw, dtls[0], dtls[1])
	control := openVPNMessages(f, c.ClientHello.Records, 28, 400)
	f.Add(raw, udpTo(f, 1194, control[1]), udpTo(f, 1194, control[2]))
	f.Add(raw, []byte(c.SYN.Hex), following(c.SYN.Hex, 0, framed(control[:1])))
	for _, name := range []string{"wifi", "nflog", "ppp", "sslv2-hello"} {
		file := sample(f, name)
		firstEnd := 40 + int(file[32])
		f.Add(file[20], file[40:firstEnd], file[firstEnd+16:])
	}
	f.Fuzz(func(t *testing.T, link uint8, first, second []byte) {
		if len(first) < 1<<16 && len(second) < 1<<16 {
			unopenedIn(t, pcap(t, layers.LinkType(link), "", first, second, first)) // A panic would be an error.
		}
	})
}
