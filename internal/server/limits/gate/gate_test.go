package gate

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
)

func TestTheLongestIdleMakesWay(t *testing.T) {
	g := New(Caps{All: 3, Each: 2})
	var evicted []string
	enter := func(source string) *Pass {
		return g.Enter(netip.MustParseAddr(source), func() { evicted = append(evicted, source) })
	}
	other, first, second := enter("192.0.2.1"), enter("2001:db8::1"), enter("2001:db8::2")
	expect.Equal(t, "admitted while all are in use", enter("192.0.2.2") != nil, false)
	other.Release()
	expect.Equal(t, "admitted past the cap of its /64", enter("2001:db8::3") != nil, false)
	first.Release()
	second.Release()
	first.Use()
	first.Release()
	third, fourth := enter("2001:db8::3"), enter("192.0.2.2")
	expect.Equal(t, "evicted", evicted, []string{"2001:db8::2", "192.0.2.1"})
	expect.Equal(t, "open and shed", []int{g.Open(), int(g.Shed())}, []int{3, 4})
	for _, p := range []*Pass{other, first, second, third, fourth, fourth} {
		p.Leave()
	}
	expect.Equal(t, "what is left", []int{g.Open(), len(g.sources), g.all.idle.Len()}, []int{0, 0, 0})
}

func TestHeavyConnectionsAreFew(t *testing.T) {
	g := New(Caps{All: 10, Heavy: 1})
	var evicted []string
	sends := func(name string, inUse bool, bytes int) *Pass {
		p := g.Enter(netip.Addr{}, func() { evicted = append(evicted, name) })
		if !inUse {
			p.Release()
		}
		p.Received(bytes / 2)
		p.Received(bytes / 2)
		return p
	}
	sends("light", false, Light)
	sends("a body", true, 9*Light)
	sends("headers that became a request", false, 2*Light).Use()
	sends("stalled", false, 2*Light)
	expect.Equal(t, "evicted within the cap", evicted, nil)
	sends("the next", false, 2*Light)
	expect.Equal(t, "evicted", evicted, []string{"stalled"})

	evicted = nil
	answered := sends("answered", true, 0)
	answered.Use()
	answered.Release()
	answered.Release()
	g.EvictUnused()
	expect.Equal(t, "never used", evicted, []string{"light", "the next"})
}

func TestOnlyAnUnansweredClientIsALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Caps{All: 1})
		var lost []string
		g.Lost = func(source netip.Addr) { lost = append(lost, source.String()) }
		enter := func(source string) *Pass { return g.Enter(netip.MustParseAddr(source), func() {}) }

		answered := enter("192.0.2.1")
		answered.Use()
		answered.Release()
		answered.Release()
		enter("192.0.2.2").Release()
		time.Sleep(patience)
		enter("192.0.2.3").Release()
		expect.Equal(t, "after closing one that was answered, and one that was opened ahead of need", lost, nil)
		enter("192.0.2.4")
		enter("192.0.2.5")
		expect.Equal(t, "after closing a new one, and refusing another", lost, []string{"192.0.2.3", "192.0.2.5"})
	})
}

func TestASpentConnectionGoesBeforeOneThatAVisitNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Caps{All: 4})
		var evicted []string
		open := func(name string, requests int) {
			p := g.Enter(netip.Addr{}, func() { evicted = append(evicted, name) })
			p.Release()
			for range requests {
				p.Use()
				p.Release()
			}
		}
		open("forgotten", 5)
		time.Sleep(patience)
		open("a page", 3)
		open("a handshake", 0)
		open("a probe", 1)
		time.Sleep(spentAfter)
		for range 3 {
			open("a newcomer", 1)
		}
		expect.Equal(t, "evicted", evicted, []string{"forgotten", "a probe", "a page"})
	})
}

func TestOldIdleConnectionsAreNoCrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Caps{All: 10})
		open := func(count int) {
			for range count {
				g.Enter(netip.Addr{}, func() {}).Release()
			}
		}
		open(10)
		expect.Equal(t, "with ten new ones", g.IsCrowded(time.Second), true)
		time.Sleep(time.Minute)
		open(5)
		expect.Equal(t, "with five new ones and five old", g.IsCrowded(time.Second), false)
		open(1)
		expect.Equal(t, "with six new ones", g.IsCrowded(time.Second), true)
	})
}
