//go:build linux

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// visitor is someone with a phone-sized window, whose network and browser a test can change between visits.
type visitor struct {
	*site
	t       *testing.T
	browser launch
	// advice is what the page last told them to do.
	advice string
}

func newVisitor(t *testing.T, s *site, browser string) *visitor {
	l := launch{Browser: browser, Phone: true, Preload: remembering(homeBaseline), Prefs: map[string]any{}}
	if browser == "firefox" {
		l.Prefs["network.http.http3.max_gso_segments"] = 1 // See TestUnansweredQUICSplitIsUnknown.
	}
	return &visitor{site: s, t: t, browser: l}
}

var jargon = regexp.MustCompile(`(?i)\b(resolver|STUN|candidate|AS\d+|ASN|exit|loopback|NAT|UDP|TCP|subnet|baseline)s?\b`)

// sees loads the page, and holds that its first screen says all of these things, in plain words.
func (v *visitor) sees(moment string, words ...string) page {
	v.t.Helper()
	l := v.browser
	l.Screenshots = "-" + moment
	p := v.visit(v.t, l)
	expect.Contains(v.t, "the first screen "+moment, p.FirstScreen, words...)
	answer, _, _ := strings.Cut(p.FirstScreen, "What to do")
	expect.Equal(v.t, "jargon on the first screen", jargon.FindAllString(answer, -1), nil)
	v.advice = p.Advice
	return p
}

// A change is made to a visitor's network or browser.
type change func(*visitor) error

func onSite(build func(*site) error) change {
	return func(v *visitor) error { return build(v.site) }
}

func both(first, second change) change {
	return func(v *visitor) error { return errors.Join(first(v), second(v)) }
}

// asTold makes a change, and holds that the page's advice asked for it in these words.
func asTold(words string, apply change) change {
	return func(v *visitor) error {
		expect.Contains(v.t, "the advice", v.advice, words)
		return apply(v)
	}
}

func withPrefs(prefs map[string]any) change {
	return func(v *visitor) error {
		maps.Copy(v.browser.Prefs, prefs)
		return nil
	}
}

// switchOffNamedPrefs does to Firefox's about:config just what the advice says.
func switchOffNamedPrefs(v *visitor) error {
	for _, name := range regexp.MustCompile(`\b(media|network)(\.\w+)+`).FindAllString(v.advice, -1) {
		v.browser.Prefs[name] = false
	}
	return nil
}

func runNamedCommand(v *visitor) error {
	_, command, _ := strings.Cut(v.advice, "sudo ")
	return v.Device.Run("sh", "-c", command)
}

func withExtension(manifest string, files map[string]string) change {
	return func(v *visitor) error {
		v.browser.Extension = sharedDir(v.t)
		files["manifest.json"] = `{"manifest_version": 3, "name": "Test", "version": "1", ` + manifest + `}`
		var err error
		for name, content := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(v.browser.Extension, name), []byte(content), 0o644))
		}
		return err
	}
}

// withNetworkLimiter installs an extension that makes the one call that Google's makes for "Use my proxy server".
func withNetworkLimiter(policy string) change {
	return withExtension(`"permissions": ["privacy"], "background": {"service_worker": "main.js"}`,
		map[string]string{"main.js": `chrome.privacy.network.webRTCIPHandlingPolicy.set({value: "` + policy + `"})`})
}

var withHeaderEditor = withExtension(
	`"permissions": ["declarativeNetRequest"], "host_permissions": ["<all_urls>"],
	"declarative_net_request": {"rule_resources": [{"id": "rules", "enabled": true, "path": "rules.json"}]}`,
	map[string]string{"rules.json": `[{"id": 1, "condition": {"resourceTypes": ["main_frame"]}, "action": {"type": "modifyHeaders",
	"requestHeaders": [{"header": "X-Forwarded-For", "operation": "set", "value": "` + home4 + `"}]}}]`})

func withoutExtension(v *visitor) error {
	v.browser.Extension = ""
	return nil
}

// throughProxy sends the browser through a SOCKS proxy on the VPN's server, as a VPN's browser extension does.
func throughProxy(v *visitor) error {
	server, err := v.AddVPNServer(false)
	if err != nil {
		return err
	}
	address := simnet.TunnelServer.V4.String()
	err = errors.Join(server.IP("address add "+address+"/32 dev lo"), server.SetResolvConf("nameserver "+address+"\n"))
	_, launchErr := server.Launch("microsocks", "-p", "1080")
	expect.Eventually(v.t, "the proxy listens", func() bool {
		sockets, _ := server.Output("ss", "-Hltn", "sport = 1080")
		return sockets != ""
	})
	if v.browser.Browser == "chromium" {
		v.browser.Args = append(v.browser.Args, "--proxy-server=socks5://"+vpn4+":1080")
	} else {
		maps.Copy(v.browser.Prefs, map[string]any{"network.proxy.type": 1, "network.proxy.socks": vpn4, "network.proxy.socks_port": 1080})
	}
	return errors.Join(err, launchErr)
}

