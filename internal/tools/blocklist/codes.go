package blocklist

import (
	"net/netip"
	"slices"
)

// DefaultZones returns the lists that are asked unless others are set.
func DefaultZones() []string {
	return []string{
		"bl.spamcop.net", "dnsbl.dronebl.org", "bl.blocklist.de", "psbl.surriel.com", "bl.mailspike.net", "bl.spameatingmonkey.net", "all.s5h.net",
	}
}

// code is what answers from 127.0.0.first to 127.0.0.last mean.
type code struct {
	first, last byte
	status      string
	meaning     string
}

const endUsers = "The address is in a range of end users, who should not send mail directly. That is no report of abuse."

var spamhausCodes = []code{
	{2, 3, Listed, "A source of spam."}, {4, 7, Listed, "An infected or hijacked machine."},
	{9, 9, Listed, "In a hijacked or criminal network."}, {10, 11, Policy, endUsers},
}

// knownCodes leaves any other answer of these lists unchecked.
var knownCodes = map[string][]code{
	"bl.spamcop.net":          {{2, 2, Listed, "Reported for sending spam."}},
	"dnsbl.dronebl.org":       {{2, 19, Listed, "An open proxy, or a machine that is abused."}, {255, 255, Listed, "Listed without a category."}},
	"bl.blocklist.de":         {{2, 30, Listed, "Reported for attacks on servers."}},
	"psbl.surriel.com":        {{2, 2, Listed, "It sent mail to a spam trap."}},
	"bl.mailspike.net":        {{2, 2, Listed, "It took part in a wave of spam."}, {10, 14, Listed, "It has a poor reputation for mail."}},
	"bl.spameatingmonkey.net": {{2, 2, Listed, "It sent mail to a spam trap."}},
	"all.s5h.net":             {{2, 2, Listed, "Reported for spam or abuse."}},
	"b.barracudacentral.org":  {{2, 2, Listed, "It has a poor reputation for mail."}},
	"zen.spamhaus.org":        spamhausCodes, "pbl.spamhaus.org": spamhausCodes, "sbl.spamhaus.org": spamhausCodes, "xbl.spamhaus.org": spamhausCodes,
}

var (
	listings = netip.MustParsePrefix("127.0.0.0/8") // RFC 5782, section 2.3
	refusals = netip.MustParsePrefix("127.255.255.0/24")
)

// read gives one answer its meaning.
func read(zone string, answer netip.Addr) (status, meaning string) {
	b := answer.As4()
	codes, known := knownCodes[zone]
	i := slices.IndexFunc(codes, func(c code) bool { return b[1] == 0 && b[2] == 0 && c.first <= b[3] && b[3] <= c.last })
	switch {
	case refusals.Contains(answer):
		return Unchecked, "The list refused the query. Lists do that to public resolvers, and to those that ask too often."
	case !listings.Contains(answer) || answer.Less(testListed):
		return Unchecked, "The answer is no listing. A resolver or an ad blocker may have rewritten it, or the list's domain has lapsed."
	case i >= 0:
		return codes[i].status, codes[i].meaning
	case known || b[3] == 255: // which several lists use for a refusal
		return Unchecked, "The list answered with a code that is not known to mean a listing."
	}
	return Listed, "The list holds this address."
}
