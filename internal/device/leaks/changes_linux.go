package leaks

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/resolvers"
	"dyetrace/internal/terminal"
)

const (
	// resolversEvery is for the settings of a resolver on this machine, which can change without resolv.conf.
	resolversEvery = 30 * time.Second
	// longestUnsettled tells of changes even while more keep coming.
	longestUnsettled = 3 * time.Second
	// firewallPause is for tools that ban an address every few seconds.
	firewallPause = time.Minute
	// shortestSleep is more than the clocks can drift apart in one tick.
	shortestSleep = 2 * time.Second
)

// changes tells what is different since it last told.
type changes struct {
	// told has a digest of each aspect of the network.
	told      map[string][sha256.Size]byte
	toldDown  string
	downSince time.Time

	// firstSign and lastSign are when something may have changed. They are zero if there is nothing to tell.
	firstSign, lastSign time.Time
	firewallChanged     bool
	firewallToldAt      time.Time

	resolvConf     string
	resolversDueAt time.Time
	// asleep is the time for which the machine has slept since it started, and slept the part of it that is still to be told.
	asleep, slept time.Duration
}

func (c *changes) begin(ctx context.Context, state *network.State) {
	c.told = digestsOf(ctx, state)
	c.asleep = timeAsleep()
}

// timeAsleep is the difference between a clock that runs on while the machine is suspended, and one that does not.
func timeAsleep() time.Duration {
	var withSleep, withoutSleep unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &withoutSleep)
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &withSleep)
	return time.Duration(withSleep.Nano() - withoutSleep.Nano())
}

func (c *changes) noteSign(now time.Time) {
	if c.firstSign.IsZero() {
		c.firstSign = now
	}
	c.lastSign = now
}

func (c *changes) tick(asleep time.Duration, now time.Time) {
	if asleep-c.asleep >= shortestSleep {
		c.slept += asleep - c.asleep
		c.noteSign(now)
	}
	c.asleep = asleep
	content, _ := os.ReadFile(resolvers.ResolvConf)
	isFirewallDue := c.firewallChanged && now.Sub(c.firewallToldAt) > firewallPause
	if string(content) != c.resolvConf || now.After(c.resolversDueAt) || isFirewallDue {
		c.resolvConf, c.resolversDueAt = string(content), now.Add(resolversEvery)
		c.noteSign(now)
	}
}

// take returns the events for what has changed, once that has settled. whyDown is empty while the tunnel works.
func (c *changes) take(ctx context.Context, state *network.State, whyDown string, now time.Time) (events []Event) {
	add := func(kind Kind, text string) { events = append(events, Event{Time: now, Kind: kind, Text: text}) }
	switch {
	case whyDown != "" && c.toldDown == "":
		add(KindTunnelDown, whyDown)
		c.toldDown, c.downSince = whyDown, now
	case c.firstSign.IsZero() && whyDown == c.toldDown:
		return nil
	case now.Sub(c.lastSign) < settling && now.Sub(c.firstSign) < longestUnsettled:
		return nil
	case whyDown == "" && c.toldDown != "":
		add(KindTunnelUp, fmt.Sprintf("The tunnel is up, after %s. %s", now.Sub(c.downSince).Round(100*time.Millisecond), describe(state)))
		c.toldDown = ""
	}
	if whyDown != "" {
		c.toldDown = whyDown
	}
	if c.slept > 0 {
		add(KindChange, fmt.Sprintf("The machine has woken from %s of sleep.", c.slept.Round(time.Second)))
	}
	// A tunnel that comes or goes changes much else, and that goes without saying.
	changed := c.takeChanged(ctx, state, now)
	if len(changed) > 0 && len(events) == 0 {
		add(KindChange, fmt.Sprintf("There is a change in %s. %s", terminal.List(changed), describe(state)))
	}
	c.firstSign, c.slept = time.Time{}, 0
	return events
}

// describe warns of a LAN with public addresses, which a hostile network can claim in order to draw traffic out of the tunnel.
func describe(state *network.State) string {
	text := state.String()
	for _, lan := range state.LANs() {
		if lan.Addr().Is4() && !lan.IsSingleIP() && firewall.IsOnInternet(lan.Addr()) {
			text += fmt.Sprintf(" The LAN %s has public addresses, and packets for it do not count as leaks.", lan)
		}
	}
	return text
}

var aspects = []string{"the tunnel", "the uplinks", "the routes", "the routing rules", "the resolvers"}

func (c *changes) takeChanged(ctx context.Context, state *network.State, now time.Time) (changed []string) {
	digests := digestsOf(ctx, state)
	for _, aspect := range aspects {
		if digests[aspect] != c.told[aspect] {
			changed = append(changed, aspect)
		}
	}
	c.told = digests
	if c.firewallChanged && (len(changed) > 0 || now.Sub(c.firewallToldAt) > firewallPause) {
		changed = append(changed, "the firewall")
		c.firewallChanged, c.firewallToldAt = false, now
	}
	return changed
}

// digestsOf leaves out the links of containers, which come and go all day.
func digestsOf(ctx context.Context, state *network.State) map[string][sha256.Size]byte {
	var tunnels, uplinks, routes, rules, asked strings.Builder
	for _, tunnel := range state.Tunnels {
		_, _ = fmt.Fprintln(&tunnels, tunnel.Link)
		if tunnel.Kind == network.WireGuard || tunnel.Kind == network.OpenVPN { // Other programs have connections that come and go.
			_, _ = fmt.Fprintln(&tunnels, tunnel.Servers)
		}
	}
	for _, link := range state.LinksOf(network.RoleUplink) {
		_, _ = fmt.Fprintln(&uplinks, link.Name, link.Carrier, link.GlobalAddresses())
	}
	relevant := slices.Concat(state.NamesOf(network.RoleUplink), state.NamesOf(network.RoleTunnel), []string{""})
	for _, route := range state.Routes {
		if slices.Contains(relevant, route.Link) {
			_, _ = fmt.Fprintln(&routes, route)
		}
	}
	for _, rule := range state.Rules {
		_, _ = fmt.Fprintln(&rules, rule)
	}
	setup, _ := resolvers.Find(ctx, state) // The audit says so if they cannot be read.
	for _, resolver := range setup.Resolvers {
		_, _ = fmt.Fprintln(&asked, resolver.Address, resolver.Device, resolver.Domains)
	}
	digests := map[string][sha256.Size]byte{}
	for i, text := range []*strings.Builder{&tunnels, &uplinks, &routes, &rules, &asked} {
		digests[aspects[i]] = sha256.Sum256([]byte(text.String()))
	}
	return digests
}
