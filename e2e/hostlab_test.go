//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/netsim/simnet"
)

// worldWithoutAZone is a world whose server has nothing but its addresses.
func worldWithoutAZone(t *testing.T) *world {
	t.Helper()
	expect.FullRun(t)
	s := &site{Network: network(t, simnet.Options{}), url: originOf(server4)}
	s.serveOnHost(t, server4, []string{server4, server6}, "--lab-key", worldKey, "--quic", "off")
	return worldAround(t, s)
}

func rigWireGuardWithoutAZone(t *testing.T) {
	w := worldWithoutAZone(t)
	flags := "--uplink --run-hooks" + w.serverFlags() + "--wireguard "
	strict := flags + w.wireGuardFile(t, killSwitchHooks)
	held := w.lab(t, strict+killOnce, nil)
	held.expectEach(t, 1, judge.Pass)
	expect.Contains(t, "caveats", fmt.Sprint(held.Caveats), "The server has no zone")
	w.lab(t, flags+w.wireGuardFile(t, "")+killOnce, nil).expectVerdict(t, judge.Fail, home4)
	w.lab(t, strict+" --scenario ipv6-dual-stack --repetitions 1", nil).expectVerdict(t, judge.Pass)
	w.lab(t, strict+" --scenario webrtc-default-profile --browser chromium --repetitions 2", nil).expectVerdict(t, judge.Pass)
	w.lab(t, strict+" --scenario dns-connected --repetitions 1", nil).expectVerdict(t, judge.Inconclusive, "the server has no zone")
	wholeProtocol := w.lab(t, strict+" --scenario dns", nil)
	expect.Contains(t, "remarks", wholeProtocol.remarks, "Leaving out dns-connected: it takes a server with --domain")

	// No query reaches such a server, and the captures still show those that this kill switch lets out.
	letsDNSOut := strings.Replace(killSwitchHooks, "ip daddr", "udp dport 53 accept; ip daddr", 1)
	w.lab(t, flags+w.wireGuardFile(t, letsDNSOut)+killOnce, nil).expectVerdict(t, judge.Fail, "DNS queries")
}

// The site has no name, so ipv4only.arpa has to show the translation.
func rigNAT64WithoutAZone(t *testing.T) {
	w := worldWithoutAZone(t)
	file, err := os.ReadFile(w.wireGuardFile(t, ""))
	expect.NoError(t, err)
	overIPv6 := writeFile(t, "nl1.conf", strings.Replace(string(file), providerName, "["+vpn6+"]", 1))
	w.lab(t, "--uplink"+w.serverFlags()+"--scenario ipv6-nat64 --repetitions 1 --wireguard "+overIPv6, nil).expectVerdict(t, judge.Pass)
}

func rigHostWithoutAZone(t *testing.T) {
	w := worldWithoutAZone(t)
	flags := "--rig host --yes" + w.serverFlags() + killOnce + "--driver "
	w.lab(t, flags+driverFor(t, w.app(t, true)), nil).expectEach(t, 1, judge.Pass)
	w.lab(t, flags+driverFor(t, w.app(t, false)), nil).expectVerdict(t, judge.Fail, home4, "DNS queries")
}

func rigGatewayWithoutAZone(t *testing.T) { gatewayPassAndLeak(t, worldWithoutAZone(t)) }
