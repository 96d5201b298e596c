package site

import (
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tracker"
	"dyetrace/internal/server/visit"
)

// torrentName is what a client lists the test's torrent as.
const torrentName = "dyetrace-test"

// announce is the tracker over HTTP. Plain HTTP will do, since an info hash can read nothing.
func (s *site) announce(w http.ResponseWriter, r *http.Request) error {
	if s.Tracker == nil {
		return errNoRoute
	}
	answer, err := s.Tracker.AnswerHTTP(tracker.HTTPRequest{
		Source: routing.Source(r), Encrypted: observe.From(r).Encrypted, Query: r.URL.RawQuery, UserAgent: r.UserAgent(),
	})
	if errors.Is(err, tracker.ErrLimited) {
		refusal := problem.New(http.StatusTooManyRequests, "Too many announces came from your network. Try again in a moment.")
		refusal.RetryAfter = time.Second
		return refusal
	}
	if r.ProtoMajor == 1 {
		// The next announce then opens a new connection, which shows the path as it is then.
		w.Header().Set("Connection", "close")
	}
	routing.Send(w, http.StatusOK, "text/plain", answer)
	return nil
}

// torrentPlan returns a visit's magnet link (BEP 9), or nil if the tracker is off.
func (s *site) torrentPlan(ticket visit.Ticket, pageHost string) *api.TorrentPlan {
	if s.Tracker == nil {
		return nil
	}
	hash := visit.InfoHash(ticket.TorrentToken)
	plan := &api.TorrentPlan{InfoHash: hex.EncodeToString(hash[:]), Trackers: s.trackers(pageHost)}
	var magnet strings.Builder
	magnet.WriteString("magnet:?xt=urn:btih:" + plan.InfoHash + "&dn=" + torrentName)
	for _, address := range plan.Trackers {
		magnet.WriteString("&tr=" + url.QueryEscape(address))
	}
	plan.Magnet = magnet.String()
	return plan
}

// trackers returns a URL for each transport and IP version. IPv6 is also offered by address, since some VPNs' resolvers
// strip AAAA records. HTTPS is offered only where a certificate covers the host.
//
// The order is for aria2, which tries one tracker after another. It can stall at a name that has only an IPv6 address,
// and without DHT it stalls at UDP.
func (l Layout) trackers(pageHost string) (urls []string) {
	hosts, certified := []string{pageHost}, []string{pageHost}
	if l.IsPublic() {
		hosts, certified = nil, nil
	}
	for _, family := range l.families() {
		if family.Version == 6 || family.Name == "" {
			hosts = append(hosts, family.Address.String())
		}
		if family.Name != "" {
			hosts = append(hosts, family.Name)
		}
		certified = append(certified, family.Web)
	}
	var overUDP []string
	for _, host := range hosts {
		if l.HTTPPort != 0 {
			// Transmission uses only one of two URLs that differ in nothing but the scheme, so this one keeps its port.
			urls = append(urls, "http://"+hostPort(host, l.HTTPPort)+tracker.Path)
		}
		if l.HTTPSPort != 0 && slices.Contains(certified, host) {
			urls = append(urls, l.Origin(host)+tracker.Path)
		}
		if l.STUNPort != 0 {
			overUDP = append(overUDP, "udp://"+hostPort(host, l.STUNPort)+tracker.Path)
		}
	}
	return append(urls, overUDP...)
}

// judgeTorrent returns the findings of the torrent test, which has none if the tracker is off.
func (s *site) judgeTorrent(seen evidence.Visit, roles rules.Roles) []rules.Finding {
	if s.Tracker == nil {
		return []rules.Finding{}
	}
	if len(seen.TorrentSources) > 0 {
		roles = roles.WithoutDataCentres(s.Data.Intel)
	}
	return rules.JudgeTorrent(seen, roles, rules.TrackerOffer{Versions: s.versions(), UDP: s.STUNPort != 0})
}
