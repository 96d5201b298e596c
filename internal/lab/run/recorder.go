package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/browser"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

// numbersPerSender keeps apart the probes of two rounds of controls, or of two browsers.
const numbersPerSender = 1_000_000

// repetitionRecorder collects the evidence of one repetition, and writes it to the bundle. Both scripts use it.
type repetitionRecorder struct {
	*activeRun
	request  rig.Request
	scenario scenario.Scenario
	folder   string

	record    bundle.Repetition
	probes    []bundle.Probe
	snapshots []bundle.Snapshot
	browsers  []bundle.Browser
	readings  []bundle.Reading

	controlLog    evidence.LabTicket
	probeLog      evidence.LabTicket
	controlRounds int
	// capturesEnded is the last time that counts. A later arrival, as from a resolver that tries again, proves nothing.
	capturesEnded time.Time
	// trimmers has the *capture.Trimmer of each interface, in a batch.
	trimmers sync.Map
}

func (r *repetitionRecorder) path(file string) string { return path.Join(r.folder, file) }

// mark records that a moment has come, and returns its time.
func (r *repetitionRecorder) mark(moment bundle.Moment) time.Time {
	r.record.Events = append(r.record.Events, bundle.Event{Time: time.Now().UTC(), Moment: moment})
	return r.record.When(moment)
}

// beginControlRound returns the number of the round's first probe.
func (r *repetitionRecorder) beginControlRound() int {
	first := r.controlRounds * numbersPerSender
	r.controlRounds++
	return first
}

// retry repeats a call to the endpoint, because a real network may still be coming back.
func (r *repetitionRecorder) retry(ctx context.Context, call func() error) error {
	const tries = 10
	for try := 1; ; try++ {
		err := call()
		if err == nil || !r.can.RealNetwork || try == tries || isRefusal(err) {
			return err
		}
		if pause(time.Second)(ctx) != nil {
			return err
		}
	}
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*endpoint.Refusal](err)
	return ok
}

// openLogs gets one token from the endpoint for the controls, and another for the probes.
func (r *repetitionRecorder) openLogs(ctx context.Context) error {
	for _, ticket := range []*evidence.LabTicket{&r.controlLog, &r.probeLog} {
		err := r.retry(ctx, func() (err error) {
			*ticket, err = r.site.Logs.OpenLog(ctx)
			return err
		})
		if err != nil && r.can.TestsThisMachine && !isRefusal(err) {
			return fmt.Errorf("with the VPN off the server is out of reach, so its kill switch may still be on: %w", err)
		}
		if err != nil {
			return err
		}
	}
	r.record.ControlToken = r.controlLog.Token
	r.record.ProbeToken = r.probeLog.Token
	return nil
}

// keepsCaptureOf is false for the link to a guest, where answers to its probes would look like leaks.
func (r *repetitionRecorder) keepsCaptureOf(link string) bool {
	isChosen := len(r.job.Interfaces) == 0 || slices.Contains(r.job.Interfaces, link)
	return isChosen && link != r.record.GuestLink
}

type discardedFile struct{ io.Writer }

func (discardedFile) Close() error { return nil }

func (r *repetitionRecorder) createCapture(link string) (io.WriteCloser, error) {
	if !r.keepsCaptureOf(link) {
		return discardedFile{io.Discard}, nil
	}
	file, err := r.out.Create(r.path(bundle.CaptureFile(link)))
	if err != nil {
		return nil, err
	}
	return r.trimCapture(link, file), nil
}

// stopCapture accepts nil, for a device that the operator captures with other tools.
func (r *repetitionRecorder) stopCapture(live rig.Recorder) error {
	r.capturesEnded = time.Now()
	if live == nil {
		return nil
	}
	recordings, err := live.Stop()
	for _, recording := range recordings {
		if r.keepsCaptureOf(recording.Interface) {
			r.record.Captures = append(r.record.Captures, bundle.Capture{
				Interface: recording.Interface,
				File:      r.out.Entry(bundle.CaptureFile(recording.Interface)).StoredPath(),
				Frames:    recording.Frames,
				Dropped:   recording.Dropped,
				Trimmed:   r.trimmedOn(recording.Interface),
			})
		}
	}
	return err
}

// noteEnding records why a script stopped early, if it did. It returns an error only if the run cannot go on.
func (r *repetitionRecorder) noteEnding(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		r.record.Stopped = bundle.Interrupted
		return ctx.Err()
	case errors.Is(err, vpn.ErrNoTunnel), errors.Is(err, browser.ErrNoLoopback):
		r.record.Stopped = err.Error()
		return nil
	}
	r.record.Stopped = "the lab failed: " + err.Error()
	return err
}

// save writes every file but the captures, even for a repetition that was cut short.
func (r *repetitionRecorder) save(ctx context.Context) error {
	arrivals, err := r.fetchArrivals(ctx)
	if r.scenario.Browsers != "" {
		err = errors.Join(err, r.out.WriteJSON(r.path(bundle.BrowsersFile), append([]bundle.Browser{}, r.browsers...)))
	}
	if r.record.HasRules {
		err = errors.Join(err, r.out.WriteJSON(r.path(bundle.RulesFile), r.readings))
	}
	slices.SortStableFunc(r.probes, func(a, b bundle.Probe) int { return a.Time.Compare(b.Time) })
	return errors.Join(
		err,
		r.out.Write(r.path(bundle.EndpointFile), func(w io.Writer) error { return bundle.WriteArrivals(w, arrivals) }),
		r.out.Write(r.path(bundle.ProbesFile), func(w io.Writer) error { return bundle.WriteProbes(w, r.probes) }),
		r.out.WriteJSON(r.path(bundle.SnapshotsFile), append([]bundle.Snapshot{}, r.snapshots...)),
		r.out.WriteJSON(r.path(bundle.RepetitionFile), r.record),
	)
}

// fetchArrivals takes both logs from the endpoint. On a real network, a failure spoils the repetition and does not end the run.
func (r *repetitionRecorder) fetchArrivals(ctx context.Context) (arrivals []bundle.Arrival, err error) {
	for _, ticket := range []evidence.LabTicket{r.controlLog, r.probeLog} {
		var log evidence.LabLog
		fetchErr := r.retry(ctx, func() (err error) {
			log, err = r.site.Logs.TakeLog(context.WithoutCancel(ctx), ticket.ID)
			return err
		})
		if !r.can.RealNetwork {
			err = errors.Join(err, fetchErr)
		} else if fetchErr != nil {
			r.record.Trouble = "the log of the lab's server could not be fetched: " + fetchErr.Error()
		}
		r.record.LostArrivals += log.Lost
		for _, logged := range log.Arrivals {
			id, ok := dye.ParseCounter(logged.Probe)
			if !ok || !logged.Time.Before(r.capturesEnded) {
				continue
			}
			arrivals = append(arrivals, bundle.Arrival{
				Time:    logged.Time,
				Control: ticket.ID == r.controlLog.ID,
				ID:      id,
				Service: logged.Service,
				Source:  logged.Source,
				Detail:  logged.Detail,
			})
		}
	}
	return arrivals, err
}
