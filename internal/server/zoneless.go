package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"dyetrace/internal/ipaddr"
	"dyetrace/internal/server/certs"
	"dyetrace/internal/server/certs/acmecert"
	"dyetrace/internal/server/hosts"
	"dyetrace/internal/server/site"
)

// followEvery is how often the site's names are looked up again. Dynamic DNS services let resolvers keep an answer for a minute.
const followEvery = 20 * time.Second

// zoneless is what a server knows of a site on ordinary names or on addresses. Both its addresses and its certificates
// change while it runs.
type zoneless struct {
	finder *hosts.Finder
	found  atomic.Pointer[[]hosts.Family]
	// ordered is nil unless the certificates come by ACME. Otherwise there is one for all hosts.
	ordered *acmecert.Group
	single  *certs.Current
}

// HostFinder returns what finds the addresses of a site without a zone.
func (c Config) HostFinder() *hosts.Finder {
	resolver := cmp.Or(c.Resolver, net.DefaultResolver)
	return &hosts.Finder{Hosts: c.Hosts, Fixed: c.PublicIPs, Resolver: resolver, Classifier: c.Classifier, Own: c.OwnAddresses}
}

// findHosts succeeds even if a name does not resolve, since its record may be about to come.
func (s *Server) findHosts() {
	if len(s.config.Hosts) == 0 {
		return
	}
	z := &zoneless{finder: s.config.HostFinder(), single: &s.Certificate}
	z.found.Store(new(z.finder.Find(context.Background())))
	s.zoneless = z
	s.Layout.Current = z.families
	for _, name := range hosts.Names(s.config.Hosts) {
		resolved := z.finder.Resolved(name)
		switch {
		case len(resolved) == 0:
			s.Warnings = append(s.Warnings, fmt.Errorf("%s has no address; give it an A or AAAA record that leads to this server", name))
		case len(s.Addresses()) == 0:
			const remedy = "pass --public-ip with the address that visitors get; on an intranet, pass --treat-as-public"
			s.Warnings = append(s.Warnings, fmt.Errorf("here %s resolves to %s, which is no public address; %s", name, resolved[0], remedy))
		}
	}
}

// warnOfHostLimits names the settings that will keep a site without a zone from its certificates, or its visitors from a pass.
func (s *Server) warnOfHostLimits() {
	if s.zoneless == nil {
		return
	}
	if s.zoneless.ordered != nil {
		if s.Layout.HTTPPort != 80 {
			const format = "HTTP is on port %d, and the certificate authority comes only to port 80; forward port 80 to it and " +
				"pass --public-url %s, or bring your own certificate with --tls-cert"
			s.Warnings = append(s.Warnings, fmt.Errorf(format, s.Layout.HTTPPort, site.Layout{HTTPPort: 80}.PlainOrigin(s.Layout.MainHost())))
		}
		return
	}
	for _, family := range s.zoneless.families() {
		if family.Web == "" {
			const format = "browsers cannot test IPv%[1]d by itself, so a visitor with both IP versions gets \"Not fully tested\"; " +
				"add a --host name that has only an IPv%[1]d address and that the certificate covers, or use --tls acme"
			s.Warnings = append(s.Warnings, fmt.Errorf(format, family.Version))
		}
	}
}

// Addresses returns the site's public addresses as they are now. A site without a zone may not offer them all yet.
func (s *Server) Addresses() []netip.Addr {
	if s.zoneless == nil {
		return s.config.PublicIPs
	}
	var addresses []netip.Addr
	for _, family := range *s.zoneless.found.Load() {
		addresses = append(addresses, family.Address)
	}
	return addresses
}

