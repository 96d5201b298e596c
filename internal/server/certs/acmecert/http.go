package acmecert

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3/acme"
)

// ChallengePath is where an authority asks for the answer to an HTTP-01 challenge. The token follows it.
const ChallengePath = "/.well-known/acme-challenge/"

// addressProfile is the only one under which Let's Encrypt certifies an address. Its certificates last 160 hours.
const addressProfile = "shortlived"

// Answering answers the HTTP-01 challenges that are open, and passes every other request on.
func Answering(challenges Challenges, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answers []string
		if strings.HasPrefix(r.URL.Path, ChallengePath) {
			answers, _ = challenges.Values(r.URL.Path) // without the store there is no answer, and the order is tried again
		}
		if len(answers) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, answers[0])
	})
}

// sharingStorage takes the HTTP-01 challenges that certmagic stores for other servers, and puts them into Challenges.
// certmagic accepts no solver of ours for that kind.
type sharingStorage struct {
	certmagic.Storage
	challenges Challenges
	open       *sync.Map // of acme.Challenge, by its key in the storage
}

func (s sharingStorage) Store(ctx context.Context, key string, content []byte) error {
	if path.Base(path.Dir(key)) != "challenge_tokens" {
		return s.Storage.Store(ctx, key, content)
	}
	var challenge acme.Challenge
	if err := json.Unmarshal(content, &challenge); err != nil {
		return err
	}
	s.open.Store(key, challenge)
	if err := s.challenges.Add(ctx, challenge.HTTP01ResourcePath(), challenge.KeyAuthorization); err != nil {
		return unpublished{err}
	}
	return nil
}

func (s sharingStorage) Delete(ctx context.Context, key string) error {
	held, isChallenge := s.open.LoadAndDelete(key)
	if !isChallenge {
		return s.Storage.Delete(ctx, key)
	}
	challenge := held.(acme.Challenge)
	return s.challenges.Remove(ctx, challenge.HTTP01ResourcePath(), challenge.KeyAuthorization)
}

// profiled orders under addressProfile, and without a profile from an authority that does not offer that one.
type profiled struct {
	authority
	plain authority
}

func (p profiled) Issue(ctx context.Context, request *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	issued, err := p.authority.Issue(ctx, request)
	if err != nil && lacksProfile(err) {
		if err := p.plain.PreCheck(ctx, nil, false); err != nil { // which gives it the e-mail address
			return nil, err
		}
		return p.plain.Issue(ctx, request)
	}
	return issued, err
}

// lacksProfile goes by the text, since acmez has no type for these two errors. It finds them before it places the order.
func lacksProfile(err error) bool {
	return strings.Contains(err.Error(), "does not advertise support for profiles") || strings.Contains(err.Error(), "unknown profile name")
}
