package admission

import (
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/server/limits/share"
)

func admitted(d *Door, source string, tries int) (count int) {
	for range tries {
		if d.Admit(netip.MustParseAddr(source)) {
			count++
		}
	}
	return count
}

func TestOnlyAStrainedServerTurnsNewcomersAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		strained := false
		d := New(share.New(20, share.Half), func() bool { return strained })
		expect.Equal(t, "without strain", admitted(d, "192.0.2.1", 100), 100)

		strained = true
		time.Sleep(measureEvery)
		expect.Equal(t, "more of that crowd", admitted(d, "192.0.2.1", 100), 0)
		expect.Equal(t, "a bystander", admitted(d, "192.0.2.2", 1), 1)
		time.Sleep(Window + time.Second)
		expect.Equal(t, "the crowd, once the first visits are over", admitted(d, "192.0.2.1", 100), 10)
		expect.Equal(t, "refusals", d.Refused(), 190)
	})
}

func TestProcessorsAreBehind(t *testing.T) {
	expect.Equal(t, "at rest", ProcessorsAreBehind(), false)
	var stop atomic.Bool
	var working sync.WaitGroup
	for range 2 * backlogPerProcessor * runtime.GOMAXPROCS(0) {
		working.Go(func() {
			for !stop.Load() {
				runtime.Gosched()
			}
		})
	}
	expect.Eventually(t, "a long queue shows", ProcessorsAreBehind)
	stop.Store(true)
	working.Wait()
}
