package firewall

import (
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
	// Special is set if the packet had a mark, a group or a cgroup that a rule names. Established is set if its flow had been answered.
	Special, Established bool
	// Turned is set if the routes would have sent it into a tunnel, so that the firewall must have marked it.
	Turned bool
}

// Explain returns the rules that let a packet out, as the firewall's own program prints them. It returns none if no rule had to,
// because nothing would have stopped the packet.
func (l Listing) Explain(p Passage) (rules []string) {
	hooked, err := l.hookedChains(p.Uplink, hooksOf(p.Forwarded))
	if err != nil {
		return nil
	}
	packet := p.traffic()
	packet[user] = oneOf(uint64(p.User))
	packet[dscp] = oneOf(uint64(p.DSCP))
	var w walker
	openings, _ := w.findOpenings(hooked, []traffic{packet})
	openings = openings[:max(0, len(openings)-len(w.steered))] // A rule that marks a packet does not accept it.
	if p.Turned {
		openings = w.steered
	}
	if len(openings) == 0 {
		return nil
	}
	likeliest := slices.MinFunc(openings, func(a, b opening) int { return p.doubtAbout(a) - p.doubtAbout(b) })
	for _, name := range likeliest.rules {
		rules = append(rules, l.Quote(name))
	}
	return rules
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
	for line := range strings.SplitSeq(l.nftText, "\n") {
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
