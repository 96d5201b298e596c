package site

import (
	"net/http"
	"slices"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/blocklist"
	"dyetrace/internal/server/tools/dnslookup"
	"dyetrace/internal/server/tools/portcheck"
	"dyetrace/internal/server/tools/proxycheck"
	"dyetrace/internal/server/tracker"
)

var (
	alsoHead             = []string{http.MethodHead}
	alsoHeadAndPreflight = []string{http.MethodHead, http.MethodOptions}
)

// routes is the one table of routes. The handler, the OpenAPI file and the page's types all come from it.
func (s *site) routes() []routing.Route {
	return slices.Concat(s.pageRoutes(), s.testRoutes(), s.toolRoutes(), s.echoIPRoutes(), s.tlsRoutes(), s.Lab.Routes())
}

// PageSchemas returns the OpenAPI file with the types that the page's script needs as well.
func PageSchemas() routing.Object {
	return routing.OpenAPI(new(site).routes(), PageData{}, evidence.IP{}, evidence.Fingerprint{})
}

func (s *site) pageRoutes() []routing.Route {
	routes := []routing.Route{
		{Pattern: "GET /{$}", AlsoBy: alsoHead, Handle: s.home},
		{Pattern: "GET /tools/{tool}", AlsoBy: alsoHead, Handle: s.page},
		{Pattern: "GET /tools/{$}", AlsoBy: alsoHead, Handle: s.dropSlash},
		{Pattern: "GET /tools/{tool}/{$}", AlsoBy: alsoHead, Handle: s.dropSlash},
		{Pattern: "GET /assets/{name}", AlsoBy: alsoHead, Handle: s.assets.serve},
		{Pattern: "GET /openapi.json", AlsoBy: alsoHead, Handle: s.describeAPI},
		{Pattern: "GET " + watchPath, AlsoBy: alsoHead, Handle: s.page, Summary: "The watch page", Answer: routing.HTML},
		{Pattern: "GET " + observe.HealthPath, AlsoBy: alsoHead, Handle: health, Summary: "Whether every listener is up", Answer: routing.Text},
	}
	for _, name := range []string{"methodology", "privacy", "tools", "glossary", "data-sources"} {
		routes = append(routes, routing.Route{Pattern: "GET /" + name, AlsoBy: alsoHead, Handle: s.article(name + ".html")})
	}
	return routes
}

func (s *site) testRoutes() []routing.Route {
	return []routing.Route{
		{
			Pattern: "GET /api/v1/connection", AlsoBy: alsoHeadAndPreflight, Handle: s.echoing(s.connection),
			Summary: "This request, and its connection's fingerprints",
			Answer:  api.NamedConnection{},
		},
		{
			Pattern: "GET /api/v1/exit", AlsoBy: []string{http.MethodOptions}, Handle: s.echoing(s.describeExit),
			Summary: "The caller's address and its owner, on a connection that then closes",
			Answer:  evidence.Endpoint{},
		},
		{
			Pattern: "GET /api/v1/padding", Handle: sendPadding,
			Summary: "3,000 random characters, which fill a packet, on a connection that then closes",
			Answer:  routing.Text,
		},
		{
			Pattern: "GET /api/v1/ip/{address}", AlsoBy: alsoHead, Handle: s.lookUp,
			Summary: "What is known of an address or a host name",
			Answer:  api.Profile{}, Parameters: routing.Query("reverse_dns"),
		},
		{
			Pattern: "POST /api/v1/visits", Handle: s.createVisit,
			Summary: "Start a visit",
			Answer:  api.Plan{}, Status: http.StatusCreated,
		},
		{
			Pattern: "GET /api/v1/visits/{id}", AlsoBy: alsoHead, Handle: s.readVisit,
			Summary: "What was seen of a visit",
			Answer:  api.Report{},
		},
		{
			Pattern: "GET /api/v1/visits/{id}/sightings", Handle: s.readSightings,
			Summary: "When each source of a visit was seen",
			Answer:  api.Sightings{},
		},
		{
			Pattern: "POST /api/v1/visits/{id}/connections", AlsoBy: []string{http.MethodConnect}, Handle: s.addConnection,
			Summary: "Add this connection to a visit. With brief=true the answer has only ip and http_version",
			Answer:  evidence.Connection{}, Parameters: routing.Query("brief"),
		},
		{
			Pattern: "GET " + tracker.Path, Handle: s.announce,
			Summary: "The torrent test's tracker. Its answer is bencoded, and never has a peer",
			Answer:  routing.Text, Parameters: routing.Query("info_hash", "peer_id", "port", "ip", "ipv4", "ipv6"),
		},
		{
			Pattern: "POST /api/v1/real-connection", Handle: s.testOutside,
			Summary: "In local mode, ask public services about this machine",
			Answer:  api.OutsideReport{},
		},
		{
			Pattern: "GET /api/v1/audit", Handle: s.auditMachine,
			Summary: "In local mode, whether this machine's VPN leaks",
			Answer:  Audit{},
		},
	}
}

