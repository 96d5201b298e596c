package resolvers

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"

	"dyetrace/internal/expect"
)

func describe(resolvers []Resolver) (lines []string) {
	for _, r := range resolvers {
		line := r.Address.String()
		if !r.Address.IsValid() {
			line = "anywhere"
		}
		add := func(applies bool, words ...any) {
			if applies {
				line += " " + fmt.Sprint(words...)
			}
		}
		add(r.Encrypted, "TLS")
		add(r.Device != "", "on ", r.Device)
		add(r.Source.IsValid(), "from ", r.Source)
		add(len(r.Domains) > 0, "for ", strings.Join(r.Domains, ","))
		add(r.Standby, "later")
		lines = append(lines, line)
	}
	return lines
}

func filesOf(contents map[string]string) *files {
	root := fstest.MapFS{}
	for name, content := range contents {
		root[strings.TrimPrefix(name, "/")] = &fstest.MapFile{Data: []byte(content)}
	}
	return &files{root: root, folder: "/etc"}
}

func TestNameServers(t *testing.T) {
	found := NameServers("# nameserver 192.0.2.1\r\nnameserver\t10.64.0.1 # the VPN\r\nsearch lan\nnameserver fe80::1%wifi\nnameserver x\n")
	expect.Equal(t, "servers", fmt.Sprint(found), "[10.64.0.1 fe80::1%wifi]")
}

// What glibc asks was seen with getent and a capture.
func TestEveryReadersNameServersCount(t *testing.T) {
	const three = " nameserver 10.0.0.1\n nameserver 10.0.0.2\n nameserver 10.0.0.3\n"
	for content, want := range map[string]string{
		"nameserver 192.168.001.010\nnameserver 10.64.0.1\n":                    "[192.168.1.8 10.64.0.1]",
		"nameserver 10.1\nnameserver 10.64.0.1\n":                               "[10.0.0.1 10.64.0.1]",
		three + "nameserver 192.168.1.1\n":                                      "[192.168.1.1 10.0.0.1 10.0.0.2 10.0.0.3]",
		strings.ReplaceAll(three, " name", "name") + "nameserver 192.168.1.1\n": "[10.0.0.1 10.0.0.2 10.0.0.3]",
		"": "[127.0.0.1]",
	} {
		expect.Equal(t, content, fmt.Sprint(askedByPrograms(content)), want)
	}
}

func TestOnlyPrivateDomainsMayGoElsewhere(t *testing.T) {
	for domain, want := range map[string][2]bool{
		"lan": {false, false}, "home.arpa": {false, false}, "1.168.192.in-addr.arpa": {false, false}, "fritz.box": {false, false},
		"com": {true, true}, "CO.UK.": {true, true}, "example.org": {true, false},
	} {
		for i, program := range []string{Dnsmasq, Resolved} {
			expect.Equal(t, domain+" in "+program, Resolver{Program: program, Domains: []string{domain}}.TakesPublicNames(), want[i])
		}
	}
}

// The expected resolvers follow dnsmasq(8).
func TestDnsmasq(t *testing.T) {
	system := map[string]string{
		"/etc/resolv.conf":        "nameserver 192.168.1.1\n",
		"/etc/dnsmasq.conf":       "#server=192.0.2.1\n  server = 10.64.0.1  # the VPN\r\nserver=/lan/home/192.168.1.1\nserver=/ads/\n",
		"/etc/dnsmasq.d/a.conf":   "no-resolv\nserver=9.9.9.9#5353@wifi\n",
		"/etc/dnsmasq.d/b.old":    "server=192.0.2.2\n",
		"/etc/dnsmasq.d/.hidden":  "server=192.0.2.3\n",
		"/run/dnsmasq/resolv.cfg": "nameserver 192.0.2.4\n",
		"/etc/loop.conf":          "conf-file=loop.conf\n",
	}
	fromMainFile := []string{"10.64.0.1:53", "192.168.1.1:53 for lan,home"}
	for arguments, want := range map[string][]string{
		"":                               append(fromMainFile, "192.168.1.1:53"),
		"-k -r /run/dnsmasq/resolv.cfg":  append(fromMainFile, "192.0.2.4:53"),
		"-7 /etc/dnsmasq.d,.old":         append([]string{"9.9.9.9:5353 on wifi"}, fromMainFile...),
		"-7 /etc/dnsmasq.d,*.old -R":     append([]string{"192.0.2.2:53"}, fromMainFile...),
		"--conf-file -kR -S 2001:db8::1": {"[2001:db8::1]:53"},

		"--conf-file=/dev/null --no-resolv --listen-address=127.0.0.1 --server=/#/9.9.9.9@192.168.1.10": {"9.9.9.9:53 from 192.168.1.10"},
	} {
		found, isComplete := readDnsmasq(strings.Fields(arguments), filesOf(system))
		expect.Equal(t, arguments, describe(found), want)
		expect.Equal(t, arguments+" is complete", isComplete, true)
	}
	for _, arguments := range []string{"-C /missing.conf", "--enable-dbus=org.example", "-S resolver.example", "-C /etc/loop.conf"} {
		_, isComplete := readDnsmasq(strings.Fields(arguments), filesOf(system))
		expect.Equal(t, arguments+" is complete", isComplete, false)
	}
}

