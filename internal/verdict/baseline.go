package verdict

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
)

// Leak is the status of what shows a network known to be one's own. It takes a baseline.
const Leak Status = "leak"

// Baseline is a device's own connection, as seen with the VPN off. The page has the
// same rules for one of its own, and testdata/baselines.json holds both to them.
type Baseline struct{ Addresses, Resolvers []evidence.Endpoint }

// Exposure is a public address that a test exposed.
type Exposure struct {
	Via string // "http", "webrtc" or "quic"
	evidence.Endpoint
	// Disguise is set if it is classified as a VPN's, a relay's or Tor's.
	Disguise bool
}

// Standing is where a device stands against its baseline.
type Standing string

// The standings.
const (
	Own    Standing = "own"    // nothing is hidden
	Hidden Standing = "hidden" // some path leaves through another network
	Unsure Standing = "unclear"
)

func (b Baseline) isOwn(e evidence.Endpoint) bool { return closest(e, b.Addresses) <= sameOperator }

// Standing tells whether a VPN or a proxy is at work at all.
func (b Baseline) Standing(exposures []Exposure) Standing {
	hides := func(e Exposure) bool {
		switch closest(e.Endpoint, b.Addresses) {
		case otherOperator: // a family that the baseline never saw may be a tunnel broker's
			return e.Disguise || len(inFamily(b.Addresses, e.Version)) > 0
		case operatorUnknown: // it may be the provider's, unless the old one is still there beside it
			return slices.ContainsFunc(exposures, func(other Exposure) bool {
				return other.Version == e.Version && closest(other.Endpoint, b.Addresses) <= samePrefix
			})
		}
		return false
	}
	switch {
	case len(exposures) > 0 && !slices.ContainsFunc(exposures, func(e Exposure) bool { return !b.isOwn(e.Endpoint) }):
		return Own
	case slices.ContainsFunc(exposures, hides):
		return Hidden
	}
	return Unsure
}

func (b Baseline) finding(area string, status Status, summary string, seen ...evidence.Endpoint) Finding {
	limit := "It holds only if the VPN was off when the baseline was saved, and knows no other network that you use."
	return rule{area + ".baseline", limit}.finding(status, summary, values("Seen now", seen...), values("Baseline", b.Addresses...))
}

var exposedBy = map[string]string{"http": "The address test", "webrtc": "STUN", "quic": "QUIC"}

// Judge says what shows the device's own network while something else hides it.
// passedOn holds the values of forwarding headers.
func (b Baseline) Judge(exposures []Exposure, resolvers []evidence.Resolver, passedOn []string) (findings []Finding) {
	standing := b.Standing(exposures)
	if standing == Own || len(exposures) == 0 {
		return nil
	}
	for _, e := range exposures {
		status, what := Warning, "an address of your own provider"
		if standing == Hidden {
			status = Leak
		}
		grade := closest(e.Endpoint, b.Addresses)
		if grade <= samePrefix {
			what = "your own address"
		}
		if grade <= sameOperator {
			findings = append(findings, b.finding(e.Via, status, fmt.Sprintf("%s shows %s: %s.", exposedBy[e.Via], what, describe(e.Endpoint)), e.Endpoint))
		} else if grade == operatorUnknown && e.Via == "http" {
			findings = append(findings, b.finding(e.Via, Unknown, e.Address.String()+" is not the baseline's address, but without operator data it could be a new one from your own provider.", e.Endpoint))
		}
	}
	var own, familiar []evidence.Endpoint
	for _, resolver := range resolvers {
		if b.isOwn(resolver.Endpoint) {
			own = append(own, resolver.Endpoint)
		} else if closest(resolver.Endpoint, b.Resolvers) <= sameOperator {
			familiar = append(familiar, resolver.Endpoint)
		}
	}
	if len(familiar) > 0 {
		findings = append(findings, b.finding("dns", Informational, describe(familiar[0])+" also answered your DNS without the VPN. That is fine if you chose it, and a leak if your provider or router did.", familiar...))
	}
	if standing != Hidden {
		return findings
	}
	if len(own) > 0 {
		findings = append(findings, b.finding("dns", Leak, "Your own provider answers your DNS, and so sees every site you visit: "+describe(own[0])+".", own...))
	}
	return slices.Concat(findings, b.judgeSubnets(resolvers), b.judgeHeaders(passedOn))
}

func (b Baseline) judgeSubnets(resolvers []evidence.Resolver) (findings []Finding) {
	judged := map[string]bool{}
	for _, resolver := range resolvers {
		for _, subnet := range resolver.ClientSubnets {
			holdsOwn := slices.ContainsFunc(b.Addresses, func(e evidence.Endpoint) bool { return subnet.Prefix.Contains(e.Address) })
			if name := subnet.Prefix.String(); !judged[name] && (holdsOwn || b.isOwn(subnet.Endpoint)) {
				judged[name], findings = true, append(findings, b.finding("dns", Leak, "Your resolver passes on your own network, "+name+".", subnet.Endpoint))
			}
		}
	}
	return findings
}

func (b Baseline) judgeHeaders(passedOn []string) []Finding {
	for _, text := range addressLike.FindAllString(strings.Join(passedOn, " "), -1) {
		var e evidence.Endpoint
		if e.Address, _ = ipaddr.Parse(text); e.Address.IsValid() && closest(e, b.Addresses) <= samePrefix {
			return []Finding{b.finding("headers", Leak, fmt.Sprintf("A header in your requests passes on your own address, %s.", e.Address), e)}
		}
	}
	return nil
}
