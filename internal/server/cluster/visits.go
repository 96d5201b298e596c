package cluster

import (
	"net/netip"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/server/visit"
)

func (n *Node) visitKey(handle string) string { return n.prefix + "visit:" + handle }

// Start begins a visit for a request. Only the source of a request over TCP counts as a web address.
func (n *Node) Start(source netip.Addr, overQUIC bool) (visit.Ticket, error) {
	if overQUIC {
		source = netip.Addr{}
	}
	h := newHandle(visit.Lifetime)
	if _, err := n.call(startScript, []string{n.visitKey(h.String())}, visit.Opening(source), milliseconds(visit.Lifetime)); err != nil {
		return visit.Ticket{}, err
	}
	s := n.sealer.Load()
	return visit.Ticket{
		ID:           s.seal(h, forReading),
		DNSToken:     s.seal(h, forDNS),
		STUNToken:    s.seal(h, forSTUN),
		TorrentToken: s.seal(h, forTorrent),
		ExpiresAt:    h.expiresAt(),
	}, nil
}

// join returns the key of this node's part of a visit, if the token is live.
func (n *Node) join(token string, p purpose) (key string, live bool) {
	h, live := n.sealer.Load().open(token, p)
	if live {
		key = h.String()
		n.parts.Join(key, h.expiresAt())
	}
	return key, live
}

// unknown returns the error for an id that this node cannot open. While the store is down the id may be a good
// one, so the visit is then unavailable instead of missing.
func (n *Node) unknown() error {
	if n.Err() != nil {
		return visit.ErrUnavailable
	}
	return visit.ErrNoVisit
}

// Note adds a request's connection to a visit, and waits until every node can read it.
func (n *Node) Note(id string, connection evidence.Connection, overQUIC bool) error {
	key, live := n.join(id, forReading)
	if !live {
		return n.unknown()
	}
	if n.parts.Note(key, connection, overQUIC) != nil { // there was no room even to begin
		return visit.ErrUnavailable
	}
	return n.Wait()
}

// AddQuery notes a DNS query without waiting, and reports whether the token is live.
func (n *Node) AddQuery(token string, query evidence.Query) bool {
	key, live := n.join(token, forDNS)
	return live && n.parts.AddQuery(key, query)
}

// AddSTUN does the same for a STUN request.
func (n *Node) AddSTUN(token string, source netip.Addr) bool {
	key, live := n.join(token, forSTUN)
	return live && n.parts.AddSTUN(key, source)
}

// AddAnnounce does the same for a torrent client's announce.
func (n *Node) AddAnnounce(hash evidence.InfoHash, announce evidence.Announce) bool {
	key, live := n.join(visit.TorrentToken(hash), forTorrent)
	return live && n.parts.AddAnnounceUnder(key, announce)
}

// SiteSecret returns a key that all nodes share, so that one accepts the connection ids and DNS cookies of another.
// It is empty until the store has first answered.
func (n *Node) SiteSecret() string {
	s := n.sealer.Load()
	if s == nil {
		return ""
	}
	return "tracker " + s.secret
}

// SinceSlowProbe returns the time since it was first called for the token on this node.
func (n *Node) SinceSlowProbe(token string) time.Duration {
	key, _ := n.join(token, forDNS)
	return n.parts.SinceSlowProbe(key)
}

// ReadWithSightings is Read, since a shared visit is always read whole.
func (n *Node) ReadWithSightings(id string) (evidence.Visit, error) { return n.Read(id) }

// Read returns what all nodes have seen of a visit.
func (n *Node) Read(id string) (evidence.Visit, error) {
	h, live := n.sealer.Load().open(id, forReading)
	if !live {
		return evidence.Visit{}, n.unknown()
	}
	answer, err := n.call(readScript, []string{n.visitKey(h.String()), n.prefix + "nodes"}, milliseconds(silentAfter),
		milliseconds(n.missedFor))
	if err != nil {
		return evidence.Visit{}, err
	}
	if len(answer) == 0 {
		return evidence.Visit{}, visit.ErrLost
	}
	pieces := map[string]string{}
	for i := 0; i+1 < len(answer); i += 2 {
		pieces[answer[i]] = answer[i+1]
	}
	delete(pieces, "start")
	seen, err := visit.Merge(visit.Ticket{ID: id, ExpiresAt: h.expiresAt()}, pieces)
	if answer[len(answer)-1] != "false" {
		seen.Interrupted, seen.Truncated = true, true
	}
	return seen, err
}
