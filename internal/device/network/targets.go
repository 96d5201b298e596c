package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"dyetrace/internal/device/firewall"
)

// Probes go to ranges that the internet does not route, wherever there is a choice.
var (
	spareTargets4 = parseAddresses("203.0.113.99", "198.51.100.99", "192.0.2.99", "198.19.99.99")
	spareTargets6 = parseAddresses("2001:db8:9999::99", "3fff:999::99", "2001:2:0:99::99")
)

func parseAddresses(texts ...string) (addresses []netip.Addr) {
	for _, text := range texts {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses
}

// Targets returns an IPv4 and an IPv6 address that stand for the internet at large. It avoids those that have a route of their own.
func (s *State) Targets() []netip.Addr {
	const widestOwnRoute = 8
	isOrdinary := func(addr netip.Addr) bool {
		return !slices.ContainsFunc(s.Routes, func(r Route) bool { return r.Destination.Bits() > widestOwnRoute && r.Destination.Contains(addr) })
	}
	var targets []netip.Addr
	for _, spare := range [][]netip.Addr{spareTargets4, spareTargets6} {
		targets = append(targets, spare[max(0, slices.IndexFunc(spare, isOrdinary))])
	}
	return targets
}

// Regions sorts the internet into groups of addresses that are routed alike, because like routes and rules cover them. A group
// has an address from each of its parts. The LANs and the VPN servers are left out.
func (s *State) Regions() (groups [][]netip.Addr) {
	covers := s.describeCovers()
	groupOf := map[string]int{}
	for _, addr := range s.addressesOfParts() {
		var key strings.Builder
		for bits := range addr.BitLen() + 1 {
			prefix, _ := addr.Prefix(bits)
			key.WriteString(covers[prefix])
		}
		i, isKnown := groupOf[key.String()]
		if !isKnown || groups[i][0].Is4() != addr.Is4() {
			i = len(groups)
			groupOf[key.String()] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], addr)
	}
	return groups
}

// describeCovers says what the routes and rules for each prefix do, in words that do not name the prefix.
func (s *State) describeCovers() map[netip.Prefix]string {
	covers := map[netip.Prefix]string{}
	for _, route := range s.Routes {
		covers[route.Destination] += fmt.Sprintln("route", route.Destination.Bits(), route.Table, route.Link)
	}
	// Rules that follow each other, and that only send some prefix to one table, have the same effect.
	run := 0
	for i, rule := range s.Rules {
		isPlain := rule == Rule{IPv6: rule.IPv6, Priority: rule.Priority, Table: rule.Table, To: rule.To} && rule.To.IsValid()
		if i == 0 || !isPlain || rule.Table != s.Rules[i-1].Table {
			run++
		}
		covers[rule.To.Masked()] += fmt.Sprintln("rule", run)
		if !isPlain {
			run++
		}
	}
	return covers
}

// addressesOfParts cuts the internet wherever a route or a rule begins or ends, and returns an address from each part.
func (s *State) addressesOfParts() (addresses []netip.Addr) {
	lans := s.LANs()
	// The internet itself begins at these, and again after each range of private addresses.
	starts := parseAddresses("1.0.0.0", "11.0.0.0", "100.128.0.0", "128.0.0.0", "169.255.0.0", "172.32.0.0", "192.169.0.0", "2000::")
	starts = append(starts, netip.MustParseAddr("64:ff9b::203.0.113.98")) // NAT64 reaches IPv4 sites by this prefix.
	cutAround := func(prefix netip.Prefix) {
		if prefix.IsValid() {
			starts = append(starts, prefix.Masked().Addr(), netipx.PrefixLastIP(prefix).Next())
		}
	}
	for _, route := range s.Routes {
		cutAround(route.Destination)
	}
	for _, rule := range s.Rules {
		cutAround(rule.To)
	}
	for _, lan := range lans {
		cutAround(lan)
	}
	for _, flow := range s.Servers() {
		cutAround(netip.PrefixFrom(flow.Server.Addr(), flow.Server.Addr().BitLen()))
	}
	slices.SortFunc(starts, netip.Addr.Compare)
	starts = slices.Compact(starts)
	for i, addr := range starts {
		if i+1 == len(starts) || addr.Next() != starts[i+1] {
			addr = addr.Next() // The first address of a network looks odd in a report.
		}
		isInLAN := slices.ContainsFunc(lans, func(lan netip.Prefix) bool { return lan.Contains(addr) })
		if firewall.IsOnInternet(addr) && !isInLAN && !s.IsServer(addr) && !s.IsOwn(addr) {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}
