package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/ipaddr"
)

const (
	addressCheck    check = "address"
	delegationCheck check = "delegation"
	lookUpCheck     check = "look-up"

	// maxParents bounds the parent zone's addresses that are asked. The large zones have dozens.
	maxParents = 4
)

func (e *exam) apex() string { return string(e.Domain) + "." }

// withRecords adds what the parent zone should hold, unless that would break a delegation that may be right.
func (e *exam) withRecords(f Finding) Finding {
	if addresses, _ := e.Unreachable(); len(addresses) > 0 {
		return f.fix("Give the server a public address first, and leave the parent zone as it is until then.")
	}
	f.Records = delegationRecords(e.Domain, e.siteAddresses)
	return f
}

func delegationRecords(domain zone.Domain, addresses []netip.Addr) []string {
	apex := string(domain) + "."
	name := zone.NameServerLabel + "." + apex
	records := []string{fmt.Sprintf("%-*s NS    %s", len(name), apex, name)}
	for _, addr := range addresses {
		recordType := "AAAA"
		if ipaddr.Version(addr) == 4 {
			recordType = "A"
		}
		records = append(records, fmt.Sprintf("%s %-5s %s", name, recordType, addr))
	}
	return records
}

func (e *exam) addresses(context.Context) []Finding {
	addresses, remedy := e.Unreachable()
	if len(addresses) == 0 {
		return nil
	}
	return []Finding{
		addressCheck.found(Warning, "With these settings %s %s, which the internet cannot reach.", e.Whereabouts(), join(addresses)).
			fix("%s%s.", strings.ToUpper(remedy[:1]), remedy[1:]),
	}
}

// ask sends one query without recursion.
func ask(ctx context.Context, network string, server netip.AddrPort, name string, kind uint16) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(1232, false)
	query.RecursionDesired = false
	response, _, err := (&dns.Client{Net: network, Timeout: patience}).ExchangeContext(ctx, query, server.String())
	return response, err
}

// parent returns the zone above the domain, and some addresses of its name servers.
func (e *exam) parent(ctx context.Context) (name string, servers []netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	for name = e.apex(); name != "."; {
		_, name, _ = strings.Cut(name, ".")
		if name == "" {
			name = "."
		}
		hosts, err := e.resolver.LookupNS(ctx, name)
		if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
			continue
		}
		for _, host := range hosts {
			addresses, _ := e.resolver.LookupNetIP(ctx, "ip", host.Host) // another may do
			servers = append(servers, addresses...)
			if len(servers) >= maxParents {
				return name, servers[:maxParents]
			}
		}
		break
	}
	return name, servers
}

// delegation asks the parent zone itself, so it needs no running server and sees past caches.
func (e *exam) delegation(ctx context.Context) []Finding {
	if e.DNS.Off() {
		return []Finding{delegationCheck.found(Skipped, "The name server is off, so visitors get no DNS test.")}
	}
	parent, servers := e.parent(ctx)
	findings := atOnce(servers, func(addr netip.Addr) Finding { return e.askParent(ctx, parent, netip.AddrPortFrom(addr.Unmap(), 53)) })
	for _, status := range []Status{Fail, OK} {
		if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Status == status }); i >= 0 {
			return findings[i : i+1]
		}
	}
	return []Finding{delegationCheck.found(Skipped, "No name server of the parent zone, %q, could be asked from here.", parent)}
}

