package lab

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/lab/vpn/driver"
)

type driversFlags struct {
	asJSON bool
}

// listedDriver is an entry in what `lab drivers --json` prints.
type listedDriver struct {
	Name    string `json:"name"`
	App     string `json:"app"`
	Mode    string `json:"mode"`
	Profile string `json:"profile,omitempty"`
	Checked string `json:"checked"`
	Untried bool   `json:"untried"`
}

func driversCommand() *cobra.Command {
	var f driversFlags
	command := &cobra.Command{
		Use:   "drivers [NAME]",
		Short: "List the drivers that work a VPN app for --rig host, or print one to adapt",
		Example: `  sudo dyetrace lab run --rig host --driver wg-quick --profile /etc/wireguard/wg0.conf
  dyetrace lab drivers mullvad > my-driver.toml`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: driver.Names(),
		RunE:      f.run,
	}
	output.JSONFlag(command.Flags(), &f.asJSON)
	return command
}

func (f *driversFlags) run(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return f.printOne(command.OutOrStdout(), strings.ToLower(args[0]))
	}
	var listed []listedDriver
	for _, name := range driver.Names() {
		d, err := driver.Shipped(name)
		if err != nil {
			return err
		}
		listed = append(listed, listedDriver{name, d.App, d.Mode, d.Profile.About, d.Checked, d.Untried})
	}
	if f.asJSON {
		return output.JSON(command.OutOrStdout(), map[string]any{"schema": schema, "drivers": listed})
	}
	_, err := io.WriteString(command.OutOrStdout(), describeDrivers(listed))
	return err
}

func (f *driversFlags) printOne(out io.Writer, name string) error {
	if f.asJSON {
		return exit.Usage(fmt.Errorf("the driver %q is printed as TOML", name), "leave out --json, or the name")
	}
	text, err := driver.Text(name)
	if err != nil {
		return exit.Usage(err, "the drivers are "+strings.Join(driver.Names(), ", "))
	}
	_, err = out.Write(text)
	return err
}

func describeDrivers(listed []listedDriver) string {
	var out strings.Builder
	out.WriteString("Drivers, for 'lab run --rig host --driver NAME' on Linux\n")
	for _, d := range listed {
		state := "tried"
		if d.Untried {
			state = "untried"
		}
		fmt.Fprintf(&out, "  %-15s %-8s %s: %s\n", d.Name, state, d.App, d.Mode)
		if d.Profile != "" {
			fmt.Fprintf(&out, "  %-24s --profile is %s\n", "", d.Profile)
		}
	}
	out.WriteString("\nAn untried driver was written from its maker's source, and never run with the app.\n")
	return out.String()
}
