package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/lab/launch"
	"dyetrace/internal/lab/launch/preflight"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/terminal"
)

// firewallFlags give the user's own rules, and say of their machine what the rules do not.
type firewallFlags struct {
	files   settings.Paths
	uplinks settings.List
	guest   settings.Value[string]
	subnet  settings.Value[netip.Prefix]
}

const firewallHint = "give nftables rules, what iptables-save or ip6tables-save prints, a script of iptables or ufw commands, " +
	"or a WireGuard file with PostUp lines"

var subnetType = settings.Type[netip.Prefix]{Parse: parseSubnet, Hint: "write it as 192.168.178.0/24"}

const linkNameHint = "give an interface's name as 'ip link' shows it"

var linkNameType = settings.Type[string]{Parse: parseLinkName, Hint: linkNameHint}

func parseLinkName(text string) (string, error) {
	if !testbed.IsLinkName(text) {
		return "", fmt.Errorf("%q cannot name an interface", text)
	}
	return text, nil
}

func parseSubnet(text string) (netip.Prefix, error) {
	subnet, err := netip.ParsePrefix(text)
	if err != nil || !testbed.CanBeLAN(subnet.Masked()) {
		return netip.Prefix{}, fmt.Errorf("%q is not a private IPv4 /24 that the sandbox has free", text)
	}
	return subnet.Masked(), nil
}

func (f *firewallFlags) declare(flags *pflag.FlagSet, rig *rigFlags) {
	f.files = settings.PathsFlag(flags, "firewall",
		"`FILE` with your kill switch, in place of the client's: nftables, iptables-save, a script or PostUp lines; repeatable")
	f.uplinks = settings.ListFlag(flags, "uplink-name", "`NAME` that those rules use for an uplink; give up to two (default: from the rules)")
	f.guest = linkNameType.Flag(flags, "guest-name", "", "`NAME` that those rules use for the way to containers (default: from the rules)")
	f.subnet = subnetType.Flag(flags, "subnet", "", "the home `NETWORK` that those rules are for (default: from the rules)")
	rig.allowOnlyIn([]string{sealed, uplinked}, f.files, f.uplinks, f.guest, f.subnet)
}

func (f *runFlags) readFirewall(job *run.Job) (err error) {
	if !f.firewall.files.Given() {
		return f.refuseLayoutFlags(*job)
	}
	job.Firewall, err = ownrules.Read(f.firewall.files.Items())
	if err != nil {
		return f.firewall.files.Invalid(err, firewallHint)
	}
	job.Layout.LAN, err = f.firewall.subnet.Get()
	if err != nil {
		return err
	}
	if err := f.readLinkNames(job); err != nil {
		return err
	}
	if job.Server == nil && f.vpnServer.Given() {
		if err := parseVPNServer(f.vpnServer.String(), &job.Layout); err != nil {
			return f.vpnServer.Invalid(err, "write it as 203.0.113.5:51820, with /tcp at the end for OpenVPN over TCP")
		}
	}
	return nil
}

func (f *runFlags) refuseLayoutFlags(job run.Job) error {
	flags := []placeBound{f.firewall.uplinks, f.firewall.guest, f.firewall.subnet}
	if job.Server == nil {
		flags = append(flags, f.tunnels, f.vpnServer)
	}
	for _, flag := range flags {
		if flag.Given() {
			return flag.Invalid(errors.New("here this describes the machine that your own rules are for"), "pass --firewall too")
		}
	}
	return nil
}

