package audit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/guard"
	"dyetrace/internal/device/outage"
	"dyetrace/internal/terminal"
)

// answerWait ends a question that nobody is there to answer.
const answerWait = 2 * time.Minute

type liveFlags struct{ isWanted, isAgreed bool }

func (f *liveFlags) declare(flags *pflag.FlagSet) {
	flags.BoolVar(&f.isWanted, "live", false, "also drop the tunnel for real, and bring it back; it asks first")
	flags.BoolVar(&f.isAgreed, "yes", false, "with --live, do not ask")
}

func (f *liveFlags) check() error {
	if f.isAgreed && !f.isWanted {
		return exit.Usage(errors.New("--yes only answers the question of --live"), "add --live, or leave out --yes")
	}
	return nil
}

func (f *liveFlags) run(command *cobra.Command, report audit.Report) audit.Check {
	remarks := command.ErrOrStderr()
	confirm := func(proposal outage.Proposal) bool {
		_, _ = io.WriteString(remarks, describeProposal(terminal.StyleOf(remarks), proposal, report))
		if f.isAgreed {
			return true
		}
		_, _ = fmt.Fprintf(remarks, "Drop %s now? [y/N] ", terminal.OneLine(proposal.Tunnel))
		defer func() { _, _ = fmt.Fprintln(remarks) }()
		return readsYes(command.Context(), command.InOrStdin())
	}
	// Under this path the guard has another name than dyetrace, so "killall -9 dyetrace" spares it.
	restore := []string{fmt.Sprintf("/proc/%d/exe", os.Getpid()), "audit", "restore"}
	return outage.Run(command.Context(), report, outage.Options{Guard: restore, Confirm: confirm})
}

func describeProposal(style terminal.Style, proposal outage.Proposal, report audit.Report) string {
	var text strings.Builder
	text.WriteString(style.Wrap(0, fmt.Sprintf("The live test drops %s for a few seconds. %s", proposal.Tunnel, proposal.Manner)))
	list := func(heading string, commands []string) {
		text.WriteString("\n" + heading)
		for _, line := range commands {
			text.WriteString("\n  " + terminal.OneLine(line))
		}
	}
	list("To drop it:", proposal.Drop)
	list("To bring it back, even if this program is killed:", proposal.Restore)
	warning := "If no kill switch holds, your other programs will show your real address meanwhile."
	if report.Check(audit.TunnelDown).Status == audit.Fail {
		warning = "This machine leaked in the rehearsal, so expect your other programs to show your real address meanwhile."
	}
	return text.String() + "\n" + style.Wrap(0, warning+" Close them first if that matters.") + "\n\n"
}

func readsYes(ctx context.Context, input io.Reader) bool {
	answers := make(chan string, 1)
	go func() { // If no answer comes, this ends with the program.
		line, _ := bufio.NewReader(input).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// restoreCommand is the guard of a live test. It is not meant for users or scripts.
func restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "restore",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := guard.Serve(os.Stdin); err != nil {
				return exit.CouldNot(err, "this was to drop the tunnel or to bring it back; check that your VPN is connected")
			}
			return nil
		},
	}
}
