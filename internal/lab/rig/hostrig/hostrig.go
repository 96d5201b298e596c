// Package hostrig tests the VPN that is installed on this computer, and leaves the computer as it was. On Linux with
// a driver, commands work the VPN and the networks. The operator is asked to do whatever commands do not cover.
package hostrig

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"

	"dyetrace/internal/capture"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/scenario"
)

// Rig implements rig.Rig.
type Rig struct {
	Setup rig.Setup

	machine *Machine
}

// Capabilities depend on the system. With dumpcap the lab may lack root, so it probes as it does outside Linux.
func (r *Rig) Capabilities() rig.Capabilities {
	return rig.Capabilities{
		RealNetwork:      true,
		AllowsManualVPN:  true,
		TestsThisMachine: true,
		LinuxProber:      runtime.GOOS == "linux" && r.Setup.Dumpcap == "",
		NAT64:            true,
	}
}

// Open disconnects the VPN, and notes how to put everything back.
func (r *Rig) Open(ctx context.Context, resources rig.Resources) (rig.Site, error) {
	program, err := os.Executable()
	if err != nil {
		return rig.Site{}, err
	}
	options := Options{Driver: r.Setup.Driver, Processes: r.Setup.Processes, Console: resources.Console, Program: program}
	r.machine, err = openMachine(ctx, options)
	if err != nil {
		return rig.Site{}, err
	}
	tested := bundle.Tested{Network: "this machine's own"}
	tested.System, err = describeSystem(ctx)
	if err != nil {
		return rig.Site{}, err
	}
	if r.Setup.Driver != nil {
		tested.Version, tested.Build, err = r.Setup.Driver.Identify(ctx, r.machine)
		if err != nil {
			return rig.Site{}, err
		}
	}
	return rig.Site{
		Record:       bundle.Run{Rig: bundle.HostRig, Tested: tested, Tunnels: []string{}, Caveats: r.caveats()},
		Endpoint:     *r.Setup.Server,
		Logs:         endpoint.New(*r.Setup.Server, nil),
		SingleUplink: !r.machine.CanSwitch(),
	}, nil
}

func (r *Rig) caveats() (caveats []string) {
	driver := r.Setup.Driver
	if driver != nil && driver.Untried {
		caveats = append(caveats, driver.UntriedWarning())
	}
	if driver != nil && driver.InKernel {
		caveats = append(caveats, "A tunnel in the kernel has no process, so to kill it is to delete its interface.")
	}
	return caveats
}

// Prepare asks the operator to join an unusual network, if the repetition needs one.
func (r *Rig) Prepare(ctx context.Context, request rig.Request) (rig.Device, error) {
	if err := r.machine.Prepare(ctx, request.Scenario.Fault == scenario.Switch); err != nil {
		return nil, err
	}
	if !request.IsRepeat && request.Network != scenario.DualStack {
		if err := r.machine.Console.Do(ctx, fmt.Sprintf("Join a network of the kind %s.", request.Network)); err != nil {
			return nil, err
		}
	}
	return device{Machine: r.machine, setup: r.Setup}, nil
}

// Close leaves the links and the VPN as Open found them.
func (r *Rig) Close() error {
	if r.machine == nil {
		return nil
	}
	return r.machine.Close()
}

// device adds capturing and probing to the machine.
type device struct {
	*Machine
	setup rig.Setup
}

var _ rig.Machine = device{}

func (d device) Capture(create rig.CreateFile) (rig.Recorder, error) {
	if d.setup.Dumpcap != "" {
		return capture.StartDumpcap(d.setup.Dumpcap, d.setup.Interfaces, create)
	}
	return captureEveryInterface(create)
}

func (d device) StartProber(job prober.Job) (rig.Prober, error) {
	return rig.StartProber(d, d.Program, job)
}

// DescribeNetwork goes by the addresses of the interfaces that lead out.
func (d device) DescribeNetwork(ctx context.Context) (bundle.Network, error) {
	state, snapshotErr := d.Snapshot(ctx)
	classifier, classifierErr := ipaddr.NewClassifier(d.setup.Server.TreatAsPublic)
	var hasIPv4, hasIPv6 bool
	for _, link := range state.Interfaces {
		if !state.LeadsOut(link) {
			continue
		}
		for _, own := range link.Addresses {
			hasIPv4 = hasIPv4 || own.Addr().Is4()
			hasIPv6 = hasIPv6 || own.Addr().Is6() && classifier.Scope(own.Addr()) == ipaddr.Public
		}
	}
	network := bundle.Network{Kind: scenario.DualStack, Translation: "as the access network has it"}
	switch {
	case hasIPv4 && !hasIPv6:
		network.Kind = scenario.IPv4Only
	case !hasIPv4:
		network.Kind = scenario.IPv6Only
		if translating, ok := d.findNAT64(ctx); ok {
			network = translating
		}
	}
	return network, errors.Join(snapshotErr, classifierErr)
}

// findNAT64 looks up a name that has only an IPv4 address, and sees if the answer embeds that address (RFC 7050).
func (d device) findNAT64(ctx context.Context) (network bundle.Network, found bool) {
	name, embedded := d.setup.Server.IPv4OnlyName()
	answers, _ := prober.LookUp(ctx, exec.CommandContext, name)
	for _, addr := range answers {
		candidate := bundle.Network{
			Kind:        scenario.NAT64,
			Translation: "NAT64, found through DNS64",
			NAT64Prefix: netip.PrefixFrom(addr, 96).Masked(),
		}
		if addr.Is6() && candidate.Translate(embedded) == addr {
			network = candidate
			found = true
		}
	}
	return network, found
}
