package ratelimit

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
)

func allowed(l *Limiter, source string) (count int) {
	for range 100 {
		if l.Allow(netip.MustParseAddr(source)) {
			count++
		}
	}
	return count
}

func TestBurstThenRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Policy{PerSecond: 2, Burst: 5, Bits4: 24, Bits6: 64})
		expect.Equal(t, "burst", allowed(l, "198.51.100.7"), 5)
		expect.Equal(t, "the same prefix", allowed(l, "::ffff:198.51.100.8"), 0)
		// Any one other prefix may share the bucket.
		if allowed(l, "203.0.113.1")+allowed(l, "2001:db8::1")+allowed(l, "2001:db8:1::1") < 5 {
			t.Error("other prefixes are limited too")
		}
		time.Sleep(time.Second)
		expect.Equal(t, "after a second", allowed(l, "198.51.100.7"), 2)
		time.Sleep(time.Hour)
		expect.Equal(t, "after a rest", allowed(l, "198.51.100.7"), 5)
	})
	expect.Equal(t, "no limiter", allowed(nil, "198.51.100.7"), 100)
}

func TestACrowdNeitherUsesNorRestoresAnAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Policy{Every: time.Minute, Burst: 5, Bits4: 32})
		crowd := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}) }
		expect.Equal(t, "a flood's victim", allowed(l, "198.51.100.7"), 5)
		for n := range 200_000 {
			l.Allow(crowd(n))
		}
		expect.Equal(t, "the victim, after many forged sources", allowed(l, "198.51.100.7"), 0)

		for n := range 5 * 100_000 {
			l.Allow(crowd(n / 5))
		}
		for n := range 100 {
			expect.Equal(t, "a bystander, beside many who have used all", allowed(l, fmt.Sprint("203.0.113.", n)), 5)
		}
	})
}
