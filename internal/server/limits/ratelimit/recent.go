package ratelimit

import "time"

// Recent remembers keys for a short time, in constant memory. If too many come at once, it forgets the oldest early.
type Recent[K comparable] struct {
	keep  time.Duration
	table *table
}

// NewRecent returns a set that keeps each key for at least the given time after it was added, and at most twice that.
func NewRecent[K comparable](keep time.Duration) *Recent[K] { return &Recent[K]{keep, newTable()} }

// Add reports whether the key was new, or old enough to need renewing.
func (r *Recent[K]) Add(key K) (renewed bool) {
	update(r.table, key, func(left time.Duration) time.Duration {
		renewed = left < r.keep
		if renewed {
			return 2 * r.keep
		}
		return left
	})
	return renewed
}

// Has reports whether the key was added recently.
func (r *Recent[K]) Has(key K) (found bool) {
	update(r.table, key, func(left time.Duration) time.Duration {
		found = left > 0
		return left
	})
	return found
}
