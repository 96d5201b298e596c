package inspect

import (
	"fmt"
	"strings"

	"dyetrace/internal/cli/output"
	"dyetrace/internal/client/inspect"
	"dyetrace/internal/terminal"
)

// summaryDocument is what `inspect --summary --json` prints.
type summaryDocument struct {
	Schema   int                `json:"schema"`
	Clients  []inspect.Client   `json:"clients"`
	Frames   int                `json:"frames"`
	Unopened []inspect.Unopened `json:"unopened"`
	Warnings []string           `json:"warnings"`
}

func (p *printer) finishTally(summary inspect.Summary, warnings []string) error {
	clients := p.tally.Clients()
	if p.asJSON {
		document := summaryDocument{Schema: 1, Clients: clients, Frames: summary.Frames, Unopened: summary.Unopened, Warnings: warnings}
		if err := output.JSON(p.out, document); err != nil {
			return err
		}
		return p.out.Flush()
	}
	for _, client := range clients {
		_, _ = fmt.Fprintf(p.out, "%s\n  ja4   %s, hellos: %d\n", client.Client.Summary, client.JA4, client.Hellos)
		_, _ = fmt.Fprintf(p.out, "  from  %s\n  to    %s\n", mostFrequent(client.Sources), mostFrequent(client.Hosts))
	}
	return p.out.Flush()
}

func mostFrequent(counts []inspect.Count) string {
	const shown = 5
	var items []string
	for _, count := range counts[:min(len(counts), shown)] {
		items = append(items, fmt.Sprintf("%s (%d)", terminal.OneLine(count.Name), count.Hellos))
	}
	if len(counts) > shown {
		items = append(items, fmt.Sprintf("and %d more", len(counts)-shown))
	}
	return strings.Join(items, ", ")
}
