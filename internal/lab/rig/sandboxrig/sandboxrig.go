// Package sandboxrig tests a VPN on a device that is made of Linux namespaces, and is new for each repetition.
// The internet around it is simulated, unless the setup names a real server.
package sandboxrig

import "dyetrace/internal/lab/rig"

// Capabilities are the widest of any rig, because the lab builds the device and its networks.
func (r *Rig) Capabilities() rig.Capabilities {
	isSealed := r.Setup.Server == nil
	return rig.Capabilities{
		RealNetwork:    !isSealed,
		NeedsSandbox:   true,
		LinuxProber:    true,
		OwnsVPNClient:  isSealed || r.Setup.File() != nil,
		BuildsNetworks: true,
		HostileNetwork: true,
		Guests:         true,
		NAT64:          true,
	}
}
