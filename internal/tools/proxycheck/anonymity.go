package proxycheck

import (
	"net/netip"
	"regexp"
	"slices"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
)

// The levels of anonymity.
const (
	Transparent = "transparent"
	Anonymous   = "anonymous"
	Elite       = "elite"
)

var (
	proxyHeader = regexp.MustCompile(`(?i)^via$|-via$|forwarded|proxy|squid|(real|client|remote|originating|connecting)-(ip|addr)`)
	// These hold the address that was asked for, which is ours too.
	namesTarget = regexp.MustCompile(`(?i)^(host|x-forwarded-(host|server))$`)
	targetField = regexp.MustCompile(`(?i)host="?[^;,]*`)
	addressLike = regexp.MustCompile(`[0-9A-Fa-f:.]{3,}`)
)

// anonymity grades the headers that arrived. The proxy's client is this server, so it
// is the server's address that a transparent proxy passes on.
func anonymity(headers []evidence.Header, own []netip.Addr) (level string, deciding []evidence.Header) {
	isOwn := func(text string) bool {
		addr, err := ipaddr.Parse(text)
		return err == nil && !addr.IsLoopback() && slices.Contains(own, addr)
	}
	level = Elite
	for _, header := range headers {
		switch {
		case !namesTarget.MatchString(header.Name) && slices.ContainsFunc(addressLike.FindAllString(targetField.ReplaceAllString(header.Value, ""), -1), isOwn):
			level, deciding = Transparent, append(deciding, header)
		case proxyHeader.MatchString(header.Name):
			if deciding = append(deciding, header); level == Elite {
				level = Anonymous
			}
		}
	}
	return level, deciding
}
