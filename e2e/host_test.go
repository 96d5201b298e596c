//go:build linux

package e2e

import (
	"crypto/tls"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/client/check"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

func TestOneCommandHostsASiteOnAnAddress(t *testing.T) {
	t.Parallel()
	s := siteOnAnAddress(t)
	expect.Contains(t, "the start", s.server.Output(), "public mode for "+server4, server6, "it takes a delegated --domain")
	expect.Lacks(t, "the start", s.server.Output(), "only to port 80", "browsers cannot test")
	for _, label := range []string{"ipv4", "ipv6"} {
		file := filepath.Join(s.Server.Dir, "tls", label+".acme.pem")
		pair, err := tls.LoadX509KeyPair(file, file)
		expect.NoError(t, err)
		expect.Equal(t, "the life of "+label, pair.Leaf.NotAfter.Sub(pair.Leaf.NotBefore).Round(time.Hour), sixDays)
	}
	expect.Equal(t, "curl", s.run(t, "", "curl", "-sS", server4), home4+"\n")
	headers := s.run(t, "", "curl", "-sSi", "--cacert", s.authority, "-H", "Origin: https://other.example", s.url+"/ip")
	expect.Contains(t, "the headers", strings.ToLower(headers), "access-control-allow-origin: *")
	expect.Lacks(t, "the headers", strings.ToLower(headers), "strict-transport-security")
	checkHostedReport(t, "chromium", s.visit(t, launch{Browser: "chromium"}))

	expect.Equal(t, "exit code", s.server.Stop(), 0)
	s.start(t, 0)
	expect.Equal(t, "the origins after a restart", s.webOrigins(t), []string{originOf(server4), originOf(server6)})
	expect.Equal(t, "orders", s.ca.orders(), 2)
}

func TestHostedSiteOnEachKindOfHost(t *testing.T) {
	expect.FullRun(t)
	for name, c := range map[string]struct {
		host         string
		lacksIPv6    bool
		certificates int
	}{
		"an IPv4 address":    {host: server4, certificates: 2},
		"an IPv6 address":    {host: server6, certificates: 2},
		"a name with both":   {host: ordinaryName, certificates: 3},
		"a name with only A": {host: ordinaryName, lacksIPv6: true, certificates: 2},
	} {
		t.Run(name, func(t *testing.T) {
			inEachBrowser(t, func(t *testing.T, browser string) {
				s := newHostedSite(t, letsEncryptProfiles, c.host)
				s.nameLacksIPv6.Store(c.lacksIPv6)
				s.start(t, c.certificates)
				p := s.visit(t, launch{Browser: browser, Click: []string{"#test-again"}})
				checkHostedReport(t, browser, p)
				checkHostedReport(t, browser, p.After[0])
				s.check(t, whoamiFlags...).expect(t, 0, plain.headline)
				s.diagnose(t, s.Server, s.settings, 0)
			})
		})
	}
}

func TestHostedSiteTellsASoundTunnelFromALeak(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	untested := "dns.untested unknown"
	for name, c := range map[string]struct {
		build func(*site) error
		page  summary
		word  string
		// These are for check, which has the whoami names.
		code int
		says string
	}{
		"a sound tunnel": {tunnel(simnet.VPNOptions{}), noLeakBesideDNS, "Address hidden", 0, "No leak found"},
		"IPv6 outside": {
			tunnel(simnet.VPNOptions{IPv4Only: true}), leaked(untested, "http.baseline leak", "quic.baseline leak", "webrtc.baseline leak"),
			"Exposed", 1, home6,
		},
		"STUN outside": {tunnel(simnet.VPNOptions{}, split("udp dport 3478")), leaked(untested, "webrtc.baseline leak"), "Exposed", 1, home4},
		"QUIC outside": {tunnel(simnet.VPNOptions{}, split("udp dport 443")), leaked(untested, "quic.baseline leak"), "Exposed", 1, home4},
		// The page cannot see this leak, and so must not say more than it does of the sound tunnel.
		"DNS outside": {
			tunnel(simnet.VPNOptions{}, resolver(simnet.ProviderResolverAddress), split("udp dport 53")), noLeakBesideDNS,
			"Address hidden", 1, `"rule":"dns.baseline","status":"leak"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := siteOnAnAddress(t)
			baseline := filepath.Join(s.Device.Dir, "home.json")
			s.check(t, append([]string{"--save-baseline", baseline}, whoamiFlags...)...).expect(t, 0, home4)
			expect.NoError(t, c.build(s.site))
			p := s.visit(t, launch{Browser: "chromium", Preload: remembering(homeBaseline), Click: []string{"#save-png"}, Audit: c.code == 0})
			c.page.check(t, "the page", p)
			expect.Contains(t, "the answer", p.Sections["summary"].Text, "Am I hidden?"+c.word, "(DNS)Not tested")
			s.check(t, append([]string{"--baseline", baseline}, whoamiFlags...)...).expect(t, c.code, c.says)
		})
	}
}

// Only WebTransport can show that the device itself refuses IPv6, and it takes the address's certificate by its hash.
func TestHostedSiteWithAVisitorWhoLacksIPv6AndHTTP3(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := siteOnAnAddress(t)
	expect.NoError(t, s.Device.Sysctl("net/ipv6/conf/wifi/disable_ipv6", "1"))
	p := s.visit(t, launch{Browser: "chromium", DistrustHTTP3: true})
	expect.Equal(t, "addresses", p.Addresses, []string{home4})
	summary{plain.tone, plain.headline, noLeakBesideDNS.alarms}.check(t, "summary", p)
	expect.Contains(t, "carrier", p.Sections["quic"].fact("Measured by"), "WebTransport")
	s.check(t, whoamiFlags...).expect(t, 0, "This machine sends nothing over IPv6")
}

func TestHostedSiteBehindAProxy(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	names := []string{ordinaryName, nameWithIPv4, nameWithIPv6}
	behind := []string{"--trusted-proxy", "127.0.0.1", "--http", "127.0.0.1:8080"}
	seesBothVersions := func(t *testing.T, s *hostedSite) {
		expect.Equal(t, "the origins", s.webOrigins(t), []string{originOf(nameWithIPv4), originOf(nameWithIPv6)})
		expect.Equal(t, "addresses", s.visit(t, launch{Browser: "chromium"}).Addresses, []string{home4, home6})
		s.check(t, whoamiFlags...).expect(t, 0, plain.headline)
		s.diagnose(t, s.Server, s.settings, 0)
	}
	t.Run("that passes TLS through", func(t *testing.T) {
		t.Parallel()
		s := newHostedSite(t, letsEncryptProfiles, names...)
		s.settings = slices.Concat(s.settings, behind, []string{"--https", "127.0.0.1:8443"})
		s.startFront(t, "nginx", s.snippet(t, "nginx, passing through"))
		seesBothVersions(t, s.start(t, len(names)))
	})
	t.Run("that has a certificate of its own", func(t *testing.T) {
		t.Parallel()
		s := newHostedSite(t, letsEncryptProfiles, names...)
		s.settings = slices.Concat([]string{"--host", strings.Join(names, ","), "--https", "off", "--quic", "off"}, intranet, behind)
		files := s.certify(t, names...)
		ordered := filepath.Join(s.Server.Dir, "tls", simnet.Domain+".acme.pem")
		config := strings.Replace(s.snippet(t, "nginx, ending TLS"), ordered, files.Certificate, 1)
		s.startFront(t, "nginx", strings.Replace(config, ordered, files.Key, 1))
		seesBothVersions(t, s.start(t, 0))
	})
}

func TestCheckTestsDNSWithoutAZone(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := siteOnAnAddress(t)
	unanswered := []string{"--whoami", "whoami.nowhere.example"}
	s.check(t, unanswered...).expect(t, 3, "No whoami name was answered")
	s.check(t, "--whoami", "off").expect(t, 0, "Not tested: dns.")
	s.check(t, "--whoami", "off", "--only", "dns").expect(t, 3, "could not run")
	printed, _ := s.Device.Command(t.Context(), binary(), s.checkArgs(whoamiFlags...)...).CombinedOutput()
	t.Log("\n", string(printed))
	expect.Contains(t, "the output", string(printed), "The server has no DNS test. Asking whoami."+simnet.Domain)

	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	named := s.check(t, append([]string{"--expect-resolver", "AS64503"}, whoamiFlags...)...)
	named.expect(t, 0, agreed.headline)
	expect.Contains(t, "the resolver", check.Describe(named.Resolvers[0].Endpoint), "Example VPN")
	s.check(t, unanswered...).expect(t, 0, "sends its look-ups into its tunnel")

	// The tunnel hides this resolver's use from the machine's own view, and only the whoami names show whose it is.
	expect.NoError(t, resolver(simnet.ProviderResolverAddress)(s.site))
	s.check(t, whoamiFlags...).expect(t, 3, "a home or mobile provider")
	expect.NoError(t, s.SplitTunnel("udp dport 53"))
	s.check(t, "--whoami", "off").expect(t, 1, `"rule":"machine.dns"`)
}

func TestCheckJudgesTheResolversInTheMachinesSettings(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := siteOnAnAddress(t)
	baseline := filepath.Join(s.Device.Dir, "home.json")
	s.check(t, append([]string{"--save-baseline", baseline}, whoamiFlags...)...).expect(t, 0, home4)
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	unasked := []string{"--whoami", "off", "--baseline", baseline}
	s.check(t, unasked...).expect(t, 0, "No leak found")
	expect.NoError(t, resolver(simnet.PublicResolverAddress)(s.site))
	s.check(t, unasked...).expect(t, 0, "DNS is resolved by")

	expect.NoError(t, resolver(simnet.ProviderResolverAddress)(s.site))
	s.check(t, unasked...).expect(t, 1, "Your own provider answers your DNS")
	s.check(t, "--whoami", "whoami.nowhere.example", "--baseline", baseline).expect(t, 1, "Your own provider answers your DNS")
	s.check(t, "--whoami", "off").expect(t, 3, "a home or mobile provider")
}

func TestCheckAuditsTheMachineDuringAWatch(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := siteOnAnAddress(t)
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	watch, err := s.Device.Start(agreed.headline, binary(), s.checkArgs(append([]string{"--watch"}, whoamiFlags...)...)...)
	expect.NoError(t, err)
	// The first resolver answers every query, so nothing shows the second from outside.
	fallback := simnet.ProviderResolverAddress.V4.String()
	expect.NoError(t, s.SplitTunnel("ip daddr "+fallback))
	expect.NoError(t, s.Device.SetResolvConf("nameserver 10.64.0.1\nnameserver "+fallback+"\n"))
	expect.Eventually(t, "the watch finds the leak", func() bool { return strings.Contains(watch.Output(), "DNS goes to "+fallback) })
	expect.Equal(t, "exit code", watch.Stop(), 1)
}

func TestHostedSiteRenewsAndFollowsItsName(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	// This authority has no shortlived profile, as a private one may not.
	s := newHostedSite(t, map[string]time.Duration{"default": 30 * time.Second}, ordinaryName)
	s.nameLacksIPv6.Store(true)
	s.start(t, 2)
	expect.Equal(t, "the origins", s.webOrigins(t), []string{originOf(ordinaryName), originOf(server6)})
	s.nameLacksIPv6.Store(false)
	expect.Eventually(t, "the IPv4 address takes the place of the name", func() bool {
		time.Sleep(time.Second)
		return s.webOrigins(t)[0] == originOf(server4)
	})
	expect.Eventually(t, "the address's certificate is renewed", func() bool {
		return strings.Count(s.server.Output(), `"certificate obtained" names=`+server6) > 1
	})
	expect.Equal(t, "curl", s.run(t, "", "curl", "-sS", "--cacert", s.authority, originOf(server6)), home6+"\n")
}

func TestHostedSiteAnswersChallengesThroughASharedStore(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := newHostedSite(t, letsEncryptProfiles, server6)
	s.startStore(t)
	s.settings = append(s.settings, "--store", storeURL)
	s.start(t, 2).check(t, whoamiFlags...).expect(t, 0, plain.headline)
}

func TestDoctorOnAHostedSite(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := newHostedSite(t, letsEncryptProfiles, server4)
	expect.Contains(t, "before the start", s.diagnose(t, s.Server, s.settings, 1, "port fail", "port warning"), "Start 'dyetrace serve'")

	closePort80 := func(match string) {
		expect.NoError(t, s.Server.Firewall(`add table inet wall; delete table inet wall
			table inet wall { chain in { type filter hook input priority 0; iifname != lo `+match+` tcp dport 80 reject; }; }`))
	}
	closePort80("")
	s.server = s.startUntil(t, "open or forward TCP port 80", s.settings)
	expect.Contains(t, "without a certificate", s.diagnose(t, s.Server, s.settings, 1, "certificate fail", "certificate warning"),
		"There is no certificate for "+server4, "TCP port 80")
	s.server.Stop()

	// An address that the authority cannot reach is not offered, so that nobody's silence there is put down to their VPN.
	closePort80("meta nfproto ipv6")
	s.start(t, 1)
	expect.Contains(t, "without IPv6", s.diagnose(t, s.Server, s.settings, 3, "certificate warning"), "Browsers cannot test IPv6")
	s.check(t, whoamiFlags...).expect(t, 3, "This server cannot test IPv6")
	s.server.Stop()

	expect.NoError(t, s.Server.Firewall("delete table inet wall"))
	s.start(t, 1)
	printed, code := s.runDoctor(t, s.Server, s.settings...)
	t.Log("\n", printed)
	expect.Equal(t, "exit code", code, 0)
	expect.Contains(t, "the report", strings.Join(strings.Fields(printed), " "), "cannot test DNS", "ns.leak.example.com. A "+server4)
	s.diagnose(t, s.Device, append(s.settings, "--host", server6), 0)
	misnamed := s.diagnose(t, s.Server, append(s.settings, "--host", "nowhere.example"), 1, "look-up fail", "certificate fail")
	expect.Contains(t, "a name without an address", misnamed, "finds no address for nowhere.example")
}

// A certificate from files covers only the name, so a page can use no address. It must then give no pass, while check can.
func TestHostedSiteWithACertificateForItsNameAlone(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: originOf(ordinaryName)}
	writeIPData(t, s.Server.Dir)
	s.standIn(t, 53, whoami)
	lookUp := []string{"--resolver", simnet.PublicResolverAddress.V4.String()}
	server, settings := s.serveOnHost(t, ordinaryName, []string{ordinaryName}, lookUp...)
	expect.Contains(t, "the start", server.Output(), "browsers cannot test IPv4 by itself", "browsers cannot test IPv6 by itself")
	diagnosis := s.diagnose(t, s.Server, settings, 3, "certificate warning")
	expect.Contains(t, "the doctor's fix", diagnosis, "have the certificate cover it", "--tls acme")
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	p := s.visit(t, launch{Browser: "chromium"})
	expect.Contains(t, "summary", p.Sections["summary"].Text, "Not fully tested", "cannot test IPv4 by itself", "Test IPv4 elsewhere")
	expect.Contains(t, "findings", strings.Join(alarms(p), ", "), "http.reach unknown")
	c := s.check(t, whoamiFlags...)
	c.expect(t, 0, agreed.headline)
	expect.Equal(t, "addresses and QUIC sources", []int{len(c.Addresses), len(c.Test(check.QUIC).Seen)}, []int{2, 2})

	v := s.startWatching(t)
	v.await("timeline", "HTTPS from "+vpn6)
	time.Sleep(4 * time.Second) // Twice the silence that counts as a cut.
	v.await("summary", "no drop of your VPN was seen")
	expect.NoError(t, s.SplitTunnel("tcp dport 443"))
	v.await("summary", "Exposed: your own address showed", home6)
}

func TestHostedSiteWithoutIPv6OwnsUpToIt(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := newHostedSite(t, letsEncryptProfiles, server4)
	s.settings = append(s.settings, "--public-ip", server4)
	s.start(t, 1)
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	answer := s.visit(t, launch{Browser: "chromium", Preload: remembering(homeBaseline)}).Sections["summary"].Text
	expect.Contains(t, "the answer", answer, "Not fully tested", "This site cannot test IPv6", "dyetrace audit")
	expect.Lacks(t, "the answer", answer, "another browser")

	v := s.startWatching(t)
	v.await("timeline", "HTTPS from "+vpn4)
	expect.NoError(t, s.Block(""))
	v.await("summary", notBack)
	v.unblock()
	v.await("summary", "this site cannot test IPv6", "dyetrace audit")
}

func TestHostedSiteOnAnIPv6AddressSaysWhatTestsDNS(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := newHostedSite(t, letsEncryptProfiles, server6).start(t, 2)
	tool := s.url + "/tools/dns-leak"
	expect.Contains(t, "the card", s.visit(t, launch{Browser: "chromium", URL: tool}).Sections["dns"].Text, `dyetrace check "[`+server6+`]"`)
	source := s.run(t, "", "curl", "-sS", "--cacert", s.authority, tool)
	expect.Contains(t, "the page", source, "This site has no name server")
	expect.Lacks(t, "the page", source, "our name server")
	s.url = server6
	s.check(t, whoamiFlags...).expect(t, 0, plain.headline)
}

func TestHostedSiteOnAnotherHTTPPortWarnsOfItsOrders(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := newHostedSite(t, letsEncryptProfiles, server4)
	server := s.startUntil(t, "--http is on port 8080", append(s.settings, "--http", ":8080"))
	expect.Contains(t, "the start", server.Output(), "the certificate authority comes only to port 80")
}

func TestWatchOnAHostedSite(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := siteOnAnAddress(t).site
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	v := s.startWatching(t)
	v.await("timeline", "HTTPS from "+vpn4, "HTTPS from "+vpn6, "WebRTC from "+vpn4, "This site cannot test DNS.")
	expect.NoError(t, s.Block(""))
	v.await("summary", notBack)
	v.unblock()
	v.await("summary", "Address hidden when the connection was cut; site look-ups were not tested")
	v.do(step{Audit: "hidden"})
	expect.NoError(t, s.SplitTunnel("meta nfproto ipv4 tcp dport 443"))
	v.await("summary", "Exposed: your own address showed", home4)
}

func TestTorrentTestOnAHostedSite(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := siteOnAnAddress(t).site
	baseline := filepath.Join(t.TempDir(), "home.json")
	s.check(t, "--only", "address", "--save-baseline", baseline).expect(t, 0, home4)
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	hidden := s.checkClient(t, qBittorrent, toTunnel, "--baseline", baseline)
	hidden.expect(t, 0, "Hidden.")
	expect.Equal(t, "paths", hidden.paths(), everyPath(simnet.VPNAddress, "http", "https", "udp"))
	s.checkClient(t, qBittorrent, toUplink, "--baseline", baseline).expect(t, 1, "Trackers see your own address")
}
