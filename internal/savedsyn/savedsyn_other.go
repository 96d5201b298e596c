//go:build !linux

package savedsyn

import (
	"errors"
	"net"
	"syscall"
)

// Keep does nothing on this system.
func Keep(syscall.RawConn) {}

// Read always fails on this system.
func Read(net.Conn) ([]byte, error) { return nil, errors.ErrUnsupported }
