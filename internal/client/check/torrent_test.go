package check

import (
	"errors"
	"net/netip"
	"net/url"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/rules"
)

func TestTorrentVerdicts(t *testing.T) {
	exit := evidence.Endpoint{IP: evidence.IP{Address: netip.MustParseAddr("203.0.113.7"), Version: 4, Scope: ipaddr.Public}}
	exit.Network.Network = &evidence.Network{ASN: 64503}
	asIs := func(*torrentTest) {}
	for _, c := range []struct {
		name   string
		status rules.Status
		change func(*torrentTest)
		want   string
	}{
		{"a VPN's address", rules.Consistent, asIs, OK},
		{"an unlisted address", rules.Unknown, asIs, Inconclusive},
		{"a provider's address", rules.Warning, asIs, Warning},
		{"the baseline's", rules.Consistent, func(t *torrentTest) { t.Baseline = &rules.Baseline{Addresses: []evidence.Endpoint{exit}} }, Leak},
		{"an unlisted one that was expected", rules.Unknown, func(t *torrentTest) { t.Expect.ASNs = []uint32{64503} }, OK},
		{"another VPN than expected", rules.Consistent, func(t *torrentTest) { t.Expect.ASNs = []uint32{64504} }, Fail},
		{"the test is cut short", rules.Consistent, func(t *torrentTest) { t.lastNews = t.readAt }, Inconclusive},
		{"the server goes away", rules.Consistent, func(t *torrentTest) { t.readErr = errors.New("no route") }, Inconclusive},
		{"the server judges nothing", rules.Consistent, func(t *torrentTest) { t.latest.TorrentFindings = nil }, Inconclusive},
	} {
		test := &torrentTest{visit: &visit{run: &run{Options: Options{Server: &url.URL{}}}}, readAt: time.Now()}
		test.latest.TorrentSources = []evidence.TorrentSource{{Endpoint: exit}}
		test.latest.TorrentFindings = []rules.Finding{{Rule: rules.TorrentAddressRule, Status: c.status}}
		c.change(test)
		expect.Equal(t, c.name, test.result(test.judgeTorrent()...).Verdict, c.want)
	}
}

func TestALinkThatCouldSteerTheTerminalIsNotPrinted(t *testing.T) {
	for link, want := range map[string]bool{
		"magnet:?xt=urn:btih:00&tr=udp%3A%2F%2Fa": true,
		"magnet:?dn=\x1b[2J":                      false,
		"magnet:?dn=\u009b2J":                     false,
		"https://elsewhere.example":               false,
	} {
		expect.Equal(t, link, isPlainMagnet(link), want)
	}
}
