package firewall

import (
	"net/netip"
	"testing"

	"dyetrace/internal/expect"
)

func TestAnOpeningForAnotherMachinesAddressIsUntried(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("192.168.1.100")}
	for _, c := range []struct {
		rules     string
		sources   []netip.Addr
		isUntried bool
	}{
		{"-A OUTPUT -s 192.168.8.20/32 -j ACCEPT", own, true},
		{"-A OUTPUT -s 192.168.8.20/32 -j OTHER\n-A OTHER -j ACCEPT", own, true},
		{"-A OUTPUT -s 192.168.1.0/24 -j ACCEPT", own, false},
		{"-A OUTPUT ! -s 192.168.8.20/32 -j ACCEPT", own, false},
		{"-A OUTPUT -s 192.168.8.0/24 -d 192.168.8.0/24 -j ACCEPT", own, false},
		{"-A OUTPUT -s 192.168.8.20/32 -j ACCEPT", nil, false},
	} {
		saved := Saved{Legacy: true, Text: "*filter\n:OUTPUT DROP [0:0]\n:OTHER - [0:0]\n" + c.rules + "\nCOMMIT\n"}
		listing := Listing{Nftables: `{"nftables": []}`, Iptables: []Saved{saved}}
		plan, err := NewPlan(listing, Machine{Uplinks: []string{"wifi"}, Sources: c.sources}, 100)
		expect.NoError(t, err)
		expect.Equal(t, c.rules, plan.Untried > 0, c.isUntried)
	}
}
