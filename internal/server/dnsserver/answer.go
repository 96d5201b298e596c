package dnsserver

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/ipaddr"
)

const (
	hostTTL     = 300
	probeTTL    = 0 // a second look-up of a name should reach us too
	negativeTTL = 30
)

// Zone is what the server answers for.
type Zone struct {
	Domain    zone.Domain
	Addresses []netip.Addr
	// HTTP3Port, if not 0, serves both HTTPS and HTTP/3. It is published in HTTPS
	// records, which let a browser use HTTP/3 from its first request.
	HTTP3Port uint16
	// Issuer, if set, is published in a CAA record, which overrides any of a parent zone.
	Issuer string
}

// delivery is how a response is sent. The zero value is at once, within the limit.
type delivery struct {
	slowToken string // set to hold it back
	// unlimited exempts a source with a valid cookie from the rate limit, and a lab's probes. An eavesdropper could copy
	// their token and use it to reflect traffic, so their exemption lasts only while the lab's log has room.
	unlimited bool
	liveToken string // set if the query is for a live visit
	// isStepToToken is set for the last name that a resolver which minimises names asks for before it shows a token.
	isStepToToken bool
	unsettled     bool // its probe has yet to reach a shared store
	bySubnet      bool // it is for the client subnet alone
	udpSize       int  // the most that the sender takes
}

// answer builds the response to a query and records any probe in it.
func (s *Server) answer(packet []byte, source netip.Addr, transport string) (response *dns.Msg, how delivery) {
	request := new(dns.Msg)
	malformed := request.Unpack(packet) != nil
	response = new(dns.Msg).SetReply(request)
	response.Compress = true
	query := evidence.Query{Source: source, Transport: transport}
	subnet, rcode := readEDNS(packet, request, response, &query)
	if malformed {
		rcode = dns.RcodeFormatError
		// Without an OPT record it would say that this server knows no EDNS (RFC 6891, section 7).
		if _, hasOPT := rawOptions(packet); hasOPT && !query.EDNS {
			query.EDNS = true
			response.SetEdns0(ednsSize, false)
		}
	}
	var proven bool
	if rcode == dns.RcodeSuccess {
		var wellFormed bool
		proven, wellFormed = s.exchangeCookies(request, response, source)
		if !wellFormed {
			rcode = dns.RcodeFormatError
		}
	}

	switch {
	case request.Opcode != dns.OpcodeQuery:
		rcode = dns.RcodeNotImplemented
	case len(request.Question) != 1:
		rcode = dns.RcodeFormatError
	case rcode == dns.RcodeSuccess:
		rcode, how = s.answerQuestion(response, request.Question[0], query)
	default: // the resolver has shown itself, and may not ask again
		_, how = s.answerQuestion(new(dns.Msg), request.Question[0], query)
		how.slowToken = ""
	}
	response.Rcode = rcode
	how.unlimited = how.unlimited || proven
	if response.Authoritative && len(response.Answer) == 0 {
		response.Ns = []dns.RR{s.zone.soa(s.zone.apex())}
	}
	// An empty answer holds for every subnet (RFC 7871, section 7.4).
	if subnet != nil && how.bySubnet && len(response.Answer) > 0 {
		subnet.SourceScope = subnet.SourceNetmask
	}
	if options := request.IsEdns0(); options != nil {
		how.udpSize = min(int(options.UDPSize()), ednsSize)
	}
	how.udpSize = max(how.udpSize, dns.MinMsgSize)
	return response, how
}

