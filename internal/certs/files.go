package certs

import (
	"crypto/tls"
	"fmt"

	"dyetrace/internal/textfile"
)

// Load reads an operator's certificate chain and key from PEM files, which may be the same.
func Load(certificatePath, keyPath string) (*tls.Certificate, error) {
	chain, err := textfile.Read(certificatePath)
	if err != nil {
		return nil, fmt.Errorf("read the certificate: %w", err)
	}
	key, err := textfile.Read(keyPath)
	if err != nil {
		return nil, fmt.Errorf("read the certificate's key: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("load %s with %s: %w", certificatePath, keyPath, err)
	}
	return &pair, nil
}
