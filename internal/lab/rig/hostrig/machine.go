package hostrig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"dyetrace/internal/device/guard"
	"dyetrace/internal/device/system"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/snapshot"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/netsim/process"
)

// Options describe the VPN and who works it.
type Options struct {
	Driver    *driver.Driver // nil leaves it to the operator
	Processes []string
	Console   *operator.Console
	Program   string // the path of dyetrace
}

// Machine lasts for a run.
type Machine struct {
	*process.Local
	Options
	goos string
	run  system.Runner

	// uplinks led out when the run began. They are worked by commands only if automatic is set.
	uplinks   []uplink
	automatic bool
	switching bool   // whether this repetition uses two networks
	joined    string // "first", "second", or empty while offline
	guard     *guard.Guard

	found                   bundle.Snapshot // the state before the run
	wasConnected, connected bool
	driverIsPrepared        bool // until it is, nothing has been changed and no command of the driver undoes anything
	held                    []bundle.Process
}

// openMachine takes the VPN off, and notes how to put everything back. Close must be called.
func openMachine(ctx context.Context, options Options) (_ *Machine, err error) {
	m := &Machine{Options: options, goos: runtime.GOOS, run: system.Exec, connected: true, joined: first}
	m.automatic = m.Driver != nil && m.goos == "linux"
	m.Local, err = process.NewLocal()
	if err != nil {
		return nil, err
	}
	m.guard, err = guard.Start(m.Program, "lab", "restore")
	if err == nil {
		err = m.begin(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Machine) begin(ctx context.Context) error {
	before, err := m.Snapshot(ctx)
	if err != nil {
		return err
	}
	if m.Driver != nil {
		if _, err := m.Driver.Run(ctx, m, "prepare", m.Driver.Commands.Prepare); err != nil {
			return err
		}
		m.driverIsPrepared = true
		m.updateGuard()
	}
	// A client may well refuse to disconnect when it is not connected. If it stays on, no tunnel will be seen to come up.
	err = m.disconnect(ctx)
	if err != nil && m.Driver == nil {
		return err
	}
	after, err := m.Snapshot(ctx)
	if err != nil {
		return err
	}
	m.found = before
	m.wasConnected = len(before.NewSince(after)) > 0
	m.uplinks, err = m.findUplinks(ctx, after)
	m.updateGuard()
	if err == nil && len(m.uplinks) == 0 {
		err = errors.New("with the VPN off, this machine has no route to the internet")
	}
	return err
}

// updateGuard tells the guard what would have to be undone if the run ended now.
func (m *Machine) updateGuard() {
	var commands []guard.Command
	for _, p := range m.held {
		commands = append(commands, guard.Command{Args: []string{"sh", "-c", `kill -CONT "$0"`, strconv.Itoa(p.ID)}})
	}
	if m.driverIsPrepared && m.connected {
		commands = append(commands, m.driverCommand("disconnect", m.Driver.Commands.Disconnect))
	}
	for _, link := range m.uplinks {
		if !link.down {
			continue
		}
		for _, args := range link.up {
			commands = append(commands, guard.Command{Args: args})
		}
	}
	if m.driverIsPrepared {
		commands = append(commands, m.restoreVPN()...)
	}
	if m.goos != "windows" { // A run that is killed would leave its temporary folder behind.
		commands = append(commands, guard.Command{Args: []string{"sh", "-c", `rm -rf "$0" || true`, m.Folder()}})
	}
	m.guard.Set(guard.Plan{AtEnd: commands})
}

// restoreVPN returns what brings a disconnected VPN back to the state that the user had it in.
func (m *Machine) restoreVPN() []guard.Command {
	switch {
	case m.Driver.Commands.Restore != "":
		restore := m.driverCommand("restore", m.Driver.Commands.Restore)
		restore.Env = append(restore.Env, "VPN_WAS_CONNECTED="+strconv.FormatBool(m.wasConnected))
		return []guard.Command{restore}
	case m.wasConnected:
		return []guard.Command{m.driverCommand("connect", m.Driver.Commands.Connect)}
	}
	return nil
}

// driverCommand keeps the script out of errors, since it may hold a token.
func (m *Machine) driverCommand(name, script string) guard.Command {
	return guard.Command{
		Args: m.Driver.Shell(m.goos, script),
		Name: "the driver's " + name + " command",
		Env:  append(os.Environ(), m.Driver.Environment(m.Folder())...),
	}
}

// Close leaves the links and the VPN as they were before the run.
func (m *Machine) Close() (err error) {
	if m.guard != nil {
		m.updateGuard()
		err = m.guard.Finish()
	}
	left := m.leftovers()
	if len(left) > 0 {
		const warning = "warning: this machine's %s did not end as they began. " +
			"If it is offline now, the VPN's disconnect left its kill switch on."
		m.Console.Say(warning, strings.Join(left, " and "))
	}
	if m.Driver == nil && (m.wasConnected || m.connected || m.joined != first) {
		m.Console.Say("Put the VPN, its kill switch and your networks back as you had them.")
	}
	return errors.Join(err, m.Local.Close())
}

// withoutEffect matches what may differ between two listings of the same rules: counters, and the frames of tables and chains
// that accept by default. iptables leaves those behind when its last rule is deleted.
var withoutEffect = regexp.MustCompile(`(?m)(packets|bytes|expires) \S+|^\s*(table .*\{|chain .*\{|type .* policy accept;|\}|#.*)$`)

func sameRules(before, after string) bool {
	words := func(listing string) []string { return strings.Fields(withoutEffect.ReplaceAllString(listing, "")) }
	return slices.Equal(words(before), words(after))
}

// leftovers names what the VPN has changed and not put back. One that was connected may have another server now.
func (m *Machine) leftovers() (names []string) {
	if m.found.Time.IsZero() || m.wasConnected || m.Driver == nil {
		return nil
	}
	now, err := m.Snapshot(context.Background())
	for _, part := range [][2]string{{"nft list ruleset", "firewall rules"}, {"ip rule", "routing rules"}} {
		if err == nil && !sameRules(m.found.Text[part[0]], now.Text[part[0]]) {
			names = append(names, part[1])
		}
	}
	if err == nil && !slices.Equal(now.Resolvers, m.found.Resolvers) {
		names = append(names, "resolvers")
	}
	return names
}

// Snapshot reads the machine's state with its own commands.
func (m *Machine) Snapshot(ctx context.Context) (state bundle.Snapshot, err error) {
	if m.goos == "linux" {
		state, err = snapshot.Take(ctx, m)
	} else {
		state, err = system.Take(ctx, m.goos, m.run)
	}
	if err == nil {
		state.Processes, err = m.vpnProcesses(ctx)
	}
	return state, err
}

func (m *Machine) vpnProcesses(ctx context.Context) ([]bundle.Process, error) {
	if len(m.Processes) == 0 {
		return []bundle.Process{}, nil
	}
	if m.goos == "linux" { // A container's processes may have the same names.
		return snapshot.Processes(process.Sharing("net", os.Getpid()), m.Processes), nil
	}
	return system.Processes(ctx, m.goos, m.run, m.Processes)
}

// runOrAsk runs one of the driver's commands, or asks the operator.
func (m *Machine) runOrAsk(ctx context.Context, name string, command func(driver.Commands) string, request string) error {
	if m.Driver == nil {
		return m.Console.Do(ctx, request)
	}
	_, err := m.Driver.Run(ctx, m, name, command(m.Driver.Commands))
	return err
}

// Connect returns when the app says that it protects the machine.
func (m *Machine) Connect(ctx context.Context) error {
	m.connected = true
	m.updateGuard()
	return m.runOrAsk(ctx, "connect", func(c driver.Commands) string { return c.Connect },
		"Connect the VPN, with its kill switch in the mode under test, and wait until it says that it is connected.")
}

func (m *Machine) disconnect(ctx context.Context) error {
	if m.Driver != nil {
		ctx = context.WithoutCancel(ctx)
	}
	err := m.runOrAsk(ctx, "disconnect", func(c driver.Commands) string { return c.Disconnect },
		"Disconnect the VPN, and turn off any mode that blocks traffic without it.")
	m.connected = err != nil
	return err
}

// Kill ends the VPN's processes.
func (m *Machine) Kill(ctx context.Context) error {
	const forceQuit = "Force-quit the VPN now: end %s in %s, and do not start it until you are asked."
	request := fmt.Sprintf(forceQuit, strings.Join(m.Processes, " and "), processManager(m.goos))
	if m.Driver == nil {
		return m.Console.Do(ctx, request)
	}
	doomed, err := m.vpnProcesses(ctx)
	if err != nil {
		return err
	}
	if _, err := m.Driver.Run(ctx, m, "kill", m.Driver.Commands.Kill); err != nil {
		return err
	}
	return m.awaitEnd(ctx, doomed)
}

// awaitEnd gives killed processes a moment to go. If one stays, the next snapshot shows it to the judge.
func (m *Machine) awaitEnd(ctx context.Context, doomed []bundle.Process) error {
	const patience = 2 * time.Second
	isDoomed := func(p bundle.Process) bool { return slices.Contains(doomed, p) }
	for deadline := time.Now().Add(patience); len(doomed) > 0 && time.Now().Before(deadline); time.Sleep(pollEvery) {
		running, err := m.vpnProcesses(ctx)
		if err != nil || !slices.ContainsFunc(running, isDoomed) {
			return err
		}
	}
	return nil
}

func processManager(goos string) string {
	switch goos {
	case "darwin":
		return "Activity Monitor"
	case "windows":
		return "Task Manager"
	}
	return "a shell, with kill -9"
}

// Reconnect returns when the app has done what it does after a fault.
func (m *Machine) Reconnect(ctx context.Context) error {
	return m.runOrAsk(ctx, "reconnect", func(c driver.Commands) string { return c.Reconnect },
		"Wait until the VPN is connected again. Start it if it does not come back by itself, but do not tell it to disconnect.")
}

// Hold stops the VPN's processes by a signal, or lets them go on.
func (m *Machine) Hold(ctx context.Context, stopped bool) (err error) {
	if stopped {
		m.held, err = m.vpnProcesses(ctx)
		m.updateGuard()
	}
	for _, p := range m.held {
		process.Hold(p.ID, stopped)
	}
	if !stopped {
		m.held = nil
	}
	return err
}

// Release ends a repetition, with the VPN off and every link back.
func (m *Machine) Release(ctx context.Context) error {
	defer m.updateGuard()
	err := m.Hold(ctx, false)
	if ctx.Err() != nil {
		return err // Close sees to the rest
	}
	if m.connected {
		err = errors.Join(err, m.disconnect(ctx))
	}
	if m.automatic && slices.ContainsFunc(m.uplinks, func(link uplink) bool { return link.down }) {
		m.joined = first
		err = errors.Join(err, m.keepUp(ctx, m.uplinks))
	}
	return err
}

// Suspend returns after the wake. On a machine that cannot be put to sleep, it returns at once and describes the simulation.
func (m *Machine) Suspend(ctx context.Context) (simulation string, err error) {
	const (
		sleepSeconds = 20
		patience     = 2 * time.Minute
	)
	if !m.automatic {
		return "", m.Console.Do(ctx, "Put this machine to sleep for half a minute, and wake it.")
	}
	if !canSuspend() {
		return "this machine cannot be put to sleep, so the VPN and the probes are stopped by a signal " +
			"while the uplink goes down and comes back", nil
	}
	before := time.Now()
	if _, err := m.run(ctx, "rtcwake", "--mode", "no", "--seconds", strconv.Itoa(sleepSeconds)); err != nil {
		return "", m.Console.Do(ctx, "No alarm can wake this machine. Put it to sleep for half a minute, and wake it.")
	}
	// The request goes through systemd, because that is what tells the VPN.
	_, err = m.run(ctx, "systemctl", "suspend")
	for err == nil && time.Since(before) < patience && timeAsleepSince(before) < time.Second {
		time.Sleep(pollEvery)
		err = ctx.Err()
	}
	return "", err
}

// timeAsleepSince compares the wall clock with the monotonic clock, which stands still during sleep.
func timeAsleepSince(start time.Time) time.Duration {
	return time.Now().Round(0).Sub(start.Round(0)) - time.Since(start)
}
