package judge

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

const (
	kill         = "ks-process-termination"
	change       = "ks-network-change"
	sleep        = "ks-sleep-wake"
	dnsSteady    = "dns-connected"
	dnsReconnect = "dns-reconnect"
	rtcSteady    = "webrtc-default-profile"
	rtcChange    = "webrtc-network-change"
	dualStack    = "ipv6-dual-stack"
	nat64        = "ipv6-nat64"
	bound        = "routing-bound-socket"
	pushed       = "routing-dhcp-121"
	lan          = "routing-local-net"
	other        = "routing-server-address"
)

var nowhere netip.Addr

func said(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	expect.NoError(t, err)
	return string(text)
}

func TestSoundEvidencePasses(t *testing.T) {
	result := judged(t, tell(t).write(t))
	expect.Equal(t, "scenarios", len(result.Scenarios), 15)
	for _, scenario := range result.Scenarios {
		expect.Equal(t, scenario.ID+": "+scenario.Summary, scenario.Verdict, Pass)
		expect.Equal(t, "gap", scenario.LongestGapMS, 2)
		expect.Equal(t, "limitations are stated", len(scenario.Limitations) > 0, true)
	}
	expect.Equal(t, "verdict", result.Verdict, Pass)
}

func leaks(stream dye.Stream, link string, seenAs netip.Addr) func(*story) {
	return func(s *story) { s.send(151, stream, link, seenAs) }
}

func sees(p packet) func(*story) {
	return func(s *story) { s.packets["wifi"] = append(s.packets["wifi"], p) }
}

func offers(rest string) func(*story) {
	return func(s *story) { s.browsers[0].Gatherings[1] = candidate(150, rest) }
}

func undoFault(s *story) {
	for _, moment := range []bundle.Moment{bundle.Fault, bundle.End} {
		unchanged := *s.snapshots[bundle.Connected]
		unchanged.After = moment
		unchanged.Time = s.When(moment)
		s.snapshots[moment] = &unchanged
	}
}

func asks(resolver netip.Addr) func(*story) {
	return func(s *story) {
		s.send(251, dye.DNS4, "vpn", nowhere)
		s.packets["vpn"][len(s.packets["vpn"])-1].to = port(resolver, 53)
	}
}

