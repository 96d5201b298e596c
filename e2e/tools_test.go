//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/dnstest"
	"dyetrace/internal/netsim/sandbox"
	"dyetrace/internal/netsim/simnet"
)

const toolZone = `2.0.0.127.one.example. A 127.0.0.2
7.100.51.198.one.example. A 127.0.0.2
7.100.51.198.one.example. TXT "<marquee>listed</marquee>"
2.0.0.127.two.example. A 127.0.0.2
7.100.51.198.in-addr.arpa. PTR dsl-7.isp.example.
home.example. A 198.51.100.7
home.example. TXT "<img src=x>"
proxy.example. A 198.19.0.9
fickle.example. A 198.19.0.9
mixed.example. A 198.19.0.9
mixed.example. A 10.1.1.1
mixed6.example. A 198.19.0.9
mixed6.example. AAAA ::1
ours.example. A 203.0.113.10
`

var toolSettings = []string{
	"--resolver",
	detour4,
	"--lookup-resolver",
	detour4 + "," + detour4 + ":5353",
	"--blocklist",
	"one.example,two.example,servfail.example",
}

func toolSite(t *testing.T, args ...string) *site {
	t.Helper()
	s := publicSiteAt(t, "https://"+simnet.Domain, simnet.Options{}, slices.Concat(toolSettings, args)...)
	s.startToolPeers(t)
	return s
}

// startToolPeers puts the resolvers of toolSettings, and proxies of each kind, on the detour.
func (s *site) startToolPeers(t *testing.T) {
	t.Helper()
	var asked atomic.Int32
	dnstest.Serve(
		t,
		toolZone,
		dnstest.Options{Address: netip.MustParseAddrPort(detour4 + ":53"), Inside: s.Detour.Do, Change: func(response *dns.Msg) {
			if response.Question[0].Name == "fickle.example." && len(response.Answer) > 0 && asked.Add(1) > 1 {
				response.Answer[0].(*dns.A).A = net.IPv4(127, 0, 0, 1)
			}
		}},
	)
	dnstest.Serve(t, toolZone+"home.example. A 198.51.100.8",
		dnstest.Options{Address: netip.MustParseAddrPort(detour4 + ":5353"), Inside: s.Detour.Do})

	expect.NoError(t, s.Detour.SetResolvConf("nameserver "+simnet.PublicResolverAddress.V4.String()+"\n"))
	for port, setting := range map[int]string{
		8001: "XTinyproxy Yes",
		8002: "",
		8003: "DisableViaHeader Yes",
		8004: "BasicAuth me hunter2",
		8005: "Allow 127.0.0.1",
	} {
		config, err := s.Detour.WriteFile(fmt.Sprint(port, ".conf"),
			fmt.Sprintf("Port %d\nListen %s\nLogLevel Info\n%s\n", port, detour4, setting))
		expect.NoError(t, err)
		_, err = s.Detour.Launch("tinyproxy", "-d", "-c", config)
		expect.NoError(t, err)
	}
	for _, args := range []string{"-p 1080", "-p 1081 -u me -P hunter2"} {
		_, err := s.Detour.Launch("microsocks", strings.Fields(args)...)
		expect.NoError(t, err)
	}
	expect.Eventually(t, "the proxies listen", func() bool {
		sockets, _ := s.Detour.Output("ss", "-Hltn", "sport > 1000 and sport != 5353")
		return strings.Count(sockets, "\n") == 7
	})
}

// answerWith listens on a host, and greets each connection.
func answerWith(t *testing.T, host *sandbox.Host, address, greeting string) (connections *atomic.Int32) {
	var listener net.Listener
	expect.NoError(t, host.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	connections = new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			go func() {
				_, _ = io.WriteString(conn, greeting)
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}()
		}
	}()
	return connections
}

func (s *site) post(t *testing.T, route, body string, args ...string) string {
	t.Helper()
	return s.run(t, body, "curl", append(args, "-sS", "--cacert", s.authority, "--data-binary", "@-", s.url+"/api/v1/"+route)...)
}

func (s *site) checkProxy(t *testing.T, proxy string) string {
	t.Helper()
	body, _ := json.Marshal(map[string]string{"host": proxy})
	return s.post(t, "proxy", string(body))
}

