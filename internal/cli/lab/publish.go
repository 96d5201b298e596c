package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/lab/publish"
	"dyetrace/internal/lab/publish/review"
	"dyetrace/internal/terminal"
)

type publishFlags struct {
	reviewedFlags
	out   string
	hide  []string
	names []string
}

func publishCommand() *cobra.Command {
	var f publishFlags
	command := &cobra.Command{
		Use:   "publish DIR… --out SITE",
		Short: "Write a static site that compares reviewed runs",
		Long: `Write a static site that compares reviewed runs, without the tester's addresses or traffic.

Every bundle is judged again, and must pass 'dyetrace lab verify'. If one does not, nothing is
written, and the exit code is that of verify. The new site replaces an earlier one, so name all its bundles.`,
		RunE: f.run,
	}
	flags := command.Flags()
	flags.StringVar(&f.out, "out", "", "write to `FOLDER`, which must be new, empty or an earlier site")
	flags.StringArrayVar(&f.hide, "hide", nil, "replace `TEXT` too, such as a device's or a network's name; repeat for more")
	flags.StringArrayVar(&f.names, "name", nil, "`PROVIDER=DIR` names the row of a run that was given no provider; repeat for more")
	f.declare(flags)
	return command
}

func (f *publishFlags) run(command *cobra.Command, dirs []string) error {
	folders, err := f.openAll(command, dirs)
	if err != nil {
		return err
	}
	defer closeAll(folders)
	if f.out == "" {
		return exit.Usage(errors.New("--out: the site needs a folder"), "pass --out with a new folder")
	}
	if err := f.giveNames(folders); err != nil {
		return exit.Usage(fmt.Errorf("--name: %w", err), "write it as Example=run1, for a run that has no provider yet")
	}
	causes, code := refusals(folders)
	if code != exit.OK {
		return exit.With(code, errors.New(strings.Join(causes, "; ")),
			"nothing was written; 'dyetrace lab verify' shows the reviews, and 'dyetrace lab review' adds one")
	}

	site, err := publish.Write(f.out, folders, append(f.hide, hostNameToHide()))
	if errors.Is(err, publish.ErrDraftLeft) {
		return exit.Usage(err, "remove that folder before you upload the site")
	}
	if err != nil {
		return exit.Usage(err, "nothing was written; --out takes a new or empty folder, or an earlier site")
	}
	warnOfUnnamedRows(command, site, folders)
	return f.print(command, site)
}

// giveNames never replaces a provider, since the reviewer has signed that.
func (f *publishFlags) giveNames(folders []*review.Folder) error {
	for _, given := range f.names {
		provider, dir, _ := strings.Cut(given, "=")
		i := slices.IndexFunc(folders, func(folder *review.Folder) bool { return filepath.Clean(folder.Dir) == filepath.Clean(dir) })
		if i < 0 || strings.TrimSpace(provider) == "" {
			return fmt.Errorf("%q is not a name and one of the bundles to publish", given)
		}
		tested := &folders[i].Result.Tested
		if tested.Provider != "" {
			return fmt.Errorf("%s is a run of %s already", dir, tested.Provider)
		}
		tested.Provider = strings.TrimSpace(provider)
	}
	return nil
}

func warnOfUnnamedRows(command *cobra.Command, site publish.Site, folders []*review.Folder) {
	for _, published := range site.Runs {
		if !strings.HasPrefix(published.Provider, publish.UnnamedFile) {
			continue
		}
		i := slices.IndexFunc(folders, func(folder *review.Folder) bool { return folder.ManifestSHA256 == published.ManifestSHA256 })
		dir := terminal.OneLine(folders[i].Dir)
		command.PrintErrf("A site hides a file's name, so %s is shown as %q. Pass --name PROVIDER=%s to name it.\n", dir, published.Provider, dir)
	}
}

func (f *publishFlags) print(command *cobra.Command, site publish.Site) error {
	if !f.signersFile.Given() {
		command.PrintErrln("No reviewer's key is vouched for, and the site says so. Pass --allowed-signers to change that.")
	}
	isWithheld := func(r publish.Review) bool { return r.File == "" }
	for _, published := range site.Runs {
		if slices.ContainsFunc(published.Reviews, isWithheld) {
			command.PrintErrf("A signed review of %s holds an address or a name that is not published, so its file is withheld.\n",
				terminal.OneLine(published.Provider))
		}
	}
	if f.asJSON {
		return output.JSON(command.OutOrStdout(), site)
	}
	noun := "runs"
	if len(site.Runs) == 1 {
		noun = "run"
	}
	index := terminal.OneLine(filepath.Join(f.out, "index.html"))
	_, err := fmt.Fprintf(command.OutOrStdout(), "Published %d %s. Read %s before you upload it.\n", len(site.Runs), noun, index)
	return err
}

// genericHostNames are names that installers choose. They identify nobody, and results need these words.
var genericHostNames = []string{
	"localhost", "linux", "ubuntu", "debian", "fedora", "arch", "nixos", "kali", "windows", "server", "host", "device", "test",
}

// hostNameToHide returns this machine's name, or nothing if that is too short or too common to identify it.
func hostNameToHide() string {
	const shortest = 4
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(strings.ToLower(name), ".")
	if len(name) < shortest || slices.Contains(genericHostNames, name) {
		return ""
	}
	return name
}
