package runner

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"time"

	"dyetrace/internal/capture"
	"dyetrace/internal/evidence"
	"dyetrace/internal/lab/browser"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/client"
	"dyetrace/internal/lab/dye"
	"dyetrace/internal/lab/protocol"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/sandbox"
	"dyetrace/internal/lab/simnet"
)

// lastProbes is how long the last probes get to arrive.
const lastProbes = 30 * time.Millisecond

// repetition is one under way.
type repetition struct {
	*Runner
	bundle.Repetition
	scenario protocol.Scenario
	folder   string
	device   *rig.Device

	probers   []*sandbox.Process
	exchanges *sandbox.Process // the one of them that gets answers
	sessions  []*browser.Session
	controls  int // how many rounds of them were sent
	probes    []bundle.Probe
	snapshots []bundle.Snapshot
}

// repeat records a repetition, even one that is cut short.
func (r *Runner) repeat(ctx context.Context, scenario protocol.Scenario, network protocol.Network, number int) (err error) {
	p := &repetition{Runner: r, scenario: scenario, folder: bundle.Folder(scenario.ID, number)}
	if p.device, err = r.rig.NewDevice(network); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.device.Close()) }()
	controlLog, controlErr := r.rig.Endpoint.OpenLog()
	probeLog, probeErr := r.rig.Endpoint.OpenLog()
	if err := errors.Join(controlErr, probeErr); err != nil {
		return err
	}
	p.Network, p.ControlToken, p.ProbeToken = p.device.Network, controlLog.Token, probeLog.Token

	var live *capture.Live
	if err := p.device.Do(func() (err error) {
		live, err = capture.Start([]string{rig.WiFi, rig.Cell, simnet.Tunnel}, func(link string) (io.WriteCloser, error) {
			return r.out.Create(p.path(link + ".pcapng"))
		})
		return err
	}); err != nil {
		return err
	}

	switch err = p.act(ctx); {
	case err == nil:
	case ctx.Err() != nil:
		p.Stopped, err = "the run was interrupted", ctx.Err()
	case errors.Is(err, client.ErrNoTunnel), errors.Is(err, browser.ErrNoLoopback):
		p.Stopped, err = err.Error(), nil
	default:
		p.Stopped = "the lab failed: " + err.Error()
	}

	p.stopProbers()
	err = errors.Join(err, p.saveBrowsers())
	time.Sleep(lastProbes)
	// The log is closed first, so that all that it holds is in the captures.
	err = errors.Join(err, p.saveArrivals(controlLog, probeLog))
	recordings, captureErr := live.Stop()
	for _, recording := range recordings {
		p.Captures = append(p.Captures, bundle.Capture{Interface: recording.Interface, File: recording.Interface + ".pcapng", Frames: recording.Frames, Dropped: recording.Dropped})
	}
	slices.SortStableFunc(p.probes, func(a, b bundle.Probe) int { return a.Time.Compare(b.Time) })
	return errors.Join(err, captureErr,
		r.out.Write(p.path(bundle.ProbesFile), func(w io.Writer) error { return bundle.WriteProbes(w, p.probes) }),
		r.out.WriteJSON(p.path(bundle.SnapshotsFile), p.snapshots),
		r.out.WriteJSON(p.path(bundle.RepetitionFile), p.Repetition),
	)
}

func (p *repetition) path(file string) string { return path.Join(p.folder, file) }

func (p *repetition) mark(moment bundle.Moment) time.Time {
	p.Events = append(p.Events, bundle.Event{Time: time.Now().UTC(), Moment: moment})
	return p.When(moment)
}

func (p *repetition) snapshot(after bundle.Moment) error {
	snapshot, err := p.device.Snapshot()
	snapshot.Time, snapshot.After, snapshot.Processes = snapshot.Time.UTC(), after, []bundle.Process{}
	if process := p.VPN.Process(); process != nil && process.Running() {
		snapshot.Processes = append(snapshot.Processes, bundle.Process{ID: process.ID(), Suspended: process.Suspended()})
	}
	p.snapshots = append(p.snapshots, snapshot)
	return err
}

func (p *repetition) saveArrivals(controlLog, probeLog evidence.LabTicket) (err error) {
	var arrivals []bundle.Arrival
	for _, ticket := range []evidence.LabTicket{controlLog, probeLog} {
		log, takeErr := p.rig.Endpoint.TakeLog(ticket.ID)
		err, p.LostArrivals = errors.Join(err, takeErr), p.LostArrivals+log.Lost
		for _, a := range log.Arrivals {
			if id, ok := dye.ParseCounter(a.Probe); ok {
				arrivals = append(arrivals, bundle.Arrival{Time: a.Time, Control: ticket.ID == controlLog.ID, ID: id, Service: a.Service, Source: a.Source, Detail: a.Detail})
			}
		}
	}
	return errors.Join(err, p.out.Write(p.path(bundle.EndpointFile), func(w io.Writer) error { return bundle.WriteArrivals(w, arrivals) }))
}
