package quictap

import (
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/ipv4"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/quic"
)

// socket shows each datagram to the flights before quic-go reads it.
type socket struct {
	*net.UDPConn
	batch   *ipv4.PacketConn // despite its name, it reads either family
	flights *flights
}

// ReadBatch is how quic-go reads on Linux, macOS and FreeBSD.
func (s *socket) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	n, err := s.batch.ReadBatch(messages, flags)
	for _, message := range messages[:max(n, 0)] {
		s.flights.add(addrPort(message.Addr), message.Buffers[0][:message.N])
	}
	return n, err
}

// ReadFrom is how quic-go reads elsewhere.
func (s *socket) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := s.UDPConn.ReadFrom(p)
	if err == nil {
		s.flights.add(addrPort(from), p[:n])
	}
	return n, from, err
}

func addrPort(addr net.Addr) netip.AddrPort {
	udp, _ := addr.(*net.UDPAddr)
	return udp.AddrPort()
}

const (
	// First flights are kept in generations. A generation ends after generationSize flights or after generationTime,
	// and only two are kept. A flood of Initials can therefore take at most 2 * generationSize * 2 * quic.MaxHello
	// bytes.
	generationSize = 1024
	generationTime = handshakeTimeout

	// minInitialDatagram is the least that a client may send (RFC 9000, section 14.1).
	minInitialDatagram = 1200
)

// flights holds recent first flights until quic-go has a connection for them.
type flights struct {
	mu                sync.Mutex // guards the generations and every Handshake in them
	current, previous generation
	turned            time.Time
}

type generation struct {
	byID     map[flightKey]*quic.Handshake
	bySource map[netip.AddrPort]*quic.Handshake // the newest from each
}

// flightKey includes the source, so that no client can add to another's flight.
type flightKey struct {
	source        netip.AddrPort
	destinationID string
}

func (f *flights) add(source netip.AddrPort, datagram []byte) {
	if len(datagram) < minInitialDatagram {
		return
	}
	for {
		packet, rest, err := quic.ParseInitial(datagram)
		isServed := packet.Version == quic.Version1 || packet.Version == quic.Version2
		if err != nil || !isServed {
			return
		}
		f.addPacket(source, packet)
		datagram = rest
	}
}

func (f *flights) addPacket(source netip.AddrPort, packet quic.Initial) {
	key := flightKey{source, string(packet.DestinationID)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if handshake := f.find(key); handshake != nil {
		_ = handshake.Add(packet) // quic-go drops a bad packet too
		return
	}
	// Once the server has answered, a client addresses it by the server's id but
	// keeps the first keys. That is how a lost part of the hello comes again.
	for _, g := range [...]generation{f.current, f.previous} {
		if handshake := g.bySource[source]; handshake != nil && handshake.Add(packet) == nil {
			return
		}
	}
	handshake, err := quic.NewHandshake(packet)
	if err != nil {
		return
	}
	if len(f.current.byID) >= generationSize || time.Since(f.turned) > generationTime {
		f.previous, f.turned = f.current, time.Now()
		f.current = generation{map[flightKey]*quic.Handshake{}, map[netip.AddrPort]*quic.Handshake{}}
	}
	f.current.byID[key], f.current.bySource[source] = handshake, handshake
}

func (f *flights) find(key flightKey) *quic.Handshake {
	if handshake := f.current.byID[key]; handshake != nil {
		return handshake
	}
	return f.previous.byID[key]
}

// hello returns a flight's ClientHello, or nil if it was not seen whole.
func (f *flights) hello(key flightKey) ([]byte, evidence.QUICFlight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	handshake := f.find(key)
	if handshake == nil {
		return nil, evidence.QUICFlight{}
	}
	message, _ := handshake.Hello()
	// A Retry makes a client begin again under other keys, so a part that was lost comes in a new flight.
	for _, g := range [...]generation{f.current, f.previous} {
		if again := g.bySource[key.source]; message == nil && again != nil && again.Repeats(handshake) {
			message, _ = again.Hello()
		}
	}
	return message, evidence.QUICFlight{
		VersionNumber: handshake.Version, DestinationIDLen: handshake.DestinationIDLen, SourceIDLen: handshake.SourceIDLen,
	}
}
