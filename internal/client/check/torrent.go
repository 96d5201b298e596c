package check

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api"
	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/problem"
	"dyetrace/internal/rules"
)

// A client's announces arrive one by one, and the last may be the leak. So the test ends only once none has been new
// for a while. The page waits for the same times.
const (
	shortQuiet = 5 * time.Second
	// longQuiet applies while a path is missing. It outlasts the 15 s after which a client repeats a request over UDP.
	longQuiet = 18 * time.Second

	torrentPollInterval = time.Second
	// longestTorrentWait is how long a server keeps a visit.
	longestTorrentWait = 10 * time.Minute
)

// TorrentOptions describe a test of a torrent client. Of the Options, those about single tests do not apply.
type TorrentOptions struct {
	Options
	// Wait, if set, ends the test sooner than its visit does.
	Wait time.Duration
	// OnLink is called once the link is ready, and OnSource for each source as it appears or declares more.
	OnLink   func(magnet string)
	OnSource func(evidence.TorrentSource)
}

// TorrentResult is a whole torrent test.
type TorrentResult struct {
	Result
	Torrent *api.TorrentPlan         `json:"torrent,omitempty"`
	Sources []evidence.TorrentSource `json:"torrent_sources"`
}

type torrentTest struct {
	*visit
	options TorrentOptions
	// latest is the last report that could be read, at readAt. lastNews is when one last had something new.
	latest           api.Report
	readAt, lastNews time.Time
	// readErr is set while the server does not answer.
	readErr error
}

// RunTorrent offers a magnet link, and judges the client that opens it. That client may be on another machine, so this
// machine's own addresses are only something to compare with.
func RunTorrent(ctx context.Context, options TorrentOptions) TorrentResult {
	t := &torrentTest{visit: &visit{run: &run{Options: options.Options}}, options: options}
	err := t.start(ctx)
	switch {
	case err != nil:
		return t.result(unknown("torrent.announce", explain(err)))
	case t.plan.Torrent == nil || !isPlainMagnet(t.plan.Torrent.Magnet):
		t.plan.Torrent = nil
		return t.result(unknown("torrent.announce", "The server does not offer the torrent test."))
	}
	t.connect(ctx, "tcp", func(p api.Path) string { return p.HTTP })
	options.OnLink(t.plan.Torrent.Magnet)
	t.await(ctx)
	return t.result(t.judgeTorrent()...)
}

// isPlainMagnet reports whether a server's link is safe to print as it is.
func isPlainMagnet(link string) bool {
	isUnescaped := func(character rune) bool { return character <= ' ' || character > '~' }
	return strings.HasPrefix(link, "magnet:?") && !strings.ContainsFunc(link, isUnescaped)
}

