package simnet

import (
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"dyetrace/internal/lab/sandbox"
)

// VPNAddress is the VPN server's, and how its clients and its resolver appear.
var VPNAddress = pair("198.18.7.7", "2001:db8:7::7")

var tunnelServer, tunnelDevice = pair("10.64.0.1", "fd64::1"), pair("10.64.0.2", "fd64::2")

// wireGuardPort is also the mark on packets that stay out of the tunnel, and the
// table that routes all the others into it.
const wireGuardPort = "51820"

// VPNPrograms names what ConnectVPN needs beyond Programs.
func VPNPrograms() []string { return []string{"wg", "wireguard-go"} }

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
	server, err := sandbox.NewHost("vpn-server")
	if err != nil {
		return err
	}
	n.hosts = append(n.hosts, server)
	serverKey, serverErr := ecdh.X25519().GenerateKey(rand.Reader)
	deviceKey, deviceErr := ecdh.X25519().GenerateKey(rand.Reader)
	if err := errors.Join(serverErr, deviceErr, forward(server), n.Attach(server, VPNAddress)); err != nil {
		return err
	}

	err = errors.Join(
		startWireGuard(server, tunnelServer, serverKey, deviceKey, "ListenPort = "+wireGuardPort, ""),
		startWireGuard(n.Device, tunnelDevice, deviceKey, serverKey, "FwMark = "+wireGuardPort, "Endpoint = "+VPNAddress.V4.String()+":"+wireGuardPort),
		server.Firewall(masquerade("wan")),
		startResolver(server, tunnelServer, resolverOptions{stripAAAA: options.StripAAAA}),
		n.Device.SetResolvConf("nameserver "+tunnelServer.V4.String()+"\n"),
		n.Device.Sysctl("net/ipv4/conf/all/rp_filter", "0"), n.Device.Sysctl("net/ipv4/conf/wifi/rp_filter", "0"),
		n.routeIntoTunnel("-4"),
	)
	if err != nil || options.IPv4Only {
		return err
	}
	return n.routeIntoTunnel("-6")
}

func (n *Network) routeIntoTunnel(family string) error {
	return errors.Join(
		n.Device.Run("ip", family, "route", "add", "default", "dev", "vpn", "table", wireGuardPort),
		n.Device.Run("ip", family, "rule", "add", "not", "fwmark", wireGuardPort, "table", wireGuardPort),
		n.Device.Run("ip", family, "rule", "add", "table", "main", "suppress_prefixlength", "0"),
	)
}

// SplitTunnel sends the device's packets that fit an nftables match around the tunnel.
func (n *Network) SplitTunnel(match string) error {
	// They already have the tunnel's source address, so they are given the uplink's.
	return n.Device.Firewall(fmt.Sprintf(`table inet split {
		chain choose { type route hook output priority mangle; %s meta mark set %s; }
	}
	%s`, match, wireGuardPort, masquerade("wifi")))
}

func startWireGuard(host *sandbox.Host, address Pair, own, peer *ecdh.PrivateKey, ownSetting, peerSetting string) error {
	encode := base64.StdEncoding.EncodeToString
	config := filepath.Join(host.Dir, "wireguard.conf")
	err := os.WriteFile(config, fmt.Appendf(nil, "[Interface]\nPrivateKey = %s\n%s\n[Peer]\nPublicKey = %s\nAllowedIPs = 0.0.0.0/0, ::/0\n%s\n",
		encode(own.Bytes()), ownSetting, encode(peer.PublicKey().Bytes()), peerSetting), 0o600)
	// Each host needs its own folder for the control socket.
	if err := errors.Join(err, host.Run("sh", "-ec", "mkdir -p /run/wireguard; mount -t tmpfs tmpfs /run/wireguard")); err != nil {
		return err
	}
	if _, err := host.Start("UAPI listener started", "env", "LOG_LEVEL=verbose", "wireguard-go", "--foreground", "vpn"); err != nil {
		return err
	}
	return errors.Join(
		host.Run("wg", "setconf", "vpn", config),
		host.IP(fmt.Sprintf("address add %s/24 dev vpn", address.V4), fmt.Sprintf("address add %s/64 dev vpn", address.V6), "link set dev vpn up"),
	)
}
