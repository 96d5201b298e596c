package serveconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"dyetrace/internal/cli/settings"
	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server"
	"dyetrace/internal/server/listen"
	"dyetrace/internal/server/site"
	"dyetrace/internal/server/tools/userinput"
)

var (
	trustedProxyType = settings.Type[[]netip.Prefix]{
		Parse: parseTrustedProxy,
		Hint:  "give the address that your proxy connects from, such as 127.0.0.1 or 10.0.0.0/24",
	}
	headerNameType = settings.Type[string]{
		Parse: parseHeaderName,
		Hint:  "give the name alone, such as X-Forwarded-Host",
	}
)

// readFront reads what stands between visitors and the listeners: a port forward or a proxy.
func (f *Flags) readFront(config *server.Config) error {
	for _, setting := range []settings.List{f.publicURLs, f.trustedProxies.List} {
		if !setting.IsEmpty() && !config.IsPublic() {
			return setting.Invalid(errors.New("it is for public mode, and there is no domain"), addSite)
		}
	}
	for _, text := range f.publicURLs.Items() {
		if err := setPublicPort(config, text); err != nil {
			example := site.Layout{HTTPSPort: 8443, HTTPPort: 8080}
			host := config.Layout().MainHost()
			return f.publicURLs.Invalid(err, fmt.Sprintf("write it like %s, and again like %s", example.Origin(host), example.PlainOrigin(host)))
		}
	}
	if err := f.readProxies(config); err != nil {
		return err
	}

	if len(config.Proxies.From) == 0 {
		if config.PublicHTTPSPort != 0 && config.HTTPS.Off() {
			return f.publicURLs.Invalid(errors.New("it says https, and --https is off"),
				"if a proxy ends TLS, name its address with --trusted-proxy")
		}
		return nil
	}
	config.PublicHTTPSPort = cmp.Or(config.PublicHTTPSPort, 443)
	config.PublicHTTPPort = cmp.Or(config.PublicHTTPPort, 80)
	if config.QUIC == nil {
		// A proxy cannot say where a datagram came from, so visitors reach QUIC directly.
		config.QUIC = new(listen.Everywhere(config.PublicHTTPSPort))
	}
	return nil
}

// setPublicPort takes the public port for HTTP or for HTTPS from a URL.
func setPublicPort(config *server.Config, text string) error {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil {
		return errors.New("it is not an http or https URL without a login")
	}
	publicPort := &config.PublicHTTPSPort
	usualPort := "443"
	if parsed.Scheme == "http" {
		publicPort = &config.PublicHTTPPort
		usualPort = "80"
	}
	host, _ := userinput.ParseHost(parsed.Hostname())
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), usualPort), 10, 16)
	switch {
	case len(config.Hosts) > 0 && !slices.Contains(config.Hosts, host.String()):
		return fmt.Errorf("the host in %q is none of those in --host", text)
	case config.Domain != "" && host.String() != string(config.Domain):
		return fmt.Errorf("the host in %q is not the domain, %s", text, config.Domain)
	case strings.Trim(parsed.Path, "/") != "" || parsed.RawQuery != "":
		return fmt.Errorf("%q has a path, and the site needs the whole host", text)
	case err != nil || port == 0:
		return fmt.Errorf("the port in %q is not a number from 1 to 65535", text)
	case *publicPort != 0 && *publicPort != uint16(port):
		return fmt.Errorf("there are two for %s", parsed.Scheme)
	}
	*publicPort = uint16(port)
	return nil
}

func (f *Flags) readProxies(config *server.Config) error {
	proxies, err := f.trustedProxies.Get()
	if err != nil {
		return err
	}
	config.Proxies.From = slices.Concat(proxies...)
	if len(proxies) == 0 && !f.proxyHeaders.IsEmpty() {
		return f.proxyHeaders.Invalid(errors.New("there is no proxy whose header it could be"), "add --trusted-proxy ADDRESS")
	}
	headers, err := f.proxyHeaders.Get()
	if err != nil {
		return err
	}
	for _, header := range distinct(headers) {
		// The server always removes the proxy's copy of these two. Removing them again would hide a visitor's own.
		if header != "x-forwarded-for" && header != "x-forwarded-proto" {
			config.Proxies.Headers = append(config.Proxies.Headers, header)
		}
	}
	return nil
}

// parseTrustedProxy returns two prefixes for localhost, and one for anything else.
func parseTrustedProxy(text string) ([]netip.Prefix, error) {
	if strings.EqualFold(text, "localhost") {
		return []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("::1/128")}, nil
	}
	prefix, err := ipaddr.ParsePrefix(text)
	if err != nil {
		return nil, err
	}
	if prefix.Bits() == 0 {
		return nil, fmt.Errorf("%s would let every visitor claim any address", prefix)
	}
	return []netip.Prefix{prefix}, nil
}

func parseHeaderName(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) {
		return "", fmt.Errorf("%q is not a header's name", text)
	}
	return strings.ToLower(text), nil
}
