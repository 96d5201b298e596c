//go:build linux

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/fingerprint/wiretest"
	"dyetrace/internal/netsim/simnet"
)

// The sandbox's hosts run Linux, whose SYN has these options in this order.
const linuxOptions = "MSS, SACK, TS, NOP, WS"

var pseudoHeaders = map[string]string{
	"chromium": ":method, :authority, :scheme, :path",
	"firefox":  ":method, :path, :authority, :scheme",
}

func addressesOf(pairs ...simnet.Pair) (all []string) {
	for _, pair := range pairs {
		all = append(all, pair.V4.String(), pair.V6.String())
	}
	return all
}

// resolversShown returns the addresses on the DNS card.
func resolversShown(p page) []string {
	return slices.DeleteFunc(p.Sections["dns"].distinct("Resolver"), func(line string) bool { return strings.Contains(line, " ") })
}

func showsResolver(t *testing.T, p page, want ...simnet.Pair) {
	t.Helper()
	shown := resolversShown(p) // unbound picks a family for each query
	for _, pair := range want {
		if !slices.Contains(shown, pair.V4.String()) && !slices.Contains(shown, pair.V6.String()) {
			t.Errorf("resolvers %v lack %v", shown, pair)
		}
	}
	for _, address := range shown {
		if !slices.Contains(addressesOf(want...), address) {
			t.Errorf("resolver %s is none of %v", address, want)
		}
	}
}

func TestReport(t *testing.T) {
	alwaysInEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		capture := s.capture(t)
		var ja4s, ja3s []string
		launches := 1
		if expect.IsFullRun() {
			launches = 5
		}
		for range launches {
			p := s.visit(t, launch{Browser: browser})
			checkReport(t, browser, p)
			expect.Equal(t, "carrier", p.Sections["quic"].distinct("Measured by"), []string{"HTTP/3"})
			ja4s, ja3s = append(ja4s, p.Sections["tls"].fact("JA4")), append(ja3s, p.Sections["tls"].fact("JA3"))
		}
		if len(slices.Compact(slices.Clone(ja4s))) != 1 {
			t.Errorf("JA4 changed between launches: %v", ja4s)
		}
		expect.Contains(t, "tshark's JA3 of the same hellos", capture.fields(t, "tls.handshake.type == 1", "tls.handshake.ja3"), ja3s...)
	})
}

func checkReport(t *testing.T, browser string, p page) {
	t.Helper()
	both := []string{home4, home6}
	expect.Equal(t, "addresses", p.Addresses, both)
	expect.Equal(t, "tones", p.tones("ip", "webrtc", "dns", "quic"), slices.Repeat([]string{"consistent"}, 4))
	plain.check(t, "summary", p)

	ip := p.Sections["ip"]
	expect.Contains(t, "IPv4", ip.fact("IPv4"), home4, "Example Broadband, AS64500", "Amsterdam, North Holland, Netherlands")
	expect.Equal(t, "time zone", ip.distinct("Time zone"), []string{"Europe/Amsterdam"})

	webrtc := p.Sections["webrtc"]
	expect.Equal(t, "WebRTC's public addresses", webrtc.distinct("Public"), both)
	expect.Equal(t, "WebRTC's local addresses", webrtc.fact("Local"), "None")
	expect.Contains(t, "WebRTC's hidden addresses", webrtc.fact("Made-up names"), ".local name")
	expect.Contains(t, "STUN sources", webrtc.fact("They heard from"), both...)

	showsResolver(t, p, simnet.ProviderResolverAddress)
	dns := p.Sections["dns"]
	expect.Equal(t, "names seen", dns.fact("Names seen"), "12 of 12")
	expect.Equal(t, "method", dns.fact("Look-up method"), "fetch")
	expect.Contains(t, "query types", dns.fact("Kinds of question"), "A × ", "AAAA × ")
	expect.Equal(t, "resolver's country", dns.distinct("Country"), []string{"Netherlands"})

	quic := p.Sections["quic"]
	expect.Equal(t, "QUIC sources", quic.distinct("From"), both)
	checkFingerprints(t, browser, p)

	tcp := p.Sections["tcp"]
	expect.Contains(t, "IPv4 SYN", tcp.fact("IPv4 canonical string"), "|MSS=1460|", "|DF=1|OPTS=MSS,SACK,TS,NOP,WS")
	expect.Contains(t, "IPv6 SYN", tcp.fact("IPv6 canonical string"), "|MSS=1440|", "|DF=0|OPTS=MSS,SACK,TS,NOP,WS")
	expect.Equal(t, "TTL", tcp.fact("TTL"), "62: probably 64 at the start, 2 hops away")
}

