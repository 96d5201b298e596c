// Package certs provides the server's certificates: an operator's files, a
// self-signed one kept in the data folder, short-lived ones for WebTransport, and
// those of the lab's sealed network.
package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/files/datadir"
)

const (
	day = 24 * time.Hour

	// selfSignedLife is within the 825 days that Apple's systems accept.
	selfSignedLife = 730 * day
	renewBefore    = 90 * day
	// backdate covers a visitor's clock that runs behind.
	backdate = 2 * day
)

// SelfSigned returns the data folder's certificate for the given host names and
// addresses, and the path of a copy without the key, for clients to trust. It is
// kept so that a browser's exception lasts, and made anew only when it nears its
// end or lacks a name. It is no authority: trusting it vouches for nothing else.
func SelfSigned(dir datadir.Dir, names []string) (certificate *tls.Certificate, publicPath string, err error) {
	file := "tls/" + strings.ReplaceAll(names[0], ":", "_") // Windows allows no colon
	private, public := file+".pem", file+".crt"
	kept, err := dir.Read(private)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, "", err
	default:
		pair, err := tls.X509KeyPair(kept, kept)
		if err != nil {
			return nil, "", fmt.Errorf("%s is damaged; delete it to get a new certificate: %w", dir.Path(private), err)
		}
		certificate = &pair
	}

	if certificate == nil || time.Until(certificate.Leaf.NotAfter) < renewBefore || len(Uncovered(certificate, names)) > 0 {
		certificate, err = generate(names, selfSignedLife)
		if err != nil {
			return nil, "", err
		}
		key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
		if err != nil {
			return nil, "", err
		}
		// One file holds both, so that they always match.
		both := append(encodeLeaf(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		if err := dir.Write(private, both, 0o600); err != nil {
			return nil, "", fmt.Errorf("save a new certificate: %w", err)
		}
	}
	copied, _ := dir.Read(public) // one that cannot be read is written again
	if bytes.Equal(copied, encodeLeaf(certificate)) {
		return certificate, dir.Path(public), nil
	}
	return certificate, dir.Path(public), dir.Write(public, encodeLeaf(certificate), 0o644)
}

func encodeLeaf(certificate *tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
}

// Uncovered returns those of the names, wildcards included, that a certificate lacks.
func Uncovered(certificate *tls.Certificate, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return certificate.Leaf.VerifyHostname(strings.Replace(name, "*", "any-label", 1)) == nil
	})
}

// generate makes a P-256 certificate whose validity, backdating included, is life.
func generate(names []string, life time.Duration) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	start := time.Now().Add(-backdate)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "dyetrace self-signed"},
		NotBefore: start, NotAfter: start.Add(life),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	addNames(template, names)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func addNames(template *x509.Certificate, names []string) {
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
}
