package update

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/expect"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/rules"
)

// withSources returns what is said of an address once the sources have been downloaded.
func withSources(t *testing.T, contents map[string]string) func(addr string) rules.Classification {
	url, answer := mirror(t)
	u := Updater{Dir: datadir.Dir(t.TempDir())}
	for name, content := range contents {
		answer(sends(content))
		mustUpdate(t, u, named(name, url))
	}
	data := open(t, u)
	return func(addr string) rules.Classification {
		classification, _ := rules.Classify(data.Intel(netip.MustParseAddr(addr)))
		return classification
	}
}

func networkFile(t *testing.T, numbers map[string]uint32) string {
	records := map[string]mmdbtype.Map{}
	for prefix, asn := range numbers {
		records[prefix] = ipdatatest.Network(asn, "Example")
	}
	path := filepath.Join(t.TempDir(), "asn.mmdb")
	ipdatatest.Write(t, path, "ASN", records)
	content, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(content)
}

func servers(blocks map[string]int) (list string) {
	for block, count := range blocks {
		for i := range count {
			list += fmt.Sprintf("%s.%d\n", block, 10+i)
		}
	}
	return list
}

func TestProvidersListsAndTheirNeighbours(t *testing.T) {
	classify := withSources(t, map[string]string{
		"dbip-asn":    networkFile(t, map[string]uint32{"11.1.0.0/22": 64501, "11.2.0.0/16": 64502, "11.3.0.0/16": 64503}),
		"as-metadata": `[{"asn":64503,"metadata":{"category":"isp","networkRole":"access_provider"}}]`,
		"mullvad":     servers(map[string]int{"11.1.0": 3, "11.2.0": 2, "11.2.1": 3, "11.3.0": 4}),
		"ivpn":        servers(map[string]int{"11.1.1": 2}) + "11.2.0.20\n11.2.0.21\n11.2.1.10\n",
	})
	server := classify("11.1.0.10")
	expect.Equal(t, "a server", server.Summary, "This is a server of Mullvad.")
	expect.Contains(t, "its reason", server.VPN.Reason, "the list of Mullvad servers (downloaded 20")
	for what, c := range map[string]struct {
		addr string
		want rules.Class
	}{
		"in a block that two providers fill":            {"11.2.0.99", rules.VPNOrHosting},
		"in a block of three, one of them listed twice": {"11.2.1.99", rules.Unclear},
		"in a small network with five servers":          {"11.1.3.99", rules.VPNOrHosting},
		"in a large network with seven":                 {"11.2.9.99", rules.Unclear},
		"beside servers on home lines":                  {"11.3.0.99", rules.Unclear},
		"elsewhere in that provider's network":          {"11.3.9.99", rules.HomeOrMobile},
	} {
		expect.Equal(t, what, classify(c.addr).Verdict, c.want)
		expect.Equal(t, what+", the service", classify(c.addr).Operator, "")
	}
	expect.Equal(t, "with only providers' lists, any other address", classify("12.0.0.1").VPN.Status, rules.Undetermined)
}

func TestCarriersAreNoHomes(t *testing.T) {
	network := func(asn int, role string) string {
		return fmt.Sprintf(`{"asn":%d,"metadata":{"category":"isp","networkRole":%q}}`, asn, role)
	}
	classify := withSources(t, map[string]string{
		"dbip-asn": networkFile(t, map[string]uint32{
			"11.1.0.0/16": 174, "11.2.0.0/16": 3320, "11.3.0.0/16": 7922, "11.4.0.0/16": 137409, "11.5.0.0/16": 31242,
		}),
		"as-metadata": fmt.Sprintf("[%s,%s,%s,%s]",
			network(174, "tier1_transit"), network(3320, "tier1_transit"), network(7922, "major_transit"), network(137409, "major_transit")),
		"hosting-asn": "AS137409\nAS31242\n",
	})
	expect.Equal(t, "Cogent", classify("11.1.0.1").Verdict, rules.Unclear)
	expect.Equal(t, "Cogent's type", classify("11.1.0.1").NetworkType, "transit")
	expect.Equal(t, "Telekom", classify("11.2.0.1").Verdict, rules.HomeOrMobile)
	expect.Equal(t, "Comcast", classify("11.3.0.1").Verdict, rules.HomeOrMobile)
	expect.Equal(t, "GSL", classify("11.4.0.1").Verdict, rules.VPNOrHosting)
	expect.Equal(t, "Play, which is listed by mistake", classify("11.5.0.1").Verdict, rules.Unclear)
}

func TestTorOverIPv6AndWARP(t *testing.T) {
	published := time.Now().UTC().Add(-24 * time.Hour)
	classify := withSources(t, map[string]string{
		"tor-ipv6": `{"version":"8.0","relays_published":"` + published.Format(time.DateTime) + `","relays":[
			{"or_addresses":["11.1.0.1:9001","[2a00:1:2:3::33]:443"]},{"or_addresses":["11.1.0.2:443"]}],"bridges":[]}`,
	})
	exit := classify("2a00:1:2:3::99")
	expect.Equal(t, "in a relay's network", exit.Verdict, rules.TorExit)
	expect.Contains(t, "its date", exit.Tor.Reason, "("+published.Format(time.DateOnly)+")")
	expect.Equal(t, "in the next network", classify("2a00:1:2:4::33").Tor.Status, rules.NotDetected)
	expect.Equal(t, "over IPv4", classify("11.1.0.1").Tor.Status, rules.Undetermined)
	expect.Equal(t, "WARP", classify("104.28.207.9").Operator, "Cloudflare WARP")
	expect.Equal(t, "Cloudflare's proxies", classify("104.24.0.9").Operator, "")
}

func TestAnUnreachablePublisherIsOneFailure(t *testing.T) {
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	url, answer := mirror(t)
	expect.NoError(t, closed.Close())
	answer(sends("198.51.100.7\n"))
	round := Round{Updater: Updater{Dir: datadir.Dir(t.TempDir())}}
	for _, name := range []string{"mullvad", "ivpn", "pia"} {
		_, err := round.Update(t.Context(), named(name, "http://"+closed.Addr().String()+"/?key=hunter2"))
		expect.Equal(t, name+" is unreachable", errors.Is(err, ErrUnreachable), true)
	}
	_, err = round.Update(t.Context(), named("tor", url))
	expect.NoError(t, err)
	expect.Error(t, round.Unreachable(), "could not reach "+closed.Addr().String()+", for 3 sources")
	expect.Lacks(t, "the failure", round.Unreachable().Error(), "hunter2")
}
