package rules

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

var (
	segmentRule      = rule{"clue.mss", "Mobile networks and some routers lower it too, and a proxy hides it."}
	proxyHeadersRule = rule{"headers.proxy", "A client may send these headers itself, and a proxy that adds none goes unnoticed."}
)

// JudgeClues looks for signs of a tunnel or proxy that need no database.
func JudgeClues(c evidence.Connection, classifier ipaddr.Classifier) []Finding {
	return append(judgeSegmentSize(c.TCP.TCP), judgeProxyHeaders(c, classifier))
}

// leastPlainMTU separates ordinary links from tunnels. Ordinary links are above it: Ethernet has 1500, PPPoE 1492,
// and DS-Lite 1460 or 1452. Tunnels are below it, such as WireGuard with 1420.
const leastPlainMTU = 1450

func judgeSegmentSize(tcp *evidence.TCP) []Finding {
	if tcp == nil || tcp.MSS == nil {
		return nil
	}
	const ipv4Header, ipv6Header, tcpHeader = 20, 40, 20
	mtu := *tcp.MSS + tcpHeader + ipv4Header
	if tcp.IPVersion == 6 {
		mtu = *tcp.MSS + tcpHeader + ipv6Header
	}
	if mtu >= leastPlainMTU {
		return nil
	}
	return []Finding{segmentRule.finding(Informational,
		fmt.Sprintf("Your connection carries packets of at most %d bytes, where 1500 is usual. That suggests a tunnel.", mtu),
		[]Value{{"TCP segment size", fmt.Sprint(*tcp.MSS)}, {"Packet size that it implies", fmt.Sprint(mtu)}})}
}

var (
	proxyHeaders = strings.Fields("via forwarded x-forwarded-for x-real-ip client-ip x-client-ip true-client-ip proxy-connection")
	// addressHeader fits the names under which proxies pass on an address, such as CF-Connecting-IP and X-Original-Forwarded-For.
	addressHeader = regexp.MustCompile(`(?i)(^|[-_])(via|forwarded|(client|real|user)?ips?|addr|address)([-_]|$)`)
	addressLike   = regexp.MustCompile(`[0-9A-Fa-f:.]{3,}`)
	headerComment = regexp.MustCompile(`\([^)]*\)`)
	dottedQuad    = regexp.MustCompile(`(\d+\.){3}\d+`)
)

// mostForwarded is many times the longest real chain of proxies. It bounds the look-ups that one request can cause.
const mostForwarded = 32

// Forwarded returns the addresses that a request's forwarding headers pass on. It leaves out private addresses and
// the request's own source.
func Forwarded(c evidence.Connection) (addresses []netip.Addr) {
	for _, header := range c.Headers {
		if !addressHeader.MatchString(header.Name) {
			continue
		}
		// A comment, as in Via, may hold a version that looks like an address.
		for _, addr := range addressesIn(headerComment.ReplaceAllString(header.Value, "")) {
			isNew := addr != c.IP.Address && !slices.Contains(addresses, addr)
			if isNew && addr.IsGlobalUnicast() && !addr.IsPrivate() && len(addresses) < mostForwarded {
				addresses = append(addresses, addr)
			}
		}
	}
	return addresses
}

// addressesIn finds addresses however a proxy spells them: quoted, in brackets, with a port, or mapped or translated into IPv6.
func addressesIn(value string) (addresses []netip.Addr) {
	for _, text := range addressLike.FindAllString(value, -1) {
		addr, err := ipaddr.Parse(text)
		if err != nil { // as in ::ffff:203.0.113.7:4711
			addr, err = ipaddr.Parse(dottedQuad.FindString(text))
		}
		if err == nil {
			addresses = append(addresses, ipaddr.UnwrapNAT64(addr))
		}
	}
	return addresses
}

func judgeProxyHeaders(c evidence.Connection, classifier ipaddr.Classifier) Finding {
	var compared []Value
	var passedOn netip.Addr
	for _, header := range c.Headers {
		name := strings.ToLower(header.Name)
		var others []netip.Addr
		// Via names the proxy, and its version can look like an address.
		if name != "via" && addressHeader.MatchString(name) {
			others = slices.DeleteFunc(addressesIn(header.Value), func(addr netip.Addr) bool {
				return addr == c.IP.Address || classifier.Scope(addr) != ipaddr.Public
			})
		}
		if len(others) > 0 || slices.Contains(proxyHeaders, name) {
			compared = append(compared, Value{header.Name, header.Value})
		}
		if len(others) > 0 && !passedOn.IsValid() {
			passedOn = others[0]
		}
	}
	switch {
	case passedOn.IsValid():
		return proxyHeadersRule.finding(Warning,
			fmt.Sprintf("A header in your requests passes on another public address, %s.", passedOn), compared)
	case len(compared) > 0:
		return proxyHeadersRule.finding(Informational, "Your requests carry headers that tell sites you use a proxy.", compared)
	}
	return proxyHeadersRule.finding(Consistent, "Your requests carry no header that a proxy would add.")
}
