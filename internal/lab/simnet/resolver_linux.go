package simnet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"dyetrace/internal/lab/sandbox"
)

type resolverOptions struct {
	clientSubnet bool // tell the server each client's subnet, as some public resolvers do
	stripAAAA    bool
	blocked      []string
}

// rootZone delegates Domain, and so denies every other name at once.
func rootZone() string {
	return fmt.Sprintf(`. 3600 IN SOA root. root. 1 3600 3600 3600 3600
. 3600 IN NS root.
%[1]s. 3600 IN NS ns.%[1]s.
ns.%[1]s. 3600 IN A %[2]s
ns.%[1]s. 3600 IN AAAA %[3]s
`, Domain, ServerAddress.V4, ServerAddress.V6)
}

// startResolver runs unbound, which recurses from its own copy of the root. It
// minimises names strictly and varies their case, so that a sloppy authoritative
// server fails.
func startResolver(host *sandbox.Host, address Pair, options resolverOptions) error {
	config := fmt.Sprintf(`auth-zone:
	name: "."
	zonefile: "root.zone"
	for-downstream: no
server:
	directory: %q
	interface: %s
	interface: %s
	access-control: 0.0.0.0/0 allow
	access-control: ::/0 allow
	username: ""
	chroot: ""
	pidfile: ""
	use-syslog: no
	local-zone: "test." nodefault
	qname-minimisation-strict: yes
	use-caps-for-id: yes
`, host.Dir, address.V4, address.V6)
	if options.clientSubnet {
		config += fmt.Sprintf("\tmodule-config: \"subnetcache iterator\"\n\tclient-subnet-zone: %q\n", Domain)
	} else {
		config += "\tmodule-config: \"iterator\"\n"
	}
	if options.stripAAAA {
		config += "\tprivate-address: ::/0\n"
	}
	for _, zone := range options.blocked {
		config += fmt.Sprintf("\tlocal-zone: %q always_nxdomain\n", zone)
	}

	path := filepath.Join(host.Dir, "unbound.conf")
	err := errors.Join(os.WriteFile(path, []byte(config), 0o644), os.WriteFile(filepath.Join(host.Dir, "root.zone"), []byte(rootZone()), 0o644))
	if err == nil {
		_, err = host.Start("start of service", "unbound", "-d", "-c", path)
	}
	return err
}
