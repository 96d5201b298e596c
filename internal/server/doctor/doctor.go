// Package doctor examines a deployment the way that resolvers and visitors meet it, and
// says how to mend what is wrong. It changes nothing, and places no order.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"dyetrace/internal/server"
	"dyetrace/internal/server/hosts"
	"dyetrace/internal/server/site"
)

// Schema is the version of a Report.
const Schema = 1

// patience is for one exchange. Most stay on this machine.
const patience = 4 * time.Second

// Status is the outcome of a check.
type Status string

// Skipped is for what is turned off, or cannot be examined from here. It is no pass.
const (
	OK      Status = "ok"
	Skipped Status = "skipped"
	Warning Status = "warning"
	Fail    Status = "fail"
)

// Finding is the outcome of one check on one thing.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Summary string `json:"summary"`
	Fix     string `json:"fix,omitempty"`
	// Records belong in the parent zone.
	Records []string `json:"records,omitempty"`
}

// Report holds every finding, and the worst status among them.
type Report struct {
	Schema   int       `json:"schema"`
	Domain   string    `json:"domain,omitempty"`
	Hosts    []string  `json:"hosts,omitempty"`
	Status   Status    `json:"status"`
	Findings []Finding `json:"findings"`
}

// check names a finding's kind.
type check string

func (c check) found(status Status, format string, values ...any) Finding {
	return Finding{Check: string(c), Status: status, Summary: fmt.Sprintf(format, values...)}
}

func (f Finding) fix(format string, values ...any) Finding {
	f.Fix = fmt.Sprintf(format, values...)
	return f
}

type exam struct {
	server.Config
	layout   site.Layout
	resolver *net.Resolver
	// siteAddresses are those that visitors connect to.
	siteAddresses []netip.Addr
	// families is set only for a site without a zone.
	families []hosts.Family
}

func newExam(config server.Config) *exam {
	resolver := cmp.Or(config.Resolver, net.DefaultResolver)
	return &exam{Config: config, layout: config.Layout(), resolver: resolver, siteAddresses: config.PublicIPs}
}

// Examine checks the server that runs, or would run, with a configuration.
func Examine(ctx context.Context, config server.Config) Report {
	e := newExam(config)
	report := Report{Schema: Schema, Domain: string(config.Domain), Hosts: config.Hosts, Status: OK}
	type step func(context.Context) []Finding
	var steps []step
	switch {
	case e.layout.LacksZone():
		report.Findings = e.findHosts(ctx)
		steps = []step{e.addresses, e.challengePort, e.services, e.clock, e.data, e.store, e.missingDelegation}
	case e.layout.IsPublic():
		steps = []step{e.addresses, e.delegation, e.lookUp, e.services, e.clock, e.data, e.store}
	default:
		steps = []step{localMode, e.clock, e.data, e.store}
	}
	for _, findings := range atOnce(steps, func(take step) []Finding { return take(ctx) }) {
		report.Findings = append(report.Findings, findings...)
	}
	for _, finding := range report.Findings {
		if finding.Status == Fail || finding.Status == Warning && report.Status == OK {
			report.Status = finding.Status
		}
	}
	return report
}

func localMode(context.Context) []Finding {
	return []Finding{delegationCheck.found(Skipped, "Without a domain there is no delegation, public port or certificate to check.").
		fix("For a public site, pass the --host, --domain or --config that serve has.")}
}

// atOnce maps a list, so that the waits for silent ports overlap.
func atOnce[In, Out any](list []In, work func(In) Out) []Out {
	results := make([]Out, len(list))
	var group sync.WaitGroup
	for i, item := range list {
		group.Go(func() { results[i] = work(item) })
	}
	group.Wait()
	return results
}

func join[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ", ")
}
