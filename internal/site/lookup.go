package site

import (
	"net/http"
	"net/netip"

	"dyetrace/internal/evidence"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/problem"
	"dyetrace/internal/verdict"
)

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
	return writeJSON(w, http.StatusOK, s.profile(r, addr))
}

// profile describes and classifies an address on behalf of a request.
func (s *site) profile(_ *http.Request, addr netip.Addr) Profile {
	intel := s.Data.Intel(addr)
	classification, findings := verdict.Classify(intel)
	return Profile{intel.Endpoint, classification, findings}
}
