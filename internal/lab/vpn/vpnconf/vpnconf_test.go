package vpnconf

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

const key = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="

// write returns the path of the first of some files, given as names and contents.
func write(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return filepath.Join(dir, files[0])
}

const wireGuardFile = "\ufeff[Interface]\r\n# a remark\r\nPrivateKey=" + key +
	"\r\nAddress = 10.2.0.2/32, fd00::2\r\ndns = 10.2.0.1, vpn.example\r\nMTU = 1380\r\n" +
	"PostUp = iptables -I OUTPUT ! -o %i -j REJECT\r\nPreDown = iptables -F\r\n\r\n[Peer] # the server\r\nPublicKey = " + key +
	"\r\nAllowedIPs = 0.0.0.0/0,::0/0\r\nEndpoint = nl1.vpn.example:51820\r\n"

func TestWireGuardAsDownloaded(t *testing.T) {
	w, err := ReadWireGuard(write(t, "nl1.conf", wireGuardFile))
	expect.NoError(t, err)
	expect.Equal(
		t,
		"what it says",
		fmt.Sprint(w.Addresses, w.Resolvers, w.AllowedIPs, w.MTU, w.Remotes),
		"[10.2.0.2/32 fd00::2/128] [10.2.0.1] [0.0.0.0/0 ::/0] 1380 [{nl1.vpn.example 51820}]",
	)
	expect.Equal(t, "hooks", w.Hooks, []Hook{{PostUp, "iptables -I OUTPUT ! -o %i -j REJECT"}})
	expect.Equal(t, "for wg", w.Config([]netip.Addr{netip.MustParseAddr("2001:db8::7")}),
		"[interface]\nprivatekey = "+key+"\n[peer]\npublickey = "+key+"\nallowedips = 0.0.0.0/0,::0/0\nendpoint = [2001:db8::7]:51820\n")
}

func TestWireGuardAsWgTakesIt(t *testing.T) {
	text := strings.NewReplacer("MTU = 1380", "Table = automatic", "nl1.vpn.example:51820", "2001:db8:7::7:51820").Replace(wireGuardFile)
	w, err := ReadWireGuard(write(t, "nl1.conf", text))
	expect.NoError(t, err)
	expect.Equal(t, "the named table", w.Table, "automatic")
	expect.Equal(t, "the endpoint without brackets", w.Remotes, []Remote{{"2001:db8:7::7", "51820"}})

	_, err = ReadWireGuard(write(t, "nl1.conf", strings.Replace(text, "::7:51820", "::7", 1)))
	expect.Error(t, err, "not HOST:PORT")
}

func TestWireGuardMistakesAreNamed(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"PrivateKey=" + key, "PrivateKey = <insert yours>"}: "line 3: privatekey is not a key",
		{"PrivateKey=" + key, key}:                           "line 3: [interface] has no such setting",
		{":51820", ""}:                                       "not HOST:PORT",
		{"Endpoint", "#"}:                                    "has no Endpoint",
		{"10.2.0.2/32", "10.2.0.2/33"}:                       `"10.2.0.2/33" is not an address`,
		{"MTU = 1380", "Jc = 4"}:                             "AmneziaWG",
		{"MTU = 1380", "Table = main; reboot"}:               "or the name of a routing table",
		{"[Interface]", "client"}:                            "is an OpenVPN file",
		{wireGuardFile, "PK\x03\x04"}:                        "zip archive",
		{wireGuardFile, ""}:                                  "is empty",
	} {
		_, err := ReadWireGuard(write(t, "nl1.conf", strings.Replace(wireGuardFile, change[0], change[1], 1)))
		expect.Contains(t, "error", fmt.Sprint(err), want)
		expect.Equal(t, "the error shows the key", strings.Contains(strings.ToLower(fmt.Sprint(err)), strings.ToLower(key[:12])), false)
	}
}

var server = []netip.Addr{netip.MustParseAddr("198.18.7.7"), {}}

func TestOpenVPNDrawsItsFilesIn(t *testing.T) {
	o, err := ReadOpenVPN(write(t, "nl1.ovpn", `client
dev tun3 ; a remark
remote nl1.vpn.example 1194 udp
<connection>
remote "nl2.vpn.example" 443 tcp
</connection>
ca "my ca.crt"
tls-auth ta.key 1
auth-user-pass login
dhcp-option DNS 10.8.0.1
block-outside-dns
log /var/log/openvpn.log
down /etc/openvpn/update-resolv-conf
<key>
up is no setting here
</key>`, "my ca.crt", "the authority\r\n", "ta.key", "the key", "login", "account\r\npass word\r\n"), "")
	expect.NoError(t, err)
	expect.Equal(t, "for OpenVPN", o.Config(server, false), `client
remote 198.18.7.7 "1194" "udp"
<connection>
remote 198.18.7.7 "443" "tcp"
</connection>
<ca>
the authority
</ca>
key-direction "1"
<tls-auth>
the key
</tls-auth>
dhcp-option "DNS" "10.8.0.1"
<key>
up is no setting here
</key>
script-security 1
`)
	expect.Equal(t, "the rest", fmt.Sprint(o.Resolvers, o.Ignored, o.Hooks, o.Login), "[10.8.0.1] [block-outside-dns] []account\npass word\n")
}

