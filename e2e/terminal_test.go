//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/client/check"
	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

type checked struct {
	check.Result
	code int
}

func (s *site) checkArgs(args ...string) []string {
	if s.authority == "" {
		return append([]string{"check"}, args...)
	}
	return append([]string{"check", s.url, "--ca", s.authority}, args...)
}

// check runs the command on the device, with no privilege.
func (s *site) check(t *testing.T, args ...string) (c checked) {
	t.Helper()
	command := s.Device.Command(
		t.Context(),
		"setpriv",
		slices.Concat([]string{"--bounding-set=-all", "--inh-caps=-all", binary()}, s.checkArgs(args...), []string{"--json"})...)
	var remarks strings.Builder
	command.Stderr = &remarks
	output, _ := command.Output()
	if err := json.Unmarshal(output, &c.Result); err != nil {
		t.Fatalf("check %v: %v\n%s", args, err, remarks.String())
	}
	c.code = command.ProcessState.ExitCode()
	return c
}

func (c checked) expect(t *testing.T, code int, says string) {
	t.Helper()
	text, _ := json.Marshal([]any{c.Summary, c.Findings, c.Tests})
	expect.Equal(t, string(text), c.code, code)
	expect.Contains(t, "result", string(text), says)
}

// exitCodes has the code for each tone of the page's summary that is not a pass.
var exitCodes = map[string]int{"leak": 1, "warning": 3, "unknown": 3}

// agreesWith holds the command to what the page said, with the page's own baseline and without.
func (s *site) agreesWith(t *testing.T, stored string, with, without summary) {
	t.Helper()
	path, err := s.Device.WriteFile("baseline.json", stored)
	expect.NoError(t, err)
	// What a page can only suspect, the command sees on the machine itself.
	if without.tone == "warning" {
		without = leakedOnMachine
	}
	for page, c := range map[*summary]checked{&with: s.check(t, "--baseline", path), &without: s.check(t)} {
		c.expect(t, exitCodes[page.tone], page.headline)
	}
}

var leakedOnMachine = summary{tone: "leak", headline: "Leak: some traffic goes around your VPN"}

func TestCheck(t *testing.T) {
	t.Parallel()
	s := toolSite(t)
	baseline := filepath.Join(s.Device.Dir, "home.json")
	s.check(t, "--save-baseline", baseline).expect(t, 0, "No VPN seems to hide you")

	proxied := s.check(t, "--proxy", "socks5://me:hunter2@"+detour4+":1081", "--expect-asn", "AS64501", "--baseline", baseline)
	proxied.expect(t, 0, "A proxy does not carry UDP")
	expect.Contains(t, "the proxy's resolver", check.Describe(proxied.Resolvers[0].Endpoint), "Example Public DNS")
	s.check(t, "--proxy", detour4+":8003", "--baseline", baseline).expect(t, 3, "on another network than the baseline")
	s.check(t, "--proxy", detour4+":8003", "--only", "quic").expect(t, 3, "could not run")

	saved, err := os.ReadFile(baseline)
	expect.NoError(t, err)
	// The detour stands for a VPN that is on no list.
	saveDetour := []string{"--proxy", detour4 + ":8003", "--only", "address", "--save-baseline"}
	s.check(t, append(saveDetour, baseline)...).expect(t, 3, detour4)
	kept, err := os.ReadFile(baseline)
	expect.NoError(t, err)
	expect.Equal(t, "the baseline, after a save on another network", string(kept), string(saved))
	s.check(t, append(saveDetour, writeFile(t, "moved.json", string(saved)), "--force")...).expect(t, 0, detour4)

	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	s.check(t, "--baseline", baseline, "--expect-asn", "64503", "--expect-country", "nl", "--expect-resolver", "AS64503").
		expect(t, 0, "No leak found")
	s.check(t, "--only", "address", "--expect-country", "FR").expect(t, 1, "Not in the expected country")
	s.check(t, "--only", "dns", "--expect-resolver", "198.18.53.0/24").expect(t, 1, "Not in the expected network: the resolver")
	s.check(t, "--only", "address", "--expect-resolver", "AS64503").expect(t, 3, "No resolver was seen")
	s.check(t, "--skip", "dns", "--interface", "wifi", "--baseline", baseline).expect(t, 1, "This is your own connection")
	s.check(t, "--only", "address", "--save-baseline", baseline).expect(t, 3, vpn4)

	expect.NoError(t, s.Block("udp dport 51820"))
	s.check(t, "--baseline", baseline, "--timeout", "2").expect(t, 3, "unknown")
}

