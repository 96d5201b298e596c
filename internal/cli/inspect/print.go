package inspect

import (
	"bufio"
	"fmt"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/inspect"
	"dyetrace/internal/terminal"
)

// jsonOpening begins the JSON document. That is written piece by piece, so that a live capture shows each flow at once.
const jsonOpening = `{"schema": 1, "flows": [`

// printer writes flows as they are found.
type printer struct {
	out    *bufio.Writer
	asJSON bool
	// tally is nil unless the flows are to be summed up, and not printed.
	tally *inspect.Tally

	flows               int
	sawFlowWithoutHello bool
}

func (p *printer) printFlow(flow inspect.Flow) error {
	p.flows++
	if flow.TLS.TLS == nil {
		p.sawFlowWithoutHello = true
	}
	if p.tally != nil {
		p.tally.Add(flow)
		return nil
	}
	if !p.asJSON {
		_, err := p.out.WriteString(describeFlow(flow))
		return err
	}
	encoded, err := terminal.JSON(flow, "")
	if err != nil {
		return err
	}
	before := ","
	if p.flows == 1 {
		before = jsonOpening
	}
	_, err = fmt.Fprintf(p.out, "%s\n%s", before, encoded)
	return err
}

// finish ends the JSON document, if there is one, and flushes the output.
func (p *printer) finish(summary inspect.Summary, warnings []string) error {
	if p.tally != nil {
		return p.finishTally(summary, warnings)
	}
	if p.asJSON {
		if p.flows == 0 {
			_, _ = p.out.WriteString(jsonOpening)
		}
		unopenedJSON, _ := terminal.JSON(summary.Unopened, "")
		warningsJSON, _ := terminal.JSON(warnings, "")
		_, _ = fmt.Fprintf(p.out, "\n], \"frames\": %d, \"unopened\": %s, \"warnings\": %s}\n", summary.Frames, unopenedJSON, warningsJSON)
	}
	return p.out.Flush()
}

func describeFlow(flow inspect.Flow) string {
	var out strings.Builder
	line := func(name, value string) {
		fmt.Fprintf(&out, "  %-5s %s\n", name, terminal.OneLine(value))
	}
	fmt.Fprintf(&out, "frame %d: %s %s -> %s", flow.Frame, flow.Transport, flow.Source, flow.Destination)
	if len(flow.Within) > 0 {
		out.WriteString(", within " + strings.Join(flow.Within, " and "))
	}
	if flow.Retry {
		out.WriteString(", second hello")
	}
	out.WriteString("\n")

	tls := flow.TLS.TLS
	if tls != nil {
		if tls.ClientHello.SNIPresent {
			line("sni", tls.ClientHello.SNI)
		}
		line("like", flow.Client.Summary)
		line("ja4", tls.JA4)
		line("ja3", tls.JA3Hash)
		line("ja3n", tls.JA3NHash)
	} else if flow.TLS.Status == evidence.Unavailable {
		line("tls", flow.TLS.Reason)
	}
	if flow.TCP.TCP != nil {
		line("tcp", flow.TCP.Canonical)
	}
	if flow.QUIC.QUIC != nil {
		line("quic", flow.QUIC.Canonical)
	}
	return out.String()
}
