package acmecert

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"

	"dyetrace/internal/files/datadir"
	"dyetrace/internal/server/certs"
)

const (
	// lookEvery is the longest that the manager waits before it looks at the certificate again. Timers stand still
	// while a machine sleeps, and another server may have renewed it.
	lookEvery = 10 * time.Minute
	// adviceEvery is how often the authority is asked whether to renew early (RFC 9773).
	adviceEvery = 6 * time.Hour
	// Retries double from the first to the last. certmagic rehearses each at Let's Encrypt's
	// staging service, so that failures do not count against the real limits.
	firstRetry, lastRetry = 15 * time.Second, time.Hour
	// orderTimeout is far above the seconds that an order takes.
	orderTimeout = 5 * time.Minute
	// A certificate that lasts less than shortLife is renewed at half of its life, which leaves days to mend a fault.
	shortLife = 10 * 24 * time.Hour
)

// authority is certmagic's issuer.
type authority interface {
	certmagic.Issuer
	certmagic.PreChecker
	certmagic.RenewalInfoGetter
}

// Manager keeps one certificate current.
type Manager struct {
	Config

	authority authority
	subject   Subject
	dir       datadir.Dir
	current   *certs.Current
	log       *slog.Logger

	// Of the certificate in use.
	renewAt, askAt time.Time
	inUse          []byte // as PEM
	unsaved        []byte // the same, while the storage refuses it
}

// Open puts the stored certificate, if there is one, into current. It asks the authority nothing.
func Open(config Config, subject Subject, dir datadir.Dir, current *certs.Current, log *slog.Logger) (*Manager, error) {
	if config.Storage == nil {
		if err := dir.MakePrivate("acme"); err != nil {
			return nil, fmt.Errorf("make a place for the certificate: %w", err)
		}
		config.Storage = folderStorage{&certmagic.FileStorage{Path: dir.Path("acme")}}
	}
	if config.Challenges == nil {
		config.Challenges = LocalChallenges()
	}
	m := &Manager{Config: config, authority: newAuthority(config, subject), subject: subject, dir: dir, current: current, log: log}
	return m, m.load(context.Background())
}

func newAuthority(config Config, subject Subject) authority {
	template := certmagic.ACMEIssuer{CA: config.Directory, Email: config.Email, Agreed: true, TrustedRoots: config.Roots, Logger: zap.NewNop()}
	shared := &certmagic.Config{Storage: config.Storage, Logger: template.Logger}
	if config.Resolver.IsValid() {
		template.Resolver = config.Resolver.String()
	}
	if config.HTTPListener.IsValid() {
		template.DisableTLSALPNChallenge = true
		template.ListenHost = config.HTTPListener.Addr().String()
		template.AltHTTPPort = int(config.HTTPListener.Port())
		shared.Storage = sharingStorage{config.Storage, config.Challenges, new(sync.Map)}
	} else {
		template.DNS01Solver = solver{config.Challenges}
	}
	plain := certmagic.NewACMEIssuer(shared, template)
	if len(subject.addresses()) == 0 {
		return plain
	}
	template.Profile = addressProfile
	return profiled{authority: certmagic.NewACMEIssuer(shared, template), plain: plain}
}

// key differs for each authority, so that a trial's certificate does not outlast the trial.
func (m *Manager) key() string {
	return path.Join("sites", certmagic.StorageKeys.Safe(m.authority.IssuerKey()), m.subject.Label+".pem")
}

// Keep orders and renews until ctx ends. A failure leaves the certificate in use as it is.
func (m *Manager) Keep(ctx context.Context) {
	for failures := 0; ; {
		err := m.tend(ctx, failures)
		wait := min(max(time.Until(m.renewAt), time.Second), lookEvery)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			wait = min(firstRetry<<min(failures, 10), lastRetry)
			failures++
			m.logFailure(err, wait)
		default:
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (m *Manager) logFailure(err error, wait time.Duration) {
	level, message := slog.LevelError, "could not get a certificate"
	if m.subject.Optional {
		level, message = slog.LevelWarn, "could not get a certificate, and without it browsers cannot test this IP version"
	}
	m.log.Log(context.Background(), level, message, "names", m.names(), "cause", err, "hint", m.hint(err), "retry_in", wait)
}

func (m *Manager) names() string { return strings.Join(m.subject.Names, " ") }

func (m *Manager) tend(ctx context.Context, failures int) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	if err := m.load(ctx); err != nil {
		return err
	}
	m.takeAdvice(ctx)
	if time.Now().Before(m.renewAt) {
		return nil
	}
	lock := "order-" + m.subject.Label
	if err := m.Storage.Lock(ctx, lock); err != nil {
		return fmt.Errorf("lock the certificate's storage: %w", err)
	}
	defer func() { _ = m.Storage.Unlock(context.WithoutCancel(ctx), lock) }() // a lock that stays goes stale
	if err := m.load(ctx); err != nil || time.Now().Before(m.renewAt) {       // whoever held the lock may have ordered
		return err
	}
	return m.order(context.WithValue(ctx, certmagic.AttemptsCtxKey, &failures))
}

// load takes up the stored certificate, unless it is the one in use.
func (m *Manager) load(ctx context.Context) error {
	if m.unsaved != nil {
		if err := m.Storage.Store(ctx, m.key(), m.unsaved); err != nil {
			return fmt.Errorf("save the certificate: %w", err)
		}
		m.unsaved = nil
	}
	stored, err := m.Storage.Load(ctx, m.key())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the stored certificate: %w", err)
	}
	err = m.use(stored)
	hasMoved := errors.Is(err, errUncovered) && len(m.subject.addresses()) > 0
	if err != nil && !hasMoved {
		m.log.Warn("the stored certificate is unusable, and the next order replaces it", "name", m.key(), "cause", err)
	}
	return nil
}

