//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// webKitStep is one element of webkit.js's argument. Its parts are done in this order, and then the page is read.
type webKitStep struct {
	Open        string `json:"open"`
	Script      string `json:"script"`
	Click       string `json:"click"`
	WaitFor     string `json:"waitFor"`
	WaitForText string `json:"waitForText"`
	Screenshot  string `json:"screenshot"`
}

// inWebKit takes the steps in a new WebKitGTK, and returns what the page showed after each.
func (s *site) inWebKit(t *testing.T, steps ...webKitStep) (pages []page) {
	t.Helper()
	if _, err := exec.LookPath("WebKitWebDriver"); err != nil && os.Getenv("E2E_REQUIRED") == "" {
		t.Skip("`make webkit` installs what this needs:", err)
	}
	release := takeCore()
	defer release()
	dir := os.Getenv("E2E_SCREENSHOTS")
	if dir != "" {
		for i := range steps {
			steps[i].Screenshot = filepath.Join(dir, fmt.Sprintf("%s-%d.png", strings.ReplaceAll(t.Name(), "/", "-"), i))
		}
	}
	script, err := filepath.Abs("webkit.js")
	expect.NoError(t, err)
	argument, err := json.Marshal(steps)
	expect.NoError(t, err)
	// WebKitGTK trusts only the system's authorities, so the site's takes their place in a mount namespace of its own.
	const start = `[ -z "$1" ] || mount --bind "$1" /etc/ssl/certs/ca-certificates.crt
		TZ=Europe/Amsterdam exec xvfb-run --auto-servernum node "$2" "$3"`
	output := s.run(t, "", "unshare", "--mount", "sh", "-ec", start, "sh", s.authority, script, string(argument))
	expect.NoError(t, json.Unmarshal([]byte(output), &pages))
	for _, p := range pages {
		expect.Equal(t, "problems on "+p.Location, p.Problems, nil)
	}
	return pages
}

func TestWebKitVerdicts(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	for _, c := range []setUp{
		{"a sound tunnel", tunnel(simnet.VPNOptions{}), []string{vpn4, vpn6}, passed, agreed},
		{
			"IPv6 outside the tunnel", tunnel(simnet.VPNOptions{IPv4Only: true}), []string{vpn4, home6},
			leaked("http.baseline leak"), warned("http.families warning"),
		},
		{
			"the provider's resolver",
			tunnel(simnet.VPNOptions{}, resolver(simnet.ProviderResolverAddress), split("udp dport 53")),
			[]string{vpn4, vpn6},
			leaked("dns.baseline leak"), warned("dns.resolver warning"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := publicSite(t, simnet.Options{})
			expect.NoError(t, c.build(s))
			pages := s.inWebKit(t,
				webKitStep{Open: s.url, WaitFor: "[data-large-packets]", Script: remembering(homeBaseline)},
				webKitStep{Open: s.url},
			)
			expect.Equal(t, "addresses", pages[0].Addresses, c.addresses)
			expect.Lacks(t, "the IPv6 card", pages[0].Sections["ipv6"].Text, "MTU")
			c.without.check(t, "without a baseline", pages[0])
			c.with.check(t, "with a baseline", pages[1])
			isNotInconsistent(t, pages[0])
		})
	}
}

// isNotInconsistent checks that no card finds a mismatch between what the browser says it is and how it behaves.
func isNotInconsistent(t *testing.T, p page) {
	t.Helper()
	expect.Equal(t, "the browser was examined", len(p.Sections["consistency"].Findings) > 0, true)
	consistencyHas(t, p, "device.worker consistent", "device.natives consistent", "device.headless consistent")
	for id, card := range p.Sections {
		expect.Lacks(t, id, strings.Join(card.Findings, "\n"), " mismatch")
	}
}

func TestWebKitOnOtherPages(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
	pages := s.inWebKit(t,
		webKitStep{Open: s.url + "/tools/ip-lookup", Click: "button[type=submit]", WaitForText: "Example VPN"},
		webKitStep{Open: s.url + "/watch"},
		webKitStep{Click: "#toggle", WaitForText: "DNS from "},
	)
	expect.Contains(t, "the look-up", pages[0].Text, "Example VPN", "Amsterdam")
	expect.Contains(t, "the timeline", pages[2].Sections["timeline"].Text, "HTTPS from ", "Example VPN")
}

func TestWebKitOnTheLocalPage(t *testing.T) {
	expect.FullRun(t)
	t.Parallel()
	s := localSite(t)
	p := s.inWebKit(t, webKitStep{Open: s.url})[0]
	isNotInconsistent(t, p)
	expect.Equal(t, "the fingerprint", p.Sections["surfaces"].Tone, "measured")
}
