package capture

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	// Interface is a key of Totals.Interfaces.
	Interface string
	// InterfaceIndex is the system's number for the interface. Only a Tap knows it.
	InterfaceIndex int
	// Inbound is false where the capture does not give the direction.
	Inbound bool
	Cropped bool
}

// Interface is what a capture says about one. Most formats say little.
type Interface struct {
	Description string
	// Within is the one that was recorded, if this is known only from the frames' own headers.
	// The filter and the counts are then that one's.
	Within string
	// Mixed is set if its frames may be of several real interfaces, or the file does not say of which.
	Mixed    bool
	Filtered bool
	// Dropped counts the packets that were lost, and those that were kept without a time: nobody
	// could tell whether the VPN was up for one.
	Dropped int
	// Unreadable counts the frames of an unknown link type.
	Unreadable int
	// Until is when the recorder last wrote down its counts.
	Until time.Time
}

// mixedNames are those of devices that show the traffic of others, with a rvi0 for a whole iPhone.
var mixedNames = regexp.MustCompile(`^(|any|all|(pktap|iptap).*|rvi\d+)$`)

// Totals describe a stream, as far as it was read.
type Totals struct {
	Frames  int
	Cropped int // frames of which only the first bytes were kept
	// UnknownLinks counts the frames of each link type that could not be read.
	UnknownLinks map[int]int
	// Interfaces has each by its name, or as "#1", "#2" and so on if it has none.
	Interfaces map[string]*Interface
}

// note takes what a file says about an interface, and returns its key.
func (t *Totals) note(index int, name, description string, filtered bool) (key string) {
	key = name
	if name == "" {
		key = fmt.Sprint("#", index+1)
	}
	if t.Interfaces[key] == nil {
		t.Interfaces[key] = &Interface{Description: description, Mixed: mixedNames.MatchString(name)}
	}
	t.Interfaces[key].Filtered = t.Interfaces[key].Filtered || filtered
	return key
}

// rawFrame is a frame with its link header. Its bytes are valid until the next one is read.
type rawFrame struct {
	data []byte
	info gopacket.CaptureInfo
	link layers.LinkType
	// interfaceKey is a key of Totals.Interfaces.
	interfaceKey string
}

// source gives a file's frames, one with each call.
type source func() (rawFrame, error)

// ErrNotCapture is input that is neither pcap nor pcapng.
var ErrNotCapture = errors.New("not a pcap or pcapng capture")

// longestFrame is above any that Wireshark writes. A pcap header may claim gigabytes.
const longestFrame = 1 << 20

// Stream calls each for the IP packets of a capture from any tool, gzipped or not, in
// constant memory. With an error other than ErrNotCapture, it has given all that came before.
func Stream(input io.Reader, each func(Frame) error) (Totals, error) {
	return StreamAll(input, each, func(OtherFrame) error { return nil })
}

// OtherFrame is one in which no IP packet was found. Its bytes are valid until the next one is read.
type OtherFrame struct {
	Number    int
	Time      time.Time
	Link      layers.LinkType
	KnownLink bool
	Data      []byte
}

// StreamAll is Stream for a caller that also wants the frames without IP.
func StreamAll(input io.Reader, each func(Frame) error, other func(OtherFrame) error) (totals Totals, err error) {
	defer func() {
		cause := recover()
		if cause != nil { // pcapgo trusts some lengths in the file
			err = fmt.Errorf("the capture is damaged after frame %d", totals.Frames)
		}
	}()
	totals = Totals{UnknownLinks: map[int]int{}, Interfaces: map[string]*Interface{}}
	next, err := open(bufio.NewReaderSize(input, 1<<16), true, &totals)
	for err == nil {
		var raw rawFrame
		raw, err = next()
		if errors.Is(err, io.EOF) && raw.info.CaptureLength == 0 {
			return totals, nil
		}
		if err != nil {
			break
		}
		totals.Frames++
		frame := Frame{Number: totals.Frames, Time: raw.info.Timestamp, Cropped: raw.info.CaptureLength < raw.info.Length}
		if frame.Cropped {
			totals.Cropped++
		}
		known := frame.readLink(raw.data, raw.link)
		if frame.Interface != "" && totals.Interfaces[frame.Interface] == nil {
			totals.Interfaces[frame.Interface] = &Interface{Within: raw.interfaceKey}
		}
		frame.Interface = cmp.Or(frame.Interface, raw.interfaceKey)
		switch {
		case !known:
			totals.UnknownLinks[int(raw.link)]++
			totals.Interfaces[frame.Interface].Unreadable++
		case len(frame.IP) > 0:
			if err := each(frame); err != nil {
				return totals, err
			}
			continue
		}
		if err := other(OtherFrame{Number: frame.Number, Time: frame.Time, Link: raw.link, KnownLink: known, Data: raw.data}); err != nil {
			return totals, err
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

func open(input *bufio.Reader, mayBeZipped bool, totals *Totals) (source, error) {
	magic, err := input.Peek(4)
	switch {
	case len(magic) == 0 && errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: it is empty", ErrNotCapture)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: %w", ErrNotCapture, err)
	case string(magic) == ngMagic:
		return (&ngReader{input: input, totals: totals}).next, nil
	case slices.Contains([]string{"\xa1\xb2\xc3\xd4", "\xd4\xc3\xb2\xa1", "\xa1\xb2\x3c\x4d", "\x4d\x3c\xb2\xa1"}, string(magic)):
		raiseMinorVersion(input)
		reader, err := pcapgo.NewReader(input)
		if err != nil {
			return nil, err
		}
		reader.SetSnaplen(longestFrame)
		name := totals.note(0, "", "", false)
		return func() (rawFrame, error) {
			data, info, err := reader.ZeroCopyReadPacketData()
			return rawFrame{data: data, info: info, link: reader.LinkType(), interfaceKey: name}, err
		}, nil
	case mayBeZipped && len(magic) > 1 && string(magic[:2]) == "\x1f\x8b":
		if unzipped, err := gzip.NewReader(input); err == nil {
			return open(bufio.NewReaderSize(unzipped, 1<<16), false, totals)
		}
	}
	return nil, ErrNotCapture
}

// raiseMinorVersion lets pcapgo, which takes only version 2.4, read the earlier ones. They differ only in the order of a frame's two
// lengths. Those are equal unless the frame was cut short, and pcapgo refuses one that has them the wrong way round.
func raiseMinorVersion(input *bufio.Reader) {
	header, err := input.Peek(8)
	if err != nil {
		return
	}
	lowByte := &header[6]
	if header[0] == 0xa1 { // The file is big-endian.
		lowByte = &header[7]
	}
	*lowByte = max(*lowByte, 4)
}
