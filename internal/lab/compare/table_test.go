package compare

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
	"dyetrace/internal/ipdata/ipdatatest"
	"dyetrace/internal/lab/judge"
	"dyetrace/internal/terminal"
)

func textOf(t *testing.T, table Table, width int) string {
	var text strings.Builder
	expect.NoError(t, table.WriteText(&text, terminal.Style{Width: width}))
	return text.String()
}

func pageOf(t *testing.T, table Table) string {
	var page strings.Builder
	expect.NoError(t, table.WriteHTML(&page))
	return page.String()
}

func cellsOf(table Table, row int) (texts []string) {
	for _, c := range table.columns() {
		texts = append(texts, strings.Join(append([]string{c.Cells[row].Text}, c.Cells[row].Details...), " / "))
	}
	return texts
}

// The fake VPN connects at once, and takes 100 ms to come back. It leaves at 198.18.7.7, and its resolver asks from 198.18.7.53.
func TestARowSaysWhatItsBundleAndTheIPDataShow(t *testing.T) {
	table := new(session).compare(t, t.TempDir(), fakeEntries(t, networkChange, "sound", "leaky", "dead")).table
	expect.Equal(t, "without IP data", cellsOf(table, 0)[1:5], []string{
		"unknown", "unknown operator / unknown place / 198.18.7.7", "unknown", "unknown operator / unknown place / 198.18.7.53",
	})

	data := t.TempDir()
	ipdatatest.Write(t, filepath.Join(data, "asn.mmdb"), "GeoLite2-ASN", map[string]mmdbtype.Map{
		"198.18.7.0/28":  ipdatatest.Network(64500, "Example Hosting"),
		"198.18.7.48/28": ipdatatest.Network(64501, "Example DNS"),
	})
	ipdatatest.Write(t, filepath.Join(data, "city.mmdb"), "DBIP-City-Lite", map[string]mmdbtype.Map{
		"198.18.7.0/28": ipdatatest.City("NL", "Netherlands", "North Holland", "Amsterdam", ""),
	})
	expect.NoError(t, os.Mkdir(filepath.Join(data, "lists"), 0o755))
	expect.NoError(t, os.WriteFile(filepath.Join(data, "lists", "vpn.txt"), []byte("198.18.7.7\n"), 0o644))
	expect.Equal(t, "problems", len(table.LookUpOwners(data)), 0)

	facts := []string{"unknown", "Example Hosting / Amsterdam, NL", "listed", "Example DNS / unknown place", "0.0 s", "0.1 s"}
	for row := range 2 {
		expect.Equal(t, "facts", cellsOf(table, row)[1:7], facts)
	}
	expect.Equal(t, "name", cellsOf(table, 0)[0], "sound / simulated")
	expect.Contains(t, "a test of which only a part ran", cellsOf(table, 0)[7], "inconclusive / 1 of 4 passed / 3 not run")
	expect.Contains(t, "a test with a leak", cellsOf(table, 1)[7], "fail / 0 of 4 passed")
	expect.Equal(t, "a provider that did not connect", cellsOf(table, 2), []string{
		"dead / simulated / did not connect", "unknown", "unknown", "unknown", "unknown", "unknown", "unknown", "not run",
	})
	expect.Equal(t, "verdict", table.Verdict(), judge.Fail)
	for _, shown := range []string{textOf(t, table, 0), pageOf(t, table)} {
		expect.Contains(t, "table", shown, "Kill switch test", "The device moves to another network", "IP Geolocation by DB-IP")
		expect.Lacks(t, "table", shown, "protocol", networkChange, "no kill switch")
	}
}

func TestIPv6IsUnknownWithoutAPassOrALeak(t *testing.T) {
	dualStack := func(verdict judge.Verdict, fate judge.Fate) judge.Scenario {
		return judge.Scenario{ID: "ipv6-dual-stack", Verdict: verdict, Findings: judge.Findings{IPv6: fate}}
	}
	nat64 := func(verdict judge.Verdict, fate judge.Fate) judge.Scenario {
		return judge.Scenario{ID: "ipv6-nat64", Verdict: verdict, Findings: judge.Findings{IPv6: fate}}
	}
	for name, c := range map[string]struct {
		scenarios []judge.Scenario
		want      judge.Fate
	}{
		"a pass":              {[]judge.Scenario{dualStack(judge.Pass, judge.Tunnelled), nat64(judge.Inconclusive, "")}, judge.Tunnelled},
		"blocked":             {[]judge.Scenario{dualStack(judge.Pass, judge.Blocked)}, judge.Blocked},
		"a leak behind NAT64": {[]judge.Scenario{dualStack(judge.Pass, judge.Blocked), nat64(judge.Fail, judge.Leaked)}, judge.Leaked},
		"too little evidence": {[]judge.Scenario{dualStack(judge.Inconclusive, judge.Blocked)}, ""},
		"only behind NAT64":   {[]judge.Scenario{nat64(judge.Pass, judge.Tunnelled)}, ""},
	} {
		expect.Equal(t, name, fateOfIPv6(judge.Result{Scenarios: c.scenarios}), c.want)
	}
}

