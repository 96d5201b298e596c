//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
)

// binding ties a torrent client to one of the device's links. Some clients take its name, and some its addresses.
type binding struct{ link, ipv4, ipv6 string }

// torrentSettings are what a test changes in a client. The zero value leaves it as it comes.
type torrentSettings struct {
	binding
	// declares is an address that the client is set to report to trackers.
	declares string
}

// torrentClient is a real program. Each runs without DHT, local discovery and port mapping.
type torrentClient struct {
	name, program string
	// start opens a magnet link on the device, and keeps its files in dir.
	start func(t *testing.T, s *site, dir, magnet string, settings torrentSettings) *sandbox.Process
}

var (
	qBittorrent    = torrentClient{"qBittorrent", "qbittorrent-nox", startQBittorrent}
	transmission   = torrentClient{"Transmission", "transmission-daemon", startTransmission}
	aria2          = torrentClient{"aria2", "aria2c", startAria2}
	torrentClients = []torrentClient{qBittorrent, transmission, aria2}
)

// open starts the client with a clean profile. It runs until the test ends, or until it is killed.
func (c torrentClient) open(t *testing.T, s *site, magnet string, settings torrentSettings) *sandbox.Process {
	t.Helper()
	process := c.start(t, s, t.TempDir(), magnet, settings)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("%s printed: %s", c.program, process.Output())
		}
	})
	return process
}

func writeSettings(t *testing.T, path, content string) {
	t.Helper()
	expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	expect.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func startQBittorrent(t *testing.T, s *site, dir, magnet string, settings torrentSettings) *sandbox.Process {
	writeSettings(t, filepath.Join(dir, "qBittorrent", "config", "qBittorrent.conf"), fmt.Sprintf(`[LegalNotice]
Accepted=true
[BitTorrent]
Session\DHTEnabled=false
Session\LSDEnabled=false
Session\PeXEnabled=false
Session\Port=6881
Session\Interface=%[1]s
Session\InterfaceName=%[1]s
Session\AnnounceIP=%[2]s
[Network]
PortForwardingEnabled=false
[Preferences]
Connection\ResolvePeerCountries=false
WebUI\Address=127.0.0.1
WebUI\UseUPnP=false
`, settings.link, settings.declares))
	process, err := s.Device.Launch("env", "HOME="+dir, "SSL_CERT_FILE="+s.authority, "qbittorrent-nox", "--profile="+dir, magnet)
	expect.NoError(t, err)
	return process
}

func startTransmission(t *testing.T, s *site, dir, magnet string, settings torrentSettings) *sandbox.Process {
	var bound string
	if settings.link != "" {
		bound = fmt.Sprintf(`"bind-address-ipv4": %q, "bind-address-ipv6": %q,`, settings.ipv4, settings.ipv6)
	}
	writeSettings(t, filepath.Join(dir, "settings.json"), fmt.Sprintf(`{%s "peer-port": 6881, "download-dir": %q,
		"dht-enabled": false, "lpd-enabled": false, "pex-enabled": false, "port-forwarding-enabled": false,
		"rpc-bind-address": "127.0.0.1"}`, bound, dir))
	process, err := s.Device.Launch("env", "HOME="+dir, "CURL_CA_BUNDLE="+s.authority, "transmission-daemon", "--foreground",
		"--config-dir", dir)
	expect.NoError(t, err)

	// The first answer holds a session id, without which no order is taken.
	const rpc, sessionHeader = "http://127.0.0.1:9091/transmission/rpc", "X-Transmission-Session-Id"
	var session string
	expect.Eventually(t, "Transmission takes orders", func() bool {
		session, _ = s.Device.Output("curl", "-s", "-o", "/dev/null", "-w", "%header{"+sessionHeader+"}", rpc)
		return strings.TrimSpace(session) != ""
	})
	order := fmt.Sprintf(`{"method": "torrent-add", "arguments": {"filename": %q}}`, magnet)
	answer := s.run(t, "", "curl", "-s", "-H", sessionHeader+": "+strings.TrimSpace(session), "-d", order, rpc)
	expect.Contains(t, "Transmission's answer", answer, `"success"`)
	return process
}

func startAria2(t *testing.T, s *site, dir, magnet string, settings torrentSettings) *sandbox.Process {
	args := []string{
		"--no-conf", "--dir=" + dir, "--ca-certificate=" + s.authority, "--listen-port=6881",
		"--enable-dht=false", "--enable-dht6=false", "--bt-enable-lpd=false", "--enable-peer-exchange=false",
	}
	if settings.link != "" {
		args = append(args, "--interface="+settings.link)
	}
	if settings.declares != "" {
		args = append(args, "--bt-external-ip="+settings.declares)
	}
	process, err := s.Device.Launch("aria2c", append(args, magnet)...)
	expect.NoError(t, err)
	return process
}
