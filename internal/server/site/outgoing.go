package site

import (
	"bytes"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/problem"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/observe"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/guard"
)

const (
	// MaxOutgoing is the most requests for which the server may be contacting other hosts at once.
	// Each of them may hold two dozen sockets.
	MaxOutgoing = 64
	// MaxUploads is the most requests to the tools whose bodies may be on their way at once. It keeps clients that
	// stall from filling the server's room for requests.
	MaxUploads = 128
	// longestForm is the most bytes in the body of a request to a tool.
	longestForm = 4 << 10
	// pageHeader marks a request from our own page. Another site's page cannot make a browser send it here.
	pageHeader = "Dyetrace-Page"
)

// ToolLimits are the rate limits of the network tools. A nil limiter allows everything.
type ToolLimits struct {
	Lookups, Blocklists, Ports, Proxies *ratelimit.Limiter // for each visitor
	ProxyNetworks, AllProxies           *ratelimit.Limiter
}

// NewToolLimits lets a person work through a short list, and makes scanning slow.
func NewToolLimits(limiter func(name string, policy ratelimit.Policy) *ratelimit.Limiter) ToolLimits {
	eachVisitor := func(name string, every time.Duration, burst int) *ratelimit.Limiter {
		return limiter(name, ratelimit.Policy{Every: every, Burst: burst, Bits4: 32, Bits6: 64})
	}
	return ToolLimits{
		Lookups:       eachVisitor("lookups", time.Second, 30),
		Blocklists:    eachVisitor("blocklists", 6*time.Second, 20),
		Ports:         eachVisitor("ports", 6*time.Second, 10),
		Proxies:       eachVisitor("proxies", 6*time.Second, 20),
		ProxyNetworks: limiter("proxy_networks", ratelimit.Policy{Every: 6 * time.Second, Burst: 30, Bits4: 24, Bits6: 48}),
		AllProxies:    limiter("all_proxies", ratelimit.Policy{PerSecond: 2, Burst: 60}),
	}
}

const fromYou = "started from your address"

// chargeLimit counts a request against a limit. If the limit is used up, it returns a problem that says how long
// to wait.
func chargeLimit(limit *ratelimit.Limiter, key netip.Addr, how string) error {
	wait := limit.Take(key)
	if wait == 0 {
		return nil
	}
	wait = (wait + time.Second - 1).Truncate(time.Second)
	p := problem.New(http.StatusTooManyRequests, "Too many checks were %s. Try again in %.0f s.", how, wait.Seconds())
	p.RetryAfter = wait
	return p
}

func unavailable(err error) *problem.Problem {
	p := problem.New(http.StatusServiceUnavailable, "%s. Try again in a moment.", capitalised(err))
	p.RetryAfter = 3 * time.Second
	return p
}

func turnedOff(tool string) error {
	return problem.New(http.StatusForbidden, "This server's operator has turned the %s off.", tool)
}

// mayBeCrossSite reports whether another site's page may have made the request, either directly or by pointing a
// name of its own at this server. Such a page must not be able to make the server send anything.
func (s *site) mayBeCrossSite(r *http.Request) bool {
	host := routing.ClaimedHost(r)
	_, addressErr := netip.ParseAddr(host)
	isUnderDomain := s.Domain != "" && strings.HasSuffix("."+host, "."+string(s.Domain))
	isOurHost := addressErr == nil || host == "localhost" || isUnderDomain || slices.Contains(s.Hosts, host)
	origin, err := url.Parse(r.Header.Get("Origin"))
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	case !isOurHost || err != nil:
		return true
	case site != "":
		return site != "same-origin" && site != "none"
	case r.Header.Get("Origin") != "":
		return !strings.EqualFold(origin.Host, r.Host)
	}
	// Over plain HTTP a browser sends neither header when it loads an image, so there it must send pageHeader.
	return !observe.From(r).Encrypted && !routing.NamesLoopback(r) && mayBeBrowser(r.UserAgent()) && r.Header.Get(pageHeader) == ""
}

// receiveBody reads a request's body into memory, unless too many are on their way. A body that is cut short or too
// long fails when the tool decodes it.
func (s *site) receiveBody(r *http.Request) (hadRoom bool) {
	if r.Method != http.MethodPost {
		return true
	}
	source := routing.Source(r)
	if !s.Tools.Uploads.Take(source, 1) {
		return false
	}
	defer s.Tools.Uploads.Return(source, 1)
	body, _ := io.ReadAll(io.LimitReader(r.Body, longestForm+1))
	r.Body = io.NopCloser(bytes.NewReader(body))
	return true
}

// outgoing wraps a route that makes the server ask or connect to others.
func (s *site) outgoing(handle routing.Handler) routing.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if s.mayBeCrossSite(r) {
			return problem.New(http.StatusForbidden, "Another site's page cannot start this check. Use this site's own page, under its own name.")
		}
		// The body is read first, so that a client that stalls holds no slot.
		if !s.receiveBody(r) {
			return unavailable(guard.ErrBusy)
		}
		source := routing.Source(r)
		if !s.Tools.Slots.Take(source, 1) {
			return unavailable(guard.ErrBusy)
		}
		defer s.Tools.Slots.Return(source, 1)
		return handle(w, r)
	}
}
