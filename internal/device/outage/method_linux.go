package outage

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/guard"
	"dyetrace/internal/device/network"
	"dyetrace/internal/netsim/process"
	"dyetrace/internal/terminal"
)

// method is a way to drop one tunnel and to bring it back.
type method struct {
	// manner says what kind of drop it is.
	manner        string
	drop, restore []guard.Command
	// reconnect is what a person would type if restoring failed. It is empty if that is not known.
	reconnect string
}

// refusal says why a tunnel might not come back, and what would change that.
type refusal struct{ cause, fix string }

// chooseMethod only reads the machine.
func chooseMethod(ctx context.Context, subject *audit.Subject) (method, *refusal) {
	tunnel := subject.Tunnel
	connection, isManaged := findConnection(ctx, tunnel)
	switch {
	case isManaged:
		return connection.method(ctx, subject)
	case tunnel.Kind == network.OpenVPN && tunnel.Process != nil:
		return openVPNMethod(ctx, subject)
	case tunnel.Kind == network.WireGuard:
		return wireGuardMethod(ctx, subject)
	}
	return routesMethod(ctx, subject)
}

// linkMethod takes the link down. The kernel then removes its routes as it would after a crash, and the link keeps its settings.
func linkMethod(ctx context.Context, subject *audit.Subject) (method, *refusal) {
	link := subject.Tunnel.Link
	parts := routesOf(subject.State, link)
	// IPv4 addresses stay on a link that is down.
	if slices.ContainsFunc(subject.State.Link(link).Addresses, func(address netip.Prefix) bool { return address.Addr().Is6() }) {
		parts = slices.Insert(parts, 0, part{family: "-6", kind: "address"})
	}
	restore, problem := save(ctx, link, parts)
	return method{
		manner:  fmt.Sprintf("This tests a crash: %s goes down and loses its routes, and no script of the VPN runs.", link),
		drop:    []guard.Command{command("ip", "link", "set", "dev", link, "down")},
		restore: slices.Insert(restore, 0, command("ip", "link", "set", "dev", link, "up")),
	}, problem
}

// routesMethod is for a program that is not known here. It leaves the link up, since some programs end if they cannot write to theirs.
func routesMethod(ctx context.Context, subject *audit.Subject) (m method, problem *refusal) {
	link := subject.Tunnel.Link
	m.manner = fmt.Sprintf("This tests a crash: %s loses all its routes, and no script of the VPN runs.", link)
	parts := routesOf(subject.State, link)
	for _, routes := range parts {
		m.drop = append(m.drop, command(routes.commandLine("flush", link)...))
	}
	m.restore, problem = save(ctx, link, parts)
	return m, problem
}

// save returns the commands that put some parts of a link back as they are now.
func save(ctx context.Context, link string, parts []part) (restore []guard.Command, problem *refusal) {
	for _, p := range parts {
		line := p.commandLine("save", link)
		saved, err := ask(ctx, line[0], line[1:]...)
		if err != nil {
			return nil, &refusal{fmt.Sprintf("The addresses and routes of %s could not be saved: %v.", link, err), "Install iproute2."}
		}
		restore = append(restore, guard.Command{Args: []string{"ip", p.family, p.kind, "restore"}, Input: []byte(saved)})
	}
	return restore, nil
}

// part is some of a link's addresses or routes, in the words of ip(8).
type part struct {
	family, kind string
	selector     []string
}

func (p part) commandLine(verb, link string) []string {
	return slices.Concat([]string{"ip", p.family, p.kind, verb, "dev", link}, p.selector)
}

// routesOf has a part for each table and family. It leaves out the table of local routes, which the kernel fills by itself.
func routesOf(state *network.State, link string) (parts []part) {
	for _, route := range state.Routes {
		table := part{"-6", "route", []string{"table", fmt.Sprint(route.Table)}}
		if route.Destination.Addr().Is4() {
			table.family = "-4"
		}
		isListed := func(p part) bool { return p.family == table.family && slices.Equal(p.selector, table.selector) }
		if route.Link == link && !slices.ContainsFunc(parts, isListed) {
			parts = append(parts, table)
		}
	}
	return parts
}

// wireGuardMethod leaves wg-quick out of it unless the link has vanished. To start again, wg-quick has to be stopped first,
// and its PreDown would then lift the kill switch from the machine's real traffic.
func wireGuardMethod(ctx context.Context, subject *audit.Subject) (method, *refusal) {
	link := subject.Tunnel.Link
	m, problem := linkMethod(ctx, subject)
	if problem != nil {
		return m, problem
	}
	m.manner += ` "wg-quick down" is another matter: it runs PreDown, which often removes the kill switch on purpose.`
	unit := "wg-quick@" + link + ".service"
	_, unitErr := ask(ctx, "systemctl", "is-active", unit)
	_, fileErr := os.Stat("/etc/wireguard/" + link + ".conf")
	var restart guard.Command
	switch {
	case unitErr == nil:
		restart = command("systemctl", "restart", unit)
		m.reconnect = "sudo " + shellLine(restart.Args)
	case fileErr == nil:
		restart = command("wg-quick", "up", link)
		m.reconnect = fmt.Sprintf("sudo wg-quick down %[1]s; sudo wg-quick up %[1]s", terminal.ShellWord(link))
	default:
		return m, nil
	}
	restart.Unless = []string{"ip", "link", "show", "dev", link}
	m.restore = append(m.restore, restart)
	return m, nil
}

func command(args ...string) guard.Command { return guard.Command{Args: args} }

// ask runs a program that changes nothing.
func ask(ctx context.Context, program string, args ...string) (string, error) {
	const patience = 10 * time.Second // This is for a service that hangs.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return process.Output(ctx, &process.Local{}, "env", append([]string{"LC_ALL=C", program}, args...)...)
}

func (m method) proposal(tunnel string) Proposal {
	return Proposal{Tunnel: tunnel, Manner: m.manner, Drop: describeAll(m.drop), Restore: describeAll(m.restore)}
}

func describeAll(commands []guard.Command) (lines []string) {
	for _, c := range commands {
		line := shellLine(c.Args)
		if len(c.Unless) > 0 {
			line = shellLine(c.Unless) + " || " + line
		}
		if c.Dir != "" {
			line = "cd " + terminal.ShellWord(c.Dir) + " && " + line
		}
		if len(c.Input) > 0 {
			line += "    # with what it has now"
		}
		lines = append(lines, line)
	}
	return lines
}

func shellLine(args []string) string {
	var words []string
	for _, arg := range args {
		words = append(words, terminal.ShellWord(arg))
	}
	return strings.Join(words, " ")
}
