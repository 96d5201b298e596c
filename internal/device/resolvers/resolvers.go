// Package resolvers finds every name server that this machine may ask, and where each is configured. It reads through the
// stub resolvers that run on the machine itself, as far as it knows their settings. It sends no query.
package resolvers

import (
	"encoding/binary"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// These programs hold the setting that names a resolver.
const (
	System   = "the system"
	Resolved = "systemd-resolved"
	Dnsmasq  = "dnsmasq"
	Unbound  = "unbound"
)

// Resolver is a name server elsewhere that this machine sends queries to.
type Resolver struct {
	// Address is not valid if the program asks the internet's name servers itself, wherever they are.
	Address netip.AddrPort
	// Encrypted is set if the queries go over TLS.
	Encrypted bool
	// Program asks it, and Place is where that is configured: a file, a link or a command line.
	Program, Place string
	// User sends the queries. It is nil if every program asks for itself.
	User *uint32
	// Device, Source and Mark are set where the program gives its sockets one.
	Device string
	Source netip.Addr
	Mark   uint32
	// Domains are the only ones that it is asked about. If there are none, it is asked about any name.
	Domains []string
	// Standby is set if it is asked about other names only once the tunnel has gone.
	Standby bool
	// ClaimsAll is set if its link takes every name in systemd-resolved, whatever other links say.
	ClaimsAll bool
}

// Stub is a resolver on this machine, which passes queries on.
type Stub struct {
	Address netip.AddrPort
	// Program is empty if the process could not be found.
	Program   string
	ProcessID int
	// Understood is set if its settings were read, so that all its resolvers are known.
	Understood bool
	// Outside is set if it runs in another network namespace, and so beyond this machine's VPN.
	Outside bool
}

// Setup is all that decides where this machine's queries go.
type Setup struct {
	Resolvers []Resolver
	Stubs     []Stub
	// Manager is the program that writes resolv.conf, if the file says so.
	Manager string
}

// Port is that of plain DNS, and TLSPort that of DNS over TLS.
const (
	Port    = 53
	TLSPort = 853
)

// ResolvConf is the file in which the C library finds its name servers.
const ResolvConf = "/etc/resolv.conf"

// NameServers returns those of a file such as resolv.conf, in order.
func NameServers(resolvConf string) []netip.Addr {
	servers := []netip.Addr{}
	for line := range strings.Lines(resolvConf) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "nameserver" {
			continue
		}
		addr, err := netip.ParseAddr(words[1])
		if err == nil {
			servers = append(servers, addr)
		}
	}
	return servers
}

// mostNameServers is how many lines of resolv.conf a program uses.
const mostNameServers = 3

// glibcLine is stricter than other readers about what may stand before the keyword, and laxer about the address.
var glibcLine = regexp.MustCompile(`(?m)^nameserver[ \t]+([^ \t\n]+)`)

// askedByPrograms returns the name servers that some program on the machine may ask. Programs do not all read the file alike.
func askedByPrograms(resolvConf string) []netip.Addr {
	var byGlibc []netip.Addr
	for _, line := range glibcLine.FindAllStringSubmatch(resolvConf, -1) {
		addr := parseLikeGlibc(line[1])
		if addr.IsValid() {
			byGlibc = append(byGlibc, addr)
		}
	}
	var asked []netip.Addr
	for _, servers := range [][]netip.Addr{byGlibc, NameServers(resolvConf)} {
		if len(servers) == 0 {
			servers = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})} // Programs then ask this machine itself.
		}
		for _, addr := range servers[:min(len(servers), mostNameServers)] {
			if !slices.Contains(asked, addr) {
				asked = append(asked, addr)
			}
		}
	}
	return asked
}

// parseLikeGlibc also takes the old forms of inet_aton(3), such as 192.168.001.001, in which a leading zero means octal.
func parseLikeGlibc(text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	parts := strings.Split(text, ".")
	if err == nil || len(parts) > 4 {
		return addr
	}
	var number uint64
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 { // The last part fills the rest.
			bits = 32 - 8*i
		}
		value, err := strconv.ParseUint(part, 0, bits)
		if err != nil {
			return netip.Addr{}
		}
		number = number<<bits | value
	}
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(number))))
}

// routerDomains are under a public ending, but name the devices at home.
var routerDomains = []string{"fritz.box", "speedport.ip"}

// TakesPublicNames reports whether one of the resolver's domains holds sites on the internet. A network hands systemd-resolved
// its own domain unasked, so there only a whole ending such as "com" counts.
func (r Resolver) TakesPublicNames() bool {
	return slices.ContainsFunc(r.Domains, func(domain string) bool {
		domain = strings.ToLower(strings.Trim(domain, "*."))
		ending, isOfficial := publicsuffix.PublicSuffix(domain)
		isPublic := (isOfficial || strings.Contains(ending, ".")) && !strings.HasSuffix(domain, "arpa") && !slices.Contains(routerDomains, domain)
		return isPublic && (r.Program != Resolved || isOfficial && ending == domain)
	})
}

// at returns a resolver whose address may name a link as its zone.
func at(addr netip.Addr, port uint16, program, place string) Resolver {
	return Resolver{Address: netip.AddrPortFrom(addr.WithZone("").Unmap(), port), Device: addr.Zone(), Program: program, Place: place}
}
