package site

import (
	"cmp"
	"strconv"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/hosts"
	"dyetrace/internal/server/visit"
)

// These are the numbers of DNS names in a plan. The first set is enough to reach most resolvers of a pool.
// The second is for trying another method if the first brings no query.
const (
	firstProbes = 10
	retryProbes = 6
)

func (s *site) plan(ticket visit.Ticket, pageHost string) (api.Plan, error) {
	route := "/api/v1/visits/" + ticket.ID + "/connections"
	plan := api.Plan{
		ID:                ticket.ID,
		ExpiresAt:         ticket.ExpiresAt.UTC().Truncate(time.Second),
		STUNToken:         ticket.STUNToken,
		DNSNames:          []string{},
		DNSRetryNames:     []string{},
		DNSFailoverNames:  []string{},
		Paths:             s.paths(pageHost, route),
		CertificateHashes: []string{},
		STUNURLs:          []string{},
		TURNURLs:          []string{},
		NoZone:            s.LacksZone(),
		Torrent:           s.torrentPlan(ticket, pageHost),
	}
	if name := s.dualStackName(); name != "" {
		plan.DualStack = s.Origin(name) + route
	}
	if s.DNSPort != 0 {
		var names []string
		for counter := 1; counter <= firstProbes+retryProbes; counter++ {
			names = append(names, s.Domain.Probe(ticket.DNSToken, strconv.Itoa(counter)))
		}
		plan.DNSNames, plan.DNSRetryNames = names[:firstProbes], names[firstProbes:]
		plan.DNSFailoverNames = []string{s.Domain.Probe(ticket.DNSToken, zone.SlowProbe), s.Domain.Probe(ticket.DNSToken, zone.FailingProbe)}
	}
	for _, host := range s.stunHosts(pageHost) {
		plan.STUNURLs = append(plan.STUNURLs, "stun:"+hostPort(host, s.STUNPort))
		plan.TURNURLs = append(plan.TURNURLs, "turn:"+hostPort(host, s.STUNPort)+"?transport=udp")
	}
	var err error
	if s.QUICPort != 0 {
		plan.CertificateHashes, err = s.PinnedHashes()
	}
	return plan, err
}

// dualStackName returns a name by which a client may choose its IP version, or "" if the site has none.
func (l Layout) dualStackName() string {
	for _, name := range hosts.Names(l.Hosts) {
		if name != l.family(4).Name && name != l.family(6).Name {
			return name
		}
	}
	return string(l.Domain)
}

// paths returns the ways to the server, each URL being an origin followed by route.
func (l Layout) paths(pageHost, route string) []api.Path {
	if !l.IsPublic() {
		local := api.Path{WebTransport: []string{}}
		if l.QUICPort != 0 {
			for _, host := range localWebTransportHosts(pageHost) {
				local.WebTransport = append(local.WebTransport, l.quicOrigin(host)+route)
			}
		}
		return []api.Path{local}
	}
	paths := []api.Path{}
	for _, family := range l.families() {
		path := api.Path{Version: family.Version, WebTransport: []string{}}
		if family.Web != "" {
			path.HTTP = l.Origin(family.Web) + route
		}
		if l.QUICPort != 0 {
			path.WebTransport = []string{l.quicOrigin(family.WebTransport) + route}
			if family.Version == 6 {
				path.WebTransportByAddress = l.quicOrigin(family.Address.String()) + route
			}
			if l.HTTPSPort != 0 && family.HTTP3 != "" {
				path.HTTP3 = l.Origin(family.HTTP3) + route
			}
		}
		paths = append(paths, path)
	}
	return paths
}

// stunHosts returns one host for each IP version, because a browser may use only one address of a name. The IPv4
// host is a name if there is one, so that it works through NAT64. The IPv6 host is an address, because some VPNs' resolvers strip
// AAAA records. That would hide a leak from a test by name, while any site could still find it by using an
// address.
func (l Layout) stunHosts(pageHost string) (servers []string) {
	switch {
	case l.STUNPort == 0:
		return nil
	case l.IsPublic():
		for _, family := range l.families() {
			host := family.Address.String()
			if family.Version == 4 {
				host = cmp.Or(family.Name, host)
			}
			servers = append(servers, host)
		}
	case pageHost == "localhost":
		servers = []string{"127.0.0.1"}
	default:
		servers = []string{pageHost}
	}
	return servers
}
