//go:build linux

package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
)

// writeCapture fills a file with connections like a browser's: a SYN, a real hello, and 70 KB that comes back encrypted.
func writeCapture(b *testing.B, path string, size int) (connections int) {
	const segment, segments = 1400, 50
	file, err := os.Create(path)
	expect.NoError(b, err)
	writer, err := pcapgo.NewNgWriter(file, layers.LinkTypeRaw)
	expect.NoError(b, err)
	hello := wiretest.TCPCaptures(b)["chromium/ipv4"].ClientHello.Records
	record := make([]byte, segment)
	_, _ = rand.NewChaCha8([32]byte{}).Read(record)
	copy(record, []byte{23, 3, 3, (segment - 5) >> 8, (segment - 5) & 0xff})
	buffer, at := gopacket.NewSerializeBuffer(), time.Unix(1_800_000_000, 0)
	for written := 0; written < size; connections++ {
		ends, ports := [2]net.IP{
			{10, byte(connections >> 16), byte(connections >> 8), byte(connections)},
			{203, 0, 113, 10},
		}, [2]layers.TCPPort{
			50000,
			443,
		}
		var sent [2]uint32
		send := func(from int, syn bool, payload []byte) {
			tcp := &layers.TCP{
				SrcPort: ports[from],
				DstPort: ports[1-from],
				Seq:     sent[from],
				Ack:     sent[1-from],
				SYN:     syn,
				ACK:     !syn || from == 1,
				Window:  65535,
			}
			ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: ends[from], DstIP: ends[1-from]}
			expect.NoError(b, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, ip, tcp, gopacket.Payload(payload)))
			length := len(buffer.Bytes())
			expect.NoError(b, writer.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: length, Length: length}, buffer.Bytes()))
			at, written, sent[from] = at.Add(time.Millisecond), written+32+length, sent[from]+uint32(len(payload))
			if syn {
				sent[from]++
			}
		}
		send(0, true, nil)
		send(1, true, nil)
		send(0, false, hello[:segment])
		send(0, false, hello[segment:])
		for i := range segments {
			send(1, false, record)
			if i%2 == 1 {
				send(0, false, nil)
			}
		}
	}
	expect.NoError(b, errors.Join(writer.Flush(), file.Close()))
	return connections
}

// fingerprinting returns a round in which a program has to print a line that matches each for every connection.
// Its result is seconds of CPU, and its peak memory is reported under the name peak.
func fingerprinting(b *testing.B, connections int, peak, each string, args ...string) func() float64 {
	path := filepath.Join(b.TempDir(), "output")
	return func() float64 {
		// A child's peak begins at its parent's. So this process resets its own, and what the child prints does not pass through it.
		debug.FreeOSMemory()
		expect.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
		output, err := os.Create(path)
		expect.NoError(b, err)
		command := exec.Command(args[0], args[1:]...)
		command.Stdout = output
		expect.NoError(b, errors.Join(command.Run(), output.Close()))
		found, err := exec.Command("grep", "--count", each, path).Output()
		expect.NoError(b, err)
		expect.Equal(b, "fingerprints", string(bytes.TrimSpace(found)), fmt.Sprint(connections))
		b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1000, peak)
		return (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
	}
}

func inspecting(b *testing.B, size int, peak string) (round func() float64, path string, connections int) {
	path = filepath.Join(b.TempDir(), "traffic.pcapng")
	connections = writeCapture(b, path, size)
	program, err := binary()
	expect.NoError(b, err)
	return fingerprinting(b, connections, peak, "^  ja3 ", program, "inspect", path), path, connections
}

func BenchmarkInspect(b *testing.B) {
	ours, path, connections := inspecting(b, 500e6, "MB-ours")
	expect.Ratio(b, "s", 3, ours, fingerprinting(b, connections, "MB-theirs", ".",
		"tshark", "-n", "-r", path, "-Y", "tls.handshake.type == 1", "-T", "fields", "-e", "tls.handshake.ja3"))
}

func BenchmarkTenfoldCapture(b *testing.B) {
	large, _, _ := inspecting(b, 500e6, "MB-ours")
	usual, _, _ := inspecting(b, 50e6, "MB-theirs")
	expect.Ratio(b, "s", 6, large, usual)
}
