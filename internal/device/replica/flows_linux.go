package replica

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/probe"
)

// These are bits of a tracked connection's status, from linux/netfilter/nf_conntrack_common.h.
const (
	seenReply = 1 << 1
	confirmed = 1 << 3
)

// flowSeconds outlasts any audit.
const flowSeconds = 600

// Establish tells the copy's firewall that the flows of these UDP probes have been answered. Each probe must name its source.
func (c *Copy) Establish(probes []probe.Probe) error {
	return c.inside.Do(func() error {
		conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		for _, p := range probes {
			request, err := newFlowRequest(p)
			if err == nil {
				_, err = conn.Execute(request)
			}
			if unlessExists(err) != nil {
				return fmt.Errorf("track a flow on the copy: %w", err)
			}
		}
		return nil
	})
}

func newFlowRequest(p probe.Probe) (netlink.Message, error) {
	own := netip.AddrPortFrom(p.Source, p.SourcePort)
	far := netip.AddrPortFrom(p.Destination, p.Port)
	attributes := netlink.NewAttributeEncoder()
	attributes.ByteOrder = binary.BigEndian
	attributes.Nested(nl.CTA_TUPLE_ORIG, tuple(own, far))
	attributes.Nested(nl.CTA_TUPLE_REPLY, tuple(far, own))
	attributes.Uint32(nl.CTA_STATUS, seenReply|confirmed)
	attributes.Uint32(nl.CTA_TIMEOUT, flowSeconds)
	encoded, err := attributes.Encode()
	header := []byte{unix.AF_INET6, unix.NFNETLINK_V0, 0, 0}
	if p.Destination.Is4() {
		header[0] = unix.AF_INET
	}
	return netlink.Message{
		Header: netlink.Header{
			Type:  unix.NFNL_SUBSYS_CTNETLINK<<8 | nl.IPCTNL_MSG_CT_NEW,
			Flags: netlink.Request | netlink.Acknowledge | netlink.Create | netlink.Excl,
		},
		Data: append(header, encoded...),
	}, err
}

func tuple(from, to netip.AddrPort) func(*netlink.AttributeEncoder) error {
	return func(tuple *netlink.AttributeEncoder) error {
		tuple.Nested(nl.CTA_TUPLE_IP, func(addresses *netlink.AttributeEncoder) error {
			if from.Addr().Is4() {
				addresses.Bytes(nl.CTA_IP_V4_SRC, from.Addr().AsSlice())
				addresses.Bytes(nl.CTA_IP_V4_DST, to.Addr().AsSlice())
			} else {
				addresses.Bytes(nl.CTA_IP_V6_SRC, from.Addr().AsSlice())
				addresses.Bytes(nl.CTA_IP_V6_DST, to.Addr().AsSlice())
			}
			return nil
		})
		tuple.Nested(nl.CTA_TUPLE_PROTO, func(ports *netlink.AttributeEncoder) error {
			ports.Uint8(nl.CTA_PROTO_NUM, unix.IPPROTO_UDP)
			ports.Uint16(nl.CTA_PROTO_SRC_PORT, from.Port())
			ports.Uint16(nl.CTA_PROTO_DST_PORT, to.Port())
			return nil
		})
		return nil
	}
}
