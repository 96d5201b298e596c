package catalogue

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"dyetrace/internal/api/evidence"
)

// These thresholds lie between what releases of one client reach, and what clients of different libraries do. The tests hold both.
const (
	// sameLibrary is the least likeness of a hello to its nearest profile. Below it, the client is unknown.
	sameLibrary = 0.82
	// sameRequest is the least likeness of two requests for HTTP to choose among the users of one library.
	sameRequest = 0.85
	// asNear is how far behind the nearest profile another may be, and still be named with it.
	asNear = 0.02
)

// Match is a profile that a connection resembles.
type Match struct {
	*Profile
	// IsExact is set if the hello has all of the profile's features, and no others.
	IsExact bool
	// IsSingledOut is set if the request is also like the profile's, or no other known client has its library.
	IsSingledOut bool
	likeness     float64
}

// Matcher finds the profiles that connections resemble. It is safe for concurrent use.
type Matcher struct {
	profiles []Profile
	features []features

	mu sync.RWMutex
	// byHello saves comparing a hello with every profile for each request.
	byHello map[helloKey][]Match
}

type helloKey struct {
	ja3n, ja4 string
	hasGREASE bool
}

const maxRemembered = 1024

// NewMatcher keeps the profiles.
func NewMatcher(profiles []Profile) *Matcher {
	m := &Matcher{profiles: profiles, byHello: map[helloKey][]Match{}}
	for _, profile := range profiles {
		m.features = append(m.features, featuresOf(profile.TLS))
	}
	return m
}

// Shipped matches against All.
var Shipped = sync.OnceValue(func() *Matcher { return NewMatcher(All()) })

// Matches returns the nearest profile of each client that a connection may be from, the nearest first. All have one TLS library.
// The hello gives the library. Among its users, the way of speaking HTTP chooses if it can, and otherwise the hello does.
func (m *Matcher) Matches(c evidence.Connection) []Match {
	if c.TLS.TLS == nil || strings.HasPrefix(c.TLS.JA4, "d") { // No profile is of DTLS.
		return nil
	}
	candidates := m.usersOfLibrary(c.TLS.TLS)
	if !slices.ContainsFunc(candidates, func(match Match) bool { return match.Name != candidates[0].Name }) {
		return singledOut(nearestOfEach(candidates))
	}
	if len(c.Headers) == 0 {
		return nearestOfEach(candidates)
	}
	request := Profile{HTTP2: describeHTTP2(c.HTTP2.HTTP2), Headers: headerNames(c)}
	isExact := candidates[0].IsExact
	fitting := byRequest(candidates, request, isExact)
	if fitting != nil {
		return singledOut(nearestOfEach(fitting))
	}
	// The hello is one client's and the request may be another's. Many send their library's default hello.
	both := nearestOfEach(byRequest(candidates, request, false))
	for _, match := range nearestOfEach(candidates) {
		if !hasName(both, match.Name) {
			both = append(both, match)
		}
	}
	return both
}

func hasName(matches []Match, name string) bool {
	return slices.ContainsFunc(matches, func(match Match) bool { return match.Name == name })
}

// nearestOfEach returns a new list, with one profile of each client that is as near as the first.
func nearestOfEach(candidates []Match) (nearest []Match) {
	for _, match := range candidates {
		if !hasName(nearest, match.Name) && match.IsExact == candidates[0].IsExact && match.likeness >= candidates[0].likeness-asNear {
			nearest = append(nearest, match)
		}
	}
	return nearest
}

func singledOut(matches []Match) []Match {
	for i := range matches {
		matches[i].IsSingledOut = true
	}
	return matches
}

// byRequest returns the candidates that speak HTTP most alike, from among the exact ones or the others.
func byRequest(candidates []Match, request Profile, isExact bool) (kept []Match) {
	best := sameRequest
	for _, match := range candidates {
		if match.IsExact != isExact || match.Headers == nil {
			continue
		}
		alike := requestLikeness(request, *match.Profile)
		if alike > best {
			best, kept = alike, nil
		}
		if alike == best {
			kept = append(kept, match)
		}
	}
	return kept
}

// usersOfLibrary returns every profile with the library of the nearest one, the nearest first. The caller must not change the list.
func (m *Matcher) usersOfLibrary(tls *evidence.TLS) []Match {
	hasGREASE := slices.ContainsFunc(tls.ClientHello.Ciphers, evidence.Named.IsGREASE)
	key := helloKey{tls.JA3NHash, tls.JA4, hasGREASE}
	m.mu.RLock()
	matches, isKnown := m.byHello[key]
	m.mu.RUnlock()
	if isKnown {
		return matches
	}
	matches = m.rank(featuresOf(describeHello(tls)))
	if key.ja4 == "" { // It has no hashes to know it again by.
		return matches
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.byHello) >= maxRemembered {
		clear(m.byHello)
	}
	key.ja4 = strings.Clone(key.ja4) // It is part of a longer string.
	m.byHello[key] = matches
	return matches
}

func (m *Matcher) rank(hello features) (matches []Match) {
	for i := range m.profiles {
		alike := hello.likeness(m.features[i])
		if alike > 0 {
			matches = append(matches, Match{Profile: &m.profiles[i], IsExact: alike == 1, likeness: alike})
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(b.likeness, a.likeness) })
	if len(matches) == 0 || matches[0].likeness < sameLibrary {
		return nil
	}
	library := matches[0].Library
	return slices.DeleteFunc(matches, func(match Match) bool { return match.Library != library })
}

// HTTP2Engine returns the engine of the browser that opens a connection in this way, or "".
func (m *Matcher) HTTP2Engine(sent *evidence.HTTP2) string {
	opening := describeHTTP2(sent)
	for _, profile := range m.profiles {
		if profile.Engine != "" && opening != nil && profile.HTTP2 != nil && profile.HTTP2.opensLike(opening) {
			return profile.Engine
		}
	}
	return ""
}

// NewestVersion returns the highest version of an engine that has a profile.
func (m *Matcher) NewestVersion(engine string) (newest int) {
	for _, profile := range m.profiles {
		if profile.Engine == engine {
			newest = max(newest, profile.EngineVersion)
		}
	}
	return newest
}
