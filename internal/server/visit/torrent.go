package visit

import (
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/api/evidence"
)

const (
	// maxAnnouncers leaves room for three clients, each with four addresses on three transports.
	maxAnnouncers = 36
	maxDeclared   = 4 // for each of them
	announcerCost = 512

	tokenBytes = 16
)

// InfoHash spells a visit's torrent token as an info hash: the token's bytes, and then a checksum to fill the rest.
func InfoHash(token string) (hash evidence.InfoHash) {
	raw, _ := TokenEncoding.DecodeString(token) // the token is our own
	checksum := sha256.Sum256(raw)
	copy(hash[:tokenBytes], raw)
	copy(hash[tokenBytes:], checksum[:])
	return hash
}

// TorrentToken undoes InfoHash. For the hash of any other torrent it returns "", which is no visit's token.
func TorrentToken(hash evidence.InfoHash) string {
	token := TokenEncoding.EncodeToString(hash[:tokenBytes])
	if InfoHash(token) != hash {
		return ""
	}
	return token
}

// announces is the stored form of an evidence.TorrentSource.
type announces struct {
	evidence.Announce
	Count int `json:"count"`
	// First is in Unix milliseconds.
	First int64 `json:"first"`
}

// SiteSecret returns the key that signs the tracker's connection ids and DNS cookies.
func (s *Store) SiteSecret() string { return s.secret }

// AddAnnounce notes a torrent client's announce, and reports whether the hash is a live visit's.
func (s *Store) AddAnnounce(hash evidence.InfoHash, announce evidence.Announce) bool {
	return s.AddAnnounceUnder(TorrentToken(hash), announce)
}

// AddAnnounceUnder is AddAnnounce for a caller that has the token.
func (s *Store) AddAnnounceUnder(token string, announce evidence.Announce) bool {
	return s.with(s.byTorrent, token, func(r *record, now time.Time) {
		r.addAnnounces(announces{announce, 1, now.UnixMilli()})
	})
}

func (r *record) addAnnounces(added announces) {
	i := slices.IndexFunc(r.announces, func(kept announces) bool {
		return kept.Source == added.Source && kept.Announcer == added.Announcer
	})
	if i < 0 {
		if len(r.announces) == maxAnnouncers {
			r.truncated = true
			return
		}
		i = len(r.announces)
		r.announces = append(r.announces, announces{Announce: evidence.Announce{Source: added.Source, Announcer: added.Announcer}})
		r.size += announcerCost
	}
	kept := &r.announces[i]
	kept.Count += added.Count
	kept.First = min(cmp.Or(kept.First, added.First), added.First)
	for _, address := range added.Declared {
		if !add(r, &kept.Declared, address, maxDeclared) {
			r.truncated = true
		}
	}
}

func (r *record) torrentSources() []evidence.TorrentSource {
	sources := make([]evidence.TorrentSource, len(r.announces))
	for i, kept := range r.announces {
		sources[i] = evidence.TorrentSource{
			Announcer: kept.Announcer,
			Declared:  endpoints(kept.Declared),
			Announces: kept.Count,
			FirstSeen: time.UnixMilli(kept.First).UTC(),
		}
		sources[i].Address = kept.Source
	}
	// The parts of several nodes are merged in no useful order.
	slices.SortStableFunc(sources, func(a, b evidence.TorrentSource) int { return a.FirstSeen.Compare(b.FirstSeen) })
	return sources
}

func announcesOf(source evidence.TorrentSource) announces {
	var declared []netip.Addr
	for _, e := range source.Declared {
		declared = append(declared, e.Address)
	}
	announce := evidence.Announce{Source: source.Address, Announcer: source.Announcer, Declared: declared}
	return announces{announce, source.Announces, source.FirstSeen.UnixMilli()}
}
