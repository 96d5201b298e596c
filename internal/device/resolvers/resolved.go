package resolvers

import (
	"net/netip"
	"slices"
)

// This file says which of its name servers systemd-resolved asks. See "Protocols and routing" in systemd-resolved.service(8).

// scope is the name servers of one link, or the global ones.
type scope struct {
	link      string // This is empty for the global scope.
	isTunnel  bool
	servers   []netip.AddrPort
	domains   []string
	isDefault bool // It is asked about the names that no domain claims.
	usesTLS   bool
}

// claimsAll reports whether the scope has the routing domain "~.", which every name falls under.
func (s scope) claimsAll() bool { return len(s.servers) > 0 && slices.Contains(s.domains, ".") }

// askedAboutAnyName says for each scope whether it gets the names that no domain claims.
func askedAboutAnyName(scopes []scope) (asked []bool) {
	someClaimsAll := slices.ContainsFunc(scopes, scope.claimsAll)
	for _, s := range scopes {
		asked = append(asked, len(s.servers) > 0 && (s.claimsAll() || s.isDefault && !someClaimsAll))
	}
	return asked
}

const resolvedConf = "/etc/systemd/resolved.conf"

// resolversOfScopes takes the global scope first. The fallbacks are asked when no scope would be.
func resolversOfScopes(scopes []scope, fallbacks []netip.AddrPort) (resolvers []Resolver) {
	withoutTunnels := slices.Clone(scopes)
	for i := range withoutTunnels {
		if withoutTunnels[i].isTunnel {
			withoutTunnels[i] = scope{}
		}
	}
	now := askedAboutAnyName(scopes)
	later := askedAboutAnyName(withoutTunnels)
	scopes = append(slices.Clip(scopes), scope{servers: fallbacks, usesTLS: scopes[0].usesTLS})
	now = append(now, !slices.Contains(now, true))
	later = append(later, !slices.Contains(later, true))
	for i, s := range scopes {
		for _, server := range s.servers {
			resolver := s.resolverAt(server)
			if !now[i] {
				resolver.Domains = s.domains
				resolver.Standby = later[i]
			}
			if now[i] || resolver.Standby || len(resolver.Domains) > 0 {
				resolvers = append(resolvers, resolver)
			}
		}
	}
	return resolvers
}

func (s scope) resolverAt(server netip.AddrPort) Resolver {
	port := server.Port()
	if port == 0 && s.usesTLS {
		port = TLSPort
	} else if port == 0 {
		port = Port
	}
	resolver := at(server.Addr(), port, Resolved, resolvedConf)
	resolver.Encrypted = s.usesTLS
	resolver.ClaimsAll = s.claimsAll()
	if s.link != "" {
		resolver.Place = "its settings for " + s.link
		resolver.Device = s.link
	}
	return resolver
}
