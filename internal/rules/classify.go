package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/ipaddr"
)

// nouns says what an address of each kind belongs to.
var nouns = map[evidence.Kind]string{
	evidence.KindProxy:            "a proxy",
	evidence.KindVPN:              "a VPN",
	evidence.KindTor:              "a Tor exit",
	evidence.KindHosting:          "a hosting network",
	evidence.KindRelay:            "a privacy relay",
	evidence.KindResidentialProxy: "a residential proxy",
	evidence.KindISP:              "an internet provider",
	evidence.KindMobile:           "a mobile network",
	evidence.KindTransit:          "a carrier that connects other networks",
	evidence.KindBusiness:         "a business network",
	evidence.KindEducation:        "a school or research network",
	evidence.KindGovernment:       "a government network",
}

// dossier is the evidence on one address, together with what its network's name and its reverse DNS name suggest.
type dossier struct {
	evidence.Intel
	networkName, hostName hint
}

// Classify says what kind of connection an address belongs to. The lists count for most, and the network's name
// comes next. The reverse DNS name counts for least, because whoever holds the address can choose any.
func Classify(intel evidence.Intel) (Classification, []Finding) {
	if intel.Scope != ipaddr.Public {
		reason := fmt.Sprintf("This is a special-purpose address (%s), which no list describes.", intel.Scope)
		none := indicator(Undetermined, reason)
		return Classification{
			Verdict: Unclear, Summary: reason, Reasons: []string{}, ReverseDNS: intel.ReverseDNS,
			Proxy: none, VPN: none, Tor: none, Hosting: none, Relay: none, ResidentialProxy: none,
		}, []Finding{nothingToRelate()}
	}
	d := dossier{Intel: intel, hostName: hostNameHint(intel.ReverseDNS.Name)}
	if network := intel.Network.Network; network != nil {
		d.networkName = networkNameHint(network.Organization)
	}
	c := Classification{
		Proxy:            d.indicate(evidence.KindProxy),
		VPN:              d.indicate(evidence.KindVPN),
		Tor:              d.indicate(evidence.KindTor),
		Hosting:          d.indicate(evidence.KindHosting),
		Relay:            d.indicate(evidence.KindRelay),
		ResidentialProxy: d.indicate(evidence.KindResidentialProxy),
		ReverseDNS:       intel.ReverseDNS,
	}
	if c.Relay.Status == Detected && c.VPN.Status == Detected {
		c.VPN = Indicator{
			NotDetected,
			"The address is a privacy relay's. VPN lists include those, so their entry is not counted.",
			c.Relay.Sources,
		}
	}
	// Each detail comes from the first entry that has it.
	entries := d.listedAs(evidence.KindRelay, evidence.KindVPN, evidence.KindProxy, evidence.KindResidentialProxy, evidence.KindScore)
	for _, l := range entries {
		c.Operator = cmp.Or(c.Operator, l.Operator)
		c.Confidence = cmp.Or(c.Confidence, l.Confidence)
		c.Risk = cmp.Or(c.Risk, l.Risk)
	}
	c.Verdict, c.Summary = d.conclude(c)
	c.Reasons = d.reasons(c)
	c.NetworkType = d.networkType(c)
	return c, []Finding{d.judgeRelations(c)}
}

// fleetingKinds are those that an address soon stops being, so an old entry for one says nothing.
var fleetingKinds = []evidence.Kind{evidence.KindTor, evidence.KindProxy, evidence.KindResidentialProxy, evidence.KindScore}

// listedAs returns the entries that list the address as one of the kinds, in the order of kinds.
// Within a kind, current entries come before old ones, and those that name a service come first.
func (d dossier) listedAs(kinds ...evidence.Kind) (hits []evidence.Listing) {
	for _, kind := range kinds {
		current := d.currentAnswers(kind, evidence.Listed)
		slices.SortStableFunc(current, func(a, b evidence.Listing) int { return min(1, len(b.Operator)) - min(1, len(a.Operator)) })
		hits = append(hits, current...)
		if !slices.Contains(fleetingKinds, kind) {
			hits = append(hits, d.staleAnswers(kind, evidence.Listed)...)
		}
	}
	return hits
}

