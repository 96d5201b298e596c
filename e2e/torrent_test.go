//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/client/check"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

var (
	toTunnel = torrentSettings{binding: binding{simnet.Tunnel, simnet.TunnelDevice.V4.String(), simnet.TunnelDevice.V6.String()}}
	toUplink = torrentSettings{binding: binding{"wifi", "192.168.1.10", home6}}
)

type torrentChecked struct {
	check.TorrentResult
	code int
}

// checkTorrent runs `check --torrent` on a host, and calls open with the link that it prints.
func (s *site) checkTorrent(t *testing.T, host *sandbox.Host, open func(magnet string), args ...string) (c torrentChecked) {
	t.Helper()
	command := host.Command(t.Context(), binary(), s.checkArgs(append([]string{"--torrent", "--json", "--timeout", "90s"}, args...)...)...)
	var output bytes.Buffer
	command.Stdout = &output
	remarks, err := command.StderrPipe()
	expect.NoError(t, errors.Join(err, command.Start()))
	for lines := bufio.NewScanner(remarks); lines.Scan(); {
		t.Log(lines.Text())
		if strings.HasPrefix(lines.Text(), "magnet:") {
			open(lines.Text())
		}
	}
	_ = command.Wait()
	expect.NoError(t, json.Unmarshal(output.Bytes(), &c.TorrentResult))
	c.code = command.ProcessState.ExitCode()
	return c
}

// checkClient tests one run of a client on the device.
func (s *site) checkClient(t *testing.T, client torrentClient, settings torrentSettings, args ...string) torrentChecked {
	t.Helper()
	var process *sandbox.Process
	c := s.checkTorrent(t, s.Device, func(magnet string) { process = client.open(t, s, magnet, settings) }, args...)
	process.Kill()
	return c
}

func (c torrentChecked) expect(t *testing.T, code int, says string) {
	t.Helper()
	checked{c.Result, c.code}.expect(t, code, says)
}

// paths returns the address and transport of each announce, sorted and once each.
func (c torrentChecked) paths() (paths []string) {
	for _, source := range c.Sources {
		paths = append(paths, fmt.Sprint(source.Address, " ", source.Transport))
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

func everyPath(addresses simnet.Pair, transports ...string) (paths []string) {
	for _, address := range addresses.All() {
		for _, transport := range transports {
			paths = append(paths, fmt.Sprint(address, " ", transport))
		}
	}
	return paths
}

// torrentSite saves a baseline at home, and then connects a VPN. It returns the flag that names the baseline.
func torrentSite(t *testing.T, options simnet.VPNOptions) (s *site, baseline string) {
	t.Helper()
	s = publicSite(t, simnet.Options{})
	path := filepath.Join(t.TempDir(), "home.json")
	s.check(t, "--only", "address", "--save-baseline", path).expect(t, 0, home4)
	expect.NoError(t, s.ConnectVPN(options))
	return s, "--baseline=" + path
}

func withEachTorrentClient(t *testing.T, test func(t *testing.T, client torrentClient)) {
	expect.FullRun(t)
	t.Parallel()
	for _, client := range torrentClients {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			test(t, client)
		})
	}
}

// ownPaths returns the paths on which a client reaches this network's trackers through a tunnel with both IP versions.
func ownPaths(client torrentClient) []string {
	switch client.name {
	case aria2.name: // which uses UDP only beside DHT, and stalls at the name for IPv6
		return []string{vpn4 + " http", vpn4 + " https", vpn6 + " http"}
	case transmission.name: // which uses UDP over IPv6 only from a global address, and the tunnel's is private
		return slices.DeleteFunc(everyPath(simnet.VPNAddress, "http", "https", "udp"), func(path string) bool { return path == vpn6+" udp" })
	}
	return everyPath(simnet.VPNAddress, "http", "https", "udp")
}

func TestTorrentClientsPassBehindAKillSwitch(t *testing.T) {
	withEachTorrentClient(t, func(t *testing.T, client torrentClient) {
		s, baseline := torrentSite(t, simnet.VPNOptions{})
		expect.NoError(t, s.Device.Firewall(strings.ReplaceAll(killSwitch, "TUNNEL", simnet.Tunnel)))
		c := s.checkClient(t, client, torrentSettings{}, baseline)
		c.expect(t, 0, "Hidden.")
		expect.Equal(t, "paths", c.paths(), ownPaths(client))
		for _, source := range c.Sources {
			expect.Contains(t, "the client's name", source.Client, client.name)
			expect.Equal(t, "its port", source.Port, 6881)
		}
	})
}

// A client that is bound to the uplink leaks, and the page's main remedy, binding it to the tunnel, ends that.
func TestTorrentClientsLeakUntilBoundToTheTunnel(t *testing.T) {
	withEachTorrentClient(t, func(t *testing.T, client torrentClient) {
		s, baseline := torrentSite(t, simnet.VPNOptions{})
		// A client that binds an address, and not a link, leaves by the uplink only under a rule such as this one.
		expect.NoError(t, s.Device.Run("ip", "-4", "rule", "add", "priority", "50", "from", toUplink.ipv4, "table", "main"))
		s.checkClient(t, client, toUplink, baseline).expect(t, 1, "Trackers see your own address, "+home4)

		bound := s.checkClient(t, client, toTunnel, baseline)
		if client.name == transmission.name {
			// Once Transmission 3 is bound to an IPv4 address, it reaches trackers over IPv4 alone.
			bound.expect(t, 3, "Your connection has IPv6, but your torrent client did not use it")
			expect.Equal(t, "paths", bound.paths(), []string{vpn4 + " http", vpn4 + " https", vpn4 + " udp"})
			return
		}
		bound.expect(t, 0, "Hidden.")
		expect.Equal(t, "paths", bound.paths(), ownPaths(client))
	})
}

