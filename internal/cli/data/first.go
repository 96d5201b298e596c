package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"dyetrace/internal/cli/output"
	"dyetrace/internal/files/datadir"
	"dyetrace/internal/ipdata/source"
	"dyetrace/internal/ipdata/update"
)

// FetchSmallSources gives a first run the data that a verdict needs. A failure is a warning, since the run can go on without.
func FetchSmallSources(ctx context.Context, dir datadir.Dir, sources []source.Source, remarks io.Writer) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(s source.Source) bool { return s.Off() || !s.IsSmall })
	if len(sources) == 0 {
		return
	}
	var hosts []string
	for _, s := range sources {
		if !slices.Contains(hosts, s.Host()) {
			hosts = append(hosts, s.Host())
		}
	}
	const notice = "Fetching about 6 MB of IP data from %s. This is done once, and --offline skips it.\n"
	_, _ = fmt.Fprintf(remarks, notice, strings.Join(hosts, ", "))
	round := update.Round{Updater: update.Updater{Dir: dir}}
	var failed []string
	var firstFailure error
	for _, s := range sources {
		round.Progress = showProgress(remarks, s.Name)
		_, err := round.Update(ctx, s)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !errors.Is(err, update.ErrUnreachable) {
			failed = append(failed, s.Name)
			firstFailure = cmp.Or(firstFailure, err)
		}
	}
	if firstFailure != nil {
		firstFailure = fmt.Errorf("could not fetch %s: %w", strings.Join(failed, ", "), firstFailure)
	}
	if err := errors.Join(round.Unreachable(), firstFailure); err != nil {
		output.Warn(remarks, err.Error())
	}
}