// withProvidersSecureDNS has the browser ask the home provider's resolver, by DNS over HTTPS.
func withProvidersSecureDNS(v *visitor) error {
	var listener net.Listener
	err := v.Detour.Do(func() (err error) {
		listener, err = net.Listen("tcp", detour4+":443")
		return err
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(v.forwardDNS), ErrorLog: log.New(io.Discard, "", 0)}
	v.t.Cleanup(func() { _ = server.Close() })
	go func() {
		_ = server.ServeTLS(listener, v.certificate.Certificate, v.certificate.Key)
	}()

	const host = "secure." + simnet.Domain
	hosts, err := v.Device.WriteFile("hosts", fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", detour4, host))
	if v.browser.Browser == "chromium" {
		v.browser.Prefs["dns_over_https"] = map[string]any{"mode": "secure", "templates": "https://" + host + "/"}
	} else {
		maps.Copy(v.browser.Prefs, map[string]any{
			"network.trr.mode": 3, "network.trr.uri": "https://" + host + "/", "network.trr.bootstrapAddr": detour4,
		})
	}
	return errors.Join(err, v.Device.Run("mount", "--bind", hosts, "/etc/hosts"))
}

func (s *site) forwardDNS(w http.ResponseWriter, r *http.Request) {
	var conn *dns.Conn
	query, err := io.ReadAll(r.Body)
	if r.Method == http.MethodGet { // Firefox asks like this, and Chromium by POST.
		query, err = base64.RawURLEncoding.DecodeString(r.URL.Query().Get("dns"))
	}
	err = errors.Join(err, s.Router.Do(func() (err error) {
		conn, err = dns.Dial("tcp", netip.AddrPortFrom(simnet.ProviderResolverAddress.V4, 53).String())
		return err
	}))
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	_, _ = conn.Write(query)
	answer, _ := conn.ReadMsgHeader(nil)
	w.Header().Set("Content-Type", "application/dns-message")
	_, _ = w.Write(answer)
}

func withoutSecureDNS(v *visitor) error {
	if v.browser.Browser == "chromium" {
		v.browser.Prefs["dns_over_https"] = map[string]any{"mode": "off"}
	} else {
		v.browser.Prefs["network.trr.mode"] = 5
	}
	return nil
}

func carryIPv6(s *site) error {
	address := simnet.TunnelDevice.V6
	return errors.Join(
		s.Device.IP(fmt.Sprintf("address add %s/64 dev %s", address, simnet.Tunnel)),
		simnet.UsualWireGuard.RouteInto(s.Device, []netip.Addr{address}),
	)
}

var (
	soundVPN      = onSite(tunnel(simnet.VPNOptions{}))
	ipv4OnlyVPN   = onSite(tunnel(simnet.VPNOptions{IPv4Only: true}))
	endSplit      = asTold("split tunnelling", onSite(deviceRuns("nft", "delete table inet split")))
	useVPNsDNS    = asTold("DNS leak protection", onSite(resolver(simnet.TunnelServer)))
	useKillSwitch = asTold("kill switch", onSite(deviceRuns("nft", strings.ReplaceAll(killSwitch, "TUNNEL", simnet.Tunnel))))
)

func vpnExcept(match string, then ...func(*site) error) change {
	return onSite(tunnel(simnet.VPNOptions{}, append(then, split(match))...))
}

// What the first screen must say of each leak: the test's line, what gets out, and the first thing to do.
var (
	aboutAddress = []string{"(IP) Exposed", "Sites see your own address, " + home4, "Send everything through your VPN", "split tunnelling"}
	aboutIPv6    = []string{"does not carry IPv6", home6, "Make your VPN carry or block IPv6", "IPv6 leak protection"}
	aboutDNS     = []string{"(DNS) Exposed", "Example Broadband, sees the name of every site", "DNS leak protection"}
	aboutSubnet  = []string{"(DNS) Exposed", "tell sites your own network, 198.51.100.0/24", "DNS leak protection"}
	aboutWebRTC  = []string{"(WebRTC) Exposed", "feature for calls to see your own address", "Example Broadband", "split tunnelling"}
	aboutQUIC    = []string{"(QUIC) Exposed", "shows sites your own address", "Example Broadband", "split tunnelling"}
)

var remedies = []struct {
	name, browser string
	leak          change
	says          []string
	remedy        change
	// then is what the first screen says afterwards, beside "Hidden".
	then string
}{
	{"the VPN is off", "chromium", withPrefs(nil), []string{"(IP) Exposed", "Connect your VPN"}, soundVPN, ""},
	{"web requests are split off", "chromium", vpnExcept("meta nfproto ipv4 tcp dport 443"), aboutAddress, endSplit, ""},
	{"IPv6 is carried", "chromium", ipv4OnlyVPN, aboutIPv6, asTold("::/0", onSite(carryIPv6)), ""},
	{"IPv6 meets a kill switch", "chromium", ipv4OnlyVPN, aboutIPv6, useKillSwitch, ""},
	{"IPv6 is turned off", "firefox", ipv4OnlyVPN, aboutIPv6, runNamedCommand, ""},
	{
		"IPv6 that the VPN's DNS hides is turned off", "chromium",
		onSite(tunnel(simnet.VPNOptions{IPv4Only: true, StripAAAA: true})), aboutIPv6, runNamedCommand, "",
	},
	{"the provider's DNS", "chromium", vpnExcept("udp dport 53 meta nfproto ipv4 ip daddr != 10.0.0.0/8",
		resolver(simnet.ProviderResolverAddress)), aboutDNS, useVPNsDNS, ""},
	{"a client subnet", "chromium", vpnExcept("udp dport 53 meta nfproto ipv4 ip daddr != 10.0.0.0/8",
		resolver(simnet.PublicResolverAddress)), aboutSubnet, useVPNsDNS, ""},
	{"secure DNS", "chromium", both(soundVPN, withProvidersSecureDNS), aboutDNS, asTold("Use secure DNS", withoutSecureDNS), ""},
	{"secure DNS", "firefox", both(soundVPN, withProvidersSecureDNS), aboutDNS, asTold("DNS over HTTPS", withoutSecureDNS), ""},
	{
		"DNS beside a proxy", "firefox",
		both(throughProxy, withPrefs(map[string]any{"network.proxy.socks5_remote_dns": false, "media.peerconnection.enabled": false})),
		aboutDNS,
		asTold("Proxy DNS when using SOCKS v5", withPrefs(map[string]any{"network.proxy.socks5_remote_dns": true})), "",
	},
	{"WebRTC is split off", "chromium", vpnExcept("udp dport 3478"), aboutWebRTC, endSplit, ""},
	{"WebRTC is turned off", "firefox", vpnExcept("udp dport 3478"), aboutWebRTC, switchOffNamedPrefs, webRTCIsRestricted},
	{
		"WebRTC beside a proxy", "chromium", throughProxy, aboutWebRTC,
		asTold("WebRTC Network Limiter", withNetworkLimiter("disable_non_proxied_udp")), webRTCIsRestricted,
	},
	{"QUIC is split off", "chromium", vpnExcept("udp dport 443"), aboutQUIC, endSplit, ""},
	{"QUIC is turned off", "firefox", vpnExcept("udp dport 443"), aboutQUIC, switchOffNamedPrefs, "QUIC is restricted in your browser"},
	{
		"an extension adds a header", "chromium", both(soundVPN, withHeaderEditor),
		[]string{"(headers) Exposed", home4, "Turn off browser extensions"}, withoutExtension, "",
	},
}

const webRTCIsRestricted = "WebRTC is restricted in your browser, and showed nothing"

func TestEveryRemedyEndsItsLeak(t *testing.T) {
	t.Parallel()
	for _, c := range remedies {
		t.Run(c.name+" in "+c.browser, func(t *testing.T) {
			if c.name != "WebRTC beside a proxy" {
				expect.FullRun(t)
			}
			t.Parallel()
			v := newVisitor(t, publicSite(t, simnet.Options{}), c.browser)
			expect.NoError(t, c.leak(v))
			v.sees("before", append(c.says, "Am I hidden? Exposed")...)
			expect.NoError(t, c.remedy(v))
			after := v.sees("after", "Am I hidden? Hidden", c.then)
			passed.check(t, "after the remedy", after)
			expect.Equal(t, "green lines", strings.Count(after.FirstScreen, ") Hidden"), 5)
		})
	}
}

// The page tells visitors that these do not help. If a browser changes, the advice can change too.
func TestHalfRemediesStillLeak(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	disableQUIC := func(v *visitor) error {
		v.browser.Args = append(v.browser.Args, "--disable-quic")
		return nil
	}
	blockWebRTCInThePageOnly := func(v *visitor) error {
		v.browser.Preload += "; if (window === top) delete window.RTCPeerConnection"
		return nil
	}
	for _, c := range []struct {
		name, browser, split string
		half                 change
		says                 []string
	}{
		{"Chromium's switch", "chromium", "udp dport 443", disableQUIC, aboutQUIC},
		{"only HTTP3", "firefox", "udp dport 443", withPrefs(map[string]any{"network.http.http3.enable": false}), aboutQUIC},
		{"only WebTransport", "firefox", "udp dport 443", withPrefs(map[string]any{"network.webtransport.enabled": false}), aboutQUIC},
		{"a blocker that misses frames", "chromium", "udp dport 3478", blockWebRTCInThePageOnly, aboutWebRTC},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			v := newVisitor(t, publicSite(t, simnet.Options{}), c.browser)
			expect.NoError(t, both(vpnExcept(c.split), c.half)(v))
			v.sees("leak", c.says...)
		})
	}
}

