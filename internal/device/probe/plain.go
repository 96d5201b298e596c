package probe

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"dyetrace/internal/device/network"
)

// Plain sends UDP probes as any program may, on any system. It captures nothing. It goes by the routes, and by what the system
// tells the sender.
type Plain struct {
	State  *network.State
	Router *network.Router
}

// Send sends as the user who runs this program, and from a port of the system's choice.
func (p Plain) Send(probes []Probe) []Result {
	results := make([]Result, len(probes))
	sent := allowance{}
	for i, probe := range probes {
		results[i] = Result{Probe: probe, Fate: Skipped}
		if !sent.isSpent(probe) {
			results[i] = p.sendOne(probe)
		}
		if results[i].Fate == Escaped {
			sent.spend(probe)
		}
	}
	return results
}

func (p Plain) sendOne(probe Probe) Result {
	way, err := p.Router.Find(probe.Question())
	result := Result{Probe: probe, Fate: Stopped, Routed: way.Link}
	var sent departure
	if err == nil && way.Link != "" {
		sent, err = sendDatagram(probe)
	}
	if network.IsRefusal(err) || err == nil && way.Link == "" {
		return result
	}
	if err != nil {
		return Result{Probe: probe, Problem: err.Error()}
	}
	if goesNoFurther(sent.source, probe.Destination) {
		return result
	}
	link := p.State.Link(cmp.Or(p.State.NameOf(sent.linkIndex), way.Link))
	result.Link = link.Name
	result.Fate = FateOn(link)
	result.Route = p.Router.Match(probe.Question())
	result.From = sent.source
	for _, own := range link.GlobalAddresses() {
		if link.Name != way.Link && own.Addr().Is4() == sent.source.Is4() { // A rule that turns a packet changes its source too.
			result.From = own.Addr()
		}
	}
	return result
}

type departure struct {
	source netip.Addr
	// linkIndex is 0 if the system does not say.
	linkIndex int
}

func sendDatagram(probe Probe) (departure, error) {
	socket, err := dial(probe)
	if err != nil {
		return departure{}, err
	}
	defer func() { _ = socket.Close() }()
	if probe.Destination.Is4() {
		err = ipv4.NewConn(socket).SetTTL(int(probe.HopLimit))
	} else {
		err = ipv6.NewConn(socket).SetHopLimit(int(probe.HopLimit))
	}
	raw, rawErr := socket.(*net.UDPConn).SyscallConn()
	if err != nil || rawErr != nil {
		return departure{}, fmt.Errorf("limit a probe to one hop: %s", errors.Join(err, rawErr).Error()) // This is no refusal to send.
	}
	_ = askForEgress(raw, probe.Destination.Is4()) // Without it, the routes say which link the probe left by.
	if _, err := socket.Write(slices.Concat(dnsAnswerHeader, []byte("dyetrace"))); err != nil {
		return departure{}, err
	}
	local, _ := netip.ParseAddrPort(socket.LocalAddr().String())
	return departure{local.Addr().WithZone(""), egressOf(raw)}, nil
}

func dial(probe Probe) (net.Conn, error) {
	kind := "udp6"
	if probe.Destination.Is4() {
		kind = "udp4"
	}
	var dialer net.Dialer
	if probe.Source.IsValid() {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(netip.AddrPortFrom(probe.Source, 0))
	}
	destination := probe.Destination
	if probe.Device != "" {
		if err := network.Bind(&dialer, probe.Device, kind); err != nil {
			return nil, err
		}
		if destination.IsLinkLocalUnicast() {
			destination = destination.WithZone(probe.Device)
		}
	}
	return dialer.Dial(kind, netip.AddrPortFrom(destination, probe.Port).String())
}
