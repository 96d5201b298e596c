package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/launch/dialogue"
	"dyetrace/internal/lab/probe/browser"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/vpn"
)

// runFlags are the flags of `lab run`.
type runFlags struct {
	// These name the VPN to test.
	reference settings.Value[string]
	wireGuard settings.Path
	openVPN   settings.Path
	login     settings.Path
	runHooks  settings.Switch
	driver    settings.Path
	profile   settings.Path
	manual    settings.Switch
	firewall  firewallFlags

	// These say what to run, and where.
	scenarios   settings.List
	repetitions settings.Value[int]
	browsers    settings.List
	out         settings.Path
	rig         rigFlags

	// These describe what is tested, for the result.
	provider   settings.Text
	app        settings.Text
	appVersion settings.Text
	appBuild   settings.Text
	mode       settings.Text
	vpnServer  settings.Text
	system     settings.Text
	network    settings.Text

	// These tell the lab how a real VPN and its device behave.
	resolvers  settings.Values[netip.Addr]
	processes  settings.List
	tunnels    settings.List
	interfaces settings.List
	otherPaths settings.Value[bundle.OtherPaths]
	wait       settings.Value[time.Duration]
	linger     settings.Value[time.Duration]

	yes    settings.Switch
	result resultFlags
}

func (f *runFlags) declare(command *cobra.Command) {
	flags := command.Flags()
	f.declareVPN(flags)
	f.scenarios = settings.ListFlag(flags, "scenario",
		"`ID` of a scenario or a whole protocol; repeatable (default: all that the rig can run)")
	f.repetitions = repetitionsType.Flag(flags, "repetitions", "5",
		"`N` repetitions of each scenario; by hand, the default is the fewest that can pass")
	f.browsers = settings.ListFlag(flags, "browser", "`NAME`: chrome, chromium, edge, firefox or safari; repeatable")
	f.out = settings.PathFlag(flags, "out", "new or empty `FOLDER` for the bundle (default: named after the client and the time)")
	f.rig.declare(command)
	f.declareDescription(flags)
	f.declareBehaviour(flags)
	f.yes = settings.SwitchFlag(flags, "yes", "host: do not ask before disrupting this machine's connection")
	f.result.declare(flags)

	f.reference.CompleteWith(command, referenceNames())
	f.scenarios.CompleteWith(command, scenario.Names())
	f.browsers.CompleteWith(command, browser.All())
}

func (f *runFlags) declareVPN(flags *pflag.FlagSet) {
	f.reference = referenceType.Flag(flags, "vpn", "",
		"`NAME` of a reference client (default with --firewall: wg-open, or ovpn-open if the rules are for OpenVPN)")
	f.wireGuard = settings.PathFlag(flags, "wireguard", "a provider's WireGuard `FILE`, run by the lab's own client")
	f.openVPN = settings.PathFlag(flags, "openvpn", "a provider's OpenVPN `FILE`, run by the lab's own client")
	f.login = settings.PathFlag(flags, "login", "`FILE` with OpenVPN's user name and password, a line each")
	f.runHooks = settings.SwitchFlag(flags, "run-hooks", "run the commands in that file; they can read and change this machine's files")
	f.driver = settings.PathFlag(flags, "driver", "`NAME` of a driver in 'lab drivers', or a TOML file with the commands that work a client")
	f.profile = settings.PathFlag(flags, "profile", "the `FILE` or connection name that the driver asks for")
	f.manual = settings.SwitchFlag(flags, "manual", "be asked to work the VPN yourself (default on the other rigs)")
	f.firewall.declare(flags, &f.rig)

	f.rig.allowOnlyIn([]string{sealed}, f.reference)
	f.rig.allowOnlyIn([]string{uplinked}, f.wireGuard, f.openVPN, f.runHooks)
	f.rig.allowOnlyIn([]string{uplinked, onHost}, f.driver, f.profile, f.login)
	f.rig.allowOnlyIn([]string{onHost, onGateway, onImport}, f.manual)
}

