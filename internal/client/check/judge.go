package check

import (
	"fmt"
	"slices"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/rules"
)

// The verdicts.
const (
	OK           = "ok"
	Leak         = "leak"
	Fail         = "fail"
	Warning      = "warning"
	Inconclusive = "inconclusive"
)

func finding(rule string, status rules.Status, summary string) rules.Finding {
	return rules.Finding{
		Rule:     rule,
		Status:   status,
		Summary:  summary,
		Compared: []rules.Value{},
		Limit:    "It tests the path to one server, at one moment.",
	}
}

func unknown(rule, summary string) rules.Finding { return finding(rule, rules.Unknown, summary) }

var (
	testOf       = map[string]string{"http": Address, "webrtc": STUN, "dns": DNS, "quic": QUIC}
	gravestFirst = []rules.Status{
		rules.Leak,
		rules.Mismatch,
		rules.Warning,
		rules.Unknown,
		rules.Informational,
		rules.Compatible,
		rules.Consistent,
	}
)

func (r *run) exposures() (all []rules.Exposure) {
	for _, e := range evidence.PublicOnly(r.Addresses) {
		all = append(all, rules.Exposure{Via: "http", Endpoint: e, Disguise: r.Disguised(e)})
	}
	for _, via := range []string{"webrtc", "quic"} {
		for _, e := range evidence.PublicOnly(r.Test(testOf[via]).Seen) {
			all = append(all, rules.Exposure{Via: via, Endpoint: e})
		}
	}
	return all
}

// judge applies the rules that need the results of every test, and sets the verdict.
func (r *run) judge() {
	// A test that did not run loses its findings. If the user asked for it by name, it gets a new one below.
	r.Findings = slices.DeleteFunc(append([]rules.Finding{}, r.Findings...), func(f rules.Finding) bool {
		name := testOf[f.Area()]
		return name != "" && r.Test(name).Status == NotTested
	})
	if len(evidence.PublicOnly(r.Addresses)) == 0 {
		r.Findings = []rules.Finding{}
		r.addMachineFindings()
		if slices.ContainsFunc(r.Findings, func(f rules.Finding) bool { return f.Status == rules.Leak }) {
			r.Verdict, r.Summary = r.summarise("")
			return
		}
		r.Verdict, r.Findings = Inconclusive, []rules.Finding{}
		r.Summary = r.Test(Address).Detail + " Whether anything leaks is unknown."
		if len(r.Addresses) > 0 {
			r.Summary = "No verdict on leaks: this machine is seen by an address that is not public. The server may be on its own network."
		}
		return
	}
	for _, name := range r.Required {
		if test := r.Test(name); test.Status == NotTested || test.Status == Failed && name == Classification {
			r.Findings = append(r.Findings, unknown("test."+name, fmt.Sprintf("The %s test could not run. %s", name, test.Detail)))
		}
	}
	exposures := r.exposures()
	r.judgeExpectations(exposures)
	var standing rules.Standing
	if r.Baseline != nil {
		standing = r.judgeBaseline(exposures)
	}
	r.addMachineFindings()
	slices.SortStableFunc(r.Findings, func(a, b rules.Finding) int {
		return slices.Index(gravestFirst, a.Status) - slices.Index(gravestFirst, b.Status)
	})
	r.Verdict, r.Summary = r.summarise(standing)
	r.Hidden = standing != rules.Own && (slices.ContainsFunc(r.Addresses, r.Disguised) || r.isConsistent("expect.asn"))
	untested := slices.DeleteFunc([]string{STUN, DNS, QUIC}, func(name string) bool { return r.Test(name).Status != NotTested })
	if r.Verdict == OK && len(untested) > 0 {
		r.Summary += " Not tested: " + strings.Join(untested, ", ") + "."
	}
}

func (r *run) judgeExpectations(exposures []rules.Exposure) {
	r.Findings = append(r.Findings, r.Expect.judge(exposures, r.Resolvers)...)
	// A resolver or an exit that is the one the user declared is no longer in doubt.
	r.dropDoubts("expect.resolver", "dns.resolver")
	r.dropDoubts("expect.asn", "http.families")
}

// dropDoubts removes a rule's warnings and unknowns if the expectation was met.
func (r *run) dropDoubts(expectation, rule string) {
	if !r.isConsistent(expectation) {
		return
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f rules.Finding) bool {
		return f.Rule == rule && (f.Status == rules.Warning || f.Status == rules.Unknown)
	})
}

func (r *run) judgeBaseline(exposures []rules.Exposure) rules.Standing {
	standing := r.Baseline.Standing(exposures)
	resolvers := slices.Concat(r.Resolvers, r.configuredResolvers)
	against := r.Baseline.Judge(rules.Paths{Exposures: exposures, Resolvers: resolvers, Forwarded: r.forwarded, Roles: r.Roles})
	if standing == rules.Own {
		// A user who gives a baseline wants to be hidden, so being unprotected counts as a leak.
		const advice = "Every test saw the provider of the baseline. Connect your VPN and test again. " +
			"If it says that it is connected, it does not carry this machine's traffic."
		against = []rules.Finding{finding("http.baseline", rules.Leak, advice)}
	}
	isSuperseded := func(f rules.Finding) bool {
		if standing == rules.Own {
			return f.Status != rules.Unknown && f.Area() != "expect"
		}
		return slices.ContainsFunc(against, func(alarm rules.Finding) bool { return alarm.Supersedes(f) })
	}
	r.Findings = slices.Concat(against, slices.DeleteFunc(r.Findings, isSuperseded))
	return standing
}

func (r Result) isConsistent(rule string) bool {
	return slices.ContainsFunc(r.Findings, func(f rules.Finding) bool { return f.Status == rules.Consistent && f.Rule == rule })
}

// summarise picks the verdict and its summary from the table of headlines. The standing is empty without a
// baseline.
func (r *run) summarise(standing rules.Standing) (outcome, summary string) {
	situation := rules.Situation{Findings: r.Findings, Standing: standing, UDPOnly: r.Options.Server == nil}
	for _, profile := range r.Profiles {
		situation.Exits = append(situation.Exits, rules.RoleOf(profile.Classification))
	}
	row := situation.Headline()
	return row.Verdict, strings.TrimSpace(row.Headline + ". " + row.Terminal)
}
