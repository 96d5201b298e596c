// Package tracker notes what torrent clients tell a tracker, over HTTP (BEP 3, 7 and 23) and UDP (BEP 15).
//
// It accepts only the info hash of a live visit, and never returns a peer or a count of peers. So nobody can share files
// through it, and the hash reveals nothing of the visit.
package tracker

import (
	"net/netip"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/observe"
)

// Limit allows each network many times the dozen requests with which one client begins. It does not apply to an
// announce for a live visit, whose sender has proved its address.
var Limit = ratelimit.Policy{PerSecond: 25, Burst: 100, Bits4: 24, Bits6: 56}

// intervalSeconds is how long a client is told to wait between announces. It is short, so that a VPN that drops during
// the visit shows.
const intervalSeconds = 60

// Clients show these messages beside the tracker's URL. Each must fit into a UDP reply no larger than an announce.
const (
	noSuchTest = "This dyetrace test has ended, or never began. Remove this torrent."
	notStored  = "dyetrace cannot store this announce now."
	goOn       = "dyetrace has seen this announce. This is not an error."
)

// Recorder is the store of visits.
type Recorder interface {
	// AddAnnounce notes an announce, and reports whether the hash is a live visit's.
	AddAnnounce(hash evidence.InfoHash, announce evidence.Announce) bool
	// SiteSecret returns a key that all nodes share, or "" while there is none.
	SiteSecret() string
}

// Server answers torrent clients.
type Server struct {
	Visits  Recorder
	Limiter *proof.Limiter
	Shared  observe.SharedStore // nil where visits are in memory
}

// request is an announce as a parser reads it.
type request struct {
	hash evidence.InfoHash
	evidence.Announce
	// stopsAtFirst is set for a client that asks no further tracker once one has accepted its announce.
	stopsAtFirst bool
}

// record notes an announce, and reports whether it is for a live visit.
func (s *Server) record(r request, source netip.Addr) (live bool) {
	r.Source = source
	return s.Visits.AddAnnounce(r.hash, r.Announce)
}

// refusal returns the message with which to refuse an announce, or "" to accept it. A client that would stop at the
// first tracker is refused although its announce counts, so that it goes on to try the other paths.
func (s *Server) refusal(r request, live bool, storeErr error) string {
	switch {
	case storeErr != nil:
		return notStored
	case !live && s.Shared != nil && s.Shared.Err() != nil:
		return notStored
	case !live:
		return noSuchTest
	case r.stopsAtFirst:
		return goOn
	}
	return ""
}
