// Package dnslookup puts one question to several resolvers, and compares their answers.
// The resolvers are the operator's choice, so they need no guard.
package dnslookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/miekg/dns"

	"dyetrace/internal/server/tools/userinput"
)

const (
	// Each of two tries over UDP, and one over TCP, gets this long.
	timeout  = 2 * time.Second
	ednsSize = 1232
)

// The statuses of an answer.
const (
	Found    = "found"
	NoData   = "no_data"
	NXDomain = "nxdomain"
	Failed   = "failed"
)

// Types returns the kinds of record that can be asked for.
func Types() []string {
	return []string{"A", "AAAA", "CNAME", "MX", "TXT", "NS", "SOA", "CAA", "SRV", "HTTPS", "PTR"}
}

// DefaultResolvers returns those that are asked unless others are set.
func DefaultResolvers() []netip.AddrPort {
	return []netip.AddrPort{netip.MustParseAddrPort("1.1.1.1:53"), netip.MustParseAddrPort("8.8.8.8:53")}
}

// DNSReport holds a comparison for each type.
type DNSReport struct {
	Name      string        `json:"name"`
	Questions []DNSQuestion `json:"questions"`
}

// DNSQuestion has an answer from each resolver.
type DNSQuestion struct {
	Type string `json:"type"`
	// Differs leaves out order, TTLs, and the resolvers that failed.
	Differs bool        `json:"differs"`
	Answers []DNSAnswer `json:"answers"`
}

// DNSAnswer is one resolver's.
type DNSAnswer struct {
	Resolver string `json:"resolver"`
	Status   string `json:"status"`
	Reason   string `json:"reason,omitempty"` // of a failure
	// Records include the aliases on the way, which an answer of any status may have.
	Records   []DNSRecord `json:"records"`
	Transport string      `json:"transport"`
	Validated bool        `json:"validated"` // by DNSSEC, says the resolver
}

// DNSRecord has its value as a zone file would.
type DNSRecord struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	TTL   uint32 `json:"ttl"`
	Value string `json:"value"`
	// Differs is set if another resolver answered without it.
	Differs bool `json:"differs"`

	key string
}

// ParseTypes reads a list. With none it is PTR for an address, and A and AAAA for a name.
func ParseTypes(text string, host userinput.Host) (types []string, err error) {
	for kind := range strings.FieldsSeq(strings.ToUpper(strings.ReplaceAll(text, ",", " "))) {
		switch {
		case kind == "ALL":
			types = Types()
		case !slices.Contains(Types(), kind):
			return nil, fmt.Errorf("the type %q is not one of %s, or all", kind, strings.Join(Types(), ", "))
		case !slices.Contains(types, kind):
			types = append(types, kind)
		}
	}
	switch {
	case host.Addr.IsValid() && len(types) > 0 && !slices.Contains(types, "PTR"):
		return nil, fmt.Errorf("an address has only PTR records, and no %s", types[0])
	case host.Addr.IsValid(), len(types) == 0 && strings.HasSuffix(host.Name, ".arpa"):
		return []string{"PTR"}, nil
	case len(types) == 0:
		return []string{"A", "AAAA"}, nil
	}
	return types, nil
}

// Ask sends every question to every resolver at once.
func Ask(ctx context.Context, resolvers []netip.AddrPort, host userinput.Host, types []string) DNSReport {
	report := DNSReport{host.Name, make([]DNSQuestion, len(types))}
	if reverse, err := dns.ReverseAddr(host.Addr.String()); err == nil {
		report.Name = strings.TrimSuffix(reverse, ".")
	}
	var group sync.WaitGroup
	for i, kind := range types {
		report.Questions[i] = DNSQuestion{Type: kind, Answers: make([]DNSAnswer, len(resolvers))}
		for j, resolver := range resolvers {
			group.Go(func() { report.Questions[i].Answers[j] = askOne(ctx, resolver, report.Name, dns.StringToType[kind]) })
		}
	}
	group.Wait()
	for i := range report.Questions {
		report.Questions[i].compare()
	}
	return report
}

// Name writes a resolver without the usual port.
func Name(resolver netip.AddrPort) string {
	if resolver.Port() == 53 {
		return resolver.Addr().String()
	}
	return resolver.String()
}

func askOne(ctx context.Context, resolver netip.AddrPort, name string, kind uint16) DNSAnswer {
	a := DNSAnswer{Resolver: Name(resolver), Status: Failed, Records: []DNSRecord{}, Transport: "udp"}
	request := new(dns.Msg).SetQuestion(name+".", kind).SetEdns0(ednsSize, false)
	request.AuthenticatedData = true // asks for the flag, without the signatures (RFC 6840, section 5.7)
	exchange := func() (*dns.Msg, error) {
		response, _, err := (&dns.Client{Net: a.Transport, Timeout: timeout}).ExchangeContext(ctx, request, resolver.String())
		return response, err
	}
	timedOut := func(err error) bool {
		failure, ok := errors.AsType[net.Error](err)
		return ok && failure.Timeout()
	}
	response, err := exchange()
	if timedOut(err) {
		response, err = exchange()
	}
	if response != nil && response.Truncated {
		a.Transport = "tcp"
		response, err = exchange()
	}

	switch {
	case err != nil && a.Transport == "tcp":
		a.Reason = "The answer was too long for UDP, and did not come over TCP."
	case timedOut(err):
		a.Reason = "No answer came in time."
	case err != nil || !answers(response, request.Question[0]):
		a.Reason = "The resolver could not be reached, or its answer could not be read."
	case response.Rcode != dns.RcodeSuccess && response.Rcode != dns.RcodeNameError:
		a.Reason = fmt.Sprintf("The resolver answered %s.", cmp.Or(dns.RcodeToString[response.Rcode], "with an error"))
	case isReferral(response):
		a.Reason = "The resolver only pointed to other servers."
	default:
		a.read(response, kind)
	}
	return a
}

