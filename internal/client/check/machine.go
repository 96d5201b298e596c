package check

import (
	"context"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/rules"
)

// auditPause is how long the rounds of a watch rely on an audit that found nothing.
const auditPause = 10 * time.Second

// machineView is what an audit of this machine showed.
type machineView struct {
	at       time.Time
	findings []rules.Finding
	// resolvers is empty unless every look-up goes into a tunnel.
	resolvers []audit.HeldResolver
	// vpn is the tunnel that carries traffic to the internet.
	vpn string
}

// auditMachine looks at where this machine sends its own traffic. It finds nothing unless a tunnel here carries traffic to
// the internet, since a VPN elsewhere cannot be seen from this machine.
func auditMachine(ctx context.Context) machineView {
	view := machineView{at: time.Now()}
	report, err := audit.Run(ctx, audit.Options{OnlyOwnTraffic: true})
	if err != nil || !report.HasVPN() {
		return view
	}
	view.findings = findingsOf(report.Checks)
	view.resolvers = report.HeldResolvers()
	for _, tunnel := range report.Tunnels {
		if tunnel.InUse {
			view.vpn = tunnel.Interface
		}
	}
	return view
}

// isStale reports whether a watch has to audit again. A fault is never carried over, since it may have been mended.
func (m machineView) isStale() bool { return len(m.findings) > 0 || time.Since(m.at) > auditPause }

// findingsOf keeps the leaks. Of what is unknown it keeps DNS alone, since the other tests show where IPv4 and IPv6 come out.
func findingsOf(checks []audit.Check) (findings []rules.Finding) {
	for _, check := range checks {
		text := strings.TrimSpace(strings.Join([]string{check.Summary, check.Cause, check.Fix}, " "))
		found := finding(rules.MachineArea+"."+string(check.ID), rules.Leak, text)
		found.Limit = "It shows where this machine sends its own traffic, at one moment."
		if check.Status == audit.Unknown && check.ID == audit.DNS {
			found.Status = rules.Unknown
		} else if check.Status != audit.Fail {
			continue
		}
		findings = append(findings, found)
	}
	return findings
}

// addMachineFindings leaves out the one about DNS if that test was left out, or if it only doubts what that test has settled.
func (r *run) addMachineFindings() {
	isSettled := r.isConsistent("dns.resolver") || r.isConsistent("expect.resolver")
	for _, found := range r.machine.findings {
		isAboutDNS := strings.HasSuffix(found.Rule, string(audit.DNS))
		if isAboutDNS && (slices.Contains(r.Skip, DNS) || found.Status == rules.Unknown && isSettled) {
			continue
		}
		if isAboutDNS && found.Status == rules.Leak { // A resolver that looks like the VPN's is then no reassurance.
			r.Findings = slices.DeleteFunc(r.Findings, func(f rules.Finding) bool {
				return f.Area() == "dns" && (f.Status == rules.Consistent || f.Status == rules.Informational)
			})
		}
		r.Findings = append(r.Findings, found)
	}
}
