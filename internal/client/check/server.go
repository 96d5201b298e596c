package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/rules"
)

const (
	// maxItemsPerTest bounds what a server's plan can make this machine send.
	maxItemsPerTest = 16
	// probeWait is the longest that a probe is given, however long the timeout.
	probeWait = 5 * time.Second
)

// visit is a check against a server.
type visit struct {
	*run
	plan api.Plan
	// unrecorded is set if a probe reached the server, but the server could not store it.
	// The report may then be missing that probe.
	unrecorded atomic.Pointer[error]

	// These are set only where the server has no zone.
	whoamiResolvers []evidence.Resolver
	whoamiRoles     rules.Roles
	// hasUnknownResolver is set if the machine's settings name a resolver whose owner cannot be told.
	hasUnknownResolver bool
}

func isUnavailable(err error) bool {
	refusal, refused := errors.AsType[*problem.Problem](err)
	return refused && refusal.Status == http.StatusServiceUnavailable
}

// testWithoutVisit tests a single request, which works even while the server's store is down. It reports whether
// it learnt an address.
func (v *visit) testWithoutVisit(ctx context.Context, refusal error) bool {
	var connection evidence.Connection
	if v.ask(ctx, overTCP, http.MethodGet, v.url("api/v1/connection"), &connection) != nil || !connection.IP.Address.IsValid() {
		return false
	}
	v.reportAddresses(ctx, []evidence.Endpoint{connection.Endpoint()}, []evidence.Connection{connection})
	detail, summary := explain(refusal), "Only one request could be tested. "+explain(refusal)
	if isBusy(refusal) { // The verdict names that cause.
		detail, summary = "It got no turn.", "Only one request could be tested."
	}
	for _, name := range []string{STUN, DNS, QUIC} {
		if !v.reportIfSkipped(name, "") {
			v.report(name, Failed, detail)
		}
	}
	v.Findings = append(v.Findings, unknown("visit.report", summary))
	return true
}

// inParallel calls work for all items at once. It takes at most a third of the timeout, which leaves time to read
// the report.
func inParallel[T any](ctx context.Context, r *run, items []T, work func(context.Context, T)) {
	ctx, cancel := context.WithTimeout(ctx, min(probeWait, r.Timeout/3))
	defer cancel()
	var group sync.WaitGroup
	for _, item := range items[:min(len(items), maxItemsPerTest)] {
		group.Go(func() { work(ctx, item) })
	}
	group.Wait()
}

func (r *run) askServer(ctx context.Context) {
	v := &visit{run: r}
	err := v.start(ctx)
	if err == nil && v.plan.ID == "" {
		err = errors.New("it did not answer as a dyetrace server does")
	}
	if err != nil {
		_, r.Refused = errors.AsType[*problem.Problem](err)
		if !isUnavailable(err) || !v.testWithoutVisit(ctx, err) {
			r.report(Address, Failed, explain(err))
		}
		return
	}

	v.runTests(ctx)

	if refusal := v.unrecorded.Load(); refusal != nil {
		r.Findings = append(r.Findings, unknown("visit.report", "A probe may be missing from the report. "+explain(*refusal)))
	}
	seen, err := v.readReport(ctx)
	if err != nil {
		r.Findings = append(r.Findings, unknown("visit.report", "The report could not be read, so the tests prove nothing. "+explain(err)))
		return
	}
	r.Addresses = append(r.Addresses[:0], seen.HTTP...)
	r.Resolvers = append(r.Resolvers[:0], seen.Resolvers...)
	r.Roles = seen.Roles
	r.Findings = slices.Concat(
		r.Findings,
		v.judgePaths(seen.Visit),
		rules.JudgeSTUN(r.Test(STUN).Seen, seen.HTTP, seen.Roles),
		v.judgeReach(ctx, seen.Reachable),
	)
}

func (v *visit) judgePaths(seen evidence.Visit) []rules.Finding {
	if v.plan.NoZone {
		return v.judgeWithoutZone(seen)
	}
	return rules.Judge(seen, v.Roles)
}

