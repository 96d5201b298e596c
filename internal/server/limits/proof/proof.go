// Package proof tells a crowd from a flood of forged datagrams. An address that has lately made a TCP or QUIC
// connection is really talking to this server, so it gets a wide allowance of its own. All other addresses share a
// narrow one with their network.
package proof

import (
	"net/netip"
	"time"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/limits/ratelimit"
)

// lasts is the least time for which a proof holds. A visit's probes take a few seconds.
const lasts = 30 * time.Second

// wide is the allowance of one proven address. It covers a few hundred visitors behind one VPN exit. It is still a
// limit, because anyone can forge the address of a real visitor.
var wide = ratelimit.Policy{PerSecond: 500, Burst: 2500, Bits4: 32, Bits6: 64}

// Addresses holds the IPv4 addresses and /64s that have been proven. A nil value knows none.
type Addresses struct {
	// Shared, if set before use, tells the other nodes of a proof. It must not block.
	Shared func(netip.Addr)

	recent *ratelimit.Recent[netip.Prefix]
}

// NewAddresses returns an empty set.
func NewAddresses() *Addresses { return &Addresses{recent: ratelimit.NewRecent[netip.Prefix](lasts)} }

func ownerOf(addr netip.Addr) netip.Prefix { return ipaddr.Mask(addr, wide.Bits4, wide.Bits6) }

// Add notes that an address has made a connection to this node.
func (a *Addresses) Add(addr netip.Addr) {
	if a == nil {
		return
	}
	owner := ownerOf(addr)
	if a.recent.Add(owner) && a.Shared != nil {
		a.Shared(owner.Addr())
	}
}

// Learn notes a proof that another node has seen.
func (a *Addresses) Learn(addr netip.Addr) { a.recent.Add(ownerOf(addr)) }

// Has reports whether an address is proven.
func (a *Addresses) Has(addr netip.Addr) bool { return a != nil && a.recent.Has(ownerOf(addr)) }

// Limiter limits the replies to datagrams. A nil Limiter allows everything.
type Limiter struct {
	addresses        *Addresses
	proven, unproven *ratelimit.Limiter
}

// NewLimiter applies the policy to the sources that are not among the addresses.
func NewLimiter(addresses *Addresses, unproven ratelimit.Policy) *Limiter {
	return &Limiter{addresses, ratelimit.New(wide), ratelimit.New(unproven)}
}

// Allow reports whether the source may have a reply now, and if so counts it.
func (l *Limiter) Allow(source netip.Addr) bool {
	switch {
	case l == nil:
		return true
	case l.addresses.Has(source):
		return l.proven.Allow(source)
	}
	return l.unproven.Allow(source)
}

// Refused counts the replies that were not allowed.
func (l *Limiter) Refused() int64 {
	if l == nil {
		return 0
	}
	return l.proven.Refused() + l.unproven.Refused()
}
