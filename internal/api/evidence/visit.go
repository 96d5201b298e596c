package evidence

import (
	"net/netip"
	"time"
)

// Visit lists every source from which one visit's probes arrived. Each list is in the order of first arrival. An
// empty list means only that nothing arrived.
type Visit struct {
	Schema    int       `json:"schema"`
	ID        string    `json:"id"`
	ExpiresAt time.Time `json:"expires_at"`

	HTTP []Endpoint   `json:"http"` // sources of requests over TCP
	QUIC []Connection `json:"quic"` // one for each source
	STUN []Endpoint   `json:"stun"`

	TorrentSources []TorrentSource `json:"torrent_sources"`

	Resolvers     []Resolver `json:"resolvers"`
	DNSProbesSeen int        `json:"dns_probes_seen"` // distinct names, over all resolvers

	// Truncated means that some sources may be missing, because a limit was reached or the visit was Interrupted.
	Truncated bool `json:"truncated"`
	// Interrupted means that one of the site's servers could not pass on what it saw. It implies Truncated.
	Interrupted bool `json:"interrupted,omitempty"`

	// Sightings have a route of their own, since only the watch page needs them.
	Sightings []Sighting `json:"-"`
}

// Sighting is when a visit's probes arrived at one service from one source.
type Sighting struct {
	Service string   `json:"service"` // ServiceHTTP, ServiceSTUN or ServiceDNS
	Source  Endpoint `json:"source"`
	// ClientSubnet is what the resolver passed on at these times, if anything.
	ClientSubnet *ClientSubnet `json:"client_subnet,omitempty"`
	// Times are Unix milliseconds by the server's clock. A burst of packets counts as one time.
	Times []int64 `json:"times"`
}

// Resolver is an address that asked the authoritative server for a visit's names.
type Resolver struct {
	Endpoint

	Queries       int            `json:"queries"`
	QueryTypes    map[string]int `json:"query_types"`
	Transports    []string       `json:"transports"`
	Probes        []string       `json:"probes"` // the part of each name after the token
	ProbesSeen    int            `json:"probes_seen"`
	EDNS          bool           `json:"edns"`
	ClientSubnets []ClientSubnet `json:"client_subnets"`
	Habits
}

// Habits are what the form of a resolver's queries shows. A field that is not set means only that no query showed it.
type Habits struct {
	// EDNSSize is the largest answer over UDP that a query offered to take, in bytes (RFC 6891).
	EDNSSize int `json:"edns_size,omitempty"`
	// MixedCase and LowerCase say whether a name came with capital letters, and whether one came without.
	MixedCase bool `json:"mixed_case,omitempty"`
	LowerCase bool `json:"lower_case,omitempty"`
	// ShortenedName and WholeName say how it asked for the long name that one probe is an alias of. Only a resolver
	// that minimises names (RFC 9156) asks for a shortened form.
	ShortenedName bool `json:"shortened_name,omitempty"`
	WholeName     bool `json:"whole_name,omitempty"`
}

// Add takes in what further queries showed. Their order makes no difference.
func (h *Habits) Add(more Habits) {
	h.EDNSSize = max(h.EDNSSize, more.EDNSSize)
	h.MixedCase = h.MixedCase || more.MixedCase
	h.LowerCase = h.LowerCase || more.LowerCase
	h.ShortenedName = h.ShortenedName || more.ShortenedName
	h.WholeName = h.WholeName || more.WholeName
}

// ClientSubnet is a network on whose behalf a resolver said it was asking (RFC
// 7871), with what IP data says about its first address.
type ClientSubnet struct {
	Prefix netip.Prefix `json:"prefix"`
	Endpoint
}

// Query is one DNS question under a visit's token.
type Query struct {
	Source       netip.Addr
	Probe        string
	Type         string
	Transport    string // "udp" or "tcp"
	EDNS         bool
	ClientSubnet netip.Prefix // the zero value where none was sent
	Habits
}

// Describe uses lookup to fill in the owner of every listed address. QUIC connections have theirs already.
func (v *Visit) Describe(lookup func(netip.Addr) Endpoint) {
	describe(v.HTTP, v.Resolvers, lookup)
	describe(v.STUN, nil, lookup)
	for i := range v.TorrentSources {
		source := &v.TorrentSources[i]
		source.Endpoint = lookup(source.Address)
		describe(source.Declared, nil, lookup)
	}
}

func describe(endpoints []Endpoint, resolvers []Resolver, lookup func(netip.Addr) Endpoint) {
	for i := range endpoints {
		endpoints[i] = lookup(endpoints[i].Address)
	}
	for i := range resolvers {
		resolver := &resolvers[i]
		resolver.Endpoint = lookup(resolver.Address)
		for j, subnet := range resolver.ClientSubnets {
			resolver.ClientSubnets[j].Endpoint = lookup(subnet.Prefix.Addr())
		}
	}
}
