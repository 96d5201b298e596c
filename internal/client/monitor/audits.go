package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/leaks"
)

const (
	// auditPause keeps a network that changes all the time from using up a core.
	auditPause = 5 * time.Second
	// longestAudit is several times what the largest machines take.
	longestAudit = time.Minute
)

// auditAfterChanges audits at the start and after each change, while the tunnel is up. It reports a result that differs from the last.
func (m *Monitor) auditAfterChanges(ctx context.Context) {
	signal(m.auditIsDue)
	var told string
	// The test waits for the first audit, which says whether the webhook's name may be looked up.
	wantsTestAlert := m.options.TestAlert
	sendTestAlert := func(machine string) {
		if wantsTestAlert {
			m.alert(Event{Event: leaks.Event{Time: time.Now(), Kind: KindStart, Text: "This is a test. The monitor has started. " + machine}})
		}
		wantsTestAlert = false
	}
	for {
		select {
		case <-m.auditIsDue:
		case <-ctx.Done():
			return
		}
		if m.detector.Status().Tunnel == "" {
			sendTestAlert("No tunnel is up.")
			continue
		}
		report := m.audit(ctx)
		// A result from the middle of a change says nothing, and another audit will follow.
		if ctx.Err() != nil || len(m.auditIsDue) > 0 || m.detector.Status().Tunnel == "" {
			sleep(ctx, time.Second)
			continue
		}
		leaking := leaksOfOrdinaryTraffic(report)
		m.updateFindings(func(f *findings) {
			f.dnsStaysInTunnel = len(report.Checks) > 0 && report.Check(audit.DNS).Status != audit.Fail
			f.auditFails = len(leaking) > 0
			f.hasDoubted = f.hasDoubted || f.auditFails
		})
		text := strings.Join(append([]string{report.Headline}, leaking...), " ")
		if text != told {
			m.reportAudit(report.Verdict, text, len(leaking) > 0)
		}
		sendTestAlert(report.Machine)
		told = text
		if m.webhook != nil && m.readFindings().dnsStaysInTunnel {
			m.dialer.lookUp(ctx)
			signal(m.webhook.wake)
		}
		sleep(ctx, auditPause)
	}
}

func (m *Monitor) reportAudit(verdict audit.Status, text string, isUrgent bool) {
	if verdict != audit.Pass {
		text += " For the details and the fix, run: sudo dyetrace audit"
	}
	event := Event{Event: leaks.Event{Time: time.Now(), Kind: KindAudit, Text: text}, Verdict: string(verdict)}
	if isUrgent {
		m.alert(event)
	}
	m.report(event)
}

func (m *Monitor) audit(ctx context.Context) (report audit.Report) {
	ctx, cancel := context.WithTimeout(ctx, longestAudit)
	defer cancel()
	var complaint strings.Builder
	command := exec.CommandContext(ctx, m.options.AuditCommand[0], m.options.AuditCommand[1:]...)
	command.Stderr, command.WaitDelay = &complaint, time.Second
	// Its exit code only repeats its verdict.
	output, runErr := command.Output()
	if err := json.Unmarshal(output, &report); err != nil {
		cause, _, _ := strings.Cut(complaint.String(), "\n")
		headline := fmt.Sprintf("The audit could not be made: %s.", cmp.Or(cause, cmp.Or(runErr, err).Error()))
		return audit.Report{Verdict: audit.Unknown, Headline: headline}
	}
	return report
}

// leaksOfOrdinaryTraffic returns a sentence for each.
func leaksOfOrdinaryTraffic(report audit.Report) (texts []string) {
	for _, check := range report.Checks {
		if check.Status == audit.Fail && slices.Contains([]audit.ID{audit.IPv4, audit.IPv6, audit.DNS}, check.ID) {
			texts = append(texts, check.Summary)
		}
	}
	return texts
}
