package dnsserver

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/server/visit"
)

var resolver = netip.MustParseAddrPort("198.51.100.53:5353")

type fixture struct {
	*Server
	visit.Ticket
	tb    testing.TB
	store *visit.Store
}

func newFixture(tb testing.TB, http3Port uint16) *fixture {
	store := visit.NewStore(visit.DefaultBudget)
	addresses := []netip.Addr{netip.MustParseAddr("203.0.113.10"), netip.MustParseAddr("2001:db8::10")}
	return &fixture{New(Zone{"leak.example", addresses, http3Port, "ca.example"}, store, true, slog.Default()), store.Create(), tb, store}
}

func (f *fixture) probe(suffix string) string { return f.DNSToken + suffix + ".dns.leak.example." }

func (f *fixture) resolvers() []evidence.Resolver {
	got, _ := f.store.Get(f.ID)
	return got.Resolvers
}

func question(name string, kind uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, kind) }

// send returns a channel for the reply.
func (f *fixture) send(from netip.AddrPort, request *dns.Msg) chan *dns.Msg {
	packet, err := request.Pack()
	expect.NoError(f.tb, err)
	replies := make(chan *dns.Msg, 1)
	f.Handle(packet, from, func(reply []byte) {
		response := new(dns.Msg)
		expect.NoError(f.tb, response.Unpack(reply))
		if response.Truncated && len(reply) > len(packet) {
			f.tb.Errorf("a truncated reply of %d bytes to %d", len(reply), len(packet))
		}
		replies <- response
	})
	return replies
}

// brief gives a response's code, then its answers or the type of its authority.
func brief(response *dns.Msg) string {
	text := dns.RcodeToString[response.Rcode]
	for _, record := range response.Answer {
		text += " " + strings.TrimPrefix(record.String(), record.Header().String())
	}
	for _, record := range response.Ns {
		text += " with " + dns.TypeToString[record.Header().Rrtype]
	}
	return text
}

func TestZone(t *testing.T) {
	const noData, noName = "NOERROR with SOA", "NXDOMAIN with SOA"
	for query, want := range map[string]string{
		"443 leak.example. A":                         "NOERROR 203.0.113.10",
		"443 leak.example. AAAA":                      "NOERROR 2001:db8::10",
		"443 leak.example. NS":                        "NOERROR ns.leak.example.",
		"443 leak.example. CAA":                       `NOERROR 0 issue "ca.example"`,
		"443 _acme-challenge.leak.example. TXT":       noData,
		"443 _acme-challenge.dns.leak.example. A":     noData,
		"443 leak.example. HTTPS":                     noData,
		"443 ns.leak.example. A":                      "NOERROR 203.0.113.10",
		"443 ipv4.leak.example. A":                    "NOERROR 203.0.113.10",
		"443 ipv4.leak.example. AAAA":                 noData,
		"443 ipv6.leak.example. A":                    noData,
		"443 ipv4-17.dns.leak.example. A":             "NOERROR 203.0.113.10",
		"443 ipv4-17.dns.leak.example. AAAA":          noData,
		"443 ipv6-0.dns.leak.example. A":              noData,
		"443 ipv6-0.dns.leak.example. AAAA":           "NOERROR 2001:db8::10",
		"443 ipv4-slow.dns.leak.example. A":           noName,
		"443 webtransport6.leak.example. AAAA":        "NOERROR 2001:db8::10",
		"443 quic4.leak.example. HTTPS":               `NOERROR 1 quic4.leak.example. alpn="h3,h2"`,
		"0 quic4.leak.example. HTTPS":                 noData,
		"8443 quic4.leak.example. HTTPS":              noData,
		"8443 _https.quic6.leak.example. A":           noData,
		"8443 _8443._https.quic6.leak.example. HTTPS": `NOERROR 1 quic6.leak.example. alpn="h3,h2"`,
		"443 dns.leak.example. A":                     noData,
		"443 dns.leak.example. NS":                    noData,
		"443 other.leak.example. A":                   noName,
		"443 never-1.dns.leak.example. A":             noName,
		"443 notleak.example. A":                      "REFUSED",
		`443 a\.leak.example. A`:                      "REFUSED",
		"443 . NS":                                    "REFUSED",
		"443 leak.example. AXFR":                      "REFUSED",
	} {
		var port uint16
		var name, kind string
		_, err := fmt.Sscan(query, &port, &name, &kind)
		expect.NoError(t, err)
		response := <-newFixture(t, port).send(resolver, question(name, dns.StringToType[kind]))
		expect.Equal(t, query, brief(response), want)
		expect.Equal(t, query+": authoritative, recursive", []bool{response.Authoritative, response.RecursionAvailable},
			[]bool{want != "REFUSED", false})
	}
}