// answers returns the entry of each data set that gave this answer about this kind.
func (d dossier) answers(kind evidence.Kind, answer evidence.Answer) []evidence.Listing {
	return slices.DeleteFunc(slices.Clone(d.Listings), func(l evidence.Listing) bool {
		return l.Kind != kind || l.Answer != answer
	})
}

func (d dossier) currentAnswers(kind evidence.Kind, answer evidence.Answer) []evidence.Listing {
	return slices.DeleteFunc(d.answers(kind, answer), func(l evidence.Listing) bool { return l.Stale })
}

func (d dossier) staleAnswers(kind evidence.Kind, answer evidence.Answer) []evidence.Listing {
	return slices.DeleteFunc(d.answers(kind, answer), func(l evidence.Listing) bool { return !l.Stale })
}

func (d dossier) listedAsProvider() []evidence.Listing {
	return d.listedAs(evidence.KindMobile, evidence.KindISP)
}

func (d dossier) listedAsInstitution() []evidence.Listing {
	return d.listedAs(evidence.KindEducation, evidence.KindGovernment, evidence.KindBusiness, evidence.KindTransit)
}

// indicate answers whether the address is of one kind, from the best evidence that there is.
func (d dossier) indicate(kind evidence.Kind) Indicator {
	noun := nouns[kind]
	hits := d.listedAs(kind)
	if len(hits) > 0 && !d.isOnlyNearServers(hits) {
		return indicator(Detected, d.sentence(hits[0]), hits...)
	}
	if len(hits) > 0 {
		return indicator(Undetermined, d.sentence(hits[0])+" But its network connects homes too.", hits...)
	}
	if d.networkName.kind == kind && !d.isNameOutweighed() {
		return Indicator{Detected, d.networkNameSentence(), []evidence.Source{d.Network.Source}}
	}
	if broken := d.answers(kind, evidence.Unreadable); len(broken) > 0 {
		return indicator(Undetermined, fmt.Sprintf("The server cannot read all of %s.", broken[0].Source.Name), broken...)
	}
	if current := d.currentAnswers(kind, evidence.Unlisted); len(current) > 0 {
		return indicator(NotDetected, fmt.Sprintf("The address is not listed as %s.", noun), current...)
	}
	if old := slices.Concat(d.answers(kind, evidence.Listed), d.answers(kind, evidence.Unlisted)); len(old) > 0 {
		reason := fmt.Sprintf("The data, from %s, is too old to tell whether this is %s now.", old[0].Source.Date, noun)
		return indicator(Undetermined, reason, old...)
	}
	if other := d.answers(kind, evidence.OtherFamily); len(other) > 0 {
		reason := fmt.Sprintf("The data has no IPv%d addresses, so it cannot tell whether this is %s.", d.Version, noun)
		return indicator(Undetermined, reason, other...)
	}
	if byNumber := d.answers(kind, evidence.NeedsASN); len(byNumber) > 0 {
		return indicator(Undetermined, "The data lists whole networks, and this address's network is not known.", byNumber...)
	}
	return indicator(Undetermined, fmt.Sprintf("The server has no data on whether this is %s.", noun))
}

// isNameOutweighed reports whether there is better evidence than a word in the network's name. A company may well run a VPN,
// but a word such as "cloud" says less than its type does.
func (d dossier) isNameOutweighed() bool {
	isOfHomes := len(d.listedAsProvider()) > 0 || d.hostName.suggestsHome()
	return isOfHomes || d.networkName.kind != evidence.KindVPN && len(d.listedAsInstitution()) > 0
}