func TestNoSpellingOfAHookIsPassedOn(t *testing.T) {
	for _, line := range []string{
		"up hook.sh",
		"--up hook.sh",
		"\t\"up\" hook.sh",
		"setenv opt up hook.sh",
		"setenv opt --up hook.sh",
		"plugin hook.so",
		"providers hook.so",
		"config more",
		"<connection>\nroute-up hook.sh\n</connection>",
		`up "hook.sh /etc/openvpn/update-resolv-conf"`,
	} {
		o, err := ReadOpenVPN(write(t, "nl1.ovpn", "remote a\nscript-security 2\n"+line, "more", "tls-verify hook.sh"), "")
		expect.NoError(t, err)
		expect.Equal(t, line+": hooks", len(o.Hooks), 1)
		expect.Equal(t, line+": unasked", strings.Contains(o.Config(server[:1], false), "hook"), false)
		expect.Contains(t, "when asked", o.Config(server[:1], true), "hook.s", "script-security 2")
	}
}

func TestOpenVPNMistakesAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"client":                   `has no "remote"`,
		"remote a\nauth-user-pass": "asks for a user name and a password",
		"remote a\nauth-user-pass nl1.ovpn\nverb 3":      "has to be two lines",
		"remote a\nca gone.crt":                          "line 2: read its ca",
		"remote a\n<ca>\nhalf":                           "line 2: <ca> is never closed",
		"remote a\n<ca>\n</cab>\n</ca>":                  "not in the text form",
		"remote a\ndev tap":                              "tap",
		"remote \"a":                                     "line 1: a quote is never closed",
		"config nl1.ovpn":                                "includes itself",
		"<!doctype html>":                                "line 1: this is not an OpenVPN setting",
		"[Interface]":                                    "is a WireGuard file",
		"remote a\nsetenv a " + strings.Repeat("b", 300): "longer than OpenVPN reads",
	} {
		_, err := ReadOpenVPN(write(t, "nl1.ovpn", content), "")
		expect.Contains(t, "error", fmt.Sprint(err), want)
	}
}

func TestPushedResolvers(t *testing.T) {
	const log = `dhcp-option DNS 192.0.2.1 is not pushed
PUSH: Received control message: 'PUSH_REPLY,redirect-gateway def1,dhcp-option DNS 10.8.0.1,` +
		`dhcp-option DOMAIN vpn.example,dhcp-option DNS6 fd08::1,push-continuation 2'
PUSH: Received control message: 'PUSH_REPLY,dns server 0 address 10.8.0.1 10.8.0.2:53,ping 10'`
	expect.Equal(t, "resolvers", fmt.Sprint(PushedResolvers(log)), "[10.8.0.1 fd08::1 10.8.0.2]")
}

func FuzzProviderFiles(f *testing.F) {
	f.Add(wireGuardFile)
	f.Add("remote a 1\nsetenv opt up 'x y'\n<ca>\nz\n</ca>\n")
	path := write(f, "file", "")
	f.Fuzz(func(t *testing.T, content string) {
		// This keeps it from naming a file of the machine.
		content = strings.NewReplacer("</", "</", "/0", "/0", "/3", "/3", "/", "").Replace(content)
		expect.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		if w, err := ReadWireGuard(path); err == nil {
			expect.Equal(t, "a placeholder is left", strings.Contains(w.Config(make([]netip.Addr, len(w.Remotes))), "\x00"), false)
		}
		if o, err := ReadOpenVPN(path, ""); err == nil {
			expect.Equal(t, "a placeholder is left", strings.Contains(o.Config(make([]netip.Addr, len(o.Remotes)), false), "\x00"), false)
		}
	})
}

func TestAFileWithoutEndIsRefused(t *testing.T) {
	tenTimes := func(name string) string { return strings.Repeat("config "+name+"\n", 10) }
	_, err := ReadOpenVPN(write(t, "nl1.ovpn", "remote a\n"+tenTimes("b"), "b", tenTimes("c"), "c", tenTimes("d"), "d", "client"), "")
	expect.Error(t, err, "more than 100 files")
	_, err = ReadOpenVPN(write(t, "nl1.ovpn", strings.Repeat("remote a\n", 10_001)), "")
	expect.Error(t, err, "more than 10000 settings")
	_, err = ReadWireGuard(write(t, "nl1.conf", wireGuardFile+strings.Repeat("AllowedIPs = 192.0.2.0/24\n", 10_001)))
	expect.Error(t, err, "more than 10000 settings")
}

func TestTheSecondLineOfAHookIsNotShown(t *testing.T) {
	_, err := ReadWireGuard(write(t, "nl1.conf", "[Interface]\nPostUp = curl \\\n -u me:s3cret -d a=b\n"))
	expect.Error(t, err, "line 3")
	expect.Lacks(t, "error", err.Error(), "s3cret")
}
