package serveconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/server/tools/userinput"
)

const (
	addDomain = "add --domain NAME"
	addSite   = "add --host NAME-OR-ADDRESS, or --domain NAME"
)

var (
	hostType = settings.Type[string]{
		Parse: parseSiteHost,
		Hint:  "give a name or an address that leads to this server, such as leak.example.com or 203.0.113.10",
	}
	domainType = settings.Type[zone.Domain]{
		Parse: zone.ParseDomain,
		Hint:  "give the name that is delegated to this server, such as leak.example.com; any other name, or an address, goes in --host",
	}
	listenerType = settings.Type[listen.Address]{
		Parse: listen.Parse,
		Hint:  "write it like localhost:8443, 203.0.113.10:443, [2001:db8::10]:443, or :443 for all addresses",
	}
	publicIPType = settings.Type[netip.Addr]{
		Parse: parsePublicIP,
		Hint:  "give the address that visitors connect to, once for each family",
	}
)

func (f *Flags) readSite(config *server.Config) error {
	domain, domainErr := f.domain.Get()
	hosts, hostErr := f.hosts.Get()
	if err := cmp.Or(domainErr, hostErr); err != nil {
		return err
	}
	if domain != "" && len(hosts) > 0 {
		return f.hosts.Invalid(errors.New("it cannot go with --domain"), "keep --domain if that name is delegated to this server, or else --host")
	}
	config.Domain, config.Hosts = domain, distinct(hosts)
	return nil
}

// portAfterHost finds the port of a URL, of a name or of an address. An IPv6 address can have one only behind its bracket.
var portAfterHost = regexp.MustCompile(`^(?:\w+://)?(?:[^:/]+|\[[^/]*\]):(\d+)(?:[/?#]|$)`)

// parseSiteHost reads a name or an address, also from a pasted URL.
func parseSiteHost(text string) (string, error) {
	host, err := userinput.ParseHost(text)
	if err != nil {
		return "", err
	}
	if host.Addr.IsUnspecified() || host.Addr.IsMulticast() {
		return "", exit.Usage(fmt.Errorf("nobody can connect to %s", host),
			"give the name or the address that visitors open; the server listens on all addresses by itself")
	}
	port := portAfterHost.FindStringSubmatch(strings.TrimSpace(text))
	if port != nil && !slices.Contains([]string{"80", "443"}, port[1]) {
		return "", exit.Usage(fmt.Errorf("it has the port %s", port[1]), fmt.Sprintf("pass --host %s --https :%s", host, port[1]))
	}
	return host.String(), nil
}

// localAddress is on loopback, and moves to another port if this one is taken.
func localAddress(port uint16) listen.Address {
	address := listen.Loopback(port)
	address.Movable = true
	return address
}

func (f *Flags) readListeners(config *server.Config) error {
	if !config.IsPublic() {
		config.HTTPS = localAddress(8443)
		config.HTTP = localAddress(8080)
		config.STUN = localAddress(3478)
	} else {
		config.HTTPS = listen.Everywhere(443)
		config.HTTP = listen.Everywhere(80)
		config.STUN = listen.Everywhere(3478)
	}
	if config.Domain != "" {
		config.DNS = listen.Everywhere(53)
	}
	if !f.quic.IsEmpty() {
		config.QUIC = new(listen.Address)
	}
	err := cmp.Or(
		override(&config.HTTPS, f.https),
		override(&config.HTTP, f.http),
		override(&config.DNS, f.dns),
		override(&config.STUN, f.stun),
		override(config.QUIC, f.quic),
		override(&config.Metrics, f.metrics),
	)
	if err != nil {
		return err
	}

	if config.HTTP.Off() && config.HTTPS.Off() {
		return exit.Usage(errors.New("HTTP and HTTPS are both off, which leaves no way to the page"), "give --http or --https an address")
	}
	if len(config.Hosts) > 0 && !config.DNS.Off() {
		return f.dns.Invalid(errors.New("a site on --host has no name server"), "leave out --dns, or pass --domain NAME in place of --host")
	}
	if config.Domain == "" && !config.DNS.Off() {
		return f.dns.Invalid(errors.New("a name server needs a domain to answer for"), addDomain)
	}
	return nil
}

// override replaces the mode's default address with the setting, unless that is empty.
func override(address *listen.Address, setting settings.Value[listen.Address]) (err error) {
	if !setting.IsEmpty() {
		*address, err = setting.Get()
	}
	return err
}

func parsePublicIP(text string) (netip.Addr, error) {
	address, err := ipaddr.Parse(text)
	if err == nil && (address.IsUnspecified() || address.IsMulticast()) {
		err = fmt.Errorf("nobody can connect to %s", address)
	}
	return address, err
}

func (f *Flags) readPublicIPs(config *server.Config) error {
	given, err := f.publicIPs.Get()
	switch {
	case err != nil:
		return err
	case !config.IsPublic() && len(given) > 0:
		return f.publicIPs.Invalid(errors.New("it is the address of a domain, and there is none"), addSite)
	case len(given) > 0, config.Domain == "":
		config.PublicIPs = distinct(given)
		return nil
	}
	config.PublicIPs = config.OwnAddresses()
	if len(config.PublicIPs) == 0 {
		return exit.Usage(errors.New("this machine has no public address for the domain to resolve to"), "behind NAT, pass --public-ip ADDRESS")
	}
	return nil
}
