package server

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"dyetrace/internal/ipdata/update"
)

// reloadEvery is how often the server looks for changed files, which costs a few directory listings. It polls
// because the system's change notices do not work on network and container mounts.
const reloadEvery = 2 * time.Second

func repeat(ctx context.Context, reload func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reloadEvery):
			reload()
		}
	}
}

// keepDataCurrent reloads and downloads IP data until ctx ends. A download only writes to the data folder, from
// which it is loaded like any other changed file.
func (s *Server) keepDataCurrent(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error {
		repeat(ctx, s.reloadData)
		return nil
	})
	if !s.config.Download {
		return
	}
	group.Go(func() error {
		update.Updater{Dir: s.config.DataDir}.Keep(ctx, s.config.Sources, func(name string, err error, retry time.Duration) {
			s.config.Log.Warn("download failed", "source", name, "cause", err, "retry_in", retry)
		})
		return nil
	})
}

func (s *Server) reloadData() {
	loaded, problems := s.Data.Reload()
	for _, name := range loaded {
		s.config.Log.Info("IP data loaded", "name", name)
	}
	for _, problem := range problems {
		s.config.Log.Warn("problem with IP data", "cause", problem)
	}
}
