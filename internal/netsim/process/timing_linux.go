package process

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// PreciseSleep is finer than Go's own timers.
func PreciseSleep(duration time.Duration) {
	wait := unix.NsecToTimespec(int64(duration))
	_ = unix.Nanosleep(&wait, nil)
}

// RaisePriority puts every thread ahead of ordinary processes, if the user may do that.
// Without that, a busy machine stalls a stream of probes for tens of milliseconds.
// Go's threads spin while they wait for each other, so all must have the one priority, and take turns.
func RaisePriority() {
	done := map[string]bool{}
	for {
		threads, _ := os.ReadDir("/proc/self/task")
		before := len(done)
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_RR, Priority: 1}, 0)
			done[thread.Name()] = true
		}
		if len(done) == before { // No thread was started meanwhile, and later ones inherit the priority.
			return
		}
	}
}
