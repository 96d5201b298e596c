package site

import (
	"net/http"
	"slices"

	"dyetrace/internal/api"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/routing"
)

// OutsideLimit keeps a script that is stuck in a loop from flooding other people's servers.
var OutsideLimit = ratelimit.Policy{PerSecond: 1, Burst: 10}

// isOwnMachine reports whether the server is in local mode, and a request comes from its own machine under a name of loopback.
func (s *site) isOwnMachine(r *http.Request) bool {
	return !s.IsPublic() && routing.Source(r).IsLoopback() && routing.NamesLoopback(r)
}

// outsideOffer returns nil unless the visitor is on the server's own machine. For anyone else the result would be
// wrong, and would give away the operator's address.
func (s *site) outsideOffer(r *http.Request) *api.OutsideOffer {
	if len(s.Outside.STUN) == 0 || !s.isOwnMachine(r) {
		return nil
	}
	offer := &api.OutsideOffer{STUN: s.Outside.STUN, Whoami: []string{}}
	for _, whoami := range s.Outside.Whoami {
		offer.Whoami = append(offer.Whoami, whoami.Name)
	}
	offer.Whoami = slices.Compact(offer.Whoami)
	return offer
}

func (s *site) testOutside(w http.ResponseWriter, r *http.Request) error {
	if s.outsideOffer(r) == nil {
		return problem.New(http.StatusForbidden, "This test is offered in local mode only, at localhost, and while --public-stun is not off.")
	}
	if http.NewCrossOriginProtection().Check(r) != nil {
		return problem.New(http.StatusForbidden, "Another site's page cannot start this test.")
	}
	if err := chargeLimit(s.OutsideLimit, routing.Source(r), fromYou); err != nil {
		return err
	}
	outside := publicstun.Measure(r.Context(), s.Outside)
	outside.Describe(s.Data.Lookup)
	roles := rules.RolesOf(outside.Addresses, outside.Resolvers, s.Data.Intel)
	return routing.WriteJSON(w, http.StatusOK, api.OutsideReport{
		Outside:  outside,
		Findings: rules.JudgeOutside(outside, roles),
		Roles:    roles,
		Suspects: rules.Suspects(outside.Addresses, roles),
	})
}
