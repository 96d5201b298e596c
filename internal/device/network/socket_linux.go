package network

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Socket is an open TCP or UDP socket.
type Socket struct {
	Protocol uint8
	// Remote has port 0 unless the socket is connected.
	Local, Remote netip.AddrPort
	// DeviceIndex is that of the link that it is bound to, or 0.
	DeviceIndex int
	// Mark is told only to root.
	User, Mark uint32

	// Inode is 0 once its program has closed it.
	Inode uint32
}

// These are struct inet_diag_req_v2 and struct inet_diag_msg of sock_diag(7).
type (
	socketID struct {
		LocalPort, RemotePort [2]byte
		Local, Remote         [16]byte
		DeviceIndex           uint32
		Cookie                [2]uint32
	}
	socketRequest struct {
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              socketID
	}
	socketAnswer struct {
		Family, State, Timer, Retransmissions       uint8
		ID                                          socketID
		Expires, ReadQueue, WriteQueue, User, Inode uint32
	}
)

const (
	allStatesButTimeWait = 0xfff &^ (1 << unix.BPF_TCP_TIME_WAIT)
	markAttribute        = 15 // INET_DIAG_MARK
)

// Sockets lists those of the calling thread's network.
func Sockets() (sockets []Socket, err error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, fmt.Errorf("list the sockets: %w", err)
	}
	defer func() { _ = conn.Close() }()
	for _, protocol := range []uint8{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			found, err := ListSockets(conn, family, protocol, 0)
			if err != nil {
				return nil, err
			}
			sockets = append(sockets, found...)
		}
	}
	return sockets, nil
}

// ListSockets asks a NETLINK_SOCK_DIAG connection for the sockets of one family and protocol. A port other than 0 narrows them down.
func ListSockets(conn *netlink.Conn, family, protocol uint8, localPort uint16) (sockets []Socket, err error) {
	question := socketRequest{Family: family, Protocol: protocol, States: allStatesButTimeWait}
	binary.BigEndian.PutUint16(question.ID.LocalPort[:], localPort)
	request, _ := binary.Append(nil, binary.NativeEndian, question)
	answers, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump},
		Data:   request,
	})
	if err != nil {
		return nil, fmt.Errorf("list the sockets: %w", err)
	}
	for _, answer := range answers {
		socket, err := decodeSocket(protocol, answer.Data)
		if err != nil {
			return nil, fmt.Errorf("read the list of sockets: %w", err)
		}
		sockets = append(sockets, socket)
	}
	return sockets, nil
}

func decodeSocket(protocol uint8, data []byte) (Socket, error) {
	var answer socketAnswer
	length, err := binary.Decode(data, binary.NativeEndian, &answer)
	if err != nil {
		return Socket{}, err
	}
	endpoint := func(addr [16]byte, port [2]byte) netip.AddrPort {
		if answer.Family == unix.AF_INET {
			return netip.AddrPortFrom(netip.AddrFrom4([4]byte(addr[:4])), binary.BigEndian.Uint16(port[:]))
		}
		return netip.AddrPortFrom(netip.AddrFrom16(addr).Unmap(), binary.BigEndian.Uint16(port[:]))
	}
	socket := Socket{
		Protocol:    protocol,
		Local:       endpoint(answer.ID.Local, answer.ID.LocalPort),
		Remote:      endpoint(answer.ID.Remote, answer.ID.RemotePort),
		DeviceIndex: int(answer.ID.DeviceIndex),
		User:        answer.User,
		Inode:       answer.Inode,
	}
	attributes, err := netlink.NewAttributeDecoder(data[length:])
	if err != nil {
		return socket, err
	}
	for attributes.Next() {
		if attributes.Type() == markAttribute {
			socket.Mark = attributes.Uint32()
		}
	}
	return socket, attributes.Err()
}
