package firewall

import (
	"fmt"
	"net/netip"
	"strings"
)

// This file reads the expressions of an nftables match.

// operand is the left side of a match, as far as it is a packet's field.
type operand struct {
	name    string // as nft writes it
	field   field
	isField bool
	// implies is the traffic that has such a header at all. A negation does not reach beyond it.
	implies []traffic
}

func readOperand(expression any) operand {
	kind, body := onlyEntry(expression)
	o := operand{name: kind, implies: everything()}
	switch kind {
	case "payload":
		header, _ := member(body, "protocol").(string)
		o.name = fmt.Sprint(header, " ", member(body, "field"))
		o.implies = trafficWithHeader(header)
		if header == "" {
			o.name = rawBytes
		}
	case "meta", "ct", "socket":
		o.name = fmt.Sprint(kind, " ", member(body, "key"))
		if member(body, "dir") == "reply" {
			o.name += " of the reply"
		}
	case "&":
		masked := readOperand(asList(body)[0])
		return operand{name: masked.name, implies: masked.implies}
	}
	o.field, o.isField = nftField(o.name)
	if header, isAddress := strings.CutSuffix(strings.TrimPrefix(o.name, "ct "), " daddr"); isAddress {
		o.implies = trafficWithHeader(header)
	}
	return o
}

// within keeps a test of the user among the unknowns, since only some users are tried.
func (o operand) within(allowed values) condition {
	if o.field == user {
		return condition{where(user, allowed), []string{o.name}}
	}
	return known(where(o.field, allowed))
}

func trafficWithHeader(header string) []traffic {
	switch header {
	case "ip", "ip6":
		return nftScope(header)
	case "icmp":
		return both(nftScope("ip"), where(protocol, oneOf(ICMP)))
	case "icmpv6":
		return both(nftScope("ip6"), where(protocol, oneOf(ICMPv6)))
	}
	if number, isProtocol := protocolNumbers[header]; isProtocol {
		return where(protocol, oneOf(number))
	}
	return everything()
}

func nftField(name string) (f field, isField bool) {
	switch name {
	case "meta nfproto", "meta protocol", "ct l3proto", "ether type":
		return family, true
	case "meta l4proto", "ip protocol", "ip6 nexthdr", "ct protocol":
		return protocol, true
	case "ip daddr", "ip6 daddr", "ct ip daddr", "ct ip6 daddr":
		return destination, true
	case "th dport", "tcp dport", "udp dport", "udplite dport", "sctp dport", "dccp dport", "ct proto-dst":
		return destinationPort, true
	case "th sport", "tcp sport", "udp sport", "udplite sport", "sctp sport", "dccp sport", "ct proto-src":
		return sourcePort, true
	case "icmp type", "icmpv6 type":
		return icmpType, true
	case "icmp code", "icmpv6 code":
		return icmpCode, true
	case "ip dscp", "ip6 dscp":
		return dscp, true
	case "ip ttl", "ip6 hoplimit":
		return hopLimit, true
	case "meta skuid":
		return user, true
	}
	return 0, false
}

// operands returns the parts of a concatenation, or the one expression that there is.
func operands(expression any) []any {
	parts := member(expression, "concat")
	if parts != nil {
		return asList(parts)
	}
	return []any{expression}
}

func (n nftReader) match(body any) condition {
	left := member(body, "left")
	right := member(body, "right")
	headers := known(everything())
	for _, part := range operands(left) {
		headers = headers.and(known(readOperand(part).implies))
	}
	operator, _ := member(body, "op").(string)
	if operator != "==" && operator != "!=" && operator != "in" {
		return headers.and(compared(readOperand(left), operator, right))
	}
	var members []condition
	for _, element := range n.elements(right) {
		members = append(members, n.equals(left, element))
	}
	if operator == "!=" {
		return headers.and(anyOf(members).negated())
	}
	return anyOf(members)
}

// elements returns the members of a named or anonymous set or map. Any other value is its own only member.
func (n nftReader) elements(value any) []any {
	text, _ := value.(string)
	if name, isNamed := strings.CutPrefix(text, "@"); isNamed {
		return n.ruleset.sets[nftName{n.table, name}]
	}
	anonymous := member(value, "set")
	if anonymous != nil {
		return asList(anonymous)
	}
	return []any{value}
}

