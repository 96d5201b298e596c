package inspect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/quic"
	"dyetrace/internal/fingerprint/wiretest"
)

func sample(tb testing.TB, name string) []byte {
	file, err := os.ReadFile("testdata/" + name + ".pcap")
	expect.NoError(tb, err)
	return file
}

func unopenedIn(t *testing.T, file []byte) (unopened string, hellos int) {
	summary, err := Capture(bytes.NewReader(file), func(flow Flow) error {
		if flow.TLS.TLS != nil {
			hellos++
		}
		return nil
	})
	expect.NoError(t, err)
	var counts []string
	for _, u := range summary.Unopened {
		counts = append(counts, fmt.Sprint(u.Kind, " ", u.Count))
	}
	return strings.Join(counts, ", "), hellos
}

// ipv4 has gopacket write a packet. fragment is the field of the flags and the offset.
func ipv4(t testing.TB, protocol layers.IPProtocol, fragment uint16, body ...[]byte) []byte {
	header := &layers.IPv4{
		Version: 4, TTL: 64, Protocol: protocol, Flags: layers.IPv4Flag(fragment >> 13), FragOffset: fragment & 0x1fff,
		SrcIP: net.IP{192, 0, 2, 1}, DstIP: net.IP{192, 0, 2, 2},
	}
	out := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	expect.NoError(t, gopacket.SerializeLayers(out, options, header, gopacket.Payload(slices.Concat(body...))))
	return out.Bytes()
}

func udpHeader(from, to uint16) []byte {
	return append(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, from), to), 0, 0, 0, 0)
}

const moreFragments = 0x2000

func TestWhatCannotBeOpenedIsCounted(t *testing.T) {
	hex := func(text string) []byte { return wiretest.Bytes(t, text) }
	udp := func(port uint16, payload ...[]byte) []byte {
		return ipv4(t, layers.IPProtocolUDP, 0, udpHeader(50000, port), slices.Concat(payload...))
	}
	client := wiretest.TCPCaptures(t)["curl/ipv6"]
	hello := client.ClientHello.Records
	overIPv6 := following(client.SYN.Hex, 0, hello)
	inVersion := func(version string) []byte { return slices.Concat(hex("c0"+version+"08"), make([]byte, 1200)) }
	halfOfQUIC := ipv4(t, layers.IPProtocolUDP, moreFragments, udpHeader(50000, 443), inVersion("00000001")[:600])
	ipv6Fragment := slices.Concat(overIPv6[:40], hex("06 00 0008 00000001"), hello)
	ipv6Fragment[6] = 44
	deep := ipv4(t, layers.IPProtocolIPv6, 0, overIPv6)
	for range maxNesting {
		deep = ipv4(t, layers.IPProtocolIPv4, 0, deep)
	}

	for name, c := range map[string]struct {
		packet []byte
		want   string
	}{
		"QUIC draft 22":         {udp(5000, inVersion("ff000016")), "quic_version 1"},
		"Google's Q050":         {udp(443, inVersion("51303530")), "quic_version 1"},
		"Google's Q043":         {udp(443, hex("0d 0102030405060708 51303433"), make([]byte, 1300)), "quic_version 1"},
		"a future QUIC":         {udp(443, inVersion("00000003")), "quic_version 1"},
		"half an Initial":       {udp(443, hex("c0 00000001 08"), make([]byte, 9)), "broken_hello 1"},
		"a fragment of QUIC":    {halfOfQUIC, "fragment 1"},
		"a fragment over IPv6":  {ipv6Fragment, "fragment 1"},
		"nine tunnels":          {deep, "tunnel 1"},
		"a damaged DTLS hello":  {udp(3478, hex("16fefd 0000 000000000000 00f3 01"), make([]byte, 242)), "broken_hello 1"},
		"EAP in RADIUS":         {udp(1812, make([]byte, 60), hello), "embedded_hello 1"},
		"OpenVPN's data":        {udp(1194, hex("48"), make([]byte, 99)), "encrypted_tunnel 1"},
		"WireGuard":             {udp(51820, hex("04000000 9b1f44c2"), make([]byte, 88)), "encrypted_tunnel 1"},
		"ESP":                   {ipv4(t, layers.IPProtocolESP, 0, make([]byte, 99)), "encrypted_tunnel 1"},
		"half a hello":          {following(client.SYN.Hex, 0, hello[:99]), "broken_hello 1"},
		"a hello in a download": {following(client.SYN.Hex, 0, slices.Concat(make([]byte, 99), hello, make([]byte, 99))), "embedded_hello 1"},
	} {
		unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeRaw, "", c.packet))
		expect.Equal(t, name, unopened, c.want)
	}
}

