package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"

	"golang.org/x/sys/unix"
)

// sendBuffer holds seconds of probes that wait for a neighbour's address.
const sendBuffer = 8 << 20

// Sender hands packets to the routes and the firewall of the calling thread's network. It needs root,
// as its sockets are raw: so it can use any protocol and source port, and takes no port from another program.
// The zero value is ready. It never blocks, and is for one goroutine.
type Sender struct {
	Origin

	sockets map[socketKind]int
	serial  uint16
}

type socketKind struct {
	ipv4                     bool
	protocol, dscp, hopLimit uint8
	user                     uint32
}

// Send returns the system's own error if a route or a rule refuses the packet.
func (s *Sender) Send(p Packet, payload []byte) error {
	socket, err := s.socketFor(p)
	if err != nil {
		return err
	}
	source, err := s.sourceFor(p)
	if err != nil {
		return err
	}
	if s.serial == 0 { // The firewall may still remember the pings of an earlier Sender.
		s.serial = uint16(rand.Uint32())
	}
	s.serial++
	packet, err := p.Encode(source, s.serial, payload)
	if err != nil {
		return err
	}
	return unix.Sendto(socket, packet, 0, socketAddress(p.Destination, 0))
}

// Prepare opens the sockets for some packets, so that a failure to open one is not taken for the firewall's refusal.
func (s *Sender) Prepare(packets []Packet) error {
	for _, p := range packets {
		_, err := s.socketFor(p)
		if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) { // A kernel without IPv6 leaks none.
			return fmt.Errorf("open a raw socket for %s: %w", p, err)
		}
	}
	return nil
}

// Close frees the sockets.
func (s *Sender) Close() (err error) {
	for _, socket := range s.sockets {
		err = errors.Join(err, unix.Close(socket))
	}
	s.sockets = nil
	return err
}

func (s *Sender) socketFor(p Packet) (int, error) {
	kind := socketKind{p.Destination.Is4(), p.Protocol, p.DSCP, p.HopLimit, p.User}
	if socket, isOpen := s.sockets[kind]; isOpen {
		return socket, nil
	}
	socket, err := s.openAs(p, unix.SOCK_RAW, int(p.Protocol))
	if err != nil {
		return 0, err
	}
	level := unix.IPPROTO_IPV6
	classOption := unix.IPV6_TCLASS
	hopOption := unix.IPV6_UNICAST_HOPS
	if kind.ipv4 {
		level = unix.IPPROTO_IP
		classOption = unix.IP_TOS
		hopOption = unix.IP_TTL
	}
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, sendBuffer) // Send tells of a full one
	err = errors.Join(
		unix.SetsockoptInt(socket, level, classOption, int(p.DSCP)<<2),
		unix.SetsockoptInt(socket, level, hopOption, int(p.HopLimit)),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, 0), // Nobody reads it.
	)
	if err != nil {
		return 0, errors.Join(err, unix.Close(socket))
	}
	if s.sockets == nil {
		s.sockets = map[socketKind]int{}
	}
	s.sockets[kind] = socket
	return socket, nil
}

// MayActAs reports whether this process can send as a user. In a user namespace it may be root and no other.
func MayActAs(user uint32) bool { return actAs(user, func() {}) }

// actAs does some work as a user, if it can. Rules go by the file system user of the thread that opened a socket.
func actAs(user uint32, work func()) (done bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, _ := unix.SetfsuidRetUid(int(user)) // The call reports no failure, but a second call tells what the first did.
	defer func() { _ = unix.Setfsuid(own) }()
	current, _ := unix.SetfsuidRetUid(int(user))
	if current != int(user) {
		return false
	}
	work()
	return true
}

// openAs opens a socket of the packet's family and user.
func (s *Sender) openAs(p Packet, kind, protocol int) (socket int, err error) {
	domain := unix.AF_INET6
	if p.Destination.Is4() {
		domain = unix.AF_INET
	}
	acted := actAs(p.User, func() {
		ownGroup, _ := unix.SetfsgidRetGid(int(cmp.Or(s.Group, p.User)))
		socket, err = unix.Socket(domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
		_ = unix.Setfsgid(ownGroup)
	})
	if !acted {
		return 0, fmt.Errorf("this process may not act as user %d", p.User)
	}
	if err != nil {
		return 0, err
	}
	if err := s.apply(socket); err != nil {
		return 0, errors.Join(err, unix.Close(socket))
	}
	return socket, nil
}

func (o Origin) apply(socket int) (err error) {
	if o.Device != "" {
		err = unix.BindToDevice(socket, o.Device)
	}
	if o.Mark != 0 {
		err = errors.Join(err, unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_MARK, int(o.Mark)))
	}
	if o.Source.Is6() {
		// An IPv6 connection goes on sending from an address that the machine has lost, and this does the same.
		err = errors.Join(err, unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_FREEBIND, 1))
	}
	if o.Source.IsValid() {
		err = errors.Join(err, unix.Bind(socket, socketAddress(o.Source, 0)))
	}
	return err
}

// sourceFor asks the routes, since a checksum covers the source address. Connecting a UDP socket sends nothing.
func (s *Sender) sourceFor(p Packet) (netip.Addr, error) {
	if s.Source.IsValid() {
		return s.Source, nil
	}
	socket, err := s.openAs(p, unix.SOCK_DGRAM, 0)
	if err != nil {
		return netip.Addr{}, err
	}
	defer func() { _ = unix.Close(socket) }()
	if err := unix.Connect(socket, socketAddress(p.Destination, UsualPort)); err != nil {
		return netip.Addr{}, err
	}
	own, err := unix.Getsockname(socket)
	switch own := own.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(own.Addr), nil
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(own.Addr), nil
	}
	return netip.Addr{}, err
}

func socketAddress(addr netip.Addr, port int) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: port}
}
