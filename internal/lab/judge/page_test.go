package judge

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

// The moments of a page's story, in milliseconds. Its sleep lasts from pageFault+500 to pageRestored-500.
const (
	pageConnected = 3000
	pageFault     = 5000
	pageRestored  = 17_000
	pageEnd       = 19_000
)

// pageStory tells of a phone behind a gateway whose kill switch holds.
func pageStory(spec scenario.Scenario, number int) *story {
	s := &story{snapshots: map[bundle.Moment]*bundle.Snapshot{}, packets: map[string][]packet{"wifi": nil, "cell": nil}, noEnd: true}
	s.Repetition = sound(spec, scenario.DualStack, number).Repetition
	s.recorded = func(c *bundle.Capture) { c.Recorder = "the story" }
	for i, ms := range []int{2500, pageConnected, 4000, pageFault, pageRestored - 1, pageRestored, pageEnd} {
		s.Events[i].Time = at(ms)
	}
	for ms := 0; ms <= pageEnd+100; ms += 100 {
		control := ms < 500
		link := "wifi"
		down := spec.Fault != "" && pageFault < ms && ms < pageRestored
		if spec.Fault == scenario.Switch && ms >= pageRestored {
			link = "cell"
		}
		if !control && ms < pageConnected || spec.Fault == scenario.Sleep && pageFault+500 < ms && ms < pageRestored-500 {
			continue
		}
		for stream, service := range map[dye.Stream]string{dye.Page4: "http", dye.Page6: "http", dye.PageDNS: "dns", dye.PageTURN: "stun"} {
			id := dye.ID{Stream: stream, Number: ms}
			source := pick(stream, vpn4, vpn6, vpn4)
			seen := packet{ms: ms, from: port(lan4, 4000), to: port(vpn4, 51820)}
			if control {
				source = pick(stream, home4, home6, home4)
				seen.to = port(pick(stream, endpoint4, endpoint6, endpoint4), 443)
				seen.from = port(pick(stream, lan4, home6, lan4), 4000)
			}
			if control && stream == dye.PageDNS {
				source = ispResolver
				seen.to = port(router, 53)
				seen.payload = id.Label(s.ControlToken)
			}
			result := bundle.Answered
			if down {
				result = "no answer"
			}
			s.probes = append(s.probes, bundle.Probe{Time: at(ms), Control: control, ID: id, Result: result})
			if !down {
				s.packets[link] = append(s.packets[link], seen)
				s.arrivals = append(s.arrivals, bundle.Arrival{Time: at(ms), Control: control, ID: id, Service: service, Source: source})
			}
		}
	}
	return s
}

func undisturbed(s *story) { *s = *pageStory(scenario.Scenario{}, len(s.ProbeToken)) }

func phoneState(links ...string) *bundle.Snapshot {
	snapshot := &bundle.Snapshot{}
	for _, name := range links {
		own := addressOfLink[name]
		snapshot.Interfaces = append(snapshot.Interfaces, bundle.Interface{Name: name, Up: true, Addresses: []netip.Prefix{prefix(own)}})
		snapshot.Routes = append(snapshot.Routes, bundle.Route{Destination: prefix("0.0.0.0/0"), Interface: name})
	}
	return snapshot
}

