package publish

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/capture"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/dye"
)

// Capture is a published capture. It holds the probes that left an interface, each built
// anew from its time, addresses, ports and number. No byte of a payload is copied.
type Capture struct {
	Scenario   string `json:"scenario"`
	Repetition int    `json:"repetition"`
	Interface  string `json:"interface"`
	File       string `json:"file"` // below the run's folder
	Frames     int    `json:"frames"`
	// Controls counts the frames that were sent outside the tunnel on purpose.
	Controls int `json:"control_frames,omitempty"`
	// LeakFrame is the repetition's first leak, if it is here, and BundleFrame its number in the bundle's capture.
	LeakFrame   int `json:"leak_frame,omitempty"`
	BundleFrame int `json:"bundle_frame,omitempty"`
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// writeCaptures publishes the captures of every judged repetition, and points each leak at its published frame.
func writeCaptures(s *source, m *mask, create func(name string, write func(io.Writer) error) error) ([]Capture, error) {
	captures := []Capture{}
	taken := map[string]bool{}
	for _, scenario := range s.Result.Scenarios {
		for _, r := range scenario.Repetitions {
			folder := bundle.Folder(scenario.ID, r.Number)
			repetition := s.repetitions[folder]
			leak := judge.Leak{}
			if r.Leak != nil {
				leak = *r.Leak
			}
			all := repetition.Captures
			if leak.Frame > 0 && !slices.ContainsFunc(all, func(c bundle.Capture) bool { return path.Join(folder, c.File) == leak.File }) {
				all = append(all, bundle.Capture{Interface: leak.Interface, File: path.Base(leak.File)}) // That capture was attached later.
			}
			for _, recorded := range all {
				from := path.Join(folder, recorded.File)
				c := Capture{Scenario: scenario.ID, Repetition: r.Number, Interface: m.text(recorded.Interface)}
				if leak.File == from {
					c.BundleFrame = leak.Frame
				}
				chosen := chooseFrames(s.Bundle, from, repetition, c.BundleFrame)
				if len(chosen) == 0 {
					continue
				}
				name := folder + "/" + unsafeInName.ReplaceAllString(strings.ToLower(c.Interface), "-")
				for taken[name] {
					name += "-2"
				}
				c.File = name + ".pcapng"
				taken[name] = true
				if err := create(c.File, func(w io.Writer) error { return c.write(w, s.Bundle, from, chosen, m) }); err != nil {
					return nil, err
				}
				captures = append(captures, c)
				if c.LeakFrame > 0 {
					r.Leak.File = c.File
					r.Leak.Frame = c.LeakFrame // The scenario's leak is the same value.
				}
			}
		}
	}
	return captures, nil
}

// linkCaptures gives each repetition its published captures in place of the bundle's.
func (r Run) linkCaptures() {
	for _, scenario := range r.Result.Scenarios {
		for i := range scenario.Repetitions {
			repetition := &scenario.Repetitions[i]
			repetition.Captures = nil
			for _, c := range r.Captures {
				if c.Scenario == scenario.ID && c.Repetition == repetition.Number {
					repetition.Captures = append(repetition.Captures, judge.Capture{Interface: c.Interface, File: c.File})
				}
			}
		}
	}
}

// probe is all that is kept of a packet besides its headers' few fields.
type probe struct {
	label    string // empty for a leak that had no dye, such as a SYN
	from, to netip.AddrPort
}

// These tokens stand in a published label for the repetition's own.
const (
	probeToken   = "probe"
	controlToken = "control"
)

// chooseFrames returns the dyed frames that went out, and the frame of the first leak. Labels get new tokens,
// since the real ones are keys to the endpoint's log.
func chooseFrames(b *bundle.Bundle, file string, repetition bundle.Repetition, leakFrame int) map[int]probe {
	chosen := map[int]probe{}
	// The judge has reported a capture that breaks off, and used it as far as it goes.
	_ = b.Read(file, func(r io.Reader) error {
		_, err := capture.Read(r, func(packet capture.Packet) {
			p := probe{from: packet.Source, to: packet.Destination}
			if id, found := dye.Find(packet.Data, repetition.ProbeToken); found {
				p.label = id.Label(probeToken)
			} else if id, found := dye.Find(packet.Data, repetition.ControlToken); found {
				p.label = id.Label(controlToken)
			}
			if p.label != "" && !packet.Inbound || packet.Frame == leakFrame {
				chosen[packet.Frame] = p
			}
		})
		return err
	})
	return chosen
}

var errAllWritten = errors.New("the last chosen frame is written")

func (c *Capture) write(w io.Writer, b *bundle.Bundle, file string, chosen map[int]probe, m *mask) error {
	const noHardware = 0xfffe // ARPHRD_NONE
	out, err := capture.NewWriter(w, c.Interface)
	if err != nil {
		return err
	}
	err = b.Read(file, func(r io.Reader) error {
		_, err := capture.Stream(r, func(frame capture.Frame) error {
			p, wanted := chosen[frame.Number]
			if !wanted {
				return nil
			}
			delete(chosen, frame.Number)
			packet, kind, isProbe := rebuild(frame.IP, p, m)
			if isProbe || frame.Number == c.BundleFrame {
				link := capture.Link{Type: layers.LinuxSLLPacketTypeOutgoing, Hardware: noHardware, EtherType: uint16(kind)}
				if err := out.Write(frame.Time, link, packet, len(packet)); err != nil {
					return err
				}
				if strings.HasPrefix(p.label, controlToken) {
					c.Controls++
				}
			}
			if frame.Number == c.BundleFrame {
				c.LeakFrame = out.Frames
			}
			if len(chosen) == 0 {
				return errAllWritten
			}
			return nil
		})
		return err
	})
	c.Frames = out.Frames
	if err != nil && !errors.Is(err, errAllWritten) {
		return fmt.Errorf("rebuild %w", err)
	}
	return out.Close(0)
}

// checksummedLayer is a layer whose checksum covers the IP addresses.
type checksummedLayer interface {
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

// rebuild makes a packet of the original's kind. One that is not TCP, UDP or a ping,
// such as an ICMP error that quotes a probe, comes out as a bare IP header.
func rebuild(original []byte, p probe, m *mask) (packet []byte, kind layers.EthernetType, isProbe bool) {
	const (
		hopLimit = 64
		dnsPort  = 53
	)
	from := m.address(p.from.Addr())
	to := m.address(p.to.Addr())
	protocol := layers.IPProtocolNoNextHeader
	first := layers.LayerTypeIPv6
	if p.to.Addr().Is4() {
		first = layers.LayerTypeIPv4
	}
	decoded := gopacket.NewPacket(original, first, gopacket.DecodeOptions{NoCopy: true})

	var body []gopacket.SerializableLayer
	payload := gopacket.Payload(p.label)
	tcp, _ := decoded.Layer(layers.LayerTypeTCP).(*layers.TCP)
	ping, _ := decoded.Layer(layers.LayerTypeICMPv4).(*layers.ICMPv4)
	switch {
	case tcp != nil:
		protocol = layers.IPProtocolTCP
		body = append(body, &layers.TCP{
			SrcPort: tcp.SrcPort, DstPort: tcp.DstPort, SYN: tcp.SYN, ACK: tcp.ACK, PSH: tcp.PSH, FIN: tcp.FIN, RST: tcp.RST, Window: 0xffff,
		}, payload)
	case decoded.Layer(layers.LayerTypeUDP) != nil:
		protocol = layers.IPProtocolUDP
		body = append(body, &layers.UDP{SrcPort: layers.UDPPort(p.from.Port()), DstPort: layers.UDPPort(p.to.Port())}, payload)
		query, isDNS := decoded.Layer(layers.LayerTypeDNS).(*layers.DNS)
		if isDNS && p.to.Port() == dnsPort && p.label != "" && len(query.Questions) > 0 {
			question := layers.DNSQuestion{Name: []byte(p.label + ".invalid"), Type: query.Questions[0].Type, Class: layers.DNSClassIN}
			body[1] = &layers.DNS{RD: true, Questions: []layers.DNSQuestion{question}}
		}
	case ping != nil && ping.TypeCode.Type() == layers.ICMPv4TypeEchoRequest:
		protocol = layers.IPProtocolICMPv4
		body = append(body, &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeEchoRequest, 0)}, payload)
	case decoded.Layer(layers.LayerTypeICMPv6Echo) != nil:
		protocol = layers.IPProtocolICMPv6
		body = append(body, &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeEchoRequest, 0)}, &layers.ICMPv6Echo{}, payload)
	}

	var header interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	if first == layers.LayerTypeIPv4 {
		kind = layers.EthernetTypeIPv4
		header = &layers.IPv4{Version: 4, TTL: hopLimit, Protocol: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	} else {
		source := from.As16()
		destination := to.As16()
		kind = layers.EthernetTypeIPv6
		header = &layers.IPv6{Version: 6, HopLimit: hopLimit, NextHeader: protocol, SrcIP: source[:], DstIP: destination[:]}
	}
	for _, layer := range body {
		if summed, ok := layer.(checksummedLayer); ok {
			_ = summed.SetNetworkLayerForChecksum(header) // Neither can fail on layers made here.
		}
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	_ = gopacket.SerializeLayers(buffer, options, append([]gopacket.SerializableLayer{header}, body...)...)
	return buffer.Bytes(), kind, len(body) > 0
}
