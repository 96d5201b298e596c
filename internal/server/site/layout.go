package site

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/routing"
)

// Layout is where visitors reach the server. A port of 0 is a service that is off.
type Layout struct {
	// A public site has either a Domain that is delegated to it, or Hosts. In local mode both are empty.
	Domain    zone.Domain
	Addresses []netip.Addr // what the domain resolves to

	Hosts []string // ordinary names and addresses, the main one first
	// Current returns how the Hosts are reached now, IPv4 first.
	Current func() []Family

	HTTPPort, HTTPSPort, QUICPort, DNSPort, STUNPort uint16
}

// localWebTransportHost stands in for localhost in WebTransport sessions, so that
// the server can tell by SNI who wants the pinned certificate. Browsers resolve all
// of .localhost to loopback themselves (RFC 6761, section 6.3).
const localWebTransportHost = string(zone.WebTransport) + ".localhost"

// Family holds the hosts that lead to the site over one IP version only. Each is a name or an address.
type Family struct {
	Version int
	Address netip.Addr
	// Name is empty if no name has this version alone.
	Name string
	// Web and HTTP3 are empty if no host has a certificate that would do.
	Web, HTTP3, WebTransport string
}

// IsPublic is false in local mode.
func (l Layout) IsPublic() bool { return l.Domain != "" || l.LacksZone() }

// LacksZone reports whether the site is public and has no names of its own to hand out. It then cannot test DNS.
func (l Layout) LacksZone() bool { return len(l.Hosts) > 0 }

// MainHost returns the host of the site's page, or "" in local mode.
func (l Layout) MainHost() string {
	if l.LacksZone() {
		return l.Hosts[0]
	}
	return string(l.Domain)
}

// families returns the IP versions in which a public site has an address, IPv4 first.
func (l Layout) families() (families []Family) {
	if l.Current != nil {
		return l.Current()
	}
	for _, version := range []int{4, 6} {
		i := slices.IndexFunc(l.Addresses, func(addr netip.Addr) bool { return ipaddr.Version(addr) == version })
		if i < 0 {
			continue
		}
		name := l.Domain.Host(zone.Web, version)
		families = append(families, Family{
			Version: version, Address: l.Addresses[i], Name: name,
			Web: name, HTTP3: l.Domain.Host(zone.HTTP3, version), WebTransport: l.Domain.Host(zone.WebTransport, version),
		})
	}
	return families
}

// family returns the zero value for an IP version that the site lacks.
func (l Layout) family(version int) Family {
	for _, family := range l.families() {
		if family.Version == version {
			return family
		}
	}
	return Family{}
}

func (l Layout) versions() (versions []int) {
	for _, family := range l.families() {
		versions = append(versions, family.Version)
	}
	return versions
}

// OfferedAddresses returns the addresses that probes may be sent to.
func (l Layout) OfferedAddresses() (addresses []netip.Addr) {
	if !l.LacksZone() {
		return l.Addresses
	}
	for _, family := range l.families() {
		addresses = append(addresses, family.Address)
	}
	return addresses
}

// IPv4Name returns a name of the site that has no IPv6 address, or "".
func (l Layout) IPv4Name() string { return l.family(4).Name }

// isProbeHost reports whether a host is the one that the address test uses for an IP version.
func (l Layout) isProbeHost(host string) bool {
	if !l.LacksZone() {
		return l.Domain.Is(zone.Web, host)
	}
	return slices.ContainsFunc(l.families(), func(family Family) bool { return family.Web == host })
}

// Origin returns the origin of a host on the site: HTTPS, unless that is off.
func (l Layout) Origin(host string) string {
	if l.HTTPSPort == 0 {
		return l.PlainOrigin(host)
	}
	return origin("https", host, l.HTTPSPort, 443)
}

// PlainOrigin returns a host's origin without TLS.
func (l Layout) PlainOrigin(host string) string { return origin("http", host, l.HTTPPort, 80) }

func (l Layout) quicOrigin(host string) string { return origin("https", host, l.QUICPort, 443) }

func origin(scheme, host string, port, usual uint16) string {
	return scheme + "://" + strings.TrimSuffix(hostPort(host, port), ":"+strconv.Itoa(int(usual)))
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// isOwnOrigin reports whether an origin is one of our own pages, which may read answers from our other hosts.
func (l Layout) isOwnOrigin(origin string) bool {
	parsed, err := url.Parse(origin)
	if err != nil || !l.IsPublic() {
		return false
	}
	return l.servesPage(parsed.Hostname()) && origin == l.Origin(parsed.Hostname())
}

// servesPage reports whether every test works from a page on that host.
func (l Layout) servesPage(host string) bool {
	return !l.IsPublic() || host == string(l.Domain) || slices.Contains(l.Hosts, host) || l.isProbeHost(host)
}

// altSvc returns the Alt-Svc header that offers HTTP/3. The offer lasts only an hour, so that browsers soon notice
// a changed set-up.
func (l Layout) altSvc() string { return fmt.Sprintf(`h3=":%d"; ma=3600`, l.QUICPort) }

// offerHTTP3Briefly lets the QUIC test use HTTP/3 on a site without a zone, where no host can be set aside for it. The
// offer lasts for seconds and is withdrawn once it has been taken, because the address test needs this host over TCP.
func (l Layout) offerHTTP3Briefly(w http.ResponseWriter, r *http.Request) {
	switch {
	case !l.LacksZone() || l.QUICPort == 0:
	case overQUIC(r):
		w.Header().Set("Alt-Svc", "clear")
	default:
		w.Header().Set("Alt-Svc", fmt.Sprintf(`h3=":%d"; ma=5`, l.QUICPort))
	}
}

// localWebTransportHosts returns the hosts to try, in order, from a page on pageHost in local mode. A browser
// tries only one address of a name. That may be ::1 when the server listens on 127.0.0.1, so 127.0.0.1 is tried
// next.
func localWebTransportHosts(pageHost string) []string {
	if pageHost == "localhost" || pageHost == "::1" {
		return []string{localWebTransportHost, "127.0.0.1"}
	}
	return []string{pageHost}
}

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?$`)

// hostOf returns the host that a request names. It goes into links and the page's
// policy, so anything but a plain name or address is replaced.
func hostOf(r *http.Request) string {
	host := routing.ClaimedHost(r)
	addr, err := netip.ParseAddr(host)
	isPlainAddress := err == nil && addr.Zone() == ""
	if isPlainAddress || hostName.MatchString(host) {
		return host
	}
	return "localhost"
}
