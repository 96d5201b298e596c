package firewall

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// A probe cannot choose its source address. That matters for rules from another machine, whose addresses this one may lack.

var (
	sourceTest    = regexp.MustCompile(`(?:! )?(?:-s|--src-range) \S+|saddr (?:!= )?(?:\{[^}]*\}|\S+)`)
	addressInText = regexp.MustCompile(`[0-9a-f]*[.:][0-9a-f.:]+(/\d+)?`)
)

// sourcesIn returns the prefixes that some rules want a packet to come from. It also reports whether they want any at all.
func sourcesIn(rules string) (prefixes []netip.Prefix, areWanted bool) {
	for _, test := range sourceTest.FindAllString(rules, -1) {
		if strings.Contains(test, "!") {
			continue
		}
		areWanted = true
		for _, text := range addressInText.FindAllString(test, -1) {
			if addr, err := netip.ParseAddr(text); err == nil {
				prefixes = append(prefixes, netip.PrefixFrom(addr, addr.BitLen()))
			} else if prefix, err := netip.ParsePrefix(text); err == nil {
				prefixes = append(prefixes, prefix)
			}
		}
	}
	return prefixes, areWanted
}

func testsSource(unknown string) bool {
	return unknown == "-s" || unknown == "--src-range" || strings.HasSuffix(unknown, " saddr")
}

// lacksSourceFor reports whether an opening is only for addresses that the machine does not have.
func (m Machine) lacksSourceFor(listing Listing, o opening) bool {
	if len(m.Sources) == 0 || !slices.ContainsFunc(o.unknowns, testsSource) {
		return false
	}
	var rules string
	for _, name := range o.rules {
		rules += listing.Quote(name) + "\n"
	}
	prefixes, areWanted := sourcesIn(rules)
	isOwn := func(prefix netip.Prefix) bool { return slices.ContainsFunc(m.Sources, prefix.Contains) }
	// If the accepting rule has no such test, then a jump that leads to it has, and the addresses are not known.
	isExcludedOnly := !areWanted && sourceTest.MatchString(rules)
	return !isExcludedOnly && !slices.ContainsFunc(prefixes, isOwn)
}

// sourceNetworks returns the private /24 networks that the rules want packets to come from.
func (l Listing) sourceNetworks() []netip.Prefix {
	text := l.NftText
	for _, saved := range l.Iptables {
		text += saved.Text
	}
	return privateNetworksIn(text)
}

// GuestNetworks returns the private /24 networks that the rules want a packet to come from, as they pass it on by an uplink.
func (l Listing) GuestNetworks(uplink string) []netip.Prefix {
	hooked, _ := l.hookedChains(wayOut{uplink: uplink, isForwarded: true}) // Rules that cannot be read name no network.
	var text strings.Builder
	visited := map[*chain]bool{}
	for len(hooked) > 0 {
		current := hooked[0]
		hooked = hooked[1:]
		for _, r := range current.rules {
			if len(r.matches) > 0 && slices.ContainsFunc(r.unknowns, testsSource) {
				text.WriteString(l.Quote(r.name) + "\n")
			}
			if r.target != nil && !visited[r.target] {
				visited[r.target] = true
				hooked = append(hooked, r.target)
			}
		}
	}
	return privateNetworksIn(text.String())
}

func privateNetworksIn(rules string) (networks []netip.Prefix) {
	prefixes, _ := sourcesIn(rules)
	for _, prefix := range prefixes {
		if prefix.Addr().Is4() && prefix.Addr().IsPrivate() && prefix.Bits() >= 24 {
			networks = append(networks, netip.PrefixFrom(prefix.Addr(), 24).Masked())
		}
	}
	return networks
}
