package lab

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/launch/preflight"
	"dyetrace/internal/lab/probe/browser"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/lab/vpn/vpnconf"
)

// readJob turns the flags into a job. It reads the files that they name, and does not use the network.
func (f *runFlags) readJob(tool string) (run.Job, error) {
	job := run.Job{
		Scenarios: lowerCaseWords(f.scenarios),
		Tool:      tool,
		Declared:  bundle.Tested{Provider: f.provider.String()},
	}
	// Each step may use what the steps before it have set.
	steps := []func(*run.Job) error{f.rig.read, f.readRepetitions, f.readFirewall, f.readVPN, f.checkScenarios, f.readBrowsers}
	for _, step := range steps {
		if err := step(&job); err != nil {
			return run.Job{}, err
		}
	}
	return job, nil
}

// lowerCaseWords splits a list of names at spaces as well as at commas.
func lowerCaseWords(list settings.List) []string {
	return strings.Fields(strings.ToLower(strings.Join(list.Items(), " ")))
}

func (f *runFlags) readRepetitions(job *run.Job) (err error) {
	job.Repetitions, err = f.repetitions.Get()
	return err
}

func (f *runFlags) readVPN(job *run.Job) error {
	if job.Server == nil {
		return f.readReference(job)
	}
	if err := f.readRealVPN(job); err != nil {
		return err
	}
	f.readDescription(job)
	if err := f.readBehaviour(job); err != nil {
		return err
	}
	return checkCompleteness(*job)
}

func (f *runFlags) readReference(job *run.Job) error {
	name, err := f.reference.Get()
	switch {
	case err != nil:
		return err
	case name != "":
		job.Client = name
	case len(job.Firewall) > 0:
		job.Client = "wg-open"
		job.ClientIsDefault = true
	default:
		return exit.Usage(errors.New("there is no VPN to test"), referenceHint())
	}
	return nil
}

func (f *runFlags) readRealVPN(job *run.Job) error {
	var given []string
	for _, flag := range []settings.Setting{f.wireGuard.Setting, f.openVPN.Setting, f.driver.Setting, f.manual.Setting} {
		if flag.Given() {
			given = append(given, flag.Name())
		}
	}
	switch {
	case len(given) > 1:
		return exit.Usage(fmt.Errorf("--%s and --%s each name the VPN to test", given[0], given[1]), "pass one of them")
	case len(given) == 0 && !job.Capabilities().AllowsManualVPN:
		return exit.Usage(errors.New("there is no VPN to test"), "pass --wireguard, --openvpn or --driver")
	case f.profile.Given() && !f.driver.Given():
		return f.profile.Invalid(errors.New("only a driver has a profile"), "pass --driver too; 'dyetrace lab drivers' lists them")
	case f.login.Given() && !f.openVPN.Given() && !f.driver.Given():
		return f.login.Invalid(errors.New("only OpenVPN has a login"), "leave it out")
	}

	job.RunHooks = f.runHooks.On()
	switch {
	case f.wireGuard.Given():
		return f.readWireGuard(job)
	case f.openVPN.Given():
		return f.readOpenVPN(job)
	case f.driver.Given():
		return f.readDriver(job)
	}
	// The operator works the VPN by hand.
	job.Client = cmp.Or(f.app.String(), "the VPN app")
	if !f.repetitions.Given() {
		// Zero stands for the fewest repetitions that can pass.
		job.Repetitions = 0
	}
	return nil
}

const providerFileHint = "give the file as the provider hands it out; --wireguard and --openvpn each take their own kind"

func (f *runFlags) readWireGuard(job *run.Job) error {
	config, err := vpnconf.ReadWireGuard(f.wireGuard.String())
	if err != nil {
		return f.wireGuard.Invalid(err, providerFileHint)
	}
	job.WireGuard = config
	job.Client = filepath.Base(f.wireGuard.String())
	return nil
}

