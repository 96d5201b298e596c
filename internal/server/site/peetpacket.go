package site

import (
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// PeetPacket is the "tcpip" part of tls.peet.ws's /api/all. Ours describes the connection's SYN.
type PeetPacket struct {
	SourcePort      uint16  `json:"src_port"`
	DestinationPort uint16  `json:"dst_port"`
	IP              PeetIP  `json:"ip"`
	TCP             PeetTCP `json:"tcp"`
}

// PeetIP is the packet's IP header. It lacks the destination, which may be the server's address in a private network.
type PeetIP struct {
	Version       int        `json:"ip_version"`
	Source        netip.Addr `json:"src_ip"`
	TTL           int        `json:"ttl"`
	ID            uint16     `json:"id,omitempty"`
	TypeOfService uint8      `json:"tos,omitempty"`
}

// PeetTCP is the packet's TCP header.
type PeetTCP struct {
	Sequence uint32 `json:"seq"`
	Checksum uint16 `json:"checksum"`
	Window   uint16 `json:"window"`
	MSS      *int   `json:"mss,omitempty"`
}

// peetPacket is nil where the server has not seen the visitor's SYN.
func peetPacket(c handshake) *PeetPacket {
	if c.TCP.TCP == nil {
		return nil
	}
	firstLayer := layers.LayerTypeIPv4
	if c.TCP.IPVersion == 6 {
		firstLayer = layers.LayerTypeIPv6
	}
	packet := gopacket.NewPacket(c.SYN, firstLayer, gopacket.NoCopy)
	tcp, ok := packet.TransportLayer().(*layers.TCP)
	if !ok {
		return nil
	}
	described := &PeetPacket{
		SourcePort:      uint16(tcp.SrcPort),
		DestinationPort: uint16(tcp.DstPort),
		IP:              PeetIP{Version: c.TCP.IPVersion, Source: c.IP.Address, TTL: c.TCP.TTL},
		TCP:             PeetTCP{Sequence: tcp.Seq, Checksum: tcp.Checksum, Window: tcp.Window, MSS: c.TCP.MSS},
	}
	if ipv4, ok := packet.NetworkLayer().(*layers.IPv4); ok {
		described.IP.ID, described.IP.TypeOfService = ipv4.Id, ipv4.TOS
	}
	return described
}
