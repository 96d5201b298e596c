//go:build unix

package prober

import (
	"net/netip"
	"os"

	"dyetrace/internal/device/resolvers"
)

// systemNameServers reads the file that macOS, too, keeps in step with its first resolver.
func systemNameServers(netip.Addr) []netip.Addr {
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")
	return resolvers.NameServers(string(resolvConf))
}
