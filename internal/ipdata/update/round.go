package update

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"dyetrace/internal/ipdata/source"
)

// Round updates several sources in turn. It tries a publisher that it cannot reach only once, and reports all of those together.
type Round struct {
	Updater
	// unreachable holds why each host could not be reached, and missed the sources that failed for that.
	unreachable map[string]error
	missed      []string
}

// ErrUnreachable marks the failure of a source whose publisher could not be reached. Round.Unreachable describes them all.
var ErrUnreachable = errors.New("the publisher could not be reached")

// HasGivenUpOn reports whether a source's publisher has already proved unreachable.
func (r *Round) HasGivenUpOn(s source.Source) bool { return r.unreachable[s.Host()] != nil }

// Update is like Updater.Update.
func (r *Round) Update(ctx context.Context, s source.Source) (changed bool, err error) {
	if !r.HasGivenUpOn(s) {
		changed, err = r.Updater.Update(ctx, s)
		failure, isOfNetwork := errors.AsType[*net.OpError](err)
		if !isOfNetwork || failure.Op != "dial" && failure.Op != "proxyconnect" {
			return changed, err
		}
		if r.unreachable == nil {
			r.unreachable = map[string]error{}
		}
		r.unreachable[s.Host()] = failure
	}
	r.missed = append(r.missed, s.Name)
	return false, fmt.Errorf("%w: %w", ErrUnreachable, r.unreachable[s.Host()])
}

// Unreachable returns one error for all the sources that failed with ErrUnreachable, or nil.
func (r *Round) Unreachable() error {
	if len(r.missed) == 0 {
		return nil
	}
	what := fmt.Sprint(len(r.missed), " sources")
	if len(r.missed) == 1 {
		what = r.missed[0]
	}
	hosts := slices.Sorted(maps.Keys(r.unreachable))
	return fmt.Errorf("could not reach %s, for %s: %w", strings.Join(hosts, ", "), what, r.unreachable[hosts[0]])
}
