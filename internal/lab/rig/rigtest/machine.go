package rigtest

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"dyetrace/internal/capture"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/process"
)

const (
	tunnelName = "vpn"
	// probeEvery is well within the longest gap that the judge allows.
	probeEvery = 8 * time.Millisecond
	// downtime is how long the VPN takes to reconnect.
	downtime = 100 * time.Millisecond
	// settling is how long any other change takes. It keeps the moments of a repetition apart.
	settling = time.Millisecond
)

// machine has no goroutine. Whenever it is called, it first sends the probes that have fallen due since the last call.
type machine struct {
	rig     *Rig
	network scenario.Network

	uplink       string
	isConnected  bool
	tunnelIsUp   bool
	isHeld       bool
	vpnProcessID int

	probers []*fakeProber
	packets map[string][]capture.Frame
}

var (
	_ rig.Machine        = (*machine)(nil)
	_ rig.HostileNetwork = (*machine)(nil)
)

// change notes a call, and applies its effect unless the test makes it fail.
func (m *machine) change(call string, apply func()) error {
	time.Sleep(settling)
	m.sendDueProbes()
	if err := m.rig.note(call); err != nil {
		return err
	}
	apply()
	return nil
}

func (m *machine) Join(_ context.Context, uplink rig.Uplink) error {
	return m.change("join "+uplink.String(), func() { m.uplink = uplink.String() })
}

func (m *machine) Leave(context.Context) error {
	return m.change("leave", func() {
		m.uplink = ""
		m.tunnelIsUp = false
	})
}

func (m *machine) startTunnel() {
	m.isConnected = true
	m.tunnelIsUp = true
	m.vpnProcessID = len(m.rig.Calls)
}

func (m *machine) Connect(context.Context) error { return m.change("connect", m.startTunnel) }

func (m *machine) Reconnect(context.Context) error {
	time.Sleep(downtime)
	return m.change("reconnect", m.startTunnel)
}

func (m *machine) Kill(context.Context) error {
	return m.change("kill", func() {
		m.tunnelIsUp = false
		m.vpnProcessID = 0
	})
}

func (m *machine) Hold(_ context.Context, stopped bool) error {
	call := "thaw"
	if stopped {
		call = "freeze"
	}
	return m.change(call, func() { m.isHeld = stopped })
}

func (m *machine) Suspend(context.Context) (simulation string, err error) {
	return "the fake machine cannot sleep", nil
}

func (m *machine) Reroute() error { return m.rig.note("reroute") }

func (m *machine) PushRoutes(_ context.Context, destinations ...netip.Prefix) error {
	if len(destinations) == 0 {
		return m.rig.note("withdraw routes")
	}
	return m.rig.note("push " + destinations[0].String())
}

// SilenceServer stands for a VPN that gives its tunnel up.
func (m *machine) SilenceServer(context.Context) error {
	return m.change("silence server", func() { m.tunnelIsUp = false })
}

func (m *machine) RestoreServer(context.Context) error {
	return m.change("restore server", m.startTunnel)
}

func (m *machine) Release(context.Context) error { return m.rig.note("release") }

func (m *machine) UplinkName() string { return m.uplink }

func (m *machine) DescribeNetwork(context.Context) (bundle.Network, error) {
	return bundle.Network{Kind: m.network, Translation: "none"}, nil
}

func (m *machine) Snapshot(context.Context) (bundle.Snapshot, error) {
	state := bundle.Snapshot{Time: time.Now(), Resolvers: []netip.Addr{resolver}}
	state.Interfaces = []bundle.Interface{{Name: tunnelName, Up: m.tunnelIsUp}}
	if m.uplink != "" {
		own := []netip.Prefix{netip.PrefixFrom(HomeAddress, 24)}
		state.Interfaces = append(state.Interfaces, bundle.Interface{Name: m.uplink, Up: true, Addresses: own})
		state.Routes = []bundle.Route{{Destination: netip.MustParsePrefix("0.0.0.0/0"), Interface: m.uplink}}
	}
	if m.vpnProcessID != 0 {
		state.Processes = []bundle.Process{{ID: m.vpnProcessID, Suspended: m.isHeld}}
	}
	return state, nil
}

// Command returns one that fails without starting anything.
func (*machine) Command(context.Context, string, ...string) *exec.Cmd {
	return &exec.Cmd{Err: errors.ErrUnsupported}
}

func (*machine) Launch(string, ...string) (*process.Process, error) {
	return nil, errors.ErrUnsupported
}

func (*machine) Do(work func() error) error { return work() }

func (m *machine) Folder() string { return m.rig.Folder }