// Here the browser offers no address and fails at once, as a restricted one does. But the fault is the server's.
func TestAClosedPortIsNoRestriction(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	v := newVisitor(t, publicSite(t, simnet.Options{}), "chromium")
	expect.NoError(t, both(soundVPN, withNetworkLimiter("default_public_interface_only"))(v))
	expect.NoError(t, v.Server.Firewall("table inet f { chain in { type filter hook input priority 0; udp dport { 443, 3478 } reject; }; }"))
	v.sees("silence", "Am I hidden? Not fully tested", "(WebRTC) Not tested It got no answer", "(QUIC) Not tested It got no answer")
}

// Tor Browser is Firefox behind a SOCKS proxy, without WebRTC, and with these preferences.
func TestABrowserSetUpLikeTorsCanPass(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: "https://" + simnet.Domain}
	writeIPData(t, s.Server.Dir)
	expect.NoError(t, os.WriteFile(filepath.Join(s.Server.Dir, "lists", "tor.txt"), []byte(vpn4+"\n"+vpn6+"\n"), 0o644))
	s.servePublicly(t)
	v := newVisitor(t, s, "firefox")
	v.browser.Preload = "" // It remembers nothing.
	expect.NoError(t, both(throughProxy, withPrefs(map[string]any{
		"media.peerconnection.enabled": false, "network.dns.disabled": true, "privacy.resistFingerprinting": true,
	}))(v))
	p := v.sees("tor", "Am I hidden? Hidden", webRTCIsRestricted)
	expect.Equal(t, "the tone", p.Sections["summary"].Tone, agreed.tone)
	expect.Contains(t, "the card on VPNs", p.Sections["vpn"].Text, "A Tor exit")
}

