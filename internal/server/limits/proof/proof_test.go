package proof

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/server/limits/ratelimit"
)

var visitor, neighbour = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

func allowed(l *Limiter, source netip.Addr) (count int) {
	for range 2 * wide.Burst {
		if l.Allow(source) {
			count++
		}
	}
	return count
}

func TestAProvenAddressHasAnAllowanceOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		addresses := NewAddresses()
		l := NewLimiter(addresses, ratelimit.Policy{PerSecond: 1, Burst: 10, Bits4: 24})
		expect.Equal(t, "a flood from the network", allowed(l, neighbour), 10)
		expect.Equal(t, "before the proof", allowed(l, visitor), 0)
		addresses.Add(visitor)
		expect.Equal(t, "after it", allowed(l, visitor), wide.Burst)
		expect.Equal(t, "the neighbour gains nothing", allowed(l, neighbour), 0)
		time.Sleep(2 * lasts)
		expect.Equal(t, "once the proof is old", allowed(l, visitor), 10)
	})
}

func TestOtherNodesHearOfAProofBeforeTheirCopyEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		here, there := NewAddresses(), NewAddresses()
		told := 0
		here.Shared = func(addr netip.Addr) {
			told++
			there.Learn(addr)
		}
		for range 300 {
			here.Add(visitor)
			time.Sleep(time.Second)
			expect.Equal(t, "known to the other node", there.Has(visitor), true)
		}
		expect.Equal(t, "times told in five minutes", told, 10)
	})
}
