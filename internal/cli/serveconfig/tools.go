package serveconfig

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/ipdata/rdns"
	"dyetrace/internal/server"
	"dyetrace/internal/server/site"
	"dyetrace/internal/server/tools/blocklist"
	"dyetrace/internal/server/tools/dnslookup"
	"dyetrace/internal/server/tools/userinput"
)

var (
	resolverType = settings.Type[netip.AddrPort]{
		Parse: parseResolver,
		Hint:  "write it like 192.0.2.53, 127.0.0.1:5353 or [2001:db8::53]:53",
	}
	stunServerType = settings.Type[string]{
		Parse: publicstun.ParseSTUN,
		Hint:  "write it like stun.example.com:3478, or off",
	}
	whoamiType = settings.Type[publicstun.Whoami]{
		Parse: publicstun.ParseWhoami,
		Hint:  "write it like whoami.example.com/TXT, or off",
	}
	blocklistType = settings.Type[string]{
		Parse: parseBlocklistZone,
		Hint:  "write it like zen.spamhaus.org, or off",
	}
	lookupResolverType = settings.Type[netip.AddrPort]{
		Parse: parseResolver,
		Hint:  "write it like 9.9.9.9 or [2620:fe::fe]:53, or off",
	}
	proxyCheckerType = settings.Type[bool]{
		Parse: parseOnOff,
		Hint:  "pass --proxy-checker off to turn it off",
	}
	trackerType = settings.Type[bool]{
		Parse: parseOnOff,
		Hint:  "pass --tracker off to turn it off",
	}
	contactType = settings.Type[site.Contact]{
		Parse: site.ParseContact,
		Hint:  "write it like abuse@example.com or https://example.com/contact",
	}
)

// readResolver reads whom the server asks for reverse DNS names and for its tools.
func (f *Flags) readResolver(config *server.Config) error {
	address, err := f.resolver.Get()
	switch {
	case err != nil:
		return err
	case address.IsValid():
		config.Resolver = rdns.Via(address)
		config.ResolverAddress = address
	case !f.Offline.On():
		config.Resolver = net.DefaultResolver
	}
	return nil
}

// parseResolver reads ADDRESS or ADDRESS:PORT. It takes no name but localhost, since another resolver would have to find it.
func parseResolver(text string) (netip.AddrPort, error) {
	text = strings.Replace(strings.ToLower(text), "localhost", "127.0.0.1", 1)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		if withPort.Port() == 0 {
			return withPort, errors.New("a resolver cannot be at port 0")
		}
		return withPort, nil
	}
	address, err := ipaddr.Parse(text)
	return netip.AddrPortFrom(address, 53), err
}

// parseBlocklistZone does not repeat a name in its errors. A zone may hold a key, and errors end up in logs.
func parseBlocklistZone(text string) (string, error) {
	host, err := userinput.ParseHost(text)
	if err != nil {
		return "", errors.New("a zone is not a DNS name (it is not shown here, since it may hold a key)")
	}
	if host.Name == "" {
		return "", fmt.Errorf("%s is an address, and a list is a DNS zone", host.Addr)
	}
	return host.Name, nil
}

// readTools reads the settings of the tests and tools that a visitor can start.
func (f *Flags) readTools(config *server.Config) (err error) {
	config.Outside, err = f.ReadPublicServices()
	if err != nil {
		return err
	}
	zones, err := replaceDefaults(f.blocklists, blocklist.DefaultZones())
	if err != nil {
		return err
	}
	config.Blocklists = distinct(zones)
	resolvers, err := replaceDefaults(f.lookupResolvers, dnslookup.DefaultResolvers())
	if err != nil {
		return err
	}
	config.PublicResolvers = distinct(resolvers)
	config.Tracker, err = f.tracker.Get()
	if err != nil {
		return err
	}
	config.ProxyChecker, err = f.proxyChecker.Get()
	if err != nil {
		return err
	}
	config.Contact, err = f.contact.Get()
	return err
}

// ReadPublicServices returns the STUN servers and whoami names that a test without a public dyetrace server may ask.
func (f *Flags) ReadPublicServices() (services publicstun.Services, err error) {
	services.STUN, err = replaceDefaults(f.PublicSTUN, publicstun.DefaultSTUN())
	if err != nil {
		return services, err
	}
	services.Whoami, err = replaceDefaults(f.Whoami, publicstun.DefaultWhoami())
	return services, err
}

// replaceDefaults returns the setting's items, or the defaults if it has none. The item "off" leaves nothing at all.
func replaceDefaults[T any](setting settings.Values[T], defaults []T) ([]T, error) {
	if setting.IsEmpty() {
		return defaults, nil
	}
	if slices.ContainsFunc(setting.Items(), func(item string) bool { return strings.EqualFold(item, "off") }) {
		return nil, nil
	}
	return setting.Get()
}