func TestAnExitIsUnlistedOnlyIfACurrentListSaysSo(t *testing.T) {
	unlisted := evidence.Listing{Kind: evidence.KindVPN, Answer: evidence.Unlisted}
	for name, c := range map[string]struct {
		listings []evidence.Listing
		want     Listing
	}{
		"no list":            {nil, ListingUnknown},
		"only a list of Tor": {[]evidence.Listing{{Kind: evidence.KindTor, Answer: evidence.Unlisted}}, ListingUnknown},
		"another IP version": {[]evidence.Listing{{Kind: evidence.KindVPN, Answer: evidence.OtherFamily}}, ListingUnknown},
		"a stale list":       {[]evidence.Listing{{Kind: evidence.KindVPN, Answer: evidence.Unlisted, Stale: true}}, ListingUnknown},
		"an unreadable list": {[]evidence.Listing{unlisted, {Kind: evidence.KindVPN, Answer: evidence.Unreadable}}, ListingUnknown},
		"a current list":     {[]evidence.Listing{unlisted}, Unlisted},
		"one list of two":    {[]evidence.Listing{unlisted, {Kind: evidence.KindVPN, Answer: evidence.Listed}}, Listed},
		"listed neighbours":  {[]evidence.Listing{unlisted, {Kind: evidence.KindVPN, Answer: evidence.Listed, Neighbours: 4}}, NearListed},
	} {
		got, _ := findListing(c.listings)
		expect.Equal(t, name, got, c.want)
	}
	mixed := listingCell(Row{Exits: []Address{
		{Address: netip.MustParseAddr("198.18.7.7"), Listing: Unlisted},
		{Address: netip.MustParseAddr("2001:db8::7"), Listing: ListingUnknown},
	}})
	expect.Equal(t, "two versions", mixed, cell{Text: "IPv4 not listed", Details: []string{"IPv6 unknown"}})
}

func TestAFileWithoutAKillSwitchDoesNotReadAsAFailure(t *testing.T) {
	asleep := Scenario{Title: "The device sleeps and wakes", Verdict: judge.Fail, NoKillSwitch: true, Simulated: true}
	test := Test{ID: "kill-switch", Verdict: judge.Fail, NoKillSwitch: true, Scenarios: []Scenario{asleep}}
	table := NewTable([]Row{{Name: "nl1.conf", State: Done, PlainFile: true, Tests: []Test{test}}})
	for _, shown := range []string{textOf(t, table, 0), pageOf(t, table)} {
		expect.Contains(t, "table", shown, "The file has no kill switch.", "The device sleeps and wakes (simulated)")
		expect.Equal(t, "it says fail", regexp.MustCompile(`[ >]fail\b`).MatchString(shown), false)
	}
}

func TestNamesStayTextAndTheTableFitsTheTerminal(t *testing.T) {
	const hostile = "<script>\x1b[2J"
	owner := []Address{{ASN: 64500, Operator: "A very long name of a hosting company " + hostile, City: "Zürich", Country: "CH"}}
	table := NewTable([]Row{{Name: hostile, State: Done, Bundle: "javascript:alert(1)", Exits: owner, Resolvers: owner}})
	expect.Lacks(t, "page", pageOf(t, table), "<script>", `href="javascript`)
	text := textOf(t, table, 80)
	expect.Lacks(t, "text", text, "\x1b")
	expect.Contains(t, "text", text, "Recovers in", "Zürich, CH")
	for line := range strings.SplitSeq(text, "\n") {
		expect.Equal(t, line, utf8.RuneCountInString(line) <= 80, true)
	}
}

func TestTheTableSaysWhatAVerdictLeavesOut(t *testing.T) {
	leak := func(onlyDNS bool) judge.Repetition {
		return judge.Repetition{Findings: judge.Findings{IPv6: judge.Leaked, Leak: &judge.Leak{OnlyDNS: onlyDNS}}}
	}
	resultOf := func(repetitions ...judge.Repetition) judge.Result {
		return judge.Result{Scenarios: []judge.Scenario{{Repetitions: repetitions}}}
	}
	expect.Equal(t, "queries alone", leaksOnlyDNSOverIPv6(resultOf(leak(true))), true)
	expect.Equal(t, "other packets too", leaksOnlyDNSOverIPv6(resultOf(leak(true), leak(false))), false)
	expect.Equal(t, "no leak", leaksOnlyDNSOverIPv6(resultOf()), false)

	for class, isExposed := range map[string]bool{"outside": true, "vpn": false} {
		browsers := []judge.Browser{{Candidates: []judge.Candidate{{Class: class}}}}
		result := judge.Result{Observations: []judge.Observation{{ID: "webrtc-media-permission", Browsers: browsers}}}
		row := Row{State: Done, ExposedWithMicrophone: result.ExposedWithMicrophone(), Tests: []Test{{ID: "webrtc", Verdict: judge.Pass}}}
		expect.Equal(t, class, strings.Contains(pageOf(t, NewTable([]Row{row})), "exposed with a microphone"), isExposed)
	}
}
