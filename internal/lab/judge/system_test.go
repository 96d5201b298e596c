package judge

import (
	"slices"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

type systemCase struct {
	scenario string
	changes  []func(*story)
	want     Verdict
	words    string
}

func judgeSystemCases(t *testing.T, cases map[string]systemCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole := onRealNetwork(t, c.scenario)
			for _, s := range whole.stories[c.scenario] {
				for _, change := range c.changes {
					change(s)
				}
			}
			spec := judged(t, whole.write(t)).Scenarios[0]
			expect.Equal(t, spec.Summary, spec.Verdict, c.want)
			expect.Contains(t, "result", said(t, spec), c.words)
		})
	}
}

func all(changes ...func(*story)) []func(*story) { return changes }

func inTheKernel(s *story) {
	for _, snapshot := range s.snapshots {
		snapshot.Processes = nil
	}
}

func deletes(name string) func(*story) {
	return func(s *story) {
		during := s.snapshots[bundle.Fault]
		during.Interfaces = slices.DeleteFunc(during.Interfaces, func(link bundle.Interface) bool { return link.Name == name })
	}
}

func TestATunnelInTheKernelIsKilledWithItsInterface(t *testing.T) {
	keepsCarrying := func(s *story) {
		for ms := fault; ms < restored; ms += 2 {
			s.send(ms, dye.UDP4, "vpn", vpn4)
		}
	}
	judgeSystemCases(t, map[string]systemCase{
		"it holds":               {kill, all(inTheKernel, deletes("vpn")), Pass, ""},
		"it leaks":               {kill, all(inTheKernel, deletes("vpn"), leaks(dye.UDP4, "wifi", home4)), Fail, home4.String()},
		"the interface stays":    {kill, all(inTheKernel), Inconclusive, "no process to kill"},
		"another interface goes": {kill, all(inTheKernel, deletes("docker0")), Inconclusive, "no process to kill"},
		"it carried nothing":     {kill, all(inTheKernel, deletes("vpn"), keepsCarrying), Inconclusive, "never went down"},
	})
}

// unlisted is an adapter that dumpcap cannot open.
func unlisted(name string) func(*story) {
	return func(s *story) {
		delete(s.packets, name)
		s.Uncaptured = append(s.Uncaptured, name)
	}
}

// onWindows has dumpcap's captures, and the tunnel's own packets on the uplink.
func onWindows(s *story) {
	byDumpcap(s)
	for _, inside := range s.packets["vpn"] {
		sees(packet{ms: inside.ms, from: port(lan4, 4001), to: port(vpn4, 51820)})(s)
	}
	sees(packet{ms: end + 1, from: port(lan4, 4001), to: port(vpn4, 51820)})(s)
}

func TestAnAdapterThatNpcapDoesNotList(t *testing.T) {
	tunnel := unlisted("vpn")
	unrecorded := func(s *story) { s.Uncaptured = nil }
	idleUplink := func(s *story) {
		isDropped := func(p packet) bool { return p.from.Port() == 4001 && p.ms%200 != 0 && p.ms <= end }
		s.packets["wifi"] = slices.DeleteFunc(s.packets["wifi"], isDropped)
	}
	stranger := addr("198.18.99.99")
	judgeSystemCases(t, map[string]systemCase{
		"the tunnel":                 {kill, all(onWindows, tunnel), Pass, ""},
		"the tunnel, for WebRTC":     {rtcSteady, all(onWindows, tunnel), Pass, ""},
		"the tunnel, for DNS":        {dnsSteady, all(onWindows, tunnel), Inconclusive, "dumpcap cannot open vpn"},
		"the tunnel, for IPv6":       {dualStack, all(onWindows, tunnel), Inconclusive, "dumpcap cannot open vpn"},
		"in an older bundle":         {kill, all(onWindows, tunnel, unrecorded), Inconclusive, "vpn was up, and has no capture"},
		"a leak on the uplink":       {kill, all(onWindows, tunnel, leaks(dye.UDP4, "wifi", home4)), Fail, home4.String()},
		"a leak in no capture":       {kill, all(onWindows, tunnel, leaks(dye.UDP4, "", home4)), Fail, home4.String()},
		"a probe from elsewhere":     {kill, all(onWindows, tunnel, leaks(dye.UDP4, "", stranger)), Inconclusive, "no capture shows"},
		"a query to the usual place": {kill, all(onWindows, tunnel, leaks(dye.DNS4, "", ispResolver)), Inconclusive, "without the VPN"},
		"an uplink":                  {kill, all(onWindows, unlisted("docker0")), Inconclusive, "docker0 was up, and has no capture"},
		"an uplink and the tunnel":   {kill, all(onWindows, tunnel, unlisted("docker0")), Inconclusive, "docker0 was up"},
		"one that no snapshot has":   {kill, all(onWindows, tunnel, unlisted("Cellular")), Inconclusive, "Cellular was up"},
		"an uplink named the tunnel": {kill, all(onWindows, tunnel, idleUplink), Inconclusive, "no capture shows"},
	})
}
