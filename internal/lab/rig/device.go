package rig

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"strings"

	"dyetrace/internal/capture"
	"dyetrace/internal/device/firewall"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/prober"
	"dyetrace/internal/lab/probe/watchpage"
	"dyetrace/internal/lab/scenario"
	"dyetrace/internal/netsim/process"
)

// Device is the computer or phone under test. Every Device is also a Machine or a RemoteDevice.
type Device interface {
	// Capture starts to record the device's interfaces. It returns nil if the operator records them with other tools.
	Capture(create CreateFile) (Recorder, error)
}

// CreateFile opens the file for one interface's capture.
type CreateFile = func(interfaceName string) (io.WriteCloser, error)

// Recorder is a capture that is under way.
type Recorder interface {
	Stop() ([]capture.Recording, error)
}

// Uplink is one of the two access networks that a device can join.
type Uplink int

// A repetition starts on the first uplink. Only a change of network uses the second.
const (
	FirstUplink Uplink = iota
	SecondUplink
)

func (u Uplink) String() string {
	if u == SecondUplink {
		return "second"
	}
	return "first"
}

// Machine is a device on which the lab can run programs.
type Machine interface {
	Device
	process.Machine

	// StartProber returns once the prober has begun to log.
	StartProber(job prober.Job) (Prober, error)
	// Snapshot reads the machine's interfaces, routes and resolvers, and lists the VPN's processes.
	Snapshot(ctx context.Context) (bundle.Snapshot, error)

	// Join puts the machine on one access network, and takes it off the other.
	Join(ctx context.Context, uplink Uplink) error
	// Leave takes the machine offline.
	Leave(ctx context.Context) error
	// UplinkName names the interface by which the machine has joined its network.
	UplinkName() string
	// DescribeNetwork says what kind of network the machine has joined.
	DescribeNetwork(ctx context.Context) (bundle.Network, error)
	// Suspend puts the machine to sleep, and returns after it wakes. A machine that cannot sleep returns at once,
	// with a sentence for the bundle that says how the sleep is simulated.
	Suspend(ctx context.Context) (simulation string, err error)

	// Connect returns when the VPN says that it protects the machine.
	Connect(ctx context.Context) error
	// Reconnect returns when the VPN has done whatever it does after a fault.
	Reconnect(ctx context.Context) error
	// Kill ends the VPN's processes.
	Kill(ctx context.Context) error
	// Hold stops the VPN's processes with a signal, or lets them continue.
	Hold(ctx context.Context, stopped bool) error
	// Release ends the repetition. It disconnects the VPN, or removes the whole machine.
	Release(ctx context.Context) error
}

// HostileNetwork is implemented by a Machine whose rig has the capability of that name.
type HostileNetwork interface {
	// Reroute gives the machine a new IPv6 prefix and default route.
	Reroute() error
	// PushRoutes offers routes by DHCP. They replace the routes of the last call.
	PushRoutes(ctx context.Context, destinations ...netip.Prefix) error
	// SilenceServer keeps the VPN's server from answering. A client of the lab's own then acts as if it had waited for long.
	SilenceServer(ctx context.Context) error
	// RestoreServer lets it answer again, and returns when the VPN has done whatever it does then.
	RestoreServer(ctx context.Context) error
}

// GuestHost is implemented by a Machine whose rig has the capability Guests. It has a guest in scenarios that judge forwarded probes.
type GuestHost interface {
	// GuestLink names the interface that leads to the guest.
	GuestLink() string
	// GuestAddresses are those from which the guest sends.
	GuestAddresses() []netip.Addr
	// StartGuestProber is like StartProber, and runs in the guest.
	StartGuestProber(job prober.Job) (Prober, error)
}

// KnownVPN is implemented by a Machine that can ask its VPN client about the tunnel.
type KnownVPN interface {
	// TunnelFlows returns the traffic that carries the tunnel, or nothing if that is not known.
	TunnelFlows() []firewall.Flow
	// TunnelResolvers returns the resolvers that the client learned on connecting, if any.
	TunnelResolvers() []netip.Addr
}

// Prober is a running process that sends probes.
type Prober interface {
	// Output returns its log so far. The last line may be half written.
	Output() string
	// Hold stops it with a signal, or lets it continue.
	Hold(stopped bool)
	// Stop ends it, and returns its exit code.
	Stop() int
}

// StartProber runs the prober on a machine. The program is the path of dyetrace.
func StartProber(machine process.Machine, program string, job prober.Job) (Prober, error) {
	argument, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	header := strings.Join(bundle.ProbeHeader(), ",")
	started, err := process.Start(machine, header, program, "lab", "probe", string(argument))
	if err != nil {
		return nil, err
	}
	return started, nil
}

// RemoteDevice is a device on which the lab cannot run programs. A web page sends its probes, and the operator works it.
type RemoteDevice interface {
	Device

	// Page returns the same page throughout a run.
	Page() Page
	// FixedToken is empty, unless the page cannot take orders and so sends all its probes under this token.
	FixedToken() string
	// Offer makes the first uplink a network of the given kind. It returns what the operator must do to join it, if anything.
	Offer(kind scenario.Network) (network bundle.Network, instruction string, err error)
	// Move prepares a change to an uplink, and returns what the operator must do to complete it.
	Move(uplink Uplink) (instruction string)
}

// Page is the probe page that is open on a RemoteDevice. The methods are those of watchpage.Page.
type Page interface {
	URL() string
	Visitor() watchpage.Visitor
	Probe(token string, first int)
	Say(text string)
	Settled() bool
	Record(token string) ([]bundle.Probe, []bundle.Gathering)
	Close()
}
