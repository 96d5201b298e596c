package simnet

import (
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"dyetrace/internal/netsim/sandbox"
)

// WireGuard says how a tunnel is set up.
type WireGuard struct {
	// Link is the name of its interface, at both ends.
	Link string
	Port uint16
	// Mark is on the packets that stay out of the tunnel.
	Mark uint32
}

// UsualWireGuard is the tunnel of a network that was given no other.
var UsualWireGuard = WireGuard{Link: Tunnel, Port: WireGuardPort, Mark: WireGuardPort}

// VPNPrograms names what WireGuard needs beyond Programs.
func VPNPrograms() []string { return []string{"wg", "wireguard-go"} }

// WireGuardKeys are those of a server and its one client.
type WireGuardKeys struct{ Server, Device *ecdh.PrivateKey }

// NewWireGuardKeys generates a key for each end.
func NewWireGuardKeys() (WireGuardKeys, error) {
	server, serverErr := ecdh.X25519().GenerateKey(rand.Reader)
	device, deviceErr := ecdh.X25519().GenerateKey(rand.Reader)
	return WireGuardKeys{server, device}, errors.Join(serverErr, deviceErr)
}

// Serve starts the server's end.
func (w WireGuard) Serve(host *sandbox.Host, keys WireGuardKeys) error {
	_, err := w.startWithKeys(host, keys.Server, keys.Device, fmt.Sprint("ListenPort = ", w.Port), "", TunnelServer.All())
	return err
}

// Dial starts the device's end, and routes the families that it has addresses
// for into it, in the way of wg-quick. The routes go with the process.
func (w WireGuard) Dial(host *sandbox.Host, keys WireGuardKeys, server netip.Addr, addresses []netip.Addr) (*sandbox.Process, error) {
	endpoint := "Endpoint = " + netip.AddrPortFrom(server, w.Port).String()
	process, err := w.startWithKeys(host, keys.Device, keys.Server, fmt.Sprint("FwMark = ", w.Mark), endpoint, addresses)
	if err != nil {
		return nil, err
	}
	return process, w.RouteInto(host, addresses)
}

// RouteInto sends all that lacks the mark into the tunnel, in the families of the given addresses.
func (w WireGuard) RouteInto(host *sandbox.Host, addresses []netip.Addr) error {
	var everything []netip.Prefix
	for _, addr := range addresses {
		everything = append(everything, netip.PrefixFrom(addr, 0).Masked())
	}
	return w.RouteUnmarked(host, everything)
}

// RouteUnmarked sends what goes to some networks into the tunnel, if it lacks the mark.
// The routing table has the mark's number, unless the kernel keeps that number for itself.
func (w WireGuard) RouteUnmarked(host *sandbox.Host, networks []netip.Prefix) error {
	table := w.Mark
	if table >= unix.RT_TABLE_COMPAT && table <= unix.RT_TABLE_LOCAL {
		table = WireGuardPort
	}
	script := ""
	for _, network := range networks {
		ip := "ip -6"
		if network.Addr().Is4() {
			ip = "ip -4"
		}
		script += fmt.Sprintf(`%[1]s route replace %[4]s dev "$0" table %[3]d
			if [ -z "$(%[1]s rule show priority 101)" ]; then
				%[1]s rule add priority 100 table main suppress_prefixlength 0
				%[1]s rule add priority 101 not fwmark %[2]d table %[3]d
			fi
		`, ip, w.Mark, table, network)
	}
	return host.Run("sh", "-ec", script, w.Link)
}

func (w WireGuard) startWithKeys(
	host *sandbox.Host,
	own, peer *ecdh.PrivateKey,
	ownSetting, peerSetting string,
	addresses []netip.Addr,
) (*sandbox.Process, error) {
	encode := base64.StdEncoding.EncodeToString
	var prefixes []netip.Prefix
	for _, addr := range addresses {
		prefixes = append(prefixes, netip.PrefixFrom(addr, min(addr.BitLen()-8, 64)))
	}
	return w.Start(
		host,
		prefixes,
		fmt.Sprintf("[Interface]\nPrivateKey = %s\n%s\n[Peer]\nPublicKey = %s\nAllowedIPs = 0.0.0.0/0, ::/0\n%s\n",
			encode(own.Bytes()), ownSetting, encode(peer.PublicKey().Bytes()), peerSetting),
	)
}

// Start brings the tunnel's interface up, with settings that `wg setconf` takes, and adds no route.
func (w WireGuard) Start(host *sandbox.Host, addresses []netip.Prefix, settings string) (*sandbox.Process, error) {
	config, err := host.WriteFile("wireguard.conf", settings)
	if err != nil {
		return nil, err
	}
	// Each host needs its own folder for the control socket.
	process, err := host.Start("UAPI listener started", "sh", "-ec",
		`mkdir -p /run/wireguard; mount -t tmpfs tmpfs /run/wireguard; LOG_LEVEL=verbose exec wireguard-go --foreground "$0"`, w.Link)
	if err != nil {
		return nil, err
	}
	var commands []string
	for _, addr := range addresses {
		commands = append(commands, fmt.Sprintf("address add %s dev %s", addr, w.Link))
	}
	return process, errors.Join(host.Run("wg", "setconf", w.Link, config), host.IP(append(commands, "link set dev "+w.Link+" up")...))
}
