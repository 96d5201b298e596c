package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"dyetrace/internal/api/zone"
	"dyetrace/internal/server/certs"
	"dyetrace/internal/server/certs/acmecert"
	"dyetrace/internal/server/cluster"
)

func (s *Server) prepareCertificate() (err error) {
	c := s.config
	certificate := c.Certificate
	switch {
	case c.ACME != nil:
		return s.prepareACME(*c.ACME)
	case s.Sockets["https"].Off() && s.Sockets["quic"].Off():
		// Nothing uses TLS, so no certificate is needed.
	case certificate == nil:
		certificate, s.SelfSignedPath, err = certs.SelfSigned(c.DataDir, s.certificateNames())
	default:
		s.Warnings = append(s.Warnings, s.faultsOf(certificate)...)
	}
	s.Certificate.Store(certificate)
	return err
}

func (s *Server) prepareACME(acme acmecert.Config) (err error) {
	c := s.config
	acme.Challenges = acmecert.LocalChallenges()
	if s.node != nil {
		acme.Challenges = cluster.Challenges{Node: s.node}
	}
	if s.zoneless == nil {
		subject := acmecert.Subject{Label: string(c.Domain), Names: c.Domain.CertificateNames()}
		s.acme, err = acmecert.Open(acme, subject, c.DataDir, &s.Certificate, c.Log)
		return err
	}
	listener := s.Sockets["http"].Address
	acme.HTTPListener = netip.AddrPortFrom(listener.Hosts[0], listener.Port)
	s.challenges = acme.Challenges
	s.zoneless.ordered = acmecert.NewGroup(acme, c.DataDir, c.Log)
	return s.zoneless.ordered.Want(s.zoneless.subjects())
}

func (s *Server) answeringChallenges(next http.Handler) http.Handler {
	if s.challenges == nil {
		return next
	}
	return acmecert.Answering(s.challenges, next)
}

// MainCertificate returns the certificate of the site's main page, or nil while that is being ordered.
func (s *Server) MainCertificate() *tls.Certificate {
	if s.zoneless != nil && s.zoneless.ordered != nil {
		return s.zoneless.ordered.For(s.Layout.MainHost())
	}
	return s.Certificate.Load()
}

// firstExpiry returns the Unix time at which the first of the site's certificates ends, or 0 while the page has none.
func (s *Server) firstExpiry() int {
	main := s.MainCertificate()
	if main == nil {
		return 0
	}
	first := main.Leaf.NotAfter.Unix()
	if s.zoneless != nil && s.zoneless.ordered != nil {
		for _, certificate := range s.zoneless.ordered.All() {
			first = min(first, certificate.Leaf.NotAfter.Unix())
		}
	}
	return int(first)
}

// NeededNames returns what a certificate from files must cover. It is empty in local mode.
func (c Config) NeededNames() []string {
	if c.Domain != "" {
		return c.Domain.CertificateNames()
	}
	return slices.Clone(c.Hosts)
}

func (s *Server) faultsOf(certificate *tls.Certificate) (faults []error) {
	if missing := certs.Uncovered(certificate, s.config.NeededNames()); len(missing) > 0 {
		faults = append(faults,
			fmt.Errorf("the certificate does not cover %s, so browsers cannot run the tests that use those names", strings.Join(missing, ", ")))
	}
	if end := certificate.Leaf.NotAfter; time.Now().After(end) {
		faults = append(faults, fmt.Errorf("the certificate expired on %s", end.Format(time.DateOnly)))
	}
	return faults
}

// keepCertificateCurrent keeps the certificate current until ctx ends.
func (s *Server) keepCertificateCurrent(ctx context.Context, group *errgroup.Group) {
	if s.zoneless != nil {
		group.Go(func() error {
			s.follow(ctx)
			return nil
		})
	}
	group.Go(func() error {
		if s.acme != nil {
			s.acme.Keep(ctx)
		} else if s.config.CertificateFiles != nil {
			repeat(ctx, s.reloadCertificate)
		}
		return nil
	})
}

// canServePage reports whether a browser would accept the certificate for the site's main page.
func (s *Server) canServePage(certificate *tls.Certificate) bool {
	host := s.config.Layout().MainHost()
	return certificate != nil && !time.Now().After(certificate.Leaf.NotAfter) &&
		(host == "" || certificate.Leaf.VerifyHostname(host) == nil)
}

func (s *Server) reloadCertificate() {
	certificate, err := s.config.CertificateFiles.Reload()
	if certificate != nil && s.canServePage(s.Certificate.Load()) && !s.canServePage(certificate) {
		err = errors.Join(s.faultsOf(certificate)...)
	}
	switch {
	case err != nil:
		s.config.Log.Warn("the certificate's files changed and cannot be used; the last good one stays", "cause", err)
	case certificate != nil && !slices.EqualFunc(certificate.Certificate, s.Certificate.Load().Certificate, slices.Equal):
		s.Certificate.Store(certificate)
		s.config.Log.Info("certificate loaded", "until", certificate.Leaf.NotAfter)
		for _, fault := range s.faultsOf(certificate) {
			s.config.Log.Warn("problem with the certificate", "cause", fault)
		}
	}
}

func (s *Server) certificateNames() []string {
	names := []string{"localhost", "127.0.0.1", "::1"}
	if s.config.IsPublic() {
		names = s.config.NeededNames()
	}
	for _, addr := range slices.Concat(s.Addresses(), s.config.HTTPS.Hosts) {
		if name := addr.WithZone("").String(); !addr.IsUnspecified() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return append(names, s.config.ExtraNames...)
}

func (s *Server) webCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if s.zoneless != nil {
		return s.zoneless.webCertificate(hello)
	}
	return s.Certificate.Get(hello)
}

// quicCertificate chooses the certificate for a QUIC connection. WebTransport sessions get the pinned one, and
// HTTP/3 clients get the site's. Only the server name tells the two apart. A session to an IP address sends no
// name. In local mode a session goes to whatever name the page was opened by, so there every name but "localhost"
// gets the pinned certificate.
func (s *Server) quicCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if s.zoneless != nil {
		return s.zoneless.quicCertificate(hello, &s.pinned)
	}
	name, domain := strings.ToLower(hello.ServerName), s.config.Domain
	isLocalSession := domain == "" && name != "localhost"
	if domain.Is(zone.WebTransport, name) || name == "" || isLocalSession {
		return s.pinned.Certificate()
	}
	return s.Certificate.Get(hello)
}
