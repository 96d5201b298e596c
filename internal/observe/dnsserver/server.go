// Package dnsserver is the authoritative server for a site's zone. It notes which
// resolvers ask for a visit's names, and never recurses.
package dnsserver

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/observe/datagram"
	"dyetrace/internal/ratelimit"
)

var (
	// Limit bounds full UDP answers to each network. One visit makes about 60 queries.
	Limit = ratelimit.Policy{PerSecond: 50, Burst: 200, Bits4: 24, Bits6: 56}
	// truncationLimit bounds the empty answers, no larger than their queries, that
	// send a real resolver to TCP once it is over Limit.
	truncationLimit = ratelimit.Policy{PerSecond: 25, Burst: 25, Bits4: 24, Bits6: 56}
)

const (
	// slowDelay is beyond the second or so after which Windows, Chromium and dnsmasq's
	// clients try another resolver, and short of where resolvers give up on a server.
	slowDelay = 2 * time.Second
	maxHeld   = 1024 // answers waiting at once; beyond it they leave on time

	maxTCPConnections = 512
	tcpTimeout        = 5 * time.Second // for a query to arrive whole, and between queries

	headerLen = 12
)

// Recorder notes a query under a token, and reports whether the token is valid.
type Recorder interface {
	AddQuery(token string, query evidence.Query) bool
}

// Server answers for one zone, on any number of sockets.
type Server struct {
	zone                 Zone
	visits               Recorder
	answers, truncations *ratelimit.Limiter
	log                  *slog.Logger

	mu    sync.Mutex          // guards the two below
	held  map[string][]func() // by token: the sends that wait for its slow probe
	count int
}

// New returns a server, which limits its UDP answers if limited is set.
func New(zone Zone, visits Recorder, limited bool, log *slog.Logger) *Server {
	s := &Server{zone: zone, visits: visits, log: log, held: map[string][]func(){}}
	if limited {
		s.answers, s.truncations = ratelimit.New(Limit), ratelimit.New(truncationLimit)
	}
	return s
}

// Handle is a datagram.Handler. A probe is recorded before its answer is limited,
// so that a flood in a resolver's name cannot hide that resolver.
func (s *Server) Handle(packet []byte, source netip.AddrPort, reply func([]byte)) {
	const isResponse = 0x80
	if len(packet) < headerLen || packet[2]&isResponse != 0 {
		return
	}
	var request dns.Msg
	var response *dns.Msg
	var slow string
	if request.Unpack(packet) == nil {
		response, slow = s.answer(&request, source.Addr(), "udp")
	} else {
		response = new(dns.Msg).SetRcodeFormatError(&request)
	}

	size := dns.MinMsgSize
	if options := request.IsEdns0(); options != nil {
		size = min(int(options.UDPSize()), ednsSize)
	}
	response.Truncate(size)
	response.Compress = true // Truncate turns it off for a message that fits without
	if !s.answers.Allow(source.Addr()) {
		if !s.truncations.Allow(source.Addr()) {
			return
		}
		response.Truncated, response.Answer, response.Ns = true, nil, nil
	}
	if encoded, err := response.Pack(); err == nil {
		s.send(slow, func() { reply(encoded) })
	}
}

// send runs deliver at once, or for a slow probe when slowDelay has passed since
// the first query for it. Retries leave with that query, so a resolver gets its
// answer before it thinks the server dead.
func (s *Server) send(slowToken string, deliver func()) {
	if slowToken == "" || !s.hold(slowToken, deliver) {
		deliver()
	}
}

func (s *Server) hold(token string, deliver func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == maxHeld {
		return false
	}
	if s.held[token] == nil {
		time.AfterFunc(slowDelay, func() { s.release(token) })
	}
	s.held[token] = append(s.held[token], deliver)
	s.count++
	return true
}

func (s *Server) release(token string) {
	s.mu.Lock()
	waiting := s.held[token]
	delete(s.held, token)
	s.count -= len(waiting)
	s.mu.Unlock()
	for _, deliver := range waiting {
		deliver()
	}
}

// ServeTCP answers until the listener is closed. TCP proves its source, so it is
// not rate limited, and its answers are never held, as they would block the next.
func (s *Server) ServeTCP(listener net.Listener) error {
	server := &dns.Server{
		Listener:    netutil.LimitListener(listener, maxTCPConnections),
		ReadTimeout: tcpTimeout,
		IdleTimeout: func() time.Duration { return tcpTimeout },
		Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
			defer datagram.Recover(s.log)
			response, _ := s.answer(request, ipaddr.Normal(w.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()), "tcp")
			if w.WriteMsg(response) != nil {
				_ = w.Close()
			}
		}),
	}
	if err := server.ActivateAndServe(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
