package dnsserver

import (
	"strings"

	"github.com/miekg/dns"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/zone"
)

// A resolver that minimises names (RFC 9156) leaves out a name's first labels, and with them a probe's token. It
// also skips the steps that it has cached. So one probe of each visit is an alias of a longer name:
//
//	TOKEN-10.dns.DOMAIN  CNAME  whole.part.TOKEN-target.dns.DOMAIN
//
// Each step towards that name carries the token, and is in no cache. The browser never uses the longer name, so
// the certificate need not cover it.
const (
	aliasProbe = "10"
	partLabel  = "part"
	wholeLabel = "whole." + partLabel
)

// alias answers with the longer name alone, so that the resolver has to ask for it.
func (z *Zone) alias(q dns.Question, token string) dns.RR {
	target := wholeLabel + "." + z.Domain.Probe(token, zone.TargetProbe) + "."
	return &dns.CNAME{Hdr: header(q.Name, dns.TypeCNAME, probeTTL), Target: target}
}

// noteName records what a probe's name shows of the resolver. The labels are those under the domain, in lower case.
func noteName(query *evidence.Query, asSent string, labels []string) {
	query.MixedCase = asSent != strings.ToLower(asSent)
	// A resolver may stop mixing case when an answer is slow or fails, and two probes do that on purpose.
	query.LowerCase = !query.MixedCase && query.Probe != zone.SlowProbe && query.Probe != zone.FailingProbe
	if query.Probe != zone.TargetProbe {
		return
	}
	query.Probe = aliasProbe // The device looked up only that name.
	beforeToken := strings.Join(labels[:len(labels)-2], ".")
	query.WholeName = beforeToken == wholeLabel
	// Some resolvers put an underscore in place of the labels that they leave out.
	shortened := strings.TrimPrefix(strings.TrimPrefix(beforeToken, "_"), ".")
	query.ShortenedName = shortened == "" || shortened == partLabel
}
