package inspect

import (
	"fmt"
	"net/netip"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/rules"
)

func helloTo(ja4, serverName string) Flow {
	flow := Flow{Source: netip.MustParseAddrPort("192.0.2.1:50000"), Destination: netip.MustParseAddrPort("192.0.2.2:443")}
	flow.TLS.TLS = &evidence.TLS{JA4: ja4, ClientHello: evidence.ClientHello{SNI: serverName}}
	return flow
}

func TestTally(t *testing.T) {
	second := helloTo("rare", "a.example")
	second.Retry = true
	var tally Tally
	for _, flow := range []Flow{
		helloTo("rare", ""), second, {}, helloTo("usual", "a.example"), helloTo("usual", "b.example"), helloTo("usual", "b.example"),
	} {
		tally.Add(flow)
	}
	expect.Equal(t, "clients", tally.Clients(), []Client{
		{"usual", 3, rules.Client{}, []Count{{"b.example", 2}, {"a.example", 1}}, []Count{{"192.0.2.1", 3}}},
		{"rare", 1, rules.Client{}, []Count{{"192.0.2.2", 1}}, []Count{{"192.0.2.1", 1}}},
	})
	expect.Equal(t, "left out", tally.LeftOut, 0)
}

func TestAFullTallySaysWhatItLeavesOut(t *testing.T) {
	var tally Tally
	for i := range maxTallied {
		tally.Add(helloTo("scanner", fmt.Sprint(i, ".example")))
	}
	tally.Add(helloTo("late", "a.example"))
	clients := tally.Clients()
	expect.Equal(t, "clients, hellos and hosts", []int{len(clients), clients[0].Hellos, len(clients[0].Hosts)},
		[]int{1, maxTallied, maxTallied - 2})
	expect.Equal(t, "left out", tally.LeftOut, 3)
}
