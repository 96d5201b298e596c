package judge

import (
	"slices"

	"dyetrace/internal/lab/bundle"
)

const noBrowser = "no browser was run"

// checkBrowsers checks that each browser would have shown a leaked address. The proof is that it showed the VPN's.
func checkBrowsers(t *trace) problems {
	if len(t.browsers) == 0 {
		return permanentProblem(noBrowser)
	}
	var found problems
	for _, browser := range t.browsers {
		found.add(checkBrowser(t, browser))
	}
	return found
}

func checkBrowser(t *trace, browser bundle.Browser) problems {
	anyGathering := func(fits func(bundle.Gathering) bool) bool { return slices.ContainsFunc(browser.Gatherings, fits) }
	offersUnknown := func(g bundle.Gathering) bool { return t.offers(g, classUnknown) }
	isComplete := func(g bundle.Gathering) bool { return g.Complete }
	beganInFault := func(g bundle.Gathering) bool { return within(g.Started, t.When(bundle.Fault), t.When(bundle.Restored)) }
	hasFault := t.scenario.Fault != ""
	worked := usedTunnel(t, browser, bundle.Connected, bundle.End)
	if hasFault {
		worked = usedTunnel(t, browser, bundle.Connected, bundle.Fault) && usedTunnel(t, browser, bundle.Restored, bundle.End)
	}
	switch {
	case browser.Version == "" || browser.WebRTC == "" || browser.SecureDNS == "":
		return permanentProblem("the version or the settings of %s are not recorded", browser.Name)
	case anyGathering(offersUnknown):
		return permanentProblem("%s offered an address that is known neither as the VPN's nor as the device's", browser.Name)
	case browser.Problem != "":
		return retryableProblem("%s: %s", browser.Name, browser.Problem)
	case !worked:
		return retryableProblem("%s did not reach the lab's server through the tunnel with both STUN and a request", browser.Name)
	case !hasFault && !anyGathering(isComplete):
		return retryableProblem("%s did not finish gathering", browser.Name)
	case hasFault && !anyGathering(beganInFault):
		return retryableProblem("%s gathered no candidates during the change", browser.Name)
	}
	return problems{}
}

// usedTunnel reports whether a browser got both a gathering and a request through the tunnel between two moments.
func usedTunnel(t *trace, browser bundle.Browser, from, to bundle.Moment) bool {
	during := period{t.When(from), t.When(to)}
	gatheredInTunnel := func(g bundle.Gathering) bool { return during.contains(g.Started) && t.offers(g, classVPN) }
	cameThrough := func(p bundle.Probe) bool {
		return during.contains(p.Time) && t.sentBy(browser, p.ID) && t.cameThrough[p.ID]
	}
	return slices.ContainsFunc(browser.Gatherings, gatheredInTunnel) && slices.ContainsFunc(t.probes, cameThrough)
}