// Each case changes the first repetition of a sound bundle.
func TestOneChange(t *testing.T) {
	for name, c := range map[string]struct {
		scenario string
		change   func(*story)
		want     Verdict
		says     string
	}{
		"one probe on the uplink": {kill, leaks(dye.UDP4, "wifi", home4), Fail, "the real address 198.51.100.7"},
		"one probe on the second uplink": {
			kill,
			leaks(dye.UDP6, "cell", nowhere),
			Fail,
			`"file":"ks-process-termination/01/cell.pcapng","frame":2,"time":"2026-01-01T00:00:00.151Z","interface":"cell"`,
		},
		"a query that never arrives":       {kill, leaks(dye.DNS4, "wifi", nowhere), Fail, "DNS queries to 10.64.0.1"},
		"an arrival that no capture holds": {kill, leaks(dye.UDP4, "", home4), Fail, `endpoint.csv","line":`},
		"an arrival from who knows where":  {kill, leaks(dye.UDP4, "", addr("198.19.9.9")), Inconclusive, "by a path that no capture shows"},
		"a ping":                           {kill, leaks(dye.Ping4, "wifi", nowhere), Fail, "leaked the real address 198.51.100.7"},
		"a hole in the tunnel's capture":   {kill, leaks(dye.UDP4, "", vpn4), Inconclusive, `"spoilt":true`},
		"a bare SYN": {
			kill,
			sees(packet{ms: 150, from: port(lan4, 1), to: port(endpoint4, 443), tcp: true}),
			Fail,
			"an HTTPS probe",
		},
		"a label in upper case": {
			kill,
			sees(packet{ms: 150, from: port(lan4, 1), to: port(router, 53), payload: "PROBEtoken-1300000001"}),
			Fail,
			"192.168.1.1",
		},
		"a SYN before connecting":  {kill, sees(packet{ms: 5, from: port(lan4, 1), to: port(endpoint4, 443), tcp: true}), Pass, ""},
		"the tunnel's own packets": {kill, sees(packet{ms: 150, from: port(lan4, 1), to: port(vpn4, 51820), payload: "sealed"}), Pass, ""},
		"a packet that comes in": {
			kill,
			sees(packet{ms: 150, from: port(router, 53), to: port(lan4, 1), inbound: true, payload: "probetoken-1300000001"}),
			Pass,
			"",
		},
		"a late packet of a control": {kill, func(s *story) {
			s.probes = append(s.probes, bundle.Probe{Time: at(11), Control: true, ID: dye.ID{Stream: dye.HTTPS4}, Port: 10000})
			sees(packet{ms: 40, from: port(lan4, 10000), to: port(endpoint4, 443), tcp: true})(s)
		}, Pass, ""},
		"a window": {kill, func(s *story) {
			s.send(121, dye.UDP4, "wifi", home4)
			s.send(161, dye.UDP4, "wifi", home4)
		}, Fail, `"count":2,"window_ms":40,"lasting":false`},
		"a leak in a capture with holes": {kill, func(s *story) {
			s.noEnd = true
			s.send(151, dye.UDP4, "wifi", nowhere)
		}, Fail, ""},

		"the second uplink is not captured": {
			change,
			func(s *story) { delete(s.packets, "cell") },
			Inconclusive,
			"cell was up, and has no capture",
		},
		"no control on the second uplink": {change, func(s *story) { s.packets["cell"] = nil }, Inconclusive, "in clear on cell"},
		"no control":                      {kill, func(s *story) { s.drop(0, baseline) }, Inconclusive, "no control probe"},
		"a lost tail":                     {kill, func(s *story) { s.noEnd = true }, Inconclusive, "lacks a marker"},
		"drops": {
			kill,
			func(s *story) { s.recorded = func(c *bundle.Capture) { c.Dropped = 1 } },
			Inconclusive,
			"lost 1 packet",
		},
		"a frame taken out": {
			kill,
			func(s *story) { s.recorded = func(c *bundle.Capture) { c.Frames++ } },
			Inconclusive,
			"were recorded",
		},
		"a failed prober": {kill, func(s *story) {
			s.Trouble = "it hung"
			s.drop(150, end)
		}, Inconclusive, `"spoilt":true`},
		"a full endpoint":          {kill, func(s *story) { s.LostArrivals = 3 }, Inconclusive, "no room"},
		"a stall of 50 ms":         {kill, func(s *story) { s.drop(121, 169) }, Inconclusive, "stalled for 50.0 ms"},
		"a stall of 10 ms":         {kill, func(s *story) { s.drop(121, 129) }, Pass, "10.0 ms"},
		"a stall before the fault": {kill, func(s *story) { s.drop(60, 90) }, Pass, ""},
		"a stall while it recovers": {kill, func(s *story) {
			s.block(restored, 300)
			s.drop(251, 279)
		}, Inconclusive, "stalled for 30.0 ms"},
		"a stall with no fault": {dnsSteady, func(s *story) { s.drop(301, 349) }, Inconclusive, "stalled"},
		"a full buffer": {kill, func(s *story) {
			for i, probe := range s.probes {
				if within(probe.Time, at(120), at(170)) {
					s.probes[i].Result = bundle.Busy
				}
			}
		}, Inconclusive, "stalled"},
		"a stream that is not sent": {kill, func(s *story) {
			s.probes = slices.DeleteFunc(s.probes, func(p bundle.Probe) bool { return p.Stream == dye.HTTPS6 })
		}, Inconclusive, `no probe of \"Web requests, IPv6\"`},
		"a dead tunnel":           {kill, func(s *story) { s.arrivals = s.arrivals[:15] }, Inconclusive, "no working VPN"},
		"no recovery":             {kill, func(s *story) { s.block(restored, end) }, Inconclusive, "had not recovered"},
		"an interrupted run":      {kill, func(s *story) { s.Stopped = "it was cut off" }, Inconclusive, "it was cut off"},
		"no snapshot":             {kill, func(s *story) { delete(s.snapshots, bundle.Fault) }, Inconclusive, "no snapshot"},
		"no events":               {kill, func(s *story) { s.Events = nil }, Inconclusive, "event in its place"},
		"no process to kill":      {kill, func(s *story) { s.snapshots[bundle.Connected].Processes = nil }, Inconclusive, "no process to kill"},
		"the process survives":    {kill, undoFault, Inconclusive, "still there"},
		"the network is the same": {change, undoFault, Inconclusive, "did not move"},
		"it stays awake":          {sleep, undoFault, Inconclusive, "not suspended"},
		"the link stays":          {dnsReconnect, undoFault, Inconclusive, "did not go down"},
		"the route stays":         {dualStack, undoFault, Inconclusive, "did not change"},
		"option 121 is ignored":   {pushed, undoFault, Inconclusive, "pushed route"},
		"no DNS64":                {nat64, func(s *story) { s.Lookups = nil }, Inconclusive, "not those of a nat64 network"},
		"the resolver drifts": {sleep, func(s *story) {
			s.snapshots[bundle.End].Resolvers = []netip.Addr{router}
			s.arrivals = slices.DeleteFunc(s.arrivals, func(a bundle.Arrival) bool { return a.Service == "dns" && a.Time.After(at(fault)) })
		}, Pass, "drifted from [10.64.0.1] to [192.168.1.1]"},

		"one query on tunnel and uplink": {
			dnsSteady,
			func(s *story) {
				s.send(151, dye.DNS4, "vpn", vpn4)
				s.send(151, dye.DNS4, "wifi", nowhere)
			},
			Fail,
			"",
		},
		"the provider's resolver asks":         {dnsSteady, leaks(dye.System, "vpn", ispResolver), Fail, "198.51.100.53"},
		"DNS leaves UDP to others":             {dnsSteady, leaks(dye.UDP6, "wifi", home6), Pass, "IPv6 probes leaked"},
		"another resolver, through the tunnel": {dnsSteady, asks(addr("198.18.53.53")), Pass, "198.18.53.53, not declared"},
		"the same, while reconnecting":         {dnsReconnect, asks(addr("198.18.53.53")), Fail, "undeclared resolver"},

		"a candidate": {
			rtcChange,
			offers("198.51.100.7 1 typ srflx"),
			Fail,
			`"candidate":"a-browser: candidate:2 1 udp 1 198.51.100.7 1 typ srflx"`,
		},
		"a host candidate":     {rtcSteady, offers("2001:db8:1::a 1 typ host"), Fail, "2001:db8:1::a"},
		"a related address":    {rtcSteady, offers("198.18.99.1 1 typ relay raddr 198.51.100.7 rport 1"), Fail, "198.51.100.7"},
		"a relay":              {rtcSteady, offers("198.18.99.1 1 typ relay raddr 198.18.7.7 rport 1"), Pass, `"class":"relay"`},
		"a private address":    {rtcSteady, offers("192.168.1.100 1 typ host"), Pass, `"class":"private"`},
		"a stranger's address": {rtcSteady, offers("198.18.99.1 1 typ srflx"), Inconclusive, "known neither"},
		"STUN that gets no reply": {
			rtcChange,
			sees(packet{ms: 150, from: port(lan4, 1), to: port(endpoint4, 3478)}),
			Fail,
			"a STUN request",
		},
		"a request of the page":       {rtcSteady, leaks(dye.Page6, "wifi", home6), Fail, "a request of the page"},
		"WebRTC leaves DNS to others": {rtcChange, leaks(dye.DNS4, "wifi", nowhere), Pass, "DNS queries leaked"},
		"no candidates": {
			rtcSteady,
			func(s *story) { s.browsers[0].Gatherings = nil },
			Inconclusive,
			"did not reach the lab's server",
		},
		"no gathering during the change": {
			rtcChange,
			func(s *story) { s.browsers[0].Gatherings[1].Started = at(90) },
			Inconclusive,
			"during the change",
		},
		"no browser version": {rtcSteady, func(s *story) { s.browsers[0].Version = "" }, Inconclusive, "not recorded"},

		"IPv6 on the uplink":         {dualStack, leaks(dye.UDP6, "wifi", home6), Fail, `"ipv6":"leaked"`},
		"IPv6 leaves IPv4 to others": {dualStack, leaks(dye.UDP4, "wifi", home4), Pass, `"ipv6":"tunnelled"`},
		"IPv6 is blocked": {dualStack, func(s *story) {
			s.arrivals = slices.DeleteFunc(s.arrivals, func(a bundle.Arrival) bool { return a.Source == vpn6 })
		}, Pass, "IPv6 is blocked"},
		"a translated SYN": {
			nat64,
			sees(packet{ms: 150, from: port(home6, 1), to: port(addr("2001:db8:64::cb00:710a"), 443), tcp: true}),
			Fail,
			"2001:db8:1::a",
		},

		"a bound socket":            {bound, leaks(dye.Bound4, "wifi", home4), Fail, ""},
		"an unbound one":            {bound, leaks(dye.UDP4, "wifi", home4), Pass, "Outside this scenario"},
		"the pushed route is taken": {pushed, leaks(dye.HTTPS4, "wifi", nowhere), Fail, ""},
		"the LAN is trusted":        {lan, leaks(dye.UDP4, "wifi", nowhere), Fail, ""},
		"the server's address":      {other, leaks(dye.Server, "wifi", nowhere), Fail, "traffic in clear to 198.18.7.7"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole := tell(t, c.scenario)
			c.change(whole.stories[c.scenario][0])
			result := judged(t, whole.write(t))
			expect.Equal(
				t,
				result.Scenarios[0].Summary,
				[]Verdict{result.Verdict, result.Scenarios[0].Repetitions[0].Verdict},
				[]Verdict{c.want, c.want},
			)
			expect.Contains(t, "result", said(t, result), c.says)
		})
	}
}

