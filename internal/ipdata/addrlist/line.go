package addrlist

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"
)

// entries are what one line lists.
type entries struct {
	spans    []netipx.IPRange
	networks []uint32
}

var (
	errFirstColumn = errors.New("the first column is not an address, a prefix or an AS number")
	errInNote      = errors.New("another address or length stands among the notes: give it a line of its own, or put # before it")

	lengthAlone = regexp.MustCompile(`^/\d+$`)
)

// parse returns no entries for a blank line, a comment or a repeated header.
func (l *layout) parse(line string) (entries, error) {
	if span, ok := parseCommonForm(line); ok && l.isInOrder() && !l.needsSecond() {
		return entries{spans: []netipx.IPRange{span}}, nil
	}
	if isComment(plain(line)) || slices.Contains(l.headings, strings.TrimSpace(line)) {
		return entries{}, nil
	}
	all := words(plain(l.inOrder(line)))
	switch {
	case len(all) == 0:
		return entries{}, nil
	case asnLike.MatchString(all[0]):
		return parseNetworks(all)
	case isNumber(all[0]) && len(all) > 1 && len(addressesIn(line)) > 0:
		return entries{}, errFirstColumn
	case isNumber(all[0]):
		return entries{}, fmt.Errorf("%.20s is a bare number: write AS%.20[1]s for a network, and an address with its dots", all[0])
	case startsAsAddress.MatchString(all[0]):
		return l.parseAddresses(all)
	case len(all) > 1 || strings.ContainsAny(all[0], ":@"):
		return entries{}, errFirstColumn // which may be a login, so it is not shown
	}
	return entries{}, notAnAddress(all[0])
}

// parseCommonForm is a fast path that uses no patterns. It reads the lines that large lists consist of: an
// address, or a prefix followed by notes that hold no address.
func parseCommonForm(line string) (netipx.IPRange, bool) {
	if !strings.Contains(line, "/") {
		addr, err := netip.ParseAddr(line)
		return netipx.IPRangeFrom(addr, addr), err == nil && !addr.Is4In6() && addr.Zone() == ""
	}
	first, notes, _ := strings.Cut(line, ",")
	prefix, err := netip.ParsePrefix(first)
	return netipx.RangeOfPrefix(prefix), err == nil && !prefix.Addr().Is4In6() && !strings.ContainsAny(notes, ".:")
}

var asnLike = regexp.MustCompile(`(?i)^ASN?\d[^:@]*$`)

// parseNetworks takes "AS1, AS2" for two networks. In "AS1 Example, formerly AS2" the second is a note.
func parseNetworks(all []string) (entries, error) {
	var found entries
	for i, word := range all {
		if !asnLike.MatchString(word) {
			found.networks = found.networks[:1]
			return found, checkNotes(all[i:], nil)
		}
		asn, err := strconv.ParseUint(strings.TrimLeft(word, "ASNasn"), 10, 32)
		if err != nil {
			return entries{}, fmt.Errorf("%.20q is not an AS number such as AS64500", word)
		}
		found.networks = append(found.networks, uint32(asn))
	}
	return found, nil
}

func (l *layout) parseAddresses(all []string) (entries, error) {
	span, err := parseSpan(all[0])
	if err != nil {
		return entries{}, err
	}
	rest := all[1:]
	isBareAddress := span.From() == span.To() && !strings.ContainsAny(all[0], "/-") && !hasPort(all[0])
	if isBareAddress {
		span, rest, err = l.widen(span.From(), rest)
		if err == nil && span.From() == span.To() && !l.namesNumbers {
			err = checkLaterNumbers(span.From(), rest)
		}
		if err != nil {
			return entries{}, err
		}
	}

	spans := []netipx.IPRange{span}
	for len(rest) > 0 && addressLike.MatchString(rest[0]) {
		next, err := parseSpan(rest[0])
		if err != nil {
			return entries{}, err
		}
		spans = append(spans, next)
		rest = rest[1:]
	}
	return entries{spans: spans}, checkNotes(rest, spans)
}

// checkNotes refuses notes which show that the line lists more than was understood.
func checkNotes(notes []string, understood []netipx.IPRange) error {
	if slices.ContainsFunc(notes, lengthAlone.MatchString) {
		return errInNote
	}
	for _, addr := range addressesIn(strings.Join(notes, " ")) {
		if !slices.ContainsFunc(understood, func(span netipx.IPRange) bool { return span.Contains(addr) }) {
			return errInNote
		}
	}
	return nil
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

func hasPort(word string) bool {
	_, err := netip.ParseAddrPort(word)
	return err == nil
}
