package lab

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/lab/publish/review"
	"dyetrace/internal/terminal"
)

type verifyFlags struct {
	reviewedFlags
}

func verifyCommand() *cobra.Command {
	var f verifyFlags
	command := &cobra.Command{
		Use:   "verify DIR…",
		Short: "Check bundles' hashes and the signatures of their reviews",
		Long: `Check bundles' hashes and the signatures of their reviews. The bundles are only read.

Exit codes: 0 all may be published, whatever their verdicts; 1 one is damaged, changed or rejected, or
its review is forged or by an unlisted key; 2 wrong usage; 3 one is unfinished or awaits a review.`,
		RunE: f.run,
	}
	f.declare(command.Flags())
	return command
}

func (f *verifyFlags) run(command *cobra.Command, dirs []string) error {
	folders, err := f.openAll(command, dirs)
	if err != nil {
		return err
	}
	defer closeAll(folders)
	write := writeVerified
	if f.asJSON {
		write = writeVerifiedJSON
	}
	if err := write(command.OutOrStdout(), folders); err != nil {
		return err
	}
	_, code := refusals(folders)
	if code != exit.OK {
		return code
	}
	return nil
}

func writeVerified(w io.Writer, folders []*review.Folder) error {
	var out strings.Builder
	style := terminal.StyleOf(w)
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&out, "  %-9s %s\n", label, style.Wrap(12, fmt.Sprintf(format, args...)))
	}
	for _, folder := range folders {
		fmt.Fprintln(&out, terminal.OneLine(folder.Dir))
		line("manifest", "SHA-256 %s", folder.ManifestSHA256)
		if folder.Intact() == nil {
			line("files", "all %d match it", len(folder.Bundle.Files))
		}
		if folder.Result.Simulated {
			line("run", "simulated")
		}
		for _, r := range folder.Reviews {
			line("review", "%s is %s", r.File, r.Status)
			for _, detail := range reviewDetails(r) {
				line("", "%s", detail)
			}
		}
		if err := folder.Publishable(); err != nil {
			line("result", "cannot be published: %s", err)
		} else {
			line("result", "may be published")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func reviewDetails(r review.Review) []string {
	var details []string
	if r.Status != review.Invalid {
		signed := r.Record.Time.UTC().Format("2006-01-02 15:04 UTC")
		details = append(details, fmt.Sprintf("%s by %s, %s, with the key %s", r.Record.Decision, r.Record.Reviewer, signed, r.Fingerprint))
	}
	if r.Record.Comment != "" {
		details = append(details, "comment: "+r.Record.Comment)
	}
	if r.Problem != "" {
		details = append(details, r.Problem)
	} else if !r.Vouched {
		details = append(details, "the key is not vouched for: anyone can sign under any name, unless you pass --allowed-signers")
	}
	return details
}

// verifiedBundle is one bundle in what `lab verify --json` prints.
type verifiedBundle struct {
	Dir            string          `json:"dir"`
	ManifestSHA256 string          `json:"manifest_sha256"`
	Complete       bool            `json:"complete"`
	Simulated      bool            `json:"simulated,omitempty"`
	Damage         []string        `json:"damage"`
	Reviews        []review.Review `json:"reviews"`
	Publishable    bool            `json:"publishable"`
	Refusal        string          `json:"refusal,omitempty"`
}

func writeVerifiedJSON(w io.Writer, folders []*review.Folder) error {
	var bundles []verifiedBundle
	for _, folder := range folders {
		refusal := folder.Publishable()
		verified := verifiedBundle{
			Dir:            folder.Dir,
			ManifestSHA256: folder.ManifestSHA256,
			Complete:       folder.Bundle.Complete,
			Simulated:      folder.Result.Simulated,
			Damage:         folder.Result.Damage,
			Reviews:        folder.Reviews,
			Publishable:    refusal == nil,
		}
		if refusal != nil {
			verified.Refusal = refusal.Error()
		}
		bundles = append(bundles, verified)
	}
	return output.JSON(w, map[string]any{"schema": schema, "bundles": bundles})
}
