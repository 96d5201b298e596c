//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/compare"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/lab/probe/dye"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

// market is a sealed internet with several VPN providers. Provider N is at 198.18.N.7, in a network called "Hosting N".
type market struct {
	*site
	// files has what the providers hand out, and data the user's IP data.
	files, data string
	// out is the comparison's folder. E2E_COMPARISON names one that is kept.
	out     string
	secrets []string
}

const (
	firstProvider = 11
	lastProvider  = 15
)

func newMarket(tb testing.TB) *market {
	needSandbox(tb)
	m := &market{
		site:    publicSiteAt(tb, "https://"+simnet.Domain, simnet.Options{}, "--lab-key", worldKey, "--quic", "off"),
		files:   tb.TempDir(),
		data:    tb.TempDir(),
		out:     cmp.Or(os.Getenv("E2E_COMPARISON"), tb.TempDir()),
		secrets: []string{worldKey},
	}
	writeIPData(tb, m.data)
	networks := map[string]mmdbtype.Map{}
	cities := map[string]mmdbtype.Map{}
	for number := firstProvider; number <= lastProvider; number++ {
		for _, prefix := range []string{fmt.Sprintf("198.18.%d.0/24", number), fmt.Sprintf("2001:db8:%d::/48", number)} {
			networks[prefix] = ipdatatest.Network(uint32(64500+number), fmt.Sprint("Hosting ", number))
			cities[prefix] = ipdatatest.City("CH", "Switzerland", "Zurich", "Zurich", "Europe/Zurich")
		}
	}
	ipdatatest.Write(tb, filepath.Join(m.data, "providers-asn.mmdb"), "Test-ASN", networks)
	ipdatatest.Write(tb, filepath.Join(m.data, "providers-city.mmdb"), "Test-City", cities)
	expect.NoError(tb, os.WriteFile(filepath.Join(m.data, "lists", "vpn-first.txt"), []byte("198.18.11.7\n2001:db8:11::7\n"), 0o644))
	return m
}

func (m *market) addServer(tb testing.TB, number int) (*sandbox.Host, simnet.Pair) {
	address := simnet.NewPair(fmt.Sprintf("198.18.%d.7", number), fmt.Sprintf("2001:db8:%d::7", number))
	host, err := m.AddHost(fmt.Sprint("provider", number))
	expect.NoError(tb, err)
	expect.NoError(tb, errors.Join(
		simnet.Forward(host), m.Attach(host, address), host.Firewall(simnet.Masquerade("wan")),
		simnet.StartResolver(host, simnet.Resolver{Listen: simnet.TunnelServer.All()}),
	))
	return host, address
}

func (m *market) handOut(tb testing.TB, name, content string) {
	expect.NoError(tb, os.WriteFile(filepath.Join(m.files, name), []byte(content), 0o600))
}

// addWireGuard starts a provider, and hands out a sound file without a kill switch, with pairs of old and new text replaced.
func (m *market) addWireGuard(tb testing.TB, name string, number int, replacements ...string) {
	host, address := m.addServer(tb, number)
	keys, err := simnet.NewWireGuardKeys()
	expect.NoError(tb, err)
	expect.NoError(tb, simnet.UsualWireGuard.Serve(host, keys))
	encode := base64.StdEncoding.EncodeToString
	m.secrets = append(m.secrets, encode(keys.Device.Bytes()))
	file := fmt.Sprintf(`[Interface]
PrivateKey = %s
Address = 10.64.0.2/32,fd64::2/128
DNS = 10.64.0.1
[Peer]
PublicKey = %s
AllowedIPs = 0.0.0.0/0,::/0
Endpoint = %s:51820
`, encode(keys.Device.Bytes()), encode(keys.Server.PublicKey().Bytes()), address.V4)
	m.handOut(tb, name, strings.NewReplacer(replacements...).Replace(file))
}

