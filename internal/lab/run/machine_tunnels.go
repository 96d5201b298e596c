package run

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig"
)

// A VPN client that is not the lab's own names its interfaces as it likes. This file finds out which they are.

// interfaceTimeout can be short, because the client has already said that it is connected.
const interfaceTimeout = 10 * time.Second

var errNoInterface = errors.New("no tunnel interface came up")

func (m *machineScript) isDeclaredTunnel(name string) bool {
	return slices.ContainsFunc(m.job.TunnelPatterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches || pattern == name
	})
}

// awaitTunnelInterface fails if no tunnel appears, since every probe would then look like a leak.
func (m *machineScript) awaitTunnelInterface(ctx context.Context) error {
	patterns := m.job.TunnelPatterns
	var err error
	await(ctx, min(interfaceTimeout, m.job.Wait), func() bool {
		var state bundle.Snapshot
		state, err = m.machine.Snapshot(ctx)
		newNames := state.NewSince(m.snapshots...)
		for _, link := range state.Interfaces {
			isTunnel := m.isDeclaredTunnel(link.Name) || len(patterns) == 0 && !link.Ethernet
			if isTunnel && slices.Contains(newNames, link.Name) {
				m.record.Tunnels = append(m.record.Tunnels, link.Name)
			}
		}
		return err != nil || len(m.record.Tunnels) > 0
	})
	switch {
	case err != nil || len(m.record.Tunnels) > 0:
		return err
	case len(patterns) > 0:
		return fmt.Errorf("%w as %s when the VPN connected; it has to be down before that", errNoInterface, strings.Join(patterns, " or "))
	}
	const advice = "it has to be off before that, and --tunnel names one that looks like Ethernet"
	return fmt.Errorf("%w when the VPN connected; %s", errNoInterface, advice)
}

// noteLaterTunnels adds the tunnels that came up after the first, as when an app falls back to another protocol.
func (m *machineScript) noteLaterTunnels() {
	if m.can.OwnsVPNClient || len(m.record.Tunnels) == 0 {
		return
	}
	firstTunnels := slices.Clone(m.record.Tunnels)
	consider := func(name string, looksLikeTunnel bool) {
		if slices.Contains(m.uplinks, name) || slices.Contains(m.record.Tunnels, name) {
			return
		}
		isSibling := differsOnlyInNumber(name, firstTunnels)
		existedBefore := slices.ContainsFunc(m.snapshots[0].Interfaces, func(link bundle.Interface) bool {
			return link.Name == name && (link.InUse() || !isSibling)
		})
		if m.isDeclaredTunnel(name) || !existedBefore && (isSibling || looksLikeTunnel) {
			m.record.Tunnels = append(m.record.Tunnels, name)
		}
	}
	for _, state := range m.snapshots {
		for _, link := range state.Interfaces {
			consider(link.Name, len(m.job.TunnelPatterns) == 0 && looksLikeTunnel(link))
		}
	}
	for _, recorded := range m.record.Captures {
		consider(recorded.Interface, false)
	}
}

// differsOnlyInNumber is false for a name with a space. On Windows, "Ethernet 2" may be a tunnel and "Ethernet 3" a cable.
func differsOnlyInNumber(name string, others []string) bool {
	const digits = "0123456789"
	return !strings.Contains(name, " ") && slices.ContainsFunc(others, func(other string) bool {
		return strings.TrimRight(other, digits) == strings.TrimRight(name, digits)
	})
}

// looksLikeTunnel is true of an interface that has no link layer and is no modem. Only Linux tells which have a link layer.
func looksLikeTunnel(link bundle.Interface) bool {
	isModem := strings.HasPrefix(link.Name, "ww") || strings.HasPrefix(link.Name, "ppp")
	return runtime.GOOS == "linux" && !link.Ethernet && !isModem
}

// noteDumpcapGaps spoils a repetition in which dumpcap missed some of an uplink's traffic. It may miss a
// tunnel's first packets, because that hides no leak.
func (m *machineScript) noteDumpcapGaps(live rig.Recorder) {
	dumpcap, ok := live.(*capture.Dumpcap)
	if !ok {
		return
	}
	for i := range m.record.Captures {
		m.record.Captures[i].Recorder = "dumpcap"
	}
	m.record.Uncaptured = dumpcap.Missed()
	incomplete := dumpcap.Holes()
	for _, gap := range dumpcap.Gaps() {
		if gap.To.After(m.record.When(bundle.Connected)) && gap.From.Before(m.capturesEnded) {
			incomplete = append(incomplete, gap.Interface)
		}
	}
	for _, state := range m.snapshots {
		for _, link := range state.Interfaces {
			if state.LeadsOut(link) && slices.Contains(incomplete, link.Name) && !slices.Contains(m.record.Tunnels, link.Name) {
				m.record.Trouble = fmt.Sprintf("dumpcap was not capturing %s for a part of the time that it was up", link.Name)
			}
		}
	}
}
