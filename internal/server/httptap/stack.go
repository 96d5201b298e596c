package httptap

import "runtime"

// growStack gives a new goroutine the stack that a handshake or a handler needs, in one step. Go would double it
// several times on the way, and each time adjust every frame of a deep call chain.
//
//go:noinline
func growStack() {
	var frame [12 << 10]byte
	runtime.KeepAlive(&frame)
}
