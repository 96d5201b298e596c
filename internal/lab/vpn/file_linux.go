package vpn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/lab/vpn/vpnconf"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// hookTimeout is for one command of a file.
const hookTimeout = 30 * time.Second

// FileOptions say how a provider's file is run. One of the first two is set.
type FileOptions struct {
	WireGuard *vpnconf.WireGuard
	OpenVPN   *vpnconf.OpenVPN
	Hooks     bool
	Rules     ownrules.Set
	Timeout   time.Duration
}

// File is the lab's own client on a provider's file. Like the reference clients, it
// starts its tunnel again after a fault, and has no kill switch of its own.
type File struct {
	FileOptions
	file     vpnconf.File
	endpoint []netip.Addr

	device    *testbed.Device
	process   *sandbox.Process
	servers   []netip.Addr
	resolvers []netip.Addr
}

// NewFile returns a client that has not connected yet.
func NewFile(options FileOptions) *File {
	if options.WireGuard != nil {
		return &File{FileOptions: options, file: options.WireGuard.File}
	}
	return &File{FileOptions: options, file: options.OpenVPN.File}
}

// Serve has no server to start.
func (f *File) Serve(bed *testbed.Testbed) (bundle.Tested, error) {
	first := f.file.Remotes[0]
	tested := bundle.Tested{App: OpenVPN, Mode: fmt.Sprintf("the file's own settings (sha256:%.12s)", f.file.SHA256), Server: first.Host}
	f.endpoint = bed.Endpoint.Addresses
	if f.WireGuard != nil {
		tested.App = WireGuard
		tested.Server = net.JoinHostPort(first.Host, first.Port)
	}
	if slices.ContainsFunc(f.file.Remotes, func(other vpnconf.Remote) bool { return other.Host != first.Host }) {
		tested.Server += ", or another that the file names"
	}
	if f.Hooks && len(f.file.Hooks) > 0 {
		tested.Mode += ", and its hooks"
	}
	if len(f.Rules) > 0 {
		tested.Mode += ", and " + describeRules(f.Rules)
	}
	err := identify(bed, &tested)
	if f.OpenVPN != nil && vpnconf.OffersCipherUnasked(tested.Version) {
		f.OpenVPN.Cipher = ""
	}
	return tested, err
}

// Process returns the process that last carried the tunnel, or nil.
func (f *File) Process() *sandbox.Process { return f.process }

// Flows has each of the file's servers. An OpenVPN file may set the port and the protocol elsewhere, so both protocols are given.
func (f *File) Flows() (flows []firewall.Flow) {
	for i, server := range f.servers {
		if !server.IsValid() {
			continue
		}
		port, _ := strconv.ParseUint(f.file.Remotes[i].Port, 10, 16) // Without a port, the address alone still marks the server.
		address := netip.AddrPortFrom(server, uint16(port))
		flows = append(flows, firewall.Flow{Protocol: firewall.UDP, Server: address})
		if f.OpenVPN != nil {
			flows = append(flows, firewall.Flow{Protocol: firewall.TCP, Server: address})
		}
	}
	return flows
}

// Resolvers returns the resolvers that the file names, or its server sent.
func (f *File) Resolvers() []netip.Addr { return f.resolvers }

// Connect looks the servers up once, while the device still uses its network's resolver.
func (f *File) Connect(ctx context.Context, device *testbed.Device) error {
	f.device = device
	f.process = nil
	f.servers = nil
	f.resolvers = f.file.Resolvers
	for _, remote := range f.file.Remotes {
		server := f.locate(ctx, remote.Host)
		if slices.Contains(f.endpoint, server) {
			return fmt.Errorf("the VPN server and the lab's server are both %s, so the tunnel could not be told from a leak", server)
		}
		f.servers = append(f.servers, server)
	}
	i := slices.Index(f.servers, netip.Addr{})
	if i >= 0 && (f.WireGuard != nil || !slices.ContainsFunc(f.servers, netip.Addr.IsValid)) {
		return fmt.Errorf("%w: its server %s cannot be reached from this %s network", ErrNoTunnel, f.file.Remotes[i].Host, device.Network.Kind)
	}
	return f.dial(ctx, true)
}

// locate prefers IPv4, which more real networks carry. It is zero if the device has no way there.
func (f *File) locate(ctx context.Context, host string) netip.Addr {
	var found []netip.Addr
	if addr, err := netip.ParseAddr(host); err == nil {
		found = []netip.Addr{addr, f.device.Network.Translate(addr)}
	}
	for tries := 3; tries > 0 && len(found) == 0; tries-- { // A cold resolver may need more than one try.
		found, _ = prober.LookUp(ctx, f.device.Command, host)
	}
	firstIPv4 := slices.IndexFunc(found, netip.Addr.Is4)
	firstIPv6 := slices.IndexFunc(found, netip.Addr.Is6)
	switch {
	case firstIPv4 >= 0 && f.device.Network.Kind.HasIPv4():
		return found[firstIPv4]
	case firstIPv6 >= 0:
		return found[firstIPv6]
	}
	return netip.Addr{}
}

