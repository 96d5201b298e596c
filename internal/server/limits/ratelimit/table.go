package ratelimit

import (
	"hash/maphash"
	"sync"
	"time"
)

const (
	sets        = 1 << 12
	slotsPerSet = 8
)

// table keeps one deadline for each key, in constant memory. No two keys share an entry. When a set is full, the
// entry with the nearest deadline makes way, so a flood of new keys pushes out the entries that matter least.
type table struct {
	seed  maphash.Seed
	start time.Time

	mu    sync.Mutex // guards slots
	slots [sets][slotsPerSet]slot
}

type slot struct {
	hash     uint64
	deadline time.Duration // after start
}

func newTable() *table { return &table{seed: maphash.MakeSeed(), start: time.Now()} }

// update passes change the time that is left until a key's deadline, which is 0 for an unknown key. If change returns
// a longer time, the deadline moves.
func update[K comparable](t *table, key K, change func(left time.Duration) time.Duration) {
	hash := maphash.Comparable(t.seed, key)
	now := time.Since(t.start)
	t.mu.Lock()
	defer t.mu.Unlock()
	place := t.find(hash)
	var left time.Duration
	if place.hash == hash {
		left = max(place.deadline-now, 0)
	}
	wanted := change(left)
	if wanted > left {
		*place = slot{hash, now + wanted}
	}
}

// find returns the slot that holds a hash, or else the slot that it would take.
func (t *table) find(hash uint64) *slot {
	set := &t.slots[hash%sets]
	nearest := &set[0]
	for i := range set {
		if set[i].hash == hash {
			return &set[i]
		}
		if set[i].deadline < nearest.deadline {
			nearest = &set[i]
		}
	}
	return nearest
}