func TestProxyChecker(t *testing.T) {
	t.Parallel()
	s := toolSite(t, "--rate-limits", "off")
	elsewhere := answerWith(t, s.Detour, ":9003", "")
	answerWith(t, s.Detour, ":9000", "SSH-2.0-SECRET\r\n")
	answerWith(t, s.Detour, ":9001",
		"HTTP/1.1 302 SECRET\r\nServer: SECRET\r\nLocation: http://"+detour4+":9003/SECRET\r\nContent-Length: 6\r\n\r\nSECRET")
	answerWith(t, s.Detour, ":9002", "HTTP/1.1 200 OK\r\n"+strings.Repeat("X-Secret: SECRET\r\n", 50_000))
	expect.NoError(t, s.Detour.Firewall(`table inet quiet { chain input { type filter hook input priority 0; tcp dport 9009 drop; }; }`))
	for proxy, want := range map[string][]string{
		"proxy.example:8001": {`"anonymity":"transparent"`, `{"name":"X-Tinyproxy","value":"203.0.113.10"}`},
		"proxy.example:8002": {`"anonymity":"anonymous"`, `"name":"Via"`},
		"proxy.example:8003": {
			`"anonymity":"elite"}`, "The proxy works", `"country_code":"FR"`, "Example Mobile", `"total_ms"`,
		},
		"proxy.example:8004:me:hunter2":           {`"anonymity":"anonymous"`},
		"proxy.example:8004:me:hunter2x":          {`"wrong_login"`},
		"proxy.example:8004":                      {`"login_required"`},
		"proxy.example:8005":                      {`"declined"`},
		"socks5://proxy.example:1080":             {`"anonymity":"elite"`},
		"socks5://me:hunter2@proxy.example:1081":  {`"anonymity":"elite"`},
		"socks5://me:hunter2x@proxy.example:1081": {`"wrong_login"`},
		"socks5://proxy.example:1081":             {`"login_required"`},
		"http://proxy.example:1080":               {`"not_a_proxy"`},
		"socks5://proxy.example:9000":             {`"not_a_proxy"`},
		"proxy.example:9000":                      {`"not_a_proxy"`},
		"proxy.example:9001":                      {`"not_a_proxy"`},
		"proxy.example:9002":                      {`"not_a_proxy"`},
		"proxy.example:9008":                      {`"refused"`},
		"proxy.example:9009":                      {`"timed_out"`},
	} {
		got := s.checkProxy(t, proxy)
		expect.Contains(t, proxy, got, want...)
		expect.Lacks(t, proxy, got, "SECRET", "hunter2")
	}
	expect.Equal(t, "redirects followed", elsewhere.Load(), 0)

	expect.NoError(t,
		s.Detour.Firewall(`table inet cut { chain output { type filter hook output priority 0; tcp dport 80 reject with tcp reset; }; }`))
	expect.Contains(t, "a SOCKS proxy with no way out", s.checkProxy(t, "socks5://proxy.example:1080"), `"declined"`)
}

func TestTheGuardMakesNoConnection(t *testing.T) {
	t.Parallel()
	s := toolSite(t, "--rate-limits", "off")
	expect.NoError(t, s.Server.IP("address add 10.1.1.1/32 dev lo", "address add 169.254.7.7/32 dev lo", "address add 203.0.113.11/32 dev lo"))
	inside := answerWith(t, s.Server, ":8003", "")
	// Every attempt to connect is counted, wherever it would have gone.
	expect.NoError(t,
		s.Server.Firewall(`table inet watch { chain output { type filter hook output priority 0; tcp flags syn / syn,ack counter; }; }`))
	attempts := func() string {
		rules, err := s.Server.Output("nft", "list", "table", "inet", "watch")
		expect.NoError(t, err)
		return rules
	}
	for host := range strings.FieldsSeq(`127.0.0.1 ::1 0.0.0.0 :: localhost 10.1.1.1 192.168.1.1 100.64.0.1
		fd00::1 169.254.7.7 fe80::1%wan 224.0.0.1
		203.0.113.10 203.0.113.11 2001:db8:5::10 ours.example mixed.example mixed6.example
		::ffff:127.0.0.1 ::ffff:a01:101 ::127.0.0.1 64:ff9b::7f00:1 64:ff9b::cb00:710a 2001:db8:64::a01:101
		2002:7f00:1::1 2001:0:1:2:3:4:80ff:fffe
		2130706433 0x7f000001 0177.0.0.1 127.1 ①②⑦.0.0.1`) {
		expect.Contains(t, host, s.post(t, "proxy", fmt.Sprintf(`{"host": %q, "port": 8003, "type": "http"}`, host)), `"status":400`,
			`"field":"host"`)
	}
	expect.Contains(t, "a mail port", s.checkProxy(t, "proxy.example:25"), `"status":400`, `"field":"port"`)
	expect.Contains(t, "ports of another address", s.post(t, "ports", `{"ports": [8003], "address": "10.1.1.1"}`), `"status":400`)
	expect.Contains(t, "attempts", attempts(), "packets 0 ")

	// The name is asked for once, so its second answer has no effect on the first check, and is refused in the next.
	expect.Contains(t, "first", s.checkProxy(t, "fickle.example:8003"), `"address":"198.19.0.9:8003"`, `"working"`)
	expect.Contains(t, "second", s.checkProxy(t, "fickle.example:8003"), `"status":400`)
	expect.Contains(t, "attempts", attempts(), "packets 1 ")
	expect.Equal(t, "connections to the server itself", inside.Load(), 0)
}

