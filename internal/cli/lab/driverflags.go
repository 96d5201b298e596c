package lab

import (
	"errors"
	"fmt"
	"strings"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/lab/run"
	"dyetrace/internal/lab/vpn/driver"
)

func (f *runFlags) readDriver(job *run.Job) error {
	opened, err := driver.Open(f.driver.String(), driver.Inputs{Profile: f.profile.String(), Login: f.login.String()})
	_, isUnknown := errors.AsType[*driver.UnknownError](err)
	_, hasWrongInput := errors.AsType[*driver.InputError](err)
	switch {
	case isUnknown:
		return f.driver.Invalid(err, "give the path of a file, or one of "+strings.Join(driver.Names(), ", "))
	case hasWrongInput:
		return exit.Usage(err, "'dyetrace lab drivers' says what each takes as --profile")
	case err != nil:
		return f.driver.Invalid(err, "a driver is TOML with app, processes, and connect, disconnect, kill and version under [commands]")
	case opened.NeedsHost() && !job.Capabilities().TestsThisMachine:
		return f.driver.Invalid(fmt.Errorf("the driver for %s works this machine's own VPN", opened.App),
			"pass --rig host; to test a provider's file in the sandbox, pass it as --wireguard or --openvpn")
	}
	job.Driver = opened
	job.Client = opened.App
	return nil
}
