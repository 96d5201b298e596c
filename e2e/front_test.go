//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// snippet returns the first block of code under a heading of the manual's page on hosting.
func (s *site) snippet(t *testing.T, heading string) string {
	t.Helper()
	manual, err := os.ReadFile("../docs/hosting.md")
	expect.NoError(t, err)
	found := regexp.MustCompile("(?s)# " + heading + "\n.*?```\\w+\n(.*?)```").FindSubmatch(manual)
	if found == nil {
		t.Fatalf("the manual has no snippet under %q", heading)
	}
	return strings.NewReplacer("leak.example.com", simnet.Domain, "/var/lib/dyetrace", s.Server.Dir).Replace(string(found[1]))
}

// settingsUnder returns the flags of the manual's command.
func (s *site) settingsUnder(t *testing.T, heading string) []string {
	return strings.Fields(strings.TrimPrefix(s.snippet(t, heading), "dyetrace serve"))
}

// startFront runs a proxy on the server, adding only what keeps it inside its folder.
func (s *site) startFront(t *testing.T, program, config string) {
	t.Helper()
	path := filepath.Join(s.Server.Dir, program+".conf")
	argsOf := map[string][]string{
		"nginx":   {"-e", "stderr", "-p", s.Server.Dir, "-c", path},
		"haproxy": {"-db", "-f", path},
		"caddy":   {"run", "--adapter", "caddyfile", "--config", path},
	}
	if program == "nginx" {
		found, err := exec.LookPath(program)
		expect.NoError(t, err)
		preamble := "daemon off; master_process off; user root; pid nginx.pid; events {}\n"
		module := filepath.Join(found, "../../lib/nginx/modules/ngx_stream_module.so")
		if _, err := os.Stat(module); err == nil {
			preamble = "load_module " + module + ";\n" + preamble
		}
		config = preamble + strings.Replace(config, "http {",
			"http { access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;",
			1)
	}
	expect.NoError(t, os.WriteFile(path, []byte(config), 0o644))
	process, err := s.Server.Launch(program, argsOf[program]...)
	expect.NoError(t, err)
	expect.Eventually(t, program+" listens", func() bool {
		if !process.Running() {
			t.Fatal(process.Output())
		}
		sockets, _ := s.Server.Output("ss", "-Hltn")
		return strings.Contains(sockets, ":80 ") && strings.Contains(sockets, ":443 ")
	})
}

func (s *site) connection(t *testing.T, args ...string) (c evidence.Connection) {
	t.Helper()
	body := s.run(t, "", "curl", append(args, "-sS", "--fail-with-body", "--cacert", s.authority, s.url+"/api/v1/connection")...)
	expect.NoError(t, json.Unmarshal([]byte(body), &c))
	return c
}

func headerNames(c evidence.Connection) (names []string) {
	for _, header := range c.Headers {
		names = append(names, strings.ToLower(header.Name))
	}
	return slices.Sorted(slices.Values(names))
}

func TestBehindAProxy(t *testing.T) {
	t.Parallel()
	for _, front := range []struct {
		program, heading string
		endsTLS, browse  bool
		settings         []string
	}{
		{program: "nginx", heading: "nginx, passing through"},
		{program: "haproxy", heading: "HAProxy, passing through", browse: true},
		{program: "nginx", heading: "nginx, ending TLS", endsTLS: true, browse: true},
		{program: "haproxy", heading: "HAProxy, ending TLS", endsTLS: true},
		{program: "caddy", heading: "Caddy, ending TLS", endsTLS: true, settings: []string{"--proxy-header", "X-Forwarded-Host"}},
	} {
		t.Run(front.heading, func(t *testing.T) {
			t.Parallel()
			s := &site{Network: network(t, simnet.Options{}), url: siteURL}
			writeIPData(t, s.Server.Dir)
			ca := s.startPebble(t, 90*24*time.Hour)
			command := "Passthrough"
			if front.endsTLS {
				command = "A proxy that ends TLS"
			}
			settings := slices.Concat(publicSettings, ca.settings, s.settingsUnder(t, command), front.settings)
			s.startUntil(t, "certificate obtained", settings)
			s.startFront(t, front.program, s.snippet(t, front.heading))

			for family, address := range map[string]string{"-4": home4, "-6": home6} {
				c := s.connection(t, family)
				expect.Equal(t, "address", c.IP.Address.String(), address)
				expect.Equal(t, "headers", slices.DeleteFunc(headerNames(c), func(name string) bool { return name == "host" }),
					[]string{"accept", "user-agent"})
				var lost evidence.Code
				if front.endsTLS {
					lost = evidence.BehindProxy
				}
				expect.Equal(t, "TCP, TLS, HTTP/2", []evidence.Code{c.TCP.Code, c.TLS.Code, c.HTTP2.Code},
					[]evidence.Code{evidence.BehindProxy, lost, lost})
			}
			claimed := s.connection(t, "-4", "-H", "X-Forwarded-For: "+detour4)
			expect.Equal(t, "the address of a visitor who claims another", claimed.IP.Address.String(), home4)
			expect.Contains(t, "their headers", fmt.Sprint(claimed.Headers), " "+detour4+" false}")
			expect.Contains(t, "a visit in clear that claims HTTPS",
				s.run(t, "", "curl", "-sS", "-d", "", "-H", "X-Forwarded-Proto: https", "http://"+simnet.Domain+"/api/v1/visits"), "needs HTTPS")
			s.checkGrades(t)
			expect.NoError(t, s.Server.SetResolvConf("nameserver "+simnet.PublicResolverAddress.V4.String()+"\n"))
			s.diagnose(t, s.Server, settings, 0)

			if !front.browse {
				return
			}
			s.check(t).expect(t, 0, "No VPN seems to hide you")
			p := s.visit(t, launch{Browser: "chromium"})
			expect.Equal(t, "addresses", p.Addresses, []string{home4, home6})
			expect.Equal(t, "tones", p.tones("ip", "webrtc", "dns", "quic", "tcp"),
				[]string{"consistent", "consistent", "consistent", "consistent", "unavailable"})
			plain.check(t, "summary", p)
			expect.Equal(t, "carrier", p.Sections["quic"].distinct("Measured by"), []string{"HTTP/3"})
			expect.Contains(t, "TCP", p.Sections["tcp"].Text, "the proxy's and not yours")
			if front.endsTLS {
				expect.Equal(t, "tones", p.tones("tls", "http2"), []string{"unavailable", "unavailable"})
				expect.Contains(t, "TLS", p.Sections["tls"].Text, "the proxy's and not yours")
			} else {
				expect.Equal(t, "pseudo-headers", p.Sections["http2"].fact("Pseudo-headers"), pseudoHeaders["chromium"])
				expect.Contains(t, "JA4", p.Sections["tls"].fact("JA4"), "t13d")
			}
		})
	}
}

