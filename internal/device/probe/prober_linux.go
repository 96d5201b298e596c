package probe

import (
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
)

const (
	// longestPacket is more than a probe takes, even inside a tunnel. Bulk traffic is longer, and so never reaches the capture.
	longestPacket = 600
	// neighbourWait is a little more than the second after which Linux asks again for its router's hardware address.
	neighbourWait = 1200 * time.Millisecond
	// tunnelWait gives a tunnel's program the time to pass a probe on.
	tunnelWait = 40 * time.Millisecond
	pollPause  = 2 * time.Millisecond
	// drainEvery keeps a long list of probes from filling the capture's queue.
	drainEvery = 200
)

// Options say where a Prober works.
type Options struct {
	// Helper is a command that calls ServeOrders. It sends the probes that come from another cgroup.
	Helper []string
	// Sealed is set on a copy of a machine. There a packet has passed every link by the time that it has been sent.
	Sealed bool
}

// Prober sends probes of any protocol as any user, and watches every link for them. It needs root.
// Its methods must be called in the network in which it was opened, and by one goroutine at a time.
type Prober struct {
	state   *network.State
	options Options
	tap     *capture.Tap
	router  *network.Router
	// nextPort gives each probe a flow of its own, so that none inherits what the firewall remembers of another.
	nextPort uint16
}

// Open starts to watch the calling thread's network, which the state describes. Close must be called.
func Open(state *network.State, options Options) (*Prober, error) {
	tap, err := capture.OpenTap(longestPacket)
	if err != nil {
		return nil, err
	}
	router, err := network.NewRouter(state)
	if err != nil {
		return nil, errors.Join(err, tap.Close())
	}
	return &Prober{state: state, options: options, tap: tap, router: router, nextPort: uint16(mathrand.Uint32())}, nil
}

// Close ends the watching.
func (p *Prober) Close() {
	p.router.Close()
	_ = p.tap.Close()
}

// Send sends the probes, and waits until each has been seen or can no longer be expected.
func (p *Prober) Send(probes []Probe) []Result {
	b := newBatch(p.state, probes)
	var sockets rawSockets
	defer sockets.close()
	sent := allowance{}
	fromCgroups := map[string][]order{}
	for i, probe := range probes {
		result := &b.results[i]
		way, err := p.router.Find(probe.Question())
		result.Routed = way.Link
		leadsOut := way.Link != "" && FateOn(p.state.Link(way.Link)) == Escaped
		switch {
		case err != nil:
			result.Problem = err.Error()
		case way.Link == "":
			result.Fate = Stopped
		case leadsOut && sent.isSpent(probe):
			result.Fate = Skipped
		case probe.Cgroup != "":
			fromCgroups[probe.Cgroup] = append(fromCgroups[probe.Cgroup], p.orderFor(b, i, way))
		default:
			b.record(sockets.send(p.orderFor(b, i, way)))
			if leadsOut && result.Fate == Vanished {
				sent.spend(probe)
			}
		}
		if i%drainEvery == drainEvery-1 {
			_ = p.tap.Drain(b.see) // A probe that this misses counts as vanished.
		}
	}
	for cgroup, orders := range fromCgroups {
		for _, answer := range sendFromCgroup(p.options.Helper, cgroup, orders) {
			b.record(answer)
		}
	}
	return p.finish(b)
}

func (p *Prober) orderFor(b *batch, index int, way network.Way) order {
	probe := b.results[index].Probe
	// Linux routes a raw socket's packets without their ports, so the probe is put on the way that an ordinary socket would take.
	if probe.Device == "" && p.routesByPort() {
		probe.Device = way.Link
	}
	return order{Index: index, Packet: p.withOwnFlow(probe), Origin: probe.Origin, Payload: b.payload(index)}
}

func (p *Prober) withOwnFlow(probe Probe) firewall.Packet {
	const sparePorts = 10_000
	if probe.SourcePort == firewall.UsualSourcePort && !probe.Established {
		p.nextPort = (p.nextPort + 1) % sparePorts
		probe.SourcePort += 1 + p.nextPort
	}
	return probe.Packet
}

func (p *Prober) finish(b *batch) []Result {
	began := time.Now()
	err := p.Watch(b.see, func() bool {
		waited := time.Since(began)
		return p.options.Sealed || waited > neighbourWait || waited > tunnelWait && !b.awaitsAny()
	})
	for i := range b.results {
		result := &b.results[i]
		switch {
		case result.Fate == Vanished && p.options.Sealed && err == nil:
			result.Fate = Stopped
		case result.Fate == Escaped && result.Routed != "":
			result.Route = p.router.Match(result.Question())
		}
	}
	return b.results
}

// Poke sends probes without following them, so that Watch can show what they cause. It reports whether the system took any.
func (p *Prober) Poke(probes []Probe) (isSent bool) {
	b := newBatch(p.state, probes)
	var sockets rawSockets
	defer sockets.close()
	for i := range probes {
		b.record(sockets.send(p.orderFor(b, i, network.Way{})))
	}
	return b.awaitsAny()
}

// Watch shows the short packets that pass any link, until isDone says so.
func (p *Prober) Watch(each func(capture.Frame), isDone func() bool) error {
	for {
		wasDone := isDone()
		if err := p.tap.Drain(each); err != nil || wasDone {
			return err
		}
		time.Sleep(pollPause)
	}
}

// Receive has the probes arrive from elsewhere, and reports where the machine passed them on. The function that delivers them
// must keep their order.
func (p *Prober) Receive(probes []Probe, deliver func(packet firewall.Packet, payload []byte) error) []Result {
	if len(probes) == 0 {
		return nil
	}
	// One more probe goes last. Once that has arrived, the machine has dealt with all the others.
	b := newBatch(p.state, append(slices.Clip(probes), probes[0]))
	for i := range b.results {
		b.record(receiptOf(i, deliver(p.withOwnFlow(b.results[i].Probe), b.payload(i))))
		if i%drainEvery == drainEvery-1 {
			_ = p.tap.Drain(b.see)
		}
	}
	began := time.Now()
	_ = p.Watch(b.see, func() bool { return b.lastHasArrived || time.Since(began) > neighbourWait })
	if !b.lastHasArrived {
		return b.results[:len(probes)]
	}
	return p.finish(b)[:len(probes)]
}
