package replica

import (
	"net"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/probe"
)

// Forward has a container behind a link send the probes from one address, and reports where the copy passed them on.
func (c *Copy) Forward(link string, source netip.Addr, probes []probe.Probe) (results []probe.Result) {
	near, err := c.links.LinkByName(link)
	if err != nil {
		return orUntried(nil, probes, err)
	}
	err = c.outside.Do(func() error {
		socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(socket) }()
		// The far end's queue may not have started yet.
		if err := unix.SetsockoptInt(socket, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1); err != nil {
			return err
		}
		if err := stayOnOneProcessor(); err != nil {
			return err
		}
		results = c.prober.Receive(likeRealTraffic(probes), func(packet firewall.Packet, payload []byte) error {
			frame, err := frameOf(packet, payload, source, near.Attrs().HardwareAddr)
			if err != nil {
				return err
			}
			return unix.Sendto(socket, frame, 0, &unix.SockaddrLinklayer{Ifindex: near.Attrs().ParentIndex})
		})
		return nil
	})
	return orUntried(results, probes, err)
}

// stayOnOneProcessor keeps the calling thread's packets in order, since each processor has a queue of its own for them.
func stayOnOneProcessor() error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	processor := 0
	for !allowed.IsSet(processor) {
		processor++
	}
	one.Set(processor)
	return unix.SchedSetaffinity(0, &one)
}

var containerHardware = net.HardwareAddr{2, 0, 0, 0, 0, 2}

func frameOf(p firewall.Packet, payload []byte, source netip.Addr, router net.HardwareAddr) ([]byte, error) {
	body, err := p.Encode(source, p.SourcePort, payload)
	if err != nil {
		return nil, err
	}
	link := &layers.Ethernet{SrcMAC: containerHardware, DstMAC: router, EthernetType: layers.EthernetTypeIPv6}
	from := source.AsSlice()
	to := p.Destination.AsSlice()
	protocol := layers.IPProtocol(p.Protocol)
	var header gopacket.SerializableLayer
	if source.Is4() {
		link.EthernetType = layers.EthernetTypeIPv4
		header = &layers.IPv4{Version: 4, TOS: p.DSCP << 2, TTL: p.HopLimit, Protocol: protocol, SrcIP: from, DstIP: to}
	} else {
		header = &layers.IPv6{Version: 6, TrafficClass: p.DSCP << 2, HopLimit: p.HopLimit, NextHeader: protocol, SrcIP: from, DstIP: to}
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	err = gopacket.SerializeLayers(buffer, options, link, header, gopacket.Payload(body))
	return buffer.Bytes(), err
}
