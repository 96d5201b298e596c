package check

import (
	"context"
	"slices"
	"strings"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/rules"
)

// auditMachine looks at where this machine sends its own traffic. It finds nothing unless a tunnel here carries traffic to
// the internet, since a VPN elsewhere cannot be seen from this machine.
func (r *run) auditMachine(ctx context.Context) {
	report, err := audit.Run(ctx, audit.Options{OnlyOwnTraffic: true})
	if err != nil || !report.HasVPN() {
		return
	}
	r.onMachine = findingsOf(report.Checks)
	r.dnsIsTunnelled = slices.ContainsFunc(report.Checks, func(c audit.Check) bool { return c.ID == audit.DNS && c.Status == audit.Pass })
}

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
	for _, found := range r.onMachine {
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
