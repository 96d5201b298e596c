package serveconfig

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"slices"
	"strings"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/server"
	"dyetrace/internal/server/certs"
	"dyetrace/internal/server/certs/acmecert"
	"dyetrace/internal/server/tools/userinput"
)

// certificateSource is empty if the mode is to choose it.
type certificateSource string

const (
	fromACME   certificateSource = "acme"
	fromFiles  certificateSource = "files"
	selfSigned certificateSource = "self-signed"
)

var (
	certificateSourceType = settings.Type[certificateSource]{Parse: parseCertificateSource}

	acmeDirectoryType = settings.Type[string]{
		Parse: parseACMEDirectory,
		Hint:  "give the authority's directory, such as " + acmecert.LetsEncrypt,
	}
	emailType = settings.Type[string]{
		Parse: parseEmail,
		Hint:  "write it like operator@example.com",
	}
	certificateNameType = settings.Type[string]{
		Parse: parseCertificateName,
		Hint:  "give a host name or an address, with --tls self-signed",
	}
)

func parseCertificateSource(text string) (certificateSource, error) {
	known := []string{string(fromACME), string(fromFiles), string(selfSigned)}
	name := strings.ToLower(text)
	if !slices.Contains(known, name) {
		return "", exit.Usage(fmt.Errorf("%q is not acme, files or self-signed", name),
			settings.Suggest(name, known, "leave it out for the mode's usual source"))
	}
	return certificateSource(name), nil
}

func parseACMEDirectory(text string) (string, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		return "", errors.New("it is not an https URL without a login")
	}
	return text, nil
}

func parseEmail(text string) (string, error) {
	parsed, err := mail.ParseAddress(strings.TrimPrefix(text, "mailto:"))
	if err != nil {
		return "", fmt.Errorf("%q is not an e-mail address", text)
	}
	return parsed.Address, nil
}

// parseCertificateName reads a host name, a wildcard or an address.
func parseCertificateName(text string) (string, error) {
	wildcard := ""
	if strings.HasPrefix(text, "*.") && text != "*." {
		wildcard = "*."
	}
	host, err := userinput.ParseHost(strings.TrimPrefix(text, wildcard))
	if err != nil {
		return "", err
	}
	return wildcard + host.String(), nil
}

func (f *Flags) readCertificate(config *server.Config) error {
	chosen, err := f.tlsSource.Get()
	if err != nil {
		return err
	}
	hasFiles := !f.tlsCert.IsEmpty() || !f.tlsKey.IsEmpty()
	usesTLS := !config.HTTPS.Off() || config.QUIC != nil && !config.QUIC.Off()
	switch {
	case hasFiles && chosen != "" && chosen != fromFiles:
		return f.tlsSource.Invalid(fmt.Errorf("%s cannot go with certificate files", chosen), "leave out --tls, or --tls-cert and --tls-key")
	case hasFiles || chosen == fromFiles:
		return f.readCertificateFiles(config)
	case chosen == fromACME, chosen == "" && config.IsPublic() && usesTLS:
		return f.readACME(config)
	}
	return nil
}

func (f *Flags) readCertificateFiles(config *server.Config) error {
	if f.tlsCert.IsEmpty() || f.tlsKey.IsEmpty() {
		return exit.Usage(errors.New("certificate files need both --tls-cert and --tls-key"), "name one file twice if it holds both")
	}
	certificate, err := certs.Load(f.tlsCert.String(), f.tlsKey.String())
	if err != nil {
		return exit.Usage(err, "--tls-cert takes the PEM chain, leaf first, and --tls-key its unencrypted PEM key")
	}
	config.Certificate = certificate
	config.CertificateFiles = &certs.Reloader{ChainPath: f.tlsCert.String(), KeyPath: f.tlsKey.String()}
	return nil
}

func (f *Flags) readACME(config *server.Config) error {
	if !config.IsPublic() {
		return f.tlsSource.Invalid(errors.New("a certificate authority needs a domain to vouch for"), addSite)
	}
	directory, err := f.acmeCA.Get()
	if err != nil {
		return err
	}
	acme := &acmecert.Config{Directory: cmp.Or(directory, acmecert.LetsEncrypt), Resolver: config.ResolverAddress}
	if err := checkProvable(config, acme); err != nil {
		return err
	}

	acme.Email, err = f.acmeEmail.Get()
	if err != nil {
		return err
	}
	acme.Roots, err = readRoots(f.acmeRoot, "give the root that the authority's own HTTPS certificate leads to")
	if err != nil {
		return err
	}
	config.ACME = acme
	return nil
}

// checkProvable refuses an order that is sure to fail.
func checkProvable(config *server.Config, acme *acmecert.Config) error {
	const (
		withoutACME  = "pass --tls-cert FILE and --tls-key FILE, or --tls self-signed for a trial"
		ownAuthority = "name your own authority with --acme-ca URL, or " + withoutACME
	)
	for _, host := range config.Hosts {
		if !acme.CanIssue(host) {
			return exit.Usage(fmt.Errorf("the internet cannot reach %s, so Let's Encrypt issues no certificate for it", host),
				"behind NAT, give --host the public address or a name for it; for local mode, leave --host out; or "+ownAuthority)
		}
	}
	need := "public mode needs a certificate for " + strings.Join(config.NeededNames(), ", ")
	switch {
	case len(config.Hosts) > 0 && config.HTTP.Off():
		return exit.Usage(fmt.Errorf("%s, and proves the host over HTTP, which is off", need), "turn --http on, or "+withoutACME)
	case len(config.Hosts) > 0:
		return nil
	case !acme.CanIssue(string(config.Domain)):
		return exit.Usage(fmt.Errorf("%s, and Let's Encrypt issues none for such a name", need), ownAuthority)
	case config.DNS.Off():
		return exit.Usage(fmt.Errorf("%s, and proves the domain through its name server, which is off", need), "turn --dns on, or "+withoutACME)
	}
	return nil
}

// readRoots returns nil, which stands for the system's roots, if the setting names no file.
func readRoots(file settings.Path, hint string) (*x509.CertPool, error) {
	if file.IsEmpty() {
		return nil, nil
	}
	certificates, err := file.ReadCertificates(hint)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificates)
	return roots, nil
}

func (f *Flags) readCertificateNames(config *server.Config) error {
	names, err := f.tlsNames.Get()
	if err != nil {
		return err
	}
	isSelfSigned := config.Certificate == nil && config.ACME == nil
	if len(names) > 0 && !isSelfSigned {
		first := f.tlsNames.Items()[0]
		return f.tlsNames.Invalid(fmt.Errorf("%s can be added only to a self-signed certificate", first), certificateNameType.Hint)
	}
	config.ExtraNames = names
	return nil
}
