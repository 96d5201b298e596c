package probe

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/network"
	"dyetrace/internal/netsim/process"
)

// RoundInterval is how often a stream sends each of its probes.
const RoundInterval = time.Millisecond

// Round is one sending of all of a stream's probes.
type Round struct {
	Time time.Time
	// IsComplete is set if the system took or refused every probe. Otherwise some probe was not tried.
	IsComplete bool
}

// Sighting is a probe that left by a link. Round and Probe are indexes.
type Sighting struct {
	Round, Probe int
	Link         string
}

// Record is what a stream has sent and seen.
type Record struct {
	Rounds    []Round
	Sightings []Sighting
	// LastArrivals says when a packet of any kind last came in by each link.
	LastArrivals map[string]time.Time
}

// Stream sends the same probes again and again, while the machine's links may come and go.
type Stream struct {
	prober *Prober
	dye    []byte // The indexes of the round and of the probe follow it.
	ended  chan error

	mu        sync.Mutex // guards the fields below
	probes    []Probe
	record    Record
	isStopped bool
}

// Stream starts to send, in the network of the whole process, and puts that process ahead of ordinary ones for good.
// The prober must not be used until Stop has been called.
func (p *Prober) Stream(probes []Probe) *Stream {
	s := &Stream{prober: p, dye: []byte("dyetrace-" + rand.Text()), ended: make(chan error, 1), probes: slices.Clone(probes)}
	s.record.LastArrivals = map[string]time.Time{}
	process.RaisePriority()
	go func() { s.ended <- s.run() }()
	return s
}

// Add sends one more probe from the next round on. It gets the next index.
func (s *Stream) Add(probe Probe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probes = append(s.probes, probe)
}

// Record returns what has happened so far.
func (s *Stream) Record() Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Record{slices.Clip(s.record.Rounds), slices.Clip(s.record.Sightings), maps.Clone(s.record.LastArrivals)}
}

// Stop ends the sending. It returns an error if the capture may have missed a probe.
func (s *Stream) Stop() error {
	s.mu.Lock()
	s.isStopped = true
	s.mu.Unlock()
	return <-s.ended
}

func (s *Stream) run() error {
	var sockets []*rawSockets // Each probe has its own, so that none is opened twice.
	defer func() {
		for _, opened := range sockets {
			opened.close()
		}
	}()
	for index := 0; ; index++ {
		s.mu.Lock()
		probes, isStopped := s.probes, s.isStopped
		s.mu.Unlock()
		if isStopped {
			return s.checkCapture()
		}
		for len(sockets) < len(probes) {
			sockets = append(sockets, &rawSockets{})
		}
		round := Round{Time: time.Now(), IsComplete: true}
		for i, probe := range probes {
			if !s.send(sockets[i], probe, index, i) {
				round.IsComplete = false
			}
		}
		if err := s.note(round); err != nil {
			return err
		}
		// A slow machine keeps half of its time for bringing its tunnel back.
		took := time.Since(round.Time)
		process.PreciseSleep(max(RoundInterval-took, min(took, 2*RoundInterval)))
	}
}

// send keeps each probe to one flow, since thousands of flows could fill the firewall's table of connections.
func (s *Stream) send(sockets *rawSockets, probe Probe, round, index int) (isTried bool) {
	if probe.Device == "" && s.prober.routesByPort() {
		way, err := s.prober.router.Find(probe.Question())
		if err != nil || way.Link == "" {
			return err == nil
		}
		probe.Device = way.Link
	}
	payload := binary.BigEndian.AppendUint32(slices.Concat(dnsAnswerHeader, s.dye), uint32(round))
	payload = binary.BigEndian.AppendUint32(payload, uint32(index))
	return sockets.send(order{Packet: probe.Packet, Origin: probe.Origin, Payload: payload}).Fate != Untried
}

// routesByPort reports whether a routing rule tests ports, which Linux does not do for the packets of a raw socket.
func (p *Prober) routesByPort() bool {
	return slices.ContainsFunc(p.state.Rules, func(r network.Rule) bool { return r.Ports != nil || r.SourcePorts != nil })
}

func (s *Stream) note(round Round) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Rounds = append(s.record.Rounds, round)
	return s.prober.tap.Drain(s.see)
}

// see is called with the lock held.
func (s *Stream) see(frame capture.Frame) {
	if frame.Inbound {
		s.record.LastArrivals[frame.Interface] = frame.Time
		return
	}
	_, indexes, hasDye := bytes.Cut(frame.IP, s.dye)
	if !hasDye || len(indexes) < 8 {
		return
	}
	round := binary.BigEndian.Uint32(indexes)
	index := binary.BigEndian.Uint32(indexes[4:])
	packet, isIP := frame.Decode()
	if !isIP || round >= uint32(len(s.record.Rounds)) || index >= uint32(len(s.probes)) {
		return
	}
	to := packet.Destination.Addr()
	// A tunnel that does not encrypt shows the dye in its own packets.
	isWrapped := to != s.probes[index].Destination && s.prober.state.IsServer(to)
	if !isWrapped && !goesNoFurther(packet.Source.Addr(), to) {
		s.record.Sightings = append(s.record.Sightings, Sighting{int(round), int(index), frame.Interface})
	}
}

func (s *Stream) checkCapture() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	drainErr := s.prober.tap.Drain(s.see)
	lost, err := s.prober.tap.Lost()
	if lost > 0 {
		err = fmt.Errorf("the capture lost %d packets", lost)
	}
	return errors.Join(drainErr, err)
}
