package audit

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/terminal"
)

// textColumn is where a check's text begins, after its status.
const textColumn = 11

func headingOf(stage audit.Stage) string {
	switch stage {
	case audit.Now:
		return "Right now"
	case audit.Rehearsed:
		return "If something goes wrong and the VPN app does not react (rehearsed on a copy)"
	}
	return "With the tunnel really dropped"
}

// describeReport says a cause or a fix that several checks share only once.
func describeReport(style terminal.Style, report audit.Report, offersKillSwitch bool) string {
	var text strings.Builder
	text.WriteString(style.Wrap(0, report.Machine) + "\n")
	checks := slices.DeleteFunc(slices.Clone(report.Checks), func(c audit.Check) bool { return c.Summary == audit.NoVPNToTest })
	var closingFixes []string
	for i, check := range checks {
		if i == 0 || checks[i-1].Stage != check.Stage {
			text.WriteString("\n" + style.Wrap(0, headingOf(check.Stage)) + "\n")
		}
		fmt.Fprintf(&text, "  %s  %s\n", paintStatus(style, check.Status), style.Wrap(textColumn, check.Summary))
		details := slices.Clone(check.Notes)
		isSaidAgain := slices.ContainsFunc(checks[i+1:], func(c audit.Check) bool { return c.Cause == check.Cause && c.Fix == check.Fix })
		if check.Cause != "" && (!isSaidAgain || check.Status == audit.Fail && !slices.Contains(nextCauses(checks[i+1:]), check.Cause)) {
			details = slices.Insert(details, 0, check.Cause)
		}
		isShared := check.Fix == audit.KillSwitchFix || strings.HasPrefix(check.Fix, "Run it as root")
		if isShared && !slices.Contains(closingFixes, check.Fix) {
			closingFixes = append(closingFixes, check.Fix)
		}
		if check.Fix != "" && !isShared && !isSaidAgain {
			details = append(details, "Fix: "+check.Fix)
		}
		for _, detail := range details {
			fmt.Fprintf(&text, "%*s%s\n", textColumn, "", style.Wrap(textColumn, detail))
		}
	}
	text.WriteString("\n" + style.Paint(colourOf(report.Verdict), style.Wrap(0, report.Headline)) + "\n")
	for _, fix := range closingFixes {
		if offersKillSwitch || fix != audit.KillSwitchFix {
			text.WriteString(style.Wrap(0, fix) + "\n")
		}
	}
	return text.String()
}

func nextCauses(checks []audit.Check) []string {
	if len(checks) == 0 {
		return nil
	}
	return []string{checks[0].Cause}
}

func colourOf(status audit.Status) terminal.Colour {
	switch status {
	case audit.Pass:
		return terminal.Green
	case audit.Fail:
		return terminal.Red
	}
	return terminal.Yellow
}

func paintStatus(style terminal.Style, status audit.Status) string {
	switch status {
	case audit.Pass:
		return style.Paint(terminal.Green, "ok     ")
	case audit.Fail:
		return style.Paint(terminal.Red, "LEAK   ")
	case audit.Unknown:
		return style.Paint(terminal.Yellow, "unknown")
	}
	return "n/a    "
}
