package lab

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"dyetrace/internal/expect"
	"dyetrace/internal/lab/run"
)

func TestEachKindOfSharedFlagReachesAComparisonsJobs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nl1.ovpn")
	expect.NoError(t, os.WriteFile(path, []byte("client\nremote 198.18.7.7\n"), 0o600))
	jobWith := func(flags string) run.Job {
		var f compareFlags
		var command cobra.Command
		f.declare(&command)
		expect.NoError(t, command.ParseFlags(strings.Fields(flags)))
		entries, err := f.readEntries([]string{"Alpha=" + path}, "dyetrace", io.Discard)
		expect.NoError(t, err)
		return entries[0].Job
	}

	plain := jobWith("")
	expect.Equal(t, "hooks run unasked", plain.RunHooks, false)
	expect.Equal(t, "the watch is short", plain.ShortWatch, true)
	expect.Equal(t, "provider", plain.Declared.Provider, "Alpha")

	given := jobWith("--run-hooks --scenario dns --scenario ipv6,routing --linger 10s --wait 5s --network home")
	expect.Equal(t, "hooks run", given.RunHooks, true)
	expect.Equal(t, "scenarios", given.Scenarios, []string{"dns", "ipv6", "routing"})
	expect.Equal(t, "the watch is short", given.ShortWatch, false)
	expect.Equal(t, "wait", given.Wait, 5*time.Second)
	expect.Equal(t, "network", given.Declared.Network, "home")
}
