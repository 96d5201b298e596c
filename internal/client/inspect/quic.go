package inspect

import (
	"bytes"
	"errors"
	"net/netip"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/fingerprint/quic"
	"dyetrace/internal/fingerprint/wire"
)

// flight is a QUIC client's first.
type flight struct {
	handshake *quic.Handshake
	firstID   string // which its keys come from
}

// addInitials reports whether the datagram began with an Initial packet.
func (in *inspector) addInitials(seen sighting, s segment) bool {
	const longHeader = 0x80
	rest := s.payload
	for len(rest) > 0 && rest[0]&longHeader != 0 {
		packet, after, err := quic.ParseInitial(rest)
		if err != nil {
			break
		}
		in.addInitial(seen, s, packet, len(rest)-len(after))
		// Firefox pads a datagram with zeroes. With segmentation offload, a capture shows the next datagram right behind them.
		rest = bytes.TrimLeft(after, "\x00")
	}
	if len(rest) < len(s.payload) {
		return true
	}
	isCutShort := quic.StartsInitial(rest)
	if isCutShort {
		in.count(unreadableHello, seen.frame)
	}
	return isCutShort
}

// addRelayedInitials reports whether the datagram held an Initial packet behind a relay's header.
func (in *inspector) addRelayedInitials(seen sighting, s segment) bool {
	at := findInitial(s.payload)
	if at < 0 {
		return false
	}
	s.payload = s.payload[at:]
	return in.addInitials(seen, s)
}

func (in *inspector) addInitial(seen sighting, s segment, packet quic.Initial, size int) {
	named := func(kind, id string) key { return key{s.from, s.to, kind + id} }
	if _, done := in.recall(named("keys ", string(packet.DestinationID))); done {
		return
	}
	k := named("source ", string(packet.SourceID))
	w := in.waiting[k]
	if w == nil || w.handshake.Add(packet) != nil {
		// A server's packets, and a client's later ones, do not open with keys from their own id.
		handshake, err := quic.NewHandshake(packet)
		if err != nil {
			if in.mayStartConnection(s, packet) {
				in.count(sealedInitials, seen.frame)
				in.remember(clientKey(s.from, s.to, packet.SourceID), finished{})
			}
			return
		}
		in.remember(clientKey(s.from, s.to, packet.SourceID), finished{})
		if w != nil {
			in.forget(w) // after a Retry the client starts again, under new keys
		}
		w = in.start(k, seen, "quic")
		w.flight, w.QUIC.Availability = flight{handshake, string(packet.DestinationID)}, unfinished
		in.charge(w, quic.MaxHello)
	}
	in.charge(w, size)
	message, err := w.handshake.Hello()
	if errors.Is(err, wire.ErrIncomplete) {
		return
	}
	in.remember(named("keys ", w.firstID), finished{})
	hello := named("random ", randomOf(message))
	if _, repeated := in.recall(hello); repeated {
		in.forget(w)
		return
	}
	in.remember(hello, finished{})
	h := w.handshake
	w.TLS, w.QUIC = evidence.FromQUICHello(message,
		evidence.QUICFlight{VersionNumber: h.Version, DestinationIDLen: h.DestinationIDLen, SourceIDLen: h.SourceIDLen}, evidence.Negotiated{})
	in.finish(w)
}

// clientKey names a connection by the id that its client chose for itself, which the Initials of both sides carry.
func clientKey(client, server netip.AddrPort, id []byte) key {
	return key{client, server, "client " + string(id)}
}

// mayStartConnection is false for a server's Initial, and for a later one of a client that has been seen.
func (in *inspector) mayStartConnection(s segment, packet quic.Initial) bool {
	const shortestFirstID = 8 // RFC 9000, section 7.2
	_, isFromClient := in.recall(clientKey(s.from, s.to, packet.SourceID))
	_, isToClient := in.recall(clientKey(s.to, s.from, packet.DestinationID))
	isFromService := s.from.Port() < firstRegistered && s.to.Port() >= firstRegistered
	return !isFromClient && !isToClient && !isFromService && len(packet.DestinationID) >= shortestFirstID
}
