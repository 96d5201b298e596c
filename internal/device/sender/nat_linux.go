package sender

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// sourceBeforeNAT asks the firewall's table of connections where a packet came from. If that does not know, the packet's own word stands.
func sourceBeforeNAT(p Packet) netip.AddrPort {
	if p.Source.Port() == 0 {
		return p.Source
	}
	family, sourceField, destinationField := uint8(unix.AF_INET6), uint16(nl.CTA_IP_V6_SRC), uint16(nl.CTA_IP_V6_DST)
	if p.Source.Addr().Is4() {
		family, sourceField, destinationField = unix.AF_INET, nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	// The table knows the translated addresses as those of the expected answer.
	question := netlink.NewAttributeEncoder()
	question.ByteOrder = binary.BigEndian
	question.Nested(nl.CTA_TUPLE_REPLY, func(tuple *netlink.AttributeEncoder) error {
		tuple.Nested(nl.CTA_TUPLE_IP, func(addresses *netlink.AttributeEncoder) error {
			addresses.Bytes(sourceField, p.Destination.Addr().AsSlice())
			addresses.Bytes(destinationField, p.Source.Addr().AsSlice())
			return nil
		})
		tuple.Nested(nl.CTA_TUPLE_PROTO, func(ports *netlink.AttributeEncoder) error {
			ports.Uint8(nl.CTA_PROTO_NUM, p.Protocol)
			ports.Uint16(nl.CTA_PROTO_SRC_PORT, p.Destination.Port())
			ports.Uint16(nl.CTA_PROTO_DST_PORT, p.Source.Port())
			return nil
		})
		return nil
	})
	encoded, _ := question.Encode()
	header := []byte{family, unix.NFNETLINK_V0, 0, 0}
	// The kernel marks its answer as one of several, and sends no last one. Only the acknowledgement ends the wait.
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_ACK)
	request.AddRawData(append(header, encoded...))
	answers, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil || len(answers) == 0 || len(answers[0]) < len(header) {
		return p.Source
	}
	// If someone outside began the connection, the packet belongs to the answering side.
	entry := answers[0][len(header):]
	for _, direction := range []uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_REPLY} {
		addr, _ := netip.AddrFromSlice(attributeAt(entry, direction, nl.CTA_TUPLE_IP, sourceField))
		port := attributeAt(entry, direction, nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_SRC_PORT)
		if addr.IsValid() && len(port) == 2 && addr != p.Destination.Addr() {
			return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port))
		}
	}
	return p.Source
}

// attributeAt follows a path through nested attributes. It returns nil if there is no such path.
func attributeAt(data []byte, path ...uint16) []byte {
	if len(path) == 0 {
		return data
	}
	attributes, err := netlink.NewAttributeDecoder(data)
	for err == nil && attributes.Next() {
		if attributes.Type() == path[0] {
			return attributeAt(attributes.Bytes(), path[1:]...)
		}
	}
	return nil
}
