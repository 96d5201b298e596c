//go:build linux

package e2e

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/certs/certstest"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/lab/sandbox"
	"dyetrace/internal/lab/simnet"
	"dyetrace/internal/zone"
)

var (
	home4, home6     = simnet.HomeAddress.V4.String(), simnet.HomeAddress.V6.String()
	detour4, detour6 = simnet.DetourAddress.V4.String(), simnet.DetourAddress.V6.String()
)

// site is a running server, and the device that visits it.
type site struct {
	*simnet.Network // nil in local mode
	device          *sandbox.Host
	url             string
	authority       string // the certificate that clients trust
}

// serve starts the binary, and checks at the end that it lived, stopped cleanly,
// and printed nothing after its URL: no error and no visitor's address.
func serve(t *testing.T, host *sandbox.Host, url string, args ...string) {
	t.Helper()
	process, err := host.Start("\n"+url+"\n", binary(), append([]string{"serve", "--offline", "--data-dir", host.Dir}, args...)...)
	expect.NoError(t, err)
	t.Cleanup(func() {
		expect.Equal(t, "the server is still running", process.Running(), true)
		expect.Equal(t, "the server's exit code", process.Stop(), 0)
		_, log, _ := strings.Cut(process.Output(), "\n"+url+"\n")
		expect.Equal(t, "the server's log", log, "")
	})
}

func publicSite(t *testing.T, options simnet.Options) *site {
	t.Helper()
	return publicSiteAt(t, "https://"+simnet.Domain, options)
}

func publicSiteAt(t *testing.T, url string, options simnet.Options, args ...string) *site {
	t.Helper()
	needSandbox(t)
	network, err := simnet.New(options)
	expect.NoError(t, err)
	t.Cleanup(network.Close)

	dir := network.Server.Dir
	provider, detour := ipdatatest.Network(64500, "Example Broadband"), ipdatatest.Network(64501, "Example Mobile")
	publicDNS := ipdatatest.Network(64502, "Example Public DNS")
	ipdatatest.Write(t, filepath.Join(dir, "asn.mmdb"), "Test-ASN", map[string]mmdbtype.Map{
		"198.51.100.0/24": provider, "2001:db8:1::/48": provider, "198.19.0.0/24": detour, "2001:db8:2::/48": detour,
		"198.18.53.0/24": publicDNS, "2001:db8:3::/48": publicDNS,
	})
	amsterdam := ipdatatest.City("NL", "Netherlands", "North Holland", "Amsterdam", "Europe/Amsterdam")
	lyon := ipdatatest.City("FR", "France", "Auvergne-Rhône-Alpes", "Lyon", "Europe/Paris")
	ipdatatest.Write(t, filepath.Join(dir, "city.mmdb"), "Test-City", map[string]mmdbtype.Map{
		"198.51.100.0/24": amsterdam, "2001:db8:1::/48": amsterdam, "198.19.0.0/24": lyon, "2001:db8:2::/48": lyon,
	})

	files := certstest.Issue(t, dir, zone.Domain(simnet.Domain).CertificateNames()...)
	s := &site{Network: network, device: network.Device, url: url, authority: files.Authority}
	serve(t, network.Server, s.url, append([]string{
		"--domain", simnet.Domain, "--tls-cert", files.Certificate, "--tls-key", files.Key,
		"--treat-as-public", strings.Join(simnet.PublicRanges(), ","),
	}, args...)...)
	return s
}

// localSite runs `dyetrace serve` on the device itself, with no flag about its mode.
func localSite(t *testing.T) *site {
	t.Helper()
	needSandbox(t)
	network, err := simnet.New(simnet.Options{})
	expect.NoError(t, err)
	t.Cleanup(network.Close)
	s := &site{device: network.Device, url: "http://localhost:8080"}
	serve(t, s.device, s.url)
	return s
}

// run returns what a program on the device prints.
func (s *site) run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	command := s.device.Command(ctx, program, args...)
	command.Stdin, command.Stderr, command.WaitDelay = strings.NewReader(input), &stderr, time.Second
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, output, stderr.String())
	}
	return string(output)
}