// runTests runs every test that is wanted and possible, all at once, and waits for them.
func (v *visit) runTests(ctx context.Context) {
	noUDP := reasonIf(v.Proxy != nil, "A proxy does not carry UDP.")
	unlessOffered := func(offered bool) string { return reasonIf(!offered, "The server does not offer it.") }
	offersHTTP3 := slices.ContainsFunc(v.plan.Paths, func(p api.Path) bool { return v.quicTarget(p) != "" })

	var group sync.WaitGroup
	start := func(name, whyNot string, test func(context.Context)) {
		if !v.reportIfSkipped(name, whyNot) {
			group.Go(func() { test(ctx) })
		}
	}
	start(Address, "", v.testAddress)
	start(STUN, cmp.Or(noUDP, unlessOffered(len(v.plan.STUNURLs) > 0)), v.testSTUN)
	if v.plan.NoZone {
		start(DNS, v.whyNoWhoami(), v.testWhoami)
	} else {
		start(DNS, unlessOffered(len(v.plan.DNSNames) > 0), v.testDNS)
	}
	start(QUIC, cmp.Or(noUDP, unlessOffered(offersHTTP3)), v.testQUIC)
	group.Wait()
}

func (v *visit) start(ctx context.Context) error {
	err := v.retryWhileBusy(ctx, v.timeNeededForVisit(), func() error {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(v.FirstAnswerWithin, v.Timeout))
		defer cancel()
		return v.ask(ctx, overTCP, http.MethodPost, v.url("api/v1/visits"), &v.plan)
	})
	if err == nil {
		v.AnsweredAt = time.Now()
	}
	return err
}

func (v *visit) readReport(ctx context.Context) (seen api.Report, err error) {
	err = v.askPatiently(ctx, overTCP, http.MethodGet, v.url("api/v1/visits", v.plan.ID), &seen)
	return seen, err
}

func (v *visit) profile(ctx context.Context, addr netip.Addr, withName bool) (profile api.Profile, err error) {
	err = v.askPatiently(ctx, overTCP, http.MethodGet, fmt.Sprint(v.url("api/v1/ip", addr.String()), "?reverse_dns=", withName), &profile)
	return profile, err
}

// lookUp describes an address. If the server does not answer, the address still counts, with its owner unknown.
func (v *visit) lookUp(ctx context.Context, addr netip.Addr) evidence.Endpoint {
	return v.profileOrBare(ctx, addr).Endpoint
}

func (v *visit) profileOrBare(ctx context.Context, addr netip.Addr) api.Profile {
	profile, err := v.profile(ctx, addr, false)
	if err != nil {
		profile.IP = evidence.IP{Address: addr, Version: ipaddr.Version(addr), Scope: ipaddr.Classifier{}.Scope(addr)}
	}
	return profile
}

// connect makes a request over each family, and returns what the server says of those that arrived.
func (v *visit) connect(ctx context.Context, network string, target func(api.Path) string) (connections []evidence.Connection) {
	var mu sync.Mutex
	inParallel(ctx, v.run, v.plan.Paths, func(ctx context.Context, path api.Path) {
		var connection evidence.Connection
		via := carrier{network: fmt.Sprint(network, path.Version), address: v.serverAddress(path.Version)}
		if network == "udp" && path.HTTP3 == "" {
			via.pinned = v.plan.CertificateHashes
		}
		if target(path) == "" {
			return
		}
		err := v.askPatiently(ctx, via, http.MethodPost, target(path), &connection)
		if isUnavailable(err) {
			v.unrecorded.Store(&err)
		} else if err == nil {
			mu.Lock()
			defer mu.Unlock()
			connections = append(connections, connection)
		}
	})
	return connections
}

// webTarget falls back on the name with both IP versions, since a program can choose between them where a page cannot.
func (v *visit) webTarget(path api.Path) string {
	if v.plan.NoZone && path.HTTP == "" {
		return v.plan.DualStack
	}
	return path.HTTP
}

// quicTarget falls back on the host for WebTransport, whose certificate the plan vouches for.
func (v *visit) quicTarget(path api.Path) string {
	if v.plan.NoZone && path.HTTP3 == "" && len(path.WebTransport) > 0 {
		return path.WebTransport[0]
	}
	return path.HTTP3
}

