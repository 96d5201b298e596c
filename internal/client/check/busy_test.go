package check

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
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

func TestABusyServerIsAskedAgainAndNamedOnce(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			asked.Add(1)
			problem.Busy().Write(w)
			return
		}
		_, _ = fmt.Fprint(w, `{"ip": {"address": "198.51.100.7", "version": 4, "scope": "public"}}`)
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	expect.NoError(t, err)
	result := Run(t.Context(), Options{Server: address, Timeout: 5 * time.Second, Skip: []string{Classification}})
	expect.Equal(t, "verdict", result.Verdict, Inconclusive)
	expect.Equal(t, "whether it asked again", asked.Load() > 1, true)
	expect.Contains(t, "summary", result.Summary, "not a pass", "The server is busy", "--timeout")
	expect.Equal(t, "mentions", strings.Count(fmt.Sprint(result.Summary, result.Tests, result.Findings), "busy"), 1)
}
