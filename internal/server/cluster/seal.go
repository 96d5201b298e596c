package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"

	"dyetrace/internal/server/visit"
)

// purpose is four bytes that keep one kind of token from serving as another.
type purpose string

const (
	forReading   purpose = "read"
	forDNS       purpose = "dns."
	forSTUN      purpose = "stun"
	forTorrent   purpose = "torr"
	forJudgePage purpose = "judg"
	forAnswer    purpose = "answ"
)

// handle names a visit or a proxy check: eight random bytes, then when it expires.
type handle [12]byte

func newHandle(life time.Duration) (h handle) {
	rand.Read(h[:8])
	binary.BigEndian.PutUint32(h[8:], uint32(time.Now().Add(life).Unix()))
	return h
}

func (h handle) expiresAt() time.Time { return time.Unix(int64(binary.BigEndian.Uint32(h[8:])), 0) }

func (h handle) String() string { return hex.EncodeToString(h[:]) }

// sealer makes tokens that any node can check without asking the store, so that made-up ones
// cost the store nothing. A token is one AES block that holds a handle and a purpose.
type sealer struct {
	secret   string
	block    cipher.Block
	previous cipher.Block // from before the store took another node's secret; may be nil
}

func newSealer(secret string, previous *sealer) *sealer {
	key := sha256.Sum256([]byte("tokens " + secret))
	s := &sealer{secret: secret}
	s.block, _ = aes.NewCipher(key[:]) // the length is right
	if previous != nil {
		s.previous = previous.block
	}
	return s
}

func (s *sealer) seal(h handle, p purpose) string {
	block := slices.Concat(h[:], []byte(p))
	s.block.Encrypt(block, block)
	return visit.TokenEncoding.EncodeToString(block)
}

// open reports whether the token is ours, for that purpose, and unexpired. A nil sealer knows none.
func (s *sealer) open(token string, p purpose) (h handle, live bool) {
	if s == nil || len(token) != visit.TokenEncoding.EncodedLen(aes.BlockSize) {
		return h, false
	}
	sealed, err := visit.TokenEncoding.DecodeString(token)
	if err != nil || visit.TokenEncoding.EncodeToString(sealed) != token {
		return h, false
	}
	plain := make([]byte, aes.BlockSize)
	for _, block := range []cipher.Block{s.block, s.previous} {
		if block == nil {
			break
		}
		block.Decrypt(plain, sealed)
		if purpose(plain[len(h):]) == p {
			h = handle(plain)
			left := time.Until(h.expiresAt())
			return h, left > 0 && left < 2*visit.Lifetime // room for clocks that differ
		}
	}
	return h, false
}