func (v *visit) testAddress(ctx context.Context) {
	connections := v.connect(ctx, "tcp", v.webTarget)
	seen, err := v.readReport(ctx)
	if err != nil {
		v.report(Address, Failed, explain(err))
		return
	}
	v.reportAddresses(ctx, seen.HTTP, connections)
}

// reportAddresses reports the address test, and then classifies the addresses that it found.
func (v *visit) reportAddresses(ctx context.Context, addresses []evidence.Endpoint, connections []evidence.Connection) {
	v.Addresses = addresses
	v.reportSeen(Address, addresses, "The server noted no address.")
	// Over HTTPS only a proxy that decrypts can add a header.
	if len(connections) > 0 {
		connection := connections[0]
		clues := rules.JudgeClues(connection, ipaddr.Classifier{})
		v.Findings = slices.DeleteFunc(clues, func(f rules.Finding) bool {
			return !strings.HasPrefix(f.Rule, "headers.") || f.Status == rules.Consistent
		})
		for _, addr := range rules.Forwarded(connection) {
			v.forwarded = append(v.forwarded, v.lookUp(ctx, addr))
		}
	}
	if v.reportIfSkipped(Classification, "") {
		return
	}
	var profiles []api.Profile
	for _, e := range evidence.PublicOnly(v.sortedAddresses()) {
		if profile, err := v.profile(ctx, e.Address, !v.Brief); err == nil && len(profiles) < maxItemsPerTest {
			profiles = append(profiles, profile)
		}
	}
	v.reportProfiles(profiles)
}

func (v *visit) sortedAddresses() []evidence.Endpoint {
	sorted := slices.SortedFunc(slices.Values(v.Addresses), func(a, b evidence.Endpoint) int { return a.Address.Compare(b.Address) })
	return sorted[:min(len(sorted), maxItemsPerTest)]
}

func (v *visit) testSTUN(ctx context.Context) {
	var mu sync.Mutex
	var found []netip.Addr
	inParallel(ctx, v.run, v.plan.STUNURLs, func(ctx context.Context, url string) {
		server := strings.TrimPrefix(url, "stun:")
		version := 4
		if strings.HasPrefix(server, "[") {
			version = 6
		}
		if own, _, failure := publicstun.AskSTUN(ctx, v.Route, server, version); failure == "" {
			mu.Lock()
			defer mu.Unlock()
			found = append(found, own)
		}
	})
	var seen []evidence.Endpoint
	for _, addr := range found {
		seen = append(seen, v.lookUp(ctx, addr))
	}
	v.reportSeen(STUN, seen, "No STUN reply came.")
}

func (v *visit) testQUIC(ctx context.Context) {
	var seen []evidence.Endpoint
	for _, connection := range v.connect(ctx, "udp", v.quicTarget) {
		seen = append(seen, connection.Endpoint())
	}
	v.reportSeen(QUIC, seen, "No QUIC connection got through.")
}

func (v *visit) testDNS(ctx context.Context) {
	names := slices.Concat(v.plan.DNSFailoverNames, v.plan.DNSNames)
	if v.Brief {
		names = slices.DeleteFunc(slices.Concat(v.plan.DNSFailoverNames, v.plan.DNSNames[:1]), func(name string) bool {
			return strings.Contains(name, "-"+zone.SlowProbe+".")
		})
	}
	inParallel(ctx, v.run, names, func(ctx context.Context, name string) {
		if v.Proxy == nil {
			_, _ = v.Route.Lookups().LookupHost(ctx, name+".") // what counts is the query that reaches the server
			return
		}
		// With a proxy it is the proxy that resolves.
		target := *v.Options.Server
		target.Host = strings.TrimSuffix(net.JoinHostPort(name, target.Port()), ":")
		_ = v.ask(ctx, overTCP, http.MethodGet, target.JoinPath("healthz").String(), nil)
	})
	if seen, err := v.readReport(ctx); err != nil {
		v.report(DNS, Failed, explain(err))
	} else {
		v.reportSeen(DNS, evidence.EndpointsOf(seen.Resolvers), "No query arrived.")
	}
}