// await reads the visit until the client has gone quiet, the visit has ended, or the time is up.
func (t *torrentTest) await(ctx context.Context) {
	wait := longestTorrentWait
	if t.options.Wait > 0 {
		wait = min(wait, t.options.Wait)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		seen, err := t.readInTime(ctx)
		refusal, refused := errors.AsType[*problem.Problem](err)
		if ctx.Err() != nil || refused && refusal.Status == http.StatusNotFound {
			return
		}
		t.readErr = err
		if err == nil {
			t.note(seen)
			if t.isQuietFor(t.quietNeeded()) {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(torrentPollInterval):
		}
	}
}

func (t *torrentTest) readInTime(ctx context.Context) (api.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	return t.readReport(ctx)
}

func (t *torrentTest) note(seen api.Report) {
	for _, source := range seen.TorrentSources {
		isKnown := slices.ContainsFunc(t.latest.TorrentSources, func(known evidence.TorrentSource) bool {
			return known.Address == source.Address && known.Announcer == source.Announcer && len(known.Declared) == len(source.Declared)
		})
		if !isKnown {
			t.lastNews = time.Now()
			t.options.OnSource(source)
		}
	}
	t.latest, t.readAt = seen, time.Now()
}

// isQuietFor counts only the time up to the last report, since nothing is known of what came after it.
func (t *torrentTest) isQuietFor(quiet time.Duration) bool {
	return len(t.latest.TorrentSources) > 0 && t.readAt.Sub(t.lastNews) >= quiet
}

func (t *torrentTest) quietNeeded() time.Duration {
	namesMissingPath := func(f rules.Finding) bool { return f.Rule == "torrent.family" || f.Rule == "torrent.transport" }
	if slices.ContainsFunc(t.latest.TorrentFindings, namesMissingPath) {
		return longQuiet
	}
	return shortQuiet
}

func (t *torrentTest) judgeTorrent() []rules.Finding {
	sources, findings := t.latest.TorrentSources, slices.Clone(t.latest.TorrentFindings)
	if t.readErr != nil {
		findings = append(findings, unknown("visit.report", "An announce may be missing. "+explain(t.readErr)))
	} else if len(sources) > 0 && !t.isQuietFor(t.quietNeeded()) {
		findings = append(findings, unknown("torrent.announce", "The test ended while more announces could still come."))
	}
	if t.Baseline != nil {
		findings = t.Baseline.JudgeTorrent(sources, findings)
	}
	seen, declared := evidence.TorrentAddresses(sources)
	var exposures []rules.Exposure
	for _, e := range evidence.PublicOnly(slices.Concat(seen, declared)) {
		exposures = append(exposures, rules.Exposure{Endpoint: e})
	}
	expected := Result{Findings: t.Expect.judge(exposures, nil)}
	// An address in the network that the user named is no longer in doubt. One that is not public was not compared.
	if expected.isConsistent("expect.asn") && len(evidence.PublicOnly(seen)) == len(seen) {
		findings = slices.DeleteFunc(findings, func(f rules.Finding) bool { return f.JudgesTorrentAddress() && f.Status != rules.Consistent })
	}
	return append(findings, expected.Findings...)
}

func (t *torrentTest) result(findings ...rules.Finding) TorrentResult {
	slices.SortStableFunc(findings, func(a, b rules.Finding) int {
		return slices.Index(gravestFirst, a.Status) - slices.Index(gravestFirst, b.Status)
	})
	result := Result{
		Schema:    evidence.Schema,
		Server:    t.Options.Server.String(),
		Findings:  append([]rules.Finding{}, findings...),
		Tests:     []Test{},
		Addresses: append([]evidence.Endpoint{}, t.latest.HTTP...),
		Resolvers: []evidence.Resolver{},
		Profiles:  []api.Profile{},
	}
	result.Verdict, result.Summary = summariseTorrent(findings, len(t.latest.TorrentSources) > 0)
	result.Hidden = result.Verdict == OK
	return TorrentResult{result, t.plan.Torrent, append([]evidence.TorrentSource{}, t.latest.TorrentSources...)}
}

func summariseTorrent(findings []rules.Finding, announced bool) (verdict, summary string) {
	const remedy = " Bind the client to your VPN's interface, have the VPN carry IPv6 or turn that off, " +
		"and clear any address that the client is set to report."
	has := func(status rules.Status) bool {
		return slices.ContainsFunc(findings, func(f rules.Finding) bool { return f.Status == status })
	}
	switch {
	case !announced:
		return Inconclusive, "Not tested. No announce was seen, so whether your torrent client leaks is unknown."
	case has(rules.Leak):
		return Leak, "Exposed. Your torrent client gives your own network away." + remedy
	case has(rules.Mismatch):
		return Fail, "Your torrent client does not come out where you expect."
	case has(rules.Warning):
		return Warning, "Possibly exposed. Your torrent client shows something that may not be your VPN's." + remedy
	case has(rules.Unknown) || !has(rules.Consistent):
		return Inconclusive, "Not fully tested. Do not count on your torrent client being hidden yet."
	}
	return OK, "Hidden. Trackers see only your VPN. DHT and connections to peers are not tested; 'dyetrace monitor' covers those."
}
