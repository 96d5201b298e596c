package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/listen"
)

const portCheck check = "port"

// door is one service at one of the site's addresses.
type door struct {
	service, protocol string
	listener          listen.Address
	knock             knock
	at                netip.AddrPort

	// Filled by try.
	from netip.Addr // our own end; invalid without a route
	reply
	err error
}

func (d door) String() string {
	return fmt.Sprintf("%s at %s (%s)", strings.ToUpper(d.service), d.at, d.protocol)
}

// flag returns the name of the setting that holds the service's address.
func (d door) flag() string {
	if d.service == "tracker" {
		return "stun"
	}
	return d.service
}

// local reports whether the address is this machine's, so that no router lies between.
func (d door) local() bool { return d.from == d.at.Addr() || d.at.Addr().IsLoopback() }

func (d door) try(ctx context.Context) door {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(d.at)) // this sends nothing
	if err != nil {
		d.err = err
		return d
	}
	d.from = ipaddr.Normal(socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr())
	_ = socket.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d.reply, d.err = d.knock(ctx, d.at)
	return d
}

// atListener returns the door without whatever stands in front of it.
func (d door) atListener() door {
	host := d.listener.Hosts[0]
	if host.IsUnspecified() {
		host = listen.Loopback(0).Hosts[0]
		// Beside a resolver, the name server is not on loopback.
		own := listen.Toward([]netip.Addr{d.at.Addr()}, d.listener.Port)
		if d.service == "dns" && !own.Off() {
			host = own.Hosts[0]
		}
	}
	d.at = netip.AddrPortFrom(host, d.listener.Port)
	return d
}

// handshakeRefused is how a server without a certificate answers.
func (d door) handshakeRefused() bool {
	failure, ok := errors.AsType[*net.OpError](d.err)
	return ok && d.service == "https" && failure.Op == "remote error" && strings.Contains(failure.Error(), "internal error")
}

func (d door) answered() bool {
	_, refused := errors.AsType[refusal](d.err)
	return d.err == nil || refused || d.handshakeRefused()
}

func (e *exam) doors() (doors []door, off []Finding) {
	host, dnsPort := e.layout.MainHost(), uint16(53) // resolvers know no other
	if e.DNS.Off() {
		dnsPort = 0
	}
	trackerPort := e.layout.STUNPort
	if !e.Tracker {
		trackerPort = 0
	}
	for _, d := range []struct {
		door
		port uint16
	}{
		{door{service: "dns", protocol: "UDP", listener: e.DNS, knock: e.knockDNS("udp")}, dnsPort},
		{door{service: "dns", protocol: "TCP", listener: e.DNS, knock: e.knockDNS("tcp")}, dnsPort},
		{door{service: "http", protocol: "TCP", listener: e.HTTP, knock: knockWeb(e.layout.PlainOrigin(host), nil)}, e.layout.HTTPPort},
		{door{service: "https", protocol: "TCP", listener: e.HTTPS, knock: knockWeb(e.layout.Origin(host), nil)}, e.layout.HTTPSPort},
		{door{service: "quic", protocol: "UDP", listener: *cmp.Or(e.QUIC, &e.HTTPS), knock: e.knockQUIC}, e.layout.QUICPort},
		{door{service: "stun", protocol: "UDP", listener: e.STUN, knock: knockSTUN}, e.layout.STUNPort},
		{door{service: "tracker", protocol: "UDP", listener: e.STUN, knock: knockTracker}, trackerPort},
	} {
		if d.service == "dns" && e.layout.LacksZone() {
			continue
		}
		if d.port == 0 {
			off = append(off, portCheck.found(Skipped, "%s (%s) is off, or has no fixed port.", strings.ToUpper(d.service), d.protocol))
			continue
		}
		for _, addr := range e.siteAddresses {
			d.at = netip.AddrPortFrom(addr, d.port)
			doors = append(doors, d.door)
		}
	}
	return doors, off
}

// services checks every port, and then what the answers show.
func (e *exam) services(ctx context.Context) []Finding {
	doors, findings := e.doors()
	doors = atOnce(doors, func(d door) door { return d.try(ctx) })
	running := slices.ContainsFunc(doors, door.answered)
	findings = append(atOnce(doors, func(d door) Finding { return e.judgeDoor(ctx, d, running) }), findings...)
	addressFlag := "--public-ip"
	if e.layout.LacksZone() {
		addressFlag = "--host"
	}
	for _, version := range []int{4, 6} {
		if !slices.ContainsFunc(e.siteAddresses, func(addr netip.Addr) bool { return ipaddr.Version(addr) == version }) {
			findings = append(findings, portCheck.found(Warning, "The site has no IPv%d address, so no visitor's IPv%[1]d is tested.", version).
				fix("Give this machine one, or name it with %s.", addressFlag))
		}
	}
	findings = slices.Concat(findings, e.sources(doors), e.proxies(ctx, doors))
	if e.layout.LacksZone() {
		return append(findings, e.hostCertificates(ctx, doors)...)
	}
	return append(findings, e.certificates(doors)...)
}

func (e *exam) judgeDoor(ctx context.Context, d door, running bool) Finding {
	failed := portCheck.found(Fail, "%s does not answer.", d)
	other, isOther := errors.AsType[stranger](d.err)
	proxied := len(e.Proxies.From) > 0 && strings.HasPrefix(d.service, "http")
	switch {
	case d.answered():
		return portCheck.found(OK, "%s answers.", d)
	case !d.from.IsValid():
		return portCheck.found(Warning, "%s was not tried: this machine has no route to it.", d).
			fix("Check this machine's addresses and --public-ip.")
	case isOther:
		failed.Summary = fmt.Sprintf("%s is answered by something else: %s.", d, other)
		if !proxied {
			return failed.fix("Stop that program, or give dyetrace another address. A web server can share its ports through --trusted-proxy.")
		}
	}
	switch {
	case proxied && e.layout.LacksZone():
		return failed.fix("Check that your proxy listens there, and passes %s to dyetrace from an address in --trusted-proxy.", join(e.Hosts))
	case proxied:
		return failed.fix(
			"Check that your proxy listens there, in both families, "+
				"and passes %s and its subdomains to dyetrace from an address in --trusted-proxy.",
			e.Domain)
	case d.local() && d.listener.Port == d.at.Port() && !slices.ContainsFunc(d.listener.Hosts, func(host netip.Addr) bool {
		return host == d.at.Addr() || host.IsUnspecified() && host.Is4() == d.at.Addr().Is4()
	}):
		if d.service == "dns" && running { // a resolver needs only one address
			failed.Status = Warning
		}
		return failed.fix("dyetrace listens on %s only. Pass --%s :%d for all addresses.", d.listener, d.flag(), d.at.Port())
	case (!d.local() || d.listener.Port != d.at.Port()) && d.atListener().try(ctx).answered():
		return portCheck.found(Warning, "%s does not answer from here, though dyetrace does at %s.", d, d.listener).
			fix("Forward that port to it. Many forwards cannot be reached from inside, so run doctor on another network too, with --public-ip.")
	case !running:
		return failed.fix("Start 'dyetrace serve' with these settings; no port of it answers.")
	case d.service == "tracker":
		return failed.fix("It shares STUN's port, UDP %d. Open that, let it pass more than STUN, and check that serve lacks --tracker off.",
			d.at.Port())
	}
	return failed.fix("Open %s port %d for IPv%d in the firewall, and check that serve has the same --%s.", d.protocol, d.at.Port(),
		ipaddr.Version(d.at.Addr()), d.service)
}
