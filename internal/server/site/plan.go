package site

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/zone"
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
		Torrent:           s.torrentPlan(ticket, pageHost),
	}
	if s.Domain != "" {
		plan.DualStack = s.Origin(string(s.Domain)) + route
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

// paths returns the ways to the server, each URL being an origin followed by route.
func (l Layout) paths(pageHost, route string) []api.Path {
	if l.Domain == "" {
		local := api.Path{WebTransport: []string{}}
		if l.QUICPort != 0 {
			for _, host := range localWebTransportHosts(pageHost) {
				local.WebTransport = append(local.WebTransport, l.quicOrigin(host)+route)
			}
		}
		return []api.Path{local}
	}
	var paths []api.Path
	for _, version := range l.versions() {
		path := api.Path{Version: version, HTTP: l.Origin(l.Domain.Host(zone.Web, version)) + route, WebTransport: []string{}}
		if l.QUICPort != 0 {
			path.WebTransport = []string{l.quicOrigin(l.Domain.Host(zone.WebTransport, version)) + route}
			if version == 6 {
				address := l.Addresses[slices.IndexFunc(l.Addresses, netip.Addr.Is6)]
				path.WebTransportByAddress = l.quicOrigin(address.String()) + route
			}
			if l.HTTPSPort != 0 {
				path.HTTP3 = l.Origin(l.Domain.Host(zone.HTTP3, version)) + route
			}
		}
		paths = append(paths, path)
	}
	return paths
}

// stunHosts returns one host for each IP version, because a browser may use only one address of a name. The IPv4
// host is a name, so that it works through NAT64. The IPv6 host is an address, because some VPNs' resolvers strip
// AAAA records. That would hide a leak from a test by name, while any site could still find it by using an
// address.
func (l Layout) stunHosts(pageHost string) (hosts []string) {
	switch {
	case l.STUNPort == 0:
		return nil
	case l.Domain != "":
		if slices.ContainsFunc(l.Addresses, netip.Addr.Is4) {
			hosts = append(hosts, l.Domain.Host(zone.Web, 4))
		}
		if i := slices.IndexFunc(l.Addresses, netip.Addr.Is6); i >= 0 {
			hosts = append(hosts, l.Addresses[i].String())
		}
	case pageHost == "localhost":
		hosts = []string{"127.0.0.1"}
	default:
		hosts = []string{pageHost}
	}
	return hosts
}
