package simnet

import (
	"errors"
	"fmt"
)

// VPNOptions vary the tunnel.
type VPNOptions struct {
	// IPv4Only leaves IPv6 on the home network, as some VPN clients do.
	IPv4Only bool
	// StripAAAA makes the VPN's resolver hide IPv6 addresses.
	StripAAAA bool
}

// ConnectVPN adds a WireGuard server with a resolver of its own, and moves the
// device's traffic and DNS into a tunnel to it. There is no kill switch.
//
//	device ══ vpn ══ (router, internet) ══ VPN server, NAT ── internet
func (n *Network) ConnectVPN(options VPNOptions) error {
	server, err := n.AddVPNServer(options.StripAAAA)
	keys, keysErr := NewWireGuardKeys()
	if err := errors.Join(err, keysErr); err != nil {
		return err
	}
	addresses := TunnelDevice.All()
	if options.IPv4Only {
		addresses = addresses[:1]
	}
	if err := UsualWireGuard.Serve(server, keys); err != nil {
		return err
	}
	_, err = UsualWireGuard.Dial(n.Device, keys, VPNAddress.V4, addresses)
	return errors.Join(err, n.Device.SetResolvConf("nameserver "+TunnelServer.V4.String()+"\n"))
}

// SplitTunnel sends the device's packets that fit an nftables match around the tunnel.
func (n *Network) SplitTunnel(match string) error {
	// They already have the tunnel's source address, so they are given the uplink's.
	return n.Device.Firewall(fmt.Sprintf(`table inet split {
		chain choose { type route hook output priority mangle; %s meta mark set %d; }
	}
	%s`, match, WireGuardPort, Masquerade("wifi")))
}
