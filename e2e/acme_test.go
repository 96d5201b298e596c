//go:build linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
	"dyetrace/internal/server/certs"
)

const (
	siteURL    = "https://" + simnet.Domain
	ninetyDays = 90 * 24 * time.Hour
)

var (
	authorityAddress = simnet.NewPair("198.18.14.14", "2001:db8:14::14")
	// publicSettings are all that the sealed network needs beyond a real one.
	publicSettings = []string{"--domain", simnet.Domain, "--treat-as-public", strings.Join(simnet.PublicRanges(), ",")}
)

// pebble is Let's Encrypt's test authority, which validates through the public resolver.
type pebble struct {
	*sandbox.Process
	settings []string // for serve
}

// startPebble also makes the site's clients trust what it issues.
func (s *site) startPebble(t *testing.T, validity time.Duration) pebble {
	t.Helper()
	return s.startPebbleWith(t, map[string]time.Duration{"default": validity})
}

// startPebbleWith takes how long the certificates of each profile last.
func (s *site) startPebbleWith(t *testing.T, validities map[string]time.Duration) pebble {
	t.Helper()
	var profiles []string
	for name, validity := range validities {
		profiles = append(profiles, fmt.Sprintf(`%q: {"description": "", "validityPeriod": %.0f}`, name, validity.Seconds()))
	}
	host, err := s.AddHost("authority")
	expect.NoError(t, err)
	expect.NoError(t, s.Attach(host, authorityAddress))
	own, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := own.Issue(host.Dir, authorityAddress.V4.String())
	expect.NoError(t, err)
	config, err := host.WriteFile("pebble.json", fmt.Sprintf(`{"pebble": {
		"listenAddress": ":443", "managementListenAddress": ":15000", "certificate": %q, "privateKey": %q,
		"httpPort": 80, "profiles": {%s}}}`, files.Certificate, files.Key, strings.Join(profiles, ", ")))
	expect.NoError(t, err)
	process, err := host.Start("ACME directory available", "env", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0",
		"pebble", "-config", config, "-dnsserver", simnet.PublicResolverAddress.V4.String()+":53")
	expect.NoError(t, err)
	origin := "https://" + authorityAddress.V4.String()
	s.authority = filepath.Join(host.Dir, "issuing-root.pem")
	s.run(t, "", "curl", "-fsS", "--retry", "5", "--retry-connrefused", "--cacert", files.Authority, "-o", s.authority,
		origin+":15000/roots/0")
	return pebble{process, []string{"--acme-ca", origin + "/dir", "--acme-root", files.Authority}}
}

func (p pebble) orders() int { return strings.Count(p.Output(), "Added order") }

// startUntil runs the server until its output holds a text.
func (s *site) startUntil(t *testing.T, text string, settings ...[]string) *sandbox.Process {
	t.Helper()
	process, err := s.Server.Start(
		text,
		binary(),
		append([]string{"serve", "--offline", "--data-dir", s.Server.Dir}, slices.Concat(settings...)...)...)
	expect.NoError(t, err)
	return process
}

// serial is that of the certificate that the site serves, which must verify.
func (s *site) serial(t *testing.T) string {
	t.Helper()
	return s.run(t, "", "sh", "-c",
		`openssl s_client -verify_return_error -CAfile "$1" -connect "$2:443" </dev/null | openssl x509 -noout -serial`, "-", s.authority,
		simnet.Domain)
}

func TestOneCommandGetsACertificate(t *testing.T) {
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: siteURL}
	writeIPData(t, s.Server.Dir)
	ca := s.startPebble(t, ninetyDays)
	first := s.startUntil(t, "certificate obtained", publicSettings, ca.settings, []string{"--acme-email", "operator@example.org"})
	expect.Contains(t, "the first start", first.Output(), "to be ordered now", "ordering a certificate")
	checkReport(t, "chromium", s.visit(t, launch{Browser: "chromium"}))
	serial := s.serial(t)
	expect.Equal(t, "a challenge left behind", s.run(t, "", "dig", "+short", "TXT", "_acme-challenge."+simnet.Domain), "")
	info, err := os.Stat(filepath.Join(s.Server.Dir, "tls", simnet.Domain+".acme.pem"))
	expect.NoError(t, err)
	expect.Equal(t, "the key's mode", info.Mode().Perm(), 0o600)
	expect.Equal(t, "exit code", first.Stop(), 0)

	second := s.startUntil(t, "\n"+siteURL+"\n", publicSettings, ca.settings)
	expect.Equal(t, "the certificate after a restart", s.serial(t), serial)
	expect.Equal(t, "exit code", second.Stop(), 0)
	expect.Contains(t, "the second start", second.Output(), "valid until")
	expect.Lacks(t, "the second start", second.Output(), "ordering")
	expect.Equal(t, "orders", ca.orders(), 1)
}

func TestCertificateIsRenewedWithoutARestart(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: siteURL}
	ca := s.startPebble(t, 15*time.Second)

	// First, two ways to fail. The server says why, and runs on.
	for hint, settings := range map[string][]string{
		"--acme-root":     ca.settings[:2],
		"dyetrace doctor": slices.Concat(ca.settings, []string{"--domain", "undelegated.test"}),
	} {
		failing := s.startUntil(t, "retry_in=15s", publicSettings, settings)
		expect.Contains(t, "log", failing.Output(), "could not get a certificate", hint)
		expect.Equal(t, "exit code", failing.Stop(), 0)
	}

	server := s.startUntil(t, "certificate obtained", publicSettings, ca.settings)
	serial := s.serial(t)
	obtained := func() int { return strings.Count(server.Output(), "certificate obtained") }
	before := obtained()
	expect.Eventually(t, "it is renewed", func() bool { return obtained() > before })
	if s.serial(t) == serial {
		t.Errorf("the old certificate is still served:\n%s", server.Output())
	}
}

func TestCertificateFilesAreReloaded(t *testing.T) {
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: siteURL}
	files := s.issue(t)
	server := s.startUntil(t, "\n"+siteURL+"\n", publicSettings, []string{"--tls-cert", files.Certificate, "--tls-key", files.Key})
	awaitLog := func(text string) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		expect.Equal(t, "logged "+text, server.Await(ctx, text), true)
	}
	serial := s.serial(t)
	expect.NoError(t, os.WriteFile(files.Key, []byte("half a key"), 0o600))
	awaitLog("the last good one stays")
	expect.Equal(t, "the certificate beside a broken key", s.serial(t), serial)
	s.issue(t)
	awaitLog("certificate loaded")
	expect.Equal(t, "the old certificate is served", s.serial(t) == serial, false)
}
