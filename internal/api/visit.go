// Package api holds the documents that the server, the page and the terminal client exchange.
// They join observations, which package evidence defines, with what package rules concludes from them.
package api

import (
	"net/netip"
	"time"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules"
)

// Plan tells a client where to send the probes of a new visit. A list is empty if the server does not offer that
// test.
type Plan struct {
	ID        string    `json:"id"`
	ExpiresAt time.Time `json:"expires_at"`

	// NoZone is set if the site runs on an ordinary name or an address, and so cannot test DNS.
	NoZone bool `json:"no_zone,omitempty"`

	DNSNames         []string `json:"dns_names"`
	DNSRetryNames    []string `json:"dns_retry_names"`    // for a second method, if the first brings nothing
	DNSFailoverNames []string `json:"dns_failover_names"` // one is answered slowly, one with SERVFAIL

	Paths []Path `json:"paths"`
	// DualStack is a URL that adds a connection over whichever family the client prefers.
	DualStack string `json:"dual_stack,omitempty"`
	// CertificateHashes are the SHA-256 of what the WebTransport hosts may present.
	CertificateHashes []string `json:"webtransport_certificate_hashes"`

	STUNURLs  []string `json:"stun_urls"`
	TURNURLs  []string `json:"turn_urls"`
	STUNToken string   `json:"stun_token"` // the TURN user name

	// Torrent is absent if the server's tracker is off.
	Torrent *TorrentPlan `json:"torrent,omitempty"`
}

// TorrentPlan is a torrent without content, whose trackers are this server. Its hash can add to the visit, and cannot read it.
type TorrentPlan struct {
	Magnet string `json:"magnet"`
	// InfoHash, in hexadecimal, and Trackers are the parts of the link.
	InfoHash string   `json:"info_hash"`
	Trackers []string `json:"trackers"`
}

// Path holds the URLs that add a connection to the visit, over one IP version.
type Path struct {
	Version int `json:"version,omitempty"` // absent where the client's system chooses
	// HTTP is absent if the site has no host with a certificate for this version alone.
	HTTP         string   `json:"http,omitempty"`
	HTTP3        string   `json:"http3,omitempty"`
	WebTransport []string `json:"webtransport"` // to be tried in order
	// WebTransportByAddress names the server by its IPv6 address, so it works where a VPN strips AAAA
	// records. Firefox gathers WebRTC candidates only on the interface that reached the page, so in
	// Firefox this is the only test that finds IPv6 going around such a tunnel.
	WebTransportByAddress string `json:"webtransport_by_address,omitempty"`
}

// Report is a visit with the findings of every rule.
type Report struct {
	evidence.Visit
	Findings []rules.Finding `json:"findings"`
	// TorrentFindings are kept apart from Findings, since most visits do not include the torrent test.
	TorrentFindings []rules.Finding `json:"torrent_findings"`
	// Roles has the role of each web address, each resolver and each address of a torrent client.
	Roles rules.Roles `json:"roles"`
	// Suspects lists the web addresses that may be going around a VPN.
	Suspects []netip.Addr `json:"suspects"`
	// Reachable lists the IP versions by which this server is known to be reachable during the visit.
	Reachable []int `json:"reachable"`
}

// Sightings is when each of a visit's sources was seen.
type Sightings struct {
	// Time is the server's clock in Unix milliseconds. A reader uses it to convert the other times to its own clock.
	Time      int64               `json:"time"`
	Sightings []evidence.Sighting `json:"sightings"`
	// Roles has the role of each resolver. Reachable is as in a Report.
	Roles     rules.Roles `json:"roles"`
	Reachable []int       `json:"reachable"`
	// Truncated and Interrupted are the visit's.
	Truncated   bool `json:"truncated"`
	Interrupted bool `json:"interrupted,omitempty"`
	// LastLoss is when a limit last dropped anyone's connection or packet unanswered, if one has.
	LastLoss int64 `json:"last_loss,omitempty"`
}
