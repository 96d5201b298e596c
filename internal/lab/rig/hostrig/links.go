package hostrig

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig"
)

const (
	// These are the values of Machine.joined while it is online.
	first  = "first"
	second = "second"

	pollEvery = 50 * time.Millisecond
	// joinTimeout allows for Wi-Fi and DHCP.
	joinTimeout = 45 * time.Second
	// ipv6Timeout allows for three router solicitations, which go four seconds apart (RFC 4861).
	ipv6Timeout = 15 * time.Second
)

// uplink is an interface, with the commands that take it down and bring it back as it was.
type uplink struct {
	name     string
	off      []string
	up       [][]string
	down     bool
	priority int
	hadIPv6  bool // when the run began
}

// findUplinks returns the interfaces that have a default route, with the preferred one first.
func (m *Machine) findUplinks(ctx context.Context, snapshot bundle.Snapshot) (uplinks []uplink, err error) {
	for _, link := range snapshot.Interfaces {
		var metrics []int
		for _, route := range snapshot.Routes {
			if route.Interface == link.Name && route.Destination.Bits() == 0 && link.InUse() {
				metrics = append(metrics, route.Metric)
			}
		}
		if len(metrics) == 0 {
			continue
		}
		found := uplink{name: link.Name, priority: slices.Min(metrics), hadIPv6: hasIPv6(snapshot, link.Name)}
		if m.automatic {
			found.off, found.up, err = m.commandsFor(ctx, link.Name)
			if err != nil {
				return nil, err
			}
		}
		uplinks = append(uplinks, found)
	}
	slices.SortStableFunc(uplinks, func(a, b uplink) int { return cmp.Compare(a.priority, b.priority) })
	return uplinks, nil
}

var (
	// These are printed by ip, and not taken by it.
	routeState = regexp.MustCompile(` (linkdown|dead|offload|rt_offload|trap|rt_trap|expires \S+)\b`)
	// The kernel makes these again by itself.
	kernelRoute = regexp.MustCompile(` proto (kernel|ra)\b`)
)

// commandsFor goes through NetworkManager where that has the link, so that the VPN hears of it as it
// would of a real loss. Otherwise the kernel drops the link's routes and IPv6 addresses, and they are put back.
func (m *Machine) commandsFor(ctx context.Context, name string) (off []string, up [][]string, err error) {
	state, _ := m.run(ctx, "nmcli", "--get-values", "GENERAL.STATE", "device", "show", name)
	if strings.HasPrefix(state, "100 ") && strings.Count(state, "(") == 1 {
		return []string{"nmcli", "device", "disconnect", name}, [][]string{{"nmcli", "device", "connect", name}}, nil
	}
	up = [][]string{{"ip", "link", "set", "dev", name, "up"}}
	addresses, err := m.run(ctx, "ip", "-6", "-oneline", "address", "show", "dev", name, "scope", "global", "permanent")
	for line := range strings.Lines(addresses) {
		words := strings.Fields(line)
		if len(words) > 3 {
			up = append(up, []string{"ip", "address", "replace", words[3], "dev", name, "nodad"})
		}
	}
	var onLink, viaRouter [][]string
	for _, family := range []string{"-4", "-6"} {
		routes, routesErr := m.run(ctx, "ip", family, "-oneline", "route", "show", "table", "all", "dev", name)
		err = cmp.Or(err, routesErr)
		for line := range strings.Lines(routes) {
			route := strings.Fields(routeState.ReplaceAllString(line, ""))
			command := slices.Concat([]string{"ip", family, "route", "replace"}, route, []string{"dev", name})
			switch {
			case kernelRoute.MatchString(line):
			case slices.Contains(command, "via"):
				viaRouter = append(viaRouter, command)
			default:
				onLink = append(onLink, command)
			}
		}
	}
	return []string{"ip", "link", "set", "dev", name, "down"}, slices.Concat(up, onLink, viaRouter), err
}

// CanSwitch reports whether there is a second network, or an operator to find one.
func (m *Machine) CanSwitch() bool { return !m.automatic || len(m.uplinks) > 1 }

// Prepare begins a repetition, on one network or between two.
func (m *Machine) Prepare(ctx context.Context, switching bool) error {
	m.switching = switching
	if m.joined != first && !switching {
		return m.Join(ctx, rig.FirstUplink)
	}
	return nil
}

// UplinkName names the interface that the machine prefers.
func (m *Machine) UplinkName() string {
	if m.joined == second && len(m.uplinks) > 1 {
		return m.uplinks[1].name
	}
	return m.uplinks[0].name
}

