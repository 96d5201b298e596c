package check

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/dial"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/rules"
)

const reachRule = "http.reach"

// missingVersion is what is known about an IP version by which no web request arrived.
type missingVersion struct {
	version int
	// departure is what this machine does with traffic of that version. It is nil if the server's address is unknown.
	departure *dial.Departure
	// working is what it does with traffic of the IP version that did arrive.
	working dial.Departure
	// serverReachable is set if others reached the server by this version meanwhile.
	serverReachable bool
}

// judge says that the IP version is blocked only if there is evidence that this side blocks it. Otherwise the
// server's own firewall may be dropping it, while every other site still sees this machine over it. The page has a
// like rule, and both are tested on testdata/reach.json.
func (m missingVersion) judge() rules.Finding {
	ip := fmt.Sprint("IPv", m.version)
	departure := m.departure
	switch {
	case departure == nil:
		return unknown(reachRule, fmt.Sprintf("The server's %s name did not resolve, so whether %s takes another path is unknown.", ip, ip))
	case departure.Refused, departure.Source.IsLinkLocalUnicast():
		return blocked(fmt.Sprintf("This machine sends nothing over %s: it has no route, or its own firewall blocks it.", ip))
	case m.working.Tunnel && departure.Link == m.working.Link:
		return blocked(
			fmt.Sprintf("%s goes into the tunnel %s, like the rest of your traffic. None of it reached the server.", ip, departure.Link))
	case m.working.Tunnel && !isLocalIPv6(departure.Source):
		summary := fmt.Sprintf("%s leaves by %s as %s, and not by the tunnel %s. It did not reach this server, and may reach other sites.",
			ip, cmp.Or(departure.Link, "another interface"), departure.Source, m.working.Link)
		return unknown(reachRule, summary)
	case m.serverReachable:
		return blocked(
			fmt.Sprintf("Nothing got through over %s, while others reach the server by it. Your side of the connection blocks it.", ip))
	}
	summary := fmt.Sprintf("This machine sends %s as %s, and none arrived. The fault may be the server's, so other sites may see you by it.",
		ip, departure.Source)
	return unknown(reachRule, summary)
}

// isLocalIPv6 reports whether a source is a private IPv6 address, which cannot reach the internet. A private IPv4
// address can, because routers translate it.
func isLocalIPv6(source netip.Addr) bool { return source.Is6() && source.IsPrivate() }

func blocked(summary string) rules.Finding {
	return finding(reachRule, rules.Informational, summary)
}

func ofVersion(version int) func(evidence.Endpoint) bool {
	return func(e evidence.Endpoint) bool { return e.Version == version }
}

// judgeReach returns a finding for each IP version that gave no public web address.
func (v *visit) judgeReach(ctx context.Context, reachable []int) (findings []rules.Finding) {
	web := evidence.PublicOnly(v.Addresses)
	for _, version := range []int{4, 6} {
		if len(web) > 0 && !slices.ContainsFunc(web, ofVersion(version)) {
			findings = append(findings, v.judgeMissing(ctx, version, web[0].Version, slices.Contains(reachable, version)))
		}
	}
	return findings
}

func (v *visit) judgeMissing(ctx context.Context, version, working int, serverReachable bool) rules.Finding {
	offered := slices.ContainsFunc(v.plan.Paths, func(p api.Path) bool { return p.Version == version && v.webTarget(p) != "" })
	used := slices.ContainsFunc(slices.Concat(v.Addresses, v.Test(STUN).Seen, v.Test(QUIC).Seen), ofVersion(version))
	switch {
	case !offered:
		return unknown(reachRule, fmt.Sprintf("This server cannot test IPv%d, so whether that takes another path is unknown.", version))
	case used:
		return unknown(reachRule,
			fmt.Sprintf("This machine has IPv%d, and the address test got no public address by it, so that path is unknown.", version))
	case v.Proxy != nil:
		// It does not matter who dropped the request. It went to the proxy, and not around it.
		return blocked(fmt.Sprintf("Nothing got through the proxy over IPv%d.", version))
	}
	known := missingVersion{version: version, departure: v.depart(ctx, version), serverReachable: serverReachable}
	if departure := v.depart(ctx, working); departure != nil {
		known.working = *departure
	}
	return known.judge()
}

// depart asks the system what it does with traffic to the server over one IP version. It returns nil if the
// server's address of that version is unknown.
func (v *visit) depart(ctx context.Context, version int) *dial.Departure {
	address := v.serverAddress(version)
	if !address.IsValid() {
		address = v.resolveServer(ctx, version)
	}
	if !address.IsValid() {
		return nil
	}
	departure := v.Route.Depart(ctx, netip.AddrPortFrom(address, webPort(v.Options.Server)))
	return &departure
}

// serverAddress returns the server's address of one IP version if the plan gives it as a number, so that no
// resolver is needed.
func (v *visit) serverAddress(version int) netip.Addr {
	var hosts []string
	for _, path := range v.plan.Paths {
		hosts = append(hosts, hostOf(path.WebTransportByAddress))
	}
	for _, stunURL := range v.plan.STUNURLs {
		hosts = append(hosts, hostOf("//"+strings.TrimPrefix(stunURL, "stun:")))
	}
	for _, host := range hosts {
		address, err := netip.ParseAddr(host)
		if err == nil && ipaddr.Version(address) == version {
			return address
		}
	}
	return netip.Addr{}
}

func (v *visit) resolveServer(ctx context.Context, version int) netip.Addr {
	for _, path := range v.plan.Paths[:min(len(v.plan.Paths), maxItemsPerTest)] {
		if path.Version != version {
			continue
		}
		addresses, err := v.Route.Lookups().LookupNetIP(ctx, fmt.Sprint("ip", version), hostOf(v.webTarget(path)))
		if err == nil {
			return addresses[0].Unmap()
		}
	}
	return netip.Addr{}
}

func webPort(server *url.URL) uint16 {
	port, err := strconv.ParseUint(server.Port(), 10, 16)
	if err != nil {
		return 443
	}
	return uint16(port)
}

// judgeOutsideReach is judgeReach for a check that asked public STUN servers instead of a dyetrace server.
func judgeOutsideReach(outside evidence.Outside) (findings []rules.Finding) {
	if len(outside.Addresses) == 0 {
		return nil
	}
	for _, version := range []int{4, 6} {
		if slices.ContainsFunc(outside.Addresses, ofVersion(version)) {
			continue
		}
		mayHaveLeft := func(a evidence.Attempt) bool { return a.Version == version && a.Failure != evidence.NoRoute }
		if slices.ContainsFunc(outside.Attempts, mayHaveLeft) {
			findings = append(findings, unknown(reachRule, fmt.Sprintf("No STUN server answered over IPv%d, so that path is unknown.", version)))
		} else {
			findings = append(findings, missingVersion{version: version, departure: &dial.Departure{Refused: true}}.judge())
		}
	}
	return findings
}
