package blocklist

import (
	"encoding/hex"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// DefaultZones returns the lists that are asked unless others are set.
func DefaultZones() []string {
	return []string{
		"bl.spamcop.net", "dnsbl.dronebl.org", "bl.blocklist.de", "psbl.surriel.com",
		"bl.mailspike.net", "bl.spameatingmonkey.net", "all.s5h.net",
	}
}

// honeyPotZone departs from RFC 5782: its key goes before the address, and it has a test entry of its own.
const honeyPotZone = "dnsbl.httpbl.org"

var honeyPotTestEntry = netip.MustParseAddr("127.1.1.1")

// list is one zone. Paid lists put the customer's key into the zone's name, so only name may be shown.
type list struct {
	zone    string
	name    string
	knownAs string   // the key in knownCodes, or empty
	secrets []string // the labels of zone that name leaves out
}

func newList(zone string) *list {
	labels := strings.Split(zone, ".")
	for i := range labels {
		ending := strings.Join(labels[i:], ".")
		_, known := knownCodes[ending]
		if known && (i == 0 || takesKey(ending)) {
			return &list{zone: zone, name: ending, knownAs: ending, secrets: labels[:i]}
		}
	}
	// Nobody can tell where an unknown list has its key, so a label is shown only if it cannot be one.
	l := &list{zone: zone}
	for i, label := range labels[:max(0, len(labels)-registeredLabels(zone))] {
		if mayBeKey(label) {
			l.secrets = append(l.secrets, label)
			labels[i] = "*"
		}
	}
	l.name = strings.Join(labels, ".")
	return l
}

func takesKey(zone string) bool {
	return zone == honeyPotZone || strings.HasSuffix(zone, ".dq.spamhaus.net") || strings.HasSuffix(zone, ".mail.abusix.zone")
}

// registeredLabels counts those that are in a public registry: two in example.com, three in example.co.uk.
func registeredLabels(zone string) int {
	suffix, official := publicsuffix.PublicSuffix(zone)
	if !official {
		return 2
	}
	return strings.Count(suffix, ".") + 2
}

var (
	allowListWords = []string{"wl", "swl", "dnswl", "white", "whitelist", "allow", "allowlist", "welcome", "nobl", "accredit"}
	// allowListPart is plain enough to count inside a longer label.
	allowListPart  = regexp.MustCompile(`(white|allow|welcome)-?list|dnswl|wlrev|accredit|bondedsender`)
	blockListWords = []string{"bl", "rbl", "dnsbl", "black", "blacklist", "block", "blocklist"}
)

// ordinaryWords are those that lists use in their names.
var ordinaryWords = slices.Concat(allowListWords, strings.Fields(`
	abuse apache auth authbl backscatter black blackholes blacklist block blocklist bogons bots bruteforcelogin cidr combined
	dnsbl dnsrbl drone dyna dynamic exit exitnodes exploit fullbogons grey hostkarma http imap ipbl ipv4 ipv6 korea list lists
	mail multi netbl netblockbl noptr phishing policy proxies proxy relays reputation score services smtp socks spam
	spamrbl spamsources torexit truncate virus work zombie`))

// mayBeKey is false for a label of ordinary words, of which one may be too short to keep anything secret.
func mayBeKey(label string) bool {
	const longestHarmless = 3
	unusual := 0
	for word := range strings.SplitSeq(label, "-") {
		if !slices.Contains(ordinaryWords, word) {
			unusual += len(word)
		}
	}
	return unusual > longestHarmless
}

// isAllowList goes by the first label that tells, since one domain may serve both kinds of list.
func (l *list) isAllowList() bool {
	for label := range strings.SplitSeq(l.zone, ".") {
		if slices.Contains(blockListWords, label) {
			return false
		}
		if slices.Contains(allowListWords, label) || allowListPart.MatchString(label) {
			return true
		}
	}
	return false
}

// queryName may hold the key.
func (l *list) queryName(addr netip.Addr) string {
	labels := strings.Split(addr.String(), ".")
	if addr.Is6() {
		labels = strings.Split(hex.EncodeToString(addr.AsSlice()), "")
	}
	slices.Reverse(labels)
	reversed := strings.Join(labels, ".")
	if l.knownAs == honeyPotZone {
		return strings.Join(slices.Concat(l.secrets, []string{reversed, honeyPotZone}), ".") + "."
	}
	return reversed + "." + l.zone + "."
}

// knownToHoldIPv6 says which of the lists that we know do. Their test entry for IPv6 cannot be trusted to: a common list server
// answers for it from the IPv4 entry.
func (l *list) knownToHoldIPv6() (holds, isKnown bool) {
	isSpamhaus := strings.HasSuffix(l.knownAs, ".spamhaus.org") || strings.HasSuffix(l.knownAs, ".spamhaus.net")
	holds = isSpamhaus || l.zone == "dnsbl.dronebl.org" || l.zone == "all.s5h.net"
	return holds, holds || slices.Contains(DefaultZones(), l.zone) || l.knownAs == honeyPotZone
}

// testEntry is the address that the list must hold.
func (l *list) testEntry() netip.Addr {
	if l.knownAs == honeyPotZone {
		return honeyPotTestEntry
	}
	return testListed
}

// withoutKey hides the key in a text that came from the list, which may repeat the question or link to the
// customer's account.
func (l *list) withoutKey(text string) string {
	for _, secret := range l.secrets {
		text = regexp.MustCompile("(?i)"+regexp.QuoteMeta(secret)).ReplaceAllLiteralString(text, "*")
	}
	return text
}
