package inspect

import (
	"errors"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// maxNesting is how many tunnels inside each other are opened.
const maxNesting = 8

type tunnelKind struct {
	name string
	// header is gopacket's decoder for the tunnel. Without one, findPacket looks for what is inside.
	header gopacket.LayerType
}

var tunnelProtocols = map[byte]tunnelKind{
	4:   {"IP in IP", layers.LayerTypeIPv4},
	41:  {"IP in IP", layers.LayerTypeIPv6},
	47:  {"GRE", layers.LayerTypeGRE},
	97:  {"EtherIP", layers.LayerTypeEtherIP},
	115: {name: "L2TP"},
	137: {name: "MPLS"},
}

var tunnelPorts = map[uint16]tunnelKind{
	1701:  {name: "L2TP"},
	2152:  {"GTP-U", layers.LayerTypeGTPv1U},
	3544:  {name: "Teredo"},
	4754:  {"GRE", layers.LayerTypeGRE},
	4789:  {"VXLAN", layers.LayerTypeVXLAN},
	4790:  {name: "VXLAN"},
	5247:  {name: "CAPWAP"},
	6081:  {"Geneve", layers.LayerTypeGeneve},
	6635:  {name: "MPLS"},
	8472:  {"VXLAN", layers.LayerTypeVXLAN},
	37008: {name: "TZSP"},
}

const unknownTunnel = "unknown tunnel"

func tunnelAt(s segment) (kind tunnelKind, isTunnel bool) {
	for _, port := range [...]uint16{s.to.Port(), s.from.Port()} {
		kind, isTunnel = tunnelPorts[port]
		if isTunnel && servedAt(s, port) {
			return kind, true
		}
	}
	return tunnelKind{name: unknownTunnel}, false
}

// wrappings has a parser for each header that a tunnel or a frame may begin with. All stop where they reach IP.
type wrappings struct {
	parsers  map[gopacket.LayerType]*gopacket.DecodingLayerParser
	decoders gopacket.DecodingLayerMap
	decoded  []gopacket.LayerType
}

func newWrappings() wrappings {
	w := wrappings{parsers: map[gopacket.LayerType]*gopacket.DecodingLayerParser{}, decoders: gopacket.DecodingLayerMap{}}
	for _, decoder := range []gopacket.DecodingLayer{
		&layers.Ethernet{}, &layers.Dot1Q{}, &layers.GRE{}, &layers.ERSPANII{}, &layers.EtherIP{}, &layers.VXLAN{}, &layers.Geneve{},
		&layers.GTPv1U{},
	} {
		w.decoders.Put(decoder)
	}
	for header := range w.decoders {
		w.parsers[header] = gopacket.NewDecodingLayerParser(header)
		w.parsers[header].SetDecodingLayerContainer(w.decoders)
	}
	return w
}

// open returns the IP packet in data that begins with a header, or nil.
func (w *wrappings) open(header gopacket.LayerType, data []byte) []byte {
	if header == layers.LayerTypeIPv4 || header == layers.LayerTypeIPv6 {
		return data
	}
	if parser := w.parsers[header]; parser != nil {
		next, stopped := errors.AsType[gopacket.UnsupportedLayerType](parser.DecodeLayers(data, &w.decoded))
		reachedIP := gopacket.LayerType(next) == layers.LayerTypeIPv4 || gopacket.LayerType(next) == layers.LayerTypeIPv6
		if stopped && reachedIP {
			return w.decoders[w.decoded[len(w.decoded)-1]].LayerPayload()
		}
	}
	return findPacket(data)
}

// addOtherProtocol takes an IP packet that is neither TCP nor UDP.
func (in *inspector) addOtherProtocol(seen sighting, p packet) {
	kind, isTunnel := tunnelProtocols[p.protocol]
	switch {
	case p.protocol == protocolICMP || p.protocol == protocolICMPv6: // Their errors quote a packet that was already seen.
	case p.protocol == protocolESP:
		in.count(encryptedTunnel("IPsec"), seen.frame)
	case !isTunnel:
		in.addWrapped(seen, unknownTunnel, p.body)
	case !in.addInner(seen, kind.name, in.wrappings.open(kind.header, p.body)):
		in.countHiddenHello(seen, p.body)
	}
}

// addTunnelDatagram reports whether the datagram held an IP packet.
func (in *inspector) addTunnelDatagram(seen sighting, s segment) bool {
	kind, _ := tunnelAt(s)
	return in.addInner(seen, kind.name, in.wrappings.open(kind.header, s.payload))
}

// addWrapped takes data that may hold an IP packet behind a header that is not known.
func (in *inspector) addWrapped(seen sighting, tunnelName string, data []byte) {
	if !in.addInner(seen, tunnelName, findPacket(data)) {
		in.countHiddenHello(seen, data)
	}
}

// addInner reports whether inner is an IP packet. The tunnel's name is empty for a link's own header.
func (in *inspector) addInner(seen sighting, tunnelName string, inner []byte) bool {
	if _, isIP := decodePacket(inner); !isIP {
		return false
	}
	if len(seen.within) == maxNesting {
		in.count(deepTunnels, seen.frame)
		return true
	}
	seen.ip = inner
	if tunnelName != "" {
		seen.within = append(slices.Clip(seen.within), tunnelName)
	}
	in.addPacket(seen)
	return true
}

// countHiddenHello takes data in which no connection can be made out.
func (in *inspector) countHiddenHello(seen sighting, data []byte) {
	if findHello(data) >= 0 || findDTLSHello(data) >= 0 || findInitial(data) >= 0 {
		in.count(embeddedHellos, seen.frame)
	}
}
