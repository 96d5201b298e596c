package server

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"dyetrace/internal/server/datagram"
	"dyetrace/internal/server/metrics"
)

func (s *Server) prepareMetrics() {
	if s.Sockets["metrics"].Off() {
		return
	}
	m := metrics.New()
	s.metrics = m
	for _, listener := range s.Sockets["metrics"].TCP {
		s.loops = append(s.loops, func() error { return m.Serve(listener) })
	}
	m.Gauge("visits", "Visits in this node's memory.", nil, func() int {
		visits, _ := s.visits.Size()
		return visits
	})
	m.Gauge("visit_bytes", "What those visits are charged against the budget.", nil, func() int {
		_, bytes := s.visits.Size()
		return bytes
	})
	m.Gauge("certificate_expiry_timestamp_seconds", "When the first certificate expires; 0 while the page has none.", nil, s.firstExpiry)
	if s.node == nil {
		return
	}
	m.Gauge("store_up", "1 while the shared store answers.", nil, func() int {
		if s.node.Err() != nil {
			return 0
		}
		return 1
	})
	m.Gauge("nodes", "Nodes that were in touch when the store last answered.", nil, s.node.Nodes)
	m.Counter("store_failures_total", "Commands to the shared store that failed.", nil, s.node.Failures)
}

func (s *Server) counting(service string, handle datagram.Handler) datagram.Handler {
	if s.metrics == nil {
		return handle
	}
	var count atomic.Int64
	s.metrics.Counter("datagrams_total", "UDP datagrams received.", metrics.Labels{"service": service}, count.Load)
	return func(request []byte, source netip.AddrPort, reply func([]byte)) {
		count.Add(1)
		handle(request, source, reply)
	}
}

// reporting counts and logs each request under its route's pattern. The path may hold an address or an id.
func (s *Server) reporting(next http.Handler) http.Handler {
	log := s.config.Log
	if s.metrics == nil && !log.Enabled(context.Background(), slog.LevelDebug) {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started, answer := time.Now(), &statusWriter{w, http.StatusOK}
		next.ServeHTTP(answer, r)
		route, took := cmp.Or(r.Pattern, "none"), time.Since(started)
		if answer.status == http.StatusTemporaryRedirect || answer.status == http.StatusMovedPermanently {
			route = "none" // where the mux redirects a CONNECT, it gives the path as the pattern
		}
		s.metrics.Request(route, r.ProtoMajor, answer.status, took)
		log.Debug("request", "route", route, "http", r.ProtoMajor, "status", answer.status, "took", took)
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