// checkGrades has the server grade a visitor's proxy of each kind.
func (s *site) checkGrades(t *testing.T) {
	t.Helper()
	expect.NoError(t, s.Detour.SetResolvConf("nameserver "+simnet.PublicResolverAddress.V4.String()+"\n"))
	for i, kind := range [][2]string{{"elite", "DisableViaHeader Yes"}, {"anonymous", ""}, {"transparent", "XTinyproxy Yes"}} {
		port := 8001 + i
		config, err := s.Detour.WriteFile(kind[0]+".conf", fmt.Sprintf("Port %d\nListen %s\n%s\n", port, detour4, kind[1]))
		expect.NoError(t, err)
		_, err = s.Detour.Launch("tinyproxy", "-d", "-c", config)
		expect.NoError(t, err)
		expect.Eventually(t, "the proxy listens", func() bool {
			sockets, _ := s.Detour.Output("ss", "-Hltn", fmt.Sprint("sport = ", port))
			return sockets != ""
		})
		expect.Contains(t, kind[0], s.checkProxy(t, fmt.Sprint(detour4, ":", port)), `"anonymity":"`+kind[0]+`"`, "Example Mobile")
	}
}

func TestForwardedPorts(t *testing.T) {
	t.Parallel()
	const url = siteURL + ":9443"
	s := &site{Network: network(t, simnet.Options{}), url: url}
	writeIPData(t, s.Server.Dir)
	files := s.issue(t)
	serve(t, s.Server, url, slices.Concat(publicSettings, s.settingsUnder(t, "Other ports"), []string{
		"--tls-cert", files.Certificate, "--tls-key", files.Key, "--public-url", url, "--public-url", "http://" + simnet.Domain + ":9080",
	})...)
	expect.NoError(t, s.Server.Firewall(`table inet forwards {
		chain only { type filter hook prerouting priority raw; th dport { 8080, 8443 } drop; }
		chain translate { type nat hook prerouting priority dstnat
			meta l4proto { tcp, udp } th dport 9443 redirect to :8443; tcp dport 9080 redirect to :8080; }
	}`))
	checkReport(t, "chromium", s.visit(t, launch{Browser: "chromium", URL: "http://" + simnet.Domain + ":9080"}))
	s.checkGrades(t)
}

// A second proxy stands in for the CDN. It ends TLS, and connects to the first from an address of its own.
func TestBehindACDNAndAProxy(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: siteURL}
	writeIPData(t, s.Server.Dir)
	ca := s.startPebble(t, 90*24*time.Hour)
	s.startUntil(t, "certificate obtained",
		slices.Concat(publicSettings, ca.settings, s.settingsUnder(t, "A proxy that ends TLS"), []string{"--trusted-proxy", "127.0.0.2"}))
	s.startFront(t, "haproxy", strings.Replace(s.snippet(t, "HAProxy, ending TLS"), "127.0.0.1:8080", "127.0.0.1:8081 source 127.0.0.2", 1))
	s.startFront(t, "nginx", `http { server { listen 127.0.0.1:8081; location / {
		proxy_pass http://127.0.0.1:8080;
		proxy_set_header Host $host;
		proxy_set_header X-Real-IP $remote_addr;
		proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
	} } }`)
	expect.Eventually(t, "nginx listens", func() bool { return s.Server.Run("curl", "-sf", "127.0.0.1:8081/healthz") == nil })

	for family, address := range map[string]string{"-4": home4, "-6": home6} {
		c := s.connection(t, family)
		expect.Equal(t, "address", c.IP.Address.String(), address)
		expect.Equal(t, "headers", headerNames(c), []string{"accept", "host", "user-agent"})
	}
	claimed := s.connection(t, "-4", "-H", "X-Forwarded-For: "+detour4+", 127.0.0.2")
	expect.Equal(t, "the address of a visitor who claims to be the CDN", claimed.IP.Address.String(), home4)
	s.check(t).expect(t, 0, "No VPN seems to hide you")
}
