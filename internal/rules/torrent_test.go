package rules

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/expect"
)

var everyTracker = TrackerOffer{Versions: []int{4, 6}, UDP: true}

func sortedOutcomes(findings []Finding) (outcomes []string) {
	for _, f := range findings {
		outcomes = append(outcomes, f.Rule+" "+string(f.Status))
	}
	return slices.Sorted(slices.Values(outcomes))
}

// The page applies its baseline to the same cases.
func TestTorrents(t *testing.T) {
	var file struct {
		Addresses map[string]struct {
			Address netip.Addr
			ASN     float64
			Role    Role
		}
		Cases []struct {
			Name                     string
			Web, Announces, Findings []string
			WithBaseline             []string `json:"with_baseline"`
		}
	}
	load(t, "torrents.json", &file)
	roles := Roles{}
	named := func(names ...string) (endpoints []evidence.Endpoint) {
		for _, name := range names {
			known := file.Addresses[name]
			roles[known.Address] = known.Role
			endpoints = append(endpoints, endpoint(known.Address, []any{known.ASN, ""}))
		}
		return endpoints
	}
	for _, c := range file.Cases {
		visit := evidence.Visit{HTTP: named(c.Web...)}
		for _, announce := range c.Announces {
			words := strings.Fields(announce)
			visit.TorrentSources = append(visit.TorrentSources, evidence.TorrentSource{
				Endpoint: named(words[0])[0], Announcer: evidence.Announcer{Transport: words[1]}, Declared: named(words[2:]...),
			})
		}
		findings := JudgeTorrent(visit, roles, everyTracker)
		expect.Equal(t, c.Name, sortedOutcomes(findings), slices.Sorted(slices.Values(c.Findings)))
		if c.WithBaseline == nil {
			c.WithBaseline = c.Findings
		}
		findings = Baseline{Addresses: named("home4")}.JudgeTorrent(visit.TorrentSources, findings)
		expect.Equal(t, c.Name+", with a baseline", sortedOutcomes(findings), slices.Sorted(slices.Values(c.WithBaseline)))
	}
}

func TestWhatElseKeepsATorrentClientFromPassing(t *testing.T) {
	vpn := endpoint(netip.MustParseAddr("203.0.113.7"), nil)
	for _, c := range []struct {
		client         evidence.Announcer
		udp, truncated bool
		want           string
	}{
		{evidence.Announcer{Client: "aria2/1.36.0"}, true, false, "torrent.transport informational"},
		{evidence.Announcer{Client: "aria2/1.36.0"}, false, false, "torrent.transport unknown"},
		{evidence.Announcer{DeclaredName: "home.example"}, true, false, "torrent.name warning"},
		{evidence.Announcer{}, true, false, "torrent.family unknown"}, // The site has no IPv6.
		{evidence.Announcer{}, true, true, "visit.bounds unknown"},
	} {
		visit := evidence.Visit{TorrentSources: []evidence.TorrentSource{{Endpoint: vpn, Announcer: c.client}}, Truncated: c.truncated}
		findings := JudgeTorrent(visit, Roles{vpn.Address: RoleDisguise}, TrackerOffer{Versions: []int{4}, UDP: c.udp})
		expect.Contains(t, "findings", strings.Join(sortedOutcomes(findings), ", "), c.want)
	}
}

func TestARentedServerIsNotKnownToBeAVPN(t *testing.T) {
	for organisation, want := range map[string]Role{"Example Hosting": RoleUnclear, "Example VPN": RoleDisguise} {
		client := endpoint(netip.MustParseAddr("203.0.113.7"), []any{float64(64500), organisation})
		intel := func(netip.Addr) evidence.Intel { return evidence.Intel{Endpoint: client} }
		roles := RolesOf([]evidence.Endpoint{client}, nil, intel)
		expect.Equal(t, "the usual role of "+organisation, roles[client.Address], RoleDisguise)
		expect.Equal(t, "its role for a torrent client", roles.WithoutDataCentres(intel)[client.Address], want)
	}
}
