package rules

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

const torrentLimit = "It tests what trackers see. DHT and connections to peers may take another path."

// The rules of the torrent test that judge an address.
const (
	TorrentAddressRule  = "torrent.address"
	TorrentDeclaredRule = "torrent.declared"
)

var (
	torrentAnnounceRule  = rule{"torrent.announce", torrentLimit}
	torrentNameRule      = rule{"torrent.name", "The name is not looked up."}
	torrentFamilyRule    = rule{"torrent.family", torrentLimit}
	torrentTransportRule = rule{"torrent.transport", torrentLimit}
)

// TrackerOffer says which trackers a magnet link names. It always has one over HTTP or HTTPS.
type TrackerOffer struct {
	Versions []int
	UDP      bool
}

// JudgeTorrent says whether trackers see a VPN's address, and which paths went untested.
//
// A torrent client often runs on another machine than the browser, behind a VPN of its own. So it is no alarm that the
// two differ, and no pass that they agree. What counts is whose address the client shows.
func JudgeTorrent(visit evidence.Visit, roles Roles, offer TrackerOffer) []Finding {
	if len(visit.TorrentSources) == 0 {
		nothing := torrentAnnounceRule.finding(Unknown, "No torrent client has reported to this site’s tracker.")
		return append([]Finding{nothing}, judgeBounds(visit)...)
	}
	seen, declared := evidence.TorrentAddresses(visit.TorrentSources)
	t := torrentTest{web: evidence.PublicOnly(visit.HTTP), roles: roles}
	for _, e := range evidence.PublicOnly(slices.Concat(visit.HTTP, seen)) {
		if roles.of(e) == RoleDisguise {
			t.disguises = append(t.disguises, e)
		}
	}
	var findings []Finding
	for _, e := range seen {
		findings = append(findings, t.judgeAddress(TorrentAddressRule, "Trackers see", e))
	}
	// A private address that a client declares says nothing about who or where its user is.
	for _, e := range evidence.PublicOnly(declared) {
		findings = append(findings, t.judgeAddress(TorrentDeclaredRule, "Your torrent client tells trackers", e))
	}
	return slices.Concat(
		findings,
		judgeDeclaredNames(visit.TorrentSources),
		t.judgeFamilies(seen, offer),
		judgeTransports(visit.TorrentSources, offer),
		judgeBounds(visit),
	)
}

// torrentTest holds what a client's addresses are compared with.
type torrentTest struct {
	web []evidence.Endpoint
	// disguises are the VPN addresses that the client or the web test came from.
	disguises []evidence.Endpoint
	roles     Roles
}

func (t torrentTest) judgeAddress(id, opening string, e evidence.Endpoint) Finding {
	status, remark := t.grade(e)
	summary := fmt.Sprintf("%s %s, %s", opening, describe(e), remark)
	return rule{id, torrentLimit}.finding(status, summary, values("Torrent client", e), values(webLabel, t.web...))
}

// grade returns the status of an address, and the words that follow it in the summary.
func (t torrentTest) grade(e evidence.Endpoint) (Status, string) {
	const ifYours = " If that is your own provider, it is a leak."
	role := t.roles.of(e)
	isSubscriber := role == RoleProvider || role == RoleInstitution
	isWebAddress := closest(e, t.web) <= samePrefix
	switch {
	case e.Scope != ipaddr.Public:
		return Unknown, "which is not a public address. The client may be on this server’s own network."
	case role == RoleDisguise:
		return Consistent, "which belongs to a VPN."
	case isSubscriber && isWebAddress:
		return Warning, "which is where you are testing from, and does not look like a VPN." + ifYours
	case isSubscriber:
		return Warning, "which looks like a home, mobile or office connection." + ifYours
	case len(t.disguises) > 0 && !SharesNetwork(e, t.disguises):
		return Warning, "which is not in the network of your VPN." + ifYours
	case isWebAddress:
		return Unknown, "which is where you are testing from. It is not known whether that is a VPN."
	}
	return Unknown, "and it is not known whether that is a VPN."
}

