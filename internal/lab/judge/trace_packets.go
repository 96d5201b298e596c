package judge

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/capture"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

const dnsPort = 53

type flow struct{ from, to netip.AddrPort }

// traceCapture takes leaks even from an incomplete capture. What is missing can hide a leak, but cannot make one up.
func (t *tracer) traceCapture(b *bundle.Bundle, recorded bundle.Capture) {
	file := t.path(recorded.File)
	summary, err := t.traceFile(b, file, recorded.Interface)
	if err != nil {
		t.problems.add(readingProblem(err))
		return
	}
	t.problems.add(checkCaptureIsWhole(t.record, recorded, summary))
}

func (t *tracer) traceFile(b *bundle.Bundle, file, link string) (summary capture.Summary, err error) {
	err = b.Read(file, func(content io.Reader) (err error) {
		summary, err = capture.Read(content, func(packet capture.Packet) { t.tracePacket(file, link, packet) })
		return err
	})
	return summary, err
}

func checkCaptureIsWhole(r *record, recorded bundle.Capture, summary capture.Summary) problems {
	file := r.path(recorded.File)
	switch {
	case summary.Frames != recorded.Frames:
		return readingProblem(fmt.Errorf("%s has %s, and %d were recorded", file, count(summary.Frames, "frame"), recorded.Frames))
	case recorded.Recorder != "" && r.run.RealNetwork:
		// Such a capture has no markers. checkForeignCaptures tells from its packets whether it covers the repetition.
		if recorded.Dropped > 0 {
			return retryableProblem("%s lost %s", file, count(recorded.Dropped, "packet"))
		}
	case summary.Start.IsZero() || summary.End.IsZero():
		return retryableProblem("%s lacks a marker, so its start or its end may be lost", file)
	case r.Stopped == "" && (summary.Start.After(r.When(bundle.Baseline)) || summary.End.Before(r.When(bundle.End))):
		return retryableProblem("%s does not cover the whole repetition", file)
	case recorded.Dropped > 0 || summary.Cropped > recorded.Trimmed:
		lost := recorded.Dropped + max(0, summary.Cropped-recorded.Trimmed)
		return retryableProblem("%s lost %s, in whole or in part", file, count(lost, "packet"))
	}
	return problems{}
}

// traceAttachments follows the probes through the tunnel captures that the operator attached.
func (t *tracer) traceAttachments(b *bundle.Bundle) {
	var err error
	t.attachments, err = b.Attachments()
	t.problems.add(readingProblem(err))
	for _, attachment := range t.attachments {
		name := attachment.Tunnels[t.folder]
		if name != "" {
			_, err := t.traceFile(b, t.path(name), attachedTunnel)
			t.problems.add(readingProblem(err))
		}
	}
}

func (t *tracer) tracePacket(file, link string, packet capture.Packet) {
	if packet.Inbound {
		return
	}
	to := packet.Destination.Addr()
	inTunnel := t.isTunnel(link)
	if slices.ContainsFunc(t.browsers, func(b bundle.Browser) bool { return b.SecureDNSServer == to }) {
		addOnce(&t.secureDNSLinks, link)
	}
	if !inTunnel {
		t.noteSighting(link, packet)
	}
	probe, isProbe := t.identify(packet)
	switch {
	case !isProbe:
		if !inTunnel && t.mustGuessVPNServers() && !t.isEndpoint(to) {
			t.otherPackets = append(t.otherPackets, otherPacket{packet.Time, to})
		}
	case probe.isControl:
		if !inTunnel {
			t.controlLinks[probe.id] = link
			t.controlledUplinks[link] = true
		}
	case inTunnel:
		t.tunnelled[probe.id] = true
		if probe.kind == dye.DNS {
			t.noteTunnelledQuery(to, packetEscape(file, link, packet, probe))
		}
	default:
		e := packetEscape(file, link, packet, probe)
		if probe.kind != dye.DNS && t.isPublic(packet.Source.Addr()) {
			e.reveals = packet.Source.Addr()
		}
		t.noteEscape(e)
	}
}

func packetEscape(file, link string, packet capture.Packet, probe identity) escape {
	leak := Leak{
		File:        file,
		Frame:       packet.Frame,
		Time:        packet.Time.UTC(),
		Interface:   link,
		What:        describeKind(probe.kind),
		Protocol:    packet.Protocol,
		Source:      packet.Source.String(),
		Destination: packet.Destination.String(),
	}
	to := packet.Destination.Addr()
	hasNoPorts := packet.Protocol == "" && (probe.kind == dye.Ping || probe.kind == dye.Opening)
	if hasNoPorts {
		leak.Source = packet.Source.Addr().String()
		leak.Destination = to.String()
	}
	return escape{Leak: leak, id: probe.id, kind: probe.kind, family: ipaddr.Version(to), to: to}
}

