package server

import (
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/server/limits/admission"
	"dyetrace/internal/server/limits/capacity"
	"dyetrace/internal/server/limits/gate"
	"dyetrace/internal/server/limits/losses"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/limits/share"
	"dyetrace/internal/server/metrics"
	"dyetrace/internal/server/routing"
)

// refusalTimeout is how long a client gets to read a refusal. It is short, because refused requests are outside
// the budget.
const refusalTimeout = 250 * time.Millisecond

// limits are the caps in use, and what the parts of a server tell each other about them.
type limits struct {
	capacity.Caps
	tcp, quic *gate.Gate
	requests  *share.Budget
	door      *admission.Door
	// visitors are the addresses that have lately taken a test over TCP or QUIC. It is nil without rate limits.
	visitors *proof.Addresses
	losses   *losses.Log
}

func (s *Server) prepareLimits() {
	l := &s.limits
	l.losses = new(losses.Log)
	l.tcp = s.gate("tcp", l.TCP)
	l.tcp.Lost = l.losses.Note
	l.quic = s.gate("quic", l.QUIC)
	l.quic.Lost = l.losses.Note
	l.requests = s.budget(l.RequestBytes, share.Quarter)
	l.door = admission.New(s.budget(l.NewVisits, share.Half), l.isStrained)
	s.metrics.Refusals("new_visits", l.door.Refused)
	if s.config.RateLimits {
		l.visitors = proof.NewAddresses()
	}
	if s.node != nil {
		s.node.ShareCrowd(l.visitors, l.losses)
	}
}

// isStrained reports whether half of something is in use. The other half is for the visits that have begun.
func (l *limits) isStrained() bool {
	return l.requests.Used() > l.RequestBytes/2 ||
		l.tcp.IsCrowded(admission.Window) ||
		l.quic.IsCrowded(admission.Window) ||
		admission.ProcessorsAreBehind()
}

func (s *Server) gate(kind string, caps gate.Caps) *gate.Gate {
	s.metrics.Gauge("connections_cap", "The most connections at once.", metrics.Labels{"kind": kind}, func() int { return caps.All })
	if !s.config.RateLimits {
		caps.Each = 0
	}
	g := gate.New(caps)
	s.metrics.Gauge("connections", "Connections that are open.", metrics.Labels{"kind": kind}, g.Open)
	s.metrics.Refusals(kind, g.Shed)
	return g
}

func (s *Server) budget(all, part int64) *share.Budget {
	if !s.config.RateLimits {
		part = share.Whole
	}
	return share.New(all, part)
}

// replyLimiter limits the replies to datagrams. The policy is for sources that are not known as visitors.
func (s *Server) replyLimiter(name string, unproven ratelimit.Policy) *proof.Limiter {
	if !s.config.RateLimits {
		return nil
	}
	limiter := proof.NewLimiter(s.limits.visitors, unproven)
	s.metrics.Refusals(name, limiter.Refused)
	return limiter
}

// requestCost estimates the bytes of memory that a request takes. It is generous, because headers are held in
// several forms at once.
func requestCost(r *http.Request) int64 {
	const base, copies, perField = 24 << 10, 4, 32
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += perField + len(name) + len(value)
		}
	}
	return int64(base + copies*size)
}

// reserve counts a request against the budget, and reports whether it fits.
func (l *limits) reserve(r *http.Request, cost int64) bool {
	// Over HTTP/1 an ended context proves nothing, since it also ends when the client closes only its sending side.
	abandoned := r.ProtoMajor > 1 && r.Context().Err() != nil
	// A request that its client has abandoned is still evidence. But a flood of them is cheap to send,
	// so they may use only the first eighth of the budget.
	if abandoned && l.requests.Used() > l.RequestBytes/8 {
		return false
	}
	return l.requests.Take(routing.Source(r), cost)
}

// capRequests refuses requests that do not fit into the budget. The caps on connections are not enough, because
// one connection can carry many requests at once.
func (s *Server) capRequests(next http.Handler) http.Handler {
	var refused, inFlight atomic.Int64
	s.metrics.Gauge("requests_in_flight", "Requests being handled.", nil, func() int { return int(inFlight.Load()) })
	s.metrics.Refusals("requests", refused.Load)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cost := requestCost(r)
		if !s.limits.reserve(r, cost) {
			refused.Add(1)
			refuseAsBusy(w, r)
			return
		}
		inFlight.Add(1)
		defer inFlight.Add(-1)
		defer s.limits.requests.Return(routing.Source(r), cost)
		next.ServeHTTP(w, r)
		// Over HTTP/2, an answer that the client does not read keeps its request and a goroutine alive.
		// Flushing waits for the client, so the request stays in the budget meanwhile. It costs an extra
		// frame, so it is skipped for a small request on a quiet server.
		const small, few = 40 << 10, 1000
		if r.ProtoMajor == 2 && (cost > small || runtime.NumGoroutine() > few) {
			_ = http.NewResponseController(w).Flush()
		}
	})
}

func refuseAsBusy(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(refusalTimeout))
	// Any origin may read this refusal, which holds no secret. The page needs to tell it from a blocked path.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	busy := problem.Busy()
	if !strings.HasPrefix(r.Header.Get("Accept"), "text/html") {
		busy.Write(w)
		return
	}
	// A browser that is opening a page has no script yet to try again, so this header has it do that.
	seconds := strconv.Itoa(int(busy.RetryAfter.Seconds()))
	w.Header().Set("Refresh", seconds)
	w.Header().Set("Retry-After", seconds)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(busy.Status)
	_, _ = io.WriteString(w, "The server is busy. This page will try again in a moment.\n")
}
