// Package certstest is a certificate authority for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dyetrace/internal/expect"
)

// Files are the paths of PEM files.
type Files struct{ Authority, Certificate, Key string }

// Issue makes a new authority, and a certificate from it for the given names, in dir.
func Issue(tb testing.TB, dir string, names ...string) Files {
	tb.Helper()
	write := func(name, kind string, der []byte, err error) string {
		expect.NoError(tb, err)
		path := filepath.Join(dir, name)
		expect.NoError(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	prepare := func(name string) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		expect.NoError(tb, err)
		return &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		}, key
	}
	authority, authorityKey := prepare("dyetrace test authority")
	authority.IsCA, authority.KeyUsage = true, x509.KeyUsageCertSign
	leaf, leafKey := prepare(names[0])
	leaf.DNSNames, leaf.ExtKeyUsage = names, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}

	var files Files
	der, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	files.Authority = write("authority.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, leaf, authority, leafKey.Public(), authorityKey)
	files.Certificate = write("certificate.pem", "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(leafKey)
	files.Key = write("key.pem", "PRIVATE KEY", der, err)
	return files
}
