package catalogue

import (
	"slices"
	"strings"
)

// incidentalExtensions come and go with the server's name, the hello's length, a resumed session, or the HTTP version that is asked for.
var incidentalExtensions = []uint16{0, 13172, 16, 21, 41, 42, 44}

// longestList is twice that of any known client. Only so much of a list is compared, which bounds the work.
const longestList = 160

// features are the parts of a hello that one client sends alike to every server. The order of its extensions is not
// among them, since more and more libraries shuffle it.
type features struct {
	overQUIC, hasGREASE                     bool
	ciphers, extensions, groups, signatures []uint16
}

func featuresOf(hello Hello) features {
	plain := func(list []uint16) []uint16 {
		return slices.DeleteFunc(slices.Clone(list[:min(len(list), longestList)]), func(id uint16) bool { return id == GREASE })
	}
	extensions := slices.DeleteFunc(plain(hello.Extensions), func(id uint16) bool { return slices.Contains(incidentalExtensions, id) })
	slices.Sort(extensions)
	return features{
		overQUIC:   hello.OverQUIC,
		hasGREASE:  slices.Contains(hello.Ciphers, GREASE),
		ciphers:    plain(hello.Ciphers),
		extensions: extensions,
		groups:     plain(hello.Groups),
		signatures: plain(hello.SignatureAlgorithms),
	}
}

// likeness runs from 0 to 1. GREASE must agree, because it alone sets a browser apart from other users of its library.
func (f features) likeness(other features) float64 {
	if f.overQUIC != other.overQUIC || f.hasGREASE != other.hasGREASE {
		return 0
	}
	// Groups count least, since all libraries offer much the same and change them most often.
	return (3*likeness(f.ciphers, other.ciphers) + 3*likeness(f.extensions, other.extensions) +
		3*likeness(f.signatures, other.signatures) + likeness(f.groups, other.groups)) / 10
}

// likeness is the share of two lists that their longest common subsequence covers.
func likeness[T comparable](a, b []T) float64 {
	if slices.Equal(a, b) {
		return 1
	}
	lengths := make([]int, len(b)+1)
	for _, x := range a {
		diagonal := 0
		for i, y := range b {
			above := lengths[i+1]
			if x == y {
				lengths[i+1] = diagonal + 1
			} else {
				lengths[i+1] = max(above, lengths[i])
			}
			diagonal = above
		}
	}
	return 2 * float64(lengths[len(b)]) / float64(len(a)+len(b))
}

// requestLikeness runs from 0 to 1, and compares how two clients speak HTTP. The start of HTTP/2 counts little, since libraries change it.
func requestLikeness(request, profile Profile) float64 {
	headers := likeness(tellingHeaders(request.Headers), tellingHeaders(profile.Headers))
	switch {
	case request.HTTP2 == nil:
		return headers
	case profile.HTTP2 == nil: // That client may not speak HTTP/2 at all.
		return 0.8 * headers
	case !request.HTTP2.opensLike(profile.HTTP2):
		return 0.9 * headers
	}
	return headers
}

// tellingHeaders leaves out Host, which only HTTP/1 has, and the User-Agent, which a client may move when it is told to send another.
func tellingHeaders(names []string) (telling []string) {
	for _, name := range names[:min(len(names), longestList)] {
		name = strings.ToLower(name)
		if name != "host" && name != "user-agent" {
			telling = append(telling, name)
		}
	}
	return telling
}

// opensLike goes by what has lasted for years in each browser. The order alone is not enough, since libraries use the same orders.
func (h *HTTP2) opensLike(other *HTTP2) bool {
	return h.Window == other.Window && slices.Equal(h.PseudoHeaders, other.PseudoHeaders)
}
