//go:build linux

package e2e

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

var (
	home4, home6     = simnet.HomeAddress.V4.String(), simnet.HomeAddress.V6.String()
	detour4, detour6 = simnet.DetourAddress.V4.String(), simnet.DetourAddress.V6.String()
)

// site is a running server, and the device that visits it.
type site struct {
	*simnet.Network
	url       string
	authority string // the certificate that clients trust, in public mode
	// certificate is the server's own, in public mode.
	certificate certs.Files
	// process is the server, in public mode.
	process *sandbox.Process
}

// serve starts the binary, and checks at the end that it lived, stopped cleanly,
// and printed nothing after its URL: no error and no visitor's address.
func serve(t testing.TB, host *sandbox.Host, url string, args ...string) *sandbox.Process {
	t.Helper()
	process, err := host.Start("\n"+url+"\n", binary(), append([]string{"serve", "--offline", "--data-dir", host.Dir}, args...)...)
	expect.NoError(t, err)
	t.Cleanup(func() {
		expect.Equal(t, "the server is still running", process.Running(), true)
		expect.Equal(t, "the server's exit code", process.Stop(), 0)
		_, log, _ := strings.Cut(process.Output(), "\n"+url+"\n")
		expect.Equal(t, "the server's log", log, "")
	})
	return process
}

func publicSite(t testing.TB, options simnet.Options) *site {
	t.Helper()
	return publicSiteAt(t, "https://"+simnet.Domain, options)
}

func publicSiteAt(t testing.TB, url string, options simnet.Options, args ...string) *site {
	t.Helper()
	s := &site{Network: network(t, options), url: url}
	writeIPData(t, s.Server.Dir)
	s.servePublicly(t, args...)
	return s
}

// servePublicly starts the server with the IP data that is in its folder.
func (s *site) servePublicly(t testing.TB, args ...string) {
	t.Helper()
	files := s.issue(t)
	s.certificate = files
	s.process = serve(t, s.Server, s.url, append([]string{
		"--domain", simnet.Domain, "--tls-cert", files.Certificate, "--tls-key", files.Key,
		"--treat-as-public", strings.Join(simnet.PublicRanges(), ","),
	}, args...)...)
}

// issue writes a certificate into the server's folder, and makes the site's clients trust it.
func (s *site) issue(t testing.TB) certs.Files {
	t.Helper()
	return s.certify(t, zone.Domain(simnet.Domain).CertificateNames()...)
}

// certify is issue for other names or addresses.
func (s *site) certify(t testing.TB, names ...string) certs.Files {
	t.Helper()
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(s.Server.Dir, names...)
	expect.NoError(t, err)
	s.authority = files.Authority
	return files
}

// localSite runs `dyetrace serve` on the device itself, with no flag about its mode.
func localSite(t *testing.T) *site {
	t.Helper()
	s := &site{Network: network(t, simnet.Options{}), url: "http://localhost:8080"}
	serve(t, s.Device, s.url)
	return s
}

func network(t testing.TB, options simnet.Options) *simnet.Network {
	t.Helper()
	needSandbox(t)
	n, err := simnet.New(options)
	expect.NoError(t, err)
	t.Cleanup(n.Close)
	return n
}

// writeIPData puts the provider and the VPN in Amsterdam, and the detour in Lyon.
func writeIPData(t testing.TB, dir string) {
	amsterdam := ipdatatest.City("NL", "Netherlands", "North Holland", "Amsterdam", "Europe/Amsterdam")
	lyon := ipdatatest.City("FR", "France", "Auvergne-Rhône-Alpes", "Lyon", "Europe/Paris")
	networks, cities := map[string]mmdbtype.Map{}, map[string]mmdbtype.Map{}
	for prefixes, records := range map[[2]string][2]mmdbtype.Map{
		{"198.51.100.0/24", "2001:db8:1::/48"}: {ipdatatest.Network(64500, "Example Broadband"), amsterdam},
		{"198.19.0.0/24", "2001:db8:2::/48"}:   {ipdatatest.Network(64501, "Example Mobile"), lyon},
		{"198.18.53.0/24", "2001:db8:3::/48"}:  {ipdatatest.Network(64502, "Example Public DNS"), lyon},
		{"198.18.7.0/24", "2001:db8:7::/48"}:   {ipdatatest.Network(64503, "Example VPN"), amsterdam},
	} {
		for _, prefix := range prefixes {
			networks[prefix], cities[prefix] = records[0], records[1]
		}
	}
	ipdatatest.Write(t, filepath.Join(dir, "asn.mmdb"), "Test-ASN", networks)
	ipdatatest.Write(t, filepath.Join(dir, "city.mmdb"), "Test-City", cities)
	expect.NoError(t, os.Mkdir(filepath.Join(dir, "lists"), 0o755))
	for name, content := range map[string]string{"vpn.txt": "198.18.7.0/24\n2001:db8:7::/48\n", "isp.txt": "AS64500\nAS64501\n"} {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, "lists", name), []byte(content), 0o644))
	}
}

// run returns what a program on the device prints.
func (s *site) run(t testing.TB, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	command := s.Device.Command(ctx, program, args...)
	command.Stdin, command.Stderr, command.WaitDelay = strings.NewReader(input), &stderr, time.Second
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, output, stderr.String())
	}
	return string(output)
}
