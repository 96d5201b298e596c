package system

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	ipLink    = regexp.MustCompile(`^\d+: ([^\s@]+)(?:@\S+)?: <([^>]*)>`)
	ipCommand = regexp.MustCompile(`\bip +(-\S+ +)*r(o|oute)?\b`)
)

// readIP reads a line of iproute2, and reports whether it was one.
func (p *parser) readIP(line string, words []string) bool {
	match := ipLink.FindStringSubmatch(line)
	if match != nil {
		flags := strings.Split(match[2], ",")
		p.beginInterface(match[1], slices.Contains(flags, "UP") && !slices.Contains(flags, "NO-CARRIER"), slices.Contains(flags, "LOOPBACK"))
		return true
	}
	switch {
	case ipCommand.MatchString(line):
		p.askedIPv6 = slices.Contains(words, "-6")
	case (words[0] == "inet" || words[0] == "inet6") && len(words) > 1:
		p.addAddress(parsePrefix(words[1]))
	case words[0] == "nexthop":
		p.addHop(p.multipath, words)
	case words[0] == "default" || parsePrefix(words[0]).IsValid():
		p.multipath = Route{Destination: parsePrefix(words[0]), Table: after(words, "table")}
		p.multipath.Metric, _ = strconv.Atoi(after(words, "metric"))
		if words[0] == "default" {
			p.multipath.Destination = anywhere(p.isIPv6Default(words))
		}
		p.addHop(p.multipath, words)
		return slices.Contains(words, "dev") // Otherwise it may be netstat's.
	default:
		return false
	}
	return true
}

func (p *parser) addHop(route Route, words []string) {
	via := after(words, "via")
	if via == "inet6" { // This is an IPv4 route with an IPv6 next hop.
		via = after(words, via)
	}
	route.Gateway = parseAddr(via)
	route.Interface = after(words, "dev")
	p.addRoute(route)
}

// isIPv6Default tells the two families apart, which "table all" prints in one list.
func (p *parser) isIPv6Default(words []string) bool {
	gateway := parseAddr(after(words, "via"))
	if gateway.IsValid() {
		return gateway.Is6()
	}
	if slices.Contains(words, "scope") || slices.Contains(words, "inet6") {
		return false
	}
	return slices.Contains(words, "pref") || p.askedIPv6 || after(words, "metric") == "1024"
}
