//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

// chatHook takes posts as Slack's incoming webhooks do, and notes each text with the address that it came from.
type chatHook struct {
	mu    sync.Mutex
	posts []string
}

func startChatHook(t *testing.T, host *sandbox.Host) *chatHook {
	hook := &chatHook{}
	var listener net.Listener
	expect.NoError(t, host.Do(func() (err error) {
		listener, err = net.Listen("tcp4", ":8080")
		return err
	}))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var post struct{ Text string }
		body, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodPost || json.Unmarshal(body, &post) != nil || post.Text == "" {
			http.Error(w, "no_text", http.StatusBadRequest)
			return
		}
		hook.mu.Lock()
		defer hook.mu.Unlock()
		hook.posts = append(hook.posts, r.RemoteAddr+" "+post.Text)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return hook
}

func (h *chatHook) await(t *testing.T, words string) (post string) {
	t.Helper()
	expect.Eventually(t, "the hook gets "+words, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		i := slices.IndexFunc(h.posts, func(post string) bool { return strings.Contains(post, words) })
		if i >= 0 {
			post = h.posts[i]
		}
		return i >= 0
	})
	return post
}

// nameTheHook has the tunnel's resolver know the name hook.example, by way of a resolver on the device.
const nameTheHook = `dnsmasq --conf-file=/dev/null --no-resolv --listen-address=127.0.0.1 --bind-interfaces --server=10.64.0.1 \
	--host-record=hook.example,203.0.113.10 --host-record=ntfy.example.com,203.0.113.10 --user=root --group= --pid-file= \
	--log-facility="$HOME/stub.log"
` + useStub

func TestAnAlertWaitsForTheTunnel(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: fullWireGuard(), setUp: nameTheHook})
	hook := startChatHook(t, m.Server)
	record := filepath.Join(m.Device.Dir, "record")
	monitor := startMonitor(t, m.Device, "--webhook", "http://hook.example:8080/T0/secret", "--test-alert",
		"--on-leak", `echo "$DYETRACE_LEAK_PROGRAM|$DYETRACE_LEAK_DESTINATION" >>`+record)
	expect.Contains(t, "the test", hook.await(t, "This is a test"), vpn4, "Tunnel wg0")

	// This program's name would run a command, or call a whole channel, if it were not kept as text.
	const name = "$(id) <!here>"
	arrived := m.logged("arrived", func() {
		m.killTunnel()
		monitor.await("tunnel_down", "")
		m.shell(fmt.Sprintf(`cp "$(command -v socat)" '%[1]s'
			(echo; sleep 5) 2>&- | './%[1]s' -u - UDP:203.0.113.77:6881 >/dev/null 2>&1 &`, name))
		monitor.await("alert", "it would have to leave outside the tunnel")
	})
	expect.Equal(t, "what reached the router meanwhile", arrived, []string{"203.0.113.77 udp 6881"})
	expect.Eventually(t, "the command has run", func() bool {
		recorded, _ := os.ReadFile(record)
		return string(recorded) == name+"|203.0.113.77:6881\n"
	})

	m.reconnect()
	post := hook.await(t, "203.0.113.77:6881")
	expect.Contains(t, "the alert", post, vpn4, "VPN leak on", "$(id) &lt;!here&gt;")
	monitor.Stop()
	expect.Lacks(t, "the output", monitor.Output(), "secret", "are lost")
}

func TestAnAlertThatMayLeaveOutside(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	m := plant(t, planted{vpn: wireGuardFileOnly("wg0", bothTunnelAddresses, everyNetwork)})
	outside, onLAN := startChatHook(t, m.Server), startChatHook(t, m.Router)
	for hook, args := range map[*chatHook][]string{
		outside: {"--webhook", "http://" + server4 + ":8080", "--alert-outside-tunnel"},
		onLAN:   {"--webhook", "http://192.168.1.1:8080"},
	} {
		monitor := startMonitor(t, m.Device, args...)
		m.shell("echo >/dev/udp/203.0.113.77/6881")
		hook.await(t, "203.0.113.77:6881")
		monitor.Stop()
		expect.Equal(t, "the leaks, of which the alert is none", len(monitor.events("leak")), 1)
	}
}

// sidecar is the monitor's service in the compose example, as docker-compose itself reads it.
type sidecar struct {
	Command     []string
	Environment map[string]string
	CapAdd      []string `json:"cap_add"`
	Healthcheck struct{ Test []string }
}

func readSidecar(t *testing.T) sidecar {
	example, err := filepath.Abs("../packaging/monitor-compose.yaml")
	expect.NoError(t, err)
	vpn := writeFile(t, "vpn.yaml", "services: {gluetun: {image: gluetun}}")
	const toJSON = `docker-compose -f "$0" -f "$1" config |
		/usr/bin/python3 -c 'import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin)["services"]["monitor"], sys.stdout)'`
	output, err := exec.Command("bash", "-eo", "pipefail", "-c", toJSON, vpn, example).Output()
	expect.NoError(t, err)
	var service sidecar
	expect.NoError(t, json.Unmarshal(output, &service))
	return service
}

