package inspect

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"dyetrace/internal/capture"
)

// longestWrapping is how far into other data a packet or a hello is looked for.
const longestWrapping = 128

// findPacket returns the first IP packet near the start of data that may carry a fingerprint, or nil. It goes by the packet's
// own header, so it opens wrappings that no decoder knows, on any port, and stays quiet on ordinary traffic.
func findPacket(data []byte) []byte {
	const ipv4Start = 0x45
	start := data[:min(len(data), longestWrapping)]
	first := len(data)
	// This runs on every datagram, so it jumps to the bytes that a header must have.
	for at := indexFrom(start, 0, ipv4Start); at >= 0; at = indexFrom(start, at+1, ipv4Start) {
		if isIPv4(data[at:]) {
			first = at
			break
		}
	}
	// An IPv6 header states the length of what follows it, whose upper byte is one of two.
	const headerLength, lengthAt = 40, 4
	upper := byte((len(data) - headerLength) >> 8)
	for _, stated := range [...]byte{upper, upper - 1} {
		for at := indexFrom(start, lengthAt, stated); at >= 0; at = indexFrom(start, at+1, stated) {
			if at-lengthAt < first && isIPv6(data[at-lengthAt:]) {
				first = at - lengthAt
			}
		}
	}
	if first == len(data) {
		return nil
	}
	return data[first:]
}

func indexFrom(data []byte, from int, wanted byte) int {
	found := bytes.IndexByte(data[min(from, len(data)):], wanted)
	if found < 0 {
		return -1
	}
	return from + found
}

func mayCarryFingerprint(protocol byte) bool {
	const ipv6Routing, ipv6Fragment, ipv6Options = 43, 44, 60
	switch protocol {
	case protocolTCP, protocolUDP, protocolESP, protocolAH, ipv6Routing, ipv6Fragment, ipv6Options:
		return true
	}
	_, isTunnel := tunnelProtocols[protocol]
	return isTunnel
}

// isIPv4 asks for two of three signs, since encrypted data shows one now and then. Each can be missing from a real packet: the
// checksum is left to the network card or spoilt by anonymising, the packet is cut short, or it is a fragment.
func isIPv4(packet []byte) bool {
	const headerLength, flagsAt, protocolAt, longestTrailer = 20, 6, 9, 32
	if len(packet) < headerLength || !mayCarryFingerprint(packet[protocolAt]) {
		return false
	}
	sum := 0
	for at := 0; at < headerLength; at += 2 {
		sum += int(binary.BigEndian.Uint16(packet[at:]))
	}
	hasChecksum := sum%0xffff == 0 // RFC 1071
	trailer := len(packet) - capture.StatedLength(packet)
	hasNoOffset := packet[flagsAt]&^0x60 == 0 && packet[flagsAt+1] == 0
	return hasChecksum && (hasNoOffset || uint(trailer) <= longestTrailer) || hasNoOffset && trailer == 0
}

// isIPv6 has no checksum to go by, so the length and both addresses must make sense.
func isIPv6(packet []byte) bool {
	const pppChecksum, frameChecksum = 2, 4 // which a frame may still end with
	trailer := len(packet) - capture.StatedLength(packet)
	if len(packet) < 40 || packet[0]>>4 != 6 || trailer != 0 && trailer != pppChecksum && trailer != frameChecksum {
		return false
	}
	return mayCarryFingerprint(packet[6]) && isInUse(packet[8:24]) && isInUse(packet[24:40])
}

// isInUse reports whether an IPv6 address is in a part of the address space that has been handed out.
func isInUse(address []byte) bool {
	addr := netip.AddrFrom16([16]byte(address))
	isGlobal := address[0] >= 0x20 && address[0] <= 0x2c
	isNAT64 := bytes.HasPrefix(address, []byte("\x00\x64\xff\x9b"))
	return isGlobal || isNAT64 || addr.IsPrivate() || addr.IsLinkLocalUnicast() || addr.IsLoopback()
}
