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

// describeReport ends with the fixes that many checks share, so that each is said once.
func describeReport(style terminal.Style, result document, offersKillSwitch bool) string {
	var text strings.Builder
	text.WriteString(style.Wrap(0, result.Machine) + "\n" + describeAddresses(style, result.Addresses))
	checks := slices.DeleteFunc(slices.Clone(result.Checks), func(c audit.Check) bool { return c.Summary == audit.NoVPNToTest })
	for i, check := range checks {
		if i == 0 || checks[i-1].Stage != check.Stage {
			text.WriteString("\n" + style.Wrap(0, headingOf(check.Stage)) + "\n")
		}
		fmt.Fprintf(&text, "  %s  %s\n", paintStatus(style, check.Status), style.Wrap(textColumn, check.Summary))
		var next audit.Check
		if i+1 < len(checks) {
			next = checks[i+1]
		}
		isSharedWithLast := i > 0 && check.Cause == checks[i-1].Cause && isExplainedTogether(checks[i-1], check)
		if isSharedWithLast && check.Cause != "" && check.Cause != next.Cause {
			check.Cause = "These have one cause. " + check.Cause
		}
		for _, detail := range detailsOf(check, next) {
			fmt.Fprintf(&text, "%*s%s\n", textColumn, "", style.Wrap(textColumn, detail))
		}
	}
	text.WriteString("\n" + style.Paint(colourOf(result.Verdict), style.Wrap(0, result.Headline)) + "\n")
	for _, fix := range sharedFixes {
		isNeeded := slices.ContainsFunc(checks, func(c audit.Check) bool { return c.Fix == fix })
		if isNeeded && offersKillSwitch && fix == audit.KillSwitchFix && result.Check(audit.DNS).Status == audit.Fail {
			text.WriteString(style.Wrap(0, "Fix DNS first, as it says above.") + "\n")
		}
		if isNeeded && (offersKillSwitch || fix != audit.KillSwitchFix) {
			text.WriteString(style.Wrap(0, fix) + "\n")
		}
	}
	return text.String()
}

var sharedFixes = []string{audit.KillSwitchFix, audit.RootFix}

// detailsOf leaves a cause or a fix to the next check, if that has the same.
func detailsOf(check, next audit.Check) (details []string) {
	if check.Cause != "" && (check.Cause != next.Cause || !isExplainedTogether(check, next)) {
		details = append(details, check.Cause)
	}
	if check.Fix != "" && check.Fix != next.Fix && !slices.Contains(sharedFixes, check.Fix) {
		details = append(details, "Fix: "+check.Fix)
	}
	return append(details, check.Notes...)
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

// isExplainedTogether is false where a check's fix would stand without the cause that it speaks of.
func isExplainedTogether(check, next audit.Check) bool {
	return check.Fix == next.Fix || slices.Contains(sharedFixes, check.Fix)
}
