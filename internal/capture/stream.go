package capture

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Frame is a captured packet from the start of its IP header. Its bytes are valid until the next one is read.
type Frame struct {
	Number int // counted from 1, as Wireshark does
	Time   time.Time
	IP     []byte
}

// Totals describe a stream, as far as it was read.
type Totals struct {
	Frames  int
	Cropped int // frames of which only the first bytes were kept
	// UnknownLinks counts the frames of each link type that could not be read.
	UnknownLinks map[int]int
}

// ErrNotCapture is input that is neither pcap nor pcapng.
var ErrNotCapture = errors.New("not a pcap or pcapng capture")

// longestFrame is above any that Wireshark writes. A pcap header may claim gigabytes.
const longestFrame = 1 << 20

// Stream calls each for the IP packets of a capture from any tool, gzipped or not, in
// constant memory. With an error other than ErrNotCapture, it has given all that came before.
func Stream(input io.Reader, each func(Frame) error) (totals Totals, err error) {
	defer func() {
		if cause := recover(); cause != nil { // pcapgo trusts some lengths in the file
			err = fmt.Errorf("the capture is damaged after frame %d", totals.Frames)
		}
	}()
	next, err := open(bufio.NewReaderSize(input, 1<<16), true)
	for totals.UnknownLinks = map[int]int{}; err == nil; {
		var data []byte
		var info gopacket.CaptureInfo
		if data, info, err = next(); errors.Is(err, io.EOF) && info.CaptureLength == 0 {
			return totals, nil
		} else if err != nil {
			break
		}
		if totals.Frames++; info.CaptureLength < info.Length {
			totals.Cropped++
		}
		link := info.AncillaryData[0].(layers.LinkType)
		switch packet, known := stripLink(data, link); {
		case !known:
			totals.UnknownLinks[int(link)]++
		case len(packet) > 0:
			if err := each(Frame{totals.Frames, info.Timestamp, packet}); err != nil {
				return totals, err
			}
		}
	}
	switch {
	case errors.Is(err, ErrNotCapture):
		return totals, err
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return totals, fmt.Errorf("the capture is cut off after frame %d", totals.Frames)
	}
	return totals, fmt.Errorf("the capture cannot be read after frame %d: %w", totals.Frames, err)
}

// open returns a reader that gives each frame's link type as its first ancillary datum.
func open(input *bufio.Reader, mayBeZipped bool) (func() ([]byte, gopacket.CaptureInfo, error), error) {
	magic, err := input.Peek(4)
	switch {
	case len(magic) == 0 && errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: it is empty", ErrNotCapture)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: %w", ErrNotCapture, err)
	case string(magic) == "\x0a\x0d\x0d\x0a":
		reader, err := pcapgo.NewNgReader(input, pcapgo.NgReaderOptions{WantMixedLinkType: true})
		if err != nil {
			return nil, err
		}
		return reader.ZeroCopyReadPacketData, nil
	case slices.Contains([]string{"\xa1\xb2\xc3\xd4", "\xd4\xc3\xb2\xa1", "\xa1\xb2\x3c\x4d", "\x4d\x3c\xb2\xa1"}, string(magic)):
		reader, err := pcapgo.NewReader(input)
		if err != nil {
			return nil, err
		}
		reader.SetSnaplen(longestFrame)
		link := []any{reader.LinkType()}
		return func() ([]byte, gopacket.CaptureInfo, error) {
			data, info, err := reader.ZeroCopyReadPacketData()
			info.AncillaryData = link
			return data, info, err
		}, nil
	case mayBeZipped && len(magic) > 1 && string(magic[:2]) == "\x1f\x8b":
		if unzipped, err := gzip.NewReader(input); err == nil {
			return open(bufio.NewReaderSize(unzipped, 1<<16), false)
		}
	}
	return nil, ErrNotCapture
}

// stripLink returns nothing for a frame that holds no IP.
func stripLink(frame []byte, link layers.LinkType) (packet []byte, known bool) {
	after := func(n int) []byte { return frame[min(n, len(frame)):] }
	var typeAt, length int
	switch link {
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, 12, 14: // the BSDs' numbers for raw IP
		return frame, true
	case layers.LinkTypeNull, layers.LinkTypeLoop: // whose family numbers differ by system, and the IP header tells
		return after(4), true
	case layers.LinkTypeEthernet:
		typeAt, length = 12, 14
	case layers.LinkTypeLinuxSLL:
		typeAt, length = 14, 16
	case layers.LinkTypeLinuxSLL2:
		typeAt, length = 0, 20
	default:
		return nil, false
	}
	for len(frame) >= length {
		switch layers.EthernetType(binary.BigEndian.Uint16(frame[typeAt:])) {
		case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
			return after(length), true
		case layers.EthernetTypePPPoESession:
			return after(length + 8), true
		case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, 0x9100:
			typeAt, length = length+2, length+4
		default:
			return nil, true
		}
	}
	return nil, true
}
