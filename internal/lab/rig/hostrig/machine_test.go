package hostrig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"dyetrace/internal/device/guard"
	"dyetrace/internal/expect"
	"dyetrace/internal/lab/rig"
	"dyetrace/internal/lab/rig/operator"
	"dyetrace/internal/lab/vpn/driver"
	"dyetrace/internal/netsim/process"
)

// answering returns a machine whose commands print what the table has for their beginning.
func answering(table map[string]string) *Machine {
	return &Machine{run: func(_ context.Context, program string, args ...string) (string, error) {
		for start, output := range table {
			if strings.HasPrefix(program+" "+strings.Join(args, " "), start) {
				return output, nil
			}
		}
		return "", errors.New("not found")
	}}
}

var ipOutput = map[string]string{
	"ip -6 -oneline address": `2: eth0    inet6 2001:db8::a/64 scope global \       valid_lft forever preferred_lft forever` + "\n",
	"ip -4 -oneline route": "default via 192.0.2.1 proto static metric 100 linkdown \n" +
		"192.0.2.0/24 proto kernel scope link src 192.0.2.7 \n192.0.2.1 table 7 scope link \n",
	"ip -6 -oneline route": "default via fe80::1 proto ra metric 1024 expires 1797sec pref medium\n" +
		"2001:db8:9::/48 via fe80::2 metric 1024 expires 20sec pref medium\n",
}

func TestALinkComesBackWithItsOwnRoutes(t *testing.T) {
	off, up, err := answering(ipOutput).commandsFor(t.Context(), "eth0")
	expect.NoError(t, err)
	expect.Equal(t, "down", fmt.Sprint(off), "[ip link set dev eth0 down]")
	expect.Equal(t, "up", fmt.Sprint(up), "[[ip link set dev eth0 up] [ip address replace 2001:db8::a/64 dev eth0 nodad] [ip -4 route "+
		"replace 192.0.2.1 table 7 scope link dev eth0] "+
		"[ip -4 route replace default via 192.0.2.1 proto static metric 100 dev eth0] [ip -6 route replace 2001:db8:9::/48 via fe80::2 "+
		"metric 1024 pref medium dev eth0]]")
}

func TestNetworkManagerWorksItsOwnLinksOnly(t *testing.T) {
	for state, want := range map[string]string{
		"100 (connected)\n":              "nmcli",
		"100 (connected (externally))\n": "ip",
		"10 (unmanaged)\n":               "ip",
	} {
		table := map[string]string{"nmcli": state, "ip": ""}
		off, up, err := answering(table).commandsFor(t.Context(), "wlan0")
		expect.NoError(t, err)
		expect.Equal(t, state, []string{off[0], up[0][0]}, []string{want, want})
	}
}

func TestTheOperatorIsAskedForEachAction(t *testing.T) {
	for goos, tool := range map[string]string{"darwin": "Activity Monitor", "windows": "Task Manager"} {
		var printed strings.Builder
		console := operator.New(strings.NewReader(strings.Repeat("\r\n", 6)), &printed)
		m := &Machine{goos: goos, joined: first, Options: Options{Console: console, Processes: []string{"appd"}}}
		ctx := t.Context()
		expect.NoError(
			t,
			errors.Join(
				m.Prepare(ctx, true),
				m.Join(ctx, rig.FirstUplink),
				m.Kill(ctx),
				m.Leave(ctx),
				m.Join(ctx, rig.SecondUplink),
				m.Reconnect(ctx),
				m.Prepare(ctx, false),
			),
		)
		simulation, err := m.Suspend(ctx)
		expect.Equal(t, "a real sleep", simulation == "" && err == nil, true)
		questions := strings.Split(strings.TrimSpace(printed.String()), "\n")
		expect.Equal(t, "questions", len(questions), 6)
		for i, want := range []string{"end appd in " + tool, "Go offline", "second network", "connected again", "first network", "sleep"} {
			expect.Contains(t, "question", questions[i], want)
		}
		expect.Equal(t, "with no operator left", errors.Is(m.Kill(ctx), operator.ErrGone), true)
	}
}

func TestTheGuardDoesNotShowADriversCommand(t *testing.T) {
	m := &Machine{Local: &process.Local{}, Options: Options{Driver: &driver.Driver{}}, goos: "linux"}
	plan, err := json.Marshal(guard.Plan{AtEnd: []guard.Command{m.driverCommand("connect", "false --token s3cret")}})
	expect.NoError(t, err)
	err = guard.Serve(bytes.NewReader(plan))
	expect.Error(t, err, "the driver's connect command")
	expect.Lacks(t, "error", err.Error(), "s3cret")
}

func TestAnEmptyChainIsNoLeftover(t *testing.T) {
	listing := func(policy, rule string) string {
		return "# Warning: table ip filter is managed by iptables-nft, do not touch!\ntable ip filter {\n\tchain OUTPUT {\n" +
			"\t\ttype filter hook output priority filter; policy " + policy + ";\n" + rule + "\t}\n}"
	}
	rule := func(count string) string {
		return "\t\toifname != \"wg0\" counter packets " + count + " bytes 0 reject\n"
	}
	expect.Equal(t, "an empty chain", sameRules("", listing("accept", "")), true)
	expect.Equal(t, "other counts", sameRules(listing("accept", rule("0")), listing("accept", rule("7"))), true)
	expect.Equal(t, "a rule", sameRules("", listing("accept", rule("0"))), false)
	expect.Equal(t, "a chain that drops", sameRules("", listing("drop", "")), false)
}
