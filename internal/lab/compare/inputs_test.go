package compare

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/probe/endpoint"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/lab/vpn/vpnconf"
)

const driverText = `version = 1
app = "An app"
processes = ["openvpn"]
[commands]
version = "openvpn --version"
connect = "openvpn --config 'its own.ovpn' --log vpn.log; sh wait.sh"
disconnect = "true"
kill = "true"
`

func writeFiles(t *testing.T, files map[string]string) {
	for path, content := range files {
		expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		expect.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

func TestFindTakesEachProvidersFileOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{
		"all/nl1.conf":     "[Interface]\n",
		"all/DE2.OVPN":     "client\n",
		"all/linux.conf":   "client\r\nremote vpn.example 1194\r\n",
		"all/app.toml":     driverText,
		"all/its own.ovpn": "client\n",
		"all/._nl1.conf":   "left by macOS",
		"all/DE2.login":    "",
		"all/README.txt":   "",
		"other/nl1.conf":   "[Interface]\n",
		"a=b.conf":         "[Interface]\n",
		"named/se1.conf":   "[Interface]\n",
		"named/se2.conf":   "[Interface]\n",
		"single.conf":      "[Interface]\n",
	})
	arguments := []string{"all", "./all/nl1.conf", "all/DE2.login", "other/nl1.conf", "a=b.conf", "Alpha=named", "Beta VPN=single.conf"}
	inputs, leftOut, err := Find(arguments)
	expect.NoError(t, err)
	expect.Equal(t, "left out", leftOut, []string{filepath.Join("all", "README.txt")})
	var found []string
	for _, input := range inputs {
		found = append(found, input.Name+": "+string(input.Kind))
	}
	expect.Equal(t, "inputs", found, []string{
		"DE2.OVPN: openvpn", "app.toml: driver", "linux.conf: openvpn", "all/nl1.conf: wireguard", "other/nl1.conf: wireguard",
		"a=b.conf: wireguard", "Alpha se1.conf: wireguard", "Alpha se2.conf: wireguard", "Beta VPN: wireguard",
	})
}

func TestFindRefusesNamesThatWouldShareABundle(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{"nl 1.conf": "[Interface]\n", "NL-1.conf": "[Interface]\n"})
	_, _, err := Find([]string{"."})
	expect.Error(t, err, "has the same name as another file")
	_, _, err = Find([]string{"Alpha=NL-1.conf", "Beta=NL-1.conf"})
	expect.Error(t, err, "both as Alpha and as Beta")
}

func TestTheFingerprintChangesWithAllThatCouldChangeAResult(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{"app.toml": driverText, "its own.ovpn": "client\n", "wait.sh": "", "vpn.log": ""})
	app, err := driver.Read("app.toml")
	expect.NoError(t, err)
	fingerprintAfter := func(change func(*run.Job)) string {
		server := &endpoint.Server{Origin: "https://leak.example", Key: "key"}
		job := run.Job{Setup: rig.Setup{Server: server, Driver: app, OpenVPN: &vpnconf.OpenVPN{Login: "user\npassword\n"}}}
		change(&job)
		entry, err := NewEntry("name", job)
		expect.NoError(t, err)
		return entry.Fingerprint
	}
	rewrite := func(name string) func(*run.Job) {
		return func(*run.Job) { writeFiles(t, map[string]string{name: "changed"}) }
	}
	for name, c := range map[string]struct {
		change func(*run.Job)
		counts bool
	}{
		"the file":          {func(job *run.Job) { job.OpenVPN.Settings = "another" }, true},
		"the server":        {func(job *run.Job) { job.Server.Origin = "" }, true},
		"the scenarios":     {func(job *run.Job) { job.Scenarios = []string{"dns"} }, true},
		"hooks":             {func(job *run.Job) { job.RunHooks = true }, true},
		"the watch":         {func(job *run.Job) { job.Linger = time.Minute }, true},
		"a driver's file":   {rewrite("its own.ovpn"), true},
		"a driver's script": {rewrite("wait.sh"), true},
		"a driver's log":    {rewrite("vpn.log"), false},
		"the login":         {func(job *run.Job) { job.OpenVPN.Login = "user\nanother\n" }, false},
		"the lab key":       {func(job *run.Job) { job.Server.Key = "another" }, false},
	} {
		before := fingerprintAfter(func(*run.Job) {})
		expect.Equal(t, name, fingerprintAfter(c.change) != before, c.counts)
	}
}
