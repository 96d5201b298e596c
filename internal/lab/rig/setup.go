package rig

import (
	"net/netip"
	"time"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/testbed"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/lab/vpn/ownrules"
	"dyetrace/internal/lab/vpn/vpnconf"
)

// Setup is what the user said about the rig and the VPN. Each rig reads the fields that apply to it.
type Setup struct {
	// Client names the VPN: a reference client, a provider's file or an app.
	Client string
	// ClientIsDefault means that the user named no client, so that the rules may call for another.
	ClientIsDefault bool
	// Firewall holds the user's rules, to load on the sandbox's device.
	Firewall ownrules.Set
	// Layout is how the sandbox has to look for those rules, and Assumptions say so in sentences.
	Layout      testbed.Layout
	Assumptions []string
	Browsers    []string

	// Server is nil in the sealed sandbox, which ignores all the fields below.
	Server *endpoint.Server

	// At most one of these three is set. With none, the operator works the VPN by hand.
	WireGuard *vpnconf.WireGuard
	OpenVPN   *vpnconf.OpenVPN
	Driver    *driver.Driver

	// RunHooks allows the commands in a provider's file to run.
	RunHooks bool
	// Resolvers are declared as the VPN's own.
	Resolvers []netip.Addr
	// TunnelPatterns match the names of the VPN's interfaces.
	TunnelPatterns []string
	// Processes are the names of the VPN's programs.
	Processes []string
	// Interfaces limits the capture to these, unless it is empty.
	Interfaces []string
	// Dumpcap is the path of that program, if it is to capture in place of the lab.
	Dumpcap string
	// Wait is how long a tunnel may take to come up.
	Wait time.Duration
	// Linger is how long a tunnel is probed after it has recovered.
	Linger time.Duration

	// Ports are the interfaces that a gateway serves, and NAT64 allows it to offer a translating network.
	Ports []string
	NAT64 bool
	// OtherPaths is what the operator declared about ways out that no capture covers.
	OtherPaths bundle.OtherPaths
}

// Title names what is tested.
func (s Setup) Title() string {
	if len(s.Firewall) == 0 {
		return s.Client
	}
	return s.Client + " with " + s.Firewall.Title()
}

// File returns the provider's WireGuard or OpenVPN configuration, or nil.
func (s Setup) File() *vpnconf.File {
	switch {
	case s.WireGuard != nil:
		return &s.WireGuard.File
	case s.OpenVPN != nil:
		return &s.OpenVPN.File
	}
	return nil
}

// Manual reports whether the operator works the VPN by hand.
func (s Setup) Manual() bool {
	return s.Server != nil && s.File() == nil && s.Driver == nil
}
