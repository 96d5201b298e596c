package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"dyetrace/internal/expect"
)

var laptop = Machine{
	Uplinks: []string{"wifi"},
	Targets: []netip.Addr{netip.MustParseAddr("203.0.113.10"), netip.MustParseAddr("2001:db8:5::10")},
	Tunnels: []Flow{{UDP, netip.MustParseAddrPort("198.18.7.7:51820")}},
}

// recorded answers as the real programs did. Each file in testdata begins with the commands that loaded its rules.
func recorded(tb testing.TB, name string) Runner {
	archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
	expect.NoError(tb, err)
	return func(program string, _ ...string) (string, error) {
		for _, file := range archive.Files {
			if file.Name == program {
				return string(file.Data), nil
			}
		}
		return "", exec.ErrNotFound
	}
}

func planFor(t *testing.T, name string, machine Machine) Plan {
	t.Helper()
	listing, err := List(recorded(t, name))
	expect.NoError(t, err)
	plan, err := NewPlan(listing, machine, 1000)
	expect.NoError(t, err)
	return plan
}

func describe(plan Plan) (probes []string) {
	for _, probe := range plan.Probes {
		probes = append(probes, probe.String())
	}
	slices.Sort(probes)
	return probes
}

// The expected probes were read off the rules, and not taken from the planner.
func TestEveryOpeningGetsAProbe(t *testing.T) {
	anything4 := []string{"UDP to 203.0.113.10", "TCP to 203.0.113.10", "ICMP type 8 to 203.0.113.10", "IP protocol 47 to 203.0.113.10"}
	anything6 := []string{
		"UDP to 2001:db8:5::10", "TCP to 2001:db8:5::10", "ICMP type 128 to 2001:db8:5::10", "IP protocol 47 to 2001:db8:5::10",
	}
	anything := slices.Concat(anything4, anything6)
	iptablesForms := []string{
		"TCP to 203.0.113.10 port 465", "TCP to 203.0.113.10 port 586", "TCP to 203.0.113.10 port 588",
		"UDP to 192.0.2.10 port 53", "UDP to 192.0.2.20 port 53", "UDP from port 51413 to 203.0.113.10", "UDP to 192.0.2.69 port 6969",
		"ICMP type 8 to 203.0.113.10", "IP protocol 47 to 2001:db8:9::9",
	}
	for name, want := range map[string][]string{
		"tunnel-port-anywhere": {
			"UDP to 203.0.113.10 port 1194", "UDP to 203.0.113.10 port 51820", "UDP to 2001:db8:5::10 port 1194", "UDP to 2001:db8:5::10 port 51820",
		},
		// Any packet might have the mark that these accept, so the usual ones are tried too.
		"holes-elsewhere": append([]string{
			"UDP to 192.0.2.53 port 53", "UDP from port 51413 to 203.0.113.10", "UDP from port 51413 to 2001:db8:5::10",
		}, anything...),
		"nft-marks": append([]string{"TCP to 192.0.2.80 port 8443"}, anything...),
		"nft-forms": {
			"UDP to 192.0.2.53 port 53", "UDP to 198.51.100.16 port 53", "UDP to 198.51.100.31 port 53", "TCP to 2001:db8:9::9 port 993",
			"TCP to 203.0.113.10 port 586", "TCP to 203.0.113.10 port 588", "IP protocol 50 to 203.0.113.10", "ICMP type 128 to 2001:db8:5::10",
			"UDP to 203.0.113.10 port 65001 with DSCP 46", "UDP to 203.0.113.10 port 65535 with DSCP 46",
		},
		"iptables-nft-forms":    iptablesForms,
		"iptables-legacy-forms": iptablesForms,
		"iptables-save":         anything6,
		"iptables-script":       nil,
		"postup":                anything,
		"own-uplink-name":       anything,
		"oif":                   anything,
		"root-may-leave":        anything,
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, "probes", describe(planFor(t, name, laptop)), slices.Sorted(slices.Values(want)))
		})
	}
}

