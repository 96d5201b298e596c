package server

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/hosts"
)

// Unreachable returns those of the site's addresses that the internet cannot reach, and what to do about them.
func (c Config) Unreachable() (addresses []netip.Addr, remedy string) {
	remedy = "behind NAT, pass --public-ip with the address that visitors connect to; on an intranet, pass --treat-as-public"
	if len(c.Hosts) > 0 {
		remedy = "behind NAT, give --host the address or the name that visitors connect to; on an intranet, pass --treat-as-public"
	}
	for _, addr := range slices.Concat(hosts.Addresses(c.Hosts), c.PublicIPs) {
		if c.Classifier.Scope(addr) != ipaddr.Public {
			addresses = append(addresses, addr)
		}
		if addr.IsLoopback() && len(c.Proxies.From) == 0 {
			remedy = "behind your own proxy, pass --trusted-proxy with its address; otherwise listen on a public address"
		}
	}
	return addresses, remedy
}

// Whereabouts returns the words that come before the site's address in a sentence.
func (c Config) Whereabouts() string {
	if len(c.Hosts) > 0 {
		return "the site is at"
	}
	return "the domain resolves to"
}

func (s *Server) warnOfUnreachable() {
	if addresses, remedy := s.config.Unreachable(); len(addresses) > 0 {
		s.Warnings = append(s.Warnings, fmt.Errorf("%s %s, which is no public address; %s", s.config.Whereabouts(), addresses[0], remedy))
	}
}

// noticingProxies logs one warning if a nearby proxy is not listed as trusted. Visitors behind such a proxy see
// only a loop of redirects, or the proxy's address. The warning does not name the peer, since it may be a visitor
// after all.
func (s *Server) noticingProxies(next http.Handler) http.Handler {
	if !s.config.IsPublic() {
		return next
	}
	var once sync.Once
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.isFromUntrustedProxy(r) {
			once.Do(func() {
				s.config.Log.Warn("a proxy on this machine or its network is taken for a visitor",
					"hint", "if it is yours, add its address to --trusted-proxy; 'dyetrace doctor' with the same settings names it")
			})
		}
		next.ServeHTTP(w, r)
	})
}

// isFromUntrustedProxy reports whether a request has a proxy's headers, and comes from this machine or its network.
func (s *Server) isFromUntrustedProxy(r *http.Request) bool {
	if r.Header["X-Forwarded-Proto"] == nil || r.Header["X-Forwarded-For"] == nil {
		return false
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	if peer.Port() == 0 {
		// Only a visitor behind a trusted proxy has no port.
		return false
	}
	addr := peer.Addr()
	return addr.IsLoopback() || (addr.IsPrivate() && s.config.Classifier.Scope(addr) != ipaddr.Public)
}
