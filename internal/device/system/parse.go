package system

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// parser knows each line by its shape, so it needs no word of which command printed it.
type parser struct {
	Snapshot
	loopbacks []string

	current     int   // the interface that indented lines belong to, or -1
	askedIPv6   bool  // the last command had -6
	multipath   Route // the route that nexthop lines belong to
	netifColumn int   // within a table of netstat; otherwise 0
	netstatIPv6 bool
	scopedDNS   bool // within scutil's resolvers for sockets that are bound to an interface
}

// Parse reads what a person saved from a device, in any mix and order, prompts included:
// ip address, ip route, resolv.conf and dumpsys connectivity; ifconfig, netstat -rn and
// scutil --dns; what WindowsScript prints; or a snapshot as JSON. The text must have been decoded by package textfile.
func Parse(text string) (Snapshot, error) {
	p := parser{current: -1, loopbacks: []string{"lo", "lo0"}}
	p.Interfaces = []Interface{}
	p.Routes = []Route{}
	p.Resolvers = []netip.Addr{}
	for rest := text; rest != ""; {
		line, next, _ := strings.Cut(rest, "\n")
		if opensObject.MatchString(rest) {
			length, err := p.readJSON(rest)
			if err != nil {
				lineNumber := strings.Count(text, "\n") - strings.Count(rest, "\n") + 1
				return Snapshot{}, fmt.Errorf("the JSON at line %d is damaged: %w", lineNumber, err)
			}
			next = rest[length:]
		} else {
			p.readLine(strings.TrimSpace(line))
		}
		rest = next
	}
	p.Routes = slices.DeleteFunc(p.Routes, func(r Route) bool { return slices.Contains(p.loopbacks, r.Interface) })
	if len(p.Interfaces)+len(p.Routes)+len(p.Resolvers) == 0 {
		return Snapshot{}, errors.New("no interface, route or resolver is in it: expected the output of ip address and ip route, " +
			"of ifconfig, netstat -rn and scutil --dns, or of the PowerShell line")
	}
	return p.Snapshot, nil
}

var (
	opensObject = regexp.MustCompile(`^[ \t]*\{\s*"`)
	// Android's "ValidatedPrivateDnsAddresses" is no match.
	androidDNS = regexp.MustCompile(`\bDnsAddresses: \[([^\]]*)\]`)
)

func (p *parser) readJSON(text string) (length int, err error) {
	var saved Snapshot
	var windows windowsState
	decoder := json.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&saved); err != nil {
		return 0, err
	}
	if err := json.Unmarshal([]byte(text[:decoder.InputOffset()]), &windows); err != nil {
		return 0, err
	}
	p.addWindows(windows)
	for _, link := range saved.Interfaces {
		p.beginInterface(link.Name, link.Up, slices.Contains(p.loopbacks, link.Name))
		for _, address := range link.Addresses {
			p.addAddress(address)
		}
	}
	for _, route := range saved.Routes {
		p.addRoute(route)
	}
	for _, resolver := range saved.Resolvers {
		p.addResolver(resolver.WithZone(""))
	}
	if len(saved.Interfaces) > 0 {
		p.Time = saved.Time
		p.After = saved.After
		p.Processes = saved.Processes
		p.Text = saved.Text
	}
	p.current = -1
	return int(decoder.InputOffset()), nil
}

func (p *parser) readLine(line string) {
	words := strings.Fields(line)
	switch {
	case len(words) == 0:
	case p.readIfconfig(line, words), p.readIP(line, words), p.readNetstat(words), p.readScutil(line, words):
	case words[0] == "nameserver" && len(words) > 1:
		p.addResolver(parseAddr(words[1]))
	default:
		for _, match := range androidDNS.FindAllStringSubmatch(line, -1) {
			for entry := range strings.SplitSeq(match[1], ",") {
				p.addResolver(parseAddr(strings.TrimSpace(entry[strings.LastIndex(entry, "/")+1:]))) // Java writes "name/address"
			}
		}
	}
}

// beginInterface adds to one that was listed before, as by ip -4 and then ip -6.
func (p *parser) beginInterface(name string, up, loopback bool) {
	p.current = -1
	if loopback {
		p.loopbacks = append(p.loopbacks, name)
		return
	}
	p.current = slices.IndexFunc(p.Interfaces, func(link Interface) bool { return link.Name == name })
	if p.current < 0 {
		p.current = len(p.Interfaces)
		p.Interfaces = append(p.Interfaces, Interface{Name: name, Addresses: []netip.Prefix{}})
	}
	p.Interfaces[p.current].Up = up
}

func (p *parser) addAddress(address netip.Prefix) {
	if p.current >= 0 && address.IsValid() && !slices.Contains(p.Interfaces[p.current].Addresses, address) {
		p.Interfaces[p.current].Addresses = append(p.Interfaces[p.current].Addresses, address)
	}
}

// addRoute keeps unicast routes alone.
func (p *parser) addRoute(route Route) {
	route.Table = cmp.Or(route.Table, "main")
	if route.Gateway.IsUnspecified() {
		route.Gateway = netip.Addr{}
	}
	to := route.Destination.Addr()
	multicast := to.IsMulticast() && route.Destination.Bits() >= 4 // 224.0.0.0/3 is part of some VPNs' default
	broadcast := to == netip.AddrFrom4([4]byte{255, 255, 255, 255})
	if route.Destination.IsValid() && route.Interface != "" && !multicast && !broadcast && !slices.Contains(p.Routes, route) {
		p.Routes = append(p.Routes, route)
	}
}

func (p *parser) addResolver(addr netip.Addr) {
	if addr.IsValid() && !addr.IsUnspecified() && !slices.Contains(p.Resolvers, addr) {
		p.Resolvers = append(p.Resolvers, addr)
	}
}

// parseAddr drops the zone, and returns zero for what is no address.
func parseAddr(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	return addr.WithZone("").Unmap()
}

// parsePrefix takes an address alone as a prefix of full length.
func parsePrefix(text string) netip.Prefix {
	address, length, hasLength := strings.Cut(text, "/")
	addr := parseAddr(address)
	if !hasLength {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, _ := netip.ParsePrefix(addr.String() + "/" + length)
	return prefix
}

// after returns the word that follows a keyword, or nothing.
func after(words []string, keyword string) string {
	i := slices.Index(words, keyword)
	if i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func anywhere(ipv6 bool) netip.Prefix {
	if ipv6 {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}
