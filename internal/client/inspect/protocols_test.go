package inspect

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

// dtlsDatagrams splits the sample's hello, and gives it a message number.
func dtlsDatagrams(t testing.TB, number, size int) (datagrams [][]byte) {
	const bodyAt = 24 + 16 + 14 + 20 + 8 + 13 + 12 // after the headers of the file, the frame, Ethernet, IP, UDP, the record and the message
	body := sample(t, "dtls")[bodyAt:]
	for at := 0; at < len(body); at += size {
		part := body[at:min(len(body), at+size)]
		headers := fmt.Sprintf("16 fefd 0000 %012x %04x 01 %06x %04x %06x %06x", len(datagrams), 12+len(part), len(body), number, at, len(part))
		datagrams = append(datagrams, udpTo(t, 4433, wiretest.Bytes(t, headers), part))
	}
	return datagrams
}

func TestDTLSInFragments(t *testing.T) {
	want := onlyHello(t, sample(t, "dtls")).TLS.JA4
	parts := dtlsDatagrams(t, 0, 40)
	backwards := slices.Clone(parts)
	slices.Reverse(backwards)
	again := slices.Concat(backwards, parts, parts[:1])
	expect.Equal(t, "sent again", onlyHello(t, pcap(t, layers.LinkTypeRaw, "", again...)).TLS.JA4, want)

	flows := flowsOf(t, pcap(t, layers.LinkTypeRaw, "", slices.Concat(parts, dtlsDatagrams(t, 1, 999))...))
	expect.Equal(t, "which is the second hello", []any{len(flows), flows[0].Retry, flows[1].Retry}, []any{2, false, true})

	relayed := udpTo(t, 3478, wiretest.Bytes(t, "4000 008e"), dtlsDatagrams(t, 0, 999)[0][28:])
	expect.Equal(t, "through TURN", onlyHello(t, pcap(t, layers.LinkTypeRaw, "", relayed)).TLS.JA4, want)

	unopened, hellos := unopenedIn(t, pcap(t, layers.LinkTypeRaw, "", parts[1:]...))
	expect.Equal(t, "without its start", []any{unopened, hellos}, []any{"broken_hello 1", 0})
}

// openVPNMessages returns a client's first message, and then the control messages that carry a TLS stream.
func openVPNMessages(t testing.TB, stream []byte, signatureLength, size int) [][]byte {
	const session = "9b1f44c2d07e6a35"
	signature := ""
	if signatureLength > 0 {
		signature = fmt.Sprintf("%x 00000001 65000000", bytes.Repeat([]byte{0xa7}, signatureLength-8))
	}
	messages := [][]byte{wiretest.Bytes(t, "38"+session+signature+"00 00000000")}
	for part := range slices.Chunk(stream, size) {
		header := fmt.Sprintf("20 %s %s 01 00000000 1122334455667788 %08x", session, signature, len(messages))
		messages = append(messages, append(wiretest.Bytes(t, header), part...))
	}
	return messages
}

func framed(messages [][]byte) (stream []byte) {
	for _, message := range messages {
		stream = append(binary.BigEndian.AppendUint16(stream, uint16(len(message))), message...)
	}
	return stream
}

func TestOpenVPNsHello(t *testing.T) {
	c := wiretest.TCPCaptures(t)["curl/ipv4"]
	for _, signatureLength := range []int{0, 28, 40, 72} {
		messages := openVPNMessages(t, c.ClientHello.Records, signatureLength, 100)
		var datagrams [][]byte
		for _, message := range messages {
			datagrams = append(datagrams, udpTo(t, 443, message), udpTo(t, 443, message))
		}
		segments := [][]byte{c.SYN.Hex, following(c.SYN.Hex, 0, framed(messages[:1]))}
		offset := len(framed(messages[:1]))
		for part := range slices.Chunk(framed(messages[1:]), 250) {
			segments = append(segments, following(c.SYN.Hex, offset, part))
			offset += len(part)
		}
		for transport, packets := range map[string][][]byte{"udp": datagrams, "tcp": slices.Concat(segments, segments)} {
			flow := onlyHello(t, pcap(t, layers.LinkTypeRaw, "", packets...))
			expect.Equal(t, fmt.Sprint("a signature of ", signatureLength), []any{flow.Transport, flow.Within, flow.TLS.JA3Hash},
				[]any{transport, []string{"OpenVPN"}, c.ClientHello.Tshark.JA3})
		}
	}
}

// sealInitial writes a client's Initial packet as RFC 9001, section 5, says.
func sealInitial(t *testing.T, version, salt string, id uint64, hello []byte) []byte {
	hex := func(text string, values ...any) []byte { return wiretest.Bytes(t, fmt.Sprintf(text, values...)) }
	expand := func(secret []byte, label string, length int) []byte {
		key, err := hkdf.Expand(sha256.New, secret, string(hex("%04x %02x %x 00", length, 6+len(label), "tls13 "+label)), length)
		expect.NoError(t, err)
		return key
	}
	block := func(key []byte) cipher.Block {
		b, err := aes.NewCipher(key)
		expect.NoError(t, err)
		return b
	}
	secret, err := hkdf.Extract(sha256.New, hex("%016x", id), hex("%s", salt))
	expect.NoError(t, err)
	secret = expand(secret, "client in", 32)
	sealer, err := cipher.NewGCM(block(expand(secret, "quic key", 16)))
	expect.NoError(t, err)

	frames := slices.Concat(hex("06 00 %04x", 0x4000|len(hello)), hello, make([]byte, 1200))
	header := hex("c3 %s 08 %016x 00 00 %04x 00000000", version, id, 0x4000|(4+len(frames)+sealer.Overhead()))
	sealed := sealer.Seal(nil, expand(secret, "quic iv", 12), frames, header)
	mask := make([]byte, aes.BlockSize)
	block(expand(secret, "quic hp", 16)).Encrypt(mask, sealed)
	header[0] ^= mask[0] & 0x0f
	copy(header[len(header)-4:], mask[1:5])
	return append(header, sealed...)
}