func TestOrdinaryTrafficIsNotCounted(t *testing.T) {
	hex := func(text string) []byte { return wiretest.Bytes(t, text) }
	query := hex("0400 0000 0001 0000 0000 0000 03777777 076578616d706c65 03636f6d 00 0001 0001")
	client := wiretest.TCPCaptures(t)["curl/ipv4"]
	frames := [][]byte{
		hex("0806 0001 0800 06 04 0001 020202020202 c0000201 000000000000 c0000202"), // ARP
		hex("0026 424203" + strings.Repeat("00", 35)),                                // spanning tree
	}
	packets := [][]byte{
		client.SYN.Hex,
		following(client.SYN.Hex, 0, []byte("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n")),
		ipv4(t, layers.IPProtocolUDP, 0, udpHeader(50000, 53), query),
		ipv4(t, layers.IPProtocolUDP, 0, udpHeader(53, 4500), query),
		ipv4(t, layers.IPProtocolUDP, moreFragments, udpHeader(53, 4789), query, make([]byte, 1400)),
		ipv4(t, layers.IPProtocolUDP, 180, make([]byte, 400)),
		ipv4(t, layers.IPProtocolICMPv4, 0, hex("0304 0000 00000500"), following(client.SYN.Hex, 0, client.ClientHello.Records)),
		ipv4(t, layers.IPProtocolIGMP, 0, hex("1164 ee9b 00000000")),
	}
	// Encrypted data, as in a download and in a call.
	random := rand.NewChaCha8([32]byte{})
	for i := range 10_000 {
		noise := make([]byte, 1250)
		_, _ = random.Read(noise)
		packets = append(packets, following(client.SYN.Hex, 37+i*len(noise), noise))
		packets = append(packets, ipv4(t, layers.IPProtocolUDP, 0, udpHeader(50000, 50002), noise))
	}
	for _, packet := range packets {
		frames = append(frames, append(hex("0800"), packet...))
	}
	unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeEthernet, strings.Repeat("02", 12), frames...))
	expect.Equal(t, "unopened", unopened, "")
}

// The layouts are those of OpenVPN's wire protocol: an opcode and key, then a session's or a peer's id.
func TestOpenVPNIsCountedOnAnyPort(t *testing.T) {
	hex := func(text string) []byte { return wiretest.Bytes(t, text) }
	const session = "9b1f44c2d07e6a35"
	filler := bytes.Repeat([]byte{0xa7}, 400)
	signedStart := slices.Concat(hex("38"+session), filler[:20], hex("00000001 65000000 00 00000000"))
	data := slices.Concat(hex("48 000001"), filler)
	syn := wiretest.TCPCaptures(t)["curl/ipv4"].SYN.Hex
	for name, c := range map[string]struct {
		messages [][]byte
		want     string
	}{
		"plain":        {[][]byte{hex("38" + session + "00 00000000"), data}, "encrypted_tunnel 1"},
		"tls-auth":     {[][]byte{signedStart, data}, "encrypted_tunnel 1"},
		"tls-crypt":    {[][]byte{slices.Concat(hex("38"+session+"00000001 65000000"), filler[:37])}, "encrypted_tunnel 1"},
		"tls-crypt-v2": {[][]byte{slices.Concat(hex("50"+session+"0f000001 65000000"), filler)}, "encrypted_tunnel 1"},
		"under way":    {slices.Repeat([][]byte{data}, 9), "encrypted_tunnel 9"},
		"QUIC's data":  {slices.Repeat([][]byte{data, slices.Concat(hex("53 000001"), filler)}, 20), ""},
		"TURN's data":  {slices.Repeat([][]byte{slices.Concat(hex("4800 0190"), filler)}, 20), ""},
		"a DNS query":  {[][]byte{slices.Concat(hex("3801 0100 0001 0000 0000 0000 0174 22"), filler[:34], hex("00 0001 0001"))}, ""},
	} {
		var datagrams, segments [][]byte
		offset := 0
		for _, message := range c.messages {
			datagrams = append(datagrams, ipv4(t, layers.IPProtocolUDP, 0, udpHeader(50000, 443), message))
			framed := append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
			segments = append(segments, following(syn, offset, framed))
			offset += len(framed)
		}
		for transport, packets := range map[string][][]byte{"UDP": datagrams, "TCP": segments} {
			unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeRaw, "", packets...))
			expect.Equal(t, name+" over "+transport, unopened, c.want)
		}
	}
}

