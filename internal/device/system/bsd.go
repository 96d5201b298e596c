package system

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Each function here reads a line of macOS or iOS, and reports whether it was its command's.

var ifconfigLink = regexp.MustCompile(`^(\S+): flags=[0-9a-f]+<([^>]*)>`)

func (p *parser) readIfconfig(line string, words []string) bool {
	match := ifconfigLink.FindStringSubmatch(line)
	if match != nil {
		flags := strings.Split(match[2], ",")
		p.beginInterface(match[1], slices.Contains(flags, "UP"), slices.Contains(flags, "LOOPBACK"))
		return true
	}
	switch {
	case line == "status: inactive" && p.current >= 0:
		p.Interfaces[p.current].Up = false
	case words[0] == "inet" && slices.Contains(words, "netmask"):
		p.addAddress(netip.PrefixFrom(parseAddr(words[1]), maskLength(after(words, "netmask"))))
	case words[0] == "inet6" && slices.Contains(words, "prefixlen"):
		p.addAddress(parsePrefix(words[1] + "/" + after(words, "prefixlen")))
	default:
		return false
	}
	return true
}

// maskLength reads 0xffffff00 or 255.255.255.0.
func maskLength(text string) int {
	dotted := parseAddr(text)
	if dotted.Is4() {
		return bits.OnesCount32(binary.BigEndian.Uint32(dotted.AsSlice()))
	}
	mask, _ := strconv.ParseUint(text, 0, 32)
	return bits.OnesCount64(mask)
}

var netstatFlags = regexp.MustCompile(`^U[A-Za-z0-9]*$`)

func (p *parser) readNetstat(words []string) bool {
	switch {
	case words[0] == "Internet:" || words[0] == "Internet6:":
		p.netstatIPv6 = words[0] == "Internet6:"
	case words[0] == "Destination":
		p.netifColumn = max(0, slices.Index(words, "Netif")) // Older releases have Refs and Use before it.
	case p.netifColumn > 2 && len(words) > p.netifColumn && netstatFlags.MatchString(words[2]):
		// W is a cache entry, which says where a packet once went; R and B lead nowhere; b is broadcast.
		if strings.ContainsAny(words[2], "WRBb") {
			break
		}
		route := Route{Destination: p.netstatDestination(words[0]), Interface: words[p.netifColumn]}
		if strings.Contains(words[2], "G") {
			route.Gateway = parseAddr(words[1])
		}
		if strings.Contains(words[2], "I") {
			route.Table = "scoped" // It is for sockets that are bound to the interface.
		}
		p.addRoute(route)
	default:
		return false
	}
	return true
}

// netstatDestination puts back the zeros that netstat leaves off, and the length that the rest implies.
func (p *parser) netstatDestination(text string) netip.Prefix {
	if text == "default" {
		return anywhere(p.netstatIPv6)
	}
	address, length, hasLength := strings.Cut(text, "/")
	octets := strings.Count(address, ".") + 1
	if strings.Contains(address, ":") || octets > 4 {
		return parsePrefix(text)
	}
	if !hasLength {
		length = strconv.Itoa(8 * octets)
	}
	return parsePrefix(fmt.Sprintf("%s%s/%s", address, strings.Repeat(".0", 4-octets), length))
}

// readScutil leaves out the resolvers that only a socket bound to their interface would ask.
func (p *parser) readScutil(line string, words []string) bool {
	switch {
	case strings.HasPrefix(line, "DNS configuration"):
		p.scopedDNS = line != "DNS configuration"
	case strings.HasPrefix(words[0], "nameserver["):
		if !p.scopedDNS {
			p.addResolver(parseAddr(words[len(words)-1]))
		}
	default:
		return false
	}
	return true
}
