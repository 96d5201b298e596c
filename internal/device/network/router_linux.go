package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Router asks the kernel which way packets would go. That needs no root, and sends nothing.
type Router struct {
	conn  *netlink.Conn
	state *State
}

// NewRouter asks in the calling thread's network, which the state describes. Close must be called.
func NewRouter(state *State) (*Router, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, fmt.Errorf("ask for the routes: %w", err)
	}
	return &Router{conn, state}, nil
}

// Close frees the socket.
func (r *Router) Close() { _ = r.conn.Close() }

// Find returns the way that the routes choose.
func (r *Router) Find(q Question) (Way, error) {
	found, err := r.ask(q, 0)
	if err != nil || found.Link == "" {
		return Way{}, err
	}
	// A bound IPv4 socket without a route takes its destination for a neighbour. No neighbour answers, so nothing is sent.
	if q.Device != "" && q.Destination.Is4() && !found.Gateway.IsValid() && r.state.Link(q.Device).Ethernet {
		matched, err := r.ask(q, unix.RTM_F_FIB_MATCH)
		if err != nil || matched.Link == "" {
			return Way{}, err
		}
	}
	if q.Source.IsValid() {
		found.source = q.Source
	}
	return Way{found.Link, found.source}, nil
}

// Match returns the route itself.
func (r *Router) Match(q Question) Route {
	found, _ := r.ask(q, unix.RTM_F_FIB_MATCH)
	return found.Route
}

// IsRefusal reports whether an error is the system's way to say that a route or a rule stops a packet.
func IsRefusal(err error) bool {
	refusals := []error{
		unix.EPERM, unix.EACCES, unix.ENETUNREACH, unix.EHOSTUNREACH, unix.ENETDOWN, unix.ENODEV, unix.EADDRNOTAVAIL, unix.EAFNOSUPPORT,
		unix.EINVAL, // This is what a black hole gives.
	}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

type foundRoute struct {
	Route
	source netip.Addr
}

func (r *Router) ask(q Question, flags uint32) (foundRoute, error) {
	request, err := r.encode(q, flags)
	if err != nil {
		return foundRoute{}, err
	}
	answers, err := r.conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.RTM_GETROUTE, Flags: netlink.Request}, Data: request})
	lacksIPv6 := q.Destination.Is6() && errors.Is(err, unix.EOPNOTSUPP)
	if IsRefusal(err) || lacksIPv6 {
		return foundRoute{}, nil
	}
	if err != nil {
		return foundRoute{}, fmt.Errorf("ask for the route to %s: %w", q.Destination, err)
	}
	return r.decode(q, answers[0].Data)
}

func (r *Router) encode(q Question, flags uint32) ([]byte, error) {
	header := unix.RtMsg{Family: unix.AF_INET6, Dst_len: uint8(q.Destination.BitLen()), Tos: q.TOS, Flags: flags}
	if q.Destination.Is4() {
		header.Family = unix.AF_INET
	}
	attributes := netlink.NewAttributeEncoder()
	attributes.Bytes(unix.RTA_DST, q.Destination.AsSlice())
	attributes.Uint32(unix.RTA_UID, q.User)
	attributes.Uint32(unix.RTA_MARK, q.Mark)
	if q.Source.IsValid() {
		header.Src_len = uint8(q.Source.BitLen())
		attributes.Bytes(unix.RTA_SRC, q.Source.AsSlice())
	}
	if q.Device != "" {
		attributes.Uint32(unix.RTA_OIF, uint32(r.state.Link(q.Device).Index))
	}
	if q.Protocol == unix.IPPROTO_UDP || q.Protocol == unix.IPPROTO_TCP {
		attributes.Uint8(unix.RTA_IP_PROTO, q.Protocol)
		attributes.Bytes(unix.RTA_SPORT, binary.BigEndian.AppendUint16(nil, q.SourcePort))
		attributes.Bytes(unix.RTA_DPORT, binary.BigEndian.AppendUint16(nil, q.Port))
	}
	encoded, err := attributes.Encode()
	request, _ := binary.Append(nil, binary.NativeEndian, header)
	return append(request, encoded...), err
}

func (r *Router) decode(q Question, answer []byte) (found foundRoute, err error) {
	var header unix.RtMsg
	length, err := binary.Decode(answer, binary.NativeEndian, &header)
	if err != nil {
		return found, err
	}
	attributes, err := netlink.NewAttributeDecoder(answer[length:])
	if err != nil {
		return found, err
	}
	found.Destination, _ = q.Destination.Prefix(int(header.Dst_len))
	found.FromDHCP = header.Protocol == unix.RTPROT_DHCP
	for attributes.Next() {
		switch attributes.Type() {
		case unix.RTA_OIF:
			found.Link = r.state.NameOf(int(attributes.Uint32()))
		case unix.RTA_GATEWAY:
			found.Gateway, _ = netip.AddrFromSlice(attributes.Bytes())
		case unix.RTA_PREFSRC:
			found.source, _ = netip.AddrFromSlice(attributes.Bytes())
		case unix.RTA_TABLE:
			found.Table = int(attributes.Uint32())
		}
	}
	if header.Type != unix.RTN_UNICAST && header.Type != unix.RTN_LOCAL {
		found.Link = ""
	}
	return found, attributes.Err()
}