// checkFingerprints asserts what has held for many releases of each browser, so that
// an update does not fail it. Exact values are checked against tshark and the captures.
func checkFingerprints(t *testing.T, browser string, p page) {
	t.Helper()
	matches := func(what, value, pattern string) {
		t.Helper()
		if !regexp.MustCompile("^" + pattern + "$").MatchString(value) {
			t.Errorf("%s is %q, want %s", what, value, pattern)
		}
	}
	tls, http2, quic := p.Sections["tls"], p.Sections["http2"], p.Sections["quic"]
	matches("JA4", tls.fact("JA4"), `t13[di]\d{4}h2_[0-9a-f]{12}_[0-9a-f]{12}`)
	expect.Equal(t, "TLS version", tls.fact("Version"), "TLS 1.3")
	expect.Equal(t, "Akamai string", http2.fact("Akamai"), wiretest.TCPCaptures(t)[browser+"/ipv4"].H2.Expected.Akamai)
	expect.Equal(t, "pseudo-headers", http2.fact("Pseudo-headers"), pseudoHeaders[browser])
	expect.Equal(t, "SYN options", p.Sections["tcp"].fact("Options"), linuxOptions)
	matches("QUIC JA4", quic.fact("JA4"), `q13[di]03\d\dh3_55b375c5d22e_[0-9a-f]{12}`)
	matches("QUIC string", strings.Join(quic.distinct("QUIC canonical string"), ""), `VER=v1\|TP=1:30000,[0-9:,]+\|GREASE=NE`)
	matches("HTTP/3 string", quic.fact("HTTP/3 canonical string"), `SETTINGS=1:65536,.*51:1\|GREASE=[01].*`)
	expect.Contains(t, "0-RTT", quic.fact("0-RTT accepted"), "No")
}

// A second run meets connections that the first left open, and hosts that have moved to HTTP/3.
// Firefox sometimes stays on HTTP/2 for one of those, and WebTransport then measures that family.
func TestReportAgain(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		p := publicSite(t, simnet.Options{}).visit(t, launch{Browser: browser, Click: []string{"#test-again"}}).After[0]
		checkReport(t, browser, p)
		if browser == "chromium" {
			expect.Equal(t, "carrier", p.Sections["quic"].distinct("Measured by"), []string{"HTTP/3"})
		}
	})
}

func TestOtherPortsAndWebTransportFallback(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSiteAt(t, "https://"+simnet.Domain+":8443", simnet.Options{}, "--https", ":8443", "--stun", ":3479")
		p := s.visit(t, launch{Browser: browser, DistrustHTTP3: true})
		plain.check(t, "summary", p)
		expect.Equal(t, "QUIC sources", p.Sections["quic"].distinct("From"), []string{home4, home6})
		expect.Contains(t, "carrier", p.Sections["quic"].fact("Measured by"), "WebTransport")
	})
}

func TestSTUNThroughASecondNAT(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.Divert("udp dport 3478"))
		p := s.visit(t, launch{Browser: browser, Audit: browser == "chromium"})
		expect.Equal(t, "addresses", p.Addresses, []string{home4, home6})
		expect.Equal(t, "WebRTC's addresses", p.Sections["webrtc"].distinct("Public"), []string{detour4, detour6})
		expect.Equal(t, "tones", p.tones("summary", "webrtc", "ip", "quic"), []string{"warning", "warning", "consistent", "consistent"})
		expect.Contains(t, "summary", p.Sections["summary"].Text, "Possible leak", detour4+" (Example Mobile, AS64501)", detour6)
	})
}

func TestQUICBlockedInOneFamilyIsUnknown(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.Block("meta nfproto ipv4 udp dport 443"))
	summary{"unknown", "Incomplete", []string{"quic.address unknown"}}.check(t, "summary", s.visit(t, launch{Browser: "chromium"}))
}

func TestIPv4Only(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.Device.Sysctl("net/ipv6/conf/wifi/disable_ipv6", "1"))
		p := s.visit(t, launch{Browser: browser})
		expect.Equal(t, "addresses", p.Addresses, []string{home4})
		plain.check(t, "summary", p)
		expect.Contains(t, "page", p.Text, "No request got through")
		expect.Contains(t, "IPv6 score", p.Sections["ipv6"].Text, "3 out of 10")
	})
}

func TestUDPBlockedIsUnknown(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.Block("udp dport { 443, 3478 }"))
		p := s.visit(t, launch{Browser: browser})
		expect.Equal(t, "tones", p.tones("summary", "webrtc", "quic", "dns"), []string{"unknown", "unknown", "unknown", "consistent"})
		expect.Equal(t, "WebRTC's addresses", p.Sections["webrtc"].fact("Public"), "None")
	})
}

func TestSTUNBlockedInOneFamilyIsUnknown(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.Block("meta nfproto ipv6 udp dport 3478"))
		p := s.visit(t, launch{Browser: browser})
		expect.Equal(t, "findings", p.Sections["webrtc"].Findings, []string{"webrtc.address unknown", "webrtc.address consistent"})
		expect.Equal(t, "summary", p.Sections["summary"].Tone, "unknown")
	})
}

func TestRestrictedWebRTCIsAResult(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]launch{
		"chromium-policy":  {Browser: "chromium", Args: []string{"--webrtc-ip-handling-policy=disable_non_proxied_udp"}},
		"firefox-policy":   {Browser: "firefox", Prefs: map[string]any{"media.peerconnection.ice.proxy_only": true}},
		"firefox-disabled": {Browser: "firefox", Prefs: map[string]any{"media.peerconnection.enabled": false}},
	} {
		t.Run(name, func(t *testing.T) {
			expect.FullRun(t)
			t.Parallel()
			p := publicSite(t, simnet.Options{}).visit(t, l)
			plain.check(t, "without a VPN", p)
			expect.Equal(t, "findings", p.Sections["webrtc"].Findings, []string{"webrtc.restricted consistent"})
			expect.Contains(t, "summary", p.Sections["summary"].Text, "(WebRTC)Nothing shown", webRTCIsRestricted)
		})
	}
}
