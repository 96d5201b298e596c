package vpn

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/resolvers"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/snapshot"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/netsim/sandbox"
)

// Driven is any client, started on the sandbox's device by a driver's commands.
type Driven struct {
	*driver.Driver
	// Rules are the user's own, which are loaded around the driver's commands.
	Rules ownrules.Set

	device *testbed.Device
}

// Serve has no server to start.
func (d *Driven) Serve(bed *testbed.Testbed) (tested bundle.Tested, err error) {
	if d.NeedsHost() {
		return tested, fmt.Errorf("the driver for %s works this machine's own VPN, so it takes --rig host", d.App)
	}
	tested.Version, tested.Build, err = d.Identify(context.Background(), bed.Internet)
	return tested, err
}

// Connect keeps the resolvers that the client sets, as resolvconf would across a change of network.
func (d *Driven) Connect(ctx context.Context, device *testbed.Device) error {
	d.device = device
	if err := d.runWithRules(ctx, "connect", d.Commands.Connect, false); err != nil {
		return err
	}
	resolvConf, err := device.ResolvConf()
	chosen := resolvers.NameServers(resolvConf)
	if err == nil && !slices.Equal(chosen, device.LANResolvers) {
		return device.ChooseResolvers(func([]netip.Addr) []netip.Addr { return chosen })
	}
	return err
}

// Reconnect does nothing for a client that comes back by itself.
func (d *Driven) Reconnect(ctx context.Context) error {
	return d.runWithRules(ctx, "reconnect", d.Commands.Reconnect, true)
}

func (d *Driven) runWithRules(ctx context.Context, name, command string, isRestart bool) error {
	return withRules(ctx, d.Rules, d.device, isRestart, func() error {
		_, err := d.Run(ctx, d.device, name, command)
		return err
	})
}

// Process is nil, since the lab did not start the client's. See RunningProcesses.
func (*Driven) Process() *sandbox.Process { return nil }

// Flows is empty, since the client chooses its server.
func (*Driven) Flows() []firewall.Flow { return nil }

// RunningProcesses returns the client's processes on a device.
func (d *Driven) RunningProcesses(device *testbed.Device) []bundle.Process {
	return snapshot.Processes(device.Residents(), d.Processes)
}