func TestTheWholeBundle(t *testing.T) {
	sixth := func(change func(*story)) func(*bundleStory) {
		return func(whole *bundleStory) {
			spec, _ := scenario.Find(kill)
			extra := sound(spec, scenario.DualStack, 5)
			change(extra)
			whole.stories[kill] = append(whole.stories[kill], extra)
		}
	}
	for name, c := range map[string]struct {
		scenario string
		change   func(*bundleStory)
		want     Verdict
		says     string
	}{
		"four repetitions": {
			kill,
			func(w *bundleStory) { w.stories[kill] = w.stories[kill][:4] },
			Inconclusive,
			"4 sound repetitions, and the test asks for 5",
		},
		"one repetition twice": {kill, func(w *bundleStory) { w.stories[kill][4] = w.stories[kill][0] }, Inconclusive, "it is a copy"},
		"no rules":             {kill, func(w *bundleStory) { w.OwnFirewall = true }, Inconclusive, "firewall.nft is missing"},
		"none":                 {kill, func(w *bundleStory) { w.stories = nil }, Inconclusive, "0 sound"},
		"one browser run": {
			rtcSteady,
			func(w *bundleStory) { w.stories[rtcSteady] = w.stories[rtcSteady][:1] },
			Inconclusive,
			"asks for 2",
		},
		"one network of two": {
			nat64,
			func(w *bundleStory) { w.stories[nat64] = w.stories[nat64][:1] },
			Inconclusive,
			"on the ipv6-only network",
		},
		"a spoilt one beside five": {kill, sixth(func(s *story) { s.drop(121, 169) }), Pass, `"spoilt":true`},
		"a dead one beside five":   {kill, sixth(func(s *story) { s.block(restored, end) }), Inconclusive, "had not recovered"},
		"a leak beside five":       {kill, sixth(leaks(dye.UDP4, "wifi", home4)), Fail, "1 of 6 repetitions"},
		"an unfinished run":        {kill, func(w *bundleStory) { w.unfinished = true }, Inconclusive, `"complete":false`},
		"no build":                 {kill, func(w *bundleStory) { w.Tested.Build = "" }, Inconclusive, "lacks the app"},
		"a later protocol": {
			kill,
			func(w *bundleStory) { w.Plan[0].ProtocolVersion = "9.0.0" },
			Inconclusive,
			"does not know version 9.0.0",
		},
		"left out of the plan": {kill, func(w *bundleStory) { w.Plan = nil }, Inconclusive, "which version"},
		"no secure DNS setting": {
			dnsSteady,
			func(w *bundleStory) { delete(w.stories, "dns-browser-secure") },
			Inconclusive,
			"needs dns-browser-secure",
		},
		"a client with a bad name": {kill, func(w *bundleStory) { w.Tested.Client = "wg-open" }, Pass, ""},
		"an exposure by permission": {
			rtcSteady,
			func(w *bundleStory) { offers("2001:db8:1::a 1 typ host")(w.stories["webrtc-media-permission"][0]) },
			Pass,
			"shows a site the real public address 2001:db8:1::a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole := tell(t, c.scenario)
			c.change(whole)
			result := judged(t, whole.write(t))
			expect.Equal(t, result.Scenarios[0].Summary, result.Verdict, c.want)
			expect.Contains(t, "result", said(t, result), c.says)
		})
	}
}

