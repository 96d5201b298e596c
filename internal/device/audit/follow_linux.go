package audit

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/resolvers"
)

const (
	// markedZone is reserved (RFC 2606). Unlike .test and .invalid, resolvers do not answer for it themselves.
	markedZone = ".dyetrace.example."
	// answerWait is how long a stub gets to pass a query on. Its answer is not needed.
	answerWait = 1500 * time.Millisecond
)

// followStubs asks each stub about a marked name, and watches where that goes. A stub sends with an ordinary hop limit,
// so it is asked only while nothing suggests that the name would leave outside the tunnel.
func (e *evidence) followStubs(ctx context.Context, prober *probe.Prober, machine probe.Sender) {
	for _, l := range e.lookups {
		if l.isInUse() && anyWith(l.results, probe.Local) { // A rule or a container takes the queries.
			e.setup.Stubs = append(e.setup.Stubs, resolvers.Stub{Address: l.Address})
		}
		// Some tunnels' programs, such as Tailscale's, take the queries themselves and pass them on outside.
		carried, _ := firstWith(l.results, probe.Tunnelled)
		tunnel := e.state.Tunnel(carried.Link)
		if l.isInUse() && l.Address.IsValid() && tunnel != nil && tunnel.Kind != network.WireGuard && tunnel.Kind != network.OpenVPN {
			e.setup.Stubs = append(e.setup.Stubs, resolvers.Stub{Address: l.Address, Program: tunnel.Kind, Understood: true})
		}
	}
	for _, stub := range e.setup.Stubs {
		isKnownToLeak := slices.ContainsFunc(e.lookups, func(l *lookup) bool { return l.isInUse() && anyWith(l.results, probe.Escaped) })
		hasLeaked := slices.ContainsFunc(e.trails, func(t trail) bool { return e.isOutside(t.link) })
		if e.vpn() == nil || isKnownToLeak || hasLeaked || slices.ContainsFunc(e.setup.Stubs, func(s resolvers.Stub) bool { return s.Outside }) {
			return
		}
		found, connections := e.follow(ctx, prober, stub)
		for _, socket := range connections {
			l := e.newLookup(e.resolverBehind(stub, socket))
			send(machine, &l.trial)
			e.lookups = append(e.lookups, l)
		}
		e.trails = append(e.trails, found)
	}
}

// follow also returns the connections of a stub whose settings are not understood, since those may be encrypted.
func (e *evidence) follow(ctx context.Context, prober *probe.Prober, stub resolvers.Stub) (found trail, connections []network.Socket) {
	label := strings.ToLower(rand.Text())
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	go func() {
		defer cancel()
		_, _ = dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(label+markedZone, dns.TypeA), stub.Address.String())
	}()
	found.stub = stub
	seeName := func(frame capture.Frame) {
		isOnItsWay := e.isOutside(frame.Interface) || e.state.Link(frame.Interface).Role == network.RoleTunnel && found.link == ""
		if frame.Inbound || !isOnItsWay || !bytes.Contains(bytes.ToLower(frame.IP), []byte(label)) {
			return
		}
		packet, _ := frame.Decode()
		if !slices.ContainsFunc(e.state.Servers(), func(flow firewall.Flow) bool { return flow.Server == packet.Destination }) {
			found.link = frame.Interface
			found.to = packet.Destination.Addr()
		}
	}
	_ = prober.Watch(seeName, func() bool { // If this fails, the name counts as not seen.
		if !stub.Understood && stub.ProcessID != 0 {
			connections = e.withNewConnections(connections, stub.ProcessID)
		}
		return ctx.Err() != nil
	})
	found.connections = len(connections)
	return found, connections
}

func (e *evidence) withNewConnections(known []network.Socket, processID int) []network.Socket {
	sockets, _ := network.Sockets()
	for _, socket := range (network.Process{ID: processID}).Own(sockets) {
		isKnown := slices.ContainsFunc(known, func(other network.Socket) bool { return other.Remote == socket.Remote })
		// A client's connection to the stub has the stub's own port at this end.
		isFromClient := socket.Local.Port() < 1024
		if !isKnown && !isFromClient && !e.state.IsOwn(socket.Remote.Addr()) && len(known) < mostOfEachKind {
			known = append(known, socket)
		}
	}
	return known
}

func (e *evidence) resolverBehind(stub resolvers.Stub, socket network.Socket) resolvers.Resolver {
	return resolvers.Resolver{
		Address:   socket.Remote,
		Encrypted: socket.Protocol == firewall.TCP && socket.Remote.Port() != resolvers.Port,
		Program:   stub.Program,
		Place:     "its settings",
		User:      &socket.User,
		Source:    socket.Local.Addr(),
		Device:    e.state.NameOf(socket.DeviceIndex),
		Mark:      socket.Mark,
	}
}
