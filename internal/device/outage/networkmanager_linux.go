package outage

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/guard"
	"dyetrace/internal/device/network"
)

// connection is one of NetworkManager's.
type connection struct {
	uuid string
	// settings are the text of its file, or empty if that cannot be read.
	settings string
}

// findConnection returns the one that runs a tunnel. NetworkManager also lists the links of other programs, and those do not count.
func findConnection(ctx context.Context, tunnel network.Tunnel) (found connection, isManaged bool) {
	active, err := ask(ctx, "nmcli", "--terse", "--fields", "UUID,TYPE,DEVICE,FILENAME", "--escape", "no", "connection", "show", "--active")
	if err != nil {
		return found, false
	}
	var commandLine string
	if tunnel.Process != nil {
		commandLine = strings.Join(tunnel.Process.Arguments(), " ")
	}
	var candidates []connection
	for line := range strings.Lines(active) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 4)
		if len(fields) < 4 {
			continue
		}
		uuid, kind, link, file := fields[0], fields[1], fields[2], fields[3]
		if kind == "wireguard" && link == tunnel.Link || kind == "vpn" && strings.Contains(commandLine, "nm-openvpn") {
			settings, _ := os.ReadFile(file)
			candidates = append(candidates, connection{uuid, string(settings)})
		}
	}
	if len(candidates) != 1 {
		return found, false
	}
	device, err := ask(ctx, "nmcli", "--terse", "--fields", "GENERAL.STATE", "device", "show", tunnel.Link)
	isForeign := tunnel.Kind == network.WireGuard && strings.Contains(device, "externally")
	return candidates[0], err == nil && !isForeign
}

var (
	// The flags 1 and 2 stand for a secret that a person's keyring holds, and for one that is typed each time.
	secretOfAPerson = regexp.MustCompile(`(?m)^[\w-]*(key|password|pass)-flags=[123]$`)
	serverSetting   = regexp.MustCompile(`(?m)^(?:endpoint|remote)=(.*?)(?::udp|:tcp)?$`)
)

func (c connection) method(ctx context.Context, subject *audit.Subject) (method, *refusal) {
	link := subject.Tunnel.Link
	up := command("nmcli", "connection", "up", "uuid", c.uuid)
	reconnect := "sudo " + shellLine(up.Args)
	if secretOfAPerson.MatchString(c.settings) {
		const cause = "NetworkManager would have to ask for a password or a key to bring %s back."
		return method{}, &refusal{fmt.Sprintf(cause, link), `In the connection's settings, choose "Store the password for all users".`}
	}
	// A kill switch would keep it from looking its server up.
	if c.namesItsServer() || subject.Firewall.NamesByIndex(link) {
		m, problem := linkMethod(ctx, subject)
		m.reconnect = reconnect
		return m, problem
	}
	return method{
		manner:    "This tests a disconnection by NetworkManager, which also runs its dispatcher scripts.",
		drop:      []guard.Command{command("nmcli", "connection", "down", "uuid", c.uuid)},
		restore:   []guard.Command{up},
		reconnect: reconnect,
	}, nil
}

// namesItsServer also reports true if the settings do not show the server.
func (c connection) namesItsServer() bool {
	servers := serverSetting.FindAllStringSubmatch(c.settings, -1)
	return len(servers) == 0 || slices.ContainsFunc(servers, func(match []string) bool {
		_, withPortErr := netip.ParseAddrPort(match[1])
		_, err := netip.ParseAddr(match[1])
		return withPortErr != nil && err != nil
	})
}