// subjects returns the certificates to order: one for each name, and one for the addresses of each IP version.
// A client that connects to an address sends no name, so the IP version is all that there is to choose by.
func (z *zoneless) subjects() (subjects []acmecert.Subject) {
	for _, name := range hosts.Names(z.finder.Hosts) {
		subjects = append(subjects, acmecert.Subject{Label: name, Names: []string{name}})
	}
	for _, family := range *z.found.Load() {
		subject := acmecert.Subject{Label: "ipv" + strconv.Itoa(family.Version)}
		for _, address := range hosts.Addresses(z.finder.Hosts) {
			if ipaddr.Version(address) == family.Version {
				subject.Names = append(subject.Names, address.String())
			}
		}
		if len(subject.Names) == 0 && family.Name == "" {
			subject.Names = []string{family.Address.String()}
			subject.Optional = true
		}
		if len(subject.Names) > 0 {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// follow keeps the addresses and their certificates current until ctx ends.
func (s *Server) follow(ctx context.Context) {
	z := s.zoneless
	if z.ordered != nil {
		z.ordered.Start(ctx)
		defer z.ordered.Wait()
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(followEvery):
		}
		found := z.finder.Find(ctx)
		if !slices.Equal(found, *z.found.Swap(&found)) {
			s.config.Log.Info("the site's addresses changed")
		}
		if z.ordered == nil {
			continue
		}
		if err := z.ordered.Want(z.subjects()); err != nil {
			s.config.Log.Error("could not get a certificate", "cause", err, "hint", "check that the data folder can be written")
		}
		z.ordered.Start(ctx)
	}
}

// certificateFor returns the certificate that covers a name or an address, or nil.
func (z *zoneless) certificateFor(host string) *tls.Certificate {
	if z.ordered != nil {
		return z.ordered.For(host)
	}
	certificate := z.single.Load()
	if certificate == nil || certificate.Leaf.VerifyHostname(host) != nil {
		return nil
	}
	return certificate
}

func (z *zoneless) isCertified(host string) bool {
	certificate := z.certificateFor(host)
	return certificate != nil && time.Now().Before(certificate.Leaf.NotAfter)
}

// leavesTLSToProxy reports whether the server has no certificate of its own, and is not going to order one.
func (z *zoneless) leavesTLSToProxy() bool { return z.ordered == nil && z.single.Load() == nil }

// families returns what can be offered to a visitor now. A host that a browser would refuse is left out, so that no
// visitor's silence is put down to their VPN. An address that was only guessed counts once an authority has reached it.
func (z *zoneless) families() (families []site.Family) {
	for _, found := range *z.found.Load() {
		family := site.Family{Version: found.Version, Address: found.Address, Name: found.Name}
		address := found.Address.String()
		switch {
		case found.Name != "" && (z.isCertified(found.Name) || z.leavesTLSToProxy()):
			family.Web, family.HTTP3 = found.Name, found.Name
		case z.isCertified(address):
			family.Web = address
			if certs.CanBePinned(z.certificateFor(address)) {
				family.HTTP3 = address
			}
		case found.Guessed:
			continue
		}
		family.WebTransport = address
		families = append(families, family)
	}
	return families
}

// addressCertificate returns the certificate for the site's address in the client's IP version, or nil.
func (z *zoneless) addressCertificate(hello *tls.ClientHelloInfo) *tls.Certificate {
	client, _ := ipaddr.Parse(hello.Conn.RemoteAddr().String())
	for _, family := range *z.found.Load() {
		if family.Version == ipaddr.Version(client) {
			return z.certificateFor(family.Address.String())
		}
	}
	return nil
}

// webCertificate suits tls.Config. A name that is not the site's gets the first host's certificate, which a lab's probes rely on.
func (z *zoneless) webCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	var chosen *tls.Certificate
	if hello.ServerName == "" {
		chosen = z.addressCertificate(hello)
	} else {
		chosen = z.certificateFor(strings.ToLower(hello.ServerName))
	}
	chosen = cmp.Or(chosen, z.certificateFor(z.finder.Hosts[0]), z.single.Load())
	if chosen == nil {
		return nil, errors.New("there is no certificate yet")
	}
	return chosen, nil
}

// quicCertificate cannot tell a WebTransport session from an HTTP/3 client, if both go to an address. The address's
// own certificate suits both if it is short-lived, since a page can then name it by its hash.
func (z *zoneless) quicCertificate(hello *tls.ClientHelloInfo, pinned *certs.Pinned) (*tls.Certificate, error) {
	if hello.ServerName != "" {
		return z.webCertificate(hello)
	}
	certificate := z.addressCertificate(hello)
	if certs.CanBePinned(certificate) {
		return certificate, nil
	}
	return pinned.Certificate()
}

// ownHashes returns the hashes of all that this server may present to a WebTransport session.
func (s *Server) ownHashes() ([]string, error) {
	hashes, err := s.pinned.Hashes()
	if s.zoneless == nil {
		return hashes, err
	}
	for _, address := range s.Addresses() {
		certificate := s.zoneless.certificateFor(address.String())
		if certs.CanBePinned(certificate) {
			hashes = append(hashes, certs.Hash(certificate.Leaf.Raw))
		}
	}
	return hashes, err
}
