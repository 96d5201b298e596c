package server

import (
	"context"
	"fmt"
	"sync"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/cluster"
	"dyetrace/internal/server/dnsserver"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/site"
	"dyetrace/internal/server/stunserver"
	"dyetrace/internal/server/tracker"
	"dyetrace/internal/server/visit"
)

// store holds the visits, in memory or for several nodes.
type store interface {
	site.Visits
	dnsserver.Recorder
	stunserver.Recorder
	tracker.Recorder
	Size() (visits, bytes int)
}

// openStore succeeds even if a shared store is down, since much works without it.
func (s *Server) openStore() (err error) {
	c := s.config
	if c.Store == nil {
		memory := visit.NewStore(s.limits.VisitBytes)
		memory.SharedFairly = c.RateLimits
		s.visits = memory
		return nil
	}
	hashes := s.ownHashes
	if s.Layout.QUICPort == 0 {
		hashes = func() ([]string, error) { return nil, nil }
	}
	// The other half of the memory for visits is for the copies that are on their way to the store.
	s.node, err = cluster.Open(*c.Store, c.StoreName(), s.limits.VisitBytes/2, hashes, c.Log)
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	if err := s.node.Err(); err != nil {
		s.Warnings = append(s.Warnings,
			fmt.Errorf("the store at %s does not answer (%w); the tests that need it are unavailable until it does", c.Store, err))
	}
	s.visits = s.node
	return nil
}

// StoreName returns the name under which the nodes of this site find each other in a shared store.
func (c Config) StoreName() zone.Domain { return zone.Domain(c.Layout().MainHost()) }

// runStore keeps in touch with a shared store until stop is called. Calling stop also sends whatever is still
// waiting.
func (s *Server) runStore() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	if s.node != nil {
		running.Go(func() { s.node.Run(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *Server) describeStore() site.Store {
	if address := s.config.Store; address != nil {
		return site.Store{Product: address.Product(), Encrypted: address.Encrypted()}
	}
	return site.Store{}
}

func (s *Server) pinnedHashes() ([]string, error) {
	if s.node != nil {
		return s.node.Hashes()
	}
	return s.ownHashes()
}

// sharedLimiter returns a limiter that counts across all nodes. It may wait for the store, so do not use it for
// datagrams.
func (s *Server) sharedLimiter(name string, policy ratelimit.Policy) *ratelimit.Limiter {
	limiter := s.limiter(name, policy)
	if limiter != nil && s.node != nil {
		s.node.Share(name, limiter)
	}
	return limiter
}
