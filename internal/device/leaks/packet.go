package leaks

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/resolvers"
	"dyetrace/internal/device/sender"
)

const (
	// fragment is IPv6's number for a fragment's header. Here it also stands for any later fragment of IPv4, which has no ports.
	fragment = 44
	esp      = 50
)

// packet is one that has left by some link. Its bytes are valid until the next is read.
type packet struct {
	capture.Packet
	// protocol is the number of the one above IP.
	protocol uint8
	hopLimit uint8
	// icmpType means nothing in other protocols.
	icmpType uint8
	// afterHeader is all that follows the IP header.
	afterHeader []byte
}

func decode(frame capture.Frame) (p packet, isIP bool) {
	const header4, header6, fragmentOffsetBits = 20, 40, 0x1fff
	p.Packet, isIP = frame.Decode()
	ip := frame.IP
	headerLength := header6
	switch {
	case !isIP || len(ip) < header4:
		return p, false
	case p.Source.Addr().Is4():
		p.hopLimit, p.protocol, headerLength = ip[8], ip[9], int(ip[0]&0xf)*4
		if binary.BigEndian.Uint16(ip[6:])&fragmentOffsetBits != 0 {
			p.protocol = fragment
		}
	default:
		p.hopLimit, p.protocol = ip[7], ip[6]
	}
	if len(ip) > headerLength {
		p.icmpType, p.afterHeader = ip[headerLength], ip[headerLength:]
	}
	// IPv6 can have further headers before the ports.
	switch p.Protocol {
	case "TCP":
		p.protocol = firewall.TCP
	case "UDP":
		p.protocol = firewall.UDP
	}
	return p, true
}

func (p packet) flow() firewall.Flow {
	return firewall.Flow{Protocol: p.protocol, Server: p.Destination}
}

func (p packet) forSender() sender.Packet {
	const ping4, ping6 = 8, 128
	isPing := p.protocol == firewall.ICMP && p.icmpType == ping4 || p.protocol == firewall.ICMPv6 && p.icmpType == ping6
	begins := isPing || p.Opens || p.protocol == firewall.UDP
	return sender.Packet{Protocol: p.protocol, Source: p.Source, Destination: p.Destination, Begins: begins}
}

func (p packet) protocolName() string {
	switch p.protocol {
	case firewall.TCP:
		return "tcp"
	case firewall.UDP:
		return "udp"
	case firewall.ICMP, firewall.ICMPv6:
		return "icmp"
	}
	return fmt.Sprint(p.protocol)
}

func isDNSPort(port uint16) bool { return port == resolvers.Port || port == resolvers.TLSPort }

func (p packet) isToDNSPort() bool { return isDNSPort(p.Destination.Port()) }

// keepsLinkWorking reports whether the packet is DHCP or neighbour discovery, which may go to public addresses too.
func (p packet) keepsLinkWorking() bool {
	const routerSolicitation, redirect = 133, 137
	ports := [2]uint16{p.Source.Port(), p.Destination.Port()}
	isDHCP := p.protocol == firewall.UDP && (ports == [2]uint16{68, 67} || ports == [2]uint16{546, 547})
	return isDHCP || p.protocol == firewall.ICMPv6 && p.icmpType >= routerSolicitation && p.icmpType <= redirect
}

// refusedDestination returns where the packet was going that an ICMP "unreachable" quotes. It is not valid for any other packet.
func (p packet) refusedDestination() (destination netip.Addr) {
	const unreachable4, unreachable6, icmpHeader = 3, 1, 8
	quoted := p.afterHeader[min(icmpHeader, len(p.afterHeader)):]
	switch {
	case p.protocol == firewall.ICMP && p.icmpType == unreachable4 && len(quoted) >= 20:
		destination, _ = netip.AddrFromSlice(quoted[16:20])
	case p.protocol == firewall.ICMPv6 && p.icmpType == unreachable6 && len(quoted) >= 40:
		destination, _ = netip.AddrFromSlice(quoted[24:40])
	}
	return destination
}

// isAuditProbe reports whether an audit sent the packet. It stops at the first router, and asks for no name.
func (p packet) isAuditProbe() bool { return p.hopLimit == 1 && probe.IsProbe(p.Data) }

// looksLikeWireGuard goes by the type of message, and the three zeros that follow it.
func (p packet) looksLikeWireGuard() bool {
	const shortestMessage, lastType = 32, 4
	if p.protocol != firewall.UDP || len(p.Payload) < shortestMessage {
		return false
	}
	messageType := binary.LittleEndian.Uint32(p.Payload)
	return messageType >= 1 && messageType <= lastType
}

func (p packet) looksLikeIPsec() bool {
	const keyExchangePort, encapsulationPort = 500, 4500
	port := p.Source.Port()
	return p.protocol == esp || p.protocol == firewall.UDP && (port == keyExchangePort || port == encapsulationPort)
}
