// Package output holds what all commands print, or keep from being printed, in the same way.
package output

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/pflag"

	"dyetrace/internal/terminal"
)

// JSONFlag declares --json.
func JSONFlag(flags *pflag.FlagSet, wanted *bool) {
	flags.BoolVar(wanted, "json", false, "print one JSON document")
}

// JSON prints one indented document that is safe to show in a terminal.
func JSON(w io.Writer, document any) error {
	content, err := terminal.JSON(document, "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(content, '\n'))
	return err
}

// JSONLine prints one document on one line, as a part of a stream.
func JSONLine(w io.Writer, document any) error {
	content, err := terminal.JSON(document, "")
	if err != nil {
		return err
	}
	_, err = w.Write(append(content, '\n'))
	return err
}

// EventLine returns one line of a list of events over time. An empty colour leaves the kind plain.
func EventLine(style terminal.Style, at time.Time, kind string, colour terminal.Colour, text string) string {
	const gap = "  "
	textColumn := len(time.DateTime) + len(gap) + len(kind) + len(gap)
	if colour != "" {
		kind = style.Paint(colour, kind)
	}
	return at.Format(time.DateTime) + gap + kind + gap + style.Wrap(textColumn, text) + "\n"
}

// Warn prints a warning on one line. The text may come from a stranger.
func Warn(w io.Writer, text string) {
	_, _ = fmt.Fprintf(w, "warning: %s\n", terminal.OneLine(text))
}

// SilenceQUIC stops quic-go's warning about small buffers. They matter only for bulk transfer, which dyetrace never does.
func SilenceQUIC() {
	_ = os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true")
}