// The expected resolvers follow unbound.conf(5).
func TestUnbound(t *testing.T) {
	const forwardAll = "forward-zone:\n\tname: \".\"\n"
	for config, want := range map[string][]string{
		"server:\n  verbosity: 1\n":                                                                {"anywhere"},
		"server: outgoing-interface: 192.168.1.10":                                                 {"anywhere from 192.168.1.10"},
		forwardAll + "\tforward-addr: 10.64.0.1 # VPN\r\n":                                         {"10.64.0.1:53"},
		forwardAll + "\tforward-addr: 10.64.0.1\n\tforward-first: yes\n":                           {"10.64.0.1:53", "anywhere"},
		forwardAll + "\tforward-tls-upstream: yes\n\tforward-addr: 2620:fe::fe#dns.example\n":      {"[2620:fe::fe]:853 TLS"},
		"forward-zone: name: lan. forward-addr: 192.168.1.1@5353\nstub-zone:\n  name: \".\"\n":     {"192.168.1.1:5353 for lan", "anywhere"},
		"include-toplevel: \"/etc/unbound/conf.d/*.conf\"\n# forward-zone:\nserver:\n  port: 53\n": {"9.9.9.9:53"},
	} {
		system := filesOf(map[string]string{"/etc/own.conf": config, "/etc/unbound/conf.d/a.conf": forwardAll + "forward-addr: 9.9.9.9"})
		found, isComplete := readUnbound([]string{"-d", "-c", "own.conf"}, system)
		expect.Equal(t, config, describe(found), want)
		expect.Equal(t, config+" is complete", isComplete, true)
	}
	_, isComplete := readUnbound(nil, filesOf(nil))
	expect.Equal(t, "without its file, it is complete", isComplete, false)
}

// The expected resolvers follow "Protocols and routing" in systemd-resolved.service(8).
func TestResolvedScopes(t *testing.T) {
	at := func(addr string) []netip.AddrPort {
		return []netip.AddrPort{netip.AddrPortFrom(netip.MustParseAddr(addr), 0)}
	}
	none := scope{isDefault: true}
	global := scope{servers: at("9.9.9.9"), isDefault: true, usesTLS: true}
	wifi := scope{link: "wifi", servers: at("192.168.1.1"), domains: []string{"lan"}, isDefault: true}
	tunnel := scope{link: "wg0", isTunnel: true, servers: at("10.64.0.1"), isDefault: true}
	exclusive := tunnel
	exclusive.domains = []string{"."}
	for name, c := range map[string]struct {
		scopes []scope
		want   []string
	}{
		"both links are asked":       {[]scope{none, wifi, tunnel}, []string{"192.168.1.1:53 on wifi", "10.64.0.1:53 on wg0"}},
		"the tunnel takes all":       {[]scope{none, wifi, exclusive}, []string{"192.168.1.1:53 on wifi for lan later", "10.64.0.1:53 on wg0"}},
		"a global server waits":      {[]scope{global, exclusive}, []string{"9.9.9.9:853 TLS later", "10.64.0.1:53 on wg0"}},
		"the fallback waits":         {[]scope{none, exclusive}, []string{"10.64.0.1:53 on wg0", "192.0.2.53:53 later"}},
		"only the fallback is there": {[]scope{none}, []string{"192.0.2.53:53"}},
	} {
		expect.Equal(t, name, describe(resolversOfScopes(c.scopes, at("192.0.2.53"))), c.want)
	}
}
