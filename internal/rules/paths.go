package rules

import (
	"fmt"
	"slices"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

const twoPathsLimit = "It cannot say which address is your own. A tunnel broker, or a router with two uplinks, looks the same as a leak."

var (
	webAddressesRule = rule{"http.addresses", twoPathsLimit}
	familiesRule     = rule{"http.families", twoPathsLimit}
	stunRule         = rule{"webrtc.address", twoPathsLimit}
	quicRule         = rule{"quic.address", twoPathsLimit}
)

// judgeWebAddresses compares the web addresses of each IP version with each other. The other rules accept a match
// with any web address, so only this one reports that web requests take two paths.
func judgeWebAddresses(web []evidence.Endpoint) (findings []Finding) {
	for _, version := range []int{4, 6} {
		family := evidence.InFamily(web, version)
		if len(family) < 2 {
			continue
		}
		worst := sameAddress
		for _, other := range family[1:] {
			worst = max(worst, relate(family[0], other))
		}
		status, summary := Compatible, "Your traffic came from several IPv%d addresses of one network: %s."
		if worst == sameOperator {
			status = Informational
		} else if worst > sameOperator {
			status, summary = Warning, "Your traffic came from more than one public IPv%d address: %s."
		}
		findings = append(findings,
			webAddressesRule.finding(status, fmt.Sprintf(summary, version, describe(family...)), values(webLabel, family...)))
	}
	return findings
}

func (w webAddresses) judgeFamilies() []Finding {
	v4, v6 := evidence.InFamily(w.addresses, 4), evidence.InFamily(w.addresses, 6)
	if len(v4) == 0 || len(v6) == 0 {
		return nil
	}
	status, summary := Consistent, "IPv4 and IPv6 leave through the same network operator."
	switch {
	case relate(v4[0], v6[0]) > sameOperator && w.roles.mayBeOneServer(v4[0], v6[0]):
		status, summary = Informational, fmt.Sprintf(
			"IPv4 and IPv6 leave through two networks of servers: %s and %s. That is usual for a VPN server, and neither looks like a home.",
			describe(v4[0]), describe(v6[0]))
	case w.roles.differ(v4[0], v6[0]):
		status, summary = Warning, fmt.Sprintf(
			"IPv4 and IPv6 leave through different networks: %s and %s. With a VPN on, one may be going around it.", describe(v4[0]),
			describe(v6[0]))
	case relate(v4[0], v6[0]) == operatorUnknown:
		status, summary = Unknown, fmt.Sprintf(
			"The server has no operator data to tell whether %s and %s are one network. With a VPN on, check that both are the VPN’s.",
			describe(v4[0]), describe(v6[0]))
	}
	return []Finding{familiesRule.finding(status, summary, values("IPv4", v4[0]), values("IPv6", v6[0]))}
}

func (w webAddresses) judgeQUIC(connections []evidence.Connection) []Finding {
	var sources []evidence.Endpoint
	for _, connection := range connections {
		sources = append(sources, connection.Endpoint())
	}
	return w.judgeUDP(quicRule, "QUIC", "QUIC connection", sources)
}

// JudgeSTUN compares the addresses that STUN reported with those of web requests. The page has its own copy of
// this rule, because a browser's candidates stay on the device. Both are tested on testdata/udp.json.
func JudgeSTUN(reported, web []evidence.Endpoint, roles Roles) []Finding {
	return webAddresses{evidence.PublicOnly(web), roles}.judgeUDP(stunRule, "STUN", "STUN reply", reported)
}

func (w webAddresses) judgeUDP(r rule, name, noun string, sources []evidence.Endpoint) (findings []Finding) {
	web := w.addresses
	if len(sources) == 0 {
		return []Finding{r.finding(Unknown, "No "+noun+" arrived, so its path is unknown.")}
	}
	for _, source := range slices.Concat(evidence.InFamily(sources, 4), evidence.InFamily(sources, 6)) {
		status, summary := gradeUDP(source, web)
		if status != Warning && w.isSuspect(source) {
			status, summary = Warning, " came from %s, on the network that may be going around your VPN."
		}
		findings = append(findings, r.finding(status, name+fmt.Sprintf(summary, describe(source)),
			values(name, source), values(webLabel, counterparts(source, web)...)))
	}
	for _, version := range []int{4, 6} {
		if len(evidence.InFamily(sources, version)) == 0 && len(evidence.InFamily(web, version)) > 0 {
			findings = append(findings, r.finding(Unknown, fmt.Sprintf("No %s arrived over IPv%d, so that path is unknown.", noun, version)))
		}
	}
	return findings
}

// counterparts returns the web addresses with which a source is compared: those of its own IP version. If there
// are none, it returns those of the other version, which can still have the same operator.
func counterparts(source evidence.Endpoint, web []evidence.Endpoint) []evidence.Endpoint {
	if family := evidence.InFamily(web, source.Version); len(family) > 0 {
		return family
	}
	return web
}

// gradeUDP returns a status and a format for its summary. The caller puts the name of the test in front, and the
// source in place of %s.
func gradeUDP(source evidence.Endpoint, web []evidence.Endpoint) (Status, string) {
	if source.Scope != ipaddr.Public || len(web) == 0 {
		return Unknown, " from %s could not be compared: it takes a public address on both sides."
	}
	sameFamily := len(evidence.InFamily(web, source.Version)) > 0
	grade := closest(source, counterparts(source, web))
	switch {
	case grade == sameAddress:
		return Consistent, " came from %s, as your web requests did."
	case grade == samePrefix, grade == sameOperator && !sameFamily:
		return Compatible, " came from %s, in the same network as your web requests."
	case grade == sameOperator:
		return Informational, " came from %s, another address of the same operator. " +
			"That is usual behind a shared NAT, and matters if your VPN or proxy is on your own provider’s network."
	case grade == otherOperator:
		return Warning, " came from %s, on a different network than your web requests."
	case sameFamily:
		return Warning, " came from %s, a public address that your web requests do not use."
	}
	return Unknown, " came from %s, and there is no web address of that family to compare it with."
}
