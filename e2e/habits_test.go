//go:build linux

package e2e

import (
	"slices"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// Each setting of unbound is on in one case and off in another, and no two settings change together throughout.
func TestResolverHabitsAreShown(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	const udp, tcp, no = "In single messages (UDP)", "Over a connection (TCP)", "No, not with this server"
	labels := []string{
		"How it asked this server",
		"Largest answer it takes in one message (EDNS size)",
		"Tells each server only the part of a name that it needs (name minimisation)",
		"Mixes capitals into names, so answers are harder to forge (case randomisation)",
	}
	cases := []struct {
		name           string
		settings, want []string
	}{
		{"strict and mixed", []string{"edns-buffer-size: 1232"}, []string{udp, "1232 bytes", "Yes", "Yes"}},
		{
			"relaxed and plain", []string{"qname-minimisation-strict: no", "use-caps-for-id: no", "edns-buffer-size: 1400"},
			[]string{udp, "1400 bytes", "Yes", no},
		},
		{
			"whole names over TCP", []string{"qname-minimisation: no", "tcp-upstream: yes", "edns-buffer-size: 4096"},
			[]string{tcp, "4096 bytes", no, "Yes"},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			// Over one family, the resolver has one address, and so one row for each habit.
			s := publicSite(t, simnet.Options{ResolverSettings: slices.Concat(c.settings, []string{"do-ip6: no"})})
			dns := s.visit(t, launch{Browser: "chromium"}).Sections["dns"]
			for i, label := range labels {
				expect.Equal(t, label, dns.fact(label), c.want[i])
			}
			expect.Equal(t, "names seen", dns.fact("Names seen"), "12 of 12")
		})
	}
}
