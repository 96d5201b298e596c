package check

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/language"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/output"
	"dyetrace/internal/cli/serveconfig"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/check"
	"dyetrace/internal/client/dial"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/tools/userinput"
)

type checkFlags struct {
	saveBaseline settings.Path
	force        bool
	baseline     settings.Path

	expectedASNs      settings.Values[uint32]
	expectedCountries settings.Values[string]
	expectedResolvers settings.Values[expectedResolver]
	expectedPorts     settings.Values[check.ExpectedPort]

	only settings.Values[string]
	skip settings.Values[string]

	sendFrom settings.Value[string]
	proxy    settings.Value[*url.URL]
	ca       settings.Path

	timeout  settings.Value[time.Duration]
	watch    bool
	asLines  bool
	interval settings.Value[time.Duration]
	duration settings.Value[time.Duration]
	asJSON   bool
	torrent  bool

	// server has the settings that a check without a URL shares with serve.
	server *serveconfig.Flags
}

func (f *checkFlags) declare(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	f.saveBaseline = settings.PathFlag(flags, "save-baseline", "`FILE` to remember this connection in, as your own")
	flags.BoolVar(&f.force, "force", false, "save a baseline even though a VPN may be on, or it replaces one of another network")
	f.baseline = settings.PathFlag(flags, "baseline", "`FILE` with your own connection, which must not show")

	f.expectedASNs = asnType.ListFlag(flags, "expect-asn", "`NUMBER` of the network that every exit address must be in; repeatable")
	f.expectedCountries = countryType.ListFlag(flags, "expect-country", "two-letter `CODE` of the country that they must be in; repeatable")
	f.expectedResolvers = resolverType.ListFlag(flags, "expect-resolver",
		"`ADDRESS`, prefix or AS number that every resolver must ask from; repeatable")
	f.expectedPorts = portType.ListFlag(flags, "expect-port", "TCP `PORT` that the VPN must forward here, or a file that holds it; repeatable")

	f.only = testType.ListFlag(flags, "only", "`TEST` to run: "+strings.Join(check.Tests(), ", ")+"; repeatable")
	f.skip = testType.ListFlag(flags, "skip", "`TEST` to leave out; repeatable")
	f.only.CompleteWith(command, check.Tests())
	f.skip.CompleteWith(command, check.Tests())

	f.sendFrom = interfaceType.Flag(flags, "interface", "", "`NAME` of the interface to send from; DNS still goes by the system's resolver")
	f.proxy = proxyType.Flag(flags, "proxy", "", "http:// or socks5:// `URL` to test through")
	f.ca = settings.PathFlag(flags, "ca", "PEM `FILE` to trust, beside the system's authorities")

	f.timeout = settings.Time.Flag(flags, "timeout", "15s", "`TIME` within which a check ends")
	flags.BoolVar(&f.watch, "watch", false, "keep probing, and print each change of exit or resolver, and each outage")
	flags.BoolVar(&f.asLines, "json-lines", false, "with --watch, print each event as one line of JSON, as it happens")
	f.interval = settings.Time.Flag(flags, "interval", "2s", "`TIME` between the rounds of --watch")
	f.duration = settings.Time.Flag(flags, "duration", "", "`TIME` after which --watch ends (default: at Ctrl-C)")
	flags.BoolVar(&f.torrent, "torrent", false, "test a torrent client: print a magnet link, and wait up to ten minutes or --timeout")
	output.JSONFlag(flags, &f.asJSON)

	const withoutURL = "without a URL: "
	f.server = serveconfig.Unattached()
	f.server.DataDir.AddTo(flags, withoutURL+f.server.DataDir.Usage())
	f.server.PublicSTUN.AddTo(flags, withoutURL+"`HOST:PORT` that it asks, or off; repeatable")
	f.server.Whoami.AddTo(flags, "without a server's DNS test: "+f.server.Whoami.Usage())
	f.server.TreatAsPublic.AddTo(flags, withoutURL+f.server.TreatAsPublic.Usage())
	f.server.Sources.AddTo(flags, withoutURL+f.server.Sources.Usage())
	f.server.Offline.AddTo(flags, withoutURL+"do not fetch IP data, even if there is none")
}

