// Package ipaddr is the one place that decides what kind an address is, and how
// an address that a person typed is read. The page's classifier is generated from
// its table.
package ipaddr

import (
	"fmt"
	"net/netip"
)

// Scope is Public, or the name of a special-purpose range.
type Scope string

// The scopes that code branches on. Ranges has the rest.
const (
	Public   Scope = "public"
	Loopback Scope = "loopback"

	linkLocal Scope = "link-local"
)

// Range is a prefix with its scope.
type Range struct {
	Prefix netip.Prefix
	Scope  Scope
}

// ranges follows IANA's special-purpose address registries, with multicast added.
// The first match wins, and every address matches.
var ranges = []Range{
	at("0.0.0.0/32", "unspecified"),
	at("0.0.0.0/8", "this-network"),
	at("10.0.0.0/8", "private"),
	at("100.64.0.0/10", "shared"),
	at("127.0.0.0/8", Loopback),
	at("169.254.0.0/16", linkLocal),
	at("172.16.0.0/12", "private"),
	at("192.0.0.0/29", "service-continuity"),
	at("192.0.0.0/24", "protocol-assignments"),
	at("192.0.2.0/24", "documentation"),
	at("192.31.196.0/24", "as112"),
	at("192.52.193.0/24", "amt"),
	at("192.88.99.0/24", "6to4-relay"),
	at("192.168.0.0/16", "private"),
	at("192.175.48.0/24", "as112"),
	at("198.18.0.0/15", "benchmarking"),
	at("198.51.100.0/24", "documentation"),
	at("203.0.113.0/24", "documentation"),
	at("224.0.0.0/4", "multicast"),
	at("255.255.255.255/32", "broadcast"),
	at("240.0.0.0/4", "reserved"),
	at("0.0.0.0/0", Public),

	at("::/128", "unspecified"),
	at("::1/128", Loopback),
	at("64:ff9b::/96", "nat64"),
	at("64:ff9b:1::/48", "nat64"),
	at("100::/64", "discard"),
	at("100:0:0:1::/64", "dummy"),
	at("2001::/32", "teredo"),
	at("2001:2::/48", "benchmarking"),
	at("2001:3::/32", "amt"),
	at("2001:4:112::/48", "as112"),
	at("2001:10::/28", "orchid"),
	at("2001:20::/28", "orchid"),
	at("2001:30::/28", "drone-id"),
	at("2001::/23", "protocol-assignments"),
	at("2001:db8::/32", "documentation"),
	at("2002::/16", "6to4"),
	at("2620:4f:8000::/48", "as112"),
	at("3fff::/20", "documentation"),
	at("5f00::/16", "segment-routing"),
	at("fc00::/7", "unique-local"),
	at("fe80::/10", linkLocal),
	at("fec0::/10", "site-local"),
	at("ff00::/8", "multicast"),
	at("2000::/3", Public),
	at("::/0", "reserved"),
}

func at(prefix string, scope Scope) Range { return Range{netip.MustParsePrefix(prefix), scope} }

// Ranges returns the table, in which the first match wins.
func Ranges() []Range { return append([]Range(nil), ranges...) }

// Classifier gives addresses their scope. The zero value follows the registries.
type Classifier struct{ public []netip.Prefix }

// NewClassifier also counts the given prefixes as public, for labs and intranets.
// Loopback and link-local addresses never are: they name no network.
func NewClassifier(treatAsPublic []netip.Prefix) (Classifier, error) {
	for _, prefix := range treatAsPublic {
		for _, r := range ranges {
			if (r.Scope == Loopback || r.Scope == linkLocal) && r.Prefix.Overlaps(prefix) {
				return Classifier{}, fmt.Errorf("%s overlaps the %s range %s", prefix, r.Scope, r.Prefix)
			}
		}
	}
	return Classifier{public: treatAsPublic}, nil
}

// TreatedAsPublic returns the prefixes that NewClassifier was given.
func (c Classifier) TreatedAsPublic() []netip.Prefix { return append([]netip.Prefix{}, c.public...) }

// Scope classifies an address. The zero address is "unspecified".
func (c Classifier) Scope(addr netip.Addr) Scope {
	addr = Normal(addr)
	for _, prefix := range c.public {
		if prefix.Contains(addr) && !addr.IsUnspecified() {
			return Public
		}
	}
	for _, r := range ranges {
		if r.Prefix.Contains(addr) {
			return r.Scope
		}
	}
	return "unspecified"
}

// Normal returns the form in which addresses are kept: unmapped and without a zone.
func Normal(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// wellKnownNAT64 is the prefix of RFC 6052, section 2.1. The last four bytes of an address in it are an IPv4 address.
var wellKnownNAT64 = netip.MustParsePrefix("64:ff9b::/96")

// UnwrapNAT64 returns the IPv4 address that an address in NAT64's well-known prefix stands for. It returns any other unchanged.
func UnwrapNAT64(addr netip.Addr) netip.Addr {
	if !wellKnownNAT64.Contains(addr) {
		return addr
	}
	return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
}

// Version returns 4 or 6.
func Version(addr netip.Addr) int {
	if addr.Unmap().Is4() {
		return 4
	}
	return 6
}

// Mask returns the address's prefix, of the length given for its family.
func Mask(addr netip.Addr, bits4, bits6 int) netip.Prefix {
	addr = Normal(addr)
	if addr.Is4() {
		return netip.PrefixFrom(addr, bits4).Masked()
	}
	return netip.PrefixFrom(addr, bits6).Masked()
}
