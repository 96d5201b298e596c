// Package zone is the plan of names under a site's domain, shared by the DNS server
// that answers for them, the certificate that covers them and the page that uses them.
package zone

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Domain is a site's name, in lower-case ASCII and without a final dot.
type Domain string

// StandIn is the domain of a lab's look-ups where the site has no zone. It is reserved (RFC 2606), so they trouble nobody's
// name server. They get no answer, and show only in captures.
const StandIn Domain = "dyetrace.example"

// Role is what a host under the domain is for. Each has a name for each family.
type Role string

// HTTP/3 has hosts of its own, because a browser stops using TCP for a host once it has reached it over
// HTTP/3. WebTransport has hosts of its own, because it needs a different certificate.
const (
	Web          Role = "ipv"
	HTTP3        Role = "quic"
	WebTransport Role = "webtransport"
)

// Labels directly under the domain.
const (
	NameServerLabel = "ns"
	ProbeLabel      = "dns"
	WhoamiLabel     = "whoami"
	// ChallengeLabel also stands under ProbeLabel, for that wildcard (RFC 8555, section 8.4).
	ChallengeLabel = "_acme-challenge"
)

// A probe's label is a token, a hyphen, and a counter or one of these words. They
// bring out the resolver that a device turns to when its first is slow or fails.
const (
	SlowProbe    = "slow"
	FailingProbe = "fail"
)

// TargetProbe takes a counter's place in the name that one probe is an alias of. Only resolvers ask for it.
const TargetProbe = "target"

// maxDomainLen leaves room, within DNS's 253 characters, for the longest probe name.
const maxDomainLen = 190

// ParseDomain reads a name as people type it: in any case or script, with a final
// dot, or as a pasted URL.
func ParseDomain(text string) (Domain, error) {
	name := strings.TrimSpace(text)
	if _, rest, isURL := strings.Cut(name, "://"); isURL {
		name = rest
	}
	name, _, _ = strings.Cut(name, "/")
	if _, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil {
		return "", fmt.Errorf("%q is an address, and the DNS test needs a name", text)
	}
	if strings.Contains(name, ":") {
		return "", fmt.Errorf("%q has a port, which belongs in --https", text)
	}
	ascii, err := idna.New(idna.MapForLookup(), idna.VerifyDNSLength(true), idna.BidiRule()).ToASCII(strings.TrimSuffix(name, "."))
	if err != nil || strings.HasSuffix(ascii, ".") {
		return "", fmt.Errorf("%q is not a domain name", text)
	}
	if len(ascii) > maxDomainLen {
		return "", fmt.Errorf("the name has %d characters, and test names under it allow %d", len(ascii), maxDomainLen)
	}
	return Domain(ascii), nil
}

// Label returns the role's label for IP version 4 or 6, such as "ipv4".
func (r Role) Label(version int) string { return string(r) + strconv.Itoa(version) }

// Host returns the name that serves a role over one IP version only.
func (d Domain) Host(role Role, version int) string { return role.Label(version) + "." + string(d) }

// Is reports whether host serves the role, over either version.
func (d Domain) Is(role Role, host string) bool {
	return d != "" && strings.HasPrefix(host, string(role)) && (host == d.Host(role, 4) || host == d.Host(role, 6))
}

// Probe returns the name of one probe under a token.
func (d Domain) Probe(token, probe string) string {
	return token + "-" + probe + "." + ProbeLabel + "." + string(d)
}

// SpareHosts returns the pattern of the hosts that stand in for the Web host of one IP version. Any number may
// take the asterisk's place. The names have the form of a probe's, so the same certificate and page policy cover
// them.
func (d Domain) SpareHosts(version int) string { return d.Probe(Web.Label(version), "*") }

// SpareVersion returns the IP version of a spare host's label, or 0 for any other label.
func SpareVersion(label string) int {
	start, number, _ := strings.Cut(label, "-")
	if _, err := strconv.ParseUint(number, 10, 64); err != nil {
		return 0
	}
	for _, version := range []int{4, 6} {
		if start == Web.Label(version) {
			return version
		}
	}
	return 0
}

// AnyProbe returns the wildcard that matches every probe name.
func (d Domain) AnyProbe() string { return "*." + ProbeLabel + "." + string(d) }

// CertificateNames returns what a certificate for the site must cover.
func (d Domain) CertificateNames() []string {
	return []string{string(d), "*." + string(d), d.AnyProbe()}
}

// SplitProbe splits a probe's label into its token and what follows the hyphen. A token alone is also a valid
// label.
func SplitProbe(label string) (token, probe string, ok bool) {
	token, probe, hyphen := strings.Cut(label, "-")
	_, err := strconv.ParseUint(probe, 10, 64)
	isCounter := err == nil
	return token, probe, !hyphen || isCounter || probe == SlowProbe || probe == FailingProbe || probe == TargetProbe
}
