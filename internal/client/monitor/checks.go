package monitor

import (
	"context"
	"time"

	"dyetrace/internal/client/check"
	"dyetrace/internal/device/leaks"
)

const (
	// checkPause is the least time between two checks that come before their time.
	checkPause = 30 * time.Second
	// mostUnanswered is how many checks in a row get no answer before health fails.
	mostUnanswered = 3
)

// checkNowAndThen checks from outside while the tunnel is up, and again after a change, which may bring another exit.
func (m *Monitor) checkNowAndThen(ctx context.Context) {
	var watcher check.Watcher
	unanswered := 0
	for ctx.Err() == nil {
		began := time.Now()
		options := *m.options.Check
		// Should the tunnel fail meanwhile, the check must not be what shows this machine's address.
		options.Route.Interface = m.detector.Status().Tunnel
		if options.Route.Interface != "" {
			events := watcher.Check(ctx, options)
			m.reportCheck(events, watcher.Latest)
			unanswered++
			if !watcher.IsCutOff() {
				unanswered = 0
			}
			m.updateFindings(func(f *findings) { f.checksGetNoAnswer = unanswered >= mostUnanswered })
			if unanswered > 0 && unanswered < mostUnanswered {
				signal(m.checkIsDue)
			}
			sleep(ctx, min(checkPause, m.options.CheckEvery)-time.Since(began))
		}
		select {
		case <-time.After(m.options.CheckEvery - time.Since(began)):
		case <-m.checkIsDue:
		case <-ctx.Done():
		}
	}
}

func (m *Monitor) reportCheck(events []check.Event, verdict string) {
	fails := verdict == check.Leak || verdict == check.Fail
	var hadFailed bool
	m.updateFindings(func(f *findings) {
		hadFailed = f.checkFails
		// A check without an answer does not show that a fault has been mended.
		f.checkFails = fails || f.checkFails && verdict == check.Inconclusive
		f.hasFailed = f.hasFailed || fails
		f.hasDoubted = f.hasDoubted || verdict == check.Warning || verdict == check.Inconclusive
	})
	for _, each := range events {
		event := Event{Event: leaks.Event{Time: each.Time, Kind: KindCheck, Text: describeCheck(each)}, Verdict: verdict}
		if each.Kind == "verdict" && (fails || hadFailed && verdict == check.OK) {
			m.alert(event)
		}
		m.report(event)
	}
}

func describeCheck(event check.Event) string {
	switch event.Kind {
	case "exit":
		return "Your address in " + event.Text + "."
	case "resolver":
		return "Your resolver: " + event.Text + "."
	case "recovery":
		return "The check is " + event.Text + "."
	}
	return event.Text
}