var (
	asnType       = settings.Type[uint32]{Parse: parseASN, Hint: "write it like AS64500 or 64500"}
	countryType   = settings.Type[string]{Parse: parseCountry, Hint: "write it like NL"}
	testType      = settings.Type[string]{Parse: parseTest}
	interfaceType = settings.Type[string]{Parse: parseInterface, Hint: "name one that is up"}
	portType      = settings.Type[check.ExpectedPort]{Parse: parseExpectedPort, Hint: "write it like 6881, or name a file, like ./port"}

	resolverType = settings.Type[expectedResolver]{
		Parse: parseResolver,
		Hint:  "give what the dns test shows: an address, a prefix such as 198.51.100.0/24, or AS64500",
	}
	proxyType = settings.Type[*url.URL]{
		Parse: parseProxy,
		Hint:  "give a server's URL, and a proxy like http://host:3128 or socks5://user:password@host:1080",
	}
)

func parseASN(text string) (uint32, error) {
	digits := strings.TrimSpace(strings.TrimPrefix(strings.ToUpper(text), "AS"))
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%q is not an AS number", text)
	}
	return uint32(number), nil
}

func parseCountry(text string) (string, error) {
	region, err := language.ParseRegion(text)
	region = region.Canonicalize()
	if err != nil || !region.IsCountry() {
		return "", fmt.Errorf("%q is not a country's code", text)
	}
	return region.String(), nil
}

// expectedResolver is an AS number or, if that is 0, a prefix.
type expectedResolver struct {
	asn    uint32
	prefix netip.Prefix
}

func parseResolver(text string) (expectedResolver, error) {
	if asn, err := parseASN(text); err == nil {
		return expectedResolver{asn: asn}, nil
	}
	prefix, err := ipaddr.ParsePrefix(text)
	return expectedResolver{prefix: prefix}, err
}

// parseTest also takes the names by which people know the tests from the page.
func parseTest(text string) (string, error) {
	name := strings.ToLower(text)
	switch name {
	case "ip":
		return check.Address, nil
	case "webrtc":
		return check.STUN, nil
	case "vpn":
		return check.Classification, nil
	}
	if !slices.Contains(check.Tests(), name) {
		hint := settings.Suggest(name, check.Tests(), "the tests are "+strings.Join(check.Tests(), ", "))
		return "", exit.Usage(fmt.Errorf("there is no test %q", text), hint)
	}
	return name, nil
}

func parseInterface(name string) (string, error) {
	return name, dial.CheckInterface(name)
}

// parseExpectedPort reads a file only when the port is needed, since the VPN may not have written it yet.
func parseExpectedPort(text string) (check.ExpectedPort, error) {
	if strings.ContainsAny(text, `/\`) && !strings.HasSuffix(text, "/tcp") && !strings.HasSuffix(text, "/udp") {
		return func() (uint16, error) { return readPortFile(text) }, nil
	}
	ports, err := userinput.ParsePorts(text, 1)
	if err != nil {
		return nil, err
	}
	return func() (uint16, error) { return ports[0], nil }, nil
}

func readPortFile(path string) (uint16, error) {
	content, err := textfile.ReadUpTo(path, 1<<20)
	if err != nil {
		return 0, err
	}
	ports, err := userinput.ParsePorts(string(content), 1)
	if err != nil {
		return 0, fmt.Errorf("%s does not hold one port's number, and nothing else", path)
	}
	return ports[0], nil
}

func parseProxy(text string) (*url.URL, error) {
	proxy, err := userinput.ProxyForm{Host: text}.Parse()
	if err != nil {
		return nil, err
	}
	address := &url.URL{Scheme: proxy.Type, Host: net.JoinHostPort(proxy.Host.String(), fmt.Sprint(proxy.Port))}
	if proxy.Username != "" {
		address.User = url.UserPassword(proxy.Username, proxy.Password)
	}
	return address, nil
}