// The VPN's resolver strips AAAA records, so only a tracker by address, or the client's own words, can show this leak.
func TestTorrentClientsLeakIPv6OutsideTheTunnel(t *testing.T) {
	withEachTorrentClient(t, func(t *testing.T, client torrentClient) {
		s, baseline := torrentSite(t, simnet.VPNOptions{IPv4Only: true, StripAAAA: true})
		// Without this rule qBittorrent would leak over IPv4 too.
		expect.NoError(t, s.Block("meta nfproto ipv4 ip daddr != "+vpn4))
		leaking := s.checkClient(t, client, torrentSettings{}, baseline)
		leaking.expect(t, 1, "your own address, "+home6)
		expect.Lacks(t, "paths", fmt.Sprint(leaking.paths()), home4)

		expect.NoError(t, s.Device.Sysctl("net/ipv6/conf/all/disable_ipv6", "1"))
		s.checkClient(t, client, torrentSettings{}, baseline).expect(t, 0, "Hidden.")
	})
}

func TestTorrentClientsLeakWhatTheyDeclare(t *testing.T) {
	withEachTorrentClient(t, func(t *testing.T, client torrentClient) {
		s, baseline := torrentSite(t, simnet.VPNOptions{IPv4Only: true})
		expect.NoError(t, s.Device.Firewall(strings.ReplaceAll(killSwitch, "TUNNEL", simnet.Tunnel)))
		settings, declared := torrentSettings{declares: home4}, home4
		if client.name == transmission.name {
			// It has no such setting, and declares the device's IPv6 address although the kill switch blocks that.
			declared = home6
		}
		c := s.checkClient(t, client, settings, baseline)
		c.expect(t, 1, "Your torrent client tells trackers your own address, "+declared)
		expect.Lacks(t, "paths", fmt.Sprint(c.paths()), home4, home6)
	})
}

// The client is on a machine with a VPN of its own, and the check runs on the router, which has none.
func TestTorrentClientOnAnotherMachine(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s, baseline := torrentSite(t, simnet.VPNOptions{})
	expect.NoError(t, s.Router.SetResolvConf("nameserver "+simnet.ProviderResolverAddress.V4.String()+"\n"))
	fromHome := func(settings torrentSettings, args ...string) torrentChecked {
		var process *sandbox.Process
		c := s.checkTorrent(t, s.Router, func(magnet string) { process = qBittorrent.open(t, s, magnet, settings) }, args...)
		process.Kill()
		expect.Equal(t, "the check's own address", c.Addresses[0].Network.ASN, 64500)
		return c
	}
	fromHome(toTunnel).expect(t, 0, "Hidden.")
	fromHome(toTunnel, baseline).expect(t, 0, "Hidden.")
	fromHome(toTunnel, "--expect-country", "FR").expect(t, 1, "Not in the expected country")
	fromHome(toUplink).expect(t, 3, "Trackers see "+home4+" (Example Broadband, AS64500), which is where you are testing from")
	fromHome(toUplink, baseline).expect(t, 1, "Trackers see your own address, "+home4)

	nobody := s.checkTorrent(t, s.Router, func(string) {}, "--timeout", "3s", baseline)
	nobody.expect(t, 3, "Not tested.")
}

// One node holds the visit. The other gets the announces over UDP, and over plain HTTP.
func TestTorrentOnTwoNodes(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: siteURL}
	writeIPData(t, s.Server.Dir)
	s.startStore(t)
	files := s.issue(t)
	shared := slices.Concat(publicSettings, []string{"--store", storeURL, "--tls-cert", files.Certificate, "--tls-key", files.Key})
	s.startUntil(t, siteURL, shared)
	s.startUntil(t, siteURL, shared, []string{
		"--data-dir", t.TempDir(), "--dns", "off", "--stun", ":13478", "--https", ":1443", "--http", ":1080", "--public-url", siteURL,
	})
	expect.NoError(t, s.Server.Firewall(`table inet balance { chain in { type nat hook prerouting priority dstnat;
		udp dport 3478 redirect to :13478; tcp dport 80 redirect to :1080; }; }`))
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	c := s.checkClient(t, qBittorrent, toTunnel)
	c.expect(t, 0, "Hidden.")
	expect.Equal(t, "paths", c.paths(), ownPaths(qBittorrent))
}

func TestDoctorChecksTheTracker(t *testing.T) {
	expect.FullRun(t)
	s, settings := patient(t, rightRecords)
	serve(t, s.Server, s.url, settings...)
	output, _ := s.runDoctor(t, s.Server, settings...)
	expect.Contains(t, "doctor", output, "TRACKER at "+server4+":3478 (UDP) answers", "TRACKER at ["+server6+"]:3478 (UDP) answers")

	// This firewall lets only STUN, with its magic cookie, through to the port.
	expect.NoError(t, s.Server.Firewall(`table inet only_stun { chain in { type filter hook input priority 0;
		udp dport 3478 @th,96,32 != 0x2112a442 drop; }; }`))
	output, code := s.runDoctor(t, s.Server, settings...)
	expect.Contains(t, "doctor", output, "TRACKER at "+server4+":3478 (UDP) does not answer", "STUN at "+server4+":3478 (UDP) answers")
	expect.Equal(t, "exit code", code, 1)
}
