package dnsserver

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/server/limits/gate"
)

// outcomes counts the replies to some queries: full, truncated and none.
type outcomes struct{ Full, Truncated, Dropped int }

func (f *fixture) repeat(from netip.AddrPort, times int, request *dns.Msg) (got outcomes) {
	for range times {
		replies := f.send(from, request)
		switch {
		case len(replies) == 0:
			got.Dropped++
		case (<-replies).Truncated:
			got.Truncated++
		default:
			got.Full++
		}
	}
	return got
}

func siteName() *dns.Msg { return question("leak.example.", dns.TypeA) }

func TestACrowdLeavesItsResolversAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		for range 200 {
			f.Ticket = f.store.Create()
			expect.Equal(t, "a visit's queries", f.repeat(resolver, 85, question(f.probe("-1"), dns.TypeA)), outcomes{Full: 85})
		}
		expect.Equal(t, "the site's own name", f.repeat(resolver, Limit.Burst, siteName()), outcomes{Full: Limit.Burst})
	})
}

func TestATokenEarnsOnlySoMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		want := outcomes{Full: tokenLimit.Burst + Limit.Burst, Truncated: truncationLimit.Burst, Dropped: 1375}
		expect.Equal(t, "a flood under one token", f.repeat(resolver, 2000, question(f.probe("-1"), dns.TypeA)), want)

		other := netip.MustParseAddrPort("192.0.2.53:53")
		f.send(other, question(f.probe("-1"), dns.TypeA))
		expect.Equal(t, "a resolver that comes afterwards", f.resolvers()[1].Address, other.Addr())
	})
}

func TestAFloodCannotStopAResolverBeforeTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		got := f.repeat(resolver, 1000, question("dns.leak.example.", dns.TypeA))
		expect.Equal(t, "replies", got, outcomes{Full: Limit.Burst, Truncated: 1000 - Limit.Burst})
	})
}

func withCookie(request *dns.Msg, cookie string) *dns.Msg {
	request.SetEdns0(1232, false).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: cookie}}
	return request
}

func TestACookieProvesOnlyItsOwnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clientPart = "0102030405060708"
		f := newFixture(t, 0)
		cookie := (<-f.send(resolver, withCookie(siteName(), clientPart))).IsEdns0().Option[0].String()
		expect.Equal(t, "the cookie's start and bytes", fmt.Sprint(cookie[:24], " ", len(cookie)/2), clientPart+"01000000 24")
		full := func(from netip.AddrPort, cookie string) int {
			time.Sleep(time.Minute)
			return f.repeat(from, 1000, withCookie(siteName(), cookie)).Full
		}
		expect.Equal(t, "with it", full(resolver, cookie), 1000)
		expect.Equal(t, "with only the client's part", full(resolver, clientPart), Limit.Burst)
		expect.Equal(t, "from a neighbour", full(netip.MustParseAddrPort("198.51.100.54:53"), cookie), Limit.Burst)
		expect.Equal(t, "with a made-up signature", full(resolver, cookie[:32]+clientPart), Limit.Burst)
		time.Sleep(cookieLife)
		expect.Equal(t, "an hour later", full(resolver, cookie), Limit.Burst)
	})
}

// RFC 7873, section 5.2.2 gives the lengths.
func TestAMalformedCookieIsAnError(t *testing.T) {
	f := newFixture(t, 0)
	for size, isValid := range map[int]bool{0: false, 7: false, 8: true, 9: false, 15: false, 16: true, 40: true, 41: false} {
		response := <-f.send(resolver, withCookie(question(f.probe("-1"), dns.TypeA), strings.Repeat("ab", size)))
		expect.Equal(t, fmt.Sprint(size, " bytes are a format error"), response.Rcode == dns.RcodeFormatError, !isValid)
	}
	expect.Equal(t, "queries that were recorded", f.resolvers()[0].Queries, 8)
}

func TestTCPProvesAResolverAndStalledConnectionsMakeWay(t *testing.T) {
	f := newFixture(t, 0)
	f.Connections = gate.New(gate.Caps{All: 4})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer func() { _ = listener.Close() }()
	go func() { _ = f.ServeTCP(listener) }()
	for range 10 {
		stalled, err := net.Dial("tcp", listener.Addr().String())
		expect.NoError(t, err)
		defer func() { _ = stalled.Close() }()
	}
	_, _, err = (&dns.Client{Net: "tcp", Timeout: time.Minute}).Exchange(siteName(), listener.Addr().String())
	expect.NoError(t, err)
	expect.Equal(t, "over UDP afterwards", f.repeat(netip.MustParseAddrPort("127.0.0.1:53"), 2000, siteName()), outcomes{Full: 2000})
}
