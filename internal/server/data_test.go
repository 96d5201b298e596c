package server

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/rules"
)

func examplesArePublic(c *Config) {
	c.Classifier, _ = ipaddr.NewClassifier([]netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")})
}

// classify asks for an address's profile, with pairs of header names and values.
func (r *running) classify(target string, headers ...string) rules.Classification {
	request, err := http.NewRequest(http.MethodGet, "http://"+r.address("http")+"/api/v1/ip/"+target, nil)
	expect.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	expect.NoError(r.t, err)
	defer func() { _ = response.Body.Close() }()
	var profile api.Profile
	expect.NoError(r.t, json.NewDecoder(response.Body).Decode(&profile))
	return profile.Classification
}

func TestDataArrivesWithoutARestart(t *testing.T) {
	for name, download := range map[string]bool{"online": true, "offline": false} {
		t.Run(name, func(t *testing.T) {
			var fetched atomic.Bool
			mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fetched.Store(true)
				_, _ = io.WriteString(w, "198.51.100.7\n")
			}))
			t.Cleanup(mirror.Close)
			sources, err := source.Configure([]string{"all=off", "tor=" + mirror.URL})
			expect.NoError(t, err)
			r := start(t, localMode, examplesArePublic, func(c *Config) {
				c.Sources, c.Download, c.Log = sources, download, slog.New(slog.DiscardHandler)
			})
			expect.Equal(t, "at first", r.classify("198.51.100.8").VPN.Status, rules.Undetermined)
			expect.NoError(t, r.config.DataDir.Write("lists/vpn.txt", []byte("198.51.100.8\n"), 0o644))
			expect.Eventually(t, "the operator's list is in use", func() bool { return r.classify("198.51.100.8").Verdict == rules.VPNOrHosting })
			if download {
				expect.Eventually(t, "the download is in use", func() bool { return r.classify("198.51.100.7").Verdict == rules.TorExit })
			}
			expect.Equal(t, "fetched", fetched.Load(), download)
			expect.Equal(t, "without a resolver", r.classify("198.51.100.7").ReverseDNS.Status, evidence.ReverseNotTried)
		})
	}
}

// reverseZone answers for .7 with a name, for .8 with SERVFAIL, for .9 not at all, and else with NXDOMAIN.
func reverseZone(t *testing.T) (netip.AddrPort, *atomic.Int32) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	queries := new(atomic.Int32)
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		queries.Add(1)
		name, answer := query.Question[0].Name, new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		last, _, _ := strings.Cut(name, ".")
		switch last {
		case "7":
			answer.Rcode, answer.Answer = dns.RcodeSuccess, []dns.RR{
				&dns.PTR{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypePTR, Class: dns.ClassINET}, Ptr: "Cloudy-DSL.example."},
			}
		case "8":
			answer.Rcode = dns.RcodeServerFailure
		case "9":
			return
		}
		_ = w.WriteMsg(answer)
	})}
	go func() { _ = server.ActivateAndServe() }() // until the socket closes
	return netip.MustParseAddrPort(socket.LocalAddr().String()), queries
}

func TestReverseDNS(t *testing.T) {
	resolver, queries := reverseZone(t)
	r := start(t, localMode, examplesArePublic, func(c *Config) { c.Resolver = rdns.Via(resolver) })
	for _, request := range [][]string{
		{"198.51.100.7?reverse_dns=false"},
		{"10.0.0.7"},
		{"198.51.100.7", "Sec-Fetch-Site", "cross-site"},
		{"198.51.100.7", "Host", "rebound.example"},
	} {
		expect.Equal(t, strings.Join(request, " "), r.classify(request[0], request[1:]...).ReverseDNS.Status, evidence.ReverseNotTried)
	}
	expect.Equal(t, "queries", queries.Load(), 0)

	named := r.classify("198.51.100.7")
	expect.Equal(t, "name", named.ReverseDNS, evidence.ReverseDNS{Status: evidence.ReverseFound, Name: "cloudy-dsl.example"})
	expect.Equal(t, "verdict", named.Verdict, rules.HomeOrMobile)
	expect.Equal(t, "SERVFAIL", r.classify("198.51.100.8").ReverseDNS.Status, evidence.ReverseFailed)
	expect.Equal(t, "silence", r.classify("198.51.100.9").ReverseDNS.Status, evidence.ReverseFailed)
	expect.Equal(t, "NXDOMAIN", r.classify("198.51.100.10").ReverseDNS.Status, evidence.ReverseNone)
	host := 10
	expect.Eventually(t, "a walk through the network reaches the visitor's limit", func() bool {
		host++
		return r.classify(fmt.Sprint("198.51.100.", host)).ReverseDNS.Status == evidence.ReverseNotTried
	})
	for range 200 {
		expect.Equal(t, "a question that a crowd repeats", r.classify("198.51.100.7").ReverseDNS.Status, evidence.ReverseFound)
	}
}
