package simnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"dyetrace/internal/netsim/sandbox"
)

// Resolver describes a recursive resolver.
type Resolver struct {
	Listen []netip.Addr
	// AsksFrom is left to the routes if it is empty.
	AsksFrom     []netip.Addr
	ClientSubnet bool // tell the server each client's subnet, as some public resolvers do
	StripAAAA    bool
	Blocked      []string
	DNS64        netip.Prefix
	// CertificateFile and KeyFile, if set, make it answer over HTTPS (RFC 8484) and no other way.
	CertificateFile, KeyFile string
	// RootZone replaces the usual one. With ServesRoot the host is its name server, and no resolver.
	RootZone   string
	ServesRoot bool
	// Settings are further lines of unbound's server clause, which override the usual ones.
	Settings []string
}

// rootZone delegates Domain, has the name by which devices find NAT64, and denies every other name at once.
func rootZone() string {
	return fmt.Sprintf(`. 3600 IN SOA root. root. 1 3600 3600 3600 3600
. 3600 IN NS root.
%[1]s. 3600 IN NS ns.%[1]s.
ns.%[1]s. 3600 IN A %[2]s
ns.%[1]s. 3600 IN AAAA %[3]s
ipv4only.arpa. 3600 IN A 192.0.0.170
`, Domain, ServerAddress.V4, ServerAddress.V6)
}

// StartResolver runs unbound, which recurses from its own copy of the root. It
// minimises names strictly and varies their case, so that a sloppy authoritative
// server fails.
func StartResolver(host *sandbox.Host, options Resolver) error {
	servesRoot := "no"
	if options.ServesRoot {
		servesRoot = "yes"
	}
	config := fmt.Sprintf(`auth-zone:
	name: "."
	zonefile: "root.zone"
	for-downstream: %s
server:
	directory: %q
	ip-freebind: yes
	access-control: 0.0.0.0/0 allow
	access-control: ::/0 allow
	username: ""
	chroot: ""
	pidfile: ""
	use-syslog: no
	local-zone: "test." nodefault
	qname-minimisation-strict: yes
	use-caps-for-id: yes
`, servesRoot, host.Dir)
	set := func(name string, value any) { config += fmt.Sprintf("\t%s: %v\n", name, value) }
	port := 53
	if options.CertificateFile != "" {
		port = 443
		set("tls-service-pem", options.CertificateFile)
		set("tls-service-key", options.KeyFile)
	}
	for _, addr := range options.Listen {
		set("interface", fmt.Sprintf("%s@%d", addr, port))
	}
	for _, addr := range options.AsksFrom {
		set("outgoing-interface", addr)
	}
	switch {
	case options.ClientSubnet:
		set("module-config", `"subnetcache iterator"`)
		set("client-subnet-zone", Domain)
	case options.DNS64.IsValid():
		set("module-config", `"dns64 iterator"`)
		set("dns64-prefix", options.DNS64)
	default:
		set("module-config", `"iterator"`)
	}
	if options.StripAAAA {
		set("private-address", "::/0")
	}
	for _, zone := range options.Blocked {
		set("local-zone", fmt.Sprintf("%q always_nxdomain", zone))
	}
	for _, setting := range options.Settings {
		config += "\t" + setting + "\n"
	}

	_, zoneErr := host.WriteFile("root.zone", cmp.Or(options.RootZone, rootZone()))
	path, err := host.WriteFile("unbound.conf", config)
	err = errors.Join(err, zoneErr)
	if err == nil {
		_, err = host.Start("start of service", "unbound", "-d", "-c", path)
	}
	return err
}