func (f *runFlags) readOpenVPN(job *run.Job) error {
	config, err := vpnconf.ReadOpenVPN(f.openVPN.String(), f.login.String())
	if errors.Is(err, vpnconf.ErrNoLogin) {
		return f.openVPN.Invalid(err, "pass --login with a file that has them, a line each")
	}
	if err != nil {
		return f.openVPN.Invalid(err, providerFileHint)
	}
	job.OpenVPN = config
	job.Client = filepath.Base(f.openVPN.String())
	return nil
}

// readDescription prefers a flag to the same key in a driver.
func (f *runFlags) readDescription(job *run.Job) {
	fromDriver := cmp.Or(job.Driver, &driver.Driver{})
	job.Declared = bundle.Tested{
		Provider: cmp.Or(f.provider.String(), fromDriver.Provider),
		App:      cmp.Or(f.app.String(), fromDriver.App),
		Version:  f.appVersion.String(),
		Build:    f.appBuild.String(),
		Mode:     cmp.Or(f.mode.String(), fromDriver.Mode),
		Server:   cmp.Or(f.vpnServer.String(), fromDriver.Server),
		System:   f.system.String(),
		Network:  f.network.String(),
	}
}

// readBehaviour joins the lists in flags with those in a driver.
func (f *runFlags) readBehaviour(job *run.Job) (err error) {
	job.TunnelPatterns = f.tunnels.Items()
	job.Processes = f.processes.Items()
	job.Interfaces = f.interfaces.Items()
	job.Resolvers, err = f.resolvers.Get()
	if err != nil {
		return err
	}
	if job.Driver != nil {
		job.TunnelPatterns = append(job.TunnelPatterns, job.Driver.Tunnels...)
		job.Resolvers = slices.Concat(job.Driver.Resolvers, job.Resolvers)
		job.Processes = append(job.Processes, job.Driver.Processes...)
		job.Driver.Processes = job.Processes
	}

	job.Wait, err = f.wait.Get()
	if err != nil {
		return err
	}
	job.Linger, err = f.linger.Get()
	if err != nil {
		return err
	}
	job.OtherPaths, err = f.otherPaths.Get()
	return err
}

// checkCompleteness refuses a job on a real network that lacks something for which the lab will not ask.
func checkCompleteness(job run.Job) error {
	if job.Capabilities().NeedsPorts && len(job.Ports) == 0 {
		return exit.Usage(errors.New("a gateway needs --lan, the interface that the device connects to"), preflight.PortHint)
	}
	if job.Driver != nil && (job.Declared.Mode == "" || job.Declared.Server == "") {
		return exit.Usage(errors.New("a result holds for one kill-switch mode and one VPN server, and they are not both declared"),
			`pass --mode and --vpn-server, or put "mode" and "vpn_server" in the driver`)
	}
	return nil
}

func (f *runFlags) checkScenarios(job *run.Job) error {
	_, err := job.Selected()
	if unknown, ok := errors.AsType[*scenario.UnknownError](err); ok {
		return f.scenarios.Invalid(err, settings.Suggest(unknown.Name, scenario.Names(), "see 'dyetrace lab list'"))
	}
	if err != nil {
		return f.scenarios.Invalid(err, "leave it out, or use another rig")
	}
	return nil
}

func (f *runFlags) readBrowsers(job *run.Job) error {
	names := slices.Compact(slices.Sorted(slices.Values(lowerCaseWords(f.browsers))))
	for _, name := range names {
		if !slices.Contains(browser.All(), name) {
			hint := settings.Suggest(name, browser.All(), "pass one of "+strings.Join(browser.All(), ", "))
			return f.browsers.Invalid(fmt.Errorf("unknown browser %q", name), hint)
		}
	}
	job.Browsers = names
	if len(names) == 0 && job.OpensBrowsers() {
		job.Browsers = defaultBrowsers(job.Capabilities())
	}
	return nil
}

func defaultBrowsers(can rig.Capabilities) []string {
	if can.TestsThisMachine && len(browser.Installed()) > 0 {
		return browser.Installed()
	}
	return browser.Names()
}