// listedAsHomeProvider leaves out the providers that may be mere carriers.
func (d dossier) listedAsHomeProvider() []evidence.Listing {
	return slices.DeleteFunc(d.listedAsProvider(), func(l evidence.Listing) bool { return l.MayBeCarrier })
}

// isOnlyNearServers reports whether some entries rest on neighbours alone, in a network of homes. A few VPN servers on home lines
// say little of the people next to them. A carrier's whole network that is full of servers does.
func (d dossier) isOnlyNearServers(hits []evidence.Listing) bool {
	if slices.ContainsFunc(hits, func(l evidence.Listing) bool { return l.Neighbours == 0 }) {
		return false
	}
	if hits[0].ByASN || len(d.listedAs(evidence.KindHosting)) > 0 {
		return len(d.listedAsHomeProvider()) > 0 || d.networkName.suggestsHome()
	}
	return len(d.listedAsProvider()) > 0 || d.networkName.suggestsHome() || d.hostName.suggestsHome()
}

func indicator(status Detection, reason string, listings ...evidence.Listing) Indicator {
	sources := []evidence.Source{}
	for _, l := range listings {
		if !slices.Contains(sources, l.Source) {
			sources = append(sources, l.Source)
		}
	}
	return Indicator{status, reason, sources}
}

func (d dossier) sentence(l evidence.Listing) string {
	switch {
	case l.Neighbours > 0 && l.ByASN:
		return fmt.Sprintf("The address's network is small, and holds %d servers from %s (%s).", l.Neighbours, l.Source.Name, l.Source.When())
	case l.Neighbours > 0:
		return fmt.Sprintf("The address's block holds %d servers from %s (%s).", l.Neighbours, l.Source.Name, l.Source.When())
	}
	subject := "The address"
	if l.ByASN {
		subject = "The address's network"
	}
	return fmt.Sprintf("%s is listed as %s in %s (%s).", subject, nouns[l.Kind], l.Source.Name, l.Source.When())
}

func (d dossier) networkNameSentence() string {
	return fmt.Sprintf("The network's name, %s, has %q in it, which suggests %s.", d.Network.Organization, d.networkName.word,
		nouns[d.networkName.kind])
}

// isDisputed reports whether the address is listed both as a hosting network's and as an internet provider's. A
// hosting range inside a provider's network is not a dispute, because the narrower entry wins.
func (d dossier) isDisputed() bool {
	byAddress := func(l evidence.Listing) bool { return !l.ByASN }
	hosting := d.listedAs(evidence.KindHosting)
	provider := d.listedAsHomeProvider()
	if len(hosting) == 0 || len(provider) == 0 {
		return false
	}
	hostingIsNarrower := slices.ContainsFunc(hosting, byAddress) && !slices.ContainsFunc(provider, byAddress)
	return !hostingIsNarrower
}

