// Package prober sends the lab's probes from the device, and logs each attempt. It
// runs as two processes: a pulse that does nothing that could delay it, and one for
// the probes that wait for an answer.
package prober

import (
	"net/netip"
	"strings"

	"dyetrace/internal/lab/dye"
	"dyetrace/internal/zone"
)

// ResolverOptions keeps the C library from waiting for longer than a probe matters.
const ResolverOptions = "RES_OPTIONS=timeout:1 attempts:1"

// Job is what one process sends.
type Job struct {
	Token   string
	Control bool
	First   int // the first probe's number
	Domain  zone.Domain
	// Targets has the streams. Those of DNS have no address, as they follow the system's.
	Targets   map[dye.Stream]netip.AddrPort
	Uplink    string // for bound sockets
	Authority string // the file that HTTPS trusts
	Pulse     bool   // which of the two processes this is
}

func (j Job) name(id dye.ID) string {
	return id.Label(j.Token) + "." + zone.ProbeLabel + "." + string(j.Domain)
}

// NameServers reads a resolv.conf.
func NameServers(resolvConf string) []netip.Addr {
	servers := []netip.Addr{}
	for line := range strings.Lines(resolvConf) {
		if words := strings.Fields(line); len(words) >= 2 && words[0] == "nameserver" {
			if addr, err := netip.ParseAddr(words[1]); err == nil {
				servers = append(servers, addr)
			}
		}
	}
	return servers
}