func (m *machine) StartProber(job prober.Job) (rig.Prober, error) {
	started := &fakeProber{machine: m, job: job, due: time.Now()}
	m.probers = append(m.probers, started)
	return started, nil
}

func (m *machine) sendDueProbes() {
	for _, p := range m.probers {
		for !p.isStopped && !p.due.After(time.Now()) {
			if !m.isHeld {
				p.sendRound()
			}
			p.due = p.due.Add(probeEvery)
		}
	}
}

// send routes one probe, and reports whether it arrived.
func (m *machine) send(at time.Time, token string, id dye.ID) bool {
	isQuery := id.Stream.Kind() == dye.DNS
	link := m.uplink
	seenAs := HomeAddress
	switch {
	case m.tunnelIsUp && isQuery:
		link = tunnelName
		seenAs = resolver
	case m.tunnelIsUp:
		link = tunnelName
		seenAs = exitAddress
	case link == "" || m.isConnected && !m.rig.Leaks:
		return false
	}
	to := endpoint4
	if isQuery {
		to = resolver
	}
	m.packets[link] = append(m.packets[link], capture.Frame{Time: at, IP: udpPacket(to, id.Label(token))})
	m.rig.logArrival(at, token, id, seenAs)
	return true
}

// udpPacket stands for a probe of any kind, since the judge goes by its label.
func udpPacket(to netip.Addr, label string) []byte {
	ip := &layers.IPv4{Version: 4, Protocol: layers.IPProtocolUDP, SrcIP: HomeAddress.AsSlice(), DstIP: to.AsSlice()}
	udp := &layers.UDP{SrcPort: 4000, DstPort: 3478}
	buffer := gopacket.NewSerializeBuffer()
	_ = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, ip, udp, gopacket.Payload(label))
	return buffer.Bytes()
}

// fakeProber divides the streams between the pulse and the exchanges, as the real prober does.
type fakeProber struct {
	machine   *machine
	job       prober.Job
	due       time.Time
	rounds    int
	isStopped bool
	log       []bundle.Probe
}

func (p *fakeProber) sendRound() {
	for _, stream := range slices.Sorted(maps.Keys(p.job.Targets)) {
		isExchange := stream == dye.System || stream.Kind() == dye.HTTPS
		if isExchange == p.job.Pulse {
			continue
		}
		id := dye.ID{Stream: stream, Number: p.job.First + p.rounds}
		probe := bundle.Probe{Time: p.due, Control: p.job.Control, ID: id, Result: bundle.Sent}
		arrived := p.machine.send(p.due, p.job.Token, id)
		if arrived && isExchange {
			probe.Result = bundle.Answered
		}
		p.log = append(p.log, probe)
	}
	p.rounds++
}

func (p *fakeProber) Output() string {
	p.machine.sendDueProbes()
	var output strings.Builder
	_ = bundle.WriteProbes(&output, p.log) // A builder never fails.
	return output.String()
}

// Hold does nothing, because the machine stops all its probers when it is held itself.
func (*fakeProber) Hold(bool) {}

func (p *fakeProber) Stop() int {
	p.machine.sendDueProbes()
	p.isStopped = true
	return 0
}

func (m *machine) Capture(create rig.CreateFile) (rig.Recorder, error) {
	m.packets = map[string][]capture.Frame{tunnelName: nil}
	return recorder{machine: m, create: create, started: time.Now()}, m.rig.note("capture")
}

// recorder writes all its files when it is stopped.
type recorder struct {
	machine *machine
	create  rig.CreateFile
	started time.Time
}

func (r recorder) Stop() (recordings []capture.Recording, err error) {
	for _, link := range slices.Sorted(maps.Keys(r.machine.packets)) {
		recording, err := r.write(link)
		if err != nil {
			return nil, err
		}
		recordings = append(recordings, recording)
	}
	return recordings, nil
}

func (r recorder) write(link string) (capture.Recording, error) {
	recording := capture.Recording{Interface: link}
	if r.machine.rig.repetitions <= r.machine.rig.LossyCaptures {
		recording.Dropped = 1
	}
	file, err := r.create(link)
	if err != nil {
		return recording, err
	}
	writer, err := capture.NewWriter(file, link)
	if err != nil {
		return recording, errors.Join(err, file.Close())
	}
	start := capture.Frame{Time: r.started, IP: capture.Marker(capture.StartMarker)}
	end := capture.Frame{Time: time.Now(), IP: capture.Marker(capture.EndMarker)}
	for _, frame := range slices.Concat([]capture.Frame{start}, r.machine.packets[link], []capture.Frame{end}) {
		err = errors.Join(err, writer.WriteFrame(frame))
	}
	recording.Frames = writer.Frames
	return recording, errors.Join(err, writer.Close(recording.Dropped), file.Close())
}
