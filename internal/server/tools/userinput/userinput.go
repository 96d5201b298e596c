// Package userinput reads hosts, ports and proxies as people type and paste them.
package userinput

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"dyetrace/internal/ipaddr"
)

// Host is an address or a name, never both.
type Host struct {
	Addr netip.Addr
	Name string // in lower-case ASCII, without a final dot
}

func (h Host) String() string {
	if h.Addr.IsValid() {
		return h.Addr.String()
	}
	return h.Name
}

var (
	// Underscores are in the names of SRV and TXT records, so the strict profile is too strict.
	names    = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())
	label    = regexp.MustCompile(`^[a-z0-9_-]+$`)
	number   = regexp.MustCompile(`^(\d+|0x[0-9a-f]*)$`)
	block    = regexp.MustCompile(`(?i)^([\d.]+|[0-9a-f.]*:[0-9a-f:.]*:[0-9a-f.]*) */ *[\d.]+$`)
	numeric  = regexp.MustCompile(`(?i)^[0-9a-f:.\[\]]*$`)
	withPort = regexp.MustCompile(`^([^:]*):\d*$`)
	// urlStart is any schemes and "//", or a web scheme with a slip in its punctuation.
	urlStart = regexp.MustCompile(`(?i)^(([a-z][a-z0-9+-]*:)*//|https?(:[/\\]+|//))`)
	// secondHost is a URL or an e-mail address after a space.
	secondHost = regexp.MustCompile(`\s\S*(://|@)`)
)

// trim also removes the invisible characters that come along with pasted text.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

// inBrackets is anything but an IPv6 address between square brackets, as in a list that was copied from a log.
var inBrackets = regexp.MustCompile(`^\[([^:\]]*(?::\d+)?)\]$`)

// unwrap takes off the quotes, the brackets and the closing comma that come along from a sentence or a list.
func unwrap(text string) string {
	const wrappers = "<>()\"'`“”‘’,; "
	return strings.Trim(inBrackets.ReplaceAllString(strings.Trim(trim(text), wrappers), "$1"), wrappers)
}

// hostAndPort takes off all else that a URL has. As in a browser, the scheme may be left out, and
// the host ends at the first slash, backslash, question mark or hash.
func hostAndPort(text string) (string, error) {
	text = unwrap(text)
	if secondHost.MatchString(text) {
		return "", errors.New("this takes one address or host name, and there is more after a space")
	}
	prefix, _ := netip.ParsePrefix(text)
	if block.MatchString(text) && !prefix.IsSingleIP() {
		return "", fmt.Errorf("%q is a range, and this takes one address", text)
	}
	text = urlStart.ReplaceAllString(text, "")
	if end := strings.IndexAny(text, `/\?#`); end >= 0 {
		text = text[:end]
	}
	afterLogin := text[strings.LastIndex(text, "@")+1:]
	if afterLogin == "" {
		return "", errors.New("no address or host name was given")
	}
	return afterLogin, nil
}

// ParseHost also takes a URL, and a port, which it ignores. No error repeats a login.
func ParseHost(text string) (Host, error) {
	const longestLabel, longestName = 63, 253
	text, err := hostAndPort(text)
	if err != nil {
		return Host{}, err
	}
	addr, notAddress := ipaddr.Parse(text)
	if notAddress == nil {
		return Host{Addr: addr}, nil
	}
	text = withPort.ReplaceAllString(text, "$1")
	if strings.ContainsAny(text, ":[") {
		if !numeric.MatchString(text) { // it may be a login
			return Host{}, errors.New("that is no address or host name: after a colon, only a port can follow")
		}
		return Host{}, notAddress
	}
	name, err := names.ToASCII(text)
	name = strings.TrimSuffix(name, ".")
	labels := strings.Split(name, ".")
	switch {
	case number.MatchString(labels[len(labels)-1]): // some programs would read it as an address
		addr, err := ipaddr.Parse(name)
		return Host{Addr: addr}, err
	case len(name) > longestName:
		return Host{}, fmt.Errorf("a name has at most %d characters", longestName)
	case slices.Contains(labels, ""):
		return Host{}, fmt.Errorf("%q has a dot with nothing before it", text)
	case slices.ContainsFunc(labels, func(l string) bool { return len(l) > longestLabel }):
		return Host{}, fmt.Errorf("each part of a name has at most %d characters", longestLabel)
	case err != nil || slices.ContainsFunc(labels, func(l string) bool { return !label.MatchString(l) }):
		return Host{}, fmt.Errorf("%q is no address, and has a character that a host name cannot have", text)
	}
	return Host{Name: name}, nil
}

// WithoutReverseName turns a whole name of in-addr.arpa or ip6.arpa into the address that it stands for.
func (h Host) WithoutReverseName() Host {
	labels := strings.Split(h.Name, ".")
	slices.Reverse(labels)
	text := ""
	switch {
	case strings.HasSuffix(h.Name, ".in-addr.arpa"):
		text = strings.Join(labels[2:], ".")
	case strings.HasSuffix(h.Name, ".ip6.arpa") && len(labels) == 2+32:
		for group := range slices.Chunk(labels[2:], 4) {
			text += ":" + strings.Join(group, "")
		}
	}
	addr, err := netip.ParseAddr(strings.TrimPrefix(text, ":"))
	if err != nil {
		return h
	}
	return Host{Addr: addr.Unmap()}
}

// ParsePort reads one number.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(trim(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

var (
	dash = regexp.MustCompile(`\s*[-–—]\s*`)
	// labelledPort is a port as Docker, nmap or netstat print it, such as "443/tcp" or "0.0.0.0:443". The host is ignored.
	labelledPort = regexp.MustCompile(`(?i)^(?:.*[^\d].*:|tcp/)?([\d-]+)(?:/tcp)?$`)
)

// ParsePorts reads a list such as "80, 443 8000-8003". A port that is repeated counts once.
func ParsePorts(text string, most int) (ports []uint16, err error) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(`,;"'`, r) || unicode.IsSpace(r) }
	for _, item := range strings.FieldsFunc(dash.ReplaceAllString(text, "-"), isSeparator) {
		item = strings.Trim(item, "[]()“”")
		if item == "" {
			continue
		}
		if strings.HasSuffix(strings.ToLower(item), "/udp") {
			return nil, errors.New("only TCP ports can be checked, and one of these is for UDP")
		}
		from, to, isRange := strings.Cut(labelledPort.ReplaceAllString(item, "$1"), "-")
		if !isRange {
			to = from
		}
		first, firstErr := ParsePort(from)
		last, lastErr := ParsePort(to)
		switch {
		case firstErr != nil || lastErr != nil:
			return nil, fmt.Errorf("%q is not a port from 1 to 65535, or a range of them", item)
		case first > last:
			return nil, fmt.Errorf("the range %s runs backwards", item)
		}
		for port := int(first); port <= int(last); port++ {
			if !slices.Contains(ports, uint16(port)) {
				ports = append(ports, uint16(port))
			}
			if len(ports) > most {
				return nil, fmt.Errorf("that is more than %d ports", most)
			}
		}
	}
	if len(ports) == 0 {
		return nil, errors.New("no port was given")
	}
	return ports, nil
}
