package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"dyetrace/internal/expect"
)

func TestTheRuleThatLetAPacketOutIsNamed(t *testing.T) {
	listing := savedRules(
		"-A OUTPUT -m mark --mark 0xca6c -j ACCEPT",
		"-A OUTPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT",
		"-A OUTPUT -p udp --dport 53 -j ACCEPT",
		"-A OUTPUT -m owner --uid-owner 1000 -j ACCEPT",
	)
	dns := NewPacket(UDP, netip.MustParseAddrPort("192.168.1.1:53"))
	other := NewPacket(UDP, netip.MustParseAddrPort("203.0.113.10:443"))
	ofUser := other
	ofUser.User = 1000
	for want, passage := range map[string]Passage{
		"--dport 53":  {Packet: dns},
		"--uid-owner": {Packet: ofUser},
		"--mark":      {Packet: other, Special: true},
		"--ctstate":   {Packet: other, Established: true},
	} {
		expect.Contains(t, "rules", fmt.Sprint(listing.Explain(passage)), want)
	}
	expect.Equal(t, "without any rule", Listing{Nftables: "{}"}.Explain(Passage{Packet: dns}), nil)
}

func TestSendersAreFound(t *testing.T) {
	found, err := savedRules(
		"-A OUTPUT -m owner ! --uid-owner 1000-1005 --gid-owner 77 -j ACCEPT",
		"-A OUTPUT -m cgroup --path system.slice/a.service -m mark --mark 0x1/0xff -j MARK --set-xmark 0x2/0xffffffff",
		`-A OUTPUT -m cgroup --cgroup 5087041 -m comment --comment "--mark 9" -j ACCEPT`,
	).Senders()
	expect.NoError(t, err)
	expect.Equal(t, "iptables", found, Senders{
		Users: []uint32{1000, 1005}, Groups: []uint32{77}, Marks: []uint32{1}, MarksSet: []uint32{2},
		Classes: []uint32{5087041}, Cgroups: []string{"system.slice/a.service"},
	})
	listing, err := List(recorded(t, "one-user-only"))
	expect.NoError(t, err)
	found, err = listing.Senders()
	expect.NoError(t, err)
	expect.Equal(t, "nftables", sortedSetOf(found.Users), "[1000]")
}

func sortedSetOf(numbers []uint32) string {
	return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(numbers))))
}

func TestAListOfOtherServersIsNoOpening(t *testing.T) {
	machine := laptop
	machine.MayChangeServer = true
	for rule, want := range map[string][]string{
		"-d 192.0.2.50 -p udp --dport 51820": nil,
		"-d 192.0.2.50 -p udp --dport 51821": {"UDP to 192.0.2.50 port 51821"},
		"-p udp --dport 51820":               {"UDP to 203.0.113.10 port 51820"},
	} {
		plan, err := NewPlan(savedRules("-A OUTPUT "+rule+" -j ACCEPT"), machine, 10)
		expect.NoError(t, err)
		expect.Equal(t, rule, describe(plan), want)
		expect.Equal(t, rule+" is for other servers", plan.HasOtherServers, want == nil)
	}
}
