package resolvers

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file reads the settings of unbound that name its resolvers. See unbound.conf(5).

// unboundSetting is a name with its value. A clause such as "server:" has no value, and may share its line with a setting.
var unboundSetting = regexp.MustCompile(`([a-z0-9-]+):(?:[ \t]*("[^"]*"|'[^']*')|[ \t]+([^\s"']*[^\s"':]|[0-9a-fA-F:]*::)(?:\s|$))?`)

type forwardZone struct {
	name, place string
	addresses   []string
	usesTLS     bool
	// fallsBack is set if unbound asks the internet's name servers itself when the zone's resolvers fail.
	fallsBack bool
}

type unboundSettings struct {
	*files
	zones        []*forwardZone
	zone         *forwardZone // This is the clause being read, if it is a forward zone.
	sources      []netip.Addr
	usesTLS      bool
	isIncomplete bool
}

// readUnbound returns the resolvers of an unbound with some arguments, and whether those are all.
func readUnbound(arguments []string, system *files) (resolvers []Resolver, isComplete bool) {
	mainFile := "/etc/unbound/unbound.conf"
	named := slices.IndexFunc(arguments, func(argument string) bool {
		return strings.HasPrefix(argument, "-") && strings.HasSuffix(argument, "c")
	})
	if named >= 0 && named+1 < len(arguments) {
		mainFile = arguments[named+1]
	}
	s := unboundSettings{files: system}
	s.readFile(mainFile)
	if s.isIncomplete {
		return nil, false
	}
	asksByItself := true
	for _, zone := range s.zones {
		asksByItself = asksByItself && (zone.name != "." || zone.fallsBack)
		for _, text := range zone.addresses {
			resolvers = append(resolvers, s.resolverOf(zone, text)...)
		}
	}
	if asksByItself {
		resolvers = append(resolvers, Resolver{Program: Unbound, Place: mainFile})
	}
	return s.fromEachSource(resolvers), !s.isIncomplete
}

func (s *unboundSettings) readFile(name string) {
	text, isRead := s.text(name)
	s.isIncomplete = s.isIncomplete || !isRead
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #")
		for _, setting := range unboundSetting.FindAllStringSubmatch(line, -1) {
			s.apply(setting[1], strings.Trim(setting[2]+setting[3], `"'`), name)
		}
	}
}

func (s *unboundSettings) apply(name, value, place string) {
	switch {
	case name == "include" || name == "include-toplevel":
		for _, included := range s.matching(value) {
			s.readFile(included)
		}
	case name == "forward-zone":
		s.zone = &forwardZone{place: place}
		s.zones = append(s.zones, s.zone)
	case value == "":
		s.zone = nil
	case name == "outgoing-interface":
		source, err := netip.ParseAddr(value)
		if err == nil {
			s.sources = append(s.sources, source)
		}
	case name == "tls-upstream" || name == "ssl-upstream":
		s.usesTLS = value == "yes"
	case s.zone != nil:
		s.applyToZone(name, value)
	}
}

func (s *unboundSettings) applyToZone(name, value string) {
	switch name {
	case "name":
		s.zone.name = value
	case "forward-addr", "forward-host":
		s.zone.addresses = append(s.zone.addresses, value)
	case "forward-tls-upstream", "forward-ssl-upstream":
		s.zone.usesTLS = value == "yes"
	case "forward-first":
		s.zone.fallsBack = value == "yes"
	}
}

// resolverOf reads ADDRESS[@PORT][#NAME].
func (s *unboundSettings) resolverOf(zone *forwardZone, text string) []Resolver {
	text, certificateName, _ := strings.Cut(text, "#")
	address, portText, _ := strings.Cut(text, "@")
	usualPort := Port
	if certificateName != "" {
		usualPort = TLSPort
	}
	addr, err := netip.ParseAddr(address)
	port, portErr := strconv.ParseUint(cmp.Or(portText, strconv.Itoa(usualPort)), 10, 16)
	if err != nil || portErr != nil {
		s.isIncomplete = true
		return nil
	}
	resolver := at(addr, uint16(port), Unbound, zone.place)
	resolver.Encrypted = zone.usesTLS || s.usesTLS
	if zone.name != "." {
		resolver.Domains = []string{strings.TrimSuffix(zone.name, ".")}
	}
	return []Resolver{resolver}
}

func (s *unboundSettings) fromEachSource(resolvers []Resolver) (all []Resolver) {
	if len(s.sources) == 0 {
		return resolvers
	}
	for _, resolver := range resolvers {
		for _, source := range s.sources {
			resolver.Source = source
			if source.IsUnspecified() {
				resolver.Source = netip.Addr{}
			}
			if !resolver.Address.IsValid() || resolver.Address.Addr().Is4() == source.Is4() {
				all = append(all, resolver)
			}
		}
	}
	return all
}
