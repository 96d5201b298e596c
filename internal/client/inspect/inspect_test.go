package inspect

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"dyetrace/internal/capture"
	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

// pcap writes packets behind a link header.
func pcap(tb testing.TB, link layers.LinkType, header string, packets ...[]byte) []byte {
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	expect.NoError(tb, w.WriteFileHeader(1<<16, link))
	for _, packet := range packets {
		frame := append(wiretest.Bytes(tb, header), packet...)
		expect.NoError(tb, w.WritePacket(gopacket.CaptureInfo{Timestamp: time.Unix(1, 0), CaptureLength: len(frame), Length: len(frame)}, frame))
	}
	return file.Bytes()
}

// flowsOf is for a capture of which everything can be opened.
func flowsOf(tb testing.TB, file []byte) (flows []Flow) {
	summary, err := Capture(bytes.NewReader(file), func(f Flow) error { flows = append(flows, f); return nil })
	expect.NoError(tb, err)
	expect.Equal(tb, "unopened", summary.Unopened, nil)
	return flows
}

// following returns a packet of a SYN's connection, with data from an offset in its stream.
func following(syn []byte, offset int, data []byte) []byte {
	start, lengthAt, counted := 20, 2, 0
	if syn[0]>>4 == 6 {
		start, lengthAt, counted = 40, 4, 40
	}
	packet := slices.Concat(syn[:start+20], data)
	binary.BigEndian.PutUint16(packet[lengthAt:], uint16(len(packet)-counted))
	binary.BigEndian.PutUint32(packet[start+4:], binary.BigEndian.Uint32(syn[start+4:])+1+uint32(offset))
	packet[start+12], packet[start+13] = 5<<4, flagACK
	return packet
}

func TestEveryLinkType(t *testing.T) {
	c := wiretest.TCPCaptures(t)["curl/ipv6"]
	macs := strings.Repeat("02", 12)
	const wifi, snap = "0801 0000 020202020202 020202020202 020202020202 0000", "aaaa03 000000 86dd"
	for header, link := range map[string]layers.LinkType{
		macs + "86dd":                     layers.LinkTypeEthernet,
		macs + "8100 0007 86dd":           layers.LinkTypeEthernet,
		macs + "88a8 0001 8100 0007 86dd": layers.LinkTypeEthernet,
		macs + "8864 1100 0001 0000 0057": layers.LinkTypeEthernet,

		"0004 0001 0006 0202020202020000 86dd":           layers.LinkTypeLinuxSLL,
		"86dd 0000 00000002 0001 04 06 0202020202020000": layers.LinkTypeLinuxSLL2,
		"":         layers.LinkTypeRaw,
		"1e000000": layers.LinkTypeNull,
		"00000018": layers.LinkTypeLoop,

		wifi + snap:                               layers.LinkTypeIEEE802_11,
		"0000 0a00 02000000 0000" + wifi + snap:   layers.LinkTypeIEEE80211Radio,
		"0000 0800 69000000" + wifi + snap:        linkPPI,
		"0a00 0000 0700 0a00 616200 00 ffff 0900": linkNFLOG,
		"0a00 0000 0007 000a 616200 00 ffff 0009": linkNFLOG,
	} {
		padded := append(slices.Clone(c.SYN.Hex), 0x16, 3, 1, 0, 1, 1)
		flows := flowsOf(t, pcap(t, link, header, padded, following(c.SYN.Hex, 0, c.ClientHello.Records)))
		expect.Equal(t, header, []any{len(flows), flows[0].TLS.JA4, flows[0].TCP.Canonical},
			[]any{1, c.ClientHello.Expected.JA4, c.SYN.Expected.Canonical})
	}
	unopened, _ := unopenedIn(t, pcap(t, layers.LinkTypeLinuxUSB, "", make([]byte, 99)))
	expect.Equal(t, "an unknown link", unopened, "link_type 1")
}

func TestSplittingReorderingAndRepeatsChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range wiretest.TCPCaptures(t) {
		for _, preamble := range []string{"", "CONNECT a.example:443 HTTP/1.1\r\n\r\n"} {
			stream := append([]byte(preamble), c.ClientHello.Records...)
			packets := [][]byte{c.SYN.Hex}
			for at := 0; at < len(stream); {
				end := min(len(stream), at+1+random.IntN(300))
				packets = append(packets, following(c.SYN.Hex, at, stream[at:end]), following(c.SYN.Hex, at/2, stream[at/2:end]))
				at = end
			}
			random.Shuffle(len(packets), func(i, j int) { packets[i], packets[j] = packets[j], packets[i] })
			flows := flowsOf(t, pcap(t, layers.LinkTypeRaw, "", slices.Concat([][]byte{c.SYN.Hex}, packets, packets)...))
			expect.Equal(t, name, []any{len(flows), flows[0].TLS.JA3Hash}, []any{1, c.ClientHello.Tshark.JA3})
		}
	}
	for name, c := range wiretest.QUICCaptures(t) {
		var packets [][]byte
		for _, datagram := range slices.Backward(c.Datagrams) {
			packets = append(packets, append(wiretest.Bytes(t, "4500 0000 0000 0000 4011 0000 0a000001 0a000002 c000 01bb 0000 0000"), datagram...))
		}
		flows := flowsOf(t, pcap(t, layers.LinkTypeRaw, "", slices.Concat(packets, packets)...))
		expect.Equal(t, name, []any{len(flows), flows[0].QUIC.JA4, flows[0].QUIC.Canonical}, []any{1, c.Expected.JA4, c.Expected.Canonical})
	}
}

