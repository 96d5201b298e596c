// Package terminal makes text fit to print.
package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// OneLine keeps text from files and arguments from moving the terminal's cursor.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return '?'
		}
		return r
	}, strings.Join(strings.Fields(text), " "))
}

// JSON encodes a value so that it is safe to print too. Go escapes only the ASCII controls below a space.
func JSON(value any, indent string) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return unsafeInJSON.ReplaceAllFunc(bytes.TrimSpace(encoded.Bytes()), func(found []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(found)[0])
	}), err
}

var unsafeInJSON = regexp.MustCompile(`[\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// Style is what an output can show.
type Style struct {
	Colour bool
	Width  int
}

// StyleOf is plain for a pipe or a file, and where NO_COLOR is set.
func StyleOf(output io.Writer) Style {
	const widest = 120
	if file, ok := output.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return Style{Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", Width: min(width, widest)}
		}
	}
	return Style{}
}

// Colour is an ANSI code.
type Colour string

// The colours.
const (
	Red    Colour = "1;31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Paint colours text, if the style has colour.
func (s Style) Paint(colour Colour, text string) string {
	if !s.Colour {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}

// Wrap makes text safe, and breaks it so that it stays to the right of a column at
// which it starts. With no width it stays on one line.
func (s Style) Wrap(column int, text string) string {
	const narrowest = 30
	if s.Width-column < narrowest {
		return OneLine(text)
	}
	var out strings.Builder
	at := column
	for word := range strings.FieldsSeq(OneLine(text)) {
		switch {
		case at == column:
		case at+1+len(word) > s.Width:
			out.WriteString("\n" + strings.Repeat(" ", column))
			at = column
		default:
			word = " " + word
		}
		out.WriteString(word)
		at += len(word)
	}
	return out.String()
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// ShellWord keeps a name as one word of a command, whatever it holds.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// List joins a few names, and counts the rest.
func List(names []string) string {
	const most = 4
	switch {
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	case len(names) > 1:
		return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
	}
	return strings.Join(names, "")
}