func (s *site) toolRoutes() []routing.Route {
	text, number := routing.Object{"type": "string"}, routing.Object{"type": "integer"}
	portList := routing.Object{"type": "array", "items": number, "maxItems": portcheck.MaxPorts}
	either := func(choices ...routing.Object) routing.Object { return routing.Object{"oneOf": choices} }
	return []routing.Route{
		{
			Pattern: "GET /api/v1/blocklists/{address}", Handle: s.outgoing(s.checkBlocklists),
			Summary: "Ask the blocklists about an address",
			Answer:  blocklist.Reputation{},
		},
		{
			Pattern: "GET /api/v1/dns", Handle: s.outgoing(s.lookUpDNS),
			Summary:    "Ask public resolvers about a name or an address",
			Answer:     dnslookup.DNSReport{},
			Parameters: []routing.Parameter{{Name: "name", In: "query", Required: true}, {Name: "type", In: "query"}},
		},
		{
			Pattern: "POST /api/v1/ports", Handle: s.outgoing(s.checkPorts),
			Summary: "Try TCP ports of the caller's own address",
			Answer:  portcheck.PortReport{},
			Body:    routing.Fields{"ports": either(portList, text)},
		},
		{
			Pattern: "POST /api/v1/proxy", Handle: s.outgoing(s.checkProxy),
			Summary: "Try a proxy",
			Answer:  proxycheck.ProxyReport{},
			Body:    routing.Fields{"host": text, "port": either(number, text), "type": text, "username": text, "password": text},
		},
		{
			Pattern: "GET " + proxycheck.JudgePath + "/{token}", Handle: s.serveJudgePage,
			Summary: "The page that a proxy under test is asked for",
			Answer:  routing.Text,
		},
	}
}

func (s *site) echoIPRoutes() []routing.Route {
	routes := []routing.Route{
		{
			Pattern: "GET /json", AlsoBy: alsoHeadAndPreflight, Handle: s.asEchoIP(s.echoJSON),
			Summary: "As echoip: all of it",
			Answer:  EchoIP{}, Parameters: routing.Query("ip"),
		},
		{
			Pattern: "GET /port/{port}", Handle: withEchoErrors(s.outgoing(s.echoPort)),
			Summary: "As echoip: whether a port of the caller's is open",
			Answer:  EchoPort{},
		},
		{
			Pattern: "GET /health", AlsoBy: alsoHead, Handle: echoHealth,
			Summary: "As echoip: the server's health",
			Answer:  EchoHealth{},
		},
	}
	for path := range echoFields {
		routes = append(routes, routing.Route{
			Pattern: "GET " + path, AlsoBy: alsoHeadAndPreflight, Handle: s.asEchoIP(s.echoLine(path)),
			Summary: "As echoip: one line, empty if unknown",
			Answer:  routing.Text, Parameters: routing.Query("ip"),
		})
	}
	return routes
}

func (s *site) tlsRoutes() []routing.Route {
	also := []string{http.MethodHead, http.MethodPost, http.MethodOptions}
	return []routing.Route{
		{
			Pattern: "GET /api/clean", AlsoBy: also, Handle: s.echoing(clean),
			Summary: "As tls.peet.ws: the fingerprints",
			Answer:  PeetClean{},
		},
		{
			Pattern: "GET /api/all", AlsoBy: also, Handle: s.echoing(describing(peetAll)),
			Summary: "As tls.peet.ws: the details",
			Answer:  PeetAll{},
		},
		{
			Pattern: "GET /api/tls", AlsoBy: also, Handle: s.echoing(describing(peetTLSOnly)),
			Summary: "As tls.peet.ws: the details of TLS alone",
			Answer:  PeetTLSOnly{},
		},
		{
			Pattern: "GET /api/raw", AlsoBy: also, Handle: s.echoing(describing(peetRaw)),
			Summary: "As tls.peet.ws: the ClientHello's bytes",
			Answer:  PeetRaw{},
		},
		{
			Pattern: "GET /tls/json", AlsoBy: also, Handle: s.echoing(describing(tlsSummary)),
			Summary: "As tls.browserleaks.com: the fingerprints",
			Answer:  TLSSummary{},
		},
	}
}