var errUncovered = errors.New("it does not cover")

// use serves a chain and its key, given as one PEM text so that they always match.
func (m *Manager) use(both []byte) error {
	if m.inUse != nil && bytes.Equal(both, m.inUse) {
		return nil
	}
	pair, err := tls.X509KeyPair(both, both)
	if err != nil {
		return err
	}
	if missing := certs.Uncovered(&pair, m.subject.Names); len(missing) > 0 {
		return fmt.Errorf("%w %s", errUncovered, strings.Join(missing, ", "))
	}
	m.current.Store(&pair)
	m.inUse = both
	m.renewAt = renewalTime(pair.Leaf)
	m.askAt = time.Now().Add(adviceEvery)
	if copied, _ := m.dir.Read(CopyName(m.subject.Label)); !bytes.Equal(copied, both) {
		if err := m.dir.Write(CopyName(m.subject.Label), both, 0o600); err != nil {
			m.log.Warn("could not write the certificate's copy for proxies", "cause", err)
		}
	}
	return nil
}

func renewalTime(leaf *x509.Certificate) time.Time {
	life := leaf.NotAfter.Sub(leaf.NotBefore)
	if life < shortLife {
		return leaf.NotAfter.Add(-life / 2)
	}
	return leaf.NotAfter.Add(-life / 3)
}

// takeAdvice brings the renewal forward if the authority wants that, as it does before it revokes.
func (m *Manager) takeAdvice(ctx context.Context) {
	held := m.current.Load()
	if held == nil || time.Now().Before(m.askAt) {
		return
	}
	m.askAt = time.Now().Add(adviceEvery)
	advice, err := m.authority.GetRenewalInfo(ctx, certmagic.Certificate{Certificate: *held})
	if at := cmp.Or(advice.SelectedTime, advice.SuggestedWindow.Start); err == nil && !at.IsZero() && at.Before(m.renewAt) {
		m.renewAt = at
	}
}

func (m *Manager) order(ctx context.Context) error {
	m.log.Info("ordering a certificate", "names", m.names(), "authority", m.Host())
	key, err := certmagic.DefaultKeyGenerator.GenerateKey()
	if err != nil {
		return err
	}
	keyPEM, keyErr := certmagic.PEMEncodePrivateKey(key)
	der, signErr := x509.CreateCertificateRequest(rand.Reader, m.subject.request(), key)
	request, parseErr := x509.ParseCertificateRequest(der)
	if err := errors.Join(keyErr, signErr, parseErr, m.authority.PreCheck(ctx, m.subject.Names, false)); err != nil {
		return err
	}
	issued, err := m.authority.Issue(ctx, request)
	if err != nil {
		return err
	}
	both := fmt.Appendf(nil, "%s\n%s", bytes.TrimSpace(issued.Certificate), keyPEM)
	if err := m.use(both); err != nil {
		return fmt.Errorf("the authority's certificate is unusable: %w", err)
	}
	m.unsaved = both
	if err := m.load(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if now := time.Now(); !now.Before(m.renewAt) { // renewing at once would use up the authority's limits
		m.renewAt = now.Add(24 * time.Hour)
		m.log.Warn("the new certificate is already due for renewal; check this machine's clock")
	}
	m.log.Info("certificate obtained", "names", m.names(), "until", m.current.Load().Leaf.NotAfter, "renews", m.renewAt)
	return nil
}

// hint gives the next step after a failed order.
func (m *Manager) hint(err error) string {
	problem, answered := errors.AsType[acme.Problem](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, onDisk := errors.AsType[*fs.PathError](err)
	_, unshared := errors.AsType[unpublished](err)
	unproven := slices.Contains([]string{acme.ProblemTypeDNS, acme.ProblemTypeUnauthorized, acme.ProblemTypeConnection}, problem.Type)
	switch {
	case unshared:
		return "the nodes share the challenge through --store, so mend that first"
	case untrusted:
		return "this machine does not trust the authority's own certificate; pass its root with --acme-root"
	case onDisk:
		return "check that the data folder can be written"
	case !answered:
		return "check --acme-ca, and that this machine can look up and reach the authority"
	case problem.Type == acme.ProblemTypeRateLimited:
		return "the authority's limit is used up; keep the data folder between runs, so that the certificate is reused"
	case unproven && m.HTTPListener.IsValid() && m.HTTPListener.Port() != 80:
		return fmt.Sprintf("the authority asks on TCP port 80 alone, and --http is on port %d; forward or proxy port 80 to that, and "+
			"check that a name leads here; 'dyetrace doctor' with the same settings checks both", m.HTTPListener.Port())
	case unproven && m.HTTPListener.IsValid():
		return "the authority did not get its answer from this server; open or forward TCP port 80 to it, and " +
			"check that a name leads here; 'dyetrace doctor' with the same settings checks both"
	case unproven:
		return "the authority did not get its answer from this name server; " +
			"'dyetrace doctor' with the same settings checks the delegation and port 53"
	}
	return "the authority refused the order; check the site's name and --acme-email"
}
