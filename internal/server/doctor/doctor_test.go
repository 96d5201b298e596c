package doctor

import (
	"crypto/x509"
	"net/netip"
	"testing"
	"time"

	"dyetrace/internal/expect"
	"dyetrace/internal/server"
	"dyetrace/internal/server/certs"
)

func TestCertificateThroughItsLife(t *testing.T) {
	const day = 24 * time.Hour
	e := &exam{Config: server.Config{Domain: "leak.example"}}
	authority, err := certs.NewAuthority()
	expect.NoError(t, err)
	files, err := authority.Issue(t.TempDir(), e.Domain.CertificateNames()...) // for 30 days
	expect.NoError(t, err)
	e.Certificate, err = certs.Load(files.Certificate, files.Key)
	expect.NoError(t, err)
	judge := func(roots *x509.CertPool, after time.Duration) string {
		finding := e.judgeChain([]*x509.Certificate{e.Certificate.Leaf}, e.NeededNames(), roots, time.Now().Add(after))
		return string(finding.Status) + ": " + finding.Summary
	}
	for after, want := range map[time.Duration]string{
		-3 * day: "fail: The certificate is not valid before", 0: "ok:", 21 * day: "ok:",
		27 * day: "warning: The certificate ends on", 31 * day: "fail: The certificate expired",
	} {
		expect.Contains(t, after.String(), judge(authority.Pool(), after), want)
	}
	expect.Contains(t, "an unknown authority", judge(x509.NewCertPool(), 0), "fail: This machine does not trust")
}

func TestSkew(t *testing.T) {
	for ahead, want := range map[time.Duration]Status{
		-5 * time.Second: OK,
		5 * time.Minute:  Warning,
		-5 * time.Minute: Warning,
		-2 * time.Hour:   Fail,
	} {
		expect.Equal(t, ahead.String(), judgeSkew(ahead, "ca.example").Status, want)
	}
}

func TestOnlyPublicAddressesAreOfferedAsRecords(t *testing.T) {
	for address, public := range map[string]bool{"1.2.3.4": true, "127.0.0.1": false, "192.168.1.5": false} {
		e := newExam(server.Config{Domain: "leak.example", PublicIPs: []netip.Addr{netip.MustParseAddr(address)}})
		expect.Equal(t, address+": records", len(e.withRecords(Finding{}).Records) > 0, public)
		expect.Equal(t, address+": no warning", len(e.addresses(t.Context())) == 0, public)
	}
}
