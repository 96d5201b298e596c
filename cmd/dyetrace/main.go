// Command dyetrace shows what a connection reveals.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
)

// Exit codes. 1 is kept for a leak that was found.
const (
	exitUsage    = 2 // wrong usage or unreadable input
	exitCouldNot = 3 // what was asked for could not run
)

// failure is an error with the next step to try.
type failure struct {
	error
	hint string
	code int
}

func usageError(err error, hint string) error { return &failure{err, hint, exitUsage} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command, err := rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	f, ok := errors.AsType[*failure](err)
	if !ok {
		f = &failure{err, fmt.Sprintf("see '%s --help'", command.CommandPath()), exitUsage}
	}
	fmt.Fprintf(os.Stderr, "dyetrace: %s\nhint: %s\n", oneLine(f.Error()), oneLine(f.hint))
	os.Exit(f.code)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:                "dyetrace",
		Short:              "dyetrace shows what a connection reveals",
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true, // they take several lines
		CompletionOptions:  cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(serveCommand(), dataCommand())
	return root
}

// oneLine keeps text from files and arguments from moving the terminal's cursor.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, strings.Join(strings.Fields(text), " "))
}
