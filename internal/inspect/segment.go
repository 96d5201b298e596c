package inspect

import (
	"encoding/binary"
	"net/netip"
)

const (
	protocolTCP, protocolUDP           = 6, 17
	flagFIN, flagSYN, flagRST, flagACK = 0x01, 0x02, 0x04, 0x10
)

// segment is a TCP segment or a UDP datagram. It is decoded by hand, as every packet
// of a large capture comes through here and few of them matter.
type segment struct {
	from, to netip.AddrPort
	tcp      bool
	flags    byte
	sequence uint32
	payload  []byte
}

// decode reports false for other protocols, and for all fragments but the first.
func decode(packet []byte) (s segment, ok bool) {
	be := binary.BigEndian
	var from, to netip.Addr
	var protocol byte
	var start, end int
	switch {
	case len(packet) >= 20 && packet[0]>>4 == 4 && be.Uint16(packet[6:])&0x1fff == 0:
		from, to = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
		protocol, start, end = packet[9], int(packet[0]&0xf)*4, int(be.Uint16(packet[2:]))
	case len(packet) >= 40 && packet[0]>>4 == 6:
		from, to = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
		protocol, start, end = packet[6], 40, 40+int(be.Uint16(packet[4:]))
		const hopByHop, routing, options = 0, 43, 60
		for (protocol == hopByHop || protocol == routing || protocol == options) && start+2 <= len(packet) {
			protocol, start = packet[start], start+8+8*int(packet[start+1])
		}
	default:
		return s, false
	}
	// Short frames are padded. With segmentation offload the length may be left at zero.
	if end > start && end < len(packet) {
		packet = packet[:end]
	}
	switch body := packet[min(start, len(packet)):]; {
	case protocol == protocolTCP && len(body) >= 20:
		s = segment{tcp: true, flags: body[13], sequence: be.Uint32(body[4:]), payload: body[min(len(body), max(20, int(body[12]>>4)*4)):]}
	case protocol == protocolUDP && len(body) >= 8:
		s = segment{payload: body[8:]}
	default:
		return s, false
	}
	s.from, s.to = netip.AddrPortFrom(from, be.Uint16(packet[start:])), netip.AddrPortFrom(to, be.Uint16(packet[start+2:]))
	return s, true
}
