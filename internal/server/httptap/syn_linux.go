package httptap

import (
	"errors"
	"math"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/savedsyn"
)

// ListenConfig opens listeners on which the kernel keeps each connection's SYN.
// That takes no privilege.
func ListenConfig() net.ListenConfig {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		savedsyn.Keep(raw)
		return nil
	}}
	config.SetMultipathTCP(false) // MPTCP sockets refuse the option
	return config
}

// savedSYN returns the IP and TCP headers of the SYN, which can be read once, or
// else the reason for having none.
func savedSYN(socket net.Conn) ([]byte, evidence.Availability) {
	headers, err := savedsyn.Read(socket)
	switch {
	case errors.Is(err, savedsyn.ErrTooLarge):
		return nil, evidence.Missing(evidence.NotCaptured, "The SYN's headers were larger than the 512 bytes that the server reads.")
	case errors.Is(err, savedsyn.ErrNotKept):
		return nil, evidence.Missing(evidence.NotCaptured, "The server's kernel did not keep this SYN, which happens under SYN cookies.")
	case err != nil:
		return nil, evidence.Missing(evidence.Unsupported, "The server's kernel does not hand over SYN packets: "+err.Error()+".")
	}
	return headers, evidence.Availability{}
}

// leastRoundTrip returns the shortest that the kernel has measured, or 0.
func leastRoundTrip(socket net.Conn) (least time.Duration) {
	control(socket, func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Min_rtt != math.MaxUint32 {
			least = time.Duration(info.Min_rtt) * time.Microsecond
		}
	})
	return least
}

// control runs use on the socket's descriptor, if it is still open.
func control(socket net.Conn, use func(fd uintptr)) {
	if c, ok := socket.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(use)
		}
	}
}
