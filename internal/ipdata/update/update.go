// Package update downloads data sets. A download is bounded, checked and then
// published under a new name, so a failure of any kind leaves the last good copy.
// It writes only inside source.Folder.
package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dyetrace/internal/files/datadir"
	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/source"
)

const (
	// timeLimit lets the largest source, of some 60 MB, arrive at half a megabit a second.
	timeLimit = 20 * time.Minute
	// monthsBack is how many earlier editions are tried, as a new one can be days late.
	monthsBack = 3

	temporaryPattern = ".new-*"
	notice           = "dyetrace keeps its downloads here and replaces them.\nPut your own .mmdb files in the folder above, " +
		"and your own lists in ../lists.\n"
)

// Updater fetches sources into a data folder. Several, even in different processes, may share one.
type Updater struct {
	Dir datadir.Dir
	// Force fetches an edition that is already here, and accepts one that has shrunk or is older.
	Force bool
	// Progress, if set, is told the bytes received so far; total is -1 if unknown.
	Progress func(received, total int64)
	// Transport is nil for the default, which honours HTTPS_PROXY.
	Transport http.RoundTripper
}

// Update fetches one source. It reports no change if the newest monthly edition is already here.
func (u Updater) Update(ctx context.Context, s source.Source) (changed bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("not finished after %v", timeLimit))
	defer cancel()
	defer u.tidy(s)
	urls := editions(s.URL, time.Now())
	held, holding := u.held(s)
	var first error
	for _, url := range urls {
		if holding && len(urls) > 1 && !u.Force && held.From(url) && ipdata.Readable(s, held) {
			return false, nil
		}
		err = u.fetch(ctx, s, url)
		if err == nil {
			return true, nil
		}
		failure := fmt.Errorf("%s: %w", source.Redact(url), err)
		first = cmp.Or(first, failure)
		status, answered := errors.AsType[statusError](err)
		// With nothing in hand, an earlier edition is better than a spoilt one.
		if absent := answered && status.absent(); !absent && (holding || !errors.Is(err, errUnusable)) {
			return false, failure
		}
	}
	if len(urls) > 1 {
		first = fmt.Errorf("%w, and the %d months before gave nothing usable", first, monthsBack)
	}
	return false, first
}

var errUnusable = errors.New("the file is not usable")

// editions returns the URLs to try, newest first.
func editions(url string, now time.Time) (urls []string) {
	if !strings.Contains(url, source.Month) {
		return []string{url}
	}
	year, month, _ := now.UTC().Date()
	for back := range time.Month(monthsBack + 1) {
		urls = append(urls, strings.ReplaceAll(url, source.Month, time.Date(year, month-back, 1, 0, 0, 0, 0, time.UTC).Format("2006-01")))
	}
	return urls
}

func (u Updater) held(s source.Source) (source.Copy, bool) {
	if copies := s.Copies(string(u.Dir)); len(copies) > 0 {
		return copies[0], true
	}
	return source.Copy{}, false
}

func (u Updater) fetch(ctx context.Context, s source.Source, url string) error {
	temporary, err := u.newFile()
	if err != nil {
		return fmt.Errorf("write to the data folder: %w", err)
	}
	defer func() { _ = os.Remove(temporary.Name()) }() // already gone, if all went well
	published, err := u.download(ctx, s, url, temporary)
	if err != nil {
		_ = temporary.Close()
		return err
	}
	if err := errors.Join(temporary.Chmod(0o644), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := check(ctx, s, temporary.Name()); err != nil {
		return fmt.Errorf("%w: %w", errUnusable, err)
	}
	fetched := time.Now()
	if published.IsZero() || published.After(fetched) {
		published = fetched
	}
	if held, ok := u.held(s); ok {
		// Each month has its own URL, and is still the same data set.
		samePublisher := slices.ContainsFunc(editions(s.URL, held.Fetched), held.From)
		if !u.Force && samePublisher && fetched.Sub(held.Fetched) < ipdata.ShelfLife(s.Kind) {
			if err := cmp.Or(checkShrinkage(held.Path, temporary.Name()), checkAge(held, published)); err != nil {
				return err
			}
		}
		// The new name must sort last, whatever has happened to the clock.
		if next := held.Fetched.Add(time.Second); fetched.Before(next) {
			if published.Equal(fetched) {
				published = next
			}
			fetched = next
		}
	}
	info, err := os.Stat(temporary.Name())
	if err != nil {
		return err
	}
	return os.Rename(temporary.Name(), s.NewPath(string(u.Dir), url, fetched, published, info.Size()))
}

func (u Updater) newFile() (*os.File, error) {
	const readme = source.Folder + "/README"
	if _, err := os.Stat(u.Dir.Path(readme)); errors.Is(err, fs.ErrNotExist) {
		if err := u.Dir.Write(readme, []byte(notice), 0o644); err != nil {
			return nil, err
		}
	}
	return os.CreateTemp(u.Dir.Path(source.Folder), temporaryPattern)
}

// tidy removes replaced copies, and what a killed download left behind. Windows
// refuses while a server has a copy mapped; it then goes with a later update.
func (u Updater) tidy(s source.Source) {
	for i, c := range s.Copies(string(u.Dir)) {
		if i > 0 {
			_ = os.Remove(c.Path)
		}
	}
	entries, _ := os.ReadDir(u.Dir.Path(source.Folder))
	for _, entry := range entries {
		temporary, _ := filepath.Match(temporaryPattern, entry.Name())
		if info, err := entry.Info(); temporary && err == nil && time.Since(info.ModTime()) > 2*timeLimit {
			_ = os.Remove(u.Dir.Path(source.Folder + "/" + entry.Name()))
		}
	}
}