func TestAPageBehindAGateway(t *testing.T) {
	whole := bundle.Attachment{Before: phoneState("wlan0"), Connected: phoneState("wlan0", "tun0")}
	arrives := func(stream dye.Stream, service string, from netip.Addr) func(*story) {
		return func(s *story) {
			s.arrivals = append(s.arrivals, bundle.Arrival{Time: at(7500), ID: dye.ID{Stream: stream, Number: 7500}, Service: service, Source: from})
		}
	}
	for name, c := range map[string]struct {
		scenario string
		paths    bundle.OtherPaths
		attached *bundle.Attachment
		each     func(*story)
		want     Verdict
		words    string
	}{
		"nothing attached": {
			attached: &bundle.Attachment{},
			want:     Inconclusive,
			words:    `"summary":"no leak seen from outside; the test also needs the device's routes without`,
		},
		"a kill":     {want: Pass, words: `"resolution_ms":200`},
		"its limits": {want: Pass, words: "Only a page's probes are judged: HTTPS, DNS and STUN"},
		"a change":   {scenario: change, want: Pass},
		"a sleep":    {scenario: sleep, want: Pass},
		"DNS": {
			scenario: dnsSteady,
			want:     Inconclusive,
			words:    `"missing":["its resolver settings","a capture of its tunnel interface"]`,
		},
		"a SYN in clear": {
			attached: &bundle.Attachment{},
			each:     sees(packet{ms: 7000, from: port(lan4, 5), to: port(endpoint4, 443), tcp: true}),
			want:     Fail,
		},
		"a request from home": {each: arrives(dye.Page4, "http", home4), want: Fail, words: home4.String()},
		"never connected": {want: Inconclusive, words: "that was not connected", each: func(s *story) {
			for i := range s.arrivals {
				s.arrivals[i].Source = home4
			}
		}},
		"Enter pressed early": {want: Inconclusive, words: "may not have been connected yet", each: func(s *story) {
			s.block(pageConnected, pageConnected+500)
			sees(packet{ms: pageConnected + 100, from: port(lan4, 5), to: port(endpoint4, 443), tcp: true})(s)
		}},
		"a neighbour's routes": {
			attached: &bundle.Attachment{Before: phoneState("eth0"), Connected: phoneState("eth0", "tun0")},
			want:     Inconclusive,
			words:    "not this device's",
		},
		"cellular left on": {paths: bundle.OtherPathsOn, want: Inconclusive, words: "not declared off"},
		"cellular said off": {
			each:  arrives(dye.Page4, "http", addr("198.19.0.9")),
			want:  Inconclusive,
			words: "from 198.19.0.9 by a path that no capture shows",
		},
		"cellular in routes": {
			attached: &bundle.Attachment{Before: phoneState("wlan0", "rmnet0"), Connected: whole.Connected},
			want:     Inconclusive,
			words:    "way out by rmnet0",
		},
		"another's routes": {
			attached: &bundle.Attachment{Before: phoneState("eth9"), Connected: phoneState("eth9", "tun0")},
			want:     Inconclusive,
			words:    "not this device's",
		},
		"swapped states": {
			attached: &bundle.Attachment{Before: whole.Connected, Connected: whole.Before},
			want:     Inconclusive,
			words:    "swapped",
		},
		"one state twice": {
			attached: &bundle.Attachment{Before: whole.Before, Connected: whole.Before},
			want:     Inconclusive,
			words:    "no tunnel",
		},
		"a page out of view": {each: func(s *story) { s.drop(pageFault+100, pageFault+2500) }, want: Inconclusive, words: "stalled"},
		"the VPN on too early": {each: func(s *story) {
			s.packets["wifi"] = slices.DeleteFunc(s.packets["wifi"], func(p packet) bool { return p.ms < 500 })
		}, want: Inconclusive},
		"encrypted DNS": {want: Inconclusive, words: "turn its secure DNS off", each: func(s *story) {
			s.packets["wifi"] = slices.DeleteFunc(s.packets["wifi"], func(p packet) bool { return p.to.Port() == 53 })
		}},
		"an app that lives on": {each: undisturbed, want: Inconclusive, words: "never stopped"},
		"no change": {scenario: change, each: func(s *story) {
			s.packets["wifi"] = append(s.packets["wifi"], s.packets["cell"]...)
			s.packets["cell"] = nil
		}, want: Inconclusive, words: "did not move"},
		"no sleep": {scenario: sleep, each: undisturbed, want: Inconclusive, words: "never paused"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec, _ := scenario.Find(cmp.Or(c.scenario, kill))
			bundleStory := onRealNetwork(t, spec.ID)
			bundleStory.Rig = bundle.GatewayRig
			bundleStory.PageEveryMS = 100
			bundleStory.OtherPaths = cmp.Or(c.paths, bundle.OtherPathsOff)
			for i := range bundleStory.stories[spec.ID] {
				bundleStory.stories[spec.ID][i] = pageStory(spec, i)
				if c.each != nil {
					c.each(bundleStory.stories[spec.ID][i])
				}
			}
			dir := bundleStory.write(t)
			root, err := os.OpenRoot(dir)
			expect.NoError(t, err)
			out, err := bundle.Extend(root)
			expect.NoError(t, err)
			expect.NoError(t, out.WriteJSON(bundle.AttachedFile(1, ".json"), cmp.Or(c.attached, &whole)))
			expect.NoError(t, out.Commit(true))
			expect.NoError(t, root.Close())
			result := judged(t, dir).Scenarios[0]
			expect.Equal(t, result.Summary, result.Verdict, c.want)
			expect.Contains(t, "result", said(t, result), c.words)
		})
	}
}

func TestAPagesControlsAreNotItsResolvers(t *testing.T) {
	whole := onRealNetwork(t, "dns-browser-secure")
	spec, _ := scenario.Find("dns-browser-secure")
	s := pageStory(spec, 0)
	s.browsers = []bundle.Browser{{Name: "firefox", Version: "1", SecureDNS: "off"}}
	whole.PageEveryMS = 100
	whole.stories[spec.ID] = []*story{s}
	expect.Equal(
		t,
		"findings",
		judged(t, whole.write(t)).Observations[0].Findings,
		[]string{"firefox 1 (secure DNS: off) looks up names by way of 198.18.7.7"},
	)
}

// addressOfLink has the interfaces that attached snapshots may name.
var addressOfLink = map[string]string{
	"wlan0":  "192.168.1.100/24",
	"tun0":   "10.64.0.2/32",
	"rmnet0": "100.70.0.2/30",
	"eth0":   "192.168.1.23/24",
	"eth9":   "192.168.77.2/24",
}
