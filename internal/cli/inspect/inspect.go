// Package inspect is the command `dyetrace inspect`.
package inspect

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"dyetrace/internal/capture"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/client/inspect"
	"dyetrace/internal/terminal"
)

type inspectFlags struct {
	asJSON  bool
	summary bool
}

// Command returns `dyetrace inspect`.
func Command() *cobra.Command {
	var f inspectFlags
	command := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Print the TCP, TLS and QUIC fingerprints of the clients in a capture",
		Long: `Print the TCP, TLS and QUIC fingerprints of the clients in a pcap or pcapng file,
which may be gzipped. With -, or no FILE in a pipe, it reads standard input.

Exit codes: 0 all was read, 2 it is no capture, 3 a part could not be read
or opened, such as an encrypted tunnel or an unknown version of QUIC.`,
		Example: `  dyetrace inspect traffic.pcapng
  dyetrace inspect --summary traffic.pcapng
  sudo tcpdump -U -w - port 443 | dyetrace inspect -
  dyetrace inspect --json traffic.pcap | jq -r '.flows[].tls.ja4'`,
		Args: func(_ *cobra.Command, args []string) error {
			inputIsTerminal := terminal.StyleOf(os.Stdin).Width > 0
			if len(args) > 1 || len(args) == 0 && inputIsTerminal {
				return errors.New("inspect takes one capture file, or - for standard input")
			}
			return nil
		},
		RunE: f.run,
	}
	command.Flags().BoolVar(&f.summary, "summary", false, "list each distinct client, how often it was seen, and its hosts")
	output.JSONFlag(command.Flags(), &f.asJSON)
	return command
}

func (f *inspectFlags) run(command *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "-" {
		return f.inspectFile(command, os.Stdin, "standard input")
	}
	file, err := os.Open(args[0])
	if err != nil {
		return exit.Usage(err, "give the path of a pcap or pcapng file")
	}
	defer func() { _ = file.Close() }()
	return f.inspectFile(command, file, args[0])
}

func (f *inspectFlags) inspectFile(command *cobra.Command, file *os.File, name string) error {
	out := &printer{out: bufio.NewWriter(command.OutOrStdout()), asJSON: f.asJSON}
	if f.summary {
		out.tally = &inspect.Tally{}
	}
	summary, err := inspect.Capture(readUntilStopped(command.Context(), file, out.out), out.printFlow)
	if errors.Is(err, capture.ErrNotCapture) {
		return exit.Usage(fmt.Errorf("%s: %w", name, err), "give a file that tcpdump -w, Wireshark or dumpcap wrote")
	}

	warnings := []string{}
	if err != nil {
		warnings = append(warnings, err.Error())
	}
	if summary.Cropped > 0 && (out.flows == 0 || out.sawFlowWithoutHello) {
		const cropped = "%d frames were cut short by the capture's snap length, which may have cost hellos; capture with -s 0"
		warnings = append(warnings, fmt.Sprintf(cropped, summary.Cropped))
	}
	if f.summary && out.tally.LeftOut > 0 {
		const tooMany = "there are too many distinct clients and hosts, so the lists lack %d hellos; without --summary, each is printed"
		warnings = append(warnings, fmt.Sprintf(tooMany, out.tally.LeftOut))
	}
	for _, unopened := range summary.Unopened {
		warnings = append(warnings, unopened.String())
	}

	if err := out.finish(summary, warnings); err != nil {
		return exit.CouldNot(err, "check where the output goes")
	}
	if !f.asJSON {
		command.PrintErrf("Client flows: %d. Frames read: %d.\n", out.flows, summary.Frames)
	}
	for _, warning := range warnings {
		output.Warn(command.ErrOrStderr(), warning)
	}
	if len(warnings) > 0 {
		return exit.Unknown
	}
	return nil
}
