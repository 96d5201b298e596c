package firewall

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"sort"

	"go4.org/netipx"
)

// number is the value of a packet's field. It is wide enough for an IPv6 address.
type number struct{ high, low uint64 }

var largest = number{math.MaxUint64, math.MaxUint64}

func small(value uint64) number { return number{low: value} }

func addressNumber(addr netip.Addr) number {
	bytes := addr.AsSlice()
	if addr.Is4() {
		return small(uint64(binary.BigEndian.Uint32(bytes)))
	}
	return number{binary.BigEndian.Uint64(bytes), binary.BigEndian.Uint64(bytes[8:])}
}

func (n number) address(family int) netip.Addr {
	bytes := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, n.high), n.low)
	if family == 4 {
		bytes = bytes[12:]
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

func (n number) compare(other number) int {
	return cmp.Or(cmp.Compare(n.high, other.high), cmp.Compare(n.low, other.low))
}

func (n number) less(other number) bool {
	return n.high < other.high || n.high == other.high && n.low < other.low
}

func (n number) next() number {
	if n.low == math.MaxUint64 {
		return number{high: n.high + 1}
	}
	return number{n.high, n.low + 1}
}

func (n number) previous() number {
	if n.low == 0 {
		return number{n.high - 1, math.MaxUint64}
	}
	return number{n.high, n.low - 1}
}

// span includes both of its ends.
type span struct{ first, last number }

// values is a set of numbers. Its spans are in order, and do not overlap. It is never changed in place.
type values []span

var anyValue = values{{last: largest}}

func between(first, last uint64) values { return values{{small(first), small(last)}} }

func oneOf(members ...uint64) values {
	var spans []span
	for _, member := range members {
		spans = append(spans, span{small(member), small(member)})
	}
	return union(spans)
}

func prefixSpan(prefix netip.Prefix) span {
	return span{addressNumber(prefix.Masked().Addr()), addressNumber(netipx.PrefixLastIP(prefix))}
}

// union leaves neighbours apart, so that each member of a set keeps a span of its own, and gets a probe.
func union(spans []span) values {
	sorted := slices.SortedFunc(slices.Values(spans), func(a, b span) int { return a.first.compare(b.first) })
	var joined values
	for _, s := range sorted {
		last := len(joined) - 1
		switch {
		case s.last.less(s.first):
		case last < 0 || joined[last].last.less(s.first):
			joined = append(joined, s)
		case joined[last].last.less(s.last):
			joined[last].last = s.last
		}
	}
	return joined
}

// from returns the spans that end at n or later.
func (v values) from(n number) values {
	index, _ := slices.BinarySearchFunc(v, n, func(s span, n number) int { return s.last.compare(n) })
	return v[index:]
}

// touching returns the spans that have a number in common with another span.
func (v values) touching(other span) values {
	rest := v.from(other.first)
	return rest[:sort.Search(len(rest), func(i int) bool { return other.last.less(rest[i].first) })]
}

func (v values) has(n number) bool {
	rest := v.from(n)
	return len(rest) > 0 && !n.less(rest[0].first)
}

func (v values) intersect(other values) (common values) {
	if len(v) > len(other) {
		v, other = other, v
	}
	// The result is measured first, since a list may have thousands of spans and be cut thousands of times.
	count := 0
	for _, mine := range v {
		count += len(other.touching(mine))
	}
	common = slices.Grow(common, count)
	for _, mine := range v {
		start := len(common)
		common = append(common, other.touching(mine)...)
		if len(common) == start {
			continue
		}
		if common[start].first.less(mine.first) {
			common[start].first = mine.first
		}
		if mine.last.less(common[len(common)-1].last) {
			common[len(common)-1].last = mine.last
		}
	}
	return common
}

func (v values) overlaps(other values) bool {
	// Most comparisons are of one span with another, and there are millions of them.
	if len(v) == 1 && len(other) == 1 {
		return !v[0].last.less(other[0].first) && !other[0].last.less(v[0].first)
	}
	if len(v) > len(other) {
		return other.overlaps(v)
	}
	if len(v) > len(other) {
		v, other = other, v
	}
	return slices.ContainsFunc(v, func(mine span) bool {
		rest := other.from(mine.first)
		return len(rest) > 0 && !mine.last.less(rest[0].first)
	})
}

func (v values) complement() (rest values) {
	var start number
	for _, s := range v {
		if start.less(s.first) {
			rest = append(rest, span{start, s.first.previous()})
		}
		if s.last == largest {
			return rest
		}
		start = s.last.next()
	}
	return append(rest, span{start, largest})
}
