package ownrules

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"dyetrace/internal/device/firewall"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/testbed"
)

// fitTo takes rules of iptables with semicolons between them. They are for OUTPUT unless they begin with FORWARD.
// What they do not accept is dropped.
func fitTo(rules string, given testbed.Layout) (Fitting, error) {
	text := "*filter\n:FORWARD DROP [0:0]\n:OUTPUT DROP [0:0]\n"
	for rule := range strings.SplitSeq(rules, ";") {
		if !strings.Contains(rule, "-j ") {
			rule += " -j ACCEPT"
		}
		forwarded, isForwarded := strings.CutPrefix(strings.TrimSpace(rule), "FORWARD ")
		if isForwarded {
			text += "-A FORWARD " + forwarded + "\n"
		} else {
			text += "-A OUTPUT " + strings.TrimSpace(rule) + "\n"
		}
	}
	listing := firewall.Listing{Nftables: `{"nftables": []}`, Iptables: []firewall.Saved{{Legacy: true, Text: text + "COMMIT\n"}}}
	return Fit(listing, Wish{Layout: given, IsSealed: true})
}

func TestTheSandboxFitsItselfToRules(t *testing.T) {
	const (
		server = "-d 192.0.2.50/32 -p udp --dport 51820"
		mark   = "-m mark --mark 0xca6c"
		usual  = "The VPN's server is 198.18.7.7."
	)
	for _, c := range []struct{ rules, says string }{
		{"-o wg0; " + server, "The tunnel is wg0."},
		{"-o tun+; " + server, "The tunnel is tun0."},
		{"-o se-got-001; " + server, "The tunnel is se-got-001."},
		{"-o tailscale0; -o wg0; " + server, "also name tailscale0, which the device does not use"},
		{"-o wg0; -o uplink " + server, "starts on the uplink uplink,"},
		{"-o wg0; -o enp+ " + server + "; -o wlp2s0 " + server, "uplink enp0, in the network 192.168.1.0/24, and changes to wlp2s0"},
		{"-o wg0; -o eth0 " + server + "; -o wlan0 " + server + "; -o usb0", "starts on the uplink usb0,"},
		{"-o wg0; -o cell " + server, "starts on the uplink wifi, in the network 192.168.1.0/24, and changes to cell"},
		{"-o wg0; -d 192.168.178.0/24; " + server, "in the network 192.168.178.0/24"},
		{"-o wg0; -s 192.168.8.0/24 -p udp --dport 123; " + server, "in the network 192.168.8.0/24"},
		{"-o wg0 -d 10.8.0.0/24; -d 10.0.0.0/8; " + server, "in the network 192.168.1.0/24"},

		{"-o wg0; FORWARD -i docker0 -o wg0", "guest is behind docker0, in the network 172.17.0.0/24"},
		{"-o wg0; FORWARD -i docker0 -o wg0; FORWARD -i virbr0", "guest is behind virbr0"},
		{"-o wg0; FORWARD -i docker0 -o wg0; FORWARD -i lab", "guest is behind lab"},
		{"-o wg0; -d 192.168.122.0/24; FORWARD -s 192.168.122.0/24", "guest is behind guest, in the network 192.168.122.0/24"},
		{"-o wg0; -d 192.168.122.0/24; FORWARD -s 192.168.122.0/24", "uplink wifi, in the network 192.168.1.0/24"},
		{"-o wg0; FORWARD -i eth1 -o eth0", "pass --guest-name eth1"},

		{"-o wg0; " + server, "The VPN's server is 192.0.2.50, on UDP port 51820."},
		{"-o tun0; -d 192.0.2.50/32 -p tcp --dport 443", "192.0.2.50, on TCP port 443."},
		{"-o tun0; -d 192.0.2.50/32", "The VPN's server is 192.0.2.50."},
		{"-o tun0; -d 192.0.2.53/32 -p udp --dport 53; -d 192.0.2.50/32 -p udp --dport 1198", "192.0.2.50, on UDP port 1198."},
		{"-o wg0; " + server + "; -d 192.0.2.51/32 -p udp --dport 51820", "since they have the same port: 192.0.2.51."},
		{"-o wg0; -m mark --mark 0x1234", "WireGuard's own packets have the mark 0x1234."},
		{"-o wg0; -m conntrack --ctstate ESTABLISHED; -d 192.0.2.50/32 -p udp --dport 2049", "192.0.2.50, on UDP port 2049."},

		// These holes must not be taken for the server, since the tunnel does not need them.
		{"-o wg0; " + mark + "; -d 192.0.2.99/32 -p udp --dport 3478", usual},
		{"-o wg0; -d 192.0.2.53/32 -p udp --dport 53", usual},
		{"-o vpn; -d 198.18.7.7/32 -p udp --dport 51820; " + server, "The VPN's server is 198.18.7.7, on UDP port 51820."},
	} {
		fitting, err := fitTo(c.rules, testbed.Layout{})
		expect.NoError(t, err)
		said := strings.Join(fitting.Assumptions, " ")
		expect.Contains(t, c.rules, said, c.says)
		expect.Equal(t, c.rules+" has other servers", len(fitting.Layout.OtherServers) > 0, strings.Contains(c.says, "same port"))
	}
}

