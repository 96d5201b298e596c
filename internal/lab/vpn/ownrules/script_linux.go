package ownrules

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Confiner is the program that keeps a script away from the machine's files.
const Confiner = "bwrap"

// sudoStandIn runs a command as it is, since a script has all the rights that it will get.
const sudoStandIn = `#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
exec env "$@"
`

// stockUFW gives the script the settings of a new installation, so that the result does not depend on this machine's.
const stockUFW = `[ -d /usr/share/ufw ] || { echo "ufw is not fully installed: /usr/share/ufw is missing" >&2; exit 1; }
	mkdir -p ufw/applications.d default
	cp /usr/share/ufw/iptables/*.rules ufw
	cp /etc/ufw/applications.d/* ufw/applications.d 2>/dev/null || true
	printf 'ENABLED=no\nLOGLEVEL=low\n' >ufw/ufw.conf
	printf '%s\n' IPV6=yes 'DEFAULT_INPUT_POLICY="DROP"' 'DEFAULT_OUTPUT_POLICY="ACCEPT"' 'DEFAULT_FORWARD_POLICY="DROP"' \
		'DEFAULT_APPLICATION_POLICY="SKIP"' MANAGE_BUILTINS=no 'IPT_MODULES=""' >default/ufw`

var (
	// brokenCommand is a complaint after which the loaded rules are not those that the script means.
	brokenCommand = regexp.MustCompile(`^(ip6?tables\S*( v[\d.]+( \(\S+\))?)?: |Bad argument|ERROR: |ipset v|` +
		`Unable to access interface|bwrap: )|Error: |[Ss]yntax error|` +
		`(^| |bin/)(ip6?tables[\w-]*|nft|ufw|ipset|wg|ip|sysctl): (command not found|not found|No such file)`)
	// tidyingUp is the complaint of a command that removes what is not there yet, or adds what is.
	tidyingUp = regexp.MustCompile(`Bad rule \(does a matching|Chain already exists|No chain/target/match by that name|` +
		`Error: (Could not process rule: )?No such file or directory`)
	// keepingForNextBoot is a line that only stores the loaded rules, or has a service load them when the machine starts.
	keepingForNextBoot = regexp.MustCompile(`^(sudo )?(\S*/)?((ip6?tables-save|nft (-s )?list ruleset) *(>|\| *(sudo )?tee )[^;&|]*|` +
		`(netfilter-persistent|service ip6?tables) save|systemctl enable [\w.@]+[\w.@-]*)$`)
	doingNothing = regexp.MustCompile("^(#.*|echo [^;&|>`$]*|exit 0)?$")
)

// withoutKeeping turns off the lines at a script's end that would keep its rules for the next boot. They cannot work in the sandbox.
func withoutKeeping(script string) string {
	lines := strings.Split(script, "\n")
	for i, line := range slices.Backward(lines) {
		line = strings.TrimSpace(line)
		if keepingForNextBoot.MatchString(line) {
			lines[i] = "true"
		} else if !doingNothing.MatchString(line) {
			break
		}
	}
	return strings.Join(lines, "\n")
}

// runConfined runs a script with the right to change the device's network, and with no other. It can read the machine's files,
// and write only to folders of its own. It may go on after a failed command, as on its owner's machine, but has to end in success.
func (f File) runConfined(ctx context.Context, device Device) (complaints []string, err error) {
	arguments, err := f.confinement(device)
	if err != nil {
		return nil, err
	}
	errorLog, err := os.CreateTemp(device.Dir, "script-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = errorLog.Close() }()
	command := device.Command(ctx, Confiner, arguments...)
	command.Stderr = errorLog
	command.WaitDelay = time.Second
	runErr := command.Run()

	const longestLog = 64 << 10
	printed := make([]byte, longestLog)
	length, _ := errorLog.ReadAt(printed, 0) // A shorter log gives an error.
	for line := range strings.Lines(string(printed[:length])) {
		line = shorten(line)
		if brokenCommand.MatchString(line) && !tidyingUp.MatchString(line) {
			return nil, fmt.Errorf("a command failed: %s", line)
		}
		if line != "" && !slices.Contains(complaints, line) {
			complaints = append(complaints, line)
		}
	}
	if exit, hasEnded := errors.AsType[*exec.ExitError](runErr); hasEnded && f.Kind == Script {
		ending := fmt.Errorf("it ended with code %d, %w", exit.ExitCode(), ErrEndedEarly)
		if len(complaints) > 0 {
			ending = fmt.Errorf("%w; it said: %s", ending, complaints[len(complaints)-1])
		}
		return nil, ending
	}
	if runErr != nil {
		return nil, fmt.Errorf("a command failed: %w: %s", runErr, shorten(strings.Join(complaints, "; ")))
	}
	return complaints, nil
}

// confinement returns the arguments of bwrap, which end with the command that runs the script.
func (f File) confinement(device Device) ([]string, error) {
	own := filepath.Join(device.Dir, "scripts")
	script := filepath.Join(own, "script")
	text := withoutKeeping(f.Text)
	if f.Kind != Script {
		text = "set -e -o pipefail; " + strings.ReplaceAll(f.Text, "%i", device.Tunnel) // This is how wg-quick runs its commands.
	}
	if err := errors.Join(
		os.MkdirAll(filepath.Join(own, "bin"), 0o755),
		os.WriteFile(filepath.Join(own, "bin", "sudo"), []byte(sudoStandIn), 0o755),
		os.WriteFile(script, []byte(text), 0o755),
	); err != nil {
		return nil, err
	}
	arguments := strings.Fields(`--die-with-parent --new-session --unshare-pid --unshare-ipc --unshare-uts
		--cap-drop ALL --cap-add CAP_NET_ADMIN --cap-add CAP_NET_RAW --cap-add CAP_DAC_OVERRIDE
		--ro-bind / / --dev /dev --proc /proc --remount-ro /proc --bind /proc/sys/net /proc/sys/net
		--tmpfs /tmp --tmpfs /var/log --tmpfs /run --ro-bind-try /run/wireguard /run/wireguard --setenv HOME /tmp --setenv TMPDIR /tmp`)
	arguments = append(arguments, "--ro-bind", filepath.Join(own, "bin"), "/run/bin", "--setenv", "PATH", "/run/bin:"+os.Getenv("PATH"))
	if f.UsesUFW() {
		// The settings last from one of a device's scripts to the next.
		if err := device.Run("sh", "-ec", `cd "$0"; [ ! -d ufw ] || exit 0; `+stockUFW, own); err != nil {
			return nil, err
		}
		arguments = append(arguments, "--bind", filepath.Join(own, "ufw"), "/etc/ufw", "--bind", filepath.Join(own, "default"), "/etc/default")
	}

	// Where the sandbox can see the file, the script runs in its place, and so finds the files beside it.
	seenAs := filepath.Join("/tmp", f.Name())
	if info, err := os.Lstat(f.Path); err == nil && info.Mode().IsRegular() && filepath.Dir(f.Path) != "/tmp" {
		seenAs = f.Path
		arguments = append(arguments, "--ro-bind", filepath.Dir(seenAs), filepath.Dir(seenAs))
	}
	arguments = append(arguments, "--ro-bind", script, seenAs, "--chdir", filepath.Dir(seenAs), "--")
	if !strings.HasPrefix(text, "#!") {
		arguments = append(arguments, "bash")
	}
	return append(arguments, seenAs), nil
}
