package capture

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/gopacket/gopacket/layers"
)

// keptPayload is enough for Wireshark to name a packet of WireGuard, OpenVPN or TLS.
const keptPayload = 8

// These are places in a pcapng block, in bytes from its start. The last two are only in a packet's block.
const (
	blockLengthAt    = 4
	blockBodyAt      = 8
	capturedLengthAt = 20
	packetDataAt     = 28
)

// Trimmer passes on what a Writer writes, and cuts the payload of some packets short. Each keeps its place, its time, its
// headers and its original length, as with a snapshot length.
type Trimmer struct {
	// Trimmed counts the packets that were cut.
	Trimmed int

	out        io.WriteCloser
	shouldTrim func(Packet) bool
	// pending is the start of a block that has not been written whole yet.
	pending []byte
}

// NewTrimmer returns a Trimmer that closes out when it is closed itself.
func NewTrimmer(out io.WriteCloser, shouldTrim func(Packet) bool) *Trimmer {
	return &Trimmer{out: out, shouldTrim: shouldTrim}
}

// Write takes the file in pieces of any length.
func (t *Trimmer) Write(piece []byte) (int, error) {
	t.pending = append(t.pending, piece...)
	for len(t.pending) >= blockBodyAt {
		length := int(binary.LittleEndian.Uint32(t.pending[blockLengthAt:]))
		if length < blockBodyAt || length > longestBlock {
			return 0, errors.New("the capture to trim is not one that dyetrace wrote")
		}
		if length > len(t.pending) {
			break
		}
		if _, err := t.out.Write(t.trim(t.pending[:length:length])); err != nil {
			return 0, err
		}
		t.pending = t.pending[length:]
	}
	return len(piece), nil
}

// trim returns a block as it is to be stored. It may change the block in place.
func (t *Trimmer) trim(block []byte) []byte {
	order := binary.LittleEndian
	if order.Uint32(block) != blockPacket {
		return block
	}
	captured := int(order.Uint32(block[capturedLengthAt:]))
	original := int(order.Uint32(block[capturedLengthAt+4:]))
	packet, isIP := decode(block[packetDataAt:packetDataAt+captured], layers.LinkTypeLinuxSLL)
	// A packet that the kernel had cropped already is a loss, and must not be counted as trimmed.
	if !isIP || captured < original || len(packet.Payload) <= keptPayload || !t.shouldTrim(packet) {
		return block
	}
	t.Trimmed++
	captured -= len(packet.Payload) - keptPayload
	padding := make([]byte, -captured&3)
	block = append(block[:packetDataAt+captured], padding...)
	length := uint32(len(block) + 4)
	order.PutUint32(block[blockLengthAt:], length)
	order.PutUint32(block[capturedLengthAt:], uint32(captured))
	return order.AppendUint32(block, length)
}

// Close also writes any unfinished block, so that a reader finds the file cut off.
func (t *Trimmer) Close() error {
	_, err := t.out.Write(t.pending)
	return errors.Join(err, t.out.Close())
}
