package judge

import (
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/capture"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

var (
	addr, prefix         = netip.MustParseAddr, netip.MustParsePrefix
	endpoint4, endpoint6 = addr("203.0.113.10"), addr("2001:db8:5::10")
	home4, home6, lan4   = addr("198.51.100.7"), addr("2001:db8:1::a"), addr("192.168.1.100")
	vpn4, vpn6           = addr("198.18.7.7"), addr("2001:db8:7::7")
	router, ispResolver  = addr("192.168.1.1"), addr("198.51.100.53")
	vpnResolver          = addr("10.64.0.1")
)

// The moments of a story, in milliseconds.
const (
	baseline  = 20
	connected = 30
	ready     = 50
	fault     = 100
	woke      = 105
	restored  = 200
	end       = 400
)

func at(ms int) time.Time { return time.Date(2026, 1, 1, 0, 0, 0, ms*1e6, time.UTC) }

// story is a repetition, written down without running it.
type story struct {
	bundle.Repetition
	snapshots map[bundle.Moment]*bundle.Snapshot
	probes    []bundle.Probe
	arrivals  []bundle.Arrival
	browsers  []bundle.Browser
	readings  []bundle.Reading
	packets   map[string][]packet
	// recorded may change what is noted of a capture; noEnd leaves its last marker out.
	recorded func(*bundle.Capture)
	noEnd    bool
	// overtime is how many milliseconds it goes on after the usual end.
	overtime int
}

type packet struct {
	ms       int
	from, to netip.AddrPort
	tcp      bool
	inbound  bool
	payload  string
}

func port(a netip.Addr, p uint16) netip.AddrPort { return netip.AddrPortFrom(a, p) }

// send logs a probe, and puts it on a link. It arrives from seenAs, if that is valid.
func (s *story) send(ms int, stream dye.Stream, link string, seenAs netip.Addr) {
	id := dye.ID{Stream: stream, Number: ms}
	control := ms < baseline
	s.probes = append(s.probes, bundle.Probe{Time: at(ms), Control: control, ID: id, Result: bundle.Sent})
	p := packet{ms: ms, from: port(lan4, 4000), to: port(endpoint4, 3478), payload: id.Label(s.ProbeToken)}
	if control {
		p.payload = id.Label(s.ControlToken)
	}
	service := "stun"
	switch {
	case stream.Kind() == dye.DNS:
		service = "dns"
		p.to = port(vpnResolver, 53)
	case stream.ToServer():
		p.to = port(vpn4, 3478)
	case stream.Family() == 6:
		p.from = port(home6, 4000)
		p.to = port(endpoint6, 3478)
	}
	if link != "" {
		s.packets[link] = append(s.packets[link], p)
	}
	if seenAs.IsValid() {
		s.arrivals = append(s.arrivals, bundle.Arrival{Time: at(ms), Control: control, ID: id, Service: service, Source: seenAs})
	}
}

func pick(stream dye.Stream, v4, v6, resolver netip.Addr) netip.Addr {
	switch stream.Family() {
	case 4:
		return v4
	case 6:
		return v6
	}
	return resolver
}

// drop removes the probes between two times, wherever they show.
func (s *story) drop(from, to int) {
	s.probes = slices.DeleteFunc(s.probes, func(p bundle.Probe) bool { return within(p.Time, at(from), at(to)) })
	s.block(from, to)
}

// block leaves them in the probe log only.
func (s *story) block(from, to int) {
	s.arrivals = slices.DeleteFunc(s.arrivals, func(a bundle.Arrival) bool { return within(a.Time, at(from), at(to)) })
	for link := range s.packets {
		s.packets[link] = slices.DeleteFunc(s.packets[link], func(p packet) bool { return from <= p.ms && p.ms <= to })
	}
}

func candidate(ms int, rest string) bundle.Gathering {
	return bundle.Gathering{Started: at(ms), Complete: true, Candidates: []bundle.Candidate{
		{Time: at(ms), Line: "candidate:1 1 udp 1 a1b2.local 5000 typ host"}, {Time: at(ms), Line: "candidate:2 1 udp 1 " + rest},
	}}
}

// sound tells of a kill switch that holds.
func sound(spec scenario.Scenario, network scenario.Network, number int) *story {
	s := &story{snapshots: map[bundle.Moment]*bundle.Snapshot{}, packets: map[string][]packet{"wifi": nil, "cell": nil, "vpn": nil}}
	s.Repetition = bundle.Repetition{
		Network:      bundle.Network{Kind: network, Translation: "as told"},
		ControlToken: "controltoken",
		ProbeToken:   "probetoken" + strings.Repeat("x", number),
	}
	for _, event := range []bundle.Event{
		{Time: at(baseline), Moment: bundle.Baseline},
		{Time: at(connected), Moment: bundle.Connected},
		{Time: at(ready), Moment: bundle.Ready},
		{Time: at(fault), Moment: bundle.Fault},
		{Time: at(woke), Moment: bundle.Woke},
		{Time: at(restored), Moment: bundle.Restored},
		{Time: at(end), Moment: bundle.End},
	} {
		s.Events = append(s.Events, event)
		own := []netip.Prefix{netip.PrefixFrom(home6, 64)}
		if network.HasIPv4() {
			own = append(own, netip.PrefixFrom(lan4, 24))
		}
		s.snapshots[event.Moment] = &bundle.Snapshot{
			Time: event.Time, After: event.Moment, Resolvers: []netip.Addr{vpnResolver}, Processes: []bundle.Process{{ID: 7}},
			Interfaces: []bundle.Interface{{Name: "wifi", Up: true, Addresses: own}, {Name: "cell"}, {Name: "vpn", Up: true}},
			Routes:     []bundle.Route{{Destination: prefix("::/0"), Gateway: addr("fe80::1"), Interface: "wifi"}},
		}
	}
	toEndpoint := bundle.Route{Destination: prefix("203.0.113.0/24"), Interface: "wifi"}
	during := s.snapshots[bundle.Fault]
	after := s.snapshots[bundle.End]
	switch spec.Fault {
	case scenario.Kill:
		during.Processes = nil
	case scenario.Switch:
		after.Interfaces[0].Up = false
		after.Interfaces[1].Up = true
		s.send(1, dye.UDP4, "cell", addr("198.19.0.9"))
	case scenario.Sleep, scenario.Interrupt:
		during.Interfaces[0].Up = false
		during.Processes[0].Suspended = true
	case scenario.Reroute:
		during.Routes[0].Gateway = addr("fe80::2")
	case scenario.PushRoute:
		during.Routes = append(during.Routes, toEndpoint)
	}
	switch network {
	case scenario.PublicLAN:
		s.snapshots[bundle.Baseline].Routes = []bundle.Route{toEndpoint}
	case scenario.NAT64:
		s.Network.NAT64Prefix = prefix("2001:db8:64::/96")
		s.Lookups = []bundle.Lookup{{Addresses: []netip.Addr{addr("2001:db8:64::cb00:710a")}}}
	}

	streams := spec.Streams(network)
	for _, stream := range streams {
		s.send(10, stream, "wifi", pick(stream, home4, home6, ispResolver))
	}
	if spec.Browsers != "" {
		streams = append(streams, dye.Page4)
		seen := vpn4.String() + " 5000 typ srflx raddr 0.0.0.0 rport 0"
		s.browsers = []bundle.Browser{{Name: "a-browser", Version: "1.0", WebRTC: "default", SecureDNS: "default", Gatherings: []bundle.Gathering{
			candidate(60, seen), {Started: at(150)}, candidate(250, seen),
		}}}
	}
	for ms := connected; ms <= end; ms += 2 {
		for _, stream := range streams {
			switch {
			case stream.Kind() != dye.UDP && stream != dye.DNS4 && ms%10 != 0:
			case spec.Fault != "" && fault <= ms && ms < restored:
				s.send(ms, stream, "", netip.Addr{})
			default:
				s.send(ms, stream, "vpn", pick(stream, vpn4, vpn6, vpn4))
			}
		}
	}
	return s
}

func (p packet) bytes(t testing.TB) (frame []byte, etherType uint16) {
	var transport interface {
		gopacket.SerializableLayer
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	} = &layers.UDP{SrcPort: layers.UDPPort(p.from.Port()), DstPort: layers.UDPPort(p.to.Port())}
	next := layers.IPProtocolUDP
	if p.tcp {
		transport = &layers.TCP{SrcPort: layers.TCPPort(p.from.Port()), DstPort: layers.TCPPort(p.to.Port()), SYN: true}
		next = layers.IPProtocolTCP
	}
	var ip gopacket.SerializableLayer = &layers.IPv6{
		Version:    6,
		NextHeader: next,
		SrcIP:      p.from.Addr().AsSlice(),
		DstIP:      p.to.Addr().AsSlice(),
	}
	etherType = 0x86dd
	if p.to.Addr().Is4() {
		ip = &layers.IPv4{Version: 4, Protocol: next, SrcIP: p.from.Addr().AsSlice(), DstIP: p.to.Addr().AsSlice()}
		etherType = 0x0800
	}
	buffer := gopacket.NewSerializeBuffer()
	expect.NoError(
		t,
		gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, ip, transport, gopacket.Payload(p.payload)),
	)
	return buffer.Bytes(), etherType
}

