package judge

import (
	"maps"
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/dye"
)

// A pause longer than one of these ends a span, so that a stall shows as a hole.
const (
	pulsePause  = 2 * MaxGap
	tunnelPause = 90 * time.Millisecond
	slowPause   = 300 * time.Millisecond
)

// point is a probe at the time at which it is drawn.
type point struct {
	at   time.Time
	fate Fate
}

// drawTimeline also counts the probes of each fate. The leak is nil if there is none.
func drawTimeline(t *trace, leak *Leak) (Timeline, map[Fate]int) {
	totals := map[Fate]int{Tunnelled: 0, Blocked: 0, Leaked: 0, Control: 0}
	if len(t.probes) == 0 {
		return Timeline{}, totals
	}
	line := Timeline{Start: t.probes[0].Time, End: t.probes[len(t.probes)-1].Time, Events: t.Events, Fault: nameFault(t.scenario.Fault).mark}
	points := map[dye.Stream][]point{}
	leakTimes := findLeakTimes(t, leak)
	pageSlack := 2 * pageTurn(t.run)
	end := t.When(bundle.End)
	// Where only slow streams run, a pause is no hole in the tunnel unless a probe went astray in it.
	allowedTunnelPause := slowPause
	for _, probe := range t.probes {
		fate := fateOf(t, probe)
		if fate == Blocked && !end.IsZero() && probe.Time.After(end) {
			continue // The lab may have stopped it before it was sent.
		}
		totals[fate]++
		points[probe.Stream] = append(points[probe.Stream], placeProbe(probe, fate, leakTimes))
		if !probe.Control && t.cameThrough[probe.ID] && !t.run.ByPage() {
			line.TunnelUp = extendSpans(line.TunnelUp, probe.Time, Tunnelled, allowedTunnelPause)
			allowedTunnelPause = slowPause
		} else {
			allowedTunnelPause = tunnelPause
		}
	}
	// A browser sends a request again if it gets no answer, so only the arrival says when a page's probe came through.
	for _, arrival := range t.arrivals {
		if t.run.ByPage() && !arrival.Control && t.cameThrough[arrival.ID] && t.inside[arrival.Source] {
			line.TunnelUp = extendSpans(line.TunnelUp, arrival.Time, Tunnelled, tunnelPause+pageSlack)
		}
	}
	for _, stream := range slices.Sorted(maps.Keys(points)) {
		name := streamNames[stream.String()]
		spans := joinPoints(points[stream], allowedPause(stream)+pageSlack)
		line.Lanes = append(line.Lanes, Lane{Traffic: name.traffic, Variant: name.variant, Stream: stream.String(), Spans: spans})
	}
	for _, browser := range t.browsers {
		line.Lanes = append(line.Lanes, gatheringLane(t, browser, leak))
	}
	return line, totals
}

// findLeakTimes returns when each probe that counts against the scenario first got out.
func findLeakTimes(t *trace, leak *Leak) map[dye.ID]time.Time {
	times := map[dye.ID]time.Time{}
	for _, e := range slices.Backward(t.escapes) {
		if t.isOfSubject(e) {
			times[e.id] = notBeforeLeak(e.Time, leak)
		}
	}
	return times
}

// notBeforeLeak corrects a time that another clock puts just before the first leaked packet.
func notBeforeLeak(at time.Time, leak *Leak) time.Time {
	if at.Before(leak.Time) {
		return leak.Time
	}
	return at
}

// placeProbe draws a leak where it got out. A slow request may have begun long before.
func placeProbe(probe bundle.Probe, fate Fate, leakTimes map[dye.ID]time.Time) point {
	if fate != Leaked {
		return point{probe.Time, fate}
	}
	gotOut, counts := leakTimes[probe.ID]
	if !counts {
		return point{probe.Time, NotJudged}
	}
	return point{gotOut, Leaked}
}

func joinPoints(points []point, allowedPause time.Duration) []Span {
	slices.SortStableFunc(points, func(a, b point) int { return a.at.Compare(b.at) })
	var spans []Span
	for _, p := range points {
		spans = extendSpans(spans, p.at, p.fate, allowedPause)
	}
	return spans
}

func fateOf(t *trace, probe bundle.Probe) Fate {
	switch {
	case probe.Control:
		return Control
	case t.leaked[probe.ID]:
		return Leaked
	case t.tunnelled[probe.ID] || t.cameThrough[probe.ID]:
		return Tunnelled
	}
	return Blocked
}

func allowedPause(stream dye.Stream) time.Duration {
	if stream.Kind() == dye.UDP || stream == dye.DNS4 || stream == dye.DNS6 {
		return pulsePause
	}
	return slowPause
}

// extendSpans adds one probe. After a short pause the last span reaches up to it, even if the probe's fate starts a new span.
func extendSpans(spans []Span, at time.Time, fate Fate, allowedPause time.Duration) []Span {
	if len(spans) > 0 {
		last := &spans[len(spans)-1]
		isSamePhase := (last.Fate == Control) == (fate == Control)
		if isSamePhase && at.Sub(last.To) <= allowedPause {
			last.To = at
			if last.Fate == fate {
				last.Count++
				return spans
			}
		}
	}
	return append(spans, Span{From: at, To: at, Fate: fate, Count: 1})
}

func gatheringLane(t *trace, browser bundle.Browser, leak *Leak) Lane {
	var points []point
	for _, gathering := range browser.Gatherings {
		points = append(points, placeGathering(t, gathering, leak))
	}
	return Lane{Traffic: callTraffic, Variant: browser.Name, Spans: joinPoints(points, slowPause)}
}

// placeGathering draws one that leaked at its first candidate with a real address.
func placeGathering(t *trace, gathering bundle.Gathering, leak *Leak) point {
	for _, offered := range gathering.Candidates {
		if !slices.ContainsFunc(t.parseCandidate(offered.Line), func(c Candidate) bool { return c.Class == classOutside }) {
			continue
		}
		counts := func(e escape) bool { return e.Candidate != "" && e.Time.Equal(offered.Time) && t.isOfSubject(e) }
		if !slices.ContainsFunc(t.escapes, counts) {
			return point{offered.Time, NotJudged}
		}
		return point{notBeforeLeak(offered.Time, leak), Leaked}
	}
	if t.offers(gathering, classVPN) {
		return point{gathering.Started, Tunnelled}
	}
	return point{gathering.Started, Blocked}
}
