package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/serveconfig"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/lab/compare"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/vpn/vpnconf"
	"dyetrace/internal/terminal"
)

// sharedFlags are the flags of `lab run` that a comparison takes too, and applies to every file.
var sharedFlags = []string{"server", "lab-key", "server-ca", "scenario", "browser", "run-hooks", "network", "wait", "linger"}

const (
	defaultComparison = "lab-comparison"
	inputsHint        = "name WireGuard (.conf), OpenVPN (.ovpn) or driver (.toml) files, or folders that hold them"
)

// compareFlags are the flags of `lab compare`.
type compareFlags struct {
	// shared is a whole set of the flags of `lab run`, of which the command offers only sharedFlags.
	shared runFlags
	all    *pflag.FlagSet

	out    settings.Path
	asJSON bool
	// data has the data folder, and dataFlags holds only that, so that no variable can set another flag.
	data      *serveconfig.Flags
	dataFlags *pflag.FlagSet
}

func (f *compareFlags) declare(command *cobra.Command) {
	f.all = command.Flags()
	f.out = settings.PathFlag(f.all, "out", "`FOLDER` for the bundles and the table (default: "+defaultComparison+")")

	var runCommand cobra.Command
	f.shared.declare(&runCommand)
	for _, name := range sharedFlags {
		f.all.AddFlag(runCommand.Flags().Lookup(name))
	}
	f.all.Lookup("run-hooks").Usage = "run the commands in the providers' files; they can read and change this machine's files"
	f.all.Lookup("linger").Usage += "; unless this is given, a provider's file is watched for 1s"

	f.data = serveconfig.Unattached()
	f.dataFlags = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.data.DataDir.AddTo(f.dataFlags, "`FOLDER` with the IP data that names operators, places and VPN servers")
	f.all.AddFlagSet(f.dataFlags)
	output.JSONFlag(f.all, &f.asJSON)
}

func (f *compareFlags) dir() string { return cmp.Or(f.out.String(), defaultComparison) }

func (f *compareFlags) readDataDir() (string, error) {
	if err := settings.LoadVariables(f.dataFlags); err != nil {
		return "", err
	}
	dir, err := f.data.ReadDataDir()
	return string(dir), err
}

// readEntries reads every file, so that a mistake in the last does not show only when the others have run.
func (f *compareFlags) readEntries(args []string, tool string, remarks io.Writer) ([]compare.Entry, error) {
	inputs, leftOut, err := compare.Find(args)
	if err != nil {
		return nil, exit.Usage(err, inputsHint)
	}
	if len(leftOut) > 0 {
		output.Warn(remarks, "these are not .conf, .ovpn or .toml files, and are left out: "+terminal.List(leftOut))
	}
	var entries []compare.Entry
	for _, input := range inputs {
		job, err := f.readJob(input, tool)
		if err != nil {
			return nil, err
		}
		entry, err := compare.NewEntry(input.Name, job)
		if err != nil {
			return nil, exit.Usage(err, inputsHint)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// readJob gives the flags of `lab run` the values that would test one input, and has them read as that command does.
func (f *compareFlags) readJob(input compare.Input, tool string) (run.Job, error) {
	var single runFlags
	var runCommand cobra.Command
	single.declare(&runCommand)
	flags := runCommand.Flags()
	err := errors.Join(
		f.copySharedTo(flags),
		flags.Set("uplink", "true"),
		flags.Set(string(input.Kind), literalPath(input.Path)),
		flags.Set("provider", input.Provider),
	)
	_, loginErr := os.Lstat(input.LoginPath())
	if input.Kind == compare.OpenVPN && loginErr == nil {
		err = errors.Join(err, flags.Set("login", literalPath(input.LoginPath())))
	}
	if err != nil {
		return run.Job{}, err
	}

	job, err := single.readJob(tool)
	if err != nil {
		return run.Job{}, explainInput(input, err)
	}
	job.Repetitions = 0 // This is as few as a pass takes.
	job.Batch = true
	job.ShortWatch = !single.linger.Given()
	return job, nil
}

// copySharedTo sets each shared flag that the user gave.
func (f *compareFlags) copySharedTo(flags *pflag.FlagSet) (err error) {
	for _, name := range sharedFlags {
		given := f.all.Lookup(name)
		if !given.Changed {
			continue
		}
		values := []string{given.Value.String()}
		list, isList := given.Value.(pflag.SliceValue)
		if isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			err = errors.Join(err, flags.Set(name, value))
		}
	}
	return err
}

// literalPath keeps a flag from expanding a "~" or dropping a space at the start of a file's name.
func literalPath(path string) string {
	if strings.HasPrefix(path, "~") || strings.HasPrefix(path, " ") {
		return "." + string(filepath.Separator) + path
	}
	return path
}

// explainInput rewrites the errors that name a flag which only `lab run` has.
func explainInput(input compare.Input, err error) error {
	failure, isFailure := errors.AsType[*exit.Failure](err)
	switch {
	case !isFailure:
		return err
	case errors.Is(failure.Cause, vpnconf.ErrNoLogin):
		return exit.Usage(errors.Unwrap(failure.Cause), "put them in "+input.LoginPath()+", a line each")
	case input.Kind == compare.Driver && (strings.Contains(failure.Hint, "--rig host") || strings.Contains(failure.Hint, "--profile")):
		cause := fmt.Errorf("%s is a driver that needs this machine itself or a profile, and a comparison offers neither", input.Path)
		return exit.Usage(cause, "compare the provider's own file, or test its app with 'dyetrace lab run --rig host --driver'")
	case strings.HasPrefix(failure.Error(), "--"+string(input.Kind)+": "):
		cause := errors.Unwrap(failure.Cause)
		if !strings.Contains(cause.Error(), input.Path) {
			cause = fmt.Errorf("%s: %w", input.Path, cause)
		}
		return exit.Usage(cause, "mend that file or leave it out; nothing has been run")
	case input.Kind == compare.Driver && strings.Contains(failure.Hint, "--vpn-server"):
		return exit.Usage(fmt.Errorf("%s: %w", input.Path, failure.Cause), `put "mode" and "vpn_server" in the driver`)
	}
	return err
}
