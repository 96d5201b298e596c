package check

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"dyetrace/internal/cli/output"
	"dyetrace/internal/client/check"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/rules"
	"dyetrace/internal/terminal"
)

// announceServices names the third parties that a check without a URL is about to ask.
func announceServices(remarks io.Writer, options check.Options) {
	asked := slices.Clone(options.Services.STUN)
	for _, whoami := range options.Services.Whoami {
		asked = append(asked, whoami.Name)
	}
	names := strings.Join(slices.Compact(asked), ", ")
	_, _ = fmt.Fprintf(remarks, "Asking %s, who will see this machine's address or its resolver's.\n", names)
	if !options.Data.KnowsNetworks() {
		_, _ = fmt.Fprintln(remarks, "There is no IP data here to tell networks apart. Get it with 'dyetrace data update'.")
	}
}

// announceWhoami names the third parties that take the place of a server's DNS test.
func announceWhoami(remarks io.Writer, whoami []publicstun.Whoami) {
	var asked []string
	for _, each := range whoami {
		asked = append(asked, each.Name)
	}
	const remark = "The server has no DNS test. Asking %s, who will see this machine's resolver; --whoami off stops that.\n"
	_, _ = fmt.Fprintf(remarks, remark, strings.Join(slices.Compact(asked), ", "))
}

const (
	labelWidth = 15

	noColour terminal.Colour = ""
)

// labelled returns a line with a label in the first column.
func labelled(style terminal.Style, colour terminal.Colour, label, text string) string {
	label = fmt.Sprintf("%-*s", labelWidth, label)
	if colour != noColour {
		label = style.Paint(colour, label)
	}
	return label + " " + style.Wrap(labelWidth+1, text) + "\n"
}

func describeTest(style terminal.Style, test check.Test) string {
	if len(test.Seen) == 0 {
		detail := test.Detail
		if test.Status == check.NotTested {
			detail = "Not tested. " + detail
		}
		return labelled(style, noColour, test.Name, detail)
	}
	lines := labelled(style, noColour, test.Name, check.Describe(test.Seen[0]))
	for _, further := range test.Seen[1:] {
		lines += labelled(style, noColour, "", check.Describe(further))
	}
	return lines
}

func describeResult(style terminal.Style, result check.Result) string {
	text := "\n"
	for _, finding := range result.Findings {
		text += labelled(style, findingColour(finding.Status, result.Hidden), string(finding.Status), finding.Summary)
	}
	if len(result.Findings) > 0 {
		text += "\n"
	}
	return text + style.Paint(verdictColour(result), style.Wrap(0, result.Summary)) + "\n"
}

// findingColour is green only for a machine that is hidden. Without a VPN, tests that agree are no good news.
func findingColour(status rules.Status, hidden bool) terminal.Colour {
	switch status {
	case rules.Leak, rules.Mismatch:
		return terminal.Red
	case rules.Warning, rules.Unknown:
		return terminal.Yellow
	case rules.Consistent, rules.Compatible:
		if hidden {
			return terminal.Green
		}
	}
	return noColour
}

func verdictColour(result check.Result) terminal.Colour {
	switch {
	case result.Verdict == check.Leak, result.Verdict == check.Fail:
		return terminal.Red
	case result.Verdict == check.OK && result.Hidden:
		return terminal.Green
	}
	return terminal.Yellow
}

// describeEvent returns one line of a watch.
func describeEvent(style terminal.Style, event check.Event) string {
	colour := noColour
	if event.Kind == "outage" {
		colour = terminal.Yellow
	}
	return output.EventLine(style, event.Time, fmt.Sprintf("%-8s", event.Kind), colour, event.Text)
}
