package ownrules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/terminal"
)

// role is what an interface is for.
type role int

const (
	unknownRole role = iota
	tunnelRole
	uplinkRole
	// guestRole leads to containers or virtual machines.
	guestRole
	// overlayRole is another private network, such as Tailscale's.
	overlayRole
)

var (
	tunnelName  = regexp.MustCompile(`^(wg|tun|tap)(\d+|[-_].+)$|^(vpn|nordlynx|nordtun|proton|mullvad|wgpia|ivpn)[\w-]*$`)
	uplinkName  = regexp.MustCompile(`^(eth|wlan|wwan|usb|ppp|bond|wan)\d+$|^(en|wl|ww)([ops]\d|x[0-9a-f]{12})\w*$|^(wifi|cell)$`)
	guestName   = regexp.MustCompile(`^(docker|virbr|lxcbr|lxdbr|incusbr|podman|cni)\d+$|^br-[0-9a-f]+$|^veth\w+$|^guest$`)
	overlayName = regexp.MustCompile(`^(tailscale|zt|nebula)`)
)

func roleByName(name string) role {
	switch {
	case tunnelName.MatchString(name):
		return tunnelRole
	case uplinkName.MatchString(name):
		return uplinkRole
	case guestName.MatchString(name):
		return guestRole
	case overlayName.MatchString(name):
		return overlayRole
	}
	return unknownRole
}

// exampleOf returns a name that fits a pattern, as "tun0" fits "tun*".
func exampleOf(pattern string) string {
	stem, isPattern := strings.CutSuffix(pattern, "*")
	if !isPattern {
		return pattern
	}
	for _, ending := range []string{"0", "p1s0", "1s0", "h0", "an0"} {
		if roleByName(stem+ending) != unknownRole {
			return stem + ending
		}
	}
	return stem + "0"
}

// namedLinks are the interfaces in some rules, by their roles.
type namedLinks struct {
	listing firewall.Listing
	byRole  map[role][]string
	all     []string
}

func findLinks(listing firewall.Listing) (namedLinks, error) {
	patterns, err := listing.Interfaces()
	links := namedLinks{listing: listing, byRole: map[role][]string{}}
	for _, pattern := range patterns {
		name := exampleOf(pattern)
		stem := strings.TrimSuffix(pattern, "*")
		hasExample := stem != pattern && slices.ContainsFunc(links.all, func(known string) bool { return strings.HasPrefix(known, stem) })
		if name == "lo" || hasExample || !testbed.IsLinkName(name) || slices.Contains(links.all, name) {
			continue
		}
		links.all = append(links.all, name)
		found := roleByName(name)
		if found == unknownRole {
			found = links.roleByRules(name)
		}
		links.byRole[found] = append(links.byRole[found], name)
	}
	// A name that says "tunnel" counts for more than rules that treat an interface like one.
	slices.SortStableFunc(links.byRole[tunnelRole], func(a, b string) int { return int(roleByName(b) - roleByName(a)) })
	// If there are more uplinks than the device has, those that let most out are tested.
	slices.SortStableFunc(links.byRole[uplinkRole], func(a, b string) int { return links.openness(b) - links.openness(a) })
	return links, err
}

func (n namedLinks) openness(link string) int {
	return n.listing.Openness(link, simnet.ServerAddress.V4)
}

// unnamed stands for an interface that the rules do not name.
const unnamed = "0unnamed"

// roleByRules compares an interface with an unnamed one.
func (n namedLinks) roleByRules(name string) role {
	services, _ := n.listing.Services(name) // The caller reports rules that cannot be followed.
	servicesElsewhere, _ := n.listing.Services(unnamed)
	switch {
	case n.openness(name) > n.openness(unnamed):
		return tunnelRole
	case n.openness(name) < n.openness(unnamed), len(services) > len(servicesElsewhere):
		return uplinkRole
	}
	return unknownRole
}

