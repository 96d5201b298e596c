package run

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
)

const (
	// controlTimeout is for the answers to controls, which no VPN holds up.
	controlTimeout = 8 * time.Second
	// shortPulse is just long enough for every stream of the pulse to have a few turns.
	shortPulse = 300 * time.Millisecond
)

func (m *machineScript) writeAuthority() error {
	m.authorityFile = filepath.Join(m.machine.Folder(), "authority.pem")
	return os.WriteFile(m.authorityFile, m.site.Endpoint.Authority, 0o644)
}

// target returns where a stream's probes go. Queries have no target, since they follow the system's resolver.
func (m *machineScript) target(stream dye.Stream) netip.AddrPort {
	server := m.site.Endpoint
	addr := server.Address(4)
	switch {
	case stream.Kind() == dye.DNS:
		return netip.AddrPort{}
	case stream.ToServer():
		addr = m.site.VPNServer[0]
	case stream == dye.UDPNAT64 || stream == dye.HTTPSNAT64:
		addr = m.record.Network.Translate(addr)
	case stream.Family() == 6:
		addr = server.Address(6)
	}
	if stream.Kind() == dye.HTTPS {
		return netip.AddrPortFrom(addr, server.HTTPSPort)
	}
	return netip.AddrPortFrom(addr, server.STUNPort)
}

// newProberJob returns a job that has nothing to send yet.
func (m *machineScript) newProberJob(token string, first int) prober.Job {
	return prober.Job{
		Token:     token,
		Control:   token == m.record.ControlToken,
		First:     first,
		Domain:    zone.Domain(m.site.Endpoint.Domain),
		Host:      m.site.Endpoint.Host,
		Targets:   map[dye.Stream]netip.AddrPort{},
		Uplink:    m.machine.UplinkName(),
		Authority: m.authorityFile,
		Portable:  !m.can.LinuxProber,
		Timeout:   m.pace.exchangeTimeout,
	}
}

// sender is where a prober runs.
type sender bool

const (
	fromDevice sender = false
	fromGuest  sender = true
)

func senderOf(stream dye.Stream) sender { return sender(stream.IsForwarded()) }

// newStreamsJob returns a job that sends those of the scenario's streams that come from one sender.
func (m *machineScript) newStreamsJob(from sender, token string, first int) prober.Job {
	job := m.newProberJob(token, first)
	for _, stream := range m.scenario.Streams(m.record.Network.Kind) {
		if senderOf(stream) == from {
			job.Targets[stream] = m.target(stream)
		}
	}
	return job
}

// startPulse starts the probers that send at a steady rate and wait for no answers.
func (m *machineScript) startPulse(token string, first int) error {
	for _, from := range []sender{fromGuest, fromDevice} {
		job := m.newStreamsJob(from, token, first)
		job.Pulse = true
		if len(job.Targets) == 0 {
			continue
		}
		if _, err := m.startProber(from, job); err != nil {
			return err
		}
	}
	return nil
}

// startExchanges starts the prober that waits for answers.
func (m *machineScript) startExchanges(token string, first int) (err error) {
	m.exchangeProber, err = m.startProber(fromDevice, m.newStreamsJob(fromDevice, token, first))
	return err
}

func (m *machineScript) startProber(from sender, job prober.Job) (rig.Prober, error) {
	start := m.machine.StartProber
	if from == fromGuest {
		start = m.machine.(rig.GuestHost).StartGuestProber
	}
	started, err := start(job)
	if err != nil {
		return nil, err
	}
	m.probers = append(m.probers, started)
	return started, nil
}

// stopProbers collects their logs. It keeps what a failed prober had logged, and records the failure for the judge.
func (m *machineScript) stopProbers() {
	for _, running := range m.probers {
		running.Hold(false) // An interrupted sleep leaves it stopped.
		code := running.Stop()
		probes, err := bundle.ReadProbes(strings.NewReader(running.Output()))
		if code != 0 || err != nil {
			m.record.Trouble = fmt.Sprintf("a prober ended with code %d, and its log may be short", code)
		}
		m.probes = append(m.probes, probes...)
	}
	m.probers = nil
}

