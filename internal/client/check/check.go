// Package check runs the page's network tests from a program, and judges them by the same rules.
package check

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/client/dial"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/rules"
)

// The names of the tests. Address always runs, because the others are compared with it.
const (
	Address        = "address"
	STUN           = "stun"
	DNS            = "dns"
	QUIC           = "quic"
	Classification = "classification"
)

// Tests returns the names of the tests, in the order in which they are shown.
func Tests() []string { return []string{Address, STUN, DNS, QUIC, Classification} }

// Options describe a check.
type Options struct {
	// Server is the dyetrace server to test against. If it is nil, the check asks the public
	// Services instead, and looks their answers up in Data. Their whoami names also serve beside a server without a zone.
	Server   *url.URL
	Services publicstun.Services
	Data     *ipdata.Data

	Route   dial.Route
	Proxy   *url.URL
	Roots   *x509.CertPool // nil for the system's
	Timeout time.Duration
	// FirstAnswerWithin, if set, ends the check early when the server has not answered by then.
	FirstAnswerWithin time.Duration
	// Skip names the tests to leave out, and Required those that were asked for by name.
	Skip, Required []string
	// Brief leaves out what takes seconds: the DNS name that is answered slowly, and reverse DNS.
	Brief bool
	// AuditMachine adds the leaks that this machine's own routes and resolvers show.
	AuditMachine bool

	Baseline *rules.Baseline
	Expect   Expectations
	// Progress, if set, is called as each test ends. Calls never overlap.
	Progress func(Test)
	// AskingWhoami, if set, is called before the whoami names are asked in a server's place.
	AskingWhoami func()
	// Waiting, if set, is called once if the check has to wait for a busy server.
	Waiting func()

	// knownPorts is nil outside a watch.
	knownPorts portMemory
	// machine is the audit to judge by. A watch brings its own.
	machine machineView
}

// The states of a test.
const (
	Done      = "done"
	Failed    = "failed"
	NotTested = "not_tested"
)

// Test is what one test saw, before any rule is applied.
type Test struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	// Detail says why the test failed or was not run. The classification test puts its summary here.
	Detail string              `json:"detail,omitempty"`
	Seen   []evidence.Endpoint `json:"seen"`
}

// Result is a whole check.
type Result struct {
	Schema int    `json:"schema"`
	Server string `json:"server,omitempty"`
	// Verdict is OK, Leak, Fail, Warning or Inconclusive. Fail means that an expectation was not met.
	Verdict  string          `json:"verdict"`
	Summary  string          `json:"summary"`
	Findings []rules.Finding `json:"findings"`
	Tests    []Test          `json:"tests"`

	Addresses []evidence.Endpoint `json:"addresses"`
	Resolvers []evidence.Resolver `json:"resolvers"`
	Profiles  []api.Profile       `json:"profiles"`

	// Refused is set if the server answered, and would not start a visit.
	Refused bool `json:"-"`
	// AnsweredAt is when the first answer came, and zero if none did.
	AnsweredAt time.Time `json:"-"`
	// Hidden is set if something seems to hide this machine. Only then is agreement good news.
	Hidden bool        `json:"-"`
	Roles  rules.Roles `json:"-"`
}

// Test returns the test of that name.
func (r Result) Test(name string) Test {
	if i := slices.IndexFunc(r.Tests, func(t Test) bool { return t.Name == name }); i >= 0 {
		return r.Tests[i]
	}
	return Test{Name: name, Status: NotTested}
}

// LacksAFamily reports whether STUN or QUIC used an IP version that has no address in Addresses.
func (r Result) LacksAFamily() bool {
	return slices.ContainsFunc(slices.Concat(r.Test(STUN).Seen, r.Test(QUIC).Seen), func(used evidence.Endpoint) bool {
		return !slices.ContainsFunc(r.Addresses, func(e evidence.Endpoint) bool { return e.Version == used.Version })
	})
}

// Disguised reports whether an address is classified as a VPN's, a relay's or Tor's.
func (r Result) Disguised(e evidence.Endpoint) bool { return r.roleOf(e) == rules.RoleDisguise }

// roleOf returns an address's role. It prefers the result of the classification test, which also knows the reverse
// DNS name.
func (r Result) roleOf(e evidence.Endpoint) rules.Role {
	for _, profile := range r.Profiles {
		if profile.Address == e.Address {
			return rules.RoleOf(profile.Classification)
		}
	}
	return cmp.Or(r.Roles[e.Address], rules.RoleUnclear)
}

// run is a check under way.
type run struct {
	Options
	mu sync.Mutex // guards Result
	Result
	// forwarded holds the addresses that a proxy passed on in headers.
	forwarded []evidence.Endpoint
	// configuredResolvers are the public ones in this machine's settings. They are set only if no resolver was seen from outside.
	configuredResolvers []evidence.Resolver

	saidWaiting sync.Once
	// metBusyServer is set once the server has said that it is busy.
	metBusyServer atomic.Bool
}

