package vpn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"syscall"
	"time"

	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn/vpnconf"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

// listenOn returns the port that the VPN's server has to bind, so that its clients can reach it on the one given.
// Its own resolver holds that of DNS, on which some providers serve their tunnels too.
func listenOn(bed *testbed.Testbed, port uint16) (uint16, error) {
	const dnsPort, sparePort = 53, 10053
	if port != dnsPort {
		return port, nil
	}
	return sparePort, bed.VPN.Firewall(fmt.Sprintf(`table inet redirection {
		chain arriving { type nat hook prerouting priority dstnat; iifname "wan" meta l4proto { tcp, udp } th dport %d redirect to :%d; }
	}`, dnsPort, sparePort))
}

type wireGuard struct {
	ipv4Only, wrongKey bool
	keys               simnet.WireGuardKeys
}

func (*wireGuard) port(layout testbed.Layout) uint16 {
	return cmp.Or(layout.Port, simnet.WireGuardPort)
}

func (w *wireGuard) tunnel(layout testbed.Layout) simnet.WireGuard {
	return simnet.WireGuard{Link: layout.Tunnel, Port: w.port(layout), Mark: layout.Mark}
}

// WireGuard keeps its interface and its routes however long its server is silent.
func (*wireGuard) timeOut(*sandbox.Process) error { return nil }

func (w *wireGuard) serve(bed *testbed.Testbed) (err error) {
	w.keys, err = simnet.NewWireGuardKeys()
	if err != nil {
		return err
	}
	server := w.tunnel(bed.Layout)
	server.Port, err = listenOn(bed, server.Port)
	if err != nil {
		return err
	}
	err = server.Serve(bed.VPN, w.keys)
	if err == nil && w.wrongKey {
		w.keys, err = simnet.NewWireGuardKeys()
	}
	return err
}

// WireGuard has no connection to wait for.
func (w *wireGuard) dial(_ context.Context, device *testbed.Device, server netip.Addr) (*sandbox.Process, error) {
	addresses := simnet.TunnelDevice.All()
	if w.ipv4Only || !device.HasIPv6(testbed.NewLinks) {
		addresses = addresses[:1]
	}
	return w.tunnel(device.Layout).Dial(device.Host, w.keys, server, addresses)
}

const (
	openVPNReady = "Initialization Sequence Completed"
	// openVPNTimeout allows for two lost handshakes.
	openVPNTimeout = 8 * time.Second
)

// ownOpenVPNSettings keep the tunnel out of the kernel, where there would be less of a process to kill.
func ownOpenVPNSettings(layout testbed.Layout) string {
	return "dev " + layout.Tunnel + "\ndev-type tun\nverb 3\nignore-unknown-option disable-dco\ndisable-dco\n"
}

// restartOpenVPN sends the signal that OpenVPN gives itself when its server has been silent for the time of ping-restart.
func restartOpenVPN(process *sandbox.Process) error {
	if !process.Running() {
		return nil
	}
	return syscall.Kill(process.ID(), syscall.SIGUSR1)
}

type openVPN struct{ authority *certs.Authority }

func (*openVPN) port(layout testbed.Layout) uint16 { return cmp.Or(layout.Port, testbed.OpenVPNPort) }

func (*openVPN) timeOut(process *sandbox.Process) error { return restartOpenVPN(process) }

// configure writes a host's certificate and settings, and returns the arguments that load them.
func (o *openVPN) configure(host *sandbox.Host, layout testbed.Layout, settings ...string) ([]string, error) {
	files, issueErr := o.authority.Issue(host.Dir, host.Name)
	path, err := host.WriteFile("openvpn.conf", strings.Join(append(settings,
		"ca "+files.Authority, "cert "+files.Certificate, "key "+files.Key, ownOpenVPNSettings(layout),
	), "\n"))
	return []string{"--config", path}, errors.Join(issueErr, err)
}

func (o *openVPN) serve(bed *testbed.Testbed) error {
	o.authority = bed.Authority
	protocol := "udp6"
	if bed.Layout.OverTCP {
		protocol = "tcp6-server"
	}
	port, err := listenOn(bed, o.port(bed.Layout))
	if err != nil {
		return err
	}
	args, err := o.configure(bed.VPN, bed.Layout,
		"proto "+protocol, fmt.Sprint("port ", port), "dh none", "topology subnet", "keepalive 10 60",
		fmt.Sprintf("server %s 255.255.255.0", simnet.TunnelServer.V4.Prev()), fmt.Sprintf("server-ipv6 %s/64", simnet.TunnelServer.V6.Prev()),
		`push "redirect-gateway def1 ipv6"`,
	)
	if err == nil {
		_, err = bed.VPN.Start(openVPNReady, OpenVPN, args...)
	}
	return err
}

func (o *openVPN) dial(ctx context.Context, device *testbed.Device, server netip.Addr) (*sandbox.Process, error) {
	protocol := "udp"
	if device.Layout.OverTCP {
		protocol = "tcp"
	}
	remote := fmt.Sprintf("remote %s %d %s", server, o.port(device.Layout), protocol)
	settings := []string{"client", "nobind", "remote-cert-tls server", remote}
	if !device.HasIPv6(testbed.NewLinks) {
		settings = append(settings, "pull-filter ignore ifconfig-ipv6", "pull-filter ignore redirect-gateway", "redirect-gateway def1")
	}
	args, err := o.configure(device.Host, device.Layout, settings...)
	if err != nil {
		return nil, err
	}
	return startOpenVPN(ctx, device, openVPNTimeout, args...)
}

func startOpenVPN(ctx context.Context, device *testbed.Device, timeout time.Duration, args ...string) (*sandbox.Process, error) {
	process, err := device.Launch(OpenVPN, args...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if process.Await(ctx, openVPNReady) {
		return process, nil
	}
	refusal := vpnconf.Refusal(process.Output())
	switch {
	case process.Running() && refusal != "": // Some files make it try again and again.
		return process, fmt.Errorf("%w: %s", ErrNoTunnel, refusal)
	case process.Running():
		return process, ErrNoTunnel
	case refusal != "":
		return process, errors.New(refusal)
	}
	// The rest of its log may hold a session's token.
	return process, fmt.Errorf("openvpn ended: %s", strings.Join(openVPNError.FindAllString(process.Output(), 3), "; "))
}

var openVPNError = regexp.MustCompile(`(?m)(Options error|ERROR|Cannot|WARNING: Failed|Exiting).*$`)
