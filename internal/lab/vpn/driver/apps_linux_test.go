package driver

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/process"
)

// These scripts imitate the providers' command lines, as far as their source shows them. They prove that a driver puts the settings
// back, and not that it works the real app. Each keeps its settings in the files "vpn" and "guard".
var imitations = map[string]string{
	"mullvad": `case "$*" in
		status) ;;
		"lockdown-mode get") echo "Block traffic when the VPN is disconnected: $(cat guard)";;
		"lockdown-mode set "*) echo $3 >guard;;
		"connect --wait") echo connected >vpn;;
		"disconnect --wait") echo off >vpn;;
		*) exit 2;; esac`,
	"ivpn": `case "$*" in
		status) ;;
		"firewall -status")
			if grep -q off guard; then echo "Firewall       : Disabled"; else echo "Firewall       : Enabled"; fi
			if grep -q always guard; then echo "    Persistent : true"; fi;;
		"firewall -on") grep -q always guard || echo on >guard;;
		"firewall -off") if grep -q always guard; then exit 1; fi; echo off >guard;;
		"firewall -persistent_on") echo always >guard;;
		"firewall -persistent_off") sed -i s/always/on/ guard;;
		"connect -last") echo connected >vpn; sed -i s/off/while-connected/ guard;;
		disconnect) echo off >vpn; sed -i s/while-connected/off/ guard;;
		*) exit 2;; esac`,
	"nordvpn": `case "$*" in
		status) if grep -q off vpn; then echo "Status: Disconnected"; else echo "Hostname: $(cat vpn).nordvpn.com"; fi;;
		settings) echo "Firewall: enabled"; sed 's/on/Kill Switch: enabled/; s/off/Kill Switch: disabled/' guard;;
		"set killswitch "*) echo $3 >guard;;
		"connect "*) echo $2 >vpn;;
		disconnect) echo off >vpn;;
		*) exit 2;; esac`,
	"protonvpn": `case "$*" in
		"config list") echo "kill-switch      $(sed s/permanent/standard/ guard)";;
		"config set kill-switch "*) grep -q off vpn; echo $4 >guard;;
		connect) echo connected >vpn;;
		disconnect) echo off >vpn;;
		*) exit 2;; esac`,
	"runuser": `shift 3; exec "$@"`,
}

// imitateApps puts the imitations on PATH, with a state such as "connected on". It returns a way to read that state.
func imitateApps(t *testing.T, state string) func() string {
	dir := t.TempDir()
	for name, script := range imitations {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh -e\ncd \"${0%/*}\"\n"+script), 0o700))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("SUDO_USER", "alice")
	files := []string{filepath.Join(dir, "vpn"), filepath.Join(dir, "guard")}
	for i, word := range strings.Fields(state) {
		expect.NoError(t, os.WriteFile(files[i], []byte(word+"\n"), 0o600))
	}
	return func() string {
		vpn, vpnErr := os.ReadFile(files[0])
		guard, guardErr := os.ReadFile(files[1])
		expect.NoError(t, errors.Join(vpnErr, guardErr))
		return strings.Join(strings.Fields(string(vpn)+string(guard)), " ")
	}
}

func TestProvidersDriversLiftTheKillSwitchAndPutItBack(t *testing.T) {
	for _, c := range []struct{ driver, profile, user, lifted, tested string }{
		{"mullvad", "", "off off", "off off", "connected off"},
		{"mullvad", "", "connected on", "off off", "connected off"},
		{"ivpn", "", "off off", "off off", "connected while-connected"},
		{"ivpn", "", "connected while-connected", "off off", "connected while-connected"},
		{"ivpn", "", "connected on", "off off", "connected while-connected"},
		{"ivpn", "", "off always", "off off", "connected while-connected"},
		{"nordvpn", "nl1", "off on", "off off", "nl1 on"},
		{"nordvpn", "nl1", "se7 off", "off off", "nl1 on"},
		{"protonvpn", "", "connected off", "off standard", "connected standard"},
		{"protonvpn", "", "off permanent", "off permanent", "connected permanent"},
	} {
		t.Run(c.driver+" "+c.user, func(t *testing.T) {
			state := imitateApps(t, c.user)
			d, err := Open(c.driver, Inputs{Profile: c.profile})
			machine, machineErr := process.NewLocal()
			expect.NoError(t, errors.Join(err, machineErr))
			defer func() { expect.NoError(t, machine.Close()) }()
			run := func(scripts ...string) {
				for _, script := range scripts {
					if output, err := d.Run(t.Context(), machine, "test", script); err != nil {
						t.Fatal(err, output, script)
					}
				}
			}
			run(d.Commands.Prepare)
			expect.Equal(t, "after prepare", state(), c.user)
			run(d.Commands.Disconnect, d.Commands.Connect)
			expect.Equal(t, "under test", state(), c.tested)
			run(d.Commands.Disconnect)
			expect.Equal(t, "between repetitions", state(), c.lifted)
			t.Setenv("VPN_WAS_CONNECTED", strconv.FormatBool(!strings.HasPrefix(c.user, "off")))
			run(d.Commands.Restore)
			expect.Equal(t, "afterwards", state(), c.user)
		})
	}
}
