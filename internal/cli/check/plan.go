package check

import (
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/check"
	"dyetrace/internal/files/textfile"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/server/tools/userinput"
)

// plan is a check as the user asked for it.
type plan struct {
	check.Options
	// These apply to a watch. A duration of 0 lasts until Ctrl-C.
	interval time.Duration
	duration time.Duration
}

// readPlan reads the flags, and the URL if there is one.
func (f *checkFlags) readPlan(flags *pflag.FlagSet, args []string) (plan, error) {
	// An unset variable in a script gives an empty flag, which must not silently turn a part of the check off.
	for _, setting := range settings.All(flags) {
		if setting.Given() && setting.IsEmpty() {
			return plan{}, setting.Invalid(errors.New("it is empty"), "give it a value, or leave it out")
		}
	}
	var p plan
	if len(args) == 1 {
		origin, err := parseServer(args[0])
		if err != nil {
			return plan{}, exit.Usage(err, "give the address of a dyetrace server, such as https://leak.example.com")
		}
		p.Server = origin
	}
	// Each step may use what the steps before it have set.
	steps := []func(*plan) error{
		f.readTimes,
		f.readTests,
		f.readRoute,
		f.readAuthority,
		f.readExpectations,
		f.readBaseline,
		f.prepareSaving,
		f.readPublicServices,
	}
	for _, step := range steps {
		if err := step(&p); err != nil {
			return plan{}, err
		}
	}
	// Through a proxy or a chosen interface, the machine's own routes say nothing about the connection under test.
	p.AuditMachine = p.Proxy == nil && p.Route.Interface == "" && !f.saveBaseline.Given()
	return p, nil
}

// parseServer keeps only the origin, so that the address of any page can be pasted.
func parseServer(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if address, err := netip.ParseAddr(text); err == nil && address.Is6() {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	host, err := userinput.ParseHost(text)
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("the server's address is not an http or https URL")
	}
	hostAndPort := strings.TrimSuffix(net.JoinHostPort(host.String(), parsed.Port()), ":")
	return &url.URL{Scheme: parsed.Scheme, Host: hostAndPort}, nil
}

func (f *checkFlags) readTimes(p *plan) (err error) {
	if f.asLines && (!f.watch || f.asJSON) {
		return exit.Usage(errors.New("--json-lines goes with --watch, and not with --json"), "use --watch --json-lines, or --json alone")
	}
	p.Timeout, err = f.timeout.Get()
	if err != nil {
		return err
	}
	p.interval, err = f.readWatchTime(f.interval)
	if err != nil {
		return err
	}
	p.duration, err = f.readWatchTime(f.duration)
	return err
}

func (f *checkFlags) readWatchTime(setting settings.Value[time.Duration]) (time.Duration, error) {
	value, err := setting.Get()
	if err == nil && setting.Given() && !f.watch {
		return 0, setting.Invalid(errors.New("it applies only to --watch"), "add --watch, or use --timeout")
	}
	return value, err
}

func (f *checkFlags) readTests(p *plan) (err error) {
	p.Required, err = f.only.Get()
	if err != nil {
		return err
	}
	p.Skip, err = f.skip.Get()
	if err != nil {
		return err
	}
	if slices.Contains(p.Skip, check.Address) {
		return f.skip.Invalid(errors.New("every other test is compared with the address"), "name what you want with --only")
	}
	if len(p.Required) == 0 {
		return nil
	}
	for _, test := range check.Tests() {
		if test != check.Address && !slices.Contains(p.Required, test) {
			p.Skip = append(p.Skip, test)
		}
	}
	return nil
}

func (f *checkFlags) readRoute(p *plan) (err error) {
	p.Route.Interface, err = f.sendFrom.Get()
	if err != nil {
		return err
	}
	p.Proxy, err = f.proxy.Get()
	if err != nil {
		return err
	}
	if p.Proxy != nil && p.Server == nil {
		return f.proxy.Invalid(errors.New("without a URL the test is all UDP, which a proxy does not carry"), proxyType.Hint)
	}
	return nil
}

// readAuthority adds the certificates in --ca to those that the system trusts.
func (f *checkFlags) readAuthority(p *plan) error {
	if !f.ca.Given() {
		return nil
	}
	certificates, err := f.ca.ReadCertificates("give the file that 'dyetrace serve' names as its certificate, or your authority's")
	if err != nil {
		return err
	}
	p.Roots, _ = x509.SystemCertPool()
	if p.Roots == nil {
		p.Roots = x509.NewCertPool()
	}
	p.Roots.AppendCertsFromPEM(certificates)
	return nil
}

func (f *checkFlags) readExpectations(p *plan) (err error) {
	p.Expect.ASNs, err = f.expectedASNs.Get()
	if err != nil {
		return err
	}
	p.Expect.Countries, err = f.expectedCountries.Get()
	if err != nil {
		return err
	}
	p.Expect.Ports, err = f.expectedPorts.Get()
	if err != nil {
		return err
	}
	if len(p.Expect.Ports) > 0 && p.Server == nil {
		return f.expectedPorts.Invalid(errors.New("only a server can try the port from outside"), "give the URL of a dyetrace server")
	}
	resolvers, err := f.expectedResolvers.Get()
	if err != nil {
		return err
	}
	for _, resolver := range resolvers {
		if resolver.asn != 0 {
			p.Expect.ResolverASNs = append(p.Expect.ResolverASNs, resolver.asn)
		} else {
			p.Expect.ResolverPrefixes = append(p.Expect.ResolverPrefixes, resolver.prefix)
		}
	}
	return nil
}

func (f *checkFlags) readBaseline(p *plan) error {
	if !f.baseline.Given() {
		return nil
	}
	baseline, err := check.ReadBaseline(f.baseline.String())
	if err != nil {
		return f.baseline.Invalid(err, "make one with --save-baseline FILE, while the VPN is off")
	}
	p.Baseline = baseline
	return nil
}

// prepareSaving makes sure, before any test runs, that a baseline can be saved.
func (f *checkFlags) prepareSaving(p *plan) error {
	if !f.saveBaseline.Given() {
		return nil
	}
	if p.Baseline != nil || f.watch {
		return f.saveBaseline.Invalid(errors.New("it cannot go with --baseline or --watch"), "save it first, with the VPN off")
	}
	// The classification cannot be skipped, because it notices a VPN that was left on.
	p.Skip = slices.DeleteFunc(p.Skip, func(test string) bool { return test == check.Classification })

	path := f.saveBaseline.String()
	_, err := os.Stat(filepath.Dir(path))
	if err == nil {
		err = textfile.MayReplace(path, check.BaselineFormat)
	}
	if err != nil {
		return f.saveBaseline.Invalid(err, "name a new file, in a folder that exists")
	}
	return nil
}

// readPublicServices gives a check the public services that it may have to ask, and without a URL also the local IP data.
func (f *checkFlags) readPublicServices(p *plan) (err error) {
	p.Services, err = f.server.ReadPublicServices()
	if err != nil || p.Server != nil {
		return err
	}
	dir, err := f.server.ReadDataDir()
	if err != nil {
		return err
	}
	classifier, err := f.server.ReadClassifier()
	if err != nil {
		return err
	}
	if len(p.Services.STUN) == 0 {
		return f.server.PublicSTUN.Invalid(errors.New("with none, there is nobody to ask"), "give the URL of a dyetrace server")
	}
	// The check goes on without a damaged file. `dyetrace data status` says what is wrong with it.
	p.Data, _ = ipdata.Open(string(dir), classifier)
	return nil
}