func TestPortChecker(t *testing.T) {
	t.Parallel()
	s := toolSite(t)
	answerWith(t, s.Device, ":22", "")
	expect.NoError(
		t,
		s.Device.Firewall(
			`table inet quiet { chain input { type filter hook input priority 0
			tcp dport 8001 drop; tcp dport 8002 reject with icmpx admin-prohibited; }; }`),
	)
	expect.Contains(t, "over IPv6", s.post(t, "ports", `{"ports": "22, 8000-8002"}`, "-6", "-H", "X-Forwarded-For: "+detour4),
		`{"address":"`+home6+`","ports":[{"port":22,"state":"open"},{"port":8000,"state":"closed"},`+
			`{"port":8001,"state":"filtered"},{"port":8002,"state":"filtered"}]}`)
	expect.Contains(t, "behind NAT", s.post(t, "ports", `{"ports": [22]}`, "-4"),
		`{"address":"`+home4+`","ports":[{"port":22,"state":"closed"}]}`)
	expect.Contains(t, "eleven", s.post(t, "ports", `{"ports": [1,2,3,4,5,6,7,8,9,10,11]}`), `"status":400`, "more than 10")

	// Each request comes from a new address, first within one /64 and then each in its own.
	from := func(prefix string, i int) []string {
		address := fmt.Sprintf(prefix, i)
		expect.NoError(t, s.Device.IP("address add "+address+"/128 dev wifi"))
		return []string{"-6", "-i", "--interface", address}
	}
	limited := func(ask func(i int) string, want string) {
		for i := 1; i < 60; i++ {
			if got := ask(i); strings.HasPrefix(got, "HTTP/2 429") {
				expect.Contains(t, "refusal", got, "retry-after: ", want)
				return
			}
		}
		t.Errorf("none was refused as %q", want)
	}
	limited(func(i int) string { return s.post(t, "ports", `{"ports": [22]}`, from("2001:db8:1:2::%d:1", i)...) }, "from your address")
	expect.NoError(t, s.Internet.IP("route add 2001:db8:1:9000::/52 via 2001:db8:1:1::7"))
	expect.NoError(t, s.Router.IP("route add 2001:db8:1:9000::/52 via "+home6))
	limited(func(i int) string {
		return s.post(t, "proxy", `{"host": "proxy.example:9008"}`, from("2001:db8:1:9%03d::1", i)...)
	}, "aimed at that network")
}