func (f *runFlags) declareDescription(flags *pflag.FlagSet) {
	f.provider = settings.TextFlag(flags, "provider", "`NAME` of the VPN's provider, for comparing results")
	f.app = settings.TextFlag(flags, "app", "`NAME` of the VPN app")
	f.appVersion = settings.TextFlag(flags, "app-version", "its `VERSION`")
	f.appBuild = settings.TextFlag(flags, "app-build", "its `BUILD`")
	f.mode = settings.TextFlag(flags, "mode", "its kill-switch `MODE`, in the app's words")
	f.vpnServer = settings.TextFlag(flags, "vpn-server",
		"`NAME` of the server or place that it connects to; in the sealed sandbox, ADDRESS:PORT")
	f.system = settings.TextFlag(flags, "system", "the device's `SYSTEM` and version, where the lab cannot read it")
	f.network = settings.TextFlag(flags, "network", "a few `WORDS` on the access network")

	f.rig.allowOnlyIn(realNetworks, f.app, f.appVersion, f.appBuild, f.mode, f.system, f.network)
}

func (f *runFlags) declareBehaviour(flags *pflag.FlagSet) {
	f.resolvers = resolverType.ListFlag(flags, "protected-resolver",
		"`ADDRESS` of a resolver that is the VPN's own; repeatable (default: those of a provider's file)")
	f.processes = settings.ListFlag(flags, "process", "`NAME` of a process of the VPN; repeatable")
	f.tunnels = settings.ListFlag(flags, "tunnel", "`NAME` or pattern of its interface; repeatable (default: what comes up as it connects)")
	f.interfaces = settings.ListFlag(flags, "interface", "capture only this `INTERFACE`; repeatable. Any other that is up prevents a pass")
	f.otherPaths = otherPathsType.Flag(flags, "other-paths", "", "the `STATE` of the device's cellular link and the like: none, off or on")
	f.wait = waitType.Flag(flags, "wait", "90s", "`TIME` that a real tunnel may take to come up or recover")
	f.linger = waitType.Flag(flags, "linger", "10s", "`TIME` for which a killed app is left alone, and a recovered tunnel is watched")

	f.rig.allowOnlyIn(realNetworks, f.resolvers)
	f.rig.allowOnlyIn([]string{uplinked, onHost}, f.processes, f.interfaces)
	f.rig.allowOnlyIn([]string{sealed, uplinked, onHost}, f.tunnels)
	f.rig.allowOnlyIn([]string{onGateway, onImport}, f.otherPaths)
	f.rig.allowOnlyIn(realNetworks, f.wait, f.linger)
}

var (
	referenceType   = settings.Type[string]{Parse: parseReference}
	repetitionsType = settings.Type[int]{Parse: parseRepetitions, Hint: "a kill-switch pass takes 5"}
	waitType        = settings.Type[time.Duration]{Parse: parseWait, Hint: "write it as 30s or 2m"}
	otherPathsType  = settings.Type[bundle.OtherPaths]{Parse: parseOtherPaths, Hint: "a phone in flight mode with Wi-Fi on is off"}
	resolverType    = settings.Type[netip.Addr]{Parse: ipaddr.Parse, Hint: "give the address that the device asks while the VPN is connected"}
)

func referenceNames() []string {
	var names []string
	for _, reference := range vpn.References() {
		names = append(names, reference.Name)
	}
	return names
}

func referenceHint() string {
	return "pass --vpn with one of " + strings.Join(referenceNames(), ", ")
}

func parseReference(text string) (string, error) {
	name := strings.ToLower(text)
	if !slices.Contains(referenceNames(), name) {
		return "", exit.Usage(fmt.Errorf("unknown client %q", name), settings.Suggest(name, referenceNames(), referenceHint()))
	}
	return name, nil
}

// maxRepetitions still fits into a bundle when each repetition is run twice, and on two networks.
const maxRepetitions = 1000

func parseRepetitions(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > maxRepetitions {
		return 0, fmt.Errorf("%q is not from 1 to %d", text, maxRepetitions)
	}
	return count, nil
}

// longestWait lets a repetition, which may wait three times, end within the ten minutes for which the server keeps a log.
const longestWait = 3 * time.Minute

func parseWait(text string) (time.Duration, error) {
	wait, err := time.ParseDuration(text)
	if err != nil || wait < time.Second || wait > longestWait {
		return 0, fmt.Errorf("%q is not from 1s to %s", text, longestWait)
	}
	return wait, nil
}

func parseOtherPaths(text string) (bundle.OtherPaths, error) {
	state := strings.ToLower(text)
	if !slices.Contains(dialogue.OtherPathStates(), state) {
		return "", fmt.Errorf("%q is not none, off or on", state)
	}
	return bundle.OtherPaths(state), nil
}
