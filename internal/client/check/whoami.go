package check

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/rules"
)

// A server without a zone sees no look-up. Two things stand in for it: public names that tell which resolver asks for them,
// and what this machine's own routes and settings show.

const byOwnView = "No whoami name told of a resolver, but this machine sends its look-ups into its tunnel."

// whyNoWhoami says why DNS cannot be tested without a zone, or returns nothing if it can.
func (v *visit) whyNoWhoami() string {
	if v.Proxy != nil {
		return "The server has no DNS test, and only that can show a proxy's resolver."
	}
	return reasonIf(len(v.Services.Whoami) == 0 && !v.dnsIsTunnelled, "The server has no DNS test, and no whoami name is set.")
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
	outside.Describe(func(address netip.Addr) evidence.Endpoint {
		profile := v.profileOrBare(ctx, address)
		v.whoamiRoles[address] = rules.RoleOfResolver(profile.Endpoint, profile.Classification)
		return profile.Endpoint
	})
	v.whoamiResolvers = outside.Resolvers
	if v.restsOnOwnView() {
		v.report(DNS, Done, byOwnView)
		return
	}
	v.reportSeen(DNS, evidence.EndpointsOf(outside.Resolvers), "The server has no DNS test, and no whoami name was answered.")
}

func (v *visit) restsOnOwnView() bool { return len(v.whoamiResolvers) == 0 && v.dnsIsTunnelled }

// judgeWithoutZone judges a visit as if the server had seen the resolvers that the whoami names told of.
func (v *visit) judgeWithoutZone(seen evidence.Visit) []rules.Finding {
	seen.Resolvers = v.whoamiResolvers
	v.Resolvers = append(v.Resolvers, v.whoamiResolvers...)
	roles := rules.Roles{}
	maps.Copy(roles, v.whoamiRoles)
	maps.Copy(roles, v.Roles) // A resolver that is also an exit keeps its role as that.
	v.Roles = roles
	findings := rules.Judge(seen, roles)
	if len(v.whoamiResolvers) > 0 {
		return findings
	}
	findings = slices.DeleteFunc(findings, func(f rules.Finding) bool { return f.Area() == "dns" })
	if v.restsOnOwnView() {
		return append(findings, finding("dns.machine", rules.Compatible, byOwnView))
	}
	return append(findings, unknown("dns.resolver", "No whoami name was answered, so who looks up names for this machine is unknown."))
}