// Without a remembered network the page can only warn, and it must be as plain about that.
func TestFirstScreenOfAFirstVisit(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	for name, c := range map[string]struct {
		build change
		says  []string
	}{
		"no VPN":      {withPrefs(nil), []string{"Am I hidden? Possibly exposed", "No VPN seems to hide you", "Connect your VPN"}},
		"a sound VPN": {soundVPN, []string{"Am I hidden? Hidden", "Nothing, for now"}},
		"IPv6":        {ipv4OnlyVPN, append(aboutIPv6, "(IP) Possibly exposed", "If that is your own provider")},
		"a public DNS service": {
			onSite(tunnel(simnet.VPNOptions{}, resolver(simnet.PublicResolverAddress))),
			[]string{"Am I hidden? Hidden", "Example Public DNS sees the name of every site", "If you did not choose"},
		},
		"a client subnet": {
			vpnExcept("udp dport 53", resolver(simnet.PublicResolverAddress)),
			[]string{"(DNS) Possibly exposed", "tell sites a second network, 198.51.100.0/24", "DNS leak protection"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVisitor(t, publicSite(t, simnet.Options{}), "chromium")
			v.browser.Preload = ""
			expect.NoError(t, c.build(v))
			p := v.sees("first", c.says...)
			if p.Height > 6*664 {
				t.Errorf("the page is %d px long, which is more than six screens", p.Height)
			}
		})
	}
}

// Some offices and providers are filed as data centres, and someone there has no VPN.
func TestADataCentreAloneIsNotHidden(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{}), url: "https://" + simnet.Domain}
	writeIPData(t, s.Server.Dir)
	lists := filepath.Join(s.Server.Dir, "lists")
	expect.NoError(t, os.Rename(filepath.Join(lists, "isp.txt"), filepath.Join(lists, "hosting.txt")))
	s.servePublicly(t)
	v := newVisitor(t, s, "chromium")
	v.browser.Preload = ""
	p := v.sees("office", "Am I hidden? Cannot tell", "Sites see Example Broadband")
	expect.Lacks(t, "the first screen", p.FirstScreen, "Hidden")
}
