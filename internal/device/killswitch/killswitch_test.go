package killswitch

import (
	"net/netip"
	"testing"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/device/network"
	"dyetrace/internal/expect"
)

// That the rules hold is tested with real packets, in the audit's live tests.

func write(tunnel, server string, allowLAN bool) (string, error) {
	vpn := network.Tunnel{Link: tunnel}
	if server != "" {
		vpn.AddServer(firewall.TCP, netip.MustParseAddrPort(server))
	}
	links := []network.Link{{Name: "wifi", Role: network.RoleUplink}, {Name: tunnel, Role: network.RoleTunnel}}
	return Write(&network.State{Links: links, Tunnels: []network.Tunnel{vpn}}, vpn, allowLAN)
}

func TestTheLANIsOptional(t *testing.T) {
	closed, err := write("tun0", "[2001:db8::7]:443", false)
	expect.NoError(t, err)
	expect.Contains(t, "by default", closed, "\tip6 daddr 2001:db8::7 tcp dport 443 accept\n", "\t# ip daddr { 10.0.0.0/8")
	open, err := write("tun0", "[2001:db8::7]:443", true)
	expect.NoError(t, err)
	expect.Contains(t, "with the LAN", open, "\tip daddr { 10.0.0.0/8")
}

func TestNoRulesThatWouldDoHarm(t *testing.T) {
	for _, server := range []string{"", "198.18.7.7:0"} {
		_, err := write("tun0", server, false)
		expect.Error(t, err, "would block the VPN itself")
	}
	for _, name := range []string{`a";accept;"`, "w*"} {
		_, err := write(name, "198.18.7.7:1194", false)
		expect.Error(t, err, "cannot name the interface")
	}
}