func TestCheckWithoutAServer(t *testing.T) {
	t.Parallel()
	s, _ := laptop(t)
	baseline := filepath.Join(s.Device.Dir, "home.json")
	args := slices.Concat([]string{"--data-dir", s.Device.Dir}, standIns)
	s.check(t, append(args, "--save-baseline", baseline)...).expect(t, 0, "No VPN seems to hide you")
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{IPv4Only: true}))
	s.check(t, append(args, "--baseline", baseline)...).expect(t, 1, "your own address: "+home6)
}

func TestWatch(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	watch, err := s.Device.Start("verdict", binary(), s.checkArgs("--watch", "--interval", "1", "--timeout", "3")...)
	expect.NoError(t, err)
	await := func(err error, pattern string) {
		t.Helper()
		expect.NoError(t, err)
		expect.Eventually(t, "the watch says "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(watch.Output()) })
	}
	await(s.ConnectVPN(simnet.VPNOptions{}), `(?s)exit +IPv4: `+vpn4+`.*in place of `+home4+`.*resolver +Example VPN, AS64503, in place of`)
	await(s.Block("udp dport 51820"), `\d\d:\d\d:\d\d  outage`)
	await(s.Router.Firewall("flush chain inet home block"), `recovery +connected again, after \d`)
	expect.Equal(t, "exit code, after an outage", watch.Stop(), 3)
}

// The tunnel's resolver goes with the tunnel, while traffic to a known address leaves from home.
func TestWatchSeesTheTunnelVanish(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		killSwitch bool
		says       string
		code       int
	}{
		"without a kill switch": {false, `(?s)IPv4: ` + home4 + `.*verdict +Leak`, 1},
		"with one":              {true, `outage`, 3},
	} {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
		if c.killSwitch {
			expect.NoError(t, s.Device.Firewall(strings.ReplaceAll(killSwitch, "TUNNEL", simnet.Tunnel)))
		}
		watch, err := s.Device.Start("verdict", binary(), s.checkArgs("--watch", "--interval", "1")...)
		expect.NoError(t, err)
		expect.NoError(t, s.Device.IP("link del "+simnet.Tunnel))
		expect.Eventually(t, name+", the watch says "+c.says, func() bool { return regexp.MustCompile(c.says).MatchString(watch.Output()) })
		expect.Equal(t, "exit code "+name, watch.Stop(), c.code)
	}
}

// The manual's commands are run as they stand. An output of "…" fits anything.
func TestCurlExamples(t *testing.T) {
	t.Parallel()
	s := toolSite(t)
	expect.NoError(t, s.Device.Run("ip", "-6", "route", "delete", "default"))
	manual, err := os.ReadFile("../docs/api.md")
	expect.NoError(t, err)
	examples := regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`\n].*\n)*)").
		FindAllStringSubmatch(strings.ReplaceAll(string(manual), "leak.example.com", simnet.Domain), -1)
	expect.Equal(t, "there are examples", len(examples) > 10, true)
	for _, example := range examples {
		got := s.run(t, "", "env", "CURL_CA_BUNDLE="+s.authority, "bash", "-eo", "pipefail", "-c", example[1])
		if !regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(example[2]), "…", ".*") + "$").MatchString(got) {
			t.Errorf("%s\ngot  %swant %s", example[1], got, example[2])
		}
	}
}

func TestRecipeForAClientsCI(t *testing.T) {
	t.Parallel()
	s := &site{Network: network(t, simnet.Options{})}
	manual, err := os.ReadFile("../docs/commands.md")
	expect.NoError(t, err)
	recipe := regexp.MustCompile("(?s)```sh\n(dyetrace serve .*?)```").FindStringSubmatch(string(manual))[1]
	run := func(script string) (string, error) {
		script = fmt.Sprintf("cd %q; PATH=%q:$PATH\n%s", s.Device.Dir, filepath.Dir(binary()), script)
		output, err := s.Device.Command(t.Context(), "bash", "-ec", script).CombinedOutput()
		return string(output), err
	}
	_, first := run(strings.Replace(recipe, "dyetrace diff", "cp now.json expected.json #", 1))
	same, second := run(recipe)
	expect.NoError(t, errors.Join(first, second))
	expect.Contains(t, "the same client", same, "No difference in tls, http2")
	changed, err := run(strings.Replace(recipe, "curl ", "curl --curves X25519 ", 1))
	expect.Error(t, err, "exit status 1")
	expect.Contains(t, "a changed client", changed, "tls.groups\n  - ", "secp256r1 (23)")
}