// fill names each interface that the user has not named.
func (n namedLinks) fill(layout *testbed.Layout) {
	usual := testbed.UsualLayout()
	choose := func(wanted role, otherwise ...string) string {
		// A name of the sandbox's own keeps its place.
		if slices.Contains(n.byRole[wanted], otherwise[0]) && !layout.HasLink(otherwise[0]) {
			return otherwise[0]
		}
		for _, name := range slices.Concat(n.byRole[wanted], otherwise) {
			isTaken := layout.HasLink(name) || slices.Contains(layout.OtherTunnels, name)
			if !isTaken && (name != usual.Uplinks[1] || otherwise[0] == name) {
				return name
			}
		}
		return ""
	}
	if layout.Tunnel == "" {
		layout.Tunnel = choose(tunnelRole, usual.Tunnel, "tunnel")
	}
	for i := range layout.Uplinks {
		if layout.Uplinks[i] == "" {
			layout.Uplinks[i] = choose(uplinkRole, usual.Uplinks[i], fmt.Sprint("uplink", i+1))
		}
	}
	if layout.Guest == "" {
		layout.Guest = cmp.Or(n.mostOpenGuest(*layout), choose(guestRole, usual.Guest, "guests"))
	}
}

// mostOpenGuest returns the link to a guest from which the rules pass most on by the uplink. It is empty if they name none.
func (n namedLinks) mostOpenGuest(layout testbed.Layout) string {
	openingsFrom := func(link string) int { return n.listing.ForwardedOpenings(link, layout.Uplinks[0]) }
	isTreatedAsAnyOther := func(link string) bool { return openingsFrom(link) <= openingsFrom(unnamed) }
	unknown := slices.DeleteFunc(slices.Clone(n.byRole[unknownRole]), isTreatedAsAnyOther)
	guests := slices.DeleteFunc(slices.Concat(n.byRole[guestRole], unknown), layout.HasLink)
	if len(guests) == 0 {
		return ""
	}
	return slices.MaxFunc(guests, func(a, b string) int { return openingsFrom(a) - openingsFrom(b) })
}

// ErrWhichLink means that the rules are open on an interface that the device would not use.
var ErrWhichLink = errors.New("it is not clear whether that has to be tested")

// checkUntested refuses to leave out an interface that may lead to the internet, and on which the rules let more out.
func (n namedLinks) checkUntested(layout testbed.Layout, userChoseUplinks bool) error {
	for _, name := range n.absentFrom(layout) {
		named := roleByName(name)
		mayBeUplink := named == unknownRole || named == uplinkRole && !userChoseUplinks
		if mayBeUplink && !slices.Contains(layout.OtherTunnels, name) && n.listing.LetsOutMore(name, layout.Uplinks[:]) {
			return fmt.Errorf("the rules let more out by %s than by %s, and %w", name, terminal.List(layout.Uplinks[:]), ErrWhichLink)
		}
	}
	return nil
}

// forwardingUplinks returns those from which the rules pass more on than from the guest, as a router does from its LAN.
func (n namedLinks) forwardingUplinks(layout testbed.Layout) (names []string) {
	for i, from := range layout.Uplinks {
		to := layout.Uplinks[1-i]
		if n.listing.ForwardedOpenings(from, to) > n.listing.ForwardedOpenings(layout.Guest, to) {
			names = append(names, from)
		}
	}
	return names
}

// idleIn returns those that are neither the tunnel nor an uplink. It leaves another client free to name its tunnels.
func (n namedLinks) idleIn(layout testbed.Layout, clientIsForeign bool) []string {
	const most = 40
	idle := slices.DeleteFunc(slices.Clone(n.all), func(name string) bool {
		return layout.HasLink(name) && name != layout.Guest || clientIsForeign && slices.Contains(n.byRole[tunnelRole], name)
	})
	return idle[:min(len(idle), most)]
}

// absentFrom returns those that a device does not use.
func (n namedLinks) absentFrom(layout testbed.Layout) []string {
	return slices.DeleteFunc(slices.Clone(n.all), layout.HasLink)
}
