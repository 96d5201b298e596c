package guard

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/netsim/dnstest"
)

// Nothing is dialled here. The end-to-end tests watch the packets.
func TestOrdinaryAddressesPass(t *testing.T) {
	classifier, err := ipaddr.NewClassifier(
		[]netip.Prefix{netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("2001:db8::/32"), netip.MustParsePrefix("2002::/16")})
	expect.NoError(t, err)
	d := New(classifier, nil, []netip.Addr{netip.MustParseAddr("198.51.100.1")})
	for address, passes := range map[string]bool{
		"198.51.100.2": true, "::ffff:198.51.100.2": true, "2001:db8::10": true, "2001:db8::1:2:a00:1": true, "2002:c633:6402::1": true,
		"198.51.100.1": false, "2002:c633:6401::1": false, "2002:a00:1::1": false, "2001:db8::200:5efe:a00:1": false, "2001:db8:64::a00:1": false,
	} {
		expect.Equal(t, address, d.Check(netip.MustParseAddr(address)) == nil, passes)
	}
}

func TestConcurrencyIsBounded(t *testing.T) {
	d := New(ipaddr.Classifier{}, nil, nil)
	var release func()
	for range MaxInFlight {
		release, _ = d.acquire()
	}
	_, _, err := d.LookUp(t.Context(), "name.example")
	expect.Equal(t, "when full", err, ErrBusy)
	release()
	_, err = d.acquire()
	expect.NoError(t, err)
}

func TestAFailedLookUpIsNamedBesideOneThatWorks(t *testing.T) {
	records := "half.example. AAAA 2001:db8::7\nonly6.example. AAAA 2001:db8::8\n"
	resolver := dnstest.Serve(t, records, dnstest.Options{Change: func(response *dns.Msg) {
		if response.Question[0].Name == "half.example." && response.Question[0].Qtype == dns.TypeA {
			response.Rcode = dns.RcodeServerFailure
		}
	}})
	d := New(ipaddr.Classifier{}, rdns.Via(resolver.Address), nil)
	for name, want := range map[string]string{"half.example": "[2001:db8::7] [A]", "only6.example": "[2001:db8::8] []"} {
		addresses, failedTypes, err := d.LookUp(t.Context(), name)
		expect.NoError(t, err)
		expect.Equal(t, name, fmt.Sprint(addresses, failedTypes), want)
	}
}
