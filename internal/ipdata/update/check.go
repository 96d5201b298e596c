package update

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"dyetrace/internal/ipdata"
	"dyetrace/internal/ipdata/addrlist"
	"dyetrace/internal/ipdata/source"
)

func check(ctx context.Context, s source.Source, path string) error {
	switch {
	case s.IsMMDB():
		return ipdata.CheckDatabase(ctx, path, s.Format)
	case s.Format.IsList():
		return checkList(path, s)
	}
	return nil // categories were checked as they were converted
}

func checkList(path string, s source.Source) error {
	const entriesPerTypo = 100 // some lists are edited by hand, and one slip should not hold back the rest
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	list, err := addrlist.Read(file, s.Kind)
	err = errors.Join(err, file.Close())
	switch {
	case err != nil:
		return err
	case list.TooWide != nil:
		return list.TooWide
	case list.Skipped*entriesPerTypo > list.Entries:
		return list.Fault
	case list.Entries == 0:
		return errors.New("it holds no entries")
	case s.Version == 4 && !list.HasIPv4, s.Version == 6 && !list.HasIPv6:
		return fmt.Errorf("it holds no IPv%d address", s.Version)
	}
	return nil
}

// checkShrinkage catches a file that was cut between two lines before it was
// published. A short list may well halve.
func checkShrinkage(heldPath, newPath string) error {
	const short = 4 << 10
	held, heldErr := os.Stat(heldPath)
	fresh, err := os.Stat(newPath)
	if heldErr == nil && err == nil && held.Size() > short && fresh.Size() < held.Size()/2 {
		return fmt.Errorf("the file has shrunk from %d bytes to %d; 'dyetrace data update --force' accepts that", held.Size(), fresh.Size())
	}
	return err
}

// checkAge catches a mirror or cache that has gone back in time. A day's slack
// allows for a held copy that had no date but that of its fetch.
func checkAge(held source.Copy, published time.Time) error {
	if held.Published.Sub(published) > 24*time.Hour {
		return fmt.Errorf("the file is from %s, older than the one in use; 'dyetrace data update --force' accepts that",
			published.Format(time.DateOnly))
	}
	return nil
}