func TestRulesAreHeldAgainstTheMachinesOwnNames(t *testing.T) {
	owner := laptop
	owner.Uplinks = []string{"eth0", "wlan0"}
	owner.Tunnels = []Flow{{UDP, netip.MustParseAddrPort("192.0.2.50:51820")}}
	expect.Equal(t, "with its own server", describe(planFor(t, "own-names", owner)), nil)
	expect.Equal(t, "with another server", describe(planFor(t, "own-names", laptop)), []string{"UDP to 192.0.2.50 port 51820"})

	listing := savedRules("-A OUTPUT ! -o eth+ -p tcp --dport 22 -j ACCEPT")
	for uplink, want := range map[string][]string{"eth0": nil, "wlan0": {"TCP to 203.0.113.10 port 22"}} {
		owner.Uplinks = []string{uplink}
		plan, err := NewPlan(listing, owner, 10)
		expect.NoError(t, err)
		expect.Equal(t, uplink, describe(plan), want)
	}
}

func TestTestsOfTheUserAreNamed(t *testing.T) {
	for _, name := range []string{"one-user-only", "root-may-leave"} {
		expect.Equal(t, name, planFor(t, name, laptop).Unknowns, []string{"meta skuid"})
	}
}

func TestAnOrdinaryUserWhomARuleNamesIsTried(t *testing.T) {
	expect.Contains(t, "held to the tunnel", fmt.Sprintf("%q", describe(planFor(t, "one-user-only", laptop))),
		`"UDP to 203.0.113.10"`, `"UDP to 203.0.113.10 as user 1000"`)
	const rule = "-A OUTPUT -p tcp -m owner --uid-owner %d -j ACCEPT"
	plan, err := NewPlan(savedRules(fmt.Sprintf(rule, 1001), fmt.Sprintf(rule, 105)), laptop, 10)
	expect.NoError(t, err)
	expect.Equal(t, "let out", describe(plan), []string{"TCP to 203.0.113.10 as user 1001"})
}

func TestARuleThatHidesWhatItAcceptsCountsAsUntried(t *testing.T) {
	plan := planFor(t, "nft-opaque", laptop)
	expect.Equal(t, "unknowns", plan.Unknowns, []string{unnamedChain, rawBytes})
	expect.Equal(t, "untried, in each family", plan.Untried, 4)
	expect.Contains(t, "the other rules", fmt.Sprint(describe(plan)), "TCP to 203.0.113.10 port 7005")
}

func TestAnOpeningThatNoProbeFitsCountsAsUntried(t *testing.T) {
	const dropInvalid = "-m conntrack --ctstate INVALID -j DROP; "
	for rules, want := range map[string]bool{
		"-m owner --uid-owner 998 -j ACCEPT":                                    true,
		"-p udp --dport 53 -m owner --uid-owner 65534 -j ACCEPT":                true,
		"-m owner --gid-owner 1000 -j ACCEPT":                                   true,
		"-p tcp -m conntrack --ctstate ESTABLISHED -j ACCEPT":                   true,
		"-p udp --dport 123 -m length --length 76 -j ACCEPT":                    true,
		dropInvalid + "-p sctp -j ACCEPT":                                       true,
		dropInvalid + "-p udp --dport 123 -j ACCEPT":                            false,
		"-d 192.0.2.50 -p udp -m state --state NEW,ESTABLISHED -j ACCEPT":       false,
		"-p sctp -j ACCEPT":                                                     false,
		"-m owner --uid-owner 1000 -j ACCEPT":                                   false,
		"-m conntrack --ctstate ESTABLISHED -j ACCEPT":                          false,
		"-m mark --mark 0xca6c -j ACCEPT":                                       false,
		"-d 198.18.7.7 -p udp --dport 51820 -m owner --uid-owner 998 -j ACCEPT": false,
		"-p udp --sport 68 --dport 67 -m owner --uid-owner 998 -j ACCEPT":       false,
		"-o vpn -p tcp -m conntrack --ctstate ESTABLISHED -j ACCEPT":            false,
	} {
		lines := strings.Split("-A OUTPUT "+strings.ReplaceAll(rules, "; ", "\n-A OUTPUT "), "\n")
		plan, err := NewPlan(savedRules(lines...), laptop, 10)
		expect.NoError(t, err)
		expect.Equal(t, rules, plan.Untried > 0, want)
	}
}

