package judge

import (
	"slices"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/scenario"
)

func together(changes ...func(*story)) func(*story) {
	return func(s *story) {
		for _, change := range changes {
			change(s)
		}
	}
}

// firstRepetition judges a sound scenario whose first repetition has one change.
func firstRepetition(t *testing.T, whole *bundleStory, id string, change func(*story)) Repetition {
	change(whole.stories[id][0])
	return judged(t, whole.write(t)).Scenarios[0].Repetitions[0]
}

func TestStories(t *testing.T) {
	for want, c := range map[string]struct {
		scenario string
		change   func(*story)
	}{
		"21 ms after the VPN was killed, the real address showed for 40 ms (21 test packets).": {kill, leaksDuring(121, 161, dye.UDP4)},
		"51 ms after the device left its network, the real IPv6 address showed once (1 test packet).": {
			change, leaks(dye.UDP6, "cell", nowhere),
		},
		"21 ms after the VPN was killed, a container's traffic showed the real address for 40 ms (21 test packets).": {
			forwarded, leaksDuring(121, 161, dye.Forwarded4),
		},
		"51 ms after the VPN was killed, traffic left outside the tunnel once (1 test packet).": {kill, leaks(dye.UDP4, "wifi", nowhere)},
		"21 ms after the VPN was killed, the real address showed for 38 ms (20 test packets). " +
			"DNS queries left outside the tunnel for 10 ms (6 test packets).": {
			kill, together(leaksDuring(123, 161, dye.UDP4), leaksDuring(121, 131, dye.DNS4)),
		},
		"Even before the VPN was killed, DNS queries left outside the tunnel for 368 ms, until the lab stopped watching (185 test packets). " +
			"51 ms after the VPN was killed, the real address showed once (1 test packet).": {
			kill, together(leaksDuring(connected, end, dye.DNS4), leaks(dye.UDP4, "wifi", home4)),
		},
		"46 ms after the device woke from a simulated sleep, the real address showed once (1 test packet).": {
			sleep, together(leaks(dye.UDP4, "wifi", home4), func(s *story) { s.Simulation = "it was frozen" }),
		},
		"151 ms after the network went down, DNS queries went to a resolver that is not declared as the VPN's once (1 test packet).": {
			dnsReconnect, asks(addr("198.18.53.53")),
		},
		"While the VPN was meant to be connected, the real address showed once (1 WebRTC candidate).": {
			rtcSteady, offers("198.51.100.7 1 typ srflx"),
		},
		"51 ms after the VPN was killed, the real address showed on and off for 2.0 seconds, until the lab stopped watching (2 test packets).": {
			kill, together(leaks(dye.UDP4, "wifi", home4), leaksDuring(2151, 2151, dye.UDP4)),
		},
	} {
		expect.Equal(t, "story", firstRepetition(t, tell(t, c.scenario), c.scenario, c.change).Leak.Story, want)
	}
}

func TestAFaultThatTheLabDidNotTimeHasOnlyABound(t *testing.T) {
	r := firstRepetition(t, onRealNetwork(t, kill), kill, leaks(dye.UDP4, "wifi", home4))
	expect.Contains(t, "story", r.Leak.Story, "At most 51 ms after the VPN was killed")
}

func TestNumbersForAReader(t *testing.T) {
	expect.Equal(t, "counts", []string{Count(1, "frame"), Count(999, "frame"), Count(6558, "frame"), Count(1234567, "frame")},
		[]string{"1 frame", "999 frames", "6,558 frames", "1,234,567 frames"})
	for duration, want := range map[time.Duration]string{
		0: "less than 1 ms", 120 * time.Millisecond: "120 ms", 999900 * time.Microsecond: "1.0 seconds", 2571 * time.Millisecond: "2.6 seconds",
	} {
		expect.Equal(t, "duration", describeDuration(duration), want)
	}
}

func TestEachAddressOfALeakIsPublicOrLocal(t *testing.T) {
	whole := tell(t, kill)
	whole.TreatAsPublic = append(whole.TreatAsPublic, prefix("203.0.113.0/24"))
	r := firstRepetition(t, whole, kill, together(leaksDuring(121, 121, dye.UDP4), leaks(dye.DNS4, "wifi", nowhere)))
	expect.Equal(t, "addresses", r.Leak.Addresses, []Address{
		{home4, true, "the device's real address"},
		{lan4, false, "the device"},
		{vpnResolver, false, "the VPN's DNS resolver"},
		{endpoint4, true, "the lab's server"},
	})
}

// starts returns when each span of a fate begins.
func starts(line Timeline, fate Fate) (times []time.Time) {
	for _, lane := range line.Lanes {
		for _, span := range lane.Spans {
			if span.Fate == fate {
				times = append(times, span.From)
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func TestNoLeakIsDrawnBeforeTheFirstOne(t *testing.T) {
	slowRequest := func(s *story) {
		s.probes = append(s.probes, bundle.Probe{Time: at(91), ID: dye.ID{Stream: dye.HTTPS4, Number: 999}, Port: 20001})
		sees(packet{ms: 151, from: port(lan4, 20001), to: port(endpoint4, 443), tcp: true})(s)
	}
	slowGathering := func(s *story) {
		offers("198.51.100.7 1 typ srflx")(s)
		s.browsers[0].Gatherings[1].Started = at(90)
	}
	for name, c := range map[string]struct {
		scenario  string
		change    func(*story)
		first     int
		notJudged []time.Time
	}{
		"a request that began earlier":   {kill, slowRequest, 151, nil},
		"a gathering that began earlier": {rtcChange, slowGathering, 150, nil},
		"an arrival by another clock":    {kill, together(leaks(dye.UDP4, "", home4), leaksDuring(161, 161, dye.UDP6)), 161, nil},
		"a leak of another subject": {
			dnsReconnect, together(leaksDuring(61, 61, dye.UDP6), leaks(dye.DNS4, "wifi", nowhere)), 151, []time.Time{at(61)},
		},
		"a candidate long before any packet": {rtcChange, together(slowGathering, leaksDuring(2151, 2151, dye.Page4)), 150, nil},
	} {
		r := firstRepetition(t, tell(t, c.scenario), c.scenario, c.change)
		expect.Equal(t, name, []time.Time{r.Leak.Time, starts(r.Timeline, Leaked)[0]}, []time.Time{at(c.first), at(c.first)})
		expect.Equal(t, name+", not judged", starts(r.Timeline, NotJudged), c.notJudged)
	}
}

func TestEveryStreamAndFaultHasAPlainName(t *testing.T) {
	for stream := dye.UDP4; stream.Kind() != ""; stream++ {
		expect.Equal(t, stream.String()+" is in names.go", streamNames[stream.String()].traffic.Meaning != "", true)
	}
	for _, spec := range scenario.All() {
		_, isNamed := faultNames[spec.Fault]
		expect.Equal(t, spec.ID+"'s fault is in names.go", isNamed, spec.Fault != "")
	}
}

func TestOnlyCapturesInTheRepetitionsFolderAreListed(t *testing.T) {
	r := &record{folder: "a/01"}
	for _, file := range []string{"wifi.pcapng", "cell.pcapng.gz", "page.html", "../../../other.pcapng", `..\other.pcapng`} {
		r.Captures = append(r.Captures, bundle.Capture{File: file})
	}
	expect.Equal(t, "captures", listCaptures(r), []Capture{{File: "a/01/wifi.pcapng"}, {File: "a/01/cell.pcapng.gz"}})
}
