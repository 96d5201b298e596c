package dnsserver

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	"golang.org/x/net/dns/dnsmessage"

	"dyetrace/internal/api/evidence"
)

// ednsSize avoids fragmentation on any path (RFC 9715).
const ednsSize = 1232

// readEDNS mirrors a request's OPT record (RFC 6891) and client subnet (RFC 7871)
// into the response, and notes both in the query.
func readEDNS(packet []byte, request, response *dns.Msg, query *evidence.Query) (echoed *dns.EDNS0_SUBNET, rcode int) {
	options := request.IsEdns0()
	if options == nil {
		return nil, dns.RcodeSuccess
	}
	query.EDNS = true
	query.EDNSSize = max(int(options.UDPSize()), dns.MinMsgSize) // RFC 6891, section 6.2.3
	reply := response.SetEdns0(ednsSize, options.Do()).IsEdns0()
	isAnother := func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT && record != dns.RR(options) }
	switch {
	case options.Hdr.Name != "." || slices.ContainsFunc(request.Extra, isAnother):
		return nil, dns.RcodeFormatError
	case options.Version() != 0:
		return nil, dns.RcodeBadVers
	case !slices.ContainsFunc(options.Option, func(option dns.EDNS0) bool { return option.Option() == dns.EDNS0SUBNET }):
		return nil, dns.RcodeSuccess
	}
	sent, _ := rawOptions(packet)
	i := slices.IndexFunc(sent, func(option dnsmessage.Option) bool { return option.Code == dns.EDNS0SUBNET })
	if i < 0 {
		return nil, dns.RcodeFormatError
	}
	query.ClientSubnet, echoed = readSubnet(sent[i].Data)
	if echoed == nil {
		return nil, dns.RcodeFormatError
	}
	reply.Option = append(reply.Option, echoed)
	return echoed, dns.RcodeSuccess
}

// rawOptions returns the options of a message's first OPT record exactly as they were sent. miekg/dns cannot do
// that: it pads a short subnet with zeros, and drops the whole record if it cannot read one option.
func rawOptions(packet []byte) (options []dnsmessage.Option, hasOPT bool) {
	var p dnsmessage.Parser
	if _, err := p.Start(packet); err != nil || p.SkipAllQuestions() != nil || p.SkipAllAnswers() != nil || p.SkipAllAuthorities() != nil {
		return nil, false
	}
	for {
		header, err := p.AdditionalHeader()
		if err == nil && header.Type == dnsmessage.TypeOPT {
			record, _ := p.OPTResource()
			return record.Options, true
		}
		if err != nil || p.SkipAdditional() != nil {
			return nil, false
		}
	}
}

// readSubnet reads a client subnet option. It returns no echo for an option that breaks RFC 7871, section 6. But
// it still returns the subnet of an option that holds more of the address than it should, since that has been
// given away.
func readSubnet(option []byte) (subnet netip.Prefix, echo *dns.EDNS0_SUBNET) {
	const addressAt, familyIPv4, familyIPv6, mappedBits = 4, 1, 2, 96
	if len(option) < addressAt {
		return subnet, nil
	}
	family, bits, sent := binary.BigEndian.Uint16(option), int(option[2]), option[addressAt:]
	var padded [16]byte
	copy(padded[:], sent)
	addr := netip.AddrFrom16(padded)
	if family != familyIPv6 {
		addr = netip.AddrFrom4([4]byte(padded[:]))
	}
	subnet, err := addr.Prefix(bits)
	// Old versions of dig opt out under family 0.
	if known := family == familyIPv4 || family == familyIPv6 || family == 0 && bits == 0; err != nil || !known || 8*len(sent) < bits {
		return netip.Prefix{}, nil
	}
	if len(sent) == (bits+7)/8 && subnet.Addr() == addr {
		echo = &dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: family, SourceNetmask: option[2], Address: addr.AsSlice()}
	}
	if subnet.Addr().Is4In6() {
		subnet = netip.PrefixFrom(subnet.Addr().Unmap(), bits-mappedBits)
	}
	if subnet.Bits() == 0 { // a client opting out
		return netip.Prefix{}, echo
	}
	return subnet, echo
}
