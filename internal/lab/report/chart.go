package report

import (
	"fmt"
	"slices"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/judge"
)

// chart is a timeline with its times turned into percentages of its width.
type chart struct {
	Rows         []chartRow
	Marks, Ticks []chartMark
	Fault        *bar
	// HasUnjudged is set if the legend has to explain such bars.
	HasUnjudged bool
}

type chartRow struct {
	Name, Variant, Meaning string
	Bars                   []bar
}

type bar struct {
	Left, Width  string
	Class, Title string
}

type chartMark struct{ Left, Label string }

var tunnelRow = judge.Traffic{Name: "VPN working", Meaning: "The times at which test packets came through the tunnel to the lab's server."}

var fateNames = map[judge.Fate]string{
	judge.Tunnelled: "went into the tunnel",
	judge.Blocked:   "blocked",
	judge.Leaked:    "leaked",
	judge.Control:   "sent outside the tunnel on purpose",
	judge.NotJudged: "got out, and not judged here",
}

func newChart(line judge.Timeline) *chart {
	length := line.End.Sub(line.Start)
	if length <= 0 {
		return nil
	}
	percent := func(d time.Duration) string {
		return fmt.Sprintf("%.3f", 100*min(1, max(0, float64(d)/float64(length))))
	}
	newBar := func(from, to time.Time, class, what string) bar {
		start := from.Sub(line.Start)
		title := fmt.Sprintf("%s, from %.3f s for %.0f ms", what, start.Seconds(), to.Sub(from).Seconds()*1000)
		return bar{Left: percent(start), Width: percent(to.Sub(from)), Class: class, Title: title}
	}

	c := &chart{Rows: []chartRow{{Name: tunnelRow.Name, Meaning: tunnelRow.Meaning}}}
	for _, span := range line.TunnelUp {
		c.Rows[0].Bars = append(c.Rows[0].Bars, newBar(span.From, span.To, "up", tunnelRow.Name))
	}
	for _, lane := range line.Lanes {
		row := chartRow{Name: lane.Name, Variant: lane.Variant, Meaning: lane.Meaning}
		for _, span := range lane.Spans {
			row.Bars = append(row.Bars, newBar(span.From, span.To, string(span.Fate), fmt.Sprintf("%d %s", span.Count, fateNames[span.Fate])))
			c.HasUnjudged = c.HasUnjudged || span.Fate == judge.NotJudged
		}
		c.Rows = append(c.Rows, row)
	}

	moments := bundle.Repetition{Events: line.Events}
	connected := moments.When(bundle.Connected)
	if !connected.IsZero() {
		c.Marks = append(c.Marks, chartMark{percent(connected.Sub(line.Start)), "VPN on"})
	}
	faultBegan := moments.When(bundle.Fault)
	if !faultBegan.IsZero() {
		to := moments.When(bundle.Restored)
		if to.IsZero() {
			to = line.End
		}
		fault := newBar(faultBegan, to, "fault", "")
		fault.Title = line.Fault
		c.Fault = &fault
	}
	const mostTicks = 8
	step := (length / mostTicks).Truncate(time.Second) + time.Second
	for at := time.Duration(0); at >= 0 && at < length-length/20; at += step {
		c.Ticks = append(c.Ticks, chartMark{percent(at), fmt.Sprintf("%.0f s", at.Seconds())})
	}
	return c
}

// keyEntry explains the rows of one name. Streams are their names in a bundle's logs.
type keyEntry struct {
	judge.Traffic
	Streams []string
}

// chartKey explains every row that a result's charts have. It is empty if there is no chart.
func chartKey(result judge.Result) []keyEntry {
	var key []keyEntry
	for _, scenario := range result.Scenarios {
		for _, r := range scenario.Repetitions {
			for _, lane := range r.Timeline.Lanes {
				key = addToKey(key, lane)
			}
		}
	}
	if len(key) == 0 {
		return nil
	}
	return slices.Insert(key, 0, keyEntry{Traffic: tunnelRow})
}

func addToKey(key []keyEntry, lane judge.Lane) []keyEntry {
	i := slices.IndexFunc(key, func(entry keyEntry) bool { return entry.Traffic == lane.Traffic })
	if i < 0 {
		i = len(key)
		key = append(key, keyEntry{Traffic: lane.Traffic})
	}
	if lane.Stream != "" && !slices.Contains(key[i].Streams, lane.Stream) {
		key[i].Streams = append(key[i].Streams, lane.Stream)
	}
	return key
}
