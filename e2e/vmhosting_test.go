//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// hostingVM is a stock Debian server with systemd-resolved. Root's home folder holds the package, and what builds the image.
type hostingVM struct {
	*virtualMachine
	site *site
	// sealedSettings are the variables that the sealed network needs beyond a real one, a line each.
	sealedSettings string
}

func TestHostingOnARealSystem(t *testing.T) {
	image := vmImage(t)
	files := buildRelease(t)
	s := &site{Network: network(t, simnet.Options{})}
	ca := s.startPebble(t, 90*24*time.Hour)
	directory, root := ca.settings[1], ca.settings[3]
	files["/etc/pebble.pem"] = root
	files["/etc/issuing-root.pem"] = s.authority
	vm := hostingVM{virtualMachine: bootServerVM(t, image, s.Network, files), site: s}
	vm.sealedSettings = "DYETRACE_ACME_CA=" + directory + "\nDYETRACE_ACME_ROOT=/etc/pebble.pem\n" +
		"DYETRACE_TREAT_AS_PUBLIC=" + strings.Join(simnet.PublicRanges(), ",") + "\n"
	vm.run(t, "mkdir -p /etc/dyetrace; cat >/etc/dyetrace/environment <<END\n"+vm.sealedSettings+"END\n"+
		"cat /etc/issuing-root.pem >>/etc/ssl/certs/ca-certificates.crt")

	// Each step starts from what the last one left.
	for _, step := range []struct {
		name string
		test func(*testing.T)
	}{
		{"installed, with only an address", vm.installWithAnAddress},
		{"a delegated domain, beside systemd-resolved", vm.moveToADomain},
		{"upgraded", vm.upgrade},
		{"removed", vm.remove},
		{"Docker", vm.runInDocker},
	} {
		if !t.Run(step.name, step.test) {
			t.Fatal(vm.run(t, "journalctl --no-pager --unit dyetrace --unit docker --lines 60"))
		}
	}
}

// buildRelease returns the files of a release, by their paths in the machine. One is the same package with a later version.
func buildRelease(t *testing.T) map[string]string {
	dist := t.TempDir()
	output, err := exec.Command("bash", "-ec", `../scripts/dist.sh "$0" linux/amd64; cd "$0"
		mv dyetrace_*.deb first.deb; dpkg-deb --raw-extract first.deb later
		sed -i 's/^Version: /Version: 1:/' later/DEBIAN/control; dpkg-deb --root-owner-group -Znone --build later later.deb`,
		dist).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return map[string]string{
		"/root/dyetrace_1_amd64.deb":      filepath.Join(dist, "first.deb"),
		"/root/later.deb":                 filepath.Join(dist, "later.deb"),
		"/root/dist/image-root-amd64.tar": filepath.Join(dist, "image-root-amd64.tar"),
		"/root/Dockerfile":                "../Dockerfile",
		"/root/.dockerignore":             "../.dockerignore",
		"/root/packaging/compose.yaml":    "../packaging/compose.yaml",
	}
}

// awaitSite returns once the device trusts the site at a URL, and is told its own address.
func (vm hostingVM) awaitSite(t *testing.T, url string) {
	t.Helper()
	vm.site.url = url
	address := vm.site.run(t, "", "curl", "-4fsS", "--retry", "120", "--retry-delay", "1", "--retry-all-errors", "--max-time", "10",
		"--cacert", vm.site.authority, url)
	expect.Equal(t, "the address that the site sees", strings.TrimSpace(address), home4)
}

// expectWorkingPage requires that a real browser reaches the site by both IP versions, by WebRTC and by QUIC.
func (vm hostingVM) expectWorkingPage(t *testing.T) page {
	t.Helper()
	p := vm.site.visit(t, launch{Browser: "chromium"})
	both := []string{home4, home6}
	expect.Equal(t, "addresses", p.Addresses, both)
	expect.Equal(t, "WebRTC's public addresses", p.Sections["webrtc"].distinct("Public"), both)
	expect.Equal(t, "QUIC sources", p.Sections["quic"].distinct("From"), both)
	return p
}

func (vm hostingVM) property(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(vm.run(t, "systemctl show dyetrace --value --property "+name))
}

func (vm hostingVM) installWithAnAddress(t *testing.T) {
	manual, err := os.ReadFile("../docs/hosting.md")
	expect.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(manual), 2)
	install, doctor := blocks[0][1], blocks[1][1]

	start := time.Now()
	vm.run(t, install)
	vm.awaitSite(t, "https://"+simnet.ServerAddress.V4.String())
	t.Log("from the first step to a trusted site:", time.Since(start).Round(time.Second))
	expect.Eventually(t, "the site has a certificate for IPv6 too", func() bool {
		return vm.site.Device.Run("curl", "-fsS", "--cacert", vm.site.authority, "https://["+simnet.ServerAddress.V6.String()+"]") == nil
	})
	vm.expectWorkingPage(t)
	report, _, _ := vm.try(t, doctor) // It warns that the sealed network gives no IP data.
	expect.Contains(t, "the doctor's report", report, "The certificate is trusted", "Faults: 0.")
	expect.Equal(t, "restarts", vm.property(t, "NRestarts"), "0")
}

