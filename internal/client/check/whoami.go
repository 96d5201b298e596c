package check

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/rules"
)

// A server without a zone sees no look-up. Two things stand in for it: public names that tell which resolver asks for them,
// and what this machine's own routes and settings show.

const byOwnView = "No whoami name told of a resolver. This machine sends its look-ups into its tunnel, so its settings are judged."

// whyNoWhoami says why DNS cannot be tested without a zone, or returns nothing if it can.
func (v *visit) whyNoWhoami() string {
	if v.Proxy != nil {
		return "The server has no DNS test, and only that can show a proxy's resolver."
	}
	return reasonIf(len(v.Services.Whoami) == 0 && len(v.machine.resolvers) == 0, "The server has no DNS test, and no whoami name is set.")
}

// testWhoami finds the resolvers through the whoami names, and has the server describe them.
func (v *visit) testWhoami(ctx context.Context) {
	if v.AskingWhoami != nil && len(v.Services.Whoami) > 0 {
		v.AskingWhoami()
	}
	// Half of the time is left for describing them, and for the report.
	asking, cancel := context.WithTimeout(ctx, v.Timeout/2)
	defer cancel()
	outside := publicstun.Measure(asking, publicstun.Services{Whoami: v.Services.Whoami, Route: v.Route})
	outside.Resolvers = outside.Resolvers[:min(len(outside.Resolvers), maxItemsPerTest)]
	v.whoamiRoles = rules.Roles{}
	outside.Describe(func(address netip.Addr) evidence.Endpoint { return v.describeResolver(ctx, address) })
	v.whoamiResolvers = outside.Resolvers
	if v.restsOnOwnView() {
		v.describeConfiguredResolvers(ctx)
		v.report(DNS, Done, byOwnView)
		return
	}
	v.reportSeen(DNS, evidence.EndpointsOf(outside.Resolvers), "The server has no DNS test, and no whoami name was answered.")
}

func (v *visit) describeResolver(ctx context.Context, address netip.Addr) evidence.Endpoint {
	profile := v.profileOrBare(ctx, address)
	v.whoamiRoles[address] = rules.RoleOfResolver(profile.Endpoint, profile.Classification)
	return profile.Endpoint
}

func (v *visit) restsOnOwnView() bool {
	return len(v.whoamiResolvers) == 0 && len(v.machine.resolvers) > 0
}

// sharedAddresses are private in all but name (RFC 6598), and some VPNs have their resolver there.
var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// describeConfiguredResolvers finds out whose resolvers the machine asks. That a query goes through the tunnel does not keep
// it from ending at the user's own provider.
func (v *visit) describeConfiguredResolvers(ctx context.Context) {
	for _, held := range v.machine.resolvers {
		address := ipaddr.Normal(held.Address)
		isPrivate := address.IsPrivate() || address.IsLinkLocalUnicast() || sharedAddresses.Contains(address)
		if address.IsValid() && !isPrivate {
			endpoint := v.describeResolver(ctx, address)
			if endpoint.Scope == ipaddr.Public {
				v.configuredResolvers = append(v.configuredResolvers, evidence.Resolver{Endpoint: endpoint})
				continue
			}
		} else if held.Tunnel == v.machine.vpn {
			continue // The VPN's own network answers, or this machine asks the name servers itself, from the VPN's address.
		}
		v.hasUnknownResolver = true
	}
}

// judgeWithoutZone judges a visit as if the server had seen the resolvers that the whoami names told of, or else those in this
// machine's settings.
func (v *visit) judgeWithoutZone(seen evidence.Visit) []rules.Finding {
	seen.Resolvers = slices.Concat(v.whoamiResolvers, v.configuredResolvers)
	v.Resolvers = append(v.Resolvers, v.whoamiResolvers...)
	roles := rules.Roles{}
	maps.Copy(roles, v.whoamiRoles)
	maps.Copy(roles, v.Roles) // A resolver that is also an exit keeps its role as that.
	v.Roles = roles
	findings := rules.Judge(seen, roles)
	if len(seen.Resolvers) == 0 {
		findings = slices.DeleteFunc(findings, func(f rules.Finding) bool { return f.Area() == "dns" })
	}
	switch {
	case v.hasUnknownResolver:
		const summary = "This machine asks a resolver that is neither public nor in its VPN's own network, so who answers there is unknown."
		return append(findings, unknown("dns.machine", summary))
	case len(seen.Resolvers) > 0:
		return findings
	case v.restsOnOwnView():
		return append(findings, finding("dns.machine", rules.Compatible, "Every look-up goes into the tunnel, and to no resolver beyond it."))
	}
	return append(findings, unknown("dns.resolver", "No whoami name was answered, so who looks up names for this machine is unknown."))
}
