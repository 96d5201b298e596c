package firewall

import (
	"regexp"
	"strings"
)

// Feeder runs a program with some text as its input.
type Feeder func(input, program string, args ...string) error

var (
	nftTableBlock   = regexp.MustCompile(`(?ms)^table (\S+) (\S+) \{.*?^\}\n`)
	savedTableBlock = regexp.MustCompile(`(?ms)^\*(\S+)\n.*?^COMMIT\n`)
	// A table with an owner would go again as soon as nft ends.
	ownerFlag = regexp.MustCompile(`(?m)^\tflags (owner|persist)[a-z, ]*$`)
)

// Load gives the rules from ListToCopy to another machine, which has no rules yet. Each table is loaded from one source.
func (l Listing) Load(feed Feeder) error {
	if l.Ipsets != "" {
		if err := feed(l.Ipsets, "ipset", "restore"); err != nil {
			return err
		}
	}
	var native strings.Builder
	for _, block := range nftTableBlock.FindAllStringSubmatch(l.NftText, -1) {
		if !l.parsed.fromIptables[tableName{block[1], block[2]}] {
			native.WriteString(ownerFlag.ReplaceAllString(block[0], ""))
		}
	}
	if native.Len() > 0 {
		if err := feed(native.String(), "nft", "-f", "-"); err != nil {
			return err
		}
	}
	for _, saved := range l.Iptables {
		var tables strings.Builder
		for _, block := range savedTableBlock.FindAllStringSubmatch(saved.Text, -1) {
			if saved.Legacy || l.parsed.fromIptables[tableName{saved.nftFamily(), block[1]}] {
				tables.WriteString(block[0])
			}
		}
		if err := feed(tables.String(), saved.program()+"-restore", "--wait"); err != nil {
			return err
		}
	}
	return nil
}

// Mentions reports whether some rule has a text in it, such as an interface's name.
func (l Listing) Mentions(text string) bool { return l.has(regexp.MustCompile(regexp.QuoteMeta(text))) }

var (
	hopLimitRewrite = regexp.MustCompile(`\bip ttl set |\bip6 hoplimit set | -j (TTL|HL) `)
	queueVerdict    = regexp.MustCompile(`\bqueue (flags|to|num) |\bqueue # handle| -j (NF)?QUEUE\b`)
)

// RewritesHopLimit reports whether a rule may raise a packet's hop limit, as people do when they tether a phone.
func (l Listing) RewritesHopLimit() bool { return l.has(hopLimitRewrite) }

// NamesByIndex reports whether a rule may know an interface by its index, and so would not fit a new one of the same name.
func (l Listing) NamesByIndex(link string) bool {
	return l.has(regexp.MustCompile(`\b[io]if (!= )?(@|(\{[^}]*)?"` + regexp.QuoteMeta(link) + `")`))
}

// AsksAProgram reports whether a rule leaves its verdict to a running program, as application firewalls do.
func (l Listing) AsksAProgram() bool { return l.has(queueVerdict) }

func (l Listing) has(pattern *regexp.Regexp) bool {
	for _, saved := range l.Iptables {
		if pattern.MatchString(saved.Text) {
			return true
		}
	}
	return pattern.MatchString(l.NftText)
}
