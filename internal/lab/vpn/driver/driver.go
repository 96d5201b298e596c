// Package driver works any VPN client through commands, which the user wrote down or which ship with dyetrace.
package driver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"dyetrace/internal/files/textfile"
	"dyetrace/internal/netsim/process"
)

// Version is that of the file's format.
const Version = 1

const (
	// commandTimeout allows for a client that tries several servers.
	commandTimeout = 2 * time.Minute
	// graceAfterInterrupt lets a command finish, since disconnect may be unable to undo half of a connect.
	graceAfterInterrupt = 15 * time.Second
)

// Driver is the content of a driver's file.
type Driver struct {
	Version  any
	App      string
	Provider string
	Mode     string
	Server   string `toml:"vpn_server"`
	// Processes names what Kill ends, so that a snapshot can show that it did.
	Processes []string
	// InKernel means that the tunnel may have no process. Kill then has to delete its interface.
	InKernel  bool `toml:"in_kernel"`
	Tunnels   []string
	Resolvers []netip.Addr `toml:"protected_resolvers"`
	// Checked names the documents or the source that the commands follow.
	Checked string
	// Untried means that the commands have never been run with the real app.
	Untried  bool
	Profile  Profile
	Commands Commands

	// Dir is the file's folder, where the commands run.
	Dir string `toml:"-"`
	// Login is the path of a file with a user name and a password, or empty.
	Login string `toml:"-"`
}

// Commands are lines for the system's shell.
type Commands struct {
	Connect, Disconnect, Kill, Version string
	// Reconnect is for a client that does not come back by itself.
	Reconnect string
	// Build is for one whose version does not tell builds apart.
	Build string
	// Prepare runs once, before anything is changed. It notes the user's settings, or refuses the run by failing.
	Prepare string
	// Restore runs once at the end, with the VPN off. It puts the settings back, and connects if the user was connected.
	Restore string
	// Prelude is put before each of the others.
	Prelude string
}

// Read checks a file as far as that can be done without running it.
func Read(path string) (*Driver, error) { return readFile(path, Inputs{}) }

func readFile(path string, inputs Inputs) (*Driver, error) {
	d := &Driver{}
	if err := textfile.ReadTOML(path, Version, d); err != nil {
		return nil, err
	}
	if err := d.check(); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	var err error
	d.Dir, err = filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return d, d.take(inputs)
}

// check returns an error that reads as a sentence after the file's name.
func (d *Driver) check() error {
	c := d.Commands
	needed := [][2]string{
		{"app", d.App},
		{"commands.connect", c.Connect}, {"commands.disconnect", c.Disconnect}, {"commands.kill", c.Kill}, {"commands.version", c.Version},
	}
	if !d.InKernel {
		needed = append(needed, [2]string{"processes", strings.Join(d.Processes, "")})
	}
	if d.Profile != (Profile{}) && d.Profile.Kind != fileProfile && d.Profile.Kind != nameProfile {
		return fmt.Errorf("has the profile.kind %q, which is neither %q nor %q", d.Profile.Kind, fileProfile, nameProfile)
	}
	for _, need := range needed {
		if strings.TrimSpace(need[1]) == "" {
			return fmt.Errorf("has no %s", need[0])
		}
	}
	return nil
}

// NeedsHost reports whether the driver looks after this machine's own settings, and so has no place in a sandbox.
func (d *Driver) NeedsHost() bool { return d.Commands.Prepare != "" || d.Commands.Restore != "" }

// Environment returns what a command is told. These values are never part of a command's text.
func (d *Driver) Environment(scratchFolder string) []string {
	return []string{"VPN_PROFILE=" + d.Profile.Value, "VPN_LOGIN=" + d.Login, "VPN_SCRATCH=" + scratchFolder}
}

// Shell returns the program and arguments that run a line on a system, in the file's folder.
func (d *Driver) Shell(goos, line string) []string {
	if d.Commands.Prelude != "" {
		line = d.Commands.Prelude + "\n" + line
	}
	if goos == "windows" {
		script := "$ErrorActionPreference = 'Stop'; Set-Location -LiteralPath '" + powerShellQuotes.Replace(d.Dir) + "'; " + line
		return []string{"powershell", "-NoProfile", "-NonInteractive", "-Command", script}
	}
	return []string{"sh", "-ec", "cd \"$1\"; shift\n" + line, "sh", d.Dir}
}

// PowerShell ends a string at a curly quote too.
var powerShellQuotes = strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")

// Run returns what a command printed. Daemons that it starts may keep running, and printing.
func (d *Driver) Run(ctx context.Context, m process.Machine, name, line string) (string, error) {
	if line == "" {
		return "", nil
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	log, err := os.CreateTemp(m.Folder(), name+"-*.log")
	if err != nil {
		return "", err
	}
	defer func() { _ = log.Close() }()
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
	defer cancel()
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(graceAfterInterrupt, cancel) })
	defer stopWatching()
	shell := d.Shell(runtime.GOOS, line)
	command := m.Command(limited, shell[0], shell[1:]...)
	command.Env = append(command.Environ(), d.Environment(m.Folder())...)
	command.Stdout = log
	command.Stderr = log
	err = command.Run()
	printed, _ := os.ReadFile(log.Name())
	output := strings.TrimSpace(string(printed))
	if err != nil {
		return output, &CommandError{name, err, output}
	}
	return output, nil
}

// CommandError keeps the output apart, since that may hold an account's name and stays out of bundles.
type CommandError struct {
	Name   string
	Cause  error
	Output string
}

func (e *CommandError) Error() string {
	return fmt.Sprintf("the driver's %s command failed: %s", e.Name, e.Cause)
}

// Identify returns the app's version and build: the first line that each command prints.
func (d *Driver) Identify(ctx context.Context, m process.Machine) (version, build string, err error) {
	version, versionErr := d.Run(ctx, m, "version", d.Commands.Version)
	build, buildErr := d.Run(ctx, m, "build", d.Commands.Build)
	version, _, _ = strings.Cut(version, "\n")
	build, _, _ = strings.Cut(build, "\n")
	if d.Commands.Build == "" {
		build = version
	}
	return strings.TrimSpace(version), strings.TrimSpace(build), errors.Join(versionErr, buildErr)
}
