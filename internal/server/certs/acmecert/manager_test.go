package acmecert

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3/acme"

	"dyetrace/internal/expect"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/server/certs"
)

const day = 24 * time.Hour

// world is an authority and a storage whose time is the test's. The end-to-end tests use real ones.
type world struct {
	certmagic.Storage
	lock chan struct{}

	mu               sync.Mutex // guards the rest
	stored           []byte
	orders           int
	down, full       bool
	revoking         bool
	life             time.Duration // zero for 90 days
	serverClockAhead time.Duration
	log              strings.Builder
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) Write(line []byte) (n int, err error) {
	w.with(func() { n, err = w.log.Write(line) })
	return n, err
}

func (w *world) Lock(context.Context, string) error             { w.lock <- struct{}{}; return nil }
func (w *world) Unlock(context.Context, string) error           { <-w.lock; return nil }
func (w *world) IssuerKey() string                              { return "test" }
func (w *world) PreCheck(context.Context, []string, bool) error { return nil }

func (w *world) Load(context.Context, string) (content []byte, err error) {
	w.with(func() { content = w.stored })
	if content == nil {
		return nil, fs.ErrNotExist
	}
	return content, nil
}

func (w *world) Store(_ context.Context, _ string, content []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.full {
		return errors.New("no space left")
	}
	w.stored = content
	return nil
}

func (w *world) Issue(_ context.Context, request *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	time.Sleep(3 * time.Second)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return nil, acme.Problem{Type: acme.ProblemTypeDNS, Detail: "no such name"}
	}
	w.orders, w.revoking = w.orders+1, false
	_, key, _ := ed25519.GenerateKey(nil)
	now := time.Now().Add(-w.serverClockAhead)
	leaf := &x509.Certificate{DNSNames: request.DNSNames, NotBefore: now, NotAfter: now.Add(cmp.Or(w.life, 90*day))}
	der, err := x509.CreateCertificate(rand.Reader, leaf, leaf, request.PublicKey, key)
	return &certmagic.IssuedCertificate{Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}, err
}

func (w *world) GetRenewalInfo(context.Context, certmagic.Certificate) (advice acme.RenewalInfo, _ error) {
	w.with(func() {
		if w.revoking {
			advice.SelectedTime = time.Now()
		}
	})
	return advice, nil
}

func (w *world) serve(t *testing.T) *Manager {
	subject := Subject{Label: "leak.test", Names: []string{"leak.test", "*.leak.test"}}
	m, err := Open(Config{Directory: "https://ca.test/dir", Storage: w}, subject, datadir.Dir(t.TempDir()), new(certs.Current),
		slog.New(slog.NewTextHandler(w, nil)))
	expect.NoError(t, err)
	m.authority = w
	go m.Keep(t.Context())
	return m
}

func (w *world) after(t *testing.T, wait time.Duration, orders int, logged ...string) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	w.with(func() {
		expect.Equal(t, "orders", w.orders, orders)
		expect.Contains(t, "log", w.log.String(), logged...)
	})
}

func TestKeep(t *testing.T) {
	for name, story := range map[string]func(*testing.T, *world){
		"two servers share each certificate": func(t *testing.T, w *world) {
			a, b := w.serve(t), w.serve(t)
			w.after(t, 59*day, 1)
			first := a.current.Load().Leaf
			w.after(t, 2*day, 2)
			expect.Equal(t, "replaced", a.current.Load().Leaf.Equal(first), false)
			expect.Equal(t, "shared", a.current.Load().Leaf.Equal(b.current.Load().Leaf), true)
			copied, err := os.ReadFile(b.dir.Path(CopyName(b.subject.Label)))
			expect.NoError(t, err)
			w.with(func() { expect.Equal(t, "the copy", copied, w.stored) })
		},
		"a six-day certificate is renewed with three days left": func(t *testing.T, w *world) {
			w.life = 160 * time.Hour
			w.serve(t)
			w.after(t, 79*time.Hour, 1)
			w.after(t, 2*time.Hour, 2)
			w.after(t, 80*time.Hour, 3)
		},
		"a failed renewal keeps the certificate": func(t *testing.T, w *world) {
			m := w.serve(t)
			w.after(t, day, 1)
			w.with(func() { w.down = true })
			w.after(t, 62*day, 1, "no such name", "dyetrace doctor", "retry_in=15s", "retry_in=1h0m0s")
			expect.Equal(t, "still served", m.current.Load() != nil, true)
			w.with(func() { w.down = false })
			w.after(t, 2*time.Hour, 2)
		},
		"the authority asks for an early renewal": func(t *testing.T, w *world) {
			w.serve(t)
			w.after(t, day, 1)
			w.with(func() { w.revoking = true })
			w.after(t, day, 2)
		},
		"a full disk costs no second order": func(t *testing.T, w *world) {
			w.full = true
			m := w.serve(t)
			w.after(t, day, 1, "no space left")
			expect.Equal(t, "served", m.current.Load() != nil, true)
			w.with(func() { w.full = false })
			w.after(t, day, 1)
			w.with(func() { expect.Contains(t, "storage", string(w.stored), "CERTIFICATE", "PRIVATE KEY") })
		},
		"a damaged certificate is replaced": func(t *testing.T, w *world) {
			w.stored = []byte("damaged")
			w.serve(t)
			w.after(t, day, 1, "unusable")
		},
		"a wrong clock does not flood the authority": func(t *testing.T, w *world) {
			w.serverClockAhead = 365 * day
			w.serve(t)
			w.after(t, 23*time.Hour, 1, "clock")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { story(t, &world{lock: make(chan struct{}, 1)}) })
		})
	}
}

func TestPublicAuthorityIsSparedReservedNames(t *testing.T) {
	for domain, want := range map[string]bool{
		"8.8.8.8":          true,
		"2620:fe::9":       true,
		"192.168.1.2":      false,
		"leak.example.com": true,
		"test.example.org": true,
		"leak.test":        false,
		"leak.home.arpa":   false,
		"leak":             false,
	} {
		expect.Equal(t, domain, Config{Directory: LetsEncrypt}.CanIssue(domain), want)
		expect.Equal(t, "a private authority", Config{Directory: "https://ca.test/dir"}.CanIssue(domain), true)
	}
}

type brokenChallenges struct{ Challenges }

func (brokenChallenges) Add(context.Context, string, string) error { return errors.New("refused") }

func TestHintNamesTheStore(t *testing.T) {
	err := solver{brokenChallenges{}}.Present(t.Context(), acme.Challenge{})
	expect.Contains(t, "a challenge that was not shared", new(Manager).hint(fmt.Errorf("solving challenges: %w", err)), "--store")
	expect.Lacks(t, "another failure", new(Manager).hint(errors.New("refused")), "--store")
}
