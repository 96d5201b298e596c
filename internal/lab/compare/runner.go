package compare

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/terminal"
)

// progressEvery is seldom enough not to drown the lines that the repetitions print.
const progressEvery = 30 * time.Second

// Runner fills a comparison's folder.
type Runner struct {
	Folder *Folder
	// Record runs a job into an empty folder. It returns an error only if no job could be started, so that the others need not be tried.
	Record func(ctx context.Context, job run.Job, dir string) error
	// Judge gives the result of the bundle in a folder.
	Judge func(dir string) (judge.Result, error)
	// Remarks gets the progress.
	Remarks io.Writer

	pace estimate
}

// Run records the entries one after another, until ctx ends. A run that does not finish keeps no other from its turn.
func (r *Runner) Run(ctx context.Context, pending []Entry) error {
	for i, entry := range pending {
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if err := r.Folder.begin(entry); err != nil {
			return err
		}
		started := time.Now()
		stopProgress := r.showProgress(pending, i)
		err := r.Record(ctx, entry.Job, r.Folder.bundleDir(entry))
		stopProgress()
		if err != nil {
			return err
		}
		// The wait for a tunnel that never came says nothing about the other providers.
		recorded := r.Folder.openBundle(entry)
		if recorded != nil && recorded.Complete {
			_, expected := expectedSplit(entry.Job, 0)
			r.pace = r.pace.plus(expected, time.Since(started))
		}
	}
	return nil
}

// showProgress prints the time left at once, and then from time to time until stop is called.
func (r *Runner) showProgress(pending []Entry, current int) (stop func()) {
	started := time.Now()
	show := func(before string) {
		left := r.timeLeft(pending[current:], time.Since(started))
		name := terminal.OneLine(pending[current].Name)
		_, _ = fmt.Fprintf(r.Remarks, "%s== %d of %d: %s, %s ==\n", before, current+1, len(pending), name, describeTimeLeft(left))
	}
	show("\n")

	stopped := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for {
			select {
			case <-time.After(progressEvery):
				show("")
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		showing.Wait()
	}
}

// timeLeft reads from its bundle how far the first entry has come, since another process runs it.
func (r *Runner) timeLeft(remaining []Entry, elapsed time.Duration) time.Duration {
	begun := 0
	recorded := r.Folder.openBundle(remaining[0])
	if recorded != nil {
		begun = len(recorded.Scenarios())
	}
	done, left := expectedSplit(remaining[0].Job, begun)
	for _, later := range remaining[1:] {
		_, whole := expectedSplit(later.Job, 0)
		left += whole
	}
	if begun == 0 {
		return r.pace.correct(left)
	}
	return r.pace.plus(done, elapsed).correct(left)
}

// Table judges each entry's bundle, however far it got.
func (r *Runner) Table(entries []Entry) Table {
	var rows []Row
	for _, entry := range entries {
		rows = append(rows, r.row(entry))
	}
	return NewTable(rows)
}

func (r *Runner) row(entry Entry) Row {
	recorded := r.Folder.openBundle(entry)
	if recorded == nil {
		return RowWithoutBundle(entry.Name, "nothing has been recorded for this file with these settings")
	}
	result, err := r.Judge(r.Folder.bundleDir(entry))
	if err != nil {
		return RowWithoutBundle(entry.Name, err.Error())
	}
	row := NewRow(entry.Name, recorded, result)
	row.Bundle = entry.bundlePath()
	return row
}
