//go:build linux

package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// traces returns the secrets that content holds, in any form in which a program might write them.
func traces(content []byte) (found []string) {
	forms := []string{"hunter2", base64.StdEncoding.EncodeToString([]byte("me:hunter2")), "store-secret"}
	for _, addr := range slices.Concat(simnet.HomeAddress.All(), simnet.ProviderResolverAddress.All()) {
		parts := strings.Split(addr.String(), ".")
		slices.Reverse(parts)
		forms = append(forms, addr.String(), addr.StringExpanded(), strings.Join(parts, "."), string(addr.AsSlice()),
			hex.EncodeToString(addr.AsSlice()))
	}
	return slices.DeleteFunc(forms, func(form string) bool { return !bytes.Contains(content, []byte(form)) })
}

func tracesIn(t *testing.T, dir string) (found []string, files int) {
	expect.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		found, files = append(found, traces(append(content, path...))...), files+1
		return err
	}))
	return found, files
}

func TestTheServerKeepsNoTrace(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: siteURL}
	ca, dir := s.startPebble(t, 90*24*time.Hour), t.TempDir()
	writeIPData(t, dir)
	s.startStore(t)
	s.startToolPeers(t)
	// quic-go has a log of its own, which names each peer.
	server, err := s.Server.Start("certificate obtained", "env", slices.Concat(
		[]string{"QUIC_GO_LOG_LEVEL=debug", binary(), "serve", "--offline", "--data-dir", dir, "--store", storeURL},
		[]string{"--log-level", "debug", "--log-format", "json", "--metrics", "127.0.0.1:9100"}, publicSettings, ca.settings, toolSettings)...)
	expect.NoError(t, err)

	p := s.visit(t, launch{Browser: "chromium"})
	checkReport(t, "chromium", p)
	get := func(path string) string { return s.run(t, "", "curl", "-sS", "--cacert", s.authority, s.url+path) }
	for answer, want := range map[string]string{
		get("/api/v1/ip/" + home4):                                "dsl-7.isp.example",
		get("/api/v1/blocklists/" + home4):                        "listed",
		get("/api/v1/dns?name=" + home4):                          "dsl-7.isp.example",
		get("/api/v1/dns?name=home.example"):                      home4,
		get("/api/v1/exit") + get("/json"):                        "Example Broadband",
		get("/nowhere/" + home4):                                  "404",
		s.post(t, "ports", `{"ports": [22]}`, "-4"):               home4,
		s.checkProxy(t, "proxy.example:8004:me:hunter2"):          "The proxy works",
		s.checkProxy(t, "socks5://me:hunter2@proxy.example:1081"): "The proxy works",
		s.checkProxy(t, "proxy.example:9008:me:hunter2"):          "refused",
		s.post(t, "proxy", `{"password": "hunter2"`):              "400",
	} {
		expect.Contains(t, "a tool's answer", answer, want)
	}
	// What net/http, crypto/tls, miekg/dns and quic-go would complain of, with the sender's address.
	// Each write has its own shell, which dies if the server hangs up first.
	s.run(t, "", "bash", "-c", `for port in tcp/53 tcp/80 tcp/443 udp/53 udp/443 udp/3478; do
		(printf 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n%01300d' 0 >"/dev/${port%/*}/$0/${port#*/}"); done
		curl -s "https://$1/" || true`, simnet.ServerAddress.V4.String(), simnet.Domain)
	metrics, err := s.Server.Output("curl", "-s", "http://127.0.0.1:9100/metrics")
	expect.NoError(t, err)
	expect.Equal(t, "exit code", server.Stop(), 0)

	for _, part := range []string{`"route":"/api/v1/proxy"`, `"route":"/api/v1/blocklists/{address}"`, "from a library", "[removed]"} {
		expect.Equal(t, "the log holds "+part, strings.Contains(server.Output(), part), true)
	}
	for line := range strings.Lines(server.Output()) {
		expect.Equal(t, line, json.Valid([]byte(line)) || line == siteURL+"\n", true)
	}
	expect.Contains(t, "the metrics", metrics, `route="/api/v1/ports"`, `http="3"`)
	expect.Equal(t, "in the log", traces([]byte(server.Output())), nil)
	expect.Equal(t, "in the metrics", traces([]byte(metrics)), nil)
	found, files := tracesIn(t, dir)
	expect.Equal(t, "in the data folder", found, nil)
	expect.Equal(t, "the server wrote files there", files > 6, true)

	// The same search does find them where they are: in the store, had it saved to disk.
	export := filepath.Join(dir, "acme", "dump.rdb")
	expect.NoError(
		t,
		s.Server.Run("sh", "-c",
			`export REDISCLI_AUTH=store-secret; redis-cli CONFIG SET rdbcompression no repl-diskless-sync-delay 0 && redis-cli --rdb "$0"`,
			export),
	)
	found, _ = tracesIn(t, dir)
	expect.Contains(t, "in a snapshot", strings.Join(found, " "), home4, home6)
	expect.Lacks(t, "in a snapshot", strings.Join(found, " "), "hunter2")
	expect.Equal(t, "in a line of log", traces([]byte("proxy me:hunter2 failed")), []string{"hunter2"})
}
