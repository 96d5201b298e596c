package doctor

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"dyetrace/internal/api/evidence"
	"dyetrace/internal/api/zone"
	"dyetrace/internal/ipaddr"
)

const (
	sourceCheck check = "source"
	proxyCheck  check = "proxy"
)

// sources checks that the server sees who is asking.
func (e *exam) sources(doors []door) []Finding {
	var hidden []string
	status, compared := Warning, false
	for _, d := range doors {
		if d.service == "tracker" {
			continue // its answer does not say who asked
		}
		compared = compared || d.err == nil
		// From elsewhere, another public address is our own network's NAT.
		if d.err != nil || d.seenAs == d.from || !d.local() && e.Classifier.Scope(d.seenAs) == ipaddr.Public || d.at.Addr().IsLoopback() {
			continue
		}
		hidden = append(hidden, d.String()+" sees "+d.seenAs.String())
		if d.local() || d.seenAs.IsLoopback() {
			status = Fail
		}
	}
	switch {
	case !compared:
		return []Finding{sourceCheck.found(Skipped, "No port answered, so nothing shows whom the server sees.")}
	case len(hidden) == 0:
		return []Finding{sourceCheck.found(OK, "The server sees the address that asks.")}
	}
	finding := sourceCheck.found(status, "Something in front of the server hides who asks, "+
		"so every visitor would get the same address: %s.", join(hidden)).
		fix("Under Docker, run with --network host instead of published ports. Behind your own proxy, pass --trusted-proxy with that address.")
	if status == Warning {
		finding.Fix += " A router may do this only to requests from inside; run doctor on another network to tell."
	}
	return []Finding{finding}
}

// marks are headers such as a visitor's own proxy would add. The operator's proxy must pass them on, and the
// server must never believe them.
var marks = http.Header{"X-Forwarded-For": {"192.0.2.1"}, "Via": {"1.1 dyetrace-doctor"}}

// proxies checks that the operator's proxy leaves no trace, and removes none.
func (e *exam) proxies(ctx context.Context, doors []door) (findings []Finding) {
	for _, d := range doors {
		if !strings.HasPrefix(d.service, "http") {
			continue
		}
		finding := e.judgeProxy(ctx, d)
		if finding.Status != "" && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Summary == finding.Summary }) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// judgeProxy returns the zero Finding if there is nothing to say.
func (e *exam) judgeProxy(ctx context.Context, d door) Finding {
	service := strings.ToUpper(d.service)
	if refused, ok := errors.AsType[refusal](d.err); ok {
		return proxyCheck.found(Fail, "%s: %s", service, refused).
			fix("Have the proxy send PROXY protocol if it passes TLS through, and otherwise append X-Forwarded-For and set X-Forwarded-Proto.")
	}
	if d.err != nil {
		return Finding{}
	}
	if d.foreignHello {
		return proxyCheck.found(Fail, "%s: the proxy ends TLS and sends PROXY protocol, "+
			"so its fingerprints would be shown as every visitor's.", service).
			fix("Have it pass TLS through, or send X-Forwarded-For and X-Forwarded-Proto in place of PROXY protocol.")
	}
	var added []string
	var host string
	for _, header := range d.headers {
		switch strings.ToLower(header.Name) {
		case "host":
			host = header.Value
		case "user-agent", "connection":
		default:
			added = append(added, header.Name)
		}
	}
	if slices.ContainsFunc(added, func(name string) bool { return strings.EqualFold(name, "X-Forwarded-For") }) && d.direct {
		return proxyCheck.found(Fail, "%s: a proxy at %s is not trusted, so it is taken for every visitor.", service, d.seenAs).
			fix("If it is yours, pass --trusted-proxy %s.", d.seenAs)
	}
	if len(added) > 0 {
		return proxyCheck.found(Fail, "%s: a proxy in front adds %s, which would be held against every visitor.", service, join(added)).
			fix("Stop it from adding them, or pass --trusted-proxy with its address and --proxy-header %s.", strings.Join(added, ","))
	}
	if len(e.Proxies.From) == 0 {
		return Finding{}
	}
	arrivedFor := (&url.URL{Host: host}).Hostname()
	if host != "" && !strings.EqualFold(arrivedFor, e.layout.MainHost()) {
		return proxyCheck.found(Fail, "%s: the proxy replaces the Host header with %q, so the server cannot tell its names apart.",
			service, host).
			fix("Have it pass the visitor's on. For nginx: proxy_set_header Host $host;")
	}
	// The address tests and the proxy checker's judge page use a name for each IP version.
	below := d
	name := e.Domain.Host(zone.Web, ipaddr.Version(d.at.Addr()))
	below.knock = knockWeb(d.service+"://"+name, nil)
	if !e.layout.LacksZone() && below.try(ctx).err != nil {
		return proxyCheck.found(Fail, "%s: the proxy does not pass on %s, so visitors' tests cannot finish.", service, name).
			fix("Have it pass every name under %s to dyetrace. For nginx: server_name .%[1]s;", e.Domain)
	}
	d.knock = knockWeb(d.service+"://"+net.JoinHostPort(e.layout.MainHost(), strconv.Itoa(int(d.at.Port()))), marks)
	d = d.try(ctx)
	if d.err != nil {
		return proxyCheck.found(Warning, "%s: a request with forwarding headers of its own failed: %v.", service, d.err).
			fix("Let the proxy pass such requests on.")
	}
	if d.seenAs.String() == marks.Get("X-Forwarded-For") {
		return proxyCheck.found(Fail, "%s: a visitor can claim any address.", service).
			fix("Have the proxy append the visitor's address to X-Forwarded-For, always.")
	}
	for _, name := range slices.Sorted(maps.Keys(marks)) {
		if !slices.ContainsFunc(d.headers,
			func(h evidence.Header) bool { return strings.EqualFold(h.Name, name) && h.Value == marks.Get(name) }) {
			return proxyCheck.found(Fail, "%s: a visitor's own %s does not arrive, "+
				"so a proxy that gives its user away would look clean.", service, name).
				fix("Have your proxy append to that header and not replace it, and list in --proxy-header only what it adds.")
		}
	}
	return proxyCheck.found(OK, "%s: the proxy adds nothing, and keeps a visitor's own headers.", service)
}
