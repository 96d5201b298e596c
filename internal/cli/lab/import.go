package lab

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/files/ownership"
	"dyetrace/internal/lab/importer"
	"dyetrace/internal/lab/report/reportfile"
)

type importFlags struct {
	out       string
	blankForm bool
	result    resultFlags
}

func importCommand() *cobra.Command {
	var f importFlags
	command := &cobra.Command{
		Use:   "import FORM --out DIR",
		Short: "Make a bundle from captures of other tools, and judge it",
		Long: `Make a bundle from captures of other tools, and judge it. The inputs are only read.

A pass takes probes: capture each of the device's interfaces, whole and with no filter, while
'dyetrace lab run --rig import' goes on, and save its state as 'dyetrace lab attach --help' says.
Captures with no such run can prove a fail, and never a pass.

It reads pcap and pcapng, gzipped or not. The bundle holds all that the uplinks carried in the repetitions.

` + exitCodesHelp,
		Example: "  dyetrace lab import --form > form.toml\n  dyetrace lab import form.toml --out imported",
		Args:    f.checkArguments,
		RunE:    f.run,
	}
	flags := command.Flags()
	flags.StringVar(&f.out, "out", "", "new `DIR` for the bundle")
	flags.BoolVar(&f.blankForm, "form", false, "print a form to fill in")
	f.result.declare(flags)
	return command
}

func (f *importFlags) checkArguments(_ *cobra.Command, args []string) error {
	switch {
	case f.blankForm && len(args) > 0:
		return errors.New("--form prints a blank form, and takes no file")
	case f.blankForm:
		return nil
	case len(args) != 1:
		return fmt.Errorf("import takes one form, and got %d arguments; --form prints one to fill in", len(args))
	case f.out == "":
		return errors.New("--out has to name a new folder for the bundle")
	}
	return nil
}

func (f *importFlags) run(command *cobra.Command, args []string) error {
	if f.blankForm {
		_, err := fmt.Fprint(command.OutOrStdout(), importer.BlankForm)
		return err
	}
	if err := f.result.checkPaths(f.out); err != nil {
		return err
	}
	if err := importer.Import(args[0], f.out, toolName(command)); err != nil {
		return exit.Usage(err, "nothing was written; see 'dyetrace lab import --help'")
	}
	defer ownership.GiveFolderToSudoUser(f.out)
	result, err := judgeAndSave(command, f.out, reportfile.Kinds())
	if err != nil {
		return err
	}
	return f.result.show(command, result)
}
