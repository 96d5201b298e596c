package judge

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/lab/bundle"
	"dyetrace/internal/lab/scenario"
)

// observe reports on a scenario that gets no verdict. It uses the last repetition, since an earlier one was repeated for a reason.
func observe(b *bundle.Bundle, run bundle.Run, spec scenario.Scenario) Observation {
	o := Observation{ID: spec.ID, Title: spec.Title}
	number := b.Repetitions(spec.ID)
	if number == 0 {
		o.Findings = []string{"it was not run"}
		return o
	}
	t := traceProbes(readRecord(b, run, spec, number), b)
	found := checkObservation(t)
	if len(found.permanent) > 0 || t.Trouble != "" {
		o.Findings = slices.Concat(found.permanent, found.retryable)
		return o
	}
	o.Observed = true
	o.Browsers = describeBrowsers(t)
	for i, browser := range t.browsers {
		var finding string
		switch {
		case browser.Problem != "":
			o.Observed = false
			finding = "could not be watched: " + browser.Problem
		case spec.Browsers == scenario.SecureDNSProfile:
			finding = describeSecureDNS(t, browser)
		default:
			finding = describeOffer(o.Browsers[i].Candidates)
		}
		o.Findings = append(o.Findings, fmt.Sprintf("%s %s %s", browser.Name, browser.Version, finding))
	}
	return o
}

// ExposedWithMicrophone reports whether a browser showed the real public address to a site that may use the microphone.
func (r Result) ExposedWithMicrophone() bool {
	isOutside := func(candidate Candidate) bool { return candidate.Class == classOutside }
	showedOutside := func(browser Browser) bool { return slices.ContainsFunc(browser.Candidates, isOutside) }
	return slices.ContainsFunc(r.Observations, func(o Observation) bool {
		spec, _ := scenario.Find(o.ID)
		return spec.Browsers == scenario.MediaProfile && slices.ContainsFunc(o.Browsers, showedOutside)
	})
}

// checkObservation asks for less than checkEvidence: a whole record, a working tunnel and a browser.
func checkObservation(t *trace) problems {
	var found problems
	found.add(t.problems)
	if found.unreadable {
		return found
	}
	recordProblems, isComplete := checkRecord(t.record)
	found.add(recordProblems)
	if !isComplete {
		return found
	}
	tunnelProblems, worked := checkTunnel(t, t.When(bundle.End))
	found.add(tunnelProblems)
	if worked && len(t.browsers) == 0 {
		found.add(permanentProblem(noBrowser))
	}
	return found
}

func describeOffer(candidates []Candidate) string {
	parts := slices.Concat(
		describeClass(candidates, classOutside, "the real public"),
		describeClass(candidates, classUnknown, "the unexplained"),
		describeClass(candidates, classPrivate, "the private"),
	)
	switch {
	case len(candidates) == 0:
		return "offered no candidate"
	case len(parts) == 0:
		return "shows a site no address but the VPN's"
	}
	return "shows a site " + strings.Join(parts, ", and ")
}

// describeClass returns one phrase for the candidates of a class, or none if there are no such candidates.
func describeClass(candidates []Candidate, class, opening string) []string {
	var found []string
	for _, candidate := range candidates {
		if candidate.Class == class {
			addOnce(&found, candidate.Address)
		}
	}
	if len(found) == 0 {
		return nil
	}
	slices.Sort(found)
	return []string{opening + " " + plural(len(found), "address", "addresses") + " " + list(found)}
}

func describeSecureDNS(t *trace, browser bundle.Browser) string {
	resolvers := addresses{}
	for _, arrival := range t.arrivals {
		if isQuery(arrival) && !arrival.Control && t.sentBy(browser, arrival.ID) {
			resolvers[arrival.Source] = true
		}
	}
	usesOwnSetting := t.run.RealNetwork && !browser.SecureDNSServer.IsValid()
	switch {
	case usesOwnSetting && len(resolvers) == 0:
		return fmt.Sprintf("(secure DNS: %s) looked up no name that reached the lab's server", browser.SecureDNS)
	case usesOwnSetting:
		return fmt.Sprintf("(secure DNS: %s) looks up names by way of %s", browser.SecureDNS, list(sorted(resolvers)))
	case len(resolvers) == 0:
		return "looked up no name over HTTPS that reached the lab's server"
	}
	path := "reached through the tunnel"
	if slices.ContainsFunc(t.secureDNSLinks, func(link string) bool { return !t.isTunnel(link) }) {
		path = "reached outside the tunnel"
	}
	return fmt.Sprintf("looks up names by way of %s, %s", list(sorted(resolvers)), path)
}
