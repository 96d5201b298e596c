package bench

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/expect"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/ipdata/update"
	"dyetrace/internal/rules"
)

// These are real addresses and real source files. They are not ours to ship, and are only ever looked up in local data.
const realAddresses = "../../shared/addresses"

func addressesIn(b *testing.B, names ...string) (addresses []netip.Addr) {
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(realAddresses, name+".txt"))
		expect.NoError(b, err)
		for line := range strings.Lines(string(content)) {
			addr, err := netip.ParseAddr(strings.TrimSpace(line))
			if err == nil {
				addresses = append(addresses, addr)
			}
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// downloadRealSources fetches the files from loopback, as a server would from their publishers.
func downloadRealSources(b *testing.B) (dir string, sources []source.Source) {
	var relays []string
	for _, addr := range addressesIn(b, "other/tor-exits") {
		relays = append(relays, `{"or_addresses":["`+netip.AddrPortFrom(addr, 9001).String()+`"]}`)
	}
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(realAddresses)))
	mux.HandleFunc("/onionoo", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"relays":[` + strings.Join(relays, ",") + `]}`))
	})
	// Without a date the files count as new, however long they have lain here.
	publisher := httptest.NewServer(withoutDates(mux))
	defer publisher.Close()
	paths := map[string]string{"dbip-asn": "sources/asn.mmdb.gz", "as-metadata": "sources/as.json", "tor-ipv6": "onionoo"}
	dir = b.TempDir()
	for _, s := range source.Defaults() {
		path := "sources/" + strings.Replace(s.Name, "hosting", "datacenter", 1) + ".txt"
		if s.Operator != "" {
			path = "vpn/" + s.Name + ".txt"
		}
		if s.Name != "icloud-relay" && s.Name != "dbip-city" {
			s.URL = publisher.URL + "/" + cmp.Or(paths[s.Name], path)
			_, err := update.Updater{Dir: datadir.Dir(dir)}.Update(b.Context(), s)
			expect.NoError(b, err)
			sources = append(sources, s)
		}
	}
	return dir, sources
}

func withoutDates(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}

// tally counts verdicts.
type tally struct{ all, serverLike, home, tor, named int }

func (t *tally) add(data *ipdata.Data, addresses []netip.Addr) {
	for _, addr := range addresses {
		classification, _ := rules.Classify(data.Intel(addr))
		t.all++
		switch classification.Verdict {
		case rules.VPNOrHosting:
			t.serverLike++
		case rules.HomeOrMobile:
			t.home++
		case rules.TorExit:
			t.tor++
		}
		if classification.Operator != "" {
			t.named++
		}
	}
}

func (t tally) report(b *testing.B) {
	percent := func(count int) float64 { return 100 * float64(count) / float64(t.all) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(t.all), "addresses")
	b.ReportMetric(percent(t.serverLike), "%vpn-or-hosting")
	b.ReportMetric(percent(t.home), "%home")
	b.ReportMetric(percent(t.tor), "%tor")
	b.ReportMetric(percent(t.named), "%named")
}

// BenchmarkDetection measures how real addresses are classified.
func BenchmarkDetection(b *testing.B) {
	if _, err := os.Stat(realAddresses); err != nil {
		b.Skip("there are no real addresses beside the checkout")
	}
	dir, sources := downloadRealSources(b)
	open := func(leavesOut func(source.Source) bool) *ipdata.Data {
		data, problems := ipdata.Open(dir, ipaddr.Classifier{}, slices.DeleteFunc(slices.Clone(sources), leavesOut)...)
		expect.Equal(b, "problems", problems, nil)
		b.Cleanup(func() { _ = data.Close() })
		return data
	}
	filesOf := map[string][]string{}
	for _, s := range sources {
		if s.Operator != "" {
			filesOf[s.Operator] = append(filesOf[s.Operator], "vpn/"+s.Name)
		}
	}
	withAll := open(func(source.Source) bool { return false })
	withNone := open(func(s source.Source) bool { return s.Operator != "" })
	var listed, unlisted, leftOut, unseen tally
	for _, provider := range slices.Sorted(maps.Keys(filesOf)) {
		servers := addressesIn(b, filesOf[provider]...)
		withOthers := open(func(s source.Source) bool { return s.Operator == provider })
		var own tally
		own.add(withOthers, servers)
		b.Run("left-out/"+provider, own.report)
		leftOut.add(withOthers, servers)
		listed.add(withAll, servers)
		unlisted.add(withNone, servers)
		// The others are named in a rule about networks' names.
		if slices.Contains([]string{"AirVPN", "IVPN", "OVPN", "RiseupVPN"}, provider) {
			unseen.add(withOthers, servers)
		}
	}
	b.Run("left-out/each", leftOut.report)
	b.Run("left-out/and-named-in-no-rule", unseen.report)
	b.Run("no-provider-lists", unlisted.report)
	b.Run("all-lists", listed.report)
	for _, name := range []string{"consumer-networks", "tor-exits", "cloudflare-warp"} {
		var other tally
		other.add(withAll, addressesIn(b, "other/"+name))
		b.Run(name, other.report)
	}
}
