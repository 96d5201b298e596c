package inspect

import (
	"bytes"
	"encoding/binary"

	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/capture"
)

// These links are opened here and not in the capture package, which the lab also uses. The lab must refuse what may not show all of
// a device's traffic, such as a firewall's log or frames that were overheard.
const (
	linkPPI   layers.LinkType = 192
	linkNFLOG layers.LinkType = 239
)

// addOtherFrame takes a frame in which the capture package found no IP packet.
func (in *inspector) addOtherFrame(frame capture.OtherFrame) {
	seen := sighting{frame: frame.Number, time: frame.Time}
	if isMACsec(frame) {
		in.count(encryptedTunnel("MACsec"), frame.Number)
		return
	}
	switch frame.Link {
	case layers.LinkTypeIEEE802_11:
		in.addWiFi(seen, frame.Data)
	case layers.LinkTypeIEEE80211Radio, linkPPI:
		in.addWiFi(seen, afterRadioHeader(frame.Data))
	case linkNFLOG:
		in.addInner(seen, "", nflogPayload(frame.Data))
	case layers.LinkTypePPP, layers.LinkTypePPP_HDLC, layers.LinkTypePPPEthernet, layers.LinkTypeC_HDLC:
		in.addWrapped(seen, "", frame.Data)
	default:
		if frame.KnownLink { // The frame is of another protocol, such as MPLS or ARP.
			in.addWrapped(seen, "", frame.Data)
		} else if !in.addInner(seen, "", findPacket(frame.Data)) {
			in.count(unknownLink(int(frame.Link)), frame.Number)
		}
	}
}

// afterRadioHeader skips radiotap or PPI, which both state their length in the same place.
func afterRadioHeader(frame []byte) []byte {
	if len(frame) < 4 {
		return nil
	}
	return frame[min(len(frame), int(binary.LittleEndian.Uint16(frame[2:]))):]
}

// addWiFi finds each packet by the SNAP header before it. gopacket's decoder takes a frame to end in a checksum, which most lack, and
// knows neither frames with several packets nor those that a driver has decrypted and left marked as protected.
func (in *inspector) addWiFi(seen sighting, frame []byte) {
	const snap, snapLength, longestHeader = "\xaa\xaa\x03\x00\x00\x00", 8, 80
	const typeBits, dataWithContent, protected = 0x4f, 0x08, 0x40
	if len(frame) < 2 || frame[0]&typeBits != dataWithContent {
		return
	}
	rest := frame
	for {
		at := bytes.Index(rest[:min(len(rest), longestHeader)], []byte(snap))
		if at < 0 || len(rest) < at+snapLength {
			break
		}
		kind := layers.EthernetType(binary.BigEndian.Uint16(rest[at+len(snap):]))
		rest = rest[at+snapLength:]
		if kind == layers.EthernetTypeIPv4 || kind == layers.EthernetTypeIPv6 {
			in.addInner(seen, "", rest)
			rest = rest[min(len(rest), capture.StatedLength(rest)):]
		}
	}
	if len(rest) == len(frame) && frame[1]&protected != 0 {
		in.count(encryptedTunnel("Wi-Fi"), seen.frame)
	}
}

// nflogPayload returns the packet among a frame's attributes, which are in the byte order of the machine that logged them.
func nflogPayload(frame []byte) []byte {
	const headerLength, payloadType = 4, 9
	rest := frame[min(len(frame), headerLength):]
	for len(rest) >= headerLength {
		var order binary.ByteOrder = binary.LittleEndian
		if rest[2] == 0 { // No attribute has the type 0, and all types are small.
			order = binary.BigEndian
		}
		length := max(headerLength, int(order.Uint16(rest)))
		if order.Uint16(rest[2:]) == payloadType {
			return rest[headerLength:min(len(rest), length)]
		}
		rest = rest[min(len(rest), (length+3)&^3):]
	}
	return nil
}