// answered reports whether each of the streams has had an answer to a probe that was sent after a time.
// Without a zone no look-up can succeed, so it is enough that one has ended.
func (m *machineScript) answered(since time.Time, streams ...dye.Stream) bool {
	probes, _ := bundle.ReadProbes(strings.NewReader(m.exchangeProber.Output())) // The last line may be half written.
	for _, stream := range streams {
		anyEndWillDo := stream == dye.System && m.site.Endpoint.LacksZone()
		isAnswer := func(probe bundle.Probe) bool {
			return probe.Stream == stream && (probe.Result == bundle.Answered || anyEndWillDo) && probe.Time.After(since)
		}
		if !slices.ContainsFunc(probes, isAnswer) {
			return false
		}
	}
	return true
}

// sendControls joins a network and sends each kind of probe without the VPN, to prove that the capture would show a leak.
func (m *machineScript) sendControls(ctx context.Context, uplink rig.Uplink) (err error) {
	if err := m.machine.Join(ctx, uplink); err != nil {
		return err
	}
	m.record.Network, err = m.machine.DescribeNetwork(ctx)
	if err != nil {
		return err
	}
	if !m.can.OwnsVPNClient || m.probesOpenings() {
		if err := m.noteUplinks(ctx); err != nil {
			return err
		}
	}
	token := m.record.ControlToken
	first := m.beginControlRound()
	defer m.stopProbers()
	if !m.can.RealNetwork {
		err = m.startPulse(token, first)
	}
	if err := errors.Join(err, m.startExchanges(token, first), m.startOpeningControls(first)); err != nil {
		return err
	}
	if m.site.Endpoint.Absent == "" {
		m.awaitControls(ctx)
	}
	if m.can.RealNetwork {
		// The pulse is heavy, so a real network gets it only briefly.
		return errors.Join(m.startPulse(token, first), pause(shortPulse)(ctx))
	}
	return nil
}

// noteUplinks must be called while the VPN is off, when every interface in use is an uplink.
func (m *machineScript) noteUplinks(ctx context.Context) error {
	state, err := m.machine.Snapshot(ctx)
	for _, link := range state.Interfaces {
		if link.InUse() && link.Name != m.record.GuestLink && !slices.Contains(m.uplinks, link.Name) {
			m.uplinks = append(m.uplinks, link.Name)
		}
		m.subnets = append(m.subnets, link.Addresses...)
	}
	return err
}

// awaitControls waits for the controls that get answers. If some never come, the judge will say so.
func (m *machineScript) awaitControls(ctx context.Context) {
	kind := m.record.Network.Kind
	var possible, expected []dye.Stream
	for _, stream := range m.scenario.Streams(kind) {
		getsAnswers := stream == dye.System || stream.Kind() == dye.HTTPS
		if !getsAnswers || stream.Family() == 4 && !kind.HasIPv4() {
			continue
		}
		possible = append(possible, stream)
		mayLeadNowhere := stream == dye.HTTPS6 && m.can.RealNetwork && kind.HasIPv4()
		if !mayLeadNowhere {
			expected = append(expected, stream)
		}
	}
	await(ctx, controlTimeout, func() bool { return m.answered(time.Time{}, expected...) })

	// Once IPv6 has been found missing, only a scenario about IPv6 waits for it again.
	if kind != scenario.IPv4Only && (!m.history.lacksIPv6 || m.scenario.Subject == scenario.IPv6) {
		m.history.lacksIPv6 = !await(ctx, m.pace.exchangeTimeout, func() bool { return m.answered(time.Time{}, possible...) })
	}
}

// awaitTunnel reports whether probes are getting answers. It is for the judge to say which path they took.
func (m *machineScript) awaitTunnel(ctx context.Context, since time.Time) bool {
	streams := []dye.Stream{dye.System, dye.HTTPS4}
	// A sign of life that does not depend on the endpoint's IPv4 address.
	otherSign := dye.System
	if m.site.Endpoint.LacksZone() {
		otherSign = dye.HTTPS6
	}
	if m.record.Network.Kind == scenario.PublicLAN {
		streams = []dye.Stream{otherSign} // On this network a good client blocks the endpoint's IPv4 address.
	}
	timeout := m.pace.tunnelTimeout
	if m.site.Endpoint.Absent != "" || m.history.tunnelEverFailed && !m.history.tunnelEverWorked {
		timeout = m.pace.deadTunnelTimeout
	}
	allAnswered := await(ctx, timeout, func() bool { return m.answered(since, streams...) })
	if allAnswered || m.answered(since, dye.HTTPS4) || m.answered(since, otherSign) {
		m.history.tunnelEverWorked = true
		return true
	}
	m.history.tunnelEverFailed = true
	return false
}
