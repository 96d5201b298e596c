package quic

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"slices"
)

// keys protect the client's Initial packets on one connection.
type keys struct {
	header  cipher.Block
	payload cipher.AEAD
	iv      []byte
}

func newKeys(salt, labelPrefix string, destinationID []byte) (*keys, error) {
	secret, err := hkdf.Extract(sha256.New, destinationID, []byte(salt))
	expand := func(secret []byte, label string, length int) (out []byte) { // RFC 8446, section 7.1
		if err == nil {
			label = "tls13 " + label
			info := append(append([]byte{0, byte(length), byte(len(label))}, label...), 0)
			out, err = hkdf.Expand(sha256.New, secret, string(info), length)
		}
		return out
	}
	secret = expand(secret, "client in", sha256.Size)
	headerKey, payloadKey := expand(secret, labelPrefix+" hp", 16), expand(secret, labelPrefix+" key", 16)
	k := &keys{iv: expand(secret, labelPrefix+" iv", 12)}
	if err != nil {
		return nil, err
	}
	k.header, err = aes.NewCipher(headerKey)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(payloadKey)
	if err != nil {
		return nil, err
	}
	k.payload, err = cipher.NewGCM(block)
	return k, err
}

// open returns a packet's frames and number (RFC 9001, sections 5.3 and 5.4),
// leaving its bytes as they were. expected is the number most likely to come next.
func (k *keys) open(p Initial, expected uint64) (frames []byte, number uint64, err error) {
	const maxNumberLen = 4
	sample := p.numberOffset + maxNumberLen
	if len(p.packet) < sample+aes.BlockSize {
		return nil, 0, errors.New("too short to sample")
	}
	var mask [aes.BlockSize]byte
	k.header.Encrypt(mask[:], p.packet[sample:])

	header := slices.Clone(p.packet[:sample])
	header[0] ^= mask[0] & 0x0f
	numberLen := int(header[0]&3) + 1
	header = header[:p.numberOffset+numberLen]
	for i := range numberLen {
		header[p.numberOffset+i] ^= mask[1+i]
		number = number<<8 | uint64(header[p.numberOffset+i])
	}
	number = widen(number, numberLen, expected)

	nonce := slices.Clone(k.iv)
	for i := range 8 {
		nonce[len(nonce)-1-i] ^= byte(number >> (8 * i))
	}
	frames, err = k.payload.Open(nil, nonce, p.packet[len(header):], header)
	return frames, number, err
}

// widen restores the high bits of a packet number (RFC 9000, appendix A.3).
func widen(truncated uint64, length int, expected uint64) uint64 {
	window := uint64(1) << (8 * length)
	candidate := expected&^(window-1) | truncated
	switch {
	case candidate+window/2 <= expected:
		return candidate + window
	case candidate > expected+window/2 && candidate >= window:
		return candidate - window
	}
	return candidate
}
