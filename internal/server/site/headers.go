package site

import (
	"net/http"

	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
)

// standardHeaders go on every answer. All answers share these slices, so a route may replace a value but must not
// change one in place.
var standardHeaders = http.Header{
	"Cache-Control":           {"no-store"},
	"Content-Security-Policy": {"default-src 'none'; frame-ancestors 'none'"},
	"Referrer-Policy":         {"no-referrer"},
	"X-Content-Type-Options":  {"nosniff"},
	"X-Frame-Options":         {"DENY"},
}

// httpsForAYear leaves out the names under the domain, which scripts and torrent clients reach over plain HTTP.
const httpsForAYear = "max-age=31536000"

// mayDemandHTTPS reports whether Strict-Transport-Security can do no harm in the answer to a request.
//
// A browser applies that header to every port of the name, so the name must be ours alone, as a delegated domain is. It
// also turns port 80 into 443 and keeps any other, and then lets nobody past a certificate that it does not trust.
func (s *site) mayDemandHTTPS(r *http.Request) bool {
	isOurPage := s.Domain != "" && routing.ClaimedHost(r) == string(s.Domain)
	hasUsualPorts := s.HTTPSPort == 443 && (s.HTTPPort == 80 || s.HTTPPort == 0)
	return isOurPage && hasUsualPorts && !s.SelfSigned && observe.From(r).Encrypted
}

// echoing wraps a route that only describes the caller's own connection, so that any site's page may read it. Such a
// page could learn the same from its own server.
//
// That does not hold for a server in local mode that is reached across a home network. It sees an address which the
// browser or a VPN hides from other sites, so there the route stays closed.
func (s *site) echoing(handle routing.Handler) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		isOpen := r.Header.Get("Origin") != "" && (s.IsPublic() || routing.Source(r).IsLoopback())
		if isOpen && w.Header().Get("Access-Control-Allow-Origin") == "" {
			w.Header().Set("Access-Control-Allow-Origin", "*")
		}
		if r.Method != http.MethodOptions {
			return handle(w, r)
		}
		w.Header().Set("Access-Control-Allow-Headers", "*")
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}
