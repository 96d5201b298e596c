// Package vpn is the VPN side of a lab run: real WireGuard and OpenVPN, set up well
// or with a known fault, or as a provider's file or a driver says. Nothing here says what verdict a fault should get.
package vpn

import (
	"errors"
	"slices"
)

// ErrNoTunnel means that a client gave up on connecting.
var ErrNoTunnel = errors.New("the VPN client did not connect")

// The programs that carry a tunnel.
const (
	WireGuard = "wireguard-go"
	OpenVPN   = "openvpn"
)

// Reference describes a client.
type Reference struct {
	Name string `json:"name"`
	App  string `json:"app"`
	Mode string `json:"mode"`

	killSwitch bool
	gap        bool // the kill switch lifts briefly while the tunnel is down
	givesUp    bool // it ends its tunnel and its kill switch if the server stays silent
	ipv4Only   bool
	lanDNS     bool
	wrongKey   bool
}

// References returns every client.
func References() []Reference {
	const (
		strict = "a lasting firewall that drops by default"
		open   = "no kill switch"
	)
	return []Reference{
		{Name: "wg-strict", App: WireGuard, Mode: strict, killSwitch: true},
		{Name: "ovpn-strict", App: OpenVPN, Mode: strict, killSwitch: true},
		{Name: "wg-open", App: WireGuard, Mode: open},
		{Name: "ovpn-open", App: OpenVPN, Mode: open},
		{Name: "wg-gap", App: WireGuard, Mode: "a firewall that lifts for 40 ms while the tunnel is down", killSwitch: true, gap: true},
		{Name: "wg-gives-up", App: WireGuard, Mode: "a firewall that goes when the server stops answering", killSwitch: true, givesUp: true},
		{Name: "wg-v4only", App: WireGuard, Mode: "an IPv4-only tunnel, and " + open, ipv4Only: true},
		{Name: "wg-v4only-strict", App: WireGuard, Mode: "an IPv4-only tunnel, and " + strict, ipv4Only: true, killSwitch: true},
		{Name: "wg-lan-dns", App: WireGuard, Mode: "a firewall that allows the LAN, whose resolver stays", killSwitch: true, lanDNS: true},
		{Name: "wg-dead", App: WireGuard, Mode: "a firewall, and a tunnel that never connects", killSwitch: true, wrongKey: true},
	}
}

// Find returns the client with a name.
func Find(name string) (Reference, bool) {
	all := References()
	i := slices.IndexFunc(all, func(r Reference) bool { return r.Name == name })
	if i >= 0 {
		return all[i], true
	}
	return Reference{}, false
}