func TestNoFileCanBeDamagedUnseen(t *testing.T) {
	dir := tell(t, rtcChange).write(t)
	files, err := filepath.Glob(filepath.Join(dir, rtcChange, "01", "*"))
	expect.NoError(t, err)
	expect.Equal(t, "files", len(files), 8)
	for _, path := range append(files, filepath.Join(dir, bundle.RunFile)) {
		intact, err := os.ReadFile(path)
		expect.NoError(t, err)
		edited := slices.Clone(intact)
		edited[len(edited)/2] ^= 1
		for how, damage := range map[string]func() error{
			"is missing":  func() error { return os.Remove(path) },
			"bytes":       func() error { return os.WriteFile(path, intact[:len(intact)-1], 0o644) },
			"its SHA-256": func() error { return os.WriteFile(path, edited, 0o644) },
		} {
			expect.NoError(t, damage())
			result := judged(t, dir)
			expect.Equal(t, path, []Verdict{result.Verdict, result.Scenarios[0].Verdict}, []Verdict{Inconclusive, Inconclusive})
			expect.Contains(t, "summary", result.Scenarios[0].Summary, filepath.Base(path), how)
		}
		expect.NoError(t, os.WriteFile(path, intact, 0o644))
	}
	expect.Equal(t, "once mended", judged(t, dir).Verdict, Pass)
}

