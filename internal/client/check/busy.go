package check

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/rules"
)

const (
	// timeForAnswer is what must be left of a request's time for it to be worth sending again.
	timeForAnswer = time.Second
	// timeForTests is what a visit needs once it has begun, if some of its probes get no answer.
	timeForTests = probeWait + 2*timeForAnswer
)

// timeNeededForVisit returns what must be left for a visit to be worth asking for. A single check takes even a late turn, since
// most visits are quick and one that is cut short is no pass. A watch would take that for an outage, and has its next round.
func (r *run) timeNeededForVisit() time.Duration {
	if r.Brief {
		return min(timeForTests, r.Timeout/2)
	}
	return min(2*timeForAnswer, r.Timeout/4)
}

func isBusy(err error) bool {
	refusal, refused := errors.AsType[*problem.Problem](err)
	return refused && refusal.Type == problem.TypeBusy
}

// mentionBusyServer adds to the summary of a check that a busy server left incomplete.
func (r *run) mentionBusyServer() {
	isIncomplete := len(r.Addresses) == 0 || slices.ContainsFunc(r.Findings, func(f rules.Finding) bool { return f.Rule == "visit.report" })
	if !isIncomplete || !r.metBusyServer.Load() {
		return
	}
	if !strings.Contains(r.Summary, problem.Busy().Detail) {
		r.Summary += " The server is busy."
	}
	if !r.Brief {
		r.Summary += " A longer --timeout waits longer for a turn."
	}
}

// waitAfter returns how long to wait before a refused request is sent again, or 0 if waiting would not help.
func waitAfter(err error) time.Duration {
	refusal, refused := errors.AsType[*problem.Problem](err)
	if !refused || refusal.Type != problem.TypeBusy && refusal.Status != http.StatusTooManyRequests {
		return 0
	}
	// The random part keeps a crowd that was refused together from coming back together.
	wait := max(refusal.RetryAfter, time.Second)
	return wait + rand.N(wait/2)
}

// retryWhileBusy repeats a request for as long as the server is busy, and the given time would be left after the wait.
func (r *run) retryWhileBusy(ctx context.Context, needed time.Duration, request func() error) error {
	deadline, _ := ctx.Deadline()
	var refusal error
	for {
		err := request()
		_, answered := errors.AsType[*problem.Problem](err)
		if err != nil && !answered && refusal != nil {
			// A busy server may also close a connection. And the request did get through once, so this silence must not
			// pass for a blocked path.
			err = refusal
		}
		refusal = err
		if isBusy(err) {
			r.metBusyServer.Store(true)
		}
		wait := waitAfter(err)
		if wait == 0 || time.Until(deadline) < wait+needed {
			return err
		}
		if r.Waiting != nil {
			r.saidWaiting.Do(r.Waiting)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return err
		}
	}
}

// askPatiently is ask for the requests of a visit.
func (r *run) askPatiently(ctx context.Context, via carrier, method, target string, answer any) error {
	return r.retryWhileBusy(ctx, timeForAnswer, func() error { return r.ask(ctx, via, method, target, answer) })
}
