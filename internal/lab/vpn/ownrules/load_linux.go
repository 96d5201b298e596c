package ownrules

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"dyetrace/internal/netsim/sandbox"
)

// loadTimeout is for one file. A script that takes longer is waiting for something.
const loadTimeout = 60 * time.Second

// Device is where rules are loaded.
type Device struct {
	*sandbox.Host
	// Tunnel is the name of the tunnel's interface.
	Tunnel string
}

// BeforeTunnel loads what does not need the tunnel. If the tunnel has been up before, only PreUp commands run again.
func (s Set) BeforeTunnel(ctx context.Context, device Device, isRestart bool) error {
	return s.loadWhere(ctx, device, false, isRestart)
}

// AfterTunnel loads the rest. If the tunnel has been up before, PostUp commands run again, and rules that know the tunnel by its
// number are loaded again, as their owner has to.
func (s Set) AfterTunnel(ctx context.Context, device Device, isRestart bool) error {
	return s.loadWhere(ctx, device, true, isRestart)
}

func (s Set) loadWhere(ctx context.Context, device Device, needsTunnel, isRestart bool) error {
	for _, file := range s {
		if file.NeedsTunnel != needsTunnel || isRestart && !file.goesWithEachTunnel() {
			continue
		}
		if isRestart && file.Kind == Nftables {
			file.Text = file.deletingItsTables() + file.Text
		}
		_, err := file.load(ctx, device)
		// After a crash a command may fail because what it adds is still there.
		if err != nil && (!isRestart || !file.IsCommands()) {
			return err
		}
	}
	return nil
}

func (f File) goesWithEachTunnel() bool {
	return f.Kind == PreUp || f.Kind == PostUp || f.Kind == Nftables && f.NeedsTunnel
}

// deletingItsTables returns commands to put before the file's own. nft applies them all in one step, so no packet finds the tables gone.
func (f File) deletingItsTables() (commands string) {
	for _, table := range f.Tables {
		commands += fmt.Sprintf("add table %[1]s; delete table %[1]s; ", table)
	}
	return commands
}

// load also returns the complaints of commands that failed without harm to the rules.
func (f File) load(ctx context.Context, device Device) (complaints []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	switch f.Kind {
	case Nftables:
		err = explainNftError(feed(ctx, device, f.Text, "nft", "--includepath", filepath.Dir(f.Path), "-f", "-"))
	case Iptables, IP6tables:
		err = feed(ctx, device, f.Text, string(f.Kind)+"-restore")
	default:
		complaints, err = f.runConfined(ctx, device)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("it had not ended after %s; it should only load rules, and leave starting the VPN to the lab", loadTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name(), err)
	}
	return complaints, nil
}

// feed returns what the program printed as its error.
func feed(ctx context.Context, device Device, input, program string, args ...string) error {
	command := device.Command(ctx, program, args...)
	command.Stdin = strings.NewReader(input + "\n")
	output, err := command.CombinedOutput()
	if err != nil && len(output) > 0 {
		return errors.New(shorten(string(output)))
	}
	return err
}

func shorten(output string) string {
	const longest = 600
	output = strings.TrimSpace(output)
	return strings.ToValidUTF8(output[:min(len(output), longest)], "")
}

var nftError = regexp.MustCompile(`(?m)^([^:\n]*):(\d+):\S* Error: (.*)\n(.*)`)

func explainNftError(err error) error {
	if err == nil {
		return nil
	}
	match := nftError.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	includedFile := strings.TrimPrefix(match[1]+", ", "/dev/stdin, ")
	return fmt.Errorf("%sline %s: %s, in: %s", includedFile, match[2], match[3], strings.TrimSpace(match[4]))
}
