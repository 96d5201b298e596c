package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/device/audit"
	"dyetrace/internal/device/killswitch"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/terminal"
)

// checkFixFile refuses a wrong --write-fix before the audit has sent anything.
func (f *auditFlags) checkFixFile() error {
	const hint = "name a new file, such as killswitch.nft"
	if !f.writeFix.Given() && f.allowLAN {
		return exit.Usage(errors.New("--allow-lan only changes what --write-fix writes"), "add --write-fix killswitch.nft")
	}
	if !f.writeFix.Given() {
		return nil
	}
	if f.writeFix.IsEmpty() {
		return f.writeFix.Invalid(errors.New("the file's name is empty"), hint)
	}
	if strings.HasPrefix(f.writeFix.String(), "-") {
		return f.writeFix.Invalid(errors.New("it takes a file's name, and that must not begin with a hyphen"), hint)
	}
	_, err := os.Stat(filepath.Dir(f.writeFix.String()))
	if err == nil {
		err = textfile.MayReplace(f.writeFix.String(), killswitch.Format)
	}
	if err != nil {
		return f.writeFix.Invalid(err, hint)
	}
	return nil
}

func (f *auditFlags) writeKillSwitch(report audit.Report, out io.Writer) error {
	proved, err := report.KillSwitch(f.allowLAN)
	if err != nil {
		code := exit.Unknown
		if report.Verdict == audit.Fail {
			code = exit.Found
		}
		return exit.With(code, fmt.Errorf("no kill switch was written: %w", err), "run it as root on Linux, while your VPN is connected")
	}
	path := f.writeFix.String()
	// The file stays root's, since root will load it.
	if err := textfile.Replace(path, []byte(proved.Rules), 0o644); err != nil {
		return f.writeFix.Invalid(err, "name a file that you may write")
	}
	path = terminal.OneLine(terminal.ShellWord(path))
	text := fmt.Sprintf(`
Wrote the kill switch to %[1]s. It is not loaded.
On a copy of this machine it stopped every leak, and the tunnel still worked.
  To load it:    sudo nft -f %[1]s
  To remove it:  sudo nft delete table inet %[2]s
  To keep it after a restart, follow the steps at the top of the file.
It ends connections from outside the VPN, such as SSH to this machine.
`, path, killswitch.Table)
	if !f.allowLAN {
		text += "It blocks printers and other devices on the LAN too, unless you add --allow-lan.\n"
	}
	for _, tunnel := range proved.MayCut {
		name := terminal.OneLine(tunnel)
		text += fmt.Sprintf("It may cut your other tunnel, %s, off from its own servers. The file says how to add them.\n", name)
	}
	if proved.BreaksDNS {
		text += "Fix DNS before you load it: it blocks every resolver that this machine has now.\n"
	}
	_, err = io.WriteString(out, text)
	return err
}
