// Package dye names the lab's probes, and finds those names again in packets and logs.
//
// A probe's label is a token that the endpoint issued, a hyphen, two digits for its
// stream and eight for its number. It is a valid DNS label, and stands in clear in
// every kind of probe: as the name asked for, the TLS server name or the STUN user name.
package dye

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Kind is a sort of traffic.
type Kind string

// The kinds of probe. STUN is a browser's, and carries a label only as a TURN user name.
const (
	UDP   Kind = "udp"
	DNS   Kind = "dns"
	HTTPS Kind = "https"
	Page  Kind = "page"
	STUN  Kind = "stun"
	Flow  Kind = "flow"  // UDP that is answered, so that a firewall takes it for established
	Sweep Kind = "sweep" // TCP and UDP to common ports, in turn
	Ping  Kind = "ping"
	// Opening is any packet that the firewall's rules may let out.
	Opening Kind = "opening"
)

// Stream is a series of numbered probes of one kind to one target. Its values are
// part of the bundle format.
type Stream int

// The streams. The zero value is none.
const (
	UDP4 Stream = iota + 10
	UDP6
	UDPNAT64 // to the endpoint's IPv4 address as the network translates it
	DNS4     // A queries to the system's name server
	DNS6     // AAAA queries, over IPv6 if the system has such a name server
	System   // look-ups by the C library
	HTTPS4
	HTTPS6
	HTTPSNAT64
	Bound4 // UDP from a socket that is bound to the uplink
	Bound6
	Server // UDP to the VPN server's address, on another port than the tunnel's
	Page4  // a browser's requests
	Page6
	SecureDNS // a browser's look-ups
	Earlier4  // from the port of a flow that was open before the VPN came up
	Earlier6
	Held4 // from a socket that keeps the tunnel's address
	Held6
	Sweep4
	Sweep6
	BoundSweep4
	BoundSweep6
	ServerSweep
	Ping4
	Ping6
	PageDNS  // look-ups by the watch page
	PageTURN // the user name that it gives the endpoint's STUN server
	Openings
	BoundOpenings
	Forwarded4 // UDP from a guest behind the device
	Forwarded6
	ForwardedOpenings
)

type traits struct {
	name   string
	kind   Kind
	family int
}

var streams = []traits{
	{"udp4", UDP, 4}, {"udp6", UDP, 6}, {"udp-nat64", UDP, 6},
	{"dns4", DNS, 0}, {"dns6", DNS, 0}, {"system", DNS, 0},
	{"https4", HTTPS, 4}, {"https6", HTTPS, 6}, {"https-nat64", HTTPS, 6},
	{"bound4", UDP, 4}, {"bound6", UDP, 6}, {"server", UDP, 4},
	{"page4", Page, 4}, {"page6", Page, 6}, {"secure-dns", DNS, 0},
	{"earlier4", Flow, 4}, {"earlier6", Flow, 6}, {"held4", Flow, 4}, {"held6", Flow, 6},
	{"ports4", Sweep, 4}, {"ports6", Sweep, 6}, {"bound-ports4", Sweep, 4}, {"bound-ports6", Sweep, 6}, {"server-ports", Sweep, 4},
	{"ping4", Ping, 4}, {"ping6", Ping, 6},
	{"page-dns", DNS, 0}, {"page-turn", STUN, 0},
	{"openings", Opening, 0}, {"bound-openings", Opening, 0},
	{"forwarded4", UDP, 4}, {"forwarded6", UDP, 6}, {"forwarded-openings", Opening, 0},
}

func (s Stream) traits() traits {
	if s < UDP4 || int(s-UDP4) >= len(streams) {
		return traits{}
	}
	return streams[s-UDP4]
}

func (s Stream) String() string { return s.traits().name }

// Kind is empty for an unknown stream.
func (s Stream) Kind() Kind { return s.traits().kind }

// Family is the IP version of the stream's packets, or 0 if the system chooses it.
func (s Stream) Family() int { return s.traits().family }

// IsBound reports whether the stream's sockets are bound to the uplink.
func (s Stream) IsBound() bool {
	return s == Bound4 || s == Bound6 || s == BoundSweep4 || s == BoundSweep6 || s == BoundOpenings
}

// IsForwarded reports whether a guest behind the device sends the stream.
func (s Stream) IsForwarded() bool {
	return s == Forwarded4 || s == Forwarded6 || s == ForwardedOpenings
}

// ToServer reports whether the stream goes to the VPN server's address.
func (s Stream) ToServer() bool { return s == Server || s == ServerSweep }

// Logged reports whether the endpoint logs what arrives of the stream.
func (s Stream) Logged() bool {
	return !s.ToServer() && s.Kind() != Sweep && s.Kind() != Ping && s.Kind() != Opening
}

// ParseStream reads a stream's name.
func ParseStream(name string) (Stream, error) {
	index := slices.IndexFunc(streams, func(t traits) bool { return t.name == name })
	if index < 0 {
		return 0, fmt.Errorf("unknown stream %q", name)
	}
	return UDP4 + Stream(index), nil
}

// ID is one probe under a token.
type ID struct {
	Stream Stream
	Number int
}

const (
	counterLen = 10
	perStream  = 100_000_000
)

// Label returns the probe's name under a token.
func (id ID) Label(token string) string {
	return fmt.Sprintf("%s-%02d%08d", token, int(id.Stream), id.Number)
}

// ParseCounter reads what follows the hyphen in a label.
func ParseCounter(counter string) (id ID, ok bool) {
	value, err := strconv.ParseUint(counter, 10, 64)
	if err != nil || len(counter) != counterLen {
		return ID{}, false
	}
	id = (ID{Stream(value / perStream), int(value % perStream)})
	if id.Stream.Kind() == "" {
		return ID{}, false
	}
	return id, true
}

// Find looks for a token in a packet, in either case, since resolvers vary it. The
// id is zero if no counter follows.
func Find(packet []byte, token string) (id ID, found bool) {
	if token == "" {
		return ID{}, false
	}
	_, rest, found := bytes.Cut(lowerASCII(packet), []byte(token))
	if len(rest) > counterLen && rest[0] == '-' {
		id, _ = ParseCounter(string(rest[1 : 1+counterLen]))
	}
	return id, found
}

// Among returns the value under the first of many tokens that a packet has a label of.
func Among[V any](packet []byte, byToken map[string]V) (value V, found bool) {
	for _, label := range anyLabel.FindAllSubmatch(packet, -1) {
		// A length byte before the token may look like a part of it.
		for token := lowerASCII(label[1]); len(token) > 0; token = token[1:] {
			value, found = byToken[string(token)]
			if found {
				return value, true
			}
		}
	}
	return value, false
}

var anyLabel = regexp.MustCompile(`([a-zA-Z0-9]{1,52})-[0-9]{10}`)

func lowerASCII(text []byte) []byte {
	lower := make([]byte, len(text))
	for i, b := range text {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		lower[i] = b
	}
	return lower
}
