// Package monitor keeps an eye on a VPN all day. It joins the detector of leaks with audits after each change, with checks from
// outside, and with the ways of telling someone: events, alerts, health and metrics.
package monitor

import (
	"context"
	"io"
	"net/url"
	"sync"
	"time"

	"dyetrace/internal/client/check"
	"dyetrace/internal/device/leaks"
)

// Schema is the version of the events' JSON. It changes only if a field changes its meaning or goes.
const Schema = 1

// These kinds of event are added to those of the detector.
const (
	KindStart leaks.Kind = "start"
	KindAudit leaks.Kind = "audit"
	KindCheck leaks.Kind = "check"
	// KindAlert says that an alert is waiting, or that a command failed.
	KindAlert leaks.Kind = "alert"
)

// Event is one line of the monitor's output.
type Event struct {
	Schema int `json:"schema"`
	leaks.Event
	// Verdict is that of an audit or a check.
	Verdict string `json:"verdict,omitempty"`
}

// Options describe a monitor.
type Options struct {
	Tunnel  string
	Allowed leaks.Allowed
	// UnhealthyFor is how long health goes on failing after a leak, or after a stretch that is unknown.
	UnhealthyFor time.Duration
	// AuditCommand prints an audit as JSON. It is a process of its own, so that its memory is given back.
	AuditCommand []string

	// Check is nil unless checks from outside are wanted.
	Check      *check.Options
	CheckEvery time.Duration

	// Webhook is nil if there is none. Unless AlertOutsideTunnel is set, an alert for the internet waits for the tunnel.
	Webhook            *url.URL
	AlertOutsideTunnel bool
	// TestAlert sends one alert once the tunnel is up, to show that alerts arrive.
	TestAlert bool
	// OnLeak is a shell command, or empty. What it prints goes to CommandOutput.
	OnLeak        string
	CommandOutput io.Writer

	// Report is called for each event. Calls never overlap.
	Report func(Event)
}

// Monitor is one run.
type Monitor struct {
	options  Options
	detector *leaks.Detector
	// These are nil if they were not asked for.
	webhook *webhook
	dialer  *alertDialer
	command *command
	// Each of these holds one signal at most, which says that the network has changed.
	auditIsDue, checkIsDue chan struct{}

	reporting sync.Mutex // keeps calls of Report apart

	mu       sync.Mutex // guards the fields below
	findings findings
	// outage sends an alert if the tunnel stays down. It is nil while the tunnel is up.
	outage *time.Timer
}

// findings are what the audits and the checks last said.
type findings struct {
	// dnsStaysInTunnel is set if an audit since the last change has found no DNS outside it.
	dnsStaysInTunnel  bool
	auditFails        bool
	checkFails        bool
	checksGetNoAnswer bool
	// hasFailed and hasDoubted hold for the whole run.
	hasFailed, hasDoubted bool
}

// Open starts to queue packets. Run must be called.
func Open(ctx context.Context, options Options) (*Monitor, error) {
	m := &Monitor{options: options, auditIsDue: make(chan struct{}, 1), checkIsDue: make(chan struct{}, 1)}
	var err error
	m.detector, err = leaks.Open(ctx, leaks.Options{Tunnel: options.Tunnel, Allowed: options.Allowed, Report: m.handle})
	if err != nil {
		return nil, err
	}
	if options.Webhook != nil {
		m.dialer = &alertDialer{monitor: m}
		m.webhook = newWebhook(options.Webhook, m.dialer.dial, m.reportProblem)
	}
	if options.OnLeak != "" {
		m.command = newCommand(options.OnLeak, options.CommandOutput, m.reportProblem)
	}
	return m, nil
}

// Outcome sums a run up.
type Outcome int

// A run that saw a leak or an unmet expectation has Found. Otherwise it has Doubted if some of it was unknown, or had no tunnel.
const (
	Clean Outcome = iota
	Doubted
	Found
)

// Run returns once the context has ended, and the last events have been passed on. remark is added to the first event.
func (m *Monitor) Run(ctx context.Context, remark string) (Outcome, error) {
	m.report(Event{Event: leaks.Event{Time: time.Now(), Kind: KindStart, Text: m.detector.Introduction() + remark}})

	// The last events come after the context has ended, so the workers have one of their own.
	working, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { m.auditAfterChanges(working) })
	if m.options.Check != nil {
		workers.Go(func() { m.checkNowAndThen(working) })
	}
	if m.webhook != nil {
		workers.Go(func() { m.webhook.run(working) })
	}
	if m.command != nil {
		workers.Go(func() { m.command.run(working) })
	}
	err := m.detector.Run(ctx)
	stopWorkers()
	workers.Wait()

	status, found := m.detector.Status(), m.readFindings()
	switch {
	case status.LeakedPackets > 0, found.hasFailed:
		return Found, err
	case status.MissedPackets > 0, found.hasDoubted:
		return Doubted, err
	}
	return Clean, err
}

func (m *Monitor) report(event Event) {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	event.Schema = Schema
	m.options.Report(event)
}

func (m *Monitor) reportProblem(text string) {
	m.report(Event{Event: leaks.Event{Time: time.Now(), Kind: KindAlert, Text: text}})
}

func (m *Monitor) readFindings() findings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.findings
}

func (m *Monitor) updateFindings(change func(*findings)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.findings)
}

// handle takes the detector's events.
func (m *Monitor) handle(detected leaks.Event) {
	event := Event{Schema: Schema, Event: detected}
	// The command comes first, since it may be what ends the leak.
	if event.Kind == leaks.KindLeak && m.command != nil {
		m.command.add(event)
	}
	switch event.Kind {
	case leaks.KindLeak, leaks.KindUnknown:
		m.alert(event)
	case leaks.KindTunnelDown:
		m.beginOutage(event)
	case leaks.KindTunnelUp:
		m.endOutage(event)
		m.noteChange()
	case leaks.KindChange:
		m.noteChange()
	}
	m.report(event)
}

func (m *Monitor) noteChange() {
	m.updateFindings(func(f *findings) { f.dnsStaysInTunnel = false })
	signal(m.auditIsDue)
	signal(m.checkIsDue)
	if m.webhook != nil {
		signal(m.webhook.wake)
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// sleep ends early if the context does.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func (m *Monitor) alert(event Event) {
	if m.webhook != nil {
		event.Schema = Schema
		m.webhook.add(event)
	}
}

// longestReconnect is how long the tunnel may be down before that is worth an alert.
const longestReconnect = time.Minute

func (m *Monitor) beginOutage(event Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.findings.hasDoubted, m.findings.dnsStaysInTunnel = true, false
	m.outage = time.AfterFunc(longestReconnect, func() { m.alert(event) })
}

func (m *Monitor) endOutage(event Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasAlerted := m.outage != nil && !m.outage.Stop()
	m.outage = nil
	if wasAlerted {
		m.alert(event)
	}
}