// inContainer returns a command line that does what Docker would: it gives the program an empty, read-only root, and the service's
// capabilities and variables alone.
func (s sidecar) inContainer(root string, command []string) []string {
	line := []string{"unshare", "--mount", "sh", "-ec", `mount -t tmpfs tmpfs "$0"; cd "$0"; mkdir -p usr/bin etc proc dev
		cp "$1" usr/bin/dyetrace; cp /etc/resolv.conf etc; touch dev/null; mount --bind /dev/null dev/null; mount --bind /proc proc
		mount -o remount,ro "$0"; shift; exec "$@"`, root, binary(), "env", "-i"}
	for name, value := range s.Environment {
		// The sealed network has no certificate that an empty root trusts.
		line = append(line, name+"="+strings.Replace(value, "https://ntfy.example.com", "http://ntfy.example.com:8080", 1))
	}
	// Entering the root takes one more capability, which the monitor never uses.
	capabilities := "--bounding-set=-all,+sys_chroot,+" + strings.ToLower(strings.Join(s.CapAdd, ",+"))
	return slices.Concat(line, []string{"/usr/bin/setpriv", capabilities, "/usr/sbin/chroot", root}, command)
}

func TestTheSidecarOfTheGuide(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	if _, err := exec.LookPath("ntfy"); err != nil {
		t.Skip("ntfy is not installed, which `make setup-monitor` does with micromamba")
	}
	m := plant(t, planted{vpn: fullWireGuard(), setUp: nameTheHook + nftDropsAllBut(allowWireGuard), unprivileged: true})
	_, err := m.Server.Start("Listening on", "ntfy", "serve", "--listen-http", ":8080", "--web-root", "disable")
	expect.NoError(t, err)
	awaitNotification := func(words ...string) {
		t.Helper()
		expect.Eventually(t, fmt.Sprint("ntfy shows ", words), func() bool {
			shown, _ := m.Server.Output("sh", "-c", `curl -s 'localhost:8080/my-secret-topic/json?poll=1' | jq -r '.title + ": " + .message'`)
			return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(shown, word) }) && !strings.Contains(shown, "{")
		})
	}
	service, root := readSidecar(t), sharedDir(t)
	start := service.inContainer(root, append([]string{"/usr/bin/dyetrace"}, service.Command...))
	process, err := m.Device.Start("start", start[0], start[1:]...)
	expect.NoError(t, err)
	defer func() { t.Log(process.Output()) }()
	health := service.inContainer(root, service.Healthcheck.Test[1:])
	awaitNotification("dyetrace on", "This is a test")
	m.awaitTunnel()
	expect.NoError(t, m.Device.Run(health[0], health[1:]...))

	m.shell("nft delete table inet guard\n" + startTorrentClient)
	awaitNotification("VPN leak on", "qbittorrent (pid ", "to 203.0.113.77:6881 by wifi")
	expect.Error(t, m.Device.Run(health[0], health[1:]...), "exit status 1")
}

func TestExpectedPort(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	vpnServer, err := s.AddVPNServer(false)
	keys, keysErr := simnet.NewWireGuardKeys()
	expect.NoError(t, errors.Join(err, keysErr))
	expect.NoError(t, simnet.UsualWireGuard.Serve(vpnServer, keys))
	_, err = simnet.UsualWireGuard.Dial(s.Device, keys, simnet.VPNAddress.V4, simnet.TunnelDevice.All())
	expect.NoError(t, errors.Join(err, resolver(simnet.TunnelServer)(s),
		vpnServer.Firewall(`table ip ports { chain in { type nat hook prerouting priority -100; tcp dport 6881 dnat to 10.64.0.2; }; }`)))
	_, err = s.Device.Start("listening on", "socat", "-d", "-d", "TCP4-LISTEN:6881,fork,reuseaddr", "/dev/null")
	expect.NoError(t, err)

	s.check(t, "--only", "address", "--expect-port", "6881").expect(t, 0, "Port 6881 is open at "+vpn4)
	s.check(t, "--only", "address", "--expect-port", "6882").expect(t, 1, "Port 6882 is not open at "+vpn4)
	s.check(t, "--only", "address", "--expect-port", "/no/such/file").expect(t, 3, "The forwarded port is not known")

	watch, err := s.Device.Start(`"kind":"verdict"`, binary(), s.checkArgs("--watch", "--json-lines", "--expect-port", "6881")...)
	expect.NoError(t, err)
	for line := range strings.Lines(watch.Output()) {
		expect.Equal(t, "JSON on the line "+line, json.Valid([]byte(line)), true)
	}
	watch.Stop()

	portFile := writeFile(t, "forwarded_port", "6881\n")
	monitor := startMonitor(t, s.Device, s.url, "--ca", s.authority, "--check-every", "2", "--expect-asn", "64503", "--expect-country", "NL",
		"--expect-port", portFile)
	expect.Equal(t, "the first check", monitor.await("check", vpn4).Verdict, "ok")
	monitor.awaitHealth("200", "up")
	expect.NoError(t, os.WriteFile(portFile, []byte("6882\n"), 0o644))
	monitor.await("check", "Port 6882 is not open")
	monitor.awaitHealth("503", "The last check from outside failed")
	expect.NoError(t, os.WriteFile(portFile, []byte("6881\n"), 0o644))
	monitor.awaitHealth("200", "up")
	expect.Equal(t, "the exit code", monitor.stopWithoutLeak(), 1)
}