func TestNameServerComesWithItsAddresses(t *testing.T) {
	f := newFixture(t, 0)
	response := <-f.send(resolver, question("leak.example.", dns.TypeNS))
	expect.Equal(t, "glue", fmt.Sprint(response.Extra),
		"[ns.leak.example.\t300\tIN\tA\t203.0.113.10 ns.leak.example.\t300\tIN\tAAAA\t2001:db8::10]")
	for range Limit.Burst + 50 { // send checks that a limited reply is no larger than its query
		f.send(resolver, question("leak.example.", dns.TypeNS))
	}
}

func TestMixedCaseIsRecordedAndEchoed(t *testing.T) {
	f := newFixture(t, 0)
	name := strings.ToUpper(f.DNSToken) + "-3.dNs.LeAk.eXaMpLe."
	response := <-f.send(resolver, question(name, dns.TypeA))
	expect.Equal(t, "names", []string{response.Question[0].Name, response.Answer[0].Header().Name}, []string{name, name})
	expect.Equal(t, "probes", f.resolvers()[0].Probes, []string{"3"})
}

func TestTypesAreCountedOverUDPAndTCP(t *testing.T) {
	f := newFixture(t, 443)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- f.ServeTCP(listener) }()

	for kind, want := range map[uint16]string{
		dns.TypeAAAA:  "NOERROR 2001:db8::10",
		dns.TypeHTTPS: "NOERROR with SOA",
		dns.TypeTXT:   "NOERROR with SOA",
	} {
		overUDP := <-f.send(netip.MustParseAddrPort("127.0.0.1:53"), question(f.probe("-1"), kind))
		overTCP, _, err := (&dns.Client{Net: "tcp", Timeout: time.Minute}).Exchange(question(f.probe("-77"), kind), listener.Addr().String())
		expect.NoError(t, err)
		expect.Equal(t, dns.TypeToString[kind], []string{brief(overUDP), brief(overTCP)}, []string{want, want})
	}
	got := f.resolvers()[0]
	expect.Equal(t, "types", got.QueryTypes, map[string]int{"AAAA": 2, "HTTPS": 2, "TXT": 2})
	expect.Equal(t, "the rest", fmt.Sprint(got.Queries, got.ProbesSeen, got.Transports, got.EDNS), "6 2 [udp tcp] false")
	expect.NoError(t, listener.Close())
	expect.NoError(t, <-stopped)
}

func TestClientSubnet(t *testing.T) {
	f := newFixture(t, 0)
	for _, sent := range []string{"203.0.113.0/24", "2001:db8:7::/56", "0.0.0.0/0"} {
		prefix, request := netip.MustParsePrefix(sent), question(f.probe("-1"), dns.TypeA).SetEdns0(1232, false)
		option := &dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 2, SourceNetmask: uint8(prefix.Bits()), Address: prefix.Addr().AsSlice()}
		if prefix.Addr().Is4() {
			option.Family = 1
		}
		request.IsEdns0().Option = []dns.EDNS0{option}
		echoed := (<-f.send(resolver, request)).IsEdns0().Option[0].String()
		option.SourceScope = option.SourceNetmask
		expect.Equal(t, "echo", echoed, option.String())
	}
	var shown []string
	for _, subnet := range f.resolvers()[0].ClientSubnets {
		shown = append(shown, subnet.Prefix.String())
	}
	expect.Equal(t, "subnets", shown, []string{"203.0.113.0/24", "2001:db8:7::/56"})
}

func TestOnlyLiveTokensAreStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		for _, name := range []string{
			f.probe("x-1"),
			f.probe("-x"),
			f.probe("-"),
			f.ID + "-1.dns.leak.example.",
			f.DNSToken + "-1.leak.example.",
		} {
			expect.Equal(t, name, brief(<-f.send(resolver, question(name, dns.TypeA))), "NXDOMAIN with SOA")
		}
		expect.Equal(t, "resolvers", f.resolvers(), nil)
		time.Sleep(visit.Lifetime)
		expect.Equal(t, "expired", brief(<-f.send(resolver, question(f.probe("-1"), dns.TypeA))), "NXDOMAIN with SOA")
	})
}

func TestFailoverProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t, 0), time.Now()
		expect.Equal(t, "failing probe", brief(<-f.send(resolver, question(f.probe("-fail"), dns.TypeA))), "SERVFAIL")

		// A stub asks one resolver, hears nothing for a second, and asks another.
		slow := question(f.probe("-slow"), dns.TypeA)
		first := f.send(resolver, slow)
		time.Sleep(time.Second)
		second := f.send(netip.MustParseAddrPort("[2001:db8:9::53]:53"), slow)
		expect.Equal(t, "answers so far, resolvers shown", []int{len(first), len(f.resolvers())}, []int{0, 2})
		expect.Equal(t, "answers", []string{brief(<-first), brief(<-second), brief(<-f.send(resolver, slow))},
			[]string{"NOERROR 203.0.113.10", "NOERROR 203.0.113.10", "NOERROR 203.0.113.10"})
		expect.Equal(t, "held for", time.Since(began), slowDelay)
	})
}

func TestAFloodIsNotAmplifiedAndHidesNoProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		counts := map[bool]int{}
		for n := range 2000 {
			forged := netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 51, 100, byte(n)}), 53)
			if replies := f.send(forged, question("leak.example.", dns.TypeSOA)); len(replies) > 0 {
				counts[(<-replies).Truncated]++
			}
		}
		expect.Equal(t, "replies, by truncation", counts, map[bool]int{false: Limit.Burst, true: truncationLimit.Burst})
		expect.Equal(t, "replies to the probe", len(f.send(resolver, question(f.probe("-1"), dns.TypeA))), 1)
		expect.Equal(t, "recorded", f.resolvers()[0].Address, resolver.Addr())
	})
}

func TestOddRequests(t *testing.T) {
	f := newFixture(t, 0)
	with := func(change func(*dns.Msg)) *dns.Msg {
		request := question(f.probe("-1"), dns.TypeA)
		change(request)
		return request
	}
	for want, request := range map[int]*dns.Msg{
		dns.RcodeNotImplemented: with(func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }),
		dns.RcodeFormatError:    with(func(m *dns.Msg) { m.Question = nil }),
		dns.RcodeRefused:        with(func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }),
		dns.RcodeBadVers:        with(func(m *dns.Msg) { m.SetEdns0(1232, false).IsEdns0().SetVersion(1) }),
	} {
		expect.Equal(t, "code", (<-f.send(resolver, request)).Rcode, want)
	}
	expect.Equal(t, "replies to a response", len(f.send(resolver, with(func(m *dns.Msg) { m.Response = true }))), 0)
}

func FuzzHandle(f *testing.F) {
	fixture := newFixture(f, 443)
	fixture.limits = limits{}
	request := question("_443._https.a-1.dns.leak.example.", dns.TypeHTTPS).SetEdns0(4096, true)
	request.IsEdns0().Option = []dns.EDNS0{
		&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 24, Address: net.IPv4(203, 0, 113, 0)},
		&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0102030405060708"},
	}
	packet, err := request.Pack()
	expect.NoError(f, err)
	for cut := range len(packet) + 1 {
		f.Add(packet[:cut])
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		fixture.Handle(packet, resolver, func(reply []byte) {
			if err := new(dns.Msg).Unpack(reply); err != nil || len(reply) > len(packet)+300 {
				t.Fatalf("a reply of %d bytes to %d: %v", len(reply), len(packet), err)
			}
		})
	})
}

func TestANYIsNotEmptyWithoutIPv4(t *testing.T) {
	f := newFixture(t, 0)
	expect.Equal(t, "both families", brief(<-f.send(resolver, question("leak.example.", dns.TypeANY))), "NOERROR 203.0.113.10")
	f.zone.Addresses = f.zone.Addresses[1:]
	expect.Equal(t, "IPv6 alone", brief(<-f.send(resolver, question("leak.example.", dns.TypeANY))), "NOERROR 2001:db8::10")
}
