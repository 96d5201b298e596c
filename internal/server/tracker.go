package server

import (
	"net/netip"

	"github.com/pion/stun/v3"

	"dyetrace/internal/server/datagram"
	"dyetrace/internal/server/tracker"
)

func (s *Server) prepareTracker() {
	if !s.config.Tracker {
		return
	}
	s.tracker = &tracker.Server{Visits: s.visits, Limiter: s.replyLimiter("tracker", tracker.Limit)}
	if s.node != nil {
		s.tracker.Shared = s.node
	}
}

// besideTracker lets the UDP tracker share STUN's port, so that an operator has no further port to open. Every STUN
// message has a magic cookie in a place where no request to the tracker has it.
func (s *Server) besideTracker(handleSTUN datagram.Handler) datagram.Handler {
	if s.tracker == nil {
		return handleSTUN
	}
	return func(packet []byte, source netip.AddrPort, reply func([]byte)) {
		if stun.IsMessage(packet) {
			handleSTUN(packet, source, reply)
		} else {
			s.tracker.HandleUDP(packet, source, reply)
		}
	}
}
