// Package share divides something scarce among addresses, so that a few greedy ones cannot take it all.
package share

import (
	"net/netip"
	"sync"

	"dyetrace/internal/ipaddr"
)

// These are the parts that one address may take of what the others leave.
const (
	Whole   = 1
	Half    = 2
	Quarter = 4
)

// Budget is an amount that callers take from and give back. It is safe for concurrent use.
type Budget struct {
	all, part int64

	mu       sync.Mutex // guards the fields below
	used     int64
	bySource map[netip.Prefix]int64
}

// New returns a budget of which each IPv4 address or /64 may take the given part. An address that holds nothing
// needs only to fit.
func New(all, part int64) *Budget {
	return &Budget{all: all, part: part, bySource: map[netip.Prefix]int64{}}
}

// Take counts an amount against the budget, and reports whether it fits.
func (b *Budget) Take(source netip.Addr, amount int64) bool {
	owner := ipaddr.Mask(source, 32, 64)
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.bySource[owner]
	free := b.all - b.used
	if amount > free || own > 0 && own+amount > (free+own)/b.part {
		return false
	}
	b.used += amount
	b.bySource[owner] += amount
	return true
}

// Return gives back what Take counted.
func (b *Budget) Return(source netip.Addr, amount int64) {
	owner := ipaddr.Mask(source, 32, 64)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= amount
	b.bySource[owner] -= amount
	if b.bySource[owner] == 0 {
		delete(b.bySource, owner)
	}
}

// Used returns how much is taken.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
