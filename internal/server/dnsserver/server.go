// Package dnsserver is the authoritative server for a site's zone. It notes which
// resolvers ask for a visit's names, and never recurses.
package dnsserver

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/semaphore"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/server/limits/gate"
	"dyetrace/internal/server/observe"
)

const (
	// slowDelay is how long the answer to a slow probe is held. It is long enough for an impatient device to try its
	// next resolver, and short enough that a resolver does not give up on this server.
	slowDelay = 2 * time.Second
	// maxHeld is how many answers may wait at once. Beyond it they are dropped, which keeps the device waiting too.
	maxHeld = 16_384

	headerLen = 12
)

// Recorder is the store of visits, by their DNS tokens.
type Recorder interface {
	// AddQuery notes a query, and reports whether the token is valid.
	AddQuery(token string, query evidence.Query) bool
	// SinceSlowProbe returns the time since it was first called for the token.
	SinceSlowProbe(token string) time.Duration
	// SiteSecret returns a key that all nodes share, or "" while there is none.
	SiteSecret() string
}

// Challenges holds the TXT records that prove the domain to a certificate authority.
type Challenges interface {
	// Values takes a name in lower case, without a final dot.
	Values(name string) ([]string, error)
}

// Server answers for one zone, on any number of sockets.
type Server struct {
	// These may be set before the server answers.
	Lab        observe.LabLog
	Challenges Challenges
	Shared     observe.SharedStore // nil where visits are in memory
	// Connections caps those over TCP.
	Connections *gate.Gate

	zone   Zone
	visits Recorder
	limits limits
	log    *slog.Logger
	held   *semaphore.Weighted
}

// New returns a server, which limits its UDP answers if limited is set.
func New(zone Zone, visits Recorder, limited bool, log *slog.Logger) *Server {
	s := &Server{zone: zone, visits: visits, log: log, held: semaphore.NewWeighted(maxHeld)}
	s.Connections = gate.New(gate.Caps{All: defaultConnections})
	if limited {
		s.limits = newLimits()
	}
	return s
}

// Limited counts the answers that were truncated or dropped for a limit.
func (s *Server) Limited() int64 { return s.limits.answers.Refused() }

// Handle is a datagram.Handler. A probe is recorded before its answer is limited,
// so that a flood in a resolver's name cannot hide that resolver.
func (s *Server) Handle(packet []byte, source netip.AddrPort, reply func([]byte)) {
	if !isQuery(packet) {
		return
	}
	response, how := s.answer(packet, source.Addr(), "udp")
	response.Truncate(how.udpSize)
	response.Compress = true // Truncate turns it off for a message that fits without
	if !s.limits.allowAnswer(source.Addr(), how) {
		if !s.limits.allowTruncation(source.Addr(), how) {
			return
		}
		emptyAndTruncate(response)
	}
	if !how.unsettled {
		s.send(response, how.slowToken, reply)
		return
	}
	s.Shared.Settle(func(err error) {
		if err != nil {
			how.slowToken = ""
			fail(response)
		}
		s.send(response, how.slowToken, reply)
	})
}

func isQuery(packet []byte) bool {
	const isResponse = 0x80
	return len(packet) >= headerLen && packet[2]&isResponse == 0
}

// fail turns a response into SERVFAIL, which sends a resolver to another node.
func fail(response *dns.Msg) {
	response.Rcode, response.Authoritative, response.Answer, response.Ns = dns.RcodeServerFailure, false, nil, nil
}

// send replies at once, except to a slow probe. Those replies are held until slowDelay after the visit's first
// query for it. Retries are thus answered together with the first query, and later queries at once, so a resolver
// does not conclude that the server is dead.
func (s *Server) send(response *dns.Msg, slowToken string, reply func([]byte)) {
	encoded, err := response.Pack()
	if err != nil {
		return
	}
	var wait time.Duration
	if slowToken != "" {
		wait = slowDelay - s.visits.SinceSlowProbe(slowToken)
	}
	switch {
	case wait <= 0:
		reply(encoded)
	case s.held.TryAcquire(1):
		time.AfterFunc(wait, func() {
			defer s.held.Release(1)
			reply(encoded)
		})
	}
}