func TestToolPages(t *testing.T) {
	type typed = map[string]string
	stops := []struct {
		stop
		section string // or empty for the whole page
		want    []string
	}{
		{stop{Path: "/tools"}, "", []string{"Subnet calculator"}},
		{stop{Path: "/glossary"}, "", []string{"NXDOMAIN"}},
		{stop{Path: "/tools/hammer"}, "", []string{"No such page"}},
		{stop{Path: "/data-sources"}, "", []string{"one.example", "Test-ASN"}},
		{stop{Path: "/tools/webrtc"}, "webrtc", []string{home6}},
		{stop{Path: "/tools/torrent"}, "summary", []string{"Not tested", "magnet:?xt=urn:btih:"}},
		{stop{Path: "/tools/dns-leak"}, "dns", []string{"Example Broadband"}},
		{stop{Path: "/tools/vpn"}, "vpn", []string{"home or mobile"}},
		{stop{Path: "/tools/ipv6"}, "ipv6", []string{"10 out of 10"}},
		{stop{Path: "/tools/fingerprint"}, "surfaces", []string{"Canvas"}},
		{stop{Path: "/tools/headers"}, "result", []string{":authority", "user-agent", "Your languages"}},
		{
			stop{Path: "/tools/ip-lookup", Fill: typed{"address": " https://Home.example./a/b?c "}},
			"result",
			[]string{home4, "Amsterdam", "AS64500", "Europe/Amsterdam", "dsl-7.isp.example"},
		},
		{stop{Fill: typed{"address": "[FD00::1]:443"}}, "result", []string{"unique-local", "not looked up"}},
		{stop{Fill: typed{"address": "010.0.0.1"}}, "address-error", []string{"octal"}},
		{stop{Path: "/tools/blacklist"}, "", []string{"few lists cover"}},
		{
			stop{Fill: typed{"address": home4}, Audit: true},
			"result",
			[]string{"is on 1 list of 3; 1 list could not be checked", "<marquee>listed"},
		},
		{
			stop{Path: "/tools/dns-lookup", Fill: typed{"name": "home.example", "type": "all"}},
			"result",
			[]string{"The answers differ", "198.51.100.8", "<img src=x>", "no AAAA, CNAME, MX, NS"},
		},
		// A link runs a look-up, and a port check only fills its form in.
		{stop{Path: "/tools/ip-lookup/#address=mixed.example"}, "result", []string{detour4, "Example Mobile", "Other addresses", "10.1.1.1"}},
		{stop{Path: "/tools/dns-lookup#name=home.example&type=TXT"}, "", []string{"<img src=x>", "Link to this"}},
		{stop{Path: "/tools/blacklist#address=mixed.example"}, "", []string{"mixed.example (" + detour4 + ") is clean", "not checked: 10.1.1.1"}},
		{stop{Path: "/tools/ports#ports=22"}, "result", nil},
		{stop{Path: "/tools/reverse-dns", Fill: typed{"name": home4}}, "result", []string{"dsl-7.isp.example"}},
		{
			stop{
				Path: "/tools/proxy",
				Fill: typed{"host": "proxy.example", "port": "1081", "type": "socks5", "username": "me", "password": "hunter2"},
			},
			"result",
			[]string{"Elite", "Example Mobile"},
		},
		{stop{Fill: typed{"port": "25"}}, "port-error", []string{"another kind of service"}},
		{stop{Path: "/tools/ports", Fill: typed{"ports": "22, 8000-8001"}}, "result", []string{"Port 22Open", "Port 8001Closed"}},
		{stop{Path: "/tools/user-agent", Fill: typed{"agent": "Googlebot/2.1"}}, "result", []string{"search engine"}},
		{stop{Path: "/tools/subnet#block=2001:db8::1/48"}, "result", []string{"2001:db8:0:ffff:ffff:ffff:ffff:ffff", "65,536"}},
		{stop{Fill: typed{"block": "10.1.2.3 255.255.0.0"}}, "result", []string{"10.1.255.255", "65,534", "00001010 00000001"}},
		{stop{Fill: typed{"block": "172.16.0.0/8"}}, "result", []string{"mixed", "15,728,640 public", "1,048,576 private"}},
		{stop{Fill: typed{"block": "10.1.2.3/40"}}, "block-error", []string{"0 to 32 bits"}},
	}
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := toolSite(t)
		answerWith(t, s.Device, ":22", "")
		l := launch{Browser: browser, URL: s.url + "/tools"}
		for _, each := range stops {
			l.Tour = append(l.Tour, stop{each.Path, each.Fill, browser == "chromium" && (each.Path != "" || each.Audit)})
		}
		for i, p := range s.visit(t, l).After {
			text := p.Text
			if section := stops[i].section; strings.HasSuffix(section, "-error") {
				expect.Equal(t, "mistakes", len(p.Mistakes), 1)
				text = strings.Join(slices.DeleteFunc(p.Mistakes, func(m string) bool { return !strings.HasPrefix(m, section) }), "")
			} else if section != "" {
				text = p.Sections[section].Text
			}
			expect.Contains(t, p.URL, text, stops[i].want...)
			if stops[i].want == nil {
				expect.Equal(t, p.URL+" has a result", text, "")
			}
			expect.Equal(t, p.URL+" has markup from outside", p.ForeignElements, nil)
			expect.Lacks(t, "the link", p.URL, "hunter2")
			if strings.Contains(p.URL, "subnet") || strings.Contains(p.URL, "user-agent") {
				expect.Equal(t, p.URL+" sends", p.Requests, nil)
			}
		}
	})
}
