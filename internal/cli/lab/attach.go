package lab

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/files/ownership"
	"dyetrace/internal/lab/importer/attach"
	"dyetrace/internal/lab/report/reportfile"
)

type attachFlags struct {
	files  attach.Files
	result resultFlags
}

func attachCommand() *cobra.Command {
	var f attachFlags
	command := &cobra.Command{
		Use:   "attach DIR",
		Short: "Add what a gateway cannot see to its bundle, and judge it again",
		Long: `Add what a gateway cannot see to its bundle, and judge it again. This voids any review.

Save the device's state while it is on the gateway's network, once without the VPN and once with it:

  Linux, macOS, Windows   dyetrace lab snapshot > before.txt
  Android                 adb shell 'ip address; ip route show table all; dumpsys connectivity' > before.txt
  iOS                     ifconfig.txt, netstat.txt and the resolver settings of a sysdiagnose

The DNS and IPv6 protocols also need a capture of the tunnel's interface, made during the run.
Only the run's probes are kept of it.

` + exitCodesHelp,
		Example: "  dyetrace lab attach run --before before.txt --connected connected.txt --tunnel-capture tunnel.pcapng",
		Args:    oneBundle,
		RunE:    f.run,
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.files.Before, "before", nil, "`FILE` with the device's interfaces and routes without the VPN; repeatable")
	flags.StringArrayVar(&f.files.Connected, "connected", nil, "`FILE` with those and its resolvers, with the VPN; repeatable")
	flags.StringArrayVar(&f.files.Tunnel, "tunnel-capture", nil, "capture `FILE` of its tunnel's interface; repeatable")
	output.JSONFlag(flags, &f.result.asJSON)
	return command
}

func (f *attachFlags) run(command *cobra.Command, args []string) error {
	if len(f.files.Before)+len(f.files.Connected)+len(f.files.Tunnel) == 0 {
		return errors.New("there is nothing to attach")
	}
	dir := args[0]
	if err := attachTo(dir, f.files); err != nil {
		return exit.Usage(err, "the bundle is as it was; see 'dyetrace lab attach --help'")
	}
	defer ownership.GiveFolderToSudoUser(dir)
	if err := makePrivate(dir); err != nil {
		output.Warn(command.ErrOrStderr(), err.Error())
	}
	result, err := judgeAndSave(command, dir, reportfile.Kinds())
	if err != nil {
		return err
	}
	return f.result.show(command, result)
}

func attachTo(dir string, files attach.Files) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(attach.Add(root, files), root.Close())
}
