//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"regexp"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/netsim/simnet"
)

// ownRequest is every URL that the page may ask for. None has room for anything but
// what the server gave out, and an address that it saw.
var ownRequest = regexp.MustCompile(`^https://((ipv[46]|quic[46]|[a-z2-7]{26}-(\d+|slow|fail)\.dns)\.)?dyetrace\.test/` +
	`(|healthz(\?X+)?|assets/[a-z.]+(\?v=[0-9a-f]{12})?|api/v1/visits(/[a-z2-7]{26}(/connections(\?brief=true)?)?)?` +
	`|api/v1/padding|api/v1/ip/[0-9a-fA.%]+(\?reverse_dns=false)?)$`)

func TestWhatOnlyTheDeviceKnowsStaysThere(t *testing.T) {
	inEachBrowser(t, func(t *testing.T, browser string) {
		s := publicSite(t, simnet.Options{})
		expect.NoError(t, s.ConnectVPN(simnet.VPNOptions{}))
		const baseline = `{"version":1,"saved_at":"2026-01-02T03:04:05Z","addresses":[{"address":"198.51.100.77","version":4}],"resolvers":[]}`
		p := s.visit(t, launch{
			Browser: browser, Preload: remembering(baseline), TimeZone: "Asia/Kathmandu",
			Args:  byBrowser(browser, []string{"--disable-features=WebRtcHideLocalIpsWithMdns"}, nil),
			Prefs: map[string]any{"media.peerconnection.ice.obfuscate_host_addresses": false},
			Click: []string{"#save-png", "#save-md", "#save-json", "#masked", "#save-json"},
		})

		// The page did know these.
		hashes := regexp.MustCompile(`[0-9a-f]{64}`).FindAllString(p.Sections["surfaces"].Text, -1)
		expect.Equal(t, "at least four surfaces were hashed", len(hashes) >= 4, true)
		expect.Contains(t, "page", p.Text+p.Sections["webrtc"].Text, "10.64.0.2", "2 January 2026")
		expect.Contains(t, "traits", p.Sections["traits"].Text, "Asia/Kat")
		secrets := append([]string{"10.64.0.", "fd64:", "fd64%3A", "192.168.1.", "198.51.100.", "Asia/", "Asia%2F"}, hashes...)

		expect.Equal(t, "requests were recorded", len(p.Requests) > 20, true)
		for _, request := range p.Requests {
			if !ownRequest.MatchString(request.URL) && !strings.HasPrefix(request.URL, "blob:") && !strings.HasPrefix(request.URL, "data:") ||
				request.HasBody {
				t.Errorf("the page sent %+v", request)
			}
			expect.Lacks(t, "a request", fmt.Sprint(request), secrets...)
		}
		checkExports(t, p.After[len(p.After)-1].Downloads, hashes)
	})
}

func checkExports(t *testing.T, downloads [][]byte, hashes []string) {
	t.Helper()
	if len(downloads) != 4 {
		t.Fatalf("%d downloads", len(downloads))
	}
	passport, err := png.Decode(bytes.NewReader(downloads[0]))
	expect.NoError(t, err)
	r, g, b, _ := passport.At(5, 100).RGBA()
	expect.Equal(t, "passport", fmt.Sprintf("%v %02x%02x%02x", passport.Bounds().Size(), r>>8, g>>8, b>>8), "(1200,630) 0b2b25")

	for _, masked := range downloads[1:3] {
		expect.Contains(t, "a masked export", string(masked), "198.x.x.x", "2001:x:x::x", "Netherlands", "Example VPN", "t13d")
		expect.Lacks(t, "a masked export", string(masked), append(hashes, "198.18.7", "db8", "Amsterdam", "Kat", "198.51.100", "10.64.")...)
	}
	expect.Equal(t, "JSON", json.Valid(downloads[2]), true)
	expect.Contains(t, "the full export", string(downloads[3]), vpn4, "Amsterdam", hashes[0])
}