// answers allows an error to leave the question out, as some servers do.
func answers(response *dns.Msg, asked dns.Question) bool {
	if !response.Response || len(response.Question) == 0 {
		return response.Response && response.Rcode != dns.RcodeSuccess && response.Rcode != dns.RcodeNameError
	}
	q := response.Question[0]
	return strings.EqualFold(q.Name, asked.Name) && q.Qtype == asked.Qtype && q.Qclass == asked.Qclass
}

// isReferral tells a referral from an answer that there is no such record (RFC 2308, section 2.2). A server that
// neither recurses nor holds the zone cannot know that a record is missing, even if it names no other server.
func isReferral(response *dns.Msg) bool {
	has := func(kind uint16) bool {
		return slices.ContainsFunc(response.Ns, func(record dns.RR) bool { return record.Header().Rrtype == kind })
	}
	unproven := response.Rcode == dns.RcodeSuccess && len(response.Answer) == 0 && !response.Authoritative && !has(dns.TypeSOA)
	return unproven && (has(dns.TypeNS) || !response.RecursionAvailable)
}

func (a *DNSAnswer) read(response *dns.Msg, kind uint16) {
	a.Status, a.Validated = NoData, response.AuthenticatedData
	for _, rr := range response.Answer {
		header := rr.Header()
		fields := strings.SplitN(rr.String(), "\t", 5) // name, TTL, class, type and value
		record := DNSRecord{
			Name:  strings.TrimSuffix(header.Name, "."),
			Type:  dns.Type(header.Rrtype).String(),
			TTL:   header.Ttl,
			Value: fields[len(fields)-1],
		}
		if header.Rrtype == dns.TypeTXT {
			record.Value = escapedBytes.ReplaceAllStringFunc(record.Value, readable)
		}
		record.key = record.Value
		if !slices.Contains([]uint16{dns.TypeTXT, dns.TypeCAA, dns.TypeHTTPS}, header.Rrtype) {
			record.key = strings.ToLower(record.Value) // it is names and numbers
		}
		record.key = strings.ToLower(record.Name) + " " + record.Type + " " + record.key
		a.Records = append(a.Records, record)
		if header.Rrtype == kind {
			a.Status = Found
		}
	}
	if response.Rcode == dns.RcodeNameError {
		a.Status = NXDomain
	}
	// Aliases stay first, in their order, and the rest is sorted so that the columns line up.
	if i := slices.IndexFunc(a.Records, func(r DNSRecord) bool { return r.Type == dns.Type(kind).String() }); i >= 0 {
		slices.SortFunc(a.Records[i:], func(x, y DNSRecord) int {
			return cmp.Or(cmp.Compare(x.priority(), y.priority()), strings.Compare(x.key, y.key))
		})
	}
}

// priority is the number that a record of mail or of a service begins with, and 0 for any other.
func (r DNSRecord) priority() int {
	first, _, _ := strings.Cut(r.Value, " ")
	number, _ := strconv.Atoi(first)
	return number
}

// escapedBytes is a run of bytes above ASCII, as a zone file writes them. It takes in an escaped backslash, which begins no such run.
var escapedBytes = regexp.MustCompile(`\\\\|(?:\\[12]\d\d)+`)

// readable decodes a run of escaped bytes, if it is UTF-8 that can be seen.
func readable(escaped string) string {
	var decoded []byte
	for digits := range strings.SplitSeq(escaped[1:], `\`) {
		value, err := strconv.ParseUint(digits, 10, 8)
		if err != nil {
			return escaped
		}
		decoded = append(decoded, byte(value))
	}
	if !utf8.Valid(decoded) || strings.ContainsFunc(string(decoded), func(r rune) bool { return !unicode.IsPrint(r) }) {
		return escaped
	}
	return string(decoded)
}

func (q *DNSQuestion) compare() {
	for _, answer := range q.Answers {
		for _, other := range q.Answers {
			if answer.Status == Failed || other.Status == Failed {
				continue
			}
			q.Differs = q.Differs || answer.Status != other.Status
			has := map[string]bool{}
			for _, record := range other.Records {
				has[record.key] = true
			}
			for i, record := range answer.Records {
				if !has[record.key] {
					answer.Records[i].Differs, q.Differs = true, true
				}
			}
		}
	}
}
