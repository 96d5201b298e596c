// Package datagram runs the read loop of a UDP request and reply service.
package datagram

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/logging"
)

// MaxSize bounds a request. The rest of a longer datagram is lost.
const MaxSize = 2048

// errorPause keeps a socket that fails every read from taking a core.
const errorPause = time.Millisecond

// receiveBuffer holds a crowd's burst while the loop is busy. Linux's default holds only some 250 datagrams.
const receiveBuffer = 4 << 20

// Handler answers one datagram, whose bytes are valid only until it returns. It
// may call reply later, from any goroutine.
type Handler func(request []byte, source netip.AddrPort, reply func([]byte))

// Serve calls handle for each datagram until the socket, which is of one family,
// is closed. A reply leaves from the address that was asked: on a host with several,
// a NAT would drop any other.
func Serve(socket *net.UDPConn, handle Handler, log *slog.Logger) error {
	_ = socket.SetReadBuffer(receiveBuffer) // the system may grant less
	control, replyControl := askForDestination(socket)
	buffer := make([]byte, MaxSize)
	for {
		n, controlLen, _, source, err := socket.ReadMsgUDPAddrPort(buffer, control)
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil { // Windows reports oversized datagrams and ICMP errors here
			time.Sleep(errorPause)
			continue
		}
		from := replyControl(control[:controlLen])
		func() {
			defer Recover(log)
			handle(buffer[:n], netip.AddrPortFrom(ipaddr.Normal(source.Addr()), source.Port()), func(reply []byte) {
				_, _, _ = socket.WriteMsgUDPAddrPort(reply, from, source) // the client asks again
			})
		}()
	}
}

// Recover is deferred, so that a panic costs one message and not the process.
func Recover(log *slog.Logger) {
	if cause := recover(); cause != nil {
		log.Error("dropped a message after a panic", logging.PanicKey, cause, "stack", string(debug.Stack()))
	}
}

// askForDestination returns a buffer for control messages, and a way to turn a
// request's into its reply's. Where the system has none, it chooses the source.
func askForDestination(socket *net.UDPConn) (buffer []byte, forReply func([]byte) []byte) {
	local := socket.LocalAddr().(*net.UDPAddr).IP
	switch {
	case !local.IsUnspecified():
	case local.To4() != nil && ipv4.NewPacketConn(socket).SetControlMessage(ipv4.FlagDst, true) == nil:
		return ipv4.NewControlMessage(ipv4.FlagDst), func(control []byte) []byte {
			var received ipv4.ControlMessage
			_ = received.Parse(control)
			return (&ipv4.ControlMessage{Src: received.Dst}).Marshal()
		}
	case local.To4() == nil && ipv6.NewPacketConn(socket).SetControlMessage(ipv6.FlagDst, true) == nil:
		return ipv6.NewControlMessage(ipv6.FlagDst), func(control []byte) []byte {
			var received ipv6.ControlMessage
			_ = received.Parse(control)
			return (&ipv6.ControlMessage{Src: received.Dst}).Marshal()
		}
	}
	return nil, func([]byte) []byte { return nil }
}
