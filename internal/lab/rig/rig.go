// Package rig says what the runner needs from the place where a VPN is tested. Each kind of rig has a package in this
// folder. Other code asks a rig what it can do, and never which one it is.
//
// A new rig implements Rig, and gets a name in package bundle and a case in run.NewRig.
package rig

import (
	"context"
	"net/netip"
	"os"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/rig/prereq"
	"dyetrace/internal/lab/scenario"
)

// Rig provides a device to test, with its networks and its VPN.
type Rig interface {
	// Capabilities may be called at any time, and changes nothing.
	Capabilities() Capabilities
	// Diagnose checks that this machine has what the rig needs for the scenarios. It changes nothing.
	Diagnose(scenarios []scenario.Scenario) []prereq.Check
	// Open builds all that lasts for a whole run.
	Open(ctx context.Context, resources Resources) (Site, error)
	// Prepare returns the device for one repetition. It is a Machine or a RemoteDevice.
	Prepare(ctx context.Context, request Request) (Device, error)
	// Close undoes what Open did. It is called even if Open failed.
	Close() error
}

// Capabilities say what a rig can do, as it is set up.
type Capabilities struct {
	// RealNetwork means that probes cross networks which the lab did not build.
	RealNetwork bool
	// NeedsSandbox means that the rig can be opened only inside the lab's own namespaces.
	NeedsSandbox bool
	// NeedsServer means that the rig can show nothing, not even a leak, without a dyetrace server.
	NeedsServer bool
	// NeedsPorts means that the device connects to spare interfaces of this machine.
	NeedsPorts bool
	// AllowsManualVPN means that the operator can reach the device, and so can work its VPN by hand.
	AllowsManualVPN bool
	// TestsThisMachine means that the device is the computer that the lab runs on.
	TestsThisMachine bool
	// ProbesByPage means that the lab cannot run programs on the device, so a web page sends the probes.
	ProbesByPage bool
	// LinuxProber means that the prober can bind sockets to an uplink and send raw packets.
	LinuxProber bool
	// OwnsVPNClient means that the lab runs the VPN client itself, and so knows the name of the tunnel's interface.
	OwnsVPNClient bool
	// BuildsNetworks means that the rig makes each kind of access network. Otherwise the operator has to find one.
	BuildsNetworks bool
	// HostileNetwork means that the access network can push routes to the device, claim public addresses, and silence the VPN's server.
	HostileNetwork bool
	// Guests means that the rig can put a container behind the device.
	Guests bool
	// NAT64 means that the device can be put on a network that translates IPv6 to IPv4.
	NAT64 bool
}

// Resources are what a rig is given when it opens.
type Resources struct {
	// Scenarios are those that the run will act out, in order.
	Scenarios []scenario.Scenario
	// Console is nil if nobody will be asked anything.
	Console *operator.Console
	// Program is the path of dyetrace inside a sandbox.
	Program string
	// Sockets holds the result of testbed.OpenPort for each of a gateway's ports.
	Sockets []*os.File
}

// Site describes a rig that is open.
type Site struct {
	// Record holds the rig's part of the bundle's run.json. The runner adds the rest.
	Record bundle.Run
	// Endpoint is the server that the probes aim at, and Logs gives access to its logs.
	Endpoint endpoint.Server
	Logs     Logs
	// VPNServer holds the addresses of the VPN's server, IPv4 first, if the rig runs that server.
	VPNServer []netip.Addr
	// SecureDNS is the DNS-over-HTTPS server for browsers, if the rig runs one.
	SecureDNS netip.Addr
	// Subnets are known to belong to the device's access networks, even while it has no address in them.
	Subnets []netip.Prefix
	// SingleUplink means that the device could change networks only with the operator's help.
	SingleUplink bool
}

// Logs are the endpoint's records of the probes that reached it.
type Logs interface {
	OpenLog(ctx context.Context) (evidence.LabTicket, error)
	TakeLog(ctx context.Context, id string) (evidence.LabLog, error)
}

// Request says what the next repetition needs.
type Request struct {
	Scenario scenario.Scenario
	Network  scenario.Network
	// IsRepeat is true if the last repetition had the same scenario, network and browser.
	IsRepeat bool
}
