// Command dyetrace shows what a connection reveals.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"dyetrace/internal/terminal"
)

// Exit codes.
const (
	exitLeak     = 1
	exitUsage    = 2 // wrong usage or unreadable input
	exitCouldNot = 3 // what was asked for could not run
)

// exitCode ends the program, which has already said all that there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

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
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	f, ok := errors.AsType[*failure](err)
	if !ok {
		f = &failure{err, fmt.Sprintf("see '%s --help'", command.CommandPath()), exitUsage}
	}
	fmt.Fprintf(os.Stderr, "dyetrace: %s\nhint: %s\n", terminal.OneLine(f.Error()), terminal.OneLine(f.hint))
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
	root.AddCommand(serveCommand(), dataCommand(), labCommand())
	return root
}
