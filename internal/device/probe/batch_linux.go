package probe

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/network"
)

// batch matches the packets of a capture with the probes of one call.
type batch struct {
	state   *network.State
	dye     []byte // The probe's index follows it.
	results []Result
	// lastHasArrived is set once the last probe has been seen coming in.
	lastHasArrived bool
}

func newBatch(state *network.State, probes []Probe) *batch {
	b := &batch{state: state, dye: []byte("dyetrace-" + rand.Text()), results: make([]Result, len(probes))}
	for i, probe := range probes {
		b.results[i].Probe = probe
	}
	return b
}

func (b *batch) payload(index int) []byte {
	return binary.BigEndian.AppendUint32(slices.Concat(dnsAnswerHeader, b.dye), uint32(index))
}

// record notes how the sending went. It is called before the probe can have been seen.
func (b *batch) record(r receipt) {
	b.results[r.Index].Fate = r.Fate
	b.results[r.Index].Problem = r.Problem
}

func (b *batch) awaitsAny() bool {
	return slices.ContainsFunc(b.results, func(r Result) bool { return r.Fate == Vanished })
}

func (b *batch) see(frame capture.Frame) {
	_, rest, hasDye := bytes.Cut(frame.IP, b.dye)
	if !hasDye || len(rest) < 4 {
		return
	}
	index := binary.BigEndian.Uint32(rest)
	packet, isIP := frame.Decode()
	if !isIP || index >= uint32(len(b.results)) {
		return
	}
	if frame.Inbound {
		b.lastHasArrived = b.lastHasArrived || int(index) == len(b.results)-1
		return
	}
	result := &b.results[index]
	fate := FateOn(b.state.Link(frame.Interface))
	if fate == Escaped && goesNoFurther(packet.Source.Addr(), packet.Destination.Addr()) {
		fate = Stopped
	}
	// A firewall that rejects a probe quotes it, in an ICMP error to the sender.
	isError := fate == Local && packet.Protocol == ""
	switch {
	case result.Fate == Tunnelled && fate == Escaped && packet.Destination.Addr() != result.Destination:
		result.Readable = true
	case fate > result.Fate && !isError:
		result.Fate = fate
		result.Link = frame.Interface
		result.From = packet.Source.Addr()
	}
}
