package site

import (
	"net/http"
	"net/netip"
	"strconv"

	"dyetrace/internal/api"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/rules"
	"dyetrace/internal/server/limits/ratelimit"
	"dyetrace/internal/server/routing"
	"dyetrace/internal/server/tools/userinput"
)

// ReverseLimit keeps a visitor from using the server's resolver to walk a network.
// Beyond it, the answer comes without the name.
var ReverseLimit = ratelimit.Policy{PerSecond: 1, Burst: 30, Bits4: 32, Bits6: 64}

// RepeatLimit takes the place of ReverseLimit for a question that the same source has just asked. A crowd behind one
// exit asks about the same two addresses again and again, and the resolver answers from its cache.
var RepeatLimit = ratelimit.Policy{PerSecond: 200, Burst: 1200, Bits4: 32, Bits6: 64}

type reverseQuestion struct {
	from  netip.Prefix
	about netip.Addr
}

func (s *site) allowReverseDNS(source, about netip.Addr) bool {
	question := reverseQuestion{ipaddr.Mask(source, 32, 64), about}
	if s.reverseAsked.Has(question) {
		return s.RepeatLimit.Allow(source)
	}
	if !s.ReverseLimit.Allow(source) {
		return false
	}
	s.reverseAsked.Add(question)
	return true
}

func (s *site) lookUp(w http.ResponseWriter, r *http.Request) error {
	host, err := userinput.ParseHost(r.PathValue("address"))
	if err != nil {
		return invalidField("address", err)
	}
	if _, err := wantsReverseDNS(r); err != nil {
		return problem.New(http.StatusBadRequest, "reverse_dns takes true or false.")
	}
	host = host.WithoutReverseName()
	if host.Name == "" {
		return s.writeForPage(w, r, s.profile(r, host.Addr))
	}
	return s.outgoing(func(w http.ResponseWriter, r *http.Request) error {
		addresses, failedTypes, err := s.resolve(r, "address", host.Name)
		if err != nil {
			return err
		}
		profile := s.profile(r, addresses[0])
		profile.Name, profile.Addresses = host.Name, addresses
		profile.FailedTypes = failedTypes
		return routing.WriteJSON(w, http.StatusOK, profile)
	})(w, r)
}

// profile describes and classifies an address on behalf of a request, whose sender
// is charged for the reverse look-up.
func (s *site) profile(r *http.Request, addr netip.Addr) api.Profile {
	intel := s.Data.Intel(addr)
	wanted, _ := wantsReverseDNS(r)
	mayLookUp := intel.Scope == ipaddr.Public && !s.mayBeCrossSite(r)
	if wanted && mayLookUp && s.allowReverseDNS(routing.Source(r), addr) {
		intel.ReverseDNS = s.ReverseDNS.Name(r.Context(), intel.Address)
	}
	classification, findings := rules.Classify(intel)
	return api.Profile{Endpoint: intel.Endpoint, Classification: classification, Findings: findings}
}

func wantsReverseDNS(r *http.Request) (bool, error) {
	if text := r.URL.Query().Get("reverse_dns"); text != "" {
		return strconv.ParseBool(text)
	}
	return true, nil
}
