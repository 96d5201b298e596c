package share

import (
	"net/netip"
	"testing"

	"dyetrace/internal/expect"
)

func source(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

func fill(b *Budget, from netip.Addr) (taken int64) {
	for b.Take(from, 1) {
		taken++
	}
	return taken
}

func TestGreedyAddressesLeaveSome(t *testing.T) {
	b := New(640, Quarter)
	var shares []int64
	for n := range 8 {
		shares = append(shares, fill(b, source(n)))
	}
	expect.Equal(t, "shares", shares, []int64{160, 120, 90, 67, 50, 38, 28, 21})
	for n, share := range shares {
		b.Return(source(n), share)
	}
	expect.Equal(t, "addresses remembered", len(b.bySource), 0)
	expect.Equal(t, "a share afterwards", fill(b, netip.MustParseAddr("2001:db8::1")), 160)
	expect.Equal(t, "in the same /64", fill(b, netip.MustParseAddr("2001:db8::2")), 0)
}

func TestAFirstTakeNeedsOnlyToFit(t *testing.T) {
	b := New(640, Quarter)
	expect.Equal(t, "most of the room", b.Take(source(1), 600), true)
	expect.Equal(t, "more than is left", b.Take(source(2), 41), false)
	expect.Equal(t, "all that is left", b.Take(source(2), 40), true)
}

func TestOneAddressMayBeGivenTheWhole(t *testing.T) {
	expect.Equal(t, "taken", fill(New(640, Whole), source(1)), 640)
}