func judgeDeclaredNames(sources []evidence.TorrentSource) []Finding {
	i := slices.IndexFunc(sources, func(source evidence.TorrentSource) bool { return source.DeclaredName != "" })
	if i < 0 {
		return nil
	}
	summary := "Your torrent client tells trackers the name “" + sources[i].DeclaredName + "”. If that leads to your home, it is a leak."
	return []Finding{torrentNameRule.finding(Warning, summary)}
}

// judgeFamilies names each IP version that the client never used. That leaves the test incomplete, unless the client
// was offered the version and the visitor's own device lacks it too.
func (t torrentTest) judgeFamilies(seen []evidence.Endpoint, offer TrackerOffer) (findings []Finding) {
	for _, version := range []int{4, 6} {
		switch {
		case len(evidence.InFamily(seen, version)) > 0:
		case !slices.Contains(offer.Versions, version):
			const summary = "This site has no tracker for IPv%d, so that path is not tested."
			findings = append(findings, torrentFamilyRule.finding(Unknown, fmt.Sprintf(summary, version)))
		case len(evidence.InFamily(t.web, version)) > 0:
			const summary = "Your connection has IPv%d, but your torrent client did not use it, so that path is not tested. " +
				"That is to be expected if the client’s VPN blocks IPv%[1]d."
			findings = append(findings, torrentFamilyRule.finding(Unknown, fmt.Sprintf(summary, version)))
		default:
			const summary = "Neither your torrent client nor the device that you are testing from used IPv%d."
			findings = append(findings, torrentFamilyRule.finding(Informational, fmt.Sprintf(summary, version)))
		}
	}
	return findings
}

// judgeTransports wants an announce over TCP and one over UDP, because a proxy often carries only the first.
func judgeTransports(sources []evidence.TorrentSource, offer TrackerOffer) []Finding {
	isUDP := func(source evidence.TorrentSource) bool { return source.Transport == evidence.TrackerUDP }
	isTCP := func(source evidence.TorrentSource) bool { return !isUDP(source) }
	isOtherThanAria2 := func(source evidence.TorrentSource) bool { return !strings.HasPrefix(source.Client, "aria2") }
	var status Status
	var summary string
	switch {
	case !slices.ContainsFunc(sources, isTCP):
		status, summary = Unknown, "Your torrent client did not reach the web (HTTP) trackers, so that path is not tested."
	case slices.ContainsFunc(sources, isUDP):
		return nil
	case !offer.UDP:
		status, summary = Unknown, "This site has no UDP tracker, so that path is not tested."
	case slices.ContainsFunc(sources, isOtherThanAria2):
		status, summary = Unknown, "Your torrent client did not reach the UDP trackers, so that path is not tested."
	default:
		status, summary = Informational, "aria2 did not use the UDP trackers. It uses them only while its DHT is on."
	}
	return []Finding{torrentTransportRule.finding(status, summary)}
}

// JudgeTorrent adds what a baseline knows to the findings of the function JudgeTorrent. An address of the user's own network
// is a leak, wherever the web test came from. The page has the same rule, and both are tested on testdata/torrents.json.
func (b Baseline) JudgeTorrent(sources []evidence.TorrentSource, findings []Finding) []Finding {
	seen, declared := evidence.TorrentAddresses(sources)
	var leaks []Finding
	noteOwn := func(opening string, addresses []evidence.Endpoint) {
		for _, e := range evidence.PublicOnly(addresses) {
			if b.isOwn(e) {
				leaks = append(leaks, b.finding("torrent", Leak, fmt.Sprintf("%s %s, %s.", opening, b.ownership(e), describe(e)), e))
			}
		}
	}
	noteOwn("Trackers see", seen)
	noteOwn("Your torrent client tells trackers", declared)
	if len(leaks) == 0 {
		return findings
	}
	// Beside a leak, what the other rules say of an address is redundant or falsely reassuring.
	return append(leaks, slices.DeleteFunc(slices.Clone(findings), Finding.JudgesTorrentAddress)...)
}

// JudgesTorrentAddress reports whether a finding says, without a baseline, whose address a torrent client shows.
func (f Finding) JudgesTorrentAddress() bool {
	return f.Rule == TorrentAddressRule || f.Rule == TorrentDeclaredRule
}
