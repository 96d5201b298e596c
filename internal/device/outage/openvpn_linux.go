package outage

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/guard"
	"dyetrace/internal/device/network"
	"dyetrace/internal/device/probe"
)

// openVPNMethod kills the process where a new one would put everything back. Elsewhere it takes the link down.
func openVPNMethod(ctx context.Context, subject *audit.Subject) (method, *refusal) {
	running := *subject.Tunnel.Process
	link := subject.Tunnel.Link
	options, dir, err := readOptionsOf(running)
	if err != nil {
		return linkMethod(ctx, subject)
	}
	if options.asksForPassword(dir) {
		const fix = "Put the password in a file that only root can read, name that after auth-user-pass or askpass, and connect again."
		return method{}, &refusal{"OpenVPN would ask for a password to start again.", fix}
	}
	// A new link would have another index, and not the resolvers that were given to this one.
	hasOwnResolver := slices.ContainsFunc(subject.DNS.InUse, func(p probe.Probe) bool { return p.Device == link })
	if !options.canStartAgain(dir) || hasOwnResolver || subject.Firewall.NamesByIndex(link) {
		return linkMethod(ctx, subject)
	}
	m := method{manner: "This tests a crash: OpenVPN is killed, and then started again."}
	unit := unitOf(ctx, running)
	if unit != "" {
		m.drop = []guard.Command{command("systemctl", "kill", "--signal=KILL", unit)}
		m.restore = []guard.Command{command("systemctl", "restart", unit)}
		m.reconnect = "sudo " + shellLine(m.restore[0].Args)
		return m, nil
	}
	program, err := os.Readlink(running.Path("exe"))
	_, statErr := os.Stat(program)
	if err != nil || statErr != nil || !isStartedByHand(running, options) {
		return linkMethod(ctx, subject)
	}
	start := guard.Command{Args: append([]string{program}, optionArguments(running)...), Dir: dir, Env: environmentOf(running)}
	if !options.has("daemon") {
		start.Args = append(start.Args, "--daemon")
		m.manner += " From then on it runs in the background, until: sudo killall openvpn"
	}
	// The new process needs the old one's port and link.
	kill := fmt.Sprintf("kill -KILL %d; while [ -e %s ]; do sleep 0.01; done", running.ID, running.Path("ns/net"))
	m.drop = []guard.Command{command("sh", "-c", kill)}
	m.restore = []guard.Command{start}
	m.reconnect = "as root, " + describeAll(m.restore)[0]
	return m, nil
}

// optionArguments spells out the short form, in which the only argument is a file.
func optionArguments(running network.Process) []string {
	args := running.Arguments()[1:]
	if len(args) == 1 && !strings.HasPrefix(args[0], "--") {
		return []string{"--config", args[0]}
	}
	return args
}

func environmentOf(running network.Process) []string {
	variables, _ := os.ReadFile(running.Path("environ"))
	return strings.FieldsFunc(string(variables), func(r rune) bool { return r == 0 })
}

// readOptionsOf also returns the folder that the process began in. As a daemon it has left that, and only $PWD may still tell.
func readOptionsOf(running network.Process) (options openVPNOptions, dir string, err error) {
	dir, err = os.Readlink(running.Path("cwd"))
	if err != nil {
		return nil, "", err
	}
	for _, variable := range environmentOf(running) {
		if first, isDir := strings.CutPrefix(variable, "PWD="); isDir && dir == "/" {
			dir = first
		}
	}
	options, err = readOptions(optionArguments(running), dir)
	return options, dir, err
}

// unitOf returns the lasting systemd service whose main process this is, or nothing.
func unitOf(ctx context.Context, running network.Process) string {
	groups, _ := os.ReadFile(running.Path("cgroup"))
	unit := path.Base(strings.TrimSpace(string(groups)))
	if !strings.HasSuffix(unit, ".service") {
		return ""
	}
	shown, _ := ask(ctx, "systemctl", "show", "--property=MainPID,Transient", "--", unit)
	properties := strings.Fields(shown)
	if slices.Contains(properties, fmt.Sprint("MainPID=", running.ID)) && slices.Contains(properties, "Transient=no") {
		return unit
	}
	return ""
}

// isStartedByHand reports whether the process is a daemon or has a terminal, among this program's own files.
// Any other may have a parent that would start a second one, or a container that would end with it.
func isStartedByHand(running network.Process, options openVPNOptions) bool {
	mounts, _ := os.Readlink(running.Path("ns/mnt"))
	ownMounts, _ := os.Readlink("/proc/self/ns/mnt")
	status, _ := os.ReadFile(running.Path("stat"))
	// The fields after the name are the state, the parent, the group, the session and the terminal.
	fields := strings.Fields(string(status[strings.LastIndex(string(status), ")")+1:]))
	hasTerminal := len(fields) > 4 && fields[4] != "0" && fields[1] != "1"
	return running.ID != 1 && mounts == ownMounts && (options.has("daemon") || hasTerminal)
}
