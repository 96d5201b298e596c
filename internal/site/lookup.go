package site

import (
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/problem"
	"dyetrace/internal/ratelimit"
	"dyetrace/internal/verdict"
)

// ReverseLimit keeps a visitor from using the server's resolver to walk a network.
// Beyond it, the answer comes without the name.
var ReverseLimit = ratelimit.Policy{PerSecond: 1, Burst: 30, Bits4: 32, Bits6: 64}

// Profile is an address with what the data says about it, and what follows from that.
type Profile struct {
	evidence.Endpoint
	Classification verdict.Classification `json:"classification"`
	Findings       []verdict.Finding      `json:"findings"`
}

func (s *site) lookUp(w http.ResponseWriter, r *http.Request) error {
	addr, err := ipaddr.Parse(r.PathValue("address"))
	if err != nil {
		return problem.New(http.StatusBadRequest, "%v.", err)
	}
	if _, err := wantsName(r); err != nil {
		return problem.New(http.StatusBadRequest, "reverse_dns takes true or false.")
	}
	return writeJSON(w, http.StatusOK, s.profile(r, addr))
}

// profile describes and classifies an address on behalf of a request, whose sender
// is charged for the reverse look-up.
func (s *site) profile(r *http.Request, addr netip.Addr) Profile {
	intel := s.Data.Intel(addr)
	if wanted, _ := wantsName(r); wanted && intel.Scope == ipaddr.Public && !s.isForeign(r) && s.ReverseLimit.Allow(sourceOf(r)) {
		intel.ReverseDNS = s.ReverseDNS.Name(r.Context(), intel.Address)
	}
	classification, findings := verdict.Classify(intel)
	return Profile{intel.Endpoint, classification, findings}
}

func wantsName(r *http.Request) (bool, error) {
	if text := r.URL.Query().Get("reverse_dns"); text != "" {
		return strconv.ParseBool(text)
	}
	return true, nil
}

// isForeign reports whether another site's page made the request, directly or by
// pointing a name of its own at us. Such a page must not make the server send queries.
func (s *site) isForeign(r *http.Request) bool {
	host := claimedHost(r)
	_, notAddress := netip.ParseAddr(host)
	ours := notAddress == nil || host == "localhost" || s.Domain != "" && strings.HasSuffix("."+host, "."+string(s.Domain))
	return !ours || r.Header.Get("Sec-Fetch-Site") == "cross-site"
}