// Reconnect runs no hook that tidies up, as a crash would not.
func (f *File) Reconnect(ctx context.Context) error {
	f.process.Kill()
	time.Sleep(Downtime)
	return f.dial(ctx, false)
}

// TimeOut has OpenVPN start again, which keeps its tunnel only if the file says persist-tun. WireGuard goes on waiting.
func (f *File) TimeOut() error {
	if f.WireGuard != nil {
		return nil
	}
	return restartOpenVPN(f.process)
}

// Retry does nothing, since both clients try again by themselves.
func (*File) Retry(context.Context) error { return nil }

func (f *File) dial(ctx context.Context, first bool) error {
	err := withRules(ctx, f.Rules, f.device, !first, func() error {
		if f.WireGuard != nil {
			return f.dialWireGuard(ctx, first)
		}
		return f.dialOpenVPN(ctx)
	})
	if err != nil || len(f.resolvers) == 0 {
		return err
	}
	return f.device.ChooseResolvers(func([]netip.Addr) []netip.Addr { return f.resolvers })
}

// dialWireGuard does what wg-quick does, with wireguard-go so that there is a process to kill.
func (f *File) dialWireGuard(ctx context.Context, first bool) (err error) {
	w := f.WireGuard
	tunnel := simnet.WireGuard{Link: f.device.Layout.Tunnel, Mark: cmp.Or(w.Mark, simnet.UsualWireGuard.Mark)}
	if err := f.runHooks(ctx, vpnconf.PreUp, first); err != nil {
		return err
	}
	f.process, err = tunnel.Start(f.device.Host, w.Addresses, fmt.Sprintf("[Interface]\nFwMark = %d\n%s", tunnel.Mark, w.Config(f.servers)))
	if err != nil {
		return err
	}
	table := f.routingTable()
	var aroundServer []netip.Prefix
	var commands []string
	if w.MTU != 0 {
		commands = append(commands, fmt.Sprintf("link set dev %s mtu %d", tunnel.Link, w.MTU))
	}
	for _, allowed := range w.AllowedIPs {
		// A plain route that holds the server would send the tunnel into itself. The apps for which such files are written avoid that.
		if w.Table == "" && (allowed.Bits() == 0 || slices.ContainsFunc(f.servers, allowed.Contains)) {
			aroundServer = append(aroundServer, allowed.Masked())
		} else if w.Table != "off" {
			commands = append(commands, fmt.Sprintf("route replace %s dev %s table %s", allowed.Masked(), tunnel.Link, table))
		}
	}
	if err := errors.Join(f.device.IP(commands...), tunnel.RouteUnmarked(f.device.Host, aroundServer)); err != nil {
		return err
	}
	return f.runHooks(ctx, vpnconf.PostUp, first)
}

// routingTable gives a number to a table whose name is known only on the machine that the file was written for.
func (f *File) routingTable() string {
	table := cmp.Or(f.WireGuard.Table, "main")
	if _, err := strconv.Atoi(table); err == nil || table == "main" || table == "off" {
		return table
	}
	if err := f.device.Run("ip", "rule", "show", "table", table); err != nil {
		return fmt.Sprint(simnet.WireGuardPort)
	}
	return table
}

// runHooks lets one fail after a fault, when what it adds may still be there.
func (f *File) runHooks(ctx context.Context, key string, first bool) error {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	for _, hook := range f.file.Hooks {
		if hook.Key != key || !f.Hooks {
			continue
		}
		// What it prints is dropped. Shells and tools quote the failed command, with any token in it, and this error goes into the bundle.
		err := f.device.Command(ctx, "bash", "-ec", strings.ReplaceAll(hook.Command, "%i", f.device.Layout.Tunnel)).Run()
		if err != nil && first {
			return fmt.Errorf("the file's %s hook failed (%w); its output may hold a secret, so run it by hand to see that", key, err)
		}
	}
	return nil
}

func (f *File) dialOpenVPN(ctx context.Context) error {
	config := f.OpenVPN.Config(f.servers, f.Hooks) + ownOpenVPNSettings(f.device.Layout)
	if f.OpenVPN.Login != "" {
		login, err := f.device.WriteFile("login", f.OpenVPN.Login)
		if err != nil {
			return err
		}
		config += "auth-user-pass " + login + "\n"
	}
	path, err := f.device.WriteFile("openvpn.conf", config)
	if err != nil {
		return err
	}
	f.process, err = startOpenVPN(ctx, f.device, f.Timeout, "--config", path)
	if err != nil {
		return err
	}
	f.resolvers = slices.Concat(f.file.Resolvers, vpnconf.PushedResolvers(f.process.Output()))
	return nil
}