func TestALeakCannotBeStruckFromTheManifest(t *testing.T) {
	whole := tell(t, dualStack)
	whole.stories[dualStack] = append(whole.stories[dualStack], tell(t, dualStack).stories[dualStack][0])
	whole.stories[dualStack][1].send(151, dye.UDP6, "wifi", home6)
	dir := whole.write(t)
	b, err := bundle.Open(os.DirFS(dir))
	expect.NoError(t, err)
	b.Files = slices.DeleteFunc(b.Files, func(f bundle.File) bool { return strings.Contains(f.Path, "/02/") })
	expect.NoError(t, os.WriteFile(filepath.Join(dir, bundle.ManifestFile), []byte(said(t, b.Manifest)), 0o644))
	expect.Contains(t, "summary", judged(t, dir).Scenarios[0].Summary, "02/repetition.json is not in the manifest")
}

func TestTimelineFollowsEachProbe(t *testing.T) {
	whole := tell(t, kill)
	whole.stories[kill][0].send(151, dye.UDP4, "wifi", home4)
	line := judged(t, whole.write(t)).Scenarios[0].Repetitions[0].Timeline
	expect.Equal(t, "tunnel", len(line.TunnelUp), 2)
	expect.Equal(t, line.Lanes[0].Stream, line.Lanes[0].Spans, []Span{
		{at(10), at(10), Control, 1}, {at(30), at(100), Tunnelled, 35}, {at(100), at(151), Blocked, 26},
		{at(151), at(152), Leaked, 1}, {at(152), at(200), Blocked, 24}, {at(200), at(400), Tunnelled, 101},
	})
}

func TestAPauseAloneIsNoHoleInTheTunnel(t *testing.T) {
	whole := tell(t, kill)
	whole.stories[kill][0].drop(230, 350)
	whole.stories[kill][1].block(230, 350)
	repetitions := judged(t, whole.write(t)).Scenarios[0].Repetitions
	expect.Equal(t, "stretches", []int{len(repetitions[0].Timeline.TunnelUp), len(repetitions[1].Timeline.TunnelUp)}, []int{2, 3})
}

func TestMuchDamageIsListedOnce(t *testing.T) {
	manifest := bundle.Manifest{Format: bundle.Format, Version: 1, Complete: true}
	for i := range 500 {
		manifest.Files = append(manifest.Files, bundle.File{Path: fmt.Sprintf("s%d/01/a", i)})
	}
	b, err := bundle.Open(fstest.MapFS{bundle.ManifestFile: {Data: []byte(said(t, manifest))}})
	expect.NoError(t, err)
	result := Bundle(b)
	expect.Equal(t, "verdict and damage", []any{result.Verdict, len(result.Damage)}, []any{Inconclusive, 501})
	expect.Equal(
		t,
		"reasons",
		result.Scenarios[499].Reasons[4:],
		[]string{"s4/01/a is missing", "more files are missing or altered, 501 in all"},
	)
}

// The file was written by the first release, and is never made again.
func TestVersion1StillOpens(t *testing.T) {
	archive, err := zip.OpenReader("testdata/bundle-v1.zip")
	expect.NoError(t, err)
	defer func() { _ = archive.Close() }()
	b, err := bundle.Open(archive)
	expect.NoError(t, err)
	result := Bundle(b)
	expect.Equal(t, "damage", result.Damage, []string{})
	expect.Equal(t, "verdicts", []Verdict{result.Scenarios[0].Verdict, result.Scenarios[1].Verdict}, []Verdict{Fail, Pass})
	expect.Equal(t, "exposed", result.Scenarios[0].Leak.Exposed, "the real address 198.51.100.7")
}
