package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/dial"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/rules"
)

// roundTimeout is the longest that one round of a watch may take. It bounds how late an outage is noticed, and so
// how wrong its length can be.
const roundTimeout = 6 * time.Second

// retryInOutage is how soon a round gives up during an outage, so that the next can open a new connection. Left
// alone, TCP would wait longer and longer between its tries, and could miss a short leak.
const retryInOutage = 2500 * time.Millisecond

// Event is something that changed between two rounds.
type Event struct {
	Time time.Time `json:"time"`
	// Kind is "exit", "resolver", "verdict", "outage" or "recovery".
	Kind string `json:"kind"`
	Text string `json:"text"`
	// LastedMS is how long the previous state had lasted, in milliseconds.
	LastedMS int64 `json:"lasted_ms,omitempty"`
}

// Watcher runs a check again and again, and reports what changes from one round to the next. The zero value is
// ready to use.
type Watcher struct {
	// Worst is the gravest verdict so far, and Latest that of the last round.
	Worst, Latest string

	book      dial.AddressBook
	ports     portMemory
	machine   machineView
	states    map[string]state
	downSince time.Time
	// The histories of IPv4 and IPv6.
	history4, history6 exitHistory
}

type state struct {
	value string
	since time.Time
}

// Watch runs a check at each interval, until ctx ends.
func (w *Watcher) Watch(ctx context.Context, options Options, interval time.Duration, report func(Event)) {
	options.Timeout = min(options.Timeout, roundTimeout)
	for ctx.Err() == nil {
		started := time.Now()
		options.FirstAnswerWithin = 0
		if !w.downSince.IsZero() {
			options.FirstAnswerWithin = retryInOutage
		}
		for _, event := range w.Check(ctx, options) {
			report(event)
		}
		select {
		case <-time.After(time.Until(started.Add(interval))):
		case <-ctx.Done():
		}
	}
	if now := time.Now(); !w.downSince.IsZero() {
		report(withDuration(Event{Time: now, Kind: "outage", Text: "still no connection"}, w.downSince))
	}
}

// Check runs one round, and returns what is new in it. A round that ctx cuts short counts for nothing.
func (w *Watcher) Check(ctx context.Context, options Options) []Event {
	if w.ports == nil {
		w.ports = portMemory{}
	}
	options.Brief = true
	options.Progress = nil
	options.Route.Book = &w.book
	options.knownPorts = w.ports
	if options.AuditMachine {
		w.auditIfDue(ctx, options.Timeout)
		options.machine = w.machine
		options.AuditMachine = false
	}
	started := time.Now()
	result := Run(ctx, options)
	if ctx.Err() != nil {
		return nil
	}
	return w.Round(started, result)
}

// auditIfDue makes no audit during an outage, when it would hold up the probes that wait for the connection's return.
func (w *Watcher) auditIfDue(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if w.IsCutOff() {
		w.machine = machineView{}
	} else if w.machine.isStale() {
		w.machine = auditMachine(ctx)
	}
}

// IsCutOff reports whether the last round got no answer at all.
func (w *Watcher) IsCutOff() bool { return !w.downSince.IsZero() }

func withDuration(event Event, since time.Time) Event {
	length := event.Time.Sub(since)
	event.LastedMS = length.Milliseconds()
	event.Text = fmt.Sprintf("%s, after %s", event.Text, length.Round(100*time.Millisecond))
	return event
}

// Round takes the result of one round, and returns what is new in it. Events are dated by the round's first
// answer, since the round may have begun during an outage.
func (w *Watcher) Round(started time.Time, result Result) (events []Event) {
	at := started
	if !result.AnsweredAt.IsZero() && len(result.Addresses) > 0 {
		at = result.AnsweredAt
	}
	if w.states == nil {
		w.states = map[string]state{}
	}
	outcome, summary := w.judge(result)
	w.Latest = outcome
	if isGraver(outcome, w.Worst) {
		w.Worst = outcome
	}
	// noteChange adds an event if a value differs from that of the round before.
	noteChange := func(kind, name, value string) {
		before, known := w.states[kind+name]
		event := Event{Time: at, Kind: kind, Text: name + value}
		switch {
		case !known:
			events = append(events, event)
		case before.value == value:
			return
		case kind == "verdict":
			events = append(events, event)
		default:
			event.Text += ", in place of " + before.value
			events = append(events, withDuration(event, before.since))
		}
		w.states[kind+name] = state{value, at}
	}

	switch {
	case result.Refused: // the connection works, and this round tells little else
		noteChange("verdict", "", summary)
		return events
	case len(result.Addresses) == 0 && w.downSince.IsZero():
		w.downSince = at
		return []Event{{Time: at, Kind: "outage", Text: result.Test(Address).Detail}}
	case len(result.Addresses) == 0:
		return nil
	case !w.downSince.IsZero():
		recovery := Event{Time: at, Kind: "recovery", Text: "connected again"}
		events = append(events, withDuration(recovery, w.downSince))
		w.downSince = time.Time{}
	}
	for _, version := range []int{4, 6} {
		var exits []string
		for _, e := range result.Addresses {
			if e.Version == version {
				exits = append(exits, Describe(e))
			}
		}
		slices.Sort(exits)
		noteChange("exit", fmt.Sprintf("IPv%d: ", version), cmp.Or(strings.Join(exits, " and "), "none"))
	}
	if result.Test(DNS).Status != NotTested {
		noteChange("resolver", "", describeResolvers(result.Resolvers))
	}
	noteChange("verdict", "", summary)
	return events
}

// judge returns a round's own verdict, unless the comparison with earlier rounds gives a graver one.
func (w *Watcher) judge(result Result) (outcome, summary string) {
	outcome, summary = result.Verdict, result.Summary
	if outcome != OK && len(result.Findings) > 0 {
		summary += " " + result.Findings[0].Summary
	}
	roleOf := result.roleOf
	if result.isConsistent("expect.asn") { // the user has declared these exits as the VPN's
		roleOf = func(evidence.Endpoint) rules.Role { return rules.RoleDisguise }
	}
	compare := func(history *exitHistory, version int) {
		exits := evidence.InFamily(evidence.PublicOnly(result.Addresses), version)
		moved, why := history.judge(exits, roleOf)
		if isGraver(moved, outcome) {
			outcome, summary = moved, why
		}
	}
	compare(&w.history4, 4)
	compare(&w.history6, 6)
	return outcome, summary
}

func isGraver(outcome, than string) bool {
	mildestFirst := []string{"", OK, Inconclusive, Warning, Fail, Leak}
	return slices.Index(mildestFirst, outcome) > slices.Index(mildestFirst, than)
}

// describeResolvers names resolvers by their operator, or by their network if the operator is unknown. Addresses
// would not do, because one resolver asks from many.
func describeResolvers(resolvers []evidence.Resolver) string {
	var names []string
	for _, r := range resolvers {
		if n := r.Network.Network; n != nil {
			names = append(names, strings.TrimPrefix(fmt.Sprintf("%s, AS%d", n.Organization, n.ASN), ", "))
		} else {
			names = append(names, ipaddr.Mask(r.Address, 24, 48).String())
		}
	}
	slices.Sort(names)
	return cmp.Or(strings.Join(slices.Compact(names), " and "), "none")
}
