package probe

import (
	"net"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"dyetrace/internal/device/network"
)

// Plain sends UDP probes as any program may, on any system. It sees no packets. It infers each fate from the routes, and from
// whether the system refuses to send.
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
	if err == nil && way.Link != "" {
		result.From, err = sendDatagram(probe)
	}
	switch {
	case network.IsRefusal(err), err == nil && way.Link == "":
	case err != nil:
		result.Fate = Untried
		result.Problem = err.Error()
	default:
		result.Link = way.Link
		result.Fate = FateOn(p.State.Link(way.Link))
		result.Route = p.Router.Match(probe.Question())
	}
	return result
}

func sendDatagram(probe Probe) (source netip.Addr, err error) {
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
			return source, err
		}
		if destination.IsLinkLocalUnicast() {
			destination = destination.WithZone(probe.Device)
		}
	}
	socket, err := dialer.Dial(kind, netip.AddrPortFrom(destination, probe.Port).String())
	if err != nil {
		return source, err
	}
	defer func() { _ = socket.Close() }()
	if probe.Destination.Is4() {
		err = ipv4.NewConn(socket).SetTTL(int(probe.HopLimit))
	} else {
		err = ipv6.NewConn(socket).SetHopLimit(int(probe.HopLimit))
	}
	if err != nil {
		return source, err
	}
	_, err = socket.Write(slices.Concat(dnsAnswerHeader, []byte("dyetrace")))
	local, _ := netip.ParseAddrPort(socket.LocalAddr().String())
	return local.Addr().WithZone(""), err
}
