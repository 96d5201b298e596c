package resolvers

import (
	"cmp"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// This file reads the settings of dnsmasq that name its resolvers. See dnsmasq(8).

// mostFiles bounds the reading of settings that include each other.
const mostFiles = 200

// files is the file system as a stub's process sees it.
type files struct {
	root fs.FS
	// folder is where relative paths begin.
	folder string
	read   int
}

func (f *files) inRoot(name string) string {
	if !path.IsAbs(name) {
		name = path.Join(f.folder, name)
	}
	return strings.TrimPrefix(path.Clean(name), "/")
}

func (f *files) text(name string) (text string, isRead bool) {
	f.read++
	if f.read > mostFiles {
		return "", false
	}
	content, err := fs.ReadFile(f.root, f.inRoot(name))
	return string(content), err == nil
}

func (f *files) matching(pattern string) (names []string) {
	found, _ := fs.Glob(f.root, f.inRoot(pattern))
	for _, name := range found {
		names = append(names, "/"+name)
	}
	return names
}

type dnsmasqSettings struct {
	*files
	resolvers     []Resolver
	resolvFiles   []string
	ignoresResolv bool
	// isIncomplete is set if a file could not be read, or if resolvers also come over D-Bus.
	isIncomplete bool
}

// readDnsmasq returns the resolvers of a dnsmasq with some arguments, and whether those are all.
func readDnsmasq(arguments []string, system *files) (resolvers []Resolver, isComplete bool) {
	s := dnsmasqSettings{files: system}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringP("conf-file", "C", "", "")
	flags.StringP("conf-dir", "7", "", "")
	flags.StringP("server", "S", "", "")
	flags.StringP("resolv-file", "r", "", "")
	flags.String("servers-file", "", "")
	flags.BoolP("no-resolv", "R", false, "")
	flags.BoolP("enable-dbus", "1", false, "")
	// A bare --conf-file means no file at all.
	arguments = slices.Clone(arguments)
	for i, argument := range arguments {
		isBare := argument == "--conf-file" && (i+1 == len(arguments) || strings.HasPrefix(arguments[i+1], "-"))
		if isBare {
			arguments[i] += "="
		}
	}
	namesFile := false
	err := flags.ParseAll(arguments, func(flag *pflag.Flag, value string) error {
		namesFile = namesFile || flag.Name == "conf-file"
		s.apply(flag.Name, value, "its command line")
		return nil
	})
	if !namesFile {
		for _, name := range s.matching("/etc/dnsmasq.conf") {
			s.readFile(name)
		}
	}
	if !s.ignoresResolv {
		s.readResolvFiles()
	}
	return s.resolvers, err == nil && !s.isIncomplete
}

func (s *dnsmasqSettings) readResolvFiles() {
	if len(s.resolvFiles) == 0 {
		s.resolvFiles = []string{ResolvConf}
	}
	for _, name := range s.resolvFiles {
		text, _ := s.text(name) // dnsmasq too does without a file that is missing.
		for _, addr := range NameServers(text) {
			s.resolvers = append(s.resolvers, at(addr, Port, Dnsmasq, name))
		}
	}
}

func (s *dnsmasqSettings) readFile(name string) {
	text, isRead := s.text(name)
	s.isIncomplete = s.isIncomplete || !isRead
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #")
		option, value, _ := strings.Cut(line, "=")
		s.apply(strings.TrimSpace(option), strings.Trim(value, " \r\n\""), name)
	}
}

func (s *dnsmasqSettings) apply(option, value, place string) {
	switch option {
	case "conf-file", "servers-file":
		if value != "" && value != "/dev/null" {
			s.readFile(value)
		}
	case "conf-dir":
		s.readFolder(strings.Split(value, ","))
	case "resolv-file":
		s.resolvFiles = append(s.resolvFiles, value)
	case "no-resolv":
		s.ignoresResolv = true
	case "enable-dbus":
		s.isIncomplete = true
	case "server":
		s.addServer(value, place)
	}
}

// readFolder takes the folder, and then endings: "*.conf" to read only those, or ".bak" to leave those out.
func (s *dnsmasqSettings) readFolder(parts []string) {
	isWanted := func(ending string) bool { return strings.HasPrefix(ending, "*") }
	for _, name := range s.matching(path.Join(parts[0], "[^.]*[^~]")) {
		fitting := slices.IndexFunc(parts[1:], func(ending string) bool { return strings.HasSuffix(name, strings.TrimPrefix(ending, "*")) })
		if fitting >= 0 && isWanted(parts[1+fitting]) || fitting < 0 && !slices.ContainsFunc(parts[1:], isWanted) {
			s.readFile(name)
		}
	}
}

// addServer reads [/DOMAIN/…/]ADDRESS[#PORT][@LINK][@SOURCE[#PORT]].
func (s *dnsmasqSettings) addServer(value, place string) {
	parts := strings.Split(value, "/")
	words := strings.Split(parts[len(parts)-1], "@")
	address, portText, _ := strings.Cut(words[0], "#")
	if address == "" { // The domain is answered locally, or by the usual resolvers.
		return
	}
	addr, err := netip.ParseAddr(address)
	port, portErr := strconv.ParseUint(cmp.Or(portText, "53"), 10, 16)
	if err != nil || portErr != nil {
		s.isIncomplete = true
		return
	}
	resolver := at(addr, uint16(port), Dnsmasq, place)
	if len(parts) > 2 && !slices.Contains(parts, "#") && !slices.Contains(parts, ".") {
		resolver.Domains = parts[1 : len(parts)-1]
	}
	for _, word := range words[1:] {
		word, _, _ = strings.Cut(word, "#")
		source, err := netip.ParseAddr(word)
		if err == nil {
			resolver.Source = source
		} else {
			resolver.Device = word
		}
	}
	s.resolvers = append(s.resolvers, resolver)
}
