package acmecert

import (
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"

	"dyetrace/internal/files/datadir"
	"dyetrace/internal/server/certs"
)

// Group keeps several certificates current, each by itself, so that a name or an address that cannot be proved holds
// up no other.
type Group struct {
	config Config
	dir    datadir.Dir
	log    *slog.Logger

	mu      sync.RWMutex // guards members
	members []*member
	running sync.WaitGroup
}

type member struct {
	*Manager
	stop func() // nil until it is started
}

// NewGroup returns a group without certificates. The config must have Challenges.
func NewGroup(config Config, dir datadir.Dir, log *slog.Logger) *Group {
	return &Group{config: config, dir: dir, log: log}
}

// Want makes these the group's subjects, and takes up their stored certificates. Calls must not overlap with each other or with Start.
func (g *Group) Want(subjects []Subject) error {
	var wanted []*member
	for _, subject := range subjects {
		i := slices.IndexFunc(g.members, func(m *member) bool { return slices.Equal(m.subject.Names, subject.Names) })
		if i >= 0 {
			wanted = append(wanted, g.members[i])
			continue
		}
		manager, err := Open(g.config, subject, g.dir, new(certs.Current), g.log)
		if err != nil {
			return err
		}
		wanted = append(wanted, &member{Manager: manager})
	}
	for _, m := range g.members {
		if m.stop != nil && !slices.Contains(wanted, m) {
			m.stop()
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = wanted
	return nil
}

// Start orders and renews for each subject that is new, until ctx ends or the subject is no longer wanted.
func (g *Group) Start(ctx context.Context) {
	for _, m := range g.members {
		if m.stop != nil {
			continue
		}
		wanted, cancel := context.WithCancel(ctx)
		m.stop = cancel
		g.running.Go(func() { m.Keep(wanted) })
	}
}

// Wait returns once every order has ended, after the end of the context that Start was given.
func (g *Group) Wait() { g.running.Wait() }

// For returns the certificate of a name or an address, or nil if there is none yet.
func (g *Group) For(host string) *tls.Certificate {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, m := range g.members {
		if slices.Contains(m.subject.Names, host) {
			return m.current.Load()
		}
	}
	return nil
}

// All returns the certificates that are there.
func (g *Group) All() (all []*tls.Certificate) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, m := range g.members {
		certificate := m.current.Load()
		if certificate != nil {
			all = append(all, certificate)
		}
	}
	return all
}
