package evidence

import (
	"net/netip"
	"slices"
	"time"
)

// InfoHash names a torrent (BEP 3).
type InfoHash [20]byte

// The ways in which a torrent client can reach a tracker.
const (
	TrackerHTTP  = "http"
	TrackerHTTPS = "https"
	TrackerUDP   = "udp"
)

// Announcer is what a torrent client says of itself, and how it said so. Its texts are the client's own.
type Announcer struct {
	Transport string `json:"transport"` // TrackerHTTP, TrackerHTTPS or TrackerUDP
	// Client is the User-Agent, or else the name that the peer id stands for. It may be empty.
	Client string `json:"client"`
	// Port is where the client says that peers can reach it.
	Port uint16 `json:"port"`
	// DeclaredName is what the client gave in place of an address, as BEP 3 allows. It is never looked up.
	DeclaredName string `json:"declared_name,omitempty"`
}

// Announce is one request in which a torrent client reports to a tracker.
type Announce struct {
	Source netip.Addr `json:"source"`
	Announcer
	// Declared holds the addresses that the client asks the tracker to hand to peers.
	Declared []netip.Addr `json:"declared,omitempty"`
}

// TorrentSource sums up the announces that came from one address and have the same Announcer.
type TorrentSource struct {
	Endpoint
	Announcer
	Declared  []Endpoint `json:"declared"`
	Announces int        `json:"announces"`
	FirstSeen time.Time  `json:"first_seen"`
}

// TorrentAddresses returns the addresses that announces came from, and the further ones that they declared. Each is
// listed once.
func TorrentAddresses(sources []TorrentSource) (seen, declared []Endpoint) {
	isListed := func(e Endpoint) bool {
		isSame := func(other Endpoint) bool { return other.Address == e.Address }
		return slices.ContainsFunc(seen, isSame) || slices.ContainsFunc(declared, isSame)
	}
	for _, source := range sources {
		if !isListed(source.Endpoint) {
			seen = append(seen, source.Endpoint)
		}
	}
	for _, source := range sources {
		for _, e := range source.Declared {
			if !isListed(e) {
				declared = append(declared, e)
			}
		}
	}
	return seen, declared
}