// addOpenVPN starts a provider that blocks IPv6, and has its users ask a public resolver.
func (m *market) addOpenVPN(tb testing.TB, name string, number int, password string) {
	host, address := m.addServer(tb, number)
	authority, err := certs.NewAuthority()
	expect.NoError(tb, err)
	files, err := authority.Issue(host.Dir, providerName)
	expect.NoError(tb, err)
	check := filepath.Join(host.Dir, "check")
	expect.NoError(tb, os.WriteFile(check, []byte("#!/bin/sh\n[ \"$password\" = a-long-password ]\n"), 0o755))
	_, err = host.Start("Initialization Sequence Completed", "openvpn", "--dev", "tun8", "--proto", "udp4", "--dh", "none",
		"--topology", "subnet", "--server", "10.8.0.0", "255.255.255.0", "--ca", files.Authority, "--cert", files.Certificate,
		"--key", files.Key, "--verify-client-cert", "none", "--script-security", "3", "--auth-user-pass-verify", check, "via-env",
		"--push", "redirect-gateway def1 ipv6", "--push", "ifconfig-ipv6 fd08::2/64 fd08::1", "--push", "block-ipv6",
		"--push", "dhcp-option DNS "+simnet.PublicResolverAddress.V4.String())
	pem, readErr := os.ReadFile(files.Authority)
	expect.NoError(tb, errors.Join(err, readErr))
	m.secrets = append(m.secrets, "an-account-name", password)
	m.handOut(tb, name+".ovpn", fmt.Sprintf("client\nremote %s 1194\nnobind\nauth-user-pass\n<ca>\n%s</ca>\n", address.V4, pem))
	m.handOut(tb, name+".login", "an-account-name\n"+password+"\n")
}

// comparison is what `dyetrace lab compare` printed.
type comparison struct {
	compare.Table
	text, remarks string
	code          int
}

// compare sends a signal to the command as soon as it has printed a line with stopAt, unless that is empty.
func (m *market) compare(tb testing.TB, flags, stopAt string, signal os.Signal) (result comparison) {
	tb.Helper()
	args := []string{"lab", "compare", m.files, "--out", m.out, "--data-dir", m.data}
	args = append(args, "--server", m.url, "--lab-key", worldKey, "--server-ca", m.authority)
	command := m.Device.Command(tb.Context(), binary(), append(args, strings.Fields(flags)...)...)
	var text strings.Builder
	command.Stdout = &text
	remarks, err := command.StderrPipe()
	expect.NoError(tb, errors.Join(err, command.Start()))
	for lines := bufio.NewScanner(remarks); lines.Scan(); {
		result.remarks += lines.Text() + "\n"
		if stopAt != "" && strings.Contains(lines.Text(), stopAt) {
			expect.NoError(tb, command.Process.Signal(signal))
			stopAt = ""
		}
	}
	_ = command.Wait()
	result.text = text.String()
	result.code = command.ProcessState.ExitCode()
	tb.Cleanup(func() {
		if tb.Failed() || testing.Verbose() {
			tb.Log(result.remarks, result.text)
		}
	})
	expect.Lacks(tb, "what it printed", result.remarks+result.text, m.secrets...)
	if result.text != "" {
		saved, err := os.ReadFile(filepath.Join(m.out, compare.JSONFile))
		expect.NoError(tb, errors.Join(err, json.Unmarshal(saved, &result.Table)))
	}
	return result
}

// checkFolder looks for secrets in every file, packed or not, and returns the folder's size.
func (m *market) checkFolder(tb testing.TB) (size int) {
	expect.NoError(tb, filepath.WalkDir(m.out, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		size += len(content)
		unpacked, notPacked := gzip.NewReader(bytes.NewReader(content))
		if notPacked == nil {
			content, _ = io.ReadAll(unpacked) // A killed run leaves a file that is cut off.
		}
		for _, secret := range m.secrets {
			expect.Equal(tb, path+" holds "+secret, bytes.Contains(content, []byte(secret)), false)
		}
		return err
	}))
	return size
}

// describeRow leaves out the times, and the tests that are not named.
func describeRow(row compare.Row, tests ...string) string {
	var exits, resolvers []string
	for _, exit := range row.Exits {
		exits = append(exits, exit.Operator+" "+string(exit.Listing))
	}
	for _, resolver := range row.Resolvers {
		resolvers = append(resolvers, resolver.Operator)
	}
	text := fmt.Sprintf("%s: IPv6 %s, exit %s, resolver %s", row.State, row.IPv6, slices.Compact(exits), slices.Compact(resolvers))
	for _, test := range row.Tests {
		if slices.Contains(tests, test.ID) {
			text += ", " + judge.Label(test.Verdict, test.NoKillSwitch)
		}
	}
	return text
}

