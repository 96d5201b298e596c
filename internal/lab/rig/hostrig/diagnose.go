package hostrig

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"dyetrace/internal/device/system"
	"dyetrace/internal/lab/probe/browser"
	"dyetrace/internal/lab/rig/prereq"
	"dyetrace/internal/lab/scenario"
)

// Diagnose checks the system's own commands, and the right to capture.
func (r *Rig) Diagnose(scenarios []scenario.Scenario) []prereq.Check {
	var checks []prereq.Check
	if runtime.GOOS == "linux" {
		checks = r.diagnoseLinux(scenarios)
	} else {
		checks = checkSystemPrograms()
	}
	if r.Setup.Dumpcap != "" {
		checks = append(checks, checkDumpcap(r.Setup.Dumpcap))
	}
	return checks
}

func (r *Rig) diagnoseLinux(scenarios []scenario.Scenario) []prereq.Check {
	setup := r.Setup
	checks := []prereq.Check{prereq.Program("ip", "iproute2"), prereq.Program("sh", "dash"), prereq.Program("getent", "libc-bin")}
	readsFirewall := func(s scenario.Scenario) bool { return s.OpeningStream() != 0 }
	if r.Capabilities().LinuxProber && slices.ContainsFunc(scenarios, readsFirewall) {
		checks = append(checks, prereq.Program("nft", "nftables"))
	}
	// A setup without a client asks for all that any run could need.
	operatorOpensBrowsers := setup.Manual() && setup.Client != ""
	if !operatorOpensBrowsers {
		names := setup.Browsers
		if names == nil {
			names = browser.Installed()
		}
		checks = append(checks, prereq.Browsers(names, scenarios)...)
	}
	if setup.Dumpcap == "" || setup.Driver != nil {
		checks = append(checks, prereq.Root("to capture, and to take links down"))
	}
	return checks
}

func checkSystemPrograms() []prereq.Check {
	var checks []prereq.Check
	for _, program := range system.Programs(runtime.GOOS) {
		check := prereq.Program(program, "")
		if !check.OK {
			check.Detail = program + " is not on PATH"
			check.Hint = "it comes with the system; put its folder back on PATH"
		}
		checks = append(checks, check)
	}
	return checks
}

func checkDumpcap(path string) prereq.Check {
	if _, err := system.Exec(context.Background(), path, "-D"); err != nil {
		return prereq.Check{
			Name:   "dumpcap",
			Detail: "dumpcap cannot list the interfaces: " + err.Error(),
			Hint:   "install Wireshark with its capture driver (Npcap on Windows, ChmodBPF on macOS), and let this user capture",
		}
	}
	return prereq.Check{Name: "dumpcap", OK: true, Detail: path}
}

// FindDumpcap looks on PATH, and where Wireshark's installers put the program. With an error it returns the bare name.
func FindDumpcap() (path string, err error) {
	places := []string{"dumpcap", "/Applications/Wireshark.app/Contents/MacOS/dumpcap", os.Getenv("ProgramFiles") + `\Wireshark\dumpcap.exe`}
	for _, place := range places {
		path, err = exec.LookPath(place)
		if err == nil {
			return path, nil
		}
	}
	return "dumpcap", err
}
