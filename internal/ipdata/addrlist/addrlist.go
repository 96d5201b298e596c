// Package addrlist reads lists of addresses, prefixes and AS numbers, as
// publishers write them and as people save them. A line counts in full or not at all,
// and no error repeats what may be a proxy's login.
package addrlist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"go4.org/netipx"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"dyetrace/internal/api/evidence"
)

// mostBadLines is how many unreadable lines may come before the first entry. A file with more is not a list of
// addresses.
const mostBadLines = 1000

// List is a set of addresses and networks. It does not change once read.
type List struct {
	Entries int
	// Skipped counts the lines that could not be read, and Fault describes the first.
	Skipped int
	Fault   error
	// TooWide describes the first line that was skipped for holding a large part of the internet.
	TooWide          error
	HasIPv4, HasIPv6 bool

	addresses *netipx.IPSet
	networks  map[uint32]bool
}

// Contains reports whether an address or prefix of the list holds addr.
func (l *List) Contains(addr netip.Addr) bool { return l.addresses.Contains(addr) }

// Addresses returns the first of the list's addresses, in order.
func (l *List) Addresses(most int) (addresses []netip.Addr) {
	for _, span := range l.addresses.Ranges() {
		for addr := span.From(); span.Contains(addr) && len(addresses) < most; addr = addr.Next() {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}

// ContainsASN reports whether the list names the network.
func (l *List) ContainsASN(asn uint32) bool { return l.networks[asn] }

// HasASNs reports whether the list names any network.
func (l *List) HasASNs() bool { return len(l.networks) > 0 }

// Read takes lines of addresses, prefixes, ranges or AS numbers, perhaps under a header row.
// What follows them on a line is a note. The list's kind decides how wide an entry may be.
func Read(r io.Reader, kind evidence.Kind) (*List, error) {
	b := builder{kind: kind, list: &List{networks: map[uint32]bool{}}}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Split(splitLines)
	for number := 1; lines.Scan(); number++ {
		b.addLine(number, lines.Text())
		if b.list.Entries == 0 && b.list.Skipped >= mostBadLines {
			return nil, fmt.Errorf("its first %d lines hold no entry, so this is no list of addresses (%w)", mostBadLines, b.list.Fault)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, errors.New("a line is longer than 64 KiB, so this is no list of addresses")
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return b.finish()
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

type builder struct {
	kind      evidence.Kind
	list      *List
	addresses netipx.IPSetBuilder
	layout    layout
	// titleFault is the error of the first line that was taken for a title. It is reported only if no entries follow.
	titleFault error
}

func (b *builder) addLine(number int, line string) {
	found, err := b.layout.parse(line)
	if err == nil {
		err = checkSpans(found.spans, b.kind)
	}
	if err == nil && b.kind == evidence.KindTor && len(found.networks) > 0 {
		err = fmt.Errorf("it lists all of AS%d, which is %w: a Tor list holds addresses", found.networks[0], errTooWide)
	}
	if err == nil {
		b.add(found)
		return
	}

	fault := fmt.Errorf("line %d: %w", number, err)
	isAboveEntries := b.list.Entries == 0 && b.list.Skipped == 0
	if isAboveEntries && b.layout.takeHeading(line) {
		if b.titleFault == nil {
			b.titleFault = fault
		}
		return
	}
	b.list.Skipped++
	if b.list.Fault == nil {
		b.list.Fault = fault
	}
	if b.list.TooWide == nil && errors.Is(err, errTooWide) {
		b.list.TooWide = fault
	}
}

func (b *builder) add(found entries) {
	for _, span := range found.spans {
		b.addresses.AddRange(span)
		b.list.HasIPv4 = b.list.HasIPv4 || span.From().Is4()
		b.list.HasIPv6 = b.list.HasIPv6 || span.From().Is6()
	}
	for _, asn := range found.networks {
		b.list.networks[asn] = true
	}
	b.list.Entries += len(found.spans) + len(found.networks)
}

func (b *builder) finish() (list *List, err error) {
	// Words alone, such as a server's "Not Found", are not an empty table.
	if b.list.Entries == 0 && b.titleFault != nil && !b.layout.namesAddresses {
		b.list.Skipped += len(b.layout.headings)
		b.list.Fault = b.titleFault
	}
	b.list.addresses, err = b.addresses.IPSet()
	return b.list, err
}

var errTooWide = errors.New("too wide to be true")

// unrouted are wide blocks that firewalls' lists often include. No visitor comes from them.
var unrouted = []netip.Prefix{netip.MustParsePrefix("224.0.0.0/3"), netip.MustParsePrefix("fc00::/6")}

// checkSpans refuses what would put whole countries on a list.
func checkSpans(spans []netipx.IPRange, kind evidence.Kind) error {
	for _, span := range spans {
		if span.From() == span.To() {
			if span.From().IsUnspecified() {
				return fmt.Errorf("%s is the address of no machine; a hosts file is no list of addresses", span.From())
			}
			continue
		}
		shortest := shortestLength(span.From(), kind)
		if netip.PrefixFrom(span.From(), shortest).Contains(span.To()) {
			continue // Nearly every entry is this narrow, and splitting it into prefixes would take time.
		}
		for _, prefix := range span.Prefixes() {
			if prefix.Bits() < shortest && !isUnrouted(prefix) {
				return fmt.Errorf("it lists %s, which is %w: an entry of this list is at most a /%d", prefix, errTooWide, shortest)
			}
		}
	}
	return nil
}

// shortestLength returns the prefix length of the largest block that one service may hold. Tor exits are single
// machines.
func shortestLength(addr netip.Addr, kind evidence.Kind) int {
	switch {
	case kind == evidence.KindTor && addr.Is4():
		return 16
	case kind == evidence.KindTor:
		return 32
	case addr.Is4():
		return 8
	}
	return 16
}

func isUnrouted(prefix netip.Prefix) bool {
	for _, block := range unrouted {
		if block.Contains(prefix.Addr()) && block.Bits() <= prefix.Bits() {
			return true
		}
	}
	return false
}