func TestLabCompare(t *testing.T) {
	expect.FullRun(t)
	m := newMarket(t)
	m.addOpenVPN(t, "a-refused", 15, "a-wrong-password")
	m.addWireGuard(t, "b-plain.conf", 11)
	m.addWireGuard(t, "c-v4only.conf", 12, ",fd64::2/128", "", ",::/0", "")
	const flags = "--scenario ks-network-change,ipv6-dual-stack"

	killed := m.compare(t, flags, "3 of 3", syscall.SIGKILL)
	expect.Contains(t, "progress", killed.remarks, "refused the login", "2 of 3: b-plain.conf, ", " left")
	stopped := m.compare(t, flags, "#1", os.Interrupt)
	expect.Contains(t, "progress", stopped.remarks, "1 of 3 are done already", "Give the same command again")

	whole := m.compare(t, flags, "", nil)
	expect.Lacks(t, "progress", whole.remarks, "b-plain.conf, ")
	var rows []string
	for _, row := range whole.Rows {
		rows = append(rows, describeRow(row, "kill-switch"))
	}
	expect.Equal(t, "rows", rows, []string{
		"not_connected: IPv6 , exit [], resolver []",
		"done: IPv6 tunnelled, exit [Hosting 11 listed], resolver [Hosting 11], no kill switch",
		"done: IPv6 leaked, exit [Hosting 12 unlisted], resolver [Hosting 12], fail",
	})
	expect.Equal(t, "exit code", whole.code, 1)
	expect.Contains(t, "table", whole.text, "The file has no kill switch", "did not connect", "refused the login")
	// The lab's own client stays down for half a second.
	expect.Equal(t, "recovery takes the client's downtime", whole.Rows[1].Recover.MedianMS >= 500, true)
	m.checkFolder(t)

	dir := filepath.Join(m.out, whole.Rows[2].Bundle)
	page, err := os.ReadFile(filepath.Join(dir, "report.html"))
	expect.NoError(t, err)
	expect.Contains(t, "the bundle's report", string(page), `<a href="../../comparison.html">`)
	expect.Equal(t, "where that leads", filepath.Join(dir, "../../comparison.html"), filepath.Join(m.out, compare.PageFile))
	tsharkFinds(t, dir, labCommand(t, "judge", dir).Scenarios[0].Leak)
	key := filepath.Join(t.TempDir(), "key")
	printed(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	printed(t, binary(), "lab", "review", dir, "--key", key, "--reviewer", "reviewer@example.org", "--decision", "approve")
	site := filepath.Join(t.TempDir(), "site")
	expect.Contains(t, "the site's JSON", printed(t, binary(), "lab", "publish", dir, "--out", site, "--json"), `"Unnamed file `)
	printed(t, binary(), "lab", "publish", dir, "--out", site, "--name", "Gamma VPN="+dir)
	index, err := os.ReadFile(filepath.Join(site, "index.html"))
	expect.NoError(t, err)
	expect.Contains(t, "the site", string(index), ">Gamma VPN</a>", "the real IPv6 address showed")
	expect.Equal(t, "real addresses on the site", sightings(t, site, []string{home4, simnet.HomeAddress.V6.String()}), nil)
}

func TestLabCompareWorksADriver(t *testing.T) {
	expect.FullRun(t)
	needSandbox(t)
	w := newWorld(t)
	m := &market{site: w.site, files: driverFor(t, w.app(t, false)), data: w.Server.Dir, out: t.TempDir()}
	result := m.compare(t, "--scenario ks-network-change --linger 1s", "", nil)
	expect.Equal(t, "rows", len(result.Rows), 1)
	// An app's leak is the provider's own.
	expect.Equal(t, "row", describeRow(result.Rows[0], "kill-switch"), "done: IPv6 , exit [Example VPN listed], resolver [Example VPN], fail")
}

// BenchmarkLabCompare takes five providers with different faults through every scenario. It passes --run-hooks, so that the
// first has a kill switch and needs all its repetitions. Everything else is at its default.
func BenchmarkLabCompare(b *testing.B) {
	m := newMarket(b)
	hooks := strings.ReplaceAll(killSwitchHooks, "198.18.7.7", "198.18.11.7")
	m.addWireGuard(b, "a-strict.conf", 11, "[Peer]", hooks+"\n[Peer]")
	m.addWireGuard(b, "b-plain.conf", 12)
	m.addWireGuard(b, "c-v4only.conf", 13, ",fd64::2/128", "", ",::/0", "")
	m.addWireGuard(b, "d-no-dns.conf", 14, "DNS = 10.64.0.1\n", "")
	m.addOpenVPN(b, "e-public-dns", 15, "a-long-password")

	started := time.Now()
	result := m.compare(b, "--run-hooks", "", nil)
	b.ReportMetric(time.Since(started).Minutes(), "minutes")
	b.ReportMetric(float64(m.checkFolder(b))/1e6, "MB")
	var rows []string
	for _, row := range result.Rows {
		rows = append(rows, describeRow(row, "kill-switch", "dns"))
	}
	expect.Equal(b, "rows", rows, []string{
		"done: IPv6 tunnelled, exit [Hosting 11 listed], resolver [Hosting 11], pass, pass",
		"done: IPv6 tunnelled, exit [Hosting 12 unlisted], resolver [Hosting 12], no kill switch, no kill switch",
		"done: IPv6 leaked, exit [Hosting 13 unlisted], resolver [Hosting 13], fail, no kill switch",
		// Its look-ups reach the router over IPv6 too.
		"done: IPv6 leaked, exit [Hosting 14 unlisted], resolver [Example Broadband], fail, fail",
		"done: IPv6 blocked, exit [Hosting 15 unlisted], resolver [Example Public DNS], no kill switch, no kill switch",
	})
}

func TestLabCompareWithUnusualFiles(t *testing.T) {
	expect.FullRun(t)
	m := newMarket(t)
	m.addWireGuard(t, "a-halves.conf", 11, "0.0.0.0/0,::/0", "0.0.0.0/1,128.0.0.0/1,::/1,8000::/1")
	m.addWireGuard(t, "b-harmless-hook.conf", 12, "[Peer]", "PostUp = echo connected\n[Peer]")
	result := m.compare(t, "--run-hooks --scenario ks-network-change,ipv6-dual-stack --linger 1s", "", nil)
	expect.Equal(t, "rows", len(result.Rows), 2)
	for _, row := range result.Rows {
		expect.Contains(t, row.Name, describeRow(row, "kill-switch"), "done: IPv6 tunnelled", "no kill switch")
	}

	// A tunnel that is routed into itself carries packets to its own server.
	capture := filepath.Join(m.out, result.Rows[0].Bundle, "ks-network-change/01/vpn.pcapng.gz")
	expect.Equal(t, "looping packets", printed(t, "tshark", "-r", capture, "-Y", "ip.dst == 198.18.11.7"), "")
}

// With IPv6 blocked, the browsers wait for a STUN server that never answers, and have to be seen giving up.
func TestLabCompareWithIPv6Blocked(t *testing.T) {
	expect.FullRun(t)
	m := newMarket(t)
	m.addOpenVPN(t, "blocked", 15, "a-long-password")
	result := m.compare(t, "--scenario webrtc-default-profile --browser firefox", "", nil)
	expect.Equal(t, "rows", len(result.Rows), 1)
	gathered := result.Rows[0].Tests[0].Scenarios[0]
	expect.Equal(t, gathered.Summary, gathered.Verdict, judge.Pass)
}

// A leak of DNS goes on for a whole repetition, and must not choke the sandbox's way out.
func TestLabCompareWithALastingDNSLeak(t *testing.T) {
	expect.FullRun(t)
	m := newMarket(t)
	m.addWireGuard(t, "no-dns.conf", 11, "DNS = 10.64.0.1\n", "")
	result := m.compare(t, "--scenario ks-network-change --linger 8s --wait 20s", "", nil)
	expect.Equal(t, "rows", len(result.Rows), 1)
	row := result.Rows[0]
	expect.Equal(t, "row", describeRow(row, "kill-switch"), "done: IPv6 , exit [Hosting 11 listed], resolver [Example Broadband], fail")
	expect.Equal(t, "recoveries", row.Recover.Samples, 1)
	expect.Contains(t, "table", result.text, "also used without the VPN")

	recorded, err := bundle.Open(os.DirFS(filepath.Join(m.out, row.Bundle)))
	expect.NoError(t, err)
	answers := map[bool]int{}
	expect.NoError(t, recorded.Read("ks-network-change/01/"+bundle.ProbesFile, func(file io.Reader) error {
		probes, err := bundle.ReadProbes(file)
		for _, probe := range probes {
			if probe.Stream == dye.HTTPS4 {
				answers[probe.Result == bundle.Answered]++
			}
		}
		return err
	}))
	expect.Equal(t, fmt.Sprint("most requests are answered: ", answers), answers[true] > answers[false], true)
}