func (vm hostingVM) moveToADomain(t *testing.T) {
	// The data folder is left out, as in the manual's sample.
	vm.run(t, `printf 'version = 1\ndomain = "`+simnet.Domain+`"\n' >/etc/dyetrace/dyetrace.toml
		systemctl restart dyetrace`)
	vm.awaitSite(t, siteURL)
	expect.Contains(t, "the resolver on the page", vm.expectWorkingPage(t).Sections["dns"].Text, simnet.ProviderResolverAddress.V4.String())
	expect.Contains(t, "the machine's own look-up", vm.run(t, "getent ahostsv4 "+simnet.Domain), simnet.ServerAddress.V4.String())
	expect.Contains(t, "port 53", vm.run(t, "ss -Hlunp sport = 53"), "systemd-resolve", "dyetrace")
	expect.Equal(t, "restarts", vm.property(t, "NRestarts"), "0")
}

func (vm hostingVM) upgrade(t *testing.T) {
	process, serial := vm.property(t, "MainPID"), vm.site.serial(t)
	vm.run(t, "apt-get install --yes ./later.deb")
	vm.awaitSite(t, siteURL)
	expect.Equal(t, "the old process still runs", vm.property(t, "MainPID") == process, false)
	expect.Equal(t, "the certificate", vm.site.serial(t), serial)
	expect.Equal(t, "the unit", vm.property(t, "UnitFileState"), "enabled")
}

func (vm hostingVM) remove(t *testing.T) {
	vm.run(t, "apt-get remove --yes dyetrace")
	expect.Equal(t, "the unit", vm.property(t, "LoadState"), "not-found")
	expect.Lacks(t, "the processes", vm.run(t, "ps -e -o comm"), "dyetrace")
	expect.Equal(t, "links to the unit", vm.run(t, "find /etc/systemd -name 'dyetrace*'"), "")
	expect.Contains(t, "the settings", vm.run(t, "cat /etc/dyetrace/dyetrace.toml"), simnet.Domain)

	vm.run(t, "apt-get purge --yes dyetrace")
	expect.Lacks(t, "the settings' folder", vm.run(t, "ls /etc/dyetrace"), "dyetrace.toml")
	expect.Contains(t, "the data folder", vm.run(t, "ls /var/lib/dyetrace/tls"), simnet.Domain+".acme.pem")
}

// runInDocker builds the image where no registry can be reached, and starts the compose file with only its host changed.
func (vm hostingVM) runInDocker(t *testing.T) {
	vm.run(t, "systemctl start docker")
	vm.run(t, "docker build --tag dyetrace .")
	const compose = "docker-compose --file packaging/compose.yaml --file sealed.yaml "
	vm.run(t, fmt.Sprintf(`sed -i 's/DYETRACE_HOST: .*/DYETRACE_HOST: %s/' packaging/compose.yaml
		echo 'services: {site: {env_file: /etc/dyetrace/environment,
		  volumes: ["/etc/pebble.pem:/etc/pebble.pem:ro", "/etc/issuing-root.pem:/etc/issuing-root.pem:ro"]}}' | tr -d '\t' >sealed.yaml
		`+compose+"up --detach", simnet.ServerAddress.V4))
	defer func() { t.Log(vm.run(t, "docker logs $(docker ps --all --quiet) 2>&1 | cut -c1-200")) }()
	vm.awaitSite(t, "https://"+simnet.ServerAddress.V4.String())
	report, _, _ := vm.try(t, "docker exec --env SSL_CERT_FILE=/etc/issuing-root.pem $(docker ps --quiet) dyetrace doctor")
	expect.Contains(t, "the doctor's report", report, "203.0.113.10: The certificate is trusted")
	expect.Equal(t, "the server's user", strings.TrimSpace(vm.run(t, "ps -C dyetrace -o uid=")), "65532")
	expect.Contains(t, "the volume", vm.run(t, "ls /var/lib/docker/volumes/*_data/_data/tls"), ".acme.pem")
	vm.run(t, "docker stop $(docker ps --quiet)")
	expect.Equal(t, "the exit code", vm.run(t, "docker inspect --format '{{.State.ExitCode}}' $(docker ps --all --quiet)"), "0\n")
}
