// Package rules holds the rules: pure functions from evidence to findings.
//
// Missing input gives Unknown, never a pass and never an alarm. Only the rules of a Baseline say
// "leak", because that takes a network that is known to be the user's own.
//
// The page has its own copy of the few rules that compare with what stays on the device. Each such rule
// names the file in testdata on which both copies are tested.
package rules

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
)

// Status is the relationship that a rule found between the values it compared.
type Status string

// The statuses.
const (
	Consistent    Status = "consistent"    // the values agree
	Compatible    Status = "compatible"    // they differ in a way that is normal
	Informational Status = "informational" // a fact worth knowing, neither good nor bad
	Mismatch      Status = "mismatch"      // they contradict each other
	Warning       Status = "warning"       // they differ in the way that a leak would
	Unknown       Status = "unknown"       // an input was missing
)

// Values lists the statuses that the server gives, for the OpenAPI file.
func (Status) Values() []string {
	return []string{string(Consistent), string(Compatible), string(Informational), string(Mismatch), string(Warning), string(Unknown)}
}

// Finding is one rule's answer about one subject.
type Finding struct {
	Rule     string  `json:"rule"`
	Status   Status  `json:"status"`
	Summary  string  `json:"summary"`
	Compared []Value `json:"compared"`
	Limit    string  `json:"limit"` // what the rule cannot prove
}

// MachineArea is that of the findings which come from an audit of the machine itself.
const MachineArea = "machine"

// Area returns the test that a finding is about. It is the part of the rule's name before the dot, such as "dns".
func (f Finding) Area() string {
	area, _, _ := strings.Cut(f.Rule, ".")
	return area
}

// Value is one side of a comparison.
type Value struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

// Judge applies the rules about paths to a visit. The caller must first look its addresses up with Visit.Describe.
func Judge(visit evidence.Visit, roles Roles) []Finding {
	web := webAddresses{evidence.PublicOnly(visit.HTTP), roles}
	return slices.Concat(web.judge(visit.Resolvers), web.judgeQUIC(visit.QUIC), judgeBounds(visit))
}

// JudgeWithoutDNS is Judge for a site that has no zone. No query can arrive there, so none is missed.
func JudgeWithoutDNS(visit evidence.Visit, roles Roles) []Finding {
	findings := slices.DeleteFunc(Judge(visit, roles), func(f Finding) bool { return f.Area() == "dns" })
	untested := rule{untestedDNSRule, "It takes a site that is the name server of its own domain."}
	return append(findings, untested.finding(Unknown, "This site cannot test DNS, so it does not know who looks up site names for you."))
}

// untestedDNSRule is that of the finding which says that a site cannot test DNS.
const untestedDNSRule = "dns.untested"

// JudgeOutside applies the same rules to what public services saw of this machine.
func JudgeOutside(outside evidence.Outside, roles Roles) []Finding {
	return webAddresses{evidence.PublicOnly(outside.Addresses), roles}.judge(outside.Resolvers)
}

// webAddresses holds the public addresses from which web requests came. Every other path is compared with them.
type webAddresses struct {
	addresses []evidence.Endpoint
	roles     Roles
}

func (w webAddresses) judge(resolvers []evidence.Resolver) []Finding {
	subnets := w.judgeClientSubnets(resolvers)
	return slices.Concat(judgeWebAddresses(w.addresses), w.judgeFamilies(), w.judgeResolvers(resolvers, subnets), subnets)
}

// suspects returns the addresses that may be going around a VPN. An address is a suspect if it is not a VPN's and
// other web requests left through a different network. A test that agrees with a suspect has not passed.
func (w webAddresses) suspects() (suspects []evidence.Endpoint) {
	for _, address := range w.addresses {
		differs := func(other evidence.Endpoint) bool { return w.roles.differ(address, other) }
		if w.roles.of(address) != RoleDisguise && slices.ContainsFunc(w.addresses, differs) {
			suspects = append(suspects, address)
		}
	}
	return suspects
}

// Suspects returns the web addresses that may be leaking, for the rules that the page applies itself.
func Suspects(web []evidence.Endpoint, roles Roles) []netip.Addr {
	addresses := []netip.Addr{}
	for _, suspect := range (webAddresses{evidence.PublicOnly(web), roles}).suspects() {
		addresses = append(addresses, suspect.Address)
	}
	return addresses
}

// isSuspect reports whether an address is of the same network as one of the suspects.
func (w webAddresses) isSuspect(e evidence.Endpoint) bool { return SharesNetwork(e, w.suspects()) }

// rule is what all the findings of one rule have in common: its name, and what it cannot prove.
type rule struct{ id, limit string }

func (r rule) finding(status Status, summary string, compared ...[]Value) Finding {
	return Finding{
		Rule: r.id, Status: status, Summary: summary, Limit: r.limit,
		Compared: append([]Value{}, slices.Concat(compared...)...),
	}
}

// judgeBounds warns that a visit is incomplete, because the server could not keep or pass on all that it saw.
func judgeBounds(visit evidence.Visit) []Finding {
	if visit.Interrupted {
		interrupted := rule{"visit.interrupted", "Nothing is known about what reached that server."}
		const summary = "One of this site’s servers was out of touch with the others, so some sources may be missing. Try again in a minute."
		return []Finding{interrupted.finding(Unknown, summary)}
	}
	if !visit.Truncated {
		return nil
	}
	bounds := rule{"visit.bounds", "Nothing is known about the sources that were left out."}
	return []Finding{bounds.finding(Unknown, "More sources took part than the server keeps for one visit, so some are not shown.")}
}

const webLabel = "Your address"

func values(label string, endpoints ...evidence.Endpoint) []Value {
	var out []Value
	for _, e := range endpoints {
		out = append(out, Value{label, describe(e)})
	}
	return out
}

// describe writes addresses for a person to read, each with its operator if that is known.
func describe(endpoints ...evidence.Endpoint) string {
	texts := make([]string, len(endpoints))
	for i, e := range endpoints {
		texts[i] = withOperator(e.Address.String(), e)
	}
	return strings.Join(texts, ", ")
}

func withOperator(text string, e evidence.Endpoint) string {
	if name := operatorName(e); name != "" {
		return text + " (" + name + ")"
	}
	return text
}

func operatorName(e evidence.Endpoint) string {
	network := e.Network.Network
	switch {
	case network == nil:
		return ""
	case network.Organization == "":
		return fmt.Sprintf("AS%d", network.ASN)
	default:
		return fmt.Sprintf("%s, AS%d", network.Organization, network.ASN)
	}
}
