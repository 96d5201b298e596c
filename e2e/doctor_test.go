//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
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
	"dyetrace/internal/server/doctor"
)

var server4, server6 = simnet.ServerAddress.V4.String(), simnet.ServerAddress.V6.String()

func (s *site) runDoctor(t *testing.T, host *sandbox.Host, settings ...string) (output string, exitCode int) {
	t.Helper()
	command := host.Command(t.Context(), binary(), append([]string{"doctor", "--offline", "--data-dir", s.Server.Dir}, settings...)...)
	command.Env = append(command.Env, "SSL_CERT_FILE="+s.authority)
	printed, _ := command.CombinedOutput()
	return string(printed), command.ProcessState.ExitCode()
}

// diagnose checks the exit code, and exactly which checks complain. It returns their words.
func (s *site) diagnose(t *testing.T, host *sandbox.Host, settings []string, exitCode int, complaints ...string) string {
	t.Helper()
	output, code := s.runDoctor(t, host, append([]string{"--json"}, settings...)...)
	var report doctor.Report
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var got []string
	words := ""
	for _, f := range report.Findings {
		if f.Status == doctor.Fail || f.Status == doctor.Warning {
			got, words = append(got, f.Check+" "+string(f.Status)), words+fmt.Sprintln(f.Summary, f.Fix, f.Records)
		}
	}
	expect.Equal(t, "complaints\n"+words, slices.Compact(got), complaints)
	expect.Equal(t, "exit code", code, exitCode)
	return words
}

// delegate gives the server a resolver whose root zone has a name server to ask, and holds the given records.
func (s *site) delegate(t *testing.T, records string) {
	t.Helper()
	rootAddress, resolverAddress := simnet.NewPair("198.18.4.4", "2001:db8:4::4"), simnet.NewPair("198.18.4.53", "2001:db8:4::53")
	for name, address := range map[string]simnet.Pair{"root": rootAddress, "resolver": resolverAddress} {
		host, err := s.AddHost(name)
		expect.NoError(t, err)
		expect.NoError(t, s.Attach(host, address))
		zone := fmt.Sprintf(". 60 SOA root. root. 1 60 60 60 60\n. NS root.\nroot. A %s\n%s\n", rootAddress.V4,
			strings.ReplaceAll(records, "@", simnet.Domain+"."))
		expect.NoError(t, simnet.StartResolver(host, simnet.Resolver{Listen: address.All(), RootZone: zone, ServesRoot: name == "root"}))
	}
	expect.NoError(t, s.Server.SetResolvConf("nameserver "+resolverAddress.V4.String()+"\noptions timeout:2 attempts:1\n"))
}

var rightRecords = "@ NS ns.@\nns.@ A " + server4 + "\nns.@ AAAA " + server6

