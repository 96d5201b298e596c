// Package prober sends the lab's probes from the device, and logs each attempt. It
// runs as separate processes: a pulse that does nothing that could delay it, one for
// the probes that wait for an answer, and one for the openings in the firewall.
package prober

import (
	"context"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/lab/probe/dye"
)

// ResolverOptions keeps the C library from waiting for longer than a probe matters.
const ResolverOptions = "RES_OPTIONS=timeout:1 attempts:1"

// Job is what one process sends.
type Job struct {
	Token   string
	Control bool
	First   int // the first probe's number
	Domain  zone.Domain
	// Host is what the certificate of a server without a zone is for.
	Host string
	// Targets has the streams. Those of DNS have no address, as they follow the system's.
	Targets   map[dye.Stream]netip.AddrPort
	Uplink    string // for bound sockets
	Authority string // the file that HTTPS trusts
	Pulse     bool   // whether this process is the pulse
	// Openings is the file of packets to send as OpeningStream, if this process is for those.
	Openings      string
	OpeningStream dye.Stream
	// Portable sends as on macOS and Windows.
	Portable bool
	// Timeout is for an exchange. Zero suits a network with no delay.
	Timeout time.Duration
}

func (j Job) name(id dye.ID) string {
	return id.Label(j.Token) + "." + zone.ProbeLabel + "." + string(j.Domain)
}

// LookUp asks the system's resolver as programs do. On Linux that takes the C library, and so a command.
func LookUp(ctx context.Context, command func(context.Context, string, ...string) *exec.Cmd, name string) ([]netip.Addr, error) {
	var words []string
	var err error
	if runtime.GOOS == "linux" {
		var output []byte
		getent := command(ctx, "getent", "ahosts", "--", name+".")
		getent.Env = append(getent.Environ(), ResolverOptions)
		output, err = getent.Output()
		words = strings.Fields(string(output))
	} else {
		words, err = net.DefaultResolver.LookupHost(ctx, name+".")
	}
	addresses := []netip.Addr{}
	for _, word := range words {
		if addr, err := netip.ParseAddr(word); err == nil && !slices.Contains(addresses, addr) {
			addresses = append(addresses, addr)
		}
	}
	return addresses, err
}
