package prober

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// sendBuffer holds seconds of probes that wait for a neighbour's address.
const sendBuffer = 8 << 20

// linuxStack makes its own system calls, so that nothing stands between the pulse and the kernel.
type linuxStack struct{}

func nativeStack() stack { return linuxStack{} }

func (linuxStack) open(ipv4 bool, device string, port uint16) (socket, error) {
	return openSocket(ipv4, unix.SOCK_DGRAM, 0, device, port)
}

func (linuxStack) openPing(ipv4 bool) (socket, error) {
	protocol := unix.IPPROTO_ICMPV6
	if ipv4 {
		protocol = unix.IPPROTO_ICMP
	}
	return openSocket(ipv4, unix.SOCK_RAW, protocol, "", 0)
}

type descriptor int

func openSocket(ipv4 bool, kind, protocol int, device string, port uint16) (descriptor, error) {
	family := unix.AF_INET6
	anywhere := netip.IPv6Unspecified()
	if ipv4 {
		family = unix.AF_INET
		anywhere = netip.IPv4Unspecified()
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, fmt.Errorf("open a socket: %w", err)
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, sendBuffer) // The log shows if it was needed.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1)           // This fails harmlessly on an IPv4 socket.
	if device != "" {
		err = unix.BindToDevice(fd, device)
	}
	if err == nil && port != 0 {
		err = unix.Bind(fd, sockaddr(netip.AddrPortFrom(anywhere, port)))
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("bind a socket: %w", err), unix.Close(fd))
	}
	return descriptor(fd), nil
}

func sockaddr(to netip.AddrPort) unix.Sockaddr {
	if to.Addr().Is4() {
		return &unix.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}
	}
	return &unix.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()}
}

func (s descriptor) hold(to netip.AddrPort) error { return unix.Connect(int(s), sockaddr(to)) }

func (s descriptor) send(payload []byte, to netip.AddrPort) error {
	return unix.Sendto(int(s), payload, 0, sockaddr(to))
}

func (linuxStack) sendSYN(to netip.AddrPort, device string, from uint16) error {
	s, err := openSocket(to.Addr().Is4(), unix.SOCK_STREAM, 0, device, from)
	if err != nil {
		return unix.ENOBUFS // It never reached the firewall.
	}
	_ = unix.SetsockoptLinger(int(s), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	err = unix.Connect(int(s), sockaddr(to))
	_ = unix.Close(int(s))
	return err
}
