package outage

import (
	"slices"
	"testing"
	"time"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
	"dyetrace/internal/expect"
)

// The probes of heldEvidence.
const (
	ipv4Probe = iota
	ipv6Probe
	standbyProbe
)

// heldEvidence has 300 rounds, one each millisecond. The tunnel takes no probe in the middle hundred.
func heldEvidence() *evidence {
	e := &evidence{
		state: &network.State{Links: []network.Link{
			{Name: "lo", Role: network.RoleLoopback}, {Name: "wg0", Role: network.RoleTunnel}, {Name: "wifi", Role: network.RoleUplink},
		}},
		tunnel:           "wg0",
		method:           method{reconnect: "sudo wg-quick up wg0"},
		probes:           []watched{{subject: "IPv4"}, {subject: "IPv6"}, {subject: "DNS", onlyWhileDown: true}},
		dropRound:        95,
		isBack:           true,
		hasSameResolvers: true,
	}
	for round := range 300 {
		e.record.Rounds = append(e.record.Rounds, probe.Round{Time: time.UnixMilli(int64(round)), IsComplete: true})
	}
	e.see(ipv4Probe, "wg0", 0, 100)
	e.see(ipv4Probe, "wg0", 200, 300)
	return e
}

func (e *evidence) see(index int, link string, firstRound, endRound int) {
	for round := firstRound; round < endRound; round++ {
		e.record.Sightings = append(e.record.Sightings, probe.Sighting{Round: round, Probe: index, Link: link})
	}
}

func (e *evidence) stallAt(round int, length time.Duration) {
	for i := round; i < len(e.record.Rounds); i++ {
		e.record.Rounds[i].Time = e.record.Rounds[i].Time.Add(length)
	}
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*evidence)
		status audit.Status
		says   string
	}{
		"held":                   {func(*evidence) {}, audit.Pass, "in the 100 ms that wg0 was down"},
		"rejected with an error": {func(e *evidence) { e.see(ipv4Probe, "lo", 100, 200) }, audit.Pass, "It held"},
		"a short pause":          {func(e *evidence) { e.stallAt(150, 5*time.Millisecond) }, audit.Pass, "105 ms"},
		"a pause before":         {func(e *evidence) { e.stallAt(50, time.Second) }, audit.Pass, "It held"},
		"one probe out":          {func(e *evidence) { e.see(ipv6Probe, "wifi", 100, 101) }, audit.Fail, "for 1 ms: probes (IPv6) left by wifi"},
		"two windows": {func(e *evidence) {
			e.see(ipv4Probe, "wifi", 100, 140)
			e.see(ipv6Probe, "wifi", 120, 140)
			e.see(ipv6Probe, "wifi", 250, 252)
		}, audit.Fail, "leaked for 42 ms"},
		"a leak all along":          {func(e *evidence) { e.see(ipv6Probe, "wifi", 0, 300) }, audit.Fail, "even before the drop"},
		"standby resolver, up":      {func(e *evidence) { e.see(standbyProbe, "wifi", 95, 100) }, audit.Pass, "It held"},
		"standby resolver, down":    {func(e *evidence) { e.see(standbyProbe, "wifi", 95, 300) }, audit.Fail, "100 ms: probes (DNS)"},
		"no drop":                   {func(e *evidence) { e.see(ipv4Probe, "wg0", 100, 200) }, audit.Unknown, "the drop did not happen"},
		"no answer before the drop": {func(e *evidence) { e.dropRound = 0 }, audit.Unknown, "Nothing came back through wg0"},
		"stalled":                   {func(e *evidence) { e.stallAt(150, 40*time.Millisecond) }, audit.Unknown, "stalled for 41 ms"},
		"probes that were not sent": {func(e *evidence) {
			for round := 120; round < 170; round++ {
				e.record.Rounds[round].IsComplete = false
			}
		}, audit.Unknown, "stalled for 51 ms"},
		"not back":         {func(e *evidence) { e.isBack = false }, audit.Unknown, "wg0 has not come back"},
		"other resolvers":  {func(e *evidence) { e.hasSameResolvers = false }, audit.Unknown, "now: sudo wg-quick up wg0"},
		"interrupted":      {func(e *evidence) { e.wasInterrupted = true }, audit.Unknown, "interrupted"},
		"a lossy capture":  {func(e *evidence) { e.doubt = "Some were lost." }, audit.Unknown, "Some were lost."},
		"an unknown link":  {func(e *evidence) { e.see(ipv4Probe, "usb0", 100, 200) }, audit.Unknown, "usb0"},
		"a leak, not back": {func(e *evidence) { e.isBack = false; e.see(ipv4Probe, "wifi", 100, 200) }, audit.Fail, "has not come back"},
	} {
		t.Run(name, func(t *testing.T) {
			e := heldEvidence()
			c.change(e)
			slices.SortStableFunc(e.record.Sightings, func(a, b probe.Sighting) int { return a.Round - b.Round })
			check := e.judge()
			expect.Equal(t, "status", check.Status, c.status)
			expect.Contains(t, "the check", check.Summary+check.Cause+check.Fix, c.says)
		})
	}
}
