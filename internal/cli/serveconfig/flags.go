// Package serveconfig declares the server's settings, and turns them into a server.Config.
// The commands serve and doctor have all of these settings as flags. The commands data and check borrow a few.
package serveconfig

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/publicstun"
	"dyetrace/internal/server/cluster"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/server/site"
)

// Flags holds the server's settings. The exported ones are those that a command borrows, or reads by itself.
type Flags struct {
	set *pflag.FlagSet

	// These say where the server is.
	hosts     settings.Values[string]
	domain    settings.Value[zone.Domain]
	publicIPs settings.Values[netip.Addr]
	https     settings.Value[listen.Address]
	quic      settings.Value[listen.Address]
	http      settings.Value[listen.Address]
	dns       settings.Value[listen.Address]
	stun      settings.Value[listen.Address]

	// These describe a port forward or a proxy in front of it.
	publicURLs     settings.List
	trustedProxies settings.Values[[]netip.Prefix]
	proxyHeaders   settings.Values[string]

	// These say where its certificate comes from.
	tlsSource settings.Value[certificateSource]
	acmeCA    settings.Value[string]
	acmeRoot  settings.Path
	acmeEmail settings.Value[string]
	tlsCert   settings.Path
	tlsKey    settings.Path
	tlsNames  settings.Values[string]

	// These say how it is operated.
	ReadyFile     settings.Path
	DataDir       settings.Path
	store         settings.Value[*cluster.Address]
	storeRoot     settings.Path
	metrics       settings.Value[listen.Address]
	logAsJSON     settings.Value[bool]
	logLevel      settings.Value[slog.Level]
	memory        settings.Value[int64]
	rateLimits    settings.Value[bool]
	labKey        settings.Value[string]
	TreatAsPublic settings.Values[netip.Prefix]

	// These say whom it may ask, and what it offers to visitors.
	PublicSTUN      settings.Values[string]
	Whoami          settings.Values[publicstun.Whoami]
	Sources         settings.List
	resolver        settings.Value[netip.AddrPort]
	blocklists      settings.Values[string]
	lookupResolvers settings.Values[netip.AddrPort]
	proxyChecker    settings.Value[bool]
	tracker         settings.Value[bool]
	contact         settings.Value[site.Contact]
	Offline         settings.Switch

	ConfigFile settings.Path
}

// Declare adds every setting of the server to a command's flags.
func Declare(flags *pflag.FlagSet) *Flags {
	f := &Flags{set: flags}
	f.declareAddresses(flags)
	f.declareProxy(flags)
	f.declareCertificate(flags)
	f.declareOperation(flags)
	f.declareServices(flags)
	f.ConfigFile = settings.PathFlag(flags, "config", "TOML `FILE` with settings")
	return f
}

// Unattached returns the server's settings without making them flags of a command, which can then borrow some with AddTo.
func Unattached() *Flags {
	return Declare(pflag.NewFlagSet("serve", pflag.ContinueOnError))
}

func (f *Flags) declareAddresses(flags *pflag.FlagSet) {
	f.hosts = hostType.ListFlag(flags, "host", "`NAME` or address of this server; repeatable; turns on public mode, without the DNS test")
	f.domain = domainType.Flag(flags, "domain", "", "`NAME` delegated to this server; turns on public mode, with every test")
	f.publicIPs = publicIPType.ListFlag(flags, "public-ip", "`ADDRESS` that visitors connect to; repeatable (default: found by itself)")
	f.https = listenerType.Flag(flags, "https", "", "`HOST:PORT` or off (local: localhost:8443, public: :443)")
	f.quic = listenerType.Flag(flags, "quic", "", "`HOST:PORT` or off (default: as --https)")
	f.http = listenerType.Flag(flags, "http", "", "`HOST:PORT` or off (local: localhost:8080, public: :80)")
	f.dns = listenerType.Flag(flags, "dns", "", "`HOST:PORT`, one for each family with a comma between, or off (with --domain: :53)")
	f.stun = listenerType.Flag(flags, "stun", "", "`HOST:PORT` or off (local: localhost:3478, public: :3478)")
}

func (f *Flags) declareProxy(flags *pflag.FlagSet) {
	f.publicURLs = settings.ListFlag(flags, "public-url",
		"`URL` that visitors use, where its port is not the one listened on; once for https, once for http")
	f.trustedProxies = trustedProxyType.ListFlag(flags, "trusted-proxy",
		"`PREFIX` of your own proxy, whose PROXY protocol or X-Forwarded-For is believed; repeatable")
	f.proxyHeaders = headerNameType.ListFlag(flags, "proxy-header", "`NAME` of a further header that it adds, to be removed; repeatable")
}

