// Package listen reads listen addresses and opens their sockets, one for each
// address family, all on one port.
package listen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Address is where a service listens. The zero value is off.
type Address struct {
	// Hosts holds one address, or one of each family with IPv4 first. For "localhost" and
	// for no host at all, a family that the machine lacks is left out.
	Hosts []netip.Addr
	Port  uint16 // 0 asks for any free port
	// Movable allows the next free port, for an address that nobody asked for.
	Movable bool
}

// Loopback returns a port on both loopback addresses.
func Loopback(port uint16) Address {
	return Address{Hosts: []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, Port: port}
}

// Everywhere returns a port on all addresses.
func Everywhere(port uint16) Address {
	return Address{Hosts: []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}, Port: port}
}

// Parse reads HOST:PORT, two of those with a comma between them, or "off".
func Parse(text string) (Address, error) {
	first, second, isPair := strings.Cut(text, ",")
	a, err := parseOne(first)
	if !isPair || err != nil {
		return a, err
	}
	b, err := parseOne(second)
	if err != nil {
		return b, err
	}
	if len(a.Hosts) != 1 || len(b.Hosts) != 1 || a.Hosts[0].Is4() == b.Hosts[0].Is4() || a.Port != b.Port {
		return Address{}, fmt.Errorf("%q is not an IPv4 and an IPv6 address with the same port", text)
	}
	if b.Hosts[0].Is4() {
		a, b = b, a
	}
	return Address{Hosts: []netip.Addr{a.Hosts[0], b.Hosts[0]}, Port: a.Port}, nil
}

func parseOne(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "off") {
		return Address{}, nil
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, fmt.Errorf("%q is not HOST:PORT or off", text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return Address{}, fmt.Errorf("the port in %q is not a number from 0 to 65535", text)
	}
	switch strings.ToLower(host) {
	case "", "::":
		return Everywhere(uint16(port)), nil
	case "localhost":
		return Loopback(uint16(port)), nil
	}
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return Address{}, fmt.Errorf("the host in %q is not an IP address or localhost", text)
	}
	return Address{Hosts: []netip.Addr{addr.Unmap()}, Port: uint16(port)}, nil
}

// Off reports whether the service is turned off.
func (a Address) Off() bool { return len(a.Hosts) == 0 }

// String spells the address so that Parse reads it back.
func (a Address) String() string {
	port := strconv.Itoa(int(a.Port))
	switch {
	case a.Off():
		return "off"
	case len(a.Hosts) == 1:
		return net.JoinHostPort(a.Hosts[0].String(), port)
	case slices.Equal(a.Hosts, Loopback(0).Hosts):
		return "localhost:" + port
	case slices.Equal(a.Hosts, Everywhere(0).Hosts):
		return ":" + port
	}
	return net.JoinHostPort(a.Hosts[0].String(), port) + "," + net.JoinHostPort(a.Hosts[1].String(), port)
}

// Sockets is an open Address.
type Sockets struct {
	Address // with the port that it got
	TCP     []net.Listener
	UDP     []*net.UDPConn
}

// Close closes every socket that is still open.
func (s *Sockets) Close() {
	for _, listener := range s.TCP {
		_ = listener.Close()
	}
	for _, socket := range s.UDP {
		_ = socket.Close()
	}
}

// Cause sorts the ways in which listening fails.
type Cause int

// The causes that have advice of their own.
const (
	OtherCause Cause = iota
	InUse
	Forbidden
	NoSuchAddress
)

// Error is a failure to open one socket.
type Error struct {
	Protocol string // "TCP" or "UDP"
	Address  netip.AddrPort
	Cause    Cause
	Err      error
}

func (e *Error) Error() string {
	return fmt.Sprintf("cannot listen on %s %s: %v", e.Protocol, e.Address, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// IsInUse reports whether err says that another program has the port.
func IsInUse(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Cause == InUse
}

// Protocols says which sockets a service needs.
type Protocols struct {
	TCP *net.ListenConfig // nil for none
	UDP bool
}

// maxTries bounds the search for a port that is free on every socket.
const maxTries = 64

// Open opens all of an address's sockets, or none. Its errors are of type *Error.
func Open(address Address, protocols Protocols) (*Sockets, error) {
	for try := 1; ; try++ {
		sockets := &Sockets{Address: address}
		err := sockets.open(protocols)
		if err == nil {
			return sockets, nil
		}
		sockets.Close()
		// Windows forbids the ports that Hyper-V has reserved.
		taken := err.Cause == InUse || err.Cause == Forbidden
		switch {
		case !taken || try == maxTries || address.Port != 0 && !address.Movable:
			return nil, err
		case address.Port != 0:
			address.Port++
		}
	}
}

func (s *Sockets) open(protocols Protocols) *Error {
	for _, host := range s.Hosts {
		err := s.openHost(host, protocols)
		optional := len(s.Hosts) > 1 && host.Is6() && (host.IsLoopback() || host.IsUnspecified())
		if err != nil && (err.Cause != NoSuchAddress || !optional) {
			return err
		}
	}
	return nil
}

func (s *Sockets) openHost(host netip.Addr, protocols Protocols) *Error {
	family := "6"
	if host.Is4() {
		family = "4"
	}
	fail := func(protocol string, err error) *Error {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		return &Error{protocol, netip.AddrPortFrom(host, s.Port), causeOf(err), err}
	}
	if protocols.TCP != nil {
		listener, err := protocols.TCP.Listen(context.Background(), "tcp"+family, netip.AddrPortFrom(host, s.Port).String())
		if err != nil {
			return fail("TCP", err)
		}
		s.TCP, s.Port = append(s.TCP, listener), listener.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	if protocols.UDP {
		socket, err := net.ListenUDP("udp"+family, net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, s.Port)))
		if err != nil {
			return fail("UDP", err)
		}
		s.UDP, s.Port = append(s.UDP, socket), socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	}
	return nil
}

func causeOf(err error) Cause {
	for code, cause := range causes {
		if errors.Is(err, code) {
			return cause
		}
	}
	return OtherCause
}
