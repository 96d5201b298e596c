package clitest

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/rogpeppe/go-internal/testscript"

	"dyetrace/internal/fingerprint/wiretest"
)

// Recorded returns the word `recorded CLIENT FILE [cut]`. It writes a capture in which a recorded client sends its hello
// twice, and puts the client's JA4 in $JA4. With "cut", the file ends in the middle of the second frame.
func Recorded(t *testing.T) func(*testscript.TestScript, bool, []string) {
	clients := wiretest.TCPCaptures(t)
	return func(ts *testscript.TestScript, _ bool, args []string) {
		client := clients[args[0]]
		packet := hostileHello(client)
		info := gopacket.CaptureInfo{Timestamp: time.Unix(1, 0), CaptureLength: len(packet), Length: len(packet)}

		var file bytes.Buffer
		writer := pcapgo.NewWriter(&file)
		ts.Check(writer.WriteFileHeader(1<<16, layers.LinkTypeRaw))
		ts.Check(writer.WritePacket(info, packet))
		ts.Check(writer.WritePacket(info, packet))
		if slices.Contains(args[2:], "cut") {
			file.Truncate(file.Len() - 3)
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), file.Bytes(), 0o644))
		ts.Setenv("JA4", client.ClientHello.Expected.JA4)
	}
}

// hostileHello returns an IPv4 packet with the client's hello, in which the server name begins with an escape sequence.
func hostileHello(client wiretest.TCP) []byte {
	const clearScreen = "\x1b[2J"
	name := client.ClientHello.Tshark.SNI[0]
	records := bytes.Replace(client.ClientHello.Records, []byte(name), []byte(clearScreen+name[len(clearScreen):]), 1)

	// The IP and TCP headers are those of the client's SYN, without its options.
	const headerLength = 20
	packet := slices.Concat(client.SYN.Hex[:2*headerLength], records)
	// A total length of 0 stands for the whole frame, as with segmentation offload.
	binary.BigEndian.PutUint16(packet[2:], 0)
	tcp := packet[headerLength:]
	tcp[12] = (headerLength / 4) << 4 // This is the data offset, in words.
	tcp[13] = 0x10                    // The only flag is ACK.
	return packet
}

// Captures is `captures`. It puts the folder with the sample captures in $CAPTURES.
func Captures(ts *testscript.TestScript, _ bool, _ []string) {
	dir, err := filepath.Abs("../../client/inspect/testdata")
	ts.Check(err)
	ts.Setenv("CAPTURES", dir)
}
