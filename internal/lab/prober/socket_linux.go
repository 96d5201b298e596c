package prober

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"dyetrace/internal/lab/bundle"
)

// sendBuffer holds seconds of probes that wait for a neighbour's address.
const sendBuffer = 8 << 20

// socket never blocks. Unless it is connected, each packet is routed afresh and takes its source from there.
type socket int

// openSocket binds to a device and a port where those are given.
func openSocket(ipv4 bool, kind, protocol int, device string, port uint16) (socket, error) {
	family, anywhere := unix.AF_INET6, netip.IPv6Unspecified()
	if ipv4 {
		family, anywhere = unix.AF_INET, netip.IPv4Unspecified()
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, fmt.Errorf("open a socket: %w", err)
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, sendBuffer) // the log shows if it was needed
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1)           // where that applies
	if device != "" {
		err = unix.BindToDevice(fd, device)
	}
	if err == nil && port != 0 {
		err = unix.Bind(fd, sockaddr(netip.AddrPortFrom(anywhere, port)))
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("bind a socket: %w", err), unix.Close(fd))
	}
	return socket(fd), nil
}

func sockaddr(to netip.AddrPort) unix.Sockaddr {
	if to.Addr().Is4() {
		return &unix.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}
	}
	return &unix.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()}
}

func (s socket) send(payload []byte, to netip.AddrPort) error {
	return unix.Sendto(int(s), payload, 0, sockaddr(to))
}

// knock sends one SYN, and gives the connection up.
func knock(to netip.AddrPort, device string, from uint16) error {
	s, err := openSocket(to.Addr().Is4(), unix.SOCK_STREAM, 0, device, from)
	if err != nil {
		return unix.ENOBUFS // it never reached the firewall
	}
	_ = unix.SetsockoptLinger(int(s), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	err = unix.Connect(int(s), sockaddr(to))
	_ = unix.Close(int(s))
	return err
}

func resultOf(err error) string {
	switch {
	case err == nil, errors.Is(err, unix.EINPROGRESS):
		return bundle.Sent
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENOBUFS), errors.Is(err, unix.ENOMEM):
		return bundle.Busy
	}
	return err.Error()
}
