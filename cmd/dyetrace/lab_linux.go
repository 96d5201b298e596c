package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"dyetrace/internal/lab/client"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/prober"
	"dyetrace/internal/lab/protocol"
	"dyetrace/internal/lab/report"
	"dyetrace/internal/lab/runner"
	"dyetrace/internal/lab/sandbox"
	"dyetrace/internal/terminal"
)

func diagnose(job runner.Job) []runner.Check {
	_ = os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin") // where Debian keeps most of the programs
	return runner.Diagnose(job)
}

func labPrivilegeHint() string {
	if os.Geteuid() != 0 {
		return "run it with sudo"
	}
	return "in a container, grant it these with --privileged"
}

var iptables = regexp.MustCompile(`(?m)^\s*(\*filter|-[AP] |(sudo )?ip6?tables )`)

func checkFirewall(command *cobra.Command, s *settings, rules string) error {
	if rules == "" {
		return nil
	}
	const names = `the device's interfaces are "wifi", "cell" and the tunnel "vpn"`
	strangers, err := runner.CheckRules(rules)
	if err != nil {
		hint := "give rules that 'nft -f' takes; " + names
		switch {
		case iptables.MatchString(rules):
			hint = "these are iptables rules; convert what iptables-save prints with iptables-restore-translate"
		case strings.Contains(err.Error(), "File not found"):
			hint = "an include needs an absolute path"
		case strings.Contains(err.Error(), "Interface does not exist"):
			hint = "match with oifname and iifname, since rules load before the tunnel exists; " + names
		}
		return s.invalid("firewall", fmt.Errorf("%s: %w", s.path("firewall"), err), hint)
	}
	if len(strangers) > 0 {
		_, _ = fmt.Fprintf(command.ErrOrStderr(), "warning: the rules name %s; %s\n", terminal.OneLine(strings.Join(strangers, ", ")), names)
	}
	return nil
}

// runSandboxed gives the job to `lab inside`, on an input whose end tells it to stop.
func runSandboxed(ctx context.Context, job runner.Job, out string) (finished bool, err error) {
	folder, err := os.Open(out)
	if err != nil {
		return false, err
	}
	defer func() { _ = folder.Close() }()
	input, orders, err := os.Pipe()
	if err != nil {
		return false, err
	}
	defer func() { _, _ = input.Close(), orders.Close() }()
	go func() {
		_ = json.NewEncoder(orders).Encode(job) // if it fails, so does the reader
		context.AfterFunc(ctx, func() { _ = orders.Close() })
	}()
	code, err := sandbox.Run([]string{"lab", "inside"}, input, folder)
	return code == 0, err
}

// handOver gives a bundle to the user who called sudo.
func handOver(out string) {
	user, userErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	group, groupErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	root, err := os.OpenRoot(out)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	if userErr == nil && groupErr == nil {
		// It stays readable to all if this fails.
		_ = fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, _ error) error { return root.Lchown(path, user, group) })
	}
}

// labInnerCommands are how a run calls this program again. They are no interface for others.
func labInnerCommands() []*cobra.Command {
	return []*cobra.Command{
		{Use: "inside", Hidden: true, Args: cobra.NoArgs, RunE: runInside},
		{Use: "probe", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(command *cobra.Command, args []string) error {
			var job prober.Job
			if err := json.Unmarshal([]byte(args[0]), &job); err != nil {
				return err
			}
			return prober.Run(command.Context(), job, command.OutOrStdout())
		}},
	}
}

func runInside(command *cobra.Command, _ []string) error {
	if !sandbox.Entering() {
		return errors.New("this is a step of 'dyetrace lab run'")
	}
	if !sandbox.Inside() {
		code, err := sandbox.Enter()
		if err != nil {
			return err
		}
		return exitCode(code)
	}
	run := runner.Runner{Program: sandbox.Self()}
	folder, err := sandbox.OpenShared()
	if err := errors.Join(err, json.NewDecoder(os.Stdin).Decode(&run.Job)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(command.Context())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	reference, _ := client.Find(run.Client)
	remarks := command.ErrOrStderr()
	run.VPN = client.New(reference, run.Firewall)
	run.Progress = func(scenario protocol.Scenario, r judge.Repetition, took time.Duration) {
		_, _ = io.WriteString(remarks, report.Progress(terminal.StyleOf(remarks), scenario.ID, r, took))
	}
	switch err := run.Run(ctx, folder); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return exitCode(exitCouldNot)
	case errors.Is(err, syscall.ENOSPC):
		return &failure{errors.New("the disk that holds the bundle is full"), "what was recorded until then is kept; a whole run takes about 400 MB", exitCouldNot}
	default:
		return &failure{err, "what was recorded until then is kept; see 'dyetrace lab doctor'", exitCouldNot}
	}
}
