package doctor

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/hosts"
)

// The checks in this file are for a site on ordinary names or on addresses, which has no zone.

// findHosts learns the site's addresses as the server does, and returns what is wrong with its names.
func (e *exam) findHosts(ctx context.Context) (findings []Finding) {
	finder := e.HostFinder()
	e.families = slices.DeleteFunc(finder.Find(ctx), func(family hosts.Family) bool {
		// The doctor may be running on another machine, whose addresses are not the site's.
		return family.Guessed && !e.isServedAt(ctx, family.Address)
	})
	e.siteAddresses = hosts.Addresses(e.Hosts)
	for _, family := range e.families {
		if !slices.Contains(e.siteAddresses, family.Address) {
			e.siteAddresses = append(e.siteAddresses, family.Address)
		}
	}
	for _, name := range hosts.Names(e.Hosts) {
		findings = append(findings, e.judgeName(name, finder.Resolved(name)))
	}
	return findings
}

func (e *exam) isServedAt(ctx context.Context, address netip.Addr) bool {
	web := door{service: "https", knock: knockWeb(e.layout.Origin(e.layout.MainHost()), nil)}
	web.at = netip.AddrPortFrom(address, e.layout.HTTPSPort)
	if e.layout.HTTPSPort == 0 {
		web.at = netip.AddrPortFrom(address, e.layout.HTTPPort)
	}
	return web.try(ctx).answered()
}

func (e *exam) judgeName(name string, resolved []netip.Addr) Finding {
	public := slices.DeleteFunc(slices.Clone(resolved), func(address netip.Addr) bool { return e.Classifier.Scope(address) != ipaddr.Public })
	strangers := e.strangers(public)
	switch {
	case len(resolved) == 0:
		return lookUpCheck.found(Fail, "A resolver finds no address for %s.", name).
			fix("Give it an A or AAAA record that leads to this server. A resolver may remember an earlier failure for some minutes.")
	case len(public) == 0:
		return lookUpCheck.found(Warning, "Here %s resolves to %s, which the internet cannot reach.", name, join(resolved)).
			fix("If /etc/hosts or your router answers so, pass --public-ip with the address that visitors get, or name another --resolver.")
	case len(strangers) == len(public):
		return lookUpCheck.found(Fail, "%s resolves to %s, and this server is at %s.", name, join(public), join(e.siteAddresses)).
			fix("Correct its records, or the address in --host or --public-ip.")
	case len(strangers) > 0:
		return lookUpCheck.found(Warning, "%s also resolves to %s, which was not examined.", name, join(strangers)).
			fix("Remove that record, unless it leads to another node of this site.")
	}
	return lookUpCheck.found(OK, "A resolver finds %s at %s.", name, join(public))
}

// missingDelegation says what a delegation would add.
func (e *exam) missingDelegation(context.Context) []Finding {
	const example = zone.Domain("leak.example.com")
	finding := delegationCheck.found(Skipped, "No domain is delegated to this site, so its page and /watch cannot test DNS, "+
		"and neither can the lab. 'dyetrace check' asks public whoami names instead.").
		fix("None is needed. To test DNS too, open port 53, pass --domain in place of --host, and add such records to a zone of yours:")
	finding.Records = delegationRecords(example, e.siteAddresses)
	return []Finding{finding}
}

// challengePort warns of a site that an authority would not find, since it asks for its answer on port 80 alone.
func (e *exam) challengePort(context.Context) []Finding {
	if e.ACME == nil || e.layout.HTTPPort == 80 {
		return nil
	}
	return []Finding{portCheck.found(Warning, "The site's HTTP is on port %d, and the certificate authority comes only to port 80.",
		e.layout.HTTPPort).
		fix("Forward port 80 to it and pass --public-url http://%s, or bring your own certificate with --tls-cert.", e.layout.MainHost())}
}

// hostCertificates examines the certificate of each host, and of each address by which browsers test an IP version.
func (e *exam) hostCertificates(ctx context.Context, doors []door) []Finding {
	open := slices.DeleteFunc(slices.Clone(doors), func(d door) bool { return d.service != "https" || !d.answered() })
	if len(open) == 0 {
		return []Finding{certificateCheck.found(Skipped, "HTTPS did not answer, so no certificate was seen.")}
	}
	findings := atOnce(e.Hosts, func(host string) Finding { return e.judgeHost(ctx, open, host) })
	for _, family := range e.families {
		address := family.Address.String()
		if family.Name != "" || slices.Contains(e.Hosts, address) {
			continue
		}
		finding := e.judgeHost(ctx, open, address)
		if finding.Status == Fail {
			finding = certificateCheck.found(Warning, "Browsers cannot test IPv%d by itself. %s", family.Version, finding.Summary).
				fix(e.howToCertifyFamily(), family.Version)
		}
		findings = append(findings, finding)
	}
	return findings
}

// howToCertifyFamily returns a format that takes the IP version.
func (e *exam) howToCertifyFamily() string {
	if e.ACME == nil {
		return "Add a --host name that has only an IPv%d address, and have the certificate cover it. " +
			"Or pass --tls acme in place of your own certificate, and the server orders one for the address."
	}
	return "The server orders one for that address if TCP port 80 is open there. Or add a --host name that has only an IPv%d address."
}

// judgeHost asks for a host's certificate: that of an address at the address, and that of a name at the first open door.
func (e *exam) judgeHost(ctx context.Context, open []door, host string) Finding {
	i := 0
	if address, err := netip.ParseAddr(host); err == nil {
		i = slices.IndexFunc(open, func(d door) bool { return d.at.Addr() == address })
	}
	if i < 0 {
		return certificateCheck.found(Skipped, "HTTPS did not answer at %s, so its certificate was not seen.", host)
	}
	d := open[i]
	d.knock = knockWeb(e.layout.Origin(host), nil)
	d = d.try(ctx)
	isOrdered := len(d.chain) > 0 && d.chain[0].VerifyHostname(host) == nil
	if len(d.chain) == 0 || e.ACME != nil && !isOrdered {
		return certificateCheck.found(Fail, "There is no certificate for %s yet.", host).
			fix("The server's log says why its order failed. An order needs TCP port 80 open to the internet; " +
				"it is tried again by itself, or at once if you restart the server.")
	}
	finding := e.judgeChain(d.chain, []string{host}, nil, time.Now())
	finding.Summary = host + ": " + finding.Summary
	return finding
}