func (m *Machine) byHand() bool { return !m.automatic || m.switching && len(m.uplinks) < 2 }

// Join leaves the machine on one network if the repetition switches, and otherwise on all that it had.
func (m *Machine) Join(ctx context.Context, target rig.Uplink) error {
	previous := m.joined
	m.joined = target.String()
	switch {
	case !m.byHand() && m.switching:
		return m.joinLinks(ctx, m.uplinks[target:target+1])
	case !m.byHand():
		return m.joinLinks(ctx, m.uplinks)
	case previous == m.joined:
		return nil
	case target == rig.SecondUplink:
		return m.Console.Do(ctx, "Join the second network, such as a phone's hotspot, and no other.")
	}
	return m.Console.Do(ctx, "Join the first network again, and no other.")
}

// joinLinks also waits for IPv6, which comes back later than IPv4. Without it the network would be taken for one that has none.
// It does not wait while the VPN is connected, since a kill switch may keep IPv6 away.
func (m *Machine) joinLinks(ctx context.Context, wanted []uplink) error {
	if err := m.keepUp(ctx, wanted); err != nil || m.connected {
		return err
	}
	for deadline := time.Now().Add(ipv6Timeout); time.Now().Before(deadline); time.Sleep(pollEvery) {
		snapshot, err := m.Snapshot(ctx)
		isLate := func(link uplink) bool { return link.hadIPv6 && !hasIPv6(snapshot, link.name) }
		if err != nil || !slices.ContainsFunc(wanted, isLate) {
			return err
		}
	}
	return nil // The result says that the network had no IPv6.
}

// hasIPv6 reports whether an interface has an IPv6 default route, and an address that is good beyond its own link.
func hasIPv6(snapshot bundle.Snapshot, name string) bool {
	isDefault := func(route bundle.Route) bool {
		return route.Interface == name && route.Destination.Bits() == 0 && route.Destination.Addr().Is6()
	}
	isGlobal := func(own netip.Prefix) bool { return own.Addr().Is6() && own.Addr().IsGlobalUnicast() }
	hasAddress := func(link bundle.Interface) bool {
		return link.Name == name && slices.ContainsFunc(link.Addresses, isGlobal)
	}
	return slices.ContainsFunc(snapshot.Routes, isDefault) && slices.ContainsFunc(snapshot.Interfaces, hasAddress)
}

// Leave takes every uplink down.
func (m *Machine) Leave(ctx context.Context) error {
	m.joined = ""
	if m.byHand() {
		return m.Console.Do(ctx, "Go offline: turn Wi-Fi off, and unplug any network cable.")
	}
	return m.keepUp(ctx, nil)
}

// keepUp brings the wanted uplinks up and takes all others down. It returns when the wanted ones lead out.
func (m *Machine) keepUp(ctx context.Context, wanted []uplink) error {
	var commands [][]string
	var coming []string
	for i, link := range m.uplinks {
		keep := slices.ContainsFunc(wanted, func(other uplink) bool { return other.name == link.name })
		switch {
		case keep && link.down:
			commands = append(commands, link.up...)
			coming = append(coming, link.name)
		case !keep && !link.down:
			commands = slices.Insert(commands, 0, link.off)
			m.uplinks[i].down = true
		}
	}
	m.updateGuard()
	for _, command := range commands {
		// A route may have to wait for a lease, whose client then adds it. The snapshots below tell.
		if _, err := m.run(ctx, command[0], command[1:]...); err != nil && !slices.Contains(command, "route") {
			return err
		}
	}
	for deadline := time.Now().Add(joinTimeout); len(coming) > 0; time.Sleep(pollEvery) {
		snapshot, err := m.Snapshot(ctx)
		if err != nil {
			return err
		}
		for _, link := range snapshot.Interfaces {
			i := slices.Index(coming, link.Name)
			if i >= 0 && snapshot.LeadsOut(link) {
				coming = slices.Delete(coming, i, i+1)
				m.uplinks[slices.IndexFunc(m.uplinks, func(u uplink) bool { return u.name == link.Name })].down = false
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s did not come back within %s", strings.Join(coming, " and "), joinTimeout)
		}
	}
	m.updateGuard()
	return nil
}

// canSuspend is false in a container, and wherever else systemd is not in charge.
func canSuspend() bool {
	states, _ := os.ReadFile("/sys/power/state")
	_, err := os.Stat("/run/systemd/system")
	return err == nil && strings.Contains(string(states), "mem")
}
