// Package killswitch writes an nftables kill switch for one machine. It loads nothing.
package killswitch

import (
	_ "embed"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
)

const (
	// Table is the one that the rules live in.
	Table = "dyetrace_killswitch"
	// Format stands in quotes at the top of the file, so that a later run knows that it may replace it.
	Format = "dyetrace kill switch"
)

// ErrUnknownServer means that the rules would have cut the VPN off from its own server.
var ErrUnknownServer = errors.New("the VPN server's address and port could not be found, so a kill switch would block the VPN itself")

//go:embed killswitch.nft.tmpl
var rulesText string

var rulesTemplate = template.Must(template.New("").Parse(rulesText))

// plainName is a link's name that nftables reads as itself between quotes.
var plainName = regexp.MustCompile(`^[^"\\*\x00-\x1f\x7f]+$`)

// Write returns rules that let nothing out but through the tunnels. The VPN is the tunnel that carries the machine's traffic.
func Write(state *network.State, vpn network.Tunnel, allowLAN bool) (string, error) {
	hasUplink := len(state.LinksOf(network.RoleUplink)) > 0
	lacksPort := func(flow firewall.Flow) bool { return flow.Server.Port() == 0 }
	if hasUplink && (len(vpn.Servers) == 0 || slices.ContainsFunc(vpn.Servers, lacksPort)) {
		return "", ErrUnknownServer
	}
	var tunnels, servers, containers []string
	for _, link := range state.Links {
		isNamed := link.Role == network.RoleTunnel || link.Role == network.RoleInner
		if isNamed && !plainName.MatchString(link.Name) {
			return "", fmt.Errorf("nftables cannot name the interface %q", link.Name)
		}
		if link.Role == network.RoleTunnel {
			tunnels = append(tunnels, fmt.Sprintf(`oifname "%s" accept`, link.Name))
		}
		if link.Role == network.RoleInner {
			containers = append(containers, rulesForInnerLink(link)...)
		}
	}
	for _, flow := range state.Servers() {
		if !lacksPort(flow) {
			servers = append(servers, ruleForServer(flow))
		}
	}
	var rules strings.Builder
	err := rulesTemplate.Execute(&rules, map[string]any{
		"Format": Format, "Table": Table, "Tunnels": tunnels, "Servers": servers, "Containers": containers, "AllowLAN": allowLAN,
		"OwnIPv6": ownIPv6Networks(state),
	})
	return rules.String(), err
}

func headerOf(addr netip.Addr) string {
	if addr.Is4() {
		return "ip"
	}
	return "ip6"
}

func ruleForServer(flow firewall.Flow) string {
	protocol := "udp"
	if flow.Protocol == firewall.TCP {
		protocol = "tcp"
	}
	addr := flow.Server.Addr().WithZone("")
	return fmt.Sprintf("%s daddr %s %s dport %d accept", headerOf(addr), addr, protocol, flow.Server.Port())
}

// rulesForInnerLink lets a card that leads to other machines carry only what is passed on to them, since it may become an uplink later.
func rulesForInnerLink(link network.Link) (rules []string) {
	onlyForwarded := "fib saddr type != local "
	if link.IsVirtual() {
		onlyForwarded = ""
	}
	for _, address := range link.GlobalAddresses() {
		toNetwork := fmt.Sprintf("%s daddr %s", headerOf(address.Addr()), address.Masked())
		rules = append(rules, fmt.Sprintf(`oifname "%s" %s%s accept`, link.Name, onlyForwarded, toNetwork))
	}
	return rules
}

// ownIPv6Networks are the LAN's public prefixes. Public IPv4 ranges are left out, since claiming one is a known attack.
func ownIPv6Networks(state *network.State) (networks []netip.Prefix) {
	for _, lan := range state.LANs() {
		if lan.Addr().Is6() && !lan.Addr().IsPrivate() && !slices.Contains(networks, lan) {
			networks = append(networks, lan)
		}
	}
	return networks
}
