// Package capture records packets as pcapng, and reads them back. It decodes as far
// as ports, and leaves their meaning to its callers.
package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// A recording opens and closes with a packet that went through the same kernel queue
// as all the others. Drop counters miss a lost tail; a missing marker does not.
const (
	StartMarker = "dyetrace: capture starts"
	EndMarker   = "dyetrace: capture ends"
)

// Packet is an IP packet. Its bytes are valid until the next one is read.
type Packet struct {
	Frame int // counted from 1, as Wireshark does
	Time  time.Time
	// Inbound is false where the capture does not give the direction.
	Inbound             bool
	Protocol            string         // "TCP", "UDP", or empty for any other
	Source, Destination netip.AddrPort // port 0 where there is none
	Data                []byte         // the whole frame
	Payload             []byte         // what follows a whole TCP or UDP header
	// Opens is set on the first packet of a TCP connection, and Resets on one that breaks it off.
	Opens, Resets bool
}

// Summary describes a file, as far as it could be read.
type Summary struct {
	Frames     int
	Start, End time.Time // These are the markers' times. One that is not in its place is zero.
	Cropped    int       // frames of which only the first bytes were kept
}

// Read calls each for the IP packets of a pcapng file. With an error, it has still
// given all that came before the damage.
func Read(file io.Reader, each func(Packet)) (Summary, error) {
	var summary Summary
	reader, err := openNg(file)
	if err != nil {
		return summary, fmt.Errorf("not pcapng: %w", err)
	}
	for {
		frame, err := reader.next()
		if errors.Is(err, io.EOF) {
			return summary, nil
		}
		if err != nil {
			return summary, fmt.Errorf("unreadable after frame %d: %w", summary.Frames, err)
		}
		summary.Frames++
		summary.End = time.Time{}
		if frame.info.CaptureLength < frame.info.Length {
			summary.Cropped++
		}
		switch {
		case summary.Frames == 1 && bytes.HasSuffix(frame.data, []byte(StartMarker)):
			summary.Start = frame.info.Timestamp
		case bytes.HasSuffix(frame.data, []byte(EndMarker)):
			summary.End = frame.info.Timestamp
		default:
			if packet, isIP := decode(frame.data, frame.link); isIP {
				packet.Frame = summary.Frames
				packet.Time = frame.info.Timestamp
				each(packet)
			}
		}
	}
}

// Decode reads a frame as far as its ports.
func (f Frame) Decode() (packet Packet, isIP bool) {
	packet, isIP = decode(f.IP, layers.LinkTypeRaw)
	packet.Frame = f.Number
	packet.Time = f.Time
	packet.Inbound = f.Inbound
	return packet, isIP
}

func decode(data []byte, link layers.LinkType) (packet Packet, isIP bool) {
	decoded := gopacket.NewPacket(data, link, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
	network := decoded.NetworkLayer()
	if network == nil {
		return packet, false
	}
	source, sourceOK := netip.AddrFromSlice(network.NetworkFlow().Src().Raw())
	destination, destinationOK := netip.AddrFromSlice(network.NetworkFlow().Dst().Raw())
	var from, to uint16
	switch transport := decoded.TransportLayer().(type) {
	case *layers.TCP:
		packet.Protocol = "TCP"
		from = uint16(transport.SrcPort)
		to = uint16(transport.DstPort)
		packet.Payload = transport.Payload
		packet.Opens = transport.SYN && !transport.ACK
		packet.Resets = transport.RST
	case *layers.UDP:
		packet.Protocol = "UDP"
		from = uint16(transport.SrcPort)
		to = uint16(transport.DstPort)
		packet.Payload = transport.Payload
	default:
		packet.Protocol, from, to = leadingPorts(decoded)
	}
	if cooked, ok := decoded.LinkLayer().(*layers.LinuxSLL); ok {
		packet.Inbound = cooked.PacketType != layers.LinuxSLLPacketTypeOutgoing
	}
	packet.Source = netip.AddrPortFrom(source, from)
	packet.Destination = netip.AddrPortFrom(destination, to)
	packet.Data = data
	return packet, sourceOK && destinationOK
}

// leadingPorts reads those that gopacket leaves alone: of a first fragment, and of
// an IPv6 packet whose length the network card was left to fill in.
func leadingPorts(decoded gopacket.Packet) (protocol string, from, to uint16) {
	var next layers.IPProtocol
	var payload []byte
	switch ip := decoded.NetworkLayer().(type) {
	case *layers.IPv4:
		if ip.FragOffset == 0 {
			next = ip.Protocol
			payload = ip.Payload
		}
	case *layers.IPv6:
		next = ip.NextHeader
		payload = ip.Payload
		if fragment, ok := decoded.Layer(layers.LayerTypeIPv6Fragment).(*layers.IPv6Fragment); ok && fragment.FragmentOffset == 0 {
			next = fragment.NextHeader
			payload = fragment.Payload
		}
	}
	if len(payload) < 4 || next != layers.IPProtocolTCP && next != layers.IPProtocolUDP {
		return "", 0, 0
	}
	return next.String(), binary.BigEndian.Uint16(payload), binary.BigEndian.Uint16(payload[2:])
}
