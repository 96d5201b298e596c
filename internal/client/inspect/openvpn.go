package inspect

import (
	"bytes"
	"encoding/binary"
)

// OpenVPN runs on any port, over UDP or TCP. A message starts with five bits of opcode and three that number the key.
const (
	openVPNPort                  = 1194
	openVPNDataV1, openVPNDataV2 = 6, 9
	// convincingRun is how many messages in a row must start alike to count as OpenVPN, if the session's start was not
	// seen. By chance, one QUIC packet in 32 starts like the one before it.
	convincingRun = 8
)

var openVPNTunnel = encryptedTunnel("OpenVPN")

// openVPNFlow is one direction of what is, or may be, an OpenVPN session.
type openVPNFlow struct {
	isCertain bool
	// The latest run of data messages, which all began with header.
	header          uint32
	run, firstFrame int
}

// countOpenVPN counts all data, and a client's first message if its hello will be encrypted. It reports whether message
// was a first message or data.
func (in *inspector) countOpenVPN(frame int, s segment, message []byte) bool {
	const shortestMessage = 9
	if len(message) < shortestMessage {
		return false
	}
	if len(in.openVPN) >= remembered {
		clear(in.openVPN) // sessions that go on are found again by their data
	}
	k := key{from: s.from, to: s.to}
	flow, isKnown := in.openVPN[k]
	isData := message[0]>>3 == openVPNDataV1 || message[0]>>3 == openVPNDataV2
	isFirst, hidesHello := startsOpenVPN(message)
	switch {
	case isFirst:
		in.openVPN[k] = openVPNFlow{isCertain: true}
		in.openVPN[key{from: s.to, to: s.from}] = openVPNFlow{isCertain: true}
		if !hidesHello {
			return true
		}
	case isData && (flow.isCertain || servedAt(s, openVPNPort)):
	case flow.isCertain:
		return false
	case !mayBeOpenVPNData(message):
		if isKnown {
			delete(in.openVPN, k)
		}
		return false
	default:
		header := binary.BigEndian.Uint32(message)
		if header != flow.header {
			flow = openVPNFlow{header: header, firstFrame: frame}
		}
		flow.run++
		flow.isCertain = flow.run == convincingRun
		in.openVPN[k] = flow
		if !flow.isCertain {
			return false
		}
		for range convincingRun - 1 {
			in.count(openVPNTunnel, flow.firstFrame)
		}
	}
	in.count(openVPNTunnel, frame)
	return true
}

// openVPNMessage returns the message that a TCP segment holds behind its length, or nil.
func openVPNMessage(s segment) []byte {
	const lengthSize = 2
	if len(s.payload) < lengthSize {
		return nil
	}
	end := lengthSize + int(binary.BigEndian.Uint16(s.payload))
	// On OpenVPN's own port one message is believed, so it must fill the segment.
	if end > len(s.payload) || end < len(s.payload) && servedAt(s, openVPNPort) {
		return nil
	}
	return s.payload[lengthSize:end]
}

// startsOpenVPN knows a client's first message by its length and its packet number, in each way that it may be protected.
func startsOpenVPN(message []byte) (isFirst, hidesHello bool) {
	const resetV2, resetV3, sessionEnd = 7 << 3, 10 << 3, 9
	const emptyBody = "\x00\x00\x00\x00\x00" // no acknowledgements, and message number 0
	const numberAndTime, cryptTag, shortestWrappedKey = 8, 32, 256
	const cryptLength = numberAndTime + cryptTag + len(emptyBody)
	if len(message) < sessionEnd || message[0] != resetV2 && message[0] != resetV3 {
		return false, false
	}
	isDNSQuery := string(message[4:8]) == "\x00\x01\x00\x00"
	if isDNSQuery {
		return false, false
	}
	rest := message[sessionEnd:]
	isFirstAt := func(at int) bool { return bytes.HasPrefix(rest[at:], []byte("\x00\x00\x00\x01")) }
	if message[0] == resetV3 { // tls-crypt-v2, which may set flags in the number's first byte
		isFirst = len(rest) > cryptLength+shortestWrappedKey && (isFirstAt(0) || string(rest[:4]) == "\x0f\x00\x00\x01")
		return isFirst, isFirst
	}
	signatureLength := len(rest) - numberAndTime - len(emptyBody)
	isTLSAuth := signatureLength > 0 && isFirstAt(signatureLength) && bytes.HasSuffix(rest, []byte(emptyBody))
	isTLSCrypt := len(rest) == cryptLength && isFirstAt(0)
	return string(rest) == emptyBody || isTLSAuth || isTLSCrypt, isTLSCrypt && !isTLSAuth
}

// mayBeOpenVPNData looks for a peer id that is small or unset. A TURN channel starts alike, but states its length there.
func mayBeOpenVPNData(message []byte) bool {
	const turnHeader, turnPadding = 4, 3
	if message[0]>>3 != openVPNDataV2 || message[1] != 0 && message[1] != 0xff {
		return false
	}
	padding := len(message) - turnHeader - int(binary.BigEndian.Uint16(message[2:]))
	return padding < 0 || padding > turnPadding
}
