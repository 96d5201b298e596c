package firewall

import (
	"fmt"
	"net/netip"
)

// Packet describes a packet to try. Ports count for any protocol but ICMP, and a type and a code for ICMP alone.
type Packet struct {
	Protocol    uint8      `json:"protocol"`
	Destination netip.Addr `json:"destination"`
	Port        uint16     `json:"port,omitempty"`
	SourcePort  uint16     `json:"source_port,omitempty"`
	Type        uint8      `json:"icmp_type,omitempty"`
	Code        uint8      `json:"icmp_code,omitempty"`
	DSCP        uint8      `json:"dscp,omitempty"`
	HopLimit    uint8      `json:"hop_limit"`
	// User sends it. That is root, unless a rule treats some ordinary user differently.
	User uint32 `json:"user,omitempty"`
}

// NewPacket returns a UDP or TCP packet that stops at the first router.
func NewPacket(protocol uint8, to netip.AddrPort) Packet {
	return Packet{Protocol: protocol, Destination: to.Addr(), Port: to.Port(), SourcePort: UsualSourcePort, HopLimit: 1}
}

func (p Packet) isICMP() bool { return p.Protocol == ICMP || p.Protocol == ICMPv6 }

// String says what is special about the packet, as in "UDP from port 51413 to 203.0.113.10".
func (p Packet) String() string {
	var text string
	switch p.Protocol {
	case ICMP, ICMPv6:
		text = fmt.Sprintf("ICMP type %d", p.Type)
		if p.Code != 0 {
			text += fmt.Sprintf(" code %d", p.Code)
		}
	case TCP:
		text = "TCP"
	case UDP:
		text = "UDP"
	default:
		text = fmt.Sprintf("IP protocol %d", p.Protocol)
	}
	if !p.isICMP() && p.SourcePort != UsualSourcePort {
		text += fmt.Sprintf(" from port %d", p.SourcePort)
	}
	text += " to " + p.Destination.String()
	if !p.isICMP() && p.Port != UsualPort {
		text += fmt.Sprintf(" port %d", p.Port)
	}
	if p.DSCP != 0 {
		text += fmt.Sprintf(" with DSCP %d", p.DSCP)
	}
	if p.User != 0 {
		text += fmt.Sprintf(" as user %d", p.User)
	}
	return text
}

// Origin is how a packet's socket is set up. The zero value is an ordinary socket.
type Origin struct {
	// Device is the interface to bind to, and Source the address.
	Device string
	Source netip.Addr
	Mark   uint32
	// Group is the socket's group. If it is zero, the group has the number of the packet's user.
	Group uint32
}