func TestOtherVersionsOfQUICOpenAsInTshark(t *testing.T) {
	const draft22, draft23 = "7fbcdb0e7c66bbe9193a96cd21519ebd7a02644a", "c3eef712c72ebb5a11a7d2432bb46365bef9f502"
	const draft29, draft33 = "afbfec289993d24c9e9786f19c6111e04390a899", "38762cf7f55934b34d179ae6a4c80cadccbb7f0a"
	c := wiretest.QUICCaptures(t)["chromium/quic"]
	var packets [][]byte
	for version, salt := range map[string]string{
		"ff00001b": draft23, "ff00001c": draft23, "ff00001d": draft29, "ff00001e": draft29, "ff00001f": draft29, "ff000020": draft29,
		"ff000021": draft33, "ff000022": draft33, "faceb001": draft22, "faceb002": draft23, "faceb00e": draft23,
	} {
		hello := slices.Clone(c.ClientHello)
		hello[6] = byte(len(packets)) // Each connection has a random number of its own.
		packets = append(packets, fromPort(udpTo(t, 443, sealInitial(t, version, salt, uint64(1+len(packets)), hello)), 10_000+len(packets)))
	}
	file := pcap(t, layers.LinkTypeRaw, "", packets...)
	expect.Equal(t, "flows", len(flowsOf(t, file)), len(packets))
	expect.Equal(t, "the hellos", ja3ByUs(t, file), ja3ByTshark(t, file))
}

func TestQUICDraftsNumberTheirParametersOtherwise(t *testing.T) {
	c := wiretest.QUICCaptures(t)["chromium/quic"]
	length := 0
	for _, extension := range onlyHello(t, pcap(t, layers.LinkTypeRaw, "", udpTo(t, 443, sealInitial(t, "00000001",
		"38762cf7f55934b34d179ae6a4c80cadccbb7f0a", 1, c.ClientHello)))).TLS.ClientHello.Extensions {
		if extension.ID == 57 {
			length = int(extension.Length)
		}
	}
	header := func(id int) []byte { return wiretest.Bytes(t, fmt.Sprintf("%04x %04x", id, length)) }
	hello := bytes.Replace(c.ClientHello, header(57), header(0xffa5), 1)
	packet := udpTo(t, 443, sealInitial(t, "ff00001d", "afbfec289993d24c9e9786f19c6111e04390a899", 1, hello))
	flow := onlyHello(t, pcap(t, layers.LinkTypeRaw, "", packet))
	expect.Equal(t, "the flow", []any{flow.QUIC.Version, len(flow.QUIC.Parameters)}, []any{"0xff00001d", len(c.Tshark.Parameters)})
}

func TestDatagramsThatTheNetworkCardHasYetToSplit(t *testing.T) {
	for name, c := range wiretest.QUICCaptures(t) {
		var joined []byte
		for _, datagram := range c.Datagrams {
			joined = append(joined, datagram...)
		}
		expect.Equal(t, name, onlyHello(t, pcap(t, layers.LinkTypeRaw, "", udpTo(t, 443, joined))).TLS.JA4, c.Expected.JA4)
	}
}

func TestAwkwardStreams(t *testing.T) {
	c := wiretest.TCPCaptures(t)["curl/ipv4"]
	syn, records := []byte(c.SYN.Hex), c.ClientHello.Records
	whole := following(syn, 0, records)
	cases := map[string][][]byte{
		"the SYN after the hello": {whole, syn, whole},
		"the SYN within it":       {following(syn, 0, records[:99]), syn, following(syn, 99, records[99:])},
	}
	for first := 1; first <= 5; first++ {
		message := records[5:]
		header := func(length int) []byte { return wiretest.Bytes(t, fmt.Sprintf("160301 %04x", length)) }
		split := slices.Concat(header(first), message[:first], header(len(message)-first), message[first:])
		cases[fmt.Sprint("no SYN, and a first record of ", first)] = [][]byte{following(syn, 0, split)}
	}
	for name, packets := range cases {
		expect.Equal(t, name, onlyHello(t, pcap(t, layers.LinkTypeRaw, "", packets...)).TLS.JA3Hash, c.ClientHello.Tshark.JA3)
	}

	overTCP := following(syn, 0, framed([][]byte{dtlsDatagrams(t, 0, 999)[0][28:]}))
	unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeRaw, "", syn, overTCP))
	expect.Equal(t, "DTLS over TCP", unopened, "embedded_hello 1")
}
