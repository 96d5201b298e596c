package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules"
)

// Expectations are where the user says that traffic should come out. An address meets a list if it matches any one
// of its items.
type Expectations struct {
	ASNs      []uint32
	Countries []string
	// A resolver is known by the address that it asks from, or by its network.
	ResolverPrefixes []netip.Prefix
	ResolverASNs     []uint32
	// Ports must all be open. They take a server.
	Ports []ExpectedPort
}

func (x Expectations) judge(exposures []rules.Exposure, resolvers []evidence.Resolver) (findings []rules.Finding) {
	var exits []evidence.Endpoint
	for _, e := range exposures {
		if !slices.ContainsFunc(exits, func(other evidence.Endpoint) bool { return other.Address == e.Address }) {
			exits = append(exits, e.Endpoint)
		}
	}
	if len(x.ASNs) > 0 {
		findings = append(findings, judgeExpectation("asn", "exit address", "network", exits, x.matchNetwork))
	}
	if len(x.Countries) > 0 {
		findings = append(findings, judgeExpectation("country", "exit address", "country", exits, x.matchCountry))
	}
	if len(x.ResolverPrefixes) > 0 || len(x.ResolverASNs) > 0 {
		findings = append(findings, judgeExpectation("resolver", "resolver", "network", evidence.EndpointsOf(resolvers), x.matchResolver))
	}
	return findings
}

// matcher reports whether an address meets an expectation, and whether there is the data to tell.
type matcher func(evidence.Endpoint) (met, known bool)

func (x Expectations) matchNetwork(e evidence.Endpoint) (met, known bool) {
	return matchASN(e, x.ASNs)
}

func (x Expectations) matchCountry(e evidence.Endpoint) (met, known bool) {
	if e.Location.Location == nil || e.Location.CountryCode == "" {
		return false, false
	}
	return slices.Contains(x.Countries, e.Location.CountryCode), true
}

func (x Expectations) matchResolver(e evidence.Endpoint) (met, known bool) {
	for _, prefix := range x.ResolverPrefixes {
		if prefix.Contains(e.Address) {
			return true, true
		}
	}
	if len(x.ResolverASNs) == 0 {
		return false, true
	}
	return matchASN(e, x.ResolverASNs)
}

func matchASN(e evidence.Endpoint, numbers []uint32) (met, known bool) {
	if e.Network.Network == nil {
		return false, false
	}
	return slices.Contains(numbers, e.Network.ASN), true
}

func judgeExpectation(name, subject, place string, seen []evidence.Endpoint, match matcher) rules.Finding {
	var wrong, unsure []string
	for _, e := range seen {
		met, known := match(e)
		if !met && known {
			wrong = append(wrong, Describe(e))
		} else if !met {
			unsure = append(unsure, e.Address.String())
		}
	}
	rule := "expect." + name
	switch {
	case len(wrong) > 0:
		return finding(rule, rules.Mismatch, fmt.Sprintf("Not in the expected %s: the %s %s.", place, subject, strings.Join(wrong, "; ")))
	case len(seen) == 0:
		return unknown(rule, fmt.Sprintf("No %s was seen, so whether it is the expected one is unknown.", subject))
	case len(unsure) > 0:
		return unknown(rule, fmt.Sprintf("There is no data on the %s of %s.", place, strings.Join(unsure, ", ")))
	default:
		return finding(rule, rules.Consistent, fmt.Sprintf("Every %s is in the expected %s.", subject, place))
	}
}

// Describe writes an address with its operator and country, as far as they are known.
func Describe(e evidence.Endpoint) string {
	var parts []string
	if n := e.Network.Network; n != nil {
		parts = append(parts, n.Organization, fmt.Sprint("AS", n.ASN))
	}
	if l := e.Location.Location; l != nil {
		parts = append(parts, l.CountryCode)
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	if len(parts) == 0 {
		return e.Address.String()
	}
	return fmt.Sprintf("%s (%s)", e.Address, strings.Join(parts, ", "))
}
