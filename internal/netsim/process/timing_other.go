//go:build !linux

package process

import "time"

// PreciseSleep is only as fine as Go's own timers here.
func PreciseSleep(duration time.Duration) { time.Sleep(duration) }

// RaisePriority does nothing here.
func RaisePriority() {}