// conclude turns the indicators into one verdict and its summary.
func (d dossier) conclude(c Classification) (Class, string) {
	home := len(d.listedAsProvider()) > 0 || d.networkName.suggestsHome()
	switch {
	case c.Tor.Status == Detected:
		return TorExit, "This address is a Tor exit."
	case c.Relay.Status == Detected:
		return VPNOrHosting, "This address belongs to a privacy relay, which stands in for its users' own addresses."
	case c.VPN.Status == Detected && c.Operator != "":
		return VPNOrHosting, fmt.Sprintf("This is a server of %s.", c.Operator)
	case c.VPN.Status == Detected:
		return VPNOrHosting, "This address likely belongs to a VPN."
	case c.Proxy.Status == Detected:
		return VPNOrHosting, "This address likely belongs to a proxy."
	case d.isDisputed():
		return Unclear, "The data disagrees on whether this is a hosting network or an internet provider."
	case c.Hosting.Status == Detected:
		return VPNOrHosting, "This address likely belongs to a hosting network, where VPNs and proxies often run."
	case c.ResidentialProxy.Status == Detected:
		return Unclear, "This address is listed as a residential proxy, so it may be a home connection or someone borrowing one."
	case len(d.listedAsProvider()) == 0 && d.IsListedAs(evidence.KindTransit) && !d.hostName.suggestsHome():
		return Unclear, "This address belongs to a carrier, whose customers are data centres, companies and other networks."
	case len(d.listedAsProvider()) == 0 && len(d.listedAsInstitution()) > 0 && !d.IsListedAs(evidence.KindTransit):
		institution := nouns[d.listedAsInstitution()[0].Kind]
		return Unclear, fmt.Sprintf("This address belongs to %s, which may be used on site or through its VPN.", institution)
	case home && d.IsListedAs(evidence.KindVPN):
		return Unclear, "The network connects homes, but there are VPN servers next to this address."
	case home && d.networkName.kind == evidence.KindVPN:
		return Unclear, "The network is listed as an internet provider, but its name suggests a VPN."
	case d.networkName.suggestsServer() && d.hostName.suggestsHome() && !home:
		return Unclear, "The network's name suggests servers, but the address's own name suggests a home."
	case home && d.hostName.suggestsServer():
		return Unclear, "The network looks like an internet provider's, but the address's name suggests a server."
	case home:
		return HomeOrMobile, "This looks like a home or mobile connection."
	case d.hostName.suggestsHome():
		return HomeOrMobile, "Going by its name alone, this looks like a home or mobile connection."
	case d.hostName.suggestsServer():
		return VPNOrHosting, "Going by its name alone, this address likely belongs to a VPN or a hosting network."
	}
	return Unclear, "The data does not show what kind of connection this is."
}

func (d dossier) reasons(c Classification) []string {
	reasons := []string{}
	for _, i := range []Indicator{c.Tor, c.Relay, c.VPN, c.Proxy, c.Hosting, c.ResidentialProxy} {
		if i.Status == Detected {
			reasons = append(reasons, i.Reason)
		}
	}
	if types := slices.Concat(d.listedAsProvider(), d.listedAsInstitution()); len(types) > 0 {
		reasons = append(reasons, d.sentence(types[0]))
	} else if d.networkName.suggestsHome() {
		reasons = append(reasons, d.networkNameSentence())
	}
	if d.hostName.kind != "" {
		reasons = append(reasons,
			fmt.Sprintf("The address's name, %s, has %q in it, which suggests %s.", d.ReverseDNS.Name, d.hostName.word, nouns[d.hostName.kind]))
	}
	if c.Verdict == VPNOrHosting || c.Verdict == TorExit {
		return reasons
	}
	if kinds := kindsWith(NotDetected, c); kinds != "" {
		reasons = append(reasons, fmt.Sprintf("The address is not listed as %s.", kinds))
	}
	if kinds := kindsWith(Undetermined, c); kinds != "" {
		reasons = append(reasons, fmt.Sprintf("The server's data cannot tell whether this is %s.", kinds))
	}
	return reasons
}

// kindsWith names those of the three main indicators that have this status, as in "a VPN or a Tor exit".
func kindsWith(status Detection, c Classification) string {
	var kinds []string
	if c.VPN.Status == status {
		kinds = append(kinds, nouns[evidence.KindVPN])
	}
	if c.Tor.Status == status {
		kinds = append(kinds, nouns[evidence.KindTor])
	}
	if c.Hosting.Status == status {
		kinds = append(kinds, nouns[evidence.KindHosting])
	}
	return strings.Join(kinds, " or ")
}

func (d dossier) networkType(c Classification) string {
	types := slices.Concat(d.listedAsProvider(), d.listedAsInstitution())
	switch {
	case d.isDisputed():
		return ""
	case c.Hosting.Status == Detected:
		return string(evidence.KindHosting)
	case len(types) > 0:
		return string(types[0].Kind)
	}
	return ""
}