func (e *exam) askParent(ctx context.Context, parent string, server netip.AddrPort) Finding {
	referral, err := ask(ctx, "udp", server, e.apex(), dns.TypeNS)
	if err != nil || referral.Truncated || referral.Rcode != dns.RcodeSuccess && referral.Rcode != dns.RcodeNameError {
		return Finding{Status: Skipped}
	}
	wrong := func(format string, values ...any) Finding {
		return e.withRecords(
			delegationCheck.found(Fail, format, values...).fix("Put these records in the zone %q, in place of any others for these names:", parent))
	}
	var hosts []string
	for _, record := range slices.Concat(referral.Answer, referral.Ns) {
		if ns, ok := record.(*dns.NS); ok && strings.EqualFold(ns.Hdr.Name, e.apex()) {
			hosts = append(hosts, ns.Ns)
		}
	}
	if len(hosts) == 0 {
		return wrong("The zone %q does not delegate %s.", parent, e.Domain)
	}
	for _, host := range hosts {
		addresses := glue(referral, host)
		if len(addresses) == 0 && !dns.IsSubDomain(e.apex(), host) {
			addresses, _ = e.resolver.LookupNetIP(ctx, "ip", host) // none is reported below
		}
		if len(addresses) == 0 {
			return wrong("%s is delegated to %s, which has no address (glue).", e.Domain, host)
		}
		if strangers := e.strangers(addresses); len(strangers) > 0 {
			return wrong("%s is delegated to %s at %s, and this server is at %s.", e.Domain, host, join(strangers), join(e.PublicIPs))
		}
	}
	signed, err := ask(ctx, "udp", server, e.apex(), dns.TypeDS)
	if err == nil && slices.ContainsFunc(signed.Answer, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeDS }) {
		return delegationCheck.found(Fail, "The zone %q has a DS record for %s. "+
			"dyetrace does not sign, so validating resolvers refuse its answers.", parent, e.Domain).
			fix("Remove the DS record.")
	}
	return delegationCheck.found(OK, "The zone %q delegates %s to this server.", parent, e.Domain)
}

func glue(referral *dns.Msg, host string) (addresses []netip.Addr) {
	for _, record := range referral.Extra {
		if kind := record.Header().Rrtype; strings.EqualFold(record.Header().Name, host) && (kind == dns.TypeA || kind == dns.TypeAAAA) {
			if addr, err := ipaddr.Parse(dns.Field(record, 1)); err == nil {
				addresses = append(addresses, addr)
			}
		}
	}
	return addresses
}

// strangers returns the addresses that are not this server's.
func (e *exam) strangers(addresses []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addresses), func(addr netip.Addr) bool { return slices.Contains(e.siteAddresses, addr.Unmap()) })
}

// lookUp follows the delegation as a visitor's resolver would.
func (e *exam) lookUp(ctx context.Context) []Finding {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	var err error
	if !e.DNS.Off() { // no resolver may keep this answer
		_, err = e.resolver.LookupTXT(ctx, zone.WhoamiLabel+"."+e.apex())
	}
	for _, addr := range e.PublicIPs {
		if err != nil {
			break
		}
		// Not the domain itself, which /etc/hosts may hold as the machine's name.
		host := e.Domain.Host(zone.Web, ipaddr.Version(addr))
		var found []netip.Addr
		found, err = e.resolver.LookupNetIP(ctx, fmt.Sprint("ip", ipaddr.Version(addr)), host+".")
		if len(e.strangers(found)) > 0 {
			return []Finding{lookUpCheck.found(Fail, "%s resolves to %s, and this server is at %s.", host, join(found), join(e.PublicIPs)).
				fix("Give serve and doctor the same --public-ip, and check the delegation. Resolvers keep an old answer for five minutes.")}
		}
	}
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		// Its own text names the system's resolver, even where another was asked, and our socket.
		causes := strings.Split(failure.Err, ": ")
		err = fmt.Errorf("%s for %s", causes[len(causes)-1], strings.TrimSuffix(failure.Name, "."))
	}
	if err != nil {
		return []Finding{e.withRecords(lookUpCheck.found(Fail, "A resolver cannot look up the site's names: %v.", err).
			fix("A resolver may remember an earlier failure for some minutes. " +
				"Otherwise, dyetrace must be running, with UDP and TCP port 53 open to the internet, and the parent zone must hold:"),
		)}
	}
	return []Finding{lookUpCheck.found(OK, "A resolver finds the site at %s.", join(e.PublicIPs))}
}
