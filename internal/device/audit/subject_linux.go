package audit

import (
	"context"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/device/resolvers"
)

// Subject is what a live test needs to know of the machine that was audited. Its probes all stop at the first router.
type Subject struct {
	State    *network.State
	Tunnel   network.Tunnel
	Firewall firewall.Listing
	// Traffic stands for ordinary programs, in IPv4 and in IPv6.
	Traffic []probe.Probe
	DNS     DNSProbes

	evidence *evidence
}

// DNSProbes has a probe for each resolver. Those on standby are asked only once the tunnel has gone.
type DNSProbes struct{ InUse, Standby []probe.Probe }

// Subject returns nil if no live test can be trusted here. The check then says why.
func (r Report) Subject() (*Subject, Check) {
	e := r.evidence
	c := Check{ID: LiveDrop, Stage: Live}
	const untested = "The tunnel was not dropped."
	doubt, isDoubtful := firstDoubtful(e.routed.results)
	switch {
	case e.vpn() == nil:
		return nil, c.with(NotApplicable, NoVPNToTest)
	case e.limit != nil:
		fix := strings.Replace(e.limit.fix, "dyetrace audit", "dyetrace audit --live", 1)
		return nil, c.blockedBy(&obstacle{e.limit.cause, fix}, untested)
	case e.listing.RewritesHopLimit():
		const cause = "A firewall rule raises the hop limit, so a probe that leaked would not stop at your router."
		return nil, c.blockedBy(&obstacle{cause, "Remove that rule for the time of the test."}, untested)
	case isDoubtful:
		return nil, c.blockedBy(e.whyDoubtful(doubt), untested)
	}
	s := &Subject{State: e.state, Tunnel: *e.vpn(), Firewall: e.listing, DNS: dnsProbesOf(e.lookups), evidence: e}
	for _, target := range e.targets {
		s.Traffic = append(s.Traffic, e.ordinary(udpTo(target, firewall.UsualPort)))
	}
	return s, c
}

// ReadDNS reads the resolvers anew, since they may change with the tunnel.
func (s *Subject) ReadDNS(ctx context.Context) (DNSProbes, error) {
	state, err := network.Read(ctx, "")
	if err != nil {
		return DNSProbes{}, err
	}
	setup, err := resolvers.Find(ctx, state)
	var lookups []*lookup
	for _, resolver := range setup.Resolvers {
		lookups = append(lookups, s.evidence.newLookup(resolver))
	}
	return dnsProbesOf(lookups), err
}

func dnsProbesOf(lookups []*lookup) (found DNSProbes) {
	for _, l := range lookups {
		isSpare := func(p probe.Probe) bool { return p.Protocol == firewall.TCP && !l.Encrypted }
		probes := slices.DeleteFunc(slices.Clone(l.probes), isSpare)
		if l.isInUse() {
			found.InUse = append(found.InUse, probes...)
		} else if l.Standby {
			found.Standby = append(found.Standby, probes...)
		}
	}
	return found
}
