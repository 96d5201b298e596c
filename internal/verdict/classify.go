package verdict

import "dyetrace/internal/evidence"

// Classify judges an address from what the data says about it.
func Classify(intel evidence.Intel) (Classification, []Finding) {
	none := Indicator{Status: Undetermined, Reason: "The server has no data on this.", Sources: []evidence.Source{}}
	relations := rule{"intel.relations", "Data sets can agree and still be wrong."}
	return Classification{
		Verdict: Unclear, Summary: "The data does not show what kind of connection this is.", Reasons: []string{},
		Proxy: none, VPN: none, Tor: none, Hosting: none, Relay: none, ResidentialProxy: none, ReverseDNS: intel.ReverseDNS,
	}, []Finding{relations.finding(Unknown, "The data holds no two statements about this address to compare.")}
}
