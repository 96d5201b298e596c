//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// This file tests that `check` and the page in local mode give the audit's answer.

func resolvConf(content string) func(*site) error {
	return func(s *site) error { return s.Device.SetResolvConf(content) }
}

// routerForwardsToPublicResolver makes a leak that no server can see, since the queries arrive from a public resolver.
func routerForwardsToPublicResolver(s *site) error {
	_, err := s.Router.Start("started", "dnsmasq", "--no-daemon", "--conf-file=", "--no-resolv", "--listen-address=192.168.1.1",
		"--server="+simnet.PublicResolverAddress.V4.String())
	return err
}

func TestCheckAddsWhatTheMachineShows(t *testing.T) {
	t.Parallel()
	const router = "nameserver 192.168.1.1\n"
	tunnels := "nameserver " + simnet.TunnelServer.V4.String() + "\n"
	for name, c := range map[string]struct {
		build func(*site) error
		args  []string
		code  int
		says  string
	}{
		"DNS to the router":                 {tunnel(simnet.VPNOptions{}, resolvConf(router)), nil, 1, "your router, 192.168.1.1"},
		"a second resolver":                 {tunnel(simnet.VPNOptions{}, resolvConf(tunnels+router)), nil, 1, "Remove 192.168.1.1"},
		"IPv6 behind a stripping resolver":  {tunnel(simnet.VPNOptions{IPv4Only: true, StripAAAA: true}), []string{"--only", "dns"}, 1, home6},
		"DNS to the router, and left out":   {tunnel(simnet.VPNOptions{}, resolvConf(router)), []string{"--skip", "dns"}, 0, "same network"},
		"DNS to the router, without a VPN":  {resolvConf(router), []string{"--skip", "dns"}, 0, "No VPN seems to hide you"},
		"a leak, and the server is offline": {tunnel(simnet.VPNOptions{IPv4Only: true}, resolvConf("")), nil, 1, "IPv6 leaves by wifi"},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "a second resolver" {
				expect.FullRun(t)
			}
			t.Parallel()
			s := publicSite(t, simnet.Options{})
			expect.NoError(t, routerForwardsToPublicResolver(s))
			expect.NoError(t, c.build(s))

			s.check(t, c.args...).expect(t, c.code, c.says)
		})
	}
}

func TestLocalPageOpensWithTheAudit(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{IPv4Only: true}))
	leaky := s.visit(t, launch{Browser: "chromium", Audit: true}).Sections["audit"]
	expect.Equal(t, "tone", leaky.Tone, "leak")
	expect.Contains(t, "audit", leaky.Text, "Your VPN leaks right now", "IPv6 leaves by wifi, as "+home6, "Add ::/0 to AllowedIPs")

	s.run(t, "", "sh", "-c", `"$0" audit --write-fix "$HOME/fix.nft"; nft -f "$HOME/fix.nft"`, binary())
	sound := s.visit(t, launch{Browser: "chromium"}).Sections["audit"]
	expect.Equal(t, "tone", sound.Tone, "consistent")
	expect.Contains(t, "audit", sound.Text, "Your VPN does not leak")
}

// The kernel hands out the lowest free index, and on the copy that may be the one of the tunnel that was just removed.
func TestANewUplinkIsNeverTakenForTheTunnel(t *testing.T) {
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{})}
	expect.NoError(t, s.Device.IP("link add first type bridge", "link delete first"))
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	expect.Contains(t, "the tunnel's index", s.run(t, "", "ip", "link", "show", simnet.Tunnel), "3: vpn")
	expect.Contains(t, "audit", s.run(t, "", "sh", "-c", `"$0" audit || true`, binary()), "all traffic leaves by the new uplink")
}

func TestAuditShowsAddressesOnRequest(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	writeIPData(t, s.Device.Dir)
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	const script = `DYETRACE_TREAT_AS_PUBLIC=$1 "$0" audit --data-dir "$HOME" --public-stun "$2" $3 2>&1 || true`
	audit := func(flag string) string {
		stun := simnet.ServerAddress.V4.String() + ":3478"
		return s.run(t, "", "sh", "-c", script, binary(), strings.Join(simnet.PublicRanges(), ","), stun, flag)
	}
	expect.Contains(t, "on request", audit("--addresses"), "Asking 203.0.113.10:3478", "The internet sees "+vpn4, "Example VPN")
	expect.Lacks(t, "by default", audit(""), "Asking", "The internet sees")
}

func TestAuditOfUnusualMachines(t *testing.T) {
	t.Parallel()
	const lanAllowed = `"$0" audit --write-fix "$HOME/fix.nft" --allow-lan >/dev/null; nft -f "$HOME/fix.nft"
		nft insert rule inet dyetrace_killswitch leaving ip daddr 192.168.1.1 accept`
	const splitDNS = `dnsmasq --conf-file=/dev/null --no-resolv --user=root --group= --pid-file= --server=10.64.0.1 --server=/%s/192.168.1.1
		echo nameserver 127.0.0.1 >/etc/resolv.conf`
	for name, c := range map[string]struct{ script, says string }{
		"the router is asked about .com": {fmt.Sprintf(splitDNS, "com"), "LEAK     DNS goes to your router"},
		"the router is asked about .lan": {fmt.Sprintf(splitDNS, "lan"), "Only names under lan go to 192.168.1.1"},
		"a resolver with leading zeros": {
			lanAllowed + "\nprintf 'nameserver 192.168.001.001\\nnameserver 10.64.0.1\\n' >/etc/resolv.conf", "LEAK     DNS goes to your router",
		},
		"a route over both links": {
			"ip route add 198.20.0.0/16 nexthop dev vpn nexthop via 192.168.1.1 dev wifi", "LEAK     Traffic to 198.20.0.0/16 leaves by wifi",
		},
		"the kill switch holds without a VPN": {
			`"$0" audit --write-fix "$HOME/fix.nft" >/dev/null; nft -f "$HOME/fix.nft"; ip link delete vpn`,
			"unknown  Ordinary IPv4 traffic cannot leave",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := &site{Network: network(t, simnet.Options{})}
			expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
			expect.Contains(t, "audit", s.run(t, "", "sh", "-c", c.script+"\n"+`"$0" audit || true`, binary()), c.says)
		})
	}
}