func TestRulesForOpenVPNChooseIt(t *testing.T) {
	for rules, want := range map[string]bool{
		"-o tun0; -d 192.0.2.50/32":                      true,
		"-o vpn; -d 192.0.2.50/32 -p tcp --dport 443":    true,
		"-o tun0; -d 192.0.2.50/32 -p udp --dport 51820": false,
		"-o wg0; -d 192.0.2.50/32":                       false,
	} {
		fitting, err := fitTo(rules, testbed.Layout{})
		expect.NoError(t, err)
		expect.Equal(t, rules, fitting.SuitsOpenVPN, want)
	}
}

func TestAnUnclearServerIsAskedFor(t *testing.T) {
	for _, rules := range []string{
		"-o tun0; -d 192.0.2.50/32; -d 192.0.2.1/32",
		"-o tun0; -d 192.0.2.50/32 -p tcp --dport 443; -d 192.0.2.1/32 -p tcp --dport 443",
	} {
		_, err := fitTo(rules, testbed.Layout{})
		expect.Equal(t, fmt.Sprint(rules, ": ", err), errors.Is(err, ErrWhichServer), true)

		var given testbed.Layout
		given.VPNServer.V4 = netip.MustParseAddr("192.0.2.50")
		fitting, err := fitTo(rules, given)
		expect.NoError(t, err)
		expect.Equal(t, "the other host stays a hole", len(fitting.Layout.OtherServers), 0)
	}
}

func TestTheUsersNamesWin(t *testing.T) {
	fitting, err := fitTo("-o wg0; -o lan0", testbed.Layout{Uplinks: [2]string{"lan0"}})
	expect.NoError(t, err)
	expect.Contains(t, "assumptions", fitting.Assumptions[0], "The tunnel is wg0. The device starts on the uplink lan0,")
}

func TestAnOpenInterfaceIsNotLeftOut(t *testing.T) {
	const server = " -d 192.0.2.50/32 -p udp --dport 51820"
	const twoUplinks = "-o wg0; -o eth0" + server + "; -o wlan0" + server
	for _, c := range []struct {
		rules string
		given testbed.Layout
		asks  bool
	}{
		{"-o wg0; -o br0;" + server, testbed.Layout{}, true},
		{"-o wg0; -o br0;" + server, testbed.Layout{Uplinks: [2]string{"eth0"}}, true},
		{"-o wg0; -o br0;" + server, testbed.Layout{Uplinks: [2]string{"br0"}}, false},
		{"-o wg0; -o br0;" + server, testbed.Layout{Guest: "br0"}, false},
		{"-o wg0; -o br0;" + server, testbed.Layout{Tunnel: "wg0", OtherTunnels: []string{"br0"}}, false},
		{"-o wg0; -o br0 -d 192.168.5.0/24;" + server, testbed.Layout{}, false},
		{"-o wg0; -o tun0; -o docker0; -o tailscale0;" + server, testbed.Layout{}, false},
		{twoUplinks + "; -o usb0" + server, testbed.Layout{}, false},
		{twoUplinks + "; -o usb0 -p tcp --dport 443", testbed.Layout{}, true},
		{twoUplinks + "; -o usb0 -p tcp --dport 443", testbed.Layout{Uplinks: [2]string{"eth0", "wlan0"}}, false},
	} {
		_, err := fitTo(c.rules, c.given)
		expect.Equal(t, fmt.Sprint(c.rules, c.given.Uplinks, ": ", err), errors.Is(err, ErrWhichLink), c.asks)
	}
}
