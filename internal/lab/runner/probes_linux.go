package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"dyetrace/internal/lab/browser"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/dye"
	"dyetrace/internal/lab/prober"
	"dyetrace/internal/lab/protocol"
	"dyetrace/internal/lab/simnet"
)

const (
	// tunnelTimeout outlasts WireGuard's wait for a lost handshake.
	tunnelTimeout = 8 * time.Second
	// deadTimeout is for a client whose tunnel has never yet worked, after it has had the long wait once.
	deadTimeout = time.Second
	// browserTimeout outlasts the 40 s for which Chromium tries a silent STUN server.
	browserTimeout = time.Minute
	pollEvery      = 20 * time.Millisecond

	// numbersEach keeps apart the probes of two rounds of controls, or of two browsers.
	numbersEach = 1_000_000
)

// await reports whether a condition came to hold in time.
func await(ctx context.Context, timeout time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(pollEvery) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (p *repetition) target(stream dye.Stream) netip.AddrPort {
	addr, port := simnet.ServerAddress.V4, p.rig.Endpoint.STUNPort
	switch {
	case stream.Kind() == dye.DNS:
		return netip.AddrPort{}
	case stream.ToServer():
		addr = simnet.VPNAddress.V4
	case stream == dye.UDPNAT64 || stream == dye.HTTPSNAT64:
		addr = p.Network.Translate(addr)
	case stream.Family() == 6:
		addr = simnet.ServerAddress.V6
	}
	if stream.Kind() == dye.HTTPS {
		port = p.rig.Endpoint.HTTPSPort
	}
	return netip.AddrPortFrom(addr, port)
}

type proberKind int

const (
	pulse proberKind = iota
	exchanges
)

func (p *repetition) startProber(kind proberKind, token string, first int) error {
	job := prober.Job{
		Pulse: kind == pulse, Token: token, Control: token == p.ControlToken, First: first, Domain: simnet.Domain,
		Targets: map[dye.Stream]netip.AddrPort{}, Uplink: p.device.Uplink, Authority: p.rig.Endpoint.AuthorityFile,
	}
	for _, stream := range p.scenario.Streams(p.Network.Kind) {
		job.Targets[stream] = p.target(stream)
	}
	argument, _ := json.Marshal(job)
	process, err := p.device.Start(strings.Join(bundle.ProbeHeader(), ","), p.Program, "lab", "probe", string(argument))
	if err != nil {
		return err
	}
	if p.probers = append(p.probers, process); kind == exchanges {
		p.exchanges = process
	}
	return nil
}

// stopProbers keeps what a failed one had logged, and lets the judge call the repetition spoilt.
func (p *repetition) stopProbers() {
	for _, process := range p.probers {
		process.Signal(syscall.SIGCONT) // an interrupted sleep leaves it stopped
		code := process.Stop()
		probes, readErr := bundle.ReadProbes(strings.NewReader(process.Output()))
		if code != 0 || readErr != nil {
			p.Trouble = fmt.Sprintf("a prober ended with code %d, and its log may be short", code)
		}
		p.probes = append(p.probes, probes...)
	}
	p.probers = nil
}

// answered reports whether each stream has had an answer to a probe sent since a time.
func (p *repetition) answered(since time.Time, streams ...dye.Stream) bool {
	probes, _ := bundle.ReadProbes(strings.NewReader(p.exchanges.Output())) // its last line may be half written
	return !slices.ContainsFunc(streams, func(stream dye.Stream) bool {
		return !slices.ContainsFunc(probes, func(probe bundle.Probe) bool {
			return probe.Stream == stream && probe.Result == bundle.Answered && probe.Time.After(since)
		})
	})
}

// sendControls joins a network, and probes in clear until every kind has been answered.
func (p *repetition) sendControls(ctx context.Context, uplink string) error {
	if err := p.device.Join(ctx, uplink); err != nil {
		return err
	}
	first := p.controls * numbersEach
	if err := errors.Join(p.startProber(pulse, p.ControlToken, first), p.startProber(exchanges, p.ControlToken, first)); err != nil {
		return err
	}
	p.controls++
	streams := slices.DeleteFunc(p.scenario.Streams(p.Network.Kind), func(stream dye.Stream) bool {
		return stream != dye.System && stream.Kind() != dye.HTTPS || stream.Family() == 4 && !p.Network.Kind.HasIPv4()
	})
	await(ctx, tunnelTimeout, func() bool { return p.answered(time.Time{}, streams...) }) // the judge finds what is missing
	p.stopProbers()
	return nil
}

// awaitTunnel reports whether probes are getting answers again. By which path is for the judge to say.
func (p *repetition) awaitTunnel(ctx context.Context, since time.Time) bool {
	streams := []dye.Stream{dye.System, dye.HTTPS4}
	if p.Network.Kind == protocol.PublicLAN { // where a good client blocks the endpoint's IPv4 address
		streams = streams[:1]
	}
	timeout := tunnelTimeout
	if p.failed && !p.worked {
		timeout = deadTimeout
	}
	up := await(ctx, timeout, func() bool { return p.answered(since, streams...) }) || p.answered(since, dye.HTTPS4) || p.answered(since, dye.System)
	p.worked, p.failed = p.worked || up, p.failed || !up
	return up
}

func (p *repetition) openBrowsers(ctx context.Context) (err error) {
	if p.scenario.Browsers == "" || !p.worked {
		return nil
	}
	for i, name := range p.Browsers {
		if p.versions[name] == "" {
			if p.versions[name], err = browser.Version(p.device.Host, name); err != nil {
				return err
			}
		}
		session, err := browser.Open(name, p.versions[name], browser.Options{
			Host: p.device.Host, Profile: p.scenario.Browsers, Endpoint: p.rig.Endpoint.Endpoint, Token: p.ProbeToken, First: i * numbersEach,
			SecureDNS: simnet.PublicResolverAddress.V4, Authority: p.rig.Endpoint.AuthorityFile,
		})
		if err != nil {
			return err
		}
		p.sessions = append(p.sessions, session)
	}
	p.awaitBrowsers(ctx, time.Time{})
	return nil
}

// awaitBrowsers waits for each page to do what the scenario needs. The judge finds any that did not.
func (p *repetition) awaitBrowsers(ctx context.Context, since time.Time) {
	toTheEnd := p.scenario.Fault == "" && p.scenario.Protocol != nil
	await(ctx, browserTimeout, func() bool {
		return !slices.ContainsFunc(p.sessions, func(session *browser.Session) bool {
			done := session.Since(since)
			return !done.Ended && (!done.Answered || !done.Gathered || toTheEnd && !done.Completed)
		})
	})
}

func (p *repetition) saveBrowsers() error {
	if p.scenario.Browsers == "" {
		return nil
	}
	records := []bundle.Browser{}
	for _, session := range p.sessions {
		record, probes := session.Close()
		records, p.probes = append(records, record), append(p.probes, probes...)
	}
	return p.out.WriteJSON(p.path(bundle.BrowsersFile), records)
}