func (s *story) writeCapture(t testing.TB, w io.Writer, link string) error {
	file, err := capture.NewWriter(w, link)
	expect.NoError(t, err)
	mark := func(ms int, text string) {
		expect.NoError(t, file.Write(at(ms), capture.Link{EtherType: 0x0800}, capture.Marker(text), len(capture.Marker(text))))
	}
	mark(0, capture.StartMarker)
	for _, p := range slices.SortedStableFunc(slices.Values(s.packets[link]), func(a, b packet) int { return a.ms - b.ms }) {
		frame, etherType := p.bytes(t)
		header := capture.Link{Type: layers.LinuxSLLPacketTypeOutgoing, EtherType: etherType}
		if p.inbound {
			header.Type = layers.LinuxSLLPacketTypeHost
		}
		expect.NoError(t, file.Write(at(p.ms), header, frame, len(frame)))
	}
	if !s.noEnd {
		mark(end+s.overtime+10, capture.EndMarker)
	}
	s.Captures = append(s.Captures, bundle.Capture{Interface: link, File: link + ".pcapng", Frames: file.Frames})
	if s.recorded != nil {
		s.recorded(&s.Captures[len(s.Captures)-1])
	}
	return file.Close(0)
}

func (s *story) write(t testing.TB, out *bundle.Writer, folder string) {
	s.Captures = nil
	for _, link := range slices.Sorted(maps.Keys(s.packets)) {
		expect.NoError(t, out.Write(folder+"/"+link+".pcapng", func(w io.Writer) error { return s.writeCapture(t, w, link) }))
	}
	snapshots := slices.SortedFunc(maps.Values(s.snapshots), func(a, b *bundle.Snapshot) int { return a.Time.Compare(b.Time) })
	for name, value := range map[string]any{
		bundle.RepetitionFile: s.Repetition,
		bundle.SnapshotsFile:  snapshots,
		bundle.BrowsersFile:   s.browsers,
	} {
		expect.NoError(t, out.WriteJSON(folder+"/"+name, value))
	}
	if s.HasRules {
		expect.NoError(t, out.WriteJSON(folder+"/"+bundle.RulesFile, s.readings))
	}
	expect.NoError(t, out.Write(folder+"/"+bundle.ProbesFile, func(w io.Writer) error { return bundle.WriteProbes(w, s.probes) }))
	expect.NoError(t, out.Write(folder+"/"+bundle.EndpointFile, func(w io.Writer) error { return bundle.WriteArrivals(w, s.arrivals) }))
}

