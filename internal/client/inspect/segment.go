package inspect

import (
	"encoding/binary"
	"net/netip"
)

const (
	protocolICMP, protocolICMPv6       = 1, 58
	protocolTCP, protocolUDP           = 6, 17
	protocolESP, protocolAH            = 50, 51
	flagFIN, flagSYN, flagRST, flagACK = 0x01, 0x02, 0x04, 0x10
)

// segment is a TCP segment or a UDP datagram. It is decoded by hand, as every packet
// of a large capture comes through here and few of them matter.
type segment struct {
	from, to netip.AddrPort
	flags    byte
	sequence uint32
	payload  []byte
}

// packet is an IP packet after its headers.
type packet struct {
	from, to netip.Addr
	protocol byte
	body     []byte
	// These place a fragment in the packet that was split.
	fragmentID       uint32
	fragmentOffset   int
	hasMoreFragments bool
}

func (p packet) isFragment() bool { return p.hasMoreFragments || p.fragmentOffset > 0 }

// decodePacket reports false for what is not IP.
func decodePacket(data []byte) (p packet, ok bool) {
	be := binary.BigEndian
	var start, end int
	switch {
	case len(data) >= 20 && data[0]>>4 == 4:
		const moreFragments, offsetBits = 0x2000, 0x1fff
		p.from, p.to = netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:]))
		p.protocol, start, end = data[9], int(data[0]&0xf)*4, int(be.Uint16(data[2:]))
		p.fragmentID = uint32(be.Uint16(data[4:]))
		p.fragmentOffset = 8 * int(be.Uint16(data[6:])&offsetBits)
		p.hasMoreFragments = be.Uint16(data[6:])&moreFragments != 0
	case len(data) >= 40 && data[0]>>4 == 6:
		p.from, p.to = netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:]))
		p.protocol, end = data[6], 40+int(be.Uint16(data[4:]))
		start = 40
	default:
		return p, false
	}
	// Short frames are padded. With segmentation offload the length may be left at zero.
	if end > start && end < len(data) {
		data = data[:end]
	}
	p.body = data[min(start, len(data)):]
	p.skipExtensions()
	return p, true
}

// skipExtensions passes the headers between IP and its content (RFC 8200, section 4, and RFC 4302). In a fragment it stops
// where the part that was split begins.
func (p *packet) skipExtensions() {
	const hopByHop, routing, fragment, options = 0, 43, 44, 60
	const moreFragments, offsetBits = 0x0001, 0xfff8
	for len(p.body) >= 8 && !p.isFragment() {
		length := 8
		switch p.protocol {
		case hopByHop, routing, options:
			length += 8 * int(p.body[1])
		case protocolAH:
			length += 4 * int(p.body[1])
		case fragment:
			field := binary.BigEndian.Uint16(p.body[2:])
			p.fragmentID = binary.BigEndian.Uint32(p.body[4:])
			p.fragmentOffset = int(field & offsetBits)
			p.hasMoreFragments = field&moreFragments != 0
		default:
			return
		}
		p.protocol = p.body[0]
		p.body = p.body[min(length, len(p.body)):]
	}
}

// segment reports false for other protocols than TCP and UDP, and for a packet that ends within their header.
func (p packet) segment() (s segment, ok bool) {
	be, body := binary.BigEndian, p.body
	switch {
	case p.protocol == protocolTCP && len(body) >= 20:
		headerLength := min(len(body), max(20, int(body[12]>>4)*4))
		s = segment{flags: body[13], sequence: be.Uint32(body[4:]), payload: body[headerLength:]}
	case p.protocol == protocolUDP && len(body) >= 8:
		s = segment{payload: body[8:]}
	default:
		return s, false
	}
	s.from, s.to = netip.AddrPortFrom(p.from, be.Uint16(body)), netip.AddrPortFrom(p.to, be.Uint16(body[2:]))
	return s, true
}

// firstRegistered is the first port after those of the well-known services.
const firstRegistered = 1024

// servedAt reports whether a segment goes to or comes from a server on that port. It is false if the port is only
// one that a client of a well-known service happened to pick.
func servedAt(s segment, port uint16) bool {
	from, to := s.from.Port(), s.to.Port()
	return (from == port || to == port) && min(from, to) >= firstRegistered
}