// keyOf returns the part of a set's or a map's member that packets are compared with.
func keyOf(element any) any {
	if pair, isMapEntry := element.([]any); isMapEntry && len(pair) == 2 {
		element = pair[0]
	}
	annotated := member(element, "elem")
	if annotated != nil { // The element has a comment, a counter or a timeout.
		return member(annotated, "val")
	}
	return element
}

// equals tests an expression, which may be a concatenation, against one member of a set.
func (n nftReader) equals(expression, element any) condition {
	lefts := operands(expression)
	rights := operands(keyOf(element))
	if len(lefts) != len(rights) {
		return unknown("a concatenation")
	}
	whole := known(everything())
	for i, left := range lefts {
		o := readOperand(left)
		whole = whole.and(known(o.implies)).and(n.partEquals(o, left, rights[i]))
	}
	return whole
}

func (n nftReader) partEquals(o operand, left, right any) condition {
	name, isName := right.(string)
	if isName && (o.name == "meta oifname" || o.name == "meta oif") {
		return always(fitsName(n.way.uplink, name, "*"))
	}
	if isName && (o.name == "meta iifname" || o.name == "meta iif") && n.way.guestLink != "" {
		return always(fitsName(n.way.guestLink, name, "*"))
	}
	masked := asList(member(left, "&"))
	if len(masked) == 2 {
		return maskedEquals(o, readOperand(masked[0]), masked[1], right)
	}
	fitting, isRead := readSpan(right)
	switch {
	case !o.isField || !isRead:
		return unknown(o.name)
	case o.field == family:
		return known(familyCalled(fitting.first.low))
	}
	return o.within(union([]span{fitting}))
}

func maskedEquals(whole, inner operand, maskValue, wantedValue any) condition {
	mask, hasMask := readNumber(maskValue)
	wanted, hasWanted := readNumber(wantedValue)
	switch {
	case !inner.isField || inner.field == family || !hasMask || !hasWanted:
		return unknown(whole.name)
	case inner.field == destination:
		return underMask(wanted, mask)
	}
	var spans []span
	for value := range uint64(1 << 16) { // No other field is wider.
		last := len(spans) - 1
		switch {
		case value&mask.low != wanted.low:
		case last >= 0 && spans[last].last.next() == small(value):
			spans[last].last = small(value)
		default:
			spans = append(spans, span{small(value), small(value)})
		}
	}
	return known(where(inner.field, spans))
}

// familyCalled takes netfilter's number for a family, or Ethernet's. Some versions of nft swap the latter's bytes.
func familyCalled(number uint64) []traffic {
	switch number {
	case 2, 0x0800, 0x0008:
		return nftScope("ip")
	case 10, 0x86dd, 0xdd86:
		return nftScope("ip6")
	}
	return nil
}

func compared(o operand, operator string, value any) condition {
	limit, isRead := readNumber(value)
	if !o.isField || o.field == family || !isRead {
		return unknown(o.name)
	}
	upTo := values{{last: limit}}
	from := values{{limit, largest}}
	switch operator {
	case "<=":
		return o.within(upTo)
	case ">":
		return o.within(upTo.complement())
	case ">=":
		return o.within(from)
	case "<":
		return o.within(from.complement())
	}
	return unknown(o.name)
}

func readSpan(value any) (s span, isRead bool) {
	ends := asList(member(value, "range"))
	if len(ends) == 2 {
		first, hasFirst := readNumber(ends[0])
		last, hasLast := readNumber(ends[1])
		return span{first, last}, hasFirst && hasLast
	}
	body := member(value, "prefix")
	if body != nil {
		prefix, err := netip.ParsePrefix(fmt.Sprint(member(body, "addr"), "/", member(body, "len")))
		if err != nil {
			return span{}, false
		}
		return prefixSpan(prefix), true
	}
	single, isRead := readNumber(value)
	return span{single, single}, isRead
}

func readNumber(value any) (n number, isRead bool) {
	switch value := value.(type) {
	case float64:
		return small(uint64(value)), true
	case string:
		addr, err := netip.ParseAddr(value)
		if err == nil {
			return addressNumber(addr), true
		}
	}
	return number{}, false
}
