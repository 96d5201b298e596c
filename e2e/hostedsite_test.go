//go:build linux

package e2e

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/api"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// This file builds sites that run on --host. Another program answers for simnet.Domain, as an ordinary DNS provider would.

const (
	ordinaryName = "www." + simnet.Domain
	nameWithIPv4 = "v4." + simnet.Domain
	nameWithIPv6 = "v6." + simnet.Domain
	// sixDays is how long a certificate lasts under Let's Encrypt's shortlived profile.
	sixDays = 160 * time.Hour
)

var (
	intranet    = []string{"--treat-as-public", strings.Join(simnet.PublicRanges(), ",")}
	whoamiFlags = []string{"--whoami", "whoami." + simnet.Domain, "--whoami", "whoami." + simnet.Domain + "/TXT"}
	// Pebble picks any of these for an order that names none, so an address's six days show that its order named one.
	letsEncryptProfiles = map[string]time.Duration{
		"shortlived": sixDays, "a": ninetyDays, "b": ninetyDays, "c": ninetyDays, "d": ninetyDays, "e": ninetyDays, "f": ninetyDays,
	}
	noLeakBesideDNS = summary{"informational", "No sign of a leak in web requests, WebRTC or QUIC", []string{"dns.untested unknown"}}
)

// hostedSite is a site without a zone, whose certificates come from Pebble.
type hostedSite struct {
	*site
	ca       pebble
	settings []string
	server   *sandbox.Process
	// nameLacksIPv6 takes the AAAA record from every name.
	nameLacksIPv6 atomic.Bool
}

func newHostedSite(t *testing.T, profiles map[string]time.Duration, hosts ...string) *hostedSite {
	t.Helper()
	s := &hostedSite{site: &site{Network: network(t, simnet.Options{}), url: originOf(hosts[0])}}
	writeIPData(t, s.Server.Dir)
	s.standIn(t, 53, s.answerDNS)
	expect.NoError(t, s.Server.SetResolvConf("nameserver "+simnet.PublicResolverAddress.V4.String()+"\n"))
	s.ca = s.startPebbleWith(t, profiles)
	s.settings = slices.Concat([]string{"--host", strings.Join(hosts, ",")}, intranet, s.ca.settings)
	return s
}

func originOf(host string) string {
	if strings.Contains(host, ":") {
		return "https://[" + host + "]"
	}
	return "https://" + host
}

func (s *hostedSite) answerDNS(packet []byte, source netip.AddrPort, reply func([]byte)) {
	var request dns.Msg
	if request.Unpack(packet) != nil || !s.lacksRecord(request.Question[0]) {
		whoami(packet, source, reply)
		return
	}
	empty := new(dns.Msg).SetReply(&request)
	empty.Authoritative = true
	encoded, _ := empty.Pack()
	reply(encoded)
}

func (s *hostedSite) lacksRecord(question dns.Question) bool {
	name := strings.TrimSuffix(strings.ToLower(question.Name), ".")
	if question.Qtype == dns.TypeAAAA {
		return name == nameWithIPv4 || s.nameLacksIPv6.Load()
	}
	return name == nameWithIPv6
}

// start runs the server until it has so many certificates.
func (s *hostedSite) start(t *testing.T, certificates int) *hostedSite {
	t.Helper()
	s.server = s.startUntil(t, "\n"+s.url+"\n", s.settings)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.server.Output())
		}
	})
	s.awaitCertificates(t, certificates)
	return s
}

func (s *hostedSite) awaitCertificates(t *testing.T, count int) {
	t.Helper()
	expect.Eventually(t, "the certificates are there", func() bool {
		return strings.Count(s.server.Output(), "certificate obtained") >= count
	})
}

func siteOnAnAddress(t *testing.T) *hostedSite {
	t.Helper()
	return newHostedSite(t, letsEncryptProfiles, server4).start(t, 2)
}

func (s *site) plan(t *testing.T) (plan api.Plan) {
	t.Helper()
	expect.NoError(t, json.Unmarshal([]byte(s.run(t, "", "curl", "-fsS", "--cacert", s.authority, "-XPOST", s.url+"/api/v1/visits")), &plan))
	return plan
}

// webOrigins returns where a visit's plan sends the address test.
func (s *site) webOrigins(t *testing.T) (origins []string) {
	t.Helper()
	for _, path := range s.plan(t).Paths {
		origin, _, _ := strings.Cut(path.HTTP, "/api/")
		origins = append(origins, origin)
	}
	return origins
}

// checkHostedReport holds a report from home to all that a site with a zone shows, apart from DNS.
func checkHostedReport(t *testing.T, browser string, p page) {
	t.Helper()
	both := []string{home4, home6}
	expect.Equal(t, "addresses", p.Addresses, both)
	expect.Equal(t, "tones", p.tones("ip", "webrtc", "quic", "dns"), []string{"consistent", "consistent", "consistent", "unavailable"})
	expect.Contains(t, "summary", p.Sections["summary"].Text, plain.headline, "(DNS)Not tested", "This site cannot test DNS.")
	expect.Equal(t, "WebRTC's addresses", p.Sections["webrtc"].distinct("Public"), both)
	expect.Equal(t, "QUIC sources", p.Sections["quic"].distinct("From"), both)
	expect.Contains(t, "IPv4 SYN", p.Sections["tcp"].fact("IPv4 canonical string"), "|MSS=1460|")
	expect.Contains(t, "IPv6 SYN", p.Sections["tcp"].fact("IPv6 canonical string"), "|MSS=1440|")
	checkFingerprints(t, browser, p)
}

func (s *site) startWatching(t *testing.T) watchVisitor {
	t.Helper()
	v := watchVisitor{site: s, t: t, do: s.converse(t, launch{Browser: "chromium", URL: s.url + "/watch", Preload: remembering(homeBaseline)})}
	v.do(step{Click: "#toggle"})
	return v
}

// serveOnHost starts a site without a zone, with a certificate from files.
func (s *site) serveOnHost(t *testing.T, host string, certified []string, args ...string) (_ *sandbox.Process, settings []string) {
	t.Helper()
	files := s.certify(t, certified...)
	own := []string{"--host", host, "--tls-cert", files.Certificate, "--tls-key", files.Key}
	settings = slices.Concat(own, intranet, args)
	return serve(t, s.Server, s.url, settings...), settings
}
