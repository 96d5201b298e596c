package audit

import (
	"net/netip"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
)

// container stands for a machine behind this one.
type container struct {
	link    string
	address netip.Addr
	probes  []probe.Probe
}

// planForwarding returns a container in each network that this machine passes packets on for.
func (s stage) planForwarding() (containers []container) {
	played := s.scenes[Forwarded]
	for _, link := range s.state.LinksOf(network.RoleInner) {
		for _, address := range s.addressesBehind(link) {
			if link.Up && (address.Is4() && s.state.Forwards4 || address.Is6() && s.state.Forwards6) {
				containers = append(containers, container{link: link.Name, address: address})
			}
		}
	}
	if len(containers) == 0 {
		played.notApplicable = "This machine passes on no traffic for containers or other machines."
		return nil
	}
	machine := s.machineForPlan()
	machine.Forwarded = true
	machine.Targets = s.targets
	plan, err := firewall.NewPlan(s.listing, machine, mostOpenings)
	played.problem = err
	played.untried = plan.Untried
	played.untriedRules = plan.UntriedRules
	packets := s.sortOpenings(plan)
	for i, c := range containers {
		model := probe.Probe{Origin: firewall.Origin{Source: c.address}}
		containers[i].probes = s.probesLike(model, packets.usual, s.packets.aroundTunnel, packets.special)
	}
	return containers
}

// addressesBehind returns one in each of a link's networks. Some container systems give the link none, and route to each container.
func (e *evidence) addressesBehind(link network.Link) (addresses []netip.Addr) {
	for _, own := range link.GlobalAddresses() {
		addresses = append(addresses, neighbourIn(own))
	}
	for _, route := range e.state.Routes {
		addr := route.Destination.Addr()
		if route.Link == link.Name && route.Destination.IsSingleIP() && addr.IsGlobalUnicast() && !e.state.IsOwn(addr) {
			addresses = append(addresses, addr)
		}
	}
	return spread(slices.DeleteFunc(addresses, func(addr netip.Addr) bool { return !addr.IsValid() }))
}

func (s stage) forward(when string, containers []container) {
	var trials []*trial
	for _, c := range containers {
		results := s.machine.Forward(c.link, c.address, c.probes)
		trials = append(trials, &trial{subject: "traffic from containers or machines on " + c.link, probes: c.probes, results: results})
	}
	s.scenes[Forwarded].acts = append(s.scenes[Forwarded].acts, act{when, trials})
}
