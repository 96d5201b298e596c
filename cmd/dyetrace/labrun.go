package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"dyetrace/internal/lab/browser"
	"dyetrace/internal/lab/client"
	"dyetrace/internal/lab/protocol"
	"dyetrace/internal/lab/runner"
	"dyetrace/internal/terminal"
	"dyetrace/internal/textfile"
)

const (
	labExitCodes = "Exit codes: 0 every scenario passed, 1 a leak, 2 wrong usage, 3 inconclusive or could not run."
	// maxRepetitions, with as many spares on two networks, stays within what a bundle holds.
	maxRepetitions = 1000
)

func labRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run",
		Short: "Run scenarios against a VPN client, in a sealed network",
		Long: `Run scenarios against a VPN client, in a sealed network. This machine's routes,
firewall and resolver are not touched. 'dyetrace lab list' names the scenarios and clients.

` + labExitCodes,
		Example: `  sudo dyetrace lab run --vpn wg-open
  sudo dyetrace lab run --vpn wg-open --firewall killswitch.nft --scenario kill-switch`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(fmt.Errorf("run takes flags only, and got %q", args[0]), "name a client with --vpn, and a scenario with --scenario")
			}
			return nil
		},
		RunE: runLab,
	}
	flags := command.Flags()
	flags.String("vpn", "", "`NAME` of a reference client (default with --firewall: wg-open)")
	flags.String("firewall", "", "nftables `FILE` to load on the device, in place of the client's kill switch")
	flags.StringArray("scenario", nil, "`ID` of a scenario or a whole protocol; repeatable (default: all)")
	flags.String("repetitions", "5", "`N` repetitions of each scenario")
	flags.StringArray("browser", nil, "`NAME`, chromium or firefox; repeatable (default: both)")
	flags.String("rig", "sandbox", "`KIND` of rig: sandbox")
	flags.String("out", "", "new or empty `FOLDER` for the bundle (default: named after the client and the time)")
	addReportFlags(command)
	completeFrom(command, "vpn", clientNames())
	completeFrom(command, "scenario", protocol.Names())
	return command
}

func runLab(command *cobra.Command, _ []string) error {
	s := &settings{flags: command.Flags()}
	job, err := readJob(s)
	if err != nil {
		return err
	}
	out := s.path("out")
	if out == "" {
		out = fmt.Sprintf("lab-%s-%s", job.Client, time.Now().Format("20060102-150405"))
	}
	switch entries, err := os.ReadDir(out); {
	case len(entries) > 0:
		return s.invalid("out", fmt.Errorf("%s is not empty", out), "name a new folder, so that no earlier evidence is lost")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return s.invalid("out", err, "name a new or empty folder")
	}
	if err := checkReportPaths(command, out); err != nil {
		return err
	}
	if err := explainChecks(diagnose(job)); err != nil {
		return err
	}
	if err := checkFirewall(command, s, job.Firewall); err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return s.invalid("out", err, "name a folder that you may write in")
	}
	remarks := command.ErrOrStderr()
	_, _ = fmt.Fprintf(remarks, "Testing %s in a sealed network. Ctrl-C stops, and keeps what was recorded.\n%s\n", terminal.OneLine(job.Title()), tooFew(job))
	ctx, started := command.Context(), time.Now()
	if !signal.Ignored(syscall.SIGHUP) { // a lost terminal is as good as Ctrl-C, unless nohup says otherwise
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	finished, err := runSandboxed(ctx, job, out)
	defer handOver(out)
	if err != nil {
		return &failure{err, "see 'dyetrace lab doctor'", exitCouldNot}
	}

	result, err := judgeFolder(out)
	if err != nil {
		return &failure{err, "check that the disk has room", exitCouldNot}
	}
	for _, form := range labReports {
		if err := writeReport(filepath.Join(out, form.file), form.write, result); err != nil {
			_, _ = fmt.Fprintf(remarks, "warning: %s\n", terminal.OneLine(err.Error()))
		}
	}
	how := map[bool]string{true: "Done", false: "Stopped"}[finished]
	_, _ = fmt.Fprintf(remarks, "\n%s after %s. The evidence is in %s; open %s there.\n\n", how, time.Since(started).Round(time.Second), terminal.OneLine(out), labReports[0].file)
	return showResult(command, result)
}

// tooFew warns of protocols that can fail in this run, and cannot pass.
func tooFew(job runner.Job) (warnings string) {
	scenarios, _ := protocol.Select(job.Scenarios)
	for _, p := range protocol.Load().Protocols {
		if job.Repetitions < p.Repetitions && slices.ContainsFunc(scenarios, func(s protocol.Scenario) bool { return s.Protocol == p }) {
			warnings += fmt.Sprintf("A %s scenario takes %d repetitions to pass, so here it can only fail or be inconclusive.\n", p.ID, p.Repetitions)
		}
	}
	return warnings
}

func readJob(s *settings) (job runner.Job, err error) {
	lower := func(name string) []string { return strings.Fields(strings.ToLower(strings.Join(s.list(name), " "))) }
	job = runner.Job{Client: strings.ToLower(s.text("vpn")), Scenarios: lower("scenario"), Browsers: browser.Names(), Tool: "dyetrace " + version()}
	if rig := s.text("rig"); !strings.EqualFold(rig, "sandbox") {
		return job, s.invalid("rig", fmt.Errorf("this release has no rig %q", rig), "pass --rig sandbox, or leave it out")
	}
	if job.Repetitions, _ = strconv.Atoi(s.text("repetitions")); job.Repetitions < 1 || job.Repetitions > maxRepetitions {
		return job, s.invalid("repetitions", fmt.Errorf("%q is not from 1 to %d", s.text("repetitions"), maxRepetitions), "a kill-switch pass takes 5")
	}
	if s.flags.Changed("firewall") {
		rules, err := textfile.Read(s.path("firewall"))
		if job.Firewall = string(rules); err == nil && strings.TrimSpace(job.Firewall) == "" {
			err = fmt.Errorf("%s is empty", s.path("firewall"))
		}
		if err != nil {
			return job, s.invalid("firewall", err, "give a file of nftables rules, as 'nft -f' takes")
		}
		if job.FirewallName = filepath.Base(s.path("firewall")); job.Client == "" {
			job.Client = "wg-open"
		}
	}

	clients := clientNames()
	switch choices := "pass --vpn with one of " + strings.Join(clients, ", "); {
	case job.Client == "":
		return job, usageError(errors.New("there is no VPN to test"), choices)
	case !slices.Contains(clients, job.Client):
		return job, s.invalid("vpn", fmt.Errorf("unknown client %q", job.Client), suggest(job.Client, clients, "", choices))
	}
	_, err = protocol.Select(job.Scenarios)
	if unknown, ok := errors.AsType[*protocol.UnknownError](err); ok {
		return job, s.invalid("scenario", err, suggest(unknown.Name, protocol.Names(), "", "see 'dyetrace lab list'"))
	}
	if chosen := lower("browser"); len(chosen) > 0 {
		job.Browsers = slices.Compact(slices.Sorted(slices.Values(chosen)))
	}
	for _, name := range job.Browsers {
		if !slices.Contains(browser.Names(), name) {
			return job, s.invalid("browser", fmt.Errorf("unknown browser %q", name), "pass chromium or firefox")
		}
	}
	return job, nil
}

func clientNames() (names []string) {
	for _, reference := range client.References() {
		names = append(names, reference.Name)
	}
	return names
}