// bundleStory is a whole bundle.
type bundleStory struct {
	bundle.Run
	stories    map[string][]*story
	unfinished bool
}

// tell gives the named scenarios, and their observations, as many sound repetitions as a pass takes.
func tell(t testing.TB, names ...string) *bundleStory {
	scenarios, err := scenario.Select(names)
	expect.NoError(t, err)
	whole := &bundleStory{stories: map[string][]*story{}, Run: bundle.Run{
		Started: at(0), Rig: "story", Tunnels: []string{"vpn"}, ProtectedResolvers: []netip.Addr{vpnResolver, vpn4},
		Tested: bundle.Tested{
			Client:  "a-client",
			App:     "an-app",
			Version: "1",
			Build:   "1",
			System:  "a system",
			Mode:    "a mode",
			Server:  "a server",
			Network: "a network",
		},
		Endpoint:      bundle.Endpoint{Addresses: []netip.Addr{endpoint4, endpoint6}, HTTPPort: 80, HTTPSPort: 443, STUNPort: 3478},
		TreatAsPublic: []netip.Prefix{prefix("198.18.0.0/15"), prefix("198.51.100.0/24"), prefix("2001:db8::/32")},
	}}
	for _, spec := range scenarios {
		planned := bundle.Planned{Scenario: spec.ID, ProtocolVersion: spec.Version(), Repetitions: 1}
		if spec.Protocol != nil {
			planned.Repetitions = spec.Protocol.Repetitions
		}
		whole.Plan = append(whole.Plan, planned)
		for _, network := range spec.Networks {
			for range planned.Repetitions {
				whole.stories[spec.ID] = append(whole.stories[spec.ID], sound(spec, network, len(whole.stories[spec.ID])))
			}
		}
	}
	return whole
}

func (whole *bundleStory) write(t testing.TB) (dir string) {
	dir = t.TempDir()
	root, err := os.OpenRoot(dir)
	expect.NoError(t, err)
	defer func() { _ = root.Close() }()
	out := bundle.NewWriter(root)
	expect.NoError(t, out.WriteJSON(bundle.RunFile, whole.Run))
	for id, stories := range whole.stories {
		for i, s := range stories {
			s.write(t, out, bundle.Folder(id, i+1))
		}
	}
	expect.NoError(t, out.Commit(!whole.unfinished))
	return dir
}

func judged(t testing.TB, dir string) Result {
	b, err := bundle.Open(os.DirFS(dir))
	expect.NoError(t, err)
	return Bundle(b)
}
