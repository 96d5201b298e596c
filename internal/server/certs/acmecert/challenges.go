package acmecert

import (
	"context"
	"slices"
	"sync"

	"github.com/mholt/acmez/v3/acme"
)

// Challenges holds the answers that the authority looks for. Every server of the site must answer from the same one.
// A name is that of a TXT record, without a final dot, or the path of an HTTP request. It may have several values.
type Challenges interface {
	Add(ctx context.Context, name, value string) error
	Remove(ctx context.Context, name, value string) error
	Values(name string) ([]string, error)
}

// LocalChallenges returns the Challenges of a site that has one server.
func LocalChallenges() Challenges { return &localChallenges{values: map[string][]string{}} }

type localChallenges struct {
	mu     sync.Mutex // guards values
	values map[string][]string
}

func (l *localChallenges) Add(_ context.Context, name, value string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values[name] = append(l.values[name], value)
	return nil
}

func (l *localChallenges) Remove(_ context.Context, name, value string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values[name] = slices.DeleteFunc(l.values[name], func(held string) bool { return held == value })
	if len(l.values[name]) == 0 {
		delete(l.values, name)
	}
	return nil
}

func (l *localChallenges) Values(name string) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values[name]), nil
}

// unpublished is a challenge that could not be put where the name servers look.
type unpublished struct{ error }

// solver has no propagation to wait for, since the records are served from where they are put.
type solver struct{ Challenges }

func (s solver) Present(ctx context.Context, challenge acme.Challenge) error {
	if err := s.Add(ctx, challenge.DNS01TXTRecordName(), challenge.DNS01KeyAuthorization()); err != nil {
		return unpublished{err}
	}
	return nil
}

func (s solver) CleanUp(ctx context.Context, challenge acme.Challenge) error {
	return s.Remove(ctx, challenge.DNS01TXTRecordName(), challenge.DNS01KeyAuthorization())
}