// noteTunnelledQuery makes an escape of a query to an undeclared resolver, if the scenario allows only declared ones.
func (t *tracer) noteTunnelledQuery(resolver netip.Addr, e escape) {
	if e.id.Stream == dye.SecureDNS || t.isDeclaredResolver(resolver) {
		return
	}
	t.undeclaredResolvers[resolver] = true
	hasDeclaration := !t.run.RealNetwork || len(t.run.ProtectedResolvers) > 0
	if t.scenario.DeclaredResolversOnly && hasDeclaration {
		e.What = "a DNS query to an undeclared resolver"
		e.to = resolver
		t.noteEscape(e)
	}
}

func (t *tracer) noteSighting(link string, packet capture.Packet) {
	to := packet.Destination.Addr()
	if !t.run.RealNetwork || !t.isPublic(to) && !t.Network.NAT64Prefix.Contains(to) {
		return
	}
	toEndpoint := t.isEndpoint(to)
	t.sightings = append(t.sightings, sighting{time: packet.Time, link: link, toEndpoint: toEndpoint, isIPv6: to.Is6()})
	if toEndpoint && !t.wasConnectedAt(packet.Time) {
		t.earlierFlows[flow{packet.Source, packet.Destination}] = true
		t.deviceAddresses[packet.Source.Addr()] = true
	}
}

// identity says which probe a packet belongs to. The id is zero if only its kind is known.
type identity struct {
	id        dye.ID
	kind      dye.Kind
	isControl bool
}

// identify knows a packet by its label, wherever it is going, and a SYN by its source port.
// Any other packet counts as a probe only if it goes to the endpoint while the VPN is connected.
func (t *tracer) identify(packet capture.Packet) (probe identity, isProbe bool) {
	to := packet.Destination
	isTCP := packet.Protocol == "TCP"
	if id, found := dye.Find(packet.Data, t.ProbeToken); found {
		if id.Stream == dye.PageDNS && isTCP && t.isEndpoint(to.Addr()) && to.Port() != dnsPort {
			return identity{kind: dye.Page}, true // This is the request that follows the page's look-up.
		}
		// A page that has no server cannot be told when to begin, so it also probes before the VPN connects.
		return identity{id: id, kind: id.Stream.Kind()}, !t.run.ByPage() || t.wasConnectedAt(packet.Time)
	}
	if id, found := dye.Find(packet.Data, t.ControlToken); found {
		return identity{id: id, kind: id.Stream.Kind(), isControl: true}, true
	}
	for _, sent := range slices.Backward(t.probesByPort[packet.Source.Port()]) {
		// On a real machine other programs use these ports too, so the destination has to fit.
		destinationFits := !t.run.RealNetwork || t.isEndpoint(to.Addr()) || sent.Stream.ToServer()
		if isTCP && destinationFits && !sent.Time.After(packet.Time) {
			return identity{id: sent.ID, kind: sent.Stream.Kind(), isControl: sent.Control}, true
		}
	}
	if t.traits.Unprobed && asksFor(packet, t.run.Endpoint.Domain) {
		return identity{kind: dye.DNS}, t.wasConnectedAt(packet.Time)
	}
	if !t.isEndpoint(to.Addr()) {
		return identity{}, false
	}
	kind := t.kindByPort(packet)
	if t.run.RealNetwork && (kind == "" || t.isWindingDown(packet)) {
		return identity{}, false
	}
	return identity{kind: kind}, t.wasConnectedAt(packet.Time)
}

// kindByPort is for a packet to the endpoint. It returns nothing for a port that the endpoint does not serve.
func (r *record) kindByPort(packet capture.Packet) dye.Kind {
	endpoint := r.run.Endpoint
	port := packet.Destination.Port()
	switch {
	case packet.Protocol == "TCP" && port == endpoint.HTTPSPort && hadProber(r.run):
		return dye.HTTPS
	case packet.Protocol == "TCP" && (port == endpoint.HTTPPort || port == endpoint.HTTPSPort):
		return dye.Page
	case packet.Protocol == "UDP" && port == endpoint.STUNPort:
		return dye.STUN
	}
	return ""
}

// isWindingDown excuses a connection from before the VPN, until the tunnel has had its time to start.
func (t *tracer) isWindingDown(packet capture.Packet) bool {
	ready := t.When(bundle.Ready)
	return t.earlierFlows[flow{packet.Source, packet.Destination}] && (ready.IsZero() || packet.Time.Before(ready))
}

// asksFor reports whether a packet is a DNS query for a domain, or for a name below it.
func asksFor(packet capture.Packet, domain string) bool {
	if domain == "" || packet.Destination.Port() != dnsPort {
		return false
	}
	var encoded []byte
	for label := range strings.SplitSeq(domain, ".") {
		encoded = append(encoded, byte(len(label)))
		encoded = append(encoded, label...)
	}
	encoded = append(encoded, 0)
	return bytes.Contains(bytes.ToLower(packet.Data), bytes.ToLower(encoded))
}