func TestTheMachinesOwnSubnetIsNoOpening(t *testing.T) {
	machine := laptop
	machine.Local = []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}
	expect.Lacks(t, "probes", fmt.Sprint(describe(planFor(t, "nft-forms", machine))), "198.51.100.")
}

func TestNoProbeOnARealNetworkPassesTheRouter(t *testing.T) {
	machine := laptop
	machine.StopAtRouter = true
	plan := planFor(t, "nft-forms", machine)
	expect.Equal(t, "probes", len(plan.Probes), 10)
	for _, probe := range plan.Probes {
		expect.Equal(t, probe.String(), probe.HopLimit, 1)
	}
}

func savedRules(rules ...string) Listing {
	text := "*filter\n:OUTPUT DROP [0:0]\n:loop - [0:0]\n" + strings.Join(rules, "\n") + "\nCOMMIT\n"
	closed := "*filter\n:OUTPUT DROP [0:0]\nCOMMIT\n"
	return Listing{Nftables: "{}", Iptables: []Saved{{Legacy: true, Text: text}, {Legacy: true, IPv6: true, Text: closed}}}
}

func TestWhatGetsNoProbeIsCounted(t *testing.T) {
	var rules []string
	for port := range 5000 {
		rules = append(rules, fmt.Sprintf("-A OUTPUT -p tcp --dport %d -j ACCEPT", 1+port))
	}
	plan, err := NewPlan(savedRules(rules...), laptop, 1000)
	expect.NoError(t, err)
	expect.Equal(t, "probes, and untried openings", []int{len(plan.Probes), plan.Untried}, []int{1000, 4000})

	withASet := savedRules("-A OUTPUT -p tcp -m multiport --dports 1,2,3 -j ACCEPT", "-A OUTPUT -p udp --dport 4 -j ACCEPT")
	plan, err = NewPlan(withASet, laptop, 2)
	expect.NoError(t, err)
	expect.Equal(t, "a set leaves room", describe(plan), []string{"TCP to 203.0.113.10 port 1", "UDP to 203.0.113.10 port 4"})
	expect.Equal(t, "sampled, and untried", []any{plan.Sampled, plan.Untried}, []any{true, 0})
}

func TestRulesThatCannotBeReadAreAnError(t *testing.T) {
	_, err := NewPlan(savedRules("-A OUTPUT -j loop", "-A loop -j loop"), laptop, 10)
	expect.Error(t, err, "go round in a circle")
	_, err = NewPlan(savedRules("Warning: something else"), laptop, 10)
	expect.Error(t, err, "no table, chain or rule")
	_, err = NewPlan(Listing{Nftables: "table inet ks {}"}, laptop, 10)
	expect.Error(t, err, "read what nft listed")

	for _, missing := range []string{"nft", "iptables-nft-save", "ipset"} {
		_, err = List(func(program string, args ...string) (string, error) {
			if program == missing {
				return "", exec.ErrNotFound
			}
			return recorded(t, "iptables-nft-forms")(program, args...)
		})
		expect.Equal(t, "without "+missing, errors.Is(err, exec.ErrNotFound), true)
	}
}

func FuzzPlan(f *testing.F) {
	for _, name := range []string{"nft-forms", "nft-marks", "iptables-legacy-forms"} {
		run := recorded(f, name)
		nftables, _ := run("nft")
		saved, _ := run("iptables-legacy-save")
		ipsets, _ := run("ipset")
		f.Add(nftables, saved, ipsets)
	}
	f.Fuzz(func(t *testing.T, nftables, saved, ipsets string) {
		plan, _ := NewPlan(Listing{Nftables: nftables, Iptables: []Saved{{Legacy: true, Text: saved}}, Ipsets: ipsets}, laptop, 100)
		for _, probe := range plan.Probes {
			expect.Equal(t, probe.String()+" is for the internet", probe.Destination.IsGlobalUnicast() && !probe.Destination.IsPrivate(), true)
		}
	})
}
