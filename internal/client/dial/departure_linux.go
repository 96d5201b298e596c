package dial

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/network"
)

// linkToward asks the routing table. The source address would mislead: Linux sends
// into a tunnel that has no IPv6 address from the address of another interface.
func linkToward(target, _ netip.Addr, boundTo string) Departure {
	routes, err := netlink.RouteGetWithOptions(target.AsSlice(), &netlink.RouteGetOptions{Oif: boundTo})
	if err != nil || len(routes) == 0 {
		return Departure{}
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return Departure{}
	}
	attributes := link.Attrs()
	// Some VPN apps block IPv6 by routing it into a dummy interface, which discards everything.
	if link.Type() == "dummy" || attributes.Flags&net.FlagLoopback != 0 {
		return Departure{Refused: true}
	}
	return Departure{Link: attributes.Name, Tunnel: isTunnel(attributes.HardwareAddr)}
}

// pastFirstRetry is a little more than the second after which Linux repeats a SYN.
const pastFirstRetry = 1300 * time.Millisecond

// sendsTCP reports whether a connection's SYN gets past this machine's firewall. A dropped one gives
// no error. But Linux counts a repeated SYN as being in flight only if it really went out.
func (r Route) sendsTCP(ctx context.Context, target netip.AddrPort) bool {
	dialer := new(net.Dialer)
	if r.Interface != "" && network.Bind(dialer, r.Interface, "tcp") != nil {
		return false
	}
	bindSocket := dialer.Control
	inFlight := make(chan bool, 1)
	dialer.Control = func(kind, address string, socket syscall.RawConn) error {
		time.AfterFunc(pastFirstRetry, func() {
			_ = socket.Control(func(fd uintptr) { // it is not called once the attempt has ended
				info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
				inFlight <- err == nil && info.Retrans > 0
			})
		})
		if bindSocket != nil {
			return bindSocket(kind, address, socket)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pastFirstRetry+200*time.Millisecond)
	defer cancel()
	conn, err := dialer.DialContext(ctx, "tcp", target.String())
	if err == nil {
		_ = conn.Close()
		return true
	}
	return len(inFlight) > 0 && <-inFlight
}