func (s *Server) answerQuestion(response *dns.Msg, q dns.Question, query evidence.Query) (rcode int, how delivery) {
	name := dns.CanonicalName(q.Name)
	if q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR || !dns.IsSubDomain(s.zone.apex(), name) {
		return dns.RcodeRefused, how
	}
	labels := dns.SplitDomainName(name)
	labels = labels[:len(labels)-dns.CountLabel(s.zone.apex())]
	response.Authoritative = true

	if len(labels) == 1 && labels[0] == zone.WhoamiLabel {
		response.Answer, how.bySubnet = whoami(q, query), q.Qtype == dns.TypeTXT
		return dns.RcodeSuccess, how
	}
	relative := strings.Join(labels, ".")
	how.isStepToToken = relative == zone.ProbeLabel || relative == "_."+zone.ProbeLabel
	if relative == zone.ChallengeLabel || relative == zone.ChallengeLabel+"."+zone.ProbeLabel {
		return s.answerChallenge(response, q), how
	}
	if len(labels) < 2 || labels[len(labels)-1] != zone.ProbeLabel {
		var exists bool
		response.Answer, exists = s.zone.records(relative, q)
		if !exists {
			return dns.RcodeNameError, how
		}
		if relative == "" && q.Qtype == dns.TypeNS {
			response.Extra = append(s.zone.glue(), response.Extra...)
		}
		return dns.RcodeSuccess, how
	}

	spareVersion := zone.SpareVersion(labels[len(labels)-2])
	if spareVersion != 0 {
		if len(labels) == 2 {
			response.Answer = s.zone.addresses(q, spareVersion, hostTTL)
		}
		return dns.RcodeSuccess, how
	}

	// Names below a probe count as that probe: browsers ask for _PORT._https.NAME.
	token, probe, ok := zone.SplitProbe(labels[len(labels)-2])
	query.Probe, query.Type = probe, dns.Type(q.Qtype).String()
	noteName(&query, q.Name, labels)
	known := ok && s.visits.AddQuery(token, query)
	isAlias := known && probe == aliasProbe && len(labels) == 2
	if known {
		how.liveToken = token
	}
	how.unsettled = known && s.Shared != nil
	if ok && !known && s.Lab != nil {
		known, how.unlimited = s.Lab.Add(token,
			evidence.Arrival{Probe: probe, Service: evidence.ServiceDNS, Source: query.Source, Detail: query.Type})
	}
	if ok && !known && s.Shared != nil && s.Shared.Err() != nil { // the token may be live all the same
		response.Authoritative = false
		return dns.RcodeServerFailure, how
	}
	if !known {
		return dns.RcodeNameError, how
	}
	how.bySubnet = true // resolvers stop sending subnets to a server that never uses them
	if probe == zone.FailingProbe {
		response.Authoritative = false
		return dns.RcodeServerFailure, how
	}
	if isAlias {
		response.Answer = []dns.RR{s.zone.alias(q, token)}
	} else if len(labels) == 2 || query.WholeName {
		response.Answer = s.zone.addresses(q, 0, probeTTL)
	}
	if probe == zone.SlowProbe {
		how.slowToken = token
	}
	return dns.RcodeSuccess, how
}

// answerChallenge answers a question about an ACME challenge. It never says that the name does not exist, because
// a resolver would remember that for every record type.
func (s *Server) answerChallenge(response *dns.Msg, q dns.Question) (rcode int) {
	if s.Challenges == nil || q.Qtype != dns.TypeTXT {
		return dns.RcodeSuccess
	}
	values, err := s.Challenges.Values(strings.TrimSuffix(dns.CanonicalName(q.Name), "."))
	if err != nil {
		response.Authoritative = false
		return dns.RcodeServerFailure
	}
	for _, value := range values {
		response.Answer = append(response.Answer, &dns.TXT{Hdr: header(q.Name, dns.TypeTXT, probeTTL), Txt: []string{value}})
	}
	return dns.RcodeSuccess
}

// whoami tells a resolver's client which address the resolver asks from, and what it passes on.
func whoami(q dns.Question, query evidence.Query) []dns.RR {
	if q.Qtype != dns.TypeTXT {
		return (&Zone{Addresses: []netip.Addr{query.Source}}).addresses(q, 0, probeTTL)
	}
	records := []dns.RR{&dns.TXT{Hdr: header(q.Name, dns.TypeTXT, probeTTL), Txt: []string{query.Source.String()}}}
	if query.ClientSubnet.IsValid() {
		records = append(records,
			&dns.TXT{Hdr: header(q.Name, dns.TypeTXT, probeTTL), Txt: []string{"client-subnet " + query.ClientSubnet.String()}})
	}
	return records
}

