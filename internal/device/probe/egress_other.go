//go:build !linux

package probe

import "syscall"

// These systems do not tell a program which link its packet left by, so the routes have to.

func askForEgress(syscall.RawConn, bool) error { return nil }

func egressOf(syscall.RawConn) int { return 0 }
