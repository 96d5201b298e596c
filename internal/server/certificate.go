package server

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/certs"
	"dyetrace/internal/zone"
)

func (s *Server) prepareCertificate() (err error) {
	c := &s.config
	switch {
	case s.Layout.HTTPSPort == 0 && s.Layout.QUICPort == 0:
	case c.Certificate == nil:
		c.Certificate, s.SelfSignedPath, err = certs.SelfSigned(c.DataDir, s.certificateNames())
	default:
		if missing := certs.Uncovered(c.Certificate, c.Domain.CertificateNames()); c.Domain != "" && len(missing) > 0 {
			s.Warnings = append(s.Warnings, fmt.Errorf("the certificate does not cover %s, so browsers cannot run the tests that use those names", strings.Join(missing, ", ")))
		}
		if end := c.Certificate.Leaf.NotAfter; time.Now().After(end) {
			s.Warnings = append(s.Warnings, fmt.Errorf("the certificate expired on %s", end.Format(time.DateOnly)))
		}
	}
	return err
}

func (s *Server) certificateNames() []string {
	names := []string{"localhost", "127.0.0.1", "::1"}
	if s.config.Domain != "" {
		names = s.config.Domain.CertificateNames()
	}
	for _, addr := range slices.Concat(s.config.PublicIPs, s.config.HTTPS.Hosts) {
		if name := addr.WithZone("").String(); !addr.IsUnspecified() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return append(names, s.config.ExtraNames...)
}

func (s *Server) siteCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return s.config.Certificate, nil
}

// quicCertificate gives the pinned certificate to WebTransport sessions, and the
// site's to HTTP/3 clients. Only SNI tells them apart, and a session to an address
// has none. In local mode a page opened by some other name uses that too, so there only
// "localhost" gets the site's.
func (s *Server) quicCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name, domain := strings.ToLower(hello.ServerName), s.config.Domain
	if domain.Is(zone.WebTransport, name) || name == "" || domain == "" && name != "localhost" {
		return s.pinned.Certificate()
	}
	return s.config.Certificate, nil
}
