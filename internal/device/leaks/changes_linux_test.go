package leaks

import (
	"testing"
	"time"

	"dyetrace/internal/device/network"
	"dyetrace/internal/expect"
)

func TestChangesAreToldOnceTheyHaveSettled(t *testing.T) {
	state := laptop(wireGuard).state
	var c changes
	c.begin(t.Context(), state)
	now := start
	expectAfter := func(wait time.Duration, whyDown string, want ...string) {
		t.Helper()
		now = now.Add(wait)
		var told []string
		for _, event := range c.take(t.Context(), state, whyDown, now) {
			told = append(told, string(event.Kind)+": "+event.Text)
		}
		expect.Equal(t, "the events", told, want)
	}
	const machine = " Tunnel wg0 (WireGuard, to 198.18.7.7). Uplink wifi."

	state.Routes = append(state.Routes, network.Route{Destination: prefixes("fe80::/64")[0], Link: "veth1"})
	c.noteSign(now)
	expectAfter(time.Second, "")

	state.Routes = append(state.Routes, network.Route{Destination: prefixes("203.0.113.0/24")[0], Link: "wifi"})
	c.firewallChanged = true
	c.noteSign(now)
	expectAfter(0, "")
	expectAfter(time.Second, "", "change: There is a change in the routes and the firewall."+machine)

	c.tick(c.asleep+time.Hour, now)
	expectAfter(time.Second, "", "change: The machine has woken from 1h0m0s of sleep.")

	expectAfter(0, "It is gone.", "tunnel_down: It is gone.")
	expectAfter(time.Second, "It is gone.")
	expectAfter(time.Second, "", "tunnel_up: The tunnel is up, after 2s."+machine)
	expectAfter(time.Second, "")
}
