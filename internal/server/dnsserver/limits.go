package dnsserver

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"dyetrace/internal/server/limits/proof"
	"dyetrace/internal/server/limits/ratelimit"
)

var (
	// Limit bounds the full UDP answers to each network, for queries that show no sign of being real.
	Limit = ratelimit.Policy{PerSecond: 100, Burst: 300, Bits4: 24, Bits6: 56}

	// tokenLimit is what one visit's token earns beyond Limit. It is several times what a visit needs. It cannot be
	// endless, because anyone can start a visit and send its token from a forged address.
	tokenLimit = ratelimit.Policy{PerSecond: 1, Burst: 300}
	// crowdLimit bounds what all tokens together earn for one network. It covers a resolver with 600 visitors at once.
	crowdLimit = ratelimit.Policy{PerSecond: 2000, Burst: 30_000, Bits4: 24, Bits6: 56}

	// truncationLimit applies to a network that is over the limits above. It bounds the empty answers that tell a real
	// resolver to retry over TCP. They are no larger than their queries.
	truncationLimit = ratelimit.Policy{PerSecond: 25, Burst: 25, Bits4: 24, Bits6: 56}
)

// limits decides which UDP queries get a full answer. The zero value allows all.
type limits struct {
	answers                     *proof.Limiter
	tokens, crowds, truncations *ratelimit.Limiter
	// resolvers are the addresses that have lately asked over TCP.
	resolvers *proof.Addresses
}

func newLimits() limits {
	resolvers := proof.NewAddresses()
	return limits{
		answers:     proof.NewLimiter(resolvers, Limit),
		tokens:      ratelimit.New(tokenLimit),
		crowds:      ratelimit.New(crowdLimit),
		truncations: ratelimit.New(truncationLimit),
		resolvers:   resolvers,
	}
}

// allowAnswer charges a visit's queries to its token. So a crowd leaves its resolver's allowance for the site's own names.
func (l limits) allowAnswer(source netip.Addr, how delivery) bool {
	if how.unlimited {
		return true
	}
	if how.liveToken != "" && l.tokens.AllowToken(how.liveToken) && l.crowds.Allow(source) {
		return true
	}
	return l.answers.Allow(source)
}

// allowTruncation always sends a resolver on to TCP at the step before a token. If a flood in its name could stop it
// there, it would never show in a visit.
func (l limits) allowTruncation(source netip.Addr, how delivery) bool {
	return how.isStepToToken || l.truncations.Allow(source)
}

// emptyAndTruncate leaves nothing in a response that its query did not have.
func emptyAndTruncate(response *dns.Msg) {
	options := response.IsEdns0()
	response.Truncated = true
	response.Answer, response.Ns, response.Extra = nil, nil, nil
	if options != nil {
		options.Option = slices.DeleteFunc(options.Option, func(option dns.EDNS0) bool { return option.Option() == dns.EDNS0COOKIE })
		response.Extra = []dns.RR{options}
	}
}
