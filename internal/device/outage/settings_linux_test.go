package outage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
)

func TestWhatOpenVPNNeedsToStartAgain(t *testing.T) {
	const plain = "client\r\nremote 198.51.100.9 1194 # the server\r\n; up old.sh\n<ca>\nup is no option here\n</ca>\n"
	for name, c := range map[string]struct {
		args, settings string
		asks, canStart bool
	}{
		"plain":                 {canStart: true},
		"typed login":           {settings: "auth-user-pass", asks: true, canStart: true},
		"login in a file":       {settings: `auth-user-pass "my login"`, canStart: true},
		"login on command line": {args: "--auth-user-pass login", canStart: true},
		"only a name in a file": {settings: "auth-user-pass name", asks: true, canStart: true},
		"login file removed":    {settings: "auth-user-pass gone", asks: true, canStart: true},
		"inline login":          {settings: "<auth-user-pass>\nalice\nsecret\n</auth-user-pass>", canStart: true},
		"second factor":         {settings: "auth-user-pass login\nstatic-challenge code 1", asks: true, canStart: true},
		"locked key":            {settings: "<key>\n-----BEGIN ENCRYPTED PRIVATE KEY-----\n</key>", asks: true, canStart: true},
		"locked key with file":  {settings: "<key>\n-----BEGIN ENCRYPTED PRIVATE KEY-----\n</key>\naskpass name", canStart: true},
		"included typed login":  {settings: "config more", asks: true, canStart: true},
		"script":                {args: "--up /etc/openvpn/update-resolv-conf"},
		"managed by an app":     {args: "--management /run/app unix"},
		"second server":         {settings: "<connection>\nremote 198.51.100.10\n</connection>"},
		"key removed":           {settings: "key gone"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			files := map[string]string{
				"client.conf": plain + c.settings, "login": "alice\nsecret\n", "my login": "alice\nsecret", "name": "alice\n", "more": "auth-user-pass",
			}
			for file, content := range files {
				expect.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
			}
			options, err := readOptions(strings.Fields("--cd "+dir+" --config client.conf "+c.args), "/")
			expect.NoError(t, err)
			expect.Equal(t, "it asks for a password", options.asksForPassword("/"), c.asks)
			expect.Equal(t, "it can start again", options.canStartAgain("/"), c.canStart)
		})
	}
}

func TestOpenVPNIsNotKilledIfItMustLookItsServerUp(t *testing.T) {
	options, err := readOptions([]string{"--remote", "vpn.example", "1194"}, "/")
	expect.NoError(t, err)
	expect.Equal(t, "it can start again", options.canStartAgain("/"), false)
}

func TestOpenVPNSettingsThatCannotBeRead(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "loop"), []byte("config loop"), 0o600))
	for file, want := range map[string]string{"loop": "include each other", "gone": "no such file", "/dev/null": "no ordinary file"} {
		_, err := readOptions([]string{"--config", file}, dir)
		expect.Error(t, err, want)
	}
}

func TestWhatNetworkManagerNeedsToConnectAgain(t *testing.T) {
	for settings, want := range map[string]struct{ secret, lookup bool }{
		"endpoint=198.51.100.9:51820\npreshared-key-flags=0\n":       {},
		"endpoint=[2001:db8::9]:51820\n":                             {},
		"remote=198.51.100.9:1194:udp\nchallenge-response-flags=2\n": {},
		"endpoint=198.51.100.9:51820\nprivate-key-flags=1\n":         {secret: true},
		"remote=198.51.100.9\npassword-flags=2\n":                    {secret: true},
		"endpoint=vpn.example:51820\n":                               {lookup: true},
		"remote=198.51.100.9:1194, 198.51.100.10:1194\n":             {lookup: true},
		"": {lookup: true},
	} {
		expect.Equal(t, settings+": it needs a secret", secretOfAPerson.MatchString(settings), want.secret)
		expect.Equal(t, settings+": it needs a look-up", connection{settings: settings}.namesItsServer(), want.lookup)
	}
}
