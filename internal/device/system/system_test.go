package system

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/files/textfile"
)

func fixture(tb testing.TB, name string) string {
	content, err := os.ReadFile("testdata/" + name + ".txt")
	expect.NoError(tb, err)
	return string(content)
}

func summary(s Snapshot) (text string) {
	for _, link := range s.Interfaces {
		text += fmt.Sprintln(link.Name, link.Up, link.Addresses)
	}
	for _, route := range s.Routes {
		text += strings.Replace(fmt.Sprintln(route.Destination, route.Gateway, route.Interface, route.Table, route.Metric), "invalid IP", "-", 1)
	}
	return text + fmt.Sprint(s.Resolvers)
}

// machine answers for the programs that Programs names, and no others.
func machine(goos string, outputs map[string]string) Runner {
	return func(_ context.Context, program string, args ...string) (string, error) {
		output, known := outputs[program]
		if !known || !slices.Contains(Programs(goos), program) || strings.Contains(strings.Join(args, ""), `"`) {
			return "", errors.New("cannot run " + program)
		}
		return output, nil
	}
}

const wantMac = `gif0 false []
bridge0 false []
en0 true [fe80::7/64 192.0.2.7/24 2001:db8::7/64]
utun4 true [10.8.0.2/32]
0.0.0.0/1 10.8.0.1 utun4 main 0
0.0.0.0/0 192.0.2.1 en0 scoped 0
128.0.0.0/1 - utun4 main 0
192.0.2.0/24 - en0 main 0
198.51.100.9/32 192.0.2.1 en0 main 0
::/0 fe80::1 en0 main 0
fe80::/64 - en0 scoped 0
[10.8.0.1 2001:db8:8::1]`

const wantWindows = `VPN (Büro) true [10.8.0.2/32]
Ethernet false []
WLAN true [fe80::7/64 192.0.2.7/24]
0.0.0.0/0 192.0.2.1 WLAN main 35
::/0 - VPN (Büro) main 5
[10.8.0.1 192.0.2.1]`

const wantLinux = `peer0 true [fe80::ff:fe00:2/64]
wlan0 true [192.0.2.7/24 2001:db8::7/64 fe80::ff:fe00:1/64]
tun0 false [10.8.0.2/32]
2001:db8::/64 - wlan0 main 256
fe80::/64 - peer0 main 256
fe80::/64 - wlan0 main 256
::/0 fe80::1 wlan0 main 1024
0.0.0.0/0 - tun0 51820 0
0.0.0.0/0 192.0.2.1 wlan0 main 600
10.8.0.1/32 - tun0 main 0
192.0.2.0/24 - wlan0 main 0
203.0.113.0/24 192.0.2.1 wlan0 main 0
203.0.113.0/24 192.0.2.2 wlan0 main 0
::/0 - tun0 51820 1024
[10.8.0.1 fe80::1 192.0.2.53 2001:db8::53]`

func TestSnapshot(t *testing.T) {
	outputs := map[string]string{}
	for _, program := range []string{"ifconfig", "netstat", "scutil", "powershell"} {
		outputs[program] = fixture(t, program)
	}
	for goos, want := range map[string]string{"darwin": wantMac, "windows": wantWindows} {
		snapshot, err := Take(t.Context(), goos, machine(goos, outputs))
		expect.NoError(t, err)
		expect.Equal(t, goos, summary(snapshot), want)
		expect.Equal(t, "has time and text", !snapshot.Time.IsZero() && len(snapshot.Text) > 0, true)
		_, err = Take(t.Context(), goos, machine(goos, nil))
		expect.Error(t, err, "cannot run")
	}
	outputs["ifconfig"] = ""
	_, err := Take(t.Context(), "darwin", machine("darwin", outputs))
	expect.Error(t, err, "no interface")
	_, err = Take(t.Context(), "plan9", nil)
	expect.Error(t, err, "plan9")
}

func TestParse(t *testing.T) {
	for want, text := range map[string]string{
		wantLinux: fixture(t, "linux"),
		wantMac: "% scutil --dns\n" + fixture(t, "scutil") + "% netstat -rn\n" + fixture(t, "netstat") + "% ifconfig\n" +
			fixture(t, "ifconfig"),
		wantWindows: `PS C:\> ` + WindowsScript + "\n" + fixture(t, "powershell") + `PS C:\> `,
	} {
		snapshot, err := Parse(text)
		expect.NoError(t, err)
		saved, err := json.Marshal(snapshot)
		expect.NoError(t, err)
		withCRLF := strings.ReplaceAll(text, "\n", "\r\n")
		savedOnWindows, err := textfile.Decode([]byte("\ufeff" + withCRLF))
		expect.NoError(t, err)
		for _, variant := range []string{text, withCRLF, string(savedOnWindows), text + "\n" + text, string(saved)} {
			snapshot, err := Parse(variant)
			expect.NoError(t, err)
			expect.Equal(t, "snapshot", summary(snapshot), want)
		}
	}
	for text, want := range map[string]string{
		"":                                    "no interface",
		"ip: not found":                       "no interface",
		`{"a": 1}`:                            "no interface",
		"$\n" + fixture(t, "powershell")[:99]: "JSON at line 2",
	} {
		_, err := Parse(text)
		expect.Error(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"linux", "ifconfig", "netstat", "scutil", "powershell"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		snapshot, _ := Parse(text)
		for _, route := range snapshot.Routes {
			expect.Equal(t, "has a destination", route.Destination.IsValid(), true)
		}
	})
}

func TestProcesses(t *testing.T) {
	outputs := map[string]string{
		"ps": "    1 Ss   /sbin/launchd\n  501 S    /Applications/Some VPN.app/Contents/MacOS/Some VPN\n  502 T+   tunneld\n" +
			"  503 Z    tunneld\n  504 S    /bin/tunneld2\n",
		"tasklist": "\r\n\"System\",\"4\",\"Services\",\"0\",\"1.024 K\"\r\n\"Some VPN.exe\",\"501\",\"Console\",\"1\",\"9,000 K\"\r\n" +
			"\"TUNNELD.EXE\",\"502\",\"Services\",\"0\",\"900 K\"\r\n",
	}
	for _, goos := range []string{"darwin", "windows"} {
		found, err := Processes(t.Context(), goos, machine(goos, outputs), []string{"Some VPN", "tunneld"})
		expect.NoError(t, err)
		expect.Equal(t, goos, found, []Process{{ID: 501}, {ID: 502, Suspended: goos == "darwin"}})
		_, err = Processes(t.Context(), goos, machine(goos, map[string]string{"ps": "", "tasklist": "FEHLER"}), []string{"tunneld"})
		expect.Error(t, err, "listed no process")
	}
}

func TestDescribe(t *testing.T) {
	outputs := map[string]string{
		"sw_vers": "ProductName:\t\tmacOS\nProductVersion:\t\t15.2\nBuildVersion:\t\t24C101\n", "uname": "arm64\n",
		"powershell": `{"name": "Microsoft Windows 11 Pro", "version": "10.0.26100", "machine": "AMD64"}`,
	}
	for goos, want := range map[string]string{"darwin": "macOS 15.2 (24C101) arm64", "windows": "Windows 11 Pro (10.0.26100) amd64"} {
		got, err := Describe(t.Context(), goos, machine(goos, outputs))
		expect.NoError(t, err)
		expect.Equal(t, goos, got, want)
	}
}

func TestExec(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip(err)
	}
	output, err := Exec(t.Context(), "sh", "-c", "echo out; echo why >&2; exit 3")
	expect.Equal(t, "output", output, "out\n")
	expect.Error(t, err, "run sh: exit status 3: why")
}
