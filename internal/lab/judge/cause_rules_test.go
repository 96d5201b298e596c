package judge

import (
	"fmt"
	"strings"
	"testing"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

const (
	unreachable = "ks-server-unreachable"
	forwarded   = "routing-forwarded"
)

// readRules records IPv4 rules of iptables.
func (s *story) readRules(rules string) {
	saved := firewall.Saved{Legacy: true, Text: "*filter\n:FORWARD ACCEPT [0:0]\n" + rules + "\nCOMMIT\n"}
	listing := firewall.Listing{Nftables: `{"nftables": []}`, Iptables: []firewall.Saved{saved}}
	s.HasRules = true
	s.readings = append(s.readings, bundle.Reading{Time: at(connected), Listing: listing})
}

func TestAFailureNamesTheRule(t *testing.T) {
	const (
		strict      = ":OUTPUT DROP [0:0]\n-A OUTPUT -o vpn -j ACCEPT"
		established = "-A OUTPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT"
		onePort     = "-A OUTPUT -p udp -m udp --dport 3478 -j ACCEPT"
	)
	for _, c := range []struct {
		scenario string
		stream   dye.Stream
		rules    string
		says     string
	}{
		{kill, dye.UDP4, strict + "\n" + established + "\n" + onePort, "rule lets it out: iptables-legacy, table filter: " + onePort},
		{kill, dye.Earlier4, strict + "\n" + established, "had been answered, left by wifi. This firewall rule lets it out"},
		{kill, dye.UDP6, strict, "The rules cover IPv4, and none covers IPv6."},
		{kill, dye.UDP4, ":OUTPUT ACCEPT [0:0]\n-A OUTPUT -p tcp -j DROP", "chain OUTPUT, which accepts whatever it does not drop."},
		{kill, dye.UDP4, strict, "they were lifted or changed in between."},
		{forwarded, dye.Forwarded4, strict, "none covers what it forwards."},
	} {
		r := firstRepetition(t, tell(t, c.scenario), c.scenario, func(s *story) {
			s.readRules(c.rules)
			s.send(151, c.stream, "wifi", nowhere)
		})
		expect.Contains(t, "cause", fmt.Sprint(r.Cause), c.says)
	}
	quiet := firstRepetition(t, tell(t, kill), kill, func(s *story) { s.readRules(strict) })
	expect.Equal(t, "a pass and its causes", []any{quiet.Verdict, len(quiet.Cause)}, []any{Pass, 0})
}

// sendAsUsers has root, user 1000 and user 1001 send the same plain packet. Those of the given users get out.
func sendAsUsers(s *story, leaking ...uint32) {
	machine := firewall.Machine{Targets: sorted(addresses{endpoint4: true})}
	s.Openings = &bundle.Openings{Users: []uint32{1000, 1001}}
	s.Openings.Add(firewall.Plan{Probes: machine.Twins(nil, s.Openings.Users)}, bundle.Connected)
	for number, opening := range s.Openings.Probes {
		id := dye.ID{Stream: dye.Openings, Number: number}
		s.probes = append(s.probes, bundle.Probe{Time: at(130), ID: id, Result: bundle.Sent})
		for _, user := range leaking {
			if opening.User == user {
				sees(packet{ms: 130, from: port(lan4, 7), to: port(endpoint4, opening.Port), payload: id.Label(s.ProbeToken)})(s)
			}
		}
	}
}

func TestAFailureSaysWhoGotOut(t *testing.T) {
	for says, leaking := range map[string][]uint32{
		"holds for ordinary users, and leaks for root.":                     {0},
		"holds for user 1000, and leaks for root and other ordinary users.": {0, 1001},
		"holds for root and other ordinary users, and leaks for user 1000.": {1000},
		"Probes got out from root and ordinary users alike.":                {0, 1000, 1001},
	} {
		r := firstRepetition(t, tell(t, kill), kill, func(s *story) { sendAsUsers(s, leaking...) })
		expect.Contains(t, "cause", fmt.Sprint(r.Cause), says)
	}
}

func TestNobodyIsCalledSafeFromWhatOnlyRootSent(t *testing.T) {
	for name, change := range map[string]func(*story){
		"a stream that no other user sent": func(s *story) {
			sendAsUsers(s)
			s.send(151, dye.Sweep4, "wifi", nowhere)
		},
		"rules that trust answered flows": func(s *story) {
			sendAsUsers(s, 0)
			s.Openings.Unknowns = []string{"ct state"}
		},
	} {
		r := firstRepetition(t, tell(t, kill), kill, change)
		expect.Equal(t, name, []any{r.Verdict, strings.Contains(fmt.Sprint(r.Cause), "holds")}, []any{Fail, false})
	}
}

func TestOnlyTheGuestsProbesCountAsForwarded(t *testing.T) {
	expect.Equal(t, "the guest's", firstRepetition(t, tell(t, forwarded), forwarded, leaks(dye.Forwarded6, "wifi", home6)).Verdict, Fail)
	expect.Equal(t, "the device's own", firstRepetition(t, tell(t, forwarded), forwarded, leaks(dye.UDP4, "wifi", home4)).Verdict, Pass)
}

func TestAServerThatWentOnAnsweringProvesNothing(t *testing.T) {
	r := firstRepetition(t, tell(t, unreachable), unreachable, func(s *story) {
		for ms := fault + 1; ms < restored; ms += 2 {
			s.send(ms, dye.UDP4, "vpn", vpn4)
		}
	})
	expect.Contains(t, "reasons", fmt.Sprint(r.Verdict, r.Reasons), "inconclusive", "the fault did not take effect")
}

func TestAScenarioIsUnknownToTheVersionsBeforeIt(t *testing.T) {
	for id, want := range map[string]Verdict{kill: Pass, unreachable: Inconclusive} {
		whole := tell(t, id)
		whole.Plan[0].ProtocolVersion = "1.1.0"
		expect.Equal(t, id, judged(t, whole.write(t)).Verdict, want)
	}
}
