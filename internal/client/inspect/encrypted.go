package inspect

import (
	"encoding/binary"

	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/capture"
)

// isWireGuard knows a data message that is more than a keepalive.
func isWireGuard(s segment) bool {
	const keepaliveLength = 32
	if len(s.payload) <= keepaliveLength || string(s.payload[:4]) != "\x04\x00\x00\x00" {
		return false
	}
	// A DNS message may begin with the same bytes, and goes on with small counts where WireGuard has a random number.
	isDNS := s.payload[4] == 0 && s.payload[6] == 0 && s.payload[5] < 16 && s.payload[7] < 16
	return !isDNS
}

// isIPsec knows ESP behind NAT, where key exchanges on the same port begin with four zeroes (RFC 3948).
func isIPsec(s segment) bool {
	return servedAt(s, 4500) && len(s.payload) > 8 && binary.BigEndian.Uint32(s.payload) != 0
}

// isMACsec knows a frame whose content is encrypted, and not only signed (IEEE 802.1AE, section 9).
func isMACsec(frame capture.OtherFrame) bool {
	const encrypted, vlanTagLength = 0x08, 4
	var typeAt, contentAt int
	switch frame.Link {
	case layers.LinkTypeEthernet:
		typeAt, contentAt = 12, 14
	case layers.LinkTypeLinuxSLL:
		typeAt, contentAt = 14, 16
	case layers.LinkTypeLinuxSLL2:
		typeAt, contentAt = 0, 20
	default:
		return false
	}
	for contentAt < len(frame.Data) {
		switch binary.BigEndian.Uint16(frame.Data[typeAt:]) {
		case 0x88e5:
			return frame.Data[contentAt]&encrypted != 0
		case 0x8100, 0x88a8, 0x9100:
			typeAt, contentAt = contentAt+2, contentAt+vlanTagLength
		default:
			return false
		}
	}
	return false
}
