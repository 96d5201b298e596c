package check

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/expect"
)

func TestOnlyABusyServerIsWaitedFor(t *testing.T) {
	busy, limited := problem.Busy(), problem.New(http.StatusTooManyRequests, "Too many.")
	slow := &problem.Problem{Status: http.StatusTooManyRequests, RetryAfter: 5 * time.Second}
	storeIsDown, silence := problem.New(http.StatusServiceUnavailable, "No store."), errors.New("no answer")
	longWait := &problem.Problem{Status: http.StatusTooManyRequests, RetryAfter: time.Minute}
	for name, c := range map[string]struct {
		outcomes []error
		want     error
		said     int
	}{
		"an answer ends the waiting":                 {[]error{busy, limited, nil}, nil, 1},
		"a wait that leaves no time is not begun":    {[]error{longWait}, longWait, 0},
		"another refusal is not repeated":            {[]error{storeIsDown}, storeIsDown, 0},
		"nor is silence":                             {[]error{silence}, silence, 0},
		"silence after a refusal is no blocked path": {[]error{slow, silence}, slow, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
			defer cancel()
			said, asked := 0, 0
			r := &run{Options: Options{Waiting: func() { said++ }}}
			err := r.retryWhileBusy(ctx, timeForTests, func() error {
				asked++
				return c.outcomes[asked-1]
			})
			expect.Equal(t, name, []any{errors.Is(err, c.want), asked, said}, []any{true, len(c.outcomes), c.said})
		})
	}
}