// patient is a site with IP data, a certificate and a delegation, whose server has not started.
func patient(t *testing.T, records string) (s *site, settings []string) {
	t.Parallel()
	s = &site{Network: network(t, simnet.Options{}), url: siteURL}
	writeIPData(t, s.Server.Dir)
	s.delegate(t, records)
	files := s.issue(t)
	return s, slices.Concat(publicSettings, []string{"--tls-cert", files.Certificate, "--tls-key", files.Key})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	t.Run("healthy, then a firewall, stale data and a wrong clock", func(t *testing.T) {
		s, _ := patient(t, rightRecords)
		ca := s.startPebble(t, 90*24*time.Hour)
		settings := slices.Concat(publicSettings, ca.settings)
		s.startUntil(t, "certificate obtained", settings)
		output, code := s.runDoctor(t, s.Server, settings...)
		t.Log("\n" + output)
		expect.Equal(t, "exit code", code, 0)
		expect.Equal(t, "ports that answer", strings.Count(output, "ok       port"), 14)
		expect.Lacks(t, "the report", output, "skipped", "warning", "fail", "fix")
		expect.Equal(t, "orders", ca.orders(), 1)
		fromOutside := slices.Concat(settings, []string{"--public-ip", server4 + "," + server6})
		s.diagnose(t, s.Device, fromOutside, 0)

		long := time.Now().AddDate(-1, 0, 0)
		expect.NoError(t, os.Chtimes(filepath.Join(s.Server.Dir, "lists", "vpn.txt"), long, long))
		expect.Contains(t, "stale data", s.diagnose(t, s.Server, settings, 3, "data warning"), "vpn.txt is stale",
			long.UTC().Format(time.DateOnly))

		expect.NoError(t, s.Server.Firewall("table ip6 wall { chain in { type filter hook input priority filter; udp dport 3478 drop; }; }"))
		words := s.diagnose(t, s.Server, slices.Concat(settings, s.slowAuthority(t)), 1, "port fail", "clock fail", "data warning")
		expect.Contains(t, "the words", words, "STUN at ["+server6+"]:3478", "Open UDP port 3478 for IPv6", "3h0m0s ahead")
		expect.Lacks(t, "the words", words, server4)
	})

	for name, fault := range map[string]struct {
		records, says string
		complaints    []string
	}{
		"no delegation": {"", "does not delegate", []string{"delegation fail", "look-up fail"}},
		"old glue":      {"@ NS ns.@\nns.@ A 198.18.4.4", "at 198.18.4.4", []string{"delegation fail", "look-up fail"}},
		"a DS record":   {rightRecords + "\n@ DS 1 13 2 " + strings.Repeat("ab", 32), "Remove the DS record", []string{"delegation fail"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, settings := patient(t, fault.records)
			s.startUntil(t, "\n"+siteURL+"\n", settings)
			words := s.diagnose(t, s.Server, settings, 1, fault.complaints...)
			expect.Contains(t, "the words", words, fault.says)
		})
	}

	t.Run("the server starts beside a resolver on loopback", func(t *testing.T) {
		s, settings := patient(t, rightRecords)
		var stub net.PacketConn
		expect.NoError(t, s.Server.Do(func() (err error) {
			stub, err = net.ListenPacket("udp", "127.0.0.53:53")
			return err
		}))
		defer func() { _ = stub.Close() }()
		s.startUntil(t, "\n"+siteURL+"\n", settings)
		output, code := s.runDoctor(t, s.Server, settings...)
		t.Log("\n" + output)
		expect.Equal(t, "exit code", code, 0)
		expect.Equal(t, "DNS ports that answer", strings.Count(output, "ok       port        DNS"), 4)
	})

	t.Run("another name server keeps the server from starting", func(t *testing.T) {
		s, settings := patient(t, rightRecords)
		var other net.PacketConn
		expect.NoError(t, s.Server.Do(func() (err error) {
			other, err = net.ListenPacket("udp", ":53")
			return err
		}))
		defer func() { _ = other.Close() }()
		s.startUntil(t, "another name server holds the port", settings)
		output, code := s.runDoctor(t, s.Server, settings...)
		expect.Equal(t, "exit code", code, 1)
		expect.Contains(t, "the report", output, "ok       delegation", "Start 'dyetrace serve'", "ns.dyetrace.test. AAAA  "+server6)
	})

	t.Run("a relay hides sources, and the certificate lacks a name", func(t *testing.T) {
		s, settings := patient(t, rightRecords)
		authority, err := certs.NewAuthority()
		expect.NoError(t, err)
		_, err = authority.Issue(s.Server.Dir, simnet.Domain, "*."+simnet.Domain)
		expect.NoError(t, err)
		settings = append(settings, "--https", ":8443", "--quic", ":443", "--public-url", siteURL)
		s.startUntil(t, "\n"+siteURL+"\n", settings)
		// As Docker's proxy for published ports does.
		s.startFront(t, "haproxy", "listen relay\n bind :::443 v4v6\n server dyetrace 127.0.0.1:8443\n")
		words := s.diagnose(t, s.Server, settings, 1, "source fail", "certificate fail")
		expect.Contains(t, "the words", words, "sees 127.0.0.1", "--network host", "does not cover *.dns."+simnet.Domain)
	})

	t.Run("a proxy passes its own TLS off as the visitor's", func(t *testing.T) {
		s, settings := patient(t, rightRecords)
		settings = append(settings, "--trusted-proxy", "localhost", "--https", "localhost:8443", "--http", "localhost:8080")
		s.startUntil(t, "\n"+siteURL+"\n", settings)
		expect.NoError(t, s.Server.Run("sh", "-c", "cd; cat certificate.pem key.pem >both.pem"))
		s.startFront(t, "haproxy", "listen plain\n bind :::80 v4v6\n server dyetrace 127.0.0.1:8080 send-proxy\n"+
			"listen secure\n bind :::443 v4v6 ssl crt "+s.Server.Dir+"/both.pem\n server dyetrace 127.0.0.1:8443 send-proxy ssl verify none\n")
		expect.Contains(t, "the words", s.diagnose(t, s.Server, settings, 1, "proxy fail"), "shown as every visitor's")
	})

	t.Run("no certificate yet", func(t *testing.T) {
		s, _ := patient(t, rightRecords)
		settings := slices.Concat(publicSettings, []string{"--acme-ca", "https://ca.test/dir"})
		s.startUntil(t, "retry_in", settings)
		expect.Contains(t, "the words", s.diagnose(t, s.Server, settings, 1, "certificate fail", "authority fail"),
			"no certificate to offer yet", "ca.test")
	})

	for name, fault := range map[string][3]string{
		"a proxy names nobody":        {"X-Forwarded-For $proxy_add_x_forwarded_for", "X-Other 1", "nor an address in X-Forwarded-For"},
		"a proxy adds a header":       {"Host $host;", "Host $host; proxy_set_header X-Forwarded-Host $host;", "--proxy-header X-Forwarded-Host"},
		"a proxy hides the visitor's": {"$proxy_add_x_forwarded_for", "$remote_addr", "would look clean"},
	} {
		t.Run(name, func(t *testing.T) {
			s, settings := patient(t, rightRecords)
			settings = append(settings, s.settingsUnder(t, "Passthrough")...)
			s.startUntil(t, "\n"+siteURL+"\n", settings)
			s.startFront(t, "nginx", strings.Replace(s.snippet(t, "nginx, passing through"), fault[0], fault[1], 1))
			expect.Contains(t, "the words", s.diagnose(t, s.Server, settings, 1, "proxy fail"), fault[2])
		})
	}
}

// slowAuthority returns the settings for a directory whose clock is three hours behind.
func (s *site) slowAuthority(t *testing.T) []string {
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(s.Detour.Dir, detour4)
	expect.NoError(t, err)
	var listener net.Listener
	expect.NoError(t, s.Detour.Do(func() (err error) {
		listener, err = net.Listen("tcp", detour4+":443")
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.ServeTLS(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(-3*time.Hour).UTC().Format(http.TimeFormat))
		}), files.Certificate, files.Key)
	}()
	return []string{"--acme-ca", "https://" + detour4 + "/dir", "--acme-root", files.Authority}
}
