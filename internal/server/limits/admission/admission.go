// Package admission decides whether a new visit may begin. A visit opens a dozen connections after its first request,
// so a strained server that took every newcomer would finish nobody's tests.
//
// Strain alone turns nobody away, since a flood of connections can cause it. Nor do many new visits, since starting
// one is cheap. Only both at once do.
package admission

import (
	"net/netip"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"dyetrace/internal/server/limits/share"
)

const (
	// Window is how long a visit counts as under way. By then it has made nearly all of its connections.
	Window = 5 * time.Second
	// measureEvery keeps a flood of requests from making the server measure its strain for each.
	measureEvery = 20 * time.Millisecond
	// backlogPerProcessor is how many goroutines may wait for each processor. If each has a handshake to do, the last
	// waits for about a tenth of a second.
	backlogPerProcessor = 256
)

// Door admits visits. It is safe for concurrent use, and a nil Door admits all.
type Door struct {
	places   *share.Budget
	strained func() bool
	refused  atomic.Int64

	mu          sync.Mutex // guards the fields below
	measured    time.Time
	wasStrained bool
}

// New returns a door that admits only as many visits in each Window as there are places, while the server is strained.
func New(places *share.Budget, strained func() bool) *Door {
	return &Door{places: places, strained: strained}
}

// Admit reports whether a visit from the source may begin.
func (d *Door) Admit(source netip.Addr) bool {
	if d == nil {
		return true
	}
	if d.places.Take(source, 1) {
		time.AfterFunc(Window, func() { d.places.Return(source, 1) })
		return true
	}
	if d.isStrained() {
		d.refused.Add(1)
		return false
	}
	return true
}

func (d *Door) isStrained() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) >= measureEvery {
		d.wasStrained = d.strained()
		d.measured = time.Now()
	}
	return d.wasStrained
}

// Refused counts the visits that were not admitted.
func (d *Door) Refused() int64 { return d.refused.Load() }

// ProcessorsAreBehind reports whether a long queue of goroutines is waiting to run.
func ProcessorsAreBehind() bool {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(runnable)
	return runnable[0].Value.Uint64() > uint64(backlogPerProcessor*runtime.GOMAXPROCS(0))
}
