package rules

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"dyetrace/internal/api/evidence"
)

// Role is what an address is used for, as far as the IP data tells.
type Role string

// The roles.
const (
	// RolePublicResolver is for the network of a DNS service that anyone may choose.
	RolePublicResolver Role = "public_resolver"
	// RoleDisguise is for a VPN, a proxy, a relay, Tor, or a data centre where those run.
	RoleDisguise Role = "disguise"
	// RoleProvider is for a home or mobile provider.
	RoleProvider Role = "provider"
	// RoleInstitution is for a business, a school or a government.
	RoleInstitution Role = "institution"
	// RoleUnclear is for an address that the data says too little about.
	RoleUnclear Role = "unclear"
)

// Values lists the roles, for the OpenAPI file.
func (Role) Values() []string {
	return []string{string(RolePublicResolver), string(RoleDisguise), string(RoleProvider), string(RoleInstitution), string(RoleUnclear)}
}

// Roles holds the role of each address of a visit.
type Roles map[netip.Addr]Role

// RolesOf gives a role to each exit and each resolver, from what intel says about its address.
func RolesOf(exits []evidence.Endpoint, resolvers []evidence.Resolver, intel func(netip.Addr) evidence.Intel) Roles {
	roles := Roles{}
	for _, exit := range exits {
		roles[exit.Address] = roleOf(intel(exit.Address))
	}
	for _, resolver := range resolvers {
		_, isExit := roles[resolver.Address]
		switch {
		case isExit:
			// It keeps the role that it has as an exit.
		case isPublicResolver(resolver.Endpoint):
			roles[resolver.Address] = RolePublicResolver
		default:
			roles[resolver.Address] = roleOf(intel(resolver.Address))
		}
	}
	return roles
}

// RoleOfResolver returns the role of a resolver that is no exit.
func RoleOfResolver(resolver evidence.Endpoint, classification Classification) Role {
	if isPublicResolver(resolver) {
		return RolePublicResolver
	}
	return RoleOf(classification)
}

// WithoutDataCentres makes the role unclear of each address that is known only to be in a data centre.
// A torrent client often runs on a rented server, whose own address is no VPN's.
func (r Roles) WithoutDataCentres(intel func(netip.Addr) evidence.Intel) Roles {
	narrowed := maps.Clone(r)
	for address, role := range r {
		if role != RoleDisguise {
			continue
		}
		c, _ := Classify(intel(address))
		if c.VPN.Status != Detected && c.Proxy.Status != Detected && c.Relay.Status != Detected && c.Tor.Status != Detected {
			narrowed[address] = RoleUnclear
		}
	}
	return narrowed
}

// of returns an address's role. For an address that was given none, it goes by the network's name alone.
func (r Roles) of(e evidence.Endpoint) Role {
	if role, known := r[e.Address]; known {
		return role
	}
	return roleOf(evidence.Intel{Endpoint: e})
}

func (r Roles) ofResolver(e evidence.Endpoint) Role {
	if isPublicResolver(e) {
		return RolePublicResolver
	}
	return r.of(e)
}

// differ reports whether two addresses are known to be of different networks. If an operator is unknown, they
// still differ when one is a VPN's and the other an internet provider's.
func (r Roles) differ(a, b evidence.Endpoint) bool {
	if relate(a, b) != operatorUnknown {
		return relate(a, b) == otherOperator
	}
	pair := []Role{r.of(a), r.of(b)}
	return slices.Contains(pair, RoleDisguise) && slices.Contains(pair, RoleProvider)
}

// tunnelBroker is Hurricane Electric's network. It lends IPv6 to homes, and is listed as hosting.
const tunnelBroker = 6939

// mayBeOneServer reports whether an IPv4 and an IPv6 address both belong to servers, so that neither is likely to be the visitor's own.
func (r Roles) mayBeOneServer(v4, v6 evidence.Endpoint) bool {
	isLentToHomes := v6.Network.Network != nil && v6.Network.ASN == tunnelBroker
	return r.of(v4) == RoleDisguise && r.of(v6) == RoleDisguise && !isLentToHomes
}

func roleOf(intel evidence.Intel) Role {
	classification, _ := Classify(intel)
	return RoleOf(classification)
}

// RoleOf returns the role that follows from a classification. It never returns RolePublicResolver.
func RoleOf(classification Classification) Role {
	switch classification.Verdict {
	case VPNOrHosting, TorExit:
		return RoleDisguise
	case HomeOrMobile:
		return RoleProvider
	}
	switch evidence.Kind(classification.NetworkType) {
	case evidence.KindBusiness, evidence.KindEducation, evidence.KindGovernment:
		return RoleInstitution
	}
	return RoleUnclear
}

// publicResolverNetworks are the AS numbers from which public resolvers ask. Do not add a network that also
// connects homes, such as Lumen's or Hurricane Electric's: a query from there may come from the visitor's own
// provider.
var publicResolverNetworks = []uint32{
	15169,                          // Google
	13335,                          // Cloudflare
	19281, 398891, 213597, 42, 715, // Quad9, and WoodyNet, which hosts it
	36692,        // OpenDNS
	34939,        // NextDNS
	212772,       // AdGuard
	398962,       // Control D
	205157,       // CleanBrowsing
	198121,       // DNS4EU
	13238,        // Yandex
	12008, 19905, // UltraDNS
	24013, // DNS.SB
	40568, // CIRA Canadian Shield
	64089, // DNSFilter
	57926, // SafeDNS
	14907, // Wikimedia DNS
}

var publicDNSName = regexp.MustCompile(`(?i)\bpublic (dns|resolvers?)\b`)

// isPublicResolver reports whether an address is in one of publicResolverNetworks, or in a network that calls
// itself a public DNS service.
func isPublicResolver(e evidence.Endpoint) bool {
	network := e.Network.Network
	if network == nil {
		return false
	}
	return slices.Contains(publicResolverNetworks, network.ASN) || publicDNSName.MatchString(network.Organization)
}
