package check

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/client/check"
	"dyetrace/internal/terminal"
)

// notForTorrent names the flags that are about this machine's own tests, which --torrent does not run.
var notForTorrent = []string{"watch", "save-baseline", "only", "skip", "expect-resolver", "expect-port"}

func refuseBesideTorrent(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return exit.Usage(errors.New("--torrent needs a server to be the tracker"), "give the URL of a dyetrace server")
	}
	if i := slices.IndexFunc(notForTorrent, command.Flags().Changed); i >= 0 {
		return exit.Usage(fmt.Errorf("--%s cannot go with --torrent", notForTorrent[i]), "run the two as separate checks")
	}
	return nil
}

func (f *checkFlags) runTorrent(command *cobra.Command, args []string) error {
	if err := refuseBesideTorrent(command, args); err != nil {
		return err
	}
	p, err := f.readPlan(command.Flags(), args)
	if err != nil {
		return err
	}
	// With --json, standard output holds the document alone.
	progress := command.OutOrStdout()
	if f.asJSON {
		progress = command.ErrOrStderr()
	}
	style := terminal.StyleOf(progress)
	options := check.TorrentOptions{
		Options: p.Options,
		OnLink: func(magnet string) {
			// The link is not wrapped, so that it can be copied.
			_, _ = fmt.Fprintf(progress, "%s\n\n%s\n\n", style.Wrap(0, linkInstructions), magnet)
		},
		OnSource: func(source evidence.TorrentSource) {
			_, _ = io.WriteString(progress, labelled(style, noColour, "announce", describeSource(source)))
		},
	}
	if f.timeout.Given() {
		options.Wait = p.Timeout
	}
	result := check.RunTorrent(command.Context(), options)
	if f.asJSON {
		err = output.JSON(command.OutOrStdout(), result)
	} else {
		_, err = io.WriteString(command.OutOrStdout(), describeResult(style, result.Result))
	}
	if err != nil {
		return err
	}
	return exitCodeOf(result.Verdict)
}

const linkInstructions = "Add this link to your torrent client, on this machine or another, and start it. " +
	"It downloads nothing, and works for ten minutes. Remove it afterwards."

func describeSource(source evidence.TorrentSource) string {
	text := fmt.Sprintf("%s over %s: %s, port %d",
		check.Describe(source.Endpoint), strings.ToUpper(source.Transport), cmp.Or(source.Client, "no name"), source.Port)
	for _, declared := range source.Declared {
		text += ", declares " + check.Describe(declared)
	}
	if source.DeclaredName != "" {
		text += ", declares " + source.DeclaredName
	}
	return terminal.OneLine(text)
}
