package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"sync"
	"time"
)

const (
	// pinnedLife is less than two weeks, which is the most that browsers allow for a certificate known by its hash.
	pinnedLife = 13 * day
	// pinnedTurn is how long each is in use. One is made a turn ahead, so it is at
	// most three turns old.
	pinnedTurn = 2 * day
)

// Pinned is the certificate that a page names by its hash when it opens a
// WebTransport session, which then needs no authority. It lives in memory only.
// The zero value is ready.
type Pinned struct {
	mu            sync.Mutex // guards the fields below
	current, next *tls.Certificate
	turned        time.Time
}

// Certificate returns the certificate in use.
func (p *Pinned) Certificate() (*tls.Certificate, error) {
	current, _, err := p.both()
	return current, err
}

// Hashes returns the SHA-256, in hexadecimal, of the certificate in use and of its
// successor, so that a turn in the middle of a visit does no harm.
func (p *Pinned) Hashes() (hashes []string, err error) {
	current, next, err := p.both()
	if err != nil {
		return nil, err
	}
	for _, certificate := range []*tls.Certificate{current, next} {
		hashes = append(hashes, Hash(certificate.Leaf.Raw))
	}
	return hashes, nil
}

// Hash returns the SHA-256 of a certificate, in hexadecimal.
func Hash(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// CanBePinned reports whether browsers would take a certificate by its hash now. It is false for nil.
func CanBePinned(certificate *tls.Certificate) bool {
	if certificate == nil {
		return false
	}
	leaf := certificate.Leaf
	key, isECDSA := leaf.PublicKey.(*ecdsa.PublicKey)
	return isECDSA && key.Curve == elliptic.P256() && leaf.NotAfter.Sub(leaf.NotBefore) <= pinnedLife && time.Now().Before(leaf.NotAfter)
}

func (p *Pinned) both() (current, next *tls.Certificate, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now().Round(0) // the wall clock, which runs on while a laptop sleeps
	age := now.Sub(p.turned)
	if age >= 0 && age < pinnedTurn {
		return p.current, p.next, nil
	}
	names := []string{"localhost"} // browsers check the hash alone
	current = p.next
	if age < 0 || age >= 2*pinnedTurn {
		current, err = generate(names, pinnedLife)
		if err != nil {
			return nil, nil, err
		}
	}
	next, err = generate(names, pinnedLife)
	if err != nil {
		return nil, nil, err
	}
	p.current, p.next, p.turned = current, next, now
	return current, next, nil
}
