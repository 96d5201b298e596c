// Package addrlist reads lists of addresses, prefixes and AS numbers, as
// publishers write them and as people save them.
package addrlist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go4.org/netipx"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"dyetrace/internal/ipaddr"
)

// List is a set of addresses and networks. It does not change once read.
type List struct {
	Entries int
	// Skipped counts the lines that could not be read, and Fault describes the first.
	Skipped int
	Fault   error
	// The prefix with the shortest length in each family; invalid if the list has none of it.
	WidestIPv4, WidestIPv6 netip.Prefix

	addresses *netipx.IPSet
	networks  map[uint32]bool
}

// Contains reports whether an address or prefix of the list holds addr.
func (l *List) Contains(addr netip.Addr) bool { return l.addresses.Contains(addr) }

// ContainsASN reports whether the list names the network.
func (l *List) ContainsASN(asn uint32) bool { return l.networks[asn] }

// HasASNs reports whether the list names any network.
func (l *List) HasASNs() bool { return len(l.networks) > 0 }

// Read takes lines of addresses, prefixes, FIRST-LAST ranges or AS numbers. What
// follows them on a line is a note, as is everything after # or //.
func Read(r io.Reader) (*List, error) {
	l := &List{networks: map[uint32]bool{}}
	var addresses netipx.IPSetBuilder
	lines := bufio.NewScanner(transform.NewReader(r, encoding.BOMOverride(transform.Nop)))
	lines.Split(splitLines)
	for number := 1; lines.Scan(); number++ {
		// The large lists are all of this plain form, which needs none of the patterns below.
		first, notes, _ := strings.Cut(lines.Text(), ",")
		if prefix, err := netip.ParsePrefix(first); err == nil && !prefix.Addr().Is4In6() && !strings.ContainsAny(notes, ".:") {
			l.addPrefix(&addresses, prefix.Masked())
			l.Entries++
			continue
		}
		for i, field := range fields(lines.Text()) {
			// A later field is a note, unless it is meant as an address.
			if i > 0 && !addressLike.MatchString(field) && (!isASN(field) || !onlyASNs(lines.Text())) {
				break
			}
			if err := l.add(&addresses, field); err != nil {
				if l.Skipped++; l.Fault == nil {
					l.Fault = fmt.Errorf("line %d: %w", number, err)
				}
				break
			}
			l.Entries++
		}
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		return nil, errors.New("a line is longer than 64 KB, so this is no list of addresses")
	}
	if err == nil {
		l.addresses, err = addresses.IPSet()
	}
	return l, err
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

var (
	addressLike = regexp.MustCompile(`^(\d+\.\d+\.\d+\.|\[?[[:xdigit:]]{4}:[[:xdigit:]]*:)`)
	spacedASN   = regexp.MustCompile(`(?i)\b(ASN?) +(\d)`)
	spacedJoint = regexp.MustCompile(`([[:xdigit:]:]) *([-/]) *(\d+\.\d+\.|[[:xdigit:]]{4}:|\d+ *$)`)
	withNetmask = regexp.MustCompile(`(\.\d+)[ \t,;]+(255\.\d+\.\d+\.\d+)`)
)

func fields(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	line, _, _ = strings.Cut(line, "//")
	if line = strings.TrimSpace(line); strings.HasPrefix(line, ";") {
		return nil
	}
	if strings.ContainsAny(line, " \t") || strings.Contains(line, "255.") {
		line = withNetmask.ReplaceAllString(spacedJoint.ReplaceAllString(spacedASN.ReplaceAllString(line, "$1$2"), "$1$2$3"), "$1/$2")
	}
	return strings.FieldsFunc(line, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune(",;|\"'\x1a", r)
	})
}

func isASN(field string) bool { return len(field) > 2 && strings.EqualFold(field[:2], "AS") }

// onlyASNs tells "AS1, AS2" from a prefix with its network as a note, which must
// not put that whole network on the list.
func onlyASNs(line string) bool {
	for _, field := range fields(line) {
		if _, err := parseASN(field); err != nil {
			return false
		}
	}
	return true
}

func parseASN(field string) (uint32, error) {
	if isASN(field) {
		if asn, err := strconv.ParseUint(strings.TrimPrefix(strings.ToUpper(field[2:]), "N"), 10, 32); err == nil {
			return uint32(asn), nil
		}
	}
	return 0, fmt.Errorf("%q is not an AS number such as AS64500", field)
}

func (l *List) add(addresses *netipx.IPSetBuilder, field string) error {
	const longest = 100 // a range of two IPv6 addresses
	switch {
	case len(field) > longest:
		return fmt.Errorf("%q... is not an address, a prefix or an AS number", field[:20])
	case strings.Trim(field, "0123456789") == "":
		return fmt.Errorf("%s is a bare number: write AS%[1]s for a network", field)
	case isASN(field):
		asn, err := parseASN(field)
		if err == nil {
			l.networks[asn] = true
		}
		return err
	}
	if span, err := netipx.ParseIPRange(field); err == nil {
		for _, prefix := range span.Prefixes() {
			l.addPrefix(addresses, prefix)
		}
		return nil
	}
	prefix, err := ipaddr.ParsePrefix(field)
	if err == nil {
		l.addPrefix(addresses, prefix)
	}
	return err
}

func (l *List) addPrefix(addresses *netipx.IPSetBuilder, prefix netip.Prefix) {
	addresses.AddPrefix(prefix)
	widest := &l.WidestIPv6
	if prefix.Addr().Is4() {
		widest = &l.WidestIPv4
	}
	if !widest.IsValid() || prefix.Bits() < widest.Bits() {
		*widest = prefix
	}
}
