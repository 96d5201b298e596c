package inspect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/crypto/cryptobyte"

	"dyetrace/internal/fingerprint/wire"
)

const (
	openVPNName = "OpenVPN"
	// openVPNControl starts a control message of a session's first key.
	openVPNControl    = 4 << 3
	openVPNSessionEnd = 9
)

// signatureLengths are what tls-auth adds to a control message with each hash: the signature, a number and a time.
var signatureLengths = []int{0, 20 + 8, 32 + 8, 64 + 8, 48 + 8, 28 + 8, 16 + 8}

// controlChannel follows the control messages of an OpenVPN client, which carry a TLS stream unless tls-crypt hides it.
type controlChannel struct {
	hasStarted      bool
	signatureLength int
	nextNumber      uint32
	// unframed is the start of a message over TCP, where each follows its length.
	unframed []byte
}

// read returns the next bytes of the TLS stream, if the message has them. The stream starts with the message that has a hello.
func (c *controlChannel) read(message []byte) []byte {
	if len(message) == 0 || message[0] != openVPNControl {
		return nil
	}
	if c.hasStarted {
		number, content := parseControl(message, c.signatureLength)
		if content == nil || number != c.nextNumber {
			return nil
		}
		c.nextNumber++
		return content
	}
	for _, length := range signatureLengths {
		number, content := parseControl(message, length)
		if startsHello(content) && startsHelloMessage(content[recordHeaderLength:]) {
			c.hasStarted, c.signatureLength, c.nextNumber = true, length, number+1
			return content
		}
	}
	return nil
}

// readFramed is read for the next bytes of a TCP stream.
func (c *controlChannel) readFramed(data []byte) (content []byte) {
	const lengthSize = 2
	c.unframed = append(c.unframed, data...)
	for len(c.unframed) >= lengthSize {
		end := lengthSize + int(binary.BigEndian.Uint16(c.unframed))
		if end > len(c.unframed) {
			break
		}
		content = append(content, c.read(c.unframed[lengthSize:end])...)
		c.unframed = c.unframed[end:]
	}
	c.unframed = bytes.Clone(c.unframed)
	return content
}

// parseControl returns no content for a message that is too short.
func parseControl(message cryptobyte.String, signatureLength int) (number uint32, content []byte) {
	const numberLength, sessionLength = 4, 8
	var acknowledged uint8
	if !message.Skip(openVPNSessionEnd+signatureLength) || !message.ReadUint8(&acknowledged) {
		return 0, nil
	}
	if acknowledged > 0 && !message.Skip(int(acknowledged)*numberLength+sessionLength) || !message.ReadUint32(&number) {
		return 0, nil
	}
	return number, message
}

// addOpenVPNDatagram reports whether the datagram held a part of an OpenVPN client's hello.
func (in *inspector) addOpenVPNDatagram(seen sighting, s segment) bool {
	if len(s.payload) < openVPNSessionEnd || s.payload[0] != openVPNControl {
		return false
	}
	k := key{s.from, s.to, "openvpn " + string(s.payload[:openVPNSessionEnd])}
	if _, isDone := in.recall(k); isDone {
		return true
	}
	w := in.waiting[k]
	var content []byte
	if w == nil {
		var control controlChannel
		content = control.read(s.payload)
		if content == nil {
			return false
		}
		seen.within = append(slices.Clip(seen.within), openVPNName)
		w = in.start(k, seen, "udp")
		w.control = control
	} else {
		content = w.control.read(s.payload)
	}
	in.charge(w, len(content))
	w.hello.Feed(content)
	if err := w.describeHello(); !errors.Is(err, wire.ErrIncomplete) {
		in.remember(k, finished{})
		in.finish(w)
	}
	return true
}
