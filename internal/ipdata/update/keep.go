package update

import (
	"context"
	"errors"
	"strings"
	"time"

	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/source"
)

const (
	// tick is how often the schedule is read. One long timer would stand still while a laptop sleeps.
	tick = time.Minute
	// A failing source is retried after a wait that doubles between these.
	firstRetry, lastRetry = time.Minute, 6 * time.Hour
)

// Keep fetches what is missing and then keeps each source fresh, one download at a
// time, until ctx ends. It tells failed of each failure and the wait before the next try. All the sources whose
// publishers cannot be reached are one failure.
func (u Updater) Keep(ctx context.Context, sources []source.Source, failed func(name string, err error, retry time.Duration)) {
	due, wait := make([]time.Time, len(sources)), make([]time.Duration, len(sources))
	for {
		round := Round{Updater: u}
		soonestRetry := lastRetry
		for i, s := range sources {
			if s.Off() || wallClock().Before(due[i]) {
				continue
			}
			due[i] = u.freshUntil(s)
			if wallClock().Before(due[i]) {
				wait[i] = 0
				continue
			}
			_, err := round.Update(ctx, s)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil:
				wait[i] = min(max(2*wait[i], firstRetry), lastRetry)
				due[i] = wallClock().Add(wait[i])
				if errors.Is(err, ErrUnreachable) {
					soonestRetry = min(soonestRetry, wait[i])
				} else {
					failed(s.Name, err, wait[i])
				}
			default:
				wait[i], due[i] = 0, wallClock().Add(s.Every)
			}
		}
		if err := round.Unreachable(); err != nil {
			failed(strings.Join(round.missed, " "), err, soonestRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(tick):
		}
	}
}

func wallClock() time.Time { return time.Now().Round(0) }

// freshUntil returns when the copy on disk, which an earlier run or another process
// may have fetched, needs replacing. It is zero if that is now.
func (u Updater) freshUntil(s source.Source) time.Time {
	held, ok := u.held(s)
	if !ok || held.Fetched.After(wallClock().Add(tick)) {
		return time.Time{}
	}
	for _, url := range editions(s.URL, time.Now()) {
		if until := held.Fetched.Add(s.Every); held.From(url) && wallClock().Before(until) && ipdata.Readable(s, held) {
			return until
		}
	}
	return time.Time{}
}
