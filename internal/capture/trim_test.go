package capture

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/pcapgo"

	"dyetrace/internal/expect"
)

type closableBuffer struct{ bytes.Buffer }

func (*closableBuffer) Close() error { return nil }

func TestTrimmingCutsOnlyTheChosenPayloads(t *testing.T) {
	const headers = 16 + 20 + 8 // of the cooked link, IPv4 and UDP
	texts := []string{StartMarker, "cut this payload short", "keep this payload whole", "cut", "cut" + strings.Repeat(".", 9000), EndMarker}
	var whole bytes.Buffer
	writer, err := NewWriter(&whole, "wifi")
	expect.NoError(t, err)
	for i, text := range texts {
		expect.NoError(t, writer.WriteFrame(Frame{Time: time.Unix(int64(i+1), 0), IP: Marker(text)}))
	}
	expect.NoError(t, writer.WriteFrame(Frame{Time: time.Unix(9, 0), IP: Marker("cut by the kernel already")[:40]}))
	expect.NoError(t, writer.Close(0))

	for _, pieceLength := range []int{1, 7, 4096, whole.Len()} {
		var stored closableBuffer
		trimmer := NewTrimmer(&stored, func(packet Packet) bool { return bytes.HasPrefix(packet.Payload, []byte("cut")) })
		_, err := io.CopyBuffer(trimmer, struct{ io.Reader }{bytes.NewReader(whole.Bytes())}, make([]byte, pieceLength))
		expect.NoError(t, err)
		expect.NoError(t, trimmer.Close())
		expect.Equal(t, "trimmed packets", trimmer.Trimmed, 2)

		// This reader is not the one that the lab uses.
		reader, err := pcapgo.NewNgReader(&stored, pcapgo.DefaultNgReaderOptions)
		expect.NoError(t, err)
		for i, want := range []string{StartMarker, "cut this", texts[2], "cut", "cut.....", EndMarker} {
			data, info, err := reader.ReadPacketData()
			expect.NoError(t, err)
			expect.Equal(t, "payload", string(data[headers:]), want)
			expect.Equal(t, "original length", info.Length, headers+len(texts[i]))
			expect.Equal(t, "time", info.Timestamp.Unix(), int64(i+1))
		}
	}
}