// Run performs one check, and returns within the timeout. It has no error to return: the result says what could
// not be tested.
func Run(ctx context.Context, options Options) Result {
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	r := &run{
		Options: options,
		Result:  Result{Schema: evidence.Schema, Addresses: []evidence.Endpoint{}, Resolvers: []evidence.Resolver{}, Profiles: []api.Profile{}},
	}
	if options.AuditMachine {
		r.machine = auditMachine(ctx)
	}
	if options.Server == nil {
		r.askServices(ctx)
	} else {
		r.Result.Server = options.Server.String()
		aboutPorts := make(chan []rules.Finding)
		go func() { aboutPorts <- r.testPorts(ctx) }()
		r.askServer(ctx)
		r.Findings = append(r.Findings, <-aboutPorts...)
	}
	for _, name := range Tests() {
		if !slices.ContainsFunc(r.Tests, func(t Test) bool { return t.Name == name }) {
			r.Tests = append(r.Tests, Test{name, NotTested, "The address test failed.", []evidence.Endpoint{}})
		}
	}
	slices.SortFunc(r.Tests, func(a, b Test) int { return slices.Index(Tests(), a.Name) - slices.Index(Tests(), b.Name) })
	r.judge()
	r.mentionBusyServer()
	return r.Result
}

func (r *run) report(name, status, detail string, seen ...evidence.Endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	test := Test{name, status, detail, append([]evidence.Endpoint{}, seen...)}
	slices.SortStableFunc(test.Seen, func(a, b evidence.Endpoint) int { return a.Address.Compare(b.Address) })
	r.Tests = append(r.Tests, test)
	if r.Progress != nil {
		r.Progress(test)
	}
}

// reportSeen reports a test as done if it saw an address. Otherwise it reports it as failed, with the given
// reason.
func (r *run) reportSeen(name string, seen []evidence.Endpoint, reason string) {
	if len(seen) == 0 {
		r.report(name, Failed, reason)
	} else {
		r.report(name, Done, "", seen...)
	}
}

// reportIfSkipped reports a test as not tested if the user left it out, or if there is a reason why it cannot run.
// It returns whether it did.
func (r *run) reportIfSkipped(name, whyNot string) bool {
	if slices.Contains(r.Skip, name) {
		whyNot = "It was left out."
	}
	if whyNot != "" {
		r.report(name, NotTested, whyNot)
	}
	return whyNot != ""
}

// reasonIf returns why a test cannot run, or nothing if that does not apply.
func reasonIf(applies bool, reason string) string {
	if applies {
		return reason
	}
	return ""
}

func (r *run) reportProfiles(profiles []api.Profile) {
	var summaries []string
	for _, profile := range profiles {
		summary := profile.Classification.Summary
		if len(profiles) > 1 && profiles[0].Classification.Summary != profiles[1].Classification.Summary {
			summaries = append(summaries, fmt.Sprintf("IPv%d: %s", profile.Version, summary))
		} else {
			summaries = []string{summary}
		}
	}
	r.Profiles = append(r.Profiles, profiles...)
	if len(profiles) == 0 {
		r.report(Classification, Failed, "There is no public address that the data could be asked about.")
	} else {
		r.report(Classification, Done, strings.Join(summaries, " "))
	}
}

// askServices runs the check against public STUN servers and whoami names, as "Test my real connection" does in
// local mode.
func (r *run) askServices(ctx context.Context) {
	services := r.Services
	services.Route = r.Route
	if r.reportIfSkipped(DNS, reasonIf(len(services.Whoami) == 0, "No whoami name is set.")) {
		services.Whoami = nil
	}
	outside := publicstun.Measure(ctx, services)
	outside.Describe(r.Data.Lookup)
	r.Addresses = outside.Addresses
	r.Resolvers = outside.Resolvers
	r.Roles = rules.RolesOf(r.Addresses, r.Resolvers, r.Data.Intel)
	r.Findings = append(rules.JudgeOutside(outside, r.Roles), judgeOutsideReach(outside)...)
	r.reportSeen(Address, r.Addresses, "No STUN server answered. This machine may be offline, or UDP may be blocked.")
	if len(services.Whoami) > 0 {
		r.reportSeen(DNS, evidence.EndpointsOf(r.Resolvers), "No whoami name was answered.")
	}
	r.reportIfSkipped(STUN, "Without a server, STUN is the address test.")
	r.reportIfSkipped(QUIC, "It takes a dyetrace server.")
	if !r.reportIfSkipped(Classification, "") {
		var profiles []api.Profile
		for _, e := range evidence.PublicOnly(r.Addresses) {
			classification, findings := rules.Classify(r.Data.Intel(e.Address))
			profiles = append(profiles, api.Profile{Endpoint: e, Classification: classification, Findings: findings})
		}
		r.reportProfiles(profiles)
	}
}