func (f *runFlags) readLinkNames(job *run.Job) (err error) {
	layout := &job.Layout
	uplinks := f.firewall.uplinks.Items()
	if len(uplinks) > len(layout.Uplinks) {
		return f.firewall.uplinks.Invalid(errors.New("the sandbox's device has two uplinks"), "test the others in a second run")
	}
	for i, name := range uplinks {
		if !testbed.IsLinkName(name) || layout.HasLink(name) {
			return f.firewall.uplinks.Invalid(fmt.Errorf("%q cannot name an uplink, or is given twice", name), linkNameHint)
		}
		layout.Uplinks[i] = name
	}
	layout.Guest, err = f.firewall.guest.Get()
	if err != nil {
		return err
	}
	if slices.Contains(uplinks, layout.Guest) {
		return f.firewall.guest.Invalid(fmt.Errorf("%q is an uplink's name", layout.Guest), linkNameHint)
	}
	var tunnels []string
	for _, name := range f.tunnels.Items() {
		if testbed.IsLinkName(name) && !layout.HasLink(name) {
			tunnels = append(tunnels, name)
		} else if !f.driver.Given() { // A driver's client may have patterns for its tunnels.
			return f.tunnels.Invalid(fmt.Errorf("%q cannot name a tunnel, or names another interface", name), linkNameHint)
		}
	}
	if len(tunnels) > 0 {
		layout.Tunnel = tunnels[0]
		layout.OtherTunnels = tunnels[1:]
	}
	return nil
}

// parseVPNServer reads an address, with or without a port, and perhaps "/udp" or "/tcp" after that.
func parseVPNServer(text string, layout *testbed.Layout) error {
	place, protocol, _ := strings.Cut(strings.ToLower(text), "/")
	server, err := netip.ParseAddrPort(place)
	if address, addressErr := netip.ParseAddr(place); addressErr == nil {
		server = netip.AddrPortFrom(address, 0)
		err = nil
	}
	layout.OverTCP = protocol == "tcp"
	if err != nil || server.Addr().Zone() != "" || !slices.Contains([]string{"", "udp", "tcp"}, protocol) {
		return fmt.Errorf("%q is not an address with a port", text)
	}
	layout.Port = server.Port()
	layout.OverIPv6 = server.Addr().Is6()
	if layout.OverIPv6 {
		layout.VPNServer.V6 = server.Addr()
	} else {
		layout.VPNServer.V4 = server.Addr()
	}
	return layout.OrUsual().Check()
}

// fitToRules has the sandbox take its names and addresses from the user's rules, and says what it assumed.
func (f *runFlags) fitToRules(ctx context.Context, job run.Job, remarks io.Writer) (run.Job, error) {
	if len(job.Firewall) == 0 {
		return job, nil
	}
	fitted, err := launch.FitToRules(ctx, job)
	if refusal, isOfRules := errors.AsType[launch.RulesError](err); isOfRules {
		return job, f.firewall.files.Invalid(refusal, hintForRules(string(refusal)))
	}
	if ctx.Err() != nil {
		return job, exit.Unknown
	}
	if err != nil {
		return job, exit.CouldNot(err, "see 'dyetrace lab doctor'")
	}
	text := "The sandbox is fitted to your rules. If this is wrong, pass --tunnel, --uplink-name, --guest-name, --vpn-server or --subnet.\n"
	for _, assumption := range fitted.Assumptions {
		text += "  " + terminal.OneLine(assumption) + "\n"
	}
	_, _ = fmt.Fprintln(remarks, text)
	if fitted.Client != job.Client {
		return fitted, explainChecks(preflight.CheckMachine(fitted))
	}
	return fitted, nil
}

func hintForRules(refusal string) string {
	switch {
	case strings.Contains(refusal, ownrules.ErrWhichServer.Error()):
		return "name it with --vpn-server ADDRESS:PORT"
	case strings.Contains(refusal, ownrules.ErrWhichLink.Error()):
		return "name it with --uplink-name if it leads to the internet, with --guest-name if it leads to containers, " +
			"or with --tunnel TUNNEL,NAME if it is a second tunnel"
	case strings.Contains(refusal, ownrules.ErrEndedEarly.Error()), strings.Contains(refusal, ownrules.ErrNoFilter.Error()):
		return "a script is run without arguments, and can write no file and start no service; " +
			"if yours needs that, run it yourself, and give what 'nft list ruleset' or iptables-save then prints"
	case strings.Contains(refusal, "File not found"):
		return "an include with an absolute path has to be at that path, and any other is looked for beside the file"
	case strings.Contains(refusal, "Interface does not exist"), strings.Contains(refusal, "Unable to access interface"):
		return "name that interface with --tunnel or --uplink-name"
	case strings.Contains(refusal, "host/network"), strings.Contains(refusal, "Could not resolve hostname"):
		return "the sandbox cannot look names up, so write the address in its place"
	}
	return firewallHint
}
