// Package ratelimit limits how often each source network is served, in constant memory.
//
// Each network has an allowance of its own, so no crowd can use up a bystander's. When the table is full, the network
// that has used least is forgotten. Forged sources therefore cannot wipe out the count that protects a flood's victim.
package ratelimit

import (
	"net/netip"
	"sync/atomic"
	"time"

	"dyetrace/internal/ipaddr"
)

// Policy is a sustained rate with a burst, for each prefix of the given lengths.
type Policy struct {
	PerSecond, Burst int
	Every            time.Duration // in place of PerSecond, for slower rates
	Bits4, Bits6     int
}

// Limiter applies one Policy. A nil Limiter allows everything.
type Limiter struct {
	// Shared, if set before use, counts what all nodes serve and returns the wait. It is asked
	// only about what this node would allow, which bounds its work.
	Shared func(network netip.Prefix, policy Policy) time.Duration

	policy  Policy
	refused atomic.Int64
	// table holds the time at which each allowance will be whole again.
	table *table
}

// New returns a limiter whose allowances are all whole.
func New(policy Policy) *Limiter {
	if policy.Every == 0 {
		policy.Every = time.Second / time.Duration(policy.PerSecond)
	}
	return &Limiter{policy: policy, table: newTable()}
}

// Allow reports whether the source may be served now, and if so counts it.
func (l *Limiter) Allow(source netip.Addr) bool { return l.Take(source) == 0 }

// Take counts the source and returns 0, or returns how long it has to wait.
func (l *Limiter) Take(source netip.Addr) (wait time.Duration) {
	if l == nil {
		return 0
	}
	network := ipaddr.Mask(source, l.policy.Bits4, l.policy.Bits6)
	wait = take(l, network)
	if wait == 0 && l.Shared != nil {
		wait = l.Shared(network, l.policy)
	}
	if wait > 0 {
		l.refused.Add(1)
	}
	return wait
}

// AllowToken is Allow for a limit on each token, whoever sends it. It never asks other nodes.
func (l *Limiter) AllowToken(token string) bool {
	if l == nil || take(l, token) == 0 {
		return true
	}
	l.refused.Add(1)
	return false
}

// Refused counts the times that a source had to wait.
func (l *Limiter) Refused() int64 {
	if l == nil {
		return 0
	}
	return l.refused.Load()
}

func take[K comparable](l *Limiter, key K) (wait time.Duration) {
	cost := l.policy.Every
	update(l.table, key, func(owed time.Duration) time.Duration {
		wait = max(owed+cost-cost*time.Duration(l.policy.Burst), 0)
		if wait > 0 {
			return owed
		}
		return owed + cost
	})
	return wait
}
