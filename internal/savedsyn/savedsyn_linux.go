package savedsyn

import (
	"errors"
	"net"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Keep makes a listener keep the SYN of each connection from now on. Multipath TCP and some sandboxes refuse that, and Read then says so.
func Keep(listener syscall.RawConn) {
	_ = listener.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_SAVE_SYN, 1) })
}

// Read returns the IP and TCP headers of a connection's SYN. The kernel gives them only once.
func Read(connection net.Conn) ([]byte, error) {
	socket, isSocket := connection.(syscall.Conn)
	if !isSocket {
		return nil, errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var headers [512]byte
	var errno syscall.Errno
	length := uint32(len(headers))
	err = raw.Control(func(fd uintptr) {
		// The raw call, since unix.GetsockoptString cuts at the first NUL.
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.IPPROTO_TCP, unix.TCP_SAVED_SYN,
			uintptr(unsafe.Pointer(&headers[0])), uintptr(unsafe.Pointer(&length)), 0)
	})
	switch {
	case err != nil:
		return nil, err
	case errno == unix.EINVAL:
		return nil, ErrTooLarge
	case errno != 0:
		return nil, errno
	case length == 0:
		return nil, ErrNotKept
	}
	return slices.Clone(headers[:length]), nil
}
