package rules

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules/catalogue"
)

// Client says what a connection looks like, and whether its User-Agent agrees.
type Client struct {
	// Matches has each known client that it may be, the likeliest first. It is empty for an unknown one.
	Matches []ClientMatch `json:"matches"`
	Claim   Claim         `json:"claim"`
	// Layers name what gave a contradicted claim away: "tls", "http2" or "headers".
	Layers  []string `json:"layers,omitempty"`
	Summary string   `json:"summary"`
}

// ClientMatch is one known client.
type ClientMatch struct {
	Name    string `json:"name"`
	Library string `json:"library"`
	// Profile is the id of its nearest release, which `dyetrace diff` can compare with.
	Profile string `json:"profile"`
	// Exact is false if the hello is only like that release's.
	Exact bool `json:"exact"`
}

// Claim is how a User-Agent stands to the connection that it came by.
type Claim string

// The answers about a claim.
const (
	ClaimConsistent   Claim = "consistent"
	ClaimContradicted Claim = "contradicted"
	ClaimUnknown      Claim = "unknown"
)

// NameClient finds a connection in the catalogue, and holds its User-Agent to that.
func NameClient(c evidence.Connection) Client {
	return nameClient(c, ReadAgent(c.HTTP.UserAgent), catalogue.Shipped())
}

func nameClient(c evidence.Connection, agent Agent, known *catalogue.Matcher) Client {
	return nameMatches(c, agent, known.Matches(c), known)
}

func nameMatches(c evidence.Connection, agent Agent, matches []catalogue.Match, known *catalogue.Matcher) Client {
	client := Client{Matches: []ClientMatch{}, Claim: ClaimUnknown}
	if c.TLS.TLS == nil {
		client.Summary = "Not known, since no TLS handshake was seen"
		return client
	}
	for _, match := range matches {
		client.Matches = append(client.Matches, ClientMatch{match.Name, match.Library, match.ID, match.IsExact})
	}
	client.Claim, client.Layers = judgeClaim(c, agent, matches, known)
	client.Summary = describeMatches(matches, client.Claim)

	version, _ := strconv.Atoi(agent.Version)
	switch {
	case client.Claim == ClaimContradicted:
		client.Summary += ", claiming " + agent.browser()
	case len(matches) == 0 || matches[0].IsExact:
	case client.Claim == ClaimConsistent && agent.Engine != "" && version > known.NewestVersion(agent.Engine):
		client.Summary += ", newer than we know"
	default:
		client.Summary += ", in a release or with settings that we do not know"
	}
	return client
}

// describeMatches leads with the library, unless more than the hello speaks for one client. Only a browser's hello is its own.
func describeMatches(matches []catalogue.Match, claim Claim) string {
	if len(matches) == 0 {
		return "An unknown client"
	}
	first := matches[0]
	if len(matches) == 1 && (first.IsExact && first.Engine != "" || first.IsSingledOut || claim == ClaimConsistent) {
		return first.Name + " (" + first.Library + ")"
	}
	list := first.Name
	for i, match := range matches[1:] {
		if i == len(matches)-2 {
			list += " or " + match.Name
		} else {
			list += ", " + match.Name
		}
	}
	return first.Library + ", as in " + list
}

// crawler matches one that says what it is, after the name of the browser whose pages it wants.
var crawler = regexp.MustCompile(`\bcompatible;|\+https?://|[Bb]ot/`)

// judgeClaim never contradicts a claim by the hello alone. A proxy that ends TLS sends its own hello, and its own start of HTTP/2,
// for an honest browser. So the request must also lack a browser's headers, which a proxy passes on, or else be another browser's
// in both layers.
func judgeClaim(c evidence.Connection, agent Agent, matches []catalogue.Match, known *catalogue.Matcher) (Claim, []string) {
	if agent.Engine == "" || crawler.MatchString(agent.text) {
		if slices.ContainsFunc(matches, func(m catalogue.Match) bool { return m.Agent != "" && strings.Contains(agent.text, m.Agent) }) {
			return ClaimConsistent, nil
		}
		return ClaimUnknown, nil
	}
	hasEngine := func(engine string) bool {
		return engine != "" && slices.ContainsFunc(matches, func(m catalogue.Match) bool { return m.Engine == engine })
	}
	http2Engine := known.HTTP2Engine(c.HTTP2.HTTP2)
	var layers []string
	if !hasEngine(agent.Engine) {
		layers = append(layers, "tls")
	}
	if c.HTTP2.HTTP2 != nil && http2Engine != agent.Engine {
		layers = append(layers, "http2")
	}
	isAnotherBrowser := http2Engine != agent.Engine && hasEngine(http2Engine)
	switch {
	case layers == nil:
		return ClaimConsistent, nil
	case !hasBrowserHeaders(c):
		return ClaimContradicted, append(layers, "headers")
	case isAnotherBrowser:
		return ClaimContradicted, layers
	}
	return ClaimUnknown, nil
}

// hasBrowserHeaders looks for any of three that browsers send to a secure page. Node's fetch asks for the language "*".
func hasBrowserHeaders(c evidence.Connection) bool {
	hasLanguage := c.HTTP.AcceptLanguage != "" && c.HTTP.AcceptLanguage != "*"
	return hasLanguage || slices.ContainsFunc(c.Headers, func(h evidence.Header) bool {
		return strings.EqualFold(h.Name, "Sec-Fetch-Site") || strings.EqualFold(h.Name, "Sec-Fetch-Dest")
	})
}

// browser names the claim as people know it, such as "Chrome 150".
func (a Agent) browser() string {
	switch {
	case a.Engine == engineChromium && !agentTable.EdgeOrOpera.MatchString(a.text):
		return "Chrome " + a.Version
	case a.Engine == engineWebKit && strings.Contains(a.text, "Version/"):
		return "Safari"
	}
	return strings.TrimSpace(a.Engine + " " + a.Version)
}
