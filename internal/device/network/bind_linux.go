package network

import (
	"errors"
	"net"
	"syscall"
)

// Bind makes a dialer send by one link. It needs no privilege from Linux 5.7 on.
func Bind(dialer *net.Dialer, link, _ string) error {
	dialer.Control = func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = syscall.BindToDevice(int(fd), link) })
		return errors.Join(controlErr, err)
	}
	return nil
}
