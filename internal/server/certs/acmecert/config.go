// Package acmecert gets the site's certificates from an ACME authority, and renews them. A delegated domain is
// proved by DNS-01, through the caller's own name server. Any other name, or an address, is proved by HTTP-01.
//
// certmagic keeps the account and places the orders. Its certificate cache is not used, as
// that holds one name in each certificate and the site needs three.
package acmecert

import (
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"

	"dyetrace/internal/ipaddr"
)

// LetsEncrypt is the default directory.
const LetsEncrypt = certmagic.LetsEncryptProductionCA

// Config describes the authority, and where its dealings are kept.
type Config struct {
	Directory string
	Roots     *x509.CertPool // for the directory's HTTPS; nil for the system's
	Email     string
	Resolver  netip.AddrPort // to find the authority; the zero value for the system's

	// HTTPListener is where the caller serves Answering. If it is set, HTTP-01 takes the place of DNS-01.
	// certmagic tries to listen there itself, and leaves the answering to whoever has the port.
	HTTPListener netip.AddrPort

	// Servers that share these two share one certificate.
	Storage    certmagic.Storage // nil for the data folder
	Challenges Challenges        // nil for memory
}

// Host names the authority to people.
func (c Config) Host() string {
	parsed, err := url.Parse(c.Directory)
	if err != nil {
		return c.Directory
	}
	return parsed.Hostname()
}

// CAA returns the name under which a CAA record allows the authority, or "" if that is unknown.
func (c Config) CAA() string {
	if strings.HasSuffix(c.Host(), ".api.letsencrypt.org") {
		return "letsencrypt.org"
	}
	return ""
}

// CanIssue is false where a public authority is sure to refuse, so that it is never asked.
func (c Config) CanIssue(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return c.CAA() == "" || ipaddr.Classifier{}.Scope(address) == ipaddr.Public
	}
	labels := strings.Split(host, ".")
	reserved := strings.Fields("test example invalid localhost local internal lan home corp arpa onion")
	return c.CAA() == "" || len(labels) > 1 && !slices.Contains(reserved, labels[len(labels)-1])
}

// CopyName is where in the data folder the certificate in use lies, with its key, for a
// proxy that ends TLS.
func CopyName(label string) string { return "tls/" + label + ".acme.pem" }

// Subject is what one certificate is for.
type Subject struct {
	// Label names the certificate's files.
	Label string
	// Names holds either host names or addresses.
	Names []string
	// Optional is set if the site works without the certificate, though it then tests less.
	Optional bool
}

func (s Subject) addresses() (addresses []net.IP) {
	for _, name := range s.Names {
		if address := net.ParseIP(name); address != nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (s Subject) request() *x509.CertificateRequest {
	if len(s.addresses()) > 0 {
		return &x509.CertificateRequest{IPAddresses: s.addresses()}
	}
	return &x509.CertificateRequest{DNSNames: s.Names}
}