func TestPublishedCaptures(t *testing.T) {
	var vectors []struct{ Source, JA4, JA3 string }
	expect.NoError(t, json.Unmarshal(wiretest.Published(t, "ja4.json"), &vectors))
	for _, file := range []string{"tls-handshake.pcapng", "https3-301-get.pcap"} {
		var got, want []string
		for _, v := range vectors {
			if strings.HasPrefix(v.Source, file) {
				want = append(want, v.JA4+" "+v.JA3)
			}
		}
		for _, flow := range flowsOf(t, wiretest.Published(t, file)) {
			if flow.TLS.TLS != nil {
				got = append(got, flow.TLS.JA4+" "+flow.TLS.JA3)
			}
		}
		expect.Equal(t, file, got, want)
	}
}

func TestACutCaptureGivesWhatItHolds(t *testing.T) {
	c := wiretest.TCPCaptures(t)["curl/ipv6"]
	hello := following(c.SYN.Hex, 0, c.ClientHello.Records)
	whole := pcap(t, layers.LinkTypeRaw, "", c.SYN.Hex, hello)
	for length := len(whole) - len(hello) - 15; length < len(whole); length++ {
		var flows []Flow
		_, err := Capture(bytes.NewReader(whole[:length]), func(f Flow) error { flows = append(flows, f); return nil })
		expect.Error(t, err, "cut off after frame 1")
		expect.Equal(t, "flows", []any{len(flows), flows[0].TCP.Canonical, flows[0].TLS.TLS == nil}, []any{1, c.SYN.Expected.Canonical, true})
	}
	for _, other := range []string{"", "x", "GIF89a", "\x1f\x8bno"} {
		_, err := Capture(strings.NewReader(other), nil)
		expect.Error(t, err, capture.ErrNotCapture.Error())
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(whole)
	expect.NoError(t, w.Close())
	expect.Equal(t, "gzipped", flowsOf(t, zipped.Bytes())[0].TLS.JA4, c.ClientHello.Expected.JA4)
}

// BenchmarkMemory reads 1 GB of connections, half of whose hellos never end, and reports the heap at a tenth and at all of it.
func BenchmarkMemory(b *testing.B) {
	c := wiretest.TCPCaptures(b)["chromium/ipv6"]
	const total = 1 << 30
	var heaps []float64
	file, feed := io.Pipe()
	go func() {
		for i, written, header := 0, 0, 0; written < total; i, header = i+1, 24 {
			syn := slices.Clone(c.SYN.Hex)
			binary.BigEndian.PutUint32(syn[20:], uint32(i))
			n, _ := feed.Write(
				pcap(b, layers.LinkTypeRaw, "", syn, following(syn, 0, c.ClientHello.Records[:len(c.ClientHello.Records)-i%2]))[header:])
			written += n
			if written > total/10 && heaps == nil || written >= total {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				heaps = append(heaps, float64(stats.HeapAlloc)/1e6)
			}
		}
		_ = feed.Close()
	}()
	_, err := Capture(file, func(Flow) error { return nil })
	expect.NoError(b, err)
	b.ReportMetric(heaps[0], "MB-at-a-tenth")
	b.ReportMetric(heaps[1], "MB-at-the-end")
}

func FuzzCapture(f *testing.F) {
	c := wiretest.TCPCaptures(f)["curl/ipv6"]
	f.Add(pcap(f, layers.LinkTypeRaw, "", c.SYN.Hex, following(c.SYN.Hex, 0, c.ClientHello.Records)))
	samples, err := filepath.Glob("testdata/*.pcap")
	expect.NoError(f, err)
	for _, path := range samples {
		f.Add(sample(f, strings.TrimSuffix(filepath.Base(path), ".pcap")))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		_, err := Capture(bytes.NewReader(file), func(flow Flow) error {
			_, err := json.Marshal(flow.TLS)
			expect.NoError(t, err)
			return nil
		})
		expect.Lacks(t, "error", fmt.Sprint(err), "damaged") // which would be a panic
	})
}
