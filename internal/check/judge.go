package check

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/site"
	"dyetrace/internal/verdict"
)

// The verdicts.
const (
	OK           = "ok"
	Leak         = "leak"
	Fail         = "fail"
	Warning      = "warning"
	Inconclusive = "inconclusive"
)

func finding(rule string, status verdict.Status, summary string) verdict.Finding {
	return verdict.Finding{Rule: rule, Status: status, Summary: summary, Compared: []verdict.Value{}, Limit: "It tests the path to one server, at one moment."}
}

func unknown(rule, summary string) verdict.Finding { return finding(rule, verdict.Unknown, summary) }

// reach is about a family that has no address.
func reach(version int, inUse bool, but string) verdict.Finding {
	if inUse {
		return unknown("http.reach", fmt.Sprintf("This machine has IPv%d, and %s, so that path is unknown.", version, but))
	}
	return finding("http.reach", verdict.Informational, fmt.Sprintf("Nothing got through over IPv%d. The connection lacks it or blocks it.", version))
}

var (
	testOf       = map[string]string{"http": Address, "webrtc": STUN, "dns": DNS, "quic": QUIC}
	gravestFirst = []verdict.Status{verdict.Leak, verdict.Mismatch, verdict.Warning, verdict.Unknown, verdict.Informational, verdict.Compatible, verdict.Consistent}
)

func areaOf(f verdict.Finding) string {
	area, _, _ := strings.Cut(f.Rule, ".")
	return area
}

func (r *run) exposures() (all []verdict.Exposure) {
	for _, e := range public(r.Addresses) {
		all = append(all, verdict.Exposure{Via: "http", Endpoint: e, Disguise: r.Disguised(e)})
	}
	for _, via := range []string{"webrtc", "quic"} {
		for _, e := range public(r.Test(testOf[via]).Seen) {
			all = append(all, verdict.Exposure{Via: via, Endpoint: e})
		}
	}
	return all
}

func (r *run) judge() {
	// What did not run has no findings, not even that it is unknown, unless it was asked for by name.
	r.Findings = slices.DeleteFunc(append([]verdict.Finding{}, r.Findings...), func(f verdict.Finding) bool {
		return testOf[areaOf(f)] != "" && r.Test(testOf[areaOf(f)]).Status == NotTested
	})
	if len(public(r.Addresses)) == 0 {
		r.Verdict, r.Findings = Inconclusive, []verdict.Finding{}
		if r.Summary = r.Test(Address).Detail + " Whether anything leaks is unknown."; len(r.Addresses) > 0 {
			r.Summary = "No verdict on leaks: this machine is seen by an address that is not public. The server may be on its own network."
		}
		return
	}
	for _, name := range r.Required {
		if test := r.Test(name); test.Status == NotTested || test.Status == Failed && name == Classification {
			r.Findings = append(r.Findings, unknown("test."+name, fmt.Sprintf("The %s test could not run. %s", name, test.Detail)))
		}
	}
	exposures, standing := r.exposures(), verdict.Unsure
	if r.Baseline != nil {
		standing = r.judgeBaseline(exposures)
	}
	r.Findings = append(r.Findings, r.Expect.judge(exposures, r.Resolvers)...)
	slices.SortStableFunc(r.Findings, func(a, b verdict.Finding) int {
		return slices.Index(gravestFirst, a.Status) - slices.Index(gravestFirst, b.Status)
	})
	r.Verdict, r.Summary = r.summarise(standing)
	untested := slices.DeleteFunc([]string{STUN, DNS, QUIC}, func(name string) bool { return r.Test(name).Status != NotTested })
	if r.Verdict == OK && len(untested) > 0 {
		r.Summary += " Not tested: " + strings.Join(untested, ", ") + "."
	}
}

func (r *run) judgeBaseline(exposures []verdict.Exposure) verdict.Standing {
	var passedOn []string
	for _, f := range r.Findings {
		for _, value := range f.Compared {
			if areaOf(f) == "headers" {
				passedOn = append(passedOn, value.Value)
			}
		}
	}
	against, standing := r.Baseline.Judge(exposures, r.Resolvers, passedOn), r.Baseline.Standing(exposures)
	if standing == verdict.Own { // whoever gives a baseline wants to be hidden
		against = []verdict.Finding{finding("http.baseline", verdict.Leak, "Every test saw the provider of the baseline. If a VPN should be on, they went around it.")}
	}
	// Beside a leak it adds nothing that two sides differ, and misleads that they agree.
	r.Findings = slices.Concat(against, slices.DeleteFunc(r.Findings, func(f verdict.Finding) bool {
		return f.Status != verdict.Unknown && slices.ContainsFunc(against, func(leak verdict.Finding) bool {
			return leak.Status == verdict.Leak && (areaOf(leak) == areaOf(f) || standing == verdict.Own)
		})
	}))
	return standing
}

func (r *run) summarise(standing verdict.Standing) (outcome, summary string) {
	has := func(status verdict.Status, area string) bool {
		return slices.ContainsFunc(r.Findings, func(f verdict.Finding) bool {
			return f.Status == status && strings.HasPrefix(f.Rule, area) && (status != verdict.Informational || f.Rule != "http.reach")
		})
	}
	all := func(holds func(site.Profile) bool) bool {
		return len(r.Profiles) > 0 && !slices.ContainsFunc(r.Profiles, func(p site.Profile) bool { return !holds(p) })
	}
	atHome := func(p site.Profile) bool { return p.Classification.Verdict == verdict.HomeOrMobile }
	switch {
	case standing == verdict.Own:
		return Leak, "This is your own connection: nothing hides it."
	case has(verdict.Leak, ""):
		return Leak, "Leak: your own connection shows."
	case has(verdict.Mismatch, "expect."):
		return Fail, "The connection is not the one that you expect."
	case has(verdict.Warning, ""):
		return Warning, "Possible leak: your traffic leaves in more than one way."
	case has(verdict.Unknown, ""):
		return Inconclusive, "Incomplete: some checks gave no answer, so this is not a pass."
	case all(atHome) && r.Baseline != nil && !has(verdict.Consistent, "expect.asn"):
		return Warning, "No VPN seems to hide you, on another network than the baseline's. If that is your VPN's, pass --expect-asn."
	case all(atHome):
		return OK, "No VPN seems to hide you."
	case has(verdict.Informational, "dns."):
		return OK, "Your addresses agree; check who answers your DNS."
	case has(verdict.Informational, ""):
		return OK, "One operator throughout, with something to know."
	case r.Options.Server == nil:
		return OK, "This machine's UDP and its DNS use one network. TCP may go another way."
	case standing == verdict.Hidden && all(func(p site.Profile) bool { return r.Disguised(p.Endpoint) }):
		return OK, "No leak found."
	}
	return OK, "Every test saw the same network."
}
