package rules

import (
	"fmt"
	"slices"

	"dyetrace/internal/api/evidence"
)

var intelRule = rule{
	"intel.relations",
	"This compares data sets with each other and says nothing about your device. They can agree and still be wrong.",
}

func nothingToRelate() Finding {
	return intelRule.finding(Unknown, "Too few sources know this address to check them against each other.")
}

// judgeRelations asks whether everything that the data sets say about an address can be true at once.
func (d dossier) judgeRelations(c Classification) Finding {
	var compared []Value
	addStatements := func(label string, hits []evidence.Listing) {
		for _, l := range hits {
			compared = append(compared, Value{fmt.Sprintf("%s (%s)", l.Source.Name, l.Source.When()), label + nouns[l.Kind]})
		}
	}
	disguises := d.listedAs(evidence.KindTor, evidence.KindRelay, evidence.KindVPN, evidence.KindProxy)
	residential := d.listedAs(evidence.KindResidentialProxy)
	hosting := d.listedAs(evidence.KindHosting)
	provider := d.listedAsProvider()
	for _, hits := range [][]evidence.Listing{disguises, residential, hosting, provider, d.listedAsInstitution()} {
		addStatements("Listed as ", hits)
	}
	entries := len(compared)
	for _, kind := range []evidence.Kind{evidence.KindTor, evidence.KindVPN, evidence.KindProxy, evidence.KindHosting} {
		addStatements("Not listed as ", d.currentAnswers(kind, evidence.Unlisted))
	}
	if d.hostName.kind != "" {
		compared = append(compared, Value{"Reverse DNS", fmt.Sprintf("%s, which suggests %s", d.ReverseDNS.Name, nouns[d.hostName.kind])})
	}

	status, summary := Consistent, "The statements about this address agree with each other."
	switch {
	case d.isDisputed():
		status, summary = Mismatch, "The address is listed both as a hosting network and as an internet provider."
	case len(residential) > 0 && len(hosting) > 0:
		status, summary = Mismatch, "The address is listed both as a residential proxy and as a hosting network."
	case c.Relay.Status == Detected && len(d.listedAs(evidence.KindVPN)) > 0:
		status, summary = Compatible, "The address is listed as a privacy relay and as a VPN, since VPN lists include relays."
	case len(provider) > 0 && len(disguises)+len(residential)+len(hosting) > 0:
		status, summary = Compatible, "The address is listed as a service inside an internet provider's network, where anyone can run one."
	case len(provider) > 0 && d.hostName.suggestsServer(), len(disguises)+len(hosting) > 0 && d.hostName.suggestsHome():
		status, summary = Informational, "The address's name points the other way than the lists. Its holder can choose any name."
	case len(hosting) > 0 && len(d.currentAnswers(evidence.KindHosting, evidence.Unlisted)) > 0,
		c.VPN.Status == Detected && entries > 0 && len(d.currentAnswers(evidence.KindVPN, evidence.Unlisted)) > 0:
		status, summary = Compatible, "One source lists the address and another does not. No list is complete."
	case entries == 0 || !d.hasSecondStatement(entries):
		return nothingToRelate()
	}
	return intelRule.finding(status, summary, compared)
}

// hasSecondStatement reports whether anything can be compared with the entries that list the address. Absence from
// a list counts only for a provider's address that another source does not list as a VPN's or a hosting network's.
// That a VPN is not also a Tor exit, for example, confirms nothing.
func (d dossier) hasSecondStatement(entries int) bool {
	if entries > 1 || d.hostName.kind != "" {
		return true
	}
	provider := d.listedAsProvider()
	if len(provider) == 0 {
		return false
	}
	absences := slices.Concat(
		d.currentAnswers(evidence.KindVPN, evidence.Unlisted),
		d.currentAnswers(evidence.KindHosting, evidence.Unlisted),
	)
	return slices.ContainsFunc(absences, func(l evidence.Listing) bool { return l.Source != provider[0].Source })
}
