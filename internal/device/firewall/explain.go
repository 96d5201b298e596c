package firewall

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Passage is a packet that has been seen to leave.
type Passage struct {
	Packet
	Uplink    string
	Forwarded bool
	// GuestLink is where a forwarded packet came in, if that is known.
	GuestLink string
	// Special is set if the packet had a mark, a group or a cgroup that a rule names. Established is set if its flow had been answered.
	Special, Established bool
	// Turned is set if the routes would have sent it into a tunnel, so that the firewall must have marked it.
	Turned bool
}

func (p Passage) way() wayOut { return wayOut{p.Uplink, p.Forwarded, p.GuestLink} }

// Explain returns the rules that let a packet out, as the firewall's own program prints them. It returns none if no rule had to,
// because nothing would have stopped the packet.
func (l Listing) Explain(p Passage) (rules []string) {
	rules, _ = l.explain(p)
	return rules
}

// WhyItLeft says in whole sentences which rule let a packet out, or which is missing.
// It also reports whether these rules can let the packet out at all. If they cannot, others were in force at the time.
func (l Listing) WhyItLeft(p Passage) (why string, isPossible bool) {
	rules, isPossible := l.explain(p)
	if len(rules) > 0 {
		return "This firewall rule lets it out: " + strings.Join(rules, "; and "), true
	}
	const unstopped = "No firewall rule stops it."
	version := familyOf(p.Destination)
	otherVersion := 4
	if version == 4 {
		otherVersion = 6
	}
	passed := l.filteringChains(p.way(), version)
	switch {
	case !isPossible:
		return unstopped, false
	case len(passed) > 0:
		return fmt.Sprintf("%s It passes %s, which accepts whatever it does not drop.", unstopped, passed[0]), true
	case len(l.filteringChains(p.way(), otherVersion)) > 0:
		return fmt.Sprintf("%s The rules cover IPv%d, and none covers IPv%d.", unstopped, otherVersion, version), true
	case p.Forwarded && len(l.filteringChains(wayOut{uplink: p.Uplink}, version)) > 0:
		return unstopped + " The rules cover what the machine itself sends, and none covers what it forwards.", true
	}
	return unstopped, true
}

// Filters reports whether the rules can stop anything that the machine sends or forwards by a link.
func (l Listing) Filters(link string) bool {
	for _, version := range []int{4, 6} {
		for _, way := range []wayOut{{uplink: link}, {uplink: link, isForwarded: true}} {
			if len(l.filteringChains(way, version)) > 0 {
				return true
			}
		}
	}
	return false
}

// filteringChains names those on a packet's way out that can drop a packet of an IP version.
func (l Listing) filteringChains(way wayOut, version int) (names []string) {
	hooked, _ := l.hookedChains(way) // Rules that cannot be read have no chains to name.
	for _, c := range hooked {
		inScope := both(c.scope, where(family, oneOf(uint64(version))))
		if len(inScope) > 0 && (c.dropsByDefault || c.mayDrop(inScope, map[*chain]bool{})) {
			names = append(names, c.name)
		}
	}
	return names
}

func (c *chain) mayDrop(some []traffic, visited map[*chain]bool) bool {
	visited[c] = true
	return slices.ContainsFunc(c.rules, func(r rule) bool {
		if len(both(some, r.matches)) == 0 {
			return false
		}
		return r.action == drop || r.target != nil && !visited[r.target] && r.target.mayDrop(some, visited)
	})
}

func (l Listing) explain(p Passage) (rules []string, isPossible bool) {
	hooked, err := l.hookedChains(p.way())
	if err != nil {
		return nil, false
	}
	packet := p.traffic()
	packet[user] = oneOf(uint64(p.User))
	packet[dscp] = oneOf(uint64(p.DSCP))
	var w walker
	openings, _ := w.findAccepted(hooked, []traffic{packet})
	if p.Turned {
		openings = w.steered
	}
	if len(openings) == 0 {
		return nil, false
	}
	likeliest := slices.MinFunc(openings, func(a, b opening) int { return p.doubtAbout(a) - p.doubtAbout(b) })
	for _, name := range likeliest.rules {
		rules = append(rules, l.Quote(name))
	}
	return rules, true
}

// doubtAbout ranks the ways by which the packet may have left. The likeliest has only tests that the packet is known to pass.
func (p Passage) doubtAbout(o opening) int {
	const perUnlikelyTest = 100
	doubt := len(o.rules)
	for _, test := range o.unknowns {
		switch {
		case p.Special && testsTheSender(test), p.Established && testsConnectionState(test):
			doubt -= perUnlikelyTest / 10
		case !TestsTheUser(test):
			doubt += perUnlikelyTest
		}
	}
	return doubt
}

var (
	nftLineWithHandle = regexp.MustCompile(`^\s*(.*?) # handle (\d+)$`)
	nftCounter        = regexp.MustCompile(`counter packets \d+ bytes \d+ `)
)

// Quote adds the text of a rule of nftables to its name. The name of a rule of iptables has its text already.
func (l Listing) Quote(ruleName string) string {
	var table tableName
	var chainName string
	for line := range strings.SplitSeq(l.NftText, "\n") {
		words := strings.Fields(line)
		switch {
		case len(words) > 2 && words[0] == "table":
			table = tableName{words[1], words[2]}
		case len(words) > 1 && words[0] == "chain":
			chainName = nftChainName(table, words[1])
		case strings.HasPrefix(ruleName, chainName) && strings.HasSuffix(ruleName, " "+line[strings.LastIndex(line, " ")+1:]):
			parts := nftLineWithHandle.FindStringSubmatch(line)
			if parts == nil {
				continue
			}
			handle, _ := strconv.Atoi(parts[2])
			if nftRuleName(chainName, handle) == ruleName {
				return ruleName + ": " + nftCounter.ReplaceAllString(parts[1], "")
			}
		}
	}
	return ruleName
}
