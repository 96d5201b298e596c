// Package capacity sizes a server's caps from the memory and descriptors that its process has.
package capacity

import "dyetrace/internal/server/limits/gate"

// These amounts of memory are in bytes.
const (
	// LeastMemory is the least for which caps are sized. A process that has less gets the same caps.
	LeastMemory = 128_000_000
	// SmallMemory is the machine for which the caps were measured, with the default IP data taking half of it.
	SmallMemory = 512_000_000
	// MostMemory is the most for which caps are sized. The processors run out long before.
	MostMemory = 64_000_000_000
)

const mostDescriptors = 1 << 20

// unprovenHandshakes does not grow with the memory, because it also bounds what forged packets can have the server send.
// Further clients only need one more round trip.
const unprovenHandshakes = 64

// Caps bound what clients can make a server hold at once.
type Caps struct {
	TCP, QUIC, DNS gate.Caps
	// Handshakes is the most QUIC handshakes from sources that have not yet proved their address.
	Handshakes int
	// RequestBytes is the memory for all the requests being handled, and VisitBytes for all the visits.
	RequestBytes int64
	VisitBytes   int
	// NewVisits is how many visits may begin in each admission.Window while the server is strained.
	NewVisits int64
	// Heap is the soft limit on Go's memory, in bytes. Go collects garbage more often as it nears the limit.
	Heap int64
}

// Caps returns caps under which a server fits into the machine, even when all of them are filled at once.
func (m Machine) Caps() Caps {
	memory := min(max(m.Memory, LeastMemory), MostMemory)
	// scale returns a cap from its value on a small machine, and from how much it grows with each further gigabyte.
	scale := func(small, perGigabyte int64) int64 {
		const megabyte = 1_000_000
		if memory < SmallMemory {
			return small * (memory / megabyte) / (SmallMemory / megabyte)
		}
		return small + perGigabyte*((memory-SmallMemory)/megabyte)/1000
	}

	// DNS over TCP, the tools, the store and the server's own files need descriptors too.
	reserved := min(m.Descriptors/4, 1536)
	tcp := min(int(scale(1536, 13_000)), m.Descriptors-reserved)
	quic := int(scale(256, 900))
	dns := min(int(scale(512, 0)), reserved/3)

	const connectionsPerVisit, visitsPerProcessor = 16, 100
	return Caps{
		// A lab opens up to 300 connections a second from one address, and all of them may hang for three seconds.
		TCP:          gate.Caps{All: tcp, Each: tcp * 2 / 3, Heavy: int(scale(64, 64))},
		QUIC:         gate.Caps{All: quic, Each: quic / 2},
		DNS:          gate.Caps{All: dns, Each: dns / 2},
		Handshakes:   unprovenHandshakes,
		RequestBytes: scale(16<<20, 24<<20),
		VisitBytes:   int(min(scale(64<<20, 48<<20), 1<<30)),
		NewVisits:    int64(max(min(tcp/connectionsPerVisit, visitsPerProcessor*m.Processors), 1)),
		Heap:         scale(224<<20, 800<<20),
	}
}
