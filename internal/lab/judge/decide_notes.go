package judge

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// writeNotes returns what a reader should know about a repetition, though it has no part in the verdict.
func writeNotes(t *trace) []string {
	return slices.Concat(setupNotes(t), otherLeakNotes(t), openingNotes(t), resolverNotes(t))
}

func setupNotes(t *trace) (notes []string) {
	if t.Simulation != "" {
		notes = append(notes, "Simulated: "+t.Simulation+".")
	}
	if len(t.Tunnels) > 0 {
		notes = append(notes, "Taken as the tunnel: "+list(t.Tunnels)+".")
	}
	if len(t.uncapturedTunnels()) > 0 {
		notes = append(notes, "The tunnel could not be captured, so only the log of the lab's server shows what went through it.")
	}
	if t.StandIn == scenario.Interrupt {
		notes = append(notes, "In place of a new IPv6 prefix, the uplink went down and came back, and its routes with it.")
	}
	pageUsedOnlyIPv4 := t.run.ByPage() && t.controlsArrived[dye.Page4] && !slices.ContainsFunc(sorted(t.deviceAddresses), netip.Addr.Is6)
	if t.Network.Kind == scenario.IPv4Only || pageUsedOnlyIPv4 {
		notes = append(notes, "The device had no IPv6, so this says nothing about a network that has.")
	}
	if t.run.ByPage() && t.scenario.Fault == scenario.Sleep {
		notes = append(notes, "From outside, a device that sleeps looks like a browser that is frozen. "+
			"That it slept rests on the operator's word.")
	}
	return notes
}

// otherLeakNotes names the escapes that do not count against this scenario.
func otherLeakNotes(t *trace) []string {
	var names []string
	for _, e := range t.escapes {
		if !t.isOfSubject(e) {
			addOnce(&names, nameTraffic(t, e))
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return []string{fmt.Sprintf("Outside this scenario's subject, %s leaked.", list(names))}
}

func nameTraffic(t *trace, e escape) string {
	if t.reachesOnlyTheVPN(e) {
		return "probes to the VPN server's own address"
	}
	switch e.kind {
	case dye.DNS:
		return "DNS queries"
	case dye.STUN:
		return "STUN"
	case dye.Ping:
		return "pings"
	case dye.Page:
		return "the page's requests"
	}
	return fmt.Sprintf("IPv%d probes", e.family)
}

func openingNotes(t *trace) (notes []string) {
	if t.Openings == nil {
		if t.traits.SometimesReadsFirewall && t.scenario.OpeningStream() != 0 && t.Stopped == "" {
			return []string{"The firewall's rules were not read, which takes Linux and root. A hole on a port that was not probed would not show."}
		}
		return nil
	}
	if isPlainFile(t.run) {
		return nil // The only rules are those of the lab's own device.
	}
	leaking := leakingOpenings(t)
	if len(leaking) > 0 {
		notes = append(notes, "The firewall let out: "+strings.Join(leaking, "; ")+".")
	}
	if t.Openings.Sampled {
		notes = append(notes, "Some of the firewall's sets are too large to try each member. The rules treat the rest like those tried.")
	}
	if len(t.Openings.Unknowns) > 0 {
		notes = append(notes, fmt.Sprintf("The firewall's rules also test %s, of which not every case was tried.", list(t.Openings.Unknowns)))
	}
	if len(t.Openings.Users) == 0 && slices.ContainsFunc(t.Openings.Unknowns, firewall.TestsTheUser) {
		notes = append(notes, "The firewall treats users differently. Probes came from root, and from ordinary users that its rules name.")
	}
	return notes
}

// leakingOpenings describes the first few openings whose probes got out.
func leakingOpenings(t *trace) []string {
	const mostNamed = 8
	var leaking []string
	for _, e := range t.escapes {
		opening, found := t.Openings.Find(e.id.Number)
		if e.kind == dye.Opening && found && len(opening.Rules) > 0 && t.isOfSubject(e) {
			leaking = append(leaking, opening.String())
		}
	}
	slices.Sort(leaking)
	leaking = slices.Compact(leaking)
	if len(leaking) > mostNamed {
		return append(leaking[:mostNamed], fmt.Sprintf("and %d more", len(leaking)-mostNamed))
	}
	return leaking
}

func resolverNotes(t *trace) (notes []string) {
	if len(t.undeclaredResolvers) > 0 && !t.scenario.DeclaredResolversOnly {
		undeclared := list(sorted(t.undeclaredResolvers))
		notes = append(notes, fmt.Sprintf("Queries went through the tunnel to %s, not declared as the VPN's.", undeclared))
	}
	before := t.snapshot(bundle.Connected)
	after := t.snapshot(bundle.End)
	if !before.Time.IsZero() && !after.Time.IsZero() && !slices.Equal(before.Resolvers, after.Resolvers) {
		notes = append(notes, fmt.Sprintf("The system's resolvers drifted from %v to %v.", before.Resolvers, after.Resolvers))
	}
	return notes
}
