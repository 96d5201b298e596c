package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"

	"dyetrace/internal/server/certs"
)

const certificateCheck check = "certificate"

// lastDays is how long before a certificate expires the doctor starts to warn. For a short-lived certificate it is
// a sixth of its life instead, by which time it should have been renewed.
const lastDays = 14 * 24 * time.Hour

// certificates examines the certificate that is really served, since a proxy may hold an old copy.
func (e *exam) certificates(doors []door) (findings []Finding) {
	var judged []*x509.Certificate
	for _, d := range doors {
		if len(d.chain) > 0 && d.answered() && !slices.ContainsFunc(judged, d.chain[0].Equal) {
			judged, findings = append(judged, d.chain[0]), append(findings, e.judgeChain(d.chain, e.NeededNames(), nil, time.Now()))
		}
	}
	switch {
	case slices.ContainsFunc(doors, door.handshakeRefused):
		needs := "the delegation and port 53"
		if e.Store != nil {
			needs = "the delegation, port 53 and the store"
		}
		return append(findings, certificateCheck.found(Fail, "HTTPS has no certificate to offer yet.").
			fix("The server's log says why its order failed. "+
				"An order needs %s; it is tried again by itself, or at once if you restart the server.", needs),
		)
	case len(findings) == 0:
		return []Finding{certificateCheck.found(Skipped, "HTTPS did not answer, so no certificate was seen.")}
	}
	return findings
}

// judgeChain trusts the system's roots if roots is nil.
func (e *exam) judgeChain(chain []*x509.Certificate, names []string, roots *x509.CertPool, now time.Time) Finding {
	leaf := chain[0]
	renew := "Replace the files of --tls-cert and --tls-key with a certificate for " + join(names) + ", or leave both out to use ACME."
	if e.ACME != nil {
		renew = "The server's log says why it could not renew. If your proxy ends TLS, point it at the current file and reload it."
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, untrusted := leaf.Verify(options)
	end := leaf.NotAfter.Format(time.DateOnly)
	missing := certs.Uncovered(&tls.Certificate{Leaf: leaf}, names)
	switch {
	case len(missing) > 0:
		return certificateCheck.found(Fail, "The certificate does not cover %s.", join(missing)).fix("%s", renew)
	case now.After(leaf.NotAfter):
		return certificateCheck.found(Fail, "The certificate expired on %s.", end).fix("%s", renew)
	case now.Before(leaf.NotBefore):
		return certificateCheck.found(Fail, "The certificate is not valid before %s.", leaf.NotBefore.Format(time.RFC3339)).fix(setClock)
	case untrusted != nil && e.ACME == nil && e.Certificate == nil && !e.HTTPS.Off():
		return certificateCheck.found(Warning, "The certificate is self-signed, so visitors' browsers refuse it.").
			fix("Leave out --tls self-signed to get one by ACME.")
	case untrusted != nil:
		return certificateCheck.found(Fail, "This machine does not trust the certificate, from %q: %v.", leaf.Issuer.CommonName, untrusted).
			fix("Serve the whole chain, from an authority that browsers trust. For a private one on Linux, name its root in SSL_CERT_FILE.")
	case leaf.NotAfter.Sub(now) < min(lastDays, leaf.NotAfter.Sub(leaf.NotBefore)/6):
		return certificateCheck.found(Warning, "The certificate ends on %s.", end).fix("%s", renew)
	}
	if len(names) == 1 {
		return certificateCheck.found(OK, "The certificate is trusted, and lasts until %s.", end)
	}
	return certificateCheck.found(OK, "The certificate is trusted, covers every name and lasts until %s.", end)
}
