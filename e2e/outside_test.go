//go:build linux

package e2e

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/datagram"
	"dyetrace/internal/server/stunserver"
)

// whoami answers for the domain as the public services do: the asking resolver's
// address under "whoami", and the server's own under any other name.
func whoami(packet []byte, source netip.AddrPort, reply func([]byte)) {
	var request dns.Msg
	if request.Unpack(packet) != nil {
		return
	}
	response, q := new(dns.Msg).SetReply(&request), request.Question[0]
	response.Authoritative = true
	values := map[uint16]netip.Addr{dns.TypeA: simnet.ServerAddress.V4, dns.TypeAAAA: simnet.ServerAddress.V6}
	if strings.HasPrefix(strings.ToLower(q.Name), "whoami.") {
		values = map[uint16]netip.Addr{dns.TypeA: source.Addr(), dns.TypeTXT: source.Addr()}
	}
	if value, ok := values[q.Qtype]; ok && (q.Qtype != dns.TypeA || value.Is4()) {
		record, _ := dns.NewRR(fmt.Sprintf("%s 0 IN %s %s", q.Name, dns.Type(q.Qtype), value))
		response.Answer = []dns.RR{record}
	}
	encoded, _ := response.Pack()
	reply(encoded)
}

// standIns are flags. Only the TXT record can name a resolver that asks over IPv6.
var standIns = []string{
	"--treat-as-public", strings.Join(simnet.PublicRanges(), ","),
	"--public-stun", "stun." + simnet.Domain, "--whoami", "whoami." + simnet.Domain, "--whoami", "whoami." + simnet.Domain + "/TXT",
}

// standIn answers on a UDP port of the server's machine, in the place of somebody else's service.
func (s *site) standIn(t *testing.T, port uint16, handle datagram.Handler) {
	t.Helper()
	for _, address := range simnet.ServerAddress.All() {
		var socket *net.UDPConn
		expect.NoError(t, s.Server.Do(func() (err error) {
			socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, port)))
			return err
		}))
		t.Cleanup(func() { _ = socket.Close() })
		go func() { _ = datagram.Serve(socket, handle, slog.Default()) }()
	}
}

// laptop runs local mode on the device, with stand-ins for the public services. It
// also returns the number of datagrams that those have had.
func laptop(t *testing.T) (*site, *atomic.Int32) {
	t.Helper()
	s := &site{Network: network(t, simnet.Options{}), url: "http://localhost:8080"}
	asked := new(atomic.Int32)
	for port, handle := range map[uint16]datagram.Handler{53: whoami, 3478: new(stunserver.Server).Handle} {
		s.standIn(t, port, func(packet []byte, source netip.AddrPort, reply func([]byte)) {
			asked.Add(1)
			handle(packet, source, reply)
		})
	}
	writeIPData(t, s.Device.Dir)
	serve(t, s.Device, s.url, standIns...)
	return s, asked
}

func TestRealConnection(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s, asked := laptop(t)
		before := s.visit(t, launch{Browser: browser})
		expect.Contains(t, "the offer", before.Sections["summary"].Text, "stun."+simnet.Domain+":3478", "whoami."+simnet.Domain)
		expect.Equal(t, "datagrams before the button is pressed", asked.Load(), 0)

		visit := s.visit(t, launch{Browser: browser, Click: []string{"#test-outside", "#remember"}, Audit: browser == "chromium"})
		p := visit.After[0]
		expect.Equal(t, "addresses", p.Addresses, []string{home4, home6})
		expect.Contains(t, "location", p.Sections["ip"].fact("IPv4"), "Amsterdam", "AS64500")
		expect.Contains(t, "VPN verdict", p.Sections["vpn"].Text, "home or mobile")
		expect.Equal(t, "WebRTC", p.Sections["webrtc"].distinct("Public"), []string{home4, home6})
		showsResolver(t, p, simnet.ProviderResolverAddress)
		expect.Equal(t, "tones", p.tones("summary", "ip", "webrtc", "dns"), []string{"informational", "consistent", "consistent", "consistent"})

		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{IPv4Only: true}))
		p = s.visit(t, launch{Browser: browser, Preload: remembering(visit.After[1].Stored), Click: []string{"#test-outside"}}).After[0]
		expect.Equal(t, "addresses", p.Addresses, []string{vpn4, home6})
		// On a loopback page, Firefox offers no IPv6 candidate from another interface than IPv4's.
		webRTC := byBrowser(browser, "webrtc.baseline leak", "webrtc.address unknown")
		leaked("http.baseline leak", webRTC).check(t, "with IPv6 outside a tunnel", p)
	})
}

func TestRealConnectionWithoutUDP(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s, _ := laptop(t)
	expect.NoError(t, s.Block("udp dport 3478"))
	summary := s.visit(t, launch{Browser: "chromium", Click: []string{"#test-outside"}}).After[0].Sections["summary"]
	expect.Equal(t, "tone", summary.Tone, "unknown")
	expect.Contains(t, "summary", summary.Text, "could not be learnt")
}
