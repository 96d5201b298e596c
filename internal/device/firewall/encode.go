package firewall

import (
	"encoding/binary"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// Encode returns all that follows the IP header. The payload stands in clear at its end, even in a SYN.
// The serial number keeps one ping, or one SYN, from passing for a repeat of another.
func (p Packet) Encode(source netip.Addr, serial uint16, payload []byte) ([]byte, error) {
	var network gopacket.NetworkLayer = &layers.IPv6{SrcIP: source.AsSlice(), DstIP: p.Destination.AsSlice()}
	if p.Destination.Is4() {
		network = &layers.IPv4{SrcIP: source.AsSlice(), DstIP: p.Destination.AsSlice()}
	}
	var header gopacket.SerializableLayer
	var err error
	switch p.Protocol {
	case UDP:
		udp := &layers.UDP{SrcPort: layers.UDPPort(p.SourcePort), DstPort: layers.UDPPort(p.Port)}
		header = udp
		err = udp.SetNetworkLayerForChecksum(network)
	case TCP:
		tcp := &layers.TCP{SrcPort: layers.TCPPort(p.SourcePort), DstPort: layers.TCPPort(p.Port), Seq: uint32(serial), SYN: true, Window: 0xffff}
		header = tcp
		err = tcp.SetNetworkLayerForChecksum(network)
	case ICMP, ICMPv6: // Their headers are alike, and the kernel corrects the checksum of the second.
		header = &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(p.Type, p.Code), Id: serial}
	case gre: // Address translation drops a header of an unknown version.
		header = &layers.GRE{Protocol: layers.EthernetTypeLLC}
	default:
		// SCTP, DCCP and UDP-Lite begin with the ports too. The rest is as long as any header that a rule looks into.
		const headerLength = 16
		start := make([]byte, headerLength)
		binary.BigEndian.PutUint16(start, p.SourcePort)
		binary.BigEndian.PutUint16(start[2:], p.Port)
		header = gopacket.Payload(start)
	}
	if err != nil {
		return nil, err
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	err = gopacket.SerializeLayers(buffer, options, header, gopacket.Payload(payload))
	return buffer.Bytes(), err
}