func TestMACsecIsCounted(t *testing.T) {
	macs := strings.Repeat("02", 12)
	for header, link := range map[string]layers.LinkType{
		macs + "88e5": layers.LinkTypeEthernet, macs + "8100 0007 88e5": layers.LinkTypeEthernet,
		"0004 0001 0006 0202020202020000 88e5":           layers.LinkTypeLinuxSLL,
		"88e5 0000 00000002 0001 04 06 0202020202020000": layers.LinkTypeLinuxSLL2,
	} {
		unopened, _ := unopenedIn(t, pcap(t, link, header+"0c00 00000001", bytes.Repeat([]byte{0xa7}, 200)))
		expect.Equal(t, header, unopened, "encrypted_tunnel 1")
	}
}

func TestOnlyEncryptedWiFiIsCounted(t *testing.T) {
	const addresses = "0000 020202020202 020202020202 020202020202 0000"
	for header, want := range map[string]string{
		"8841" + addresses:                        "encrypted_tunnel 1",
		"8000" + addresses:                        "", // a beacon
		"c801" + addresses:                        "", // data without content
		"0801" + addresses + "aaaa03 000000 888e": "", // the exchange of keys
	} {
		unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeIEEE802_11, header, bytes.Repeat([]byte{0xa7}, 200)))
		expect.Equal(t, header, unopened, want)
	}
}

func TestOnlyAClientsFirstInitialMustDecrypt(t *testing.T) {
	initial := func(to, from []byte) []byte {
		ids := slices.Concat([]byte{byte(len(to))}, to, []byte{byte(len(from))}, from)
		return slices.Concat(wiretest.Bytes(t, "c3 00000001"), ids, wiretest.Bytes(t, "00 44d0"), make([]byte, 1232))
	}
	// Both ends have one address, so that the ports alone give the direction.
	udp := func(from, to uint16, payload []byte) []byte {
		packet := ipv4(t, layers.IPProtocolUDP, 0, udpHeader(from, to), payload)
		copy(packet[16:20], packet[12:16])
		return packet
	}
	counted := func(packets ...[]byte) string {
		unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeRaw, "", packets...))
		return unopened
	}
	serverID := []byte("a server")
	expect.Equal(t, "a client's", counted(udp(50000, 443, initial(serverID, nil))), "broken_hello 1")
	expect.Equal(t, "a server's alone", counted(udp(443, 50000, initial([]byte("a client"), serverID))), "")
	for name, c := range wiretest.QUICCaptures(t) {
		first, _, err := quic.ParseInitial(c.Datagrams[0])
		expect.NoError(t, err)
		var packets [][]byte
		for _, datagram := range c.Datagrams {
			packets = append(packets, udp(50000, 50001, datagram))
		}
		packets = append(packets, udp(50001, 50000, initial(first.SourceID, serverID)), udp(50000, 50001, initial(serverID, first.SourceID)))
		expect.Equal(t, name+" in both directions", counted(packets...), "")
	}
}
