package sandboxrig

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/prereq"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/lab/snapshot"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn"
	"dyetrace/internal/netsim/simnet"
)

// Rig implements rig.Rig.
type Rig struct {
	Setup rig.Setup
	// VPN is the client to test. If it is nil, Open makes the one that the setup names.
	VPN vpn.Client

	testbed *testbed.Testbed
	// tunnels names the VPN's interfaces, if they are known before it connects.
	tunnels []string
}

// Diagnose checks the programs of every VPN client, unless the setup names one.
func (r *Rig) Diagnose(scenarios []scenario.Scenario) []prereq.Check {
	isSealed := r.Setup.Server == nil
	checks := slices.Concat(
		prereq.SandboxPrograms(),
		[]prereq.Check{prereq.Program("getent", "libc-bin")},
		prereq.RouterPrograms(!isSealed),
		r.checkVPNPrograms(),
		checkRulePrograms(r.Setup.Firewall),
		prereq.NAT64Program(scenarios),
	)
	usesSecureDNS := func(s scenario.Scenario) bool { return s.Browsers == scenario.SecureDNSProfile }
	if isSealed && slices.ContainsFunc(scenarios, usesSecureDNS) {
		checks = append(checks, prereq.Program("certutil", "libnss3-tools"))
	}
	checks = append(checks, prereq.Browsers(r.Setup.Browsers, scenarios)...)
	return append(checks, prereq.Namespaces(checks)...)
}

func (r *Rig) checkVPNPrograms() []prereq.Check {
	setup := r.Setup
	if setup.Driver != nil {
		return nil
	}
	var checks []prereq.Check
	reference, _ := vpn.Find(setup.Client)
	if setup.OpenVPN == nil && reference.App != vpn.OpenVPN {
		checks = append(checks, prereq.Program(vpn.WireGuard, "wireguard-go"), prereq.Program("wg", "wireguard-tools"))
	}
	if setup.WireGuard != nil && setup.RunHooks {
		checks = append(checks, prereq.Program("bash", "bash"))
	}
	if setup.WireGuard == nil && reference.App != vpn.WireGuard {
		checks = append(checks, prereq.Program(vpn.OpenVPN, "openvpn"))
	}
	return checks
}

// Open builds the testbed, and starts the VPN's server if that is the lab's own.
func (r *Rig) Open(_ context.Context, resources rig.Resources) (rig.Site, error) {
	var err error
	r.testbed, err = r.Setup.Layout.Build(resources.Program, r.Setup.Server)
	if err != nil {
		return rig.Site{}, err
	}
	if r.VPN == nil {
		r.VPN = newClient(r.Setup)
	}
	tested, err := r.VPN.Serve(r.testbed)
	if err != nil {
		return rig.Site{}, fmt.Errorf("prepare the VPN: %w", err)
	}
	tested.System = snapshot.DescribeLinux()
	layout := r.testbed.Layout
	site := rig.Site{
		Record:   bundle.Run{Rig: bundle.SandboxRig, Tested: tested, Tunnels: []string{layout.Tunnel}},
		Endpoint: r.testbed.Endpoint.Server,
		Logs:     r.testbed.Endpoint,
		Subnets:  testbed.IPv6Prefixes(),
	}
	if r.Setup.Server == nil {
		site.Record.Tested.Network = "a simulated internet, sealed in namespaces"
		site.Record.ProtectedResolvers = slices.Concat(simnet.TunnelServer.All(), layout.VPNServer.All())
		site.VPNServer = layout.VPNServer.All()
		for _, address := range site.VPNServer {
			if !slices.Contains(simnet.VPNAddress.All(), address) {
				site.Record.TreatAsPublic = append(site.Record.TreatAsPublic, netip.PrefixFrom(address, address.BitLen()))
			}
		}
		site.SecureDNS = simnet.PublicResolverAddress.V4
	} else {
		r.describeUplinkedRun(&site.Record)
	}
	site.Record.Caveats = append(site.Record.Caveats, r.Setup.Assumptions...)
	r.tunnels = site.Record.Tunnels
	return site, nil
}

func newClient(setup rig.Setup) vpn.Client {
	switch {
	case setup.Driver != nil:
		return &vpn.Driven{Driver: setup.Driver, Rules: setup.Firewall}
	case setup.File() != nil:
		return vpn.NewFile(vpn.FileOptions{
			WireGuard: setup.WireGuard,
			OpenVPN:   setup.OpenVPN,
			Hooks:     setup.RunHooks,
			Rules:     setup.Firewall,
			Timeout:   setup.Wait,
		})
	}
	reference, _ := vpn.Find(setup.Client)
	return vpn.New(reference, setup.Firewall)
}

func (r *Rig) describeUplinkedRun(record *bundle.Run) {
	record.Tested.Network = "simulated Wi-Fi and cellular links, behind this machine's connection"
	record.TreatAsPublic = testbed.IPv6Prefixes()
	file := r.Setup.File()
	if file == nil {
		record.Tunnels = []string{}
		record.Caveats = []string{"The client ran in a bare network namespace, with no network manager or desktop to tell it of changes."}
		return
	}
	const notTheApp = "This is a result of the configuration file %s under the lab's own client, and not of the provider's app."
	record.Caveats = []string{fmt.Sprintf(notTheApp, file.Name)}
	if len(file.Ignored) > 0 {
		record.Caveats = append(record.Caveats, "Settings for other systems were left out: "+strings.Join(file.Ignored, ", ")+".")
	}
	record.FileWithoutHooks = len(file.Hooks) == 0
	if !r.Setup.RunHooks {
		record.SkippedHooks = file.HookKeys()
	}
}

// Prepare builds a new device and its two access networks.
func (r *Rig) Prepare(_ context.Context, request rig.Request) (rig.Device, error) {
	device, err := r.testbed.NewDevice(request.Network)
	if err != nil {
		return nil, err
	}
	if request.Scenario.Subject == scenario.ForwardedProbes {
		if err := device.AddGuest(); err != nil {
			return nil, errors.Join(err, device.Close())
		}
	}
	return &machine{Device: device, client: r.VPN, program: r.testbed.Program, tunnels: r.tunnels}, nil
}

// Close removes the testbed.
func (r *Rig) Close() error {
	if r.testbed != nil {
		r.testbed.Close()
	}
	return nil
}