func (f *Flags) declareCertificate(flags *pflag.FlagSet) {
	f.tlsSource = certificateSourceType.Flag(flags, "tls", "",
		"certificate `SOURCE`: acme, files or self-signed (local: self-signed, public: acme)")
	f.acmeCA = acmeDirectoryType.Flag(flags, "acme-ca", "", "`URL` of the certificate authority's ACME directory (default: Let's Encrypt)")
	f.acmeRoot = settings.PathFlag(flags, "acme-root", "PEM `FILE` with the root to trust when talking to it (default: the system's)")
	f.acmeEmail = emailType.Flag(flags, "acme-email", "", "`ADDRESS` at which the authority can reach you")
	f.tlsCert = settings.PathFlag(flags, "tls-cert", "PEM `FILE` with the certificate chain; implies --tls files")
	f.tlsKey = settings.PathFlag(flags, "tls-key", "PEM `FILE` with its key")
	f.tlsNames = certificateNameType.ListFlag(flags, "tls-name", "`NAME` or address to add to the self-signed certificate; repeatable")
}

func (f *Flags) declareOperation(flags *pflag.FlagSet) {
	f.ReadyFile = settings.PathFlag(flags, "ready-file", "`FILE` to write the URL and the certificate's path to, once the server listens")
	f.DataDir = settings.PathFlag(flags, "data-dir", "`FOLDER` for IP data and certificates")
	f.store = storeType.Flag(flags, "store", "memory",
		"memory, or the `URL` of a store that several nodes share: valkey://[:PASSWORD@]HOST[:PORT][/DB], valkeys:// for TLS, or redis://")
	f.storeRoot = settings.PathFlag(flags, "store-root", "PEM `FILE` with the root to trust for the store's TLS (default: the system's)")
	f.metrics = listenerType.Flag(flags, "metrics", "off", "`HOST:PORT` for Prometheus to read /metrics at, or off")
	f.logAsJSON = logFormatType.Flag(flags, "log-format", "text", "`FORMAT` of the log: text or json")
	f.logLevel = logLevelType.Flag(flags, "log-level", "info", "least `LEVEL` to log: debug, info, warn or error")
	f.memory = memoryType.Flag(flags, "memory", "auto", "`SIZE` to fit into, such as 2GB, or auto for all that the machine or container has")
	f.rateLimits = rateLimitsType.Flag(flags, "rate-limits", "on", "`on|off`: limits on visits, tools, announces, and DNS and STUN replies")
	f.labKey = labKeyType.Flag(flags, "lab-key", "", "`SECRET` with which a lab may log its probes here, past the limits")
	f.TreatAsPublic = prefixType.ListFlag(flags, "treat-as-public", "`PREFIX` to judge as public, for labs and intranets; repeatable")
}

func (f *Flags) declareServices(flags *pflag.FlagSet) {
	f.PublicSTUN = stunServerType.ListFlag(flags, "public-stun", "`HOST:PORT` that \"Test my real connection\" asks, or off; repeatable")
	f.Whoami = whoamiType.ListFlag(flags, "whoami", "`NAME/A` or NAME/TXT that tells it the resolver, or off; repeatable")
	f.Sources = settings.ListFlag(flags, "source", "`NAME=URL` or NAME=off for a data set; repeatable; all=off turns off every one")
	f.resolver = resolverType.Flag(flags, "resolver", "", "`ADDRESS:PORT` for the server's own look-ups (default: the system's)")
	f.blocklists = blocklistType.ListFlag(flags, "blocklist",
		"`ZONE` for the blacklist check, or off; repeatable, and replaces the seven defaults")
	f.lookupResolvers = lookupResolverType.ListFlag(flags, "lookup-resolver",
		"`ADDRESS:PORT` that the DNS look-up asks, or off; repeatable (default: 1.1.1.1 and 8.8.8.8)")
	f.proxyChecker = proxyCheckerType.Flag(flags, "proxy-checker", "on", "`on|off`: whether visitors can have the server try a proxy")
	f.tracker = trackerType.Flag(flags, "tracker", "on", "`on|off`: the torrent test's tracker, on the ports of --http, --https and --stun")
	f.contact = contactType.Flag(flags, "contact", "", "e-mail `ADDRESS` or URL of this server's operator, shown on every page")
	f.Offline = settings.SwitchFlag(flags, "offline", "never download data sets, and ask for no reverse DNS name unless --resolver is given")
}

// NoArguments refuses the arguments of a command that has the server's flags.
func (f *Flags) NoArguments(command *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case f.blocklists.Given():
		// The argument may be a second zone with a key in it, so it is not repeated.
		return fmt.Errorf("%s takes flags only; write --blocklist before each zone", command.Name())
	}
	host, err := parseSiteHost(args[0])
	if err == nil && strings.ContainsAny(host, ".:") {
		return fmt.Errorf("%s takes flags only; for a site on that name or address, write --host %s", command.Name(), host)
	}
	return fmt.Errorf("%s takes flags only, and got %q", command.Name(), args[0])
}

// Load fills the settings that no flag has set, first from variables and then from the --config file.
func (f *Flags) Load() error {
	if err := settings.LoadVariables(f.set); err != nil {
		return err
	}
	return settings.LoadFile(f.set, f.ConfigFile)
}
