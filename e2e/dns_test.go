//go:build linux

package e2e

import (
	"fmt"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// The device's second resolver gets no query for as long as the first is healthy.
func TestFallbackResolverIsShown(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.Device.SetResolvConf(fmt.Sprintf("nameserver %s\nnameserver %s\n",
			simnet.ProviderResolverAddress.V4, simnet.PublicResolverAddress.V4)))
		p := s.visit(t, launch{Browser: browser})
		showsResolver(t, p, simnet.ProviderResolverAddress, simnet.PublicResolverAddress)
		expect.Equal(t, "summary", p.Sections["summary"].Tone, "informational")
	})
}

func TestPublicResolverIsNoAlarm(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.Device.SetResolvConf(fmt.Sprintf("nameserver %s\n", simnet.PublicResolverAddress.V4)))
		p := s.visit(t, launch{Browser: browser})
		showsResolver(t, p, simnet.PublicResolverAddress)
		expect.Equal(t, "findings", p.Sections["dns"].Findings, []string{"dns.resolver informational", "dns.client_subnet consistent"})
		expect.Contains(t, "client subnet", p.Sections["dns"].fact("Part of your address that it tells sites"), "198.51.100.0/24")
		expect.Equal(t, "summary", p.Sections["summary"].Tone, "informational")
	})
}

func TestClientSubnetGivesAwayAnotherNetwork(t *testing.T) {
	t.Parallel()
	s := publicSite(t, simnet.Options{})
	expect.NoError(t, s.Device.SetResolvConf(fmt.Sprintf("nameserver %s\n", simnet.PublicResolverAddress.V4)))
	expect.NoError(t, s.Divert("udp dport 53"))
	p := s.visit(t, launch{Browser: "chromium"})
	warned("dns.client_subnet warning").check(t, "summary", p)
	expect.Contains(t, "summary", p.Sections["summary"].Text, "198.19.0.0/24")
}

func TestSecondLookupMethod(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		const blocker = `{
			const real = fetch;
			window.fetch = (url, init) => url.includes(".dns.") ? Promise.reject(new TypeError("blocked")) : real(url, init);
		}`
		p := publicSite(t, simnet.Options{}).visit(t, launch{Browser: browser, Preload: blocker})
		showsResolver(t, p, simnet.ProviderResolverAddress)
		expect.Equal(t, "methods", p.Sections["dns"].fact("Look-up method"), "fetch, images and prefetch")
		expect.Equal(t, "names seen", p.Sections["dns"].fact("Names seen"), "8 of 18")
	})
}

func TestNoQueryIsUnknown(t *testing.T) {
	t.Parallel()
	p := publicSite(t, simnet.Options{Blocked: []string{"dns." + simnet.Domain}}).visit(t, launch{Browser: "chromium"})
	expect.Equal(t, "findings", alarms(p), []string{"dns.resolver unknown"})
	expect.Equal(t, "tones", p.tones("summary", "dns"), []string{"unknown", "unknown"})
}
