package verdict

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/evidence"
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

// leastPlainMTU is below what ordinary access links use (Ethernet 1500, PPPoE 1492,
// DS-Lite 1460 or 1452) and above WireGuard's 1420 and the like.
const leastPlainMTU = 1450

func judgeSegmentSize(tcp *evidence.TCP) []Finding {
	if tcp == nil || tcp.MSS == nil {
		return nil
	}
	mtu := *tcp.MSS + 40
	if tcp.IPVersion == 6 {
		mtu += 20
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
	addressLike  = regexp.MustCompile(`[0-9A-Fa-f:.]{3,}`)
)

func judgeProxyHeaders(c evidence.Connection, classifier ipaddr.Classifier) Finding {
	var compared []Value
	var passedOn netip.Addr
	for _, header := range c.Headers {
		name := strings.ToLower(header.Name)
		if !slices.Contains(proxyHeaders, name) {
			continue
		}
		compared = append(compared, Value{header.Name, header.Value})
		for _, text := range addressLike.FindAllString(header.Value, -1) {
			// Via names the proxy, and its version can look like an address.
			addr, err := ipaddr.Parse(text)
			if err == nil && name != "via" && !passedOn.IsValid() && addr != c.IP.Address && classifier.Scope(addr) == ipaddr.Public {
				passedOn = addr
			}
		}
	}
	switch {
	case passedOn.IsValid():
		return proxyHeadersRule.finding(Warning, fmt.Sprintf("A header in your requests passes on another public address, %s.", passedOn), compared)
	case len(compared) > 0:
		return proxyHeadersRule.finding(Informational, "Your requests carry headers that tell sites you use a proxy.", compared)
	}
	return proxyHeadersRule.finding(Consistent, "Your requests carry no header that a proxy would add.")
}