func (z *Zone) apex() string { return string(z.Domain) + "." }

// records answers for a name that is not a probe, given relative to the domain.
// Each record takes the question's spelling, since resolvers vary case against forgery.
func (z *Zone) records(relative string, q dns.Question) (records []dns.RR, exists bool) {
	switch {
	case relative == "" && q.Qtype == dns.TypeSOA:
		return []dns.RR{z.soa(q.Name)}, true
	case relative == "" && q.Qtype == dns.TypeNS:
		return []dns.RR{&dns.NS{Hdr: header(q.Name, dns.TypeNS, hostTTL), Ns: z.nameServer()}}, true
	case relative == "" && q.Qtype == dns.TypeCAA && z.Issuer != "":
		return []dns.RR{&dns.CAA{Hdr: header(q.Name, dns.TypeCAA, hostTTL), Tag: "issue", Value: z.Issuer}}, true
	case relative == "", relative == zone.NameServerLabel:
		return z.addresses(q, 0, hostTTL), true
	case relative == zone.ProbeLabel:
		return nil, true // NXDOMAIN here would stop a resolver that minimises names (RFC 9156)
	}
	for _, version := range []int{4, 6} {
		http3 := zone.HTTP3.Label(version)
		service := http3 // RFC 9460, section 9.1
		if z.HTTP3Port != 443 {
			service = "_" + strconv.Itoa(int(z.HTTP3Port)) + "._https." + http3
		}
		switch {
		case relative == service && q.Qtype == dns.TypeHTTPS && z.HTTP3Port != 0:
			return []dns.RR{&dns.HTTPS{SVCB: dns.SVCB{
				Hdr: header(q.Name, dns.TypeHTTPS, hostTTL), Priority: 1, Target: http3 + "." + z.apex(),
				Value: []dns.SVCBKeyValue{&dns.SVCBAlpn{Alpn: []string{"h3", "h2"}}},
			}}}, true
		case relative == zone.Web.Label(version), relative == http3, relative == zone.WebTransport.Label(version):
			return z.addresses(q, version, hostTTL), true
		case relative == service, relative == "_https."+http3:
			return nil, true
		}
	}
	return nil, false
}

// addresses answers an A or AAAA question for a host of one IP version, or of both
// if that is 0. ANY gets one family, as RFC 8482 allows.
func (z *Zone) addresses(q dns.Question, version int, ttl uint32) (records []dns.RR) {
	for _, addr := range z.Addresses {
		switch {
		case version != 0 && version != ipaddr.Version(addr):
		case addr.Is4() && (q.Qtype == dns.TypeA || q.Qtype == dns.TypeANY):
			records = append(records, &dns.A{Hdr: header(q.Name, dns.TypeA, ttl), A: addr.AsSlice()})
		case addr.Is6() && q.Qtype == dns.TypeAAAA,
			addr.Is6() && q.Qtype == dns.TypeANY && (version == 6 || !slices.ContainsFunc(z.Addresses, netip.Addr.Is4)):
			records = append(records, &dns.AAAA{Hdr: header(q.Name, dns.TypeAAAA, ttl), AAAA: addr.AsSlice()})
		}
	}
	return records
}

func (z *Zone) nameServer() string { return zone.NameServerLabel + "." + z.apex() }

func (z *Zone) glue() (records []dns.RR) {
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		records = append(records, z.addresses(dns.Question{Name: z.nameServer(), Qtype: kind}, 0, hostTTL)...)
	}
	return records
}

// The zone has no secondaries, so the serial and timers are only for form.
func (z *Zone) soa(name string) dns.RR {
	return &dns.SOA{
		Hdr: header(name, dns.TypeSOA, negativeTTL), Ns: z.nameServer(), Mbox: "hostmaster." + z.apex(),
		Serial: 1, Refresh: 7200, Retry: 3600, Expire: 1209600, Minttl: negativeTTL,
	}
}

func header(name string, kind uint16, ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}
