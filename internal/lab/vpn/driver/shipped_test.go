package driver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/process"
)

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the shipped drivers are for Linux")
	}
}

func TestShippedDriversAreWhole(t *testing.T) {
	needLinux(t)
	expect.Equal(t, "names", Names(), []string{"ivpn", "mullvad", "networkmanager", "nordvpn", "openvpn", "protonvpn", "wg-quick"})
	for _, name := range Names() {
		d, err := Shipped(name)
		expect.NoError(t, errors.Join(err, d.check()))
		expect.Equal(t, name+" describes its result and its source", d.Mode != "" && d.Server != "" && d.Checked != "", true)
		expect.Equal(t, name+" stays out of the sandbox", d.NeedsHost(), true)
		for _, script := range reflect.ValueOf(d.Commands).Fields() {
			if complaint, err := exec.Command("sh", "-nc", script.String()).CombinedOutput(); err != nil {
				t.Errorf("%s: %s", name, complaint)
			}
		}
	}
}

func TestAPrintedDriverIsTheShippedOne(t *testing.T) {
	needLinux(t)
	t.Chdir(t.TempDir())
	for _, name := range Names() {
		text, err := Text(name)
		expect.NoError(t, errors.Join(err, os.WriteFile("copy.toml", text, 0o600)))
		var inputs Inputs
		if strings.Contains(string(text), "[profile]") {
			inputs.Profile = "copy.toml"
		}
		shipped, err := Open(name, inputs)
		printed, printedErr := Open("copy.toml", inputs)
		expect.NoError(t, errors.Join(err, printedErr))
		printed.Dir = shipped.Dir
		expect.Equal(t, name, printed, shipped)
	}
}

func TestWrongNamesAndInputsAreRefused(t *testing.T) {
	needLinux(t)
	t.Chdir(t.TempDir())
	expect.NoError(t, errors.Join(os.WriteFile("ivpn", []byte(file), 0o600), os.WriteFile("mine", []byte(file), 0o600)))
	for _, c := range []struct {
		driver string
		inputs Inputs
		want   string
	}{
		{"mulvad", Inputs{}, `no driver is called "mulvad"`},
		{"mullvad.toml", Inputs{}, "no such file"},
		{"ivpn", Inputs{}, "write ./ivpn for the file"},
		{"./ivpn", Inputs{}, "<nil>"},
		{"mine", Inputs{}, "<nil>"},
		{"NetworkManager", Inputs{Profile: "Home VPN"}, "<nil>"},
		{"networkmanager", Inputs{Profile: "--ask"}, "begins with a dash"},
		{"networkmanager", Inputs{Profile: "two\nlines"}, "control character"},
		{"wg-quick", Inputs{}, "needs a profile: a WireGuard file"},
		{"wg-quick", Inputs{Profile: "wg0.conf"}, "no such file"},
		{"wg-quick", Inputs{Profile: "."}, "not an ordinary file"},
		{"wg-quick", Inputs{Profile: "mine", Login: "mine"}, "takes no login"},
		{"openvpn", Inputs{Profile: "mine", Login: "mine"}, "<nil>"},
		{"mullvad", Inputs{Profile: "se"}, "takes no profile"},
	} {
		_, err := Open(c.driver, c.inputs)
		expect.Contains(t, fmt.Sprint(c.driver, c.inputs), fmt.Sprint(err), c.want)
	}
}

func TestAProfileIsDataAndNeverACommand(t *testing.T) {
	needLinux(t)
	const name = `it's "$(echo run)" ; * ` + "`false`"
	machine, err := process.NewLocal()
	expect.NoError(t, err)
	defer func() { expect.NoError(t, machine.Close()) }()
	t.Chdir(t.TempDir())
	expect.NoError(t, os.WriteFile("app.toml", []byte(file+"prelude = 'show() { printf %s \"$1\"; }'\n[profile]\nkind = 'name'"), 0o600))
	d, err := Open("app.toml", Inputs{Profile: name})
	expect.NoError(t, err)
	output, err := d.Run(t.Context(), machine, "connect", `show "$VPN_PROFILE"`)
	expect.NoError(t, err)
	expect.Equal(t, "what the command got", output, name)
}

func TestAProfileInADriverStartsFromItsFolder(t *testing.T) {
	d, err := read(t, file+"[profile]\nkind = 'file'\nvalue = 'version'")
	expect.NoError(t, err)
	expect.Equal(t, "path", d.Profile.Value, filepath.Join(d.Dir, "version"))

	_, err = read(t, file+"[profile]\nvalue = 'version'")
	expect.Error(t, err, `profile.kind ""`)
}

func TestOnlyATunnelInTheKernelMayLackProcesses(t *testing.T) {
	_, err := read(t, strings.Replace(file, `processes = ["appd"]`, "", 1))
	expect.Error(t, err, "has no processes")
	_, err = read(t, strings.Replace(file, `processes = ["appd"]`, "in_kernel = true", 1))
	expect.NoError(t, err)
}
